"""What `dict`, `defaultdict`, `Counter` and `OrderedDict` do beyond any other collection."""

from __future__ import annotations

import operator
import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable
from functools import partial
from types import MethodDescriptorType

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, need, rule, ty
from packed._compiler.infer.context import Arm
from packed._compiler.infer.names import look_up
from packed._compiler.ops import collections
from packed._compiler.ops.attributes import unless_hidden
from packed._compiler.ops.collections import ITEM, VALUE, Collection, View, guess_at, made, note
from packed._compiler.runtime.watches import ABSENT
from packed._compiler.stdlib import iterables
from packed._platform import HAS_GIL

_count_all = vars(sys.modules["collections"])["_count_elements"]
_ROLES = {"keys": (ITEM,), "values": (VALUE,), "items": (ITEM, VALUE)}
_is_mapping = collections.exactly(*collections.MAPPINGS)


def _is_as_dict(c: Context, mapping: Value, name: str) -> bool:
    """Whether the class has dict's own method, which its slot would take longer to find."""
    return c.class_attribute(mapping.type_as(Collection).exact, name) is vars(dict)[name]


def _counts_from_zero(c: Context) -> bool:
    missing = c.class_attribute(Counter, "__missing__")
    return getattr(missing, "__module__", None) == Counter.__module__


@rule(intrinsics.build_dict, ...)
@rule(dict)
def build_dict(c: Context, *keys_and_values: Value) -> Value:
    result = made(c, dict, c.routine("new_dict"))
    for key, value in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
        c.apply(operator.setitem, result, key, value)
    return result


@rule(dict.get, _is_mapping, ty.Type, ty.Type, optional=1)
def get(c: Context, mapping: Value, key: Value, default: Value | None = None) -> Value:
    absent = ir.address_of(ABSENT)
    found = c.routine("dict_item", mapping.atom, key, absent)
    return c.either(
        c.compare("eq", found, absent),
        lambda: default or Value(ty.NONE),
        lambda: c.guess(found, guess_at(c, mapping, VALUE)),
    )


@rule(operator.getitem, _is_mapping, str)
def named_item(c: Context, mapping: Value, key: str) -> Value:
    """Read as a global is, and so only once for a loop that runs no Python."""
    named = dict(mapping.type_as(Collection).named)
    need(HAS_GIL and type(key) is str and not ty.is_unknown(named.get(key, ty.ANY)))
    need(not c.is_rare and c.assumptions.holds("not stored", dict, key))

    def likely(otherwise: ir.Block) -> Value:
        address = look_up(c, mapping.atom, key, [*named].index(key), otherwise)
        found = c.emit("borrow", "ref", address)
        return c.with_origin(named[key].unbox(c, found, otherwise), found)

    def unlikely() -> Value:
        """An int and a float often take each other's place."""
        c.attempt("doubt", (), ir.FALSE)
        numbers = [each for each in named.values() if each in (ty.I64, ty.FLOAT)]
        alike = ty.join_all(numbers) if named[key] in numbers else named[key]
        return c.guess(c.routine("dict_subscript", mapping.atom, key), alike)

    return c.or_else(likely, unlikely)


@rule(operator.getitem, _is_mapping, ty.Type)
def item(c: Context, mapping: Value, key: Value) -> Value:
    need(_is_as_dict(c, mapping, "__getitem__"))
    if mapping.type.cls is Counter and _counts_from_zero(c):
        return c.apply(dict.get, mapping, key, 0)
    if mapping.type.cls is defaultdict:
        note(c, mapping, key.type)
    return c.guess(c.routine("dict_subscript", mapping.atom, key), guess_at(c, mapping, VALUE))


@rule(operator.setitem, _is_mapping, ty.Type, ty.Type)
def assign(c: Context, mapping: Value, key: Value, value: Value) -> Value:
    need(_is_as_dict(c, mapping, "__setitem__"))
    note(c, mapping, key.type)
    note(c, mapping, value.type, VALUE)
    if type(key.known) is str:
        c.assumptions.refute("not stored", dict, key.known)
    c.routine("PyDict_SetItem", mapping.atom, key, value)
    return Value(ty.NONE)


rule(getattr, Collection, ty.Known)(unless_hidden)


def _pair_of(c: Context, mapping: Value) -> ty.Type:
    return ty.Tuple((guess_at(c, mapping, ITEM), guess_at(c, mapping, VALUE)))


@rule.for_each([dict.popitem, OrderedDict.popitem], Collection, ..., keywords=True)
def pop_pair(function: object, c: Context, *given: Value, **named: Value) -> Value:
    return c.guess(c.delegate(function, *given, **named), _pair_of(c, given[0]))


@rule.for_each([vars(cls)[name] for cls in (dict, OrderedDict) for name in _ROLES], Collection)
def view_of(method: MethodDescriptorType, c: Context, mapping: Value) -> Value:
    return View.of([mapping, c.delegate(method, mapping).retyped(ty.ANY)], _ROLES[method.__name__])


