"""Slow, plain versions of what the toolkit computes, and small inputs to compare them on."""

from itertools import chain, product
from pathlib import Path

import numpy as np
import pandas as pd
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from scipy.special import comb

from hiddenwood.missing.density.gaussians import Gaussians

FIXTURES = Path(__file__).parent / "fixtures"


def network_of(parents, states, rng, concentration=1.0):
    """A pgmpy network with random tables, built through pgmpy's own interface."""
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(list(states))
    network.add_edges_from((p, node) for node, own in parents.items() for p in own)
    for node, names in states.items():
        own = list(parents.get(node, []))
        counts = [len(states[parent]) for parent in own]
        table = rng.dirichlet(np.full(len(names), concentration), int(np.prod(counts))).T
        named = {each: list(states[each]) for each in (node, *own)}
        network.add_cpds(TabularCPD(node, len(names), table, own or None, counts or None, named))
    return network


def random_dag(n_nodes, rng):
    names = [f"n{index}" for index in range(n_nodes)]
    parents = {
        name: [str(p) for p in rng.permutation(names[:index])[: rng.integers(1, 4)]]
        for index, name in enumerate(names)
        if index == n_nodes - 1 or rng.random() < 0.75
    }
    states = {name: [f"s{s}" for s in rng.permutation(rng.integers(2, 4))] for name in names}
    return network_of(parents, states, rng)


def pgmpy_do(network, target, settings):
    """P(target | do(setting)) for each row, by pgmpy's `do` and variable elimination."""
    inference = VariableElimination(network.do(list(settings.columns)))
    return np.array(
        [
            inference.query([target], evidence=row, show_progress=False).values
            for row in settings.to_dict("records")
        ]
    )


def enumerated(predict, density, train, rows):
    """Each row's mean and variance of `predict`, over every way to fill its gaps."""
    values = {name: train[name].dropna().unique() for name in train}
    ways = [
        list(product(*(values[name] if pd.isna(cell) else [cell] for name, cell in row.items())))
        for row in rows.to_dict("records")
    ]
    filled = pd.DataFrame(chain(*ways), columns=train.columns).astype(train.dtypes)
    ends, means, variances = np.cumsum([*map(len, ways)])[:-1], [], []
    chances, predicted = np.exp(density.score_samples(filled)), np.asarray(predict(filled))
    for weights, outputs in zip(np.split(chances, ends), np.split(predicted, ends), strict=True):
        means.append(np.average(outputs, axis=0, weights=weights))
        variances.append(np.average((outputs - means[-1]) ** 2, axis=0, weights=weights))
    return np.array(means), np.array(variances)


def shapley_values(worth, n_players):
    """By their definition. `worth` takes every coalition at once, as rows of truth values."""
    numbers = np.arange(2**n_players)
    members = (numbers[:, None] >> np.arange(n_players)) & 1 == 1
    worths, sizes, values = np.asarray(worth(members)), members.sum(axis=1), []
    for player in range(n_players):
        without = numbers[~members[:, player]]
        weights = 1 / (n_players * comb(n_players - 1, sizes[without]))
        values.append(weights @ (worths[without + 2**player] - worths[without]))
    return np.array(values)


def discrete_table(n_rows=400, seed=0):
    """Dependent columns with few values, so that gaps can be enumerated, and a target."""
    rng = np.random.default_rng(seed)
    a = rng.integers(5, size=n_rows)
    X = pd.DataFrame(
        {
            "a": a * 0.1,
            "b": (a + rng.integers(3, size=n_rows)) // 2 - 1.0,
            "c": rng.choice([1.0, 2.5, 40.0], n_rows),
            "d": (rng.random(n_rows) < 0.2 + 0.15 * a) * 1.0,
        }
    )
    return X, (8 * X.a * X.d + X.b + np.log(X.c) + rng.normal(0, 0.3, n_rows)).to_numpy()


def mixed_table(n_rows=600, seed=0):
    """Continuous and text columns, and a target."""
    rng = np.random.default_rng(seed)
    size = rng.lognormal(size=n_rows)
    kind = np.array(["oak", "ash", "élm", "yew"])[(size > 1) * 2 + rng.integers(2, size=n_rows)]
    X = pd.DataFrame({"size": size, "age": size * 3 + rng.normal(size=n_rows), "kind": kind})
    y = np.log(size) + X.age / 3 + 3 * X.kind.isin(["ash", "yew"]) + rng.normal(0, 0.3, n_rows)
    return X, y.to_numpy()


def with_gaps(X, share, seed=0):
    return X.mask(np.random.default_rng(seed).random(X.shape) < share)


def crossed(values=(1.0, 2.0, 3.0)):
    """Independent, uniform columns. y is ten times the place of a's value, plus 1 where b is 2."""
    a, b = np.arange(100 * len(values)) // 2 % len(values), np.arange(100 * len(values)) % 2
    return pd.DataFrame({"a": [values[place] for place in a], "b": b + 1.0}), 10.0 * a + b


def normal_table(n_rows, columns="ab", seed=0):
    values = np.random.default_rng(seed).normal(size=(n_rows, len(columns)))
    return pd.DataFrame(values, columns=list(columns))


def random_gaussians(seed, n_components, n_columns):
    """A mixture, and rows for it with from none to all of their values missing."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n_components, n_columns, n_columns + 2)) / 2
    weights, means = rng.dirichlet(np.ones(n_components)), rng.normal(size=factors.shape[:2])
    gaps = rng.random((6, n_columns)) < np.linspace(0, 1, 6)[:, None]
    rows = np.where(gaps, np.nan, rng.normal(size=gaps.shape))
    return Gaussians(weights, means, factors @ factors.mT + 0.1 * np.eye(n_columns)), rows
