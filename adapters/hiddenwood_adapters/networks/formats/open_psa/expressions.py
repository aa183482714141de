"""The values of Open-PSA's parameters and basic events, with their units."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.formats.caveats import Caveats
from hiddenwood_adapters.networks.formats.open_psa.definitions import (
    Definition,
    Namespace,
    attribute,
)
from hiddenwood_adapters.networks.formats.open_psa.functions import DEVIATES, FUNCTIONS
from hiddenwood_adapters.networks.formats.xml_tree import Element

YEAR = 8760.0  # hours
NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?", re.ASCII)

# Whether a unit is a time (1) or a rate (-1), and its size in hours or per hour.
_TIME_UNITS = {
    "hours": (1, 1.0),
    "years": (1, YEAR),
    "hours-1": (-1, 1.0),
    "years-1": (-1, 1 / YEAR),
    "fit": (-1, 1e-9),
}
_PLAIN_UNITS = ("", "bool", "int", "float", "demands")
_DERIVED = "derived"  # the unit of what was computed from years or FIT
_NOT_HOURLY = ("years", "years-1", "fit", _DERIVED)

_NO_MISSION_TIME = (
    "The file gives no mission time, and {} need one. A year of 8760 hours stands in; "
    "set it with mission_time= or --mission-time."
)
_MEANS = "The random deviates behind {} count as their means. Their uncertainty is left out."
_UNCONVERTED = (
    "The probabilities of {} are computed from numbers in years or FIT as they are written. "
    "Units are converted only for the arguments of a failure law."
)


@dataclass(frozen=True)
class _Quantity:
    number: float
    unit: str = ""
    caveats: frozenset[str] = frozenset()
    complement: float | None = None  # 1 - number, where subtracting would lose digits


# A fault of arithmetic is a value until it is needed: a branch not taken may divide by zero.
_Value: TypeAlias = _Quantity | InputError


class Evaluator:
    def __init__(self, parameters: Namespace, mission_time: float | None, caveats: Caveats) -> None:
        self._parameters, self._caveats = parameters, caveats
        self._mission_time = (
            _Quantity(YEAR, "hours", frozenset([_NO_MISSION_TIME]))
            if mission_time is None
            else _Quantity(mission_time, "hours")
        )
        self.needs_time = False
        self._values: dict[Definition, _Value] = {}
        for each in parameters.used_first("parameter", ["parameter"]):
            value = self._evaluate(each.needed_body("expression"), each)
            self._values[each] = _with_unit(value, each.element, each)

    def probability(self, event: Definition, node: str) -> float:
        value = self._evaluate(event.needed_body("probability"), event)
        if isinstance(value := _with_unit(value, event.element, event), InputError):
            raise value
        if not 0 <= value.number <= 1:
            raise event.error(f"has the probability {value.number!r}, which is not from 0 to 1")
        for message in sorted(value.caveats):
            self._caveats.add(message, node)
        if value.unit in _NOT_HOURLY:
            self._caveats.add(_UNCONVERTED, node)
        return abs(value.number)  # never -0.0

    def _evaluate(self, expression: Element, owner: Definition) -> _Value:
        steps = [(expression, _arguments(expression, owner))]
        for _, arguments in steps:
            steps.extend((each, _arguments(each, owner)) for each in arguments)
        values: dict[int, _Value] = {}
        for element, arguments in reversed(steps):
            own = [values.pop(id(each)) for each in arguments]
            values[id(element)] = self._value(element, own, owner)
        return values[id(expression)]

    def _value(self, element: Element, arguments: list[_Value], owner: Definition) -> _Value:
        match element.tag:
            case "bool":
                return _Quantity(float(owner.boolean(element)))
            case "int" | "float":
                return _with_unit(_Quantity(_number(element, owner)), element, owner)
            case "parameter":
                value = self._values[self._parameters.find(element, owner)]
                return _with_unit(value, element, owner)
            case "system-mission-time":
                owner.check_arguments(element, 0, 0)
                time, self.needs_time = self._mission_time, True
                if attribute(element, "unit") == "years":
                    time = replace(time, number=time.number / YEAR, unit="years")
                return _with_unit(time, element, owner)
            case "ite" | "switch":
                return _chosen(arguments)
        return _applied(element, arguments, owner)


def _arguments(element: Element, owner: Definition) -> list[Element]:
    """The expressions within, with those of each <case> or <bin> in its place."""
    if element.tag == "ite":
        owner.check_arguments(element, 3, 3)
    if element.tag not in ("switch", "histogram"):
        return element.children
    switch = element.tag == "switch"
    owner.check_arguments(element, 1 if switch else 2, math.inf)
    tag, pairs = ("case", element.children[:-1]) if switch else ("bin", element.children[1:])
    for pair in pairs:
        if pair.tag != tag:
            raise owner.error(f"has <{pair.tag}> where <{element.tag}> needs a <{tag}>", pair)
        owner.check_arguments(pair, 2, 2)
    inner = [each for pair in pairs for each in pair.children]
    return [*inner, element.children[-1]] if switch else [element.children[0], *inner]


def _number(element: Element, owner: Definition) -> float:
    owner.check_arguments(element, 0, 0)
    text = attribute(element, "value")
    if not (NUMBER.fullmatch(text) and math.isfinite(number := float(text))):
        raise owner.error(f"has the value {text[:40]!r}, which is no finite number", element)
    if element.tag == "int" and not number.is_integer():
        raise owner.error(f"has the <int> {text[:40]!r}, which is no whole number", element)
    return number


def _with_unit(value: _Value, element: Element, owner: Definition) -> _Value:
    if (unit := attribute(element, "unit")) in _PLAIN_UNITS:
        return value
    if unit not in _TIME_UNITS:
        raise owner.error(f"has the unknown unit {unit[:40]!r}", element)
    if isinstance(value, InputError):
        return value
    if value.unit not in ("", _DERIVED, unit):
        raise owner.error(f"gives the unit {unit!r} to a value in {value.unit!r}", element)
    return replace(value, unit=unit)


def _chosen(arguments: Sequence[_Value]) -> _Value:
    """From a condition and its value, any number of times, and then a default."""
    caveats: frozenset[str] = frozenset()
    chosen = arguments[-1]
    for condition, value in zip(arguments[:-1:2], arguments[1::2], strict=True):
        if isinstance(condition, InputError):
            return condition
        caveats |= condition.caveats
        if condition.unit in _NOT_HOURLY:
            caveats |= {_UNCONVERTED}
        if condition.number:
            chosen = value
            break
    if isinstance(chosen, InputError):
        return chosen
    return replace(chosen, caveats=chosen.caveats | caveats)


def _applied(element: Element, values: Sequence[_Value], owner: Definition) -> _Value:
    tag = "glm" if (element.tag, len(values)) == ("exponential", 4) else element.tag
    if (function := FUNCTIONS.get(tag)) is None:
        name = f" {text[:80]!r}" if (text := attribute(element, "name")) else ""
        raise owner.error(f"uses <{tag}>{name}, which is not supported in an expression", element)
    count = function.n_arguments
    owner.check_arguments(element, *((1, math.inf) if count is None else (count, count)))
    arguments = [each for each in values if isinstance(each, _Quantity)]
    if len(arguments) < len(values):
        return next(each for each in values if isinstance(each, InputError))
    numbers, unit = [each.number for each in arguments], ""
    if function.hours:
        numbers = _in_hours(arguments, function.hours, element, owner)
    elif any(each.unit in _NOT_HOURLY for each in arguments):
        unit = _DERIVED
    try:
        number = float(function.compute(*numbers))
    except (ArithmeticError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        shown = ", ".join(f"{each:g}" for each in numbers[:12])
        return owner.error(f"takes <{tag}> of {shown}, which has no value", element)
    # The specification itself spells the exponential law as 1 - exp(x).
    if tag == "sub" and numbers[:-1] == [1] and arguments[1].complement is not None:
        number = arguments[1].complement
    caveats = frozenset([_MEANS] if tag in DEVIATES else []).union(*(a.caveats for a in arguments))
    return _Quantity(number, unit, caveats, -math.expm1(numbers[0]) if tag == "exp" else None)


def _in_hours(
    arguments: Sequence[_Quantity], powers: Sequence[int], law: Element, owner: Definition
) -> list[float]:
    """A bare number is in hours. Beside years or FIT that would be a guess, and is refused."""
    hourly = not any(each.unit in _NOT_HOURLY for each in arguments)
    numbers = []
    for place, (each, power) in enumerate(zip(arguments, powers, strict=True), 1):
        own, size = _TIME_UNITS.get(each.unit, (0, 1.0))
        if own not in (0, power):
            raise owner.error(f"gives <{law.tag}> {each.unit!r} as argument {place}", law)
        if own != power and each.number and not hourly:
            raise owner.error(
                f"uses years or FIT in <{law.tag}>, so argument {place} needs a unit too: "
                "make it a parameter that has one",
                law,
            )
        numbers.append(each.number * size)
    return numbers
