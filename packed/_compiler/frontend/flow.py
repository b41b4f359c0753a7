"""The order of a graph's blocks, the variables that are live in them, and a graph as text."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType

from packed._compiler import ir
from packed._compiler.frontend.graph import Action, Block, Graph, Operand, Statement


def _targets(block: Block) -> list[Block]:
    return block.successors if block.handler is None else [*block.successors, block.handler]


def _search(entry: Block, targets: Callable[[Block], list[Block]]) -> list[Block]:
    """Reverse postorder, in which a block's later targets come later."""
    return ir.postorder(entry, lambda block: reversed(targets(block)))[::-1]


def predecessors(blocks: list[Block]) -> dict[Block, list[Block]]:
    """The blocks that lead to each, by a jump or an exception, once for each edge."""
    found: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for target in _targets(block):
            found[target].append(block)
    return found


def _loop_exits(order: list[Block]) -> dict[Block, list[Block]]:
    """For the header of each loop, the blocks outside it that the loop leads to."""
    place = {block: index for index, block in enumerate(order)}
    sources = predecessors(order)
    exits = {}
    for start, header in enumerate(order):
        pending = [block for block in sources[header] if place[block] >= start]
        if not pending:
            continue
        body = {header}
        while pending:
            block = pending.pop()
            if block not in body and place[block] > start:
                body.add(block)
                pending += sources[block]
        outside = {target for block in body for target in _targets(block)} - body
        exits[header] = sorted(outside, key=place.__getitem__)
    return exits


def reverse_postorder(entry: Block) -> list[Block]:
    """The blocks that can be reached, handlers included, with each loop's blocks together."""
    order = _search(entry, _targets)
    exits = _loop_exits(order)
    if not exits:
        return order
    return _search(entry, lambda block: _targets(block) + exits.get(block, []))


def live_variables(graph: Graph) -> dict[Block, frozenset[str]]:
    """The variables that may be read before they are assigned, from the start of each block."""
    live: dict[Block, frozenset[str]] = dict.fromkeys(graph.blocks, frozenset())
    sources = predecessors(graph.blocks)
    pending = dict.fromkeys(graph.blocks)
    while pending:
        block, _ = pending.popitem()
        if (names := _live_on_entry(block, live)) != live[block]:
            live[block] = names
            pending |= dict.fromkeys(sources[block])
    return live


def _live_on_entry(block: Block, live: dict[Block, frozenset[str]]) -> frozenset[str]:
    names = set[str]().union(*(live[successor] for successor in block.successors))
    for statement in reversed(block.statements):
        if statement.target is not None:
            names.discard(statement.target)
        if statement.action is Action.NEXT:
            names |= live[block.successors[1]]
        names.update(operand for operand in statement.operands if isinstance(operand, str))
    if block.handler is not None:
        names |= live[block.handler]
    return frozenset(names)


def show(graph: Graph) -> str:
    """The graph as text, with a line for each block and each statement."""
    labels = {block: f"b{index}" for index, block in enumerate(graph.blocks)}
    lines = [f"{graph.code.co_name}({', '.join(graph.parameters)})"]
    for block, label in labels.items():
        lines.append(f"{label}:" + (f" except {labels[block.handler]}" if block.handler else ""))
        lines += [f"    {_show_statement(statement)}" for statement in block.statements]
        if block.successors:
            lines[-1] += " -> " + ", ".join(labels[successor] for successor in block.successors)
    return "\n".join(lines)


def _show_statement(statement: Statement) -> str:
    text = statement.action.name.lower()
    if statement.operands:
        text += " " + ", ".join(map(_show_operand, statement.operands))
    if statement.detail:
        text += f"; {_show_value(statement.detail)}"
    return text if statement.target is None else f"{statement.target} = {text}"


def _show_operand(operand: Operand) -> str:
    return operand if isinstance(operand, str) else _show_value(operand.value)


def _show_value(value: object) -> str:
    if isinstance(value, CodeType):
        return f"<code {value.co_name}>"
    return getattr(value, "__qualname__", None) or repr(value)
