"""One query at a time, each on a thread of the server's pool, so that none holds up the main loop or a scrape."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from flowminer.config import Config
from flowminer.config.times import present
from flowminer.engine.view import Health, View
from flowminer.errors import FlowminerError, UsageError
from flowminer.schema.times import HOUR, SECOND, time_text
from flowminer.store.history.reader import Snapshot
from flowminer.web.explore.answer import Answer, Answering
from flowminer.web.explore.counting import MOST_SECONDS, Ranking
from flowminer.web.explore.lines import Line, lines_of
from flowminer.web.explore.question import LONGEST, Question
from flowminer.web.page.explore import render_explorer

MOST_WAITING = 8  # queries; the server's pool has 40 threads


class _Queue:
    def __init__(self) -> None:
        self._places, self._turn = threading.Semaphore(MOST_WAITING), threading.Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        busy = FlowminerError("other queries are being answered; try again in a moment")
        if not self._places.acquire(blocking=False):
            raise busy
        try:
            if not self._turn.acquire(timeout=MOST_SECONDS):
                raise busy
            try:
                yield
            finally:
                self._turn.release()
        finally:
            self._places.release()


def explore_routes(view: Callable[[], View], health: Callable[[], Health], config: Callable[[], Config]) -> list[Route]:
    queue = _Queue()

    def asked(given: Mapping[str, str], is_page: bool) -> tuple[Answer, dict[str, Line], Snapshot]:
        if (history := health().history) is None:
            raise FlowminerError("the history is off" if health().ready else "flowminer is starting")
        with queue.turn(), Snapshot.of(history.folder) as snapshot:
            newest = history.newest or (snapshot.period[1] if snapshot.period else None)
            now = present(newest, int(time.time() * SECOND))
            question = Question.of(given, snapshot, config(), now, HOUR if is_page else LONGEST)
            answer = Answering(snapshot, question).answer(whole_view=is_page or not question.by)
            return answer, lines_of(answer, snapshot) if answer.timeline else {}, snapshot

    def page(request: Request) -> Response:
        given = dict(request.query_params)
        try:
            found, mistake, status = asked(given, is_page=True), None, 200
        except FlowminerError as error:
            found, mistake, status = None, str(error), _status(error)
        return HTMLResponse(render_explorer(view(), health(), config(), given, found, mistake), status)

    def query(request: Request) -> Response:
        try:
            body, status = _body(*asked(dict(request.query_params), is_page=False)), 200
        except FlowminerError as error:
            body, status = {"error": str(error)}, _status(error)
        return Response(json.dumps(body) + "\n", status, media_type="application/json")

    return [Route("/explore", page), Route("/api/v1/query", query)]


def _status(error: FlowminerError) -> int:
    return 400 if isinstance(error, UsageError) else 503


def _listed(ranking: Ranking) -> dict[str, Any]:
    return {"rows": [asdict(row) for row in ranking.rows], "groups": ranking.groups}


def _body(answer: Answer, lines: Mapping[str, Line], snapshot: Snapshot) -> dict[str, Any]:
    question = answer.question
    body: dict[str, Any] = {
        "where": question.where.text if question.where else None,
        "since": time_text(question.since),
        "until": time_text(question.until),
        "weight": question.weight,
        "total": answer.total,
        "estimated": answer.estimated,
        "missing": [[time_text(start), time_text(end)] for start, end in answer.missing],
        "unreadable": answer.unreadable,
    }
    if answer.ranking is not None:
        body |= _listed(answer.ranking)
    if answer.timeline is not None:
        body |= {
            "fields": {field.name: _listed(ranking) for field, ranking in answer.fields.items()},
            "patterns": answer.patterns and asdict(answer.patterns),
            "step_seconds": answer.timeline.steps.length / SECOND,
            "lines": {
                name: asdict(line) | {"usual": line.usual and line.usual._asdict()} for name, line in lines.items()
            },
            "usual_estimated": answer.usual_estimated,
            "last_week_estimated": answer.last_week_estimated,
            "rtt_unit": snapshot.notes.rtt_unit,
        }
    return body
