"""The methods of HashMap and HashSet: those on whole tables, and the lists of them all.

Whatever is to be added is first read into a new table, so that a bad key or value changes nothing.
"""

from collections.abc import Callable
from typing import Any

from numba.core import types

from packed._core import TypeInfo
from packed._jit.codegen.emit import FALSE, Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.numba_compat import lower_constant
from packed._jit.ops import containers, tables
from packed._jit.ops.operators import matches, negate
from packed._jit.ops.steps import compiled, run, step
from packed._jit.ops.writes import (
    copied,
    for_each,
    given_out,
    overwrite,
    replace,
    staged,
    temporary,
)
from packed._jit.types.base import Keyed, Visible
from packed._jit.types.invocables import Emitter, Invocable, call_checked
from packed._jit.types.leaves import Slot
from packed._jit.types.tables import MAP_METHODS, SET_METHODS, VIEW_METHODS, Table, TableView
from packed._jit.types.views import read

_matches, _make_room, _put_row = step(matches), step(tables.make_room), step(tables.put_row)


def _new(code: Code, info: TypeInfo) -> Value:
    return read(code, Slot(info, info.name), temporary(code, info))


@compiled
def _put_items(table: Any, mapping: Any) -> None:
    for key, value in mapping.items():
        _put_row(table, key, value)


def fill(code: Code, table: Value, items: Value) -> None:
    """Puts the keys, the pairs or the mapping `items` into a new table."""

    def put_pair(pair: Value) -> None:
        if not isinstance(pair.type, types.BaseTuple) or len(pair.type) != 2:
            raise Missing(TypeError, f"{table.type} takes pairs, not {pair.type}")
        tables.put_row(code, table, *code.items(pair))

    if not table.type.is_map:
        for_each(code, items, lambda key: tables.add(code, table, key))
    elif isinstance(items.type, types.DictType) or getattr(items.type, "is_map", False):
        run(code, _put_items, table, items)
    else:
        for_each(code, items, put_pair)


def _like(code: Code, this: Value, items: Value) -> Value:
    """The items as a table of the same type, which may be `items` itself."""
    slot = Slot(this.type.info, str(this.type))
    return read(code, slot, staged(code, slot, items))


class TableClass(Keyed, Visible, Invocable):
    """`HashMap[K, V]` or `HashSet[K]`."""

    @property
    def methods(self) -> dict[str, Emitter]:
        return {"fromkeys": _from_keys} if hasattr(self.info.cls, "fromkeys") else {}

    def invoke(self, code: Code, this: Value, /, *args: Value, **named: Value) -> Value:
        return call_checked(str(self), self._filled, code, *args, **named)

    def _filled(self, code: Code, items: Value | None = None, /) -> Value:
        table = _new(code, self.info)
        if items is not None:
            fill(code, table, items)
        return given_out(code, table)


@lower_constant(TableClass)
def _class_constant(context: Any, builder: Any, kind: Any, value: object) -> Any:
    return context.get_value_type(kind)(None)


def _from_keys(code: Code, this: Value, keys: Value, value: Value | None = None, /) -> Value:
    table = _new(code, this.type.info)
    for_each(code, keys, lambda key: tables.put_row(code, table, key, value))
    return given_out(code, table)


def _copy_from(code: Code, this: Value, other: Value, /) -> Value:
    return overwrite(code, Slot(this.type.info, str(this.type)), code.part(this, "position"), other)


@step
def _check_finals(code: Code, table: Value, old: Value, new: Value) -> Value:
    slot = table.type.slot(1)
    if slot.info.holds_finals:
        trial = copied(code, slot, staged(code, slot, old))
        replace(code, slot, trial, staged(code, slot, new), keep_finals=True)
    return code.none()


@compiled
def _merge_map(table: Any, other: Any) -> None:
    absent = 0
    for key, value in other.items():
        if key in table:
            _check_finals(table, table[key], value)
        else:
            absent += 1
    _make_room(table, absent)
    for key, value in other.items():
        table.store(key, value)


@compiled
def _merge_set(table: Any, other: Any) -> None:
    absent = 0
    for key in other:
        absent += key not in table
    _make_room(table, absent)
    for key in other:
        table.add(key)


@compiled
def _discard_all(table: Any, keys: Any) -> None:
    for key in keys:
        table.discard(key)


@compiled
def _select(chosen: Any, table: Any, other: Any, is_wanted: bool) -> None:
    for key in table:
        if (key in other) == is_wanted:
            chosen.add(key)


@compiled
def _count_in(table: Any, other: Any) -> int:
    count = 0
    for key in table:
        count += key in other
    return count


@compiled
def _same_items(table: Any, other: Any) -> bool:
    if len(table) != len(other):
        return False
    for key, value in table.items():
        if key not in other or not _matches(value, other[key]):
            return False
    return True


def _update(code: Code, this: Value, /, *others: Value) -> Value:
    if this.type.is_map and len(others) > 1:
        raise Refusal(f"update() takes one mapping, but got {len(others)}")
    for other in [_like(code, this, other) for other in others]:
        run(code, _merge_map if this.type.is_map else _merge_set, this, other)
    return code.none()


def _common(code: Code, this: Value, other: Value) -> Value:
    """A new set of the keys that are also in an iterable, in that one's order."""
    common = _new(code, this.type.info)

    def note(key: Value) -> None:
        with code.builder.if_then(tables.contains(code, this, key).ll):
            tables.add(code, common, key)

    for_each(code, other, note)
    return common


