"""The operations, failure laws and random deviates of Open-PSA, on plain numbers.

A random deviate gives its mean. Each raises ValueError or an ArithmeticError for arguments outside
its domain.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise


@dataclass(frozen=True)
class Function:
    """An operation. `n_arguments` is None if it takes one or more.

    A failure law also has `hours`, the power of hours in each argument's unit: 1 for a time, -1 for
    a rate, and else 0.
    """

    compute: Callable[..., float]
    n_arguments: int | None
    hours: tuple[int, ...] = ()


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _exponential(rate: float, time: float) -> float:
    _require(min(rate, time) >= 0)
    return -math.expm1(-rate * time)


def _repairable(on_demand: float, rate: float, repair: float, time: float) -> float:
    """The format's GLM law: the unavailability of a part that fails and is repaired."""
    _require(min(on_demand, rate, repair, time) >= 0 and on_demand <= 1)
    if not (total := rate + repair):
        return on_demand
    # This adds two positive terms, where the specification's difference would lose digits.
    return min(on_demand * math.exp(-total * time) + rate / total * _exponential(total, time), 1.0)


def _weibull(scale: float, shape: float, shift: float, time: float) -> float:
    _require(min(scale, shape) > 0 and min(shift, time) >= 0)
    return -math.expm1(-math.pow(max(time - shift, 0) / scale, shape))


def _periodic_test(rate: float, interval: float, first: float, time: float) -> float:
    """Each test renews the component. At the instant of a test, it has not done so yet."""
    _require(interval > 0 and first >= 0)
    if time <= first:
        return _exponential(rate, time)
    age = math.fmod(time - first, interval)
    return _exponential(rate, age if age > 1e-14 * time else interval)


def _modulo(number: float, divisor: float) -> float:
    _require(number >= 0 and divisor > 0)  # Languages disagree on negative arguments.
    return number % divisor


def _uniform(low: float, high: float) -> float:
    _require(low <= high)
    return (low + high) / 2


def _normal(mean: float, deviation: float) -> float:
    _require(deviation >= 0)
    return mean


def _lognormal(mean: float, error_factor: float, level: float) -> float:
    _require(mean >= 0 and error_factor >= 1 and 0 < level < 1)
    return mean


def _lognormal_by_logarithm(mean: float, deviation: float) -> float:
    """SCRAM's form of two arguments, which describe the number's logarithm."""
    _require(deviation >= 0)
    return math.exp(mean + deviation**2 / 2)


def _gamma(shape: float, scale: float) -> float:
    _require(min(shape, scale) > 0)
    return shape * scale


def _beta(alpha: float, beta: float) -> float:
    _require(min(alpha, beta) > 0)
    return alpha / (alpha + beta)


def _histogram(start: float, *bins: float) -> float:
    """As the specification has it: `bins` has the upper bound and the value of each in turn."""
    widths = [high - low for low, high in pairwise((start, *bins[::2]))]
    _require(min(widths) > 0)
    return math.fsum(map(operator.mul, widths, bins[1::2])) / math.fsum(widths)


def _weighted_histogram(start: float, *bins: float) -> float:
    """As SCRAM has it: the number lies between a bin's bounds, with the weight that follows."""
    bounds, weights = list(pairwise((start, *bins[::2]))), bins[1::2]
    _require(all(low < high for low, high in bounds) and min(weights) >= 0)
    middles = [(low + high) / 2 for low, high in bounds]
    return math.fsum(map(operator.mul, middles, weights)) / math.fsum(weights)


_OF_ONE = "acos asin atan ceil cos cosh exp floor log log10 sin sinh sqrt tan tanh"
_OF_TWO: dict[str, Callable[[float, float], float]] = {
    "mod": _modulo,
    "pow": math.pow,
    "eq": operator.eq,
    "df": operator.ne,
    "lt": operator.lt,
    "gt": operator.gt,
    "leq": operator.le,
    "geq": operator.ge,
}

LOGNORMAL_OF_TWO = Function(_lognormal_by_logarithm, 2)
HISTOGRAMS = Function(_histogram, None), Function(_weighted_histogram, None)
DEVIATES = {
    "uniform-deviate": Function(_uniform, 2),
    "normal-deviate": Function(_normal, 2),
    "lognormal-deviate": Function(_lognormal, 3),
    "gamma-deviate": Function(_gamma, 2),
    "beta-deviate": Function(_beta, 2),
    "histogram": HISTOGRAMS[0],
}
FUNCTIONS = {
    **{name: Function(getattr(math, name), 1) for name in _OF_ONE.split()},
    **{name: Function(compute, 2) for name, compute in _OF_TWO.items()},
    "pi": Function(lambda: math.pi, 0),
    "abs": Function(abs, 1),
    "neg": Function(operator.neg, 1),
    "not": Function(operator.not_, 1),
    "add": Function(lambda *terms: math.fsum(terms), None),
    "sub": Function(lambda first, *rest: math.fsum([first, *(-each for each in rest)]), None),
    "mul": Function(lambda *terms: math.prod(terms), None),
    "div": Function(lambda *terms: reduce(operator.truediv, terms), None),
    "min": Function(lambda *terms: min(terms), None),
    "max": Function(lambda *terms: max(terms), None),
    "mean": Function(lambda *terms: math.fsum(terms) / len(terms), None),
    "and": Function(lambda *terms: all(terms), None),
    "or": Function(lambda *terms: any(terms), None),
    "exponential": Function(_exponential, 2, hours=(-1, 1)),
    "glm": Function(_repairable, 4, hours=(0, -1, -1, 1)),
    "weibull": Function(_weibull, 4, hours=(1, 0, 1, 1)),
    "periodic-test": Function(_periodic_test, 4, hours=(-1, 1, 1, 1)),
    **DEVIATES,
}
