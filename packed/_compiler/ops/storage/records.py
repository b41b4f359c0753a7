"""The fields of records, and the functions that measure a record or store into one."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, integer, need, rule, ty
from packed._compiler.ops.arrays.strided import Strided
from packed._compiler.ops.attributes import Super, by_class, from_class, is_built_in
from packed._compiler.ops.collections import Collection
from packed._compiler.ops.storage import places, rows, runs
from packed._compiler.ops.storage.codecs import Codec, Frozen, codec_for, field_codec
from packed._compiler.ops.storage.places import Instance, Location, Member, Stored, info_of, locate
from packed._compiler.runtime.watches import ABSENT
from packed._core import Field, TypeInfo
from packed._platform import HAS_GIL
from packed._records import functions
from packed._records.members import init_vars
from packed._records.packed_object import PackedObject


@ty.classifier
def record_type(value: object, depth: int) -> ty.Type | None:
    if _core.class_info(type(value)) is None:
        return None
    if _core.is_view(value):
        return Instance((type(value),), may_be_view=True)
    names = [field.name for field in info_of(type(value)).fields if field.info.kind == "ref"]
    held = ((name, _core.Record.__getattribute__(value, name)) for name in names * (depth < 2))
    found = ((name, ty.type_of(each, 3)) for name, each in held)
    return Instance((type(value),), samples=tuple(p for p in found if _has_arrays(p[1])))


def _has_arrays(held: ty.Type | None) -> bool:
    """Whether it is an array or a collection of them, whose layout no annotation can give."""
    if isinstance(held, Collection):
        return any(map(_has_arrays, held.guesses))
    return isinstance(held, Strided)


def is_record(given: ty.Type) -> bool:
    """Whether it is a record that is stored, or one in registers."""
    return isinstance(given, Frozen) or places.is_place_of("record", given)


def is_one_record(given: ty.Type) -> bool:
    """Whether it is a record whose class is known."""
    return is_record(given) and given.cls is not None


def is_packed_record(given: ty.Type) -> bool:
    """Whether it is a record of a known class that is not an ordinary one."""
    return isinstance(given, Stored | Frozen) and is_one_record(given) and not given.info.ordinary


def is_mutable_record(given: ty.Type) -> bool:
    return isinstance(given, Stored) and is_one_record(given) and not given.info.frozen


def field_named(info: TypeInfo, name: object) -> Field | None:
    return next((field for field in info.fields if field.name == name), None)


def info_in(record: Value) -> TypeInfo:
    """The type information of a record, or of the first of its classes."""
    assert isinstance(record.type, Stored | Frozen)
    return record.type.info


def watch_bases(c: Context, cls: type, *names: str) -> None:
    """Watches these names in each base, since a class's own attribute can hide a change there."""
    for base in cls.__mro__:
        for name in names:
            c.class_attribute(base, name)


def is_left_alone(c: Context, value: Value, *special: str) -> bool:
    """Whether none of the value's classes has Python code under these special names."""
    return all(is_built_in(c, cls, name) for cls in value.type.classes for name in special)


def _meaning(c: Context, cls: type, name: str) -> Hashable:
    """Classes with equal results can share the code for an attribute."""
    info = info_of(cls)
    field = field_named(info, name)
    if field is None:
        return id(c.class_attribute(cls, name))
    declaring = next(
        k for k in reversed(cls.__mro__) if (i := _core.class_info(k)) and field_named(i, name)
    )
    return field, info.frozen, info.is_union, declaring


@rule(getattr, Instance, str, first=True)
def own_class(c: Context, record: Value, name: str) -> Value:
    need(name == "__class__")
    found = (c.class_attribute(cls, name) for cls in record.type.classes)
    need(all(each is vars(_core.Record)[name] for each in found))
    need(is_left_alone(c, record, "__getattribute__"))
    return c.apply(type, record)


