"""Loads a large file a part at a time, giving back the memory of each part once it is copied."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from packed._core import Container, discard_pages
from packed._formats.arrow.arrow_types import pa

_STEPS = 32
_LEAST_ROWS = 1 << 15


def can_step(cls: Any, table: Any) -> bool:
    """Whether the table can be imported a part at a time.

    Buffers that overlap, as only a contrived file's do, could be given back too soon.
    """
    if cls._element.holds_pointers or len(table) <= _LEAST_ROWS:
        return False
    chunks = (chunk for column in table.columns for chunk in column.chunks)
    buffers = (buffer for chunk in chunks for buffer in chunk.buffers() if buffer)
    spans = sorted((buffer.address, buffer.address + buffer.size) for buffer in buffers)
    has_dictionary = "dictionary" in str(table.schema.types)  # `buffers` leaves those out
    return not has_dictionary and all(one[1] <= other[0] for one, other in pairwise(spans))


def import_in_steps(convert: Callable[[Any], Any], table: Any, pages: Any) -> Any:
    """Converts the table a part at a time, and gives back each part's pages.

    Uses up `pages`, over which `table` lies. An error counts rows from the part's start.
    """
    container = convert(table.slice(0, 0))
    Container.reserve(container, len(table))
    base, step = pa.py_buffer(pages).address, max(len(table) // _STEPS, _LEAST_ROWS)
    for first in range(0, len(table), step):
        part = table.slice(first, step)
        Container.extend(container, convert(part))
        for address, size in _values_of(chunk for each in part.columns for chunk in each.chunks):
            if 0 <= address - base <= len(pages) - size:  # a decompressed buffer lies elsewhere
                discard_pages(pages[address - base :][:size])
    return container


def _values_of(arrays: Any) -> Iterator[tuple[int, int]]:
    """The address and size of the values of each array of fixed width."""
    for array in arrays:
        kind = array.type
        if pa.types.is_struct(kind):
            yield from _values_of(map(array.field, range(kind.num_fields)))
        elif pa.types.is_primitive(kind) or pa.types.is_fixed_size_binary(kind):
            values = array.buffers()[-1]  # None if there are no values, or all are null
            if values is not None:
                width = kind.bit_width // 8
                yield values.address + array.offset * width, len(array) * width
