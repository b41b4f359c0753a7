"""Where the values of a function's variables go."""

from typing import Any

from numba.core import ir

from packed._jit.numba_compat import analysis
from packed._jit.passes.statements import read_by


def live_after(blocks: dict[int, Any]) -> dict[int, set[str]]:
    """By the id of each assignment: the other variables that will be read after it."""
    graph, uses = analysis.compute_cfg_from_blocks(blocks), analysis.compute_use_defs(blocks)
    on_entry = analysis.compute_live_map(graph, blocks, uses.usemap, uses.defmap)
    result = {}
    for label, block in blocks.items():
        live = {name for successor, _ in graph.successors(label) for name in on_entry[successor]}
        for statement in reversed(block.body):
            if isinstance(statement, ir.Assign):
                live.discard(statement.target.name)
                result[id(statement)] = set(live)
            live.update(variable.name for variable in read_by(statement))
    return result


def reached(assignments: list[Any], name: str) -> set[str]:
    """A variable, and all that these assignments make from it."""
    names = {name}
    while True:
        more = {
            each.target.name for each in assignments if any(v.name in names for v in read_by(each))
        }
        if more <= names:
            return names
        names |= more
