"""Telling a study from a sheet on disk."""

from pathlib import Path

from hiddenwood.errors import InputError
from hiddenwood_adapters.formats.source import naming
from hiddenwood_adapters.formats.tables import Dialect, read_by_line
from hiddenwood_adapters.study import telling
from hiddenwood_adapters.study.study import Study


def tell_file(study: Study, path: Path, dialect: Dialect, batch: str | None = None) -> telling.Told:
    """Rows without an id count once, even from a renamed copy, unless `batch` says they are new."""
    entries = _entries(study, path, dialect)
    with naming(path), study._store.writing() as records:
        name = batch or telling.batch_holding(records, entries) or path.stem
        return telling.record(records, study._prefix, entries, name)


def check_told(study: Study, path: Path) -> None:
    """Refuse unless `path` is a sheet of this study whose every row has been told."""
    advice = (
        f"{path} exists, and may hold trials that are not recorded. Tell it first, or "
        "name another file."
    )
    try:
        entries = _entries(study, path, Dialect())
    except InputError:
        raise InputError(advice) from None
    told = {telling.trial_id(study._prefix, each.number): each.counts for each in study._trials()}
    if any(told.get(entry.trial or "") != entry.counts for entry in entries):
        raise InputError(advice)


def _entries(study: Study, path: Path, dialect: Dialect) -> list[telling.Entry]:
    table = read_by_line(path, dialect, study._codec.states)
    with naming(path):
        return telling.read_sheet(study._codec, table, None)
