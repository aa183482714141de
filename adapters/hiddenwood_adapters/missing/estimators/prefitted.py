"""What makes a finished model a fitted estimator to scikit-learn, without importing that."""

from typing import Any, Self

from hiddenwood.errors import unknown_name
from hiddenwood_adapters.aliases import Table, Values


class Prefitted:
    """Acts as scikit-learn's `FrozenEstimator` does, without the slow import of its base class."""

    n_jobs: int | None
    _is_classifier: bool

    def fit(self, X: Table, y: Values | None = None, **ignored: Any) -> Self:
        """Do nothing, since the model is fitted already. This lets it end a `Pipeline`."""
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the one option that can still change: `n_jobs`."""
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
        for name in ("sample_weight", "offset"):
            request.score.add_request(param=name, alias=True)
        for method in (request.predict, request.predict_proba, request.decision_function):
            for name in ("offset", "unknown", "strict"):
                method.add_request(param=name, alias=True)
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
