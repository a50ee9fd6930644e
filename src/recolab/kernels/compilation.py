"""The decorators that compile kernels, so that any thread or forked process can call them."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, wraps
from hashlib import sha256
from pathlib import Path
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

import numba
from numba.np.ufunc.parallel import threading_layer

P = ParamSpec("P")
R = TypeVar("R")


def kernel(**options: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile a function that runs on one thread. Other kernels may call it."""
    return lambda function: _compile(function, parallel=False, **options)


def parallel_kernel(**options: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile a function whose `prange` loops use every core. Only Python may call it."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        parallel = _compile(function, parallel=True, **options)
        serial = _compile(function, parallel=False, **options)

        @wraps(function)
        def run(*arguments: P.args, **keywords: P.kwargs) -> R:
            if _pool.is_lost or numba.get_num_threads() == 1:  # it compiles in half the time
                return serial(*arguments, **keywords)
            with _pool.turn():
                return parallel(*arguments, **keywords)

        return run

    return decorate


class _ThreadPool:
    """What numba's threads allow in this process, which depends on its threading layer."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.is_forked = self.is_lost = False

    def turn(self) -> AbstractContextManager[Any]:
        """Take a lock under the workqueue layer, which aborts if two threads use it at once."""
        return self.lock if _threading_layer() == "workqueue" else nullcontext()

    def after_fork(self) -> None:
        """Note if the pool is lost: GNU OpenMP's threads do not survive a fork, or restart."""
        self.lock = threading.Lock()  # a thread of the parent may have held the old one
        self.is_forked = True
        with suppress(ValueError):  # the parent had not started its threads
            self.is_lost = threading_layer() == "omp"


_pool = _ThreadPool()
if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_pool.after_fork)


def openmp_threads() -> int:
    """Return how many threads another library may ask of OpenMP. After a fork, more would hang."""
    return 1 if _pool.is_forked else int(numba.get_num_threads())


@cache
def _threading_layer() -> str:
    numba.get_num_threads()  # this makes numba choose a layer
    return str(threading_layer())


def _compile(function: Callable[P, R], parallel: bool, **options: Any) -> Callable[P, R]:
    # numba's disk cache is keyed by a function's name, and notices neither other options nor an
    # edit to another file that the function calls. So both are part of a copy's name.
    copy = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    copy.__qualname__ += f"_{'parallel' if parallel else 'serial'}_{_source_hash()}"
    compiled: Any = numba.njit(parallel=parallel, nogil=True, **options)(copy)
    with suppress(RuntimeError):  # with no folder to write to, each process compiles for itself
        compiled.enable_caching()
    return compiled  # type: ignore[no-any-return]


@cache
def _source_hash() -> str:
    files = sorted(Path(__file__).parent.glob("*.py"))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]
