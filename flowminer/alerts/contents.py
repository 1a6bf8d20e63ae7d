"""What an incident's flows hold: the culprits, the patterns inside, and a few rows."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from flowminer.alerts.model import Evidence, OpenField, Part, Percentiles, Top
from flowminer.mining.transactions import needed
from flowminer.projection.catalog import Catalog, canonical_order
from flowminer.projection.projection import Projection, as_pattern, tally_error
from flowminer.projection.tally import Tally
from flowminer.schema.columns import sample, sum_by_code
from flowminer.schema.encoding import Encoding, item_text
from flowminer.schema.flows import Flows
from flowminer.schema.names import Names
from flowminer.schema.patterns import FIELD_ORDER, ordered
from flowminer.schema.values import FIELDS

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
    """The flows' table must hold each value once."""
    return Evidence(
        fields=_open_fields(flows, pattern), patterns=_inner_patterns(flows, encoding), samples=_sample_rows(flows)
    )


def names_in(pattern: Mapping[str, str], evidence: Evidence, names: Names) -> dict[str, str]:
    tops = [(field, top["value"]) for field, held in evidence["fields"].items() for top in held["top"]]
    return names.within([*pattern.items(), *tops])


def _open_fields(flows: Flows, pattern: Mapping[str, str]) -> dict[str, OpenField]:
    fields = {}
    for name in FIELD_ORDER:
        if name == "rtt" or (name in pattern and "/" not in pattern[name]):
            continue
        counts = sum_by_code(flows.codes[FIELDS.index(name)], None, len(flows.values))
        counts[0] = 0
        if distinct := int(np.count_nonzero(counts)):
            leaders = np.flatnonzero(counts >= np.sort(counts)[-min(_SHOWN, distinct)])
            leaders = leaders[canonical_order(flows.values[leaders])]
            top = [
                Top(value=item_text(*flows.values[code].tolist())[1], share=rounded(counts[code] / len(flows)))
                for code in leaders[np.argsort(-counts[leaders], kind="stable")[:_SHOWN]]
            ]
            fields[name] = OpenField(distinct=distinct, top=top)
    return fields


def _inner_patterns(flows: Flows, encoding: Encoding) -> list[Part]:
    least = max(2, needed(_INNER_SUPPORT, len(flows)))
    catalog = Catalog(Tally.of(flows, encoding, tally_error(_INNER_SUPPORT)).candidates(least), encoding)
    projection = Projection(catalog, catalog.project(flows))
    found = projection.largest(projection.mine(least), _SHOWN)
    return [Part(pattern=as_pattern(items), share=rounded(count / len(flows))) for items, count in found]


def _sample_rows(flows: Flows) -> list[dict[str, str]]:
    rows = sample(flows, _SHOWN).codes.T
    return [ordered(dict(item_text(*flows.values[code].tolist()) for code in row if code)) for row in rows]
