"""Loops over a table, and over the views that `keys`, `values` and `items` give."""

from __future__ import annotations

import operator
from types import FunctionType
from typing import NoReturn

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, rule, ty
from packed._compiler.ops.storage.codecs import read
from packed._compiler.ops.storage.records import is_left_alone
from packed._compiler.ops.tables.entries import Entries, Table, is_table
from packed._compiler.ops.tables.index import Index
from packed._containers.maps import HashMap
from packed._core import StaleViewError

# Which of an entry's fields each gives.
_FIELDS = {"keys": (0,), "values": (1,), "items": (0, 1)}


class TableView(ty.Derived):
    """Its one part is a map, and `name` is the method that made it."""

    name: str

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(getattr(HashMap, self.name), *value.parts)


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
        pairs = (run.epoch, epoch.atom), (run.length, length.atom)
        is_still = c.all_of(*(c.compare("eq", *pair) for pair in pairs))
        c.check(is_still, _changed_size, run.label)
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
            items.append(read(c, run, position))
        after = Value(ty.I64, c.binary("add", position, step, "nsw"))
        following = TableIterator.of([held, after, epoch, length], self.name, self.backwards)
        return items[0] if len(items) == 1 else ty.Tuple.of(items), following


@rule.for_each((intrinsics.iterate, reversed), is_table)
@rule.for_each((intrinsics.iterate, reversed), TableView)
def iterate(function: object, c: Context, source: Value) -> Value | None:
    name = source.type.name if isinstance(source.type, TableView) else "keys"
    held = source.parts[0] if isinstance(source.type, TableView) else source
    table, backwards = Table(c, held), function is reversed
    if not (is_left_alone(c, held, "__iter__") and all(map(table.codec, _FIELDS[name]))):
        return None
    if backwards and held.type.cls is not table.info.cls:
        return None
    run = Entries(c, held)
    first = c.binary("sub", run.length, 1, "nsw") if backwards else ir.word(0)
    parts = (Value(ty.I64, each) for each in (first, run.epoch, run.length))
    return TableIterator.of([held, *parts], name, backwards)


rule(len, TableView)(lambda c, view: c.apply(len, *view.parts))
rule(operator.truth, TableView)(lambda c, view: c.apply(bool, c.apply(len, view)))


@rule.for_each((HashMap.keys, HashMap.values, HashMap.items), is_table)
def view_of(method: FunctionType, c: Context, value: Value) -> Value | None:
    return TableView.of([value], method.__name__) if Table(c, value).is_map else None


@rule(operator.contains, TableView, ty.Type)
def contains(c: Context, view: Value, key: Value) -> Value | None:
    assert isinstance(view.type, TableView)
    return c.apply(operator.contains, *view.parts, key) if view.type.name == "keys" else None
