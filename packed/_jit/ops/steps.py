"""The operations that recipes.py and the algorithms are written with."""

import sys
from typing import Any

from llvmlite import ir
from numba.core import types

from packed._jit.codegen.emit import FALSE, TRUE, Code, Value
from packed._jit.codegen.errors import Missing, Refusal, Untyped
from packed._jit.numba_compat import Conversion, datamodel, lower_cast, models
from packed._jit.ops.calls import call
from packed._jit.ops.numbers.conversions import convert
from packed._jit.ops.writes import given_out, new_store
from packed._jit.types.base import Either, Merging, each_case, each_pair, either, is_number
from packed._jit.types.copies import retained
from packed._jit.types.invocables import Emitter, Known, Operation
from packed._jit.types.views import Sequence

DOUBLE = ir.DoubleType()
_ZERO = Value(types.float64, DOUBLE(0.0))


def step(emit: Emitter) -> Any:
    """Makes an operation into a global that a recipe can call."""
    return Known(Operation(emit))


def compiled(function: Any) -> Any:
    """Makes a Python function into a global that a recipe calls, rather than inlines."""
    return Known(Operation(call, function))


def run(code: Code, known: Any, *args: Value) -> Value:
    """Calls a `step` or a `compiled` function from an operation."""
    operation = known._numba_type_
    result: Value = operation.emit(code, *operation.settings, *args)
    return result


def shared(code: Code, value: Value) -> Value:
    """An argument as a result, which must bring its own references."""
    return retained(code, value)


class Nothing(types.Dummy):
    """The type of a variable before its first real value. It merges with any type into that one."""

    def unify(self, context: Any, other: Any) -> Any:
        return other

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe


datamodel.register_default(Nothing)(models.OpaqueModel)
NOTHING: Any = Known(Nothing("nothing"))


@lower_cast(Nothing, types.Any)
@lower_cast(Nothing, types.Optional)
@lower_cast(Nothing, Either)
def _zeros(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return context.get_constant_null(target)


@step
def something(code: Code, value: Value) -> Value:
    """Holds back type inference until a variable that starts as NOTHING has a type."""
    if isinstance(value.type, Nothing):
        raise Untyped
    return shared(code, value)


@step
def refuse(code: Code, reason: Value) -> Value:
    """Fails during type inference, so that it is reported along with whatever else does."""
    raise Refusal(reason.type.literal_value)


@step
def require_found(code: Code, found: Value, default: Value, name: Value) -> Value:
    if isinstance(default.type, Nothing):
        argument = "iterable argument is empty"
        if sys.version_info < (3, 12):
            argument = "arg is an empty sequence"
        code.require(found.ll, ValueError, f"{name.type.literal_value}() {argument}")
    return code.none()


@step
def require_count(code: Code, count: Value, wanted: Value) -> Value:
    number = wanted.type.literal_value
    for operator, fault in ("<=", "too many"), (">=", "not enough"):
        message = f"{fault} values to unpack (expected {number})"
        code.require(code.compare(count.ll, operator, number), ValueError, message)
    return code.none()


@step
def require_iterator(code: Code, value: Value) -> Value:
    if not isinstance(value.type, types.IteratorType):
        raise Missing(TypeError, f"next() needs an iterator, not {value.type}: call iter() first")
    return code.none()


@step
def require_list(code: Code, heap: Value) -> Value:
    if isinstance(heap.type, Sequence):
        raise Refusal(f"heapq takes a list, not {heap.type}: use the container's own heap methods")
    return code.none()


@step
def is_sequence(code: Code, value: Value) -> Value:
    """Whether a sequence pattern can match. To the interpreter, a container is no sequence."""

    def matches(case: Value) -> Value:
        is_list = isinstance(case.type, types.BaseTuple | types.List | types.ListType)
        return code.constant(is_list or getattr(case.type, "is_python_list", False))

    return each_case(code, value, matches)


@step
def uniform(code: Code, values: Value) -> Value:
    """A tuple of several types as a tuple of one, which a loop can step through."""
    kind = Merging(code.context.typing_context).unify_types(*values.type) or either(values.type)
    kind = types.unliteral(kind)
    items = [code.cast(item, kind) for item in code.items(values)]
    result = types.UniTuple(kind, len(items))
    return shared(code, Value(result, code.context.make_tuple(code.builder, result, items)))


def _magnitude(code: Code, number: Any) -> Any:
    return code.builder.call(code.builder.module.declare_intrinsic("llvm.fabs", [DOUBLE]), [number])


@step
def rounding(code: Code, total: Value, item: Value) -> Value:
    """What `total + item` loses, where this Python's `sum` would keep count of it."""
    builder = code.builder

    def loss(one: Value, other: Value) -> Value:
        counts_integers = sys.version_info >= (3, 14) and is_number(other.type)
        if not isinstance(one.type, types.Float) or not (
            counts_integers or isinstance(other.type, types.Float)
        ):
            return _ZERO
        first, second = (convert(code, types.float64, False, each).ll for each in (one, other))
        is_larger = builder.fcmp_ordered(">=", _magnitude(code, first), _magnitude(code, second))
        large = builder.select(is_larger, first, second)
        small = builder.select(is_larger, second, first)
        gap = builder.fsub(large, builder.fadd(first, second))
        return Value(types.float64, builder.fadd(gap, small))

    return _ZERO if code.options.fastmath else each_pair(code, total, item, loss)


@step
def corrected(code: Code, total: Value, lost: Value) -> Value:
    builder = code.builder
    is_finite = builder.fcmp_ordered("<", _magnitude(code, lost.ll), DOUBLE(float("inf")))
    matters = builder.and_(is_finite, builder.fcmp_ordered("!=", lost.ll, _ZERO.ll))

    def correct(case: Value) -> Value:
        if case.type == types.float64:
            case = case._replace(
                ll=builder.select(matters, builder.fadd(case.ll, lost.ll), case.ll)
            )
        return Value(total.type, code.cast(case, total.type))

    return shared(code, each_case(code, total, correct))


@step
def has_nan(code: Code, value: Value) -> Value:
    def test(case: Value) -> Value:
        found = FALSE
        if isinstance(case.type, types.Float):
            found = code.builder.fcmp_unordered("uno", case.ll, case.ll)
        elif isinstance(case.type, types.BaseTuple):
            for item in code.items(case):
                found = code.builder.or_(found, run(code, has_nan, item).ll)
        return Value(types.boolean, found)

    return each_case(code, value, test)


@step
def staging_for(code: Code, target: Value) -> Value:
    """What `extend` appends to. A container takes all of its new elements or none."""
    if isinstance(target.type, Sequence):
        return given_out(code, new_store(code, target.type.item.info))
    return shared(code, target)


@step
def is_container(code: Code, value: Value) -> Value:
    return Value(types.boolean, TRUE if isinstance(value.type, Sequence) else FALSE)
