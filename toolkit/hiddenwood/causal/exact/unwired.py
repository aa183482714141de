"""From no wiring to a tidy one with its tables."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv

from hiddenwood.arrays import GAP, Floats, Ints, all_states
from hiddenwood.causal.analysis.settings import climbed
from hiddenwood.causal.bayes_net import BayesNet, as_distributions, total_variation
from hiddenwood.causal.exact.accuracy import accuracy_goal, resolution
from hiddenwood.causal.exact.answers import AnswerLog, OutOfBudget, Retraced, all_certain
from hiddenwood.causal.exact.frugal import Learning
from hiddenwood.causal.exact.grouping.conformance import untried_cases
from hiddenwood.causal.exact.grouping.groups import Group, Nest, chain_of, wired
from hiddenwood.causal.exact.grouping.modules import merge_modules
from hiddenwood.causal.exact.grouping.pairs import Merger
from hiddenwood.causal.exact.grouping.tidying import Node, Tidier
from hiddenwood.causal.exact.grouping.witnesses import Witnesses
from hiddenwood.causal.exact.interpolation.search import SearchResult, frugal_exp
from hiddenwood.causal.exact.result import Result, errors, fit_to_answers, misfit_of
from hiddenwood.causal.model.settings import natural_settings, uniform_settings
from hiddenwood.causal.model.wiring import Wiring

MOST_STATES = 32  # of a group
_FEW_STATES = 4  # with more, some of a capped group's states are likely to be rare
_NEAR_AN_EXTREME, _ALONG_AN_EDGE, _POOL, _MOST_CLIMBED = 16, 80, 4000, 50_000
_SAVING = 0.8  # the share of its numbers that a draft must get below, to be taken
_BASES, _SHARE_SHOWN = 6, 0.75  # tries at a setting where inputs show, and how many must
_ATTEMPTS, _CHECKS, _EXAMPLES_FOR_FREE = 8, 24, 300
_FEWEST_PROBES, _PROBES_A_SQUARE, _DRAFTS = 220, 7, 3
_MOST_CANDIDATES = 20_000
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Discovered:
    inputs: list[int]  # those that matter, which are the wiring's
    wiring: Wiring
    result: Result  # its `irrelevant` inputs are numbered as they were given


@dataclass
class Discovery:
    """One run. `flat` has every input as a parent of the target."""

    flat: Wiring
    log: AnswerLog
    examples: Ints
    on_states: Sequence[int]
    tolerance: float
    rng: np.random.Generator

    def run(self) -> Discovered:
        flat, goal = self.flat, accuracy_goal(self.tolerance)
        self._input_states, self._seen = flat.n_states[:-1], Retraced(flat, self.log)
        self._usual = (1 - np.array(self.on_states[:-1])) % self._input_states
        self._are_modules = False  # whether every group was found to need two states
        self._seen.ask(self.examples, "example")
        nest, seed, tried = self._grouped(), int(self.rng.integers(2**63)), []
        nest = nest if self._are_modules else self._redrafted(nest, seed)
        for attempt in range(_ATTEMPTS):
            is_hopeful = self._are_modules and not attempt
            tried += [] if is_hopeful else [nest]
            found = self._search(nest, 2 if is_hopeful else MOST_STATES, seed)
            if found.out_of_budget or found.tree is None:
                return self._given_up(nest, found.tree, out_of_budget=True)
            is_fitted, fresh = misfit_of(found.tree, self.log) <= goal, self._fresh()
            self._try_extremes(found.tree)
            top = self._tidier.tidied(found.tree)
            if misfit_of(found.tree, self.log) <= goal:
                has_edges = any(gate.has_flat_sides for gate in found.gates.values())
                tidy = self._concluded(found.tree, self._tidier.joined(top), fresh, has_edges)
                self._try_every_case(tidy)
                if misfit_of(found.tree, self.log) <= goal:
                    bound = self._most_wrong(found.tree, fresh)
                    return replace(tidy, result=replace(tidy.result, most_wrong=bound))
            last, nest = nest, nest if is_hopeful else self._with_the_rest(top.nest)
            if not is_fitted and nest in tried:
                break
        return self._given_up(last, found.tree, out_of_budget=False)

    def _try_every_case(self, tidy: Discovered) -> None:
        """With certain answers, a group's rare state may show in one row and one context only."""
        function = tidy.result.function
        if not self._is_certain or max(function.wiring.n_states[:-1]) <= 2:
            return
        answered, candidates = self.log.everything()[0], self._many_settings()
        most = max(len(answered) // 2, _FEWEST_PROBES)
        rows = untried_cases(function, answered[:, tidy.inputs], candidates[:, tidy.inputs], most)
        self._seen.ask(self.log.affordable(candidates[rows]), "probe")

    def _many_settings(self) -> Ints:
        """Every setting in random order, or a sample if there are too many."""
        if math.prod(self._input_states) > _MOST_CANDIDATES:
            return uniform_settings(self.flat, _MOST_CANDIDATES, self.rng)
        return self.rng.permutation(all_states(self._input_states))

    def _redrafted(self, nest: Nest, seed: int) -> Nest:
        """Probing a wrong group for all its states is dear, so a quick model is tidied first."""
        for _ in range(_DRAFTS):
            found = self._search(nest, MOST_STATES, seed, is_final=False)
            if found.out_of_budget or found.tree is None:
                break
            top = self._tidier.tidied(found.tree)
            tables = found.tree.gate_tables
            if top.cost > _SAVING * sum(len(table) * (table.shape[1] - 1) for table in tables):
                break
            nest = self._with_the_rest(top.nest)
        return nest

    @property
    def _tidier(self) -> Tidier:
        return Tidier(None if self._is_certain else min(max(1e-6, 300 * self.tolerance), 0.02))

    def _search(
        self, nest: Nest, n_states: int, seed: int, *, is_final: bool = True
    ) -> SearchResult:
        probes = max(_FEWEST_PROBES, _PROBES_A_SQUARE * self.flat.n_inputs**2)
        with self.log.reserving(_CHECKS):
            return frugal_exp(
                wired(nest, self._input_states, self.flat.n_states[-1], n_states),
                self.log,
                self.examples,
                usual=self._usual,
                open_nodes=(),
                tolerance=self.tolerance,
                seed=seed,
                most_probes=probes if is_final else probes / 10,
            )

    @property
    def _is_certain(self) -> bool:
        return all_certain(self.log.everything()[1])

    def _grouped(self) -> Nest:
        flat, seen, rng, noise = self.flat, self._seen, self.rng, resolution(self.tolerance)
        witnesses, merger = Witnesses(flat, seen, noise, rng), None
        with suppress(OutOfBudget), self.log.reserving(_CHECKS):
            starts = uniform_settings(flat, 2, rng)
            seen.ask(starts, "search")
            if not all_certain(seen.everything()[1]):
                witnesses.look_around(starts[0], range(flat.n_inputs))
            witnesses.search(self._usual)
            groups = [
                Group(node, np.array([node]), np.arange(flat.n_states[node])[:, None], at[None])
                for node, at in sorted(witnesses.found.items())
            ]
            is_certain = all_certain(seen.everything()[1])
            if len(groups) > 2 and not is_certain and (base := self._base(witnesses)) is not None:
                groups = merge_modules(flat, seen, groups, base, noise, rng)
                self._are_modules = len(groups) <= 2
            merger = Merger(groups, seen, None if is_certain else 4 * noise, rng)
            merger.run()
        nests = [group.nest for group in merger.groups] if merger else []
        return self._with_the_rest(chain_of(nests) if nests else ())

    def _base(self, witnesses: Witnesses) -> Ints | None:
        """A setting at which all inputs show, or most."""
        inputs, noise, scored = list(witnesses.found), resolution(self.tolerance), []
        base = witnesses.found[inputs[0]]
        for _ in range(_BASES):
            sizes = witnesses.look_around(base, inputs)[inputs]
            scored.append((float(np.mean(sizes > 100 * noise)), base))
            if scored[-1][0] == 1:
                break
            base = witnesses.found[inputs[self.rng.choice(np.flatnonzero(sizes <= 100 * noise))]]
            if any((base == each).all() for _, each in scored):
                base = uniform_settings(self.flat, 1, self.rng)[0]
        share, base = max(scored, key=lambda each: each[0])
        return base if share >= _SHARE_SHOWN else None

    def _with_the_rest(self, nest: Nest) -> Nest:
        """The inputs that have not mattered go in a branch of their own, in case they do."""
        rest = sorted(set(range(self.flat.n_inputs)) - set(_inputs_in(nest)))
        return nest if not rest else (nest, chain_of(rest)) if nest != () else chain_of(rest)

    def _fresh(self) -> Ints:
        """Settings that nothing was fitted to, asked now: uniform, or like the examples."""
        flat, rng, n_rows = self.flat, self.rng, 20 * _CHECKS
        drawn = uniform_settings(flat, n_rows, rng)
        drawn[::2] = natural_settings(flat, self._usual, n_rows // 2, rng)
        if len(self.examples):
            one, other = rng.choice(self.examples, (2, n_rows // 2))
            drawn[::2] = np.where(rng.random(one.shape) < 0.7, one, other)
        is_open = self._seen.is_new(drawn) & self.log.is_new(drawn)
        self._seen.ask(fresh := self.log.affordable(drawn[is_open][:_CHECKS]), "check")
        return fresh

    def _try_extremes(self, function: BayesNet) -> None:
        """Caps, floors and thresholds show where the model is highest or lowest, if only there.

        A group of more than two states hints at one, so then its whole edge is tried.
        """
        if self._is_certain:
            return
        flat, rng, free = self.flat, self.rng, np.full(self.flat.n_inputs, GAP)
        has_edges = max(function.wiring.n_states[flat.n_inputs : -1], default=2) > 2
        drawn, tried = uniform_settings(flat, _POOL, rng), []
        for sign in (1, -1):

            def score(settings: Ints, sign: int = sign) -> Floats:
                return sign * function.predict(settings)[:, -1]

            start = drawn[[score(drawn).argmax()]]
            best, _ = climbed(score, start, self._input_states, free, _MOST_CLIMBED)
            near = np.where(rng.random(drawn.shape) < rng.random((_POOL, 1)), drawn, best)
            near = np.unique(np.vstack([best, near]), axis=0)
            near = near[np.argsort(-score(near), kind="stable")[: 1 + len(near) // 10]]
            near = near[self._seen.is_new(near)]
            count = min(_ALONG_AN_EDGE if has_edges else _NEAR_AN_EXTREME, len(near))
            tried.append(near[(np.linspace(0, 1, count) ** 2 * (len(near) - 1)).astype(int)])
        self._seen.ask(self.log.affordable(np.concatenate(tried)), "probe")

    def _concluded(self, function: BayesNet, top: Node, fresh: Ints, has_edges: bool) -> Discovered:
        """Learn the tidy wiring's tables from the function."""
        inputs = sorted(_inputs_in(top.nest)) or [0]
        wiring = _wiring_of(top, inputs, self._input_states)
        settings, _ = self.log.everything()

        def whole(part: Ints) -> Ints:
            rows = np.tile(self._usual, (len(part), 1))
            rows[:, inputs] = part
            return rows

        def model(part: Ints) -> Floats:
            return as_distributions(function.predict(whole(part)))

        free, part = AnswerLog(wiring, model), settings[:, inputs]
        free.record(part, model(part))
        on = [*(self.on_states[n] for n in inputs), *[1] * len(wiring.hidden), self.on_states[-1]]
        examples = part[self.rng.permutation(len(part))[:_EXAMPLES_FOR_FREE]]
        result = Learning(
            wiring, free, examples, on, (), max(self.tolerance, 1e-13), self.rng
        ).run()

        def off(rows: Ints) -> Floats:
            predicted = as_distributions(result.function.predict(rows[:, inputs]))
            return total_variation(predicted, self.log.ask(rows, "known"))

        result = replace(
            result,
            fresh_errors=off(fresh),
            misfit=float(off(settings).max(initial=0)),
            irrelevant=sorted(set(range(self.flat.n_inputs)) - set(_inputs_in(top.nest))),
            unreached={},
            never_showed=(),
            suspects=(),
            proved_within=None,
            settled=(),
            may_miss_states=has_edges and max(wiring.n_states[len(inputs) :]) > _FEW_STATES,
        )
        return Discovered(inputs, wiring, result)

    def _given_up(
        self, nest: Nest, function: BayesNet | None, *, out_of_budget: bool
    ) -> Discovered:
        """The best that the answers give: a fit with small groups, or the search's own model."""
        wiring = wired(nest, self._input_states, self.flat.n_states[-1])
        fresh, models = self._fresh(), []
        settings, answers = self.log.everything()
        if function is not None and self._is_certain and len(fresh):
            models.append(function)
        if not len(fresh):  # the last answers are kept from the fit instead
            fresh = settings[len(settings) - min(_CHECKS, len(settings) // 10) :]
        models.append(fit_to_answers(wiring, settings, answers, fresh, self.rng))
        judges = fresh if len(fresh) else settings
        tree = min(models, key=lambda each: errors(each, judges, self.log).sum())
        off, misfit = errors(tree, fresh, self.log), misfit_of(tree, self.log)
        most_wrong = self._most_wrong(tree, fresh)
        result = Result(tree, tree, 0.0, off, misfit, out_of_budget, [], most_wrong=most_wrong)
        return Discovered(list(range(wiring.n_inputs)), tree.wiring, result)

    def _most_wrong(self, function: BayesNet, fresh: Ints) -> float:
        """A bound on the share of settings at which the model is wrong.

        It is the upper limit of Clopper and Pearson for the fresh settings, or else the sure bound
        that takes every unanswered setting for wrong, whichever is lower.
        """
        goal, n_settings = accuracy_goal(self.tolerance), math.prod(self._input_states)
        answered = self.log.everything()[0]
        sure = 1 - int((errors(function, answered, self.log) <= goal).sum()) / n_settings
        n_wrong = int((errors(function, fresh, self.log) > goal).sum())
        n_right = len(fresh) - n_wrong
        return min(sure, float(betaincinv(n_wrong + 1, n_right, _CONFIDENCE))) if n_right else sure


def _inputs_in(nest: Nest) -> list[int]:
    return [nest] if isinstance(nest, int) else [n for part in nest for n in _inputs_in(part)]


def _wiring_of(top: Node, inputs: list[int], input_states: Sequence[int]) -> Wiring:
    parents: list[tuple[int, ...]] = [()] * len(inputs)
    counts = [input_states[node] for node in inputs]

    def number(node: Node | int) -> int:
        if not isinstance(node, Node):
            return inputs.index(node)
        ordered = sorted(
            node.parents, key=lambda p: min(_inputs_in(p.nest)) if isinstance(p, Node) else p
        )
        parents.append(tuple(map(number, ordered)) or (0,))
        counts.append(node.n_states)
        return len(parents) - 1

    number(top)
    return Wiring(tuple(parents), tuple(counts))
