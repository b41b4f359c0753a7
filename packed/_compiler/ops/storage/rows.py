"""Whole values, moved as bytes from place to place, and the memory that they own."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import cast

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
        return cast(type, self.info.cls)


def _words_of(at: Location, info: TypeInfo) -> list[tuple[Location, ir.Kind]]:
    return [(run.further(i), kind) for run, size in at.columns(info) for i, kind in words(size)]


def _mask_of(info: TypeInfo) -> bytes:
    """The bits that are not padding, or nothing if it has none that a buffer could show."""
    mask = info.used_bits(0, 0) if info.kind == "record" and is_plain_data(info) else b""
    return mask if mask.strip(b"\xff") else b""


def _used_in(mask: bytes, offset: int, kind: ir.Kind) -> int:
    """The part of a mask for one word. It is -1 if that has no padding."""
    part = mask[offset : offset + int(kind[1:]) // 8]
    return int.from_bytes(part, sys.byteorder, signed=True) if mask else -1


def _words_with_padding(at: Location, info: TypeInfo) -> list[tuple[Location, ir.Kind]]:
    if at.is_split or not _mask_of(info):
        return _words_of(at, info)
    return [(at.further(offset), kind) for offset, kind in words(info.size)]


def load_row(c: Context, at: Location, info: TypeInfo) -> Value:
    """Without whatever a foreign buffer has in its padding."""
    mask, atoms = _mask_of(info), []
    for part, kind in _words_of(at, info):
        bits, used = part.load(c, kind), _used_in(mask, part.offset - at.offset, kind)
        atoms.append(bits if used == -1 else c.binary("and", bits, used))
    return Value(Row(info), *atoms)


def zero_padding(c: Context, at: Location, info: TypeInfo) -> None:
    """For a value that is about to be stored: it zeroes each word that has some."""
    for part, kind in _words_with_padding(at, info) if (mask := _mask_of(info)) else ():
        if _used_in(mask, part.offset - at.offset, kind) != -1:
            part.store(c, ir.Literal(kind, 0))


def reorder(c: Context, info: TypeInfo, to: list[Location], sources: list[Location]) -> None:
    """Moves plain data within one container, padding and all. It reads before it writes."""
    held = [part.load(c, kind) for at in sources for part, kind in _words_with_padding(at, info)]
    parts = (part for at in to for part, _ in _words_with_padding(at, info))
    for part, bits in zip(parts, held, strict=True):
        part.store(c, bits)


def store_row(c: Context, at: Location, row: Value) -> None:
    for (part, _), bits in zip(_words_of(at, row.type_as(Row).info), row.atoms, strict=True):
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
    """Whether `Run.copy_out` takes an element that reads as this type."""
    places = (each for each in read.members if isinstance(each, Stored))
    return not info.has_views or all(is_copyable(it) and not it.info.ordinary for it in places)


def is_quiet(info: TypeInfo) -> bool:
    """Whether copying a value out runs no Python code, and so leaves its container as it was."""
    if info.kind == "record" and not info.frozen:
        return True
    return info.logical is None and all(is_quiet(field.info) for field in info.fields)


def has_moved_out(c: Context, info: TypeInfo, at: Location) -> ir.Atom:
    """Whether growable text is in a block, whose layout is in csrc/core/bytes.h."""
    return c.compare("eq", at.further(info.size - 1).load(c, "i8"), -1)


def blocks_in(c: Context, info: TypeInfo, at: Location, held: ir.Atom = ir.TRUE) -> list[ir.Atom]:
    """The address of each block that a value without lists may own, or null where it does not."""
    if not info.holds_blobs:
        return []
    if info.kind == "blob":
        return [c.select(c.all_of(held, has_moved_out(c, info, at)), at.load(c, "ptr"), ir.NULL)]
    if info.element is not None:
        items = map(at.further, range(0, info.size, info.element.size))
        return [block for item in items for block in blocks_in(c, info.element, item, held)]
    found = []
    for tag, field in enumerate(info.fields):
        if info.kind == "variant":
            is_chosen = c.all_of(held, c.compare("eq", at.load(c, "i8"), tag))
            found += blocks_in(c, field.info, at.further(field.offset), is_chosen)
        else:
            found += blocks_in(c, field.info, at.field(field), held)
    return found


def free_blocks(c: Context, blocks: list[ir.Atom]) -> None:
    for block in blocks:
        c.when(c.nonzero(block), partial(c.routine, "free_block", block), likely=False)


def freed_on_failure(c: Context, info: TypeInfo, at: Location) -> AbstractContextManager[None]:
    """Frees the blocks of long text that a value has been given, should anything within fail."""
    if not info.holds_blobs:
        return nullcontext()
    return c.on_failure(lambda: free_blocks(c, blocks_in(c, info, at)))
