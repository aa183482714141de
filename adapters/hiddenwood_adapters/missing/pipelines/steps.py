"""What can be read off scikit-learn's own steps: how they nest, and what their encoders know."""

from collections.abc import Iterable, Iterator
from typing import Any

from hiddenwood_adapters.missing.forests.interface import Categories
from hiddenwood_adapters.missing.forests.source_model import SourceModel, derives_from
from hiddenwood_adapters.missing.frames.frame import Frame

# The steps that hold other steps, each with the attribute that lists them.
CONTAINERS = {
    "Pipeline": "steps",
    "ColumnTransformer": "transformers_",
    "FeatureUnion": "transformer_list",
}


def transformers(steps: Iterable[Any]) -> Iterator[Any]:
    """The steps, and all that are inside `CONTAINERS`. Other classes are not looked into."""
    for step in steps:
        if not hasattr(step, "transform"):  # It is "drop", "passthrough" or None.
            continue
        yield step
        for container, attribute in CONTAINERS.items():
            if derives_from(step, container):
                yield from transformers(entry[1] for entry in getattr(step, attribute, ()))


def encoders(steps: Iterable[Any]) -> list[Any]:
    """The fitted one-hot, ordinal and target encoders. One that got no column stays unfitted."""
    found = (step for step in transformers(steps) if derives_from(step, "_BaseEncoder"))
    return [encoder for encoder in found if hasattr(encoder, "categories_")]


def encoder_categories(model: SourceModel, frame: Frame) -> Categories:
    """By a column's place, the categories that its encoder knows. The table may not show all."""
    names = frame.names or []
    found: dict[int, list[Any]] = {}
    for encoder in encoders([*model.steps, model.interface.inner_step]):
        listed = zip(getattr(encoder, "feature_names_in_", ()), encoder.categories_, strict=False)
        found |= {names.index(name): own.tolist() for name, own in listed if name in names}
    return found
