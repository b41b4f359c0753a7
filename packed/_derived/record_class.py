"""`record_class` and `load`. Each imports its machinery when called."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from packed._containers.sequences import Pile
from packed._core import Pool, Table

if TYPE_CHECKING:
    import os

_R = TypeVar("_R")


def record_class(name: str, source: Any, /, **options: Any) -> Any:
    """A `PackedObject` class for a dict of annotations, a dtype, a ctypes structure or a schema.

    `options` are those of a class statement. Equal calls give the same class, which pickles.
    """
    from packed._derived.making import annotated_class

    numpy, ctypes = sys.modules.get("numpy"), sys.modules.get("ctypes")
    if hasattr(source, "__arrow_c_schema__"):  # first, as Polars' schema is a dict too
        from packed._derived.from_arrow import schema_class
        from packed._formats.arrow.arrow_types import pa

        return schema_class(name, pa.schema(pa.field(source).type), options)
    if isinstance(source, Mapping):
        if not all(isinstance(field, str) for field in source):
            raise TypeError(
                f"the fields of {name} are named by strings, unlike {list(source)!r:.80}"
            )
        caller = sys._getframe(1)
        return annotated_class(name, source, {**caller.f_globals, **caller.f_locals}, options)
    from packed._derived.from_structs import ctypes_class, dtype_class

    if numpy and isinstance(source, numpy.dtype):
        return dtype_class(name, source, options)
    if ctypes and isinstance(source, type) and issubclass(source, ctypes.Structure | ctypes.Union):
        return ctypes_class(name, source, options)
    raise TypeError(
        "record_class takes a dict of annotations, a NumPy dtype, a ctypes.Structure or an Arrow "
        f"schema, not {source!r:.60}"
    )


@overload
def load(
    path: str | os.PathLike[str],
    cls: type[_R],
    *,
    mmap: bool = False,
    rename: Mapping[str, str] | None = None,
) -> _R: ...
@overload
def load(
    path: str | os.PathLike[str],
    cls: None = None,
    *,
    mmap: bool = False,
    rename: Mapping[str, str] | None = None,
) -> Pile[Any]: ...
def load(
    path: str | os.PathLike[str],
    cls: Any = None,
    *,
    mmap: bool = False,
    rename: Mapping[str, str] | None = None,
) -> Any:
    """Reads Arrow IPC or Parquet, by field name, into `cls`, which is any container class.

    Without `cls` it gives a pile of the `record_class` for the file's schema. With `mmap=True`
    the result is a read-only pile whose number columns stay in an IPC file.
    """
    from packed._formats.files.saving import read_file, read_pool, read_with_schema

    if cls is None:
        from packed._derived.from_arrow import schema_class

        piles: Any = Pile
        return read_with_schema(path, lambda s: piles[schema_class("Row", s, {})], mmap, rename)
    if not (isinstance(cls, type) and issubclass(cls, Table | Pool)):
        return read_file(path, cls, mmap, rename)
    if mmap:
        raise TypeError(f"mmap=True needs a Pile, as {cls.__name__} must index what it reads")
    if issubclass(cls, Pool):
        return read_pool(path, cls, rename)
    table: Any = Table.__new__(cls)
    table._absorb(read_file(path, table._entries_class(), False, rename))
    return table
