"""Where a study stands, and what its trials say of the wiring."""

from collections.abc import Sequence
from dataclasses import dataclass

from hiddenwood.causal.observations import Observations
from hiddenwood.causal.trials import diagnosis
from hiddenwood.causal.trials.posterior import Posterior

_SIGNIFICANT = 1e-3


@dataclass(frozen=True)
class Status:
    """Where a study stands.

    Attributes
    ----------
    n_trials : int
        The outcomes told.
    n_pending : int
        The trials asked for and not yet told.
    error : float
        The estimated mean total variation from the truth, on settings like the examples.
    trials_needed : int or None
        About how many more reach the wanted error. None if none was given, or it is out of reach.
    contradiction : str or None
        What speaks against the wiring, if `wiring_p_value` is below 0.001.
    wiring_p_value : float
        Of the strongest sign that an input acts outside its branch.
    """

    n_trials: int
    n_pending: int
    error: float
    trials_needed: int | None
    contradiction: str | None
    wiring_p_value: float


def wiring_test(
    names: Sequence[str], posterior: Posterior, told: Observations
) -> tuple[str | None, float]:
    """The `contradiction` and the `wiring_p_value` of a status."""
    found = diagnosis.contradiction(posterior, told)
    if found is None or found.p_value >= _SIGNIFICANT:
        return None, float(found.p_value) if found else 1.0
    return (
        f"The input {names[found.input]!r} and the causes of {names[found.gate]!r} interact in a "
        "way that the wiring does not allow. One of them acts through a second branch, or a "
        "hidden node there needs more states."
    ), float(found.p_value)
