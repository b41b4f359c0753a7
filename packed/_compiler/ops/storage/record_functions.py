"""The functions on one record: `sizeof`, `zero`, `copy.copy`, `replace`, `store` and `same`."""

from __future__ import annotations

import copy
from collections.abc import Callable

from packed import _core
from packed._compiler.infer import Context, Value, boolean, constant, integer, rule, ty
from packed._compiler.ops.attributes import is_built_in
from packed._compiler.ops.storage import records
from packed._compiler.ops.storage.codecs import Frozen, codec_for, field_codec
from packed._compiler.ops.storage.places import Instance, Slot, Stored, locate
from packed._compiler.ops.storage.records import can_write, info_in
from packed._compiler.ops.storage.rows import blank_record, copied, is_copyable, zeroed_slot
from packed._formats.pickles.pickling import RecordPickling
from packed._records import functions
from packed._records.annotations import info_of
from packed._records.constructor import has_generated_init
from packed._records.members import init_vars


def is_one_record(given: ty.Type) -> bool:
    """Whether it is a record whose class is known."""
    return records.is_record(given) and given.cls is not None


def is_packed_record(given: ty.Type) -> bool:
    """Whether it is a record of a known class that is not an ordinary one."""
    return isinstance(given, Stored | Frozen) and is_one_record(given) and not given.info.ordinary


def _is_mutable_record(given: ty.Type) -> bool:
    return isinstance(given, Stored) and is_one_record(given) and not given.info.frozen


@rule.for_each((functions.sizeof, functions.alignof), ty.Type)
@rule.for_each((functions.offsetof,), ty.Type, ty.Known)
def measure(function: Callable[..., int], c: Context, subject: Value, *path: Value) -> Value | None:
    if not (isinstance(subject.type, ty.Known) or is_one_record(subject.type)):
        return None
    measured = subject.known if isinstance(subject.type, ty.Known) else info_in(subject).cls
    try:
        return integer(function(measured, *(it.known for it in path)))
    except Exception:  # which the call raises, if it is ever made
        return None


@rule(functions.zero, ty.Known)
def zero(c: Context, annotation: Value) -> Value | None:
    try:
        info = info_of(annotation.known)
    except TypeError:
        return None
    if info.kind == "record" and not info.frozen and not info.ordinary:
        return blank_record(c, info.cls)
    codec = None if info.has_views else codec_for(Slot(info))
    return codec.load(c, zeroed_slot(c, info)) if codec else None


@rule(copy.copy, is_packed_record)
def shallow_copy(c: Context, record: Value) -> Value | None:
    method = c.assumptions.class_attribute(info_in(record).cls, "__copy__")
    if method is not RecordPickling.__copy__:
        return None
    if isinstance(record.type, Frozen):
        return Value(record.type, *record.atoms)
    return copied(c, record) if is_copyable(record.type) else None


@rule(_core.replace, is_packed_record, keywords=True)
def replace(c: Context, record: Value, /, **changes: Value) -> Value:
    info = info_in(record)
    records.watch_bases(c, info.cls, "__init__")
    names = [field.name for field in info.fields]
    is_plain = not (info.is_union or info.holds_lists or info.holds_locks or init_vars(info))
    is_plain &= has_generated_init(info.cls) and is_built_in(c, info.cls, "__getattribute__")
    if not is_plain or changes.keys() - set(names):
        made = c.interpret(_core.replace, record, **changes)
        return c.guess(made.atom, Instance((info.cls,)))
    kept = {name: c.apply(getattr, record, name) for name in names if name not in changes}
    return c.call(constant(info.cls), [], changes | kept)


@rule(functions.store, _is_mutable_record, ty.Known, ty.Type)
def store(c: Context, record: Value, path: Value, value: Value) -> Value | None:
    if not isinstance(text := path.known, str):
        return None
    name, dot, rest = text.partition(".")
    if dot:
        inner = c.apply(getattr, record, name)
        return c.apply(functions.store, inner, constant(rest), value)
    field = records.field_named(info_in(record), name)
    codec = field_codec(info_in(record), field) if field and not field.final else None
    if codec is None or not can_write(functions.store, codec, value):
        return None
    return records.write_field(c, record, codec, value)


@rule(_core.Record.copy_from, _is_mutable_record, ty.Type)
def copy_from(c: Context, record: Value, value: Value) -> Value | None:
    codec = codec_for(Slot(info_in(record)))
    if codec is None or not can_write(_core.Record.copy_from, codec, value):
        return None
    converted = codec.converted(c, value)
    return records.overwrite(c, codec, locate(c, record, writing=True), converted)


@rule(_core.same, Stored, Stored)
def same(c: Context, *pair: Value) -> Value:
    if all(isinstance(each.type, Instance) and not each.type.may_be_view for each in pair):
        return boolean(c.compare("eq", *(each.atom for each in pair)))
    info = info_in(pair[0])
    are_alike = all(is_one_record(each.type) and info_in(each) is info for each in pair)
    if not (are_alike and any(size for _, size in info.columns)):
        return c.invoke_as(ty.BOOL, _core.same, *pair)
    parts = (next(at for at, size in locate(c, each).columns(info) if size) for each in pair)
    return boolean(c.compare("eq", *(part.address() for part in parts)))
