"""Values that are a copy of a row: frozen records and text.

Growable text that has moved out is copied too, into a block that the value's `keeper` counts as
Numba counts a string's. Within an operation such a value is `lent`: an argument by the caller, and
a fresh copy by the frame. What an operation gives to Numba is retained then, if it was lent.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import types

from packed._jit.codegen.emit import (
    FALSE,
    NO_EFFECT,
    NULL,
    TRUE,
    VOID,
    WORD,
    Code,
    Value,
    declare_effect,
)
from packed._jit.types.base import Keyed, Visible, parts_of
from packed._jit.types.lifetimes import hold, retain
from packed._jit.types.positions import Payload, payload_type

declare_effect(NO_EFFECT, "moved_bytes", "rehome")


class Copied(Keyed, Visible):
    def members(self) -> dict[str, Any]:
        members: dict[str, Any] = {"payload": Payload(self.info_key)}
        if self.info.holds_blobs:
            members |= {"keeper": types.MemInfoPointer(types.voidptr), "lent": types.boolean}
        return members

    def received(self, code: Code, value: Value) -> Value:
        return code.change(value, lent=FALSE) if self.info.holds_blobs else value


def spill(code: Code, value: Value) -> Any:
    """The address of a copy of the bytes of a `Copied`, or of a position that has a payload."""
    row = code.scratch(value.type.info.size)
    code.store(row, code.get(value, "payload"))
    return row


def new_block(code: Code, size: Any) -> tuple[Any, Any]:
    """A keeper and its memory, which last until this point is next reached."""
    keeper = code.context.nrt.meminfo_alloc_unchecked(code.builder, size)
    code.require(code.compare(keeper, "!=", NULL), MemoryError, "out of memory")
    hold(code, keeper)
    return keeper, code.context.nrt.meminfo_data(code.builder, keeper)


def copy_of_row(code: Code, kind: Copied, pointer: Any, may_have_moved: Any = TRUE) -> Value:
    value = code.make(kind, payload=code.load(pointer, payload_type(kind.info_key)))
    if not kind.info.holds_blobs:
        return value
    result = code.variable(value.ll)
    with code.builder.if_then(may_have_moved, likely=False):
        row, info = spill(code, value), code.info(kind.info_key)
        size = code.call("moved_bytes", WORD, info, row)
        with code.builder.if_then(code.compare(size, "!=", 0)):
            code.require(
                code.compare(size, ">", 0),
                RuntimeError,
                "cached code needs a class that has changed",
            )
            keeper, block = new_block(code, size)
            code.call("rehome", VOID, info, row, block, 0)
            payload = code.load(row, payload_type(kind.info_key))
            code.builder.store(
                code.make(kind, payload=payload, keeper=keeper, lent=TRUE).ll, result
            )
    return Value(kind, code.builder.load(result))


def adopt_row(code: Code, kind: Copied, row: Any) -> tuple[Value, Any]:
    """For an argument: takes over the blocks that a row owns. Also says if memory ran out."""
    builder, keeper, failed = code.builder, code.variable(NULL), code.variable(FALSE)
    if not kind.info.holds_blobs:
        return copy_of_row(code, kind, row), FALSE
    info = code.info(kind.info_key)
    size = code.call("moved_bytes", WORD, info, row)
    with builder.if_then(code.compare(size, ">", 0)):
        made, block = code.context.nrt.meminfo_alloc_unchecked(builder, size), code.variable(NULL)
        builder.store(made, keeper)
        builder.store(code.compare(made, "==", NULL), failed)
        with builder.if_then(code.compare(made, "!=", NULL)):
            builder.store(code.context.nrt.meminfo_data(builder, made), block)
        code.call("rehome", VOID, info, row, builder.load(block), 1)
    payload = code.load(row, payload_type(kind.info_key))
    return code.make(kind, payload=payload, keeper=builder.load(keeper)), builder.load(failed)


@functools.cache
def _has_keeper(kind: Any) -> bool:
    if isinstance(kind, Copied):
        return kind.info.holds_blobs
    return any(map(_has_keeper, parts_of(kind)))


def _map_kept(code: Code, value: Value, visit: Callable[[Value], Value]) -> Value:
    if not _has_keeper(value.type):
        return value
    if isinstance(value.type, Copied):
        return visit(value)
    struct = value.ll
    for index, kind in enumerate(parts_of(value.type)):
        if _has_keeper(kind):
            part = _map_kept(code, Value(kind, code.builder.extract_value(struct, index)), visit)
            struct = code.builder.insert_value(struct, part.ll, index)
    return value._replace(ll=struct)


def as_lent(code: Code, value: Value) -> Value:
    return _map_kept(code, value, lambda kept: code.change(kept, lent=TRUE))


def as_owned(code: Code, value: Value) -> Value:
    def visit(kept: Value) -> Value:
        retain(code, code.builder.select(code.get(kept, "lent"), code.get(kept, "keeper"), NULL))
        return code.change(kept, lent=FALSE)

    return _map_kept(code, value, visit)


def retained(code: Code, value: Value) -> Value:
    """An argument as a result, which must bring its own references."""
    code.context.nrt.incref(code.builder, value.type, value.ll)
    return _map_kept(code, value, lambda kept: code.change(kept, lent=FALSE))
