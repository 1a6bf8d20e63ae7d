"""Lines of key=value pairs, as goflow2 and firewalls write them. They are read as the JSON that they amount to."""

import json
import re

_PRIORITY = re.compile(r"^\ufeff?(<\d{1,3}>)?")  # syslog's, which may be joined to the first key
# Not shlex or a logfmt library: they change the backslash in a value such as CORP\tom, which firewalls do not escape.
_WORD = re.compile(r'([^\s=]+)(=?)(?:"((?:[^"\\]|\\.)*+)"|(\S*))')
_ESCAPED = re.compile(r'\\(["\\])')
_LEAST_PAIRS = 4  # in a line that also has other words; a title may well say "Filter: proto=tcp port=443"


def record_of(text: str) -> dict[str, str]:
    """Of equal keys the first counts. Words with no value, such as syslog's header, are left out."""
    record: dict[str, str] = {}
    for key, equals, quoted, bare in _WORD.findall(_PRIORITY.sub("", text, 1)):
        if equals and key.startswith("["):  # netfilter goes on with the packet that an ICMP error quotes
            break
        if equals:
            record.setdefault(key, _ESCAPED.sub(r"\1", quoted) if "\\" in quoted else quoted or bare)
    return record


def is_record(text: str) -> bool:
    if text.count("=") < 2 or text.startswith("#"):
        return False
    pairs, words = len(record_of(text)), len(_WORD.findall(text))
    return pairs == words or pairs >= max(_LEAST_PAIRS, words / 3)


def as_json(data: bytes) -> bytes:
    """Line for line. A line with no pairs becomes one that is no record."""
    lines = data.decode(errors="surrogateescape").removesuffix("\n").split("\n")
    records = ({} if line.startswith("{") else record_of(line) for line in lines)
    encode = json.JSONEncoder(ensure_ascii=False).encode
    return "".join(f"{encode(record) if record else ''}\n" for record in records).encode(errors="surrogateescape")
