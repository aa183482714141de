"""A user's own Bayesian network as the density of a table."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing, unknown_name, warn
from hiddenwood.graphs import upstream
from hiddenwood.missing.density.bins import Bins, Ragged
from hiddenwood.missing.density.network import BinnedNetwork
from hiddenwood.missing.density.variables import Variables
from hiddenwood_adapters.aliases import Network, TableOrFile
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.densities.base import DensityEstimator, TrainingMatrix
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame, loaded
from hiddenwood_adapters.networks.nodes import Node, Nodes, from_pgmpy
from hiddenwood_adapters.networks.unknown_rows import check_joint_is_known
from hiddenwood_adapters.randomness import generator


class NetworkDensity(DensityEstimator):
    """A discrete pgmpy network as the density of a model's inputs. It is never retrained.

    Nodes are matched to columns by name, and other nodes are summed out. In a numeric column,
    each state stands for the number that it spells. A column with other values is refused.

    Parameters
    ----------
    network : pgmpy.models.DiscreteBayesianNetwork
        Any discrete DAG on which exact inference is feasible.

    Examples
    --------
    >>> import io, hiddenwood as hw
    >>> network = hw.read_network(io.StringIO('''
    ...     variable rain { type discrete [2] { no, yes }; }
    ...     probability (rain) { table 0.8, 0.2; }'''))
    >>> np.exp(hw.NetworkDensity(network).score_samples({"rain": ["yes", None]})).round(3).tolist()
    [0.2, 1.0]
    """

    def __init__(self, network: Network) -> None:
        self.network = network

    def fit(self, X: TableOrFile, y: Any = None) -> Self:
        """Match the network to the table's columns. The network's probabilities do not change."""
        with loaded(X) as table:
            self.fitted_ = self._matched(Frame(table))
        return self

    def density_for(self, table: Any) -> TableDensity:
        """It needs no `fit`, since any table tells its columns.

        :meta private:
        """
        fitted = getattr(self, "fitted_", None) or self._matched(Frame(table))
        warn_of_ignored_nodes(self, fitted.columns.frame(table), fitted.columns)
        return fitted

    def _matched(self, frame: Frame) -> TableDensity:
        """Every row is checked, and not only a sample."""
        columns = self.with_own_categories(Columns.of(frame), frame)
        return self.fit_matrix(TrainingMatrix(columns, columns.read(frame)), generator(0))

    def with_own_categories(self, columns: Columns, frame: Frame) -> Columns:
        """Each column of text gets all its node's states as categories.

        :meta private:
        """
        nodes, categories = _nodes_by_text(self.network), []
        empty = [np.isnan(column).all() for column in columns.read(frame).T]
        for name, own, is_empty in zip(columns.names, columns.categories, empty, strict=True):
            if str(name) not in nodes:
                raise unknown_name("node for the column", name, nodes)
            states = nodes[str(name)].states
            has_text_states = np.isnan(list(map(_number, states))).any()
            if own is not None or (is_empty and has_text_states):
                shown = Labels(own or ())
                own = (*(own or ()), *(state for state in states if shown.code(state) < 0))
            categories.append(own)
        return replace(columns, categories=tuple(categories))

    def fit_matrix(self, matrix: TrainingMatrix, rng: np.random.Generator) -> TableDensity:
        """In place of training, each node's states are matched to its column's values.

        :meta private:
        """
        columns, values = matrix.columns, matrix.values
        nodes, names = _nodes_by_text(self.network), list(map(str, columns.names))
        held = {
            name: _held(name, nodes[name], columns, place, values)
            for place, name in enumerate(names)
        }
        parents = {name: node.parents for name, node in nodes.items()}
        # Only the columns' nodes and their ancestors matter. Those are the ancestors of a made-up
        # child of all the columns.
        child = "\0"
        causes = upstream({**parents, child: names}, child)[:-1]
        check_joint_is_known(nodes, causes)
        number = {name: place for place, name in enumerate(dict.fromkeys([*names, *causes]))}
        scopes, tables = [], []
        for name in number:
            scope = [*nodes[name].parents, name]
            table = nodes[name].table.reshape([len(nodes[each].states) for each in scope])
            for axis, each in enumerate(scope):
                if each in held:  # Bins go by value, whatever the order of the states.
                    table = table.take(np.argsort(held[each]), axis)
            scopes.append(np.array([number[each] for each in scope]))
            tables.append(table.ravel())
        bins = [Bins.of_categories(np.sort(own)) for own in held.values()]
        sizes = np.array([len(nodes[name].states) for name in number])
        packed = Ragged.of(scopes, np.int64)
        binned = BinnedNetwork(bins, sizes, packed.flat, packed.starts, np.concatenate(tables))
        return TableDensity(
            columns, Variables([[place] for place in range(len(bins))], bins), binned, ()
        )


def warn_of_ignored_nodes(density: DensityEstimator, frame: Frame, columns: Columns) -> None:
    """Warn if a table has a column for a node, and the density will not be given that column."""
    nodes = getattr(getattr(density, "network", None), "nodes", ())  # a loaded one has no network
    ignored = set(map(str, frame.names or ())) - set(map(str, columns.names))
    if named := sorted(ignored.intersection(map(str, nodes))):
        warn(f"The column {listing(named)} names a node, but is ignored: the node is summed out.")


def _nodes_by_text(network: Network) -> Nodes:
    return {
        str(name): replace(node, parents=list(map(str, node.parents)))
        for name, node in from_pgmpy(network).items()
    }


def _held(name: str, node: Node, columns: Columns, place: int, values: Floats) -> Floats:
    """What the columns' matrix holds for each of a node's states."""
    categories, column = columns.categories[place], values[:, place]
    if categories is None:
        held = np.array([_number(state) for state in node.states])
    else:
        held = Labels(categories).codes(list(node.states)).astype(np.float64)
    seen = np.unique(column[~np.isnan(column)])
    # A column of single precision holds the nearest number that it can.
    for state, value in enumerate(held):
        held[state] = next(iter(seen[seen.astype(np.float32) == np.float32(value)]), value)
    strays = np.setdiff1d(seen, held)
    if len(strays) or np.isnan(held).any() or len(set(held)) < len(held):
        raise InputError(
            f"The column {name!r} is continuous, or coded unlike its node: it holds "
            f"{listing(columns.decode(place, strays if len(strays) else seen), 4)}, but the "
            f"node's states are {listing(node.states)}."
        )
    return held


def _number(state: Any) -> float:
    """The number that a state spells, or NaN."""
    try:
        return float({"true": 1, "false": 0}.get(str(state).lower(), state))
    except ValueError:
        return np.nan
