"""Stores dataclasses and annotated classes that know nothing of this library."""

from __future__ import annotations

import functools
import types
from typing import Any

from packed import _core
from packed._core import AssignmentError, LayoutError, TypeInfo
from packed._pickling import RecordPickling
from packed._records.declaration import DEFAULT_OPTIONS, can_freeze, check_field, is_missing
from packed._records.metaclass import (
    RecordClass,
    check_base,
    class_body,
    compared_values,
    info_of_record,
)
from packed._types import factory
from packed._types.annotations import Context, Declared, declare, unwrap
from packed._types.registry import registered
from packed._types.scope import Scope, own_annotations


def _is_dataclass(cls: type) -> bool:
    """Asks without `dataclasses`, which would make importing this package slow."""
    return hasattr(cls, "__dataclass_fields__")


def field_annotations(cls: type) -> dict[str, tuple[Any, Scope]]:
    """Each annotation, base classes first, with the scope that it was written in."""
    found = {}
    for owner in reversed(cls.__mro__):
        annotations = own_annotations(vars(owner), owner)
        if annotations:
            names = {key: value for key, value in vars(owner).items() if key not in annotations}
            scope = Scope(owner.__module__, owner.__qualname__, {**names, owner.__name__: owner})
            found.update({name: (annotation, scope) for name, annotation in annotations.items()})
    if _is_dataclass(cls):
        from dataclasses import fields

        return {field.name: found[field.name] for field in fields(cls)}
    return found


def ordinary_info(cls: type) -> TypeInfo:
    return factory.interned(("ordinary", id(cls)), lambda: _lay_out(cls))


def _is_frozen(cls: Any) -> bool:
    return bool(_is_dataclass(cls) and cls.__dataclass_params__.frozen)


def _leads_to(start: type, goal: type) -> bool:
    """Whether `start` is `goal`, or holds one through dataclass fields."""
    seen, pending = set(), [start]
    while pending:
        cls = pending.pop()
        if cls is goal:
            return True
        if isinstance(cls, type) and _is_dataclass(cls) and cls not in seen:
            seen.add(cls)
            for annotation, scope in field_annotations(cls).values():
                pending.append(unwrap(annotation, Context(scope))[0])
    return False


def _fields(cls: type, frozen: bool) -> list[Declared]:
    def inlines(child: type) -> bool:
        if not _is_dataclass(child) or _leads_to(child, cls):
            return False
        return not frozen or can_freeze(ordinary_info(child))

    fields = []
    for name, (annotation, scope) in field_annotations(cls).items():
        context = Context(scope, max_align=1, inlines=inlines, lenient=True)
        if field := declare(cls.__name__, name, annotation, context):
            check_field(cls.__name__, field, frozen, union=False)
            if isinstance(getattr(cls, name, None), property):
                raise LayoutError(f"{cls.__name__}.{name} is both a field and a property")
            fields.append(field)
    return fields


def _lay_out(cls: type) -> TypeInfo:
    frozen = _is_frozen(cls)
    fields = _fields(cls, frozen)
    check_base(cls.__name__, cls, frozenset(field.name for field in fields))
    info = _core.record_info(cls.__name__, None, tuple(fields), 1, False, frozen)
    info.options = {**DEFAULT_OPTIONS, "frozen": frozen}
    _note_defaults(cls, info)

    body = class_body(info, lambda view: _core.install(view, info, cls, {}, {}), _view_body(cls))
    meta: Any = RecordClass
    if not issubclass(meta, type(cls)):
        meta = type("RecordClass", (RecordClass, type(cls)), {})
    # Not through the class's own metaclass, which need not expect a subclass like this one.
    type.__new__(meta, cls.__name__, (_View, cls), body)
    return info


def _note_defaults(cls: type, info: TypeInfo) -> None:
    import dataclasses

    missing = dataclasses.MISSING
    if dataclasses.is_dataclass(cls):
        defaults = {field.name: field.default for field in dataclasses.fields(cls)}
        factories = {field.name: field.default_factory for field in dataclasses.fields(cls)}
    else:
        defaults = {field.name: getattr(cls, field.name, missing) for field in info.fields}
        factories = {}
    info.defaults = {
        name: value
        for name, value in defaults.items()
        if not is_missing(value) and not isinstance(value, types.MemberDescriptorType)
    }
    info.factories = {name: f for name, f in factories.items() if not is_missing(f)}


def _view_body(cls: Any) -> dict[str, Any]:
    body = {
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__doc__": cls.__doc__,
        "__init__": cls.__init__,
        "__class__": property(lambda view: cls),
        # A view is a new object at each read, so its identity would make a useless hash.
        "__hash__": None if cls.__hash__ is object.__hash__ else cls.__hash__,
    }
    for owner in cls.__mro__:
        for name, value in vars(owner).items():
            if isinstance(value, functools.cached_property) and getattr(cls, name) is value:
                body[name] = property(value.func)  # a view has nowhere to keep the result
    if hasattr(cls, "copy_from"):
        body["copy_from"] = cls.copy_from
    return body


class _View(RecordPickling, _core.Record):
    """Comes before the ordinary class among the bases of its view class."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """Keeps the view class from the ordinary class's own hook, which may be a registry."""
        if _core.class_info(cls) is None:
            raise LayoutError(f"{cls.__name__} cannot derive from the class of a view")

    def __eq__(self, other: object) -> bool:
        info = info_of_record(self)
        if info.ordinary.__eq__ is not object.__eq__:
            real = _core.copy_record(other) if isinstance(other, _View) else other
            return bool(_core.copy_record(self) == real)
        if other.__class__ is not info.ordinary:
            return NotImplemented
        return all(map(_same_value, compared_values(self, info), compared_values(other, info)))

    @classmethod
    def _check_attributes_(cls, attributes: dict[str, Any]) -> None:
        info = _core.class_info(cls)
        assert info is not None
        for name in attributes.keys() - {field.name for field in info.fields}:
            if not isinstance(getattr(info.ordinary, name, None), functools.cached_property):
                raise TypeError(
                    f"this {info.name} has the attribute {name!r}, which is not an annotated "
                    "field and would be lost: annotate it"
                )


def _same_value(first: object, second: object) -> bool:
    return first is second or bool(first == second)


def load_into(view: object, into: object) -> None:
    """Copies a view's fields into a real instance."""
    info = _core.class_info(type(view))
    if info is None or type(into) is not info.ordinary:
        error = AssignmentError if type(into) is type(view) else TypeError
        raise error(f"cannot load a {view.__class__.__name__} into this {type(into).__name__}")
    fresh = _core.copy_record(view)
    for field in info.fields:
        object.__setattr__(into, field.name, getattr(fresh, field.name))


registered.has_annotated_fields = lambda cls: bool(field_annotations(cls))
registered.ordinary_info = ordinary_info
