import polars as pl
import pytest

from benchmarks.incidents import EPOCH
from flowminer.batch import files, replay
from flowminer.config import load
from flowminer.errors import InputError
from flowminer.formats import frames
from flowminer.synthetic.network import Network

FLOWS = Network().flows(EPOCH, 120, 30)


def replaying(path):
    return replay.LocalReplay(load(None, {"paths": [str(path)]}))


@pytest.mark.parametrize("name", ["flows.csv", "flows.parquet"])
def test_the_feed_does_not_depend_on_how_much_the_first_pass_keeps(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1 << 14)
    monkeypatch.setattr(frames, "SLICE_ROWS", 300)
    if name.endswith("csv"):  # the header changes on the way
        (tmp_path / name).write_text(FLOWS[:500].write_csv() + FLOWS[500:].select(FLOWS.columns[::-1]).write_csv())
    else:
        FLOWS.write_parquet(tmp_path / name, row_group_size=300)
    results = []
    for kept in (0, 100_000, 1 << 30):
        monkeypatch.setattr(replay, "KEPT_BYTES", kept)
        run = replaying(tmp_path / name)
        results.append((list(run.alerts()), run.engine.state.rows))
    assert results[0] == results[1] == results[2] and results[0][0] and results[0][1] == len(FLOWS)


def test_a_file_that_changes_before_it_is_read_again_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "KEPT_BYTES", 0)
    FLOWS.write_csv(path := tmp_path / "flows.csv")
    run = replaying(path)
    surveys = run.surveys()
    FLOWS.with_columns(time=pl.lit("not a time at all")).write_csv(path)
    monkeypatch.setattr(run, "surveys", lambda: surveys)
    with pytest.raises(InputError, match="changed while it was being read"):
        list(run.alerts())
