"""The strongest changes between two inputs, whether or not they would page.

With no threshold to meet, a pattern's strength is the likelihood ratio of its own level against its usual one, less a
charge for each field that it names.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from flowminer.detect.assessment import Suspect
from flowminer.detect.candidates import Candidates
from flowminer.detect.choice import Choice
from flowminer.detect.comparison import Comparison
from flowminer.detect.findings import Settings, explaining
from flowminer.detect.model import CHANGES, Change, Floats
from flowminer.detect.naming import most_specific
from flowminer.detect.search import Search

_FIELD_CHARGE = 0.1  # of the strength, for each field
_LEAST_STRENGTH = 1.0


def strongest(comparison: Comparison, settings: Settings, top: int) -> list[Suspect]:
    found: list[tuple[float, Suspect]] = []
    for kind in CHANGES:
        rest = comparison
        for _ in range(top):
            if (best := _best(Search(rest, rest.present, settings.encoding, settings.named_rows), kind)) is None:
                break
            found.append(best)
            if (without := explaining(rest, replace(best[1], grade=len(SLOW_GRADES)))) is rest:
                break
            rest = without
    return [suspect for _, suspect in sorted(found, key=lambda entry: -entry[0])[:top]]
