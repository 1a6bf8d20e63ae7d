from tests.batch.test_slow import RACK, network, slowed


def test_sentences_and_json_lines(cli, tmp_path):
    network().write_csv(healthy := tmp_path / "healthy.csv")
    assert cli("slow", healthy).out.startswith("Nothing is slow beside its peers in 6,000 flows.\n")
    assert cli("slow", healthy, "--json").json == []
    text = slowed(network(), RACK, 10).write_csv().encode()
    [line] = cli("slow", "-", "--json", stdin=text).json
    assert list(line)[:4] == ["pattern", "count", "support", "summary"] and line["pattern"] == {"srcIP": "10.1.5.0/24"}
    assert cli("slow", "-", stdin=text).out == f"{line['summary']}\n\n1 slow group in 6,000 flows.\n"
