"""What differs between two panes, which have shares and no time: the detector as `diff` uses it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flowminer.detect.assessment import Suspect
from flowminer.detect.blocks import block_of, sampled
from flowminer.detect.comparison import Comparison
from flowminer.detect.findings import Round, Settings
from flowminer.detect.ranking import strongest
from flowminer.detect.reference import Reference
from flowminer.detect.sample import Sample
from flowminer.detect.sources import Presence
from flowminer.schema.columns import concatenate, hashes
from flowminer.windows.panes import Pane

_CONNECTIONS, _MINED, _ROUNDS = 100_000, 30_000, 20


def _in_order(pane: Pane) -> Pane:
    """By a hash of each row, so that the order in which they were read does not matter."""
    flows = concatenate([part.flows for part in pane.parts])
    return replace(pane, parts=(replace(pane.parts[0], flows=flows.take(np.argsort(hashes(flows), kind="stable"))),))


def sample_of_panes(panes: Sequence[Pane], connections: int) -> Sample:
    """A step for each, at 1, 2 and so on, with at most about so many connections."""
    panes = [replace(_in_order(pane), end=step, at=step) for step, pane in enumerate(panes, 1)]
    numbers = {source: n for n, source in enumerate(sorted({total.source for pane in panes for total in pane.totals}))}
    presences = [Presence({total.source: numbers[total.source] for total in pane.totals}, {}) for pane in panes]
    block = block_of(panes, presences, [sampled(pane, connections) for pane in panes])
    # Both sides are one source, so an exporter that only one side has is a change like any other.
    flows = replace(block.flows, numbers={**block.flows.numbers, "source": np.zeros(len(block.flows), np.int64)})
    covered = np.array([[step, 0, pane.total("flows")] for step, pane in enumerate(panes)], np.int64)
    return Sample([replace(block, flows=flows, covered=covered)])


def changes_between(before: Pane, after: Pane, settings: Settings, top: int | None) -> tuple[Comparison, list[Suspect]]:
    """Those that would page, or the `top` strongest."""
    sample = sample_of_panes((before, after), _CONNECTIONS)
    comparison = Comparison(Reference(sample, 1, (), 0.0), int(sample.at[1]), has_rates=False)
    settings = replace(settings, scanned_rows=_MINED, named_rows=_MINED, rounds=_ROUNDS)
    if top is not None:
        return comparison, strongest(comparison, settings, top)
    return comparison, [verdict.suspect for verdict in Round(comparison, settings).findings(comparison.present)]
