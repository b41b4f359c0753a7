"""The values of one field in many rows, as a tree. Every conversion passes through this form.

`Numbers`, `Typed`, `Objects`, `Struct`, `Lists` and `Nullable` are the open forms. Any other column
is opened one level at a time, so what the destination has no use for is never looked at.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from itertools import groupby, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from packed._columns.dtypes import Bytes, number_dtype, selected_rows, typed, unpack_bits
from packed._columns.spellings import respelt
from packed._columns.stored_layout import describe, make_field
from packed._core import Container, Field, TypeInfo, split_optionals
from packed._schema.logical.base import Logical, RowError, Strings
from packed._schema.paths import optional_member, unknown_kind
from packed._schema.registry import bare_array

REFUSALS = (OverflowError, TypeError, ValueError, RowError)


class Where(NamedTuple):
    """Names a column in errors."""

    label: str
    row_of: Callable[[int], int] | None = int  # an index in this column, as a row of the whole

    def field(self, name: str) -> Where:
        return Where(f"{self.label}.{name}", self.row_of)

    def selected(self, valid: NDArray[np.bool_]) -> Where:
        return self._through(lambda index: np.flatnonzero(valid)[index])

    def items(self, lengths: NDArray[np.int64]) -> Where:
        return self._through(lambda index: np.searchsorted(lengths.cumsum(), index, "right"))

    def _through(self, parent_index: Callable[[int], Any]) -> Where:
        row_of = self.row_of
        return Where(self.label, row_of and (lambda index: row_of(int(parent_index(index)))))

    def refusal(self, error: Exception, index: int | None = None) -> Exception:
        """The same kind of error, saying which row and field it is about."""
        if isinstance(error, RowError):
            index, error = error.args
        kind = next(kind for kind in REFUSALS if isinstance(error, kind))
        text = str(error) if self.label in str(error) else f"{self.label}: {error}"
        if index is None or self.row_of is None:
            return kind(text)
        return kind(f"row {self.row_of(index)}: {text}")


class Column:
    count: int
    is_flat = False  # whether it is known, unopened, to have no columns within it

    def opened(self, target: Field | None = None) -> Column:
        """An open form or, where `target` explains otherwise opaque bytes, a `Raw` of its type."""
        return self

    def objects(self) -> list[Any]:
        """A Python value for each row."""
        return self.opened().objects()

    def wrote(self, target: Bytes, field: Field) -> bool:
        """Stores straight into a field, if there is a way. If not, it may have left any bytes."""
        return False

    def as_saved(self) -> tuple[list[Any], bool]:
        """The objects of a saved reference, and whether they are to stay as they are."""
        return self.objects(), False

    def python_times(self) -> list[Any] | None:
        """A column of times as Python's own, if there is a quick way that loses nothing."""
        return None

    def with_gaps(self) -> Column:
        """With a null for each float that its source uses to mark a gap."""
        return self

    def derived(self, column: Column) -> Column:
        """A column that was made from this one's cells, to be read by the same rules."""
        return column


class Unreadable(Column):
    """A column that raises if a field takes it, and is otherwise ignored like any other."""

    def __init__(self, count: int, cause: str) -> None:
        self.count, self.cause = count, cause

    def opened(self, target: Field | None = None) -> Column:
        raise ValueError(self.cause)


class Numbers(Column):
    def __init__(self, values: NDArray[Any]) -> None:
        self.values, self.count = values, len(values)

    def opened(self, target: Field | None = None) -> Column:
        """As Python's own, narrow floats would gain digits that a logical type might mind."""
        logical = logical_in(target) if self.count and self.values.dtype.kind == "f" else None
        return (logical and converted(logical, logical.from_numpy(self.values))) or self

    def objects(self) -> list[Any]:
        return self.values.tolist()  # type: ignore[no-any-return]


class Typed(Column):
    """Values of a logical type as they are stored: an array of numbers, or `Strings`."""

    def __init__(self, logical: Logical, stored: Any) -> None:
        self.logical, self.stored = logical, stored
        self.count = len(stored.offsets) - 1 if isinstance(stored, Strings) else len(stored)

    def opened(self, target: Field | None = None) -> Column:
        wanted = logical_in(target)
        if wanted is None or wanted is self.logical:
            return self
        return converted(wanted, wanted.from_other(self.logical, self.stored)) or self

    def objects(self) -> list[Any]:
        values = []
        for stored in self.stored.tolist():
            try:
                values.append(self.logical.load(stored))
            except (OverflowError, ValueError) as error:
                cause = type(error)(f"it holds {stored!r:.80}, which is {error}")
                raise RowError(len(values), cause) from None
        return values


