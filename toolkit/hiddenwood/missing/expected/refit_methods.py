"""The ways to refit leaves, and the choice among them on held-out rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.expected import refit
from hiddenwood.missing.expected.losses import Targets
from hiddenwood.missing.expected.refit import Design
from hiddenwood.missing.selection import first_minimum, select

# For each method, the L2 strengths that are tried, strongest first.
STRENGTHS = {
    "none": (0.0,),
    "closed_form": (10.0, 0.0),
    "bagging": (10.0, 0.0),
    "boosting": (10.0, 1.0),
    "joint": (3000.0, 300.0, 30.0, 3.0),
}
# For a method that is named without a strength. That of boosting is XGBoost's default, and that of
# the joint fit the middle of those above. The others get 0, which is the paper's formula.
DEFAULT_STRENGTHS = {"boosting": 1.0, "joint": 100.0}


class Recipe(NamedTuple):
    """A method of refitting, and the strength of its L2 penalty."""

    method: str
    l2: float

    def apply(
        self, design: Design, targets: Targets, rate: float | None, rng: np.random.Generator
    ) -> Floats:
        """New leaf values.

        `rate` is the learning rate. It is None if the trees are averaged, and NaN if it is unknown.
        """
        if self.method not in applicable(design, rate):
            raise InputError(
                f"method={self.method!r} does not suit this model: it would count the signal once "
                f"for each tree, or has no stages or no known learning rate to follow. Use one "
                f"of {applicable(design, rate)}."
            )
        if self.method == "none":
            return design.forest.values
        if self.method == "joint":
            return refit.joint(design, targets, self.l2)
        if self.method == "boosting" and rate is not None:
            return refit.boosting(design, targets, self.l2, rate)
        shape = design.forest.n_trees, len(targets.weights)
        resampled = rng.poisson(size=shape) if self.method == "bagging" else None
        return refit.closed_form(design, targets, self.l2, resampled)


NO_REFIT = Recipe("none", 0.0)


def applicable(design: Design, rate: float | None) -> list[str]:
    """The methods that suit a model. Only trees that are averaged can be refitted separately."""
    separate = design.link == "identity" and (rate is None or design.forest.n_trees == 1)
    is_staged = rate is not None and not np.isnan(rate)
    return [
        method
        for method in STRENGTHS
        if method in ("none", "joint") or (is_staged if method == "boosting" else separate)
    ]


def choose(
    training: tuple[Design, Targets],
    validation: tuple[Design, Targets],
    rate: float | None,
    l2: float | None,
    rng: np.random.Generator,
) -> tuple[Recipe, Floats]:
    """The recipe that the validation rows select, and the leaf values that it gave.

    Each method gets weaker and weaker L2 until that stops helping. The present leaves come first,
    so a refit must beat them clearly.
    """
    design, targets = validation

    def fits(method: str) -> Iterator[tuple[Recipe, Floats]]:
        for strength in STRENGTHS[method] if l2 is None else (l2,):
            recipe = Recipe(method, strength)
            yield recipe, recipe.apply(*training, rate, rng)

    def losses(fit: tuple[Recipe, Floats]) -> Floats:
        return targets.weighted_losses(design.predict(fit[1]))

    methods = applicable(design, rate)
    if design.forest.n_trees == 1 and "bagging" in methods:  # it would only add noise
        methods.remove("bagging")
    return select([first_minimum(fits(method), losses) for method in methods], losses)
