"""Operators and built-in functions, on records, containers, text and variants."""

import enum
import functools
import operator
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types

from packed._core import TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import FALSE, TRUE, WORD, Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.numba_compat import datamodel, models
from packed._jit.ops import containers
from packed._jit.ops.attributes import RecordClass
from packed._jit.ops.calls import call
from packed._jit.ops.field_loops import for_fields
from packed._jit.ops.hooks import is_users, lookup, own_method, refuse_hook
from packed._jit.ops.numbers import arithmetic, enums
from packed._jit.ops.numbers.arithmetic import MIRRORS, is_scalar
from packed._jit.ops.references import identity, same_objects
from packed._jit.ops.times import Time, instant
from packed._jit.ops.writes import for_each, is_record
from packed._jit.types.base import WIDE, Visible, alternatives, each_case, each_pair, is_ours
from packed._jit.types.invocables import Emitter, call_numba, outcome
from packed._jit.types.leaves import as_number
from packed._jit.types.linked import Instance
from packed._jit.types.members import LooseFlag, is_flag, is_member
from packed._jit.types.pointers import Demand, Reference
from packed._jit.types.positions import gather, same_position
from packed._jit.types.storing import alike
from packed._jit.types.views import Sequence, View, position_of, read
from packed._jit.types.wholes import by_sign
from packed._records.comparing import compares_by_identity
from packed._records.members import compared_fields, ordered_fields

ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
COMPARISONS = tuple(getattr(operator, name) for name in MIRRORS)


class _Declined(types.Opaque):
    """The type of NotImplemented."""


DECLINED = _Declined("NotImplemented")
datamodel.register_default(_Declined)(models.OpaqueModel)


def _boolean(bit: Any) -> Value:
    return Value(types.boolean, bit)


def operator_name(function: Any) -> str:
    """As in its special method. `+=` has that of `+`."""
    name: str = function.__name__.rstrip("_")
    return name[1:] if name[0] == "i" and name[1:] in ARITHMETIC else name


def special(code: Code, name: str, this: Value, *args: Value) -> Value | None:
    """What the value's own special method gives, if it has one that accepts.

    A type of ours that is no record answers through a method of the same name as this function.
    """
    if answer := getattr(this.type, "special", None):
        found: Value | None = answer(code, name, this, *args)
        return found
    method = own_method(this.type.info, f"__{name}__") if is_record(this) else None
    if isinstance(this.type, types.EnumMember):
        method = enums.own_attribute(this.type, f"__{name}__")
        if is_users(method) and is_member(this.type):
            enums.require_named(code, this, f"__{name}__")
    if not is_users(method):
        return None
    try:
        result = call(code, method, this, *args)
    except Refusal as refusal:
        # A reference may be None without ever being so, and the method need not allow for that.
        if types.none in (arg.type for arg in args) and not Demand.within(refusal):
            reason = f"{this.type}.__{name}__ cannot take None: {refusal.reason}"
            raise Missing(AttributeError, reason) from None
        raise
    return None if result.type == DECLINED else result


def _same_record(code: Code, left: Value, right: Value) -> Any:
    if isinstance(left.type, Instance) and isinstance(right.type, Instance):
        return same_objects(code, left, right)
    if left.type.info is not right.type.info:
        return FALSE
    return same_position(code, position_of(code, left), position_of(code, right))


def _by_instants(
    code: Code, function: Any, left: Value, right: Value, otherwise: Callable[[Value, Value], Any]
) -> Any:
    """Compares two stored values. Times in a zone go by their instants, as in the extension."""
    if not any(isinstance(kind, Time) and kind.zone for kind in alternatives(left.type)):
        return otherwise(left, right)

    def compare(one: Value, other: Value) -> Value:
        if isinstance(one.type, Time) and one.type == other.type:
            one, other = (Value(types.int64, instant(code, each)) for each in (one, other))
            return truth(code, binary(code, function, one, other))
        return _boolean(otherwise(one, other))

    return each_pair(code, left, right, compare).ll


def _stored_equal(code: Code, owner: TypeInfo | None, left: Value, right: Value) -> Any:
    """`owner` is the type that both are stored as, if there is one."""
    equal = functools.partial(_values_equal, code)
    return (
        equal(left, right) if owner is None else _by_instants(code, operator.eq, left, right, equal)
    )


