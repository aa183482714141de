"""Evaluating the expressions that give Open-PSA's parameters and basic events their values.

An expression that is malformed is refused at once. One that is sound but has no value, as after a
division by zero, evaluates to its error instead. That error is raised only if an event needs the
value, since it may lie in a branch that is not taken.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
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
from hiddenwood_adapters.networks.formats.open_psa.units import (
    HOURLY,
    PLAIN_UNITS,
    POWERS,
    TIME_UNITS,
    YEAR,
    Powers,
    Quantity,
    powers_of,
)
from hiddenwood_adapters.networks.formats.xml_tree import Element

NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?", re.ASCII)

# These say why an event has no probability.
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
_LARGEST_LOGARITHM = 20  # e^20 hours are 55,000 years, and e^20 FIT are a failure in 2 hours.


class NotGiven(InputError):
    """The model is sound, but does not settle a number. The message has ``{}`` for its events."""


_Value: TypeAlias = Quantity | InputError


class Evaluator:
    """Evaluates a model's expressions under one reading of its histograms."""

    def __init__(
        self, parameters: Namespace, mission_time: float | None, histogram: Function
    ) -> None:
        self._parameters, self._functions = parameters, FUNCTIONS | {"histogram": histogram}
        self._mission_time = mission_time
        self.needs_time = self.has_histogram = False  # These tell what has been evaluated so far.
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
        if value.powers != HOURLY:
            return NotGiven(_MIXED_UNITS)
        if value.by_logarithm and value.number >= 1:
            return NotGiven(_TWO_LOGNORMALS)
        if not 0 <= value.number <= 1:
            return event.error(f"has the probability {value.number!r}, which is not from 0 to 1")
        return replace(value, number=abs(value.number))  # This turns -0.0 into 0.0.

    def _evaluate(self, element: Element, owner: Definition) -> _Value:
        """The value of an expression that stands within the definition `owner`."""
        arguments = [self._evaluate(each, owner) for each in _arguments(element, owner)]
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
                    time = Quantity(time.number / YEAR)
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
    """The value with the unit that `element` declares, if that is a time or a rate."""
    if (unit := attribute(element, "unit")) in PLAIN_UNITS:
        return value
    if unit not in TIME_UNITS:
        raise owner.error(f"has the unknown unit {unit[:40]!r}", element)
    if isinstance(value, InputError):
        return value
    if value.unit not in ("", unit):
        raise owner.error(f"gives the unit {unit!r} to a value in {value.unit!r}", element)
    return replace(value, unit=unit, powers=POWERS.get(unit, HOURLY))


def _chosen(arguments: Sequence[_Value]) -> _Value:
    """The branch that a conditional takes. Its arguments are pairs of condition and value.

    A default comes last.
    """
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
    """The result of the operation, law or deviate that `element` names."""
    tag = "glm" if (element.tag, len(values)) == ("exponential", 4) else element.tag
    is_short_lognormal = (tag, len(values)) == ("lognormal-deviate", 2)
    function = LOGNORMAL_OF_TWO if is_short_lognormal else functions.get(tag)
    if function is None:
        name = f" {text[:80]!r}" if (text := attribute(element, "name")) else ""
        raise owner.error(f"uses <{tag}>{name}, which is not supported in an expression", element)
    count = function.n_arguments
    owner.check_arguments(element, *((1, math.inf) if count is None else (count, count)))
    arguments = []
    for value in values:
        if isinstance(value, InputError):
            return value
        arguments.append(value)

    numbers: list[float] | None = [each.number for each in arguments]
    powers: Powers | None = HOURLY
    if function.hours:
        numbers = _in_hours(arguments, function.hours, element, owner)
    else:
        powers = powers_of(tag, [each.powers for each in arguments])
    if is_short_lognormal and numbers and not _describe_a_logarithm(*numbers):
        return NotGiven(_TWO_LOGNORMALS)
    if numbers is None or powers is None:
        return NotGiven(_MIXED_UNITS)

    try:
        number = float(function.compute(*numbers))
    except (ArithmeticError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        shown = ", ".join(f"{each:g}" for each in numbers[:12])
        return owner.error(f"takes <{tag}> of {shown}, which has no value", element)
    # The specification itself spells the exponential law as 1 - exp(x), which loses a tiny result.
    if tag == "sub" and numbers[:-1] == [1] and arguments[1].complement is not None:
        number = arguments[1].complement
    return Quantity(
        number,
        powers=powers,
        is_random=tag in DEVIATES or any(each.is_random for each in arguments),
        by_logarithm=is_short_lognormal or any(each.by_logarithm for each in arguments),
        complement=-math.expm1(numbers[0]) if tag == "exp" else None,
    )


def _describe_a_logarithm(first: float, second: float) -> bool:
    """Whether a lognormal's two arguments make sense as SCRAM reads them, and in no other way.

    SCRAM takes them for the mean and the deviation of the logarithm. An author may instead mean the
    number's own mean, which is positive, and an error factor, which is at least 1. A first argument
    between 0 and 1 looks like a probability or a rate, and a large one is absurd as a logarithm.
    """
    return first <= 0 or (second < 1 <= first <= _LARGEST_LOGARITHM)


def _in_hours(
    arguments: Sequence[Quantity], kinds: Sequence[int], law: Element, owner: Definition
) -> list[float] | None:
    """A law's arguments in hours or per hour. `kinds` has 1 for a time, -1 for a rate, or else 0.

    A bare number is in hours. Beside years or FIT that would be a guess, and the result is None.
    """
    all_hourly = all(each.powers == HOURLY for each in arguments)
    numbers = []
    for place, (each, needed) in enumerate(zip(arguments, kinds, strict=True), 1):
        kind, size = TIME_UNITS.get(each.unit, (0, 1.0))
        if kind not in (0, needed):
            raise owner.error(f"gives <{law.tag}> {each.unit!r} as argument {place}", law)
        if kind != needed and each.number and not all_hourly:
            return None
        numbers.append(each.number * size)
    return numbers
