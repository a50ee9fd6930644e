"""The routes. Each is answered on the event loop, so that a model is in one thread at a time."""

import asyncio
import json
from collections.abc import AsyncIterator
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
from recolab.serving.messages import LARGEST_BODY, Listing, Predictions, Refusal

REFUSALS: dict[int | str, Json] = {
    413: {"model": Refusal, "description": f"The body is over {LARGEST_BODY:,} bytes."},
    422: {"model": Refusal, "description": "A field is wrong."},
}
JSON_CURE = "Send a JSON object, with the header Content-Type: application/json."
CLIENT_CLOSED_REQUEST = 499


def create_app(current: Current, refresh: float) -> FastAPI:
    @asynccontextmanager
    async def following(_: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(current.follow(refresh))
        yield
        task.cancel()

    # The usual page of docs would load its scripts from a CDN.
    app = FastAPIOffline(
        title="recolab", version=version("recolab"), redoc_url=None, lifespan=following
    )
    app.add_middleware(_body_limit)
    for kind in (RequestValidationError, FieldError, HTTPException):
        app.add_exception_handler(kind, _refuse)

    # Otherwise the slates of waiting requests would be chosen before this one is sent.
    one_slate_at_a_time = asyncio.Lock()

    @app.post("/recommend", response_model=Listing, responses=REFUSALS)
    async def recommend(request: messages.Recommend, connection: Request) -> Response:
        """The best items for a user, a history or attributes."""
        if not current.exploring:
            return _json(current.answers.recommend(request))
        async with one_slate_at_a_time:
            reply = current.answers.recommend(request)
            if await _has_gone(connection):  # nobody saw the slate, so it must not be logged
                return Response(status_code=CLIENT_CLOSED_REQUEST)
            return _json(reply | {"slate": current.exploring.record(request, reply)})

    @app.post("/predict", response_model=Predictions, responses=REFUSALS)
    async def predict(request: messages.Predict) -> Response:
        """A rating, a chance of a click or a ranking score for each pair, by the model's task."""
        return _json(current.answers.predict(request))

    @app.post("/similar", response_model=Listing, responses=REFUSALS)
    async def similar(request: messages.Similar) -> Response:
        """The items most like one."""
        return _json(current.answers.similar(request))

    @app.get("/health")
    async def health() -> Response:
        """What is being served. The status is `ok`, `stale` or `not logging`, and notes say why."""
        model = current.answers.trained
        facts = {"model": current.answers.source, "name": model.name, "task": model.task}
        sizes = {"users": len(model.users), "items": len(model.items)}
        notes = model.provenance.notes + ([current.problem] if current.problem else [])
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

    The event loop read no socket while the model ran. It reads them before it ends a timed sleep,
    however short, which it does not do for a sleep of 0.
    """
    await asyncio.sleep(1e-6)
    return await connection.is_disconnected()


def _body_limit(app: ASGIApp) -> ASGIApp:
    """Starlette refuses a stated length in plain text. Counted bytes get our JSON refusal."""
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
        error = FieldError(problem, "body" if status in (400, 413) else "path")
    return _json({"field": error.field, "error": f"{error.field}: {error}"}, status, headers)


def _first_problem(problem: Json) -> FieldError:
    if problem["type"] == "json_invalid":
        return FieldError(f"{problem['ctx']['error']}. {JSON_CURE}", "body")
    field = ".".join(map(str, problem["loc"][1:])) or "body"
    if field == "body" and problem["type"] != "value_error":
        return FieldError(JSON_CURE, field)
    if problem["type"] == "extra_forbidden":
        return FieldError("There is no such field. /docs lists them.", field)
    return FieldError(problem["msg"].removeprefix("Value error, ") + ".", field)


def _json(content: Json, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")
