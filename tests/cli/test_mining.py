"""`mine` and `rules` on the command line."""

import gzip

import pytest

import flowminer
from tests.batch import naive
from tests.conftest import ROOT

SAMPLE = "sample_flows/six_columns.csv"
TEN = ["ABCEFO", "ACG", "EI", "ACDEG", "ACEGL", "EJ", "ABCEFP", "ACD", "ACEGM", "ACEGN"]
WIDE = "ABCDEFGHIJKLMNOPQRSTUVWXYZab"


def as_file(baskets):
    return "".join(" ".join(basket) + "\n" for basket in baskets).encode()


def as_flags(keywords):
    return [f"--{name.replace('_', '-')}={value}" for name, value in keywords.items()]


@pytest.mark.parametrize("algorithm", ["fpgrowth", "apriori"])
@pytest.mark.parametrize(
    ("baskets", "keywords", "expected"),
    [
        (TEN, {"min_support": 0.2}, [("ACEG", 4), ("ABCEF", 2), ("ACD", 2)]),
        (TEN, {"min_support": "20%", "kind": "longest"}, [("ABCEF", 2)]),
        (["ab"] * 7 + ["c"] * 93, {"min_support": 0.07}, [("c", 93), ("ab", 7)]),
        (["abc"] * 3, {"max_length": 2}, [("ab", 3), ("ac", 3), ("bc", 3)]),
        (["ab", "ad", "ac"], {"min_count": 2}, [("a", 3)]),
        (["ab", "ac", "bc"], {"min_count": 1, "kind": "frequent", "max_length": 1}, [("a", 2), ("b", 2), ("c", 2)]),
        (["aab", "b"], {"min_count": 2, "kind": "frequent"}, [("b", 2)]),
    ],
)
def test_baskets_that_miners_get_wrong(cli, baskets, keywords, expected, algorithm):
    keywords = keywords | {"algorithm": algorithm}
    lines = cli("mine", "-", "--baskets", "--json", *as_flags(keywords), stdin=as_file(baskets)).json
    assert [("".join(line["pattern"]), line["count"]) for line in lines] == expected
    assert [("".join(each.pattern), each.count) for each in flowminer.mine(baskets, **keywords)] == expected


@pytest.mark.parametrize(
    ("baskets", "confidence", "count"), [(["ab"] * 15 + ["a"] * 5 + ["c"] * 2, 0.75, 2), (["abc"] * 2, 1, 12)]
)
def test_rules_at_their_threshold(cli, baskets, confidence, count):
    lines = cli("rules", "-", "--baskets", "--json", "--min-confidence", confidence, stdin=as_file(baskets)).json
    assert len(lines) == len(flowminer.rules(baskets, min_confidence=confidence)) == count
    assert (lines[0]["if"], lines[0]["then"], lines[0]["confidence"]) == (["a"], ["b"], confidence)
    assert list(lines[0]) == ["if", "then", "count", "support", "confidence", "lift", "leverage", "conviction"]


def test_one_wide_row(cli):
    for kind in ("closed", "maximal"):
        lines = cli("mine", "-", "--baskets", "--json", "--kind", kind, stdin=as_file([WIDE])).json
        assert lines == [{"pattern": list(WIDE), "count": 1, "support": 1.0}]
    code, out, err = cli("mine", "-", "--baskets", "--kind", "frequent", stdin=as_file([WIDE]))
    assert (code, out) == (1, "")
    assert "limit" in err and "--max-length" in err


def test_one_port_in_two_fields_is_two_items(cli):
    lines = cli("mine", "-", "--json", "--min-count", 2, stdin=b"srcPort,dstPort\n53,1\n53,2\n3,53\n4,53\n").json
    assert [line["pattern"] for line in lines] == [{"dstPort": "53"}, {"srcPort": "53"}]


def test_the_table(cli):
    assert cli("mine", "-", "--baskets", stdin=as_file(["ab"] * 1200 + ["c"] * 799 + ["d"])) == (
        0,
        "baskets   share  pattern\n  1,200  60.00%  a b\n    799  39.95%  c\n\n"
        "2 maximal patterns with at least 200 (10%) of 2,000 baskets. They cover over 99%.\n",
        "",
    )


