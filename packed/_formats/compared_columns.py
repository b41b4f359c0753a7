"""`a["x"] == v` on the stored values, where `a["x"]` alone is a converted copy.

That copy is a real NumPy array, so it cannot be made lazily. But where the bytecode shows that only
a comparison will see it, a `ComparedColumn` takes its place, and gives the same result.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from packed._columns.checked.array import checked
from packed._columns.checked.optional import masked
from packed._columns.dtypes import region
from packed._columns.importing import build
from packed._columns.reading import read, unchanged
from packed._columns.stored_layout import make_field
from packed._columns.tree import REFUSALS, Column, Masked, Numbers, Raw, Typed, Where
from packed._core import Field, TypeInfo, mark_strs
from packed._formats.conversions import unpinning
from packed._schema.logical.base import Comparison, Strings
from packed._schema.logical.text import Text
from packed._schema.paths import optional_member
from packed._schema.registry import bare_array

Marks = NDArray[np.bool_]
Reader = Callable[[Any, int, Field], NDArray[Any]]


def compares_sooner(info: TypeInfo) -> bool:
    """Whether a column of this type is a copy that a comparison can often do without."""
    if member := optional_member(info):
        return member.info.is_number or (
            not member.info.is_reference and compares_sooner(member.info)
        )
    logical = info.logical
    if info.is_reference:
        return True
    if isinstance(logical, Text):
        return logical.classes == (str,) and logical.compares_as_stored()
    return logical is not None and logical.compares_columns


def _comparison(compare: Comparison) -> Callable[[ComparedColumn, object], Any]:
    def method(self: ComparedColumn, value: object) -> Any:
        place, self._place = self._located(), None
        with unchanged(place[0]):
            marks = _compared(*place, compare, value)
        return compare(self._read(*place), value) if marks is None else marks

    return unpinning(method)


class ComparedColumn:
    """The left side of one comparison. `read` makes the copy, if the comparison needs it."""

    __slots__ = ("_place", "_read")

    def __init__(self, container: Any, offset: int, field: Field, read: Reader) -> None:
        self._place: tuple[Any, int, Field] | None = container, offset, field
        self._read = read

    def detach(self, where: Where) -> None:
        """Copies the stored values, so that no change to the container reaches them."""
        container, offset, field = self._located()
        with unchanged(container):
            values = build(bare_array(field.info), read(container, offset, field), where)
        self._place = values, 0, make_field(field.info)

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    # A `__getitem__` that is written in C has no frame, so one that reads a column can get this.

    def _located(self) -> tuple[Any, int, Field]:
        if self._place is None:
            raise RuntimeError("this column was read for one comparison: keep a copy() of it")
        return self._place

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._read(*self._located()), dtype, copy=copy, subok=True)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.__array__(), name)

    def __getitem__(self, key: Any) -> Any:
        return self.__array__()[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__array__())

    def __len__(self) -> int:
        return len(self._located()[0])


def _compared(container: Any, offset: int, field: Field, compare: Comparison, value: object) -> Any:
    """None if it is for the converted column to give the result, or the error."""
    try:
        if member := optional_member(field.info):
            return _optionals(container, offset, field, member, compare, value)
        if field.info.stores_string or field.info.is_reference:
            return _texts(container, offset, field, compare, value)
        return _numbers(read(container, offset, field), compare, value)
    except REFUSALS:
        return None


def _numbers(column: Column, compare: Comparison, value: object) -> Marks | None:
    """For a column of a type that is stored as a number."""
    found = column.opened()
    if isinstance(found, Typed):
        return found.logical.compared(found.stored, compare, value)
    assert isinstance(found, Numbers) and isinstance(column, Raw)
    if not isinstance(value, int | float):
        return None
    return compare(checked(found.values, "", column.field.info), value)  # type: ignore[no-any-return]


def _texts(
    container: Any, offset: int, field: Field, compare: Comparison, value: object
) -> Marks | None:
    if type(value) is not str or compare not in (operator.eq, operator.ne):
        return None
    if value.endswith("\0"):  # NumPy drops these from the operand, and a short column is a copy
        return None
    marks = _equal_texts(container, offset, field, value)
    return marks if marks is None or compare is operator.eq else np.logical_not(marks, marks)


def _equal_texts(container: Any, offset: int, field: Field, value: str) -> Marks | None:
    if field.info.is_reference:
        marks = np.empty(len(container), bool)
        return marks if mark_strs(container, offset, field, value, marks) else None
    text = field.info.logical
    assert isinstance(text, Text)
    # Fixed text may have come from elsewhere, and a column of it that cannot be read must raise.
    is_readable = text.grows or container._is_ascii(offset, field)
    if not (is_readable or text.is_utf8(Strings(*container._strings(offset, field)))):
        return None
    return container._mark_strings(offset, field, text.store(value))  # type: ignore[no-any-return]


def _optionals(
    container: Any, offset: int, field: Field, member: Field, compare: Comparison, value: object
) -> Any:
    """As an `OptionalArray` compares: None equals only None, and has no order."""
    is_equality = compare in (operator.eq, operator.ne)
    asked = operator.eq if is_equality else compare
    if member.info.stores_string or value is None:
        tags = np.array(region(container, offset, 1)[:, 0])
        if tags.max(initial=0) > 1:
            return None
        valid = tags.view(bool)
        if value is None:
            return (~valid if compare is operator.eq else valid) if is_equality else None
        marks = _texts(container, offset + member.offset, member, asked, value)
    else:
        column = read(container, offset, field).opened()
        assert isinstance(column, Masked)
        valid, marks = column.valid, _numbers(column.dense, asked, value)
    if marks is None:
        return None
    if not is_equality:
        return masked(marks, ~valid)
    marks &= valid
    return marks if compare is operator.eq else np.logical_not(marks, marks)
