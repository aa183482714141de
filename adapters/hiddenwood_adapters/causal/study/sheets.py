"""Telling a study from a sheet on disk."""

from pathlib import Path

from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.study import telling
from hiddenwood_adapters.causal.study.notebook import Notebook
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.files.tables.reading import Dialect, read_by_line


def tell_file(
    notebook: Notebook, path: Path, dialect: Dialect, batch: str | None = None
) -> telling.Told:
    """Rows without an id count once, even from a renamed copy, unless `batch` says they are new."""
    entries = _entries(notebook, path, dialect)
    with naming(path), notebook.store.writing() as records:
        name = batch or telling.batch_holding(records, entries) or path.stem
        return telling.record(records, notebook.prefix, entries, name)


def check_told(notebook: Notebook, path: Path) -> None:
    """Refuse unless `path` is a sheet of this study whose every row has been told."""
    advice = (
        f"{path} exists, and may hold trials that are not recorded. Tell it first, or "
        "name another file."
    )
    try:
        entries = _entries(notebook, path, Dialect())
    except InputError:
        raise InputError(advice) from None
    told = {
        telling.trial_id(notebook.prefix, each.number): each.counts for each in notebook.trials()
    }
    if any(told.get(entry.trial or "") != entry.counts for entry in entries):
        raise InputError(advice)


def _entries(notebook: Notebook, path: Path, dialect: Dialect) -> list[telling.Entry]:
    table = read_by_line(path, dialect, notebook.codec.states)
    with naming(path):
        return telling.read_sheet(notebook.codec, table, None)
