"""Times flowminer beside its peers, checks that the results agree, and prints Markdown tables.

python -m benchmarks.speed [SECTION...] [--flows FILE] [--baskets FOLDER] [--month FILE] [--scale SHARE]
"""

import argparse
import gzip
import os
import shutil
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl

import flowminer
from benchmarks import history, live, many_files, peers
from benchmarks.inputs import DATA, EPOCH, NETWORK, flow_file, plain
from benchmarks.measure import best, heading, process, row
from flowminer.schema.times import duration_text
from flowminer.synthetic.events import Flood

MILLION = 1_000_000
SUPPORTS = (0.05, 0.01, 0.001)
EXPERT_MEMORY = 7  # times the size of its file; it is left out where the machine has less
BASKET_SUPPORTS = {"chess.dat": 0.5, "mushroom.dat": 0.05, "retail.dat": 0.00025}


def as_sets(found) -> dict:
    """In the peers' form. They keep an rtt as it is written, and polars writes 1 as 1.0."""

    def item(field: str, value: str) -> str:
        return f"{field}={float(value) if field == 'rtt' else value}"

    return {frozenset(item(*pair) for pair in each.pattern.items()): each.count for each in found}


def mining(arguments) -> None:
    heading("mine", "Flows", "Support", "Patterns", "flowminer", "expert", "Ratio", "With prefixes", "Of exact")
    for path in arguments.flows or (plain(MILLION), plain(10 * MILLION)):
        for support in SUPPORTS:
            ours, found = best(lambda: flowminer.mine(path, support, exact=True))  # noqa: B023
            theirs, expected = best(lambda: peers.expert(path, support))  # noqa: B023
            general, _ = best(lambda: flowminer.mine(path, support))  # noqa: B023
            assert as_sets(found) == expected, f"the results differ on {path} at {support}"
            times = (f"{ours:.3f} s", f"{theirs:.3f} s", f"{theirs / ours:.1f}", f"{general:.3f} s")
            row(f"{found.total:,}", support, len(found), *times, f"{general / ours:.2f}")


# What one would write instead of running `flowminer mine`.
SCRIPT = "import sys; from benchmarks.peers import expert; print(expert(sys.argv[1], float(sys.argv[2])))"


def whole(arguments) -> None:
    heading("`mine --exact` at 0.01, whole process", "Flows", "flowminer", "A script with expert", "Ratio")
    for rows in (10_000, MILLION, 10 * MILLION):
        ours = process("mine", plain(rows), "--exact", "--min-support", 0.01, runs=5).seconds
        theirs = process(plain(rows), 0.01, runs=5, program=[sys.executable, "-c", SCRIPT]).seconds
        row(f"{rows:,}", f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}")


def warm(arguments) -> None:
    heading("`flowminer.mine` at 0.01, exact and warm", "Flows", "flowminer", "For each flow", "expert", "Ratio")
    for rows in (MILLION, 10 * MILLION, 30 * MILLION, 100 * MILLION):
        path, peer = plain(rows), ("", "")
        ours, found = best(lambda: flowminer.mine(path, 0.01, exact=True))  # noqa: B023
        if EXPERT_MEMORY * path.stat().st_size < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            theirs, expected = best(lambda: peers.expert(path, 0.01))  # noqa: B023
            assert as_sets(found) == expected, f"the results differ on {path}"
            peer = (f"{theirs:.2f} s", f"{theirs / ours:.1f}")
        row(f"{rows:,}", f"{ours:.2f} s", f"{ours / rows * 1e9:.0f} ns", *peer)


def others(arguments) -> None:
    heading("Other peers, a million flows at 0.01", "Peer", "Time", "Ratio")
    path = plain(MILLION)
    ours, found = best(lambda: flowminer.mine(path, 0.01, exact=True))
    for peer in (peers.pyfim, peers.duckdb, peers.rusket, peers.mlxtend):
        theirs, expected = best(lambda: peer(path, 0.01), runs=3)  # noqa: B023
        assert as_sets(found) == expected, f"{peer.__name__} differs"
        row(peer.__name__, f"{theirs:.2f} s", f"{theirs / ours:.0f}")


def baskets(arguments) -> None:
    import fim

    if arguments.baskets is None:
        print("\nFor baskets, give --baskets, a folder with chess.dat, mushroom.dat and retail.dat of the FIMI sets.")
        return
    heading("Baskets, file to result", "File", "Support", "Kind", "Sets", "flowminer", "pyfim", "Ratio")
    ratios = []

    def compare(path: Path, support: float, kind: str) -> None:
        def pyfim() -> list:
            rows = [line.split() for line in path.read_text().splitlines()]
            return fim.fpgrowth(rows, target=kind[0], supp=-peers.threshold(support, len(rows)))

        ours, found = best(lambda: flowminer.mine(path, support, kind, baskets=True))
        theirs, expected = best(pyfim)
        sets = {frozenset(each.pattern): each.count for each in found if each.support < 1}
        assert sets == {frozenset(items): count for items, count in expected}, f"the results differ on {path}"
        ratios.append(theirs / ours)
        row(path.name, support, kind, f"{len(found):,}", f"{ours:.3f} s", f"{theirs:.3f} s", f"{ratios[-1]:.1f}")

    for name, support in BASKET_SUPPORTS.items():
        for kind in ("maximal", "closed"):
            compare(arguments.baskets / name, support, kind)
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.1f}")


