"""`numpy.asarray` of a fixed array of numbers: a NumPy array over the field's own bytes.

The array owns nothing and does not hold its record in place. passes/array_views.py makes that safe.
"""

import math
from typing import Any

import numpy
from numba import from_dtype
from numba.core import types

from packed._interop.dtypes import dtype_of
from packed._jit.codegen.emit import NULL, POINTER, WORD, Code, Value
from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import populate_array, struct_value
from packed._jit.ops.steps import step
from packed._jit.types.invocables import call_numba
from packed._jit.types.positions import address
from packed._jit.types.strings import same_bytes
from packed._jit.types.views import Fixed


def _over(code: Code, field: Value) -> Value:
    info = field.type.info if isinstance(field.type, Fixed) else None
    dtype = dtype_of(info) if info and not info.holds_pointers else None
    if dtype is None or dtype.base.kind not in "iuf" or not dtype.base.isnative:
        raise Refusal(
            f"NumPy can take a fixed array of numbers in native byte order here, not {field.type}: "
            "loop over it, or pass a column as an argument"
        )
    shape: list[int] = []
    while dtype.shape:
        shape, dtype = [*shape, *dtype.shape], dtype.base
    kind = types.Array(from_dtype(dtype), len(shape), "C", aligned=False)
    array = code.context.make_array(kind)(code.context, code.builder)
    data = code.builder.bitcast(address(code, code.part(field, "position")), array.data.type)
    strides = [WORD(dtype.itemsize * math.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    populate_array(array, data, list(map(WORD, shape)), strides, WORD(dtype.itemsize), None)
    return Value(kind, struct_value(array))


def _is_writable(code: Code, field: Value) -> Any:
    position = code.part(field, "position")
    return position.type.writable(code, position)


@step
def copied_array(code: Code, field: Value) -> Value:
    return call_numba(code, numpy.copy, _over(code, field))


@step
def viewed_array(code: Code, field: Value) -> Value:
    """Read-only storage gives a copy, so that a write can be noticed rather than crash."""
    array = _over(code, field)
    result = code.variable(array.ll)
    with code.unless(_is_writable(code, field)):
        code.builder.store(call_numba(code, numpy.copy, array).ll, result)
    return Value(array.type, code.builder.load(result))


def require_in_place(code: Code, field: Value, array: Value) -> Value:
    builder = code.builder
    now = address(code, code.part(field, "position"))
    data = builder.bitcast(code.get(array, "data"), POINTER)
    owner = builder.bitcast(code.get(array, "meminfo"), POINTER)
    with builder.if_else(code.compare(owner, "==", NULL)) as (is_view, is_copy):
        with is_view:
            message = "the container moved while a NumPy array viewed it: call asarray again"
            code.require(code.compare(now, "==", data), BufferError, message)
        with is_copy:
            is_intact = same_bytes(code, now, data, field.type.info.size)
            code.require(is_intact, ValueError, "assignment destination is read-only")
    return code.none()
