"""Making containers, pools, maps and sets, and the methods that work on the whole of one."""

from __future__ import annotations

import copy
import operator
from types import UnionType
from typing import Annotated

from packed import _core
from packed._compiler.infer import Arguments, Context, Keywords, Value, constant, need, rule, ty
from packed._compiler.infer.calls import call_class
from packed._compiler.ops.builtin_iterators import Range
from packed._compiler.ops.containers.pool_methods import PoolType, rows_of
from packed._compiler.ops.storage.places import FieldObject
from packed._compiler.ops.storage.runs import Root, element_in, is_sequence
from packed._compiler.ops.tables.entries import is_table
from packed._compiler.stdlib.containers import put_each
from packed._compiler.stdlib.iterables import add_each
from packed._containers.maps import HashMap
from packed._containers.pools import HANDLES, Pool
from packed._containers.sequences import Array, Pile, array_class
from packed._containers.sets import HashSet
from packed._core import Container, Table

_CHANGES_IN_BULK = ("reserve", "resize", "reverse", "shrink_to_fit", "compact", "copy_from")
_GIVING_A_TABLE = (
    *(copy.copy, HashMap.copy, HashSet.union, HashSet.intersection, HashSet.difference),
    *(HashSet.symmetric_difference, operator.or_, operator.and_, operator.sub, operator.xor),
    *(operator.ior, operator.iand, operator.isub, operator.ixor),
)


@ty.folder
def annotation(value: object) -> Value | None:
    """One such as `i32` is part of the program's text, as a class is."""
    is_annotation = isinstance(value, UnionType) or type(value) is type(Annotated[int, 0])
    return Value(ty.Known(value)) if is_annotation else None


@rule(operator.getitem, type, ty.Known | ty.Tuple)
def subscript(c: Context, family: type, given: Value) -> Value | None:
    """`Array[Point]`, which is the same class each time."""
    is_several = isinstance(given.type, ty.Tuple)
    parts = given.parts if is_several else [given]
    need(any(family is each for each in (Array, Pile, Pool, HashMap, HashSet)))
    need(all(isinstance(part.type, ty.Known) for part in parts))
    try:
        made = family[tuple(it.known for it in parts) if is_several else given.known]  # type: ignore[index]
    except TypeError:
        return None
    return constant(made) if isinstance(made, type) else None


@rule.for_each([vars(Container)[name] for name in _CHANGES_IN_BULK], is_sequence, ...)
@rule.for_each((Table.clear, Table.copy_from), is_table, ...)
@rule.for_each((Pool.clear, Pool.reserve, Pool.shrink_to_fit), PoolType, ...)
@rule.for_each((Array.keep, Array.sort), is_sequence, ..., keywords=True, fallback=True)
@rule.for_each((Pool.keep, Pool.sort), PoolType, ..., keywords=True, fallback=True)
def for_effect(method: object, c: Context, /, *arguments: Value, **keywords: Value) -> Value:
    """A call whose loop is the core's, and which gives None."""
    c.delegate(method, *arguments, **keywords)
    return Value(ty.NONE)


def _empty(c: Context, root: Root) -> Value:
    cls = root.exact
    return Value(root, c.routine("new_container", cls, root.element, cls._family.splits))


def _is_compiled(items: Value) -> bool:
    """Whether the items are had more cheaply here than through CPython."""
    return ty.is_lazy(items) or isinstance(items.type, Range | ty.Tuple)


def _filled(c: Context, root: Root, items: Value) -> Value:
    made = _empty(c, root)
    if _is_compiled(items):
        c.apply(add_each, Container.append, made, items)
    else:
        c.delegate(Container.extend, made, items)
    return made


@rule(call_class)
def construct(c: Context, cls: type, arguments: Arguments, keywords: Keywords) -> Value:
    made, is_simple = ty.type_of_class(cls), len(arguments) <= 1 and not keywords
    if isinstance(made, Root):
        if not made.is_stock:
            return c.guess(c.interpret(cls, *arguments, **keywords), made)
        need(is_simple)
        return _filled(c, made, *arguments) if arguments else _empty(c, made)
    need(isinstance(made, PoolType) or (isinstance(made, FieldObject) and made.info.cls is cls))
    if isinstance(made, PoolType) or not (is_simple and all(map(ty.is_lazy, arguments))):
        return c.expect(c.delegate(cls, *arguments, **keywords), made)
    table = c.expect(c.delegate(Table.__new__, cls), made)
    if arguments and issubclass(cls, HashMap):
        c.apply(put_each, table, *arguments)
    elif arguments:
        c.apply(add_each, HashSet.add, table, *arguments)
    return table


@rule(Array.zeros.__func__, type, ty.Type)  # type: ignore[attr-defined]
def zeros(c: Context, cls: type, length: Value) -> Value:
    root = need(Root.describing(cls))
    need(root.is_stock)
    made = _empty(c, root)
    c.delegate(Container.resize, made, length)
    return made


def type_of_copy(sequence: Value) -> Root:
    """What `copy`, `take` and `filter` give. It declines unless that is a `Root`."""
    return need(Root.describing(need(sequence.type.cls)._copy_class()))  # type: ignore[attr-defined]


@rule([copy.copy, Array.copy], is_sequence)
def copy_sequence(c: Context, sequence: Value) -> Value:
    root = type_of_copy(sequence)
    need(root.is_stock)
    return Value(root, c.routine("copy_container", root.exact, sequence, root.exact._family.splits))


@rule([copy.copy, Pool.copy], PoolType)
def copy_pool(c: Context, pool: Value) -> Value:
    return c.expect(c.delegate(Pool.copy, pool), pool.type)


def _staged(c: Context, sequence: Value, items: Value) -> Value:
    """As in the core, each item is copied as it comes, and all before the first is added."""
    if not _is_compiled(items):
        return items
    return _filled(c, Root(array_class(element_in(sequence))), items)


@rule(Container.extend, is_sequence, ty.Type)
def extend(c: Context, sequence: Value, items: Value) -> Value:
    return for_effect(Container.extend, c, sequence, _staged(c, sequence, items))


@rule(operator.iadd, is_sequence, ty.Type)
def extend_in_place(c: Context, sequence: Value, items: Value) -> Value:
    need(c.class_attribute(need(sequence.type.cls), "__iadd__") is Array.__iadd__)
    c.call(c.apply(getattr, sequence, "extend"), [items])
    return sequence


@rule(Pool.extend, PoolType, ty.Type)
def extend_pool(c: Context, pool: Value, rows: Value) -> Value:
    return c.expect(c.delegate(Pool.extend, pool, _staged(c, rows_of(pool), rows)), Root(HANDLES))


@rule(Pool.handles, PoolType)
def handles(c: Context, pool: Value) -> Value:
    return c.expect(c.delegate(_core.Pool._handles, pool, constant(HANDLES)), Root(HANDLES))


@rule(getattr, is_sequence, str, first=True)
def measure(c: Context, sequence: Value, name: str) -> Value:
    need(name in ("capacity", "nbytes") and type_of_copy(sequence).is_stock)
    return c.invoke_as(ty.I64, getattr, sequence, name).retyped(ty.LENGTH)


@rule.for_each(_GIVING_A_TABLE, is_table, ...)
def likely_table(function: object, c: Context, table: Value, *others: Value) -> Value:
    """A call that gives a table like the first, unless a subclass or the operand has its way."""
    made = c.delegate(function, table, *others)
    return c.guess(made.atom, ty.type_of_class(table.type.cls or object))
