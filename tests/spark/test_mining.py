import gzip
import pickle
import random

import polars as pl
import pytest

import flowminer
from flowminer.batch.spark import archive, folding
from flowminer.batch.spark.archive import Archive
from tests.spark.traffic import TENANT, VICTIM, enriched, traffic

pytestmark = pytest.mark.slow

FLOWS = traffic(40, 100, flood=(10, 30))


def outcome(result):
    account = vars(result.encoded.account)
    return list(result), result.total, account


def spark_frame(spark, flows):
    return spark.createDataFrame(flows.cast({pl.selectors.integer(): pl.Int64}).to_arrow())


@pytest.fixture(scope="module")
def awkward(mount):
    """Files as they are really met, each of several parts where it can be split."""
    folder = mount / "awkward files"
    folder.mkdir()
    text = FLOWS.write_csv()
    header, *rows = text.splitlines(keepends=True)
    swapped = FLOWS.select(reversed(FLOWS.columns)).write_csv(separator=";")
    damaged = [row if number % 900 else "10.0.0.999,what\n" for number, row in enumerate(rows, 1)]
    (folder / "titled.csv").write_text("Flows of Monday\n\n" + header + "".join(damaged).rstrip(), "utf-8-sig")
    (folder / "changing.csv").write_text(text + text + swapped + text, newline="\r\n")
    (folder / "wide.csv").write_text(text, "utf-16")
    (folder / "mac[1].csv").write_text(text, newline="\r")
    (folder / "rotated.csv.1").write_text(swapped)
    (folder / "rotated.csv").write_text(swapped.partition("\n")[2])
    (folder / "packed.csv.gz").write_bytes(gzip.compress(text.encode()))
    (folder / "cut.csv.gz").write_bytes(gzip.compress(text.encode())[:-9000])
    (folder / "twin.csv").write_text(header + "".join(rows[:50]))
    (folder / "twin.csv.gz").write_bytes(gzip.compress((folder / "twin.csv").read_bytes()))
    (folder / "prose.txt").write_text("Nothing to see here\n" * 9000)
    (folder / "empty.csv").touch()
    (folder / "_SUCCESS").touch()
    FLOWS.write_parquet(folder / "columns.parquet")
    return folder


def test_awkward_files_give_what_one_machine_gives(master, awkward):
    alone = flowminer.mine(awkward, "2%", "closed")
    assert len(alone) > 100 and alone.rejected and len(alone.encoded.account.refused) == 2
    assert outcome(flowminer.mine(f"file://{awkward}", "2%", "closed", spark=master)) == outcome(alone)


def test_files_that_only_hadoop_can_read(master, awkward):
    uri = f"viewfs:///mount/{awkward.name}"
    patterns, total, account = outcome(flowminer.mine(uri, "2%", "closed", spark=master))
    alone = outcome(flowminer.mine(awkward, "2%", "closed"))
    assert (patterns, total) == alone[:2]
    assert repr(account).replace("viewfs:/mount", str(awkward.parent)) == repr(alone[2])
    with pytest.raises(flowminer.InputError, match="viewfs:///mount/absent: no such file"):
        flowminer.mine("viewfs:///mount/absent", spark=master)


def test_a_large_file_is_split_where_one_machine_cuts_it(master, awkward):
    from flowminer.batch.files import StoredFile
    from flowminer.batch.spark.parts import Reading

    for name in ("titled.csv", "wide.csv", "mac[1].csv"):
        found = Archive([str(awkward / name)], master)
        assert len(found.parts) > 2 and found.map(list).getNumPartitions() == 2
        blocks = [block for part in found.parts for block in Reading(part).blocks()]
        assert blocks == list(StoredFile(str(awkward / name)).blocks())


def test_a_least_count_alone_keeps_rare_addresses_from_the_driver(master, spark, tmp_path, monkeypatch):
    flows = traffic(60, 1000, flood=(0, 60)).select("srcIP", "dstIP")
    flows.write_csv(path := tmp_path / "flood.csv")
    received, rdd = [], type(spark.sparkContext.emptyRDD())
    monkeypatch.setattr(rdd, "collect", lambda self, real=rdd.collect: received.append(real(self)) or received[-1])
    options = {"min_count": 300, "exact": True, "where": f"dstIP={VICTIM}"}
    assert outcome(flowminer.mine(path, spark=master, **options)) == outcome(flowminer.mine(path, **options))
    assert len(pickle.dumps(received)) < flows.filter(dstIP=VICTIM)["srcIP"].n_unique()  # not a byte for each


def test_rules_by_bytes_with_results_merged_on_the_executors(master, tmp_path, monkeypatch):
    monkeypatch.setattr(folding, "SENT_AT_ONCE", 2)
    monkeypatch.setattr(archive, "_TASK_BYTES", 1 << 19)
    enriched(FLOWS).write_csv(path := tmp_path / "flows.csv")
    assert Archive([str(path)], master).map(list).getNumPartitions() > 2
    alone = flowminer.rules(path, "5%", weight="bytes")
    assert len(alone) and list(flowminer.rules(path, "5%", weight="bytes", spark=master)) == list(alone)


