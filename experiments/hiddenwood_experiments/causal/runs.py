"""The data of the 2019 paper's protocol: one tree, one number of examples, many runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.exact.control_exp import control_exp
from hiddenwood.causal.exact.interpolation.search import interpolate
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood_experiments.causal.families import FAMILIES, System, network_system
from hiddenwood_experiments.runner import Data, seeded

N_TEST = 100


@dataclass(frozen=True)
class Source:
    """Names one system: a random tree of a family, or the target of a network."""

    family: str
    index: int = 0
    seed: int = 0
    network: Data | None = None
    target: str = ""

    @lru_cache(maxsize=4)  # noqa: B019 (a few small systems, kept on purpose)
    def system(self) -> System:
        if self.network:
            return network_system(self.network.content, self.target)
        return FAMILIES[self.family](16, seeded(self.family, self.index, self.seed))


@dataclass(frozen=True)
class Run:
    examples: Ints
    asked: Ints  # the examples and the experiments of ControlExp
    observed: Ints  # as many random settings
    test: Ints  # settings in neither
    predicted: Floats  # by ControlExp, at the test settings


@dataclass(frozen=True)
class Batch:
    """What a method gets: every run at one number of examples."""

    system: System
    runs: Sequence[Run]
    rng: np.random.Generator

    @property
    def wiring(self) -> Wiring:
        return self.system.wiring

    @property
    def obs(self) -> Observations:
        """The paper's Obs: random settings with their answers, padded to one length."""
        return self._padded([run.observed for run in self.runs])

    @property
    def obs_exp(self) -> Observations:
        """The paper's Obs+Exp: all that ControlExp saw."""
        return self._padded([run.asked for run in self.runs])

    @property
    def test(self) -> Ints:
        """(runs, test rows, inputs)"""
        return np.stack([run.test for run in self.runs])

    def _padded(self, runs: Sequence[Ints]) -> Observations:
        shape = (len(runs), max(map(len, runs)))
        settings = np.zeros((*shape, self.wiring.n_inputs), dtype=np.int64)
        answers = np.zeros((*shape, self.wiring.n_states[-1]))
        for index, rows in enumerate(runs):
            settings[index, : len(rows)] = rows
            answers[index, : len(rows)] = self.system.answer(rows)
        return Observations(settings, answers)


def learn_frugally(
    system: System, log: AnswerLog, examples: Ints, rng: np.random.Generator
) -> BayesNet:
    on_states, seed = [1] * len(system.structure.nodes), int(rng.integers(2**62))
    found = interpolate(Task(system.wiring, log, examples, on_states, seed=seed))
    assert found.function is not None  # There is no budget to run out of.
    return found.function


@lru_cache(maxsize=512)
def make_run(source: Source, run: int, n_examples: int) -> Run:
    """A run's examples grow by addition, and the paper's algorithm sets everyone's budget.

    It takes only Boolean trees. On others, FrugalExp stands in for it.
    """
    system = source.system()
    examples = system.draw(max(n_examples, 1000), seeded(source, run))[:n_examples]
    log = AnswerLog(system.wiring, system.answer)
    if system.is_boolean:
        tree = control_exp(system.wiring, log, examples, gamma=1e-12).net
    else:
        tree = learn_frugally(system, log, examples, seeded(source, run))
    asked = log.settings.astype(np.int64)
    rng = seeded(source, run, n_examples)
    observed = np.concatenate([examples, system.draw(log.n_experiments, rng)])
    test = system.draw_unseen(N_TEST, np.concatenate([asked, observed]), rng)
    return Run(examples, asked, observed, test, tree.predict(test))
