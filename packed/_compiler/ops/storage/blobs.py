"""The blocks that growable text moves out to. Their layout is in csrc/core/bytes.h."""

from __future__ import annotations

from packed._compiler.infer.builder import NULL, TRUE
from packed._compiler.infer.context import Context
from packed._compiler.infer.values.lattice import NONE, Value
from packed._compiler.ir.nodes import Atom, Effect, Routine
from packed._compiler.ops.storage.places import Location
from packed._core import TypeInfo

# Two threads must not free one block, so this is not for a loop that has let go of the GIL.
_FREE = Routine("free_block", None, ("ptr",), Effect.READS | Effect.WRITES | Effect.NEEDS_GIL)


def has_moved_out(c: Context, info: TypeInfo, at: Location) -> Atom:
    return c.compare("eq", at.further(info.size - 1).load(c, "i8"), -1)


def blocks_in(c: Context, info: TypeInfo, at: Location, is_held: Atom = TRUE) -> list[Atom]:
    """The address of each block that a value without lists may own, or null where it does not."""
    if not info.holds_blobs:
        return []
    if info.kind == "blob":
        return [c.select(c.all_of(is_held, has_moved_out(c, info, at)), at.load(c, "ptr"), NULL)]
    if info.element is not None:
        starts = range(0, info.size, info.element.size)
        parts = [(info.element, at.further(start), is_held) for start in starts]
    elif info.kind == "variant":
        tag = at.load(c, "i8")
        parts = [
            (
                member.info,
                at.further(member.offset),
                c.all_of(is_held, c.compare("eq", tag, number)),
            )
            for number, member in enumerate(info.fields)
        ]
    else:
        parts = [(field.info, at.field(field), is_held) for field in info.fields]
    return [block for part in parts for block in blocks_in(c, *part)]


def free_blocks(c: Context, blocks: list[Atom]) -> None:
    for block in blocks:

        def free(block: Atom = block) -> Value:
            c.routine(_FREE, block)
            return Value(NONE)

        c.either(c.compare("ne", block, 0), free, lambda: Value(NONE), likely=False)
