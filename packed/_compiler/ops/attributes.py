"""Attributes that a class or a module supplies: methods, properties and constants."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from functools import partial
from types import FunctionType, MethodDescriptorType, ModuleType, WrapperDescriptorType
from typing import Self

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, constant, rule, ty
from packed._compiler.infer.assumptions import Varying, is_mutable_class
from packed._compiler.infer.c_api import by_api
from packed._compiler.infer.names import assumed, position_in
from packed._compiler.runtime import failures
from packed._compiler.runtime.dispatcher import Dispatcher
from packed._compiler.runtime.watches import ABSENT


class Polymorphic(ty.Type):
    """An object of one of several classes."""

    classes: tuple[type, ...]

    @property
    def cls(self) -> type | None:
        return self.classes[0] if len(self.classes) == 1 else None

    def among(self, classes: tuple[type, ...]) -> Self:
        raise NotImplementedError

    def __str__(self) -> str:
        return " | ".join(cls.__name__ for cls in self.classes)


def by_class(
    c: Context, value: Value, key: Callable[[type], Hashable], build: Callable[[Value], Value]
) -> Value:
    """Builds once for each group of the value's classes that have the same key."""
    groups: dict[Hashable, list[type]] = {}
    for cls in value.type.classes:
        groups.setdefault(key(cls), []).append(cls)
    if len(groups) == 1 or not isinstance(value.type, Polymorphic):
        return build(value)
    whole = value.type

    def arm(classes: list[type]) -> tuple[ir.Atom, Callable[[], Value]]:
        narrowed = Value(whole.among(tuple(classes)), *value.atoms)
        return c.has_class(value.atom, *classes), lambda: build(narrowed)

    return c.cases(*map(arm, sorted(groups.values(), key=len)))


def is_built_in(c: Context, cls: type, name: str) -> bool:
    """Whether the class has no Python code under this special name."""
    found = c.assumptions.class_attribute(cls, name)
    return found is ABSENT or isinstance(found, WrapperDescriptorType)


def has_plain_attributes(c: Context, cls: type) -> bool:
    """Whether an attribute that the class has is the one that its instances give."""
    return not cls.__dictoffset__ and is_built_in(c, cls, "__getattribute__")


def check_initialised(c: Context, result: Value) -> None:
    """Raises unless what `__init__` gave is None."""
    if result.type != ty.NONE:
        c.require(c.apply(operator.is_, result, Value(ty.NONE)).atom, failures.not_none, result)


def bind(c: Context, cls: type, name: str, found: object, instance: Value | None) -> Value | None:
    """What `found`, an attribute of the class, gives when read from an instance or the class."""
    if isinstance(found, staticmethod):
        return constant(found.__func__)
    if isinstance(found, classmethod) and isinstance(found.__func__, FunctionType | Dispatcher):
        owner = constant(cls) if instance is None else c.apply(type, instance)
        return ty.Method.of([constant(found.__func__), owner])
    if isinstance(found, FunctionType | Dispatcher | MethodDescriptorType | WrapperDescriptorType):
        return constant(found) if instance is None else ty.Method.of([constant(found), instance])
    if type(found) is property and found.fget is not None and instance is not None:
        has_fallback = c.assumptions.class_attribute(cls, "__getattr__") is not ABSENT
        return None if has_fallback else c.apply(found.fget, instance)
    if found is ABSENT or hasattr(type(found), "__get__"):
        return None

    def read() -> ir.Atom:
        if instance is None and is_mutable_class(cls):
            return c.routine("load_class_data", cls, name)
        return by_api(c, getattr, instance or constant(cls), constant(name))

    if isinstance(found, Varying):
        return c.guess(read(), ty.type_of(found.present))
    holder = next(owner for owner in cls.__mro__ if name in vars(owner))
    return assumed(c, "class attribute", holder, name, found, read)


def from_class(c: Context, value: Value, name: str) -> Value:
    """An attribute of a value whose classes all have the same thing under that name."""
    cls = value.type.classes[0]
    found = c.assumptions.class_attribute(cls, name)
    fallbacks = (c.assumptions.class_attribute(each, "__getattr__") for each in value.type.classes)
    is_closed = _core.class_info(cls) or cls in (type(None), int, float, bool)
    if found is ABSENT and is_closed and all(each is ABSENT for each in fallbacks):
        raise c.fail(getattr, c.box(value), name)
    return bind(c, cls, name, found, value) or c.interpret(getattr, value, name)


def unless_hidden(c: Context, instance: Value, given: Value) -> Value | None:
    """A method or a property, for an instance with a dict that hardly ever hides one."""
    cls, name = instance.type.cls, given.known
    if cls is None or not (cls.__dictoffset__ and isinstance(name, str)):
        return None
    is_hooked = not is_built_in(c, cls, "__getattribute__")
    if is_hooked or not hasattr(type(c.assumptions.class_attribute(cls, name)), "__get__"):
        return None
    is_plain = c.compare("eq", c.routine("has_own_attribute", instance.atom, given), 0)
    found = partial(from_class, c, instance, name)
    return c.usually(is_plain, found, ty.UNEXPECTED, getattr, instance, given)


