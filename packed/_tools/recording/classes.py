"""What can be told about a class without running it."""

from __future__ import annotations

import abc
import dataclasses
import enum
import inspect
import re
import sys
import types
import typing
from typing import Any

from packed import _core
from packed._tools.recording.observations import ClassUsage, FieldUsage

_IMMUTABLE_TYPE = 1 << 8
NEUTRAL_BASES = (object, abc.ABC, typing.Generic)
WEAKLY_HELD = "weak references point at its instances"


def is_packed(cls: type) -> bool:
    return _core.class_info(cls) is not None


def is_view_class(cls: type) -> bool:
    """Whether a container generated it, to show an ordinary class's fields."""
    info = _core.class_info(cls)
    return info is not None and info.ordinary is not None


def refusal(cls: object) -> str | None:
    """Why this cannot be watched, if it cannot."""
    if not isinstance(cls, type):
        return f"expected a class, not an instance of {type(cls).__name__}"
    if is_view_class(cls):
        return f"{cls.__name__} is a container's view class; name the ordinary class instead"
    if is_packed(cls):
        return None
    if issubclass(cls, enum.Enum) or getattr(cls, "_is_protocol", False):
        return f"{cls.__name__} is an enum or a protocol, which has no fields to pack"
    for base in cls.__mro__:
        if base.__flags__ & _IMMUTABLE_TYPE and base not in (object, typing.Generic):
            return f"{cls.__name__} keeps its data in the built-in type {base.__name__}"
    return None


def relatives(cls: type) -> list[type]:
    """Subclasses, and the bases from the same module: a hierarchy is packed whole or not at all."""
    bases = [base for base in cls.__bases__ if base.__module__ == cls.__module__]
    return [other for other in (*bases, *type.__subclasses__(cls)) if refusal(other) is None]


def own_annotations(cls: type) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(cls)


def _is_stored(annotation: object) -> bool:
    return not re.match(r"(\w+\.)?(ClassVar|InitVar|_?KW_ONLY)|<dataclasses\.", str(annotation))


def declared_fields(cls: type) -> tuple[str, ...]:
    """Annotated names and slots, inherited ones first."""
    if info := _core.class_info(cls):
        return tuple(field.name for field in info.fields)
    names: list[str] = []
    for base in reversed(cls.__mro__):
        names += [
            name
            for name, annotation in own_annotations(base).items()
            if _is_stored(annotation) and annotation is not dataclasses.InitVar
        ]
        slots = [n for n, value in vars(base).items() if type(value) is types.MemberDescriptorType]
        written = list(vars(base).get("__slots__", ()))
        names += sorted(slots, key=lambda n: written.index(n) if n in written else len(written))
    return tuple(name for name in dict.fromkeys(names) if can_be_field(cls, name))


def can_be_field(cls: type, name: str) -> bool:
    """Whether instances store a value under this name, as they do not for a property."""
    attribute = inspect.getattr_static(cls, name, None)
    return type(attribute) is types.MemberDescriptorType or not inspect.isdatadescriptor(attribute)


def field_of(usage: ClassUsage, name: str) -> FieldUsage | None:
    """The usage of a name that is being stored, which becomes a field if it can be one."""
    if name not in usage.fields and not usage.is_packed:
        if can_be_field(usage.cls, name):
            usage.fields[name] = FieldUsage()
        elif name == "__class__":
            usage.needs.add("its __class__ is reassigned")
    return usage.fields.get(name)


def has_identity(cls: type, method: str) -> bool:
    """Whether `__eq__` or `__hash__` is object's."""
    return getattr(cls, method) is getattr(object, method)


def dataclass_options(cls: type) -> Any:
    """The decorator's arguments if this very class is a dataclass, else None."""
    return vars(cls).get("__dataclass_params__")


def is_frozen(cls: type) -> bool:
    if info := _core.class_info(cls):
        return info.frozen
    return bool(getattr(getattr(cls, "__dataclass_params__", None), "frozen", False))
