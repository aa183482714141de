"""The values of Open-PSA's parameters and basic events, with their units."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.formats.open_psa.definitions import (
    Definition,
    Namespace,
    attribute,
)
from hiddenwood_adapters.networks.formats.open_psa.functions import (
    DEVIATES,
    FUNCTIONS,
    LOGNORMAL_OF_TWO,
    Function,
)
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
# The powers of years and of FIT in a unit. Hours need none, since a bare number is in hours too.
_Powers: TypeAlias = tuple[int, int]
_POWERS: dict[str, _Powers] = {"years": (1, 0), "years-1": (-1, 0), "fit": (0, 1)}
_HOURLY: _Powers = (0, 0)
_LIKE_THEIR_ARGUMENTS = ("add", "sub", "min", "max", "mean", "mod", "neg", "abs")
_COMPARISONS = ("eq", "df", "lt", "gt", "leq", "geq")

_NO_PROBABILITY = "The file gives no probability for {}."
_DEFINED_TWICE = "The model has two different definitions of {}. Delete one."
_PARAMETER_TWICE = "The parameter NAME, which {} use, has two different definitions. Delete one."
_NO_MISSION_TIME = (
    "The probabilities of {} need a mission time. Read the Open-PSA file with mission_time= or "
    "--mission-time."
)
_MIXED_UNITS = (
    "The probabilities of {} mix years or FIT with other units or bare numbers. Use a failure law "
    "such as <exponential>, in which every time and rate is a parameter that has a unit; or give "
    "them all in hours."
)
_TWO_LOGNORMALS = (
    "A lognormal behind {} has two arguments, which SCRAM takes for the mean and deviation of the "
    "logarithm, but which may not be meant so. For a mean and an error factor, add the confidence "
    "level, such as 0.95. Otherwise replace it by its mean, exp(mu + sigma^2 / 2)."
)
_LARGEST_LOGARITHM = 20  # e^20 hours are 55,000 years, and as many FIT are a failure in 2 hours


class NotGiven(InputError):
    """The model is sound, but does not settle a number. The message has ``{}`` for its events."""


@dataclass(frozen=True)
class Quantity:
    number: float
    unit: str = ""
    is_random: bool = False  # whether it comes from the mean of a random deviate
    complement: float | None = None  # 1 - number, where subtracting would lose digits
    powers: _Powers = _HOURLY
    by_logarithm: bool = False  # whether it comes from a lognormal of two arguments


# A fault of arithmetic is a value until it is needed: a branch not taken may divide by zero.
_Value: TypeAlias = Quantity | InputError


class Evaluator:
    """Evaluates a model's expressions under one reading of its histograms."""

    def __init__(
        self, parameters: Namespace, mission_time: float | None, histogram: Function
    ) -> None:
        self._parameters, self._functions = parameters, FUNCTIONS | {"histogram": histogram}
        self._mission_time = mission_time
        self.needs_time = self.has_histogram = False
        self._values: dict[Definition, _Value] = {}
        for each in parameters.used_first("parameter", ["parameter"]):
            value = self._evaluate(each.needed_body("expression"), each)
            if each.is_disputed:
                value = NotGiven(_PARAMETER_TWICE.replace("NAME", repr(each.name)))
            self._values[each] = _with_unit(value, each.element, each)

    def probability(self, event: Definition) -> Quantity | InputError:
        """An event's probability, or else why it has none."""
        if (body := event.body()) is None:
            return NotGiven(_NO_PROBABILITY)
        value = _with_unit(self._evaluate(body, event), event.element, event)
        if event.is_disputed:
            return NotGiven(_DEFINED_TWICE)
        if isinstance(value, InputError):
            return value
        if value.powers != _HOURLY:
            return NotGiven(_MIXED_UNITS)
        if value.by_logarithm and value.number >= 1:
            return NotGiven(_TWO_LOGNORMALS)
        if not 0 <= value.number <= 1:
            return event.error(f"has the probability {value.number!r}, which is not from 0 to 1")
        return replace(value, number=abs(value.number))  # never -0.0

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
                return Quantity(float(owner.boolean(element)))
            case "int" | "float":
                return _with_unit(Quantity(_number(element, owner)), element, owner)
            case "parameter":
                value = self._values[self._parameters.find(element, owner)]
                return _with_unit(value, element, owner)
            case "system-mission-time":
                owner.check_arguments(element, 0, 0)
                self.needs_time = True
                if self._mission_time is None:
                    return _with_unit(NotGiven(_NO_MISSION_TIME), element, owner)
                time = Quantity(self._mission_time, "hours")
                if attribute(element, "unit") == "years":
                    time = Quantity(time.number / YEAR, "years")
                return _with_unit(time, element, owner)
            case "histogram":
                self.has_histogram = True
            case "ite" | "switch":
                return _chosen(arguments)
        return _applied(element, arguments, owner, self._functions)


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
    return replace(value, unit=unit, powers=_POWERS.get(unit, _HOURLY))


