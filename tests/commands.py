"""Running real commands, as a user with this environment active would."""

import os
import re
import subprocess
import sys
from pathlib import Path


def run(*command, status=0):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    identity = {
        f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | identity | {"PATH": path}
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def trained(output):
    return re.findall(r"> recolab stage train (\w+ \w+)", output)
