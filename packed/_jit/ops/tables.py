"""Finding, storing and removing one entry of a HashMap or HashSet.

As in reshaping.py, a change is made inline if the root is already claimed and the entries are plain
bytes, and is otherwise left to csrc/bridge/table_edits.c.
"""

from collections.abc import Callable
from typing import Any

from numba.core import types

from packed._core import AssignmentError
from packed._jit.codegen.emit import (
    BRIDGE,
    NO_EFFECT,
    NULL,
    POINTER,
    VOID,
    WORD,
    Code,
    Effect,
    Value,
    declare_effect,
)
from packed._jit.ops import containers
from packed._jit.ops.construction import build
from packed._jit.ops.exceptions import raise_object
from packed._jit.ops.reshaping import Vector
from packed._jit.ops.steps import shared
from packed._jit.ops.table_keys import Key, found_in, search, stage_key
from packed._jit.ops.writes import assign, copied, pin_of, replace, staged
from packed._jit.types.base import each_case
from packed._jit.types.indexes import Found, Index
from packed._jit.types.leaves import Slot
from packed._jit.types.positions import Span, address, on_stack, require_writable
from packed._jit.types.tables import TableView, header_of, pair_of, part_of
from packed._jit.types.views import List, Positioned, read

declare_effect(
    NO_EFFECT,
    "tidy_key",
    *(f"table_{name}" for name in ("hash", "find", "last", "tidy", "make_room")),
)
declare_effect(Effect.MAKES_GARBAGE, "table_insert", "table_remove")


class _Entries(Vector):
    """The entries of a table that is about to change."""

    def __init__(self, code: Code, table: Value) -> None:
        kind = table.type
        super().__init__(code, Value(List(kind.info_key, kind.position), table.ll))

    def _may_move(self) -> Any:
        unexported = self.code.compare(self.code.header(self._guard(), "guard.exports"), "==", 0)
        return self.code.builder.and_(self._is_claimed(), unexported)

    def _count(self, change: int) -> None:
        count = self.code.add(self.code.header(self.header, "table.count"), change)
        self.code.set_header(self.header, "table.count", count)

    def insert(self, key: Key, hashed: Any, source: Value | None) -> None:
        code, builder, entry = self.code, self.code.builder, self.kind.item.info
        if not self.is_plain:
            value = (NULL, *Span(NULL))
            if source is not None:
                value = (pin_of(code, source), *source.type.span(code, source))
            self.edit("table_insert", key.row, hashed, *value)
            return
        rows = [key.row]
        if source is not None:  # it may be in the block that is about to be outgrown
            rows.append(address(code, copied(code, Slot.of(entry, entry.fields[1]), source)))
        has_room = builder.and_(
            code.compare(self.length, "<", code.header(self.header, "list.capacity")),
            code.compare(Index(code, self.header).get("room"), ">", 0),
        )
        with code.unless(builder.and_(self._may_move(), has_room)):
            self.edit("table_make_room", 1)
        Index(code, self.header).place(hashed, self.length)
        heap = code.header(self.header, "list.heap", POINTER)
        for field, row in zip(entry.fields, rows, strict=True):
            offset = code.add(code.multiply(self.length, entry.size), field.offset)
            code.copy(code.at(heap, offset), row, field.size)
        self.set_length(code.add(self.length, 1))
        self._count(1)

    def remove(self, found: Found) -> None:
        code, builder = self.code, self.code.builder
        if not self.is_plain:
            self.edit("table_remove", found.slot)
            return
        with code.unless(self._may_move()):
            self.edit("table_make_room", 0)  # only to claim it, or to raise
        index = Index(code, self.header)
        index.vacate(found)
        self._count(-1)
        self.disturb(found.position)
        is_inside = builder.and_(
            code.compare(found.position, "!=", index.get("first")),
            code.compare(found.position, "!=", code.add(self.length, -1)),
        )
        with code.unless(
            builder.and_(is_inside, code.has_bits(code.add(self.epoch, 1), BRIDGE["TIDY_BITS"]))
        ):
            code.call("table_tidy", VOID, code.info(self.kind.info_key), self.header)


def _find(code: Code, this: Value, key: Value) -> Found:
    return search(code, this, stage_key(code, this, key))[0]


def _either(code: Code, found: Found, there: Callable[[], Value], default: Value | None) -> Value:
    """What `there` gives if the key was found, and else the default."""
    flag = code.make(types.Optional(types.int64), valid=found.is_there)
    otherwise = code.none() if default is None else default
    return each_case(
        code, flag, lambda case: shared(code, otherwise if case.type == types.none else there())
    )


def _require(code: Code, this: Value, key: Value) -> Found:
    staged_key = stage_key(code, this, key)
    found, size = search(code, this, staged_key)[0], this.type.slot(0).info.size
    with code.unless(found.is_there):
        code.require(staged_key.fits, KeyError, f"the key does not fit in {this.type}")
        if code.dry:  # making the exception runs Python code, but what catches it allows for that
            code.fail(KeyError, "")
        else:
            row = code.scratch(size)
            code.copy(row, staged_key.row, size)  # so that the key itself can stay in registers
            raise_object(
                code, code.call("missing_key", POINTER, code.info(this.type.info_key), row)
            )
    return found


def _value_at(code: Code, this: Value, position: Any) -> Value:
    return read(code, *part_of(code, this, position, 1))


def _zeros(code: Code, slot: Slot) -> Value:
    return on_stack(code, slot.info, code.scratch(slot.info.size, zeroed=True))


