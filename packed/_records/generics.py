"""Generic classes have one layout, in which a field of a type variable is a reference."""

from __future__ import annotations

import types
import typing
from collections.abc import Iterator
from typing import Annotated, Any, Final, TypeVar, get_args, get_origin

from packed import _core
from packed._core import LayoutError, TypeInfo
from packed._markers import Reference, _Marker


def _alternatives(annotation: Any) -> Iterator[Any]:
    """What the annotation stores directly, and so not within a reference."""
    if get_origin(annotation) in (typing.Union, types.UnionType, Final):
        for argument in get_args(annotation):
            yield from _alternatives(argument)
    elif get_origin(annotation) is not Annotated or Reference() not in get_args(annotation):
        yield annotation


def _states_storage(annotation: Any) -> bool:
    extras = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    return any(isinstance(x, _Marker) or _states_storage(x) for x in extras)


def _field_of(info: TypeInfo, cls: Any, variable: TypeVar) -> str | None:
    """A field whose type is this variable of `cls`, or one of a base that it is passed to."""
    for name, member in info.members.by_name.items():
        if member.is_field and variable in _alternatives(member.annotation):
            return str(name)
    for base in vars(cls).get("__orig_bases__", ()):
        for inner, argument in _arguments(base):
            passed = variable in _alternatives(argument)
            if passed and (field := _field_of(info, get_origin(base), inner)):
                return field
    return None


def _arguments(alias: Any) -> Iterator[tuple[TypeVar, Any]]:
    return zip(getattr(get_origin(alias), "__parameters__", ()), get_args(alias), strict=False)


def dropped_argument(info: TypeInfo, alias: Any) -> str | None:
    """Says which storage `alias`, such as `Box[u8]`, asks for and the layout would not give."""
    for variable, argument in _arguments(alias):
        is_storage = any(map(_states_storage, _alternatives(argument)))
        if is_storage and (field := _field_of(info, get_origin(alias), variable)):
            return (
                f"{info.name}.{field} is a reference whatever {variable.__name__} is, so this type "
                "argument would not be checked or stored inline: declare a class for each type"
            )
    return None


def subscript(cls: type, arguments: Any) -> Any:
    """The `__class_getitem__` of a generic record class: the inherited one, checked."""
    hooks = filter(None, (vars(owner).get("__class_getitem__") for owner in cls.__mro__))
    hook = next(hook for hook in hooks if getattr(hook, "__func__", None) is not subscript)
    alias, info = hook.__get__(None, cls)(arguments), _core.class_info(cls)
    if info is not None and (fault := dropped_argument(info, alias)):
        raise LayoutError(fault)
    return alias
