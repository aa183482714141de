"""Running a learner of tables on the cells of some bands, as if those were the inputs' states."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bands import Bands
from hiddenwood.causal.exact.attempts import Attempt, best_attempt
from hiddenwood.causal.exact.numeric import NumericLog, tightened
from hiddenwood.causal.exact.result import Result
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.exact.thresholds.model import Model

Learn = Callable[[Task], Result]  # `frugal_exp` or `find_wiring`


def learn_cells(
    learn: Learn,
    task: Task,
    bands: Sequence[Bands],
    oracle: Callable[[Ints, str], Floats],
    examples: Ints,
    known: Ints,
    budget: int | None,
) -> tuple[Model, Attempt]:
    """The model, and the attempt that it came from. A numeric outcome's range is tight in both.

    The `oracle` takes cells and the kind of the question. The `known` cells cost it nothing.
    """
    given = task.wiring
    wiring = given.with_states([*map(len, bands)])
    log = type(task.log)(wiring, lambda cells: oracle(cells, log.kind), budget)
    log.record(known, oracle(known, "known"))
    attempt = best_attempt(learn, replace(task, wiring=wiring, log=log, examples=examples))
    result, ends = attempt.result, None
    if isinstance(log, NumericLog):
        result, ends = tightened(result, log)
    inputs = result.inputs or range(given.n_inputs)
    return Model(bands, None, result.function, inputs, ends), replace(attempt, result=result)
