"""What an estimator takes, how it is called and what it was trained for, in neutral terms.

Every estimator has an `Interface`, whether or not it has trees that can be imported.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from hiddenwood.arrays import Floats, Ints
from hiddenwood_adapters.missing.forests.objectives import Objective
from hiddenwood_adapters.missing.frames.frame import Frame

Categories = Mapping[int, Sequence[Any]]  # by feature, in the order of their codes
ClassWeights = Sequence[float] | Literal["balanced"] | None  # in the order of the classes


@dataclass(frozen=True)
class Interface:
    n_features: int | None  # None wherever the estimator does not tell
    names: Sequence[Hashable] | None  # of its features
    # The model's own predictions on its own input: values, or a probability for each class.
    predict: Callable[[Any], Floats]
    classes: Sequence[Any] | Ints | None = None  # None for a regressor
    is_bare: bool = False  # whether it is a booster without scikit-learn's methods
    threshold: float | None = None  # the chance above which it predicts the second of two classes
    class_weights: ClassWeights = None  # of its training, if it tells them
    objective: Objective = field(default_factory=Objective)
    gap_marker: float | None = None  # a number that it takes for a gap, such as -999
    # The categories that the model codes, given a table of its input.
    categories: Callable[[Frame], Categories] = lambda _: {}
    takes_new_categories: bool = True  # whether it answers for one that is not among those
    # A transformer inside the model, between its input and its trees' features.
    inner_step: Any = None


def by_convention(model: Any) -> Interface:
    """What scikit-learn's attributes tell, of a model that may have none of them."""
    names, classes = (getattr(model, name, None) for name in ("feature_names_in_", "classes_"))
    gives_chances = classes is not None and hasattr(model, "predict_proba")
    return Interface(
        getattr(model, "n_features_in_", None),
        None if names is None else list(names),
        model.predict_proba if gives_chances else model.predict,
        classes,
        class_weights=class_weight_of(model, classes),
    )


def class_weight_of(model: Any, classes: Any) -> ClassWeights:
    """The weights that scikit-learn's option `class_weight` asks for."""
    given = getattr(model, "class_weight", None)
    if isinstance(given, Mapping) and given and classes is not None:
        return [float(given.get(each, 1)) for each in classes]
    return "balanced" if isinstance(given, str) else None
