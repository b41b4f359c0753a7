"""Python's own lists. The type of their items is a guess, which is tested as each is read."""

from __future__ import annotations

import operator
import sysconfig
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import islice
from typing import Self

from packed._compiler.frontend import intrinsics
from packed._compiler.infer.builder import OBJECT, word
from packed._compiler.infer.context import Context
from packed._compiler.infer.iterators import Iterator
from packed._compiler.infer.lattice import NONE, UNEXPECTED, Type, Value, join, join_all
from packed._compiler.infer.scalars import I64, LENGTH
from packed._compiler.infer.table import classifier, rule, type_of
from packed._compiler.ir.nodes import Access, Atom, Block, Effect, Kind, Region, Routine
from packed._compiler.ops.builtins import is_opaque
from packed._compiler.ops.integers import Whole, as_index
from packed._compiler.ops.tuples import from_start
from packed._compiler.stdlib import lists

_HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")
_GROWS = Effect.READS | Effect.WRITES | Effect.NEEDS_GIL | Effect.FAILS
_NEW = Routine("new_list", "ref", (), Effect.ANY)
_APPEND = Routine("append_to_list", "i32", ("ref", "ref"), _GROWS)
_ITEM = Routine("list_item", "ref", ("ref", "i64"), Effect.READS | Effect.NEEDS_GIL | Effect.FAILS)
_LENGTH = Access(Region.OBJECT, "length", (LENGTH.low, LENGTH.high))
_ITEMS = Access(Region.OBJECT, "items")
_SAMPLES = 8


@dataclass(frozen=True)
class List(Type):
    """`item` comes from an annotation or a sample. `sites` are where it may have been made."""

    item: Type | None = None
    sites: tuple[Hashable, ...] = ()

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return ("ref",)

    @property
    def cls(self) -> type:
        return list

    @property
    def family(self) -> Hashable:
        return list

    def merged(self, other: Self) -> Type:
        item = join(self.item, other.item) if self.item and other.item else self.item or other.item
        return List(item, tuple(dict.fromkeys((*self.sites, *other.sites))))

    def reboxed(self) -> Type:
        return self

    def box(self, c: Context, value: Value) -> Atom:
        return value.atom

    def unbox(self, c: Context, reference: Atom, otherwise: Block) -> Value:
        c.leave_unless(c.has_class(reference, list), otherwise)
        return Value(self, reference)

    def __str__(self) -> str:
        return f"list[{self.item}]" if self.item else "list"


@classifier
def list_type(value: object, depth: int) -> Type | None:
    if type(value) is not list:
        return None
    samples = (
        islice(value, 0, None, len(value) // _SAMPLES + 1)
        if len(value) < 4096
        else value[:: len(value) // _SAMPLES]
    )
    items = [type_of(item, depth + 1).reboxed() for item in samples] if depth < 3 else []
    return List(join_all(items) if items else None)


def item_type(c: Context, value: Value) -> Type:
    assert isinstance(value.type, List)
    guesses = [each for each in (value.type.item, *map(c.hint, value.type.sites)) if each]
    return join_all(guesses) if guesses else UNEXPECTED


def note_item(c: Context, value: Value, item: Type) -> None:
    assert isinstance(value.type, List)
    for site in value.type.sites:
        c.add_hint(site, item)


def length_of(c: Context, value: Value) -> Atom:
    return c.load("i64", value.atom, "PyVarObject.ob_size", _LENGTH)


def _slot(c: Context, value: Value, position: Atom) -> Atom:
    return c.element(c.load("ptr", value.atom, "PyListObject.ob_item", _ITEMS), position, 8)


def item_at(c: Context, value: Value, position: Atom) -> Value:
    if _HAS_GIL:
        found: Atom = c.emit("borrow", "ref", c.load("ptr", _slot(c, value, position), 0, OBJECT))
    else:
        found = c.routine(_ITEM, value.atom, position)
    return c.guess(found, item_type(c, value))


@rule(intrinsics.build_list, ...)
@rule(list)
def build_list(c: Context, *items: Value) -> Value:
    made = Value(List(None, (c.site,)), c.routine(_NEW))
    for item in items:
        append(c, made, item)
    return made


@rule(list.append, List, Type)
def append(c: Context, value: Value, item: Value) -> Value:
    note_item(c, value, item.type)
    c.routine(_APPEND, value.atom, c.box(item))
    return Value(NONE)


@rule(list.extend, List, Type)
def extend(c: Context, value: Value, items: Value) -> Value | None:
    if isinstance(items.type, List):
        note_item(c, value, item_type(c, items))
    return (
        None
        if isinstance(items.type, List) or is_opaque(items)
        else c.apply(lists.extend, value, items)
    )


@rule(list, Type)
def copy(c: Context, items: Value) -> Value:
    made = build_list(c)
    c.apply(list.extend, made, items)
    return made


rule(len, List)(lambda c, value: Value(LENGTH, length_of(c, value)))


@rule(operator.getitem, List, Whole)
def item(c: Context, value: Value, given: Value) -> Value | None:
    index = as_index(c, given)
    if index is None:
        return None
    length = length_of(c, value)
    position = from_start(c, index, length)
    c.check(c.compare("ult", position, length), _out_of_range)
    return item_at(c, value, position)


def _out_of_range() -> None:
    raise IndexError("list index out of range")


def _no_such_slot() -> None:
    raise IndexError("list assignment index out of range")


@rule(operator.setitem, List, Whole, Type)
def assign(c: Context, value: Value, given: Value, item: Value) -> Value | None:
    index = as_index(c, given)
    note_item(c, value, item.type)
    if index is None or not _HAS_GIL:
        return None
    boxed = c.box(item)
    length = length_of(c, value)
    position = from_start(c, index, length)
    c.check(c.compare("ult", position, length), _no_such_slot)
    slot = _slot(c, value, position)
    old = c.load("ptr", slot, 0, OBJECT)
    c.store(c.emit("give", "ptr", boxed), slot, 0, OBJECT)
    c.emit("adopt", "ref", old)
    return Value(NONE)


@dataclass(frozen=True)
class ListIterator(Iterator):
    """Its parts are the list and the next index."""

    backwards: bool

    def box(self, c: Context, value: Value) -> Atom:
        return c.invoke(reversed if self.backwards else iter, value.parts[0])

    def advance(self, c: Context, value: Value, exhausted: Block) -> tuple[Value, Value]:
        items, index = value.parts
        c.leave_unless(
            c.compare("ult" if self.backwards else "slt", index.atom, length_of(c, items)),
            exhausted,
        )
        after = Value(I64, c.binary("add", index.atom, -1 if self.backwards else 1, "nsw"))
        return item_at(c, items, index.atom), ListIterator.of([items, after], self.backwards)


@rule(intrinsics.iterate, List)
def iterate(c: Context, value: Value) -> Value:
    return ListIterator.of([value, Value(I64, word(0))], False)


@rule(reversed, List)
def iterate_backwards(c: Context, value: Value) -> Value:
    return ListIterator.of([value, Value(I64, c.binary("sub", length_of(c, value), 1))], True)
