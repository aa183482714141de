"""What `hiddenwood learn` experiments on: a network, a table or a program."""

import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.sampling import uniform_settings
from hiddenwood.causal.tree import total_variation
from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.oracles.command import CommandOracle
from hiddenwood_adapters.causal.oracles.consulting import Oracle
from hiddenwood_adapters.causal.oracles.journal import Journal
from hiddenwood_adapters.causal.oracles.table import TableOracle
from hiddenwood_adapters.causal.plots import named_gates
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.files.tables.reading import Dialect, read_by_line
from hiddenwood_experiments.causal.families import network_system

_TEST_SETTINGS = 2000
_MOST_EXAMPLES = 1_000_000


@dataclass(frozen=True)
class Subject:
    oracle: Oracle
    draw: Callable[[int], Ints]  # examples
    n_examples: int  # by default
    # From the settings already answered to test settings and their true answers.
    test: Callable[[Ints], tuple[Ints, Floats]] | None = None
    known: pd.DataFrame | None = None


def network_subject(structure: Structure, network: Any, rng: np.random.Generator) -> Subject:
    if network is None:
        raise InputError(
            "A structure file has no tables to experiment on. Add --table or --command."
        )
    system = network_system(network, structure.target, structure.inputs)

    def test(seen: Ints) -> tuple[Ints, Floats]:
        settings = system.draw_unseen(_TEST_SETTINGS, seen, rng)
        return settings, system.answer(settings)

    return Subject(system.oracle, lambda n: system.draw(n, rng), 100, test)


def table_subject(
    structure: Structure, path: Path, dialect: Dialect, rng: np.random.Generator
) -> Subject:
    table = read_by_line(path, dialect, structure.states)
    with naming(path):
        oracle = TableOracle(Codec.of(structure), table)
    return Subject(
        oracle,
        lambda n: rng.permutation(oracle.settings)[:n],
        50,
        lambda _: (oracle.settings, oracle.answers),
    )


def command_subject(
    structure: Structure, command: str, timeout: float, answers: Path, rng: np.random.Generator
) -> Subject:
    try:
        program, *arguments = shlex.split(command)
    except ValueError as error:
        raise InputError(
            f"Cannot read the command {command!r}: it is empty, or a quote is open."
        ) from error
    codec = Codec.of(structure)
    journal = Journal(codec, answers)
    oracle = CommandOracle(codec, [program, *arguments], timeout, journal)
    return Subject(
        oracle, lambda n: uniform_settings(structure.wiring, n, rng), 0, known=journal.read()
    )


def read_examples(structure: Structure, path: Path, dialect: Dialect) -> pd.DataFrame:
    table, codec = read_by_line(path, dialect, structure.states), Codec.of(structure)
    with naming(path):
        return codec.decode(codec.encode(table))


def draw_examples(structure: Structure, subject: Subject, n_examples: int) -> pd.DataFrame:
    if n_examples > _MOST_EXAMPLES:
        raise InputError(f"At most {_MOST_EXAMPLES:,} examples can be drawn; got {n_examples:,}.")
    return Codec.of(structure).decode(subject.draw(n_examples))


def choose_examples(
    structure: Structure, subject: Subject, given: str | None, dialect: Dialect
) -> pd.DataFrame:
    """`given` is a number to draw, or the path of a table."""
    if given is not None and not given.isdecimal():
        return read_examples(structure, Path(given), dialect)
    return draw_examples(structure, subject, subject.n_examples if given is None else int(given))


def describe(learner: Any, subject: Subject) -> dict[str, Any]:
    """What the learning took, and how good its result is."""
    structure, codec = learner.structure, Codec.of(learner.structure)
    facts: dict[str, Any] = {
        "target": structure.target,
        "method": type(learner).__name__,
        "inputs": len(structure.inputs),
        "table_rows": structure.wiring.table_rows,
        "answers_to_examples": int((learner.log_.iloc[:, -1] == "example").sum()),
        "experiments": learner.n_experiments_,
        "rounds": learner.n_rounds_,
    }
    if subject.test is not None:
        settings, truth = subject.test(codec.encode(learner.log_))
        errors = total_variation(learner.predict_proba(codec.decode(settings)), truth)
        constant = total_variation(truth.mean(axis=0), truth).mean()
        facts |= {
            "test_settings": len(errors),
            "mean_error": errors.mean(),
            "largest_error": errors.max(),
            "error_of_a_constant": constant,
        }
    if hasattr(learner, "report_"):
        own = asdict(learner.report_)
        facts |= {
            "fresh_settings": own.pop("n_fresh"),
            "error_on_fresh": own.pop("error"),
            "hidden_states": own.pop("n_states"),
        }
        facts |= {name: value for name, value in own.items() if name != "largest_error"}
    else:
        facts["indistinguishable"] = learner.indistinguishable_
    names = structure.nodes
    facts["gates"] = {
        names[node]: gate.name + "".join(f" (not {names[parent]})" for parent in gate.negated)
        for node, gate in named_gates(structure, learner.tree_).items()
    }
    return facts
