"""One method's error over its peers'."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def error_ratios(cases: pd.DataFrame, ours: str, peers: Sequence[str]) -> pd.DataFrame:
    """`cases` has a row for each case and a column for each method."""
    return cases[list(peers)].rdiv(cases[ours], axis=0)


def ratio_table(cases: pd.DataFrame, ours: str, peers: Sequence[str]) -> pd.DataFrame:
    ratios = error_ratios(cases, ours, peers)
    return pd.DataFrame(
        {
            "peer": peers,
            "geometric mean": np.exp(np.log(ratios).mean()).to_numpy(),
            "cases won": [f"{won} of {len(ratios)}" for won in (ratios < 1).sum()],
            "worst": ratios.max().to_numpy(),
        }
    )