@rule(getattr, Super, str, first=True)
def root_constructor(c: Context, proxy: Value, name: str) -> Value:
    """`super().__init__` where it leads to `PackedObject`, which has no fields to reset."""
    need(name == "__init__" and isinstance(proxy.parts[0].type, Instance))
    for cls in proxy.parts[0].type.classes:
        later = cls.__mro__[cls.__mro__.index(proxy.type_as(Super).after) + 1 :]
        need(later[0] is PackedObject and not init_vars(info_of(cls)))
        need(not any(name in vars(each) for each in later[1 : later.index(_core.Record)]))
        need(c.class_attribute(cls, "__post_init__") is ABSENT)
    return ty.Method.of([constant(_initialise_root), proxy.parts[0]])


def _initialise_root(record: PackedObject, /, *arguments: object, **keywords: object) -> None:
    vars(PackedObject)["__init__"].__get__(record)(*arguments, **keywords)


rule(_initialise_root, Instance)(lambda c, record: Value(ty.NONE))


@rule(getattr, is_record, str)
def read_attribute(c: Context, record: Value, name: str) -> Value:
    need(is_left_alone(c, record, "__getattribute__"))

    def read(narrowed: Value) -> Value:
        info = info_in(narrowed)
        if (field := field_named(info, name)) is None:
            return from_class(c, narrowed, name)
        if isinstance(narrowed.type, Frozen):
            part = narrowed.parts[info.fields.index(field)]
            return part if info.ordinary else c.afresh(part)
        if (codec := field_codec(info, field)) is None:
            return c.interpret(getattr, narrowed, name)
        place = Member.of([narrowed], field.info, field) if field.info.has_views else None
        return codec.load(c, locate(c, narrowed).field(field), place)

    if isinstance(record.type, Frozen):
        return read(record)
    return by_class(c, record, lambda cls: _meaning(c, cls, name), read)


def settable_codec(info: TypeInfo, name: str, is_new: bool = False) -> Codec | None:
    """That of a field which may be changed, as any may in a record under construction."""
    field = field_named(info, name)
    if field is None or ((field.final or info.frozen) and not is_new):
        return None
    return field_codec(info, field)


def writer(function: object, codec: Codec | None, value: Value) -> Codec | None:
    """The codec, if a store has a fast form. `=` refuses to copy what Python would share."""
    if codec is None:
        return None
    info = codec.info
    if function in (setattr, operator.setitem):
        if any(isinstance(it, Stored) and not it.info.frozen for it in value.type.members):
            return codec if info.kind == "ref" else None
        if info.reads_as_view:
            return None
    keeps_finals = info.holds_finals and not info.frozen
    needs_lock = info.holds_blobs and not HAS_GIL  # freed only under the root's lock
    owns_more = info.kind != "ref" and (info.holds_refs or info.holds_lists)
    return None if keeps_finals or needs_lock or owns_more or not codec.takes(value.type) else codec


def _record_writer(
    function: object, record: Value, codec: Codec | None, value: Value
) -> Codec | None:
    """Only the core knows whether a view has padding between its fields, which a store zeroes."""
    info = codec.info if codec and not codec.info.holds_pointers else None
    has_gaps = info and sum(size for _, size in info.columns) < info.size
    if has_gaps and any(isinstance(it, Instance) and it.may_be_view for it in record.type.walk()):
        return None
    return writer(function, codec, value)


def _permit_freeing(c: Context, at: Location) -> None:
    """Another thread's call may be reading a block, if it has pinned the root."""
    root = at.holder
    assert root is not None
    while isinstance(root.type, Member):
        root = root.parts[0]
    if not (isinstance(root.type, Instance) and root.type.info.frozen):  # which has no guard
        guard, label = runs.guard_of(c, root), getattr(root.type.cls, "__name__", "the container")
        is_free = c.compare("eq", c.load("i32", guard, "pk_guard.pins", ir.SHAPE), 0)
        c.when(is_free, tuple, lambda: c.routine("check_unpinned", guard, label), True)