def _records_equal(code: Code, left: Value, right: Value) -> Any:
    info = left.type.info
    if compares_by_identity(info):
        if info.frozen:
            raise Refusal(f"{info.name} compares by identity, which a frozen record lacks here")
        return _same_record(code, left, right)
    if info.is_union:
        rows = [gather(code, position_of(code, record), info) for record in (left, right)]
        return code.compare(
            code.call("same_bits", WORD, code.info(fingerprints.key_of(info)), *rows), "!=", 0
        )
    if info.ordinary is not None:
        refuse_hook(info, "__getattribute__")
    equal = code.variable(TRUE)

    def compare(*pair: Value) -> None:
        with code.builder.if_then(code.builder.load(equal)):
            code.builder.store(_stored_equal(code, info, *pair), equal)

    for_fields(code, [left, right], compared_fields(info), compare)
    return code.builder.load(equal)


def _is_ordered(left: Value, right: Value) -> bool:
    is_one_class = is_record(left) and is_record(right, left.type.info)
    return is_one_class and left.type.info.members.ordered is not None


def _in_order(code: Code, function: Any, left: Value, right: Value) -> Value:
    """As tuples compare: the first items or fields that differ decide, or else the lengths."""
    lengths = (0, 0) if is_record(left) else (len(left.type), len(right.type))
    result = code.variable(TRUE if function(*lengths) else FALSE)
    tied = code.variable(TRUE)

    owner = left.type.info if is_record(left) else None

    def holds(one: Value, other: Value) -> Any:
        return truth(code, binary(code, function, one, other)).ll

    def compare(*pair: Value) -> None:
        with code.builder.if_then(code.builder.load(tied)):
            code.builder.store(_stored_equal(code, owner, *pair), tied)
            with code.builder.if_then(code.builder.not_(code.builder.load(tied))):
                try:
                    outcome(binary, (function,), tuple(each.type for each in pair))
                except Missing as lack:  # as in (time, number, event), where numbers never tie
                    code.refuse(lack.exception, lack.reason)
                else:
                    one, other = pair
                    found = (
                        _by_instants(code, function, one, other, holds) if owner else holds(*pair)
                    )
                    code.builder.store(found, result)

    if is_record(left):
        refuse_hook(left.type.info, "__getattribute__")
        for_fields(code, [left, right], ordered_fields(left.type.info), compare, in_order=True)
    else:
        for pair in zip(code.items(left), code.items(right), strict=False):
            compare(*pair)
    return _boolean(code.builder.load(result))


def _sequences_equal(code: Code, left: Value, right: Value) -> Any:
    shared = left.type.item.info if left.type.item.info is right.type.item.info else None
    (length, one), (other_length, other) = (each.type.measure(code, each) for each in (left, right))
    result = code.variable(code.compare(length, "==", other_length))
    common = code.builder.select(code.builder.load(result), length, WORD(0))
    with cgutils.for_range(code.builder, common) as loop:
        items = [
            read(code, each.type.item, each.type.element(code, each, loop.index, epoch))
            for each, epoch in ((left, one), (right, other))
        ]
        with code.builder.if_then(code.builder.not_(_stored_equal(code, shared, *items))):
            code.builder.store(FALSE, result)
            loop.do_break()
    return code.builder.load(result)


def _by_numba(code: Code, function: Any, *args: Value) -> Value:
    """For strings, arrays and the like, perhaps beside a number of ours."""
    for at, arg in enumerate(args):
        if arg.type == WIDE:
            return each_case(
                code,
                by_sign(code, arg),
                lambda case: _by_numba(code, function, *args[:at], case, *args[at + 1 :]),  # noqa: B023
            )
    return call_numba(
        code, function, *(as_number(code, a) if is_member(a.type) else a for a in args)
    )


def _members_equal(code: Code, left: Value, right: Value) -> Any:
    """Of which one at least belongs to an enum that is no int."""
    if left.type == right.type:
        return _values_equal(code, *(Value(each.type.dtype, each.ll) for each in (left, right)))
    one, other = (
        enums.as_mixed_in(v)
        if isinstance(v.type, types.EnumMember) and not is_member(v.type)
        else v
        for v in (left, right)
    )
    return FALSE if one is None or other is None else _values_equal(code, one, other)


