"""Whole values, moved as bytes from place to place."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from packed._compiler.infer.builder import address_of, word
from packed._compiler.infer.context import Context
from packed._compiler.infer.values.lattice import Type, Value, members_of
from packed._compiler.ir.nodes import Atom, Block, Effect, Routine
from packed._compiler.ops.storage.blobs import blocks_in, free_blocks
from packed._compiler.ops.storage.codecs import (
    BLANK_RECORD,
    LARGEST_IN_REGISTERS,
    Codec,
    clear,
    load_row,
    store_row,
)
from packed._compiler.ops.storage.places import (
    Instance,
    Location,
    Stored,
    locate,
)
from packed._core import TypeInfo
from packed._platform import HAS_GIL

_OWN = Routine(
    "own_row", "i32", ("ref", "ptr"), Effect.READS | Effect.WRITES | Effect.NEEDS_GIL | Effect.FAILS
)


def zero_value(c: Context, at: Location, info: TypeInfo) -> None:
    for run, size in at.columns(info) if at.is_split else [(at, info.size)]:
        if size <= LARGEST_IN_REGISTERS:
            clear(c, run, 0, size)
        else:
            c.do("zero", run.address(), word(size))


def zeroed_slot(c: Context, info: TypeInfo) -> Atom:
    """Room on the stack for one value."""
    slot = c.emit("slot", "ptr", detail=info.size)
    zero_value(c, Location.at(c, slot), info)
    return slot


def move_bytes(c: Context, target: Location, source: Location, info: TypeInfo) -> None:
    """The two may be one place. What the value owns is the caller's concern."""
    if info.size <= LARGEST_IN_REGISTERS:
        return store_row(c, target, load_row(c, source, info))
    for (to, size), (origin, _) in zip(target.columns(info), source.columns(info), strict=True):
        c.do("copy", to.address(), origin.address(), word(size), detail=True)


def fill(c: Context, codec: Codec, at: Location, converted: Value) -> None:
    """Stores into zeroed memory that nothing owns yet."""
    with freed_on_failure(c, codec.info, at):
        codec.put(c, at, converted)


def freed_on_failure(c: Context, info: TypeInfo, at: Location) -> AbstractContextManager[None]:
    """Frees the blocks of long text that a value has been given, should anything within fail."""
    if not info.holds_blobs:
        return nullcontext()
    return c.on_failure(lambda: free_blocks(c, blocks_in(c, info, at)))


def is_copyable(given: Type) -> bool:
    """Whether it is a record of one packed class, which `copy_to` takes."""
    if not isinstance(given, Stored) or given.cls is None:
        return False
    info = given.info
    if info.frozen and info.size > LARGEST_IN_REGISTERS:
        return False
    return info.kind == "record" and (HAS_GIL or not info.holds_pointers)


def own(c: Context, info: TypeInfo, row: Atom) -> None:
    """Gives a row that was copied as bytes its own blocks and counts."""
    c.routine(_OWN, address_of(info), row)


def copy_to(c: Context, row: Location, record: Value) -> None:
    """Makes zeroed memory an independent copy of a record."""
    assert isinstance(record.type, Stored)
    info = record.type.info
    move_bytes(c, row, locate(c, record), info)
    if info.holds_pointers or info.holds_locks:
        own(c, info, row.address())
    c.do("keep", *(atom for atom in record.atoms if atom.kind == "ref"))


def can_detach(read: Type) -> bool:
    places = (each for each in members_of(read) if isinstance(each, Stored))
    return all(is_copyable(each) and not each.info.ordinary for each in places)


def copied(c: Context, record: Value) -> Value:
    """A free-standing copy. Making it runs no Python code."""
    assert isinstance(record.type, Stored)
    cls = record.type.info.cls
    made = Value(Instance((cls,)), c.routine(BLANK_RECORD, address_of(cls)))
    copy_to(c, locate(c, made), record)
    c.do("keep", made.atom)
    return made


def detached(c: Context, codec: Codec, read: Value) -> Value:
    """What `load` and `pop` give for an element that reads as this."""
    if not codec.info.has_views:
        return read
    return c.split(read, lambda each: copied(c, each) if isinstance(each.type, Stored) else each)


def type_read(c: Context, codec: Codec, place: Value | None) -> Type:
    """The type that loading gives. The code for it is built where nothing leads."""
    found = []
    with c.within(Block()):
        found.append(codec.load(c, Location.at(c, c.emit("slot", "ptr", detail=0)), place).type)
    return found[0]
