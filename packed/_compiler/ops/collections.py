"""Python's own collections. The types of their items are guesses, tested as each is read.

CPython does the work. What is added here is the flow of types, from stores to reads.
"""

from __future__ import annotations

import copy
import heapq
import operator
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from itertools import islice
from types import FunctionType
from typing import Self

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, constant, need, rule, ty
from packed._compiler.infer.assumptions import find_in_class
from packed._compiler.ops.builtins import is_opaque
from packed._compiler.ops.numbers.integers import COMPARISONS
from packed._compiler.stdlib import iterables, list_methods
from packed._core import Container

MAPPINGS = (dict, defaultdict, Counter, OrderedDict)
_CLASSES = (list, tuple, set, frozenset, deque, *MAPPINGS)
_PLAIN = (list, tuple, set, frozenset, deque, dict)
_SIZED = (tuple, set, frozenset, deque, dict, defaultdict)
_ADDERS: dict[type, object] = {set: set.add, deque: deque.append}
_EXTENDERS: dict[object, object] = {set.update: set.add, deque.extend: deque.append}
_TAKERS = list.pop, set.pop, deque.pop, deque.popleft, dict.pop, OrderedDict.pop
_DEFAULTERS = dict.setdefault, OrderedDict.setdefault
_SET_METHODS = set.union, set.intersection, set.difference, set.symmetric_difference
_SET_OPERATORS = operator.or_, operator.and_, operator.sub, operator.xor
_UPDATERS = operator.ior, operator.iand, operator.isub, operator.ixor
_RESULTS: dict[object, ty.Type] = {
    **dict.fromkeys((operator.delitem, set.remove, set.discard, deque.remove), ty.NONE),
    **dict.fromkeys((list.reverse, deque.reverse, deque.rotate, OrderedDict.move_to_end), ty.NONE),
    **dict.fromkeys(
        (list.clear, set.clear, dict.clear, deque.clear, list_methods.sort_by), ty.NONE
    ),
    **dict.fromkeys((set.isdisjoint, set.issubset, set.issuperset), ty.BOOL),
    **dict.fromkeys((list.index, tuple.index, deque.index), ty.I64),
    **dict.fromkeys((list.count, tuple.count, deque.count), ty.I64),
}
_HINTS = "__len__", "__length_hint__"
_SAMPLES, _MOST_NAMED = 8, 64
_OF_LISTS = {name for name in vars(list) if name.startswith("__")}
_OF_LISTS |= {"__bool__", "__del__", "__getattr__", "__radd__"}
_OF_LISTS -= {"__class_getitem__", "__doc__", "__init__", "__new__", "__repr__", "__sizeof__"}

# A collection has a guess at what a loop over it gives, and a mapping one at its values too.
ITEM, VALUE = 0, 1
Guess = ty.Type | None


class Collection(ty.Boxed):
    """`guesses` come from an annotation or a sample. `sites` are where it may have been made.

    `named` has a guess for each key of a small dict whose keys are strings, as settings are.
    """

    exact: type
    guesses: tuple[Guess, Guess] = (None, None)
    sites: tuple[Hashable, ...] = ()
    named: tuple[tuple[str, ty.Type], ...] = ()
    family = ty.family_by("exact")

    def merged(self, other: Self) -> ty.Type:
        pairs = zip(self.guesses, other.guesses, strict=True)
        items, values = (ty.join(a, b) if a and b else a or b for a, b in pairs)
        sites = tuple(dict.fromkeys((*self.sites, *other.sites)))
        named = self.named if self.named == other.named else ()
        return replace(self, guesses=(items, values), sites=sites, named=named)

    def __str__(self) -> str:
        guesses = ", ".join(str(guess) for guess in self.guesses if guess)
        return f"{self.exact.__name__}[{guesses}]" if guesses else self.exact.__name__


class List(Collection):
    pass


