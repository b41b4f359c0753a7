"""The metaclass that gives each record class its layout and its generated methods."""

from __future__ import annotations

import sys
from abc import ABCMeta
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

from packed import _core
from packed._core import AssignmentError, FieldDescriptor, LayoutError, TypeInfo
from packed._records import comparing, declaration
from packed._records.constructor import give_constructor, has_generated_init, prepare, signature_of
from packed._records.generics import subscript
from packed._records.members import positional

if TYPE_CHECKING:
    from dataclasses import field
    from inspect import Signature
else:
    field = None  # only type checkers look at it, and `dataclasses` is slow to import

_T = TypeVar("_T")
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_STAND_INS = {"__eq__": comparing.equal_places, "__hash__": comparing.hash_address}


class RecordClass(_core.RecordMeta):
    """What the classes of packed records and of views of ordinary classes have in common."""

    def __setattr__(cls, name: str, value: Any) -> None:
        if isinstance(value, FieldDescriptor) and _is_field(cls, name):
            return  # cloudpickle restoring what is there already
        _refuse_field_change(cls, name)
        super().__setattr__(name, value)
        _retune(cls, name)

    def __delattr__(cls, name: str) -> None:
        _refuse_field_change(cls, name)
        super().__delattr__(name)
        _retune(cls, name)

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


def _is_field(cls: type, name: str) -> bool:
    return isinstance(cls.__dict__.get(name), FieldDescriptor)


def _refuse_field_change(cls: type, name: str) -> None:
    if _is_field(cls, name) or name == "__bases__":
        raise AssignmentError(f"{cls.__name__}.{name} is part of the layout, which is fixed")


def _retune(cls: type, changed: str) -> None:
    """Only special names decide slots, and tuning is too slow for a counter kept on the class."""
    if changed.startswith("__") and changed.endswith("__"):
        tune(cls)


def tune(cls: type) -> None:
    """Fits the class's slots to the attributes that it has now."""
    info = _core.class_info(cls)
    if info is not None and info.ordinary is None:
        _inherit_through_mixins(cls)
        for name, stand_in in _STAND_INS.items():
            if getattr(cls, name) is getattr(object, name):
                type.__setattr__(cls, name, stand_in)
    if info is not None:
        prepare(cls, info)
        comparing.tune_comparisons(info)
    subclass: type
    for subclass in type.__subclasses__(cls):
        tune(subclass)


def _is_mixin(base: type) -> bool:
    is_ours = issubclass(base, _core.Record) or base.__module__.startswith("packed.")
    return not is_ours and base.__module__ not in ("abc", "builtins", "typing")


def _inherit_through_mixins(cls: type) -> None:
    """Keeps `object`'s == and hash, which tell views apart, from coming in through a plain base."""
    for owner in cls.__mro__:
        if _is_mixin(owner) or type(vars(owner).get("__eq__")) is comparing.InheritedEquality:
            type.__setattr__(cls, "__eq__", comparing.InheritedEquality(cls))
            if cls.__hash__ is None:
                type.__setattr__(cls, "__hash__", None)  # as for any class that has its own __eq__
            return
        if "__eq__" in vars(owner):
            return


class Installer:
    """First in a class body, it lays the class out before any hook of the user's can see it."""

    def __init__(self, install: Any) -> None:
        self._install = install

    def __set_name__(self, cls: type, name: str) -> None:
        type.__delattr__(cls, name)
        self._install(cls)
        tune(cls)


def class_body(info: TypeInfo, install: Any, namespace: dict[str, Any]) -> dict[str, Any]:
    fields = {each.name: FieldDescriptor(each.name, i) for i, each in enumerate(info.fields)}
    return {"__packed_installer__": Installer(install), **namespace, **fields, "__slots__": ()}


def check_base(name: str, base: type, slots_allowed: frozenset[str] = frozenset()) -> None:
    """Refuses a base class that a record cannot have.

    A record has room for its fields and nothing else, and its views come and go.
    """
    for ancestor in base.__mro__:
        if ancestor in (object, _core.Record) or ancestor.__module__ == "typing":
            continue
        if not ancestor.__flags__ & _HEAP_TYPE or ancestor.__flags__ & _IMMUTABLE_TYPE:
            raise LayoutError(f"{name} cannot be packed: it derives from {ancestor.__name__}")
        check_body(name, dict(vars(ancestor)), slots_allowed)
        if ancestor.__basicsize__ > _python_size(ancestor) and not _core.class_info(ancestor):
            raise LayoutError(f"{name} cannot be packed: {ancestor.__name__} has state of its own")


