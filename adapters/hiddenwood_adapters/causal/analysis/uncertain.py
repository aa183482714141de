"""The analysis of a fit to noisy trials, in which each answer has an interval.

An interval is the central part of the answers that draws from the posterior give. A study may have
several posteriors, and the interval then covers them all.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.causal.surface.design import Region, highest
from hiddenwood.causal.surface.sensitivity import Sensitivity
from hiddenwood.errors import InputError, check_share
from hiddenwood_adapters.causal.analysis.analysis import Analysis
from hiddenwood_adapters.causal.analysis.question import Question, as_mapping
from hiddenwood_adapters.causal.points import PointCodec
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.networks.nodes import State

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAIRED_INPUTS = 20  # Only so many of the most important inputs are paired, in 190 pairs.


@dataclass(frozen=True)
class Posteriors:
    """What an analysis needs from a study's fit. States are given by their places."""

    codec: PointCodec
    draws: Callable[[int], Sequence[Callable[[Floats], Floats]]]  # as `Sensitivity` takes them
    predict: Callable[[Floats], Floats]  # from points to (rows, states), or (rows, 1) for a number
    region: Callable[[Floats], Region]  # what can be run, with some inputs held
    tried: Floats  # points
    is_bounded: bool  # False if the trials are too few, or only records, to bound anything
    sign: int = 1  # -1 if the best setting is that of the least outcome


class TrialAnalysis(Analysis):
    """What `analyze` returns for a study. Its intervals are at 90%, unless a `level` is given."""

    def __init__(self, question: Question, posteriors: Posteriors) -> None:
        super().__init__(question)
        self._posteriors, self._codec = posteriors, posteriors.codec

    def interval(
        self, setting: Mapping[str, Any] | None = None, *, level: float = 0.9
    ) -> tuple[float, float]:
        """A credible interval for `value_at` a setting, such as the best one.

        Without a setting, it is for the overall `mean` or `probability`. It returns (low, high).
        """
        value, held = self.value_at(setting or {}), self._point("setting", setting)[None]
        drawn = [each.mean(held) for each in self._sensitivities]
        low, high = self._bounds(np.array([value]), drawn, level, self._limits)[:, 0].tolist()
        return low, high

    def importance(self, *, level: float = 0.9) -> pd.DataFrame:
        """The table of `Analysis.importance`, with an interval for its first column.

        The interval's ends are in the columns `low` and `high`.
        """
        table = self._estimated_importance()
        order = [self._codec.place(name) for name in table.index]
        drawn = [each[order] for each in self._total_effects]
        table["low"], table["high"] = self._bounds(
            table.iloc[:, 0].to_numpy(), drawn, level, (0, 1)
        )
        return table

    def effects(self, *, level: float = 0.9) -> pd.DataFrame:
        """The main effects: a row for each state of each `input`, or for seven values of a range.

        Its `effect` is by how much holding the input there moves the mean, with a `low` and a
        `high` bound. The most important inputs come first.
        """
        drawn = [np.vstack(each.main_effects()) for each in self._sensitivities]
        width = self._limits[1] - self._limits[0]
        low, high = self._bounds(drawn[0][:, 0], drawn, level, (-width, width))
        rows = [(name, state) for name in self._codec.inputs for state in self._codec.knots(name)]
        table = pd.DataFrame(rows, columns=["input", "state"], dtype=object)
        table = table.assign(effect=drawn[0][:, 0], low=low, high=high)
        ranks = {name: rank for rank, name in enumerate(self._estimated_importance().index)}
        by_rank = table.sort_values("input", key=lambda names: names.map(ranks), kind="stable")
        return by_rank.reset_index(drop=True)

    def interactions(self, *, level: float = 0.9) -> pd.DataFrame:
        """The interactions: a row for each pair of inputs, `first` and `second`, strongest first.

        Its `share` is that of the variance which lies in terms that hold both inputs, with a `low`
        and a `high` bound. It is 0 if their effects simply add. Of more than 20 inputs, only the
        20 most important are paired.
        """
        names = self._estimated_importance().index[:_PAIRED_INPUTS]
        places = sorted(map(self._codec.place, names))
        drawn = [part for each in self._sensitivities for part in each.interactions(places)]
        low, high = self._bounds(drawn[0][:, 0], drawn, level, (0, 1))
        pairs = combinations([self._codec.inputs[place] for place in places], 2)
        table = pd.DataFrame(pairs, columns=["first", "second"])
        table = table.assign(share=drawn[0][:, 0], low=low, high=high)
        return table.sort_values("share", ascending=False, kind="stable", ignore_index=True)

    def best_setting(self, fixed: Mapping[str, Any] | None = None) -> dict[str, State]:
        """The setting with the best prediction that can be run, given the `fixed` inputs.

        The best is the highest, unless the study's goal is "min". `interval` bounds its value.
        """
        region = self._posteriors.region(self._point("fixed", fixed))
        if self._sign > 0 and region.fails is None and not isinstance(self, SurfaceAnalysis):
            return super().best_setting(fixed)  # That search proves its result.
        found = highest(
            lambda points: self._sign * self._posteriors.predict(points)[:, self._column],
            region,
            self._posteriors.tried,
            np.random.default_rng(0),
        )
        if not len(found):
            raise InputError("The exclusions rule out every setting that was looked at.")
        [best] = self._codec.decode(self._codec.settings(found[:1])).to_dict("records")
        return dict(best)

    def plot(self, *, path: PathLike | None = None) -> Figure:
        """Draw the main effects, with 90% intervals. With `path`, also save the picture."""
        from hiddenwood_adapters.causal.analysis.trial_report import draw_effects
        from hiddenwood_adapters.figures import saved

        return saved(draw_effects(self, self.effects()), path)

    def _estimated_importance(self) -> pd.DataFrame:
        return super().importance()

    def _point(self, option: str, named: Any) -> Floats:
        return self._codec.point(as_mapping(option, named))

    def _bounds(
        self, estimates: Floats, drawn: Sequence[Floats], level: float, limits: tuple[float, float]
    ) -> Floats:
        """The low and high bounds (2, answers), from each posterior's draws (answers, versions).

        The versions may be averages over a sample of settings, where the `estimates` are exact. The
        first version shows the error of that sample, which is taken out.
        """
        tail = (1 - check_share("level", level)) / 2
        if not self._posteriors.is_bounded:
            return np.array(limits)[:, None].repeat(len(estimates), axis=1)
        ends = [np.quantile(each[:, 1:], [tail, 1 - tail], axis=1) for each in drawn]
        covered = np.vstack([np.vstack(ends) + estimates - drawn[0][:, 0], estimates])
        return np.array([covered.min(axis=0), covered.max(axis=0)]).clip(*limits)

    @property
    def _limits(self) -> tuple[float, float]:
        return self._codec.bounds.ends if self._is_numeric else (0, 1)

    @property
    def _sign(self) -> int:
        return self._posteriors.sign

    @property
    def _column(self) -> int:
        return 0 if self._is_numeric else self._state

    @cached_property
    def _sensitivities(self) -> list[Sensitivity]:
        given = dict(zip(self.structure.inputs, self._net.priors, strict=True))
        priors = [None if self._lacks_priors else given[name] for name in self._codec.inputs]
        functions = self._posteriors.draws(self._column)
        return [Sensitivity(function, self._codec.space, priors) for function in functions]

    @cached_property
    def _total_effects(self) -> list[Floats]:
        return [part for each in self._sensitivities for part in each.total_effects()]


