"""The operations of maps and sets on one key."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, rule, ty
from packed._compiler.ops.storage import rows
from packed._compiler.ops.storage.blobs import freed_on_failure
from packed._compiler.ops.storage.codecs import Codec, read, type_given
from packed._compiler.ops.storage.construction import can_construct
from packed._compiler.ops.storage.records import can_write, is_left_alone, overwrite
from packed._compiler.ops.tables.entries import Entries, Found, Key, Table, is_table
from packed._core import Map, Set


def _raise_key_error(key: object) -> NoReturn:
    raise KeyError(key)


def _default_or_error(c: Context, key: Value, *default: Value) -> Callable[[], Value]:
    """The step for a key that is absent."""

    def give() -> Value:
        if not default:
            raise c.fail(_raise_key_error, key)
        return default[0]

    return give


def _type_read(c: Context, value: Value) -> ty.Type:
    return type_given(c, lambda: read(c, Entries(c, value), ir.word(0)))


@rule(len, is_table)
def length(c: Context, value: Value) -> Value | None:
    return (
        Value(ty.LENGTH, Entries(c, value).count()) if is_left_alone(c, value, "__len__") else None
    )


@rule(operator.contains, is_table, ty.Type)
def contains(c: Context, value: Value, key: Value) -> Value | None:
    if not is_left_alone(c, value, "__contains__"):
        return None
    return Table(c, value).look_up(key, lambda _: boolean(True), lambda: boolean(False))


@rule(operator.getitem, is_table, ty.Type)
def item(c: Context, value: Value, key: Value) -> Value | None:
    table, key = Table(c, value), c.shared(key)
    if not (table.codec(1) and is_left_alone(c, value, "__getitem__", "__missing__")):
        return None
    return table.look_up(key, Found.read, _default_or_error(c, key))


@rule(Map.get, is_table, ty.Type)
@rule(Map.get, is_table, ty.Type, ty.Type)
def get(c: Context, value: Value, key: Value, *given: Value) -> Value | None:
    table, default = Table(c, value), given[0] if given else Value(ty.NONE)
    return table.look_up(key, Found.read, lambda: default) if table.codec(1) else None


def _add(c: Context, table: Table, key: Key, codec: Codec, converted: Value) -> Entries:
    """As `Table.add`, with a value."""
    if not codec.info.holds_blobs:
        run = table.add(key)
        codec.put(c, run.locate(run.length), converted)
        return run
    staged = rows.zeroed_slot(c, codec.info)  # since storing long text can fail
    with freed_on_failure(c, codec.info, staged):
        codec.put(c, staged, converted)
        run = table.add(key)
    rows.move_bytes(c, run.locate(run.length), staged, codec.info)
    return run


@rule.for_each((operator.setitem, Map.store), is_table, ty.Type, ty.Type)
def write(function: object, c: Context, value: Value, given: Value, new: Value) -> Value | None:
    table = Table(c, value)
    if function is operator.setitem and not is_left_alone(c, value, "__setitem__"):
        return None
    codec = table.codec(1)
    if not (codec and can_write(function, codec, new) and (key := table.key_to_edit(given))):
        return None
    table.require_fit(key)
    converted = codec.converted(c, new)

    def replace(found: Found) -> Value:
        return overwrite(c, codec, found.run.locate(found.position), converted)

    def add() -> None:
        _add(c, table, key, codec, converted)

    return table.search(key, replace, add, writing=True)


@rule(Map.setdefault, is_table, ty.Type)
@rule(Map.setdefault, is_table, ty.Type, ty.Type)
def set_default(c: Context, value: Value, given: Value, *default: Value) -> Value | None:
    table = Table(c, value)
    if (codec := table.codec(1)) is None:
        return None
    info, key = codec.info, table.key_to_edit(given)

    def by_core() -> Value:
        made = c.interpret(Map.setdefault, value, given, *default)
        return c.guess(made.atom, _type_read(c, value).reboxed())

    if key is None or (not default and info.kind == "record" and not can_construct(c, info)):
        return table.look_up(given, Found.read, by_core)

    def added(converted: Value | None) -> Value:
        run = _add(c, table, key, codec, converted) if converted else table.add(key)
        return read(c, run, run.length)

    def add() -> Value:
        table.require_fit(key)
        if not default and info.kind != "record":
            return added(None)
        stored = default[0] if default else c.apply(info.cls)
        if not codec.takes(stored.type):
            c.invoke(Map.setdefault, value, given, stored)
            return c.apply(operator.getitem, value, given)
        converted = codec.converted(c, stored)
        c.do("keep", *(atom for atom in stored.atoms if atom.kind == "ref"))
        if default and rows.is_quiet(info) and not info.holds_pointers:
            return added(converted)
        # Python code may have run, and stored the key.
        return table.search(key, Found.read, partial(added, converted))

    return table.search(key, Found.read, add)


@rule(Map.pop, is_table, ty.Type)
@rule(Map.pop, is_table, ty.Type, ty.Type)
def pop(c: Context, value: Value, given: Value, *default: Value) -> Value | None:
    table = Table(c, value)
    if (codec := table.codec(1)) is None:
        return None
    key, held = table.key_to_edit(given), _type_read(c, value)
    if key is None or not (rows.is_quiet(codec.info) and rows.can_detach(codec.info, held)):
        likely = ty.join_all(each.reboxed() for each in (held, *(it.type for it in default)))
        return c.guess(c.invoke(Map.pop, value, given, *default), likely)

    def take(found: Found) -> Value:
        copy = c.merged_with(rows.detached(c, codec.info, found.read()), *default)
        table.remove(found)
        return copy

    return table.search(key, take, _default_or_error(c, given, *default))


@rule.for_each((operator.delitem, Set.remove, Set.discard), is_table, ty.Type)
def remove(function: object, c: Context, value: Value, given: Value) -> Value | None:
    table, is_del = Table(c, value), function is operator.delitem
    if table.is_map != is_del or (is_del and not is_left_alone(c, value, "__delitem__")):
        return None
    key, default = table.key_to_edit(given), [Value(ty.NONE)] if function is Set.discard else []
    return table.search(key, table.remove, _default_or_error(c, given, *default)) if key else None


@rule(Set.add, is_table, ty.Type)
def add_key(c: Context, value: Value, given: Value) -> Value | None:
    table = Table(c, value)
    if table.is_map or (key := table.key_to_edit(given)) is None:
        return None
    table.require_fit(key)

    def add() -> None:
        table.add(key)

    return table.search(key, lambda _: None, add)
