import lzma

import pytest

from flowminer.store.database import FILE_NAME
from flowminer.store.incidents import read_incidents
from tests.daemon.make_stored_state import AFTER, BEFORE, FOLDER, HOME, relocate, write_before


@pytest.mark.parametrize("stored", sorted(FOLDER.glob("format*.db.xz")), ids=lambda path: path.name)
def test_a_stored_state_continues_to_the_feed_of_replay(daemon, stored):
    daemon.state.mkdir()
    (daemon.state / FILE_NAME).write_bytes(lzma.decompress(stored.read_bytes()))
    (incident,) = read_incidents(daemon.state)
    relocate(daemon.state, HOME, daemon.folder)
    write_before(daemon)
    daemon.start()
    daemon.until(lambda: daemon.metric("files") == 1)
    daemon.write(AFTER)
    daemon.until(lambda: daemon.metric("flows_total") == (BEFORE + AFTER).count("\n") - 1)
    assert not list(daemon.state.glob("damaged-*"))
    expected = daemon.replay()
    daemon.until(lambda: any(line["seq"] >= expected[-1]["seq"] for line in daemon.feed()))
    assert daemon.stop() == 0
    continued = daemon.feed()
    assert continued == expected[-len(continued) :]
    assert [(line["id"], line["status"]) for line in daemon.feed(kind="surge")] == [(incident.firing["id"], "resolved")]
