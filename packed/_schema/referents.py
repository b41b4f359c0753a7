"""What a reference field is annotated to hold. Only compiled code relies on it, and checks it.

A referent is a class, None, the name of a class that did not exist yet, or a tuple of "list",
"tuple", "tuples" (of any length) or "union" and further referents. `object` stands for the rest.
Any other class that is subscripted is a tuple of "generic", the class and its arguments.
"""

from __future__ import annotations

import builtins
import itertools
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Final, ForwardRef, get_args, get_origin

from packed import _core
from packed._core import TypeInfo
from packed._schema.memo import per_type
from packed._schema.scope import Scope, Undefined

_MARK = "refers to"
_DEEPEST = 16
_births = itertools.count()


def _is_mark(extra: object) -> bool:
    return type(extra) is tuple and len(extra) == 2 and type(extra[0]) is str and extra[0] == _MARK


def _evaluated(source: str, scope: Scope | None) -> Any:
    try:
        return scope.evaluate(source) if scope else object
    except Exception:  # an annotation that only a type checker can read has never been an error
        return object


def referent_of(annotation: Any, scope: Scope | None, depth: int = 0) -> Any:
    def inner(each: Any) -> Any:
        return referent_of(each, scope, depth + 1) if depth < _DEEPEST else object

    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, ForwardRef):
        return inner(annotation.__forward_arg__)
    if isinstance(annotation, str):
        return inner(_evaluated(annotation, scope))
    if isinstance(annotation, Undefined):
        return annotation.__name__
    if annotation is None or annotation is types.NoneType:
        return None
    if origin in (Annotated, Final):
        return next((each[1] for each in arguments if _is_mark(each)), None) or inner(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return ("union", *map(inner, arguments))
    if origin is typing.Literal:
        return ("union", *(None if each is None else type(each) for each in arguments))
    if origin is tuple and arguments[1:] == (...,):
        return "tuples", inner(arguments[0])
    if origin in (list, tuple) and arguments:
        return (origin.__name__, *map(inner, arguments))
    if isinstance(annotation, typing.NewType):
        return inner(annotation.__supertype__)
    if type(annotation).__name__ == "TypeAliasType":
        return inner(annotation.__value__)
    if isinstance(origin, type) and arguments:
        return ("generic", origin, *map(inner, arguments))
    cls = origin or annotation
    return cls if isinstance(cls, type) else object


def spelled(referent: Any) -> Any:
    """An annotation for a reference with this referent, which needs no scope."""
    return Annotated[object, (_MARK, referent)]


@per_type
def own_referents(info: TypeInfo) -> dict[str, Any]:
    """The referents of the fields that the class itself declares, from `note_referents`."""
    return {}


@per_type
def _birth(info: TypeInfo) -> int:
    return next(_births)


def note_referents(info: TypeInfo, annotations: Mapping[str, tuple[Any, Scope | None]]) -> None:
    """Records what each reference field is annotated to hold.

    Called as a class is laid out, while the names around it can still be found.
    """
    _birth(info)
    for field in info.fields:
        if field.info.is_reference and field.name in annotations:
            own_referents(info)[field.name] = referent_of(*annotations[field.name])


def subclasses_of(cls: type) -> Iterator[type]:
    """The class and all of its subclasses. One that has two such bases comes twice."""
    yield cls
    subclass: type
    for subclass in type.__subclasses__(cls):
        yield from subclasses_of(subclass)


def _defined_later(owner: TypeInfo, name: str) -> Any:
    """The first record class of that name to follow `owner` in its scope, or else the global."""
    cls = owner.ordinary or owner.cls
    place = cls.__qualname__.rpartition("<locals>.")[0]
    infos = filter(None, map(_core.class_info, subclasses_of(_core.Record)))
    later = [
        info
        for info in infos
        if info.ordinary is None
        and (info.cls.__module__, info.cls.__qualname__.rpartition("<locals>.")[::2])
        == (cls.__module__, (place, name))
        and _birth(info) >= _birth(owner)
    ]
    if later:
        return min(later, key=_birth).cls
    methods = (each for each in vars(cls).values() if isinstance(each, types.FunctionType))
    own = (each.__globals__ for each in methods if each.__module__ == cls.__module__)
    names = next(own, None) or vars(sys.modules.get(cls.__module__, builtins))
    first, *attributes = name.split(".")
    found = names.get(first)
    for attribute in attributes:
        found = getattr(found, attribute, None)
    if found is not None:
        return referent_of(found, None)
    # Imported only for a type checker, as two modules that refer to each other have to.
    named = {each for each in subclasses_of(_core.Record) if each.__name__ == name.split(".")[-1]}
    return named.pop() if len(named) == 1 and not place else name


def _resolved(owner: TypeInfo, referent: Any) -> Any:
    if isinstance(referent, str):
        return _defined_later(owner, referent)
    if isinstance(referent, tuple):
        return (referent[0], *(_resolved(owner, each) for each in referent[1:]))
    return referent


def is_complete(referent: Any) -> bool:
    if isinstance(referent, tuple):
        return all(map(is_complete, referent[1:]))
    return not isinstance(referent, str)


def _without_arguments(referent: Any) -> Any:
    if not isinstance(referent, tuple):
        return referent
    form, *parts = referent
    return parts[0] if form == "generic" else (form, *map(_without_arguments, parts))


def referent(info: TypeInfo, name: str) -> Any:
    """What a reference field holds, with classes in place of the names that are now defined."""
    return _without_arguments(full_referent(info, name))


def full_referent(info: TypeInfo, name: str) -> Any:
    """Of a reference field, with the classes that have been defined by now in place of names."""
    owners = [info, *filter(None, map(_core.class_info, info.cls.__mro__[1:]))]
    owner = next((each for each in owners if name in own_referents(each)), None)
    if owner is None:
        return object
    found = own_referents(owner)[name]
    if not is_complete(found):
        found = own_referents(owner)[name] = _resolved(owner, found)
    return found


def classes_in(referent: Any) -> list[type]:
    if isinstance(referent, tuple):
        return [cls for each in referent[1:] for cls in classes_in(each)]
    return [referent] if isinstance(referent, type) else []


def is_linkable(cls: type) -> bool:
    """Whether compiled code follows references to this class: a `PackedObject` of the user's."""
    info = _core.class_info(cls)
    return info is not None and info.ordinary is None and not cls.__module__.startswith("packed.")