def _difference_update(code: Code, this: Value, /, *others: Value) -> Value:
    for common in [_common(code, this, other) for other in others]:
        run(code, _discard_all, this, common)
    return code.none()


def _intersection_update(code: Code, this: Value, /, *others: Value) -> Value:
    for common in [_common(code, this, other) for other in others]:
        doomed = _new(code, this.type.info)
        run(code, _select, doomed, this, common, code.constant(False))
        run(code, _discard_all, this, doomed)
    return code.none()


def _symmetric_difference_update(code: Code, this: Value, other: Value, /) -> Value:
    other = _like(code, this, other)
    common = _common(code, this, other)
    run(code, _merge_set, this, other)
    return run(code, _discard_all, this, common)


def _on_copy(change: Emitter) -> Emitter:
    def method(code: Code, this: Value, /, *others: Value) -> Value:
        slot = Slot(this.type.info, str(this.type))
        result = read(code, slot, copied(code, slot, code.part(this, "position")))
        change(code, result, *others)
        return given_out(code, result)

    return method


def _in_place(change: Emitter) -> Emitter:
    def method(code: Code, this: Value, other: Value, /) -> Value:
        change(code, this, other)
        return this

    return method


def _is_alike(this: Value, other: Value) -> bool:
    if isinstance(other.type, types.DictType | types.Set | TableView):
        raise Refusal(f"{this.type} meets {other.type} here: make a {this.type} of it first")
    return isinstance(other.type, Table) and other.type.is_map == this.type.is_map


def _operator(method: Emitter) -> Callable[..., Any]:
    """A method takes any iterable, and its operator only another map or set."""
    return lambda code, this, other: method(code, this, other) if _is_alike(this, other) else None


def _boolean(code: Code, first: Value, relation: str, second: Value) -> Value:
    return Value(types.boolean, code.compare(first.ll, relation, second.ll))


def _is_subset(code: Code, this: Value, other: Value, /) -> Value:
    if isinstance(other.type, Table):
        shared = run(code, _count_in, this, other)
    else:
        shared = tables.length(code, _common(code, this, other))
    return _boolean(code, shared, "==", tables.length(code, this))


def _is_superset(code: Code, this: Value, other: Value, /) -> Value:
    lacks = code.variable(FALSE)

    def note(key: Value) -> None:
        is_absent = code.builder.not_(tables.contains(code, this, key).ll)
        code.builder.store(code.builder.or_(code.builder.load(lacks), is_absent), lacks)

    for_each(code, other, note)
    return negate(code, Value(types.boolean, code.builder.load(lacks)))


def _is_disjoint(code: Code, this: Value, other: Value, /) -> Value:
    return negate(code, _common(code, this, other))


def _related(relation: str) -> Callable[..., Any]:
    def compare(code: Code, this: Value, other: Value) -> Value:
        sizes = _boolean(code, tables.length(code, this), relation, tables.length(code, other))
        within = _is_subset(code, *((other, this) if ">" in relation else (this, other)))
        return Value(types.boolean, code.builder.and_(sizes.ll, within.ll))

    return _operator(compare)


def _view_contains(code: Code, this: Value, wanted: Value) -> Value | None:
    """None leaves values and items to a search."""
    is_keys = this.type.what == "keys"
    return tables.contains(code, code.part(this, "table"), wanted) if is_keys else None


def _views_equal(code: Code, this: Value, other: Value) -> Value:
    raise Refusal(f"{this.type} cannot be compared in compiled code: compare the maps, or loop")


_WALKED: dict[str, Any] = {"__len__": tables.length, "__reversed__": tables.backwards}
_SHARED: dict[str, Any] = {
    **_WALKED,
    "__init__": fill,
    "__contains__": tables.contains,
    "__or__": _operator(_on_copy(_update)),
    "clear": tables.clear,
    "copy": containers.copy,
    "copy_from": _copy_from,
    "update": _update,
}
VIEW_METHODS.update(_WALKED, __contains__=_view_contains, __eq__=_views_equal)
MAP_METHODS.update(
    _SHARED,
    __getitem__=tables.get_item,
    __setitem__=tables.set_item,
    __delitem__=tables.remove,
    __eq__=_operator(lambda code, this, other: run(code, _same_items, this, other)),
    __ior__=_in_place(_update),
    get=tables.get,
    pop=tables.pop,
    popitem=tables.pop_last,
    setdefault=tables.setdefault,
    store=tables.store,
    **{what: tables.viewed(what) for what in ("keys", "values", "items")},
)
SET_METHODS.update(
    _SHARED,
    add=tables.add,
    discard=tables.discard,
    remove=tables.remove,
    pop=tables.pop_last,
    union=_on_copy(_update),
    issubset=_is_subset,
    issuperset=_is_superset,
    isdisjoint=_is_disjoint,
    __ior__=_operator(_in_place(_update)),
)
for _name, _symbol, _change in (
    ("intersection", "and", _intersection_update),
    ("difference", "sub", _difference_update),
    ("symmetric_difference", "xor", _symmetric_difference_update),
):
    SET_METHODS[_name], SET_METHODS[f"{_name}_update"] = _on_copy(_change), _change
    SET_METHODS[f"__{_symbol}__"] = _operator(_on_copy(_change))
    SET_METHODS[f"__i{_symbol}__"] = _operator(_in_place(_change))
for _name, _relation in {"eq": "==", "le": "<=", "lt": "<", "ge": ">=", "gt": ">"}.items():
    SET_METHODS[f"__{_name}__"] = _related(_relation)
