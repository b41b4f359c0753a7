"""Named tuples and frozen dataclasses, which have no state and so can live in registers."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from types import FunctionType

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, constant, rule, ty
from packed._compiler.infer.assumptions import find_in_class
from packed._compiler.infer.calls import call_class
from packed._compiler.infer.names import lifted
from packed._compiler.ops.attributes import from_class, is_built_in
from packed._compiler.ops.classes.instances import Ordinary, is_ordinary
from packed._compiler.ops.numbers.integers import COMPARISONS
from packed._compiler.runtime.watches import ABSENT


class Fields(ty.Composite):
    """Its parts are the fields, in order."""

    exact: type
    names: tuple[str, ...]

    @property
    def cls(self) -> type:
        return self.exact

    def reboxed(self) -> ty.Type:
        parts = tuple(part.reboxed() for part in self.parts)
        if issubclass(self.exact, tuple):
            return Fields(parts, self.exact, self.names)
        return Ordinary(self.exact, tuple(zip(self.names, parts, strict=True)))

    def box(self, c: Context, value: Value) -> ir.Atom:
        if issubclass(self.exact, tuple):
            return c.invoke(tuple.__new__, self.exact, ty.Tuple.of(value.parts))
        return c.invoke(self.exact, keywords=dict(zip(self.names, value.parts, strict=True)))

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        """Only for a named tuple."""
        c.leave_unless(c.has_class(reference, self.exact), otherwise)
        items = ty.Tuple(self.parts).items_of(c, reference, otherwise)
        return Fields.of(items, self.exact, self.names)


def _tuple_fields(cls: type) -> tuple[str, ...] | None:
    """Of a class that `namedtuple` or `NamedTuple` has made."""
    made_by = getattr(getattr(vars(cls).get("__new__"), "__func__", None), "__module__", None) or ""
    if (
        cls.__base__ is not tuple
        or not made_by.startswith("namedtuple_")
        or "__init__" in vars(cls)
    ):
        return None
    names: tuple[str, ...] = vars(cls)["_fields"]
    return names if len(names) <= ty.LONGEST_TUPLE else None


@ty.classifier
def named_tuple_type(value: object, depth: int) -> ty.Type | None:
    if not issubclass(type(value), tuple) or not isinstance(value, tuple) or depth >= 3:
        return None
    names, items = _tuple_fields(type(value)), list(tuple.__iter__(value))
    if names is None or len(names) != len(items):
        return None
    return Fields(tuple(ty.type_of(item, depth + 1) for item in items), type(value), names)


def _frozen_fields(c: Context, cls: type) -> tuple[str, ...] | None:
    """Of a frozen dataclass whose constructor does nothing but store its arguments."""
    options = vars(cls).get("__dataclass_params__")
    if not (options and options.frozen and options.eq and is_ordinary(cls)):
        return None
    initialise = c.assumptions.class_attribute(cls, "__init__")
    if not isinstance(initialise, FunctionType):
        return None
    code, fields = initialise.__code__, dataclasses.fields(cls)
    names = tuple(field.name for field in fields)
    is_plain = (
        code.co_filename == "<string>"
        and set(code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]) == set(names)
        and all(field.default_factory is dataclasses.MISSING for field in fields)
        and c.assumptions.class_attribute(cls, "__post_init__") is ABSENT
        and c.assumptions.class_attribute(cls, "__del__") is ABSENT
        and c.assumptions.class_attribute(cls, "__new__") is vars(object)["__new__"]
        and not getattr(cls, "__abstractmethods__", None)
    )
    return names if is_plain else None


@rule(call_class)
def construct(
    c: Context, cls: type, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value | None:
    is_tuple = issubclass(cls, tuple)
    names = _tuple_fields(cls) if is_tuple else _frozen_fields(c, cls)
    if names is None or not is_built_in(c, type(cls), "__call__"):
        return None
    maker = c.assumptions.class_attribute(cls, "__new__" if is_tuple else "__init__")
    maker = getattr(maker, "__func__", maker)
    assert isinstance(maker, FunctionType)
    defaults = [lifted(c, each) for each in maker.__defaults__ or ()]
    named = {name: lifted(c, each) for name, each in (maker.__kwdefaults__ or {}).items()}
    signature = ty.Callee(ty.Scope(maker.__code__, {}, c.options), defaults, named, [])
    bound = signature.bind(c, [constant(cls), *arguments], keywords)
    if bound is None:
        return None
    given = dict(zip(maker.__code__.co_varnames, bound, strict=False))
    return Fields.of([c.shared(given[name]) for name in names], cls, names)


@rule(getattr, Fields, ty.Known)
def attribute(c: Context, value: Value, given: Value) -> Value | None:
    assert isinstance(value.type, Fields)
    name, names = str(given.known), value.type.names
    if not is_built_in(c, value.type.exact, "__getattribute__"):
        return None
    if name in names:
        return value.parts[names.index(name)]
    if name == "__dict__" or isinstance(find_in_class(value.type.exact, name), cached_property):
        keep_as_object(c, value)
    return from_class(c, value, name)


@rule(vars, Fields)
@rule(object.__setattr__, Fields, ty.Type, ty.Type)
@rule(object.__delattr__, Fields, ty.Type)
def keep_as_object(c: Context, value: Value, *_: Value) -> None:
    """For a dataclass that has state after all, which a copy would lose."""
    assert isinstance(value.type, Fields)
    if tuple not in value.type.exact.__mro__:
        c.assumptions.refute("anonymous", value.type.exact)


def _as_tuple(
    function: object, special: str, c: Context, value: Value, *others: Value
) -> Value | None:
    assert isinstance(value.type, Fields)
    if c.assumptions.class_attribute(value.type.exact, special) is not vars(tuple)[special]:
        return None
    if function in COMPARISONS:
        if others[0].type.family != value.type.family and not isinstance(others[0].type, ty.Tuple):
            return None
        others = (ty.Tuple.of(others[0].parts),)
    return c.apply(function, ty.Tuple.of(value.parts), *others)


_SPECIALS: dict[object, str] = {
    len: "__len__",
    operator.getitem: "__getitem__",
    operator.contains: "__contains__",
    intrinsics.iterate: "__iter__",
    intrinsics.unpack: "__iter__",
    **{comparison: f"__{name}__" for comparison, name in COMPARISONS.items()},
}
for _function, _special in _SPECIALS.items():
    rule(_function, Fields, ...)(partial(_as_tuple, _function, _special))
