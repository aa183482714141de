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
    """The options of one `hiddenwood bench` command. Every benchmark's `run` takes this."""

    name: str
    runner: Runner
    data: Path | None  # the folder of outside data sets
    only: tuple[str, ...]  # the data sets or parts to run; empty for all
    n_seeds: int
    quick: bool

    def chosen(self, names: Iterable[str]) -> list[str]:
        """Those of a benchmark's data sets or parts that are to be run."""
        names = list(names)
        if unknown := [name for name in self.only if name not in names]:
            raise unknown_name("data set or part", unknown[0], names)
        return [name for name in names if name in self.only or not self.only]

    def folder(self, part: str) -> Path | None:
        """The data folder's subfolder `part`, such as "tables", or else the folder itself."""
        return self.data / part if self.data and (self.data / part).is_dir() else self.data

    def index(self, part: str) -> dict[str, dict[str, Any]]:
        """The entries of index.json, each with its `file` as a `Data`, and its `target`."""
        if (folder := self.folder(part)) is None:
            return {}
        path = folder / "index.json"
        try:
            return {
                name: entry | {"target": entry["target"], "file": Data.at(folder / entry["file"])}
                for name, entry in json.loads(path.read_text("utf-8")).items()
            }
        except InputError:
            raise  # It names the data set's own file.
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} must list data sets, each with a file and a target: {error}."
            ) from error

    def run(self, tasks: Sequence[Task], tables: Iterable[Any] = ()) -> pd.DataFrame:
        """The rows of all tasks. The record of the run names the `tables` that they used."""
        settings = {
            "seeds": list(range(self.n_seeds)),
            "only": self.only,
            "quick": self.quick,
            "tables": [table.data or table.name for table in tables],
        }
        return self.runner.run(f"bench {self.name}", tasks, settings)
