"""Rows without a trial id: telling those that were told before from those that are new."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from hiddenwood.errors import warn
from hiddenwood_adapters.causal.study.sheets import Entry, trial_id
from hiddenwood_adapters.causal.study.store import Trial
from hiddenwood_adapters.labels import refusal_at

_RUN = 8  # so many rows in the same order are no coincidence
_ALIKE = 0.8  # the share of a sheet's rows that makes it a version of another


def settle_name(
    rows: Sequence[Entry], trials: Sequence[Trial], batch: str | None, file_name: str | None
) -> str | None:
    """The batch that `rows` belong to. A file that is a version of an earlier one joins it."""
    earlier: dict[str | None, list[Trial]] = defaultdict(list)
    for trial in trials:
        if trial.counts or trial.batch is None:
            earlier[trial.batch].append(trial)
    unnamed, keys = earlier.pop(None, []), _keys(rows)
    name = batch or file_name
    if not rows or name in earlier:
        return name
    same = [other for other, own in earlier.items() if Counter(_keys(own)) == Counter(keys)]
    alike = same or [other for other, own in earlier.items() if _are_alike(keys, _keys(own))]
    if alike and file_name and not batch:
        if not same:
            warn(
                f"These rows are taken for a version of the batch {alike[0]!r}, and those that it "
                "has count once. If all are new observations, tell them under a batch name."
            )
        return alike[0]
    if alike:
        warn(f"These rows resemble the batch {alike[0]!r}, but all of them are counted as new.")
    elif (
        name
        and len(set(_settings(rows))) > 3
        and _share_in_runs(_settings(rows), _settings(unnamed)) == 1
    ):
        warn(
            "These rows have the settings of earlier trials, in their order, but no ids. They are "
            "counted as new. If they are those trials, tell them with their ids."
        )
    return name


def not_yet_told(
    sheet: pd.DataFrame,
    rows: Sequence[Entry],
    trials: Sequence[Trial],
    batch: str | None,
    prefix: str,
) -> list[Entry]:
    """A named batch may come again: in part, reordered or with more rows. It may not differ."""
    earlier = [
        trial for trial in trials if batch is not None and trial.batch == batch and trial.counts
    ]
    if overlap := _overlap(_keys(rows), _keys(earlier)):
        return list(rows[overlap:])
    old, own = Counter(_keys(earlier)), Counter(_keys(rows))
    added, gone = own - old, old - own
    if added and gone:
        entry, trial = _changed(rows, earlier, added, gone)
        raise refusal_at(
            sheet,
            entry.row,
            f"the batch {batch!r} was told before, with trial {trial_id(prefix, trial.number)} in "
            "place of this row. If that one was mistyped, correct it or replace the batch; if "
            "these are new observations, give the batch another name.",
        )
    new = []
    for entry, key in zip(rows, _keys(rows), strict=True):
        old[key] -= 1
        if old[key] < 0:
            new.append(entry)
    return new


def _changed(
    rows: Sequence[Entry],
    earlier: Sequence[Trial],
    added: Counter[Hashable],
    gone: Counter[Hashable],
) -> tuple[Entry, Trial]:
    """The row that differs, and the trial that it was. Among equal rows, only their place tells."""
    for step in (1, -1):
        for entry, trial in zip(rows[::step], earlier[::step], strict=False):
            if (now := _keys([entry])[0]) != (was := _keys([trial])[0]):
                if now in added and was in gone:
                    return entry, trial
                break
    entry = next(each for each, key in zip(rows, _keys(rows), strict=True) if key in added)
    left = [each for each, key in zip(earlier, _keys(earlier), strict=True) if key in gone]
    return entry, min(left, key=lambda trial: trial.setting != entry.setting)


def _are_alike(these: Sequence[Hashable], those: Sequence[Hashable]) -> bool:
    """Whether the shorter stands in the longer, but for a few rows; or both hold the same rows."""
    shorter, longer = sorted((these, those), key=len)
    if len(shorter) < _RUN:  # too few rows to be told by anything but their place
        n_equal = sum(a == b for a, b in zip(shorter, longer, strict=False))
        return n_equal >= max(2, _ALIKE * len(shorter))
    n_others = (Counter(shorter) - Counter(longer)).total()
    n_equal = sum(a == b for a, b in zip(shorter, longer, strict=False))
    return (
        (n_others <= (len(shorter) > 2 * _RUN) and len(shorter) >= _ALIKE * len(longer))
        or n_equal >= _ALIKE * len(shorter)
        or _share_in_runs(shorter, longer) >= _ALIKE
        or bool(_overlap(these, those) or _overlap(those, these))
    )


def _overlap(later: Sequence[Hashable], earlier: Sequence[Hashable]) -> int:
    """How many rows `later` starts with that `earlier` ends with, unless that may be chance."""
    for start in range(len(earlier) - _RUN + 1):
        if earlier[start : start + _RUN] == later[:_RUN]:
            end = earlier[start:]
            return len(end) if end == later[: len(end)] and len(set(end)) > 3 else 0
    return 0


def _share_in_runs(these: Sequence[Hashable], those: Sequence[Hashable]) -> float:
    """The share of `these` that lies in runs which `those` have too."""
    runs = {tuple(those[start : start + _RUN]) for start in range(len(those) - _RUN + 1)}
    covered = np.zeros(len(these), dtype=bool)
    for start in range(len(these) - _RUN + 1):
        covered[start : start + _RUN] |= tuple(these[start : start + _RUN]) in runs
    return float(covered.mean())


def _keys(rows: Sequence[Entry | Trial]) -> list[Hashable]:
    """What makes two observations the same."""
    return [(tuple(row.setting), tuple(row.counts or ())) for row in rows]


def _settings(rows: Sequence[Entry | Trial]) -> list[Hashable]:
    return [tuple(row.setting) for row in rows]
