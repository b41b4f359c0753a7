"""Making containers, maps and sets, and the methods that work on the whole of one."""

from __future__ import annotations

import copy
import operator
from collections.abc import Mapping, Sequence
from types import UnionType
from typing import Annotated

from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, rule, ty
from packed._compiler.infer.calls import call_class
from packed._compiler.ops.builtin_iterators import Range
from packed._compiler.ops.containers.edits import element_in
from packed._compiler.ops.storage.elements import is_sequence
from packed._compiler.ops.storage.field_objects import FieldObject
from packed._compiler.ops.storage.places import Root
from packed._compiler.ops.tables.entries import is_table
from packed._compiler.stdlib.containers import put_each
from packed._compiler.stdlib.iterables import add_each
from packed._containers.maps import HashMap
from packed._containers.pools import Pool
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


@rule(operator.getitem, ty.Known, ty.Known | ty.Tuple)
def subscript(c: Context, family: Value, given: Value) -> Value | None:
    """`Array[Point]`, which is the same class each time."""
    is_several = isinstance(given.type, ty.Tuple)
    parts = given.parts if is_several else [given]
    if not any(family.known is each for each in (Array, Pile, Pool, HashMap, HashSet)):
        return None
    if not all(isinstance(part.type, ty.Known) for part in parts):
        return None
    try:
        made = family.known[tuple(it.known for it in parts) if is_several else given.known]  # type: ignore[index]
    except TypeError:
        return None
    return constant(made) if isinstance(made, type) else None


def in_bulk(function: object, c: Context, /, *arguments: Value, **keywords: Value) -> Value:
    """A call whose loop is the core's."""
    return c.delegate(function, *arguments, **keywords)


@rule.for_each([vars(Container)[name] for name in _CHANGES_IN_BULK], is_sequence, ...)
@rule.for_each((Table.clear, Table.copy_from), is_table, ...)
def for_effect(method: object, c: Context, /, *arguments: Value, **keywords: Value) -> Value:
    """The same, for a method that gives None."""
    c.delegate(method, *arguments, **keywords)
    return Value(ty.NONE)


def _empty(c: Context, root: Root) -> Value:
    described = ir.address_of(root.element), ir.word(root.exact._family.splits)
    return Value(root, c.routine("new_container", root.exact, *described))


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
def construct(
    c: Context, cls: type, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value | None:
    made = ty.type_of_class(cls)
    if isinstance(made, Root) and not made.is_stock:
        return c.guess(c.interpret(cls, *arguments, **keywords), made)
    if isinstance(made, Root) and len(arguments) <= 1 and not keywords:
        return _filled(c, made, *arguments) if arguments else _empty(c, made)
    if not isinstance(made, FieldObject) or made.info.cls is not cls:
        return None
    if keywords or len(arguments) > 1 or (arguments and not ty.is_lazy(arguments[0])):
        return c.expect(c.delegate(cls, *arguments, **keywords), made)
    table = c.expect(c.delegate(Table.__new__, cls), made)
    if arguments and issubclass(cls, HashMap):
        c.apply(put_each, table, *arguments)
    elif arguments:
        c.apply(add_each, HashSet.add, table, *arguments)
    return table


@rule(Array.zeros.__func__, ty.Known, ty.Type)  # type: ignore[attr-defined]
def zeros(c: Context, cls: Value, length: Value) -> Value | None:
    owner = cls.known
    root = Root.describing(owner) if isinstance(owner, type) else None
    if root is None or not root.is_stock:
        return None
    made = _empty(c, root)
    c.delegate(Container.resize, made, length)
    return made


def type_of_copy(sequence: Value) -> Root | None:
    """What `copy`, `take` and `filter` give."""
    cls = sequence.type.cls
    return Root.describing(cls._copy_class()) if cls else None  # type: ignore[attr-defined]


@rule(copy.copy, is_sequence)
@rule(Array.copy, is_sequence)
def copy_sequence(c: Context, sequence: Value) -> Value | None:
    root = type_of_copy(sequence)
    if root is None or not root.is_stock:
        return None
    splits = ir.word(root.exact._family.splits)
    return Value(root, c.routine("copy_container", root.exact, sequence, splits))


@rule(Container.extend, is_sequence, ty.Type)
def extend(c: Context, sequence: Value, items: Value) -> Value:
    """As in the core, all the items are converted before the first is added."""
    if _is_compiled(items):
        items = _filled(c, Root(array_class(element_in(sequence))), items)
    return for_effect(Container.extend, c, sequence, items)


@rule(operator.iadd, is_sequence, ty.Type)
def extend_in_place(c: Context, sequence: Value, items: Value) -> Value | None:
    cls = sequence.type.cls
    if cls is None or c.assumptions.class_attribute(cls, "__iadd__") is not Array.__iadd__:
        return None
    c.call(c.apply(getattr, sequence, "extend"), [items])
    return sequence


@rule(getattr, is_sequence, ty.Known, first=True)
def measure(c: Context, sequence: Value, name: Value) -> Value | None:
    root = type_of_copy(sequence) if name.known in ("capacity", "nbytes") else None
    if root is None or not root.is_stock:
        return None
    return Value(ty.LENGTH, c.invoke_as(ty.I64, getattr, sequence, name).atom)


@rule.for_each(_GIVING_A_TABLE, is_table, ...)
def likely_table(function: object, c: Context, table: Value, *others: Value) -> Value:
    """A call that gives a table like the first, unless a subclass or the operand has its way."""
    made = c.delegate(function, table, *others)
    return c.guess(made.atom, ty.type_of_class(table.type.cls or object))
