"""Writes the samples in this folder. Run `python sample_flows/make.py`; the same seed gives the same flows."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from flowminer.synthetic.events import Flood
from flowminer.synthetic.network import Network

SIX_COLUMNS = ["srcIP", "srcPort", "dstIP", "dstPort", "rtt", "erspanip"]
START = datetime(2026, 1, 1, 9, tzinfo=UTC).timestamp()
MINUTE = 60

TEN_BASKETS = ["ABCEFO", "ACG", "EI", "ACDEG", "ACEGL", "EJ", "ABCEFP", "ACD", "ACEGM", "ACEGN"]


def write_samples(folder: Path) -> None:
    network = Network(seed=1)
    network.flows(START, MINUTE, 40).select(SIX_COLUMNS).write_csv(folder / "six_columns.csv")

    # The flood starts well after the ten minutes that the baseline needs, and ends in time to resolve.
    flood = Flood(START + 14 * MINUTE, START + 16 * MINUTE, "10.2.9.0/24", 53, reflected=True, load=1.0)
    flows = network.flows(START, 20 * MINUTE, 10, [flood])
    time = pl.from_epoch(pl.col("time").cast(pl.Int64)).dt.strftime("%FT%TZ")
    flows.select(time, *SIX_COLUMNS).write_csv(folder / "incident.csv")

    (folder / "clusters").mkdir(exist_ok=True)
    for cluster in (1, 2):
        flows = Network(seed=1 + cluster).flows(START, 5 * MINUTE, 5).select(SIX_COLUMNS)
        flows.write_csv(folder / "clusters" / f"flowevent202601010900_cluster{cluster}.csv")

    (folder / "ten.baskets").write_text("".join(" ".join(basket) + "\n" for basket in TEN_BASKETS))


if __name__ == "__main__":
    write_samples(Path(__file__).parent)
