"""The decorator that compiles a loop with numba, so that all loops get the same options."""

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
    options = {
        "nogil": True,
        "no_cfunc_wrapper": True,  # We never call a loop from C, and the wrapper takes time.
        "error_model": "numpy",  # A division by zero gives infinity, and needs no check.
        "fastmath": {"reassoc", "contract", "nsz"},  # These leave NaN and infinity intact.
    }
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # numba has found no folder in which it can write its cache.
        return cast(Function, numba.njit(**options)(function))
