"""Prefect's server on loopback, which refuses requests from other sites' pages.

`recolab up` runs `python -m recolab.flows.server PORT`. Without a port, the server is temporary: it
takes a free port, prints it, and exits when its standard input closes.
"""

import asyncio
import os
import signal
import socket
import sys
import time
from pathlib import Path
from threading import Thread

import uvicorn
from prefect.server.api.server import create_app
from prefect.server.database import provide_database_interface
from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import temporary_database_config
from prefect.settings import get_current_settings, temporary_settings
from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from recolab.databases import PREFECT_DATABASE, PREFECT_DIALECT, provide_database, sqlite_url
from recolab.redaction import redact_logs

HOSTS = ("127.0.0.1", "localhost")
STOP_SECONDS = 5


def guarded_app(port: int, is_temporary: bool) -> ASGIApp:
    """Return Prefect's app, open only to its own origins and those in Prefect's CORS setting."""
    named = get_current_settings().server.api.cors_allowed_origins.replace(",", " ").split()
    origins = [*(f"http://{host}:{port}" for host in HOSTS), *(o for o in named if o != "*")]
    with temporary_settings({"server.api.cors_allowed_origins": ",".join(origins)}):
        app = create_app(ephemeral=is_temporary, final=True)
    if not is_temporary:
        from . import pages

        app.router.routes.insert(0, pages.route())  # ahead of the UI, which takes any path

    # CORS alone only hides the answer: a form's POST would still act, and a WebSocket would open.
    async def check_origin(scope: Scope, receive: Receive, send: Send) -> None:
        origin = None if scope["type"] == "lifespan" else Headers(scope=scope).get("origin")
        if origin is None or origin in origins:
            await app(scope, receive, send)
        else:
            refusal = PlainTextResponse("Only this server's own pages may call it.", 403)
            await refusal(scope, receive, send)

    # This stops DNS rebinding: a page whose name points at 127.0.0.1 sends that name as the host.
    return TrustedHostMiddleware(check_origin, HOSTS)


def _create_database(database: Path) -> None:
    async def create() -> None:
        interface = provide_database_interface()
        await interface.create_db()
        await (await interface.engine()).dispose()

    with temporary_database_config(AioSqliteConfiguration(sqlite_url(database, PREFECT_DIALECT))):
        asyncio.run(create())


def _end_with_the_parent() -> None:
    """Exit when standard input closes, which it does even if the parent is killed by SIGKILL."""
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
    if database := os.environ.get(PREFECT_DATABASE):
        provide_database(Path(database), "prefect", _create_database)
    level = get_current_settings().server.logging_level.lower()
    config = uvicorn.Config(guarded_app(port, is_temporary), lifespan="on", log_level=level)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
