"""Calling a record class."""

import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any

from packed import _core
from packed._core import Field, TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import Code, Value
from packed._jit.codegen.errors import Refusal
from packed._jit.ops.calls import call
from packed._jit.ops.hooks import lookup, own_method, refuse_construction_hooks
from packed._jit.ops.references import is_linked, read_unchecked, write_default, write_made
from packed._jit.ops.writes import (
    copy_field,
    encode,
    given_out,
    has_pointers,
    overwrite_blob,
    replace,
    temporary,
)
from packed._jit.types.invocables import outcome
from packed._jit.types.leaves import Slot, constant_row, store_number
from packed._jit.types.lifetimes import settle
from packed._jit.types.linked import Referenced, instance_of
from packed._jit.types.pointers import Demand
from packed._jit.types.positions import address
from packed._jit.types.storing import new_record
from packed._jit.types.strings import Run
from packed._jit.types.text import fill
from packed._jit.types.views import position_of, read, view_of
from packed._markers import ZERO
from packed._records.constructor import own_field_count
from packed._records.dialects import is_dataclass
from packed._records.instances import instance_form
from packed._records.members import init_vars, positional
from packed._records.ordinary import ordinary_info
from packed._types.referents import is_linkable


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
    if info.is_number:
        encode(
            code,
            slot,
            position,
            code.constant(float(value) if info.kind == "float" else int(value)),
        )
    elif info.logical and info.stores_number:
        number = code.constant(info.logical.store(value))
        store_number(code, slot, address(code, position), number)
    elif info.holds_blobs and isinstance(value, str | None):
        encode(code, slot, position, code.constant(value))
    elif info.kind == "blob":
        row = fill(code, info, Run.constant(code, value))
        overwrite_blob(code, slot, position, row)
    elif not has_pointers(info):
        code.copy(address(code, position), constant_row(code, row_of(info, value)), info.size)
    elif info.kind == "ref":
        write_default(code, slot, position, value)
    elif info.kind == "record" or len(value) > 0:
        raise Refusal(f"the default of {slot.label} cannot be compiled: pass a value for it")


def _fill_default(
    code: Code, info: TypeInfo, position: Value, field: Field, owner: TypeInfo
) -> None:
    defaults, factories = owner.defaults, owner.factories
    slot, target = Slot.of(info, field), field_position(code, info, position, field)
    factory = factories.get(field.name)
    if field.name in defaults:
        _encode_constant(code, slot, target, defaults[field.name])
    elif factory is None or (
        factory in (list, tuple, dict, set, field.info.cls) and field.info.kind == "list"
    ):
        pass
    elif field.info.kind == "ref":
        write_made(code, slot, target, factory)
    elif factory is fingerprints.declared_class(field.info) and field.info.kind == "record":
        replace(code, slot, target, build(code, field.info, (), {}), keep_finals=False)
    else:
        made = settle(code, call(code, factory))
        encode(code, slot, target, made, as_rows=True)
        code.context.nrt.decref(code.builder, made.type, made.ll)


def _bind(info: TypeInfo, args: Sequence[Value], named: dict[str, Value]) -> dict[str, Value]:
    """The arguments of the class's generated constructor, by name."""
    kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    names = dict.fromkeys((*positional(info), *info.members.by_name))
    signature = inspect.Signature(
        [inspect.Parameter(n, kinds[info.members.by_name[n].kw_only], default=None) for n in names]
    )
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


def _fill(
    code: Code,
    info: TypeInfo,
    position: Value,
    given: dict[str, Value],
    fields: Sequence[Field],
    owner: TypeInfo,
) -> None:
    """Sets these fields of a new record, as given or else to the defaults of `owner`."""
    for field in fields:
        if field.name in given:
            target = field_position(code, info, position, field)
            encode(code, Slot.of(info, field), target, given[field.name], as_rows=True)
        elif not (info.is_union and given):
            _fill_default(code, info, position, field, owner)


def run_post_init(code: Code, record: Value, given: dict[str, Value], owner: TypeInfo) -> None:
    """`given` may hold values for the InitVars of `owner`, the class whose constructor runs."""
    passed_on = []
    for name, member in init_vars(owner).items():
        if name not in given and not member.default:
            raise Refusal(f"{owner.name}() needs {name!r}, an InitVar without a default")
        passed_on.append(given[name] if name in given else code.constant(member.default[0]))
    is_called = owner.ordinary is None or is_dataclass(owner.ordinary)
    if is_called and lookup(owner, "__post_init__") is not dataclasses.MISSING:
        call(code, lookup(record.type.info, "__post_init__"), record, *passed_on)


