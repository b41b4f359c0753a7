"""The operations of maps and sets on one key."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NoReturn

from packed._compiler.infer.builder import word
from packed._compiler.infer.context import Context, constant
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import NONE, Type, Value, join
from packed._compiler.infer.values.scalars import LENGTH, boolean
from packed._compiler.ir.nodes import Block
from packed._compiler.ops.attributes import is_built_in
from packed._compiler.ops.containers.edits import can_construct, is_quiet
from packed._compiler.ops.storage.codecs import Codec
from packed._compiler.ops.storage.places import FieldRun, Location, Place
from packed._compiler.ops.storage.records import can_assign, can_overwrite, overwrite
from packed._compiler.ops.storage.rows import (
    can_detach,
    detached,
    freed_on_failure,
    move_bytes,
    type_read,
    zeroed_slot,
)
from packed._compiler.ops.storage.vectors import is_vector
from packed._compiler.ops.tables.entries import Entry, Key, Table, is_table
from packed._compiler.ops.tables.index import Found
from packed._core import Map, Set


def table_in(c: Context, value: Value, *special: str) -> Table | None:
    """None unless the value is a table whose class leaves these special methods alone."""
    cls = value.type.cls
    if cls is None or not is_table(value.type):
        return None
    return Table(c, value) if all(is_built_in(c, cls, name) for name in special) else None


def _map_in(c: Context, value: Value, *special: str) -> tuple[Table, Codec] | None:
    table = table_in(c, value, *special)
    codec = table.codec(1) if table and len(table.fields) > 1 else None
    return (table, codec) if table and codec else None


def _editable_key(table: Table, given: Value) -> Key | None:
    is_simple = is_vector(table.value.type) and not table.fields[0].info.holds_refs
    return table.key_for(given) if is_simple else None


def _raise_key_error(key: object) -> NoReturn:
    raise KeyError(key)


def _missing(c: Context, key: Value) -> Callable[[], Value]:
    def fail() -> Value:
        raise c.fail(_raise_key_error, c.passed(key))

    return fail


def _refuse_key(cls: type[Map[object, object] | Set[object]], key: object) -> NoReturn:
    """Has the core refuse the key, in its own words."""
    table = cls()
    (table._put if isinstance(table, Map) else table.add)(key)
    raise AssertionError(f"compiled code has refused the key {key!r}, which the core takes")


def _require_fit(c: Context, table: Table, key: Key, given: Value) -> None:
    misfit = Block()
    with c.within(misfit):
        raise c.fail(_refuse_key, c.box(constant(table.info.cls)), c.passed(given))
    c.leave_unless(key.fits, misfit)


def _value_type(c: Context, table: Table, codec: Codec) -> Type:
    somewhere = Value(LENGTH, word(0))
    place = Entry.of([table.value, somewhere, somewhere], codec.info)
    return type_read(c, codec, place if codec.info.has_views else None)


@rule(len, Place)
def length(c: Context, value: Value) -> Value | None:
    table = table_in(c, value, "__len__")
    return Value(LENGTH, table.count(table.open())) if table else None


@rule(operator.contains, Place, Type)
def contains(c: Context, value: Value, key: Value) -> Value | None:
    table = table_in(c, value, "__contains__")
    return table.look_up(key, lambda *_: boolean(True), lambda: boolean(False)) if table else None


def _value_or(
    found: tuple[Table, Codec] | None, key: Value, otherwise: Callable[[], Value]
) -> Value | None:
    if found is None:
        return None
    table, codec = found
    return table.look_up(key, lambda run, at: table.read(codec, run, at), otherwise)


@rule(operator.getitem, Place, Type)
def item(c: Context, value: Value, key: Value) -> Value | None:
    key = c.shared(key)
    return _value_or(_map_in(c, value, "__getitem__", "__missing__"), key, _missing(c, key))


@rule(Map.get, Place, Type)
@rule(Map.get, Place, Type, Type)
def get(c: Context, value: Value, key: Value, *default: Value) -> Value | None:
    return _value_or(_map_in(c, value), key, lambda: default[0] if default else Value(NONE))


def _add(c: Context, table: Table, key: Key, codec: Codec, converted: Value | None) -> FieldRun:
    if converted is None or not codec.info.holds_blobs:
        run, position = table.add(key)
        if converted is not None:
            codec.put(c, table.entry_at(run, position).field(table.fields[1]), converted)
        return run
    staged = Location.at(c, zeroed_slot(c, codec.info))  # since storing long text can fail
    with freed_on_failure(c, codec.info, staged):
        codec.put(c, staged, converted)
        run, position = table.add(key)
    move_bytes(c, table.entry_at(run, position).field(table.fields[1]), staged, codec.info)
    return run


def _store(c: Context, table: Table, codec: Codec, given: Value, value: Value) -> Value | None:
    key = _editable_key(table, given)
    if key is None:
        return None
    _require_fit(c, table, key, given)
    converted = codec.converted(c, value)
    run = table.open(writing=True)

    def replace(found: Found) -> Value:
        at = table.entry_at(run, found.position).field(table.fields[1])
        return overwrite(c, codec, at._replace(holder=table.value), converted)

    def add() -> Value:
        _add(c, table, key, codec, converted)
        return Value(NONE)

    return table.search(run, key, replace, add)


@rule(operator.setitem, Place, Type, Type)
def assign(c: Context, value: Value, key: Value, stored: Value) -> Value | None:
    found = _map_in(c, value, "__setitem__")
    return _store(c, *found, key, stored) if found and can_assign(found[1], stored) else None


@rule(Map.store, Place, Type, Type)
def store(c: Context, value: Value, key: Value, stored: Value) -> Value | None:
    found = _map_in(c, value)
    return _store(c, *found, key, stored) if found and can_overwrite(found[1], stored) else None


@rule(Map.setdefault, Place, Type)
@rule(Map.setdefault, Place, Type, Type)
def set_default(c: Context, value: Value, given: Value, *default: Value) -> Value | None:
    if (found := _map_in(c, value)) is None:
        return None
    table, codec = found
    info, key = codec.info, _editable_key(table, given)

    def by_core() -> Value:
        made = c.through_python(constant(Map.setdefault), [value, given, *default], {})
        return c.guess(made.atom, _value_type(c, table, codec).reboxed())

    def read(run: FieldRun) -> Callable[[Found], Value]:
        return lambda found: table.read(codec, run, found.position)

    def add() -> Value:
        assert key is not None
        _require_fit(c, table, key, given)
        if not default and info.kind != "record":
            run = _add(c, table, key, codec, None)
            return table.read(codec, run, run.length)
        stored = default[0] if default else c.apply(info.cls)
        converted = codec.converted(c, stored) if codec.takes(stored.type) else None
        if converted is None:
            c.invoke(Map.setdefault, value, given, stored)
            return c.apply(operator.getitem, value, given)
        c.do("keep", *(atom for atom in stored.atoms if atom.kind == "ref"))

        def add_converted() -> Value:
            run = _add(c, table, key, codec, converted)
            return table.read(codec, run, run.length)

        if default and is_quiet(info) and not info.holds_pointers:
            return add_converted()
        run = table.open()  # Python code may have run, and stored the key
        return table.search(run, key, read(run), add_converted)

    if key is None or (not default and info.kind == "record" and not can_construct(c, info)):
        return table.look_up(given, lambda run, at: table.read(codec, run, at), by_core)
    run = table.open()
    return table.search(run, key, read(run), add)


@rule(Map.pop, Place, Type)
@rule(Map.pop, Place, Type, Type)
def pop(c: Context, value: Value, given: Value, *default: Value) -> Value | None:
    if (found := _map_in(c, value)) is None:
        return None
    table, codec = found
    key, read = _editable_key(table, given), _value_type(c, table, codec)
    if key is None or not is_quiet(codec.info) or (codec.info.has_views and not can_detach(read)):
        likely = join(read.reboxed(), default[0].type.reboxed() if default else read.reboxed())
        return c.guess(c.invoke(Map.pop, value, given, *default), likely)
    run = table.open()

    def take(found: Found) -> Value:
        copy = detached(c, codec, table.read(codec, run, found.position))
        table.remove(found)
        return copy

    return table.search(run, key, take, (lambda: default[0]) if default else _missing(c, given))


def _remove(table: Table | None, given: Value, otherwise: Callable[[], Value]) -> Value | None:
    key = _editable_key(table, given) if table else None
    if table is None or key is None:
        return None

    def remove(found: Found) -> Value:
        table.remove(found)
        return Value(NONE)

    return table.search(table.open(), key, remove, otherwise)


@rule(operator.delitem, Place, Type)
def delete(c: Context, value: Value, key: Value) -> Value | None:
    table = table_in(c, value, "__delitem__")
    return _remove(table, key, _missing(c, key)) if table and len(table.fields) > 1 else None


def _set_in(c: Context, value: Value) -> Table | None:
    table = table_in(c, value)
    return table if table and len(table.fields) == 1 else None


rule(Set.remove, Place, Type)(lambda c, keys, key: _remove(_set_in(c, keys), key, _missing(c, key)))
rule(Set.discard, Place, Type)(
    lambda c, keys, key: _remove(_set_in(c, keys), key, lambda: Value(NONE))
)


@rule(Set.add, Place, Type)
def add_key(c: Context, value: Value, given: Value) -> Value | None:
    table = _set_in(c, value)
    key = _editable_key(table, given) if table else None
    if table is None or key is None:
        return None
    _require_fit(c, table, key, given)

    def add() -> Value:
        table.add(key)
        return Value(NONE)

    return table.search(table.open(), key, lambda _: Value(NONE), add)
