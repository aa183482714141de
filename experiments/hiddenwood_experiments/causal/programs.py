"""Programs whose inputs are numbers: scorecards, tariffs and rule engines.

NEWS2 is written from its public definition (Royal College of Physicians, "National Early Warning
Score 2", 2017). The others are generated, with thresholds as round as people choose them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import hiddenwood as hw
from hiddenwood.arrays import Floats

Effect = Callable[[pd.DataFrame], Any]  # from settings to a value for each row

_RANGES = (
    hw.Range(18, 90, step=1),
    hw.Range(300, 850, step=1),
    hw.Range(0, 200_000, step=100),
    hw.Range(-20, 45, step=0.1),
    hw.Range(0, 100),
    hw.Range(0, 5000),
)


@dataclass(frozen=True)
class Program:
    states: Mapping[str, Any]  # of the inputs and of the target, "y"
    answer: Effect
    thresholds: Mapping[str, list[float]] = field(default_factory=dict)

    @property
    def structure(self) -> hw.Structure:
        return hw.Structure.unwired(self.states, "y")

    def draw(self, n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
        return hw.draw_examples(self.structure, n_rows, random_state=rng)

    def beside_thresholds(self, n_each: int, rng: np.random.Generator) -> pd.DataFrame:
        """Random settings in which one input is at a threshold, or just to either side of it."""
        frames = []
        for name, thresholds in self.thresholds.items():
            own = self.states[name]
            step = own.step or 1e-7 * (own.high - own.low)
            values = own.nearest(np.add.outer(thresholds, [-step, 0, step]).ravel())
            frames.append(
                self.draw(n_each * len(values), rng).assign(**{name: values.repeat(n_each)})
            )
        return pd.concat(frames, ignore_index=True)


def news2(*, both_scales: bool = False) -> Program:
    """The NEWS2 early warning score. With `both_scales`, an input chooses the oxygen scale."""
    # For each measurement: its range, the first value of each band but the lowest, and the points.
    charts: dict[str, tuple[hw.Range, list[float], list[int]]] = {
        "respiration": (hw.Range(4, 40, step=1), [9, 12, 21, 25], [3, 1, 0, 2, 3]),
        "saturation": (hw.Range(70, 100, step=1), [92, 94, 96], [3, 2, 1, 0]),
        "systolic": (hw.Range(60, 240, step=1), [91, 101, 111, 220], [3, 2, 1, 0, 3]),
        "pulse": (hw.Range(30, 160, step=1), [41, 51, 91, 111, 131], [3, 1, 0, 1, 2, 3]),
        "temperature": (hw.Range(34, 42, step=0.1), [35.1, 36.1, 38.1, 39.1], [3, 1, 0, 1, 2]),
    }
    states: dict[str, Any] = {name: chart[0] for name, chart in charts.items()}
    states |= {"oxygen": ["air", "oxygen"], "consciousness": list("ACVPU"), "y": float}
    thresholds = {name: chart[1] for name, chart in charts.items()}
    second_scale = [84, 86, 88, 93, 95, 97]
    if both_scales:
        states["scale"], thresholds["saturation"] = [1, 2], sorted([92, 94, 96, *second_scale])

    def total(settings: pd.DataFrame) -> Any:
        points = {
            n: np.take(own, np.digitize(settings[n], at)) for n, (_, at, own) in charts.items()
        }
        on_oxygen = settings.oxygen == "oxygen"
        if both_scales:
            second = np.take([3, 2, 1, 0, 1, 2, 3], np.digitize(settings.saturation, second_scale))
            second = np.where((settings.saturation >= 93) & ~on_oxygen, 0, second)
            points["saturation"] = np.where(settings.scale == 2, second, points["saturation"])
        return sum(points.values()) + 2 * on_oxygen + 3 * (settings.consciousness != "A")

    return Program(states, total, thresholds)


class _Builder:
    """Adds inputs one by one, and keeps their states and thresholds."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.states: dict[str, Any] = {}
        self.thresholds: dict[str, list[float]] = {}

    def add(self, states: Any = None) -> str:
        """A new input: by default, one of the usual ranges."""
        name = f"x{len(self.states)}"
        self.states[name] = states or _RANGES[self.rng.integers(len(_RANGES))]
        return name

    def named(self) -> str:
        return self.add(list("abcd")[: self.rng.integers(2, 5)])

    def cuts(self, name: str, count: int, margin: float = 0.04) -> Floats:
        """New thresholds of an input, each with two or three digits, and not too near an end."""
        own = self.states[name]
        width = own.high - own.low
        drawn = own.low + width * self.rng.uniform(margin, 1 - margin, count)
        decimals = self.rng.integers(1, 3) - int(np.log10(width))
        found = np.unique(own.nearest(drawn.round(decimals)))
        self.thresholds[name] = sorted({*self.thresholds.get(name, ()), *found.tolist()})
        return found

    def table(self, name: str, values: Floats) -> Effect:
        """An effect that takes some of these values, in bands or by an input's named states."""
        if isinstance(self.states[name], list):
            by_state = dict(zip(self.states[name], self.rng.permutation(values), strict=False))
            return lambda settings: settings[name].map(by_state).to_numpy(float)
        cuts, is_right = self.cuts(name, int(self.rng.integers(1, 6))), self.rng.random() < 0.5
        chosen = self.rng.choice(values, len(cuts) + 1, replace=len(values) <= len(cuts))
        return lambda settings: chosen[np.digitize(settings[name], cuts, right=is_right)]

    def points(self, n_inputs: int) -> Effect:
        """A scorecard on new inputs, of which one in five has named states."""
        names = [self.named() if n % 5 == 4 else self.add() for n in range(n_inputs)]
        terms = [self.table(name, np.arange(41.0)) for name in names]
        return lambda settings: sum(term(settings) for term in terms)

    def condition(self, name: str, margin: float = 0.15) -> Effect:
        if isinstance(self.states[name], list):
            state = self.rng.choice(self.states[name])
            return lambda settings: (settings[name] == state).to_numpy()
        [cut], own = self.cuts(name, 1, margin), self.states[name]
        is_above = cut > (own.low + own.high) / 2 if margin < 0.1 else self.rng.random() < 0.5
        return lambda settings: (
            settings[name] > cut if is_above else settings[name] < cut
        ).to_numpy()

    def program(self, answer: Effect, outcomes: Any = float) -> Program:
        return Program(self.states | {"y": outcomes}, answer, self.thresholds)


