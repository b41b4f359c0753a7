"""Reads the declarations of dataclasses, attrs classes, named tuples and annotated classes."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from packed._core import LayoutError
from packed._records.members import Member, Members, comparable, is_missing
from packed._schema.scope import Scope, own_annotations

# By a class attribute: the libraries whose instances hold more than their fields, and what makes
# a row of one.
_UNPACKABLE = {
    "__struct_fields__": ("msgspec", "map(msgspec.structs.asdict, rows)"),
    "__pydantic_root_model__": ("pydantic", "map(dict, rows)"),
}


class Description(NamedTuple):
    members: dict[str, Member]
    defaults: dict[str, Any]
    factories: dict[str, Callable[[], Any]]


def is_dataclass(cls: type) -> bool:
    """Whether it is a dataclass. This does not import `dataclasses`, which is slow to load."""
    return hasattr(cls, "__dataclass_fields__")


def is_attrs_class(cls: type) -> bool:
    return hasattr(cls, "__attrs_attrs__") and not is_dataclass(cls)


def is_named_tuple(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_frozen(cls: Any) -> bool:
    if is_attrs_class(cls):
        return bool(cls.__setattr__.__name__ == "_frozen_setattrs")
    return bool(cls.__dataclass_params__.frozen) if is_dataclass(cls) else is_named_tuple(cls)


def field_annotations(cls: Any) -> dict[str, tuple[Any, Scope]]:
    """Each field's annotation, base classes first, with the scope that it was written in."""
    found = _annotations(cls)
    if is_dataclass(cls):
        from dataclasses import fields

        stated = dict.fromkeys(field.name for field in fields(cls))
    elif is_attrs_class(cls):
        stated = {attribute.name: attribute.type for attribute in cls.__attrs_attrs__}
    elif is_named_tuple(cls):
        stated = dict.fromkeys(cls._fields)
    else:
        return found
    return {
        name: found.get(name) or (kind or object, Scope(cls.__module__, cls.__qualname__, {}))
        for name, kind in stated.items()
    }


def _annotations(cls: type) -> dict[str, tuple[Any, Scope]]:
    found = {}
    for owner in reversed(cls.__mro__):
        annotations = own_annotations(vars(owner), owner)
        if annotations:
            names = {key: value for key, value in vars(owner).items() if key not in annotations}
            scope = Scope(owner.__module__, owner.__qualname__, {**names, owner.__name__: owner})
            found.update({name: (annotation, scope) for name, annotation in annotations.items()})
    return found


def check_library(cls: type) -> None:
    for mark, (library, rows) in _UNPACKABLE.items():
        if hasattr(cls, mark):
            raise LayoutError(
                f"{cls.__name__} is a {library} class, whose instances cannot be packed: declare "
                f"its fields on a PackedObject or a dataclass T, and fill Pile[T] with {rows}"
            )


def describe(cls: Any, annotations: dict[str, Any]) -> Description:
    members = {name: Member(annotation) for name, annotation in annotations.items()}
    if is_dataclass(cls):
        return _describe_dataclass(cls, members)
    if is_attrs_class(cls):
        return _describe_attrs(cls, members)
    if is_named_tuple(cls):
        return Description(members, dict(cls._field_defaults), {})
    values = {name: getattr(cls, name) for name in members if hasattr(cls, name)}
    defaults = {k: v for k, v in values.items() if not isinstance(v, types.MemberDescriptorType)}
    return Description(members, defaults, {})


def _describe_dataclass(cls: Any, stored: dict[str, Member]) -> Description:
    found = Description({}, {}, {})
    for name, field in cls.__dataclass_fields__.items():
        kw_only = field.kw_only is True or not field.init
        default = () if is_missing(field.default) else (field.default,)
        if name in stored:
            found.members[name] = Member(stored[name].annotation, kw_only, field.compare)
            if default:
                found.defaults[name] = field.default
            if not is_missing(field.default_factory):
                found.factories[name] = field.default_factory
        elif "InitVar" in str(field.type):
            found.members[name] = Member(field.type, kw_only, is_field=False, default=default)
    return found


def _describe_attrs(cls: Any, stored: dict[str, Member]) -> Description:
    attr = sys.modules["attr"]
    found = Description({}, {}, {})
    for field in cls.__attrs_attrs__:
        name, default = field.name, field.default
        found.members[name] = Member(
            stored[name].annotation, field.kw_only or not field.init, field.eq
        )
        if field.converter is not None and default is not attr.NOTHING:
            if callable(field.converter) and not getattr(default, "takes_self", False):
                found.factories[name] = _converting(field.converter, default)
        elif not isinstance(default, attr.Factory):
            if default is not attr.NOTHING:
                found.defaults[name] = default
        elif not default.takes_self:
            found.factories[name] = default.factory
    return found


def has_simple_attrs_method(cls: Any, name: str) -> bool:
    """Whether attrs wrote this method of the class, and it does what a dataclass's would."""
    method = vars(cls).get(name) if is_attrs_class(cls) else None
    code = getattr(method, "__code__", None)
    if code is None or not (
        code.co_filename.startswith("<attrs") or method.__module__ == "attr._make"
    ):
        return False
    fields = cls.__attrs_attrs__
    if name != "__init__":
        return name in ("__eq__", "__ne__", "__hash__") and not any(f.eq_key for f in fields)
    has_hook = hasattr(cls, "__attrs_pre_init__") or hasattr(cls, "__attrs_post_init__")
    return not has_hook and not any(
        f.converter or f.validator or f.alias != f.name or getattr(f.default, "takes_self", False)
        for f in fields
    )


def _converting(convert: Callable[[Any], Any], default: Any) -> Callable[[], Any]:
    is_factory = isinstance(default, sys.modules["attr"].Factory)
    return lambda: convert(default.factory() if is_factory else default)


def members_of(cls: Any, by_name: dict[str, Member]) -> Members:
    """The members of an ordinary class, and which of them its comparisons use.

    A dataclass may inherit its comparisons, which then go by the fields of that base.
    """

    def fields_used_by(method: str, option: str) -> tuple[str, ...] | None:
        owner = next(each for each in cls.__mro__ if method in vars(each))
        if not getattr(vars(owner).get("__dataclass_params__"), option, False):
            return None
        declared = vars(owner)["__dataclass_fields__"]
        return tuple(n for n in declared if n in stored and declared[n].compare)

    stored = {name for name, member in by_name.items() if member.is_field}
    compared = fields_used_by("__eq__", "eq")
    if compared is None and cls.__eq__ is not object.__eq__:
        compared = comparable(by_name)
    return Members(by_name, compared, fields_used_by("__lt__", "order"))
