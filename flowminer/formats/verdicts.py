"""What becomes of a line. Plain integers, so that kernels can use them."""

REASONS = (
    "too_few_columns",
    "too_many_columns",
    "bad_quote",
    "bad_json",
    "line_too_long",
    "no_header",
    "bad_address",
    "bad_port",
    "bad_proto",
    "bad_rtt",
    "ambiguous_comma",
    "bad_time",
    "bad_weight",
)

FLOW = 0
SKIPPED = 1
HEADER = 2  # perhaps: only the header reader can tell
FIRST_REASON = 3
(
    TOO_FEW_COLUMNS,
    TOO_MANY_COLUMNS,
    BAD_QUOTE,
    BAD_JSON,
    LINE_TOO_LONG,
    NO_HEADER,
    BAD_ADDRESS,
    BAD_PORT,
    BAD_PROTO,
    BAD_RTT,
    AMBIGUOUS_COMMA,
    BAD_TIME,
    BAD_WEIGHT,
) = range(FIRST_REASON, FIRST_REASON + len(REASONS))
OTHER_LOG = FIRST_REASON + len(REASONS)  # a record of a log that has no flows

MAX_LINE_BYTES = 1 << 20
MAX_COLUMNS = 4096
