"""Running real commands, as a user with this environment active would."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.request import Request, urlopen

import psutil


def environment(**more):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    identity = {
        f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    return os.environ | identity | {"PATH": path, "PYTHONUNBUFFERED": "1"} | more


def run(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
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


def ask(port, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    request = Request(f"http://127.0.0.1:{port}{path}", data, {"Content-Type": "application/json"})
    with urlopen(request, timeout=60) as reply:
        return json.load(reply)
