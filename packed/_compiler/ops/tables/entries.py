"""Finding, adding and removing the entries of a table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, NoReturn

from packed._compiler.infer.builder import DATA, address_of, from_runtime
from packed._compiler.infer.context import Context
from packed._compiler.infer.values.lattice import Type, Value
from packed._compiler.infer.values.scalars import I64, LENGTH
from packed._compiler.ir.nodes import Atom, Block, Effect, Routine, Variable
from packed._compiler.ops.storage.codecs import Codec, codec_for
from packed._compiler.ops.storage.places import FieldRun, Location, Place, Slot
from packed._compiler.ops.storage.rows import move_bytes, own, zero_value, zeroed_slot
from packed._compiler.ops.storage.vectors import JUDGES, Vector, branch
from packed._compiler.ops.tables.index import Found, Index, hash_words, words_at
from packed._compiler.ops.tables.keys import encode_key
from packed._core import Field, StaleViewError, TypeInfo

_HASH = Routine("hash_key", "i64", ("ref", "ptr"), Effect.READS)
_FIND_SLOT = Routine("find_slot", "i64", ("ptr", "ref", "ptr", "i64"), Effect.READS)
_FIND_POSITION = Routine("find_position", "i64", ("ref", "ref"), Effect.ANY)
_MAKE_ROOM = Routine("make_table_room", "i32", ("ptr", "ref", "ptr", "ref"), Effect.WRITES | JUDGES)
_TIDY = Routine("tidy_table", None, ("ptr", "ref"), Effect.READS | Effect.WRITES)
_REMOVE = Routine("remove_entry", "i32", ("ptr", "ref", "i64"), Effect.ANY)
_ENTRY_VALUE = Routine("entry_value", "ref", ("ref", "i64"), Effect.ANY)
_COUNT = replace(DATA, bounds=(LENGTH.low, LENGTH.high))


def is_table(given: Type) -> bool:
    return isinstance(given, Place) and given.info.keys is not None


def _stale_value(label: str) -> NoReturn:
    raise StaleViewError(
        f"this view is stale: records of {label} were moved or removed since it was made. "
        "Look its key up again"
    )


@dataclass(frozen=True)
class Entry(Place):
    """The value for a key. Its parts are a table, a position, and the epoch when that was found."""

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        held, position, epoch = value.parts
        table = Table(c, held)
        run = FieldRun(c, held, writing)
        is_there = c.all_of(
            c.compare("eq", epoch.atom, run.epoch), c.compare("ult", position.atom, run.length)
        )
        c.check(is_there, _stale_value, address_of(run.label))
        return table.entry_at(run, position.atom).field(table.fields[1])

    def box(self, c: Context, value: Value) -> Atom:
        held, position, _ = value.parts
        table = c.box(held)
        self.locate(c, value, False)
        return c.routine(_ENTRY_VALUE, table, position.atom)


class Key(NamedTuple):
    """A key in the form that the table stores. Unless it `fits`, it equals none that can be."""

    row: Atom
    fits: Atom
    has_one_form: Atom
    holders: tuple[Atom, ...]
    hashed: Atom


class Table:
    """A map or a set, of which nothing is resolved until it is asked for."""

    def __init__(self, c: Context, value: Value) -> None:
        assert isinstance(value.type, Place) and value.type.info.element is not None
        self.c, self.value = c, value
        self.info: TypeInfo = value.type.info
        self.entry: TypeInfo = value.type.info.element
        self.fields: tuple[Field, ...] = self.entry.fields

    def codec(self, number: int) -> Codec | None:
        """That of the keys for 0, and of the values for 1."""
        return codec_for(Slot.of(self.entry, self.fields[number]))

    def open(self, *, writing: bool = False) -> FieldRun:
        return FieldRun(self.c, self.value, writing)

    def count(self, run: FieldRun) -> Atom:
        return self.c.load("i64", run.header, "pk_table.count", _COUNT)

    def entry_at(self, run: FieldRun, position: Atom) -> Location:
        return Location.at(self.c, self.c.element(run.heap, position, self.entry.size))

    def place(self, run: FieldRun, position: Atom) -> Value:
        parts = [self.value, Value(I64, position), Value(I64, run.epoch)]
        return Entry.of(parts, self.fields[1].info)

    def read(self, codec: Codec, run: FieldRun, position: Atom) -> Value:
        place = self.place(run, position) if codec.info.has_views else None
        return codec.load(self.c, self.entry_at(run, position).field(self.fields[1]), place)

    def key_for(self, given: Value) -> Key | None:
        """None if only the core can tell what the value equals."""
        c, info, codec = self.c, self.fields[0].info, self.codec(0)
        if codec is None or self.info.keys == "host":
            return None
        row = zeroed_slot(c, info)
        encoded = encode_key(c, codec, Location.at(c, row), given)
        if encoded is None:
            return None
        hashed = c.either(
            encoded.has_one_form,
            lambda: Value(I64, hash_words(c, words_at(c, row, info.size))),
            lambda: Value(I64, c.routine(_HASH, address_of(self.info), self._spilled(row))),
            likely=True,
        )
        return Key(row, *encoded, hashed.atom)

    def _spilled(self, row: Atom) -> Atom:
        """A copy of a key for the core, so that the key itself can stay in registers."""
        c, size = self.c, self.fields[0].info.size
        copy = c.emit("slot", "ptr", detail=size)
        for number, bits in enumerate(words_at(c, row, size)):
            c.store(bits, copy, 8 * number, DATA)
        return copy

    def search(
        self,
        run: FieldRun,
        key: Key,
        if_found: Callable[[Found], Value],
        if_absent: Callable[[], Value],
    ) -> Value:
        c, size, where = self.c, self.fields[0].info.size, Found(Variable("i64"), Variable("i64"))
        found, absent, undecided = Block([*where]), Block(), Block()  # type: ignore[list-item]
        index, wanted = Index(c, run.header), words_at(c, key.row, size)

        def is_wanted(position: Atom) -> Atom:
            held = words_at(c, self.entry_at(run, position).address(), size)
            return c.all_of(*map(lambda a, b: c.compare("eq", a, b), held, wanted))

        c.leave_unless(key.fits, absent)
        c.leave_unless(key.has_one_form, undecided)
        index.find(key.hashed, is_wanted, found, absent, undecided)
        with c.within(undecided):
            row = self._spilled(key.row)
            slot = c.routine(_FIND_SLOT, run.header, address_of(self.info), row, key.hashed)
            c.leave_unless(c.compare("sge", slot, 0), absent, None)
            c.jump(found, slot, index.position_in(slot))
        ends = []
        for block, build in (found, partial(if_found, where)), (absent, if_absent):
            with c.within(block):
                result = build()
                c.do("keep", *key.holders)
                ends.append((c.block, result))
        return c.merge(ends)

    def look_up(
        self,
        given: Value,
        if_found: Callable[[FieldRun, Atom], Value],
        if_absent: Callable[[], Value],
    ) -> Value:
        """Searches for a value of any type. `if_found` is given its position."""
        c = self.c
        if key := self.key_for(given):
            run = self.open()
            return self.search(run, key, lambda found: if_found(run, found.position), if_absent)
        number = c.routine(_FIND_POSITION, c.box(self.value), c.box(given))
        return c.either(
            c.compare("ne", number, 0),
            lambda: if_found(self.open(), c.binary("sub", number, 1)),
            if_absent,
        )

    def add(self, key: Key) -> tuple[FieldRun, Atom]:
        """Adds a key that has just been found absent, with a zero value; gives its position."""
        c = self.c
        vector, ready, cramped = Vector(c, self.value), Block(), Block()
        assert isinstance(vector.run, FieldRun)
        c.leave_unless(c.all_of(vector.has_room(), vector.is_unguarded()), cramped)
        index = Index(c, vector.run.header)
        c.leave_unless(c.compare("ne", index.block, 0), cramped)
        c.leave_unless(c.compare("sgt", index.get("room"), 0), cramped)
        c.jump(ready)
        c.block = cramped
        c.routine(_MAKE_ROOM, *vector.judged)
        c.jump(ready)
        c.block = ready
        if (info := self.fields[0].info).holds_blobs:
            branch(c, c.negated(key.has_one_form), partial(own, c, info, key.row), likely=False)
        run = self.open()
        count, at = self.count(run), self.entry_at(run, run.length)
        Index(c, run.header).place(key.hashed, run.length)
        zero_value(c, at, self.entry)
        move_bytes(c, at, Location.at(c, key.row), self.fields[0].info)
        vector.set_length(c.binary("add", run.length, 1, "nsw"))
        c.store(c.binary("add", count, 1, "nsw"), run.header, "pk_table.count", DATA)
        return run, run.length

    def remove(self, found: Found) -> None:
        """The search must be the last thing that happened."""
        c, vector = self.c, Vector(self.c, self.value)
        run = vector.run
        assert isinstance(run, FieldRun)
        vector.permit("PK_REALLOCATE")
        if self.entry.holds_pointers:
            c.routine(_REMOVE, *vector.where, found.slot)
            return
        index, count = Index(c, run.header), self.count(run)
        is_untidy = c.any_of(
            c.compare("eq", c.binary("and", c.binary("add", run.epoch, 1), _TIDY_BITS), 0),
            c.compare("eq", found.position, index.get("first")),
            c.compare("eq", found.position, c.binary("sub", run.length, 1)),
        )
        index.vacate(found)
        c.store(c.binary("sub", count, 1, "nsw"), run.header, "pk_table.count", DATA)
        vector.disturb(found.position)
        branch(c, is_untidy, lambda: c.routine(_TIDY, *vector.where), likely=False)


_TIDY_BITS = from_runtime("PK_TIDY_BITS")
