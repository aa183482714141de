"""What a benchmark is asked to run on."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.extras import require
from hiddenwood_experiments.causal.bench.systems import Benchmarked
from hiddenwood_experiments.missing.data import TableSource
from hiddenwood_experiments.runner import DataFile


@dataclass(frozen=True)
class Plan:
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
        """The data folder's subfolder `part` ("tables" or "trees"), or else the folder itself."""
        return self.data / part if self.data and (self.data / part).is_dir() else self.data

    def index(self, part: str) -> dict[str, dict[str, Any]]:
        """The entries of index.json, each with its `file` as a `DataFile`, and its `target`."""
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
        return {
            name: entry | {"file": DataFile.at(path)} for name, (path, _, entry) in files.items()
        }

    def all_tables(self) -> dict[str, TableSource]:
        """Without a data folder, the table bundled with scikit-learn."""
        require("xgboost")  # named now, rather than by every worker
        found = {
            name: TableSource(
                name,
                entry["file"],
                entry["target"],
                entry["task"] != "regression" if "task" in entry else None,
            )
            for name, entry in self.index("tables").items()
        }
        return found or {"diabetes": TableSource()}

    def tables(self) -> list[TableSource]:
        found = self.all_tables()
        return [found[name] for name in self.chosen(found)]

    def networks(self) -> list[Benchmarked]:
        return [
            Benchmarked(
                name,
                file=entry["file"],
                target=entry["target"],
                deterministic=entry.get("deterministic"),
            )
            for name, entry in self.index("trees").items()
        ]

    def outcome_tables(self) -> list[Benchmarked]:
        """Each NAME.structure.json among the trees, with the outcomes in NAME.csv."""
        folder, found = self.folder("trees"), []
        for path in sorted(folder.glob("*.structure.json")) if folder else ():
            name = path.name.removesuffix(".structure.json")
            outcomes = DataFile.at(path.with_name(f"{name}.csv"))
            found.append(Benchmarked(name, file=DataFile.at(path), outcomes=outcomes))
        return found

    def record(self, tables: Iterable[TableSource] = ()) -> dict[str, Any]:
        record = {"seeds": list(range(self.n_seeds)), "only": self.only, "quick": self.quick}
        return record | {"tables": [table.file or table.name for table in tables]}