def logical_in(target: Field | None) -> Logical | None:
    """The logical type of a field or of its optional value, unless it is one of plain numbers."""
    info = target and (optional_member(target.info) or target).info
    return info.logical if info and not info.is_number else None


def converted(logical: Logical, stored: Any) -> Typed | None:
    return None if stored is None else Typed(logical, stored)


class Objects(Column):
    def __init__(self, values: list[Any]) -> None:
        self.values, self.count = values, len(values)

    def objects(self) -> list[Any]:
        return self.values


class References(Objects):
    """Those of one field of a record."""

    def __init__(self, values: list[Any], owner: TypeInfo, name: str) -> None:
        super().__init__(values)
        self.owner, self.name = owner, name


class Struct(Column):
    """Named columns. A name may be a dotted path, and a source may repeat one."""

    def __init__(self, count: int, members: Sequence[tuple[str, Column]]) -> None:
        self.count, self.members = count, members

    def like(self, count: int, members: Sequence[tuple[str, Column]]) -> Struct:
        """Other columns from the same source."""
        return Struct(count, members)

    def named(self, names: Sequence[str], where: Where) -> Struct:
        """With these names on the columns that stand for them."""
        return self.like(self.count, respelt(self.members, names, where.label))

    def for_record(self, info: TypeInfo, where: Where) -> Struct:
        """With the names of the record's fields, and the values that its references take."""
        return self.named([field.name for field in data_fields(info)], where)

    def objects(self) -> list[Any]:
        names = ", ".join(name for name, _ in self.members)
        raise TypeError(f"expected single values, not records of ({names})")


class Variant(Struct):
    """A struct of `Nullable` members, of which each row has exactly one."""

    def objects(self) -> list[Any]:
        values = np.empty(self.count, object)
        for _, member in self.members:
            assert isinstance(member, Nullable)
            if member.present.count:
                values[member.valid] = object_array(member.present.objects())
        return values.tolist()


class Lists(Column):
    """`items` holds the elements of every row, back to back."""

    def __init__(self, lengths: NDArray[np.int64], items: Column, fixed: int | None = None) -> None:
        self.lengths, self.items, self.fixed, self.count = lengths, items, fixed, len(lengths)

    @classmethod
    def uniform(cls, count: int, length: int, items: Column) -> Lists:
        return cls(np.broadcast_to(np.int64(length), count), items, length)

    def objects(self) -> list[Any]:
        return self.split(self.items.objects())

    def split(self, items: list[Any]) -> list[Any]:
        return [items[start:stop] for start, stop in pairwise([0, *self.lengths.cumsum().tolist()])]


class Nullable(Column):
    """`present` holds only the rows that are valid."""

    def __init__(self, valid: NDArray[np.bool_], present: Column) -> None:
        self.valid, self.present, self.count = valid, present, len(valid)

    def through(self, wrap: Callable[[Column], Column]) -> Nullable:
        """The same rows, with `wrap` applied to the column of their values."""
        return Nullable(self.valid, wrap(self.present))

    def objects(self) -> list[Any]:
        return self._spread(self.present.objects() if self.present.count else [])

    def python_times(self) -> list[Any] | None:
        times = self.present.python_times()
        return None if times is None else self._spread(times)

    def _spread(self, present: list[Any]) -> list[Any]:
        if len(present) == self.count:
            return present
        values = np.empty(self.count, object)
        values[self.valid] = object_array(present)
        return values.tolist()


class Masked(Nullable):
    """`dense` has a value for every row, which means nothing where the row is null.

    Converting it spares picking out the valid rows, which `select` does only if they are asked for.
    """

    def __init__(
        self, valid: NDArray[np.bool_], dense: Column, select: Callable[[], Column]
    ) -> None:
        self.valid, self.dense, self.select, self.count = valid, dense, select, len(valid)

    @functools.cached_property
    def present(self) -> Column:  # type: ignore[override]
        return self.dense if self.valid.all() else self.select()

    def through(self, wrap: Callable[[Column], Column]) -> Nullable:
        return Masked(self.valid, wrap(self.dense), lambda: wrap(self.present))


