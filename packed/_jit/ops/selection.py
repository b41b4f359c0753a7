"""The methods that search, sort and select, written once for containers and lists."""

from typing import Any

import numpy
from numba.core import cgutils, types

from packed._core import StaleViewError
from packed._jit.codegen.emit import FALSE, POINTER, TRUE, WORD, Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.ops import containers, reshaping
from packed._jit.ops.attributes import CONTAINER_METHODS, get_attribute
from packed._jit.ops.calls import call
from packed._jit.ops.logical import has_sort_key, sort_key
from packed._jit.ops.operators import matches, truth
from packed._jit.ops.sorting import stable_order
from packed._jit.ops.steps import compiled, has_nan, run, shared, step
from packed._jit.ops.writes import given_out, is_record, new_store, replace
from packed._jit.types.base import StructType, alternatives, each_case, either
from packed._jit.types.invocables import Emitter, Invocable, call_checked, invoke
from packed._jit.types.objects import PyList, PyTuple
from packed._jit.types.views import Fixed, Sequence
from packed._types.paths import locate

_LAST = (1 << 63) - 1


@step
def _matches(code: Code, item: Value, wanted: Value) -> Value:
    return matches(code, item, wanted)


@step
def stamp_of(code: Code, values: Value) -> Value:
    """Changes when a sequence is resized or, if it is a container, reordered."""
    if not isinstance(values.type, Sequence):
        return Value(types.int64, WORD(0))
    return Value(types.int64, values.type.measure(code, values)[1])


@step
def _require_unchanged(code: Code, values: Value, stamp: Value, length: Value) -> Value:
    now, epoch = values.type.measure(code, values)
    same = code.builder.and_(
        code.compare(now, "==", length.ll), code.compare(epoch, "==", stamp.ll)
    )
    code.require(same, StaleViewError, f"{values.type} changed while it was being read")
    return code.none()


@compiled
def _index(values: Any, wanted: Any, start: int, stop: int) -> int:
    if start < 0:
        start = max(start + len(values), 0)
    if stop < 0:
        stop += len(values)
    while start < stop and start < len(values):
        if _matches(values[start], wanted):
            return start
        start += 1
    raise ValueError("the value is not among the elements")


@compiled
def _count(values: Any, wanted: Any) -> int:
    found = 0
    for value in values:
        if _matches(value, wanted):
            found += 1
    return found


@compiled
def _remove(values: Any, wanted: Any) -> None:
    stamp = stamp_of(values)
    found = _index(values, wanted, 0, _LAST)
    if stamp_of(values) != stamp:
        raise StaleViewError("the container changed while it was being searched")
    del values[found]


def index(
    code: Code, this: Value, value: Value, start: Value | None = None, stop: Value | None = None, /
) -> Value:
    bounds = (start or code.constant(0), stop or code.constant(_LAST))
    numbers = [Value(types.int64, containers.whole_number(code, bound)) for bound in bounds]
    return run(code, _index, this, value, *numbers)


def count(code: Code, this: Value, value: Value, /) -> Value:
    return run(code, _count, this, value)


def remove(code: Code, this: Value, value: Value, /) -> Value:
    return run(code, _remove, this, value)


@step
def _flag(code: Code, value: Value) -> Value:
    if not isinstance(value.type, types.Boolean | types.Integer):
        raise Refusal(f"a mask holds booleans, not {value.type}: compare first")
    number = code.cast(value, types.int64)
    is_flag = code.builder.icmp_unsigned("<=", number, WORD(1))
    code.require(is_flag, TypeError, "a mask holds booleans: compare first, or use take()")
    return Value(types.boolean, code.compare(number, "!=", 0))


@compiled
def _tested(values: Any, test: Any) -> Any:
    stamp, mask = stamp_of(values), numpy.empty(len(values), numpy.bool_)
    for at in range(len(mask)):
        mask[at] = bool(test(values[at]))
        _require_unchanged(values, stamp, len(mask))
    return mask


