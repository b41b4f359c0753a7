"""Reads `[item] * count` as one call, so that the list of one item need not be made."""

from __future__ import annotations

import operator
from collections import Counter
from typing import SupportsIndex

from packed._compiler.frontend import intrinsics
from packed._compiler.frontend.graph import Block, Constant, Operand, Statement


def repeated(item: object, count: SupportsIndex) -> object:
    return [item] * count


def fuse_repetitions(blocks: list[Block]) -> None:
    """Making a list has no effect, so it can wait until the count has been computed."""
    uses = Counter(name for block in blocks for each in block.statements for name in each.operands)
    for block in blocks:
        singles: dict[Operand | None, Statement] = {}
        fused = set()
        for statement in block.statements:
            if _calls(statement, intrinsics.build_list, 1) and uses[statement.target or ""] == 1:
                singles[statement.target] = statement
            elif _calls(statement, operator.mul, 2) and statement.operands[1] in singles:
                _, single, count = statement.operands
                fused.add(singles[single])
                statement.operands = Constant(repeated), singles[single].operands[1], count
        block.statements = [each for each in block.statements if each not in fused]


def _calls(statement: Statement, function: object, count: int) -> bool:
    return statement.callee is function and len(statement.operands) == 1 + count
