"""What gaps cost one model on one table, and which way of handling them costs least."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import hiddenwood as hw
from hiddenwood.errors import InputError
from hiddenwood_adapters.cli.progress import track
from hiddenwood_adapters.files.page import Section, write_page
from hiddenwood_adapters.missing.forests.importers import import_any
from hiddenwood_experiments.missing.data import Dataset, at_random, outage
from hiddenwood_experiments.missing.figures import damage_figure, error_figure
from hiddenwood_experiments.missing.methods import METHODS, Trained, coverage

COMPARED = ("Expected", "Default branches", "Median", "kNN", "Iterative, linear", "Hot-deck")
SHARES = (0.1, 0.3, 0.5, 0.7)
_LEVELS = (0.5, 0.8, 0.9, 0.95)
_TYPICAL_SHARE = 0.3


@dataclass(frozen=True)
class Evaluation:
    metric: str
    n_test: int
    whole: float  # the error with no cells removed
    errors: pd.DataFrame  # share, method, error
    damage: pd.DataFrame  # column, and the error without it by two methods
    coverage: pd.DataFrame

    @property
    def by_method(self) -> pd.DataFrame:
        table = self.errors.pivot_table("error", "method", "share", sort=False)
        return (
            table.rename(columns=lambda share: f"{share:.0%} missing")
            .rename_axis(columns=None)
            .reset_index()
        )

    @property
    def recommendation(self) -> str:
        means = self.errors[self.errors.share > 0].groupby("method").error.mean()
        best, usual, ours = means.idxmin(), means["Default branches"], means["Expected"]
        if usual <= means[best] * 1.01:
            return (
                "Keep the model's default branches: nothing else lowers the "
                f"{self.metric} by even 1%."
            )
        if ours <= means[best] * 1.02:
            return (
                f"Use expected prediction: over the shares tried, its {self.metric} is "
                f"{1 - ours / usual:.0%} lower than with the model's default branches."
            )
        return (
            f"Use {best} here: over the shares tried, its {self.metric} is "
            f"{1 - means[best] / usual:.0%} lower than with default branches, and "
            f"{1 - means[best] / ours:.0%} lower than with expected prediction."
        )


def evaluate(
    table: pd.DataFrame,
    target: str,
    model: Any = None,
    *,
    classify: bool | None = None,
    seed: int = 0,
) -> Evaluation:
    """Without a model, scikit-learn's histogram gradient boosting is trained."""
    if model is not None:
        classes = import_any(model).imported.classes
        classify = classes is not None
    rng, data = np.random.default_rng(seed), Dataset.of(table, target, classify=classify)
    train, test = data.split(rng)
    trained = Trained(train, lambda own: _boosting(own, seed), seed)
    if model is not None:
        if classes is not None and len(classes) != len(data.classes or ()):
            raise InputError(
                f"The model has {len(classes)} classes, but {target!r} has "
                f"{len(data.classes or ())}."
            )
        expected = hw.expect(model, train.X, random_state=seed)
        used = list(expected.feature_names_in_)
        train, test = (replace(part, X=part.X[used]) for part in (train, test))
        trained = Trained(train, lambda _: model, seed)
        # Keeping every default branch gives the model's own answers, through one interface.
        trained.model = hw.expect(model, train.X, density=expected.density_, keep_default=used)
        trained.expected = expected

    masked = {share: at_random(share)(test.X, rng) for share in (0.0, *SHARES)}
    cells = [(share, method) for share in masked for method in COMPARED]
    errors = [
        (s, m, test.error(METHODS[m](trained, masked[s])))
        for s, m in track(cells, "evaluate", len(cells))
    ]
    damage = pd.DataFrame(
        [
            (
                name,
                *(test.error(METHODS[m](trained, outage(name)(test.X, rng))) for m in COMPARED[:2]),
            )
            for name in test.X
        ],
        columns=["column", *COMPARED[:2]],
    )
    covered = [
        (level, coverage(trained, test.X, masked[_TYPICAL_SHARE], level)) for level in _LEVELS
    ]
    return Evaluation(
        test.metric,
        len(test.y),
        test.error(trained.predict(test.X)),
        pd.DataFrame(errors, columns=["share", "method", "error"]),
        damage.sort_values("Expected", ascending=False),
        pd.DataFrame(covered, columns=["level", "coverage"]),
    )


def write_report(result: Evaluation, path: Path, title: str, about_model: str) -> None:
    sections = [
        Section(
            "Error against the share of cells missing",
            f"{about_model} Cells were removed at random from {result.n_test:,} test rows. "
            f"The error is {result.metric}; lower is better.",
            error_figure(result.errors, result.metric),
            result.by_method,
        ),
        Section(
            "The damage from losing each column",
            "One column at a time is missing in every row. What expected prediction still "
            "loses, the other columns cannot make up for.",
            damage_figure(result.damage, result.metric, result.whole),
            result.damage,
        ),
        Section(
            "Interval coverage",
            f"With {_TYPICAL_SHARE:.0%} of cells missing: how often predict_interval holds "
            "the model's prediction for the whole row.",
            table=result.coverage.map("{:.0%}".format),
        ),
    ]
    write_page(path, title, result.recommendation, sections)


def _boosting(data: Dataset, seed: int) -> Any:
    kind = HistGradientBoostingRegressor if data.classes is None else HistGradientBoostingClassifier
    return kind(max_depth=6, early_stopping=False, random_state=seed)
