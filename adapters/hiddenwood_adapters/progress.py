"""Progress on standard error, which leaves standard output to results."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

Item = TypeVar("Item")


def track(items: Iterable[Item], label: str, total: int, done: int = 0) -> Iterator[Item]:
    """Yield `items` under a bar; in a log file, under a line for every tenth of the work."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        bar = progress.add_task(label, total=total, completed=done)
        for count, item in enumerate(items, done + 1):
            yield item
            progress.advance(bar)
            if not console.is_terminal and count * 10 // total > (count - 1) * 10 // total:
                console.print(f"{label}: {count} of {total}", markup=False, highlight=False)
