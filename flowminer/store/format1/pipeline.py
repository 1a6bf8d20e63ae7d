"""The record of the way from lines to alerts."""

from collections import Counter
from fractions import Fraction

from flowminer.alerts.frequent import FrequentState, Tracked
from flowminer.alerts.ledger import LedgerState
from flowminer.engine.engine import EngineState
from flowminer.engine.followed import FileState
from flowminer.engine.intake import Account
from flowminer.engine.live import LiveState
from flowminer.engine.trends import Point, Traffic
from flowminer.formats.layout import Header, Learned
from flowminer.store.format1.baseline import OldBaseline
from flowminer.store.format1.incidents import upgrade_incidents
from flowminer.store.format1.origins import Copies, SeriesOfRows
from flowminer.store.format1.panes import OldClock
from flowminer.store.format1.rows import Load, Old, items_from


def upgrade_pipeline(old: Old, load: Load) -> LiveState:
    clock, layouts = OldClock(old["slider"], load), [_layout(each) for each in old["layouts"]]
    return LiveState(
        engine=_engine(old["slider"], clock, load),
        series=clock.everyone,
        slide=clock.slide if clock.name else 0,
        by_time=clock.time_panes(),
        by_rows=clock.row_panes(),
        files={number: FileState(**file | {"layout": layouts[file["layout"]]}) for number, file in old["streams"]},
        series_layouts={series: layouts[number] for series, number in old["series_layouts"].items()},
        appended=clock.appended,
    )


def _engine(old: Old, clock: OldClock, load: Load) -> EngineState:
    origins = SeriesOfRows(old, load, clock.reached)
    window = clock.window(origins)
    copies, ledger, counters = Copies(window.panes), _ledger(old["ledger"]), old["counters"]
    baseline = OldBaseline(old, load, clock, origins, copies)
    memory = baseline.memory()
    return EngineState(
        account=Account(**old["account"] | {"rejected": Counter(old["account"]["rejected"])}),
        window=window,
        ledger=ledger,
        frequent=FrequentState(
            started=old["frequent"]["started"], tracked=list(map(_tracked, old["frequent"]["tracked"]))
        ),
        detector=memory,
        incidents=upgrade_incidents(old["judge"], clock, copies, baseline.median_rate, memory, ledger),
        traffic=_traffic(old["picture"]),
        slides=counters["slides"],
        rows=counters["rows"],
        thinned=counters["thinned"],
        late=counters["late"] + clock.late,
    )


def _layout(old: Old) -> Learned:
    header = old["header"] and Header(**old["header"] | {"names": tuple(old["header"]["names"])})
    return Learned(header=header, calendar=tuple(old["calendar"]), searched=old["searched"], seen=tuple(old["seen"]))


def _ledger(old: Old) -> LedgerState:
    firing = {alert["id"]: alert for alert in old["firing"]}
    return LedgerState(seq=old["seq"], time=old["time"], firing=firing, history=old["history"])


def _tracked(old: Old) -> Tracked:
    items, support = items_from(old["items"]), Fraction(old["support"]).as_integer_ratio()
    return Tracked(items=items, severity=old["severity"], support=support, slides=old["slides"], firing=old["firing"])


def _traffic(old: Old) -> Traffic:
    points = [
        Point(end, flows, milliseconds, rtt and (rtt["p50"], rtt["p90"], rtt["p99"]))
        for end, flows, milliseconds, rtt in old["points"]
    ]
    return Traffic(points=points, panes_in_last=1)
