"""What a request must pass before a model sees it, and how it is refused."""

import asyncio
import hmac
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from recolab.errors import FieldError
from recolab.serving.messages import LARGEST_BODY, Json, Refusal

BUSY = 503
REFUSALS: dict[int | str, Json] = {
    401: {"model": Refusal, "description": "The server has an API key, and this is not it."},
    413: {"model": Refusal, "description": f"The body is over {LARGEST_BODY:,} bytes."},
    422: {"model": Refusal, "description": "A field is wrong."},
    BUSY: {"model": Refusal, "description": "Too many requests are waiting."},
}
JSON_HINT = "Send a JSON object, with the header Content-Type: application/json."
ASSETS = "/static"
OPEN_PATHS = ("/", "/health", "/docs", "/openapi.json")


class Queue:
    """Runs the models' work one request at a time, and refuses more than `length` that wait."""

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


def has_key(headers: Headers, key: str) -> bool:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")
    return any(hmac.compare_digest(each.encode(), key.encode()) for each in offered)


def key_check(app: ASGIApp, key: str) -> ASGIApp:
    """Refuse a request without the key, before its body is read."""

    async def checking(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "/")
        if (
            path in OPEN_PATHS
            or path.startswith(f"{ASSETS}/")
            or has_key(Headers(scope=scope), key)
        ):
            await app(scope, receive, send)
            return
        error = FieldError("Send the API key, as Authorization: Bearer KEY or X-API-Key.", "key")
        await refusal(error, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

    return checking


def body_limit(app: ASGIApp) -> ASGIApp:
    """Limit the body's size. Hide Content-Length, or Starlette refuses in text and not JSON."""
    limited = RequestBodyLimitMiddleware(app, LARGEST_BODY)

    async def counting(scope: Scope, receive: Receive, send: Send) -> None:
        headers = [pair for pair in scope.get("headers", ()) if pair[0] != b"content-length"]
        await limited({**scope, "headers": headers}, receive, send)

    return counting


async def refuse(request: Request, error: Any) -> Response:
    status = 422
    headers: Any = None
    if isinstance(error, RequestValidationError):
        error = _first_problem(error.errors()[0])
    elif isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
        problem = f"It takes {headers['Allow']}." if status == 405 and headers else error.detail
        problem = f"It is over the limit of {LARGEST_BODY:,} bytes." if status == 413 else problem
        error = FieldError(problem, {400: "body", 413: "body", BUSY: "queue"}.get(status, "path"))
    return refusal(error, status, headers)


def _first_problem(problem: Json) -> FieldError:
    if problem["type"] == "json_invalid":
        return FieldError(f"{problem['ctx']['error']}. {JSON_HINT}", "body")
    field = ".".join(map(str, problem["loc"][1:])) or "body"
    if field == "body" and problem["type"] != "value_error":
        return FieldError(JSON_HINT, field)
    if problem["type"] == "extra_forbidden":
        return FieldError("There is no such field. /docs lists them.", field)
    return FieldError(problem["msg"].removeprefix("Value error, ") + ".", field)


def refusal(error: FieldError, status: int, headers: Any = None) -> Response:
    return as_json({"field": error.field, "error": f"{error.field}: {error}"}, status, headers)


def as_json(content: Json, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")
