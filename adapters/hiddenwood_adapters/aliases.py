"""Names for the kinds of argument that the public API takes."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    from pandas import DataFrame
    from pgmpy.models import DiscreteBayesianNetwork
else:  # They are slow to import.
    DataFrame = DiscreteBayesianNetwork = Any


class Shaped(Protocol):
    """An array, or a table or column of pandas, polars, Arrow or Dask."""

    @property
    def shape(self) -> Any: ...


class TableSource(Protocol):
    """A `TableFile`."""

    def read(self) -> DataFrame: ...


Table: TypeAlias = Shaped | Mapping[Any, Any] | Sequence[Any]  # or columns by name, or rows
TableOrFile: TypeAlias = Table | TableSource | os.PathLike[str]
Settings: TypeAlias = TableOrFile  # with a column of states for each input
Values: TypeAlias = Shaped | Sequence[Any]  # a label, outcome or weight for each row
Oracle: TypeAlias = Callable[[DataFrame], Values]  # answers each setting
Network: TypeAlias = DiscreteBayesianNetwork
Model: TypeAlias = Any  # of any library, and they share no base class