def _default_equal(code: Code, left: Value, right: Value) -> Any:
    kinds = left.type, right.type
    if all(isinstance(kind, Instance) and compares_by_identity(kind.info) for kind in kinds):
        return same_objects(code, left, right)
    if is_record(left) and is_record(right, left.type.info):
        return _records_equal(code, left, right)
    if all(isinstance(kind, Sequence) for kind in kinds):
        return _sequences_equal(code, left, right)
    if any(isinstance(kind, Sequence) for kind in kinds) and types.none not in kinds:
        raise Refusal(f"{left.type} == {right.type} cannot be compiled: compare the elements")
    if any(isinstance(kind, types.EnumMember) and not is_member(kind) for kind in kinds):
        return _members_equal(code, left, right)
    if types.none not in kinds and not any(isinstance(kind, Visible) for kind in kinds):
        return _by_numba(code, operator.eq, left, right).ll
    return TRUE if left.type == right.type else FALSE


def _values_equal(code: Code, left: Value, right: Value) -> Any:
    return truth(code, binary(code, operator.eq, left, right)).ll


def _goes_first(name: str, right: Value, left: Value) -> bool:
    """Python lets a subclass answer before its base: in arithmetic, if it has its own method."""
    if not is_record(left) or not is_record(right) or is_record(right, left.type.info):
        return False
    infos = right.type.info, left.type.info
    methods = {lookup(info, f"__{name}__") for info in infos}
    return issubclass(*map(fingerprints.declared_class, infos)) and (
        name in MIRRORS or len(methods) > 1
    )


def _tightened(code: Code, value: Value) -> Value:
    """A flag that may be a plain number as one or the other, since `|` and `~` differ."""
    return enums.member_or_number(code, value) if isinstance(value.type, LooseFlag) else value


def _numbers_case(code: Code, name: str, left: Value, right: Value) -> Value:
    if name in ("and", "or", "xor"):
        left, right = _tightened(code, left), _tightened(code, right)
    return each_pair(code, left, right, lambda *pair: arithmetic.binary(code, name, *pair))


def _binary_case(code: Code, function: Any, left: Value, right: Value) -> Value:
    name = function.__name__.rstrip("_")
    attempts = [(name, left, right)]
    if name != operator_name(function):  # in place
        name = name[1:]
        attempts.append((name, left, right))
    reflected = MIRRORS.get(name, f"r{name}")
    attempts.insert(len(attempts) - _goes_first(reflected, right, left), (reflected, right, left))
    for attempt in attempts:
        if (result := special(code, *attempt)) is not None:
            return result
    if is_scalar(left.type) and is_scalar(right.type):
        return _numbers_case(code, name, left, right)
    if function in COMPARISONS and all(isinstance(v.type, types.BaseTuple) for v in (left, right)):
        return _in_order(code, function, left, right)
    if name == "eq":
        return _boolean(_default_equal(code, left, right))
    if name == "ne":
        return negate(code, _binary_case(code, operator.eq, left, right))
    if function in COMPARISONS and _is_ordered(left, right):
        return _in_order(code, function, left, right)
    if is_ours(left.type) or is_ours(right.type) or types.none in (left.type, right.type):
        names = " and ".join(str(types.unliteral(each.type)) for each in (left, right))
        raise Missing(TypeError, f"{names} have no __{name}__ that compiled code can use")
    return _by_numba(code, function, left, right)


def _grouping(function: Any, left: Value, right: Value) -> Any:
    """For `each_pair`: how the classes of records by reference can share an operator's code."""
    kinds = [[k for k in alternatives(each.type) if isinstance(k, View)] for each in (left, right)]
    if not kinds[0] or not all(isinstance(kind, Instance) for side in kinds for kind in side):
        return id
    name, infos = operator_name(function), [kind.info for side in kinds for kind in side]

    def methods(info: TypeInfo) -> tuple[int, ...]:
        return tuple(id(own_method(info, f"__{each}__")) for each in (name, f"i{name}"))

    def has(info: TypeInfo, name: str) -> bool:
        return own_method(info, f"__{name}__") is not None

    if name in ("eq", "ne"):
        is_usual = all(
            compares_by_identity(i) and not has(i, "eq") and not has(i, "ne") for i in infos
        )
        return alike if is_usual else id
    # Otherwise a subclass on the right may go first, or a generated order may answer.
    is_simple = not any(has(i, MIRRORS.get(name, f"r{name}")) or i.members.ordered for i in infos)
    return methods if is_simple else id


def binary(code: Code, function: Any, left: Value, right: Value) -> Value:
    return arithmetic.without_branching(code, operator_name(function), left, right) or each_pair(
        code,
        left,
        right,
        lambda one, other: _binary_case(code, function, one, other),
        _grouping(function, left, right),
    )


