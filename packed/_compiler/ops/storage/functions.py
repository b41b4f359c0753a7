"""The functions on one record: `sizeof`, `zero`, `copy.copy`, `replace`, `store` and `same`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial

from packed import _core
from packed._compiler.infer.builder import address_of
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import Known, Type, Value
from packed._compiler.infer.values.scalars import BOOL, boolean, integer
from packed._compiler.ops.attributes import is_built_in
from packed._compiler.ops.storage.codecs import BLANK_RECORD, Frozen, codec_for
from packed._compiler.ops.storage.places import (
    Instance,
    Location,
    Slot,
    Stored,
    locate,
    locate_field,
)
from packed._compiler.ops.storage.records import can_overwrite, field_named, overwrite
from packed._compiler.ops.storage.rows import copied, is_copyable, zeroed_slot
from packed._compiler.runtime import failures
from packed._core import TypeInfo
from packed._formats.pickles.pickling import RecordPickling
from packed._records import functions
from packed._records.constructor import has_generated_init
from packed._records.members import init_vars
from packed._schema.annotations import info_of


def record_info(value: Value) -> TypeInfo | None:
    """None unless the value is a record of one class."""
    held = value.type
    is_one = isinstance(held, Stored | Frozen) and held.cls is not None
    return held.info if is_one and held.info.kind == "record" else None  # type: ignore[attr-defined]


def _measure(
    function: Callable[..., int], c: Context, subject: Value, *path: Value
) -> Value | None:
    info = record_info(subject)
    if info is None and not isinstance(subject.type, Known):
        return None
    try:
        return integer(function(info.cls if info else known(subject), *map(known, path)))
    except Exception:  # which the call raises, if it is ever made
        return None


rule(functions.sizeof, Type)(partial(_measure, functions.sizeof))
rule(functions.alignof, Type)(partial(_measure, functions.alignof))
rule(functions.offsetof, Type, Known)(partial(_measure, functions.offsetof))


@rule(functions.zero, Known)
def zero(c: Context, annotation: Value) -> Value | None:
    try:
        info = info_of(known(annotation))
    except TypeError:
        return None
    if info.kind == "record" and not info.frozen and not info.ordinary:
        return Value(Instance((info.cls,)), c.routine(BLANK_RECORD, address_of(info.cls)))
    codec = None if info.has_views else codec_for(Slot(info, None))
    return codec.load(c, Location.at(c, zeroed_slot(c, info)), None) if codec else None


@rule(copy.copy, Stored | Frozen)
def shallow_copy(c: Context, record: Value) -> Value | None:
    info = record_info(record)
    if info is None or info.ordinary:
        return None
    if c.assumptions.class_attribute(info.cls, "__copy__") is not RecordPickling.__copy__:
        return None
    if isinstance(record.type, Frozen):
        return Value(record.type, *record.atoms)
    return copied(c, record) if is_copyable(record.type) else None


@rule(_core.replace, Stored | Frozen, keywords=True)
def replace(c: Context, record: Value, /, **changes: Value) -> Value | None:
    info = record_info(record)
    if info is None or info.ordinary:
        return None
    for base in info.cls.__mro__:
        c.assumptions.class_attribute(base, "__init__")
    names = [field.name for field in info.fields]
    is_plain = not (info.is_union or info.holds_lists or info.holds_locks or init_vars(info))
    is_plain &= has_generated_init(info.cls) and is_built_in(c, info.cls, "__getattribute__")
    if not is_plain or changes.keys() - set(names):
        made = c.through_python(constant(_core.replace), [record], changes)
        return c.guess(made.atom, Instance((info.cls,)))
    kept = {name: c.apply(getattr, record, constant(name)) for name in names if name not in changes}
    return c.call(constant(info.cls), [], changes | kept)


@rule(functions.store, Stored, Known, Type)
def store(c: Context, record: Value, path: Value, value: Value) -> Value | None:
    info, text = record_info(record), known(path)
    if info is None or info.frozen or not isinstance(text, str):
        return None
    name, dot, rest = text.partition(".")
    if dot:
        inner = c.apply(getattr, record, constant(name))
        return c.apply(functions.store, inner, constant(rest), value)
    field = field_named(info, name)
    codec = field and codec_for(Slot.of(info, field))
    if field is None or field.final or codec is None or not can_overwrite(codec, value):
        return None
    converted = codec.converted(c, value)
    return overwrite(c, codec, locate_field(c, record, field), converted)


@rule(_core.Record.copy_from, Stored, Type)
def copy_from(c: Context, record: Value, value: Value) -> Value | None:
    info = record_info(record)
    codec = codec_for(Slot(info, None)) if info and not info.frozen else None
    if codec is None or not can_overwrite(codec, value):
        return None
    converted = codec.converted(c, value)
    return overwrite(c, codec, locate(c, record, writing=True), converted)


@rule(_core.same, Stored, Stored)
def same(c: Context, first: Value, second: Value) -> Value:
    pair = first, second
    if all(isinstance(each.type, Instance) and not each.type.may_be_view for each in pair):
        return boolean(c.compare("eq", first.atom, second.atom))
    info = record_info(first)
    if info is None or info is not record_info(second) or not any(s for _, s in info.columns):
        return c.expect(c.invoke(_core.same, *pair), BOOL, failures.changed_type)
    parts = (next(at for at, size in locate(c, each).columns(info) if size) for each in pair)
    return boolean(c.compare("eq", *(part.address() for part in parts)))
