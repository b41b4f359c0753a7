"""The operations of maps and sets: those on one key, and loops over a table or a view of it."""

from __future__ import annotations

import operator
from functools import partial
from types import FunctionType
from typing import NoReturn

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, need, rule, ty
from packed._compiler.ops.storage import rows
from packed._compiler.ops.storage.construction import can_construct
from packed._compiler.ops.storage.records import is_left_alone, overwrite, writer
from packed._compiler.ops.storage.runs import default_or, type_given
from packed._compiler.ops.tables.entries import Entries, Found, Table, is_table
from packed._compiler.ops.tables.index import Index
from packed._containers.maps import HashMap
from packed._core import Map, Set, StaleViewError

# Which of an entry's fields each view gives.
_FIELDS = {"keys": (0,), "values": (1,), "items": (0, 1)}


def _absent(key: object) -> NoReturn:
    raise KeyError(key)


def _type_read(c: Context, value: Value) -> ty.Type:
    return type_given(c, lambda: Entries(c, value).read(ir.word(0)))


@rule(len, is_table)
def length(c: Context, value: Value) -> Value:
    need(is_left_alone(c, value, "__len__"))
    return Value(ty.LENGTH, Entries(c, value).count())


@rule(operator.contains, is_table, ty.Type)
def contains(c: Context, value: Value, key: Value) -> Value:
    need(is_left_alone(c, value, "__contains__"))
    return Table(c, value).look_up(key, lambda _: boolean(True), lambda: boolean(False))


@rule(operator.getitem, is_table, ty.Type)
def item(c: Context, value: Value, key: Value) -> Value:
    table, key = Table(c, value), c.shared(key)
    need(table.codec(1) and is_left_alone(c, value, "__getitem__", "__missing__"))
    return table.look_up(key, Found.read, lambda: default_or(c, (), _absent, key))


@rule(Map.get, is_table, ty.Type, ty.Type, optional=1)
def get(c: Context, value: Value, key: Value, *given: Value) -> Value:
    table, default = Table(c, value), given[0] if given else Value(ty.NONE)
    need(table.codec(1))
    return table.look_up(key, Found.read, lambda: default)


@rule.for_each((operator.setitem, Map.store), is_table, ty.Type, ty.Type)
def write(function: object, c: Context, value: Value, given: Value, new: Value) -> Value:
    table = Table(c, value)
    need(function is Map.store or is_left_alone(c, value, "__setitem__"))
    codec, key = need(writer(function, table.codec(1), new)), need(table.key_to_edit(given))
    table.require_fit(key)
    converted = codec.converted(c, new)

    def replace(found: Found) -> Value:
        return overwrite(c, codec, found.run.locate(found.position), converted)

    return table.search(key, replace, partial(table.put, key, codec, converted), writing=True)


@rule(Map.setdefault, is_table, ty.Type, ty.Type, optional=1)
def set_default(c: Context, value: Value, given: Value, *default: Value) -> Value:
    table = Table(c, value)
    codec = need(table.codec(1))
    info, key = codec.info, table.key_to_edit(given)

    def by_core() -> Value:
        made = c.interpret(Map.setdefault, value, given, *default)
        return c.guess(made.atom, _type_read(c, value).reboxed())

    if key is None or (not default and info.kind == "record" and not can_construct(c, info)):
        return table.look_up(given, Found.read, by_core)

    def added(converted: Value | None) -> Value:
        run = table.put(key, codec, converted) if converted else table.add(key)
        return run.read(run.length)

    def add() -> Value:
        table.require_fit(key)
        if not default and info.kind != "record":
            return added(None)
        stored = default[0] if default else c.apply(info.cls)
        if not codec.takes(stored.type):
            c.invoke(Map.setdefault, value, given, stored)
            return table.search(key, Found.read, lambda: default_or(c, (), _absent, given))
        converted = codec.converted(c, stored)
        c.do("keep", *(atom for atom in stored.atoms if atom.kind == "ref"))
        if default and rows.is_quiet(info) and not info.holds_pointers:
            return added(converted)
        # Python code may have run, and stored the key.
        return table.search(key, Found.read, partial(added, converted))

    return table.search(key, Found.read, add)


@rule(Map.pop, is_table, ty.Type, ty.Type, optional=1)
def pop(c: Context, value: Value, given: Value, *default: Value) -> Value:
    table = Table(c, value)
    info = need(table.codec(1)).info
    key, held = table.key_to_edit(given), _type_read(c, value)
    if key is None or not (rows.is_quiet(info) and rows.can_detach(info, held)):
        likely = ty.join_all(each.reboxed() for each in (held, *(it.type for it in default)))
        return c.guess(c.invoke(Map.pop, value, given, *default), likely)

    def take(found: Found) -> Value:
        copy = c.merged_with(found.run.copy_out(found.position), *default)
        table.remove(found)
        return copy

    return table.search(key, take, lambda: default_or(c, default, _absent, given))


