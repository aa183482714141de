"""Progress on standard error, which leaves standard output to results."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

Item = TypeVar("Item")


def track(
    items: Iterable[Item], label: str, total: int | None, done: int = 0, *, shown: bool = True
) -> Generator[Item, None, None]:
    """Yield `items`, while rich draws a progress bar that starts at `done`.

    A log file cannot show a bar, and gets a line for every tenth of the work instead. Where the
    `total` is not known, it gets one whenever the count has doubled.
    """
    if not shown:
        yield from items
        return
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    progress = Progress(*columns, console=console)
    with progress if console.is_terminal else nullcontext():
        bar = progress.add_task(label, total=total, completed=done)
        for count, item in enumerate(items, done + 1):
            yield item
            progress.advance(bar)
            if total:
                is_due = count * 10 // total > (count - 1) * 10 // total
            else:
                is_due = count.bit_count() == 1
            if is_due and not console.is_terminal:
                told = f"{label}: {count} of {total}" if total else f"{label}: {count}"
                console.print(told, markup=False, highlight=False)


@contextmanager
def steps(label: str, total: int, *, shown: bool) -> Iterator[Callable[[], object]]:
    """`track` for work that is no loop. It gives a function to call after each step.

    If the block needs fewer than `total` steps, the bar is filled at its end.
    """
    with closing(track(range(total), label, total, shown=shown)) as left:
        next(left, None)  # This shows the bar. Each later item counts one step.
        yield lambda: next(left, None)
        list(left)
