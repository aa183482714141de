"""From a user's table to a predictor's results, a batch of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.errors import InputError, check_count
from hiddenwood.missing.batching import CELLS_A_BATCH, by_groups
from hiddenwood.missing.expected.of_function import Unanswered
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.matching import MatchedTable, Unknown
from hiddenwood_adapters.missing.frames.partly_known import PartlyKnown, cells_of
from hiddenwood_adapters.missing.frames.targets import ByRow
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.unseen import encoded
from hiddenwood_adapters.rows import refusal_at

# A smaller batch is not worth a thread. A larger one takes more memory, and makes no row quicker.
_FEWEST_ROWS, _MOST_ROWS = 256, 16384


def in_batches(
    predictor: Predictor,
    function: Callable[[Predictor, Floats], Floats],
    X: Any,
    n_jobs: int | None,
    unknown: Unknown = None,
    strict: bool = False,
    offset: ByRow = None,
) -> Floats:
    """Apply `function` batch by batch, so that working memory does not grow with the rows.

    It gets some rows of the matrix, and the predictor that suits their unseen and their
    partly known values.
    """
    table = MatchedTable.of(predictor.columns, X, unknown, offset)
    predictor = predictor.with_offsets(table.offsets)
    table.check_columns(strict=strict)
    frame = table.frame

    def work(part: slice) -> Floats:
        partly: PartlyKnown = {}
        with naming_rows(frame, range(part.start, part.stop)):
            some = frame.rows(part)
            extended, values = encoded(predictor, some, table.places, partly, strict=strict)
            groups, restrictions = extended.density.restrictions(
                partly, values, some, extended.is_constant
            )
        extended.mark_unknown(values, table.unknown[part] | cells_of(partly, values.shape))

        def of_group(group: int, rows: Ints) -> Floats:
            with naming_rows(frame, rows + part.start):
                variant = extended.restricted(restrictions[group]) if group else extended
                return function(variant.for_rows(rows + part.start), values[rows])

        return by_groups(of_group, groups)

    n_threads = max(1, min(count_threads(n_jobs), frame.n_rows // _FEWEST_ROWS))
    size = min(_MOST_ROWS, CELLS_A_BATCH // len(predictor.columns), -(-frame.n_rows // n_threads))
    return np.concatenate([*in_threads(work, batches(frame.n_rows, size), n_threads)])


@contextmanager
def naming_rows(frame: Frame, rows: Sequence[int] | Ints) -> Iterator[None]:
    """A block that works on some `rows` of a table. A refusal gets its number in the whole."""
    try:
        yield
    except Unanswered as error:
        raise refusal_at(frame.native, int(rows[error.number]), str(error)) from error.__cause__
    except InputError as error:
        # A table from a file has its rows' numbers in its index, so those are right already.
        if error.row and getattr(getattr(frame.native, "index", None), "name", None) != "row":
            error.row = int(rows[error.row - 1]) + 1
        raise


def in_threads(work: Callable[[Any], Any], tasks: Sequence[Any], n_threads: int) -> Iterator[Any]:
    """The result of each task in turn. The pool lasts for one call, so that a fork is harmless."""
    if n_threads == 1:
        yield from map(work, tasks)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        yield from pool.map(work, tasks)


def count_threads(n_jobs: int | None) -> int:
    """As in scikit-learn: None is 1, and -1 is every processor."""
    if isinstance(n_jobs, int) and n_jobs < 0:
        from joblib import effective_n_jobs

        return int(effective_n_jobs(n_jobs))
    return 1 if n_jobs is None else check_count("n_jobs", n_jobs)
