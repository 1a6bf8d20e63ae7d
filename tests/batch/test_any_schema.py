"""Random schemas and measures, in every kind of input, against brute force."""

import csv
import json
import random
from collections import Counter
from ipaddress import ip_address, ip_network

import pandas as pd
import polars as pl
import pytest

import flowminer
from flowminer.schema.fields import KNOWN, MAX_FIELDS
from tests.batch import naive

pytestmark = pytest.mark.usefixtures("small_blocks")

FORMS = ("csv", "semicolons", "json", "escaped json", "polars", "pandas", "parquet")
NAMES = ["site", "Rack No", "城市", "größe", "a=b", "it's", 'say "x"', "k8s.pod/name", "count", "x,y", "!", "🙂", "🙃"]
TEXTS = [
    *(
        "a",
        "A",
        "NA",
        "none",
        "007",
        "1.0",
        "total",
        "#1",
        "+",
        "=1+1",
        "!x",
        "'q'",
        "it's",
        "x=y",
        "a b",
        "a,b",
        "a;b",
    ),
    *(
        '5" disk',
        '""',
        "back\\slash",
        "\\u0041",
        "\\",
        "tab\there",
        "\x1b[2J",
        "\x9b",
        "a\u202eb",
        "a\0",
        "{[}",
        "é",
        "東京",
    ),
    *("مرحبا", "🙂", "x" * 16, "x" * 17, "x" * 15 + "é", "long " * 400 + "1", "long " * 400 + "2"),
]
KNOWN_VALUES = {
    "srcIP": ["10.1.2.3", "10.1.2.4", "10.1.9.9", "2001:db8::1"],
    "dstPort": ["53", "443"],
    "proto": ["tcp", "udp"],
    "tcpFlags": ["SYN", "SYN+ACK"],
    "app": TEXTS,
    "action": TEXTS,
    "dstAS": ["64500", "0"],
    "inIf": ["1", "Gi0/1"],
    "rtt": ["0.5", "12"],
}
EXPORTERS = ["192.0.2.1", "192.0.2.2", "198.51.100.1"]
SAMPLINGS = [None, 10, {"192.0.2.1": 7, "192.0.2.0/24": 100}]


def configured_rate(sampling, exporter):
    if not isinstance(sampling, dict):
        return sampling or 1
    holders = [ip_network(text) for text in sampling if exporter and ip_address(exporter) in ip_network(text)]
    narrowest = max(holders, key=lambda network: network.prefixlen, default=None)
    return next((rate for text, rate in sampling.items() if ip_network(text) == narrowest), 1)


def write(rows, form, folder):
    path = folder / "input"
    if form in ("csv", "semicolons"):
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="," if form == "csv" else ";")
            writer.writeheader()
            writer.writerows(rows)
    elif "json" in form:
        records = ({name: cell for name, cell in row.items() if cell is not None} for row in rows)
        path.write_text("".join(json.dumps(each, ensure_ascii=form != "json") + "\n" for each in records), "utf-8")
    elif form == "parquet":
        pl.DataFrame(rows, infer_schema_length=None).write_parquet(path)
    else:
        return pd.DataFrame(rows) if form == "pandas" else pl.DataFrame(rows, infer_schema_length=None)
    return path


