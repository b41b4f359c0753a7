"""Whole values, moved as bytes from place to place."""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.infer import Context, Value, ty
from packed._compiler.ops.storage.places import Instance, Location, Stored, locate
from packed._core import TypeInfo
from packed._platform import HAS_GIL

LARGEST_IN_REGISTERS = 512


def words(size: int) -> list[tuple[int, ir.Kind]]:
    """The offsets and kinds for moving eight bytes at a time, and then the rest."""
    return [(at, f"i{8 * min(8, size - at)}") for at in range(0, size, 8)]


class Row(ty.Type):
    """The bytes of a mutable record, on their way from one place to another."""

    info: TypeInfo

    @property
    def kinds(self) -> tuple[ir.Kind, ...]:
        return tuple(kind for _, size in self.info.columns for _, kind in words(size))

    @property
    def cls(self) -> type:
        cls: type = self.info.cls
        return cls


def _words_of(at: Location, info: TypeInfo) -> list[tuple[Location, ir.Kind]]:
    return [(run.further(i), kind) for run, size in at.columns(info) for i, kind in words(size)]


def load_row(c: Context, at: Location, info: TypeInfo) -> Value:
    return Value(Row(info), *(part.load(c, kind) for part, kind in _words_of(at, info)))


def store_row(c: Context, at: Location, row: Value) -> None:
    assert isinstance(row.type, Row)
    for (part, _), bits in zip(_words_of(at, row.type.info), row.atoms, strict=True):
        part.store(c, bits)


def is_plain_data(info: TypeInfo) -> bool:
    """Whether its bytes are all there is to it, and few enough to pass through registers."""
    return not (info.holds_pointers or info.holds_locks) and info.size <= LARGEST_IN_REGISTERS


def zero_bytes(c: Context, at: Location, size: int) -> None:
    if size > LARGEST_IN_REGISTERS:
        return c.do("zero", at.address(), ir.word(size))
    for offset, kind in words(size):
        at.further(offset).store(c, ir.Literal(kind, 0))


def zero_value(c: Context, at: Location, info: TypeInfo) -> None:
    for run, size in at.columns(info) if at.is_split else [(at, info.size)]:
        zero_bytes(c, run, size)


def zeroed_slot(c: Context, info: TypeInfo) -> Location:
    """Room on the stack for one value."""
    at = Location.at(c, c.emit("slot", "ptr", detail=info.size))
    zero_value(c, at, info)
    return at


def move_bytes(c: Context, target: Location, source: Location, info: TypeInfo) -> None:
    """The two may be one place. What the value owns is the caller's concern."""
    if info.size <= LARGEST_IN_REGISTERS:
        return store_row(c, target, load_row(c, source, info))
    for (to, size), (origin, _) in zip(target.columns(info), source.columns(info), strict=True):
        c.do("copy", to.address(), origin.address(), ir.word(size), detail=True)


def blank_record(c: Context, cls: type) -> Value:
    """A free-standing record of zeros. Making it runs no Python code."""
    return Value(Instance((cls,)), c.routine("blank_record", cls))


def is_copyable(given: ty.Type) -> bool:
    """Whether it is a record of one packed class, which `copy_to` takes."""
    if not isinstance(given, Stored) or given.cls is None:
        return False
    info = given.info
    if info.frozen and info.size > LARGEST_IN_REGISTERS:
        return False
    return info.kind == "record" and (HAS_GIL or not info.holds_pointers)


def own(c: Context, info: TypeInfo, row: Location) -> None:
    """Gives a row that was copied as bytes its own blocks and counts."""
    c.routine("own_row", info, row.address())


def copy_to(c: Context, record: Value, row: Location) -> None:
    """Makes zeroed memory an independent copy of a record."""
    assert isinstance(record.type, Stored)
    info = record.type.info
    move_bytes(c, row, locate(c, record), info)
    if info.holds_pointers or info.holds_locks:
        own(c, info, row)
    c.do("keep", *(atom for atom in record.atoms if atom.kind == "ref"))


def copied(c: Context, value: Value) -> Value:
    """A free-standing copy of a stored record, and any other value as it is."""
    if not isinstance(value.type, Stored):
        return value
    made = blank_record(c, value.type.info.cls)
    copy_to(c, value, locate(c, made))
    c.do("keep", made.atom)
    return made


def can_detach(info: TypeInfo, read: ty.Type) -> bool:
    """Whether `detached` takes an element that reads as this type."""
    places = (each for each in read.members if isinstance(each, Stored))
    return not info.has_views or all(is_copyable(it) and not it.info.ordinary for it in places)


def detached(c: Context, info: TypeInfo, read: Value) -> Value:
    """What `load` and `pop` give for an element that reads as this."""
    return c.split(read, lambda each: copied(c, each)) if info.has_views else read


def is_quiet(info: TypeInfo) -> bool:
    """Whether copying a value out runs no Python code, and so leaves its container as it was."""
    if info.kind == "record" and not info.frozen:
        return True
    return info.logical is None and all(is_quiet(field.info) for field in info.fields)
