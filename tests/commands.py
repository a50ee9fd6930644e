"""Running real commands, as a user with this environment active would."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import NamedTemporaryFile
from threading import Thread
from urllib.request import Request, urlopen

import psutil

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


def environment(**more):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    identity = {
        f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    return os.environ | identity | {"PATH": path, "PYTHONUNBUFFERED": "1"} | more


def run(*command, status=0, **variables):
    done = subprocess.run(command, capture_output=True, text=True, env=environment(**variables))
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def trained(output):
    return re.findall(r"> recolab stage train (\w+ \w+)", output)


@contextmanager
def started(*command, cwd=None, **variables):
    """A command in the background, whose `output()` is all that it has said so far."""
    with NamedTemporaryFile() as log:
        process = psutil.Popen(
            list(map(str, command)),
            cwd=cwd,
            env=environment(**variables),
            stdout=log,
            stderr=log,
            start_new_session=True,
            # A test runner in the background hands down a deafness to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        process.output = Path(log.name).read_text
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for child in process.children(recursive=True):  # some have a group of their own
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(process.output())  # which pytest shows if the test fails


def until(condition, seconds=240):
    """Its first true answer. A server that is not up yet counts as a no."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if answer := condition():
                return answer
        time.sleep(0.05)
    raise TimeoutError


def all_gone(processes):
    return not any(p.is_running() and p.status() != "zombie" for p in processes)


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def reply_to(port, method, path, **headers):
    """The status of a request with exactly these headers, and the origin that may read it."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        spelled = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, headers=spelled)
        reply = connection.getresponse()
        return reply.status, reply.getheader("Access-Control-Allow-Origin")


@contextmanager
def answering(answer):
    """A server on loopback, whose `answer(request)` gives each reply's status and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer(self)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()


def without_privileges(*command):
    """The command, run so that file permissions bind it even if the tests run as root."""
    return ("setpriv", "--bounding-set=-dac_override", *command) if os.geteuid() == 0 else command


def ask(port, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    request = Request(f"http://127.0.0.1:{port}{path}", data, {"Content-Type": "application/json"})
    with urlopen(request, timeout=60) as reply:
        return json.load(reply)


def client_of(*models, **options):
    """Return a client of a server in this process. Its `current` is what is being served."""
    from fastapi.testclient import TestClient

    from recolab.serving.app import create_app
    from recolab.serving.current import Current
    from recolab.serving.service import Service

    current = Current(Service(list(map(str, models)), **options))
    client = TestClient(create_app(current))
    client.current = current
    return client
