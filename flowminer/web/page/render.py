"""Fills the templates. Style and script are inlined, and are all that the Content-Security-Policy lets run."""

import base64
import hashlib
import time
from collections.abc import Collection, Sequence
from importlib.resources import files

import jinja2
from markupsafe import Markup

from flowminer.alerts.actions import MOST_CHARACTERS
from flowminer.alerts.history import Incident
from flowminer.alerts.wording import distinct_text
from flowminer.engine.view import Health, PatternView, View
from flowminer.schema.filters import parse_search
from flowminer.schema.patterns import pattern_text
from flowminer.web.page import status, wording
from flowminer.web.page.charts import sparkline
from flowminer.web.page.incidents import FIGURES, current, timeline_chart, worst_first
from flowminer.web.page.links import Links
from flowminer.web.page.traffic import traffic_charts

MOST_HISTORY = 20

_ASSETS = files("flowminer.web.page") / "assets"
STYLE = "".join(
    (_ASSETS / name).read_text("utf-8")
    for name in ("theme.css", "layout.css", "charts.css", "actions.css", "explore.css")
)
SCRIPT = "".join(
    (_ASSETS / name).read_text("utf-8")
    for name in ("controls.js", "patch.js", "refresh.js", "actions.js", "explore.js")
)


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


POLICY = (
    f"default-src 'none'; style-src {_digest(STYLE)}; script-src {_digest(SCRIPT)}; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'self'"
)


def _as_text(value: object) -> object:
    return wording.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("flowminer.web.page"),
    autoescape=True,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"style": Markup(STYLE), "script": Markup(SCRIPT), "policy": POLICY, "level_figures": FIGURES}
_TEMPLATES.globals["most_characters"] = MOST_CHARACTERS
_TEMPLATES.filters |= {
    "amount": wording.amount,
    "counted": wording.count,
    "distinct": distinct_text,
    "duration": wording.duration,
    "epoch": wording.epoch,
    "moment": wording.moment,
    "pattern_text": pattern_text,
    "percent": wording.percent,
    "size": wording.size,
    "sparkline": sparkline,
    "timeline_chart": timeline_chart,
}


def render(template: str, view: View, incidents: Sequence[Incident], root: str = "", **more: object) -> str:
    """`incidents` are all that the template shows, over or not. `root` leads from its address to the main page.

    A page with no `health` is a saved one, which has no server to link to.
    """
    return _TEMPLATES.get_template(template).render(
        {
            "view": view,
            "incidents": incidents,
            "root": root,
            "links": Links(root) if more.get("health") else None,
            "now": wording.epoch(view.window["end"]) if view.window else None,
            "wall": time.time(),
            "timed": view.clock != "rows",
            "charts": traffic_charts(view, incidents),
            **more,
        }
    )


def _matching(view: View, search: str) -> tuple[Sequence[PatternView], str | None]:
    """The patterns that say at least what the filter says; or none, and what is wrong with it."""
    if not search:
        return view.patterns, None
    if len(search) > MOST_CHARACTERS:
        return [], f"a filter may have {MOST_CHARACTERS:,} characters"
    try:
        wanted = parse_search(search, view.names)
        return [row for row in view.patterns if wanted.covers(row.pattern)], None
    except ValueError as error:
        return [], str(error)


def render_page(view: View, health: Health, keep: Collection[str] = (), search: str = "") -> str:
    """`keep` has the keys of incidents that stay among the cards once they end, because someone is reading there."""
    firing, ended = current(view), [Incident(line, line) for line in view.history]
    history, (patterns, mistake) = ended[:MOST_HISTORY], _matching(view, search.strip())
    return render(
        "live.html",
        view,
        [*firing, *history],
        cards=worst_first([*firing, *(incident for incident in ended if incident.key in keep)]),
        history=history,
        search=search.strip(),
        patterns=patterns,
        mistake=mistake,
        health=health,
        headline=status.headline(view, health, firing),
        notices=list(status.notices(view, health)),
    )
