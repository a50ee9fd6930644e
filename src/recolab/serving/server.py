"""Listening."""

import gc
import socket
import sys

import uvicorn

from recolab.errors import InputError
from recolab.serving.app import create_app
from recolab.serving.current import Current
from recolab.serving.slates import Exploring
from recolab.terminal import printable


def run_server(
    model: str, host: str, port: int, refresh: float, exploring: Exploring | None
) -> None:
    current = Current(model, exploring)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error}). Pass --port.") from None
    # A reply is written in two parts, and the second would wait 40 ms for the first's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    trained = current.answers.trained
    lines = [
        *(f"Note: {note}" for note in trained.provenance.notes),
        *(
            [f"Slates are chosen by {exploring.rule}, and logged to {exploring.path}."]
            if exploring
            else []
        ),
        f"Serving {current.answers.source} ({trained.name}, for {trained.task}). "
        f"Try it at http://{host}:{port}/docs",
    ]
    print(printable("\n".join(lines)), file=sys.stderr, flush=True)
    gc.freeze()  # or a full collection would stall a request for a tenth of a second
    config = uvicorn.Config(create_app(current, refresh), loop="asyncio", access_log=False)
    uvicorn.Server(config).run([listener])
