"""The commands and their flags. What they need is imported when one runs, so that `--help` is quick."""

import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from flowminer import __version__
from flowminer.cli import flags
from flowminer.cli.startup import collect_promptly, quick_start
from flowminer.cli.terminal import complain, start_logging
from flowminer.errors import FlowminerError

_INTERRUPTED = 130


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  flowminer {line}" for line in lines)


app = typer.Typer(
    help="Finds what dominates in network flows, and pages once when something surges, slows or drops.",
    epilog=_examples("demo", "mine flows.csv", "run /var/flows --state-dir /var/lib/flowminer"),
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"flowminer {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    start_logging(context.invoked_subcommand)


def _without(given: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in names}


@app.command(epilog=_examples("run /var/flows", "run --config flowminer.yaml --state-dir state --feed alerts.jsonl"))
def run(
    paths: flags.Paths = None,
    config: flags.ConfigFile = None,
    state_dir: flags.StateDir = None,
    listen: flags.Listen = None,
    feed: Annotated[Path | None, typer.Option(metavar="FILE", help="For the alerts. Default: standard output.")] = None,
    min_support: flags.MinSupport = None,
    min_count: flags.MinCount = None,
    window: flags.Window = None,
    slide: flags.Slide = None,
    fields: flags.Fields = None,
    exact: flags.Exact = None,
    weight: flags.Weight = None,
    where: flags.Where = None,
    since: flags.Since = None,
    until: flags.Until = None,
    sensitivity: flags.Sensitivity = None,
) -> None:
    """Follow flow files, and publish patterns and incidents."""
    given = _without(locals(), "config")
    from flowminer.cli.settings import settings
    from flowminer.daemon import service

    collect_promptly()
    raise typer.Exit(service.run(lambda: settings(config, given, daemon=True)))


@app.command(epilog=_examples("replay /var/flows", "replay night.csv.gz --html report.html", "replay flows.csv --json"))
def replay(
    paths: flags.Paths = None,
    config: flags.ConfigFile = None,
    json: Annotated[bool, typer.Option("--json", help="Print the alert feed.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained report.")] = None,
    min_support: flags.MinSupport = None,
    min_count: flags.MinCount = None,
    window: flags.Window = None,
    slide: flags.Slide = None,
    fields: flags.Fields = None,
    exact: flags.Exact = None,
    weight: flags.Weight = None,
    where: flags.Where = None,
    since: flags.Since = None,
    until: flags.Until = None,
    sensitivity: flags.Sensitivity = None,
    spark: flags.Spark = None,
) -> None:
    """Run stored files through the daemon's pipeline."""
    given = _without(locals(), "config", "json", "html", "spark")
    from flowminer.cli.incidents import show_replay
    from flowminer.cli.settings import settings

    collect_promptly()
    show_replay(settings(config, given), json, html, spark)


@app.command(
    epilog=_examples(
        "mine flows.csv --min-support 1%",
        "mine /var/flows --where 'dstIP=10.2.0.0/16 dstPort=443' --weight bytes",
        "mine - --baskets --kind closed --json < baskets.txt",
    )
)
def mine(
    paths: flags.Paths = None,
    state_dir: flags.History = None,
    config: flags.ConfigFile = None,
    min_support: flags.MinSupport = None,
    min_count: flags.MinCount = None,
    kind: Annotated[str, flags.choice("maximal|closed|frequent|longest", "Which patterns.")] = "maximal",
    max_length: flags.MaxLength = None,
    algorithm: flags.Algorithm = "fpgrowth",
    fields: flags.Fields = None,
    exact: flags.Exact = None,
    weight: flags.Weight = None,
    where: flags.Where = None,
    since: flags.Since = None,
    until: flags.Until = None,
    without: flags.Without = None,
    baskets: flags.Baskets = False,
    separator: flags.Separator = None,
    basket_columns: flags.BasketColumns = None,
    spark: flags.Spark = None,
    top: flags.Top = None,
    json: flags.Json = False,
) -> None:
    """Print the frequent patterns of all the input. A PATH of - is standard input."""
    given = _without(locals(), "paths", "top", "json")
    from flowminer.cli.mining import show_patterns

    show_patterns(paths, given, top, json)


@app.command(epilog=_examples("rules flows.csv --min-support 2% --min-lift 2", "rules --baskets orders.csv --then jam"))
def rules(
    paths: flags.Paths = None,
    state_dir: flags.History = None,
    config: flags.ConfigFile = None,
    min_support: flags.MinSupport = None,
    min_count: flags.MinCount = None,
    min_confidence: Annotated[str, typer.Option(metavar="SHARE", help="How often the rule must hold.")] = "0.8",
    min_lift: Annotated[str, typer.Option(metavar="RATIO", help="How many times more often than by chance.")] = "0",
    then: flags.Then = None,
    max_length: flags.MaxLength = None,
    algorithm: flags.Algorithm = "fpgrowth",
    fields: flags.Fields = None,
    exact: flags.Exact = None,
    weight: flags.Weight = None,
    where: flags.Where = None,
    since: flags.Since = None,
    until: flags.Until = None,
    without: flags.Without = None,
    baskets: flags.Baskets = False,
    separator: flags.Separator = None,
    basket_columns: flags.BasketColumns = None,
    spark: flags.Spark = None,
    top: flags.Top = None,
    json: flags.Json = False,
) -> None:
    """Print association rules: flows that have this also have that."""
    given = _without(locals(), "paths", "top", "json")
    from flowminer.cli.mining import show_rules

    show_rules(paths, given, top, json)


@app.command(
    epilog=_examples(
        "top flows.csv --by dstIP,dstPort --weight bytes",
        "top --state-dir /var/lib/flowminer --by srcIP --where dstIP=10.2.9.9 --since 02:30 --until 02:50",
    )
)
def top(
    by: Annotated[str, typer.Option(metavar="A,B", help="The fields or columns to group by.", show_default=False)],
    paths: flags.Paths = None,
    state_dir: flags.History = None,
    config: flags.ConfigFile = None,
    exact: Annotated[bool | None, typer.Option("--exact", help="Each rtt as it is, and not its bucket.")] = None,
    weight: flags.Weight = None,
    where: flags.Where = None,
    since: flags.Since = None,
    until: flags.Until = None,
    spark: flags.Spark = None,
    top: Annotated[int | None, typer.Option(metavar="N", min=1, help="Default: 20, or all with --json.")] = None,
    json: flags.Json = False,
) -> None:
    """Print the values that have the most flows, bytes or packets."""
    given = _without(locals(), "paths", "json")
    from flowminer.cli.questions import show_top

    show_top(paths, given, json)


@app.command(epilog=_examples("slow flows.csv", "slow --state-dir /var/lib/flowminer --since -20m --where dstPort=443"))
def slow(
    paths: flags.Paths = None,
    state_dir: flags.History = None,
    config: flags.ConfigFile = None,
    fields: flags.Fields = None,
    exact: Annotated[bool | None, typer.Option("--exact", help="Hosts, and no prefixes.")] = None,
    where: flags.Where = None,
    since: flags.Since = None,
    until: flags.Until = None,
    spark: flags.Spark = None,
    top: flags.Top = None,
    json: flags.Json = False,
) -> None:
    """Print the groups of flows that are slow beside their peers, worst first."""
    given = _without(locals(), "paths", "json")
    from flowminer.cli.slow import show_slow

    show_slow(paths, given, json)


@app.command(
    epilog=_examples(
        "explain --state-dir /var/lib/flowminer --where host=10.2.9.9 --at 02:40",
        "explain night.csv --where dstPort=53 --at 2026-01-01T02:40 --json",
    )
)
def explain(
    where: Annotated[str, typer.Option(metavar="FILTER", help="The flows in question.", show_default=False)],
    at: Annotated[str, typer.Option(metavar="TIME", help="As -20m, 02:40 or 2026-01-01T02:40.", show_default=False)],
    paths: flags.Paths = None,
    state_dir: flags.History = None,
    config: flags.ConfigFile = None,
    fields: flags.Fields = None,
    sensitivity: flags.Sensitivity = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say why some flows paged at a time, or did not."""
    given = _without(locals(), "paths", "json")
    from flowminer.cli.questions import show_explanation

    show_explanation(paths, given, json)


@app.command(
    epilog=_examples(
        "diff monday.csv tuesday.csv",
        "diff before/ after/ --where dstPort=443 --json",
        "diff --state-dir /var/lib/flowminer --before -2h..-1h --after -10m.. --top 5",
    )
)
def diff(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="BEFORE AFTER",
            help="Two files, folders or globs, the baseline first. With --before and --after, the one input.",
            show_default=False,
        ),
    ] = None,
    before: Annotated[str | None, typer.Option(metavar="FROM..TO", help="The time of the baseline.")] = None,
    after: Annotated[str | None, typer.Option(metavar="FROM..TO", help="The time that is compared with it.")] = None,
    state_dir: flags.History = None,
    config: flags.ConfigFile = None,
    fields: flags.Fields = None,
    exact: flags.Exact = None,
    where: flags.Where = None,
    since: flags.Since = None,
    until: flags.Until = None,
    sensitivity: flags.Sensitivity = None,
    spark: flags.Spark = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The N strongest changes, whether or not they would page.")
    ] = None,
    json: flags.Json = False,
) -> None:
    """Print what surged, slowed or dropped between two sets of flows."""
    given = _without(locals(), "paths", "json")
    from flowminer.cli.incidents import show_diff

    show_diff(paths, given, json)


@app.command(
    epilog=_examples(
        "incidents --state-dir /var/lib/flowminer",
        "incidents 9f2c41 --config flowminer.yaml",
        "incidents --since 'yesterday 14:00' --where dstIP=10.2.0.0/16 --html night.html",
    )
)
def incidents(
    alert_id: Annotated[
        str | None, typer.Argument(metavar="ID", help="An id, or its start.", show_default=False)
    ] = None,
    state_dir: flags.StateDir = None,
    config: flags.ConfigFile = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only those that lasted to this time or later, as -2h or 02:40.")
    ] = None,
    where: Annotated[
        str | None, typer.Option(metavar="FILTER", help="Only those about such flows, as dstIP=10.2.0.0/16.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained report.")] = None,
    json: flags.Json = False,
) -> None:
    """List the daemon's incidents, or show one with its evidence."""
    from flowminer.cli.incidents import show_history

    show_history(config, {"state_dir": state_dir, "since": since, "where": where}, alert_id, json, html)


@app.command(epilog=_examples("ack 9f2c41 --note 'Upstream is filtering it'", "ack 9f2c41 --state-dir state"))
def ack(
    alert_id: Annotated[str, typer.Argument(metavar="ID", help="A firing alert's id, or its start.")],
    note: flags.Note = "",
    state_dir: flags.StateDir = None,
    config: flags.ConfigFile = None,
    json: flags.Json = False,
) -> None:
    """Tell the running daemon that someone is on an alert."""
    from flowminer.cli.actions import Client

    Client(config, state_dir, json).acknowledge(alert_id, note)


@app.command(
    epilog=_examples("mute 'dstIP=10.2.7.0/24 dstPort=873' --for 2h --note backup", "mute 9f2c41 --for 30m", "mute")
)
def mute(
    what: Annotated[
        str | None,
        typer.Argument(metavar="FILTER", help="Of alerts' patterns; or a firing alert's id.", show_default=False),
    ] = None,
    length: Annotated[str | None, typer.Option("--for", metavar="LENGTH", help="As 30m, 2h or 7d.")] = None,
    kinds: Annotated[str | None, typer.Option(metavar="A,B", help="Only such alerts, as surge,drop.")] = None,
    note: flags.Note = "",
    state_dir: flags.StateDir = None,
    config: flags.ConfigFile = None,
    json: flags.Json = False,
) -> None:
    """Keep alerts of the running daemon from paging for a time. Alone, list the mutes."""
    from flowminer.cli.actions import Client

    Client(config, state_dir, json).mute(what, kinds, length, note)


@app.command(epilog=_examples("unmute 'dstIP=10.2.7.0/24 dstPort=873'", "unmute 51be07", "unmute"))
def unmute(
    what: Annotated[
        str | None, typer.Argument(metavar="FILTER", help="As it was muted; or the mute's id.", show_default=False)
    ] = None,
    state_dir: flags.StateDir = None,
    config: flags.ConfigFile = None,
    json: flags.Json = False,
) -> None:
    """End a mute early. Alone, end all but those of the config."""
    from flowminer.cli.actions import Client

    Client(config, state_dir, json).unmute(what)


@app.command(epilog=_examples("check flows.csv", "check --config flowminer.yaml --send-test-alert"))
def check(
    paths: flags.Paths = None,
    config: flags.ConfigFile = None,
    send_test_alert: Annotated[bool, typer.Option("--send-test-alert", help="Send one to every receiver.")] = False,
) -> None:
    """Validate the config, and show how each file would be read."""
    from flowminer.cli.check import check_all

    raise typer.Exit(0 if check_all(config, paths, send_test_alert) else 1)


@app.command(epilog=_examples("demo", "demo --listen 127.0.0.1:8080"))
def demo(listen: flags.Listen = None) -> None:
    """Run the daemon on made-up flows, with incidents to watch."""
    from flowminer.cli.demo import run_demo

    collect_promptly()
    raise typer.Exit(run_demo(listen or "127.0.0.1:10417"))


@app.command(epilog=_examples("example config > flowminer.yaml", "example unit"))
def example(name: Annotated[str | None, typer.Argument(metavar="NAME", show_default=False)] = None) -> None:
    """Print a file to start from.

    NAME is config, unit (for systemd), prometheus, rules (for Prometheus), alertmanager, template (for Alertmanager)
    or dashboard (for Grafana).
    """
    from flowminer.cli.examples import show_example

    show_example(name)


def _run() -> int | str | None:
    try:
        app(prog_name="flowminer")
    except SystemExit as leaving:
        return leaving.code
    except FlowminerError as error:
        complain(str(error))
        return error.exit_code
    except MemoryError:
        complain("out of memory; raise --min-support, or give less input")
        return 1
    return 0


def main() -> None:
    # A stream that was closed, as by `<&-`, is None.
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.argv[1:2] == ["run"]:  # or each thread of polars holds on to freed memory of its own
        os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
    try:
        with quick_start():
            code = _run()
        gc.freeze()
        sys.stdout.flush()
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # whoever closed the pipe has what they wanted
            complain(f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error))
        os._exit(1)  # standard output may be what failed, and flushing it at exit would fail again
    if code == _INTERRUPTED:
        os._exit(_INTERRUPTED)  # an orderly exit would wait for the search to end
    sys.exit(code)
