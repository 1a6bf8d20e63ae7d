ROWS = b"src_ip,dst_ip,Action,tenant,bytes,sampling_rate\n10.0.0.1,10.0.0.2,deny,,60,100\n"


def facts(out):
    return {" ".join(line.split()) for line in out.splitlines()}


def test_check_shows_known_and_named_fields_and_measures(cli, tmp_path):
    (config := tmp_path / "flowminer.yaml").write_text("fields: +tenant, +vlan")
    code, out, err = cli("check", "-", "--config", config, stdin=ROWS)
    assert (code, err) == (0, "")
    assert facts(out) >= {
        "action from Action",
        "tenant from tenant, no value in 1 flows",
        "sampling_rate from sampling_rate",
        "not found srcPort, dstPort, proto, erspanip, rtt, vlan",
    }


def test_check_fails_on_a_misspelt_field(cli, tmp_path):
    (config := tmp_path / "flowminer.yaml").write_text("mute: [{match: tenent=a}]")
    code, _, err = cli("check", "-", "--config", config, stdin=ROWS)
    assert code == 1
    assert "did you mean tenant? The columns are src_ip, dst_ip, Action, tenant, bytes, sampling_rate" in err


def test_check_with_no_file_points_out_a_name_that_may_be_misspelt(cli, tmp_path):
    (config := tmp_path / "flowminer.yaml").write_text("mute: [{match: dstPrt=53}]")
    code, _, err = cli("check", "--config", config)
    assert code == 0
    assert "'dstPrt' is no known field, and no file has shown yet that it is a column; did you mean dstPort?" in err