@pytest.mark.parametrize("support", ["5%", "0.5%"])  # below 1%, items are summed on the executors
@pytest.mark.parametrize("as_frame", [False, True])
def test_named_columns_known_fields_and_sampled_bytes(spark, master, tmp_path, as_frame, support):
    flows = enriched(FLOWS)
    flows.write_csv(path := tmp_path / "flows.csv")
    options = {"fields": "dstIP,action,tenant", "weight": "bytes", "kind": "closed"}
    source, where = (spark_frame(spark, flows), None) if as_frame else (path, master)
    found = flowminer.mine(source, support, spark=where, **options)
    assert outcome(found) == outcome(flowminer.mine(flows if as_frame else path, support, **options))
    assert found.total == (flows["bytes"] * flows["sampling_rate"]).sum()
    assert {"tenant": TENANT.format(2), "action": "allow"} in [row.pattern for row in found]


def test_a_misspelt_field_gets_the_columns(spark, master, tmp_path):
    flows = enriched(FLOWS.head(10))
    flows.write_csv(path := tmp_path / "flows.csv")
    for source, where in ((path, master), (spark_frame(spark, flows), None)):
        with pytest.raises(flowminer.UsageError, match=r"'tenent'.* did you mean tenant\? .* sampling_rate"):
            flowminer.mine(source, fields="+tenent", spark=where)


def test_diff_with_a_task_that_finds_no_rows(master, tmp_path):
    enriched(traffic(40, 100)).write_csv(before := tmp_path / "before.csv")
    enriched(FLOWS.head(2500)).write_parquet(after := tmp_path / "after.parquet")
    (empty := tmp_path / "empty.csv").touch()
    changes = list(flowminer.diff(before, [after, empty], fields="+tenant", spark=master))
    assert changes == list(flowminer.diff(before, after, fields="+tenant"))
    assert any(change.pattern.get("dstIP") == VICTIM for change in changes)


def test_a_spark_frame_is_mined_in_the_callers_session(spark):
    flows = FLOWS.with_columns(pl.col("time").cast(pl.Datetime("ms", "UTC")), note=pl.lit("two\nlines"))
    frame = spark_frame(spark, flows)
    since = flows["time"][1000]
    assert outcome(flowminer.mine(frame, "3%", since=since)) == outcome(flowminer.mine(flows, "3%", since=since))
    with pytest.raises(flowminer.InputError, match="note"):
        flowminer.mine(frame.select("note"))
    assert not spark.sparkContext._jsc.sc().isStopped()


def test_baskets(master, tmp_path):
    rng = random.Random(1)
    lines = (" ".join([*rng.sample("abcdefgé", 3), f"rare{number}"]) for number in range(20_000))
    (tmp_path / "baskets.dat").write_text("\n".join(lines))
    (tmp_path / "cut.dat.gz").write_bytes(gzip.compress(b"a b\n" * 1000)[:-8])
    found = flowminer.mine(tmp_path, min_count=300, kind="frequent", baskets=True, spark=master)
    assert outcome(found) == outcome(flowminer.mine(tmp_path, min_count=300, kind="frequent", baskets=True))
    assert found.encoded.transactions.item_count == 8


def test_every_part_of_a_basket_table_has_its_header(master, tmp_path):
    rng = random.Random(1)
    rows = (";".join(rng.choices("01", k=4)) for _ in range(100_000))
    (tmp_path / "one-hot.csv").write_text("\n".join(["oat milk;figs;tea;bag", *rows]))
    (tmp_path / "lines.csv").write_text("order,item\n1,figs\n1,tea\n")
    keywords = {"min_confidence": 0.4, "baskets": True, "then": "oat milk", "without": "bag"}
    found = flowminer.rules(tmp_path, spark=master, **keywords)
    assert len(found) == 3 and list(found) == list(flowminer.rules(tmp_path / "one-hot.csv", **keywords))
    assert "--spark cannot join" in found.refused[str(tmp_path / "lines.csv")]


def test_the_repeated_autumn_hour_across_files(master, tmp_path):
    for number, clock in enumerate(["01:55", "02:20", "02:45", "02:05", "02:30", "03:00"]):
        rows = f"2025-10-26 {clock}:00,10.0.0.{number},10.1.0.1\n" * 20
        (tmp_path / f"flows-2025102600{number}0.csv").write_text("time,srcIP,dstIP\n" + rows)
    options = {"timezone": "Europe/Berlin", "since": "2025-10-26T01:00:00Z"}
    alone = flowminer.mine(tmp_path, **options)
    assert alone.total == 60 and outcome(flowminer.mine(tmp_path, spark=master, **options)) == outcome(alone)
