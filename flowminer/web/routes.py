"""What each path answers. All of it is read from the latest view; nothing here mines or changes anything."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from flowminer.engine.view import Health, View
from flowminer.web import metrics
from flowminer.web.access import NO_RECENT_INCIDENT
from flowminer.web.page.incident_page import render_incident
from flowminer.web.page.render import render_page


def _json(view: View, **body: Any) -> Response:
    """Every answer says how far its figures can be trusted."""
    state = {
        "clock": view.clock,
        "window": view.window,
        "learning": view.learned < 1,
        "learned": view.learned,
        "provisional": view.provisional,
        "estimated": view.window is not None and view.window.get("estimated", False),
    }
    return Response(json.dumps(state | body) + "\n", media_type="application/json")


def routes(
    view: Callable[[], View], health: Callable[[], Health], opens_history: Callable[[Mapping[str, str]], bool]
) -> list[Route]:
    registry = metrics.registry(view, health)

    def page(request: Request) -> Response:
        query = request.query_params
        return HTMLResponse(render_page(view(), health(), query.getlist("keep"), query.get("filter", "")))

    def incident(request: Request) -> Response:
        began, only_recent = request.query_params.get("began"), not opens_history(request.headers)
        html, status = render_incident(view(), health(), request.path_params["id"], began, only_recent)
        return NO_RECENT_INCIDENT.response() if only_recent and status == 404 else HTMLResponse(html, status)

    def scrape(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers={"Content-Type": content_type})

    def healthy(_: Request) -> Response:
        if health().alive:
            return PlainTextResponse("healthy\n")
        return PlainTextResponse("the main loop has stalled\n", 503)

    def ready(_: Request) -> Response:
        return PlainTextResponse("ready\n") if health().ready else PlainTextResponse("not ready\n", 503)

    def patterns(_: Request) -> Response:
        now = view()
        listed = [asdict(pattern) for pattern in now.patterns]
        return _json(now, weight=now.weight, min_support=now.min_support, total=now.pattern_total, patterns=listed)

    def alerts(_: Request) -> Response:
        now = view()
        return _json(now, alerts=list(now.firing), history=list(now.history))

    return [
        Route("/", page),
        Route("/incidents/{id}", incident),
        Route("/metrics", scrape),
        Route("/-/healthy", healthy),
        Route("/-/ready", ready),
        Route("/api/v1/patterns", patterns),
        Route("/api/v1/alerts", alerts),
    ]