def replay(arguments) -> None:
    heading("replay, 24 million flows at 20,000 a second", "Work", "Time", "Flows a second", "Ratio")
    flood = Flood(EPOCH + 800, EPOCH + 1000, NETWORK.services[50].address, load=0.2)
    path = flow_file("timed", 24 * MILLION, timed=True, events=[flood])

    def remine() -> None:
        flows = peers.load(path, "time").with_columns(pl.col("time").cast(pl.Float64))
        for end in range(EPOCH + 10, int(flows["time"].max()) + 11, 10):
            first, last = flows["time"].search_sorted(pl.Series([end - 60.0, end]))
            peers.expert_on(flows[first:last], 0.1)

    ours, theirs = process("replay", path, "--json", runs=2).seconds, best(remine, runs=1)[0]
    row("flowminer, whole process", f"{ours:.1f} s", f"{24 * MILLION / ours:,.0f}", "")
    row("expert on each window", f"{theirs:.1f} s", f"{24 * MILLION / theirs:,.0f}", f"{theirs / ours:.1f}")


def thin(arguments) -> None:
    heading("replay of thin traffic, whole process", "Flows", "A second", "Over", "Time", "Peak", "Ratio")

    def timed(rows: int, rate: int, against: float | None = None) -> float:
        rows = round(rows * arguments.scale)
        seconds, megabytes = process("replay", flow_file(f"thin-{rows}-{rate}", rows, rate, timed=True), "--json")
        ratio = f"{seconds / against:.1f}" if against else ""
        row(f"{rows:,}", rate, duration_text(rows / rate), f"{seconds:.1f} s", f"{megabytes:,.0f} MB", ratio)
        return seconds

    process("replay", flow_file("thin-start", 5000, 2, timed=True))  # compiles the kernels
    timed(350_000, 2, against=timed(350_000, 194))
    timed(2 * 28 * 86_400, 2)
    if arguments.month:
        seconds, megabytes = process("replay", arguments.month, "--json")
        row(arguments.month.name, "", "", f"{seconds:.1f} s", f"{megabytes:,.0f} MB", "")


def starting(arguments) -> None:
    heading("Starting", "Whole process", "Time")
    row("`--help`", f"{process('--help', runs=5).seconds:.2f} s")
    row("`mine` of 10,000 flows", f"{process('mine', plain(10_000), runs=5).seconds:.2f} s")
    with tempfile.TemporaryDirectory() as cache:
        row("The same, compiling first", f"{process('mine', plain(10_000), NUMBA_CACHE_DIR=cache).seconds:.1f} s")


def spoofed(rows: int, timed: bool) -> Path:
    """Nearly every source is seen once."""
    flood = Flood(EPOCH, EPOCH + 86_400, "10.2.0.0/16", load=19)
    return flow_file(f"spoofed-{rows}-{timed}", rows, rate=1000, timed=timed, events=[flood])


def in_files(count: int) -> Path:
    folder = DATA / f"files-{count}"
    if not folder.exists():
        folder.mkdir()
        for number, part in enumerate(pl.read_csv(plain(MILLION)).head(500 * count).iter_slices(500)):
            part.write_csv(folder / f"part-{number:05}.csv")
    return folder


def scaling(arguments) -> None:
    heading("Ten times the input, `mine` at 0.01", "Of", "Small", "Large", "Ratio")
    for name, small, large in (
        ("flows: 1 and 10 million", plain(MILLION), plain(10 * MILLION)),
        ("distinct addresses: 2 and 20 million", spoofed(2 * MILLION, True), spoofed(20 * MILLION, True)),
        ("files: 200 and 2,000", in_files(200), in_files(2000)),
    ):
        first, second = (best(lambda: flowminer.mine(path, 0.01))[0] for path in (small, large))  # noqa: B023
        row(name, f"{first:.3f} s", f"{second:.3f} s", f"{second / first:.1f}")
    heading("Memory", "Whole process", "Time", "Peak")
    for name, command in {
        "`mine`, 100 million flows": ("mine", plain(100 * MILLION), "--min-support", "0.01"),
        "`replay`, 2 million flows with unique sources": ("replay", spoofed(2 * MILLION, True)),
        "`replay`, 20 million flows with unique sources": ("replay", spoofed(20 * MILLION, True)),
    }.items():
        seconds, megabytes = process(*command)
        row(name, f"{seconds:.1f} s", f"{megabytes:,.0f} MB")


