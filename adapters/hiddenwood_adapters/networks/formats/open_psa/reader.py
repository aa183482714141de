"""Reads the fault trees of the Open-PSA Model Exchange Format 2.0, and their data."""

from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.networks.formats.caveats import UNUSED_TIME, Caveats
from hiddenwood_adapters.networks.formats.open_psa.definitions import (
    COMPLEMENT,
    Definition,
    attribute,
    read_definitions,
)
from hiddenwood_adapters.networks.formats.open_psa.expressions import NUMBER, Evaluator
from hiddenwood_adapters.networks.formats.open_psa.gates import REFERENCES, Builder
from hiddenwood_adapters.networks.nodes import ROW_SUM_ROUNDING, Nodes


def read(text: str, mission_time: float | None = None) -> Nodes:
    caveats = Caveats()
    events, parameters = read_definitions(text, caveats)
    gates = events.used_first("gate", REFERENCES)
    evaluator, builder = Evaluator(parameters, mission_time, caveats), Builder(events)
    for event, name in builder.names.items():
        if event.kind == "basic-event":
            probability = evaluator.probability(event, name)
            builder.add_root(event, (_complement(event, probability), probability))
        elif event.kind == "house-event":
            builder.add_root(event, (0, 1) if _is_set(event) else (1, 0))
    for gate in gates:
        builder.add_gate(gate)
    if not builder.nodes:
        raise InputError("the file defines no events.")
    caveats.warn()
    if mission_time is not None and not evaluator.needs_time:
        warn(UNUSED_TIME)
    return builder.nodes


def _is_set(house_event: Definition) -> bool:
    if (body := house_event.body()) is None:
        return False
    if body.tag not in ("constant", "bool"):
        raise house_event.error(f"has <{body.tag}>, not a <constant>", body)
    return house_event.boolean(body)


def _complement(event: Definition, probability: float) -> float:
    """Our writer's note counts only while it fits, for the probability may have been edited."""
    for notes in event.element.all("attributes"):
        for note in notes.children:
            text = attribute(note, "value")
            if attribute(note, "name") == COMPLEMENT and NUMBER.fullmatch(text):
                noted = float(text)
                if noted >= 0 and abs(noted + probability - 1) <= ROW_SUM_ROUNDING:
                    return noted
    return 1 - probability
