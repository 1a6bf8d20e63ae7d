"""`top` and `explain` on a terminal."""

import json
import sys
from dataclasses import asdict
from typing import Any

from flowminer import batch
from flowminer.alerts.wording import rate_text
from flowminer.cli.mining import input_text, print_patterns
from flowminer.cli.settings import source_of
from flowminer.cli.terminal import one_line, progress_bar
from flowminer.schema.flows import MEASURES
from flowminer.schema.patterns import percent

_SHOWN = 20  # in a table, unless --top says otherwise


def show_top(paths: list[str] | None, given: dict[str, Any], as_json: bool) -> None:
    given["top"] = given["top"] or (None if as_json else _SHOWN)
    with progress_bar() as progress:
        found = batch.top(source_of(paths, given), progress=progress, **given)
    if as_json:
        sys.stdout.writelines(found.json_lines())
        return
    if len(found):
        print_patterns(found, None)
        print()
    sentences = [f"{found.groups:,} group{'s' * (found.groups != 1)} in {input_text(found)}."]
    if found.overlap:
        sentences.append("A flow counts at each exporter that saw it.")
    elif len(found) < found.groups:
        who = f"The first {len(found):,} have" if len(found) > 1 else "The first has"
        sentences.append(f"{who} {percent(found.coverage())}.")
    if found.without_value:
        sentences.append(f"A value is missing in {percent(found.without_value / found.total)}.")
    print(*sentences)


def _figure(name: str, value: float, rtt_unit: str | None) -> str:
    measure = next((each for each in MEASURES if each == name), None)
    return (
        rate_text(measure, value).replace(" flows a second", "/s")
        if measure
        else f"{value:.3g} {rtt_unit or ''}".strip()
    )


def show_explanation(paths: list[str] | None, given: dict[str, Any], as_json: bool) -> None:
    with progress_bar() as progress:
        found = batch.explain(source_of(paths, given), progress=progress, **given)
    if as_json:
        print(json.dumps(asdict(found)))
        return
    print(one_line(f"{found.where} at {found.at}: {'paged' if found.paged else 'no page'}."))
    print(one_line(found.reason))
    if found.level:
        during = "that minute" if found.minutes == 1 else f"those {found.minutes} minutes"
        print(f"\nIn {during}" + ", estimated from a sample" * found.estimated + ":")
    for name, value in found.level.items():
        ends = dict.fromkeys(_figure(name, end, found.rtt_unit) for end in found.usual.get(name, ()))
        usual = f" (usually {' to '.join(ends)})" * bool(ends)
        print(f"  {'median rtt' if name == 'rtt' else name:<12}{_figure(name, value, found.rtt_unit)}{usual}")
