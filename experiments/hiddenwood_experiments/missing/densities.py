"""The densities that commands and experiments know by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import hiddenwood as hw

DENSITIES: dict[str, Callable[[], Any]] = {
    "mixture": hw.Mixture,
    "best": partial(hw.Mixture, n_components=256, n_members=4),
    "circuit": hw.Circuit,
}