@compiled
def _flagged(values: Any, flags: Any) -> Any:
    if len(flags) != len(values):
        raise ValueError("a mask needs one entry for each element")
    mask = numpy.empty(len(values), numpy.bool_)
    for at, flag in enumerate(flags):
        mask[at] = _flag(flag)
    return mask


@step
def _mask(code: Code, values: Value, test: Value) -> Value:
    is_called = isinstance(test.type, types.Callable) or is_record(test)
    return run(code, _tested if is_called else _flagged, values, test)


def _data(code: Code, array: Value) -> Any:
    return code.builder.bitcast(code.get(array, "data"), POINTER)


@step
def _keep_masked(code: Code, this: Value, mask: Value) -> Value:
    if reshaping.can_change(code, this):
        reshaping.Vector(code, this).edit("keep", _data(code, mask))
    return code.none()


@step
def _empty_like(code: Code, this: Value) -> Value:
    return given_out(code, new_store(code, this.type.item.info, family=this.type.family))


@step
def _position(code: Code, value: Value) -> Value:
    if isinstance(value.type, types.Boolean):
        raise Refusal("indices are integers: use filter() for a mask")
    return Value(types.int64, containers.whole_number(code, value))


@compiled
def _keep(values: Any, test: Any) -> None:
    _keep_masked(values, _mask(values, test))


@compiled
def _filter(values: Any, test: Any) -> Any:
    result = _empty_like(values)
    for at, is_kept in enumerate(_mask(values, test)):
        if is_kept:
            result.append(values[at])
    return result


@compiled
def _take(values: Any, indices: Any) -> Any:
    result = _empty_like(values)
    for at in indices:
        result.append(values[_position(at)])
    return result


def keep(code: Code, this: Value, test: Value, /) -> Value:
    return run(code, _keep, this, test)


def filter_(code: Code, this: Value, test: Value, /) -> Value:
    return run(code, _filter, this, test)


def take(code: Code, this: Value, indices: Value, /) -> Value:
    return run(code, _take, this, indices)


class _Path(StructType, Invocable):
    """Reads a field, a field of that, and so on. With no names it gives its argument."""

    names: tuple[str, ...]

    def invoke(self, code: Code, this: Value, /, *args: Value, **named: Value) -> Value:
        (value,) = args
        for name in self.names:
            value = get_attribute(code, name, value)
        return shared(code, value) if not self.names else value


@step
def _missing_last(code: Code, value: Value, reverse: Value) -> Value:
    """A key by which None and NaN go last, even in reverse."""
    if any(map(has_sort_key, alternatives(value.type))):
        value = each_case(code, value, lambda case: sort_key(code, case))
    kinds = alternatives(value.type)
    if not any(isinstance(kind, types.NoneType | types.Float) for kind in kinds):
        return shared(code, value)
    present = either(kind for kind in kinds if kind != types.none)
    kind = types.Tuple((types.boolean, present))

    def key(case: Value) -> Value:
        nothing = code.zero(present).ll
        is_missing = TRUE if case.type == types.none else run(code, has_nan, case).ll
        number = nothing if case.type == types.none else code.cast(case, present)
        items = (
            code.builder.xor(is_missing, reverse.ll),
            code.builder.select(is_missing, nothing, number),
        )
        return Value(kind, code.context.make_tuple(code.builder, kind, items))

    return shared(code, each_case(code, value, key))


@step
def _permute(code: Code, this: Value, order: Value) -> Value:
    if not isinstance(this.type, Fixed):
        if reshaping.can_change(code, this):
            reshaping.Vector(code, this).edit("permute", _data(code, order))
    elif reshaping.can_reorder_fixed(code, this):
        item = this.type.item
        old = containers.copy_of(code, item, this)
        with cgutils.for_range(code.builder, WORD(this.type.info.length)) as loop:
            at = code.load(code.at(_data(code, order), code.multiply(loop.index, 8)), WORD)
            target = this.type.element(code, this, loop.index, WORD(0))
            replace(code, item, target, old.type.element(code, old, at, WORD(0)), keep_finals=False)
    return code.none()


