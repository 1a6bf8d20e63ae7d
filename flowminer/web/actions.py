"""The paths that acknowledge and mute. The main loop does the work, and a request is answered once it is committed."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict
from typing import Any

from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from flowminer.alerts.actions import Acknowledge, Action, EndMute, NotFound, StartMute
from flowminer.config.loading import mistakes_in
from flowminer.engine.view import Health, View
from flowminer.errors import FlowminerError

MOST_BODY_BYTES = 32 << 10  # a note and a filter at their limits fit, however they are escaped
WAIT_SECONDS = 20.0  # for the main loop, which may be in the middle of a large read

Submit = Callable[[Action], Future[dict[str, Any]]]


class Unavailable(FlowminerError):
    """The daemon cannot do it, or cannot save it, just now."""


def _json(body: dict[str, Any]) -> Response:
    return Response(json.dumps(body) + "\n", media_type="application/json")


def _error(status: int, message: object) -> Response:
    return PlainTextResponse(f"{message}\n".encode(errors="backslashreplace"), status)


async def _outcome(answer: Future[dict[str, Any]]) -> dict[str, Any]:
    outcome = asyncio.wrap_future(answer)
    await asyncio.wait([outcome], timeout=WAIT_SECONDS)
    if answer.cancel():
        raise Unavailable("the main loop is busy or has stalled, and nothing was changed; try again")
    return await outcome


def action_routes(view: Callable[[], View], health: Callable[[], Health], submit: Submit) -> list[Route]:
    async def perform(action: Action) -> Response:
        if not health().ready:
            return _error(503, "flowminer is still starting; try again in a moment")
        try:
            return _json(await _outcome(submit(action)))
        except FlowminerError as error:
            return _error({NotFound: 404, Unavailable: 503}.get(type(error), 400), error)

    async def read(request: Request, kind: type[Action]) -> Response:
        # No form can send this type, and a script of another site needs a consent that is never given.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return _error(415, "send JSON, with the header Content-Type: application/json")
        body = b""
        try:
            async for part in request.stream():
                if len(body := body + part) > MOST_BODY_BYTES:
                    return _error(413, f"the request is over the limit of {MOST_BODY_BYTES >> 10} KiB")
            action = kind.model_validate_json(body)
        except ClientDisconnect:
            return _error(400, "the request was cut short")
        except ValidationError as error:
            return _error(400, "\n".join(mistakes_in(error, keys_of=kind)))
        return await perform(action)

    async def acks(request: Request) -> Response:
        return await read(request, Acknowledge)

    async def mutes(request: Request) -> Response:
        if request.method == "POST":
            return await read(request, StartMute)
        if not health().ready:  # an empty list would say that nothing is muted
            return _error(503, "flowminer is still starting; try again in a moment")
        return _json({"mutes": [asdict(mute) for mute in view().mutes]})

    async def end_mute(request: Request) -> Response:
        return await perform(EndMute(id=request.path_params["id"]))

    return [
        Route("/api/v1/acks", acks, methods=["POST"]),
        Route("/api/v1/mutes", mutes, methods=["GET", "POST"]),
        Route("/api/v1/mutes/{id}", end_mute, methods=["DELETE"]),
    ]
