"""The fields of records."""

from __future__ import annotations

import operator
from collections.abc import Hashable

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, rule, ty
from packed._compiler.ops.arrays.strided import Strided
from packed._compiler.ops.attributes import Super, by_class, from_class, is_built_in
from packed._compiler.ops.collections import Collection
from packed._compiler.ops.storage import places
from packed._compiler.ops.storage.blobs import blocks_in, free_blocks
from packed._compiler.ops.storage.codecs import Codec, Frozen, field_codec
from packed._compiler.ops.storage.places import Instance, Location, Member, Stored, info_of, locate
from packed._compiler.ops.storage.resizing import guard_of
from packed._compiler.runtime.watches import ABSENT
from packed._core import Field, TypeInfo
from packed._platform import HAS_GIL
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


@rule(getattr, Instance, ty.Known, first=True)
def own_class(c: Context, record: Value, name: Value) -> Value | None:
    if name.known != "__class__":
        return None
    found = (c.assumptions.class_attribute(cls, "__class__") for cls in record.type.classes)
    is_plain = all(each is vars(_core.Record)["__class__"] for each in found)
    is_plain = is_plain and is_left_alone(c, record, "__getattribute__")
    return c.apply(type, record) if is_plain else None


@rule(getattr, Super, ty.Known, first=True)
def root_constructor(c: Context, proxy: Value, name: Value) -> Value | None:
    """`super().__init__` where it leads to `PackedObject`, which has no fields to reset."""
    assert isinstance(proxy.type, Super)
    if name.known != "__init__" or not isinstance(proxy.parts[0].type, Instance):
        return None
    for cls in proxy.parts[0].type.classes:
        later = cls.__mro__[cls.__mro__.index(proxy.type.after) + 1 :]
        if later[0] is not PackedObject or init_vars(info_of(cls)):
            return None
        if any("__init__" in vars(each) for each in later[1 : later.index(_core.Record)]):
            return None
        if c.assumptions.class_attribute(cls, "__post_init__") is not ABSENT:
            return None
    return ty.Method.of([constant(_initialise_root), proxy.parts[0]])


def _initialise_root(record: PackedObject, /, *arguments: object, **keywords: object) -> None:
    vars(PackedObject)["__init__"].__get__(record)(*arguments, **keywords)


rule(_initialise_root, Instance)(lambda c, record: Value(ty.NONE))


def field_named(info: TypeInfo, name: object) -> Field | None:
    return next((field for field in info.fields if field.name == name), None)


def is_record(given: ty.Type) -> bool:
    """Whether it is a record that is stored, or one in registers."""
    return isinstance(given, Frozen) or places.is_place_of("record", given)


def info_in(record: Value) -> TypeInfo:
    """The type information of a record, or of the first of its classes."""
    assert isinstance(record.type, Stored | Frozen)
    return record.type.info


def watch_bases(c: Context, cls: type, *names: str) -> None:
    """Watches these names in each base, since a class's own attribute can hide a change there."""
    for base in cls.__mro__:
        for name in names:
            c.assumptions.class_attribute(base, name)


def is_left_alone(c: Context, value: Value, *special: str) -> bool:
    """Whether none of the value's classes has Python code under these special names."""
    return all(is_built_in(c, cls, name) for cls in value.type.classes for name in special)


def _meaning(c: Context, cls: type, name: str) -> Hashable:
    """Classes with equal results can share the code for an attribute."""
    info = info_of(cls)
    field = field_named(info, name)
    if field is None:
        return id(c.assumptions.class_attribute(cls, name))
    declaring = next(
        k for k in reversed(cls.__mro__) if (i := _core.class_info(k)) and field_named(i, name)
    )
    return field, info.frozen, info.is_union, declaring


