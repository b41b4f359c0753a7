"""Attributes that a class or a module supplies: methods, properties and constants."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from types import FunctionType, MethodDescriptorType, ModuleType, WrapperDescriptorType

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, constant, need, rule, ty
from packed._compiler.infer.assumptions import (
    Varying,
    find_in_class,
    is_descriptor,
    is_mutable_class,
)
from packed._compiler.infer.calls import by_api
from packed._compiler.infer.names import assumed, place_of, position_in, varying
from packed._compiler.infer.stores import is_library_module
from packed._compiler.runtime import failures
from packed._compiler.runtime.dispatcher import Dispatcher
from packed._compiler.runtime.watches import ABSENT


class Polymorphic(ty.Type):
    """An object of one of several classes."""

    classes: tuple[type, ...]

    @property
    def cls(self) -> type | None:
        return self.classes[0] if len(self.classes) == 1 else None

    def __str__(self) -> str:
        return " | ".join(cls.__name__ for cls in self.classes)


def among(value: Value, classes: list[type]) -> Value:
    """A polymorphic value, once it is known to have one of these classes."""
    return value.retyped(replace(value.type_as(Polymorphic), classes=tuple(classes)))


def by_class(
    c: Context, value: Value, key: Callable[[type], Hashable], build: Callable[[Value], Value]
) -> Value:
    """Builds once for each group of the value's classes that have the same key."""
    groups: dict[Hashable, list[type]] = {}
    for cls in value.type.classes:
        groups.setdefault(key(cls), []).append(cls)
    if len(groups) == 1 or not isinstance(value.type, Polymorphic):
        return build(value)

    def arm(classes: list[type]) -> tuple[ir.Atom, Callable[[], Value]]:
        return c.has_class(value.atom, *classes), lambda: build(among(value, classes))

    return c.cases(*map(arm, sorted(groups.values(), key=len)))


def by_attribute(c: Context, value: Value, name: str, build: Callable[[Value], Value]) -> Value:
    """Builds once for each thing that the value's classes have under the name."""
    return by_class(c, value, lambda cls: id(c.class_attribute(cls, name)), build)


def is_built_in(c: Context, cls: type, *names: str, is_guess: bool = False) -> bool:
    """Whether the class has no Python code under these special names."""
    found = (c.class_attribute(cls, name, is_guess) for name in names)
    return all(each is ABSENT or isinstance(each, WrapperDescriptorType) for each in found)


def is_as_in(c: Context, cls: type, base: type, *names: str) -> bool:
    """Whether the class has just what this built-in base has under these names."""
    return all(c.class_attribute(cls, name) is find_in_class(base, name) for name in names)


def lacks(c: Context, value: Value, name: str) -> bool:
    """Whether each of its classes has nothing under the name, for as long as the call runs."""
    classes = value.type.classes
    is_absent = bool(classes) and all(c.class_attribute(cls, name) is ABSENT for cls in classes)
    for cls in filter(is_mutable_class, classes if is_absent else ()):
        c.assumptions.watch("class attribute", cls, name, ABSENT, must_last=True)
    return is_absent


def check_initialised(c: Context, result: Value) -> None:
    """Raises unless what `__init__` gave is None."""
    if result.type != ty.NONE:
        c.require(c.apply(operator.is_, result, Value(ty.NONE)).atom, failures.not_none, result)


def bind(c: Context, cls: type, name: str, found: object, instance: Value | None) -> Value | None:
    """What `found`, an attribute of the class, gives when read from an instance or the class."""
    if type(found) is staticmethod:  # a subclass may have its own `__get__`
        return constant(found.__func__)
    if type(found) is classmethod and isinstance(found.__func__, FunctionType | Dispatcher):
        owner = constant(cls) if instance is None else c.apply(type, instance)
        return ty.Method.of([constant(found.__func__), owner])
    if isinstance(found, FunctionType | Dispatcher | MethodDescriptorType | WrapperDescriptorType):
        return constant(found) if instance is None else ty.Method.of([constant(found), instance])
    if type(found) is property and found.fget is not None and instance is not None:
        has_fallback = c.class_attribute(cls, "__getattr__") is not ABSENT
        return None if has_fallback else c.apply(found.fget, instance)
    if found is ABSENT or is_descriptor(found):
        return None

    def read() -> ir.Atom:
        if instance is None and is_mutable_class(cls):
            return c.routine("load_class_data", cls, name)
        return by_api(c, getattr, instance or constant(cls), constant(name))

    if instance and isinstance(instance.type, Polymorphic) and instance.type.cls is None:
        return by_class(c, instance, id, lambda one: from_class(c, one, name))  # each may change
    if isinstance(found, Varying):
        return varying(c, cls, name, found.present, read)
    return assumed(c, "class attribute", cls, name, found, read)


def from_class(c: Context, value: Value, name: str) -> Value:
    """An attribute of a value whose classes all have the same thing under that name."""
    cls = value.type.classes[0]
    found = c.class_attribute(cls, name)
    is_closed = _core.class_info(cls) or cls in (type(None), int, float, bool)
    if is_closed and lacks(c, value, name) and lacks(c, value, "__getattr__"):
        raise c.fail(getattr, c.box(value), name)
    return bind(c, cls, name, found, value) or c.interpret(getattr, value, name)


