"""Importing optional dependencies, with an error that names the extra to install."""

from importlib import import_module
from typing import Any

from hiddenwood.errors import HiddenwoodError


def require(module: str, *, extra: str | None = None) -> Any:
    """The imported module. `extra` is the extra that installs it, if its name is another."""
    try:
        return import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == module:
            raise HiddenwoodError(
                f"This needs {module}, which is not installed. Add the extra {extra or module!r}: "
                f"in a clone of hiddenwood, pip install '.[{extra or module}]'."
            ) from error
        # The library's own advice, such as to install libomp, is shown whole.
        raise HiddenwoodError(f"{module} is installed, but cannot be loaded: {error}") from error
