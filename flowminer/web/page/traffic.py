"""The charts of all traffic."""

from collections.abc import Sequence

from flowminer.alerts.history import Incident
from flowminer.engine.view import View
from flowminer.web.page.charts import Chart, chart
from flowminer.web.page.wording import amount, epoch


def traffic_charts(view: View, incidents: Sequence[Incident]) -> dict[str, Chart | None]:
    """Each is shaded where an incident of its own kind lasted."""
    times = [epoch(point.time) for point in view.traffic]
    timed, gaps = view.clock != "rows", view.coverage.gaps
    rated = any(point.rate is not None for point in view.traffic)

    def bands(*kinds: str) -> list[tuple[float, float]]:
        chosen = (incident for incident in incidents if incident.kind in kinds)
        return [(incident.start, incident.likely_end or max(times, default=0)) for incident in chosen]

    flows = [point.rate if rated else point.flows for point in view.traffic]
    rtts = {
        "p99": [point.rtt["p99"] if point.rtt else None for point in view.traffic],
        "p90": [point.rtt["p90"] if point.rtt else None for point in view.traffic],
        "p50": [point.rtt["p50"] if point.rtt else None for point in view.traffic],
    }
    return {
        "flows": chart(times, {"flows": flows}, amount, bands=bands("surge", "drop", "watch"), gaps=gaps, timed=timed),
        "rtt": chart(times, rtts, amount, bands=bands("slow"), gaps=gaps, timed=timed, logarithmic=True),
    }
