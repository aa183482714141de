"""`decide`: each row's decision, how likely it is to stand, and what to fetch next."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.missing.decisions.planning import DECISION_DRAWS, NOTHING, Planner
from hiddenwood.missing.decisions.rehearsal import Assessment
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood.missing.expected.spread import Draws
from hiddenwood_adapters.missing.deciding.question import Question
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.batches import in_batches

# A chance counts as at least this far from 0 and 1, since a forest's can be either.
_LEAST_CHANCE = 1e-6


def assess(
    question: Question,
    confidence: float,
    predictor: Predictor,
    values: Floats,
    spent: Bools | None = None,
) -> Floats:
    """(rows, 4): the fields of `Assessment`, for rows of the matrix.

    `spent` (rows, columns) marks gaps that were asked for in vain, and cannot be fetched again.
    """
    answers = predictor.answers(values)
    filling = predictor.filling_all
    if question.threshold is None:
        choice, filling = predictor.final_choices(values), filling.choosing
    else:
        has_gaps = np.asarray(predictor.filled(values).any(axis=1))
        choice = question.choose(predictor, answers, has_gaps)
    is_several = len(question.labels) > 2
    prediction = answers[np.arange(len(values)), choice if is_several else -1]

    expectation, rows = filling.expectation, filling.rows(values)
    by_variable = expectation.coupling.by_variable
    options = [np.flatnonzero(own) for own in by_variable(question.reveals)]
    is_ordered = [bins.ordered for bins in expectation.density.bins]
    planner = Planner(options, question.prices, is_ordered, confidence)
    lacking = by_variable(rows.gaps if spent is None else rows.gaps & ~spent)

    def summary(draws: Draws) -> Floats:
        own = choice[draws.numbers]
        agrees = question.choose(filling, draws.outputs) == own[:, None]
        stability, fetch = agrees.mean(axis=1), np.full(len(own), NOTHING)
        for at in np.flatnonzero(stability < confidence).tolist():
            row, drawn = draws.numbers[at], draws.drawn[:, at]
            scores = _support(draws.outputs[at], own[at])
            is_read = partial(_is_read, expectation, rows[row : row + 1], drawn)
            fetch[at] = planner.first_step(drawn, lacking[row], scores, agrees[at], is_read)
        return np.column_stack([stability, fetch])

    return np.column_stack([choice, prediction, filling.spread(values, summary, DECISION_DRAWS)])


def _support(outputs: Floats, choice: int) -> Floats:
    """From a row's outputs (outputs, draws) to scores that rise with the support for its decision.

    For a class they are its log-odds, on which models are nearest to additive.
    """
    if len(outputs) == 1:
        return np.asarray(outputs[0] if choice else -outputs[0])
    chances = outputs[choice].clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    return np.asarray(np.log(chances / (1 - chances)))


def _is_read(expectation: Expectation, row: Rows, drawn: Ints, variables: Ints) -> bool:
    """Whether any output changes if these variables swap their values among a row's draws."""
    swapped = drawn.copy()
    swapped[variables] = np.random.default_rng(0).permutation(drawn[variables], axis=1)
    before, after = (expectation.on_draws(row, each[:, None].copy()) for each in (drawn, swapped))
    return not np.allclose(before, after, rtol=1e-9, atol=0)


def as_assessment(found: Floats) -> Assessment:
    choice, prediction, stability, fetch = found.T
    return Assessment(choice.astype(np.intp), prediction, stability, fetch.astype(np.intp))


def decide(
    predictor: Predictor,
    question: Question,
    confidence: float,
    n_jobs: int | None,
    strict: bool,
    X: Any,
    **options: Any,
) -> pd.DataFrame:
    """See `ExpectedModel.decide`. The `options` are those of `in_batches`."""
    work = partial(assess, question, confidence)
    found = in_batches(predictor, work, X, n_jobs, strict=strict, **options)
    choice, prediction, stability, fetch = as_assessment(found)
    keys = np.fromiter([*question.keys, None], dtype=object)  # `NOTHING` picks the last.
    table = pd.DataFrame(
        {"decision": question.labels[choice], "prediction": prediction, "stability": stability},
        X.index if isinstance(X, pd.DataFrame) else None,
    )
    return table.assign(fetch=pd.Series(keys[fetch], table.index, dtype=object))
