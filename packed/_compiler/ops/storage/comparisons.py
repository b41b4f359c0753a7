"""The identity of records, and their generated `==`, order and hash."""

from __future__ import annotations

import operator
from collections.abc import Callable

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, need, rule, ty
from packed._compiler.ops.attributes import is_built_in
from packed._compiler.ops.numbers.integers import COMPARISONS
from packed._compiler.ops.storage.codecs import codec_for, field_codec
from packed._compiler.ops.storage.places import Instance, Slot, Stored, info_of, is_place_of, locate
from packed._compiler.ops.storage.records import (
    info_in,
    is_one_record,
    is_packed_record,
    is_record,
    watch_bases,
)
from packed._compiler.ops.tuples import is_equal
from packed._core import Field, TypeInfo
from packed._records.comparing import compares_by_identity, compares_fields, has_generated_hash
from packed._records.dialects import is_named_tuple
from packed._records.members import compared_fields, ordered_fields

_EQUALITIES = (operator.eq, operator.ne)
_STRANGERS = (type(None), bool, int, float, str)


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


def _compared_as(c: Context, record: Value, field: Field) -> Value:
    """A field with a zone holds an instant, whatever its clock shows."""
    from packed._compiler.ops.logical.ticks import Aware, in_utc  # which waits to be needed

    value = c.apply(getattr, record, field.name)
    if field.info.kind == "ref" or not any(isinstance(t, Aware) for t in value.type.members):
        return value
    return c.split(value, lambda each: in_utc(c, each) if isinstance(each.type, Aware) else each)


def _by_fields(
    function: Callable[[int, int], bool], c: Context, pair: list[Value], fields: list[Field]
) -> Value:
    """As tuples compare: the first fields that are unequal decide."""
    ends = []
    for field in fields:
        left, right = (_compared_as(c, record, field) for record in pair)
        if field.info.kind == "ref":
            equal = is_equal(c, left, right)
        else:
            equal = c.apply(operator.truth, c.apply(operator.eq, left, right))
        unequal = ir.Block()
        c.leave_unless(equal.atom, unequal, None)
        with c.within(unequal):
            is_equality = function in _EQUALITIES
            result = boolean(function(0, 1)) if is_equality else c.apply(function, left, right)
            ends.append((c.block, result))
    return c.merge([*ends, (c.block, boolean(function(0, 0)))])


def _infos_of(c: Context, record: Value) -> list[TypeInfo]:
    """Those of the classes that a stored record may have, whose equality is then watched."""
    infos = [info_of(cls) for cls in record.type.classes]
    for info in infos:
        watch_bases(c, info.ordinary or info.cls, "__eq__", "__ne__")
    return infos


def _goes_by_identity(c: Context, record: Value) -> bool:
    """Whether each class that the record may have compares by identity."""
    return is_place_of("record", record.type) and all(
        compares_by_identity(info) and (info.ordinary or info.cls).__ne__ is object.__ne__
        for info in _infos_of(c, record)
    )


@rule.for_each(COMPARISONS, is_record, is_record)
def compare(function: Callable[[int, int], bool], c: Context, *pair: Value) -> Value:
    info, name, is_equality = info_in(pair[0]), f"__{function.__name__}__", function in _EQUALITIES
    if is_equality and all(_goes_by_identity(c, each) for each in pair):
        is_same = c.apply(operator.truth, c.apply(_core.same, *pair))
        return is_same if function is operator.eq else boolean(c.negated(is_same.atom))
    need(pair[0].type.cls is not None and pair[0].type.cls is pair[1].type.cls)
    cls = info.ordinary or info.cls
    watch_bases(c, cls, name, "__eq__")
    need(compares_fields(info, name) and is_built_in(c, cls, "__getattribute__"))
    need(not (info.is_union or (is_equality and compares_by_identity(info))))
    fields = [*(compared_fields if is_equality or is_named_tuple(cls) else ordered_fields)(info)]
    need(all(not field.info.element and field_codec(info, field) for field in fields))
    return _by_fields(function, c, [*pair], fields)


@rule.for_each(_EQUALITIES, is_record, ty.Type, either_order=True)
def with_stranger(function: object, c: Context, *pair: Value) -> Value:
    """`==` between a record that has no `__eq__` of its own and None, a number or a string."""
    record, other = pair if is_record(pair[0].type) else pair[::-1]
    need(other.type.cls in _STRANGERS and is_place_of("record", record.type))
    if not _goes_by_identity(c, record):
        need(all(not it.ordinary and compares_fields(it, "__ne__") for it in _infos_of(c, record)))
    return boolean(function is operator.ne)


def _mixed_fields(c: Context, info: TypeInfo) -> list[tuple[Field, ...]]:
    """The path to each field that the hash mixes in. It declines unless all are plain numbers."""
    watch_bases(c, info.cls, "__eq__")
    need(not info.is_union and is_built_in(c, info.cls, "__getattribute__"))
    need(compares_fields(info, "__eq__"))
    paths: list[tuple[Field, ...]] = []
    for field in compared_fields(info):
        if field.info.stores_number and not field.info.logical:
            paths.append((field,))
        else:
            need(field.info.kind == "record" and not field.info.ordinary)
            paths += [(field, *path) for path in _mixed_fields(c, field.info)]
    return paths


def _bits_of(c: Context, number: Value, size: int) -> ir.Atom:
    if not isinstance(number.type, ty.Float):
        return c.resized(c.as_int(number).atom, "i64")
    real = c.as_float(number, ty.F32_FIELD if size == 4 else ty.FLOAT).atom
    bits = c.resized(c.emit("bitcast", f"i{8 * size}", real), "i64", signed=False)
    return c.select(c.compare("oeq", real, 0.0), 0, bits)


@rule(hash, is_packed_record)
def hash_record(c: Context, record: Value) -> Value:
    """As csrc/python/record/record_hash.c has it."""
    info = info_in(record)
    watch_bases(c, info.cls, "__hash__")
    need(has_generated_hash(info) and codec_for(Slot(info)))
    state: ir.Atom = ir.word(1)
    for path in _mixed_fields(c, info):
        number = record
        for field in path:
            number = c.apply(getattr, number, field.name)
        turned = c.math("fshl", state, state, 27)
        mixed = c.binary("xor", turned, _bits_of(c, number, path[-1].info.size))
        state = c.binary("mul", mixed, ir.from_runtime("PK_GOLDEN"))
        state = c.binary("xor", state, c.binary("lshr", state, 32))
    return Value(ty.I64, c.select(c.compare("eq", state, -1), -2, state))
