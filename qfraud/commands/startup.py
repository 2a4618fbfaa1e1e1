"""Process-wide settings that shorten a command's start-up. The library never applies them."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_ENVIRONMENT_DEFAULTS = {
    # Idle BLAS threads would spin for 2**28 cycles, on the core that reads the file.
    "OPENBLAS_THREAD_TIMEOUT": "20",
    # On busy cores, XGBoost's spinning threads would starve the thread that they wait for.
    "GOMP_SPINCOUNT": "5000",
}
# With the default of 5 ms, the reader thread waits that long for the GIL after each polars call.
_SWITCH_INTERVAL = 0.0003


@contextmanager
def optimize_imports(streaming: bool = False) -> Iterator[None]:
    """Run a command's first imports without garbage collection, then freeze the objects that they created.

    Args:
        streaming: Whether the command reads its rows in batches. If so, the allocator retains freed
            memory for the next batch.
    """
    if "polars" in sys.modules:  # invoked from a running program, whose settings must not change
        yield
        return
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    if not streaming:
        # polars' allocator would retain a file's freed buffers while the model allocates. This
        # overwrites the variable, since a parent process that imported polars has exported its own value.
        os.environ["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:0,muzzy_decay_ms:0"
    gc.disable()
    original_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    try:
        yield
    finally:
        sys.setswitchinterval(original_interval)
        gc.freeze()
        gc.enable()
