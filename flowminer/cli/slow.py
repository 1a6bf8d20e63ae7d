"""`slow` on a terminal."""

import json
from dataclasses import asdict
from typing import Any

from flowminer import batch
from flowminer.cli.settings import source_of
from flowminer.cli.terminal import one_line, progress_bar


def show_slow(paths: list[str] | None, given: dict[str, Any], as_json: bool) -> None:
    source = source_of(paths, given)
    with progress_bar() as progress:
        found = batch.slow(source, progress=progress, **given)
    mark = {"estimated": True} if found.estimated else {}
    for group in found:
        print(json.dumps(asdict(group) | mark) if as_json else one_line(group.summary))
    if as_json:
        return
    flows = f"{'an estimated ' * found.estimated}{found.total:,} flows"
    flows += f", of which {found.measured:,} have an rtt" * (found.measured < found.total)
    if found:
        more = " There may be more: raise --top." * found.is_cut_short
        print(f"\n{len(found)} slow group{'s' * (len(found) > 1)} in {flows}.{more}")
        return
    print(f"Nothing is slow beside its peers in {flows}.")
    if found.nearest:
        print(one_line(f"The nearest: {found.nearest.summary}. Its peers differ as much, or are too few to tell."))
        print("`flowminer diff` compares with an earlier time.")
