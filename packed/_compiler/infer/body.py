"""The graph that is being inferred, with the generators that its loops take fused into it."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from typing import NamedTuple

from packed._compiler.frontend import flow
from packed._compiler.frontend.graph import Action, Block, Constant, Graph, Operand, Statement
from packed._compiler.frontend.reader import read
from packed._compiler.infer import ty

# What can be done modulo a number, and then what takes the remainder.
_MODULAR = {
    id(getattr(operator, prefix + name, None) or getattr(operator, f"{name}_"))
    for name in ("add", "sub", "mul", "lshift", "xor", "or")
    for prefix in ("", "i")
}
_REDUCING = {id(each) for each in (operator.and_, operator.iand, operator.mod, operator.imod)}


class Frame(NamedTuple):
    """Whose code a block is. That of a fused generator has a caller, and the line of its loop."""

    scope: ty.Scope
    caller: Frame | None = None
    line: int = 0


@dataclass(slots=True, eq=False)
class Start(Statement):
    """Starts the `Generator` that is its operand, by assigning its parameters and cells."""

    names: tuple[str, ...] = ()


def can_fuse(graph: Graph) -> bool:
    """A generator that yields within `try` or `with` would have to be told of being dropped."""
    yields = (block for block in graph.blocks if block.statements[-1].action is Action.YIELD)
    return all(block.handler is None for block in yields)


class Body:
    def __init__(self, scope: ty.Scope) -> None:
        graph = read(scope.code)
        self.parameters = (*graph.parameters, *scope.code.co_freevars)
        self.frames: dict[Block, Frame] = {}
        self.originals: dict[Statement, Statement] = {}  # which outlast this copy
        self._fused = 0
        self.analyse(self._copy(graph, Frame(scope), "", None)[0])

    def analyse(self, entry: Block) -> None:
        self.blocks = flow.reverse_postorder(entry)
        self.order = {block: index for index, block in enumerate(self.blocks)}
        self.live = flow.live_variables(Graph(self.frames[entry].scope.code, (), self.blocks))
        self.reduced = {each for block in self.blocks for each in self._reduced_in(block)}
        self.assigned: dict[Block, set[str]] = {}  # in the loop of each header
        sources = flow.predecessors(self.blocks)
        ends = [max(map(self.order.__getitem__, sources[b]), default=-1) for b in self.blocks]
        for start, header in reversed(list(enumerate(self.blocks))):
            # An inner loop may go on past the last way back, as a `while` does past a `continue`.
            ends[start] = max(ends[start : max(ends[start], start) + 1])
            if loop := self.blocks[start : ends[start] + 1]:
                self.assigned[header] = {name for block in loop for name in _assigned_in(block)}

    def _copy(self, graph: Graph, frame: Frame, suffix: str, handler: Block | None) -> list[Block]:
        def renamed(operand: Operand) -> Operand:
            return operand + suffix if isinstance(operand, str) else operand

        copies = {block: Block() for block in graph.blocks}
        for block, copy in copies.items():
            for each in block.statements:
                target, operands = each.target and each.target + suffix, map(renamed, each.operands)
                copy.statements.append(replace(each, target=target, operands=tuple(operands)))
                self.originals[copy.statements[-1]] = each
            copy.successors = [copies[successor] for successor in block.successors]
            copy.handler = copies[block.handler] if block.handler else handler
            self.frames[copy] = frame
        return list(copies.values())

    def live_out(self, block: Block) -> set[str]:
        targets = [*block.successors, block.handler] if block.handler else block.successors
        return set[str]().union(*(self.live[target] for target in targets))

    def is_read_after(self, name: str, block: Block, statement: Statement) -> bool:
        if block.handler and name in self.live[block.handler]:
            return True
        if statement.target == name:
            return False
        for later in block.statements[block.statements.index(statement) + 1 :]:
            if name in later.operands or later.target == name:
                return name in later.operands
        return name in self.live_out(block)

    def is_only_called(self, name: str, block: Block, statement: Statement) -> bool:
        """Whether the statement reads the variable just so that its value can be called."""
        uses = [statement]
        if statement.action is Action.LOAD and statement.target not in self.live_out(block):
            name = str(statement.target)
            uses = [each for each in block.statements if name in each.operands]
        return all(each.action is Action.CALL and name not in each.operands[1:] for each in uses)

    def _reduced_in(self, block: Block) -> list[Statement]:
        """The statements whose results only lead to a mask or a remainder, as in a hash."""
        found, reduced, whole = [], set(), self.live_out(block)
        for statement in reversed(block.statements):
            is_reduced = statement.target in reduced and statement.target not in whole
            found += [statement] * is_reduced
            if not (block.handler and statement.target in self.live[block.handler]):
                whole.discard(statement.target)
            reduced.discard(statement.target)
            first = statement.operands[0] if statement.operands else None
            function = id(first.value) if isinstance(first, Constant) else None
            passes_on = function in _MODULAR or statement.action in (Action.LOAD, Action.MOVE)
            uses = reduced if function in _REDUCING or (is_reduced and passes_on) else whole
            uses.update(operand for operand in statement.operands if isinstance(operand, str))
        return found

    def _split_off_last(self, block: Block) -> Block:
        """A loop that never comes round again shares its header with the code before it."""
        last = Block(block.statements[-1:], block.successors, block.handler)
        block.statements[-1] = Statement(Action.JUMP, None, (), last.statements[0].line)
        block.successors, self.frames[last] = [last], self.frames[block]
        self.analyse(self.blocks[0])
        return last

    def fuse(self, header: Block, generator: ty.Generator) -> None:
        """Puts the generator's code in the place of the NEXT that ends `header`."""
        self._fused += 1
        suffix, step, frame = f"@{self._fused}", header.statements[-1], self.frames[header]
        if header not in self.assigned:
            header = self._split_off_last(header)
        graph, (taken, exhausted) = read(generator.scope.code), header.successors
        blocks = self._copy(graph, Frame(generator.scope, frame, step.line), suffix, header.handler)

        def statement(action: Action, target: str | None = None, *operands: Operand) -> Statement:
            return Statement(action, target, operands, step.line, ())

        def block(statements: list[Statement], *successors: Block) -> Block:
            made = Block(statements, list(successors), header.handler)
            self.frames[made] = frame
            return made

        # The generator hands over each item, and notes where it is to go on from.
        state, jump = f"$state{suffix}", statement(Action.JUMP)
        resumptions: list[Block] = []
        for each in blocks:
            last = each.statements[-1]
            if last.action is Action.YIELD:
                note = statement(Action.MOVE, state, Constant(len(resumptions)))
                resumptions.append(each.successors[0])
                each.statements[-1:] = (
                    statement(Action.MOVE, step.target, *last.operands),
                    note,
                    jump,
                )
                each.successors = [taken]
            elif last.action is Action.RETURN:
                each.statements[-1], each.successors = jump, [exhausted]
        code = graph.code
        names = tuple(name + suffix for name in (*graph.parameters, *code.co_freevars))
        fresh = dict.fromkeys((*code.co_varnames, *code.co_cellvars, *code.co_freevars))
        start = [statement(Action.DELETE, name + suffix) for name in fresh]
        start.append(Start(Action.MOVE, None, step.operands, step.line, generator, names))
        if len(resumptions) == 1 and len(header.statements) == 1:
            entry, header.successors = blocks[0], resumptions
        else:
            # All goes through one header, so that the loop has one way in.
            start.append(statement(Action.MOVE, state, Constant(-1)))
            entry, choice = header, blocks[0]
            for index, resumption in enumerate(resumptions):
                test = f"$at{index}{suffix}"
                is_here = statement(
                    Action.CALL, test, Constant(operator.eq), state, Constant(index)
                )
                choice = block([is_here, statement(Action.BRANCH, None, test)], resumption, choice)
            header.successors = [choice]
        header.statements[-1] = jump
        before = block([*start, jump], entry)
        for source in self.blocks[: self.order[header]]:
            source.successors = [before if each is header else each for each in source.successors]
        self.analyse(self.blocks[0])


def _assigned_in(block: Block) -> list[str]:
    names = [statement.target for statement in block.statements if statement.target]
    last = block.statements[-1]
    return [*names, str(last.operands[0])] if last.action is Action.NEXT else names
