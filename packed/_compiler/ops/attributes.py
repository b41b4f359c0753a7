"""Attributes that a class or a module supplies: methods, properties and constants."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from functools import partial
from types import FunctionType, MethodDescriptorType, ModuleType, WrapperDescriptorType
from typing import Self

from packed import _core
from packed._compiler.frontend import intrinsics
from packed._compiler.infer.assumptions import Varying, is_mutable_class
from packed._compiler.infer.builder import OBJECT, address_of
from packed._compiler.infer.c_api import by_api
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.names import assumed, position_in
from packed._compiler.infer.table import rule, type_of
from packed._compiler.infer.values.functions import Method
from packed._compiler.infer.values.lattice import (
    ANY,
    NONE,
    UNEXPECTED,
    Derived,
    Known,
    Object,
    Type,
    Union,
    Value,
)
from packed._compiler.ir.nodes import Atom
from packed._compiler.runtime import failures
from packed._compiler.runtime.dispatcher import Dispatcher
from packed._compiler.runtime.watches import ABSENT


class Polymorphic(Type):
    """An object of one of several classes."""

    classes: tuple[type, ...]

    @property
    def cls(self) -> type | None:
        return self.classes[0] if len(self.classes) == 1 else None

    def among(self, classes: tuple[type, ...]) -> Self:
        raise NotImplementedError

    def __str__(self) -> str:
        return " | ".join(cls.__name__ for cls in self.classes)


def classes_of(value_type: Type) -> tuple[type, ...]:
    """The exact classes that a value may have; none if that is not known."""
    if isinstance(value_type, Polymorphic):
        return value_type.classes
    return () if value_type.cls is None else (value_type.cls,)


def by_class(
    c: Context, value: Value, key: Callable[[type], Hashable], build: Callable[[Value], Value]
) -> Value:
    """Builds once for each group of the value's classes that have the same key."""
    groups: dict[Hashable, list[type]] = {}
    for cls in classes_of(value.type):
        groups.setdefault(key(cls), []).append(cls)
    if len(groups) == 1 or not isinstance(value.type, Polymorphic):
        return build(value)
    whole = value.type

    def arm(classes: list[type]) -> tuple[Atom, Callable[[], Value]]:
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
    if result.type != NONE:
        c.require(c.apply(operator.is_, result, Value(NONE)).atom, failures.not_none, result)


def bind(c: Context, cls: type, name: str, found: object, instance: Value | None) -> Value | None:
    """What `found`, an attribute of the class, gives when read from an instance or the class."""
    if isinstance(found, staticmethod):
        return constant(found.__func__)
    if isinstance(found, classmethod) and isinstance(found.__func__, FunctionType | Dispatcher):
        owner = constant(cls) if instance is None else c.apply(type, instance)
        return Method.of([constant(found.__func__), owner])
    if isinstance(found, FunctionType | Dispatcher | MethodDescriptorType | WrapperDescriptorType):
        return constant(found) if instance is None else Method.of([constant(found), instance])
    if type(found) is property and found.fget is not None and instance is not None:
        has_fallback = c.assumptions.class_attribute(cls, "__getattr__") is not ABSENT
        return None if has_fallback else c.apply(found.fget, instance)
    if found is ABSENT or hasattr(type(found), "__get__"):
        return None

    def read() -> Atom:
        if instance is None and is_mutable_class(cls):
            return c.routine("load_class_data", address_of(cls), address_of(name))
        return by_api(c, getattr, instance or constant(cls), constant(name))

    if isinstance(found, Varying):
        return c.guess(read(), type_of(found.present))
    holder = next(owner for owner in cls.__mro__ if name in vars(owner))
    return assumed(c, "class attribute", holder, name, found, read)


def from_class(c: Context, value: Value, name: str) -> Value:
    """An attribute of a value whose classes all have the same thing under that name."""
    cls = classes_of(value.type)[0]
    found = c.assumptions.class_attribute(cls, name)
    fallbacks = (
        c.assumptions.class_attribute(each, "__getattr__") for each in classes_of(value.type)
    )
    is_closed = _core.class_info(cls) or cls in (type(None), int, float, bool)
    if found is ABSENT and is_closed and all(each is ABSENT for each in fallbacks):
        raise c.fail(getattr, c.box(value), address_of(name))
    return bind(c, cls, name, found, value) or c.through_python(
        constant(getattr), [value, constant(name)], {}
    )