def unary(code: Code, function: Any, value: Value) -> Value:
    def unary_case(case: Value) -> Value:
        if (result := special(code, function.__name__, case)) is not None:
            return result
        if is_scalar(case.type):
            case = _tightened(code, case) if function is operator.invert else case
            return each_case(code, case, lambda x: arithmetic.unary(code, function.__name__, x))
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
        measure = special(code, "bool", case) or special(code, "len", case)
        if isinstance(kind, Sequence):
            measure = containers.length_of(code, case)
        if measure is not None:
            return _boolean(code.cast(measure, types.boolean))
        if is_scalar(kind):
            return _boolean(arithmetic.truth(code, case))
        if isinstance(kind, types.EnumMember):
            has_truth = issubclass(kind.instance_class, enum.Flag | str | float)
            return truth_case(Value(kind.dtype, case.ll)) if has_truth else _boolean(TRUE)
        if is_ours(kind) or kind == types.none:
            return _boolean(FALSE if kind == types.none else TRUE)
        return call_numba(code, bool, case)

    def tests(info: TypeInfo) -> object:
        return id(own_method(info, "__bool__")), id(own_method(info, "__len__"))

    return each_case(code, value, truth_case, tests)


def negate(code: Code, value: Value) -> Value:
    return _boolean(code.builder.not_(truth(code, value).ll))


def matches(code: Code, item: Value, wanted: Value) -> Value:
    """What a list searches with: an item is found if it is the one wanted, or equals it."""

    def matches_case(one: Value, other: Value) -> Value:
        if not isinstance(one.type, View) or not isinstance(other.type, View):
            return _boolean(_values_equal(code, one, other))
        found = code.variable(_same_record(code, one, other))
        with code.builder.if_then(code.builder.not_(code.builder.load(found))):
            code.builder.store(_values_equal(code, one, other), found)
        return _boolean(code.builder.load(found))

    if not any(isinstance(kind, View) for kind in alternatives(item.type)):
        return _boolean(_values_equal(code, item, wanted))
    return each_pair(code, item, wanted, matches_case, _grouping(operator.eq, item, wanted))


def _search(code: Code, string: Value, part: Value) -> Value:
    found = special(code, "rcontains", part, string)
    return found or call_numba(code, operator.contains, string, part)


def contains(code: Code, values: Value, wanted: Value) -> Value:
    def contains_case(case: Value) -> Value:
        if (result := special(code, "contains", case, wanted)) is not None:
            return truth(code, result)
        if is_flag(case.type):
            pair = _tightened(code, case), wanted
            return each_pair(
                code,
                *pair,
                lambda flags, one: each_case(
                    code, _tightened(code, one), lambda flag: enums.flag_contains(code, flags, flag)
                ),
            )
        if isinstance(case.type, types.RangeType):
            return each_case(code, wanted, lambda number: arithmetic.in_range(code, case, number))
        if isinstance(types.unliteral(case.type), types.Bytes | types.UnicodeType):
            return each_case(code, wanted, lambda part: _search(code, case, part))
        found = code.variable(FALSE)

        def note(value: Value) -> None:
            equal = matches(code, value, wanted).ll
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
        if any(isinstance(kind, Reference) for kind in kinds):
            is_pair = all(isinstance(kind, Reference) for kind in kinds)
            same = identity(code, one, other) if is_pair else FALSE
        elif any(map(is_ours, kinds)):
            raise Refusal(
                "`is` does not compile for elements, text or times, which are new objects at each "
                "reading: use ==, or packed.same(a, b)"
            )
        elif all(map(is_scalar, kinds)):
            same = arithmetic.identical(code, one, other)
        elif types.unliteral(one.type) == types.unliteral(other.type):
            same = _values_equal(code, one, other)
        else:
            same = FALSE
        return _boolean(same if wanted else code.builder.not_(same))

    if (same := identity(code, left, right)) is not None:
        return _boolean(same if wanted else code.builder.not_(same))
    return each_pair(code, left, right, identical_case, alike)


def subscripting(name: str, on_container: Emitter) -> Emitter:
    def subscript(code: Code, this: Value, *args: Value) -> Value:
        def subscript_case(case: Value) -> Value:
            if isinstance(case.type, Sequence):
                return on_container(code, case, *args)
            if (result := special(code, name, case, *args)) is None:
                raise Missing(
                    TypeError, f"{case.type} has no __{name}__ that compiled code can use"
                )
            return result

        return each_case(code, this, subscript_case)

    return subscript