class ListSubclass(List):
    """Of a class that derives from `list` and keeps its special methods."""

    may_change_class = True

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        is_usable = acts_as_list(c, self.exact) and c.keeps_its_instances(self.exact)
        c.leave_unless(c.has_class(reference, self.exact) if is_usable else ir.FALSE, otherwise)
        return Value(self, reference)


class View(ty.Derived):
    """The keys, values or items of a dict. Its parts are the dict and the view."""

    roles: tuple[int, ...]

    def box(self, c: Context, value: Value) -> ir.Atom:
        return value.atoms[1]


def exactly(*classes: type) -> Callable[[ty.Type], bool]:
    """The pattern for a collection of one of these classes."""
    return lambda given: isinstance(given, Collection) and given.exact in classes


def acts_as_list(c: Context | None, cls: type, *further: str) -> bool:
    """Whether it has list's special methods, and these. With a context, they are watched."""
    find = c.class_attribute if c else find_in_class
    return all(find(cls, name) is find_in_class(list, name) for name in (*_OF_LISTS, *further))


def collection(cls: type, items: Guess = None, values: Guess = None) -> Collection:
    kind = List if cls is list else ListSubclass if issubclass(cls, list) else Collection
    return kind(cls, (items, values))


@ty.class_classifier
def collection_class(cls: type) -> ty.Type | None:
    is_known = cls in _CLASSES or (issubclass(cls, list) and acts_as_list(None, cls))
    return collection(cls) if is_known else None