def unless_hidden(c: Context, instance: Value, given: Value) -> Value | None:
    """A method or a property, for an instance with a dict that hardly ever hides one."""
    cls, name = instance.type.cls, known(given)
    if cls is None or not (cls.__dictoffset__ and isinstance(name, str)):
        return None
    is_hooked = not is_built_in(c, cls, "__getattribute__")
    if is_hooked or not hasattr(type(c.assumptions.class_attribute(cls, name)), "__get__"):
        return None
    is_plain = c.compare("eq", c.routine("has_own_attribute", instance.atom, given), 0)
    found = partial(from_class, c, instance, name)
    return c.usually(is_plain, found, UNEXPECTED, getattr, instance, given)


@rule(getattr, Known, Known)
def attribute_of_definition(c: Context, owner: Value, name_given: Value) -> Value | None:
    subject, name = known(owner), known(name_given)
    if not isinstance(name, str):
        return None
    if type(subject) is ModuleType and name in vars(subject):
        namespace = vars(subject)

        def read() -> Atom:
            given = subject, name, position_in(namespace, name)
            return c.routine("load_from_module", *map(address_of, given))

        return assumed(c, "global", namespace, name, namespace[name], read)
    if not isinstance(subject, type) or not is_built_in(c, type(subject), "__getattribute__"):
        return None
    if any(name in vars(meta) for meta in type(subject).__mro__[:-1] if meta is not type):
        return None
    if hasattr(type(vars(type).get(name)), "__set__") or name == "__class__":
        return None
    return bind(c, subject, name, c.assumptions.class_attribute(subject, name), None)


@rule(setattr, Known | Object | Union, Type, Type, first=True)
@rule(delattr, Known | Object, Type, first=True)
def note_change(c: Context, owner: Value, given: Value, *value: Value) -> None:
    """Leaves the store to the rules that follow, and has the name read afresh from now on.

    An object of unknown type may be any class or module, and a computed name may be any name.
    """
    subject, name = known(owner), known(given) if isinstance(given.type, Known) else None
    if isinstance(owner.type, Known):
        namespace = getattr(subject, "__dict__", subject)
        for changed in subject.__mro__ if isinstance(subject, type) else [namespace]:
            c.assumptions.refute("not stored", id(changed), name)
    elif owner.type in (ANY, UNEXPECTED) and not c.has_guessed_wrong:
        c.assumptions.refute("not stored", None, name)
    if name == "__class__":
        c.assumptions.refute("classes stay")


@rule(setattr, Known, Known, Type)
def assign_on_class(c: Context, owner: Value, given: Value, value: Value) -> Value | None:
    cls, name = known(owner), known(given)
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
    c.routine("store_class_data", address_of(cls), address_of(name), value)
    return Value(NONE)


def attribute_of_instance(c: Context, value: Value, name_given: Value) -> Value | None:
    name, classes = known(name_given), classes_of(value.type)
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


class Super(Derived):
    """Its one part is the instance."""

    after: type

    def box(self, c: Context, value: Value) -> Atom:
        return c.invoke(super, constant(self.after), *value.parts)


@rule(intrinsics.super_of, Known, Type)
@rule(super, Known, Type)
def make_super(c: Context, cls: Value, instance: Value) -> Value | None:
    after, classes = known(cls), classes_of(instance.type)
    if isinstance(after, type) and classes and all(after in each.__mro__ for each in classes):
        return Super.of([instance], after)
    return None


@rule(getattr, Super, Known)
def inherited_attribute(c: Context, proxy: Value, name_given: Value) -> Value:
    assert isinstance(proxy.type, Super)
    after, name = proxy.type.after, str(known(name_given))

    def holder(cls: type) -> type:
        later = cls.__mro__[cls.__mro__.index(after) + 1 :]
        for each in later:
            c.assumptions.class_attribute(each, name)
        return next((each for each in later if name in vars(each)), object)

    def build(instance: Value) -> Value:
        owner = holder(classes_of(instance.type)[0])
        inherited = vars(owner).get(name, ABSENT)
        is_data = not hasattr(type(inherited), "__get__")  # which `bind` may read from the instance
        found = None if is_data else bind(c, owner, name, inherited, instance)
        narrowed = Super.of([instance], after)
        return found or c.through_python(constant(getattr), [narrowed, name_given], {})

    return by_class(c, proxy.parts[0], holder, build)


@rule(type, Type)
def class_of(c: Context, value: Value) -> Value | None:
    if value.type in (ANY, UNEXPECTED):
        found = c.load("ptr", value.atom, "PyObject.ob_type", OBJECT)
        return Value(value.type, c.emit("borrow", "ref", found))
    if isinstance(value.type, Union) or not classes_of(value.type):
        return None
    return by_class(c, value, id, lambda narrowed: constant(narrowed.type.cls))


@rule(getattr, Type, Known, fallback=True)
def any_attribute(c: Context, value: Value, name: Value) -> Value | None:
    return attribute_of_instance(c, value, name)
