"""Checking that a study may write a sheet over a file: nothing typed into it must be lost."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from pathlib import Path
from zipfile import ZipFile

import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.points import PointCodec
from hiddenwood_adapters.causal.study.details import Row, key_of, merged, spelled_cells
from hiddenwood_adapters.causal.study.sheets import Entry, Sheet, read_sheet, trial_id
from hiddenwood_adapters.causal.study.store import Transaction, Trial
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.tables.writing import writer_for
from hiddenwood_adapters.rows import place_of


def check_replaceable(
    path: PathLike, codec: PointCodec, prefix: str, stored: Transaction, *, by_export: bool
) -> None:
    """Refuse a file that exists, unless the study has recorded all that it holds.

    `by_export` says that the new file will list all trials. It then repeats the pending ones and
    the user's own columns, which a new plate would not.
    """
    writer_for(path)  # This refuses a name that no table can have.
    file = Path(path).expanduser().resolve()
    if not file.exists() or not file.stat().st_size:
        return
    try:
        sheet = None if _has_more_than_cells(file) else read_sheet(codec, file)
    except InputError:
        raise _untold(path) from None
    if sheet is None or _has_additions(sheet, keeps_columns=by_export):
        raise InputError(
            f"{path} exists, and holds columns, notes, a title or tabs of your own, which would "
            "be lost. Name another file."
        )
    by_id = {trial_id(prefix, trial.number): trial for trial in stored.trials()}
    corrected, plates = stored.corrections(), set()  # the batch names of the sheet's trials
    for entry in sheet.entries:
        if entry.trial:
            trial = by_id.get(entry.trial)
            if trial is None or not _is_recorded(entry, trial, corrected):
                raise _untold(path)
            # A new plate would not list this trial, so its sheet must stay until it is settled.
            is_settled = trial.cancelled or (entry.is_told and entry.has_outcome_of(trial))
            if not (by_export or is_settled):
                raise _untold(path)
            plates.add(trial.plate)
    # Rows without an id must be among those that were told along with these plates.
    extras = [trial for trial in by_id.values() if trial.batch and trial.batch in plates]
    without_ids = [entry for entry in sheet.entries if not entry.trial]
    if not _contents(without_ids) <= _contents(extras):
        raise _untold(path)


def _untold(path: PathLike) -> InputError:
    return InputError(
        f"{path} exists, and may hold trials that are not recorded. Tell it first, or name "
        "another file."
    )


def _has_additions(sheet: Sheet, *, keeps_columns: bool) -> bool:
    """Whether the user has added something that the new file would lack, told or not."""
    # In a sheet of ours, the header is on line 1 and the first row on line 2.
    has_title = bool(sheet.entries) and place_of(sheet.frame, 0)[1] > 2
    has_columns = any(entry.own for entry in sheet.entries if entry.trial)
    return has_title or sheet.n_notes > 0 or (has_columns and not keeps_columns)


def _is_recorded(entry: Entry, trial: Trial, corrected: Collection[tuple[int, Hashable]]) -> bool:
    """Whether the study has all that a row holds. An outcome that was corrected since counts."""
    is_told = entry.has_outcome_of(trial) or (trial.number, key_of(entry.outcome)) in corrected
    cells = spelled_cells(entry.without_label(trial.told_in))
    return (
        (is_told or not entry.is_told)
        and merged(trial, entry)["measured"] == trial.measured
        and cells.items() <= spelled_cells(trial).items()
    )


def _contents(rows: Iterable[Row]) -> Counter[str]:
    """The rows as a multiset, so that ``<=`` says whether all are among some others."""
    return Counter(str((r.setting, key_of(r.outcome), r.measured, r.own or {})) for r in rows)


def _has_more_than_cells(file: Path) -> bool:
    """Whether a workbook has comments or other tabs, which no `tell` records."""
    if file.suffix.lower() != ".xlsx":
        return False
    try:
        tabs = pd.read_excel(file, None, header=None, nrows=100)
        with ZipFile(file) as parts:
            has_comments = any("comment" in name.lower() for name in parts.namelist())
    except Exception:  # openpyxl has no error type of its own for a damaged file.
        return True
    # The tabs named "choices" are our own, and hold the lists of the drop-downs.
    filled = [
        name for name, tab in tabs.items() if len(tab) and not re.fullmatch(r"choices\d+", name)
    ]
    return has_comments or len(filled) > 1
