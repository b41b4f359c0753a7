"""Instances of ordinary classes. They are Python's own objects, but their methods are compiled.

Named tuples and frozen dataclasses have no state, and so can live in registers.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import operator
import sys
from contextlib import suppress
from functools import cached_property, partial
from itertools import repeat
from types import FunctionType, MemberDescriptorType, SimpleNamespace

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Arguments, Context, Keywords, Value, constant, need, rule, ty
from packed._compiler.infer.assumptions import Varying, find_in_class, is_descriptor
from packed._compiler.infer.calls import call_class, is_library_class
from packed._compiler.infer.names import as_callee, look_up, looked_up
from packed._compiler.infer.statements import Statements
from packed._compiler.ops.attributes import (
    bind,
    check_initialised,
    from_class,
    is_as_in,
    is_built_in,
)
from packed._compiler.ops.lists import can_overwrite, overwrite_float
from packed._compiler.ops.numbers.integers import COMPARISONS
from packed._compiler.runtime.watches import ABSENT
from packed._platform import HAS_GIL

_ITEM_GETTER = vars(collections)["_tuplegetter"]  # the class of a named tuple's fields
_MOST_SAMPLED, _DEEPEST = 32, 3
_MOST_VISITED = 64, 4, 1  # from an instance at each depth
# What a look-up in an instance asks for. csrc/runtime/builtins/instances.c explains each.
ANY_DATA, _OWN_DATA, _UNHIDDEN = map(ir.from_runtime, ("ANY_DATA", "OWN_DATA", "UNHIDDEN"))


class Ordinary(ty.Boxed):
    """`samples` are the attributes of instances that were seen. Unboxing makes hints of them."""

    exact: type
    samples: tuple[tuple[type, str, ty.Type], ...] = dataclasses.field(default=(), compare=False)
    family = ty.family_by("exact")
    may_have_finalizer = may_change_class = True

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        for sample in self.samples:
            _note(c, *sample)
        is_exact = c.has_class(reference, self.exact)
        c.leave_unless(is_exact if c.keeps_its_instances(self.exact) else ir.FALSE, otherwise)
        return Value(self, reference)


def _note(c: Context, cls: type, name: str, held: ty.Type) -> None:
    """Hints at what the attribute holds, and at the class of an object that has one so named."""
    c.add_hint((Ordinary, cls, name), held)
    c.add_hint((Ordinary, name), Ordinary(cls))


def is_ordinary(cls: type) -> bool:
    """Whether it is a namespace, or the program has written it in Python, from `object` up."""
    if cls is SimpleNamespace or (cls.__module__, cls.__name__) == ("argparse", "Namespace"):
        return True
    if cls is object or _core.class_info(cls) or isinstance(cls, enum.EnumType):
        return False
    if not ty.can_be_key(cls):
        return False
    bases = cls.__mro__[:-1]
    return all(base.__module__ in ("abc", "typing") or not is_library_class(base) for base in bases)


ty.class_classifier(lambda cls: Ordinary(cls) if is_ordinary(cls) else None)
# What a dataclass's `__init__` takes to mean that a default is to be made.
_NO_VALUE = vars(dataclasses).get("_HAS_DEFAULT_FACTORY", ABSENT)
ty.folder(lambda value: Value(ty.Known(value)) if value is _NO_VALUE else None)


def _attributes_of(value: object) -> list[tuple[str, object]]:
    cls = type(value)
    # Neither way of reading runs any code of the class's own.
    found = _core.runtime["copy_attributes"](value) if cls.__dictoffset__ else {}
    for base in cls.__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return list(found.items())[:_MOST_SAMPLED]


@ty.classifier
def sampled(value: object, depth: int) -> ty.Type | None:
    """It also follows links for a while, since the leaves of a tree may be of other classes."""
    if depth >= _DEEPEST or not is_ordinary(type(value)):
        return None
    pending, seen, samples = [value], set[int](), dict[tuple[type, str, type], ty.Type]()
    while pending and len(seen) < _MOST_VISITED[depth]:
        seen.add(id(each := pending.pop()))
        for name, held in _attributes_of(each):
            if (key := (type(each), name, type(held))) not in samples:
                samples[key] = ty.type_of(held, depth + 1 if each is value else _DEEPEST).reboxed()
            pending += [held] if id(held) not in seen and is_ordinary(type(held)) else []
    return Ordinary(type(value), tuple((cls, name, it) for (cls, name, _), it in samples.items()))


def _is_looked_up(c: Context, instance: Value, name: str) -> bool:
    """Whether each use asks the instance. If not, its class is confirmed instead."""
    cls = instance.type_as(Ordinary).exact
    found = find_in_class(cls, name)
    may_be_hidden = bool(cls.__dictoffset__) and type(found) is FunctionType
    if may_be_hidden or type(found) is MemberDescriptorType or not is_descriptor(found):
        return True
    c.confirm_class(instance)
    return False


@rule(getattr, Ordinary, str)
def attribute(c: Context, instance: Value, name: str) -> Value:
    cls = instance.type_as(Ordinary).exact
    is_guess = _is_looked_up(c, instance, name)
    found = c.class_attribute(cls, name, is_guess)
    need(is_built_in(c, cls, "__getattribute__", "__getattr__", is_guess=is_guess))
    if name == "__class__" and found is vars(object)[name]:
        return constant(cls)
    if type(found) is property and found.fget is not None:
        return c.apply(found.fget, instance)
    function = found.__func__ if isinstance(found, staticmethod | classmethod) else found
    if isinstance(function, FunctionType) and (method := bind(c, cls, name, found, instance)):
        if not cls.__dictoffset__:
            return method
        return _unless_hidden(c, instance, name, found, method)
    is_slot = isinstance(found, MemberDescriptorType)
    need(is_slot or type(found) is cached_property or not is_descriptor(found))  # plain data
    guesses = [c.hint((Ordinary, cls, name))]
    if found is not ABSENT and not is_descriptor(found):
        guesses.append(ty.type_of(found).reboxed())
    likely = ty.join_all(filter(None, guesses)) if any(guesses) else ty.UNEXPECTED
    # Asking what a store would ask lets the two share one look-up.
    is_own = (is_slot or found is ABSENT) and is_built_in(c, cls, "__setattr__", is_guess=True)
    wanted, read = _OWN_DATA if is_own else ANY_DATA, partial(c.interpret, getattr, instance, name)

    def unbox(held: ir.Atom, otherwise: ir.Block) -> Value:
        return c.guess(held, likely) if likely == ty.NONE else likely.unbox(c, held, otherwise)

    return looked_up(c, instance, name, unbox, lambda: read().atom, wanted)


def _unless_hidden(c: Context, instance: Value, name: str, found: object, method: Value) -> Value:
    """The method, or else whatever the instance itself has under that name."""

    def as_expected(present: ir.Atom, otherwise: ir.Block) -> Value:
        if HAS_GIL:
            is_usual = c.compare("eq", present, ir.address_of(found))
        elif isinstance(method.type, ty.Method):  # then CPython has bound it
            is_usual = c.nonzero(c.routine("is_method", present, *method.parts))
        else:
            is_usual = c.compare("eq", present, c.box(method))
        c.leave_unless(is_usual, otherwise)
        return method

    read = partial(c.delegate, getattr, instance, name)
    return looked_up(c, instance, name, as_expected, lambda: read().atom, _UNHIDDEN)


@rule.for_each([setattr, object.__setattr__], Ordinary, str, ty.Type)
def assign(function: object, c: Context, instance: Value, name: str, value: Value) -> Value:
    cls = instance.type_as(Ordinary).exact
    _note(c, cls, name, value.type)
    if name == "__class__":
        c.assumptions.refute("classes stay")
    is_guess = _is_looked_up(c, instance, name)
    need(function is not setattr or is_built_in(c, cls, "__setattr__", is_guess=is_guess))
    found = c.class_attribute(cls, name, is_guess)
    if type(found) is property and found.fset is not None:
        c.apply(found.fset, instance, value)
        return Value(ty.NONE)
    if not HAS_GIL or (is_descriptor(found) and not isinstance(found, MemberDescriptorType)):
        return c.interpret(function, instance, name, value)

    def swap() -> Value:
        """What is replaced is freed here, so only then may Python run."""
        boxed, is_setattr = Value(ty.ANY, c.box(value)), int(function is setattr)
        old = c.routine("swap_attribute", instance, sys.intern(name), boxed, is_setattr)

        def by_python() -> None:
            with c.guessed_wrong():
                c.interpret(function, instance, name, boxed)

        c.when(c.nonzero(old), tuple, by_python, likely=True)
        return Value(ty.NONE)

    def reuse(otherwise: ir.Block) -> Value:
        c.leave_unless(ir.TRUE if number is value else c.holds(value, number.type), otherwise)
        old = look_up(c, instance.atom, name, _OWN_DATA, otherwise)
        return overwrite_float(c, instance, old, number, otherwise)

    number = c.narrowed(value, lambda each: isinstance(each, ty.Float)) or value
    is_new = isinstance(c, Statements) and c.scope.code.co_name == "__init__"
    return c.or_else(reuse, swap) if can_overwrite(number) and not is_new else swap()


@rule(call_class, fallback=True)
def construct(c: Context, cls: type, arguments: Arguments, keywords: Keywords) -> Value:
    need(is_ordinary(cls) and c.keeps_its_instances(cls))
    need(is_built_in(c, type(cls), "__call__"))
    initialise = c.class_attribute(cls, "__init__")
    need(is_as_in(c, cls, object, "__new__"))
    if not isinstance(initialise, FunctionType):
        return c.guess(c.delegate(cls, *arguments, **keywords), Ordinary(cls))
    instance = Value(Ordinary(cls), c.routine("new_instance", cls))
    check_initialised(c, c.apply(initialise, instance, *arguments, **keywords))
    return instance


class Fields(ty.Unboxed):
    """A named tuple or a frozen dataclass."""

    exact: type
    names: tuple[str, ...]

    @property
    def field_names(self) -> tuple[str, ...]:
        return self.names

    def reboxed(self) -> ty.Type:
        parts = tuple(part.reboxed() for part in self.parts)
        if issubclass(self.exact, tuple):
            return Fields(parts, self.exact, self.names)
        return Ordinary(self.exact, tuple(zip(repeat(self.exact), self.names, parts)))

    def box(self, c: Context, value: Value) -> ir.Atom:
        if issubclass(self.exact, tuple):
            return c.invoke(tuple.__new__, self.exact, ty.Tuple.of(value.parts))
        fields, made = [*map(c.box, value.parts)], c.routine("new_instance", self.exact)
        for name, field in zip(self.names, fields, strict=True):
            c.routine("PyObject_GenericSetAttr", made, sys.intern(name), field)
        return made

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        """Only for a named tuple."""
        c.leave_unless(c.has_class(reference, self.exact), otherwise)
        items = ty.Tuple(self.parts).items_of(c, reference, otherwise)
        return Fields.of(items, self.exact, self.names)


def _tuple_fields(cls: type) -> tuple[str, ...] | None:
    """Of a class that `namedtuple` or `NamedTuple` has made."""
    made_by = getattr(getattr(vars(cls).get("__new__"), "__func__", None), "__module__", None) or ""
    is_made = cls.__base__ is tuple and made_by.startswith("namedtuple_")
    if not is_made or not vars(cls).keys().isdisjoint(["__init__", "__del__", "__eq__"]):
        return None
    names: tuple[str, ...] = vars(cls)["_fields"]
    are_plain = all(type(vars(cls).get(name)) is _ITEM_GETTER for name in names)
    return names if are_plain and len(names) <= ty.LONGEST_TUPLE else None


@ty.classifier
def named_tuple_type(value: object, depth: int) -> ty.Type | None:
    if not issubclass(type(value), tuple) or not isinstance(value, tuple) or depth >= 3:
        return None
    names, items = _tuple_fields(type(value)), list(tuple.__iter__(value))
    if names is None or len(names) != len(items):
        return None
    return Fields(tuple(ty.type_of(item, depth + 1) for item in items), type(value), names)


def _frozen_fields(c: Context, cls: type) -> tuple[str, ...]:
    """Declines unless it is a frozen dataclass whose constructor only stores its arguments."""
    options = vars(cls).get("__dataclass_params__")
    need(options and options.frozen and options.eq and is_ordinary(cls))
    members = (each for base in cls.__mro__ for each in vars(base).values())
    need(not any(isinstance(each, cached_property) for each in members))
    initialise = c.class_attribute(cls, "__init__")
    code = need(initialise.__code__ if isinstance(initialise, FunctionType) else None)
    fields = {field.name: field for field in dataclasses.fields(cls)}
    parameters = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    need(code.co_qualname.startswith("__create_fn__.") and set(parameters) == set(fields))
    need(all(field.default_factory is dataclasses.MISSING for field in fields.values()))
    kinds = {type(c.class_attribute(cls, name)) for name in fields} - {MemberDescriptorType}
    need(not any(kind is Varying or hasattr(kind, "__set__") for kind in kinds))
    need(is_as_in(c, cls, object, "__new__", "__post_init__", "__del__"))
    need(not getattr(cls, "__abstractmethods__", None))
    return tuple(fields)


@rule(call_class)
def gather_fields(c: Context, cls: type, arguments: Arguments, keywords: Keywords) -> Value | None:
    is_tuple = issubclass(cls, tuple)
    names = _tuple_fields(cls) if is_tuple else _frozen_fields(c, cls)
    if names is None or not is_built_in(c, type(cls), "__call__"):
        return None
    need(not is_tuple or is_as_in(c, cls, tuple, "__init__", "__del__"))
    maker = c.class_attribute(cls, "__new__" if is_tuple else "__init__")
    maker = getattr(maker, "__func__", maker)
    assert isinstance(maker, FunctionType)
    callee = as_callee(c, maker, ty.Scope(maker.__code__, {}, c.options))
    bound = need(callee.bind(c, [constant(cls), *arguments], keywords))
    given = dict(zip(maker.__code__.co_varnames, bound, strict=False))
    return Fields.of([c.shared(given[name]) for name in names], cls, names)


@rule(getattr, Fields, str)
def attribute_of_fields(c: Context, value: Value, name: str) -> Value:
    fields = value.type_as(Fields)
    need(is_built_in(c, fields.exact, "__getattribute__"))
    if name not in fields.names:
        return from_class(c, value, name)
    is_tuple = issubclass(fields.exact, tuple)
    need(not is_tuple or type(c.class_attribute(fields.exact, name)) is _ITEM_GETTER)
    return value.parts[fields.names.index(name)]


@rule.for_each([str, repr, format], ty.Unboxed, ...)
def shown_in_error(function: object, c: Context, *given: Value) -> Value:
    """It is lent a copy, so that the message does not cost the usual path an object."""
    need(c.is_raising)
    with c.guessed_wrong():
        return c.delegate(function, *given)


_SPECIALS: dict[object, str] = {
    len: "__len__",
    operator.getitem: "__getitem__",
    operator.contains: "__contains__",
    intrinsics.iterate: "__iter__",
    intrinsics.unpack: "__iter__",
    **{comparison: f"__{name}__" for comparison, name in COMPARISONS.items()},
}


@rule.for_each(_SPECIALS, Fields, ...)
def as_tuple(function: object, c: Context, value: Value, *others: Value) -> Value:
    need(is_as_in(c, value.type_as(Fields).exact, tuple, _SPECIALS[function]))
    if function in COMPARISONS:
        need(others[0].type.family == value.type.family or isinstance(others[0].type, ty.Tuple))
        others = (ty.Tuple.of(others[0].parts),)
    return c.apply(function, ty.Tuple.of(value.parts), *others)