class Entries(ty.Iterator):
    """A dict, the position in its table, its size at the start, and how many entries are left."""

    roles: tuple[int, ...]
    site: Hashable

    def box(self, c: Context, value: Value) -> ir.Atom:
        c.assumptions.refute("stays", Entries, self.site)
        return ir.address_of(None)

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        mapping, _, size, left = value.parts
        entry = c.emit("slot", "ptr", detail=16)
        position = c.routine("next_entry", *value.atoms, entry)
        c.leave_unless(c.nonzero(position), exhausted)
        found = [c.borrow(entry, 8 * role, ir.OBJECT) for role in self.roles]
        items = list(map(c.guess, found, (guess_at(c, mapping, role) for role in self.roles)))
        after = Value(self, mapping.atom, position, size.atom, c.binary("sub", left.atom, 1))
        return ty.Tuple.of(items) if len(items) > 1 else items[0], after


@rule(intrinsics.iterate, Collection | View, first=True)
def iterate(c: Context, given: Value) -> Value:
    """A loop over a dict or one of its views makes no iterator and no pairs."""
    mapping, roles = collections.looped_over(given)
    need(HAS_GIL and _is_mapping(mapping.type) and _is_as_dict(c, mapping, "__iter__"))
    need(c.assumptions.holds("stays", Entries, c.site))
    size = Value(ty.I64, c.routine("PyObject_Size", mapping.atom))
    return Entries.of([mapping, Value(ty.I64, ir.word(0)), size, size], roles, c.site)


@rule(intrinsics.update_dict, Collection, collections.exactly(dict))
@rule(dict.update, Collection, Collection | View)
def update(c: Context, target: Value, source: Value) -> Value:
    collections.note_contents(c, target, source)
    if source.type.cls is dict and _is_mapping(target.type):
        c.routine("PyDict_Update", target.atom, source.atom)
    else:
        c.delegate(dict.update, target, source)
    return Value(ty.NONE)


def _if_empty(c: Context, named: Value, quickly: Arm, function: object, *given: Value) -> Value:
    """For the keywords that a decorator passes on, in a dict that nothing is seen to fill."""

    def otherwise() -> Value:
        with c.guessed_wrong():
            return c.interpret(function, *given)

    need(isinstance(named.type, Collection) and named.type.cls is dict and named.type.sites)
    need(guess_at(c, named) == ty.UNEXPECTED)
    return c.either(c.negated(c.apply(operator.truth, named).atom), quickly, otherwise, likely=True)


@rule.for_each([intrinsics.merge_keywords], Collection, ty.Type, ty.Type)
def merge_keywords(function: object, c: Context, target: Value, source: Value, to: Value) -> Value:
    is_made_here = isinstance(source.type, Collection) and source.type.sites
    note(c, target, guess_at(c, source) if is_made_here else ty.Object(str))
    return _if_empty(c, source, lambda: Value(ty.NONE), function, target, source, to)


@rule(intrinsics.merge_keywords, Collection, collections.exactly(dict), ty.Type)
def first_keywords(c: Context, target: Value, source: Value, to: Value) -> Value:
    """Only a name that is given twice needs Python, to word the error."""
    checked = partial(c.delegate, intrinsics.merge_keywords, target, source, to)
    c.when(c.apply(operator.truth, target).atom, checked, partial(update, c, target, source))
    return Value(ty.NONE)


@rule.for_each([intrinsics.call_with], ty.Type, ty.Tuple, Collection)
def call_with(function: object, c: Context, callee: Value, given: Value, named: Value) -> Value:
    return _if_empty(c, named, partial(c.call, callee, given.parts), function, callee, given, named)


def _count(counts: object, key: object) -> None:
    _count_all(counts, (key,))


@rule(_count, Collection, ty.Type)
def count(c: Context, counts: Value, key: Value) -> Value:
    """CPython counts a key that could notice being hashed twice."""
    if isinstance(key.type, ty.Union):
        return c.split(key, partial(c.apply, _count, counts))
    if all(isinstance(t, ty.Number | ty.Tuple) or t.cls in (str, bytes) for t in key.type.walk()):
        more = c.apply(operator.add, c.apply(dict.get, counts, key, 0), 1)
        return c.apply(operator.setitem, counts, key, more)
    note(c, counts, key.type)
    note(c, counts, ty.I64, VALUE)
    c.delegate(_count_all, counts, ty.Tuple.of([c.shared(key)]))
    return Value(ty.NONE)


@rule(Counter, ty.Type)
def counter(c: Context, items: Value) -> Value:
    need(ty.is_lazy(items))
    result = c.apply(Counter)
    c.apply(iterables.add_each, _count, result, items)
    return result


@rule(Counter.update, collections.exactly(Counter), ty.Type)
def count_more(c: Context, counts: Value, items: Value) -> Value:
    """For all but a mapping, whose values are added, and None."""
    is_listed = isinstance(items.type, Collection | ty.Tuple) and not _is_mapping(items.type)
    need(is_listed or items.type.cls is str or ty.is_lazy(items))
    return c.apply(iterables.add_each, _count, counts, items)


@rule(Counter.most_common, Collection, ty.Type, optional=1)
def most_common(c: Context, counts: Value, *number: Value) -> Value:
    found = c.delegate(Counter.most_common, counts, *number).atom
    return c.guess(found, made(c, list, found, _pair_of(c, counts)).type)
