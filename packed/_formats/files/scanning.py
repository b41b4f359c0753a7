"""Containers from the rows of many files and streams."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from functools import partial
from itertools import chain
from typing import Any

from packed._columns.importing import Rename, elements_in, fill
from packed._columns.provenance import Unmarked
from packed._columns.spellings import COLUMN_NAMES, spellings
from packed._columns.stored_layout import make_field
from packed._columns.tree import REFUSALS, Column, Where, new_container
from packed._core import Container, TypeInfo
from packed._formats.arrow.arrow_types import pa
from packed._formats.files.file_formats import ReplacingErrors
from packed._formats.files.listing import files_at
from packed._formats.files.partitions import with_partitions
from packed._formats.files.read_ahead import ReadingThread
from packed._formats.files.record_batches import Batches, file_batches, reader_of
from packed._progress import Progress
from packed._schema.logical.base import RowError

_RESERVED_BYTES = 1 << 26  # a container that is to be larger grows as its rows arrive


def is_path(source: object) -> bool:
    return isinstance(source, str | bytes | os.PathLike)


def _is_stream(source: object) -> bool:
    dataset = sys.modules.get("pyarrow.dataset")
    is_dataset = dataset is not None and isinstance(source, dataset.Dataset | dataset.Scanner)
    return is_dataset or hasattr(type(source), "__arrow_c_stream__")


def inputs_of(source: Any) -> Iterable[Any]:
    """Names of files, and streams. It is a list, unless `source` makes its items as it goes."""
    if is_path(source) or _is_stream(source):
        return _inputs_in(source, source)
    if not isinstance(source, Iterable) or isinstance(source, io.IOBase | Mapping):
        raise _wrong_source(source, source)
    inputs = chain.from_iterable(_inputs_in(item, source) for item in source)
    return list(inputs) if isinstance(source, Sized) else inputs


def _inputs_in(item: Any, source: object) -> list[Any]:
    if is_path(item):
        return files_at(os.fsdecode(item))
    if not _is_stream(item):
        raise _wrong_source(item, source)
    return [item]


def _wrong_source(item: object, source: object) -> TypeError:
    given = type(source).__name__ + f" of {type(item).__name__}" * (item is not source)
    remedy = ": give its collect_batches()" if hasattr(item, "collect_batches") else ""
    return TypeError(
        "the source must be a file's name, a folder, a pattern, an Arrow stream or a list of "
        f"these, not {given}{remedy}"
    )


def naming_file(name: str | None) -> ReplacingErrors:
    """Begins an import's errors with the file's name, if there is one."""

    def replace(error: BaseException) -> BaseException | None:
        is_refusal = isinstance(error, (*REFUSALS, pa.ArrowException))
        if name is None or not is_refusal or isinstance(error, MemoryError):
            return None
        cause = error.args[1] if isinstance(error, RowError) else error
        kind = next((kind for kind in REFUSALS if isinstance(cause, kind)), ValueError)
        return kind(f"{name}: {cause}")

    return ReplacingErrors(replace)


def scan_inputs(inputs: Iterable[Any], cls: Any, rows: int, rename: Rename) -> Iterator[Any]:
    progress = Progress("packed: reading ...")
    with (
        contextlib.closing(ReadingThread()) as thread,
        contextlib.closing(_gathered(inputs, cls, rows, rename, progress, thread)) as containers,
    ):
        while (container := progress.run(lambda: next(containers, None))) is not None:
            yield container
            del container  # or it would last while the next is filled


def load_inputs(inputs: Iterable[Any], cls: Any, rename: Rename) -> Any:
    found = list(scan_inputs(inputs, cls, sys.maxsize, rename))
    return found[0] if found else new_container(cls._copy_class())


def _gathered(
    inputs: Iterable[Any],
    cls: Any,
    rows: int,
    rename: Rename,
    progress: Progress,
    thread: ReadingThread,
) -> Generator[Any, None, None]:
    """Containers of `rows` rows each, and a last one with those that are left."""
    cls, is_wanted = cls._copy_class(), _column_test(cls._element, rename)
    total = f" of {len(inputs):,}" if isinstance(inputs, Sized) else ""
    container, count, first = new_container(cls), 0, 0
    for number, each in enumerate(inputs, 1):
        place = f"file {number:,}{total}, " if isinstance(each, str) else ""
        first = 0 if place else count  # an error counts rows within a file, and across streams
        progress.line = f"packed: reading {place}{count:,} rows so far"
        with _opened(each, is_wanted) as batches:
            if isinstance(batches.provenance, Unmarked):
                batches.provenance.survey = partial(_kept_columns, each, cls, rename)
            while (table := batches.take(rows - Container.__len__(container))) is not None:
                with thread.advancing(batches.worth_advancing()):
                    container = _append(container, rows, table, batches, first, rename)
                first, count = first + table.count, count + table.count
                progress.line = f"packed: reading {place}{count:,} rows so far"
                del table
                if Container.__len__(container) == rows:
                    yield container
                    container = new_container(cls)
    if Container.__len__(container):
        container = _reshaped(container, Container.shrink_to_fit)
        yield container


def _kept_columns(name: str, cls: Any, rename: Rename) -> set[str]:
    """Imports all of an `Unmarked` file, and gives the columns that had to stay as they were."""
    with file_batches(name, _column_test(cls._element, rename)) as batches:
        with contextlib.suppress(*REFUSALS):  # the scan will come to that row itself
            while (table := batches.take(sys.maxsize)) is not None:
                _append(new_container(cls), table.count, table, batches, 0, rename)
        return batches.provenance.kept if isinstance(batches.provenance, Unmarked) else set()


def _reshaped(container: Any, change: Callable[[Any], None]) -> Any:
    """Changes the container, or a copy of it if a column that filled it is still alive.

    A sampling profiler, such as Dask's, keeps the variables of calls that have ended.
    """
    try:
        change(container)
    except BufferError:
        container = container.copy()
        change(container)
    return container


def _opened(
    each: Any, is_wanted: Callable[[str], bool]
) -> contextlib.AbstractContextManager[Batches]:
    if isinstance(each, str):
        return file_batches(each, is_wanted)
    reader = reader_of(each)
    return contextlib.nullcontext(Batches(reader.schema, iter(reader)))


def _column_test(info: TypeInfo, rename: Rename) -> Callable[[str], bool]:
    """Tells whether a field might take the column of some name."""
    if not info.is_splittable or not isinstance(rename, Mapping | None):
        return lambda name: True
    names = [field.name for field in info.fields]
    names += [*getattr(info.cls, COLUMN_NAMES, ()), *map(str, rename or ())]
    known = set().union(*map(spellings, names))
    return lambda name: not known.isdisjoint(spellings(name))


def _append(
    container: Any, rows: int, table: Column, source: Batches, first: int, rename: Rename
) -> Any:
    """Imports a table that begins at the row `first` of its source, and gives the container."""
    info, start = container._info, Container.__len__(container)
    if not start and table.count:
        Container.reserve(container, min(rows, _RESERVED_BYTES // max(info.size, 1)))
    container = _reshaped(container, lambda each: Container.resize(each, start + table.count))
    with naming_file(source.name):
        table = with_partitions(table, source.partitions, info)
        elements = elements_in(table, info, rename, source.provenance)
        part = Container.__getitem__(container, slice(start, None))
        fill(part, 0, make_field(info), elements, Where(info.name, lambda row: first + row))
    return container
