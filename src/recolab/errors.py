"""What recolab raises on purpose. Each message names the cause and the cure."""


class RecolabError(Exception):
    """A failure that the command line reports in a few lines, without a traceback."""

    exit_status = 1


class InputError(RecolabError, ValueError):
    """The data, an option or a saved model is not usable."""

    exit_status = 2


class DownloadError(RecolabError):
    """A dataset could not be fetched; trying again may help."""


class TrainingError(RecolabError):
    """Training diverged, so there is no model."""


class FallbackWarning(UserWarning):
    """Some predictions came from the fallback, not from the model."""
