import pickle

import numpy as np
import pytest

from flowminer.schema.fields import DST_IP, SRC_IP
from flowminer.schema.flows import Flows
from flowminer.windows.panes import Pane

ROWS = 70_000


@pytest.mark.parametrize("distinct", [1, 256, 257, 65_537])
@pytest.mark.parametrize("ends", [(7, 7), (-1, 255), (1 << 40, (1 << 40) + 65_535), (-(1 << 63), (1 << 63) - 1)])
def test_a_narrowed_part_gives_the_same_flows(distinct, ends):
    codes = np.stack([np.arange(ROWS) % distinct, ROWS - 1 - np.arange(ROWS) % 3]).astype(np.int32)
    numbers = np.resize(np.array(ends), ROWS)
    flows = Flows(
        (SRC_IP, DST_IP), codes, np.zeros((ROWS, 3), np.uint64), {"ab": "text"}, numbers, {"duration": numbers}
    )
    (part,) = Pane.of(flows).parts
    part.narrow()
    part.narrow()
    for each in (part, pickle.loads(pickle.dumps(part))):
        found = each.flows
        assert found is not flows and (each.kept, each.last_time) == (ROWS, ends[1])
        assert (found.fields, found.texts, list(found.numbers)) == (flows.fields, flows.texts, ["duration"])
        pairs = (
            (found.codes, codes),
            (found.values, flows.values),
            (found.time, numbers),
            (found.number("duration"), numbers),
        )
        for one, other in pairs:
            np.testing.assert_array_equal(one, other, strict=True)
