"""Stores a state of today's format, which every later release must be able to continue from.

    python -m tests.daemon.make_stored_state

Run it when the format number rises, and keep the older files.
"""

import lzma
import tempfile
from pathlib import Path

from flowminer.daemon.database import FILE_NAME, FORMAT
from tests.daemon.process import HEADER, Daemon, flows

FOLDER = Path(__file__).parent / "stored"
FLOOD = range(600, 900)
# The state is from the middle of the flood and of a pane.
BEFORE = HEADER + flows(0, 725, FLOOD)
AFTER = flows(725, 1300, FLOOD)


def main():
    with tempfile.TemporaryDirectory(prefix="flowminer-") as folder, Daemon(Path(folder)) as daemon:
        daemon.write(BEFORE)
        daemon.start()
        daemon.until(lambda: daemon.metric("flows_total") == BEFORE.count("\n") - 1 and daemon.feed(kind="surge"))
        assert daemon.stop() == 0
        FOLDER.mkdir(exist_ok=True)
        (FOLDER / f"format{FORMAT}.db.xz").write_bytes(lzma.compress((daemon.state / FILE_NAME).read_bytes()))


if __name__ == "__main__":
    main()
