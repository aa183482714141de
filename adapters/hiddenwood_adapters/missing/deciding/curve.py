"""`cost_curve`: what deciding would have cost on some whole rows, and its plot."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.errors import InputError, check_share
from hiddenwood.missing.decisions.rehearsal import Assessment, Outcome, Rehearsal
from hiddenwood.missing.selection import sample_rows
from hiddenwood_adapters.figures import PALETTE, headline, new_figure, saved, short, tidy
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.formatting import cell_text, notebook_card
from hiddenwood_adapters.frames import is_partitioned
from hiddenwood_adapters.missing.deciding.assessing import as_assessment, assess
from hiddenwood_adapters.missing.deciding.question import Question
from hiddenwood_adapters.missing.frames.frame import loaded
from hiddenwood_adapters.missing.frames.targets import ByRow, checked_offsets, split_named
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.unseen import read
from hiddenwood_adapters.progress import track

ADAPTIVE, FIXED = "decide", "best fixed order"


@dataclass(frozen=True, eq=False)
class CostCurve:
    """What `decide` costs at each confidence, and how often it agrees with the complete rows.

    `ExpectedModel.cost_curve` makes one.

    Attributes
    ----------
    table : pandas.DataFrame
        By `policy` ("decide" or "best fixed order") and `confidence`: the mean `cost` of a row, its
        `share` of the full cost, the `agreement` with the complete rows' decisions, and for each
        such decision d, the agreement on its rows as ``recall(d)``.
    orders : dict
        For each confidence, the keys of `costs` in the best fixed order.
    full_cost : float
        The cost of fetching everything.
    counts : dict
        How many of the complete rows get each decision.
    """

    table: pd.DataFrame
    orders: dict[float, list[Hashable]] = field(repr=False)
    full_cost: float
    counts: dict[Hashable, int]

    @property
    def summary(self) -> str:
        """The result in words, at the confidence nearest to the default of `decide`."""
        level = min(self.orders, key=lambda each: abs(each - 0.97))
        ours, fixed = self.table[self.table.confidence == level].fillna(0).itertuples()
        return (
            f"At a confidence of {level:g}, decide makes {ours.agreement:.1%} of the complete "
            f"rows' decisions for {ours.share:.0%} of the full cost. The best fixed order "
            f"makes {fixed.agreement:.1%} for {fixed.share:.0%}."
        )

    def plot(self, *, path: PathLike | None = None) -> Figure:
        """Draw the agreement against the cost, overall and for the rarest decision."""
        rarest = min(filter(self.counts.get, self.counts), key=self.counts.__getitem__)
        titles = {
            "agreement": f"All {sum(self.counts.values()):,} rows",
            f"recall({rarest})": f"The {self.counts[rarest]:,} rows decided as {short(rarest, 18)}",
        }
        figure, full_cost = new_figure(8.5, 4.8), cell_text(self.full_cost)
        panels = figure.subplots(1, 2, sharex=True)
        for axes, (measure, title) in zip(panels, titles.items(), strict=True):
            for policy, colour, shift in (ADAPTIVE, PALETTE[0], 6), (FIXED, PALETTE[1], -12):
                own = self.table[self.table.policy == policy]
                axes.plot(own.cost, own[measure], marker="o", color=colour, label=policy)
                for level, *point in own[["confidence", "cost", measure]].to_numpy():
                    style = {"color": colour, "fontsize": 8, "ha": "right" if shift > 0 else "left"}
                    axes.annotate(
                        f"{level:g}", point, (0, shift), textcoords="offset points", **style
                    )
            axes.set(title=title, xlabel=f"mean cost of a row (everything: {full_cost})")
            axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.margins(0.1)
            tidy(axes)
        panels[0].set_ylabel("agreement with the complete row")
        panels[0].legend(frameon=False, loc="lower right")
        headline(figure, self.summary, "Each point is labelled with its confidence.")
        return saved(figure, path)

    def __repr__(self) -> str:
        table = self.table.round(3).to_string(index=False)
        return f"<CostCurve. {self.summary}\n{table}>"

    def _repr_html_(self) -> str:
        facts = {
            "result": self.summary,
            "full cost": self.full_cost,
            "rows": sum(self.counts.values()),
        }
        return notebook_card("Cost and agreement", facts, self.table)


def sampled(
    predictor: Predictor, X: Any, offset: ByRow, most: int | None, rng: np.random.Generator
) -> tuple[Predictor, Floats]:
    """The matrix of up to `most` rows, and the predictor for their unseen values and offsets."""
    columns = predictor.columns
    if is_partitioned(X):
        from hiddenwood_adapters.missing.frames.partitions import Partitions

        partitions = Partitions(X)
        X = partitions.gather(sample_rows(partitions.n_rows, most, rng)).native
    with loaded(X, columns.states) as table:
        frame, (offset,) = split_named(columns.frame(table), columns.inputs, offset)
        rows = sample_rows(frame.n_rows, most, rng)
        predictor = predictor.with_offsets(checked_offsets(offset, frame)).for_rows(rows)
        return read(predictor, frame.take(rows))


def cost_curve(
    predictor: Predictor,
    values: Floats,
    question: Question,
    confidences: Sequence[float],
    progress: bool,
) -> CostCurve:
    """`values` are the whole rows of the matrix."""
    levels = sorted({check_share("A confidence", each) for each in np.ravel(confidences).tolist()})
    if not len(values) or not levels:
        raise InputError("cost_curve needs some rows, and at least one confidence.")

    def assessed(rows: Ints, fetched: Bools, confidence: float) -> Assessment:
        is_hidden = ~fetched @ question.reveals
        shown = np.where(is_hidden, np.nan, values[rows])
        predictor.mark_unknown(shown, is_hidden)
        spent = fetched @ question.reveals
        # Rows that look alike so far, as all do at the start, are assessed only once.
        own = predictor.for_rows(rows)
        offsets = np.zeros(len(rows)) if own.offsets is None else own.offsets
        looks = np.ascontiguousarray(np.column_stack([shown, spent, offsets])).view(np.uint64)
        _, firsts, alike = np.unique(looks, axis=0, return_index=True, return_inverse=True)
        found = assess(question, confidence, own.for_rows(firsts), shown[firsts], spent[firsts])
        return as_assessment(found[alike])

    rehearsal = Rehearsal(assessed, len(values), question.prices)
    everything = np.ones((len(values), len(question.keys)), dtype=bool)
    full = assessed(np.arange(len(values)), everything, 0).choice
    labels, full_cost = question.labels.tolist(), float(question.prices.sum())
    counts = np.bincount(full, minlength=len(labels))

    def line(policy: str, confidence: float, outcome: Outcome) -> dict[str, Any]:
        agrees = outcome.choice == full
        recalls = np.bincount(full, agrees, len(labels)) / np.where(counts, counts, np.nan)
        return {
            "policy": policy,
            "confidence": confidence,
            "cost": outcome.cost,
            "share": outcome.cost / (full_cost or np.nan),
            "agreement": agrees.mean(),
            **{f"recall({label})": each for label, each in zip(labels, recalls, strict=True)},
        }

    adaptive_lines, fixed_lines, orders = [], [], {}
    for confidence in track(levels, "Rehearsing", len(levels), shown=progress):
        adaptive = rehearsal.adaptive(confidence)
        fixed = rehearsal.best_order(adaptive.order, confidence)
        adaptive_lines.append(line(ADAPTIVE, confidence, adaptive))
        fixed_lines.append(line(FIXED, confidence, fixed))
        orders[confidence] = [question.keys[option] for option in fixed.order]
    table = pd.DataFrame(adaptive_lines + fixed_lines)
    return CostCurve(table, orders, full_cost, dict(zip(labels, counts.tolist(), strict=True)))
