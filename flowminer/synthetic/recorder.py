"""Writes the demo's flows as a probe would: appended to a CSV file, with a new file every five minutes."""

from collections import deque
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from flowminer.synthetic.network import Network
from flowminer.synthetic.story import events_at

ORIGIN = int(datetime(2026, 1, 1, 9, tzinfo=UTC).timestamp())
RATE = 200  # flows a second
STEP_SECONDS = 5
FILE_SECONDS = 300
KEPT_FILES = 6


class Recorder:
    def __init__(self, network: Network, folder: Path) -> None:
        self.time = ORIGIN
        self._network = network
        self._folder = folder
        self._files: deque[Path] = deque()

    def step(self) -> None:
        if fresh := self.time % FILE_SECONDS == 0:
            self._files.append(self._folder / f"flowevent{datetime.fromtimestamp(self.time, UTC):%Y%m%d%H%M}_demo.csv")
            if len(self._files) > KEPT_FILES:
                self._files.popleft().unlink(missing_ok=True)
        flows = self._network.flows(self.time, STEP_SECONDS, RATE, events_at(self._network, self.time, ORIGIN))
        stamped = flows.with_columns((pl.col("time") * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms")))
        with self._files[-1].open("ab") as file:
            file.write(stamped.write_csv(include_header=fresh, datetime_format="%FT%T%.3fZ").encode())
        self.time += STEP_SECONDS
