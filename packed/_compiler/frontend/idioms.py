"""Reads two idioms as calls of their own, since bytecode makes a needless list for each.

`[item] * count` becomes one call. `(first, *rest)` and the arguments of `f(first, *rest)` become
sums of tuples, whose lengths and item types inference can follow.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterable
from typing import SupportsIndex

from packed._compiler.frontend import intrinsics
from packed._compiler.frontend.graph import Block, Constant, Operand, Statement


def repeated(item: object, count: SupportsIndex) -> object:
    return [item] * count


def with_item(start: tuple[object, ...], item: object) -> tuple[object, ...]:
    return start + (item,)  # noqa: RUF005


def with_items(start: tuple[object, ...], items: Iterable[object]) -> tuple[object, ...]:
    return start + tuple(items)


_ADDERS: dict[object, object] = {list.append: with_item, list.extend: with_items}


def fuse_idioms(blocks: list[Block]) -> None:
    """Only a list that is made and used up within one block is replaced."""
    users: dict[Operand | None, list[Statement]] = defaultdict(list)
    for statement in (each for block in blocks for each in block.statements):
        for operand in statement.operands:
            users[operand].append(statement)
    for block in blocks:
        members = set(block.statements)
        for start in [each for each in block.statements if each.callee is intrinsics.build_list]:
            steps = users[start.target]
            if not (steps and members.issuperset(steps)):
                continue
            *adding, last = steps
            if any(each.operands[1:2] != (start.target,) for each in steps):
                continue
            if not adding and last.callee is operator.mul and len(start.operands) == 2:
                # Making a list has no effect, so it can wait until the count has been computed.
                last.operands = Constant(repeated), start.operands[1], last.operands[2]
                block.statements.remove(start)
            elif adding and last.callee is tuple and all(each.callee in _ADDERS for each in adding):
                _fuse_tuple(start, steps)


def _fuse_tuple(start: Statement, steps: list[Statement]) -> None:
    start.operands = Constant(intrinsics.build_tuple), *start.operands[1:]
    so_far = f"{start.target}"
    for number, step in enumerate(steps[:-1]):
        step.operands = Constant(_ADDERS[step.callee]), so_far, *step.operands[2:]
        step.target = so_far = f"{start.target}.{number}"
    steps[-1].operands = Constant(tuple), so_far
