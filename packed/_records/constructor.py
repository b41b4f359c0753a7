"""The generated `__init__`. A class that has it, and no `InitVar`, is made by C alone."""

from __future__ import annotations

from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from packed import _core
from packed._core import TypeInfo
from packed._markers import ZERO
from packed._records.comparing import info_of_record
from packed._records.members import init_vars, positional

if TYPE_CHECKING:
    from inspect import Signature

_class_info, _init_in_c = _core.class_info, _core.Record.__init__


class _Plan(NamedTuple):
    """What the generated constructors need to know of a record's class."""

    usual_owner: type | None  # of the constructor that C can stand in for
    written_after: dict[
        type, type
    ]  # for an owner, the later class whose own `__init__` comes first
    has_init_vars: bool
    has_post_init: bool


class GeneratedInit:
    """Sets the fields that it is given, and resets the other fields of the class that owns it.

    Each class that adds fields has its own, so `super()` reaches the right one wherever it begins.
    None of them hides an `__init__` that is written later in the method resolution order.
    """

    __name__ = __qualname__ = "__init__"

    def __init__(self, owner: Any = None) -> None:
        self.owner = owner

    def __set_name__(self, cls: type, name: str) -> None:
        self.owner = self.owner or cls

    def __get__(self, record: object, cls: type | None = None) -> Any:
        info = _class_info(cls or type(record))
        plan = None if info is None else info.memo.get(_Plan)
        if plan is not None:
            if record is not None and self.owner is plan.usual_owner:
                return MethodType(_init_in_c, record)
            if self.owner in plan.written_after:
                written = vars(plan.written_after[self.owner])["__init__"]
                return written.__get__(record, cls) if hasattr(written, "__get__") else written
        return self if record is None else MethodType(self, record)

    def __call__(self, record: Any, /, *args: Any, **named: Any) -> None:
        info, passed_on = info_of_record(record), []
        plan = info.memo[_Plan]
        if plan.has_init_vars:
            args, named = (), _by_name(info, args, named)
            passed_on = [named.pop(name) for name in init_vars(info)]
        _core.initialise(record, own_field_count(self.owner), args, named)
        if plan.has_post_init:
            record.__post_init__(*passed_on)

    def __reduce__(self) -> tuple[Any, ...]:
        return GeneratedInit, (self.owner,)


def give_constructor(cls: Any, info: TypeInfo) -> None:
    """Gives a new class its own generated `__init__`, if it adds fields to an inherited one."""
    found = cls.__init__
    is_inherited = isinstance(found, GeneratedInit) and "__init__" not in vars(cls)
    if is_inherited and own_field_count(found.owner) < len(info.fields):
        type.__setattr__(cls, "__init__", GeneratedInit(cls))
    prepare(cls, info)


def prepare(cls: type, info: TypeInfo) -> None:
    """Works out what each call needs, again whenever a special attribute of the class changes."""
    has_init_vars, has_post_init = bool(init_vars(info)), hasattr(cls, "__post_init__")
    owners, written_after = _constructors(cls)
    usual = next((owner for owner in owners if owner not in written_after), None)
    info.memo[_Plan] = _Plan(
        None if has_init_vars else usual, written_after, has_init_vars, has_post_init
    )
    info.memo["own fields"] = own_field_count(usual)  # for csrc/python/record/construct.c
    if cls in written_after:  # Python sets no slot for a change that the class's own entry hides
        type.__setattr__(cls, "__init__", vars(cls)["__init__"])
    _core.tune(cls, has_post_init, has_generated_init(cls) and not has_init_vars)


def _constructors(cls: type) -> tuple[list[type], dict[type, type]]:
    """The classes that own a generated `__init__`, in order, and `_Plan.written_after`."""
    owners: list[type] = []
    written_after: dict[type, type] = {}
    written = None
    for base in reversed(cls.__mro__):
        found = vars(base).get("__init__")
        if isinstance(found, GeneratedInit) and found.owner is base:
            owners.insert(0, base)
            if written is not None:
                written_after[base] = written
        elif found is not None and owners:
            written = base
    return owners, written_after


def has_generated_init(cls: Any) -> bool:
    return isinstance(cls.__init__, GeneratedInit)


def own_field_count(owner: type | None) -> int:
    """How many fields the generated constructor of this class resets."""
    info = _core.class_info(owner)
    return len(info.fields) if info else 0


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
