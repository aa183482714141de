"""Strong, simple peers for tables of correlated columns. They share no code with our density.

Rows are (rows, columns) of numbers, with NaN for a gap. A category is its code.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import qmc

from hiddenwood.arrays import Floats

_EM_STEPS, _RIDGE, _DRAWS = 10, 1e-3, 64


@dataclass(frozen=True)
class Gaussian:
    mean: Floats
    covariance: Floats

    @classmethod
    def fitted(cls, rows: Floats) -> "Gaussian":
        """By EM, if the rows have gaps. A small ridge keeps copies of a column apart."""
        has_gaps, n_columns = np.isnan(rows).any(), rows.shape[1]
        known = np.ma.masked_invalid(rows)
        variances = known.var(axis=0).filled(0) + 1e-12
        gaussian = cls(known.mean(axis=0).filled(0), np.diag(variances))
        for _ in range(_EM_STEPS if has_gaps else 1):
            filled, spread = rows.copy(), np.zeros((n_columns, n_columns))
            for row in filled if has_gaps else ():
                gaps = np.isnan(row)
                row[gaps], covariance = gaussian.given(row)
                spread[np.ix_(gaps, gaps)] += covariance / len(rows)
            covariance = np.cov(filled.T, bias=True) + spread + _RIDGE * np.diag(variances)
            gaussian = cls(filled.mean(axis=0), covariance)
        return gaussian

    def given(self, row: Floats) -> tuple[Floats, Floats]:
        """The mean and the covariance of the row's gaps."""
        gaps, covariance = np.isnan(row), self.covariance
        across = covariance[np.ix_(~gaps, gaps)]
        slopes = np.linalg.solve(covariance[np.ix_(~gaps, ~gaps)], across)
        mean = self.mean[gaps] + (row - self.mean)[~gaps] @ slopes
        return mean, covariance[np.ix_(gaps, gaps)] - across.T @ slopes

    def means(self, rows: Floats) -> Floats:
        """(rows, 1, columns): one completion, with each gap at its conditional mean."""
        filled = rows.copy()
        for row in filled:
            row[np.isnan(row)] = self.given(row)[0]
        return filled[:, None]

    def draws(self, rows: Floats) -> Floats:
        """(rows, draws, columns): quasi-random completions."""
        normals = ndtri(qmc.Sobol(rows.shape[1], rng=0).random(_DRAWS))
        completed = np.repeat(rows[:, None], _DRAWS, axis=1)
        for row, own in zip(rows, completed, strict=True):
            mean, covariance = self.given(row)
            own[:, np.isnan(row)] = (
                mean + normals[:, : len(mean)] @ np.linalg.cholesky(covariance).T
            )
        return completed


@dataclass(frozen=True)
class GaussianCopula:
    """A Gaussian on the normal scores of each column's ranks."""

    columns: list[Floats]  # each one's sorted values
    gaussian: Gaussian

    @classmethod
    def fitted(cls, rows: Floats) -> "GaussianCopula":
        columns = [np.sort(own[~np.isnan(own)]) for own in rows.T]
        columns = [own if len(own) else np.zeros(1) for own in columns]
        return cls(columns, Gaussian.fitted(_scores(rows, columns)))

    def draws(self, rows: Floats) -> Floats:
        """(rows, draws, columns), whose drawn values are training values."""
        shares = ndtr(self.gaussian.draws(_scores(rows, self.columns)))
        drawn = [
            values[np.minimum(shares[..., place] * len(values), len(values) - 1).astype(int)]
            for place, values in enumerate(self.columns)
        ]
        return np.where(np.isnan(rows)[:, None], np.stack(drawn, axis=2), rows[:, None])


def _scores(rows: Floats, columns: list[Floats]) -> Floats:
    """Equal values share the middle of their ranks."""
    shares = [
        (values.searchsorted(own) + values.searchsorted(own, "right") + 1) / (2 * len(values) + 2)
        for own, values in zip(rows.T, columns, strict=True)
    ]
    return np.where(np.isnan(rows), np.nan, ndtri(np.column_stack(shares)))
