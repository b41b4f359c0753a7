"""Has the functions of `random` draw, in each chunk, from a stream of the chunk's own."""

from __future__ import annotations

import sys
from dataclasses import replace

from packed._compiler.ir.emitter import Emitter, word
from packed._compiler.ir.nodes import Atom, Effect, ObjectAddress, Operation, Routine

START_STREAM = Routine("start_stream", None, ("i64", "i64"), Effect.READS | Effect.WRITES)
_SEED = Routine("draw_bits", "i64", ("ref", "i64"), Effect.READS | Effect.WRITES | Effect.NEEDS_GIL)
_NAMES = ("draw_float", "draw_bits", "is_plain_generator")


def is_shared_generator(atom: Atom) -> bool:
    """Whether it is the `Random` whose methods are the module's functions."""
    module = sys.modules.get("random")
    if module is None or not isinstance(atom, ObjectAddress):
        return False
    return atom.value is getattr(module.seed, "__self__", module)


def is_draw(operation: Operation) -> bool:
    name = operation.detail.name if isinstance(operation.detail, Routine) else ""
    return name.removesuffix("_in_chunk") in _NAMES and is_shared_generator(operation.operands[0])


def draw_from_streams(operations: list[Operation], code: Emitter) -> Atom | None:
    """Changes the draws, and emits the one that seeds their streams, if there are any."""
    draws = list(filter(is_draw, operations))
    for each in draws:
        assert isinstance(each.detail, Routine)
        name = each.detail.name.removesuffix("_in_chunk") + "_in_chunk"
        each.detail = replace(
            each.detail, name=name, effects=each.detail.effects & ~Effect.NEEDS_GIL
        )
    return code.routine(_SEED, draws[0].operands[0], word(64)) if draws else None
