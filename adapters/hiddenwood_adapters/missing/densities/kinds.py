"""The kinds of density. A new one is a module and a line here."""

from importlib import import_module
from typing import Any, NamedTuple

from hiddenwood.errors import InputError
from hiddenwood.missing.density.circuit import BinnedCircuit
from hiddenwood.missing.density.copula import CopulaMixture
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood.missing.density.network import BinnedNetwork
from hiddenwood_adapters.missing.densities.fitted import TableDensity


class Kind(NamedTuple):
    binned: Any  # the toolkit's class, which holds the density's arrays
    # The module and the class that users hold. They are only named, since they load scikit-learn.
    module: str
    estimator: str


# A key is the kind's name in saved models.
KINDS = {
    "mixture": Kind(BinnedMixture, "mixture", "Mixture"),
    "correlated mixture": Kind(CopulaMixture, "mixture", "Mixture"),
    "circuit": Kind(BinnedCircuit, "circuit", "Circuit"),
    "network": Kind(BinnedNetwork, "network", "NetworkDensity"),
}


def kind_of(fitted: TableDensity) -> str:
    """Its key in `KINDS`."""
    return next(name for name, kind in KINDS.items() if isinstance(fitted.binned, kind.binned))


def estimator_around(fitted: TableDensity) -> Any:
    """A fitted estimator, such as a `Mixture`, for a loaded density. It has the default options."""
    name = kind_of(fitted)
    estimator = getattr(import_module(f"{__package__}.{KINDS[name].module}"), KINDS[name].estimator)
    # `NetworkDensity` requires the pgmpy network that it is made from, which a loaded one lacks.
    density = estimator(None) if name == "network" else estimator()
    density.fitted_ = fitted
    return density


def checked_density(density: Any) -> Any:
    """What a user passed as `density`; by default, a `Mixture`."""
    from hiddenwood_adapters.missing.densities.base import DensityEstimator
    from hiddenwood_adapters.missing.densities.mixture import Mixture

    if not isinstance(density, DensityEstimator | None):
        names = ", ".join(dict.fromkeys(kind.estimator for kind in KINDS.values()))
        raise InputError(f"density must be one of {names}; got {density!r:.80}.")
    return Mixture() if density is None else density
