"""Instances of ordinary classes. They are Python's own objects, but their methods are compiled."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from types import FunctionType, MemberDescriptorType

from packed import _core
from packed._compiler.infer.builder import FALSE, address_of
from packed._compiler.infer.calls import call_class, is_library_class
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.table import class_classifier, classifier, rule, type_of
from packed._compiler.infer.values.lattice import (
    UNEXPECTED,
    Boxed,
    Known,
    Type,
    Value,
    join_all,
)
from packed._compiler.ir.nodes import Atom, Block
from packed._compiler.ops.attributes import bind, check_initialised, is_built_in
from packed._compiler.ops.collections import by_python
from packed._compiler.runtime.watches import ABSENT

_MOST_SAMPLED = 32


class Ordinary(Boxed):
    """`samples` are the attributes of an instance that was seen. Unboxing makes hints of them."""

    exact: type
    samples: tuple[tuple[str, Type], ...] = field(default=(), compare=False)

    @property
    def family(self) -> Hashable:
        return Ordinary, self.exact

    @property
    def may_have_finalizer(self) -> bool:
        return True

    def unbox(self, c: Context, reference: Atom, otherwise: Block) -> Value:
        for name, sample in self.samples:
            c.add_hint((Ordinary, self.exact, name), sample)
        is_exact = c.has_class(reference, self.exact)
        c.leave_unless(is_exact if c.assumptions.holds("classes stay") else FALSE, otherwise)
        return Value(self, reference)


def is_ordinary(cls: type) -> bool:
    """Whether the program has written the class in Python, from `object` up."""
    if cls is object or _core.class_info(cls) or isinstance(cls, enum.EnumType):
        return False
    bases = cls.__mro__[:-1]
    return all(base.__module__ in ("abc", "typing") or not is_library_class(base) for base in bases)


@class_classifier
def ordinary_class(cls: type) -> Type | None:
    return Ordinary(cls) if is_ordinary(cls) else None


@classifier
def sampled(value: object, depth: int) -> Type | None:
    cls = type(value)
    if depth >= 2 or not is_ordinary(cls):
        return None
    # Neither way of reading runs any code of the class's own.
    found = dict(object.__getattribute__(value, "__dict__")) if cls.__dictoffset__ else {}
    for base in cls.__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    samples = list(found.items())[:_MOST_SAMPLED]
    return Ordinary(
        cls, tuple((name, type_of(held, depth + 1).reboxed()) for name, held in samples)
    )


def _is_data(c: Context, cls: type, name: str) -> bool:
    """Whether the name is that of plain data, as opposed to a property or the like."""
    found = c.assumptions.class_attribute(cls, name)
    return isinstance(found, MemberDescriptorType) or not hasattr(type(found), "__get__")


@rule(getattr, Ordinary, Known)
def attribute(c: Context, instance: Value, given: Value) -> Value | None:
    assert isinstance(instance.type, Ordinary)
    cls, name = instance.type.exact, str(known(given))
    found = c.assumptions.class_attribute(cls, name)
    if not (is_built_in(c, cls, "__getattribute__") and is_built_in(c, cls, "__getattr__")):
        return None
    if type(found) is property and found.fget is not None:
        return c.apply(found.fget, instance)
    function = found.__func__ if isinstance(found, staticmethod | classmethod) else found
    if isinstance(function, FunctionType) and (method := bind(c, cls, name, found, instance)):
        if not cls.__dictoffset__:
            return method
        owner = address_of(cls) if isinstance(found, classmethod) else instance.atom
        bound = by_python(c, getattr, instance, given)  # the instance may have something else
        if isinstance(found, staticmethod):
            is_usual = c.compare("eq", bound, address_of(function))
        else:
            is_usual = c.compare(
                "ne", c.routine("is_method", bound, address_of(function), owner), 0
            )
        return c.either(is_usual, lambda: method, lambda: Value(UNEXPECTED, bound), likely=True)
    if not _is_data(c, cls, name):
        return None
    guesses = [c.hint((Ordinary, cls, name))]
    if found is not ABSENT and not isinstance(found, MemberDescriptorType):
        guesses.append(type_of(found).reboxed())
    likely = join_all(filter(None, guesses)) if any(guesses) else UNEXPECTED
    return c.guess(c.through_python(constant(getattr), [instance, given], {}).atom, likely)


@rule(setattr, Ordinary, Known, Type)
def note_attribute(c: Context, instance: Value, given: Value, value: Value) -> None:
    """Leaves the store to CPython."""
    c.add_hint((Ordinary, instance.type.cls, known(given)), value.type)
    if known(given) == "__class__":
        c.assumptions.refute("classes stay")


@rule(call_class, fallback=True)
def construct(
    c: Context, cls: type, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value | None:
    if not (is_ordinary(cls) and c.assumptions.holds("classes stay")):
        return None
    if not is_built_in(c, type(cls), "__call__"):
        return None
    initialise = c.assumptions.class_attribute(cls, "__init__")
    if c.assumptions.class_attribute(cls, "__new__") is not vars(object)["__new__"]:
        return None
    if not isinstance(initialise, FunctionType):
        return c.guess(by_python(c, cls, *arguments, **keywords), Ordinary(cls))
    instance = Value(Ordinary(cls), c.invoke(object.__new__, constant(cls)))
    check_initialised(c, c.call(constant(initialise), [instance, *arguments], keywords))
    return instance
