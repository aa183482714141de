"""Names for the kinds of argument that the public API takes."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    from pandas import DataFrame as DataFrame
    from pgmpy.models import DiscreteBayesianNetwork
else:  # Both are slow to import, and only type checkers need them.
    DataFrame = DiscreteBayesianNetwork = Any


class Shaped(Protocol):
    """An array, or a table or column of pandas, polars, Arrow or Dask."""

    @property
    def shape(self) -> Any: ...


class TableSource(Protocol):
    """What a `TableFile` looks like. Importing the class itself would import pandas."""

    def read(self) -> DataFrame: ...


# A table in memory may also be a dict of columns, or a list of rows.
Table: TypeAlias = Shaped | Mapping[Any, Any] | Sequence[Any]
TableOrFile: TypeAlias = Table | TableSource | os.PathLike[str]
Settings: TypeAlias = TableOrFile  # a table with a column of states for each input
Values: TypeAlias = Shaped | Sequence[Any]  # a label, an outcome or a weight for each row
Oracle: TypeAlias = Callable[[DataFrame], Values]  # a function that answers each setting
Network: TypeAlias = DiscreteBayesianNetwork
Model: TypeAlias = Any  # a trained model of any library, since these share no base class