@pytest.mark.parametrize("threshold", [["--min-support", "95%"], ["--min-count", "9999"]])
def test_the_hint_leads_to_patterns(cli, threshold):
    out = cli("mine", SAMPLE, *threshold).out
    assert out.startswith("No pattern has")
    hint = out.partition("try ")[2].rstrip(".\n").split()
    assert hint[0] == threshold[0]
    assert cli("mine", SAMPLE, "--json", *hint).json


def test_little_coverage_gets_a_hint(cli):
    out = cli("mine", "-", "--baskets", stdin=as_file(["a"] * 100 + [[str(n)] for n in range(900)])).out
    assert out.endswith("It covers 10%.\nTo see more of the traffic, try --min-support 2%.\n")


def test_compressed_standard_input(cli):
    assert cli("mine", "-", stdin=gzip.compress((ROOT / SAMPLE).read_bytes())) == cli("mine", SAMPLE)


@pytest.mark.parametrize("stdin", [b"", b"\n\n", b"srcIP,dstIP\n"])
@pytest.mark.parametrize("command", ["mine", "rules", "replay", "mine --baskets --min-count 2"])
def test_empty_input_is_no_failure(cli, command, stdin):
    assert cli(*command.split(), "-", "--json", stdin=stdin) == (0, "", "")
    assert cli(*command.split(), "-", stdin=stdin).out.startswith("No")


def test_input_with_no_good_row_fails(cli):
    code, out, err = cli("mine", "-", stdin=b"srcIP,dstPort\n10.0.0.1,99999\n")
    assert (code, out) == (1, "")
    assert "could read no flows" in err and "standard input:2: bad_port" in err


def test_text_from_files_reaches_a_terminal_as_text(cli, tmp_path):
    path = tmp_path / "a\x1b[2J\udcff\n.csv"
    path.write_bytes(b"srcIP,dstPort\n10.0.0.1,80\n10.0.0.1,\x1b]0;x\x07\xff\xe2\x80\xae\n")
    for command in ("mine", "mine --baskets", "mine --baskets --json", "rules --baskets", "check", "replay"):
        code, out, err = cli(*command.split(), path)
        assert code == 0
        assert (out + err).replace("\n", "").isprintable()
    assert "\\x1b]0;x\\x07\\xff\\u202e" in cli("mine", "--baskets", path).out


@pytest.mark.slow
@pytest.mark.parametrize("sample", ["six_columns.csv", "clusters"])
def test_the_samples_equal_brute_force(cli, sample):
    path = ROOT / "sample_flows" / sample
    rows = [row for file in (list(path.glob("*.csv")) or [path]) for row in naive.read_rows(file)]
    expected = naive.in_order(naive.of_kind(naive.frequent(*naive.counted(rows), 0.1), "maximal"))
    assert [(tuple(line["pattern"].items()), line["count"]) for line in cli("mine", path, "--json").json] == expected


def test_a_pattern_of_any_text_is_printed_as_text_and_is_a_filter(cli):
    rows = 'no\x1bte,n\n"\x1b]0;x\x07 \x9b\u202e[red]""",1\n'.encode()
    flags = "-", "--fields", "no\x1bte,n"
    pattern = r'n=1 "no\u001bte"="\u001b]0;x\u0007 \u009b\u202e[red]\""'
    assert f"100.00%  {pattern}\n" in cli("mine", *flags, "--where", pattern, stdin=rows).out
    assert cli("rules", *flags, stdin=rows).out.replace("\n", "").isprintable()


@pytest.mark.parametrize("flags", [("--fields", "+dstPrt"), ("--where", "dstPrt=53")])
def test_a_misspelt_field_is_a_bad_flag(cli, flags):
    code, out, err = cli("mine", "-", *flags, stdin=b"srcIP,dstPort\n10.0.0.1,53\n")
    assert (code, out) == (2, "")
    assert "did you mean dstPort? The columns are srcIP, dstPort" in err


def test_then_and_without(cli):
    shop = b"oat milk,figs,bag,tip\noat milk,figs,bag\noat milk,tip,tea\n"
    flags = ("--baskets", "--then", "oat milk", "--without", "bag,tip", "--without", "tea")
    assert 'inf  figs  ->  "oat milk"\n\n1 rule in 3 baskets.' in cli("rules", "-", *flags, stdin=shop).out
    lines = cli("rules", "sample_flows/six_columns.csv", "--then", "dstIP", "--without", "rtt", "--json").json
    assert lines and all(list(line["then"]) == ["dstIP"] and "rtt" not in line["if"] for line in lines)
