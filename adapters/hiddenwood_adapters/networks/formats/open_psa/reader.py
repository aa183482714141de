"""Reads the fault trees of the Open-PSA Model Exchange Format 2.0, and their data."""

import math
from collections.abc import Sequence
from dataclasses import replace

from hiddenwood.arrays import DRIFT, SUM_ROUNDING
from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.networks.formats.caveats import UNUSED_TIME, Caveats
from hiddenwood_adapters.networks.formats.open_psa.definitions import (
    COMPLEMENT,
    Definition,
    attribute,
    read_definitions,
)
from hiddenwood_adapters.networks.formats.open_psa.expressions import NUMBER, Evaluator, NotGiven
from hiddenwood_adapters.networks.formats.open_psa.functions import HISTOGRAMS
from hiddenwood_adapters.networks.formats.open_psa.gates import REFERENCES, Builder
from hiddenwood_adapters.networks.formats.open_psa.units import Quantity
from hiddenwood_adapters.networks.nodes import Nodes

_MEANS = "The random deviates behind {} count as their means. Their uncertainty is left out."
_TWO_HISTOGRAMS = (
    "A histogram behind {} has two readings that differ: a bin's second number is a value in the "
    "specification, and a weight in SCRAM. Replace the histogram by the mean that is meant."
)


def read(files: Sequence[tuple[str, str]], mission_time: float | None) -> Nodes:
    """The network of a model. `files` has the name and the text of each file that it spans."""
    events, parameters = read_definitions(files)
    gates = events.used_first("gate", REFERENCES)
    # A histogram means one thing in the specification and another in SCRAM, so both are tried.
    readings = [Evaluator(parameters, mission_time, histogram) for histogram in HISTOGRAMS]
    builder, caveats = Builder(events), Caveats()
    for event, name in builder.names.items():
        if event.kind == "house-event":
            builder.add_constant(event, _is_set(event))
        elif event.kind == "basic-event":
            value = _probability(event, readings)
            if isinstance(value, NotGiven):
                builder.add_root(event, (0.5, 0.5))
                caveats.add_unknown(value.reason, name, builder.nodes[name].table)
            elif isinstance(value, InputError):
                raise value
            else:
                builder.add_root(event, (_complement(event, value.number), value.number))
                if value.is_random:
                    caveats.add(_MEANS, name)
    for gate in gates:
        builder.add_gate(gate)
    if not builder.nodes:
        raise InputError("the file defines no events.")
    if mission_time is not None and not readings[0].needs_time:
        warn(UNUSED_TIME)
    nodes = dict(caveats.report(builder.nodes))
    for event, name in builder.names.items():
        if name in nodes and (labels := event.element.all("label")):
            notes = replace(nodes[name].notes, label=" ".join(labels[0].text.split()))
            nodes[name] = replace(nodes[name], notes=notes)
    return nodes


def _probability(event: Definition, readings: Sequence[Evaluator]) -> Quantity | InputError:
    """An event's probability under the one sensible reading of histograms, or both if they agree.

    A reading makes no sense if it gives no probability, or a failure that is certain. That is what
    a law makes of weights or counts when they are taken for rates.
    """
    first = readings[0].probability(event)
    if not readings[0].has_histogram:
        return first
    values = [first, readings[1].probability(event)]
    sensible = [value for value in values if isinstance(value, Quantity) and value.number < 1]
    if sensible and not math.isclose(sensible[0].number, sensible[-1].number, rel_tol=DRIFT):
        return NotGiven(_TWO_HISTOGRAMS)
    return sensible[0] if sensible else first


def _is_set(house_event: Definition) -> bool:
    """A house event is a switch of the model, which is off unless the file sets it."""
    if (body := house_event.body()) is None:
        return False
    if body.tag not in ("constant", "bool"):
        raise house_event.error(f"has <{body.tag}>, not a <constant>", body)
    return house_event.boolean(body)


def _complement(event: Definition, probability: float) -> float:
    """P(False): the bits that our writer noted, unless the probability was edited since."""
    for notes in event.element.all("attributes"):
        for note in notes.children:
            text = attribute(note, "value")
            if attribute(note, "name") == COMPLEMENT and NUMBER.fullmatch(text):
                noted = float(text)
                if noted >= 0 and abs(noted + probability - 1) <= SUM_ROUNDING:
                    return noted
    return 1 - probability
