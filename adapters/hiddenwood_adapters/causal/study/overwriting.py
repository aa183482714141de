"""Writing a sheet over a file only if nothing that was typed into it is lost."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace as changed
from pathlib import Path

import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.study.details import merged, spelled_cells, without_label
from hiddenwood_adapters.causal.study.sheets import Entry, read_sheet, trial_id
from hiddenwood_adapters.causal.study.store import Records, Trial
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.tables.writing import writer_for


def check_replaceable(
    path: PathLike, codec: Codec, prefix: str, records: Records, *, by_export: bool
) -> None:
    """Refuse a file that exists, unless the study has recorded all that it holds.

    An export repeats pending trials and the user's own columns. A new plate does not.
    """
    writer_for(path)
    file = Path(path).expanduser().resolve()
    if not file.exists() or not file.stat().st_size:
        return
    by_id = {trial_id(prefix, trial.number): trial for trial in records.trials()}
    corrected = records.corrections()

    def is_safe(entry: Entry) -> bool:
        trial = by_id.get(entry.trial or "")
        if trial is None or not _is_recorded(entry, trial, corrected):
            return False
        is_done = trial.cancelled or entry.counts == trial.counts
        return by_export or (is_done and not entry.own)

    with suppress(InputError):
        if not _has_other_tabs(file):
            sheet = read_sheet(codec, file)
            if all(map(is_safe, sheet.entries)) and not sheet.n_notes:
                return
    raise InputError(
        f"{path} exists, and may hold trials that are not recorded, or columns or tabs of your "
        "own. Tell it first, or name another file."
    )


def _is_recorded(
    entry: Entry, trial: Trial, corrected: Collection[tuple[int, tuple[int, ...]]]
) -> bool:
    """An outcome that was corrected or withdrawn since is on record too."""
    is_told = entry.counts == trial.counts or (trial.number, tuple(entry.counts)) in corrected
    cells = spelled_cells(changed(entry, own=without_label(entry, trial)))
    return (
        (is_told or not any(entry.counts))
        and merged(trial, entry)["measured"] == trial.measured
        and cells.items() <= spelled_cells(trial).items()
    )


def _has_other_tabs(file: Path) -> bool:
    if file.suffix.lower() != ".xlsx":
        return False
    try:
        tabs = pd.read_excel(file, None, header=None, nrows=100)
    except Exception:  # openpyxl has no error type of its own for a damaged file
        return True
    return (
        sum(len(tab) > 0 for name, tab in tabs.items() if not re.fullmatch(r"choices\d+", name)) > 1
    )
