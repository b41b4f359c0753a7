"""Finding, adding and removing the entries of a table."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, NoReturn

from packed._compiler import ir
from packed._compiler.infer import Context, Value, need, ty
from packed._compiler.ops.storage import rows
from packed._compiler.ops.storage.codecs import Codec, Encoded, field_codec
from packed._compiler.ops.storage.places import Location, Place, Slot
from packed._compiler.ops.storage.runs import LIST_LENGTH, FieldRun, Vector, is_vector
from packed._compiler.ops.tables.index import Index, hash_words
from packed._core import Map, StaleViewError, TypeInfo

_TIDY_BITS = ir.from_runtime("PK_TIDY_BITS")


def is_table(given: ty.Type) -> bool:
    return isinstance(given, Place) and given.info.keys is not None and given.cls is not None


def _stale_value(label: str) -> NoReturn:
    raise StaleViewError(
        f"this view is stale: records of {label} were moved or removed since it was made. "
        "Look its key up again"
    )


class Entries(FieldRun):
    """A table, resolved. Its elements are a map's values, with gaps where some were removed."""

    def __init__(self, c: Context, table: Value, writing: bool = False) -> None:
        super().__init__(c, table, writing)
        self.entry, value = self.slot.info, self.slot.info.fields[-1]
        self.slot = Slot(value.info, self.entry, value)

    def count(self) -> ir.Atom:
        return self.c.load("i64", self.header, "pk_table.count", LIST_LENGTH)

    def key_at(self, position: ir.Atom) -> Location:
        """Where an entry starts."""
        row = self.c.element(self.heap, position, self.entry.size)
        return Location.at(self.c, row, of=self.sequence)

    def locate(self, index: ir.Atom) -> Location:
        return self.key_at(index).field(self.entry.fields[1])

    def place(self, index: ir.Atom) -> Value:
        return Entry.of(super().place(index).parts, self.slot.info)


class Entry(Place):
    """The value for a key. Its parts are a table, a position, and the epoch when that was found."""

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        table, position, epoch = value.parts
        run = Entries(c, table, writing)
        c.check(run.has_kept(position.atom, epoch.atom), _stale_value, run.label)
        return run.locate(position.atom)

    def box(self, c: Context, value: Value) -> ir.Atom:
        table = c.box(value.parts[0])
        self.locate(c, value, False)
        return c.routine("entry_value", table, value.parts[1])


class Key(NamedTuple):
    """A value, and the row that holds it as the table stores its keys."""

    given: Value
    row: Location
    encoded: Encoded
    hashed: ir.Atom


class Found(NamedTuple):
    """An entry, and its slot in the index."""

    run: Entries
    slot: ir.Atom
    position: ir.Atom

    def read(self) -> Value:
        return self.run.read(self.position)


_IfFound = Callable[[Found], object]
_IfAbsent = Callable[[], object]


def _refuse_key(info: TypeInfo, key: object) -> NoReturn:
    """Has the core refuse the key, in its own words."""
    table = info.cls()
    (table._put if isinstance(table, Map) else table.add)(key)
    raise AssertionError(f"compiled code has refused the key {key!r}, which the core takes")


