"""Making containers, maps and sets, and the methods that work on the whole of one."""

from __future__ import annotations

import copy
import operator
from collections import abc
from functools import partial
from types import UnionType
from typing import Annotated

from packed import _core
from packed._compiler.infer.builder import address_of, word
from packed._compiler.infer.calls import call_class
from packed._compiler.infer.context import Context, constant, folder, known
from packed._compiler.infer.table import rule, type_of_class
from packed._compiler.infer.values.frames import is_lazy
from packed._compiler.infer.values.lattice import NONE, Known, Type, Value
from packed._compiler.infer.values.scalars import LENGTH, Tuple
from packed._compiler.ir.nodes import Effect, Routine
from packed._compiler.ops.iterators import Range
from packed._compiler.ops.storage.fields import FieldObject
from packed._compiler.ops.storage.places import Place, Root, element_of
from packed._compiler.ops.storage.sequences import Sequence
from packed._compiler.ops.tables.entries import is_table
from packed._compiler.runtime import failures
from packed._compiler.stdlib import containers
from packed._containers.maps import HashMap
from packed._containers.pools import Pool
from packed._containers.sequences import Array, Pile
from packed._containers.sets import HashSet
from packed._core import Container
from packed._schema.registry import array_class

_COPY = Routine("copy_container", "ref", ("ref", "ref", "i64"), Effect.ANY)
_NEW = Routine("new_container", "ref", ("ref", "ref", "i64"), Effect.ANY)


@folder
def annotation(value: object) -> Value | None:
    """One such as `i32` is part of the program's text, as a class is."""
    is_annotation = isinstance(value, UnionType) or type(value) is type(Annotated[int, 0])
    return Value(Known(value)) if is_annotation else None


@rule(operator.getitem, Known, Known | Tuple)
def subscript(c: Context, family: Value, given: Value) -> Value | None:
    """`Array[Point]`, which is the same class each time."""
    is_several = isinstance(given.type, Tuple)
    parts = given.parts if is_several else [given]
    if not any(known(family) is each for each in (Array, Pile, Pool, HashMap, HashSet)):
        return None
    if not all(isinstance(part.type, Known) for part in parts):
        return None
    try:
        made = known(family)[tuple(map(known, parts)) if is_several else known(given)]  # type: ignore[index]
    except TypeError:
        return None
    return constant(made) if isinstance(made, type) else None


def in_bulk(c: Context, function: object, *arguments: Value, **keywords: Value) -> Value:
    """A call whose loop is the core's."""
    return c.through_python(constant(function), arguments, keywords, is_fast=True)


def _empty(c: Context, root: Root) -> Value:
    described = address_of(root.element), word(root.exact._family.splits)
    return Value(root, c.routine(_NEW, address_of(root.exact), *described))


def _is_compiled(items: Value) -> bool:
    """Whether the items are had more cheaply here than through CPython."""
    return is_lazy(items) or isinstance(items.type, Range | Tuple)


def filled(c: Context, root: Root, items: Value) -> Value:
    made = _empty(c, root)
    if _is_compiled(items):
        c.apply(containers.append_each, made, items)
    else:
        in_bulk(c, Container.extend, made, items)
    return made


@rule(call_class)
def construct(
    c: Context, cls: type, arguments: abc.Sequence[Value], keywords: abc.Mapping[str, Value]
) -> Value | None:
    made = type_of_class(cls)
    if isinstance(made, Root) and not made.is_stock:
        return c.guess(c.through_python(constant(cls), arguments, keywords).atom, made)
    if isinstance(made, Root) and len(arguments) <= 1 and not keywords:
        return filled(c, made, *arguments) if arguments else _empty(c, made)
    if not isinstance(made, FieldObject) or made.info.cls is not cls:
        return None
    if keywords or len(arguments) > 1 or (arguments and not is_lazy(arguments[0])):
        return c.expect(in_bulk(c, cls, *arguments, **keywords).atom, made, failures.changed_type)
    table = c.expect(
        in_bulk(c, _core.Table.__new__, constant(cls)).atom, made, failures.changed_type
    )
    if arguments:
        is_map = issubclass(cls, HashMap)
        c.apply(containers.put_each if is_map else containers.add_each, table, *arguments)
    return table


@rule(Array.zeros.__func__, Known, Type)  # type: ignore[attr-defined]
def zeros(c: Context, cls: Value, length: Value) -> Value | None:
    owner = known(cls)
    root = Root.describing(owner) if isinstance(owner, type) else None
    if root is None or not root.is_stock:
        return None
    made = _empty(c, root)
    in_bulk(c, Container.resize, made, length)
    return made


def type_of_copy(sequence: Value) -> Root | None:
    """What `copy`, `take` and `filter` give."""
    cls = sequence.type.cls if element_of(sequence.type) else None
    return Root.describing(cls._copy_class()) if cls else None  # type: ignore[attr-defined]


@rule(copy.copy, Sequence)
@rule(Array.copy, Sequence)
def copy_sequence(c: Context, sequence: Value) -> Value | None:
    root = type_of_copy(sequence)
    if root is None or not root.is_stock:
        return None
    made = c.routine(
        _COPY, address_of(root.exact), c.box(sequence), word(root.exact._family.splits)
    )
    return Value(root, made)


@rule(Container.extend, Sequence, Type)
def extend(c: Context, sequence: Value, items: Value) -> Value | None:
    """As in the core, all the items are converted before the first is added."""
    element = element_of(sequence.type)
    if element is None:
        return None
    staged = filled(c, Root(array_class(element)), items) if _is_compiled(items) else items
    in_bulk(c, Container.extend, sequence, staged)
    return Value(NONE)


@rule(operator.iadd, Sequence, Type)
def extend_in_place(c: Context, sequence: Value, items: Value) -> Value | None:
    cls = sequence.type.cls
    if cls is None or c.assumptions.class_attribute(cls, "__iadd__") is not Array.__iadd__:
        return None
    c.call(c.apply(getattr, sequence, constant("extend")), [items])
    return sequence


def for_effect(method: object, c: Context, *arguments: Value) -> Value:
    in_bulk(c, method, *arguments)
    return Value(NONE)


for _name in ("reserve", "resize", "reverse", "shrink_to_fit", "compact", "copy_from"):
    rule(vars(Container)[_name], Sequence, ...)(partial(for_effect, vars(Container)[_name]))
for _method in (_core.Table.clear, _core.Table.copy_from):
    rule(_method, Place, ...)(partial(for_effect, _method))


@rule(getattr, Sequence, Known, first=True)
def measure(c: Context, sequence: Value, name: Value) -> Value | None:
    if known(name) not in ("capacity", "nbytes") or (root := type_of_copy(sequence)) is None:
        return None
    if not root.is_stock:
        return None
    size = c.expect(c.invoke(getattr, sequence, name), LENGTH.reboxed(), failures.changed_type)
    return Value(LENGTH, size.atom)


def _likely_table(function: object, c: Context, table: Value, *others: Value) -> Value | None:
    """A call that gives a table like the first, unless a subclass or the operand has its way."""
    if not is_table(table.type) or table.type.cls is None:
        return None
    return c.guess(in_bulk(c, function, table, *others).atom, type_of_class(table.type.cls))


for _function in (
    *(copy.copy, HashMap.copy, HashSet.union, HashSet.intersection, HashSet.difference),
    *(HashSet.symmetric_difference, operator.or_, operator.and_, operator.sub, operator.xor),
    *(operator.ior, operator.iand, operator.isub, operator.ixor),
):
    rule(_function, Place, ...)(partial(_likely_table, _function))
