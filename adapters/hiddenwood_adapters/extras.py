"""Importing optional dependencies, with an error that names the extra to install."""

from importlib import import_module
from typing import Any

from hiddenwood.errors import HiddenwoodError


def require(module: str, *, extra: str | None = None) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise HiddenwoodError(
            f"This needs {module}, which is not installed. Add the extra {extra or module!r}: "
            f"in a clone of hiddenwood, pip install '.[{extra or module}]'."
        ) from error
