"""`replay`, `diff` and `incidents` on a terminal."""

import json
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flowminer import batch
from flowminer.alerts.history import paired
from flowminer.alerts.model import Alert, is_incident
from flowminer.batch.replay import LocalReplay
from flowminer.batch.spark import spark_replay
from flowminer.cli.evidence import evidence_lines, incident_table, note_lines
from flowminer.cli.settings import source_of, state_folder
from flowminer.cli.terminal import one_line, progress_bar
from flowminer.config import Config, load
from flowminer.delivery.feed import feed_line
from flowminer.engine.judged import extent, left_out
from flowminer.engine.view import View
from flowminer.errors import FlowminerError, UsageError
from flowminer.files.names import is_flow_name
from flowminer.schema.times import SECOND, time_text
from flowminer.store.incidents import read_incidents


def _check_report(html: Path | None) -> None:
    if html is not None and not html.absolute().parent.is_dir():
        raise UsageError(f"--html: the folder {html.parent} does not exist")
    # Whoever takes --html for a switch gives it their first input.
    if html is not None and (html.is_dir() or is_flow_name(html.name)):
        raise UsageError(f"--html: {html} looks like an input; name the report, as in --html report.html")


def show_replay(config: Config, as_json: bool, html: Path | None, spark: str | None) -> None:
    _check_report(html)
    lines: list[Alert] = []
    frequent = 0
    bar_would_interleave = as_json and sys.stdout.isatty()
    with progress_bar(not bar_would_interleave) as progress:
        replay = LocalReplay(config, progress) if spark is None else spark_replay(config, spark)
        for alert in replay.alerts(census=html is not None):
            frequent += not is_incident(alert) and alert["status"] == "firing"
            if html is not None or is_incident(alert):
                lines.append(alert)
            if as_json and config.feed.takes(alert["kind"], alert["severity"]):
                sys.stdout.write(feed_line(alert) + "\n")
    view = replay.view()
    if html is not None:
        from flowminer.web.page.report import render_report

        html.write_text(render_report(view, lines, config, replay.leaders()), "utf-8", "backslashreplace")
    if not as_json:
        incidents = [incident for incident in paired(lines, view.firing) if incident.notable]
        print(
            *([*incident_table(incidents), ""] if incidents else []),
            _closing(view, config, len(incidents), frequent),
            sep="\n",
        )


def _closing(view: View, config: Config, incidents: int, frequent: int) -> str:
    found = f"{incidents or 'No'} incident{'s' * (incidents != 1)} {extent(view, found=bool(incidents))}"
    sentences = [f"{found}, and {frequent:,} frequent alert{'s' * (frequent != 1)} (see --json)."]
    sentences += [sentence for _, sentence in left_out(view, config)]
    if view.thinned:
        sentences.append("Panes past max_pane_flows were thinned, so their counts are estimates.")
    return "\n".join(map(one_line, sentences))


def show_diff(paths: list[str] | None, given: dict[str, Any], as_json: bool) -> None:
    sides = [given.pop("before"), given.pop("after")]
    if all(sides):
        source = source_of(paths, given)
    elif any(sides) or given.pop("state_dir") or len(paths or ()) != 2:
        raise UsageError("give two inputs, BEFORE and AFTER; or one with both --before FROM..TO and --after FROM..TO")
    else:
        sides, source = paths or [], None
    with progress_bar() as progress:
        changes = batch.diff(sides[0], sides[1], source=source, progress=progress, **given)
    for change in changes:
        if as_json:
            print(json.dumps(asdict(change) | ({"estimated": True} if changes.estimated else {})))
        else:
            print(
                one_line(f"{change.kind}: {change.summary}"),
                *evidence_lines(change.kind, change.evidence),
                "",
                sep="\n",
            )
    if not as_json:
        found = f"{len(changes) or 'No'} change{'s' * (len(changes) != 1)}"
        before = f"{'an estimated ' * changes.estimated}{changes.flows_before:,}"
        print(f"{found} between {before} flows before and {changes.flows_after:,} after.")


def show_history(
    config_file: Path | None, given: Mapping[str, Any], alert_id: str | None, as_json: bool, html: Path | None
) -> None:
    _check_report(html)
    config = load(config_file, given)
    incidents = read_incidents(state_folder(config), alert_id)
    if alert_id and not incidents:
        raise FlowminerError(f"no incident of the last 30 days has the id {alert_id}")
    chosen = "in the last 30 days"
    # Only the flags choose incidents. The same keys in the config choose the daemon's flows.
    if given["since"] is not None and (since := config.moment(config.since)) is not None:
        incidents = [incident for incident in incidents if incident.end is None or incident.end * SECOND >= since]
        chosen = f"since {time_text(since)}"
    if given["where"] is not None and config.where:
        incidents = [incident for incident in incidents if incident.concerns(config.where)]
        chosen += f" with {config.where.text}"
    if html is not None:
        from flowminer.web.page.report import render_history

        html.write_text(render_history(incidents, chosen), "utf-8", "backslashreplace")
    if as_json:
        sys.stdout.writelines(json.dumps(asdict(incident)) + "\n" for incident in incidents)
    elif not incidents:
        print(one_line(f"No incidents {chosen}."))
    else:
        print(*incident_table(incidents), sep="\n")
        if alert_id and len({incident.alert["id"] for incident in incidents}) == 1:
            print(
                "", *note_lines(incidents[0].alert), *evidence_lines(incidents[0].kind, incidents[0].evidence), sep="\n"
            )
