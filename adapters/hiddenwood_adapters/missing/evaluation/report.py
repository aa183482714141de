"""The result of `evaluate`, with its advice, its figure and its page."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiddenwood_adapters.aliases import Model
from hiddenwood_adapters.figures import saved, short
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
from hiddenwood_adapters.missing.evaluation.dataset import TYPICAL_SHARE
from hiddenwood_adapters.missing.evaluation.plots import damage_figure, error_figure

_HEADINGS = {
    OWN_GAPS: "The table's own gaps",
    OUTAGE: "An outage of the column that is missed most",
    AT_RANDOM: "Gaps at random",
}
_NAMES = "In the code, X and y are the training rows and their targets, and rows are new ones."


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What gaps cost a model, under each way of handling them. `evaluate` makes one.

    Attributes
    ----------
    coverage : pandas.DataFrame
        For each `level`, how often `predict_interval` held the whole row's prediction.
    metric : str
        Such as "RMSE", "Poisson deviance", "pinball loss" or "log-loss". For a model with class
        weights it is "weighted log-loss".
    n_test : int
        The test rows.
    model
        The one that was scored: yours, your file's, a copy of yours, or the one that was trained.
    """

    metric: str
    n_test: int
    coverage: pd.DataFrame
    model: Model = field(repr=False)
    _errors: pd.DataFrame = field(repr=False)  # `table`, with the share or column of each scenario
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
        """The errors with one column out: a row for each, the most missed first.

        "Expected, auto" takes that column as unknown, and leaves other gaps that mean something to
        the model. So it shows what losing the column costs, and nothing else.
        """
        wide = _wide(self._errors[self._errors.method.isin([OURS, AUTO, OWN])], "column", "method")
        wide = wide[[name for name in ("column", OURS, AUTO, OWN) if name in wide]]
        return wide.sort_values(AUTO, ascending=False, ignore_index=True)

    @property
    def comparison(self) -> pd.DataFrame:
        """By kind of `gaps` and `method`: the error's `value`, and its `difference`.

        That is from the model's own way with gaps, or from the median where it has none. Its
        `standard_error` is paired: it comes from the two methods' losses on the same rows.
        """
        return pd.DataFrame(
            [
                (each.gaps, method, each.error(method), *each.difference(method, each.usual))
                for each in self._comparisons
                for method in sorted(each.losses, key=each.error)
            ],
            columns=["gaps", "method", "value", "difference", "standard_error"],
        )

    @property
    def advice(self) -> pd.DataFrame:
        """By kind of `gaps`: the `column` of the outage, the `method` to use, and its `code`."""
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
        """`advice` in words, a line for each kind of gaps. A change has its code indented below."""
        lines = []
        for each in self._comparisons:
            lines.append(each.sentence(self.metric))
            lines += [f"    {code}"] if (code := self._change(each)) else []
        return "\n".join(lines + [self._names] * any(map(self._change, self._comparisons)))

    @property
    def _names(self) -> str:
        """What the names in the advised code stand for."""
        options = self._code_options
        weights = " The weights are those of X." * options.has_weights
        return (
            _NAMES
            + weights
            + " The offsets are called offset and rows_offset." * options.has_offset
        )

    def _change(self, comparison: Comparison) -> str:
        """The advised line of code, or nothing if the advice is to change nothing."""
        return "" if comparison.choice == OWN else comparison.code(self._code_options)

    def plot(self, *, path: PathLike | None = None) -> Figure:
        """Draw the error against the share of cells removed. With `path`, also save it."""
        curves = self._at_random.rename(columns={"value": "error"})
        shown = curves.method.isin(self._comparisons[-1].losses) & ~curves.method.isin(
            self._repeats
        )
        title = f"{short(self._title, 60)}\nwith cells removed at random"
        return saved(error_figure(curves[shown], self.metric, title), path)

    @property
    def _repeats(self) -> list[str]:
        """The methods to leave out of figures: "auto", if it only repeats expected prediction."""
        errors = (self._errors.value[self._errors.method == name] for name in (OURS, AUTO))
        return [AUTO] if np.array_equal(*errors) else []

    def save(self, path: PathLike) -> None:
        """Write one HTML page, with the figures and the tables."""
        whole = self._at_random.query("share == 0 and method == @AUTO").value.item()
        damage = self.by_column.drop(columns=self._repeats or OURS)
        scored = set(self._errors.method)
        sections = [
            Section(
                _HEADINGS[comparison.gaps],
                comparison.sentence(self.metric),
                table=self._ranking(comparison),
                code=self._change(comparison),
            )
            for comparison in self._comparisons
        ]
        sections += [
            Section(
                "Error against the share of cells removed",
                "Cells were removed at random from the test rows, beside any gaps of their own.",
                self.plot(),
                self.by_share,
            ),
            Section(
                "The damage from losing each column",
                "One column at a time is missing in every row. What expected prediction still "
                "loses, the other columns cannot make up for.",
                damage_figure(damage, self.metric, whole),
                damage,
            ),
            Section(
                "Interval coverage",
                f"With {TYPICAL_SHARE:.0%} of cells missing: how often predict_interval holds "
                "the model's prediction for the whole row.",
                table=self.coverage.map("{:.0%}".format),
            ),
            Section(
                "The methods",
                "A method that is seldom best is advised only if it is clearly better, so the "
                "advice is not always the first in its table.",
                table=pd.DataFrame(
                    [(name, does) for name, (_, does) in METHODS.items() if name in scored],
                    columns=["method", "what it does"],
                ),
            ),
        ]
        lead = (
            f"{self._about_model} The error is {self.metric} on {self.n_test:,} test rows. "
            "Changes are from the model's own way with gaps, or else from the median, "
            f"and their standard errors are paired. {self._names}"
        )
        write_page(path, self._title, lead, sections)

    def _ranking(self, comparison: Comparison) -> pd.DataFrame:
        """The page's table for one kind of gaps, with the differences in percent."""
        own = self.comparison[self.comparison.gaps == comparison.gaps]
        percent = 100 / (comparison.error(comparison.usual) or np.nan)
        return pd.DataFrame(
            {
                "method": own.method,
                self.metric: own.value,
                "change, %": (own.difference * percent).round(1),
                "± standard error": (own.standard_error * percent).round(1),
                "": np.where(own.method == comparison.choice, "← advised", ""),
            }
        )

    @property
    def _at_random(self) -> pd.DataFrame:
        return self._errors[self._errors.share.notna()]

    def __repr__(self) -> str:
        return f"<Evaluation on {self.n_test:,} test rows.\n{self.recommendation}>"

    def _repr_html_(self) -> str:
        facts = {
            each.gaps: f"{each.sentence(self.metric)} {self._change(each)}"
            for each in self._comparisons
        }
        about = {"model": self._about_model, "test rows": self.n_test, "error": self.metric}
        return notebook_card(self._title, facts | about, self.by_share)


def _wide(errors: pd.DataFrame, rows: str, columns: str) -> pd.DataFrame:
    wide = errors.pivot_table("value", rows, columns, sort=False)
    return wide.rename_axis(columns=None).reset_index()