@rule(getattr, ty.Known, ty.Known)
def attribute_of_definition(c: Context, owner: Value, name_given: Value) -> Value | None:
    subject, name = owner.known, name_given.known
    if not isinstance(name, str):
        return None
    if type(subject) is ModuleType and name in vars(subject):
        namespace = vars(subject)

        def read() -> ir.Atom:
            given = subject, name, position_in(namespace, name)
            return c.routine("load_from_module", *map(ir.address_of, given))

        return assumed(c, "global", namespace, name, namespace[name], read)
    if not isinstance(subject, type) or not is_built_in(c, type(subject), "__getattribute__"):
        return None
    if any(name in vars(meta) for meta in type(subject).__mro__[:-1] if meta is not type):
        return None
    if hasattr(type(vars(type).get(name)), "__set__") or name == "__class__":
        return None
    return bind(c, subject, name, c.assumptions.class_attribute(subject, name), None)


@rule(setattr, ty.Known | ty.Object | ty.Union, ty.Type, ty.Type, first=True)
@rule(delattr, ty.Known | ty.Object, ty.Type, first=True)
def note_change(c: Context, owner: Value, given: Value, *value: Value) -> None:
    """Leaves the store to the rules that follow, and has the name read afresh from now on.

    An object of unknown type may be any class or module, and a computed name may be any name.
    """
    subject, name = owner.known, given.known if isinstance(given.type, ty.Known) else None
    if isinstance(owner.type, ty.Known):
        namespace = getattr(subject, "__dict__", subject)
        for changed in subject.__mro__ if isinstance(subject, type) else [namespace]:
            c.assumptions.refute("not stored", id(changed), name)
    elif owner.type in (ty.ANY, ty.UNEXPECTED) and not c.has_guessed_wrong:
        c.assumptions.refute("not stored", None, name)
    if name == "__class__":
        c.assumptions.refute("classes stay")


@rule(setattr, ty.Known, ty.Known, ty.Type)
def assign_on_class(c: Context, owner: Value, given: Value, value: Value) -> Value | None:
    cls, name = owner.known, given.known
    if not (isinstance(cls, type) and is_mutable_class(cls) and isinstance(name, str)):
        return None
    # Our own metaclasses care only about fields, which are descriptors, and special names.
    metaclass: type = type(cls)
    setters = (vars(each).get("__setattr__") for each in metaclass.__mro__[:-2])
    is_plain = all(
        getattr(each, "__module__", "").startswith("packed.") for each in setters if each
    )
    if not is_plain or name.startswith("__"):
        return None
    c.assumptions.class_attribute(metaclass, "__setattr__")
    c.add_hint((id(cls), name), value.type)
    c.routine("store_class_data", cls, name, value)
    return Value(ty.NONE)


def attribute_of_instance(c: Context, value: Value, name_given: Value) -> Value | None:
    name, classes = name_given.known, value.type.classes
    if not (classes and isinstance(name, str)) or issubclass(classes[0], type | ModuleType):
        return None
    if not all(has_plain_attributes(c, cls) for cls in classes):
        return None
    return by_class(
        c,
        value,
        lambda cls: id(c.assumptions.class_attribute(cls, name)),
        lambda narrowed: from_class(c, narrowed, name),
    )


class Super(ty.Derived):
    """Its one part is the instance."""

    after: type

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(super, self.after, *value.parts)


@rule(intrinsics.super_of, ty.Known, ty.Type)
@rule(super, ty.Known, ty.Type)
def make_super(c: Context, cls: Value, instance: Value) -> Value | None:
    after, classes = cls.known, instance.type.classes
    if isinstance(after, type) and classes and all(after in each.__mro__ for each in classes):
        return Super.of([instance], after)
    return None


@rule(getattr, Super, ty.Known)
def inherited_attribute(c: Context, proxy: Value, name_given: Value) -> Value:
    assert isinstance(proxy.type, Super)
    after, name = proxy.type.after, str(name_given.known)

    def holder(cls: type) -> type:
        later = cls.__mro__[cls.__mro__.index(after) + 1 :]
        for each in later:
            c.assumptions.class_attribute(each, name)
        return next((each for each in later if name in vars(each)), object)

    def build(instance: Value) -> Value:
        owner = holder(instance.type.classes[0])
        inherited = vars(owner).get(name, ABSENT)
        is_data = not hasattr(type(inherited), "__get__")  # which `bind` may read from the instance
        found = None if is_data else bind(c, owner, name, inherited, instance)
        narrowed = Super.of([instance], after)
        return found or c.interpret(getattr, narrowed, name_given)

    return by_class(c, proxy.parts[0], holder, build)


@rule(type, ty.Type)
def class_of(c: Context, value: Value) -> Value | None:
    if value.type in (ty.ANY, ty.UNEXPECTED):
        found = c.load("ptr", value.atom, "PyObject.ob_type", ir.OBJECT)
        return Value(value.type, c.emit("borrow", "ref", found))
    if isinstance(value.type, ty.Union) or not value.type.classes:
        return None
    return by_class(c, value, id, lambda narrowed: constant(narrowed.type.cls))


@rule(getattr, ty.Type, ty.Known, fallback=True)
def any_attribute(c: Context, value: Value, name: Value) -> Value | None:
    return attribute_of_instance(c, value, name)
