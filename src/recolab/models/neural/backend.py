"""The networks need Keras on TensorFlow in float32, whatever the user's own Keras is set to."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

from recolab.errors import InputError

_SETTINGS_LOCK = threading.RLock()  # floatx is one setting for all threads


def load_keras() -> Any:
    """Import Keras. It chooses its backend once in a process, as it is first imported."""
    if "keras" not in sys.modules:
        with _SETTINGS_LOCK, patch.dict(os.environ, KERAS_BACKEND="tensorflow"):
            import keras
    import keras

    if (backend := keras.config.backend()) != "tensorflow":
        raise InputError(
            f"This program has already loaded Keras with the {backend} backend, and recolab's "
            "networks need TensorFlow. Use them in another process, or set "
            "KERAS_BACKEND=tensorflow."
        )
    return keras


@cache
def _first_process() -> int:
    """Return the id of the process that first used a network. A forked child inherits it."""
    return os.getpid()


def refuse_a_fork() -> None:
    if _first_process() != os.getpid():
        raise InputError(
            "TensorFlow would hang in this process, which was forked after a network had been "
            'used. Start the pool with multiprocessing.get_context("spawn").'
        )


@contextmanager
def in_float32() -> Iterator[None]:
    """Build layers or trace a function in float32, and then restore the user's settings."""
    refuse_a_fork()
    config = load_keras().config
    with _SETTINGS_LOCK:
        floatx, policy = config.floatx(), config.dtype_policy()
        config.set_floatx("float32")
        config.set_dtype_policy("float32")
        try:
            yield
        finally:
            config.set_floatx(floatx)
            config.set_dtype_policy(policy)