def _python_size(cls: type) -> int:
    """The most that a class statement can make instances of `cls` take."""
    slots = sum(isinstance(value, MemberDescriptorType) for value in vars(cls).values())
    pointer = object.__basicsize__ // 2 if "__slots__" in vars(cls) or cls.__weakrefoffset__ else 0
    return (cls.__base__ or object).__basicsize__ + (slots + 2) * pointer


def check_body(name: str, namespace: dict[str, Any], slots_allowed: frozenset[str]) -> None:
    if "__del__" in namespace:
        raise LayoutError(f"{name} cannot have __del__: its records are copied, and have views")
    slots = namespace.get("__slots__", ())
    extra = {slots} if isinstance(slots, str) else set(slots)
    extra -= {"__dict__", "__weakref__", *slots_allowed}
    if extra:
        raise LayoutError(f"{name} has the slot {min(extra)!r}: annotate it as a field instead")


@dataclass_transform(eq_default=True, field_specifiers=(field,))
class PackedMeta(RecordClass, ABCMeta):
    def __new__(
        mcs,
        name: str,
        bases: tuple[type, ...],
        namespace: dict[str, Any],
        /,
        **keywords: Any,
    ) -> PackedMeta:
        given = {key: keywords.pop(key) for key in _options_among(keywords, bases)}
        namespace = dict(namespace)
        namespace.setdefault("__module__", sys._getframe(1).f_globals.get("__name__", "builtins"))
        if not any(issubclass(base, _core.Record) for base in bases):
            raise LayoutError(f"{name} must derive from PackedObject")
        for base in bases:
            check_base(name, base)
        info, carried = declaration.lay_out(name, bases, namespace, given)
        check_body(name, namespace, frozenset(each.name for each in info.fields))
        namespace.setdefault("__match_args__", positional(info))
        _add_comparisons(info, bases, namespace, carried.options)

        def install(cls: type) -> None:
            declaration.install(cls, info)
            give_constructor(cls, info)

        body = class_body(info, install, namespace)
        cls = super().__new__(mcs, name, bases, body, **keywords)
        declaration.check_defaults(info)
        if getattr(cls, "__parameters__", ()) and "__class_getitem__" not in namespace:
            type.__setattr__(cls, "__class_getitem__", classmethod(subscript))
        written = namespace.get("__orig_bases__", bases)
        if info.members.by_name or given:
            kept = [base for base in written if type(base) is not declaration.Declaration]
            type.__setattr__(cls, "__orig_bases__", (*kept, carried))
        return cls

    def __setattr__(cls, name: str, value: Any) -> None:
        if name == "__dataclass_params__":
            raise LayoutError(f"{cls.__name__} is a PackedObject, which needs no @dataclass")
        super().__setattr__(name, value)

    @property
    def __signature__(cls) -> Signature | None:
        """For `help` and editors. None leaves a class's own constructor to `inspect`."""
        info = _core.class_info(cls)
        return signature_of(info) if info is not None and has_generated_init(cls) else None

    def register(cls, subclass: type[_T]) -> type[_T]:
        raise TypeError(f"{cls.__name__} is a layout, so it has no virtual subclasses")


def _options_among(keywords: dict[str, Any], bases: tuple[type, ...]) -> list[str]:
    """Which of a class statement's keywords are this library's options.

    A base whose own `__init_subclass__` names `eq`, `order` or `kw_only` keeps that keyword.
    """
    taken: set[str] = set()
    for owner in {owner for base in bases for owner in base.__mro__}:
        hook = getattr(vars(owner).get("__init_subclass__"), "__func__", None)
        if _core.Record not in owner.__bases__ and (code := getattr(hook, "__code__", None)):
            taken.update(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    options = declaration.DEFAULT_OPTIONS.keys() - (taken & set(declaration.METHOD_OPTIONS))
    return [key for key in keywords if key in options]


def _add_comparisons(
    info: TypeInfo, bases: tuple[type, ...], namespace: dict[str, Any], stated: dict[str, Any]
) -> None:
    def inherited(name: str) -> list[Any]:
        found = (vars(owner).get(name) for base in bases for owner in base.__mro__[:-1])
        return [each for each in found if each and type(each) is not comparing.InheritedEquality]

    if stated.get("order"):
        for name in comparing.ORDERINGS.keys() & namespace.keys():
            raise LayoutError(f"{info.name} has order=True, so it cannot define {name} itself")
        namespace.update(comparing.ORDERINGS)
    if stated.get("eq"):
        namespace.setdefault("__eq__", comparing.equal_fields)
    equality = [namespace["__eq__"]] if "__eq__" in namespace else inherited("__eq__")
    is_identity = info.members.compared is None and equality[0] is comparing.equal_fields
    if info.frozen or is_identity:
        namespace.setdefault("__hash__", [*inherited("__hash__"), comparing._hash][0])
