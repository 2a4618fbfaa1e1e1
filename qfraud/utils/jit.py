"""Compilation of hot loops with numba."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any, Literal

import numba
from numba.extending import intrinsic

from qfraud.utils.progress import logger

type Loop = Callable[..., Any]

_compile_lock = threading.Lock()
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Reassociation lets sums vectorize. Unlike full fastmath, these flags preserve NaN and infinity.
_FASTMATH_FLAGS = {"reassoc", "contract", "arcp", "nsz"}
# Callers omit an intrinsic's first parameter, the typing context, which numba's annotations do not reflect.
compile_intrinsic: Callable[[Loop], Loop] = intrinsic


def make_array_type(
    dtype: str, dimension_count: int, layout: Literal["C", "A"] = "C", *, writable: bool = False
) -> numba.types.Array:
    """Describe an array argument of `compile_loop`.

    Args:
        dtype: The name of a numba scalar type, such as "float64".
        dimension_count: The number of dimensions.
        layout: "C" for contiguous arrays, "A" for any strides.
        writable: Whether the loop writes to the array.

    Returns:
        The numba type.
    """
    return numba.types.Array(getattr(numba.types, dtype), dimension_count, layout, readonly=not writable)


def compile_loop(*argument_types: Any, fast: bool = False) -> Callable[[Loop], Loop]:
    """Compile a function on its first call, for one signature, and cache it on disk if that is possible.

    A fixed signature keeps read-only or strided input from compiling a second specialization. The
    function releases the GIL, so `qfraud.parallel` runs it on several cores. numba's own thread pool is
    not used, because it compiles slowly and is not fork-safe.

    Args:
        *argument_types: The numba type of each argument.
        fast: Allow reordering of floating-point operations.

    Returns:
        The decorator.
    """

    def decorate(function: Loop) -> Loop:
        dispatcher = numba.njit(nogil=True, fastmath=_FASTMATH_FLAGS if fast else False, **_OPTIONS)(function)
        is_compiled = False

        @wraps(function)
        def call(*arguments: Any) -> Any:
            nonlocal is_compiled
            if not is_compiled:
                _compile_signature(dispatcher, argument_types)
                is_compiled = True
            return dispatcher(*arguments)

        return call

    return decorate


def compile_inline(function: Loop) -> Loop:
    """Compile a function that only compiled loops call.

    Args:
        function: It must be defined in the same file as its callers, since numba's cache checks only
            that file for changes. It cannot allocate or return arrays.

    Returns:
        The function, which is inlined into each caller.
    """
    # Without inlining, the process that compiles calls a copy that rounds differently from the cached one.
    # Without numba's runtime, array arguments are not reference-counted on each call.
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    return numba.njit(**options)(function)


class _CompileListener(numba.core.event.Listener):
    def on_start(self, event: Any) -> None:
        _log_first_compilation()

    def on_end(self, event: Any) -> None:
        pass


@cache
def _log_first_compilation() -> None:
    logger.info("Compiling for this machine. This takes a few seconds, on the first run only.")


def _compile_signature(dispatcher: Any, argument_types: tuple[Any, ...]) -> None:
    with _compile_lock, numba.core.event.install_listener("numba:compile", _CompileListener()):
        if not dispatcher.signatures:
            with suppress(RuntimeError):  # no cache directory is writable
                dispatcher.enable_caching()
            dispatcher.compile(argument_types)
            dispatcher.disable_compile()
