"""What the detector makes of the flows of any filter, which need not be a pattern that it would try itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from flowminer.detect.assessment import Suspect, Verdict
from flowminer.detect.blocks import Block
from flowminer.detect.comparison import Comparison
from flowminer.detect.detector import Detector
from flowminer.detect.findings import Round
from flowminer.detect.model import SLOW_GRADES, Change, Sensitivity
from flowminer.detect.sample import Mask
from flowminer.detect.season import Season
from flowminer.schema.filters import Filter
from flowminer.schema.patterns import Item

_CHOSEN = Item(0, 0, 0, "chosen by the filter", "yes")


def _connections(where: Filter, blocks: Sequence[Block]) -> Mask:
    """Those of which some copy matches."""
    masks = (
        np.logical_or.reduceat(where.mask(block.flows), np.flatnonzero(block.flows.numbers["copy"] == 0))
        for block in blocks
        if len(block.flows)
    )
    return np.concatenate([np.zeros(0, np.bool_), *masks])


def verdicts(
    detector: Detector, where: Filter, sensitivity: Callable[[Change], Sensitivity], began_by: int
) -> list[Verdict]:
    """For each way in which they might have changed by that time, as of the last pane that was judged."""
    memory, baseline = detector.memory, detector.memory.baseline
    baseline.sample.define(_CHOSEN, _connections(where, [*baseline.recent, *baseline.present]))
    baseline.days.define(_CHOSEN, _connections(where, baseline.old[: baseline.in_season]))
    assert memory.latest is not None
    comparison, season = Comparison(detector.reference, memory.latest, True), Season(baseline.days, memory.latest, [])
    settings = replace(detector.settings, sensitivity=lambda kind, _: sensitivity(kind))
    judging = Round(comparison, settings, detector.burst_sizes, lambda: season)
    suspects = [
        *(Suspect(kind, measure, (_CHOSEN,)) for measure in comparison.measures for kind in ("surge", "drop")),
        *(Suspect("slow", "flows", (_CHOSEN,), grade + 1) for grade in range(len(SLOW_GRADES))),
    ]
    return [each for each in map(judging.verdict, suspects) if (comparison.sample.at[each.steps] <= began_by).any()]
