"""The generated `==`, order and hash of records."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

from packed import _core
from packed._compiler.infer.builder import from_runtime, word
from packed._compiler.infer.context import Context, constant
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import Type, Value, members_of
from packed._compiler.infer.values.scalars import F32_FIELD, FLOAT, I64, Float, boolean
from packed._compiler.ir.nodes import Atom, Block
from packed._compiler.ops.attributes import classes_of, is_built_in
from packed._compiler.ops.logical.counts import Aware, in_utc
from packed._compiler.ops.numbers.floats import as_float
from packed._compiler.ops.numbers.integers import COMPARISONS, as_int
from packed._compiler.ops.storage.codecs import Frozen, codec_for
from packed._compiler.ops.storage.functions import record_info
from packed._compiler.ops.storage.places import Slot, Stored, info_of
from packed._compiler.ops.tuples import is_equal
from packed._core import Field, TypeInfo
from packed._records.comparing import compares_by_identity, compares_fields, has_generated_hash
from packed._records.dialects import is_named_tuple
from packed._records.members import compared_fields, ordered_fields


def _watch(c: Context, info: TypeInfo, *names: str) -> None:
    """A class's own attribute can hide a change to that of a base."""
    for base in (info.ordinary or info.cls).__mro__:
        for name in names:
            c.assumptions.class_attribute(base, name)


def _compared_as(c: Context, record: Value, field: Field) -> Value:
    """A field with a zone holds an instant, whatever its clock shows."""
    value = c.apply(getattr, record, constant(field.name))
    if field.info.kind == "ref" or not any(isinstance(t, Aware) for t in members_of(value.type)):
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
        unequal = Block()
        c.leave_unless(equal.atom, unequal, None)
        with c.within(unequal):
            is_equality = function in (operator.eq, operator.ne)
            result = boolean(function(0, 1)) if is_equality else c.apply(function, left, right)
            ends.append((c.block, result))
    return c.merge([*ends, (c.block, boolean(function(0, 0)))])


def _goes_by_identity(c: Context, record: Value) -> bool:
    """Whether each class that the record may have compares by identity."""
    if not isinstance(record.type, Stored) or record.type.info.kind != "record":
        return False
    infos = [info_of(cls) for cls in classes_of(record.type)]
    for info in infos:
        _watch(c, info, "__eq__", "__ne__")
    return all(
        compares_by_identity(info) and (info.ordinary or info.cls).__ne__ is object.__ne__
        for info in infos
    )


def _compare(function: Callable[[int, int], bool], c: Context, *pair: Value) -> Value | None:
    info, name = record_info(pair[0]), f"__{COMPARISONS[function]}__"  # type: ignore[index]
    if function in (operator.eq, operator.ne) and all(_goes_by_identity(c, it) for it in pair):
        same = c.apply(operator.truth, c.apply(_core.same, *pair))
        return same if function is operator.eq else boolean(c.negated(same.atom))
    if info is None or pair[0].type.cls is not pair[1].type.cls:
        return None
    cls, is_equality = info.ordinary or info.cls, function in (operator.eq, operator.ne)
    _watch(c, info, name, "__eq__")
    if (
        (is_equality and compares_by_identity(info))
        or info.is_union
        or not (compares_fields(info, name) and is_built_in(c, cls, "__getattribute__"))
    ):
        return None
    fields = [*(compared_fields if is_equality or is_named_tuple(cls) else ordered_fields)(info)]
    if any(field.info.element or not codec_for(Slot.of(info, field)) for field in fields):
        return None
    return _by_fields(function, c, [*pair], fields)


def _with_stranger(function: object, c: Context, *pair: Value) -> Value | None:
    """`==` between a record that has no `__eq__` of its own and None, a number or a string."""
    record, other = pair if isinstance(pair[0].type, Stored) else pair[::-1]
    assert isinstance(record.type, Stored)
    if record.type.info.kind != "record" or other.type.cls not in (
        type(None),
        bool,
        int,
        float,
        str,
    ):
        return None
    infos = [info_of(cls) for cls in classes_of(record.type)]
    for info in infos:
        _watch(c, info, "__eq__", "__ne__")
    is_generated = _goes_by_identity(c, record) or all(
        not info.ordinary and compares_fields(info, "__ne__") for info in infos
    )
    return boolean(function is operator.ne) if is_generated else None


for _equality in (operator.eq, operator.ne):
    rule(_equality, Stored, Type)(partial(_with_stranger, _equality))
    rule(_equality, Type, Stored)(partial(_with_stranger, _equality))
for _comparison in COMPARISONS:
    rule(_comparison, Stored | Frozen, Stored | Frozen)(partial(_compare, _comparison))


def _mixed_fields(c: Context, info: TypeInfo) -> list[tuple[Field, ...]] | None:
    """The path to each field that the hash mixes in, if all of those are plain numbers."""
    _watch(c, info, "__eq__")
    is_plain = not info.is_union and is_built_in(c, info.cls, "__getattribute__")
    if not (is_plain and compares_fields(info, "__eq__")):
        return None
    paths: list[tuple[Field, ...]] = []
    for field in compared_fields(info):
        is_number = field.info.stores_number and not field.info.logical
        is_nested = field.info.kind == "record" and not field.info.ordinary
        within = _mixed_fields(c, field.info) if is_nested else None
        if not is_number and within is None:
            return None
        paths += [(field, *path) for path in within or [()] * is_number]
    return paths


def _bits_of(c: Context, number: Value, size: int) -> Atom:
    if not isinstance(number.type, Float):
        return c.resized(as_int(c, number).atom, "i64")
    real = as_float(c, number, F32_FIELD if size == 4 else FLOAT).atom
    bits = c.resized(c.emit("bitcast", f"i{8 * size}", real), "i64", signed=False)
    return c.select(c.compare("oeq", real, 0.0), word(0), bits)


@rule(hash, Stored | Frozen)
def hash_record(c: Context, record: Value) -> Value | None:
    """As csrc/python/record/record_hash.c has it."""
    info = record_info(record)
    if info is None or info.ordinary:
        return None
    _watch(c, info, "__hash__")
    paths = _mixed_fields(c, info) if has_generated_hash(info) else None
    if paths is None or codec_for(Slot(info, None)) is None:
        return None
    state: Atom = word(1)
    for path in paths:
        number = record
        for field in path:
            number = c.apply(getattr, number, constant(field.name))
        turned = c.math("fshl", state, state, word(27))
        mixed = c.binary("xor", turned, _bits_of(c, number, path[-1].info.size))
        state = c.binary("mul", mixed, from_runtime("PK_GOLDEN"))
        state = c.binary("xor", state, c.binary("lshr", state, 32))
    return Value(I64, c.select(c.compare("eq", state, -1), word(-2), state))