def stock_init(cls: type, code: Code, record: Value, /, *args: Value, **named: Value) -> Value:
    """The generated constructor of `cls`, the record's class or a base, as `super()` reaches it."""
    info = owner = record.type.info
    if info.ordinary is None:
        # A factory has run already if the record is under construction.
        own = {field.name for field in info.fields[: own_field_count(cls)]}
        own -= set(info.factories if record.type.building else ())
    elif cls is object and not args and not named:
        return code.none()
    elif is_dataclass(cls):
        owner = ordinary_info(cls)
        own = {*owner.defaults, *owner.factories}
    else:
        raise Refusal(f"the __init__ of {cls.__name__} cannot be compiled with these arguments")
    given, fresh, position = (
        _bind(owner, args, named),
        temporary(code, info),
        position_of(code, record),
    )
    changed = [field for field in info.fields if field.name in own or field.name in given]
    for field in () if info.is_union else info.fields:
        if field not in changed:
            copy_field(code, (info, position, field), (info, fresh, field))
    _fill(code, info, fresh, given, changed, owner)
    if changed:
        replace(code, Slot(info, info.name), position, fresh, not record.type.building)
    run_post_init(code, record, given, owner)
    return code.none()


def _build_temporary(code: Code, info: TypeInfo, names: tuple[str, ...], *values: Value) -> Value:
    count = len(values) - len(names)
    record = view_of(code, info, temporary(code, info), building=True)
    _initialise(code, record, values[:count], dict(zip(names, values[count:], strict=True)))
    return code.none()


def _gives_itself_away(info: TypeInfo, args: Sequence[Value], named: dict[str, Value]) -> bool:
    """Whether the class's own code stores `self` by reference, or a part of it."""
    has_code = own_method(info, "__init__") or hasattr(info.cls, "__post_init__")
    if not has_code or not is_linkable(info.cls):
        return False
    kinds = tuple(value.type for value in (*args, *named.values()))
    try:
        outcome(_build_temporary, (info, tuple(named)), kinds)
    except Refusal as refusal:
        demanded = (old for old, _ in Demand.within(refusal))
        return any(getattr(old, "building", False) and old.info is info for old in demanded)
    return False


def build(
    code: Code,
    info: TypeInfo,
    args: Sequence[Value],
    named: dict[str, Value],
    is_result: bool = False,
) -> Value:
    """Runs the constructor, and gives the position of the temporary or object that it filled."""
    if inspect.isabstract(fingerprints.declared_class(info)):
        raise Refusal(f"cannot make an instance of the abstract class {info.name}")
    refuse_construction_hooks(info)
    is_expected_to_escape = is_result and code.options.keeps_gil and is_linked(info)
    if is_expected_to_escape or _gives_itself_away(info, args, named):
        record = new_record(
            code, info, building=info.frozen or info.holds_finals or bool(info.factories)
        )
        with code.keeping(code.get(record, "object")):
            return _initialise(code, record, args, named)
    return _initialise(code, view_of(code, info, temporary(code, info), building=True), args, named)


def _initialise(code: Code, record: Value, args: Sequence[Value], named: dict[str, Value]) -> Value:
    info, position = record.type.info, position_of(code, record)
    initialise, wide = own_method(info, "__init__"), instance_form(info)
    if wide is not info and (initialise or hasattr(info.ordinary, "__post_init__")):
        made = build(code, wide, args, named)  # the class's own code sees a real instance
        encode(code, Slot(info, info.name), position, view_of(code, wide, made))
    elif initialise:
        _fill(code, info, position, {}, info.fields, info)
        call(code, initialise, record, *args, **named)
    else:
        given = _bind(info, args, named)
        _fill(code, info, position, given, info.fields, info)
        run_post_init(code, record, given, info)
    return position


def read_linked(code: Code, slot: Slot, position: Value) -> Value:
    """Whatever a reference holds; or a frozen record as a new object, with its references."""
    if slot.info.kind == "ref":
        return read_unchecked(code, slot, position)
    made = position_of(code, new_record(code, slot.info, building=True))
    replace(code, slot, made, position, keep_finals=False)
    return finished(code, slot.info, made)


def finished(code: Code, info: TypeInfo, position: Value) -> Value:
    """What has just been built, as the result of an operation."""
    if isinstance(position.type, Referenced):
        return code.make(instance_of(info), object=position.type.record(code, position))
    if info.frozen and code.options.keeps_gil and is_linked(info):
        return read_linked(code, Slot(info, info.name), position)
    value = read(code, Slot(info, info.name), position)
    return value if info.frozen else given_out(code, value)
