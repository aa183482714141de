"""The public names, signatures and command-line flags, and what counts as breaking them.

After adding to them, ``python -m tests.public_surface`` records the additions. It refuses a break.
"""

import enum
import inspect
import json
import re
import sys
import typing
from pathlib import Path

from typer.main import get_command

import hiddenwood as hw
from hiddenwood_adapters.causal.analysis.analysis import Analysis
from hiddenwood_adapters.causal.analysis.comparison import Comparison
from hiddenwood_adapters.causal.learners.frugal import Report
from hiddenwood_adapters.causal.pyro_model import TreeModel
from hiddenwood_adapters.causal.study.recording import Told
from hiddenwood_adapters.causal.study.status import Status
from hiddenwood_adapters.missing.densities.pyro_model import MixtureModel
from hiddenwood_adapters.missing.evaluation.report import Evaluation
from hiddenwood_adapters.missing.explanation.result import Explanation
from hiddenwood_experiments.causal.reproduction import CausalProblem
from hiddenwood_experiments.cli.main import app
from hiddenwood_experiments.missing.reproduction import MissingProblem

RECORD = Path(__file__).parent / "fixtures" / "public-surface.json"
# Users get these, but never make them.
HANDED_OUT = (
    Report,
    Status,
    Told,
    Analysis,
    Comparison,
    Evaluation,
    Explanation,
    TreeModel,
    MixtureModel,
    CausalProblem,
    MissingProblem,
)
_OUTSIDE_BASES = ("BaseEstimator", "ClassifierMixin", "RegressorMixin", "ValueError", "UserWarning")


def parameters(function):
    """Such as ``["X", "n_draws=1", "*", "random_state=None"]``."""
    found = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in found:
            found.append("*")
        if name != "self":
            required = parameter.default is parameter.empty
            found.append(name if required else f"{name}={parameter.default!r}")
    return found


def _members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("hiddenwood")]
    for base in kind.__mro__[1:]:
        if base.__name__ in (*hw.__all__, *_OUTSIDE_BASES):
            yield f"{name} is a {base.__name__}", []
    if kind not in (hw.ExpectedModel, *HANDED_OUT) and any(
        "__init__" in vars(base) for base in ours
    ):
        yield f"{name}()", parameters(kind)
    for member in sorted({each for base in ours for each in vars(base)}):
        value = getattr(kind, member)
        if not (callable(value) or isinstance(value, property)):  # a field's default
            continue
        if isinstance(value, property) and not member.startswith("_"):
            yield f"{name}.{member}", []
        elif member == "__call__" or not re.match(r"_|set_\w+_request", member):
            yield f"{name}.{member}()", parameters(value)


def _enumerated(annotation):
    """The members of any enumeration inside a type."""
    if isinstance(annotation, enum.EnumType):
        return list(annotation)
    return [member for part in typing.get_args(annotation) for member in _enumerated(part)]


def _flags(command, path):
    """A command's arguments are a signature, and so is each option, under each of its spellings."""
    arguments, required = [], []
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            spelled = f"argument {len(arguments) + 1}" + "..." * (parameter.nargs == -1)
            arguments.append(spelled if parameter.required else f"{spelled}=None")
            continue
        takes = "values" if parameter.multiple else "value"
        if parameter.is_flag:
            takes = "no value"
        elif parameter.required:
            required.append(parameter.opts[0])
        else:
            takes += f"={getattr(parameter.default, 'value', parameter.default)}"
        for flag in parameter.opts:
            yield f"{path} {flag}", [takes]
            choices = inspect.signature(command.callback).parameters[parameter.name].annotation
            yield from ((f"{path} {flag} {choice.value}", []) for choice in _enumerated(choices))
    yield path, [*arguments, "*", *required] if required else arguments
    for name, inner in getattr(command, "commands", {}).items():
        yield from _flags(inner, f"{path} {name}")


def surface():
    found = {}
    for name in hw.__all__:
        value = getattr(hw, name)
        found |= {name: []}
        found |= (
            _members(name, value) if inspect.isclass(value) else {f"{name}()": parameters(value)}
        )
    for kind in HANDED_OUT:
        fields = [name for name in getattr(kind, "__dataclass_fields__", ()) if name[0] != "_"]
        found |= {f"{kind.__name__}.{name}": [] for name in fields}
        found |= _members(kind.__name__, kind)
    return found | dict(sorted(_flags(get_command(app), "hiddenwood")))


def keeps_working(old, new):
    """Whether every call that suited the parameters `old` means the same under `new`."""

    def positional(listed):
        return [each.partition("=")[0] for each in listed[: [*listed, "*"].index("*")]]

    was, now = (dict(p.partition("=")[::2] for p in own if p != "*") for own in (old, new))
    return (
        positional(new)[: len(positional(old))] == positional(old)
        and all(name in now and default in ("", now[name]) for name, default in was.items())
        and all(default for name, default in now.items() if name not in was)
    )


def breaks(recorded, present):
    return [
        f"{name}: was {old}, is {present.get(name, 'gone')}"
        for name, old in recorded.items()
        if name not in present or not keeps_working(old, present[name])
    ]


if __name__ == "__main__":
    present = surface()
    if broken := breaks(json.loads(RECORD.read_text()), present):
        sys.exit("\n".join(broken))
    lines = [f"  {json.dumps(name)}: {json.dumps(own)}" for name, own in present.items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
