"""A first tree over the inputs, from as few experiments as will give a good one.

`witnesses` finds where each input matters. If answers are probabilities, `modules` finds the groups
that act through one number. `pairs` then merges whatever is left, two groups at a time.
"""

from contextlib import suppress

import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.causal.exact.accuracy import EXACT, ROUNDING
from hiddenwood.causal.exact.answers import OutOfBudget, Transcript, all_certain
from hiddenwood.causal.exact.grouping.groups import Group, Nest, halved, with_the_rest
from hiddenwood.causal.exact.grouping.modules import merge_modules
from hiddenwood.causal.exact.grouping.pairs import Merger
from hiddenwood.causal.exact.grouping.witnesses import Witnesses
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.model.settings import uniform_settings


def first_groups(task: Task) -> tuple[Nest, bool]:
    """A tree that has every input; and whether each of its groups was found to need two states."""
    flat, rng, seen = task.wiring, task.rng, Transcript(task.log)
    noise = 2 * task.tolerance if task.tolerance > EXACT else ROUNDING / 5
    witnesses, groups, has_two_states = Witnesses(seen, noise, rng), list[Group](), False
    with suppress(OutOfBudget):
        seen.ask(task.examples, "example")
        starts = uniform_settings(flat, 2, rng)
        seen.ask(starts, "search")
        if not all_certain(seen.answers):  # Then most inputs show anywhere.
            witnesses.look_around(starts[0], range(flat.n_inputs))
        witnesses.search(task.usual)
        for node, witness in sorted(witnesses.found.items()):
            pivots = np.arange(flat.n_states[node])[:, None]
            groups.append(Group(node, np.array([node]), pivots, witness[None]))
        is_certain = all_certain(seen.answers)
        base = None if is_certain or len(groups) <= 2 else _base(task, witnesses, 100 * noise)
        if base is not None:
            groups = merge_modules(seen, groups, base, noise, rng)
            has_two_states = len(groups) <= 2
        Merger(groups, seen, None if is_certain else 4 * noise, rng).run()
    nest = halved([group.nest for group in groups]) if groups else ()
    return with_the_rest(nest, flat.n_inputs), has_two_states


def _base(task: Task, witnesses: Witnesses, clearly: float) -> Ints | None:
    """A setting at which all inputs show `clearly`, or else most do; if a few tries find one."""
    inputs = list(witnesses.found)
    base, tried = witnesses.found[inputs[0]], list[tuple[float, Ints]]()
    for _ in range(6):
        shows = witnesses.look_around(base, inputs)[inputs] > clearly
        if shows.all():
            return base
        tried.append((shows.mean(), base))
        base = witnesses.found[task.rng.choice(np.array(inputs)[~shows])]
        if any((base == earlier).all() for _, earlier in tried):
            base = uniform_settings(task.wiring, 1, task.rng)[0]
    share, base = max(tried, key=lambda each: each[0])
    return base if share >= 0.75 else None
