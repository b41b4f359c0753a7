"""Iteration, which sees appends and raises once anything has been removed or reordered."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import overload

from packed._core import StaleViewError
from packed._jit.codegen.emit import INT, POINTER, VOID, WORD, Code, Value
from packed._jit.numba_compat import RefType, iternext_impl, lower_builtin
from packed._jit.types.base import (
    NUMBER,
    Cursor,
    Either,
    each_case,
    item_at,
    iterated,
)
from packed._jit.types.copies import as_owned
from packed._jit.types.invocables import current_options
from packed._jit.types.objects import Items
from packed._jit.types.positions import address
from packed._jit.types.tables import Walked
from packed._jit.types.views import List, Sequence

_MEASURES = types.UniTuple(NUMBER, 2)
_FINISHED = 1 << 62  # an index that no later append brings into range
_LINE = 64
_AHEAD = 16384
_BURST = 512


def _measure(code: Code, source: Value) -> list[Value]:
    def measure(case: Value) -> Value:
        both = iterated(case).measure(code, case)
        return Value(_MEASURES, code.context.make_tuple(code.builder, _MEASURES, both))

    return code.items(each_case(code, source, measure))


def _prefetch(code: Code, start: Any, size: int) -> None:
    kind = ir.FunctionType(VOID, [POINTER, INT, INT, INT])
    prefetch = code.builder.module.declare_intrinsic("llvm.prefetch", [POINTER], kind)
    for ahead in range(_AHEAD, _AHEAD + min(size, _BURST), _LINE):
        line = code.builder.gep(start, [WORD(ahead)])
        code.builder.call(prefetch, [line, INT(0), INT(3), INT(1)])


def _fetch_later_lists(code: Code, source: Value) -> None:
    """Inline and compacted lists are followed in memory by the next ones. Their lengths defeat
    branch prediction, so the processor does not run far enough ahead to fetch those by itself."""
    header = address(code, code.part(source, "position"))
    _prefetch(code, header, source.type.info.size)
    with code.builder.if_then(code.compare(code.header(header, "list.capacity"), "<", 0)):
        # As many bytes as this list has. Within the loop, a prefetch would stop vectorisation.
        heap = code.header(header, "list.heap", POINTER)
        size = code.multiply(code.header(header, "list.length"), source.type.item.info.size)
        size = code.builder.select(code.compare(size, "<", _AHEAD), size, WORD(_AHEAD))
        with cgutils.for_range_slice(code.builder, WORD(0), size, WORD(_BURST)) as (offset, _):
            _prefetch(code, code.at(heap, offset), _BURST)


@lower_builtin("getiter", Sequence)
@lower_builtin("getiter", Walked)
@lower_builtin("getiter", Either)
@lower_builtin("getiter", Items)
def _start(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    code = Code(context, builder, current_options())
    source = Value(signature.args[0], args[0])
    _, epoch = _measure(code, source)
    if isinstance(source.type, List):
        _fetch_later_lists(code, source)
    return code.make(Cursor(source.type), source=source, next=code.scratch(8, True), epoch=epoch).ll


@lower_builtin("iternext", Cursor)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    code = Code(context, builder, current_options())
    cursor = Value(signature.args[0], args[0])
    source = code.part(cursor, "source")
    length, epoch = _measure(code, source)
    code.require(
        code.compare(epoch.ll, "==", code.get(cursor, "epoch")),
        StaleViewError,
        source.type.disturbed,
    )
    start = code.load(code.get(cursor, "next"), WORD)
    index = each_case(
        code, source, lambda case: Value(NUMBER, iterated(case).skip_gaps(code, case, start))
    ).ll
    more = code.compare(index, "<", length.ll)
    result.set_valid(more)
    with builder.if_else(more) as (within, past_the_end):
        with within:
            result.yield_(as_owned(code, item_at(code, source, Value(NUMBER, index), epoch)).ll)
            code.store(code.get(cursor, "next"), code.add(index, 1))
        with past_the_end:
            code.store(code.get(cursor, "next"), WORD(_FINISHED))


@overload(sum)
def _sum(iterable: Any, start: Any = 0) -> Any:
    def add_up(iterable: Any, start: Any = 0) -> Any:
        for value in iterable:
            start = start + value
        return start

    return add_up if isinstance(iterable, Sequence | Walked) else None
