"""Reads `(first, *rest)` and the arguments of `f(first, *rest)` as sums of tuples.

Bytecode builds them in a list, whose length and item types inference cannot follow.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from packed._compiler.frontend import intrinsics
from packed._compiler.frontend.graph import Block, Constant, Operand, Statement


def with_item(start: tuple[object, ...], item: object) -> tuple[object, ...]:
    return start + (item,)  # noqa: RUF005


def with_items(start: tuple[object, ...], items: Iterable[object]) -> tuple[object, ...]:
    return start + tuple(items)


def fuse_starred_tuples(blocks: list[Block]) -> None:
    """Only a list that is made, filled and turned into a tuple within one block is replaced."""
    users: dict[Operand, list[Statement]] = defaultdict(list)
    for statement in (each for block in blocks for each in block.statements):
        for operand in statement.operands:
            users[operand].append(statement)
    for block in blocks:
        for statement in block.statements:
            if statement.callee is intrinsics.build_list and statement.target in users:
                steps = users[statement.target]
                if _fill_a_tuple(statement.target, steps) and set(steps) <= set(block.statements):
                    _fuse(statement, steps)


def _fill_a_tuple(name: Operand, steps: list[Statement]) -> bool:
    *adding, last = steps
    is_filled = adding and all(each.callee in (list.append, list.extend) for each in adding)
    return (
        bool(is_filled) and last.callee is tuple and all(each.operands[1] == name for each in steps)
    )


def _fuse(start: Statement, steps: list[Statement]) -> None:
    start.operands = Constant(intrinsics.build_tuple), *start.operands[1:]
    so_far = f"{start.target}"
    for number, step in enumerate(steps[:-1]):
        function = with_item if step.callee is list.append else with_items
        step.operands = Constant(function), so_far, *step.operands[2:]
        step.target = so_far = f"{start.target}.{number}"
    steps[-1].operands = Constant(tuple), so_far