def _default(code: Code, slot: Slot) -> Value:
    return build(code, slot.info, (), {}) if slot.info.kind == "record" else _zeros(code, slot)


def length(code: Code, this: Value, /) -> Value:
    count = code.header(header_of(code, this.type.walk(code, this)[0]), "table.count")
    return Value(types.int64, code.natural(count))


def contains(code: Code, this: Value, key: Value, /) -> Value:
    return Value(types.boolean, _find(code, this, key).is_there)


def get_item(code: Code, this: Value, key: Value, /) -> Value:
    return _value_at(code, this, _require(code, this, key).position)


def get(code: Code, this: Value, key: Value, default: Value | None = None, /) -> Value:
    found = _find(code, this, key)
    info = this.type.slot(1).info
    if info.reads_as_view and (default is None or default.type == types.none):
        # Making a view reads no entry, so this needs no branch.
        view = _value_at(code, this, found.position)
        return code.make(types.Optional(view.type), data=view, valid=found.is_there)
    return _either(code, found, lambda: _value_at(code, this, found.position), default)


def put(code: Code, this: Value, key: Value, source: Value | None, keep_finals: bool) -> Value:
    """Stores a copy of the value at the position `source`, which for a set is None."""
    staged_key = stage_key(code, this, key, storing=True)
    found, hashed = search(code, this, staged_key)
    with code.builder.if_else(found.is_there) as (there, absent):
        with there:
            if source is not None:
                slot, position = part_of(code, this, found.position, 1)
                require_writable(code, position, slot.label)
                replace(code, slot, position, source, keep_finals)
        with absent:
            _Entries(code, this).insert(staged_key, hashed, source)
    return code.none()


def store(code: Code, this: Value, key: Value, value: Value, /) -> Value:
    return put(code, this, key, staged(code, this.type.slot(1), value), keep_finals=True)


def put_row(code: Code, this: Value, key: Value, value: Value | None = None, /) -> Value:
    """For a table that is still being filled: a tuple makes a record, and Final does not apply."""
    slot = this.type.slot(1)
    source = _default(code, slot) if value is None else staged(code, slot, value, as_rows=True)
    return put(code, this, key, source, keep_finals=False)


def add(code: Code, this: Value, key: Value, /) -> Value:
    return put(code, this, key, None, keep_finals=False)


def set_item(code: Code, this: Value, key: Value, values: Value, /) -> Value:
    slot, remedy = this.type.slot(1), "use store(key, value) to copy one in"

    def set_case(value: Value) -> Value:
        if not (
            slot.info.reads_as_view or (slot.info.has_views and isinstance(value.type, Positioned))
        ):
            return store(code, this, key, value)
        found = _find(code, this, key)
        message = f"{this.type} stores its values inline and cannot keep a reference: {remedy}"
        code.require(found.is_there, AssignmentError, message)
        return assign(code, *part_of(code, this, found.position, 1), value, remedy)

    return each_case(code, values, set_case)


def setdefault(code: Code, this: Value, key: Value, default: Value | None = None, /) -> Value:
    slot, staged_key = this.type.slot(1), stage_key(code, this, key, storing=True)
    found, hashed = search(code, this, staged_key)
    position = code.variable(found.position)
    with code.unless(found.is_there):
        source = _default(code, slot) if default is None else staged(code, slot, default)
        entries = _Entries(code, this)
        code.builder.store(entries.length, position)
        entries.insert(staged_key, hashed, source)
    return _value_at(code, this, code.builder.load(position))


def _taken(code: Code, this: Value, found: Found, columns: tuple[int, ...]) -> Value:
    """Removes an entry, and gives copies of these parts of it."""
    places = (part_of(code, this, found.position, column) for column in columns)
    parts = [containers.detached(code, read(code, *place)) for place in places]
    _Entries(code, this).remove(found)
    return parts[0] if len(parts) == 1 else pair_of(code, parts)


def pop(code: Code, this: Value, key: Value, default: Value | None = None, /) -> Value:
    if default is None:
        return _taken(code, this, _require(code, this, key), (1,))
    found = _find(code, this, key)
    return _either(code, found, lambda: _taken(code, this, found, (1,)), default)


def pop_last(code: Code, this: Value, /) -> Value:
    header = header_of(code, this)
    found = found_in(
        code, header, code.call("table_last", WORD, code.info(this.type.info_key), header)
    )
    code.require(found.is_there, KeyError, f"{this.type} is empty")
    return _taken(code, this, found, (0, 1) if this.type.is_map else (0,))


def remove(code: Code, this: Value, key: Value, /) -> Value:
    found = _require(code, this, key)
    _Entries(code, this).remove(found)
    return code.none()


def discard(code: Code, this: Value, key: Value, /) -> Value:
    found = _find(code, this, key)
    with code.builder.if_then(found.is_there):
        _Entries(code, this).remove(found)
    return code.none()


def make_room(code: Code, this: Value, extra: Value, /) -> Value:
    with code.builder.if_then(code.compare(extra.ll, ">", 0)):
        _Entries(code, this).edit("table_make_room", extra.ll)
    return code.none()


def clear(code: Code, this: Value, /) -> Value:
    slot = Slot(this.type.info, str(this.type))
    replace(code, slot, code.part(this, "position"), _zeros(code, slot), keep_finals=False)
    return code.none()


def viewed(what: str) -> Callable[[Code, Value], Value]:
    return lambda code, this, /: code.make(TableView(this.type, what, False), table=this)


def backwards(code: Code, this: Value, /) -> Value:
    table, what, is_backwards = this.type.walk(code, this)
    return code.make(TableView(table.type, what, not is_backwards), table=table)
