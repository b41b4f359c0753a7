"""The generated `__init__`. A class that has it, and no `InitVar`, is made by C alone."""

from __future__ import annotations

import contextlib
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from packed import _core
from packed._core import TypeInfo
from packed._markers import ZERO
from packed._records.comparing import info_of_record
from packed._records.members import init_vars, positional
from packed._types.doubts import warn

if TYPE_CHECKING:
    from inspect import Signature


class GeneratedInit:
    """Sets the fields that it is given, and resets the other fields of its own class.

    Only PackedObject holds one, so that it never hides an `__init__` that a base defines. Read
    from a class, it becomes that class's.
    """

    __name__ = __qualname__ = "__init__"

    def __init__(self, owner: type | None = None) -> None:
        self.owner = owner

    def __get__(self, record: object, cls: type | None = None) -> Any:
        return GeneratedInit(self.owner or cls) if record is None else MethodType(self, record)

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


def warn_of_skipped_base(cls: type) -> None:
    """The generated constructor is not told where `super` began, so it cannot skip a class."""
    own = own_field_count(cls)
    for name, method in vars(cls).items() if own else ():
        for base in _named_in_super(method, cls) if isinstance(method, FunctionType) else ():
            later = filter(None, map(_core.class_info, cls.__mro__[cls.__mro__.index(base) + 1 :]))
            if max((len(info.fields) for info in later), default=0) < own:
                warn(
                    f"{cls.__name__}.{name} calls super({base.__name__}, ...).__init__, which "
                    f"still resets the fields of {base.__name__} that it is not given: call the "
                    "constructor that is meant as Class.__init__(self, ...)"
                )


def _named_in_super(function: FunctionType, cls: type) -> list[type]:
    """The bases of `cls` that the function gives `super` as its first argument."""
    code = function.__code__
    if not {"super", "__init__"} <= set(code.co_names):
        return []
    scope = {name: function.__globals__.get(name) for name in code.co_names}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the cell is still empty
            scope[name] = cell.cell_contents
    named = scope.values()
    if not any(isinstance(each, type | ModuleType) and each is not cls for each in named):
        return []
    import dis  # which is slow to import

    steps = [step for step in dis.get_instructions(code) if step.opname.startswith("LOAD_")]
    found: list[Any] = []
    for start in (index for index, step in enumerate(steps) if step.argval == "super"):
        first, *rest = steps[start + 1 :] or [steps[start]]
        value = scope.get(first.argval) if first.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else None
        while isinstance(value, type | ModuleType) and rest and rest[0].opname == "LOAD_ATTR":
            value = vars(value).get(rest.pop(0).argval)
        if any(value is base for base in cls.__mro__[1:]) and "__init__" in (
            step.argval for step in rest[:2]
        ):
            found.append(value)
    return found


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