@rule(getattr, is_record, ty.Known)
def read_attribute(c: Context, record: Value, given: Value) -> Value | None:
    name = given.known
    if not (isinstance(name, str) and is_left_alone(c, record, "__getattribute__")):
        return None

    def read(narrowed: Value) -> Value:
        info = info_in(narrowed)
        if (field := field_named(info, name)) is None:
            return from_class(c, narrowed, name)
        if isinstance(narrowed.type, Frozen):
            return narrowed.parts[info.fields.index(field)]
        if (codec := field_codec(info, field)) is None:
            return c.interpret(getattr, narrowed, given)
        place = Member.of([narrowed], field.info, field) if field.info.has_views else None
        return codec.load(c, locate(c, narrowed).field(field), place)

    if isinstance(record.type, Frozen):
        return read(record)
    return by_class(c, record, lambda cls: _meaning(c, cls, name), read)


def can_write(function: object, codec: Codec, value: Value) -> bool:
    """Whether a store has a fast form. `=` refuses to copy what Python would share."""
    info = codec.info
    if function in (setattr, operator.setitem):
        if any(isinstance(it, Stored) and not it.info.frozen for it in value.type.members):
            return info.kind == "ref"
        if info.reads_as_view:
            return False
    keeps_finals = info.holds_finals and not info.frozen
    return (
        codec.takes(value.type)
        and not keeps_finals
        and (HAS_GIL or not info.holds_blobs)  # freed only under the root's lock
        and (info.kind == "ref" or not (info.holds_refs or info.holds_lists))
    )


def _permit_freeing(c: Context, at: Location) -> None:
    """Another thread's call may be reading a block, if it has pinned the root."""
    root = at.holder
    assert root is not None
    while isinstance(root.type, Member):
        root = root.parts[0]
    if not (isinstance(root.type, Instance) and root.type.info.frozen):  # which has no guard
        guard = guard_of(c, root)
        is_free = c.compare("eq", c.load("i32", guard, "pk_guard.pins", ir.SHAPE), 0)
        label = ir.address_of(getattr(root.type.cls, "__name__", "the container"))
        c.when(is_free, tuple, lambda: c.routine("check_unpinned", guard, label), True)


def overwrite(c: Context, codec: Codec, at: Location, value: Value) -> Value:
    """Stores a converted value, and only then lets go of what was there."""
    old = at.load(c, "ptr") if codec.info.kind == "ref" else None
    if codec.info.holds_blobs:
        _permit_freeing(c, at)
    blocks = blocks_in(c, codec.info, at)
    codec.put(c, at, value)
    free_blocks(c, blocks)
    if old is not None:
        c.emit("adopt", "ref", old)
    return Value(ty.NONE)


def write_field(c: Context, record: Value, codec: Codec, value: Value) -> Value:
    converted = codec.converted(c, value)
    return overwrite(c, codec, places.locate_field(c, record, codec.slot), converted)


@rule(setattr, Stored, ty.Known, ty.Type)
def write_attribute(c: Context, record: Value, given: Value, value: Value) -> Value | None:
    name = given.known
    if not (is_record(record.type) and isinstance(name, str)):
        return None
    if not is_left_alone(c, record, "__setattr__"):
        return None

    def codec_in(cls: type) -> Codec | None:
        info = info_of(cls)
        field = field_named(info, name)
        is_new = isinstance(record.type, Instance) and record.type.is_new
        if field is None or ((field.final or info.frozen) and not is_new):
            return None
        codec = field_codec(info, field)
        return codec if codec and can_write(setattr, codec, value) else None

    def setter_in(cls: type) -> object:
        found = c.assumptions.class_attribute(cls, name)
        return found.fset if type(found) is property else None

    def write(narrowed: Value) -> Value:
        cls = narrowed.type.classes[0]
        if codec := codec_in(cls):
            return write_field(c, narrowed, codec, value)
        if setter := setter_in(cls):
            c.apply(setter, narrowed, value)
        elif c.assumptions.class_attribute(cls, name) is ABSENT:
            raise c.fail(setattr, c.box(narrowed), name, ir.address_of(None))
        else:
            c.interpret(setattr, narrowed, given, value)
        return Value(ty.NONE)

    if not any(codec_in(cls) or setter_in(cls) for cls in record.type.classes):
        return None
    result = by_class(c, record, lambda cls: _meaning(c, cls, name), write)
    if len({_meaning(c, cls, name) for cls in record.type.classes}) > 1:
        c.given_up = None  # another class's field may have been copied from it
    return result
