"""Writing a numeric formula as people would, without changing its value.

Answers do not tell how a constant is shared among the terms of a sum, nor a scale among the factors
of a product. So each term of a sum starts from 0, and each factor gets the scale at which its
numbers are short, such as 1, 0.9 and 0.75.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bands import Bands
from hiddenwood.causal.formula import Cases, Number, Product, Sum, Term, rescaled, terms_of

# A factor's largest number is tried at 1, and then ever further away: 0.99, 1.01, 0.98 and so on.
_LARGEST = np.array(sorted(range(50, 400), key=lambda each: abs(each - 100))) / 100
_DIGITS = 11  # A few steps of arithmetic leave so many of a float's 16 digits sound.


def normal_form(number: Number, tolerance: float, size: float, idle: float) -> Number:
    """The formula without the terms that vary by at most `idle`.

    Its values may be off by `tolerance` times their `size`.
    """
    return _rounded(_arranged(_pruned(number, idle), tolerance), size)


def in_own_units(number: Number, bands: Mapping[int, Bands]) -> Number:
    """The same number, in which a later factor that is a multiple of its input is that input.

    `bands` are those of the inputs that have ramps. The first factor takes the multiple.
    """
    if isinstance(number, Term):
        return number
    parts = [in_own_units(part, bands) for part in number.parts]
    for place, part in enumerate(parts) if isinstance(number, Product) else ():
        if place and isinstance(part, Term) and part.input in bands:
            own = bands[part.input]
            multiple = np.dot(part.values, own.firsts) / np.dot(own.firsts, own.firsts)
            if np.allclose(part.values, multiple * np.array([own.firsts, own.lasts]), 1e-9, 0):
                parts[0], parts[place] = rescaled(parts[0], multiple), rescaled(part, 1 / multiple)
    return replace(number, parts=tuple(parts))


def _pruned(number: Number, slack: float) -> Number:
    """The formula with constant terms, and sums within sums, taken into their sums."""
    if isinstance(number, Term):
        return Sum(number.values[0]) if np.ptp(number.values) <= slack else number
    if isinstance(number, Cases):
        parts = tuple(_pruned(part, slack) for part in number.parts)
        if all(isinstance(part, Sum) and not part.parts for part in parts):
            return _pruned(Term(number.input, tuple(float(part([])) for part in parts)), slack)
        return Cases(number.input, parts)
    kind, constant, kept = type(number), number.constant, list[Number]()
    for part in number.parts:
        # A factor moves the product by its own change times all the rest.
        rest = replace(number, parts=tuple(each for each in number.parts if each is not part))
        part = _pruned(part, slack if kind is Sum else slack / (_largest(rest) or 1))
        if isinstance(part, Sum | Product) and (type(part) is kind or not part.parts):
            constant = constant + part.constant if kind is Sum else constant * part.constant
            kept += part.parts
        else:
            kept.append(part)
    if len(kept) == 1 and (kind is Product or not isinstance(kept[0], Product)):
        return rescaled(kept[0], *((1, constant) if kind is Sum else (constant, 0)))
    if len(kept) == 1 and abs(constant) <= slack:
        return kept[0]
    return kind(constant, tuple(kept)) if kept else Sum(constant)


def _arranged(number: Number, tolerance: float) -> Number:
    arranged = partial(_arranged, tolerance=tolerance)
    match number:
        case Cases(node, parts):
            return Cases(node, tuple(map(arranged, parts)))
        case Sum(constant, parts):
            shifts = [_least(part) for part in parts]
            moved = (rescaled(p, 1, -shift) for p, shift in zip(parts, shifts, strict=True))
            return Sum(constant + sum(shifts), tuple(map(arranged, moved)))
        case Product(constant, parts):
            # The factor that varies most is the amount, and takes the scale. The rest are rates.
            amount, *rates = sorted(parts, key=_variation, reverse=True)
            scales = [_scale(rate, tolerance) for rate in rates]
            amount = rescaled(amount, constant / float(np.prod(scales)))
            return Product(1.0, tuple(map(arranged, [amount, *map(rescaled, rates, scales)])))
    return number


def _least(number: Number) -> float:
    """The least value of a term or of a table of terms. Other formulas are left where they are."""
    if isinstance(number, Cases):
        return min(map(_least, number.parts))
    if isinstance(number, Sum):
        return number.constant + sum(map(_least, number.parts))
    return min(number.values) if isinstance(number, Term) else 0.0


def _largest(number: Number) -> float:
    """A bound on the number's absolute value."""
    if isinstance(number, Term):
        return max(map(abs, number.values))
    if isinstance(number, Cases):
        return max(map(_largest, number.parts))
    sizes = [abs(number.constant), *map(_largest, number.parts)]
    return sum(sizes) if isinstance(number, Sum) else math.prod(sizes)


def _numbers(number: Number) -> Floats:
    return np.concatenate([term.values for term in terms_of(number)])


def _variation(number: Number) -> tuple[bool, float]:
    numbers = _numbers(number)
    is_switch = bool(np.isin(np.abs(numbers / np.abs(numbers).max()).round(_DIGITS), [0, 1]).all())
    return not is_switch, len(terms_of(number)) + float(np.ptp(numbers) / np.abs(numbers).max())


def _scale(rate: Number, tolerance: float) -> float:
    """The multiplier under which a factor's numbers have two decimals, or else a largest of 1."""
    if not isinstance(rate, Term):
        return 1.0
    numbers = _numbers(rate)
    largest = numbers[np.abs(numbers).argmax()]
    smallest = min(numbers[np.abs(numbers) > 1e-9 * abs(largest)], key=abs)
    # A factor that spans a wide range is likelier a count, from 1 up, than a discount.
    ones = (
        [smallest, largest]
        if abs(largest / smallest) > 4
        else [largest, *numbers[numbers / smallest >= 1]]
    )
    scales = np.append(1 / np.array(ones), _LARGEST / largest)
    scaled = scales[:, None] * numbers
    misses = np.abs(scaled - scaled.round(2)).max(axis=1)
    is_short = misses < np.clip(4 * tolerance, 1e-9, 1e-4)
    # Among the few scales that make a number 1, a near miss is too rare to be chance.
    nearest = misses[: len(ones)].argmin()
    is_short[nearest] |= misses[nearest] < min(4 * tolerance, 1e-3)
    return float(scales[is_short.argmax()] if is_short.any() else 1 / largest)


def _rounded(number: Number, size: float) -> Number:
    """Round away the errors of floating-point arithmetic, so that 7 points are not 6.999999999."""

    def short(value: float) -> float:
        rounded = float(f"{value:.{_DIGITS}g}") if abs(value) > 1e-14 * size else 0.0
        is_short = rounded == float(f"{rounded:.{_DIGITS - 3}g}")
        return rounded if is_short else value

    if isinstance(number, Term):
        return Term(number.input, tuple(map(short, number.values)))
    parts = tuple(_rounded(part, size) for part in number.parts)
    if isinstance(number, Cases):
        return Cases(number.input, parts)
    return type(number)(short(number.constant), parts)
