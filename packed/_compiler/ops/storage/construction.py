"""Making a record: calling its class, `zero`, `copy.copy` and `replace`."""

from __future__ import annotations

import copy
from types import FunctionType

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Arguments, Context, Keywords, Value, constant, need, rule, ty
from packed._compiler.infer.calls import call_class
from packed._compiler.infer.names import lifted
from packed._compiler.ops.attributes import check_initialised, is_built_in
from packed._compiler.ops.storage import rows
from packed._compiler.ops.storage.codecs import Codec, Frozen, FrozenRecord, codec_for, field_codec
from packed._compiler.ops.storage.places import Instance, Slot, locate
from packed._compiler.ops.storage.records import info_in, is_packed_record, watch_bases
from packed._compiler.runtime.watches import ABSENT
from packed._core import Field, TypeInfo
from packed._formats.pickles.pickling import RecordPickling
from packed._markers import ZERO
from packed._records import functions
from packed._records.annotations import info_of
from packed._records.constructor import has_generated_init
from packed._records.members import init_vars, positional


def _is_guessed_number(codec: Codec, value: Value) -> bool:
    is_guess = isinstance(value.type, ty.Union) and ty.UNEXPECTED in value.type.parts
    return is_guess and codec.info.stores_number and codec.info.logical is None


def _codec_taking(info: TypeInfo, field: Field, value: Value) -> Codec:
    codec = need(field_codec(info, field))
    if _is_guessed_number(codec, value):
        need(all(each == ty.UNEXPECTED or codec.accepts(each) for each in value.type.members))
    else:
        need(codec.takes(value.type))
    return codec


def _converted(c: Context, info: TypeInfo, field: Field, codec: Codec, value: Value) -> Value:
    """After a wrong guess the core converts just that number, so the record keeps its fast form."""

    def convert(member: Value) -> Value:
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


def _bound(c: Context, info: TypeInfo, values: Arguments, keywords: Keywords) -> dict[Field, Value]:
    """What a generated constructor stores, in the order in which it converts them."""
    names, fields = positional(info), {field.name: field for field in info.fields}
    given = dict(zip(names, values, strict=False))
    need(len(values) <= len(names) and keywords.keys() <= fields.keys() - given.keys())
    given |= keywords
    need(not info.is_union and info.factories.keys() <= given.keys())
    for name, default in info.defaults.items():
        if name not in given and default is not ZERO:
            given[name] = lifted(c, default)
    return {fields[name]: value for name, value in given.items()}


def _under_construction(
    c: Context, record: Value, initialise: object, arguments: Arguments, keywords: Keywords
) -> None:
    made = record.type_as(Instance)
    has_finals = made.info.frozen or any(field.final for field in made.info.fields)
    new = record.retyped(Instance(made.classes, is_new=has_finals))

    def mark(state: str) -> None:
        c.store(ir.word(ir.from_runtime(state)), record.atom, made.body_offset, ir.FIXED)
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
        return rows.blank_record(c, info.cls)
    return Value(Instance((info.cls,)), c.routine("linked_record", info.cls))


def _generated(c: Context, info: TypeInfo, arguments: Arguments, keywords: Keywords) -> Value:
    after = c.class_attribute(info.cls, "__post_init__")
    need((after is ABSENT or isinstance(after, FunctionType)) and not init_vars(info))
    given = _bound(c, info, arguments, keywords)
    codecs = {field: _codec_taking(info, field, given[field]) for field in given}
    converted = {field: _converted(c, info, field, codecs[field], given[field]) for field in given}
    is_whole = len(given) == len(info.fields) and not (info.holds_refs or info.holds_lists)
    if is_whole and after is ABSENT and isinstance(codec_for(Slot(info)), FrozenRecord):
        return Frozen.of([converted[field] for field in info.fields], info)
    record = _blank(c, info)
    at = locate(c, record)
    for field, codec in codecs.items():
        codec.put(c, at.field(field), converted[field])
    if after is not ABSENT:
        _under_construction(c, record, after, [], {})
    c.do("keep", record.atom)
    return record


def can_construct(c: Context, info: TypeInfo) -> bool:
    """Whether calling the record class does what the core does to fill a row."""
    if info.kind != "record" or info.ordinary:
        return False
    is_usual = c.class_attribute(info.cls, "__new__") is vars(_core.Record)["__new__"]
    return is_usual and is_built_in(c, type(info.cls), "__call__")


@rule(call_class)
def construct(c: Context, cls: type, arguments: Arguments, keywords: Keywords) -> Value:
    info = need(_core.class_info(cls))
    need(not getattr(cls, "__abstractmethods__", None) and can_construct(c, info))
    watch_bases(c, cls, "__init__")
    if has_generated_init(cls):
        return _generated(c, info, arguments, keywords)
    initialise = cls.__init__  # type: ignore[misc]
    need(isinstance(initialise, FunctionType))
    if info.defaults or info.factories:
        record = Value(Instance((cls,)), c.routine("begin_record", cls))
    else:
        record = _blank(c, info)
    _under_construction(c, record, initialise, arguments, keywords)
    return record


def from_row(c: Context, info: TypeInfo, row: Value) -> Value | None:
    """The record that a tuple stands for, if every field takes its value as it is."""
    if not (isinstance(row.type, ty.Tuple) and can_construct(c, info)):
        return None
    is_whole = len(row.parts) == len(info.fields) == len(positional(info))
    if not (is_whole and has_generated_init(info.cls)) or init_vars(info) or info.holds_refs:
        return None
    codecs = (field_codec(info, field) for field in info.fields)
    if all(codec and codec.takes(each.type) for codec, each in zip(codecs, row.parts, strict=True)):
        return c.apply(info.cls, *row.parts)
    return None


@rule(functions.zero, ty.Known)
def zero(c: Context, annotation: Value) -> Value | None:
    try:
        info = info_of(annotation.known)
    except TypeError:
        return None
    if info.kind == "record" and not info.frozen and not info.ordinary:
        return rows.blank_record(c, info.cls)
    need(not info.has_views)
    return need(codec_for(Slot(info))).load(c, rows.zeroed_slot(c, info))


@rule(copy.copy, is_packed_record)
def shallow_copy(c: Context, record: Value) -> Value:
    need(c.class_attribute(info_in(record).cls, "__copy__") is RecordPickling.__copy__)
    need(isinstance(record.type, Frozen) or rows.is_copyable(record.type))
    return rows.copied(c, Value(record.type, *record.atoms))


@rule(_core.replace, is_packed_record, keywords=True)
def replace(c: Context, record: Value, /, **changes: Value) -> Value:
    info = info_in(record)
    watch_bases(c, info.cls, "__init__")
    names = [field.name for field in info.fields]
    is_plain = not (info.is_union or info.holds_lists or info.holds_locks or init_vars(info))
    is_plain &= has_generated_init(info.cls) and is_built_in(c, info.cls, "__getattribute__")
    if not is_plain or changes.keys() - set(names):
        made = c.interpret(_core.replace, record, **changes)
        return c.guess(made.atom, Instance((info.cls,)))
    kept = {name: c.apply(getattr, record, name) for name in names if name not in changes}
    return c.call(constant(info.cls), [], changes | kept)
