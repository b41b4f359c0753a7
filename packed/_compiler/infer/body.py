"""The graph that is being inferred, with the generators that its loops take fused into it."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from packed._compiler.frontend import graph
from packed._compiler.frontend.graph import Action, Block, Constant, Graph, Line, Operand, Statement
from packed._compiler.frontend.reader import read
from packed._compiler.infer import ty

# What can be done modulo a number, and then what takes the remainder.
_WRAPPING = ("add", "sub", "mul", "lshift", "xor", "or")
_MODULAR = {getattr(operator, f"__{i}{name}__") for name in _WRAPPING for i in ("", "i")}
_REDUCING = {operator.and_, operator.iand, operator.mod, operator.imod}


class Frame(NamedTuple):
    """Whose code a block is. That of a fused generator has a caller, and the line of its loop."""

    scope: ty.Scope
    caller: Frame | None = None
    line: int = 0

    def and_callers(self) -> list[Frame]:
        return [self, *self.caller.and_callers()] if self.caller else [self]


@dataclass(slots=True, eq=False, repr=False)
class Start(Statement):
    """Starts the `Generator` that is its operand, by assigning its parameters and cells."""

    names: tuple[str, ...] = ()


def can_fuse(generator: Graph) -> bool:
    """A generator that yields within `try` or `with` would have to be told of being dropped."""
    return all(block.handler is None for block in generator.ending_in(Action.YIELD))


class Body:
    def __init__(self, scope: ty.Scope) -> None:
        self.parameters = (*read(scope.code).parameters, *scope.code.co_freevars)
        self.frames: dict[Block, Frame] = {}
        self.originals: dict[Statement, Statement] = {}  # which outlast this copy
        self._iterators: list[str] = []  # the variable that held each fused generator
        self.blocks = self._copy(Frame(scope), "", None)
        self.analyse()

    def analyse(self) -> None:
        """Follows every change to the graph."""
        self.blocks = graph.reverse_postorder(self.blocks[0])
        self.order = {block: index for index, block in enumerate(self.blocks)}
        self.live = graph.live_variables(self.blocks)
        self.reduced = {each for block in self.blocks for each in self._reduced_in(block)}
        self.assigned: dict[Block, set[str]] = {}  # in the loop of each header
        sources = graph.predecessors(self.blocks)
        ends = [max(map(self.order.__getitem__, sources[b]), default=-1) for b in self.blocks]
        for start, header in reversed(list(enumerate(self.blocks))):
            # An inner loop may go on past the last way back, as a `while` does past a `continue`.
            ends[start] = max(ends[start : max(ends[start], start) + 1])
            if loop := self.blocks[start : ends[start] + 1]:
                self.assigned[header] = {name for block in loop for name in _assigned_in(block)}

    def _copy(self, frame: Frame, suffix: str, handler: Block | None) -> list[Block]:
        def renamed(operand: Operand) -> Operand:
            return operand + suffix if isinstance(operand, str) else operand

        copies = {block: Block() for block in read(frame.scope.code).blocks}
        for block, copy in copies.items():
            for each in block.statements:
                target, operands = each.target and each.target + suffix, map(renamed, each.operands)
                twin = Statement(each.action, target, tuple(operands), each.line, each.detail)
                copy.statements.append(twin)
                self.originals[twin] = each
            copy.successors = [copies[successor] for successor in block.successors]
            copy.handler = copies[block.handler] if block.handler else handler
            self.frames[copy] = frame
        return list(copies.values())

    def new_block(self, beside: Block, statements: list[Statement], *successors: Block) -> Block:
        """One with the same handler and frame as `beside`."""
        made = Block(statements, list(successors), beside.handler)
        self.frames[made] = self.frames[beside]
        return made

    def live_out(self, block: Block) -> set[str]:
        return set[str]().union(*(self.live[target] for target in block.targets()))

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

    def gives_callee(self, block: Block, statement: Statement) -> bool:
        """Whether the statement reads an attribute just so that its block can call that."""
        name = statement.target or ""
        uses = [each for each in block.statements if name in each.operands]
        is_read_once = statement.callee is getattr and len(uses) == 1
        return is_read_once and uses[0].action is Action.CALL and name not in uses[0].operands[1:]

    def _reduced_in(self, block: Block) -> list[Statement]:
        """The statements whose results only lead to a mask or a remainder, as in a hash."""
        found, reduced, whole = [], set(), self.live_out(block)
        for statement in reversed(block.statements):
            is_reduced = statement.target in reduced and statement.target not in whole
            found += [statement] * is_reduced
            if not (block.handler and statement.target in self.live[block.handler]):
                whole.discard(statement.target)
            reduced.discard(statement.target)
            function = statement.callee
            passes_on = function in _MODULAR or statement.action in (Action.LOAD, Action.MOVE)
            uses = reduced if function in _REDUCING or (is_reduced and passes_on) else whole
            uses.update(operand for operand in statement.operands if isinstance(operand, str))
        return found

    def is_within(self, name: str, iterator: str) -> bool:
        """Whether the variable belongs to a generator that was fused in the iterator's place."""
        number = name.partition("@")[2]
        holder = self._iterators[int(number) - 1] if number else None
        return holder is not None and (holder == iterator or self.is_within(holder, iterator))

    def fuse(self, header: Block, generator: ty.Generator) -> None:
        """Puts the generator's code in the place of the NEXT that ends `header`."""
        self._iterators.append(str(header.last.operands[0]))
        suffix, step, line = f"@{len(self._iterators)}", header.last, Line(header.last.line)
        state, jump, code = f"$state{suffix}", line.do(Action.JUMP), generator.scope.code
        if header not in self.assigned:
            # A loop that never comes round again shares its header with the code before it.
            shared, header = header, self.new_block(header, [step], *header.successors)
            shared.statements[-1], shared.successors = jump, [header]
            self.analyse()
        frame = Frame(generator.scope, self.frames[header], step.line)
        blocks, (taken, exhausted) = self._copy(frame, suffix, header.handler), header.successors

        # The generator hands over each item, and notes where it is to go on from.
        resumptions: list[Block] = []
        for each, original in zip(blocks, read(code).blocks, strict=True):
            if each.last.action is Action.YIELD:
                hand_over = line.do(Action.MOVE, step.target, *each.last.operands)
                note = line.do(Action.MOVE, state, Constant(len(resumptions)))
                # One that stands for an iterator in C holds no item that it has done with.
                is_of_c = generator.scope.is_library
                spent = _spent_before(original.successors[0], read(code)) if is_of_c else []
                drops = [line.do(Action.DELETE, name + suffix) for name in spent]
                resumptions += each.successors
                each.statements[-1:], each.successors = [hand_over, *drops, note, jump], [taken]
            elif each.last.action is Action.RETURN:
                each.statements[-1], each.successors = jump, [exhausted]
        names = tuple(name + suffix for name in (*read(code).parameters, *code.co_freevars))
        fresh = dict.fromkeys((*code.co_varnames, *code.co_cellvars, *code.co_freevars))
        start = [line.do(Action.DELETE, name + suffix) for name in fresh]
        start.append(Start(Action.MOVE, None, step.operands, step.line, generator, names))
        if len(resumptions) == 1 and len(header.statements) == 1:
            entry, header.successors = blocks[0], resumptions
        else:
            # All goes through one header, so that the loop has one way in.
            start.append(line.do(Action.MOVE, state, Constant(-1)))
            # Cells are made before it, or there a variable would be both a cell and its content.
            cells = list(takewhile(lambda s: s.action is Action.MAKE_CELL, blocks[0].statements))
            del blocks[0].statements[: len(cells)]
            entry, header.successors = self.new_block(blocks[0], [*cells, jump], header), blocks[:1]
            for index, resumption in enumerate(resumptions):
                is_here = line.call(f"$at{index}{suffix}", operator.eq, state, Constant(index))
                test = [is_here, line.do(Action.BRANCH, None, str(is_here.target))]
                header.successors = [self.new_block(header, test, resumption, *header.successors)]
        header.statements[-1] = jump
        before = self.new_block(header, [*start, jump], entry)
        for source in self.blocks[: self.order[header]]:
            source.successors = [before if each is header else each for each in source.successors]
        self.analyse()


def _spent_before(block: Block, generator: Graph) -> list[str]:
    """The variables, other than parameters, that are not read from this block on."""
    live = graph.live_variables(generator.blocks)[block]
    return sorted(set(generator.code.co_varnames).difference(live, generator.parameters))


def _assigned_in(block: Block) -> list[str]:
    names = [statement.target for statement in block.statements if statement.target]
    return [*names, str(block.last.operands[0])] if block.last.action is Action.NEXT else names
