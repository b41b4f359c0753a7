"""Calling a record class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import FunctionType

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, rule, ty
from packed._compiler.infer.calls import call_class
from packed._compiler.infer.names import lifted
from packed._compiler.ops.attributes import check_initialised, is_built_in
from packed._compiler.ops.storage.codecs import Codec, Frozen, FrozenRecord, codec_for, field_codec
from packed._compiler.ops.storage.places import Instance, Slot, locate
from packed._compiler.ops.storage.records import watch_bases
from packed._compiler.ops.storage.rows import blank_record
from packed._compiler.runtime.watches import ABSENT
from packed._core import TypeInfo
from packed._markers import ZERO
from packed._records.constructor import has_generated_init
from packed._records.members import init_vars, positional

_STATE = ir.Access(ir.Region.DATA, "state")


def _is_guessed_number(codec: Codec, value: Value) -> bool:
    is_guess = isinstance(value.type, ty.Union) and ty.UNEXPECTED in value.type.parts
    return is_guess and codec.info.stores_number and codec.info.logical is None


def _takes(c: Context, codec: Codec, value: Value) -> bool:
    assert isinstance(codec.slot.owner, TypeInfo)
    if not _is_guessed_number(codec, value):
        return codec.takes(value.type)
    return c.assumptions.class_attribute(codec.slot.owner.cls, "__del__") is ABSENT and all(
        member == ty.UNEXPECTED or codec.accepts(member) for member in value.type.members
    )


def _converted(c: Context, codec: Codec, value: Value) -> Value:
    """After a wrong guess the core converts just that number, so the record keeps its fast form."""

    def convert(member: Value) -> Value:
        info, field = codec.slot.owner, codec.slot.field
        assert isinstance(info, TypeInfo) and field is not None
        if member.type != ty.UNEXPECTED:
            return codec.convert(c, member)
        made = c.invoke(_holding, info, field.name, member)
        number = codec.load(c, locate(c, Value(Instance((info.cls,)), made)).field(field))
        c.do("keep", made)
        return number

    is_guessed = _is_guessed_number(codec, value)
    return c.split(value, convert) if is_guessed else codec.converted(c, value)


def _holding(info: TypeInfo, name: str, value: object) -> object:
    record = _core.blank(info)
    _core.store_field(record, name, value, True)
    return record


def _field_values(
    c: Context, info: TypeInfo, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> list[tuple[Codec, Value]] | None:
    """What a generated constructor stores, in the order in which it converts them."""
    names = positional(info)
    given = dict(zip(names, arguments, strict=False))
    fields = {field.name: field for field in info.fields}
    if len(arguments) > len(names) or not keywords.keys() <= fields.keys() - given.keys():
        return None
    given |= keywords
    if info.is_union or info.factories.keys() - given.keys():
        return None
    for name, default in info.defaults.items():
        if name not in given and default is not ZERO:
            given[name] = lifted(c, default)
    found = [(field_codec(info, fields[name]), value) for name, value in given.items()]
    taken = [(codec, value) for codec, value in found if codec and _takes(c, codec, value)]
    return taken if len(taken) == len(found) else None


def _under_construction(
    c: Context, record: Value, initialise: object, /, *arguments: Value, **keywords: Value
) -> None:
    assert isinstance(record.type, Instance)
    info = record.type.info
    has_finals = info.frozen or any(field.final for field in info.fields)
    new = Value(Instance(record.type.classes, is_new=has_finals), record.atom)
    at = record.type.body_offset

    def mark(state: str) -> None:
        c.store(ir.word(ir.from_runtime(state)), record.atom, at, _STATE)
        c.do("keep", record.atom)

    mark("UNDER_CONSTRUCTION")
    with c.on_failure(lambda: mark("FINISHED")):
        result = c.call(constant(initialise), [new, *arguments], keywords)
        if getattr(initialise, "__name__", "") != "__post_init__":
            check_initialised(c, result)
    mark("FINISHED")


def _blank(c: Context, info: TypeInfo) -> Value:
    """One that can join a cycle lets the collector in first, or garbage would pile up."""
    if not info.holds_refs:
        return blank_record(c, info.cls)
    return Value(Instance((info.cls,)), c.routine("linked_record", info.cls))


def _generated(
    c: Context, info: TypeInfo, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value | None:
    after = c.assumptions.class_attribute(info.cls, "__post_init__")
    values = _field_values(c, info, arguments, keywords)
    is_plain = after is ABSENT or isinstance(after, FunctionType)
    if values is None or init_vars(info) or not is_plain:
        return None
    converted = {codec.slot.field: (codec, _converted(c, codec, value)) for codec, value in values}
    is_whole = len(converted) == len(info.fields) and not (info.holds_refs or info.holds_lists)
    if is_whole and after is ABSENT and isinstance(codec_for(Slot(info)), FrozenRecord):
        return Frozen.of([converted[field][1] for field in info.fields], info)
    record = _blank(c, info)
    at = locate(c, record)
    for field, (codec, value) in converted.items():
        assert field is not None
        codec.put(c, at.field(field), value)
    if after is not ABSENT:
        _under_construction(c, record, after)
    c.do("keep", record.atom)
    return record


def can_construct(c: Context, info: TypeInfo) -> bool:
    """Whether calling the record class does what the core does to fill a row."""
    if info.kind != "record" or info.ordinary:
        return False
    is_usual = c.assumptions.class_attribute(info.cls, "__new__") is vars(_core.Record)["__new__"]
    return is_usual and is_built_in(c, type(info.cls), "__call__")


@rule(call_class)
def construct(
    c: Context, cls: type, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value | None:
    info = _core.class_info(cls)
    if info is None or getattr(cls, "__abstractmethods__", None) or not can_construct(c, info):
        return None
    watch_bases(c, cls, "__init__")
    if has_generated_init(cls):
        return _generated(c, info, arguments, keywords)
    initialise = cls.__init__  # type: ignore[misc]
    if not isinstance(initialise, FunctionType):
        return None
    if info.defaults or info.factories:
        record = Value(Instance((cls,)), c.routine("begin_record", cls))
    else:
        record = _blank(c, info)
    _under_construction(c, record, initialise, *arguments, **keywords)
    return record
