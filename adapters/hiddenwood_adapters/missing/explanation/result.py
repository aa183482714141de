"""The result of `explain`: its arrays, its table, its figures, and its form in shap."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.tables.writing import write_table
from hiddenwood_adapters.formatting import notebook_card
from hiddenwood_adapters.labels import Labels, unused_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Conditional Shapley values of some rows. `ExpectedModel.explain` makes one.

    A row's base value, its values and its adjustment add up to its prediction.

    Attributes
    ----------
    values : ndarray
        (rows, columns), or (rows, columns, classes), with the columns of `data`. A missing value
        gets 0, unless its absence is informative to the model.
    base_values : ndarray
        (rows,), or (rows, classes): the expected prediction when nothing is known.
    standard_errors : ndarray
        The sampling errors of `values`, or 0 if nothing was sampled. They leave out any error
        of the density.
    adjustments : ndarray
        Shaped as `base_values`: what `adapt` or a model's quantile adds to the mean over a row's
        missing values, and else 0.
    data : pandas.DataFrame
        The rows as the model read them, with its columns in its order.
    classes : ndarray or None
    """

    values: Floats
    base_values: Floats
    standard_errors: Floats
    adjustments: Floats
    data: pd.DataFrame
    classes: Any
    _others: pd.DataFrame = field(repr=False)  # the table's columns that the model does not read

    def importance(self) -> pd.Series:
        """Return each column's mean absolute Shapley value, largest first.

        With several outputs, these are summed. A missing value that is averaged over counts as 0.
        """
        sizes = np.abs(self._by_output(self.values)[..., self._shown]).sum(axis=2)
        means = pd.Series(sizes.sum(axis=0) / max(len(sizes), 1), self.data.columns)
        return means.rename("importance").sort_values(ascending=False, kind="stable")

    def plot(
        self, *, row: int | None = None, output: Any = None, path: PathLike | None = None
    ) -> "Figure":
        """Draw the Shapley values of all rows as a beeswarm, or those of one row as a waterfall.

        Parameters
        ----------
        row : int, optional
            The position of the row to draw, from 0.
        output : class, or the position of an output, optional
            By default, the second of two classes. With more classes, a waterfall shows the row's
            likeliest, and the summary is a bar chart of `importance`.
        path : path, optional
            Also save the figure, as PNG, SVG or PDF.
        """
        from hiddenwood_adapters.figures import saved
        from hiddenwood_adapters.missing.explanation import plots

        values, n_rows = self._by_output(self.values), len(self.values)
        if not n_rows:
            raise InputError("There are no rows to plot.")
        if row is not None and not (isinstance(row, int | np.integer) and -n_rows <= row < n_rows):
            raise InputError(f"row must be a position from 0 to {n_rows - 1}; got {row!r}.")
        read = ~self.data.columns.isin(self._others.columns)
        values, data = values[:, read], self.data.loc[:, read]
        shown = self._shown if output is None else [self._place_of(output)]
        if row is None and len(shown) > 1:
            return saved(plots.importance_figure(values, data), path)
        if row is None:
            name = self._output_names[shown[0]]
            return saved(plots.summary_figure(values[..., shown[0]], data, name), path)
        place = shown[0 if self.classes is None else self._predictions[row, shown].argmax()]
        figure = plots.row_figure(
            values[row, :, place],
            self._by_output(self.standard_errors)[row, read, place],
            self._bases[row, place],
            self._adjustments[row, place],
            data.iloc[row],
            self._output_names[place],
        )
        return saved(figure, path)

    def to_frame(self) -> pd.DataFrame:
        """Return a table of the predictions, base values and Shapley values, a row for each row.

        It starts with the columns that the model does not read, such as ids. Adjustments and
        standard errors are included unless all are 0. Of two classes, it shows the second.
        """
        added = []
        by_column = {"": self._by_output(self.values)}
        if self.standard_errors.any():
            by_column[" standard error"] = self._by_output(self.standard_errors)
        for place in self._shown:
            output = self._output_names[place]
            suffix = f": {output}" if len(self._shown) > 1 else ""
            added.append((output, self._predictions[:, place]))
            added.append((f"base value{suffix}", self._bases[:, place]))
            if self.adjustments.any():
                added.append((f"adjustment{suffix}", self._adjustments[:, place]))
            for label, array in by_column.items():
                added += [
                    (f"{name}{label}{suffix}", array[:, column, place])
                    for column, name in enumerate(self.data)
                    if name not in self._others
                ]
        table = {name: column.array for name, column in self._others.items()}
        for name, column in added:
            table[unused_name(name, table)] = column
        return pd.DataFrame(table, self.data.index)

    def save(self, path: PathLike) -> None:
        """Write `to_frame` as a table file, as `write_table` does."""
        write_table(self.to_frame(), path)

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for that library's plots. It needs the `shap` extra.

        Its base values include the adjustments.
        """
        has_outputs = self.values.ndim == 3
        outputs = self._output_names if self.classes is None else list(map(str, self.classes))
        return require("shap").Explanation(
            self.values,
            self.base_values + self.adjustments,
            self.data.to_numpy(),
            feature_names=list(map(str, self.data)),
            output_names=outputs if has_outputs else None,
            error_std=self.standard_errors,
        )

    def __repr__(self) -> str:
        return f"<Explanation: {len(self.data)} row(s), {self.data.shape[1]} column(s)>"

    def _repr_html_(self) -> str:
        importance = self.importance()
        absent = self.data.columns[self.data.isna().all()].drop(self._others.columns, "ignore")
        absent = absent[importance[absent] == 0]
        facts = {
            "explains": [self._output_names[place] for place in self._shown],
            "rows": len(self.data),
            "missing in every row": absent.tolist(),
            "largest standard error": float(f"{self.standard_errors.max(initial=0):.2g}"),
        }
        table = importance.drop(absent)[:20].rename_axis("column").reset_index()
        return notebook_card("Mean absolute Shapley values", facts, table)

    def _by_output(self, array: Floats) -> Floats:
        """(rows, columns, outputs), even for a model with one output."""
        return array if array.ndim == 3 else array[..., None]

    @property
    def _bases(self) -> Floats:
        """(rows, outputs), as are the next two."""
        return self.base_values if self.base_values.ndim == 2 else self.base_values[:, None]

    @property
    def _adjustments(self) -> Floats:
        return self.adjustments.reshape(self._bases.shape)

    @property
    def _predictions(self) -> Floats:
        return np.asarray(
            self._bases + self._adjustments + self._by_output(self.values).sum(axis=1)
        )

    @property
    def _output_names(self) -> list[str]:
        if self.classes is not None:
            return [f"P({each})" for each in self.classes]
        n_outputs = self._bases.shape[1]
        return [f"prediction {i}" for i in range(n_outputs)] if n_outputs > 1 else ["prediction"]

    @property
    def _shown(self) -> list[int]:
        """The outputs to show by default. The first of two classes only mirrors the second."""
        is_binary = self.classes is not None and len(self.classes) == 2
        return [1] if is_binary else list(range(self._bases.shape[1]))

    def _place_of(self, output: Any) -> int:
        known = list(range(self._bases.shape[1])) if self.classes is None else self.classes.tolist()
        if (place := Labels(known).code(output)) < 0:
            raise unknown_name("output" if self.classes is None else "class", output, known)
        return place


def joined(parts: Sequence[Explanation]) -> Explanation:
    """The rows of several, in turn."""
    fields = {name: [vars(each)[name] for each in parts] for name in vars(parts[0])}
    classes = fields.pop("classes")[0]
    stacked = {
        name: pd.concat(own) if isinstance(own[0], pd.DataFrame) else np.concatenate(own)
        for name, own in fields.items()
    }
    return Explanation(classes=classes, **stacked)