@ty.classifier
def sampled(value: object, depth: int) -> ty.Type | None:
    def sample(items: Iterable[object]) -> ty.Type | None:
        count = max(_SAMPLES >> max(depth - 1, 0), 2)
        if isinstance(items, list | tuple):
            items = items[:: len(items) // count + 1]
        found = [ty.type_of(each, depth + 1).reboxed() for each in list(islice(items, count))]
        return ty.join_all(found) if found else None

    if not collection_class(type(value)) or depth >= ty.DEEPEST or not isinstance(value, Iterable):
        return None
    values = sample(dict.values(value)) if isinstance(value, dict) else None
    found = collection(type(value), sample(value), values)
    if type(value) is dict and len(value) <= _MOST_NAMED >> depth and {*map(type, value)} == {str}:
        named = tuple(
            (key, ty.type_of(it, depth + 1).reboxed()) for key, it in value.copy().items()
        )
        return replace(found, named=named)
    # One that is empty can only be guessed from what compiled code goes on to store in such a one.
    return found if found.guesses[ITEM] else replace(found, sites=((type(value), depth),))


def guess_at(c: Context, value: Value, role: int = ITEM) -> ty.Type:
    source = value.type_as(Collection)
    declared, hints = source.guesses[role], (c.hint((site, role)) for site in source.sites)
    if declared and ty.ANY in declared.walk() and (functions := c.hint((Collection, declared))):
        declared = _with_functions(declared, ty.join(functions, ty.UNEXPECTED))
    guesses = [each for each in (declared, *hints) if each]
    return ty.join_all(guesses) if guesses else ty.UNEXPECTED


def note(c: Context, value: Value, stored: ty.Type, role: int = ITEM) -> None:
    for site in value.type_as(Collection).sites:
        c.add_hint((site, role), stored)
    declared = value.type_as(Collection).guesses[role]
    for function in _functions_in(stored, declared) if declared else ():
        c.add_hint((Collection, declared), function)


def _functions_in(stored: ty.Type, declared: ty.Type) -> list[ty.Type]:
    """Those that go where an annotation such as `Callable` cannot say which to expect."""
    found = []
    for each in stored.members:
        is_function = isinstance(each, ty.Closure | ty.Method) or each.cls is FunctionType
        if declared == ty.ANY and is_function and each.reboxed() != ty.ANY:
            found.append(each)
        elif isinstance(each, ty.Tuple) and isinstance(declared, ty.Tuple):
            for pair in zip(each.parts, declared.parts, strict=False):
                found += _functions_in(*pair)
    return found


def _with_functions(declared: ty.Type, functions: ty.Type) -> ty.Type:
    if isinstance(declared, ty.Tuple):
        return ty.Tuple(tuple(_with_functions(part, functions) for part in declared.parts))
    return functions if declared == ty.ANY else declared


def item_type(c: Context, items: Value) -> ty.Type:
    """A guess at what a loop over the value would give. Nothing is built."""
    if isinstance(items.type, Collection):
        return guess_at(c, items)
    given = items.type
    is_built_in = isinstance(given, View | ty.Iterator) or given.cls in (tuple, range, str)
    is_built_in |= issubclass(given.cls or object, Container) and not isinstance(given, ty.Object)
    if not is_built_in or any(isinstance(p, ty.Generator | ty.Resumable) for p in given.walk()):
        return ty.UNEXPECTED
    found: ty.Type = ty.UNEXPECTED
    landing, c.landing = c.landing, ir.Block
    with c.within(ir.Block()):
        found = ty.advance(c, c.apply(intrinsics.iterate, items), ir.Block())[0].type
    c.landing = landing
    return found


def note_contents(c: Context, target: Value, source: Value) -> None:
    """Notes that the target takes the items of the source, which are pairs for a mapping."""
    items = item_type(c, source)
    if isinstance(source.type, Collection):
        note(c, target, guess_at(c, source, VALUE), VALUE)
    if target.type.cls not in MAPPINGS or target.type.cls is Counter or source.type.cls in MAPPINGS:
        return note(c, target, items)
    for pair in items.members:
        for role, part in enumerate(pair.parts[:2] if isinstance(pair, ty.Tuple) else ()):
            note(c, target, part, role)


def made(c: Context, cls: type, reference: ir.Atom, *contents: Value | ty.Type) -> Value:
    """A new collection, which holds what these others hold, or items of these types."""
    result = Value(replace(collection(cls), sites=((c.site, cls),)), reference)
    for each in contents:
        if isinstance(each, Value):
            note_contents(c, result, each)
        else:
            note(c, result, each)
    return result


@rule.for_each([set.add, deque.append, deque.appendleft], Collection, ty.Type)
@rule.for_each([list.insert, deque.insert], Collection, ty.Type, ty.Type)
def storing(function: object, c: Context, target: Value, *arguments: Value) -> Value:
    """A call that stores its last argument, which for a mapping follows its key."""
    roles = (VALUE, ITEM) if target.type.cls in MAPPINGS else (ITEM,)
    for argument, role in zip(reversed(arguments), roles, strict=False):
        note(c, target, argument.type, role)
    c.delegate(function, target, *arguments)
    return Value(ty.NONE)


@rule.for_each([*_TAKERS, *_DEFAULTERS, operator.getitem], Collection, ..., fallback=True)
def giving(function: object, c: Context, source: Value, *arguments: Value) -> Value:
    """A call that gives an item, or a mapping's value, or else the default that is its second."""
    is_mapping = source.type.cls in MAPPINGS
    need(is_mapping or not arguments or arguments[0].type.cls not in (slice, None))
    if function in _DEFAULTERS:
        for argument, role in zip(arguments, (ITEM, VALUE), strict=False):
            note(c, source, argument.type, role)
    likely = guess_at(c, source, VALUE if is_mapping else ITEM)
    if len(arguments) > 1 and arguments[1].type.reboxed() != ty.ANY:
        likely = ty.join(likely, arguments[1].type.reboxed())
    return c.guess(c.delegate(function, source, *arguments), likely)


@rule.for_each([list.copy, set.copy, dict.copy, deque.copy], exactly(*_PLAIN))
@rule.for_each([operator.add, operator.mul, *_SET_OPERATORS], exactly(*_PLAIN), ty.Type)
@rule.for_each([operator.getitem], exactly(list, tuple), lambda cut: cut.cls is slice)
def copying(function: object, c: Context, source: Value, *others: Value) -> Value:
    """A call that gives a new collection of the same class."""
    cls = source.type_as(Collection).exact
    need(all(each.type.cls in (cls, int, slice) for each in others))
    return made(c, cls, c.delegate(function, source, *others).atom, source, *others)


rule(copy.copy, exactly(list, set, dict))(lambda c, it: c.apply(it.type.cls.copy, it))


@rule.for_each([*_EXTENDERS, *_UPDATERS], Collection, ty.Type)
def extending(function: object, c: Context, target: Value, source: Value) -> Value:
    """A call that adds the items of another collection. An operator then gives the target."""
    if is_operator := function in _UPDATERS:
        need(target.type.cls is source.type.cls and target.type.cls in (set, dict))
    elif ty.is_lazy(source):
        return c.apply(iterables.add_each, constant(_EXTENDERS[function]), target, source)
    need(not isinstance(source.type, ty.Union))
    note_contents(c, target, source)
    c.delegate(function, target, source)
    return target if is_operator else Value(ty.NONE)


@rule.for_each(_RESULTS, Collection, ..., keywords=True, fallback=True)
@rule.for_each(COMPARISONS, Collection, Collection, fallback=True)
def plainly(function: object, c: Context, /, *given: Value, **named: Value) -> Value:
    """A call that stores nothing new, and gives no item."""
    found, result = c.delegate(function, *given, **named), _RESULTS.get(function, ty.BOOL)
    return Value(ty.NONE) if result == ty.NONE else c.guess(found, result)


@rule.for_each(_SET_METHODS, exactly(set), ...)
def combining(function: object, c: Context, source: Value, *others: Value) -> Value:
    need(not any(map(ty.is_lazy, others)))
    return made(c, set, c.delegate(function, source, *others).atom, source, *others)


@rule(operator.setitem, Collection, ty.Type, ty.Type, fallback=True)
def assign(c: Context, target: Value, key: Value, value: Value) -> Value:
    if key.type.cls is not slice:
        need(not (isinstance(key.type, ty.Union) and isinstance(target.type, List)))
        return storing(operator.setitem, c, target, key, value)
    need(target.type.cls is list and isinstance(value.type, Collection))
    note_contents(c, target, value)
    c.delegate(operator.setitem, target, key, value)
    return Value(ty.NONE)


@rule(intrinsics.build_set, ...)
@rule(set)
def build_set(c: Context, *items: Value) -> Value:
    result = made(c, set, c.routine("new_set"))
    for item in items:
        c.apply(set.add, result, item)
    return result


@rule.for_each(_CLASSES, ..., keywords=True, fallback=True)
def construct(cls: type, c: Context, *arguments: Value, **keywords: Value) -> Value:
    if cls in (set, frozenset) and arguments:  # a copy of a set or a dict has an order of its own
        need(not isinstance(arguments[0].type, ty.Union))
    if cls in _ADDERS and arguments and not is_ready(arguments[0]):
        # One at a time, since an item may be refused, and a bounded deque keeps only a few.
        result = made(c, cls, c.delegate(cls, constant(()), *arguments[1:], **keywords).atom)
        c.apply(iterables.add_each, constant(_ADDERS[cls]), result, arguments[0])
        return result
    if cls is tuple and arguments and not is_ready(arguments[0]):
        arguments = (c.apply(list, arguments[0]), *arguments[1:])
    result = made(c, cls, c.delegate(cls, *arguments, **keywords).atom, *arguments[:1])
    if cls is Counter:
        note(c, result, ty.type_of(0), VALUE)
    if cls is defaultdict and arguments and (factory := _FACTORIES.get(arguments[0].type)):
        if isinstance(factory, Collection):
            factory = replace(factory, sites=((c.site, "values"),))
        note(c, result, factory, VALUE)
    return result


@rule(frozenset, ty.Type)
def freeze(c: Context, items: Value) -> Value:
    """One item at a time too. A copy of a set would have another order than Python gives."""
    need(not is_ready(items) and not isinstance(items.type, ty.Union))
    holder = made(c, frozenset, c.invoke(_held_set))  # typed as its set, which so gets the hints
    c.apply(iterables.add_each, _held_set, holder, items)
    return c.expect(holder, ty.Tuple((ty.ANY,))).retyped(holder.type)


def _held_set() -> tuple[frozenset[object]]:
    """A new one. Its rule adds an item to that."""
    return (frozenset(),)


@rule(_held_set, Collection, ty.Type)
def add_to_held_set(c: Context, holder: Value, item: Value) -> Value:
    note(c, holder, item.type)
    c.routine("add_to_held_set", holder, item)
    return Value(ty.NONE)


def is_ready(items: Value) -> bool:
    """Whether CPython can loop over this as fast as compiled code would, or would ask its size."""
    is_sized = isinstance(items.type, Collection) or items.type.cls in (str, bytes, range)
    source = items.parts[0] if getattr(items.type, "has_own_stop", False) else items
    hints = (find_in_class(cls, name) for cls in source.type.classes for name in _HINTS)
    has_own_hint = any(type(it) is FunctionType and it.__module__[:7] != "packed." for it in hints)
    return is_sized or has_own_hint or is_opaque(items)


_FACTORIES = {constant(cls).type: ty.type_of(cls()) for cls in (int, float, list, set, dict)}


def looped_over(given: Value) -> tuple[Value, tuple[int, ...]]:
    """The collection that a loop over this reads, and the roles of what each pass gives."""
    return (given.parts[0], given.type.roles) if isinstance(given.type, View) else (given, (ITEM,))


class Items(ty.Iterator):
    """The collection from which the items are guessed, and then one of Python's iterators."""

    roles: tuple[int, ...]

    def box(self, c: Context, value: Value) -> ir.Atom:
        return value.atoms[1]

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        source, iterator = value.parts
        item, _ = ty.advance(c, iterator, exhausted)
        guesses = [guess_at(c, source, role) for role in self.roles]
        if len(guesses) == 1:
            return c.guess(item.atom, guesses[0]), value
        pair = c.expect(item.atom, ty.Tuple((ty.ANY, ty.ANY)), tuple)
        return ty.Tuple.of(map(c.guess, pair.atoms, guesses)), value


@rule.for_each([intrinsics.iterate], Collection | View, fallback=True)
@rule.for_each([reversed], Collection, fallback=True)
def iterate(function: object, c: Context, given: Value) -> Value:
    source, roles = looped_over(given)
    iterator = c.delegate(reversed if function is reversed else iter, given).atom
    return Items.of([source, Value(ty.ANY, iterator)], roles)


@rule.for_each([len, operator.truth], exactly(*_SIZED), fallback=True)
def size(function: object, c: Context, source: Value) -> Value:
    """Unlike that of any object, it runs no Python code."""
    length = c.routine("PyObject_Size", source.atom)
    return Value(ty.LENGTH, length) if function is len else boolean(c.nonzero(length))


@rule(next, Collection)
def following(c: Context, source: Value) -> Value:
    """Of one of the iterators of `itertools`, which are typed as collections."""
    return c.guess(c.delegate(next, source), guess_at(c, source))


@rule.for_each([heapq.nlargest, heapq.nsmallest], ty.Type, Collection | View)
def picked(function: object, c: Context, count: Value, items: Value) -> Value:
    found = c.delegate(function, count, items).atom
    return c.guess(found, made(c, list, found, items).type)


@rule(operator.contains, Collection | View, ty.Type, fallback=True)
def contains(c: Context, source: Value, item: Value) -> Value:
    return boolean(c.nonzero(c.routine("PySequence_Contains", source, item)))
