"""Runs of bytes in memory, and converting between those and Numba's strings."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types

from packed._jit.codegen.emit import (
    FALSE,
    INT,
    NO_EFFECT,
    NULL,
    POINTER,
    TRUE,
    VOID,
    WORD,
    Code,
    Value,
    declare_effect,
)
from packed._jit.types.copies import new_block
from packed._jit.types.leaves import constant_row
from packed._types.logical.text import HIGHEST_CODE_POINT

declare_effect(NO_EFFECT, "text_count", "text_decode", "text_encode", "text_holds")


class Run(NamedTuple):
    data: Any
    length: Any

    @classmethod
    def constant(cls, code: Code, data: bytes) -> "Run":
        return cls(constant_row(code, data + b"\0"), WORD(len(data)))


def _memcmp(code: Code, first: Any, second: Any, size: Any) -> Any:
    kind = ir.FunctionType(INT, [POINTER, POINTER, WORD])
    compare = cgutils.get_or_insert_function(code.builder.module, kind, "memcmp")
    return code.builder.call(compare, [first, second, size])


def same_bytes(code: Code, first: Any, second: Any, size: int) -> Any:
    if size == 0:
        return TRUE
    if size <= 32:
        unit = ir.IntType(8 * size)
        return code.compare(code.load(first, unit), "==", code.load(second, unit))
    return code.compare(_memcmp(code, first, second, WORD(size)), "==", 0)


def matches_at(code: Code, whole: Run, start: Any, part: Run, fits: Any) -> Any:
    """Whether the part, provided that it `fits`, lies in the whole from `start` on."""
    builder, found = code.builder, code.variable(FALSE)
    done = builder.append_basic_block("compared")

    def settle(applies: Any, is_same: Callable[[], Any]) -> None:
        with builder.if_then(applies):
            builder.store(is_same(), found)
            builder.branch(done)

    def same_at(size: int, *offsets: Any) -> Any:
        pairs = (
            (code.at(whole.data, code.add(start, at)), code.at(part.data, at)) for at in offsets
        )
        return functools.reduce(builder.and_, (same_bytes(code, *pair, size) for pair in pairs))

    def by_call() -> Any:
        order = _memcmp(code, code.at(whole.data, start), part.data, part.length)
        return code.compare(order, "==", 0)

    settle(builder.not_(fits), lambda: FALSE)
    settle(code.compare(part.length, ">", 16), by_call)
    for size in (8, 4, 2, 1):  # two loads that overlap cover a short run without a call
        last = code.add(part.length, -size)
        settle(code.compare(last, ">=", 0), functools.partial(same_at, size, 0, last))
    builder.store(TRUE, found)
    builder.branch(done)
    builder.position_at_end(done)
    return builder.load(found)


def order_of(code: Code, first: Run, second: Run) -> Any:
    """Below, at or above zero."""
    builder, difference = code.builder, code.builder.sub(first.length, second.length)
    shorter = builder.select(code.compare(difference, "<", 0), first.length, second.length)
    order = builder.sext(_memcmp(code, first.data, second.data, shorter), WORD)
    return builder.select(code.compare(order, "==", 0), difference, order)


def count_points(code: Code, run: Run, encoding: str) -> tuple[Any, Any]:
    """The number of code points, and all their bits."""
    bits = code.variable(WORD(0))
    count = code.call("text_count", WORD, *run, HIGHEST_CODE_POINT[encoding], bits)
    message = f"this text field holds bytes that are not {encoding} text"
    code.require(code.compare(count, ">=", 0), ValueError, message)
    return count, code.builder.load(bits)


def decoded(code: Code, run: Run, encoding: str, lasts: bool = True) -> Value:
    """A string that the frame holds. Unless it `lasts`, it may lie over the run itself."""
    builder = code.builder
    count, bits = count_points(code, run, encoding)
    is_ascii, is_narrow = code.compare(bits, "<", 0x80), code.compare(bits, "<", 0x100)
    width = builder.select(code.compare(bits, "<", 0x10000), WORD(2), WORD(4))
    width = builder.select(is_narrow, WORD(1), width)
    data, keeper = code.variable(run.data), code.variable(NULL)
    with builder.if_then(TRUE if lasts else builder.not_(is_ascii)):
        made, points = new_block(code, code.multiply(code.add(count, 1), width))
        code.call("text_decode", VOID, *run, HIGHEST_CODE_POINT[encoding], points, width)
        builder.store(points, data)
        builder.store(made, keeper)
    return code.make(
        types.unicode_type,
        data=builder.load(data),
        length=count,
        kind=builder.trunc(width, INT),
        is_ascii=builder.zext(is_ascii, INT),
        hash=-1,
        meminfo=builder.load(keeper),
    )


def encoded(code: Code, string: Value, encoding: str) -> tuple[Any, Run]:
    """Whether the encoding has all of a string's characters, and its bytes."""
    builder = code.builder
    if isinstance(string.type, types.StringLiteral):
        text = string.type.literal_value
        try:
            return TRUE, Run.constant(code, text.encode(encoding))
        except UnicodeError:
            return FALSE, Run.constant(code, text.encode("utf-8", "surrogatepass"))
    points, length = code.get(string, "data"), code.get(string, "length")
    data, size = code.variable(points), code.variable(length)
    with builder.if_then(code.compare(code.get(string, "is_ascii"), "==", 0), likely=False):
        _, block = new_block(code, code.add(code.multiply(length, 4), 1))
        width, highest = builder.zext(code.get(string, "kind"), WORD), HIGHEST_CODE_POINT[encoding]
        builder.store(code.call("text_encode", WORD, points, width, length, highest, block), size)
        builder.store(block, data)
    used = builder.load(size)
    is_valid = code.compare(used, ">=", 0)
    return is_valid, Run(builder.load(data), builder.select(is_valid, used, builder.not_(used)))
