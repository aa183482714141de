"""The result of `evaluate`, with its advice, its figure and its page."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiddenwood_adapters.aliases import Model
from hiddenwood_adapters.figures import saved
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.page import Section, write_page
from hiddenwood_adapters.formatting import notebook_card
from hiddenwood_adapters.missing.evaluation.advice import (
    AT_RANDOM,
    AUTO,
    METHODS,
    OURS,
    OUTAGE,
    OWN,
    OWN_GAPS,
    CodeOptions,
    Comparison,
)
from hiddenwood_adapters.missing.evaluation.dataset import SHARES, TYPICAL_SHARE
from hiddenwood_adapters.missing.evaluation.plots import damage_figure, error_figure

# For each scenario, its heading and how it was scored.
_SCENARIOS = {
    OWN_GAPS: ("Values that are missing already", "Scored on the test rows that lack a value."),
    OUTAGE: (
        "A whole column is missing",
        "Scored without the column whose loss costs the most, as when its data feed is down.",
    ),
    AT_RANDOM: (
        "Values are missing at random",
        f"Scored with {SHARES[1]:.0%} to {SHARES[-1]:.0%} of the values removed, and averaged.",
    ),
}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What missing values cost a model, under each way of handling them. `evaluate` makes one.

    The tables have a column `gaps` for the scenario: "own gaps" are the values that the test rows
    lack already, an "outage" is a whole missing column, and "at random" is for removed values.

    Attributes
    ----------
    coverage : pandas.DataFrame
        For each `level`, how often `predict_interval` held the complete row's prediction.
    metric : str
        Such as "RMSE", "Poisson deviance", "pinball loss" or "log-loss". For a model with class
        weights it is "weighted log-loss".
    n_test : int
        The number of test rows.
    model
        The one that was scored: yours, your file's, a copy of yours, or the one that was trained.
    """

    metric: str
    n_test: int
    coverage: pd.DataFrame
    model: Model = field(repr=False)
    _errors: pd.DataFrame = field(repr=False)  # `table`, with the share or column of each scenario
    _damage: pd.DataFrame = field(repr=False)  # as `damage_figure` takes it
    _comparisons: list[Comparison] = field(repr=False)
    _code_options: CodeOptions = field(repr=False)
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
        """The errors with one column missing in every row: a row for each, the costliest first.

        "Expected, auto" averages over that column, and leaves other informative missing values to
        the model. So it shows the cost of losing that column alone.
        """
        wide = _wide(self._errors[self._errors.method.isin([OURS, AUTO, OWN])], "column", "method")
        wide = wide[[name for name in ("column", OURS, AUTO, OWN) if name in wide]]
        return wide.sort_values(AUTO, ascending=False, ignore_index=True)

    @property
    def comparison(self) -> pd.DataFrame:
        """For each scenario (`gaps`) and `method`: the error's `value`, and its `difference`.

        The difference is from the model's built-in handling of missing values, or from median
        imputation if it has none. Its `standard_error` is paired: it comes from the two methods'
        losses on the same rows.
        """
        return pd.DataFrame(
            [
                (each.gaps, method, each.error(method), *each.difference(method, each.reference))
                for each in self._comparisons
                for method in sorted(each.losses, key=each.error)
            ],
            columns=["gaps", "method", "value", "difference", "standard_error"],
        )

    @property
    def advice(self) -> pd.DataFrame:
        """For each scenario (`gaps`): the `method` to use, its `code`, and an outage's `column`."""
        return pd.DataFrame(
            [
                (each.gaps, each.column, each.choice, each.code(self._code_options))
                for each in self._comparisons
            ],
            columns=["gaps", "column", "method", "code"],
            dtype=object,
        )

    @property
    def recommendation(self) -> str:
        """`advice` in words, a line for each scenario. A change has its code indented below."""
        lines = []
        for each in self._comparisons:
            lines.append(each.sentence(self.metric))
            lines += [f"    {code}"] if (code := self._change(each)) else []
        return "\n".join(lines + [self._names] * any(map(self._change, self._comparisons)))

    @property
    def _names(self) -> str:
        """What the names in the advised code stand for."""
        options = self._code_options
        return (
            "In the code, X and y are the training rows and their targets, and rows are new ones."
            + " The weights are those of X." * options.has_weights
            + " The offsets are called offset and rows_offset." * options.has_offset
        )

    def _change(self, comparison: Comparison) -> str:
        """The advised line of code, or nothing if the advice is to change nothing."""
        return "" if comparison.choice == OWN else comparison.code(self._code_options)

    def plot(self, *, path: PathLike | None = None) -> Figure:
        """Draw the error against the share of values removed. With `path`, also save it."""
        comparison = self._comparisons[-1]
        methods = comparison.distinct()
        curves = self._at_random[self._at_random.method.isin(methods)]
        main = {_shown_as(each, methods) for each in (comparison.choice, comparison.reference)}
        return saved(
            error_figure(curves, self.metric, main, comparison.sentence(self.metric)), path
        )

    def save(self, path: PathLike) -> None:
        """Write one HTML page: the advice, and the tables and figures that support it."""
        # Where "Expected, auto" only repeats "Expected", it goes by that name throughout.
        errors = (self._errors.value[self._errors.method == name] for name in (OURS, AUTO))
        renamed = {AUTO: OURS} if np.array_equal(*errors) else {}
        scored = set(self._errors.method) - set(renamed)
        sections = [self._ranking(each, hidden=renamed) for each in self._comparisons]
        sections += [
            Section(
                "Error by the share of values removed",
                "Values were removed at random from the test rows, on top of any that they lack. "
                f"The table has each method's {self.metric}.",
                self.plot(),
                self._distinct_by_share.rename(columns=lambda name: name.removesuffix(" missing")),
            ),
            Section(
                "The cost of losing each column",
                "One column at a time was removed from every test row. The model was not trained "
                "again, and one that is trained without the column may lose less.",
                damage_figure(self._damage.replace({"method": renamed}), self.metric),
            ),
            Section(
                f"The {self.metric} without each column",
                table=self.by_column.drop(columns=OURS).rename(columns=renamed),
                folded=True,
                closed=True,
            ),
            Section(
                "Interval coverage",
                f"With {TYPICAL_SHARE:.0%} of the values removed, this is how often "
                "predict_interval held the model's prediction for the complete row.",
                table=self.coverage.map("{:.0%}".format),
            ),
            Section(
                "How this was measured",
                f"{self._about_model} The error is {self.metric} on {self.n_test:,} test rows, and "
                "lower is better. A change and its standard error compare two methods on the same "
                "rows. A method that is seldom best is advised only if it leads clearly, so the "
                f"advice is not always the first in its table. {self._names}",
                table=pd.DataFrame(
                    [(name, does) for name, (_, does) in METHODS.items() if name in scored],
                    columns=["method", "what it does"],
                ),
            ),
        ]
        verdicts = [each.sentence(self.metric) for each in self._comparisons]
        write_page(path, self._title, "\n".join(verdicts), sections)

    def _ranking(self, comparison: Comparison, hidden: Collection[str]) -> Section:
        """The page's section for one scenario. `hidden` are methods that the page never names."""
        heading, text = _SCENARIOS[comparison.gaps]
        methods, usual = comparison.distinct(), comparison.reference
        text += f" Changes are relative to {METHODS[usual][0]}."
        for method, alike in methods.items():
            if named := [each for each in alike if each not in hidden]:
                text += f" The row “{method}” also holds for “{'” and “'.join(named)}”."
        advised, reference = _shown_as(comparison.choice, methods), comparison.error(usual)
        changes = [
            "{:+.1%} ± {:.1%}".format(*np.divide(comparison.difference(method, usual), reference))
            if reference and method != _shown_as(usual, methods)
            else ""
            for method in methods
        ]
        table = {
            "method": [method + " (advised)" * (method == advised) for method in methods],
            self.metric: list(map(comparison.error, methods)),
            "change ± standard error": changes,
        }
        marked, code = list(methods).index(advised), self._change(comparison)
        return Section(heading, text, table=pd.DataFrame(table), code=code, marked=marked)

    @property
    def _distinct_by_share(self) -> pd.DataFrame:
        """`by_share`, without repeated rows, or a method that takes no missing values at all."""
        table = self.by_share.set_index("method").drop_duplicates().dropna(thresh=2)
        return table.reset_index()

    @property
    def _at_random(self) -> pd.DataFrame:
        return self._errors[self._errors.share.notna()]

    def __repr__(self) -> str:
        return f"<Evaluation on {self.n_test:,} test rows.\n{self.recommendation}>"

    def _repr_html_(self) -> str:
        facts = {}
        for number, each in enumerate(self._comparisons, 1):
            facts[f"advice {number}"] = each.sentence(self.metric)
            if code := self._change(each):
                facts[f"code {number}"] = code
        about = {"model": self._about_model, "test rows": self.n_test, "error": self.metric}
        return notebook_card(self._title, facts | about, self._distinct_by_share)


def _shown_as(method: str, distinct: dict[str, list[str]]) -> str:
    """The key of `Comparison.distinct` that stands for a method."""
    return next(first for first, alike in distinct.items() if method in (first, *alike))


def _wide(errors: pd.DataFrame, rows: str, columns: str) -> pd.DataFrame:
    wide = errors.pivot_table("value", rows, columns, sort=False)
    return wide.rename_axis(columns=None).reset_index()
