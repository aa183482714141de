"""The decorator of every compiled loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use, without the GIL, with sums free to vectorise.

    numba's disk cache watches only a function's own file, so a compiled function must not call
    one from another file.

    Users wait for compilation, and allocating an array or calling numpy can double it. So the loops
    of a first prediction take their scratch arrays as arguments. Their indices are unsigned, which
    spares numba its check for negative ones.
    """
    fastmath = {"reassoc", "contract", "nsz"}
    options = {
        "nogil": True,
        "no_cfunc_wrapper": True,
        "error_model": "numpy",
        "fastmath": fastmath,
    }
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # a read-only install, and no writable cache folder anywhere
        return cast(Function, numba.njit(**options)(function))
