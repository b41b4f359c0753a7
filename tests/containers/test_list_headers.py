"""A list field's count of changes does not wrap, and its exports are counted apart from others'."""

import ctypes
import random
from typing import Annotated

import pytest

from packed import Array, Inline, PackedObject, StaleViewError, i64


class Cell(PackedObject):
    value: i64


class Row(PackedObject):
    cells: Annotated[Array[Cell], Inline(2)]


def test_a_view_is_still_stale_after_four_billion_changes():
    row = Row([(1,), (2,)])
    view = row.cells[0]
    row.cells.reverse()
    # The count is the header's last word, just before the inline elements.
    count = ctypes.c_uint64.from_address(ctypes.addressof(ctypes.c_char.from_buffer(row.cells)) - 8)
    assert count.value == row.cells._stamp()[0]
    count.value += 2**32 - 2
    row.cells.reverse()
    with pytest.raises(StaleViewError):
        _ = view.value
    assert row.cells[0].value == 1


def test_only_the_lists_that_are_exported_are_held():
    rows, generator = Array[Row](Row([(1,)]) for _ in range(60)), random.Random(0)
    exports = [(i, memoryview(rows[i].cells)) for i in generator.choices(range(60), k=100)]
    while exports:
        exports.pop()[1].release()
        held = {i for i, _ in exports}
        for i, row in enumerate(rows):
            if i in held:
                with pytest.raises(BufferError):
                    row.cells.append((2,))
            else:
                row.cells.append((2,))
    rows.append(Row())
    assert len(rows) == 61
