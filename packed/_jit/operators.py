"""Operators and built-in functions, on records, containers, text and variants."""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, datamodel, types
from numba.core.datamodel import models
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global

from packed._jit import containers, keys, reshaping
from packed._jit.attributes import RecordClass
from packed._jit.calls import call
from packed._jit.construction import field_place, is_users, lookup
from packed._jit.emit import FALSE, TRUE, WORD, Code, Value
from packed._jit.errors import Missing, Refusal
from packed._jit.kinds import Visible, each_case, each_pair, is_ours
from packed._jit.leaves import Slot, Text, as_number, constant_row, same_bytes, spill, text_equals
from packed._jit.operations import Emitter, call_numba, outcome
from packed._jit.places import gather
from packed._jit.views import Sequence, place_of, read
from packed._jit.writes import for_each, is_record

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
_MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


class _Declined(types.Opaque):
    """The type of NotImplemented."""


DECLINED = _Declined("NotImplemented")
datamodel.register_default(_Declined)(models.OpaqueModel)


def _boolean(bit: Any) -> Value:
    return Value(types.boolean, bit)


def _special(code: Code, name: str, this: Value, *args: Value) -> Value | None:
    """What the record's own special method gives, if it has one that accepts."""
    method = lookup(this.type.info, f"__{name}__") if is_record(this) else None
    if not is_users(method):
        return None
    result = call(code, method, this, *args)
    return None if result.type == DECLINED else result


def _all(code: Code, tests: list[Callable[[], Any]]) -> Any:
    result = code.variable(TRUE)
    for test in tests:
        with code.builder.if_then(code.builder.load(result)):
            code.builder.store(test(), result)
    return code.builder.load(result)


def _records_equal(code: Code, left: Value, right: Value) -> Any:
    info = left.type.info
    places = [place_of(code, record) for record in (left, right)]
    if info.is_union:
        rows = [gather(code, place, info) for place in places]
        return code.compare(
            code.call("same_bits", WORD, code.info(keys.key_of(info)), *rows), "!=", 0
        )
    declared = dataclasses.fields(info.plain) if dataclasses.is_dataclass(info.plain) else ()
    ignored = {field.name for field in declared if not field.compare}

    def test(field: Any) -> Callable[[], Any]:
        slot = Slot.of(info, field)
        return lambda: _values_equal(
            code, *(read(code, slot, field_place(code, info, place, field)) for place in places)
        )

    compared = [f for f in info.fields if f.name not in ignored and f.info.kind != "lock"]
    return _all(code, [test(field) for field in compared])


def _sequences_equal(code: Code, left: Value, right: Value) -> Any:
    (length, one), (other_length, other) = (each.type.measure(code, each) for each in (left, right))
    result = code.variable(code.compare(length, "==", other_length))
    common = code.builder.select(code.builder.load(result), length, WORD(0))
    with cgutils.for_range(code.builder, common) as loop:
        items = [
            read(code, each.type.item, each.type.element(code, each, loop.index, epoch))
            for each, epoch in ((left, one), (right, other))
        ]
        with code.builder.if_then(code.builder.not_(_values_equal(code, *items))):
            code.builder.store(FALSE, result)
            loop.do_break()
    return code.builder.load(result)


def _default_equal(code: Code, left: Value, right: Value) -> Any:
    kinds = left.type, right.type
    if isinstance(left.type, Text) or isinstance(right.type, Text):
        return text_equals(code, *((left, right) if isinstance(left.type, Text) else (right, left)))
    if is_record(left) and is_record(right, left.type.info):
        return _records_equal(code, left, right)
    if all(isinstance(kind, Sequence) for kind in kinds):
        if left.type.item.info is right.type.item.info:
            return _sequences_equal(code, left, right)
    elif any(isinstance(kind, Sequence) for kind in kinds) and types.none not in kinds:
        raise Refusal(f"{left.type} == {right.type} cannot be compiled: compare the elements")
    elif types.none not in kinds and not any(isinstance(kind, Visible) for kind in kinds):
        return compare_numbers(code, operator.eq, left, right).ll
    return TRUE if left.type == right.type else FALSE


def _values_equal(code: Code, left: Value, right: Value) -> Any:
    return truth(code, binary(code, operator.eq, left, right)).ll


def compare_numbers(code: Code, function: Any, left: Value, right: Value) -> Value:
    """Numba compares a u64 with a signed integer as floats, which is wrong above 2**53."""
    numbers = as_number(code, left), as_number(code, right)
    if not all(isinstance(number.type, types.Integer) for number in numbers):
        return call_numba(code, function, *numbers)
    wide = [
        (code.builder.sext if n.type.signed else code.builder.zext)(n.ll, ir.IntType(128))
        for n in numbers
    ]
    return _boolean(code.compare(wide[0], COMPARISONS[function], wide[1]))


def _binary_case(code: Code, function: Any, left: Value, right: Value) -> Value:
    name = function.__name__.rstrip("_")
    attempts = [(name, left, right)]
    if name[1:] in _ARITHMETIC:  # in place
        name = name[1:]
        attempts.append((name, left, right))
    attempts.append((_MIRRORS.get(name, f"r{name}"), right, left))
    for attempt in attempts:
        if (result := _special(code, *attempt)) is not None:
            return result
    if name == "eq":
        return _boolean(_default_equal(code, left, right))
    if name == "ne":
        return negate(code, _binary_case(code, operator.eq, left, right))
    if is_ours(left.type) or is_ours(right.type) or types.none in (left.type, right.type):
        kinds = " and ".join(str(types.unliteral(each.type)) for each in (left, right))
        raise Missing(TypeError, f"{kinds} have no __{name}__ that compiled code can use")
    if function in COMPARISONS:
        return compare_numbers(code, function, left, right)
    return call_numba(code, function, left, right)


