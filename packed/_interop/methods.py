"""The public conversions. Each imports its machinery when called, to keep `import packed` quick."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from packed._core import Table

if TYPE_CHECKING:
    import os

    import numpy as np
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
            import traceback

            traceback.clear_frames(error.__traceback__)
            raise

    return call


class Conversions:
    __slots__ = ()

    @unpinning
    def _column(self, path: str) -> NDArray[Any]:
        from packed._interop.columns import read_column
        from packed._interop.in_place import watched

        return watched(read_column(self, path), self, path, sys._getframe(1).f_back)

    @unpinning
    def _store_column(self, path: str, values: object) -> None:
        from packed._interop.columns import store_column

        store_column(self, path, values)

    @classmethod
    def from_columns(cls, columns: Any, /) -> Self:
        """Copies a dict of columns or a DataFrame, keyed by dotted path."""
        from packed._interop.importing import from_table
        from packed._interop.sources import table_of

        return from_table(cls, table_of(columns))

    @classmethod
    def from_numpy(cls, array: NDArray[Any], /) -> Self:
        """Copies a structured array by field name, or a plain array of plain elements."""
        from packed._interop.importing import from_table
        from packed._interop.sources import numpy_table

        return from_table(cls, numpy_table(array))

    @classmethod
    def from_arrow(cls, source: Any, /) -> Self:
        """Copies, by field name, anything that offers the Arrow PyCapsule interface."""
        from packed._interop.arrow import arrow_column
        from packed._interop.importing import from_table

        return from_table(cls, arrow_column(source))

    @unpinning
    def to_arrow(self, *, copy: bool = True) -> Any:
        """A `pyarrow.Table`. With `copy=False` it shares a pile's number columns."""
        from packed._interop.arrow import to_table

        return to_table(self, copy)

    @unpinning
    def to_pandas(self) -> Any:
        """A copy as a `pandas.DataFrame`, with dotted column names."""
        from packed._interop.frames import to_frame

        return to_frame(self)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    @unpinning
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        from packed._interop.columns import as_array

        return as_array(self, dtype, copy)


def dtype(element: Any, /) -> np.dtype[Any]:
    """The NumPy dtype with the layout of a record class or any other element type."""
    from packed._interop.dtypes import dtype_of
    from packed._types.annotations import info_of
    from packed._types.paths import require_bytes

    info = info_of(element)
    require_bytes(info)
    return dtype_of(info)


@unpinning
def save(path: str | os.PathLike[str], container: Conversions | Table[Any]) -> None:
    """Writes an Arrow IPC file. Whatever happens, `path` holds the old file or the new, whole."""
    from packed._interop.files import write_file

    write_file(path, container._entries() if isinstance(container, Table) else container)


def load(path: str | os.PathLike[str], cls: type[_R], *, mmap: bool = False) -> _R:
    """Reads an Arrow IPC file, by field name, into `cls`: an Array, Pile, HashMap or HashSet.

    With `mmap=True` the result is a read-only pile whose number columns stay in the file.
    """
    from packed._interop.files import read_file

    if isinstance(cls, type) and issubclass(cls, Table):
        if mmap:
            raise TypeError(f"mmap=True needs a Pile, as {cls.__name__} must index what it reads")
        table: Any = Table.__new__(cls)
        table._absorb(read_file(path, table._entries_class(), False))
        return table  # type: ignore[no-any-return]
    container: _R = read_file(path, cls, mmap)
    return container
