import pytest

from flowminer.errors import FlowminerError
from flowminer.store.contact import Address, Contact, find_daemon

ADDRESS = Address("http://127.0.0.1:10417/", None)


def test_the_token_is_private_and_kept_unless_others_could_read_it(tmp_path):
    first = Contact(tmp_path)
    first.publish(ADDRESS)
    assert find_daemon(tmp_path) == (ADDRESS, first.token)
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}
    first.close()
    assert Contact(tmp_path).token == first.token
    (tmp_path / "token").chmod(0o640)
    assert Contact(tmp_path).token != first.token


def test_the_address_that_a_killed_daemon_left_is_not_used(tmp_path):
    contact = Contact(tmp_path)
    contact.publish(ADDRESS)
    contact._file.close()
    with pytest.raises(FlowminerError, match="no flowminer is running"):
        find_daemon(tmp_path)


def test_files_that_cannot_be_written_or_are_removed_are_written_later(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("flowminer.store.contact._CHECK_SECONDS", 0)
    contact = Contact(tmp_path / "state")
    contact.publish(ADDRESS)
    contact.publish(ADDRESS)
    assert caplog.text.count("cannot find this daemon") == 1
    contact.folder.mkdir()
    for _ in range(2):
        contact.publish(ADDRESS)
        assert find_daemon(contact.folder) == (ADDRESS, contact.token)
        for file in contact.folder.iterdir():
            file.unlink()
    contact.close()
