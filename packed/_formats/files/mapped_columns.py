"""The columns of a pile that is to lie in files, and take up no memory of its own.

A column that a mapped Arrow file has in a pile's form is that part of the file. Any other is
converted a part at a time into a temporary file, which has no name and goes with its mapping.
"""

from __future__ import annotations

import bisect
import mmap
import tempfile
from collections.abc import Callable
from itertools import accumulate
from typing import IO, Any

import numpy as np

from packed._columns.dtypes import Bytes, put
from packed._columns.encoding import encode
from packed._columns.importing import leaves
from packed._columns.stored_layout import make_field
from packed._columns.tree import REFUSALS, Column, Where
from packed._core import TypeInfo

_STEPS = 256
_LEAST_ROWS = 1 << 16  # a table of no more than this is not worth a temporary file
_ALIGNMENT = 64


def mapped_columns(
    table: Any, pages: mmap.mmap | None, info: TypeInfo, elements_of: Callable[[Any], Column]
) -> tuple[Bytes, ...]:
    """The columns of a pile for `table`, in mapped memory.

    `table` lies over `pages`, if any. Each mapping goes with the last column that uses it.
    """

    def convert(part: Any) -> tuple[Bytes, ...]:
        return _columns(elements_of(part), info)

    source = np.frombuffer(pages or b"", np.uint8)
    if len(table) > _LEAST_ROWS:
        try:
            is_whole = all(column.num_chunks == 1 for column in table.columns)
            if not (is_whole and all(np.may_share_memory(c, source) for c in convert(table[:1]))):
                with tempfile.TemporaryFile() as file:
                    return _in_steps(convert, table, source, file, info)
        except REFUSALS:
            pass  # taken whole, the import names the row by its place in the file
        finally:
            if pages is not None and hasattr(mmap, "MADV_DONTNEED"):
                pages.madvise(mmap.MADV_DONTNEED)  # what was read in order to convert it
    return convert(table)


def _in_steps(
    convert: Callable[[Any], tuple[Bytes, ...]],
    table: Any,
    source: Bytes,
    file: IO[bytes],
    info: TypeInfo,
) -> tuple[Bytes, ...]:
    count, sizes = len(table), [size for _, size in info.columns]
    places = [0, *accumulate(count * size + -count * size % _ALIGNMENT for size in sizes)]
    # Where in the source each column starts, for as long as all of its rows have lain there.
    starts: dict[int, int] = {}
    step = max(count // _STEPS, _LEAST_ROWS)
    for first in range(0, count, step):
        for index, part in enumerate(convert(table.slice(first, step))):
            done = first * sizes[index]
            if np.may_share_memory(part, source):
                start = part.ctypes.data - source.ctypes.data - done
                if start == (starts.get(index) if first else starts.setdefault(index, start)):
                    continue
            if index in starts:
                file.seek(places[index])
                file.write(source[starts.pop(index) :][:done].data)
            file.seek(places[index] + done)
            file.write(part.reshape(-1).data)
    file.flush()
    has_bytes = file.seek(0, 2) > 0
    spare = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if has_bytes else b""
    converted = np.frombuffer(spare, np.uint8)
    tails = (
        source[starts[index] :] if index in starts else converted[places[index] :]
        for index in range(len(sizes))
    )
    return tuple(tail[: count * size] for tail, size in zip(tails, sizes, strict=True))


def _columns(elements: Column, info: TypeInfo) -> tuple[Bytes, ...]:
    """A pile's columns, which are the file's own memory wherever it has the same form."""
    starts = [start for start, _ in info.columns]
    # Untouched zeros take no memory.
    columns = [np.zeros((elements.count, size), np.uint8) for _, size in info.columns]
    for offset, field, values, where in leaves(0, make_field(info), elements, Where(info.name)):
        data = encode(values, field, where)
        if not field.size:
            continue
        index = bisect.bisect_right(starts, offset) - 1
        if field.bit_width:
            start = offset - starts[index]
            put(columns[index][:, start : start + field.size], field, data)
        else:
            columns[index] = np.ascontiguousarray(data)
    return tuple(columns)
