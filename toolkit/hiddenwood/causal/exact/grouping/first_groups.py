"""A first tree over the inputs, from as few experiments as will give a good one.

The wiring is unknown, so the task's is *flat*: every input is a parent of the target. Each step is
in a module of its own:

1. `witnesses` finds a *witness* for each input: a setting at which changing that input changes the
   answer. Each input that has one starts as a group of its own.
2. If the answers are not all certain, `modules` merges the groups that act through one two-state
   node. It tells them by how the inputs interact at one *base* setting, where most of them matter.
3. `pairs` merges whatever is left, two groups at a time.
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
    """A tree over all inputs, as nested tuples, and whether two states suit all its hidden nodes.

    If the budget runs out, the tree is made of the groups found so far.
    """
    flat, rng, seen = task.wiring, task.rng, Transcript(task.log)
    # Two answers may differ by this much through their imprecision alone.
    noise = 2 * task.tolerance if task.tolerance > EXACT else ROUNDING / 5
    witnesses, groups, has_two_states = Witnesses(seen, noise, rng), list[Group](), False
    with suppress(OutOfBudget):
        seen.ask(task.examples, "example")
        starts = uniform_settings(flat, 2, rng)
        seen.ask(starts, "search")
        # With soft probabilities, few inputs are masked, so one setting is a witness for most.
        if not all_certain(seen.answers):
            witnesses.look_around(starts[0], range(flat.n_inputs))
        witnesses.search(task.usual)
        for node, witness in sorted(witnesses.found.items()):
            pivots = np.arange(flat.n_states[node])[:, None]
            groups.append(Group(node, np.array([node]), pivots, witness[None]))
        is_certain = all_certain(seen.answers)
        base = None if is_certain or len(groups) <= 2 else _base(task, witnesses, 100 * noise)
        if base is not None:
            groups = merge_modules(seen, groups, base, noise, rng)
            has_two_states = len(groups) <= 2  # The modules then make up the whole tree.
        Merger(groups, seen, None if is_certain else 4 * noise, rng).run()
    nest = halved([group.nest for group in groups]) if groups else ()
    return with_the_rest(nest, flat.n_inputs), has_two_states


def _base(task: Task, witnesses: Witnesses, least_change: float) -> Ints | None:
    """A setting at which each input can change the answer by more than `least_change`.

    Each try is at the witness of an input that the last one missed. If none suits all inputs, the
    best is taken if it suits three in four, and otherwise there is none.
    """
    inputs = list(witnesses.found)
    base, tried = witnesses.found[inputs[0]], list[tuple[float, Ints]]()
    for _ in range(6):
        shows = witnesses.look_around(base, inputs)[inputs] > least_change
        if shows.all():
            return base
        tried.append((shows.mean(), base))
        base = witnesses.found[task.rng.choice(np.array(inputs)[~shows])]
        if any((base == earlier).all() for _, earlier in tried):
            base = uniform_settings(task.wiring, 1, task.rng)[0]
    share, base = max(tried, key=lambda each: each[0])
    return base if share >= 0.75 else None
