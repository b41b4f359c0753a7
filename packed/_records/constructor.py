"""The generated `__init__`. A class that has it, and no `InitVar`, is made by C alone."""

from __future__ import annotations

from types import MethodType
from typing import TYPE_CHECKING, Any

from packed import _core
from packed._core import TypeInfo
from packed._markers import ZERO
from packed._records.comparing import info_of_record
from packed._records.members import init_vars, positional

if TYPE_CHECKING:
    from inspect import Signature

_class_info, _init_in_c = _core.class_info, _core.Record.__init__


class GeneratedInit:
    """Sets the fields that it is given, and resets the other fields of its own class.

    Only PackedObject holds one, so that it never hides an `__init__` that a base defines. Read
    from a class, it becomes that class's.
    """

    __name__ = __qualname__ = "__init__"

    def __init__(self, owner: type | None = None) -> None:
        self.owner = owner

    def __get__(self, record: object, cls: type | None = None) -> Any:
        if record is None:
            return GeneratedInit(self.owner or cls)
        info = _class_info(type(record))
        is_plain = self.owner is None and info is not None and not info.memo[GeneratedInit][1]
        return MethodType(_init_in_c if is_plain else self, record)

    def __call__(self, record: Any, /, *args: Any, **named: Any) -> None:
        cls, passed_on = type(record), []
        info = _core.class_info(cls) or info_of_record(record)
        own, has_init_vars, has_post_init = info.memo[GeneratedInit]
        if has_init_vars:
            args, named = (), _by_name(info, args, named)
            passed_on = [named.pop(name) for name in init_vars(info)]
        if self.owner is not None:
            own = _core.class_info(self.owner).memo[GeneratedInit][0]  # type: ignore[union-attr]
        _core.initialise(record, own, args, named)
        if has_post_init:
            record.__post_init__(*passed_on)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.owner, "__init__")


def prepare(cls: type, info: TypeInfo) -> None:
    """Works out what each call needs, again whenever an attribute of the class changes."""
    has_init_vars, has_post_init = bool(init_vars(info)), hasattr(cls, "__post_init__")
    info.memo[GeneratedInit] = own_field_count(cls), has_init_vars, has_post_init
    info.memo["own fields"] = info.memo[GeneratedInit][0]  # for csrc/python/construct.c
    _core.tune(cls, has_post_init, has_generated_init(cls) and not has_init_vars)


def has_generated_init(cls: Any) -> bool:
    return isinstance(cls.__init__, GeneratedInit)


def own_field_count(cls: type) -> int:
    """The fields of the class whose generated constructor `super()` leads to from `cls`."""
    count = 0
    for owner in reversed(cls.__mro__):
        info = _core.class_info(owner)
        if info is not None and isinstance(vars(owner).get("__init__", _INHERITED), GeneratedInit):
            count = max(count, len(info.fields))
        elif info is not None:
            break
    return count


_INHERITED = GeneratedInit()


def _by_name(info: TypeInfo, args: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with the defaults of the InitVars that they leave out."""
    names = positional(info)
    if len(args) > len(names):
        raise TypeError(f"{info.name}() takes at most {len(names)} by position, not {len(args)}")
    given = dict(zip(names, args, strict=False))
    for name in given.keys() & named.keys():
        raise TypeError(f"{info.name}() got multiple values for {name!r}")
    given |= named
    for name, member in init_vars(info).items():
        if name not in given and not member.default:
            raise TypeError(f"{info.name}() needs {name!r}, an InitVar without a default")
        if name not in given:
            given[name] = member.default[0]
    return given


def signature_of(info: TypeInfo) -> Signature:
    from inspect import Parameter, Signature

    defaults = {**dict.fromkeys(info.factories, ...), **info.defaults}
    for name, member in init_vars(info).items():
        defaults[name] = member.default[0] if member.default else Parameter.empty
    names = positional(info)
    # A signature has no way to say that a parameter is required after one that is not.
    required = [i for i, name in enumerate(names) if defaults.get(name) is Parameter.empty]
    defaults.update(dict.fromkeys(names[: max(required, default=0)], Parameter.empty))
    kinds = {False: Parameter.POSITIONAL_OR_KEYWORD, True: Parameter.KEYWORD_ONLY}
    parameters = [
        Parameter(name, kinds[member.kw_only], default=defaults.get(name, ZERO))
        for name, member in info.members.by_name.items()
    ]
    return Signature(sorted(parameters, key=lambda parameter: parameter.kind))