def binary(code: Code, function: Any, left: Value, right: Value) -> Value:
    return each_pair(code, left, right, lambda one, other: _binary_case(code, function, one, other))


def unary(code: Code, function: Any, value: Value) -> Value:
    def unary_case(case: Value) -> Value:
        if (result := _special(code, function.__name__, case)) is not None:
            return result
        if isinstance(case.type, Sequence) and function in (len, reversed):
            return (containers.length_of if function is len else containers.backwards)(code, case)
        if is_ours(case.type) or case.type == types.none:
            reason = f"{case.type} has no __{function.__name__}__ that compiled code can use"
            raise Missing(TypeError, reason)
        return call_numba(code, function, case)

    return each_case(code, value, unary_case)


def truth(code: Code, value: Value) -> Value:
    def truth_case(case: Value) -> Value:
        kind = case.type
        if isinstance(kind, Text) and kind.info.kind == "text":
            blank = constant_row(code, kind.info.pad * kind.info.size)
            return _boolean(
                code.builder.not_(same_bytes(code, spill(code, case), blank, kind.info.size))
            )
        measure = _special(code, "bool", case) or _special(code, "len", case)
        if isinstance(kind, Sequence):
            measure = containers.length_of(code, case)
        if measure is not None:
            return _boolean(code.cast(measure, types.boolean))
        if is_ours(kind) or kind == types.none:
            return _boolean(FALSE if kind == types.none else TRUE)
        return call_numba(code, bool, case)

    return each_case(code, value, truth_case)


def negate(code: Code, value: Value) -> Value:
    return _boolean(code.builder.not_(truth(code, value).ll))


def contains(code: Code, values: Value, wanted: Value) -> Value:
    def contains_case(case: Value) -> Value:
        if (result := _special(code, "contains", case, wanted)) is not None:
            return truth(code, result)
        found = code.variable(FALSE)

        def note(value: Value) -> None:
            equal = _values_equal(code, value, wanted)
            code.builder.store(code.builder.or_(code.builder.load(found), equal), found)

        for_each(code, case, note)
        return _boolean(code.builder.load(found))

    return each_case(code, values, contains_case)


def identical(code: Code, wanted: bool, left: Value, right: Value) -> Value:
    """`is`, or with `wanted` false `is not`."""

    def identical_case(one: Value, other: Value) -> Value:
        kinds = one.type, other.type
        if types.none in kinds or any(isinstance(kind, RecordClass) for kind in kinds):
            return _boolean(TRUE if (one.type == other.type) == wanted else FALSE)
        if any(map(is_ours, kinds)):
            raise Refusal("`is` does not compile for records: use packed.same(a, b), or ==")
        return binary(code, operator.eq if wanted else operator.ne, one, other)

    return each_pair(code, left, right, identical_case)


def _subscript(name: str, on_container: Emitter) -> Emitter:
    def subscript(code: Code, this: Value, *args: Value) -> Value:
        def subscript_case(case: Value) -> Value:
            if isinstance(case.type, Sequence):
                return on_container(code, case, *args)
            if (result := _special(code, name, case, *args)) is None:
                raise Missing(
                    TypeError, f"{case.type} has no __{name}__ that compiled code can use"
                )
            return result

        return each_case(code, this, subscript_case)

    return subscript


# For each function: its operation, that operation's settings, and how many leading arguments
# can make a call ours.
OPERATIONS: dict[Any, tuple[Emitter, tuple[Any, ...], int]] = {
    operator.getitem: (_subscript("getitem", containers.get_item), (), 1),
    operator.setitem: (_subscript("setitem", containers.set_item), (), 1),
    operator.delitem: (_subscript("delitem", reshaping.delete), (), 1),
    operator.contains: (contains, (), 2),
    operator.is_: (identical, (True,), 2),
    operator.is_not: (identical, (False,), 2),
    operator.not_: (negate, (), 1),
    operator.truth: (truth, (), 1),
    bool: (truth, (), 1),
}
for _function in (operator.neg, operator.pos, operator.invert, abs, len, float, int, reversed):
    OPERATIONS[_function] = (unary, (_function,), 1)
for _name in (*_ARITHMETIC, *(f"i{name}" for name in _ARITHMETIC), *_MIRRORS):
    _function = getattr(operator, f"__{_name}__")
    OPERATIONS[_function] = (binary, (_function,), 2)


def applies(function: Any, kinds: tuple[Any, ...]) -> bool:
    return function in OPERATIONS and any(map(is_ours, kinds[: OPERATIONS[function][2]]))


def _declare(function: Any) -> None:
    """Gives the result type; rewrites.py puts the operation in the statement's place."""

    class Template(AbstractTemplate):
        key = function
        prefer_literal = True

        def generic(self, args: Any, named: Any) -> Any:
            if named or not applies(function, args):
                return None
            emit, settings, _ = OPERATIONS[function]
            return Signature(outcome(emit, settings, tuple(args)).type, tuple(args), None)

    infer_global(function, types.Function(Template))


for _function in OPERATIONS:
    _declare(_function)
