"""What an incident's flows hold: the culprits, the patterns inside, and a few rows."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from flowminer.alerts.model import Evidence, OpenField, Part, Percentiles, Top
from flowminer.mining.miner import mine_affordably
from flowminer.mining.transactions import needed
from flowminer.projection.catalog import canonical_order
from flowminer.projection.projection import Projection
from flowminer.schema.columns import sample, sum_by_code
from flowminer.schema.encoding import Encoding
from flowminer.schema.fields import RTT, place_of
from flowminer.schema.flows import Flows, Measure
from flowminer.schema.names import Names
from flowminer.schema.patterns import as_pattern, items_of

_SHOWN = 5
_INNER_SUPPORT = Fraction(1, 10)


def rounded(number: float) -> float:
    return float(f"{number:.4g}")


def percentiles(rtt: NDArray[np.floating]) -> Percentiles | None:
    measured = np.sort(rtt[rtt >= 0])
    if not len(measured):
        return None
    p50, p90, p99 = (rounded(measured[int(len(measured) * share)]) for share in (0.5, 0.9, 0.99))
    return Percentiles(p50=p50, p90=p90, p99=p99)


def look_into(flows: Flows, pattern: Mapping[str, str], encoding: Encoding) -> Evidence:
    """The flows' table must hold each value once. Shares are of the encoding's weight."""
    return Evidence(
        fields=_open_fields(flows, pattern, encoding.weight),
        patterns=_inner_patterns(flows, encoding),
        samples=_sample_rows(flows),
    )


def names_in(pattern: Mapping[str, str], evidence: Evidence, names: Names) -> dict[str, str]:
    tops = [(field, top["value"]) for field, held in evidence["fields"].items() for top in held["top"]]
    return names.within([*pattern.items(), *tops])


def _open_fields(flows: Flows, pattern: Mapping[str, str], measure: Measure) -> dict[str, OpenField]:
    fields, weights, total = {}, flows.weights(measure), max(1, flows.total(measure))
    for field in sorted(flows.fields, key=lambda field: place_of(field.name)):
        if field == RTT or (field.name in pattern and not (field.prefixes and "/" in pattern[field.name])):
            continue
        used = np.flatnonzero(sum_by_code(flows.column(field), None, len(flows.values))[1:]) + 1
        if len(used):
            counts = sum_by_code(flows.column(field), weights, len(flows.values))
            leaders = used[counts[used] >= np.sort(counts[used])[-min(_SHOWN, len(used))]]
            leaders = leaders[canonical_order(flows.values[leaders])]
            leaders = leaders[np.argsort(-counts[leaders], kind="stable")[:_SHOWN]]
            items = items_of(flows.values[leaders], [field], flows.texts)
            top = [
                Top(value=item.text, share=rounded(counts[code] / total))
                for item, code in zip(items, leaders, strict=True)
            ]
            fields[field.name] = OpenField(distinct=len(used), top=top)
    return fields


def _inner_patterns(flows: Flows, encoding: Encoding) -> list[Part]:
    total = flows.total(encoding.weight)
    least = max(2, needed(_INNER_SUPPORT, total))
    projection = Projection.of(flows, encoding, least)
    sets, _ = mine_affordably(projection.transactions, least, "maximal", projection.hierarchy)
    found = projection.largest(sets, _SHOWN)
    return [Part(pattern=as_pattern(items), share=rounded(count / total)) for items, count in found]


def _sample_rows(flows: Flows) -> list[dict[str, str]]:
    rows = sample(flows, _SHOWN).codes.T
    return [as_pattern(items_of(flows.values[row[row != 0]], flows.fields, flows.texts)) for row in rows]