def overwrite(c: Context, codec: Codec, at: Location, value: Value) -> Value:
    """Stores a converted value, and only then lets go of what was there."""
    old = at.load(c, "ptr") if codec.info.kind == "ref" else None
    if codec.info.holds_blobs:
        _permit_freeing(c, at)
    blocks = rows.blocks_in(c, codec.info, at)
    rows.zero_padding(c, at, codec.info)
    codec.put(c, at, value)
    rows.free_blocks(c, blocks)
    if old is not None:
        c.emit("adopt", "ref", old)
    return Value(ty.NONE)


def _write_field(c: Context, record: Value, codec: Codec, value: Value) -> Value:
    """A container that is read-only refuses the store in the field's name."""
    assert codec.slot.field is not None
    converted, root = codec.converted(c, value), record
    while isinstance(root.type, Member | places.Payload | runs.Element | runs.Window):
        root = root.parts[0]
    if isinstance(root.type, runs.Root):
        runs.check_access(c, root, True, codec.slot.label)
    return overwrite(c, codec, locate(c, record, writing=True).field(codec.slot.field), converted)


@rule(setattr, Stored, str, ty.Type)
def write_attribute(c: Context, record: Value, name: str, value: Value) -> Value:
    need(is_record(record.type) and is_left_alone(c, record, "__setattr__"))
    is_new = isinstance(record.type, Instance) and record.type.is_new

    def codec_in(cls: type) -> Codec | None:
        return _record_writer(setattr, record, settable_codec(info_of(cls), name, is_new), value)

    def setter_in(cls: type) -> object:
        found = c.class_attribute(cls, name)
        return found.fset if type(found) is property else None

    def write(narrowed: Value) -> Value:
        cls = narrowed.type.classes[0]
        if codec := codec_in(cls):
            return _write_field(c, narrowed, codec, value)
        if setter := setter_in(cls):
            c.apply(setter, narrowed, value)
        elif c.class_attribute(cls, name) is ABSENT:
            raise c.fail(setattr, c.box(narrowed), name, ir.address_of(None))
        else:
            c.interpret(setattr, narrowed, name, value)
        return Value(ty.NONE)

    need(any(codec_in(cls) or setter_in(cls) for cls in record.type.classes))
    result = by_class(c, record, lambda cls: _meaning(c, cls, name), write)
    if len({_meaning(c, cls, name) for cls in record.type.classes}) > 1:
        c.given_up = None  # another class's field may have been copied from it
    return result


@rule(functions.store, is_mutable_record, str, ty.Type)
def store(c: Context, record: Value, path: str, value: Value) -> Value:
    name, dot, rest = path.partition(".")
    if dot:
        return c.apply(functions.store, c.apply(getattr, record, name), rest, value)
    codec = need(
        _record_writer(functions.store, record, settable_codec(info_in(record), name), value)
    )
    return _write_field(c, record, codec, value)


@rule(_core.Record.copy_from, is_mutable_record, ty.Type)
def copy_from(c: Context, record: Value, value: Value) -> Value:
    whole = codec_for(places.Slot(info_in(record)))
    codec = need(_record_writer(_core.Record.copy_from, record, whole, value))
    converted = codec.converted(c, value)
    return overwrite(c, codec, locate(c, record, writing=True), converted)


@rule.for_each((functions.sizeof, functions.alignof), ty.Type)
@rule.for_each((functions.offsetof,), ty.Type, ty.Known)
def measure(function: Callable[..., int], c: Context, subject: Value, *path: Value) -> Value | None:
    need(isinstance(subject.type, ty.Known) or is_one_record(subject.type))
    measured = subject.known if isinstance(subject.type, ty.Known) else info_in(subject).cls
    try:
        return integer(function(measured, *(it.known for it in path)))
    except Exception:  # which the call raises, if it is ever made
        return None