def unless_hidden(c: Context, instance: Value, given: Value) -> Value | None:
    """A method or a property, for an instance with a dict that hardly ever hides one."""
    cls, name = instance.type.cls, given.known
    if cls is None or not (cls.__dictoffset__ and isinstance(name, str)):
        return None
    need(is_built_in(c, cls, "__getattribute__") and is_descriptor(c.class_attribute(cls, name)))
    is_plain = c.compare("eq", c.routine("has_own_attribute", instance.atom, given), 0)
    found = partial(from_class, c, instance, name)
    return c.usually(is_plain, found, ty.UNEXPECTED, getattr, instance, given)


@rule(getattr, lambda owner: isinstance(owner, ty.Known) and owner.cls is ModuleType, str)
@rule(intrinsics.import_from, ty.Known, str)
def attribute_of_module(c: Context, module: Value, name: str) -> Value:
    namespace = vars(module.known)

    def read() -> ir.Atom:
        given = module.known, name, position_in(namespace, name)
        return c.routine("load_from_module", *map(ir.address_of, given))

    need(name in namespace)
    return assumed(c, "global", namespace, name, namespace[name], read)


@rule(intrinsics.import_name, str, ty.Type, ty.Type, ty.Int)
def import_name(c: Context, name: str, namespace: Value, names: Value, level: Value) -> Value:
    """An import within a function is likely to give the library that is loaded now."""
    module = sys.modules.get(name.partition(".")[0] if names.type == ty.NONE else name)
    need(level.known == 0 and type(module) is ModuleType and is_library_module(vars(module)))
    found = c.interpret(intrinsics.import_name, name, namespace, names, level)
    return c.guess(found, ty.Known(module))


@rule(getattr, type, str)
def attribute_of_class(c: Context, cls: type, name: str) -> Value | None:
    need(is_built_in(c, type(cls), "__getattribute__") and is_as_in(c, type(cls), type, name))
    need(not hasattr(type(find_in_class(type, name)), "__set__"))
    return bind(c, cls, name, c.class_attribute(cls, name), None)


@rule(getattr, ty.Type, str, fallback=True)
def attribute_of_instance(c: Context, value: Value, name: str) -> Value:
    """For classes whose attributes are the ones that their instances give."""
    classes = need(value.type.classes)
    need(not issubclass(classes[0], type | ModuleType))
    need(all(not cls.__dictoffset__ and is_built_in(c, cls, "__getattribute__") for cls in classes))
    return by_attribute(c, value, name, lambda narrowed: from_class(c, narrowed, name))


@rule(setattr, ty.Known | ty.Object | ty.Union, ty.Type, ty.Type, first=True)
@rule(delattr, ty.Known | ty.Object, ty.Type, first=True)
def note_change(c: Context, owner: Value, given: Value, *value: Value) -> None:
    """Leaves the store to the rules that follow, and has the name read afresh from now on.

    An object of unknown type may be any class or module, and a computed name may be any name.
    """
    subject, name = owner.known, given.known if isinstance(given.type, ty.Known) else None
    if isinstance(owner.type, ty.Known):
        changed = subject if isinstance(subject, type) else getattr(subject, "__dict__", subject)
        c.assumptions.refute("not stored", place_of(changed), name)
        c.assumptions.refute("not set", id(changed), name)
    elif ty.is_unknown(owner.type) and not c.has_guessed_wrong:
        c.assumptions.refute("not stored", None, name)
    if name == "__class__":
        c.assumptions.refute("classes stay")


@rule(setattr, type, str, ty.Type)
def assign_on_class(c: Context, cls: type, name: str, value: Value) -> Value:
    # Our own metaclasses care only about fields, which are descriptors, and special names.
    metaclass: type = type(cls)
    setters = (vars(each).get("__setattr__") for each in metaclass.__mro__[:-2])
    need(is_mutable_class(cls) and not name.startswith("__"))
    need(all(getattr(each, "__module__", "").startswith("packed.") for each in setters if each))
    c.class_attribute(metaclass, "__setattr__")
    c.add_hint((place_of(cls), name), value.type)
    c.routine("store_class_data", cls, name, value)
    return Value(ty.NONE)


class Super(ty.Derived):
    """Its one part is the instance."""

    after: type

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(super, self.after, *value.parts)


@rule([intrinsics.super_of, super], type, ty.Type)
def make_super(c: Context, after: type, instance: Value) -> Value:
    need(all(after in c.assumptions.mro(each) for each in need(instance.type.classes)))
    return Super.of([instance], after)


@rule(getattr, Super, str)
def inherited_attribute(c: Context, proxy: Value, name: str) -> Value:
    after = proxy.type_as(Super).after

    def holder(cls: type) -> type:
        later = cls.__mro__[cls.__mro__.index(after) + 1 :]
        for each in later:
            c.class_attribute(each, name)
        return next((each for each in later if name in vars(each)), object)

    def build(instance: Value) -> Value:
        owner = holder(instance.type.classes[0])
        inherited = vars(owner).get(name, ABSENT)  # if data, `bind` may read it from the instance
        found = bind(c, owner, name, inherited, instance) if is_descriptor(inherited) else None
        return found or c.interpret(getattr, Super.of([instance], after), name)

    return by_class(c, proxy.parts[0], holder, build)


@rule(type, ty.Type)
def class_of(c: Context, value: Value) -> Value:
    if ty.is_unknown(value.type):
        return Value(value.type, c.borrow(value.atom, "PyObject.ob_type", ir.OBJECT))
    need(value.type.classes)
    return by_class(c, value, id, lambda narrowed: constant(narrowed.type.cls))
