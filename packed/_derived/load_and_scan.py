"""`load` and `scan`. Each imports its machinery when called."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeVar, overload

from packed._containers.sequences import Pile
from packed._core import Container, Pool, Table

if TYPE_CHECKING:
    import os

    from packed._core import _ArrowSource

    class _Dataset(Protocol):
        def to_batches(self) -> object: ...

    _Input = str | os.PathLike[str] | _ArrowSource | _Dataset
    Source = _Input | Iterable[_Input]

_R = TypeVar("_R")
_C = TypeVar("_C", bound=Container[Any])


@overload
def load(
    path: Source,
    cls: type[_R],
    *,
    mmap: bool = False,
    rename: Mapping[str, str] | None = None,
) -> _R: ...
@overload
def load(
    path: Source,
    cls: None = None,
    *,
    mmap: bool = False,
    rename: Mapping[str, str] | None = None,
) -> Pile[Any]: ...
def load(
    path: Source,
    cls: Any = None,
    *,
    mmap: bool = False,
    rename: Mapping[str, str] | None = None,
) -> Any:
    """Reads Arrow IPC or Parquet, by field name, into `cls`, which is any container class.

    `path` is any source that `scan` takes. Without `cls` it gives a pile of the `record_class` for
    the schema. With `mmap=True` the result is a read-only pile whose number columns stay in an IPC
    file.
    """
    from packed._formats.files.loading import read_pool, read_rows, read_with_schema

    if cls is None:
        from packed._derived.from_arrow import schema_class

        piles: Any = Pile
        return read_with_schema(path, lambda s: piles[schema_class("Row", s, {})], mmap, rename)
    if not (isinstance(cls, type) and issubclass(cls, Table | Pool)):
        return read_rows(path, cls, mmap, rename)
    if mmap:
        raise TypeError(f"mmap=True needs a Pile, as {cls.__name__} must index what it reads")
    if issubclass(cls, Pool):
        return read_pool(path, cls, rename)
    table: Any = Table.__new__(cls)
    table._absorb(read_rows(path, table._entries_class(), False, rename))
    return table


def scan(
    source: Source,
    cls: type[_C],
    rows: SupportsIndex = 1_000_000,
    *,
    rename: Mapping[str, str] | None = None,
) -> Iterator[_C]:
    """Yields the rows of `source` in order, in new containers of `rows` each, but for the last.

    The source is an Arrow IPC or Parquet file, a folder of them, a pattern, an Arrow stream, or a
    list of these. Each imports by field name, and an error names the file and the row.
    """
    from packed._formats.files.scanning import inputs_of, scan_inputs

    if not (isinstance(cls, type) and issubclass(cls, Container) and hasattr(cls, "_element")):
        raise TypeError(f"scan takes a container class such as Pile[T] or Array[T], not {cls!r}")
    if (count := operator.index(rows)) < 1:
        raise ValueError(f"scan needs rows to be at least 1, not {count}")
    return scan_inputs(inputs_of(source), cls, min(count, sys.maxsize), rename)
