"""The command line. Each command imports what it needs when it runs, so `--help` is instant."""

import atexit
import errno
import gc
import os
import sys
from _thread import interrupt_main
from importlib.util import find_spec
from io import TextIOWrapper
from threading import Timer
from typing import cast

import typer

from recolab.cli import comparison, exploration, inspect, lists, models, production, serving, up
from recolab.errors import RecolabError, redacting_errors
from recolab.redaction import redact_logs
from recolab.terminal import printable

ONLY_SERVES = "An exported folder only serves saved models' folders."
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

app = typer.Typer(
    help="Which recommender should I ship for this data, and can I prove it?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(comparison.run)
app.command()(inspect.inspect)
app.command()(comparison.init)
app.command()(comparison.snapshot)
app.command()(comparison.upgrade)
app.command()(models.models)
app.command()(lists.recommend)
app.command()(lists.similar)
app.command()(production.promote)
app.command()(serving.serve)
app.command()(serving.monitor)
app.command()(serving.export)
app.command()(production.score)
app.command()(production.retrain)
app.command()(exploration.simulate)
app.command()(exploration.estimate)
app.command()(up.up)
PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}
app.command(hidden=True, add_help_option=False, context_settings=PASS_ON)(comparison.stage)


def _keep_ctrl_c(ignored: "sys.UnraisableHookArgs") -> None:
    """Raise Ctrl-C again if Python dropped it inside a C callback, as in numba's loader."""
    if ignored.exc_type is KeyboardInterrupt:
        Timer(0.05, interrupt_main).start()
    else:
        sys.__unraisablehook__(ignored)


def main() -> None:
    # Importing the tools makes a million lasting objects, and searching them for garbage, at
    # intervals and again on the way out, takes seconds.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    sys.unraisablehook = _keep_ctrl_c
    # Escape the characters that the terminal cannot encode, so that printing an id never fails.
    cast("TextIOWrapper", sys.stdout).reconfigure(errors="backslashreplace")
    redact_logs()
    try:
        with redacting_errors():
            app(prog_name="recolab")
    except RecolabError as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(error.exit_status)
    except ModuleNotFoundError:
        if find_spec("recolab.pipeline"):
            raise
        print(f"Error: That needs the whole of recolab. {ONLY_SERVES}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # a full disk or a read-only folder is not a bug
        # Match on the message, since copying a folder loses the error's number.
        is_full = any(os.strerror(code) in str(error) for code in NO_ROOM)
        advice = "\nMake room, and run again: what was finished is kept." if is_full else ""
        print(printable(f"Error: {error}{advice}"), file=sys.stderr)
        sys.exit(1)
