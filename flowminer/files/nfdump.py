"""The binary files of nfcapd and sfcapd as CSV. Their layout changes between releases, so `nfdump` reads them."""

import errno
import io
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from tempfile import TemporaryFile
from typing import IO

MAGIC = rb"\x0c\xa5[\x01-\x09]\x00"  # 0xA50C, then the version of the layout

# The names in nfdump's own CSV. That is not asked for, since 1.7.5 dropped most of them and its times are local.
_COLUMNS = "ts,te,pr,sa,sp,da,dp,ra,ipkt,opkt,ibyt,obyt,fl,flg,in,out,svln,sas,das,cl,sl"
_IN_EPOCH_SECONDS = {"ts": "tsr", "te": "ter"}
_FORMAT = "fmt:" + ",".join(f"%{_IN_EPOCH_SECONDS.get(name, name)}" for name in _COLUMNS.split(","))
_OPTIONS = ("-q", "-N", "-6", "-o", _FORMAT)  # no titles, whole numbers, whole IPv6 addresses
_NO_FLOWS = b"No matching flows\n"
_PIECE_BYTES = 1 << 18
_MESSAGE_BYTES = 200


class NfdumpError(Exception):
    """nfdump could not read all of the file."""


def csv_pieces(content: Iterable[bytes], file: IO[bytes] | None) -> Iterator[bytes]:
    """`file` is the one that holds `content` as it is, if there is one."""
    if (program := shutil.which("nfdump")) is None:
        raise OSError(errno.ENOEXEC, "an nfcapd file is read through nfdump; install it, as by `apt install nfdump`")
    with ExitStack() as cleanup:
        if file is None or not _is_on_disk(file):  # nfdump seeks
            file = cleanup.enter_context(TemporaryFile())
            file.writelines(content)
            file.flush()
        complaints = cleanup.enter_context(TemporaryFile())
        # By descriptor, because the name may be another file's by now.
        command = [program, "-r", "/dev/stdin", *_OPTIONS]
        process = cleanup.enter_context(
            subprocess.Popen(command, bufsize=0, stdin=file, stdout=subprocess.PIPE, stderr=complaints)
        )
        cleanup.callback(process.kill)
        assert process.stdout is not None
        header = _COLUMNS.encode() + b"\n"
        while (piece := process.stdout.read(_PIECE_BYTES)) not in (b"", _NO_FLOWS):
            yield header + piece.translate(None, b" ")
            header = b""
        status = process.wait()
        complaints.seek(0)
        # Its status is 0 even for a file that it cannot open.
        if (said := complaints.readline(_MESSAGE_BYTES).decode(errors="replace").strip()) or status:
            raise NfdumpError(said.replace(" /dev/stdin", "") or f"exit status {status}")


def _is_on_disk(file: IO[bytes]) -> bool:
    with suppress(io.UnsupportedOperation):
        return file.seekable() and file.fileno() >= 0
    return False
