"""The benchmarks' files. They are made once, in benchmarks/data."""

from collections.abc import Sequence
from pathlib import Path

from flowminer.synthetic.events import Event
from flowminer.synthetic.network import Network

DATA = Path(__file__).parent / "data"
EPOCH = 1_767_225_600
NETWORK = Network(7, clients=4000, services=200, probes=8)
_ROWS_AT_ONCE = 1_000_000


def flow_file(name: str, rows: int, rate: int = 20_000, timed: bool = False, events: Sequence[Event] = ()) -> Path:
    path = DATA / f"{name}.csv"
    if not path.exists():
        DATA.mkdir(exist_ok=True)
        seconds, start, left = max(1, _ROWS_AT_ONCE // rate), EPOCH, rows
        with (unfinished := path.with_suffix(".part")).open("wb") as file:
            while left:
                flows = NETWORK.flows(start, seconds, rate, events).head(left)
                (flows if timed else flows.drop("time")).write_csv(file, include_header=left == rows)
                start, left = start + seconds, left - len(flows)
        unfinished.rename(path)
    return path


def plain(rows: int) -> Path:
    return flow_file(f"plain-{rows}", rows)