@compiled
def _sort_by_key(values: Any, key: Any, reverse: bool) -> None:
    stamp, length, keys = stamp_of(values), len(values), []
    for at in range(length):
        keys.append(key(values[at]))
        _require_unchanged(values, stamp, length)
    order = stable_order(keys, reverse)
    _require_unchanged(values, stamp, length)
    _permute(values, order)


@compiled
def _sort_by_field(values: Any, field: Any, reverse: bool) -> None:
    keys = [_missing_last(field(value), reverse) for value in values]
    _permute(values, stable_order(keys, reverse))


@compiled
def _sort_records(values: Any, reverse: bool) -> None:
    stamp, length = stamp_of(values), len(values)
    order = stable_order(values, reverse)
    _require_unchanged(values, stamp, length)
    _permute(values, order)


def _paths(this: Value, by: Value) -> list[tuple[str, ...]]:
    kinds = list(by.type) if isinstance(by.type, types.BaseTuple) else [by.type]
    if not kinds or not all(isinstance(kind, types.StringLiteral) for kind in kinds):
        raise Refusal("in compiled code, by= needs the names of fields as literal strings")
    for kind in kinds:
        try:
            locate(this.type.item.info, kind.literal_value)
        except (KeyError, AttributeError, TypeError, ValueError) as error:
            raise Refusal(error.args[0]) from None
    return [tuple(kind.literal_value.split(".")) for kind in kinds]


def _given(value: Value | None) -> Value | None:
    return None if value is None or value.type == types.none else value


def _direction(code: Code, reverse: Value | None) -> Value:
    return Value(types.boolean, FALSE) if reverse is None else truth(code, reverse)


def sort(
    code: Code,
    this: Value,
    /,
    by: Value | None = None,
    *,
    key: Value | None = None,
    reverse: Value | None = None,
) -> Value:
    by, key = _given(by), _given(key)
    if by is not None and key is not None:
        raise Refusal("give by= or key=, not both")
    paths = [()] if by is None else _paths(this, by)
    has_several = reverse is not None and isinstance(reverse.type, types.BaseTuple)
    directions = code.items(reverse) if reverse and has_several else [reverse] * len(paths)
    if len(directions) != len(paths) or (has_several and by is None):
        raise Refusal("reverse= takes one direction, or one for each field that by= names")
    if key is not None:
        return run(code, _sort_by_key, this, key, _direction(code, reverse))
    if by is None and this.type.item.info.kind == "record":
        return run(code, _sort_records, this, _direction(code, reverse))
    for path, direction in reversed(list(zip(paths, directions, strict=True))):
        run(code, _sort_by_field, this, code.zero(_Path(path)), _direction(code, direction))
    return code.none()


def _sort_list(values: Any, key: Any, reverse: bool) -> None:
    ordered = sorted(values, key=key, reverse=reverse)
    if len(values) != len(ordered):
        raise ValueError("list modified during sort")
    for at, value in enumerate(ordered):
        values[at] = value


def sort_list(
    code: Code, this: Value, /, *, key: Value | None = None, reverse: Value | None = None
) -> Value:
    key = _given(key) or code.zero(_Path(()))
    return call(code, _sort_list, this, key, _direction(code, reverse))


def sort_anything(code: Code, this: Value, /, *args: Value, **named: Value) -> Value:
    """`this.sort(...)` with keywords, which Numba's own lists take only in part."""
    if isinstance(this.type, types.List | types.ListType):
        return call_checked("sort", sort_list, code, this, *args, **named)
    if not isinstance(getattr(this.type, "type", this.type), StructType):
        raise Missing(TypeError, f"sort() on {this.type} takes no keywords in compiled code")
    method = get_attribute(code, "sort", this)
    return invoke(code, tuple(named), False, method, *args, *named.values())


METHODS: dict[str, Emitter] = {
    "count": count,
    "filter": filter_,
    "index": index,
    "keep": keep,
    "remove": remove,
    "sort": sort,
    "take": take,
}
CONTAINER_METHODS.update(METHODS)
PyTuple.methods.update(count=count, index=index)
PyList.methods.update(count=count, index=index, remove=remove, sort=sort_list)
