"""The HTTP routes. The models answer on a thread of their own, so the event loop stays free."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from recolab.errors import FieldError
from recolab.serving import guards, messages
from recolab.serving.current import Current, Route
from recolab.serving.guards import BUSY, REFUSALS, as_json
from recolab.serving.messages import Json, Listing, Predictions
from recolab.serving.metrics import Metrics

CLIENT_CLOSED_REQUEST = 499


def create_app(current: Current) -> FastAPI:
    @asynccontextmanager
    async def following(_: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(current.follow())
        yield
        task.cancel()

    service, metrics = current.service, Metrics()
    queue, log = guards.Queue(service.queue), service.log
    # FastAPI's own docs page would load its scripts from a CDN.
    app = FastAPIOffline(
        title="recolab", redoc_url=None, static_url=guards.ASSETS, lifespan=following
    )
    app.openapi = lambda: _schema(app, current)  # type: ignore[method-assign]
    app.add_middleware(guards.body_limit)
    if service.key:
        app.add_middleware(guards.key_check, service.key)
    app.add_middleware(metrics.timing)
    for kind in (RequestValidationError, FieldError, HTTPException):
        app.add_exception_handler(kind, guards.refuse)

    async def listing(body: messages.Recommend | messages.Similar, connection: Request) -> Response:
        start, is_similar = time.perf_counter(), isinstance(body, messages.Similar)
        route = current.route(body.scenario, body.user, is_similar)
        reply = await queue.answer(lambda: route.answers.listing(body))
        if service.trial:
            reply["arm"] = route.arm
        if log and (route.arm or not is_similar):
            facts = _facts(current, route, body, reply, time.perf_counter() - start)
            if await _has_gone(connection):  # nobody saw the slate, so it must not be logged
                return Response(status_code=CLIENT_CLOSED_REQUEST)
            for listed in reply["items"]:
                listed.setdefault("propensity", 1.0)
            reply["slate"] = log.add_slate(body.user, reply["items"], facts)
        metrics.lists.labels(route.scenario, route.arm or "", str(reply["fallback"]).lower()).inc()
        return as_json(reply)

    @app.post("/recommend", response_model=Listing, responses=REFUSALS)
    async def recommend(request: messages.Recommend, connection: Request) -> Response:
        """Return the best items for a user, a history or a set of attributes."""
        return await listing(request, connection)

    @app.post("/similar", response_model=Listing, responses=REFUSALS)
    async def similar(request: messages.Similar, connection: Request) -> Response:
        """Return the items most similar to the given item."""
        return await listing(request, connection)

    @app.post("/predict", response_model=Predictions, responses=REFUSALS)
    async def predict(request: messages.Predict) -> Response:
        """Return each pair's rating, click probability or ranking score, by the model's task."""
        answers = current.model(current.route(request.scenario, None).scenario)
        return as_json(await queue.answer(lambda: answers.predict(request)))

    @app.post("/feedback", responses=REFUSALS)
    async def feedback(request: messages.Feedback) -> Response:
        """Log a click on an item of a slate. Sent again, it counts once, with its last value."""
        if log is None:
            raise FieldError("This server logs no slates. Start it with --log.", "slate")
        if not log.add_feedback(request.slate, request.item, request.value):
            return guards.refusal(FieldError(str(log.problem), "log"), BUSY, {"Retry-After": "1"})
        metrics.feedback.inc()
        return as_json({"logged": True})

    @app.get("/health")
    async def health(connection: Request) -> Response:
        """Describe what is served. The status is `ok`, `stale` or `not logging`; see `notes`."""
        facts = _health(current)
        if service.key and not guards.has_key(connection.headers, service.key):
            return as_json({"status": facts["status"]})
        return as_json(facts)

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """Return counts and times, in Prometheus's text format."""
        metrics.healthy.set(_health(current)["status"] == "ok")
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    return app


def _facts(
    current: Current, route: Route, body: messages.Narrowed, reply: Json, seconds: float
) -> Json:
    """Return what the log says of a slate besides its items."""
    facts = {"model": reply["model"], "policy": route.answers.rule, **route.answers.settings}
    facts |= {"scenario": route.scenario, "fallback": reply["fallback"]}
    facts["milliseconds"] = round(1000 * seconds, 2)
    if trial := current.service.trial:
        facts |= {"arm": route.arm, "experiment": trial.name, "share": trial.share}
    if isinstance(body, messages.Similar):
        facts |= {"similar_to": body.item, "policy": "greedy"}
    elif isinstance(body, messages.Recommend) and body.context:
        facts["context"] = body.context
    return facts


def _health(current: Current) -> Json:
    service, first = current.service, current.model()
    model, status = first.trained, "stale" if current.problems else "ok"
    facts: Json = {"model": first.source, "name": model.name, "task": model.task}
    facts |= {"users": len(model.users), "items": len(model.items)}
    facts["scenarios"] = {
        scenario: {arm: answers.source for arm, answers in arms.items()}
        for scenario, arms in current.served.items()
    }
    notes = model.notes + current.problems
    if trial := service.trial:
        facts |= {"experiment": trial.name, "share": trial.share}
    if log := service.log:
        facts["policy"] = service.policy
        if log.problem:
            status, notes = "not logging", [*notes, log.problem]
    return {"status": status, **facts, "notes": notes}


def _schema(app: FastAPI, current: Current) -> Json:
    """Return the OpenAPI schema, with examples that the model served just now can answer."""
    first, is_guarded = current.model(), current.service.key is not None
    schema = get_openapi(
        title=f"recolab: {first.trained.name}, for {first.trained.task}",
        version=version("recolab"),
        summary=None if is_guarded else f"It serves {current}.",
        routes=app.routes,
    )
    user, item = first.example
    if is_guarded:  # this page is open to all, so it names no user
        user = "a user's id"
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}]
    examples = {
        "Recommend": {"user": user, "k": 10, "explain": True},
        "Similar": {"item": item, "k": 10},
        "Predict": {"pairs": [{"user": user, "item": item}]},
        "Feedback": {"slate": "the slate of a reply", "item": item, "value": 19.9},
    }
    for name, example in examples.items():
        schema["components"]["schemas"][name]["examples"] = [example]
    return schema


async def _has_gone(connection: Request) -> bool:
    """Say whether the client has closed its connection.

    Any timed sleep makes the event loop read its sockets first, but a sleep of 0 does not.
    """
    await asyncio.sleep(1e-6)
    return await connection.is_disconnected()
