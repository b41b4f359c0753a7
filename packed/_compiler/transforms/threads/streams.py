"""Has the functions of `random` draw, in each chunk, from a stream of the chunk's own."""

from __future__ import annotations

import sys

from packed._compiler import ir

_NAMES = ("draw_float", "draw_bits", "is_plain_generator")


def is_shared_generator(atom: ir.Atom) -> bool:
    """Whether it is the `Random` whose methods are the module's functions."""
    module = sys.modules.get("random")
    if module is None or not isinstance(atom, ir.ObjectAddress):
        return False
    return atom.value is getattr(module.seed, "__self__", module)


def is_draw(operation: ir.Operation) -> bool:
    name = operation.detail.name if isinstance(operation.detail, ir.Routine) else ""
    return name.removesuffix("_in_chunk") in _NAMES and is_shared_generator(operation.operands[0])


def draw_from_streams(operations: list[ir.Operation], code: ir.Emitter) -> ir.Atom | None:
    """Changes the draws, and emits the one that seeds their streams, if there are any."""
    draws = list(filter(is_draw, operations))
    for each in draws:
        assert isinstance(each.detail, ir.Routine)
        each.detail = ir.Routine.named(each.detail.name.removesuffix("_in_chunk") + "_in_chunk")
    return code.routine("draw_bits", draws[0].operands[0], 64) if draws else None
