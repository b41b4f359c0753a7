"""The public conversions. Each imports its machinery when called, to keep `import packed` quick."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from packed._core import Pool, Table, TypeInfo
from packed._schema.paths import column_paths, within_arrays

if TYPE_CHECKING:
    import os

    from numpy.typing import DTypeLike, NDArray

_P = ParamSpec("_P")
_R = TypeVar("_R")


def unpinning(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Keeps a traceback from holding exports, which would stop the container from growing."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            _clear_frames(error)
            raise

    return call


def _clear_frames(error: BaseException | None) -> None:
    """Those of an error, and of the ones that it has replaced within this package."""
    import traceback

    while error is not None and (trace := error.__traceback__) is not None:
        if not str(trace.tb_frame.f_globals.get("__name__")).startswith("packed."):
            return
        traceback.clear_frames(trace)
        error = error.__context__


@functools.cache
def _columns() -> Any:
    """Imports `numpy_columns` once. An import in each call would take a third of its time."""
    from packed._formats import numpy_columns as columns

    return columns


class Conversions:
    __slots__ = ()

    _info: TypeInfo

    @unpinning
    def _column(self, path: str) -> NDArray[Any]:
        return _columns().read_column(self, path)  # type: ignore[no-any-return]

    @unpinning
    def _store_column(self, path: str, values: object) -> None:
        _columns().store_column(self, path, values)

    def _ipython_key_completions_(self) -> list[str]:
        from packed._columns.pep3118 import VALUE

        info = within_arrays(self._info)
        return list(column_paths(info)) if info.is_record else [VALUE]

    @classmethod
    def from_columns(cls, columns: Any, /, *, rename: Mapping[str, str] | None = None) -> Self:
        """Copies a dict of columns or a DataFrame, keyed by dotted path."""
        if rename is None and (made := _columns().from_plain_columns(cls, columns)) is not None:
            return made  # type: ignore[no-any-return]
        from packed._columns.importing import from_table
        from packed._formats.sources import table_of

        return from_table(cls, table_of(columns), rename)

    @classmethod
    def from_numpy(cls, array: NDArray[Any], /, *, rename: Mapping[str, str] | None = None) -> Self:
        """Copies a structured array by field name, or a plain array of plain elements."""
        if rename is None and (made := _columns().from_plain_rows(cls, array)) is not None:
            return made  # type: ignore[no-any-return]
        from packed._columns.importing import from_table
        from packed._formats.sources import numpy_table

        return from_table(cls, numpy_table(array), rename)

    @classmethod
    def from_arrow(cls, source: Any, /, *, rename: Mapping[str, str] | None = None) -> Self:
        """Copies, by field name, anything that offers the Arrow PyCapsule interface."""
        from packed._columns.importing import from_table
        from packed._formats.sources import arrow_source

        return from_table(cls, arrow_source(source), rename)

    @unpinning
    def to_arrow(self, *, copy: bool = True) -> Any:
        """A `pyarrow.Table`. With `copy=False` it shares a pile's number columns."""
        from packed._formats.arrow.arrays import to_table

        return to_table(self, copy)

    @unpinning
    def to_pandas(self) -> Any:
        """A copy as a `pandas.DataFrame`, with dotted column names."""
        from packed._formats.pandas_frames import to_frame

        return to_frame(self)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    @unpinning
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        from packed._formats.numpy_columns import as_array

        return as_array(self, dtype, copy)


def is_series(source: object) -> bool:
    """Whether it is a Series of pandas or Polars. Iterating over one can round its values."""
    modules = map(sys.modules.get, ("pandas", "polars"))
    return any(isinstance(source, getattr(module, "Series", ())) for module in modules)


@unpinning
def save(
    path: str | os.PathLike[str],
    container: Conversions | Table[Any] | Pool[Any] | Iterable[Conversions],
) -> None:
    """Writes an Arrow IPC file, or Parquet if the name ends in ".parquet".

    Given an iterable of containers, it writes each as it comes. A name that promises another
    format, such as "x.csv", raises ValueError. The file carries a checksum. Whatever happens,
    `path` holds the old file or the new, whole.
    """
    from packed._formats.files.saving import write_file

    write_file(path, container)
