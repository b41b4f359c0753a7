"""Keeps temporaries and new containers alive without counting references in loops.

Views own nothing. Each statement that can make a record or container has slots in its function's
frame, which hold what it made: a temporary's bytes, or the `keeper` (a Numba meminfo) of heap
storage. When the statement runs again it takes a slot that no live variable points into, and the
function lets go of all keepers as it exits.

`depth` counts the calls between a value and the frame that holds it. A returned value of depth 0
is about to lose its holder, so it leaves with a negative depth for the caller to `settle`.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types

from packed._jit.codegen.emit import FALSE, NULL, POINTER, Code, Value
from packed._jit.types.base import parts_of
from packed._jit.types.positions import Root, Stack, payload_type

HANDED_OVER = -1  # with its payload, or with a reference to its keeper
LENT = -2  # with a keeper that something else holds for the moment
_SAME_AS_FIRST = -3  # and on down: the same temporary as an earlier one in the same tuple


class Frame:
    """What a function must do as it exits. post_lowering.py writes that after its body."""

    def __init__(self) -> None:
        self.keepers: list[Any] = []
        self.references: dict[str, list[Any]] = {}  # by variable; see passes/holding.py
        self.locks: dict[object, tuple[Any, Value]] = {}
        self.faults: Any = None


def frame_of(code: Code) -> Frame:
    frame: Frame = vars(code.builder.function).setdefault("packed_frame", Frame())
    return frame


def exit_slot(code: Code, slots: list[Any]) -> Any:
    """A pointer variable that is NULL from the function's entry on."""
    with code.builder.goto_entry_block():
        slot = code.builder.alloca(POINTER)
        code.builder.store(NULL, slot)
    slots.append(slot)
    return slot


def _count(code: Code, keeper: Any, change: Callable[..., None]) -> None:
    with code.builder.if_then(code.compare(keeper, "!=", NULL)):
        change(code.builder, types.MemInfoPointer(types.voidptr), keeper)


def retain(code: Code, keeper: Any) -> None:
    _count(code, keeper, code.context.nrt.incref)


def release(code: Code, keeper: Any) -> None:
    _count(code, keeper, code.context.nrt.decref)


def hold(code: Code, keeper: Any) -> None:
    """Takes over a reference until this point is next reached."""
    slot = exit_slot(code, frame_of(code).keepers)
    release(code, code.builder.load(slot))
    code.builder.store(keeper, slot)


@functools.cache
def anchors(kind: Any) -> tuple[Any, ...]:
    """The Root and Stack types within a type, in order."""
    if isinstance(kind, Root | Stack):
        return (kind,)
    return tuple(anchor for part in parts_of(kind) for anchor in anchors(part))


def map_anchors(code: Code, value: Value, visit: Callable[[Value], Value]) -> Value:
    if isinstance(value.type, Root | Stack):
        return visit(value)
    struct = value.ll
    for index, kind in enumerate(parts_of(value.type)):
        if anchors(kind):
            part = Value(kind, code.builder.extract_value(struct, index))
            struct = code.builder.insert_value(struct, map_anchors(code, part, visit).ll, index)
    return value._replace(ll=struct)


def _holder(code: Code, anchor: Value) -> Any:
    return code.get(anchor, "keeper" if isinstance(anchor.type, Root) else "base")


def is_among(code: Code, pointer: Any, others: list[Any]) -> Any:
    matches = (code.compare(pointer, "==", other) for other in others)
    return functools.reduce(code.builder.or_, matches, FALSE)


def first_free(code: Code, slots: list[Any], contents: list[Any], taken: list[Any]) -> Any:
    """There is one slot more than there are pointers in `taken`, so one is free."""
    chosen = slots[-1]
    for slot, content in zip(slots[:-1], contents, strict=False):
        used = code.builder.and_(is_among(code, content, taken), code.compare(content, "!=", NULL))
        chosen = code.builder.select(used, chosen, slot)
    return chosen


def settle(code: Code, value: Value, *live: Value) -> Value:
    """Gives whatever is new in `value` a slot, other than those that `live` values point into."""
    builder = code.builder
    taken: dict[Any, list[Any]] = {}
    bases: list[Any] = []

    def note(anchor: Value) -> Value:
        taken.setdefault(anchor.type, []).append(_holder(code, anchor))
        return anchor

    def settle_stack(anchor: Value, others: list[Any]) -> Value:
        slots = [code.scratch(anchor.type.info.size) for _ in range(len(others) + 1)]
        slot = first_free(code, slots, slots, others)
        depth = code.get(anchor, "depth")
        arrived = code.compare(depth, "==", HANDED_OVER)
        with builder.if_then(arrived):
            code.store(slot, code.get(anchor, "payload"))
        base = builder.select(arrived, slot, code.get(anchor, "base"))
        for number, earlier in enumerate(bases):
            base = builder.select(code.compare(depth, "==", _SAME_AS_FIRST - number), earlier, base)
        bases.append(base)
        return code.change(anchor, base=base, payload=payload_type(anchor.type.info_key)(None))

    def settle_root(anchor: Value, others: list[Any]) -> Value:
        slots = [exit_slot(code, frame_of(code).keepers) for _ in range(len(others) + 1)]
        depth, keeper = code.get(anchor, "depth"), code.get(anchor, "keeper")
        with builder.if_then(code.compare(depth, "<", 0)):
            contents = [builder.load(slot) for slot in slots]
            with builder.if_else(is_among(code, keeper, contents)) as (kept_already, new):
                with kept_already, builder.if_then(code.compare(depth, "==", HANDED_OVER)):
                    release(code, keeper)
                with new:
                    slot = first_free(code, slots, contents, others)
                    with builder.if_then(code.compare(depth, "==", LENT)):
                        retain(code, keeper)
                    old = builder.load(slot)
                    builder.store(keeper, slot)
                    release(code, old)
        return anchor

    def visit(anchor: Value) -> Value:
        settle_one = settle_root if isinstance(anchor.type, Root) else settle_stack
        anchor = settle_one(anchor, taken.get(anchor.type, []))
        depth = code.get(anchor, "depth")
        here = builder.select(code.compare(depth, "<", 0), depth.type(0), depth)
        return code.change(anchor, depth=here)

    for each in live:
        map_anchors(code, each, note)
    return map_anchors(code, value, visit)


def hand_over(code: Code, value: Value) -> Value:
    """Prepares a value to be returned."""
    builder = code.builder
    bases: list[Any] = []

    def visit(anchor: Value) -> Value:
        depth, holder = code.get(anchor, "depth"), _holder(code, anchor)
        ours = code.compare(depth, "==", 0)
        # Of an absent alternative every member is zero, and stays so.
        present = code.compare(holder, "!=", NULL)
        leaving = builder.and_(ours, present)
        depth = builder.select(
            builder.and_(ours, builder.not_(present)), depth, builder.sub(depth, depth.type(1))
        )
        if isinstance(anchor.type, Root):
            with builder.if_then(leaving):
                retain(code, holder)
            return code.change(anchor, depth=depth)
        kind = payload_type(anchor.type.info_key)
        payload = cgutils.alloca_once_value(builder, kind(None))
        with builder.if_then(leaving):
            builder.store(code.load(holder, kind), payload)
        for number, earlier in reversed(list(enumerate(bases))):
            twin = builder.and_(leaving, code.compare(holder, "==", earlier))
            depth = builder.select(twin, depth.type(_SAME_AS_FIRST - number), depth)
        bases.append(holder)
        return code.change(anchor, depth=depth, payload=builder.load(payload))

    return map_anchors(code, value, visit)
