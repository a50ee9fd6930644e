"""The errors that recolab raises on purpose. Each message says what is wrong and how to fix it."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from recolab.redaction import redact


class RecolabError(Exception):
    """A failure that the command line reports in a few lines, without a traceback."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class InputError(RecolabError, ValueError):
    """The data, an option or a saved model is not usable."""

    exit_status = 2


class FieldError(InputError):
    """One field of a request is not usable."""

    def __init__(self, problem: str, field: str = "body") -> None:
        super().__init__(problem)
        self.field = field


class DownloadError(RecolabError):
    """A dataset could not be fetched; trying again may help."""


class TrainingError(RecolabError):
    """Training diverged, so there is no model."""


class FallbackWarning(UserWarning):
    """Some predictions came from the fallback, not from the model."""


@contextmanager
def about_field(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise FieldError(str(error), field) from None


@contextmanager
def redacting_errors() -> Iterator[None]:
    """Replace a library's error by a plain one, if it or its causes quote a URL's password."""
    try:
        yield
    except RecolabError:
        raise
    except Exception as error:
        if redact(trace := "".join(traceback.format_exception(error))) == trace:
            raise
        kind = OSError if isinstance(error, OSError) else RecolabError
        raise kind(redact(f"{type(error).__name__}: {error}")) from None