class Raw(Column):
    """Values in their stored form, of a type without pointers; perhaps one from an old pickle."""

    def __init__(self, field: Field, data: Bytes) -> None:
        self.field, self.data, self.count = field, data, len(data)

    def fits(self, target: Field) -> bool:
        """Whether the bytes mean the same in the target."""
        mine = self.field
        same_bits = (mine.bit_offset, mine.bit_width) == (target.bit_offset, target.bit_width)
        return same_bits and describe(mine.info) == describe(target.info)

    def opened(self, target: Field | None = None) -> Column:
        info, data = self.field.info, self.data
        if target is not None and self.fits(target):
            return self
        if info.logical and not info.is_number:
            stored = self._numbers() if info.stores_number else self._strings()
            return Typed(info.logical, stored).opened(target)
        if info.stores_number:
            return Numbers(self._numbers())
        if info.is_variant:
            return self._variant()
        if info.element is not None:
            items = data.reshape(self.count * info.length, info.element.size)
            return Lists.uniform(self.count, info.length, Raw(make_field(info.element), items))
        if info.is_record:
            members = [(field.name, self._member(field)) for field in data_fields(info)]
            return Struct(self.count, members)
        if info.kind in ("bytes", "lock", "none"):
            return Objects(typed(data, np.dtype(f"V{info.size}")).tolist())
        raise unknown_kind(info)

    def objects(self) -> list[Any]:
        info = self.field.info
        if info.is_record and isinstance(info, TypeInfo):
            return list(map(self._over(info).load, range(self.count)))
        if logical_in(self.field) and info.is_value and not self.field.bit_width:
            with contextlib.suppress(OverflowError, ValueError):  # the way below names the row
                return self._over(info)._values(0, make_field(info))  # type: ignore[no-any-return]
        return self.opened().objects()

    def _member(self, field: Field, rows: Any = slice(None)) -> Raw:
        return Raw(field, self.data[rows, field.offset : field.offset + field.size])

    def _over(self, info: TypeInfo) -> Any:
        return bare_array(info)._over((np.ascontiguousarray(self.data),), self.count, True)

    def _numbers(self) -> NDArray[Any]:
        if self.field.bit_width:
            return unpack_bits(self.data, self.field)
        if self.field.info.kind == "bool":
            return self.data[:, 0] != 0  # type: ignore[no-any-return]
        values = typed(self.data, number_dtype(self.field.info))
        return values if self.field.info.is_number else in_native_order(values)

    def _strings(self) -> Strings:
        info = self.field.info
        return Strings(*self._over(info)._strings(0, make_field(info)))

    def _variant(self) -> Column:
        if member := optional_member(self.field.info):
            return self._optional(member)
        tags = self.data[:, 0]
        self._check_tags(tags)
        if not self.field.info.has_none_member:
            return self._variant_of(0)
        valid = tags != 0
        return Nullable(valid, Raw(self.field, self.data[valid])._variant_of(1))

    def _optional(self, member: Field) -> Masked:
        tags, data = np.empty(self.count, np.uint8), np.empty((self.count, member.size), np.uint8)
        split_optionals(self.data, member.offset, tags, data)
        self._check_tags(tags)
        valid = tags.view(bool)
        return Masked(valid, Raw(member, data), lambda: Raw(member, selected_rows(data, valid)))

    def _check_tags(self, tags: NDArray[np.uint8]) -> None:
        if self.count and (tag := tags.max()) >= len(self.field.info.fields):
            raise ValueError(f"tag {tag} names no member of {self.field.info.name}")

    def _variant_of(self, first_tag: int) -> Variant:
        found = []
        for tag, member in list(enumerate(self.field.info.fields))[first_tag:]:
            valid = self.data[:, 0] == tag
            found.append((member.name, Nullable(valid, self._member(member, valid))))
        return Variant(self.count, found)


def in_native_order(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def kinds_of(values: list[Any]) -> set[type]:
    """The types of the values. Most columns have one, which `groupby` finds in half the time."""
    runs = [kind for kind, _ in islice(groupby(values, type), 2)]
    return set(runs if len(runs) < 2 else map(type, values))


def object_array(values: list[Any]) -> NDArray[np.object_]:
    """A one-dimensional array of the values, even if they are sequences."""
    return np.fromiter(values, object, len(values))


def new_container(cls: Any, count: int = 0) -> Any:
    """A container of `count` zeros. Runs no constructor that a subclass may have."""
    container: Any = Container.__new__(cls)
    Container.resize(container, count)
    return container


def data_fields(info: TypeInfo) -> list[Field]:
    """The fields that conversions carry: all but locks, which are state and no value."""
    return [field for field in info.fields if not _is_lock(field.info)]


def _is_lock(info: TypeInfo) -> bool:
    return info.is_lock or (info.element is not None and _is_lock(info.element))
