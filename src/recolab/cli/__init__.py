"""The command line. Each command imports what it needs when it runs, so `--help` is instant."""

import atexit
import errno
import gc
import os
import sys
from _thread import interrupt_main
from io import TextIOWrapper
from threading import Timer
from typing import cast

import typer

from recolab.cli import exploration, inspect, lists, models, production, project, run, stage, up
from recolab.errors import RecolabError, redacting_errors
from recolab.redaction import redact_logs
from recolab.terminal import printable

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

app = typer.Typer(
    help="Which recommender should I ship for this data, and can I prove it?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(inspect.inspect)
app.command()(project.init)
app.command()(project.upgrade)
app.command()(models.models)
app.command()(lists.recommend)
app.command()(lists.similar)
app.command()(production.promote)
app.command()(production.serve)
app.command()(production.score)
app.command()(production.retrain)
app.command()(exploration.simulate)
app.command()(exploration.estimate)
app.command()(up.up)
app.add_typer(stage.app, name="stage", hidden=True)


def _keep_ctrl_c(ignored: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception in a callback from C, of which numba's loader has many."""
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
    # An id that the terminal cannot spell must not cost the result.
    cast("TextIOWrapper", sys.stdout).reconfigure(errors="backslashreplace")
    redact_logs()
    try:
        with redacting_errors():
            app(prog_name="recolab")
    except RecolabError as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:  # a full disk or a read-only folder is no fault in the program
        # By its words, since copying a folder loses the error's number.
        is_full = any(os.strerror(code) in str(error) for code in NO_ROOM)
        cure = "\nMake room, and run again: what was finished is kept." * is_full
        print(printable(f"Error: {error}{cure}"), file=sys.stderr)
        sys.exit(1)
