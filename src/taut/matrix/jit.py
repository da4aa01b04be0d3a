"""How taut compiles. Importing this module imports Numba, so it waits until a kernel is needed."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event
from numba.extending import overload, register_jitable

from taut.matrix.interrupts import HoldInterrupts

# Sums may be reordered into vector lanes, but NaN and infinity must survive: they reveal bad input.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}
# Reference counting would cost more than a short row's arithmetic, and these functions allocate nothing.
_INLINE_OPTIONS = {**OPTIONS, "forceinline": True, "_nrt": False}

event.register("numba:compile", HoldInterrupts())


@cache
def _source_stamp() -> int:
    package = Path(__file__).parents[1]
    shared = (
        "matrix/lanes.py",
        "matrix/grams.py",
        "matrix/accessors.py",
        "objective/losses.py",
        "objective/compiled.py",
        "solvers/lasso_steps.py",
        "solvers/class_rows.py",
        "solvers/class_steps.py",
        "solvers/dual_layouts.py",
    )
    return zlib.crc32(b"".join((package / name).read_bytes() for name in shared))


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that Python calls. It releases the GIL and is cached across processes.

    It must not return an array within a tuple: Numba would then turn a pending Ctrl-C into a SystemError.
    """
    # Numba notices edits only to a kernel's own file, and names the cache after the function.
    function.__qualname__ += f"_{_source_stamp():08x}"
    try:
        return njit(cache=True, nogil=True, **OPTIONS, **options)(function)
    except RuntimeError:  # No folder is writable.
        return njit(nogil=True, **OPTIONS, **options)(function)


def lean_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that allocates nothing, and so counts no references."""
    return kernel(function, _nrt=False)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call a function that allocates nothing."""
    return register_jitable(**_INLINE_OPTIONS)(function)


def ordered_inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """`inline`, with sums kept in the order written, and so out of vector lanes."""
    return register_jitable(**{**_INLINE_OPTIONS, "fastmath": {"contract"}})(function)


def method(name: str) -> Callable[..., Any]:
    """Let kernels call the method `name` of any named tuple, as `method(name)(owner, ...)`.

    The choice is made on the tuple's type, so unlike a function passed as an argument it can be cached.
    """

    def call(owner: Any, *arguments: Any) -> Any:
        return getattr(owner, name)(*arguments)

    @overload(call, jit_options=_INLINE_OPTIONS, strict=False)
    def _choose(owner: Any, *arguments: Any) -> Any:
        return getattr(owner.instance_class, name)

    return call
