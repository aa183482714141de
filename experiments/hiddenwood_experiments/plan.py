"""What a benchmark is asked to run on, and where its results go."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from hiddenwood.errors import InputError, unknown_name
from hiddenwood_experiments.runner import Data, Runner, Task

Summary: TypeAlias = dict[str, pd.DataFrame]  # what a benchmark returns: tables by their titles


@dataclass(frozen=True)
class Plan:
    name: str
    runner: Runner
    data: Path | None
    only: tuple[str, ...]
    n_seeds: int
    quick: bool

    def chosen(self, names: Iterable[str]) -> list[str]:
        names = list(names)
        for name in set(self.only) - set(names):
            raise unknown_name("data set or part", name, names)
        return [name for name in names if name in self.only or not self.only]

    def folder(self, part: str) -> Path | None:
        """The data folder's subfolder `part`, such as "tables", or else the folder itself."""
        return self.data / part if self.data and (self.data / part).is_dir() else self.data

    def index(self, part: str) -> dict[str, dict[str, Any]]:
        """The entries of index.json, each with its `file` as a `Data`, and its `target`."""
        if (folder := self.folder(part)) is None:
            return {}
        try:
            entries = json.loads((folder / "index.json").read_text("utf-8")).items()
            files = {
                name: (folder / entry["file"], entry["target"], entry) for name, entry in entries
            }
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{folder / 'index.json'} must list data sets, each with a file and a "
                f"target: {error}."
            ) from error
        return {name: entry | {"file": Data.at(path)} for name, (path, _, entry) in files.items()}

    def run(self, tasks: Sequence[Task], tables: Iterable[Any] = ()) -> pd.DataFrame:
        """The rows of all tasks. The record of the run names the `tables` that they used."""
        settings = {
            "seeds": list(range(self.n_seeds)),
            "only": self.only,
            "quick": self.quick,
            "tables": [table.data or table.name for table in tables],
        }
        return self.runner.run(f"bench {self.name}", tasks, settings)
