"""Indexing, slicing and copying containers."""

from typing import Any

from numba.core import cgutils, types

from packed._core import AssignmentError
from packed._jit.codegen.emit import WORD, Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.numba_compat import slicing
from packed._jit.ops.writes import (
    assign,
    copied,
    for_each,
    given_out,
    is_record,
    new_store,
    overwrite,
    replace,
    staged,
)
from packed._jit.types.base import each_case
from packed._jit.types.leaves import Slot
from packed._jit.types.lifetimes import anchors
from packed._jit.types.tables import Table
from packed._jit.types.views import ARRAY, Sequence, Slice, position_of, read
from packed._jit.types.wholes import is_whole, whole
from packed._records.instances import instance_form
from packed._types.registry import Family


def whole_number(code: Code, value: Value) -> Any:
    """An index or size as an int64. An unsigned one that is too large stays too large."""

    def convert(case: Value) -> Value:
        if not is_whole(case.type):
            hint = ": write int(...)" if isinstance(case.type, types.Float) else ""
            raise Missing(TypeError, f"an index or size must be an integer, not {case.type}{hint}")
        number = whole(code, case)
        if not number.is_large:
            return Value(types.int64, number.bits)
        is_over = code.builder.xor(code.compare(number.bits, "<", 0), number.negative)
        return Value(types.int64, code.builder.select(is_over, WORD((1 << 63) - 1), number.bits))

    return each_case(code, value, convert).ll


def checked_index(code: Code, this: Value, index: Value, length: Any) -> Any:
    builder = code.builder
    if index.type == types.uint64:
        at = index.ll
    else:
        at = whole_number(code, index)
        at = builder.select(code.compare(at, "<", 0), builder.add(at, length), at)
    inside = builder.icmp_unsigned("<", at, length)
    code.require(inside, IndexError, f"index is out of range for {this.type}")
    return at


def element(code: Code, this: Value, index: Value) -> Value:
    if isinstance(types.unliteral(index.type), types.UnicodeType):
        raise Refusal("a column cannot be taken in compiled code: loop, or pass it as an argument")
    length, epoch = this.type.measure(code, this)
    position: Value = this.type.element(code, this, checked_index(code, this, index, length), epoch)
    return position


def cut(code: Code, this: Value, start: Any, step: Any, count: Any, is_stepped: bool) -> Value:
    _, epoch = this.type.measure(code, this)
    step = code.builder.select(code.compare(count, ">", 1), step, WORD(1))
    if isinstance(this.type, Slice):
        start = code.add(code.get(this, "start"), code.multiply(start, this.type.step(code, this)))
        step = code.multiply(step, this.type.step(code, this))
        is_stepped |= this.type.is_stepped
        this = code.part(this, "parent")
    kind = Slice(this.type.item_key, is_stepped, this.type)
    return code.make(kind, parent=this, start=start, step=step, count=count, epoch=epoch)


def _sliced(code: Code, this: Value, index: Value) -> Value:
    bounds = code.context.make_helper(code.builder, index.type, index.ll)
    code.require(code.compare(bounds.step, "!=", 0), ValueError, "slice step cannot be zero")
    length, _ = this.type.measure(code, this)
    slicing.fix_slice(code.builder, bounds, length)
    count = slicing.get_slice_length(code.builder, bounds)
    return cut(code, this, bounds.start, bounds.step, count, index.type.has_step)


def get_item(code: Code, this: Value, index: Value) -> Value:
    if isinstance(index.type, types.SliceType):
        return _sliced(code, this, index)
    return read(code, this.type.item, element(code, this, index))


def set_item(code: Code, this: Value, index: Value, value: Value) -> Value:
    if isinstance(index.type, types.SliceType):
        code.refuse(AssignmentError, "a slice cannot be assigned: use [i:j].copy_from(values)")
        return code.none()
    remedy = "use store(index, value) to copy a record in, and swap() to reorder"
    return assign(code, this.type.item, element(code, this, index), value, remedy)


def length_of(code: Code, this: Value) -> Value:
    return Value(types.int64, this.type.measure(code, this)[0])


def backwards(code: Code, this: Value) -> Value:
    length, _ = this.type.measure(code, this)
    return cut(code, this, code.add(length, -1), WORD(-1), length, True)


def store(code: Code, this: Value, index: Value, value: Value, /) -> Value:
    return overwrite(code, this.type.item, element(code, this, index), value)


def copy_of(code: Code, item: Slot, values: Value, family: Family = ARRAY) -> Value:
    """A new store with a copy of everything in an iterable."""
    from packed._jit.ops.reshaping import append

    if not isinstance(values.type, Sequence) or values.type.item.info is not item.info:
        result = new_store(code, item.info, family=family)
        for_each(code, values, lambda value: append(code, result, value))
        return result
    length, epoch = values.type.measure(code, values)
    result = new_store(code, item.info, length, family)
    with cgutils.for_range(code.builder, length) as loop:
        target = result.type.element(code, result, loop.index, WORD(0))
        source = values.type.element(code, values, loop.index, epoch)
        replace(code, item, target, source, keep_finals=False)
    return result


def copy(code: Code, this: Value, /) -> Value:
    """Of a container or a record."""
    kind = this.type
    if isinstance(kind, Sequence):
        return given_out(code, copy_of(code, kind.item, this, kind.family))
    if not is_record(this) and not isinstance(kind, Table):
        raise Missing(TypeError, f"compiled code copies records and containers, not {kind}")
    slot = Slot(instance_form(kind.info) if is_record(this) else kind.info, str(kind))
    if slot.info is kind.info:
        return given_out(code, read(code, slot, copied(code, slot, position_of(code, this))))
    return given_out(code, read(code, slot, staged(code, slot, this)))


def load(code: Code, this: Value, index: Value, /, into: Value | None = None) -> Value:
    item, position = this.type.item, element(code, this, index)
    if into is not None and into.type != types.none:
        if not is_record(into, item.info):
            raise Refusal(f"load() from {this.type} cannot fill a {into.type}")
        overwrite(
            code,
            item._replace(info=into.type.info),
            position_of(code, into),
            read(code, item, position),
        )
        return into
    return detached(code, read(code, item, position))


def detached(code: Code, value: Value) -> Value:
    """What has been read, as a copy if it is a view."""
    if not anchors(value.type):
        return value
    return each_case(code, value, lambda case: copy(code, case) if anchors(case.type) else case)
