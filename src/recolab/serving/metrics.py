"""What `/metrics` tells Prometheus. Workers add up their figures through a shared folder."""

import os
import time

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
ROUTES = ("/recommend", "/similar", "/predict", "/feedback")
SECONDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = own = CollectorRegistry()
        self.requests = Counter(
            "recolab_requests", "Requests answered.", ["route", "status"], registry=own
        )
        self.seconds = Histogram(
            "recolab_request_seconds", "Time to answer.", ["route"], buckets=SECONDS, registry=own
        )
        self.lists = Counter(
            "recolab_lists", "Lists served.", ["scenario", "arm", "fallback"], registry=own
        )
        self.feedback = Counter("recolab_feedback", "Feedback logged.", registry=own)
        self.healthy = Gauge(
            "recolab_healthy", "1 if /health is ok.", multiprocess_mode="mostrecent", registry=own
        )

    def text(self) -> bytes:
        if FOLDER_VARIABLE not in os.environ:
            return generate_latest(self.registry)
        MultiProcessCollector(everyone := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(everyone)

    def timing(self, app: ASGIApp) -> ASGIApp:
        """Count and time the requests to `ROUTES`. A label for any path would grow without end."""

        async def timed(scope: Scope, receive: Receive, send: Send) -> None:
            start, route = time.perf_counter(), scope.get("path")

            async def counting(message: Message) -> None:
                if message["type"] == "http.response.start":
                    self.requests.labels(route, message["status"]).inc()
                    self.seconds.labels(route).observe(time.perf_counter() - start)
                await send(message)

            await app(scope, receive, counting if route in ROUTES else send)

        return timed
