"""Prefect's server on loopback, closed to the pages of other sites.

`python -m recolab.flows.server PORT` is the server of `recolab up`. Without a port it is a
temporary one, which prints the port that it has taken and ends when its input closes.
"""

import os
import signal
import socket
import sys
import time
from threading import Thread

import uvicorn
from prefect.server.api.server import create_app
from prefect.settings import get_current_settings, temporary_settings
from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from recolab.redaction import redact_logs

HOSTS = ("127.0.0.1", "localhost")
STOP_SECONDS = 5


class OriginCheck:
    """Refuses a request from another origin.

    CORS alone only hides the answer: a form's POST would still act, and a WebSocket would open.
    """

    def __init__(self, app: ASGIApp, origins: list[str]) -> None:
        self.app, self.origins = app, origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        origin = None if scope["type"] == "lifespan" else Headers(scope=scope).get("origin")
        if origin is None or origin in self.origins:
            await self.app(scope, receive, send)
        else:
            refusal = PlainTextResponse("Only this server's own pages may call it.", 403)
            await refusal(scope, receive, send)


def guarded_app(port: int, is_temporary: bool) -> ASGIApp:
    """Allow the server's own origins, and those that the user has named in Prefect's setting."""
    named = get_current_settings().server.api.cors_allowed_origins.replace(",", " ").split()
    origins = [*(f"http://{host}:{port}" for host in HOSTS), *(o for o in named if o != "*")]
    with temporary_settings({"server.api.cors_allowed_origins": ",".join(origins)}):
        app = create_app(ephemeral=is_temporary, final=True)
    if not is_temporary:
        from . import pages

        app.router.routes.insert(0, pages.route())  # ahead of the UI, which takes any path
    # A page whose own name has been pointed at 127.0.0.1 sends that name as the host.
    return TrustedHostMiddleware(OriginCheck(app, origins), HOSTS)


def _end_with_the_parent() -> None:
    """A pipe closes however its holder dies, so this tidies up even after SIGKILL."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os._exit(0)


def main(port: int = 0) -> None:
    redact_logs()
    is_temporary = port == 0
    listener = socket.create_server((HOSTS[0], port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port = listener.getsockname()[1]
    if is_temporary:
        Thread(target=_end_with_the_parent, daemon=True).start()
        print(port, flush=True)
    level = get_current_settings().server.logging_level.lower()
    config = uvicorn.Config(guarded_app(port, is_temporary), lifespan="on", log_level=level)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
