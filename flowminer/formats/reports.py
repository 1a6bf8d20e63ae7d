"""The text that nfdump prints: `line`, `long`, `extended` and `fmt:`. It is read as a table of words."""

import re

_MARK = re.compile(r"(Src|Dst) (IP Addr|Pt)\b")
# Its titles of more than one word.
_TITLE = re.compile(
    r"Date (?:first seen|last seen|flow \w+)(?: \(raw\))?|(?:X-)?(?:Src|Dst) (?:IP Addr(?::Port)?|Pt|AS|Network)"
    r"|(?:In|Out) (?:Pkt|Byte|\w+ MAC Addr)|(?:Router|(?:BGP n|N)ext-hop|X-late \w+) IP|[CSA] [Ll]atency|Exp ID"
    r"|(?:Next|Prev) AS|Event [Tt]ime|MPLS lbl \d+|(?:In|E)gress ACL|[^\s,;|<>-][^\s,;|]*"
)
_SEPARATORS = bytes.maketrans(b",;|\t", b"    ")
_ONE_WORD_EACH = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (rb" <?-> ", b" "),
        (rb" (?<=-\d\d )(?=\d\d:)", b"T"),  # a date and its time
        (rb" (?:(?<=\dd )(?=\d\d:)|(?<=\d\.\d )(?=[MGT]\b))", b""),  # 1d 02:00:00.000 and 1.8 M
        (rb":(?:(?<=\.\d:)|(?<=\.\d\d:)|(?<=\.\d\d\d:))", b" "),  # an IPv4 address and its port
        (rb"((?:::|\.\.|:(?:[\da-f]+:){6})[\da-f:]*)\.(?=\d+(?:\.\d+)?\s)", rb"\1 "),  # the same for IPv6
    )
]


def titles_of(text: str) -> tuple[str, ...]:
    """None unless the line is such a header. That of the statistics (`-s`), which are no flows, is not."""
    if not _MARK.search(text) or "(%)" in text:
        return ()
    titles = []
    for title in _TITLE.findall(text):
        titles += [title.removesuffix(":Port"), title.replace("IP Addr:", "")] if title.endswith(":Port") else [title]
    return tuple(titles)


def as_words(data: bytes) -> bytes:
    """Line for line, with a word for each title."""
    data = data.translate(_SEPARATORS)
    for pattern, replacement in _ONE_WORD_EACH:
        data = pattern.sub(replacement, data)
    return data
