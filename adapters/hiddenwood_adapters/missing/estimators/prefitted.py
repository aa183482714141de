"""What makes a finished model a fitted estimator to scikit-learn, without importing that."""

from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.aliases import Table, Values
from hiddenwood_adapters.labels import aligned

Method = TypeVar("Method", bound=Callable[..., Any])


class Prefitted:
    n_jobs: int | None

    def predict(self, X: Table) -> Any:
        raise NotImplementedError

    def fit(self, X: Table, y: Values | None = None, **ignored: Any) -> Self:
        """Nothing: the model is fitted already. This lets it stand last in a `Pipeline`."""
        return self

    def score(self, X: Table, y: Values, sample_weight: Values | None = None) -> float:
        """R² for a regressor, and accuracy for a classifier."""
        from sklearn.metrics import accuracy_score, r2_score

        y, sample_weight = aligned(y, X, "y"), aligned(sample_weight, X, "sample_weight")
        metric = accuracy_score if self._is_classifier else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The one option that can still change: `n_jobs`."""
        return {"n_jobs": self.n_jobs}

    def set_params(self, **params: Any) -> Self:
        """Change `n_jobs`."""
        for name in params.keys() - {"n_jobs"}:
            raise unknown_name("option", name, ["n_jobs"])
        self.n_jobs = params.get("n_jobs", self.n_jobs)
        return self

    def get_metadata_routing(self) -> Any:
        """For scikit-learn's metadata routing: `score` takes weights, and `fit` needs none."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.fit.add_request(param="sample_weight", alias=False)
        request.score.add_request(param="sample_weight", alias=True)
        for method in (request.predict, request.predict_proba, request.decision_function):
            method.add_request(param="unknown", alias=True).add_request(param="strict", alias=True)
        return request

    def __sklearn_clone__(self) -> Self:
        """Fitted like this one, but with an `n_jobs` of its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            "classifier" if self._is_classifier else "regressor",
            TargetTags(required=True),
            classifier_tags=ClassifierTags() if self._is_classifier else None,
            regressor_tags=None if self._is_classifier else RegressorTags(),
            requires_fit=False,
            input_tags=InputTags(allow_nan=True),
        )

    @property
    def _is_classifier(self) -> bool:
        return hasattr(self, "classes_")


class _NoSuchMethod(InputError, AttributeError):
    """A refusal that `hasattr` understands too, by which scikit-learn picks a method."""


class _ForClassifiers:
    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, model: Any, owner: type) -> Any:
        if model is not None and not hasattr(model, "classes_"):
            name = self._method.__name__
            raise _NoSuchMethod(f"{name} is for classifiers, and this model is a regressor.")
        return self._method.__get__(model, owner)


def for_classifiers(method: Method) -> Method:
    """A method that a regressor does not have."""
    return cast(Method, _ForClassifiers(method))
