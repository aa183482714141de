"""Runs an experiment's tasks in parallel, keeps each result on disk, and records the run.

A task carries its own seed and runs on one thread, so results do not depend on the workers.
"""

import hashlib
import json
import platform
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, TypeAlias

import joblib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from hiddenwood import __version__
from hiddenwood.errors import HiddenwoodWarning, InputError
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.figures import saved
from hiddenwood_adapters.files.atomic import write_bytes
from hiddenwood_adapters.files.tables.writing import write_table
from hiddenwood_adapters.progress import track

Measurements: TypeAlias = list[dict[str, Any]]  # rows of the table of results

# A run's record lists the versions of these.
_PACKAGES = (
    *("hiddenwood", "numpy", "scipy", "pandas", "scikit-learn", "numba", "torch", "pyro-ppl"),
    *("pgmpy", "xgboost", "xgboost-cpu", "lightgbm"),
)


@dataclass(frozen=True)
class Task:
    """One call that returns tidy rows. Its arguments, by their `repr`, identify its result."""

    function: Callable[..., Measurements]
    arguments: tuple[Any, ...]
    reusable: bool = True  # A user's function may have changed since, and is run again.

    @property
    def key(self) -> str:
        text = f"{self.function.__name__}{self.arguments!r}"
        return hashlib.sha256(text.encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Data:
    """A task's argument that is a file or a large object.

    Its `repr` is a digest of the content, so a stored result is used only for the same data.
    """

    name: str = field(repr=False, compare=False)
    digest: str
    content: Any = field(repr=False, compare=False)

    @classmethod
    def at(cls, path: Path) -> "Data":
        """The content is the path, which every worker must see."""
        try:
            return cls.of(path.name, path.resolve(), path.read_bytes())
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}.", file=str(path)) from error

    @classmethod
    def of(cls, name: str, content: Any, *identity: bytes) -> "Data":
        return cls(name, hashlib.sha256(b"".join(identity)).hexdigest(), content)

    def __str__(self) -> str:
        return f"{self.name} (sha256 {self.digest})"


@dataclass(frozen=True)
class Runner:
    """Where results go, and who computes them: local processes, or a Dask scheduler's workers."""

    folder: Path
    n_jobs: int | None = None
    scheduler: str | None = None

    def run(self, name: str, tasks: Sequence[Task], settings: Mapping[str, Any]) -> pd.DataFrame:
        """Run the tasks that have no result yet, then write results.csv and record.json."""
        if self.n_jobs == 0:
            raise InputError("The number of jobs must be positive, or -1 for one a core.")
        parts = self.folder / "parts" / __version__  # Another release may give other results.
        try:
            parts.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {self.folder}: {error.strerror}.") from error
        pending = [t for t in tasks if not (t.reusable and (parts / f"{t.key}.json").exists())]
        with self._workers() as parallel:
            finished = parallel(joblib.delayed(_perform)(task) for task in pending)
            for key, part in track(finished, name, len(tasks), len(tasks) - len(pending)):
                write_bytes(parts / f"{key}.json", part.encode())
        done = [json.loads((parts / f"{task.key}.json").read_text("utf-8")) for task in tasks]
        results = pd.DataFrame([row for part in done for row in part["rows"]])
        write_table(results, self.folder / "results.csv")
        record = {
            "format_version": 1,
            "experiment": name,
            "settings": settings,
            "cpu_seconds": round(sum(part["cpu_seconds"] for part in done), 1),
            **environment(),
        }
        write_bytes(self.folder / "record.json", json.dumps(record, indent=2, default=str).encode())
        return results

    def save(self, figure: Figure, name: str) -> None:
        saved(figure, self.folder / f"{name}.png", self.folder / f"{name}.svg")

    @contextmanager
    def _workers(self) -> Iterator[Any]:
        if self.scheduler is None:
            with warnings.catch_warnings():
                # joblib replaces a worker that has grown, as by importing torch. No work is lost.
                warnings.filterwarnings("ignore", "A worker stopped while some jobs")
                yield joblib.Parallel(self.n_jobs, return_as="generator_unordered", batch_size=1)
            return
        distributed = require("distributed", extra="dask")
        try:
            client = distributed.Client(self.scheduler, timeout=20)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {self.scheduler}.") from error
        with client, joblib.parallel_config(backend="dask"):
            yield joblib.Parallel(-1, return_as="generator_unordered", batch_size=1)


def seeded(*parts: object) -> np.random.Generator:
    """A generator that depends on `parts` alone."""
    return np.random.default_rng(list(hashlib.sha256(repr(parts).encode()).digest()[:16]))


def environment() -> dict[str, Any]:
    """The versions and the hardware, for a run's record."""
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    processor = platform.processor()
    with suppress(OSError, StopIteration):  # On Linux, only this file has the processor's name.
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if "model name" in line).partition(": ")[2]
    hardware = {"system": platform.system(), "machine": platform.machine(), "processor": processor}
    return {"versions": versions, "hardware": hardware | {"cores": joblib.cpu_count()}}


def _perform(task: Task) -> tuple[str, str]:
    """Run a task in a worker. Returns its key, and its rows and time as JSON."""
    started = time.process_time()
    with _one_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", HiddenwoodWarning)
        rows = task.function(*task.arguments)
    part = {"rows": rows, "cpu_seconds": time.process_time() - started}
    return task.key, json.dumps(part, default=lambda number: number.item())


@contextmanager
def _one_thread() -> Iterator[None]:
    import torch  # It must be loaded first, or the limits below would miss its thread pools.

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)