def scorecard(rng: np.random.Generator) -> Program:
    """A sum of whole points for 5 to 20 inputs."""
    builder = _Builder(rng)
    return builder.program(builder.points(int(rng.integers(5, 21))))


def tariff(rng: np.random.Generator) -> Program:
    """A piecewise-linear charge times three discounts, plus a banded fee, times a tax."""
    builder = _Builder(rng)
    usage = builder.add(hw.Range(0, 5000))
    knots = np.array([0, *builder.cuts(usage, int(rng.integers(2, 5))), 5000])
    rates = rng.choice(np.arange(5, 40), len(knots) - 1, replace=False) / 100
    charges = rng.integers(20) + np.append(0, np.cumsum(rates * np.diff(knots)))
    names = builder.add(), builder.add(), builder.named()
    discounts = [builder.table(name, np.arange(70, 101, 5) / 100) for name in names]
    fee = builder.table(builder.add(), np.arange(0, 30, 2.5))
    tax = builder.table(builder.named(), np.array([1.0, 1.07, 1.19, 1.2, 1.25]))

    def price(settings: pd.DataFrame) -> Any:
        discount = np.prod([each(settings) for each in discounts], axis=0)
        return (np.interp(settings[usage], knots, charges) * discount + fee(settings)) * tax(
            settings
        )

    return builder.program(price)


def approval(rng: np.random.Generator, n_conditions: int = 1) -> Program:
    """A scorecard of 6 to 10 inputs against a cut-off, and two knock-out rules.

    The first rule is on a scored input. The second is on a new one, and has `n_conditions` in all.
    """
    builder = _Builder(rng)
    total = builder.points(int(rng.integers(6, 11)))
    first = builder.condition("x0", margin=0.05)
    second = [builder.condition(builder.add(), margin=0.05)]
    second += [builder.condition(f"x{n}") for n in range(1, n_conditions)]
    cut_off = np.quantile(total(builder.program(total).draw(1000, rng)), rng.uniform(0.3, 0.7))

    def decision(settings: pd.DataFrame) -> Any:
        is_out = first(settings) | np.all([each(settings) for each in second], axis=0)
        return np.where((total(settings) >= cut_off) & ~is_out, "approve", "decline")

    return builder.program(decision, ["decline", "approve"])


def rule_engine(rng: np.random.Generator) -> Program:
    """4 to 8 rules of two or three conditions on 7 inputs. The first that applies decides."""
    builder, outcomes = _Builder(rng), ["accept", "refer", "inspect", "reject"]
    names = [*(builder.add() for _ in range(5)), builder.named(), builder.named()]
    rules = [
        [
            builder.condition(str(name))
            for name in rng.choice(names, rng.integers(2, 4), replace=False)
        ]
        for _ in range(rng.integers(4, 9))
    ]
    chosen = rng.choice(outcomes[1:], len(rules))

    def decision(settings: pd.DataFrame) -> Any:
        applies = [np.all([each(settings) for each in rule], axis=0) for rule in rules]
        return np.select(applies, chosen, outcomes[0])

    return builder.program(decision, outcomes)
