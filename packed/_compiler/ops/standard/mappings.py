"""What `dict`, `defaultdict`, `Counter` and `OrderedDict` do beyond any other collection."""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict, defaultdict
from types import MethodDescriptorType

from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, rule, ty
from packed._compiler.ops.attributes import unless_hidden
from packed._compiler.ops.collections import (
    ITEM,
    MAPPINGS,
    VALUE,
    Collection,
    View,
    guess_at,
    made,
    note,
    note_contents,
)
from packed._compiler.stdlib import iterables

_ROLES = {"keys": (ITEM,), "values": (VALUE,), "items": (ITEM, VALUE)}


def _is_as_dict(c: Context, mapping: Value, name: str) -> bool:
    """Whether the class has dict's own method, which its slot would take longer to find."""
    cls = mapping.type.cls
    return cls in MAPPINGS and c.assumptions.class_attribute(cls, name) is vars(dict)[name]


def _counts_from_zero(c: Context) -> bool:
    missing = c.assumptions.class_attribute(Counter, "__missing__")
    return getattr(missing, "__module__", None) == Counter.__module__


@rule(operator.getitem, Collection, ty.Type)
def item(c: Context, mapping: Value, key: Value) -> Value | None:
    if not _is_as_dict(c, mapping, "__getitem__"):
        return None
    if mapping.type.cls is Counter and _counts_from_zero(c):
        return c.apply(dict.get, mapping, key, 0)
    if mapping.type.cls is defaultdict:
        note(c, mapping, key.type)
    return c.guess(c.routine("dict_subscript", mapping.atom, key), guess_at(c, mapping, VALUE))


@rule(operator.setitem, Collection, ty.Type, ty.Type)
def assign(c: Context, mapping: Value, key: Value, value: Value) -> Value | None:
    if not _is_as_dict(c, mapping, "__setitem__"):
        return None
    note(c, mapping, key.type)
    note(c, mapping, value.type, VALUE)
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
    return View.of(
        [mapping, Value(ty.ANY, c.delegate(method, mapping).atom)], _ROLES[method.__name__]
    )


@rule(intrinsics.update_dict, Collection, Collection)
def update_display(c: Context, target: Value, source: Value) -> Value | None:
    return c.apply(dict.update, target, source) if source.type.cls is dict else None


@rule(dict.update, Collection, Collection | View)
def update(c: Context, target: Value, source: Value) -> Value:
    note_contents(c, target, source)
    if source.type.cls is dict and target.type.cls in MAPPINGS:
        c.routine("PyDict_Update", target.atom, source.atom)
    else:
        c.delegate(dict.update, target, source)
    return Value(ty.NONE)


@rule(Counter, ty.Type)
def counter(c: Context, items: Value) -> Value | None:
    if not ty.is_lazy(items):
        return None
    result = c.apply(Counter)
    c.apply(iterables.count_each, result, items)
    return result


@rule(Counter.update, Collection, ty.Type)
def count_more(c: Context, counts: Value, items: Value) -> Value | None:
    """For all but a mapping, whose values are added, and None."""
    is_listed = isinstance(items.type, Collection | ty.Tuple) and items.type.cls not in MAPPINGS
    if not (is_listed or items.type.cls is str or ty.is_lazy(items)):
        return None
    return c.apply(iterables.count_each, counts, items) if counts.type.cls is Counter else None


@rule(Counter.most_common, Collection)
@rule(Counter.most_common, Collection, ty.Type)
def most_common(c: Context, counts: Value, *number: Value) -> Value:
    found = c.delegate(Counter.most_common, counts, *number).atom
    result = made(c, list, found)
    note(c, result, _pair_of(c, counts))
    return c.guess(found, result.type)
