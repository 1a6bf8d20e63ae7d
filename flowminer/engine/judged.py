"""What a replay judged and what it left out, in the same words on the terminal and in the report."""

from collections.abc import Iterator

from flowminer.config import Config
from flowminer.engine.view import View
from flowminer.schema.times import SECOND, time_text


def _counted(view: View, count: int) -> str:
    return f"{count:,} {view.unit}{'s' * (count != 1)}"


def judged_flows(view: View) -> int:
    return view.flows - view.ignored - view.late - view.coverage.learning_flows if view.learned == 1 else 0


def extent(view: View, found: bool) -> str:
    """Finding nothing says something only about the flows that were judged."""
    chosen = view.flows - view.ignored
    if found or judged_flows(view) in (0, chosen):
        return f"in {_counted(view, chosen)}"
    return f"in the {judged_flows(view):,} of {_counted(view, chosen)} that were judged"


def left_out(view: View, config: Config) -> Iterator[tuple[str, str]]:
    """A title and a sentence for each reason."""
    since, until = config.period
    conditions = [
        *([f"match {config.where.text}"] if config.where else []),
        *([f"are from {time_text(since)} on"] if since is not None else []),
        *([f"are before {time_text(until)}"] if until is not None else []),
        *(["are not in `ignore`"] if config.ignore else []),
    ]
    if conditions:
        yield (
            "Filtered",
            f"Of {_counted(view, view.flows)} read, {view.flows - view.ignored:,} {' and '.join(conditions)}.",
        )
    advice = "`diff` compares them with other flows."
    if view.learned < 1:
        yield (
            "Not judged",
            f"The input ended while the baseline was {view.learned:.0%} learned, so no change was judged.",
        )
    elif (end := view.coverage.learning_end) is not None:
        period = "" if view.clock == "rows" else f", up to {time_text(int(end) * SECOND)},"
        first = f"The first {_counted(view, view.coverage.learning_flows)}{period}"
        yield "Not judged", f"{first} made the baseline, so a change that began in them is not found. {advice}"
    if view.late:
        yield "Wild times", f"{_counted(view, view.late)} had a wild time and are in no window."
