"""Cuts instructions into blocks before they are read, and removes needless blocks afterwards."""

from __future__ import annotations

from itertools import pairwise

from packed._compiler.frontend.flow import predecessors, reverse_postorder
from packed._compiler.frontend.graph import Action, Block
from packed._compiler.frontend.versions import ENDS, JUMPS, Instruction


def split(instructions: list[Instruction]) -> dict[Block, list[Instruction]]:
    """Blocks that are linked but still empty, the entry first, and the instructions of each."""
    starts = {0, len(instructions)}
    for place, instruction in enumerate(instructions):
        if instruction.name in JUMPS:
            starts.add(_destination(instruction))
        if instruction.name in JUMPS or instruction.name in ENDS:
            starts.add(place + 1)
        if instruction.handler is not instructions[place - 1].handler:
            starts.add(place)
        if instruction.handler is not None:
            starts.add(instruction.handler.start)
    blocks = {start: Block() for start in starts}
    spans: dict[Block, list[Instruction]] = {Block(successors=[blocks[0]]): []}
    for start, end in pairwise(sorted(starts)):
        block, last = blocks[start], instructions[end - 1]
        spans[block] = instructions[start:end]
        if last.name not in ENDS:
            block.successors.append(blocks[end])
        if last.name in JUMPS:
            block.successors.append(blocks[_destination(last)])
        if last.handler is not None:
            block.handler = blocks[last.handler.start]
    return spans


def _destination(jump: Instruction) -> int:
    place = jump.arguments[0]
    assert isinstance(place, int)
    return place


def tidy(entry: Block) -> list[Block]:
    """Skips blocks that only jump, and joins those that always run one after the other."""
    blocks = reverse_postorder(entry)
    forward: dict[Block, Block] = {}
    for block in reversed(blocks):
        if block.statements[0].action is Action.JUMP:
            forward[block] = forward.get(block.successors[0], block.successors[0])
    for block in blocks:
        block.successors = [forward.get(successor, successor) for successor in block.successors]
    blocks = reverse_postorder(entry)
    sources = predecessors(blocks)
    absorbed = set()
    for block in blocks:
        while block not in absorbed and block.statements[-1].action is Action.JUMP:
            following = block.successors[0]
            if len(sources[following]) > 1 or following.handler is not block.handler:
                break
            block.statements[-1:] = following.statements
            block.successors = following.successors
            absorbed.add(following)
    return [block for block in blocks if block not in absorbed]
