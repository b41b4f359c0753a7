"""Instances of ordinary classes. They are Python's own objects, but their methods are compiled."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from types import FunctionType, MemberDescriptorType

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, rule, ty
from packed._compiler.infer.calls import call_class, is_library_class
from packed._compiler.ops.attributes import bind, check_initialised, is_built_in
from packed._compiler.runtime.watches import ABSENT

_MOST_SAMPLED = 32


class Ordinary(ty.Boxed):
    """`samples` are the attributes of an instance that was seen. Unboxing makes hints of them."""

    exact: type
    samples: tuple[tuple[str, ty.Type], ...] = field(default=(), compare=False)

    @property
    def family(self) -> Hashable:
        return Ordinary, self.exact

    @property
    def may_have_finalizer(self) -> bool:
        return True

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        for name, sample in self.samples:
            c.add_hint((Ordinary, self.exact, name), sample)
        is_exact = c.has_class(reference, self.exact)
        c.leave_unless(is_exact if c.assumptions.holds("classes stay") else ir.FALSE, otherwise)
        return Value(self, reference)


def is_ordinary(cls: type) -> bool:
    """Whether the program has written the class in Python, from `object` up."""
    if cls is object or _core.class_info(cls) or isinstance(cls, enum.EnumType):
        return False
    bases = cls.__mro__[:-1]
    return all(base.__module__ in ("abc", "typing") or not is_library_class(base) for base in bases)


@ty.class_classifier
def ordinary_class(cls: type) -> ty.Type | None:
    return Ordinary(cls) if is_ordinary(cls) else None


@ty.classifier
def sampled(value: object, depth: int) -> ty.Type | None:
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
        cls, tuple((name, ty.type_of(held, depth + 1).reboxed()) for name, held in samples)
    )


def _is_data(c: Context, cls: type, name: str) -> bool:
    """Whether the name is that of plain data, as opposed to a property or the like."""
    found = c.assumptions.class_attribute(cls, name)
    return isinstance(found, MemberDescriptorType) or not hasattr(type(found), "__get__")


@rule(getattr, Ordinary, ty.Known)
def attribute(c: Context, instance: Value, given: Value) -> Value | None:
    assert isinstance(instance.type, Ordinary)
    cls, name = instance.type.exact, str(given.known)
    found = c.assumptions.class_attribute(cls, name)
    if not (is_built_in(c, cls, "__getattribute__") and is_built_in(c, cls, "__getattr__")):
        return None
    if type(found) is property and found.fget is not None:
        return c.apply(found.fget, instance)
    function = found.__func__ if isinstance(found, staticmethod | classmethod) else found
    if isinstance(function, FunctionType) and (method := bind(c, cls, name, found, instance)):
        if not cls.__dictoffset__:
            return method
        owner = ir.address_of(cls) if isinstance(found, classmethod) else instance.atom
        bound = c.delegate(getattr, instance, given).atom  # the instance may have something else
        if isinstance(found, staticmethod):
            is_usual = c.compare("eq", bound, ir.address_of(function))
        else:
            is_usual = c.compare(
                "ne", c.routine("is_method", bound, ir.address_of(function), owner), 0
            )
        return c.either(is_usual, lambda: method, lambda: Value(ty.UNEXPECTED, bound), likely=True)
    if not _is_data(c, cls, name):
        return None
    guesses = [c.hint((Ordinary, cls, name))]
    if found is not ABSENT and not isinstance(found, MemberDescriptorType):
        guesses.append(ty.type_of(found).reboxed())
    likely = ty.join_all(filter(None, guesses)) if any(guesses) else ty.UNEXPECTED
    return c.guess(c.interpret(getattr, instance, given), likely)


@rule(setattr, Ordinary, ty.Known, ty.Type)
def note_attribute(c: Context, instance: Value, given: Value, value: Value) -> None:
    """Leaves the store to CPython."""
    c.add_hint((Ordinary, instance.type.cls, given.known), value.type)
    if given.known == "__class__":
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
        return c.guess(c.delegate(cls, *arguments, **keywords), Ordinary(cls))
    instance = Value(Ordinary(cls), c.invoke(object.__new__, cls))
    check_initialised(c, c.call(constant(initialise), [instance, *arguments], keywords))
    return instance
