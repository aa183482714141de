"""Rows without a trial id: telling those that were told before from those that are new."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.causal.study.sheets import UNNAMED, Entry, trial_id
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
    unnamed = earlier.pop(None, [])
    name = batch or file_name
    if not rows or name in earlier:
        return name
    keys = {other: _telling_keys(rows, own) for other, own in earlier.items()}
    same = [other for other, (now, before) in keys.items() if Counter(now) == Counter(before)]
    alike = same or [other for other, both in keys.items() if _are_alike(*both)]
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
    now, before = _telling_keys(rows, earlier)
    if overlap := _overlap(now, before):
        return list(rows[overlap:])
    old, own = Counter(before), Counter(now)
    added, gone = own - old, old - own
    advice = "if these are new observations, give the batch another name."
    if added and gone:
        at, was = _changed(now, before, added, gone)
        raise refusal_at(
            sheet,
            rows[at].row,
            f"the batch {batch!r} was told before, with trial "
            f"{trial_id(prefix, earlier[was].number)} in place of this row. If that one was "
            f"mistyped, correct it or replace the batch; {advice}",
        )
    remaining = iter(before)
    if not added and 2 * len(now) < len(before) and not all(key in remaining for key in now):
        raise InputError(
            f"The batch {batch!r} has rows like these {len(now)}, but that may be chance. If they "
            f"are its own, there is nothing to tell; {advice}"
        )
    new = []
    for entry, key in zip(rows, now, strict=True):
        old[key] -= 1
        if old[key] < 0:
            new.append(entry)
    return new


def check_not_elsewhere(rows: Sequence[Entry], trials: Sequence[Trial], batch: str | None) -> None:
    """Refuse new rows that another batch has: as a long run, or down to the user's own cells."""
    for other in dict.fromkeys(t.batch for t in trials if t.batch not in (None, batch)):
        earlier = [trial for trial in trials if trial.batch == other and trial.counts]
        now, before = _telling_keys(rows, earlier)
        marks = [str(key[-1]) for key in before]
        is_marked = len(marks) > 2 and len(set(marks)) == len(marks)  # as by lot numbers
        in_runs = (
            len(before) >= 2 * _RUN
            and len(set(before)) > 3
            and _share_in_runs(before, now) >= _ALIKE
        )
        if in_runs or (
            is_marked and 2 * len(set(now) & set(before)) > max(2, min(len(now), len(before)))
        ):
            raise InputError(
                f"Some of these rows were told in the batch {other!r}, and would count twice. "
                "Withdraw that batch first; or, if they are new, tell them under a batch name."
            )


def _telling_keys(*sides: Sequence[Entry | Trial]) -> list[list[Any]]:
    """Keys with the cells of the user's columns that are full on every side, such as a date."""
    names = [
        {n for n in row.own or () if not n.startswith(UNNAMED)} for rows in sides for row in rows
    ]
    shared = sorted(set.intersection(*names)) if names else []
    return [
        [
            (*key, tuple(str((row.own or {})[n]) for n in shared))
            for row, key in zip(rows, _keys(rows), strict=True)
        ]
        for rows in sides
    ]


def _changed(
    now: Sequence[Any], before: Sequence[Any], added: Counter[Any], gone: Counter[Any]
) -> tuple[int, int]:
    """The row that differs, and the trial that it was. Among equal rows, only their place tells."""
    for step in (1, -1):
        for at, was in zip(range(len(now))[::step], range(len(before))[::step], strict=False):
            if now[at] != before[was]:
                if now[at] in added and before[was] in gone:
                    return at, was
                break
    at = next(place for place, key in enumerate(now) if key in added)
    left = [place for place, key in enumerate(before) if key in gone]
    return at, min(left, key=lambda place: before[place][0] != now[at][0])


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


def _keys(rows: Sequence[Entry | Trial]) -> list[Any]:
    """What makes two observations the same."""
    return [(tuple(row.setting), tuple(row.counts or ())) for row in rows]


def _settings(rows: Sequence[Entry | Trial]) -> list[Hashable]:
    return [tuple(row.setting) for row in rows]
