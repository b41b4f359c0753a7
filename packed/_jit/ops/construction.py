"""Calling a record class."""

import dataclasses
import inspect
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from packed import _core
from packed._core import Field, TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import Code, Value
from packed._jit.codegen.errors import Refusal
from packed._jit.ops.calls import call, rely_on
from packed._jit.ops.writes import encode, given_out, has_pointers, replace, temporary
from packed._jit.types.leaves import NUMBER_KINDS, Slot, constant_row
from packed._jit.types.lifetimes import settle
from packed._jit.types.positions import address
from packed._jit.types.views import Frozen, read, refuse_reference, view_of
from packed._markers import ZERO


def lookup(info: TypeInfo, name: str, after: type | None = None) -> Any:
    """The class attribute as it was written, or `dataclasses.MISSING`."""
    classes = fingerprints.declared_class(info).__mro__
    for cls in classes[classes.index(after) + 1 :] if after else classes:
        rely_on(cls, name, vars(cls).get)
        if name in vars(cls):
            return vars(cls)[name]
    return dataclasses.MISSING


def is_users(function: object) -> bool:
    """Whether a class attribute is a function that somebody wrote, unlike a dataclass's __eq__."""
    function = getattr(function, "py_func", function)
    if not isinstance(function, FunctionType) or fingerprints.is_library(function):
        return False
    generated = function.__code__.co_qualname.startswith("__create_fn__")
    return not generated


def field_position(code: Code, info: TypeInfo, position: Value, field: Field) -> Value:
    found: Value = position.type.field(code, position, info, field)
    return found


def row_of(info: TypeInfo, value: object) -> bytes:
    """A Python value in the row form of a type that holds no pointers."""
    row: bytes = _core.bridge["encode_row"](info, value)
    return row


def _encode_constant(code: Code, slot: Slot, position: Value, value: Any) -> None:
    info = slot.info
    if value is ZERO:
        return
    if info.kind in NUMBER_KINDS:
        encode(
            code,
            slot,
            position,
            code.constant(float(value) if info.kind == "float" else int(value)),
        )
    elif not has_pointers(info):
        code.copy(address(code, position), constant_row(code, row_of(info, value)), info.size)
    elif info.kind == "ref":
        if value is not None:
            raise refuse_reference(f"the default of {slot.label}")
    elif info.kind == "record" or len(value) > 0:
        raise Refusal(f"the default of {slot.label} cannot be compiled: pass a value for it")


def _fill_default(code: Code, info: TypeInfo, position: Value, field: Field) -> None:
    defaults, factories = info.defaults, info.factories
    slot, target = Slot.of(info, field), field_position(code, info, position, field)
    factory = factories.get(field.name)
    if field.name in defaults:
        _encode_constant(code, slot, target, defaults[field.name])
    elif factory is None or (factory in (list, tuple) and field.info.kind == "list"):
        pass
    elif field.info.kind == "ref":
        raise refuse_reference(f"the default of {slot.label}")
    elif factory is fingerprints.declared_class(field.info) and field.info.kind == "record":
        replace(code, slot, target, build(code, field.info, (), {}), keep_finals=False)
    else:
        made = settle(code, call(code, factory))
        encode(code, slot, target, made, as_rows=True)
        code.context.nrt.decref(code.builder, made.type, made.ll)


def _bind(info: TypeInfo, args: Sequence[Value], named: dict[str, Value]) -> dict[str, Value]:
    names = [field.name for field in info.fields]
    keyword = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(n, keyword, default=None) for n in names])
    try:
        if info.ordinary is not None:
            signature = inspect.signature(info.ordinary)
        given = dict(signature.bind(*args, **named).arguments)
    except TypeError as error:
        raise Refusal(f"{info.name}(): {error}") from None
    if extra := set(signature.parameters) - set(names):
        raise Refusal(f"{info.name}() takes {min(extra)}, which is no field and cannot be compiled")
    if info.is_union and len(given) > 1:
        raise Refusal(f"{info.name}() takes at most 1 field value, but got {len(given)}")
    return given


def _fill(code: Code, info: TypeInfo, position: Value, given: dict[str, Value]) -> None:
    for field in info.fields:
        if field.name in given:
            target = field_position(code, info, position, field)
            encode(code, Slot.of(info, field), target, given[field.name], as_rows=True)
        elif not (info.is_union and given):
            _fill_default(code, info, position, field)


def run_post_init(code: Code, record: Value) -> None:
    hook = lookup(record.type.info, "__post_init__")
    if hook is not dataclasses.MISSING:
        call(code, hook, record)


def stock_init(code: Code, record: Value, /, *args: Value, **named: Value) -> Value:
    """What `super().__init__(...)` reaches."""
    info = record.type.info
    if info.ordinary is not None:
        if args or named:
            raise Refusal(f"the generated __init__ of a base of {info.name} cannot be compiled")
        return code.none()
    fresh = temporary(code, info)
    _fill(code, info, fresh, _bind(info, args, named))
    keep_finals = not record.type.building
    replace(code, Slot(info, info.name), code.part(record, "position"), fresh, keep_finals)
    run_post_init(code, record)
    return code.none()


def build(code: Code, info: TypeInfo, args: Sequence[Value], named: dict[str, Value]) -> Value:
    """Runs the constructor, and gives the position of the temporary that it filled."""
    if inspect.isabstract(fingerprints.declared_class(info)):
        raise Refusal(f"cannot make an instance of the abstract class {info.name}")
    if is_users(getattr(lookup(info, "__new__"), "__func__", None)):
        raise Refusal(f"{info.name} has its own __new__, which cannot be compiled: use __init__")
    position = temporary(code, info)
    record, initialise = view_of(code, info, position, building=True), lookup(info, "__init__")
    if is_users(initialise):
        _fill(code, info, position, {})
        call(code, initialise, record, *args, **named)
    else:
        _fill(code, info, position, _bind(info, args, named))
        run_post_init(code, record)
    return position


def finished(code: Code, info: TypeInfo, position: Value) -> Value:
    """A temporary as the result of an operation."""
    value = read(code, Slot(info, info.name), position)
    return value if isinstance(value.type, Frozen) else given_out(code, value)
