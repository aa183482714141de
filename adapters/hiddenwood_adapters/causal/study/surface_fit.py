"""A study's fit as a response surface: for a number, for ranges, or without a wiring."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.fit.posterior import hull
from hiddenwood.causal.surface import checks
from hiddenwood.causal.surface.design import Predictive
from hiddenwood.causal.surface.measurements import far_out
from hiddenwood.causal.surface.process import Objective, closed_form
from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.learned import doubts
from hiddenwood_adapters.causal.points import PointCodec
from hiddenwood_adapters.causal.response import Response
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.study.evidence import Fit
from hiddenwood_adapters.causal.study.listing import arrays
from hiddenwood_adapters.causal.study.store import Trial

_SLIP_RATE = 0.01  # By judgement, one typed number in a hundred is a slip.


@dataclass(frozen=True)
class SurfaceFit(Fit):
    """Chooses among fits of a `Response` with and without old records and suspect outcomes."""

    objective: Objective = closed_form

    @property
    def response(self) -> Response:
        """The fit that predicts. It leaves out the old records if the trials contradict them."""
        return self._of_all if self.trusts_records else self._of_designed

    @property
    def responses(self) -> list[Response]:
        """The fits whose intervals a reported interval must cover. The first is `response`."""
        with_suspects = [self._of_told] if self.suspects else []
        return [self.response, *with_suspects, *([self._of_designed] if self.uses_both else [])]

    @cached_property
    def suspects(self) -> list[Trial]:
        """Trials whose numbers are far from all others, and look more like slips than real.

        The predictions do without them, until a replicate confirms them. The intervals allow for
        either case.
        """
        if not self._far_out:
            return []
        # A slip may be anywhere in the outcomes' range. The evidence leaves out the normal's √(2π).
        width = np.ptp(np.array([trial.outcome for trial in self.trials]))
        of_slips = len(self._far_out) * math.log(_SLIP_RATE * math.sqrt(2 * math.pi) / width)
        fits = self._without_far_out, self._of_told
        of_others, if_real = (each.surfaces[0].rivals[0].log_evidence for each in fits)
        return self._far_out if of_others + of_slips > if_real else []

    @property
    def is_bounded(self) -> bool:
        return super().is_bounded and all(each.is_tested for each in self.responses)

    @cached_property
    def records_p_value(self) -> float | None:
        if len({trial.observed for trial in self._plausible}) < 2:
            return None
        surfaces, is_record = self._of_all.surfaces, self._of_all.kinds > 0
        least = min(checks.records_p_value(surface, is_record) for surface in surfaces)
        return min(1, len(surfaces) * least)

    @property
    def supported(self) -> Structure:
        return self.response.structure if self.trials else self.structure

    @property
    def network(self) -> tuple[Structure, BayesNet, tuple[float, float] | None]:
        return self.response.network

    @property
    def doubts(self) -> dict[str, str]:
        return doubts(*self.network[:2]) if self.trials else {}

    @property
    def error(self) -> float:
        return self.responses[-1 if self.doubts_records else 0].error(self.served)

    @property
    def error_if_biased(self) -> float:
        """The designed rows' own error, and how far the records have moved the predictions."""
        if not self.designed_trials:
            return math.inf if self.structure.is_numeric else 1
        moved = self.predict(self.served) - self._of_designed.predict(self.served)
        return math.hypot(self._of_designed.error(self.served), math.sqrt((moved**2).mean()))

    def predict(self, settings: Ints) -> Floats:
        return self.response.predict(settings)

    def interval(self, settings: Ints, level: float, *, of_outcome: bool = False) -> Floats:
        bounds = [each.interval(settings, level, of_outcome=of_outcome) for each in self.responses]
        low, high = hull(bounds)
        if not self.designed_trials:
            low[:], high[:] = self.response.problem.bounds
        return np.array([low, high])

    def draws(self, state: int) -> list[Callable[[Floats], Floats]]:
        return [response.draws(state) for response in self.responses]

    def predictive(self, state: int) -> tuple[Predictive, int]:
        surface, is_other = self.response.surface_of(state)
        return surface, -1 if is_other else 1

    @property
    def _of_all(self) -> Response:
        return self._without_far_out if self.suspects else self._of_told

    @cached_property
    def _far_out(self) -> list[Trial]:
        """The trials whose numbers are far from all others, and that no replicate confirms."""
        if not self.structure.is_numeric or not self.trials:
            return []
        values = np.array([trial.outcome for trial in self.trials])
        far = list(compress(self.trials, far_out(values)))
        return [one for one in far if sum(one.setting == other.setting for other in far) == 1]

    @cached_property
    def _without_far_out(self) -> Response:
        return self._response([trial for trial in self.trials if trial not in self._far_out])

    @cached_property
    def _of_told(self) -> Response:
        return self._response(self.trials)

    @property
    def _plausible(self) -> list[Trial]:
        return [trial for trial in self.trials if trial not in self.suspects]

    @cached_property
    def _of_designed(self) -> Response:
        return self._response([trial for trial in self._plausible if not trial.observed])

    def _response(self, trials: Sequence[Trial]) -> Response:
        if not trials:
            raise InputError("Nothing is known yet: no outcome has been told.")
        settings, outcomes = arrays(PointCodec.of(self.structure, measuring=True), trials)
        kinds = [int(trial.observed) for trial in trials]
        return Response(self.structure, settings, outcomes, self.seed, kinds, self.objective)