def forms() -> dict[str, Path]:
    flows = pl.read_csv(flow_file("timed-1000000", MILLION, timed=True)).with_columns(bytes=pl.col("srcPort") % 1500)
    as_time = pl.from_epoch((pl.col("time") * 1000).cast(pl.Int64), "ms")
    as_ipv6 = pl.col("srcIP", "dstIP").str.replace(r"^(\d+)\.(\d+)\.(\d+)\.", "2001:db8:$1:$2:$3::")
    writers = {
        "plain.csv": flows.write_csv,
        "iso-times.csv": flows.with_columns(time=as_time).write_csv,
        "all-quoted.csv": lambda path: flows.write_csv(path, quote_style="always"),
        "ipv6.csv": flows.with_columns(as_ipv6).write_csv,
        "48-columns.csv": flows.with_columns(**{f"x{n}": pl.col("bytes") * n for n in range(40)}).write_csv,
        "lines.jsonl": flows.write_ndjson,
        "columns.parquet": flows.write_parquet,
        "packed.csv.gz": lambda path: path.write_bytes(gzip.compress(flows.write_csv().encode(), 6)),
    }
    (folder := DATA / "forms").mkdir(exist_ok=True)
    for name, write in writers.items():
        if not (folder / name).exists():
            write(folder / name)
    return {name: folder / name for name in writers}


def features(arguments) -> None:
    heading("A million flows in other forms, at 0.01", "Input", "`flowminer.mine`", "`mine`, whole process")
    paths = forms()
    for name, path in paths.items():
        inside = best(lambda: flowminer.mine(path, 0.01))[0]  # noqa: B023
        row(name, f"{inside:.2f} s", f"{process('mine', path, '--min-support', '0.01', runs=2).seconds:.2f} s")
    path, frame = paths["plain.csv"], pl.read_csv(paths["plain.csv"])
    for name, source in (("a polars frame", frame), ("a pandas frame", frame.to_pandas())):
        row(name, f"{best(lambda: flowminer.mine(source, 0.01))[0]:.2f} s", "")  # noqa: B023
    heading("Other commands, on a million flows", "Whole process", "Time")
    for name, command in {
        "`mine --weight bytes`": ("mine", path, "--weight", "bytes", "--min-support", "0.01"),
        "`mine --where`": ("mine", path, "--where", "dstIP=10.2.0.0/16 dstPort=443"),
        "`rules` at 0.001": ("rules", path, "--min-support", "0.001", "--json"),
        "`mine --kind frequent --min-count 10 --json`": (
            "mine",
            path,
            "--kind",
            "frequent",
            "--min-count",
            10,
            "--json",
        ),
        "`diff` with another million": ("diff", path, spoofed(MILLION, False)),
        "`check`": ("check", path),
    }.items():
        row(name, f"{process(*command, runs=2).seconds:.2f} s")
    print(f"\nThat is {len(flowminer.mine(path, kind='frequent', min_count=10)):,} frequent patterns.")


def questions(arguments) -> None:
    heading("Questions to files: in Python, and as a whole process", "Command", "50,000 flows", "5 million")
    cells: dict[str, list[str]] = {}
    for rows in (50_000, 5 * MILLION):
        path, middle = flow_file(f"questions-{rows}", rows, rows // 1200, timed=True), str(EPOCH + 900)
        where, before, after = f"host={NETWORK.services[3].address}", f"..{middle}", f"{middle}.."
        for name, (function, flags) in {
            "top": (partial(flowminer.top, path, "srcIP,dstPort", top=20), ("--by", "srcIP,dstPort")),
            "slow": (partial(flowminer.slow, path), ()),
            "diff": (partial(flowminer.diff, before, after, source=path), ("--before", before, "--after", after)),
            "explain": (partial(flowminer.explain, path, middle, where=where), ("--where", where, "--at", middle)),
            "rules": (partial(flowminer.rules, path, 0.01, then="rtt"), ("--min-support", 0.01, "--then", "rtt")),
        }.items():
            times = best(function, runs=2)[0], process(name, path, *flags).seconds
            cells.setdefault(name, []).append("{:.2f} and {:.2f} s".format(*times))
    for name, times in cells.items():
        row(f"`{name}`", *times)


def files(arguments) -> None:
    many_files.main(["--scale", str(arguments.scale)])


def queries(arguments) -> None:
    history.main([])


def daemon(arguments) -> None:
    live.report()


SECTIONS = {
    each.__name__: each
    for each in (
        *(mining, whole, warm, others, baskets, replay, thin, daemon, files, queries),
        *(starting, scaling, features, questions),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--flows", type=Path, action="append", help="mine this six-column file instead")
    parser.add_argument("--baskets", type=Path)
    parser.add_argument("--month", type=Path, help="`thin` also replays this file")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of its flows that `thin` and `files` take")
    arguments = parser.parse_args()
    if shutil.disk_usage(DATA.parent).free < 16 << 30 and not DATA.exists():
        parser.error("the benchmarks' files need 16 GB of disk")
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](arguments)


if __name__ == "__main__":
    main()