def random_input(rng, form, folder):
    """The source, the keywords, and the rows as brute force takes them."""
    of_flows = rng.random() < 0.6
    known = rng.sample([name for name in KNOWN_VALUES if of_flows or name not in naive.FIELDS], rng.randrange(4))
    own = rng.sample(NAMES, rng.randrange(not known, 4))
    texts = TEXTS if form in ("csv", "semicolons") else [*TEXTS, "two\nlines"]
    choices = {name: rng.sample(KNOWN_VALUES[name], 2) for name in known} | {name: rng.sample(texts, 3) for name in own}
    choices |= {"flows": [1, 0, 900], "sampling_rate": [0, 1, 1000]} if rng.random() < 0.6 else {}
    choices |= {"bytes": [40, 1500, 10**9], "packets": [1, 2, 30]}
    weight, sampling = rng.choice(["flows", "bytes", "packets"]), rng.choice(SAMPLINGS)
    rows, weighed = [], []
    for number in range(rng.choice([1, 7, 90])):
        row = {"id": number} | ({"dstIP": "10.2.0.1", "erspanip": rng.choice(EXPORTERS)} if of_flows else {})
        row |= {name: None if number and rng.random() < 0.15 else rng.choice(some) for name, some in choices.items()}
        rate = row.get("sampling_rate") or configured_rate(sampling, row.get("erspanip"))
        amount = (row[weight] or 0) * rate if weight != "flows" else 1 if row.get("flows") is None else row["flows"]
        rows.append(row)
        weighed.append(row | {"amount": amount})
    order = [field.name for field in KNOWN if field.name in known] + sorted(own)
    options = {"fields": rng.sample(order, len(order)), "weight": weight, "sampling": sampling}
    return write(rows, form, folder), options, weighed, order


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(12))
def test_patterns_rules_and_filters(form, seed, tmp_path):
    rng = random.Random(f"{form}{seed}")
    source, options, rows, order = random_input(rng, form, tmp_path)
    counts, total = naive.counted(rows, fields=order, weight="amount", order=order)
    patterns = naive.frequent(counts, total, 0.1)
    for kind in ("frequent", "maximal", "closed"):
        found = flowminer.mine(source, 0.1, kind, **options)
        assert (dict(naive.listed(found)), found.total, found.rejected) == (naive.of_kind(patterns, kind), total, {})

    expected = naive.rules(naive.frequent(counts, total, 0.1, 3), total, "0.5", "0")
    rules = flowminer.rules(source, 0.1, 0.5, max_length=3, **options)
    assert {(tuple(rule.antecedent.items()), tuple(rule.consequent.items())): rule.count for rule in rules} == {
        sides: measures[0] for sides, measures in expected.items()
    }

    for text, count in found.to_polars().select("pattern", "count").rows()[:: 1 + len(found) // 4]:
        assert text.isprintable()
        assert flowminer.mine(source, where=text, **options).total == count, text
    field = next((name for name in order if name not in naive.FIELDS and name != "!"), None)
    if field:
        value = rows[0][field]
        others = sum(row["amount"] for row in rows if row[field] != value)
        assert flowminer.mine(source, where={f"{field}!": value}, **options).total == others


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_as_many_fields_as_the_limit(form, tmp_path):
    rng, names = random.Random(form), [f"c{number:02}" for number in range(MAX_FIELDS - len(KNOWN))]
    kinds = [{name: f"{name} of kind number {kind}" for name in names} for kind in range(4)]
    rows = rng.choices(kinds, k=50)
    source = write(rows, form, tmp_path)
    assert dict(naive.listed(flowminer.mine(source, min_count=1, fields=names))) == Counter(
        tuple(row.items()) for row in rows
    )
    with pytest.raises(flowminer.UsageError, match=f"the limit is {len(names)}"):
        flowminer.mine(source, fields=[*names, "more"])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "keywords", [{"fields": "+tenent"}, {"fields": "dstIP,tenent"}, {"where": "tenent=a"}], ids=str
)
def test_a_misspelt_field_gets_the_real_columns(form, keywords, tmp_path):
    source = write([{"srcIP": "::1", "dstIP": "::2", "tenant": "a"}], form, tmp_path)
    with pytest.raises(flowminer.UsageError, match=r"'tenent' .* did you mean tenant\? .* srcIP, dstIP, tenant$"):
        flowminer.mine(source, **keywords)
    with pytest.raises(flowminer.InputError, match="saw city, tenant"):
        flowminer.mine(write([{"city": "Oslo", "tenant": "a"}], form, tmp_path), **keywords)


def test_shares_of_bytes_are_true_where_rates_differ(tmp_path):
    flow = {"sampler_address": "203.0.113.1", "dst_addr": "10.0.1.1", "bytes": 1500, "sampling_rate": 1}
    rows = [flow | {"src_addr": "10.0.0.1", "sampling_rate": 1000}, *[flow | {"src_addr": "10.0.0.2"}] * 3]
    found = flowminer.mine(write(rows, "json", tmp_path), weight="bytes", fields="srcIP")
    assert (naive.listed(found), found.total) == ([((("srcIP", "10.0.0.1"),), 1_500_000)], 1_504_500)


def test_a_flows_column_weighs_its_row(tmp_path):
    rows = [{"SRC_IP": "10.0.0.1", "DST_IP": f"10.2.9.{n}", "FLOWS": 9000 if n == 9 else 1} for n in range(20)]
    found = flowminer.mine(write(rows, "csv", tmp_path), fields="dstIP")
    assert (naive.listed(found), found.total) == ([((("dstIP", "10.2.9.9"),), 9000)], 9019)