def _chosen(arguments: Sequence[_Value]) -> _Value:
    """From a condition and its value, any number of times, and then a default."""
    is_random = False
    chosen = arguments[-1]
    for condition, value in zip(arguments[:-1:2], arguments[1::2], strict=True):
        if isinstance(condition, InputError):
            return condition
        is_random |= condition.is_random
        if condition.number:
            chosen = value
            break
    if isinstance(chosen, InputError):
        return chosen
    return replace(chosen, is_random=chosen.is_random or is_random)


def _applied(
    element: Element, values: Sequence[_Value], owner: Definition, functions: Mapping[str, Function]
) -> _Value:
    tag = "glm" if (element.tag, len(values)) == ("exponential", 4) else element.tag
    is_short_lognormal = (tag, len(values)) == ("lognormal-deviate", 2)
    if (function := LOGNORMAL_OF_TWO if is_short_lognormal else functions.get(tag)) is None:
        name = f" {text[:80]!r}" if (text := attribute(element, "name")) else ""
        raise owner.error(f"uses <{tag}>{name}, which is not supported in an expression", element)
    count = function.n_arguments
    owner.check_arguments(element, *((1, math.inf) if count is None else (count, count)))
    arguments = [each for each in values if isinstance(each, Quantity)]
    if len(arguments) < len(values):
        return next(each for each in values if isinstance(each, InputError))
    numbers = [each.number for each in arguments]
    if is_short_lognormal and not _describe_a_logarithm(*numbers):
        return NotGiven(_TWO_LOGNORMALS)
    powers: _Powers | None = _HOURLY
    if not function.hours:
        powers = _powers_of(tag, [each.powers for each in arguments])
    elif (converted := _in_hours(arguments, function.hours, element, owner)) is not None:
        numbers = converted
    else:
        powers = None
    if powers is None:
        return NotGiven(_MIXED_UNITS)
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
    return Quantity(
        number,
        unit="" if powers == _HOURLY else _DERIVED,
        is_random=tag in DEVIATES or any(each.is_random for each in arguments),
        complement=-math.expm1(numbers[0]) if tag == "exp" else None,
        powers=powers,
        by_logarithm=is_short_lognormal or any(each.by_logarithm for each in arguments),
    )


def _describe_a_logarithm(first: float, second: float) -> bool:
    """Whether a lognormal's two arguments make sense as SCRAM reads them, and in no other way.

    The number's own mean is positive, and an error factor is at least 1. Whatever the second is, a
    first below 1 looks like a probability or a rate, and a large one is absurd as a logarithm.
    """
    return first <= 0 or (second < 1 <= first <= _LARGEST_LOGARITHM)


def _powers_of(tag: str, arguments: Sequence[_Powers]) -> _Powers | None:
    """The powers of years and FIT in an operation's result; None if its units do not go together.

    Arithmetic converts nothing, since a bare number in it may be the author's own conversion.
    """
    if tag in ("mul", "div"):
        sign = 1 if tag == "mul" else -1
        (years, fit), *others = arguments
        return years + sign * sum(y for y, _ in others), fit + sign * sum(f for _, f in others)
    distinct = set(arguments)
    if tag in DEVIATES:  # a shape or an error factor has no unit, whatever the number's is
        distinct.discard(_HOURLY)
    if distinct <= {_HOURLY} or (len(distinct) == 1 and tag in _COMPARISONS):
        return _HOURLY
    if len(distinct) == 1 and (tag in _LIKE_THEIR_ARGUMENTS or tag in DEVIATES):
        return distinct.pop()
    return None


def _in_hours(
    arguments: Sequence[Quantity], powers: Sequence[int], law: Element, owner: Definition
) -> list[float] | None:
    """A bare number is in hours. Beside years or FIT that would be a guess, which gives None."""
    hourly = not any(each.unit in _NOT_HOURLY for each in arguments)
    numbers = []
    for place, (each, power) in enumerate(zip(arguments, powers, strict=True), 1):
        own, size = _TIME_UNITS.get(each.unit, (0, 1.0))
        if own not in (0, power):
            raise owner.error(f"gives <{law.tag}> {each.unit!r} as argument {place}", law)
        if own != power and each.number and not hourly:
            return None
        numbers.append(each.number * size)
    return numbers
