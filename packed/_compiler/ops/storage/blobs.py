"""The blocks that growable text moves out to. Their layout is in csrc/core/bytes.h."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from functools import partial

from packed._compiler import ir
from packed._compiler.infer import Context
from packed._compiler.ops.storage.places import Location
from packed._core import TypeInfo


def has_moved_out(c: Context, info: TypeInfo, at: Location) -> ir.Atom:
    return c.compare("eq", at.further(info.size - 1).load(c, "i8"), -1)


def blocks_in(
    c: Context, info: TypeInfo, at: Location, is_held: ir.Atom = ir.TRUE
) -> list[ir.Atom]:
    """The address of each block that a value without lists may own, or null where it does not."""
    if not info.holds_blobs:
        return []
    if info.kind == "blob":
        return [c.select(c.all_of(is_held, has_moved_out(c, info, at)), at.load(c, "ptr"), ir.NULL)]
    if info.element is not None:
        items = map(at.further, range(0, info.size, info.element.size))
        return [block for item in items for block in blocks_in(c, info.element, item, is_held)]
    found = []
    for tag, field in enumerate(info.fields):
        if info.kind == "variant":
            is_chosen = c.all_of(is_held, c.compare("eq", at.load(c, "i8"), tag))
            found += blocks_in(c, field.info, at.further(field.offset), is_chosen)
        else:
            found += blocks_in(c, field.info, at.field(field), is_held)
    return found


def free_blocks(c: Context, blocks: list[ir.Atom]) -> None:
    for block in blocks:
        c.when(c.compare("ne", block, 0), partial(c.routine, "free_block", block), likely=False)


def freed_on_failure(c: Context, info: TypeInfo, at: Location) -> AbstractContextManager[None]:
    """Frees the blocks of long text that a value has been given, should anything within fail."""
    if not info.holds_blobs:
        return nullcontext()
    return c.on_failure(lambda: free_blocks(c, blocks_in(c, info, at)))
