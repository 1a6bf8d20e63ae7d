"""What a user can do about a file whose lines are rejected."""

_HEADER = "the header must name each column of the rows"
_COLUMN = "if another column has it, name that under `columns` in the config"

_REMEDIES = {
    "too_few_columns": _HEADER,
    "too_many_columns": f"{_HEADER}, and a value with the delimiter in it needs quotes",
    "bad_quote": "a quote must close on its own line",
    "bad_json": "each record must be whole JSON",
    "no_header": "give the file a header, or give the columns' positions under `columns` in the config",
    "bad_address": f"an address must be IPv4 or IPv6, and no host name; {_COLUMN}",
    "bad_port": f"a port must be a number up to 65535; {_COLUMN}",
    "bad_proto": f"a protocol must be a number or a name such as tcp; {_COLUMN}",
    "bad_rtt": f"an rtt must be a number; {_COLUMN}",
    "ambiguous_comma": "write numbers with no thousands separator",
    "bad_time": f"a time must be a date and a time of day, or count from 1970; {_COLUMN}, or set `date_order`",
    "bad_weight": f"the weight must be a whole number; {_COLUMN}",
}


def remedy(reason: str) -> str:
    return _REMEDIES.get(reason, "`flowminer check` on the file shows how it is read")
