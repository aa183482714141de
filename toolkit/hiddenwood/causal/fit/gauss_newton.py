"""Nonlinear least squares by damped Gauss-Newton steps, the method of Levenberg and Marquardt.

scipy's solvers need one fixed vector of unknowns. Here a point is any object, and each step is
taken in coordinates around the current one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from hiddenwood.arrays import Floats

Point = TypeVar("Point")

FULL_EFFORT = 4e11  # multiplications, which take about 15 s on one slow core
_MOST_STEPS, _TRIES_A_STEP = 200, 8
_PATIENCE, _LEAST_PROGRESS = 10, 0.85  # In so many steps, the cost must fall below this share.


@dataclass
class Effort:
    """The multiplications that a search may still take. They are counted, so that a run repeats."""

    left: float

    @property
    def is_spent(self) -> bool:
        return self.left < 0


def minimise(
    point: Point,
    cost: Callable[[Point], float],
    linearise: Callable[[Point], tuple[Any, Floats, Callable[[Floats], Point]]],
    goal: float,
    effort: Effort,
) -> Point:
    """Lower the `cost`, a sum of squared residuals, until it is below the `goal` or stalls.

    `linearise` gives the residuals' Jacobian, dense or sparse; the residuals; and a function that
    takes a step from the point.
    """
    costs, damping = [cost(point)], 1e-2
    while costs[-1] > goal and len(costs) <= _MOST_STEPS and not effort.is_spent:
        if len(costs) > _PATIENCE and costs[-1] > _LEAST_PROGRESS * costs[-_PATIENCE]:
            break
        jacobian, residuals, move = linearise(point)
        step_for = _damped_steps(jacobian, residuals, effort)
        for _ in range(_TRIES_A_STEP):
            moved = move(step_for(damping))
            if (moved_cost := cost(moved)) < costs[-1]:
                break
            damping *= 4
        else:
            break
        point, damping = moved, max(damping / 5, 1e-12)
        costs.append(moved_cost)
    return point


def _damped_steps(jacobian: Any, residuals: Floats, effort: Effort) -> Callable[[float], Floats]:
    """A function that gives the step for a damping λ.

    The step is -(JᵀJ + λI)⁻¹ Jᵀr, which equals -Jᵀ(JJᵀ + λI)⁻¹ r. The smaller system is solved.
    """
    is_wide = jacobian.shape[0] < jacobian.shape[1]
    gram = jacobian @ jacobian.T if is_wide else jacobian.T @ jacobian
    size, right_side = gram.shape[0], residuals if is_wide else jacobian.T @ residuals

    def step_for(damping: float) -> Floats:
        if sparse.issparse(gram):
            solved = np.atleast_1d(spsolve((gram + damping * sparse.eye(size)).tocsc(), right_side))
        else:
            solved = np.linalg.solve(gram + damping * np.eye(size), right_side)
            effort.left -= size**3
        return np.asarray(-jacobian.T @ solved if is_wide else -solved)

    effort.left -= size * jacobian.size  # A sparse array's size counts only its nonzero entries.
    return step_for
