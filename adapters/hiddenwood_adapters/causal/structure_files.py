"""Reading and writing a `Structure` as a short YAML or JSON file."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from hiddenwood.errors import InputError, unknown_name
from hiddenwood.ranges import Range
from hiddenwood_adapters.causal.structure import StateSpec, Structure, graph_of
from hiddenwood_adapters.files.atomic import PathLike, write_bytes
from hiddenwood_adapters.files.source import MIB, Source, naming, read_text

MAX_BYTES = 4 * MIB  # PyYAML takes most of a minute for a file of this size.
_MAX_NESTING = 8  # The format needs three levels, and PyYAML's recursion must stay shallow.
_KEYS = ("parents", "states", "hidden_states", "priors", "target", "version", "name", "description")
# The ways to say that the learner should find a node's number of states.
_LEFT_TO_THE_LEARNER = ("", "auto", "null", "~", "?")


def read_structure(source: Source, *, encoding: str | None = None) -> Structure:
    """Read a `Structure` from YAML or JSON.

    ``parents`` gives the wiring; ``states``, ``hidden_states``, ``priors`` and ``target`` are
    optional. Without ``parents``, the wiring is unknown, and ``states`` and ``target`` are needed.
    Names are text as typed, so ``no`` and ``01`` stay what they are. An input or target without
    states has ``0`` and ``1``. A hidden node without a count leaves it to the learner. A `Range`
    is written as ``60 to 120``, or ``60 to 120 step 5``.

    Examples
    --------
    >>> import io
    >>> structure = read_structure(io.StringIO('''
    ... parents:
    ...   flood: [pump, rain]
    ...   pump: [power, fuse]
    ... states:
    ...   rain: [no, light, heavy]
    ... '''))
    >>> structure.states["rain"], set(structure.open_nodes)
    (['no', 'light', 'heavy'], {'pump'})
    """
    with naming(source):
        document = _parse(read_text(source, MAX_BYTES, encoding))
        if not isinstance(document, dict) or not (
            "parents" in document or document.keys() >= {"states", "target"}
        ):
            raise InputError(
                "a structure file needs 'parents', listing the causes of each node; or, if those "
                "are unknown, 'states' and 'target'."
            )
        if unknown := document.keys() - _KEYS:
            raise unknown_name("section", min(unknown), _KEYS)
        priors = {node: _names(own) for node, own in _section(document, "priors").items()}
        states = {node: _states(spec) for node, spec in _section(document, "states").items()}
        if "parents" not in document:
            return Structure.unwired(states, str(document["target"]), priors=priors)
        parents = {node: _names(causes) for node, causes in _section(document, "parents").items()}
        wired = Structure(parents)
        if document.get("target", wired.target) != wired.target:
            raise InputError(
                f"the target is {document['target']!r}, but {wired.target!r} is on top."
            )
        for node, spec in _section(document, "hidden_states").items():
            if node not in wired.hidden:
                raise unknown_name("hidden node", node, wired.hidden)
            if node in states:
                raise InputError(f"{node!r} is under both 'states' and 'hidden_states'.")
            states[node] = _states(spec)
        return Structure(parents, dict.fromkeys(wired.hidden) | states, priors=priors)


def write_structure(structure: Structure, path: PathLike) -> None:
    """Write a `Structure` as JSON if the name ends in ``.json``, and else as YAML."""
    document: dict[str, Any] = {"version": 3, "target": str(structure.target)}
    if structure.is_wired:
        gates = [structure.target, *structure.hidden[::-1]]
        document["parents"] = {str(n): [*map(str, structure.parents[n])] for n in gates}
    document["states"] = {
        str(name): _written(spec)
        for name, spec in graph_of(structure)[1].items()
        if spec is not None and name not in structure.unstated_nodes
    }
    if structure.priors:
        document["priors"] = {str(name): own for name, own in structure.priors.items()}
    if Path(path).suffix.lower() == ".json":
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    else:
        text = yaml.safe_dump(
            document, sort_keys=False, default_flow_style=None, allow_unicode=True
        )
    write_bytes(path, text.encode())


def _written(spec: Any) -> str | list[str]:
    """A node's states, as `_states` reads them."""
    if isinstance(spec, Range):
        return str(spec)
    return "float" if spec is float else [*map(str, spec)]


def _parse(text: str) -> Any:
    """Nested lists and dicts of text. Nothing is constructed, converted or evaluated."""
    # JSON is YAML too, except that it may be indented with tabs. Writing it again mends that.
    with suppress(json.JSONDecodeError, RecursionError):
        loaded = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=_mapping)
        text = json.dumps(loaded, ensure_ascii=False)
    try:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_NESTING:
                raise InputError(f"the file nests deeper than the limit of {_MAX_NESTING}.")
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{error.problem}.", line=line) from None
    except yaml.YAMLError as error:
        raise InputError(f"this is not YAML or JSON: {error}") from None
    if not isinstance(root, yaml.MappingNode):
        return None
    # The version is checked before the rest is read, since a later version may hold anything.
    for key, value in root.value:
        if key.value == "version" and (version := _plain(value, 0)) not in ("1", "2", "3"):
            raise InputError(f"version {version!r} needs a newer hiddenwood.")
    return _plain(root, levels=3)


def _plain(node: Any, levels: int) -> Any:
    """A YAML node as text, or as dicts at most `levels` deep. Only the last level may be a list."""
    if isinstance(node, yaml.ScalarNode):
        return node.value
    is_list = isinstance(node, yaml.SequenceNode)
    if levels == 0 or (is_list and levels > 1 and node.value):
        wanted = "a name" if levels == 0 else "'name: value' entries"
        raise InputError(f"expected {wanted}.", line=node.start_mark.line + 1)
    if is_list:
        return [_plain(item, 0) for item in node.value]
    return _mapping([(_plain(key, 0), _plain(value, levels - 1)) for key, value in node.value])


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"{key!r} is given twice.")
        mapping[key] = value
    return mapping


def _section(document: dict[str, Any], key: str) -> dict[str, Any]:
    section = document.get(key) or {}
    if not isinstance(section, dict):
        raise InputError(f"{key!r} must hold 'node: value' entries.")
    return section


def _names(value: Any) -> Any:
    """A list, which may be typed without its brackets."""
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return value


def _states(value: Any) -> StateSpec:
    """A count, ``float`` for a numeric outcome, a range, None for an open count, or some names."""
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,12}", value):
        return int(value)
    if value == "float":
        return float
    if isinstance(value, str) and (found := Range.from_text(value)):
        return found
    return None if value in _LEFT_TO_THE_LEARNER else _names(value)