class Table:
    """A map or a set, of which nothing is resolved until it is asked for."""

    def __init__(self, c: Context, value: Value) -> None:
        self.c, self.value, self.info = c, value, value.type_as(Place).info
        self.entry = need(self.info.element)
        self.key_info, self.is_map = self.entry.fields[0].info, len(self.entry.fields) > 1

    def codec(self, number: int) -> Codec | None:
        """That of the keys for 0, and of a map's values for 1."""
        fields = self.entry.fields
        return field_codec(self.entry, fields[number]) if number < len(fields) else None

    def key_for(self, given: Value) -> Key | None:
        """None if only the core can tell what the value equals."""
        c, codec = self.c, self.codec(0)
        if codec is None or self.info.keys == "host":
            return None
        row = rows.zeroed_slot(c, self.key_info)
        if (encoded := codec.put_key(c, row, given)) is None:
            return None
        hashed = c.either(
            encoded.has_one_form,
            lambda: Value(ty.I64, hash_words(c, self._words(row))),
            lambda: Value(ty.I64, c.routine("hash_key", self.info, self._spilled(row))),
            likely=True,
        )
        return Key(given, row, encoded, hashed.atom)

    def key_to_edit(self, given: Value) -> Key | None:
        """The same, for a key that is to be added or removed."""
        is_simple = is_vector(self.value.type) and not self.key_info.holds_refs
        return self.key_for(given) if is_simple else None

    def require_fit(self, key: Key) -> None:
        self.c.require(key.encoded.fits, partial(_refuse_key, self.info), key.given)

    def _words(self, key: Location) -> list[ir.Atom]:
        at, size = key.address(), self.key_info.size
        return [self.c.load(kind, at, offset, ir.DATA) for offset, kind in rows.words(size)]

    def _spilled(self, key: Location) -> ir.Atom:
        """A copy of a key for the core, so that the key itself can stay in registers."""
        copy = self.c.emit("slot", "ptr", detail=self.key_info.size)
        for number, bits in enumerate(self._words(key)):
            self.c.store(bits, copy, 8 * number, ir.DATA)
        return copy

    def search(
        self, key: Key, if_found: _IfFound, if_absent: _IfAbsent, writing: bool = False
    ) -> Value:
        """The result of one of two steps. It is None for a step that gives no `Value`."""
        c, absent, undecided = self.c, ir.Block(), ir.Block()
        found = ir.Block([ir.Variable("i64"), ir.Variable("i64")])
        run = Entries(c, self.value, writing)
        index, wanted = Index(c, run.header), self._words(key.row)

        def is_wanted(position: ir.Atom) -> ir.Atom:
            held = self._words(run.key_at(position))
            return c.all_of(*map(partial(c.compare, "eq"), held, wanted))

        c.leave_unless(key.encoded.fits, absent)
        c.leave_unless(key.encoded.has_one_form, undecided)
        at_home = index.find(key.hashed, is_wanted, absent, undecided)
        if len(wanted) == 1:
            c.do("found", run.count(), run.header, ir.address_of(self.info), *wanted)
        c.jump(found, *at_home)
        with c.within(undecided):
            row = self._spilled(key.row)
            slot = c.routine("find_slot", run.header, self.info, row, key.hashed)
            c.leave_unless(c.compare("sge", slot, 0), absent, None)
            c.jump(found, slot, index.position_in(slot))
        ends, entry = [], Found(run, *found.parameters)
        for block, build in (found, partial(if_found, entry)), (absent, if_absent):
            with c.within(block):
                result = build()
                c.do("keep", *key.encoded.holders)
                ends.append((c.block, result if isinstance(result, Value) else Value(ty.NONE)))
        return c.merge(ends)

    def look_up(
        self, given: Value, if_found: Callable[[Found], Value], if_absent: Callable[[], Value]
    ) -> Value:
        """Searches for a value of any type. What is found may have no slot."""
        c = self.c
        if key := self.key_for(given):
            return self.search(key, if_found, if_absent)
        number = c.routine("find_position", self.value, given)

        def found() -> Value:
            return if_found(Found(Entries(c, self.value), ir.word(-1), c.binary("sub", number, 1)))

        return c.either(c.nonzero(number), found, if_absent)

    def add(self, key: Key) -> Entries:
        """Adds a key that has just been found absent, with a zero value, at the run's `length`."""
        c = self.c
        vector, ready, cramped = Vector(c, self.value), ir.Block(), ir.Block()
        c.leave_unless(vector.can_grow(), cramped)
        index = Index(c, vector.where[0])
        c.leave_unless(c.nonzero(index.block), cramped)
        c.leave_unless(c.compare("sgt", index.get("room"), 0), cramped)
        c.jump(ready)
        c.block = cramped
        c.routine("make_table_room", *vector.judged)
        c.jump(ready)
        c.block = ready
        if self.key_info.holds_blobs:
            is_borrowed = c.negated(key.encoded.has_one_form)
            c.when(is_borrowed, partial(rows.own, c, self.key_info, key.row), likely=False)
        run = Entries(c, self.value)
        count, at = run.count(), run.key_at(run.length)
        Index(c, run.header).place(key.hashed, run.length)
        rows.zero_value(c, at, self.entry)
        rows.move_bytes(c, at, key.row, self.key_info)
        vector.set_length(c.binary("add", run.length, 1, "nsw"))
        c.store(c.binary("add", count, 1, "nsw"), run.header, "pk_table.count", ir.DATA)
        return run

    def put(self, key: Key, codec: Codec, converted: Value) -> Entries:
        """As `add`, with a value."""
        c, info = self.c, codec.info
        if not info.holds_blobs:
            run = self.add(key)
            codec.put(c, run.locate(run.length), converted)
            return run
        staged = rows.zeroed_slot(c, info)  # since storing long text can fail
        with rows.freed_on_failure(c, info, staged):
            codec.put(c, staged, converted)
            run = self.add(key)
        rows.move_bytes(c, run.locate(run.length), staged, info)
        return run

    def remove(self, found: Found) -> None:
        """The search must be the last thing that happened."""
        c, (run, slot, position) = self.c, found
        vector = Vector(c, self.value).permit("PK_REALLOCATE")
        if self.entry.holds_pointers:
            c.routine("remove_entry", *vector.where, slot)
            return
        index, count = Index(c, run.header), run.count()
        next_epoch = c.binary("add", vector.run.epoch, 1)
        is_untidy = c.any_of(
            c.compare("eq", c.binary("and", next_epoch, _TIDY_BITS), 0),
            c.compare("eq", position, index.get("first")),
            c.compare("eq", position, c.binary("sub", run.length, 1)),
        )
        index.vacate(slot, position)
        c.store(c.binary("sub", count, 1, "nsw"), run.header, "pk_table.count", ir.DATA)
        vector.disturb(position)
        c.when(is_untidy, lambda: c.routine("tidy_table", *vector.where), likely=False)
