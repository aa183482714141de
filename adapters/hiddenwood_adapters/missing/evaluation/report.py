"""The result of `evaluate`, with its advice, its figure and its page."""

from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

from hiddenwood_adapters.figures import saved, short
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.page import Section, write_page
from hiddenwood_adapters.formatting import notebook_card
from hiddenwood_adapters.missing.plots import damage_figure, error_figure

OURS, OWN = "Expected", "Default branches"
TYPICAL_SHARE = 0.3  # of cells missing, at which the intervals are tried


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What gaps cost a model, under each way of handling them. `evaluate` makes one.

    Attributes
    ----------
    coverage : pandas.DataFrame
        For each `level`, how often `predict_interval` held the whole row's prediction.
    metric : {"RMSE", "log-loss"}
    n_test : int
        The test rows.
    """

    metric: str
    n_test: int
    coverage: pd.DataFrame
    _errors: pd.DataFrame = field(repr=False)  # `table`, with the share or column of each scenario
    _title: str = field(repr=False)
    _about_model: str = field(repr=False)

    @property
    def table(self) -> pd.DataFrame:
        """By `scenario` and `method`: the `metric`, its `value`, and its `standard_error`."""
        return self._errors[["scenario", "method", "metric", "value", "standard_error"]]

    @property
    def by_share(self) -> pd.DataFrame:
        """The errors with cells removed at random: a row for each method."""
        return _wide(self._at_random, "method", "scenario")

    @property
    def by_column(self) -> pd.DataFrame:
        """The errors with one column out: a row for each, the most missed first."""
        wide = _wide(self._errors[self._errors.share.isna()], "column", "method")
        return wide.sort_values(OURS, ascending=False, ignore_index=True)

    @property
    def recommendation(self) -> str:
        """The method to use, in a sentence."""
        means = self._errors[self._errors.share > 0].groupby("method").value.mean()
        best, ours, metric = means.idxmin(), means[OURS], self.metric
        if OWN in means and means[OWN] <= means[best] * 1.01:
            return (
                f"Keep the model's default branches: nothing else lowers the {metric} by even 1%."
            )
        if ours <= means[best] * 1.02:
            name, rivals = "expected prediction", []
        else:
            name, rivals = f"{best} here", [(ours, "expected prediction")]
        usual = (
            (means[OWN], "the model's default branches")
            if OWN in means
            else (means["Median"], "the median")
        )
        chosen = means[best] if rivals else ours
        gains = [_gain(chosen, error, than) for error, than in (usual, *rivals)]
        return f"Use {name}: over the shares tried, its {metric} is {', and '.join(gains)}."

    def plot(self, *, path: PathLike | None = None) -> Figure:
        """Draw the error against the share of cells missing. With `path`, also save it."""
        curves = self._at_random.rename(columns={"value": "error"})
        return saved(error_figure(curves, self.metric, short(self._title, 80)), path)

    def save(self, path: PathLike) -> None:
        """Write one HTML page, with the figures and the tables."""
        whole = self._at_random.query("share == 0 and method == @OURS").value.item()
        sections = [
            Section(
                "Error against the share of cells missing",
                f"{self._about_model} Cells were removed at random from {self.n_test:,} test "
                f"rows, beside any gaps of their own. The error is {self.metric}; lower is better.",
                self.plot(),
                self.by_share,
            ),
            Section(
                "The damage from losing each column",
                "One column at a time is missing in every row. What expected prediction still "
                "loses, the other columns cannot make up for.",
                damage_figure(self.by_column, self.metric, whole),
                self.by_column,
            ),
            Section(
                "Interval coverage",
                f"With {TYPICAL_SHARE:.0%} of cells missing: how often predict_interval holds "
                "the model's prediction for the whole row.",
                table=self.coverage.map("{:.0%}".format),
            ),
        ]
        write_page(path, self._title, self.recommendation, sections)

    @property
    def _at_random(self) -> pd.DataFrame:
        return self._errors[self._errors.share.notna()]

    def __repr__(self) -> str:
        return f"<Evaluation on {self.n_test:,} test rows. {self.recommendation}>"

    def _repr_html_(self) -> str:
        facts = {"advice": self.recommendation, "model": self._about_model}
        return notebook_card(
            self._title, facts | {"test rows": self.n_test, "error": self.metric}, self.by_share
        )


def _wide(errors: pd.DataFrame, rows: str, columns: str) -> pd.DataFrame:
    wide = errors.pivot_table("value", rows, columns, sort=False)
    return wide.rename_axis(columns=None).reset_index()


def _gain(error: float, other: float, name: str) -> str:
    change = error / other - 1 if other else 0.0
    return f"{abs(change):.0%} {'lower' if change <= 0 else 'higher'} than with {name}"