@rule.for_each((operator.delitem, Set.remove, Set.discard), is_table, ty.Type)
def remove(function: object, c: Context, value: Value, given: Value) -> Value:
    table, is_del = Table(c, value), function is operator.delitem
    need(table.is_map == is_del and (not is_del or is_left_alone(c, value, "__delitem__")))
    key, default = need(table.key_to_edit(given)), [Value(ty.NONE)] * (function is Set.discard)
    return table.search(key, table.remove, lambda: default_or(c, default, _absent, given))


@rule(Set.add, is_table, ty.Type)
def add_key(c: Context, value: Value, given: Value) -> Value:
    table = Table(c, value)
    need(not table.is_map)
    key = need(table.key_to_edit(given))
    table.require_fit(key)
    return table.search(key, lambda _: None, partial(table.add, key))


class TableView(ty.Derived):
    """Its one part is a map, and `name` is the method that made it."""

    name: str

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(getattr(HashMap, self.name), *value.parts)


@rule.for_each((HashMap.keys, HashMap.values, HashMap.items), is_table)
def view_of(method: FunctionType, c: Context, value: Value) -> Value:
    need(Table(c, value).is_map)
    return TableView.of([value], method.__name__)


rule(len, TableView)(lambda c, view: c.apply(len, *view.parts))
rule(operator.truth, TableView)(lambda c, view: c.apply(bool, c.apply(len, view)))


@rule(operator.contains, TableView, ty.Type)
def view_contains(c: Context, view: Value, key: Value) -> Value:
    need(view.type_as(TableView).name == "keys")
    return c.apply(operator.contains, *view.parts, key)


def _changed_size(label: str) -> NoReturn:
    raise StaleViewError(f"{label} changed size during iteration: loop over a list() or a copy()")


class TableIterator(ty.Iterator):
    """Its parts are a table, the next position, and the table's epoch and length at the start."""

    name: str
    backwards: bool

    def box(self, c: Context, value: Value) -> ir.Atom:
        table = value.parts[0]
        source = table if self.name == "keys" else TableView.of([table], self.name)
        return c.invoke(reversed if self.backwards else iter, source)

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        held, start, epoch, length = value.parts
        run, step = Entries(c, held), -1 if self.backwards else 1
        c.check(run.is_at(epoch.atom, length.atom), _changed_size, run.label)
        c.leave_unless(c.compare("ult", start.atom, length.atom), exhausted)

        def seek() -> Value:
            found = c.routine("pk_table_seek", run.header, start, step)
            c.leave_unless(c.compare("sge", found, 0), exhausted)
            return Value(ty.I64, found)

        def past_any_gap() -> Value:
            return c.either(Index(c, run.header).is_gap(start.atom), seek, lambda: start)

        is_dense = c.compare("eq", run.count(), length.atom)
        position, items = c.either(is_dense, lambda: start, past_any_gap).atom, []
        if self.name != "values" and (keys := Table(c, held).codec(0)):
            items.append(keys.load(c, run.key_at(position)))
        if self.name != "keys":
            run = Entries(c, held)  # since reading a key can run Python code
            c.check(c.compare("eq", run.epoch, epoch.atom), _changed_size, run.label)
            items.append(run.read(position))
        after = Value(ty.I64, c.binary("add", position, step, "nsw"))
        following = TableIterator.of([held, after, epoch, length], self.name, self.backwards)
        return items[0] if len(items) == 1 else ty.Tuple.of(items), following


@rule.for_each((intrinsics.iterate, reversed), is_table)
@rule.for_each((intrinsics.iterate, reversed), TableView)
def iterate(function: object, c: Context, source: Value) -> Value:
    name = source.type.name if isinstance(source.type, TableView) else "keys"
    held = source.parts[0] if isinstance(source.type, TableView) else source
    table, backwards = Table(c, held), function is reversed
    need(is_left_alone(c, held, "__iter__") and all(map(table.codec, _FIELDS[name])))
    need(not backwards or held.type.cls is table.info.cls)
    run = Entries(c, held)
    first = run.last() if backwards else ir.word(0)
    parts = (Value(ty.I64, each) for each in (first, run.epoch, run.length))
    return TableIterator.of([held, *parts], name, backwards)
