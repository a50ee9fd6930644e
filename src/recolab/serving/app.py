"""The HTTP routes. The model answers on a thread of its own, so the event loop stays free."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from recolab.errors import FieldError
from recolab.serving import messages
from recolab.serving.answers import Json
from recolab.serving.current import Current
from recolab.serving.messages import LARGEST_BODY, QUEUE_LENGTH, Listing, Predictions, Refusal

BUSY = 503
REFUSALS: dict[int | str, Json] = {
    413: {"model": Refusal, "description": f"The body is over {LARGEST_BODY:,} bytes."},
    422: {"model": Refusal, "description": "A field is wrong."},
    BUSY: {"model": Refusal, "description": "Too many requests are waiting."},
}
JSON_HINT = "Send a JSON object, with the header Content-Type: application/json."
CLIENT_CLOSED_REQUEST = 499


class Queue:
    """Runs the model's work one request at a time, and refuses more than `length` that wait."""

    def __init__(self, length: int) -> None:
        self.length, self.n_inside = length, 0
        self._thread = ThreadPoolExecutor(1)

    async def answer(self, work: Callable[[], Json]) -> Json:
        if self.n_inside > self.length:
            raise HTTPException(
                BUSY, "It is full. Try again, or add --workers.", {"Retry-After": "1"}
            )
        self.n_inside += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        finally:
            self.n_inside -= 1


def create_app(current: Current, refresh: float, queue_length: int = QUEUE_LENGTH) -> FastAPI:
    @asynccontextmanager
    async def following(_: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(current.follow(refresh))
        yield
        task.cancel()

    # FastAPI's own docs page would load its scripts from a CDN.
    app = FastAPIOffline(
        title="recolab", version=version("recolab"), redoc_url=None, lifespan=following
    )
    app.add_middleware(_body_limit)
    for kind in (RequestValidationError, FieldError, HTTPException):
        app.add_exception_handler(kind, _refuse)

    queue = Queue(queue_length)

    @app.post("/recommend", response_model=Listing, responses=REFUSALS)
    async def recommend(request: messages.Recommend, connection: Request) -> Response:
        """Return the best items for a user, a history or a set of attributes."""
        reply = await queue.answer(lambda: current.answers.recommend(request))
        if not current.exploring:
            return _json(reply)
        if await _has_gone(connection):  # nobody saw the slate, so it must not be logged
            return Response(status_code=CLIENT_CLOSED_REQUEST)
        return _json(reply | {"slate": current.exploring.record(request, reply)})

    @app.post("/predict", response_model=Predictions, responses=REFUSALS)
    async def predict(request: messages.Predict) -> Response:
        """Return each pair's rating, click probability or ranking score, by the model's task."""
        return _json(await queue.answer(lambda: current.answers.predict(request)))

    @app.post("/similar", response_model=Listing, responses=REFUSALS)
    async def similar(request: messages.Similar) -> Response:
        """Return the items most similar to the given item."""
        return _json(await queue.answer(lambda: current.answers.similar(request)))

    @app.get("/health")
    async def health() -> Response:
        """Describe the served model. The status is `ok`, `stale` or `not logging`; see `notes`."""
        model = current.answers.trained
        facts = {"model": current.answers.source, "name": model.name, "task": model.task}
        sizes = {"users": len(model.users), "items": len(model.items)}
        notes = model.notes + ([current.problem] if current.problem else [])
        status = "stale" if current.problem else "ok"
        if exploring := current.exploring:
            facts["policy"] = exploring.rule
            if exploring.problem:
                status, notes = "not logging", [*notes, exploring.problem]
        return _json({"status": status, **facts, **sizes, "notes": notes})

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    return app


async def _has_gone(connection: Request) -> bool:
    """Say whether the client has closed its connection.

    Any timed sleep makes the event loop read its sockets first, but a sleep of 0 does not.
    """
    await asyncio.sleep(1e-6)
    return await connection.is_disconnected()


def _body_limit(app: ASGIApp) -> ASGIApp:
    """Limit the body's size. Hide Content-Length, or Starlette refuses in text and not JSON."""
    limited = RequestBodyLimitMiddleware(app, LARGEST_BODY)

    async def counting(scope: Scope, receive: Receive, send: Send) -> None:
        headers = [pair for pair in scope.get("headers", ()) if pair[0] != b"content-length"]
        await limited({**scope, "headers": headers}, receive, send)

    return counting


async def _refuse(request: Request, error: Any) -> Response:
    status = 422
    headers: Any = None
    if isinstance(error, RequestValidationError):
        error = _first_problem(error.errors()[0])
    elif isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
        problem = f"It takes {headers['Allow']}." if status == 405 and headers else error.detail
        problem = f"It is over the limit of {LARGEST_BODY:,} bytes." if status == 413 else problem
        error = FieldError(problem, {400: "body", 413: "body", BUSY: "queue"}.get(status, "path"))
    return _json({"field": error.field, "error": f"{error.field}: {error}"}, status, headers)


def _first_problem(problem: Json) -> FieldError:
    if problem["type"] == "json_invalid":
        return FieldError(f"{problem['ctx']['error']}. {JSON_HINT}", "body")
    field = ".".join(map(str, problem["loc"][1:])) or "body"
    if field == "body" and problem["type"] != "value_error":
        return FieldError(JSON_HINT, field)
    if problem["type"] == "extra_forbidden":
        return FieldError("There is no such field. /docs lists them.", field)
    return FieldError(problem["msg"].removeprefix("Value error, ") + ".", field)


def _json(content: Json, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")
