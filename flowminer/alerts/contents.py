"""What an incident's flows hold: the culprits, the patterns inside, and a few rows."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from flowminer.alerts.census import SHOWN, Census
from flowminer.alerts.model import Evidence, Part, Percentiles
from flowminer.alerts.model import rounded as rounded
from flowminer.mining.miner import mine_affordably
from flowminer.mining.transactions import needed
from flowminer.projection.projection import Projection
from flowminer.schema.columns import join, sample
from flowminer.schema.encoding import Encoding
from flowminer.schema.flows import Flows
from flowminer.schema.names import Names
from flowminer.schema.patterns import as_pattern, items_of
from flowminer.windows.panes import Pane

_INNER_SUPPORT = Fraction(1, 10)
_MOST_ROWS = 500_000  # older panes are not mined once so many of the incident's flows are found


def percentiles(rtt: NDArray[np.floating]) -> Percentiles | None:
    measured = np.sort(rtt[rtt >= 0])
    if not len(measured):
        return None
    p50, p90, p99 = (rounded(measured[int(len(measured) * share)]) for share in (0.5, 0.9, 0.99))
    return Percentiles(p50=p50, p90=p90, p99=p99)


def look_into(flows: Flows, pattern: Mapping[str, str], encoding: Encoding) -> Evidence:
    """Shares are of the encoding's weight."""
    return Evidence(fields=Census.of(flows, encoding.weight).open_fields(pattern)) | patterns_and_rows(flows, encoding)


def patterns_and_rows(flows: Flows, encoding: Encoding) -> Evidence:
    return Evidence(patterns=_inner_patterns(flows, encoding), samples=_sample_rows(flows))


def newest(matches: Mapping[Pane, Flows]) -> tuple[Flows, Pane]:
    """As many of some panes' flows as are worth mining, and the oldest pane that they are from."""
    panes: list[Pane] = []
    for pane in sorted(matches, key=lambda pane: -pane.at):
        if sum(len(matches[each]) for each in panes) < _MOST_ROWS:
            panes.append(pane)
    return join([matches[pane] for pane in panes]), panes[-1]


def names_in(pattern: Mapping[str, str], evidence: Evidence, names: Names) -> dict[str, str]:
    tops = [(field, top["value"]) for field, held in evidence["fields"].items() for top in held["top"]]
    return names.within([*pattern.items(), *tops])


def _inner_patterns(flows: Flows, encoding: Encoding) -> list[Part]:
    total = flows.total(encoding.weight)
    least = max(2, needed(_INNER_SUPPORT, total))
    projection = Projection.of(flows, encoding, least)
    sets, _ = mine_affordably(projection.transactions, least, "maximal", projection.hierarchy)
    found = projection.largest(sets, SHOWN)
    return [Part(pattern=as_pattern(items), share=rounded(count / total)) for items, count in found]


def _sample_rows(flows: Flows) -> list[dict[str, str]]:
    rows = sample(flows, SHOWN).codes.T
    return [as_pattern(items_of(flows.values[row[row != 0]], flows.fields, flows.texts)) for row in rows]
