"""Subclasses of `list` that keep its special methods, which are then lists with another name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from packed._compiler.infer.builder import address_of
from packed._compiler.infer.calls import call_class
from packed._compiler.infer.context import Context
from packed._compiler.infer.table import DEEPEST, class_classifier, classifier, rule, type_of
from packed._compiler.infer.values.lattice import Type, Value
from packed._compiler.ir.nodes import Effect, Routine
from packed._compiler.ops.attributes import is_built_in
from packed._compiler.ops.collections import List, ListSubclass, acts_as_list

_NEW = Routine("list_of_class", "ref", ("ref",), Effect.ANY)
_SAMPLES = 8


@class_classifier
def subclass_type(cls: type) -> ListSubclass | None:
    is_plain = cls is not list and issubclass(cls, list) and acts_as_list(None, cls)
    return ListSubclass(cls) if is_plain else None


@classifier
def sampled(value: object, depth: int) -> Type | None:
    if subclass_type(type(value)) is None or depth >= DEEPEST or not isinstance(value, list):
        return None
    alike = type_of(value[:: len(value) // _SAMPLES + 1], depth)
    return ListSubclass(type(value), alike.guesses) if isinstance(alike, List) else None


@rule(call_class)
def construct(
    c: Context, cls: type, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value | None:
    if (
        not subclass_type(cls)
        or keywords
        or len(arguments) > 1
        or not c.assumptions.holds("classes stay")
    ):
        return None
    if not (acts_as_list(c, cls, "__new__", "__init__") and is_built_in(c, type(cls), "__call__")):
        return None
    made = c.routine(_NEW, address_of(cls))
    result = Value(ListSubclass(cls, sites=((c.site, cls),)), made)
    for source in arguments:
        c.apply(list.extend, result, source)
    return result