class SurfaceAnalysis(TrialAnalysis):
    """The analysis of a response surface. It answers from the surface, not from its network."""

    @property
    def probability(self) -> float:
        if self._is_numeric:
            return super().probability
        return self.value_at({})

    @property
    def mean(self) -> float | None:
        return self.value_at({}) if self._is_numeric else None

    def value_at(self, setting: Mapping[str, Any]) -> float:
        held = self._point("setting", setting)
        # Only which inputs are held matters to this check, and a range may be between its knots.
        some_states = {name: self.structure.states[name][0] for name in setting}
        self._check_mean(
            "The value" if setting else "The probability", self._coded("", some_states)
        )
        given = dict(zip(self.structure.inputs, self._net.priors, strict=True))
        priors = [given[name] for name in self._codec.inputs]
        question = Sensitivity(self._posteriors.predict, self._codec.space, priors)
        return float(question.mean(held[None])[0, self._column])

    def formula(self) -> str:
        raise InputError(
            "A fit to noisy trials has no exact formula. See effects and interactions."
        )

    def save(self, path: PathLike, *, fixed: Mapping[str, Any] | None = None) -> None:
        """Write one HTML page: the best setting, the effects and the interactions."""
        from hiddenwood_adapters.causal.analysis import trial_report
        from hiddenwood_adapters.files.page import write_page

        lead = trial_report.with_a_reminder(self.summary(fixed=fixed), self)
        sections = [
            *trial_report.best_setting(self, as_mapping("fixed", fixed), is_in_lead=True),
            *trial_report.effects(self),
            *trial_report.caveats(self),
        ]
        write_page(path, f"Analysis of {self.target}", lead, sections)

    def _check_fixed(self, fixed: Mapping[str, Any] | None) -> None:
        self._point("fixed", fixed)

    def _estimated_importance(self) -> pd.DataFrame:
        measure = "structural_effect" if self._lacks_priors else "total_effect"
        names = pd.Index(self._codec.inputs, name="input", tupleize_cols=False)
        table = pd.DataFrame({measure: self._total_effects[0][:, 0]}, names)
        return table.sort_values(measure, ascending=False, kind="stable")

    @property
    def _sign(self) -> int:
        if self._is_numeric:  # Its two states are the low and the high end.
            return 1 if self._state else -1
        return super()._sign
