"""Infers one function for the types of its arguments, and builds its IR on the way.

Blocks are visited in order, each with the join of the states that reach it. When the end of a loop
brings a type that its header did not allow for, the header is widened and the loop built again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend import graph
from packed._compiler.frontend.graph import Action, Operand, Statement
from packed._compiler.infer import ty
from packed._compiler.infer.body import Frame
from packed._compiler.infer.builder import Unreachable
from packed._compiler.infer.identities import Identities
from packed._compiler.infer.statements import NO_VALUE, State, must_be_kept
from packed._compiler.infer.ty import Value

_MOST_FUSED_DEPTH = 8


class Arrival(NamedTuple):
    """An edge that is still open, because its target's types are not known yet."""

    origin: int  # the place of its source in the order of blocks
    block: ir.Block
    state: State


@dataclass(eq=False, repr=False)
class Loop:
    """One that is being built."""

    before: Arrival  # all the ways in, joined
    types: dict[str, ty.Type]  # of the variables that the loop changes
    state: State | None = None
    latch: ir.Block | None = None  # the only way back: LLVM would take several for nested loops


class Widened(Exception):
    """The loop of the header that is the argument has to be built again."""


class Fused(Exception):
    """The graph has changed, so the function has to be built again."""


def _is_same(first: Value, second: Value) -> bool:
    return first is second or (first.type == second.type and first.atoms == second.atoms)


class Blocks(Identities):
    def build(self, entry: ir.Block, arguments: list[Value]) -> list[tuple[ir.Block, Value]]:
        """Gives the blocks that return, which are left open, each with its result."""
        body, self.landing = self.body, self._landing
        self.entry, self.parameters = entry, arguments
        self._arrivals: dict[graph.Block | None, list[Arrival]] = defaultdict(list)
        self._loops: dict[graph.Block, Loop] = {}
        self._exits: dict[tuple[Frame, int], ir.Block] = {}
        start = Arrival(-1, entry, dict(zip(body.parameters, arguments, strict=True)))
        self._arrivals[body.blocks[0]].append(start)
        index, is_again = 0, False
        while index < len(body.blocks):
            try:
                self._visit(body.blocks[index], is_again)
                index, is_again = index + 1, False
            except Widened as widened:
                index, is_again = body.order[widened.args[0]], True
                for arrivals in self._arrivals.values():
                    arrivals[:] = [arrival for arrival in arrivals if arrival.origin < index]
        return [(arrival.block, arrival.state[""]) for arrival in self._arrivals[None]]

    def _visit(self, source: graph.Block, is_again: bool) -> None:
        self.source, self.statement = source, source.statements[0]
        self._landed: ir.Block | None = None
        self.options = self.scope.options
        self.is_raising = source.last.action is Action.RAISE
        if not is_again and not self._arrivals[source]:
            return
        try:
            if not is_again:
                self._join(self._arrivals.pop(source))
            if source in self.body.assigned:
                self._enter_loop(is_again)
            for statement in source.statements:
                self.statement, self._landed = statement, None
                self.site = self.body.originals.get(statement, statement)
                self.is_reduced_later = statement in self.body.reduced
                if statement is source.last:
                    self._finish(statement)
                else:
                    self.execute(statement)
        except Unreachable:
            pass

    def _join(self, arrivals: list[Arrival]) -> None:
        self.block, self.state = arrivals[0].block, dict(arrivals[0].state)
        if len(arrivals) == 1:
            return
        types = {}
        for name in dict.fromkeys(name for arrival in arrivals for name in arrival.state):
            first, *others = (arrival.state.get(name, NO_VALUE) for arrival in arrivals)
            if not all(_is_same(first, other) for other in others):
                types[name] = ty.join_all(value.type for value in (first, *others))
        joined, state = self._block_with(types, self.state)
        for arrival in arrivals:
            self._jump_from(arrival, joined, types, self.source)
        self.block, self.state = joined, state

    def _block_with(self, types: dict[str, ty.Type], state: State) -> tuple[ir.Block, State]:
        """A block with parameters for these variables."""
        fresh = {name: Value(each, *map(ir.Variable, each.kinds)) for name, each in types.items()}
        atoms = (atom for value in fresh.values() for atom in value.atoms)
        return ir.Block([atom for atom in atoms if isinstance(atom, ir.Variable)]), state | fresh

    def _jump_from(
        self, arrival: Arrival, target: ir.Block, types: dict[str, ty.Type], source: graph.Block
    ) -> None:
        """Converts the variables to `types`, on the way to `target`, which starts `source`."""
        start, makes_objects = len(arrival.block.operations), False

        def leave() -> ir.Block:
            """Only running out of memory can fail here, and that leaves the function."""
            nonlocal makes_objects
            makes_objects = True
            return self._exit()

        landing, self.landing = self.landing, leave
        with self.within(arrival.block):
            values = [self.joining(arrival.state.get(n, NO_VALUE), t) for n, t in types.items()]
            if makes_objects and source.statements[0].action is Action.CATCH:
                error = ir.Variable("ref")  # Python must not be called while an exception is set
                arrival.block.operations.insert(start, ir.Operation("catch", (error,), ()))
                self.do("throw", error)
            self.jump(target, *(atom for value in values for atom in value.atoms))
        self.landing = landing

    def joining(self, value: Value, joined: ty.Type) -> Value:
        """An object of which nothing is known is likely to be what the other ways in bring."""
        is_unknown = ty.UNEXPECTED in value.type.members and not value.type.is_guess
        likely = [each for each in joined.members if each.reboxed() == each != ty.UNEXPECTED]
        if not (is_unknown and joined.is_guess and likely):
            return self.coerce(value, joined)

        def guessed(member: Value) -> Value:
            if member.type == ty.UNEXPECTED:
                member = self.guess(member.atom, ty.join_all(likely))
            return self.coerce(member, joined)

        return self.split(value, guessed)

    def _enter_loop(self, is_again: bool) -> None:
        source = self.source
        if not is_again:
            before = ir.Block()
            self.jump(before)
            earlier = self._loops[source].types if source in self._loops else {}
            names = self.body.assigned[source] & (self.state.keys() | self.body.live[source])
            held = {n: self.state.get(n, NO_VALUE).type for n in sorted({*names, *earlier})}
            types = {name: ty.join(earlier.get(name, t), t).widened() for name, t in held.items()}
            self._loops[source] = Loop(Arrival(-1, before, self.state), types)
        loop = self._loops[source]
        loop.before.block.operations.clear()
        header, loop.state = self._block_with(loop.types, loop.before.state)
        loop.latch, _ = self._block_with(loop.types, {})
        with self.within(loop.latch):
            self.jump(header, *loop.latch.parameters)
        self._jump_from(loop.before, header, loop.types, source)
        self.block, self.state = header, dict(loop.state)
        self.attempt("poll", ())

    def _needed_in(self, target: graph.Block, state: State) -> State:
        live = self.body.live[target]
        return {n: v for n, v in state.items() if n in live or must_be_kept(n, v)}

    def _arrive(self, target: graph.Block | None, state: State) -> None:
        """Leaves the present block open, on its way to `target` or, for None, to a return."""
        self._arrivals[target].append(Arrival(self.body.order[self.source], self.block, state))

    def _go(self, target: graph.Block, state: State) -> None:
        """Leaves the present block for `target`."""
        state, origin = self._needed_in(target, state), self.body.order[self.source]
        if self.body.order[target] > origin:
            return self._arrive(target, state)
        loop = self._loops[target]
        assert loop.state is not None and loop.latch is not None
        grown = {}
        for name, held in loop.state.items():
            value = state.get(name, NO_VALUE if name in loop.types else held)
            if name in loop.types or not _is_same(value, held):
                wider = ty.join(held.type, value.type)
                if wider != loop.types.get(name):
                    grown[name] = wider.widened()
        if grown:
            loop.types |= grown
            raise Widened(target)
        self.keep(state)
        self._jump_from(Arrival(origin, self.block, state), loop.latch, loop.types, target)

    def _finish(self, statement: Statement) -> None:
        successors, operands = self.source.successors, statement.operands
        match statement.action:
            case Action.JUMP:
                self._go(successors[0], self.state)
            case Action.BRANCH:
                self._branch(self.operand(operands[0]), *successors)
            case Action.NEXT:
                self._next(operands[0], *successors)
            case Action.RETURN:
                result = self.operand(operands[0])
                self.keep(self.state)
                self._arrive(None, {"": result})
            case Action.RAISE:
                error = self.box(self.operand(operands[0]))
                self.keep(self.state)
                self.fail(_core.runtime["raise_object"], error)
            case _:
                self.keep(self.state)
                self.do("throw", self.box(self.operand(operands[0])))
                self.jump(self._landing(is_traced=True))

    def _branch(self, condition: Value, if_true: graph.Block, if_false: graph.Block) -> None:
        if not isinstance(condition.type, ty.Bool):
            condition = self.apply(bool, condition)
        always = condition.type_as(ty.Bool).always
        if isinstance(condition.atom, ir.Literal):
            always = bool(condition.atom.value)
        blocks = self.branch(condition.atom) if always is None else (self.block, self.block)
        subject, *narrowed = condition.facts or (None, None, None)
        ways = zip((True, False), blocks, (if_true, if_false), narrowed, strict=True)
        for way, block, target, value in ways:
            if always in (None, way):
                state = {n: value if value and v is subject else v for n, v in self.state.items()}
                self.block = block
                self._go(target, state)

    def _next(self, variable: Operand, taken: graph.Block, exhausted: graph.Block) -> None:
        name, done = str(variable), ir.Block()
        iterator = self.bound(self.state.get(name, NO_VALUE))
        if isinstance(iterator.type, ty.Generator) and self._can_fuse(iterator.type):
            self.body.fuse(self.source, iterator.type)
            raise Fused
        if generators := [each for each in iterator.type.walk() if isinstance(each, ty.Generator)]:
            for each in generators:
                self.assumptions.refute("fuses", each.site)
            raise self.stop()
        with self.within(self.block):
            item, after = ty.advance(self, iterator, done)
            self.doubt(item)
            self.assign(str(self.statement.target), item)
            self._go(taken, self.state | {name: after})
        self.block = done
        self._go(exhausted, self.state)

    def _can_fuse(self, generator: ty.Generator) -> bool:
        frames = self.body.frames[self.source].and_callers()
        is_recursive = any(frame.scope.code is generator.scope.code for frame in frames)
        return len(frames) < _MOST_FUSED_DEPTH and (generator.scope.is_library or not is_recursive)

    @contextmanager
    def consuming(self, reference: ir.Atom) -> Iterator[None]:
        statements, state = self.source.statements, self.state
        following = statements[statements.index(self.statement) + 1 :][:1]
        moves = (each for each in following if each.action is Action.MOVE)
        targets = [each.target for each in moves if each.operands == (self.statement.target,)]
        rest = {n: v for n, v in state.items() if n not in targets or reference not in v.atoms}
        self.state, self._landed = rest, None
        try:
            yield
        finally:
            self.state, self._landed = state, None

    def _landing(self, is_traced: bool = False) -> ir.Block:
        """Where the present statement goes if it fails: to its handler, or out of the function."""
        handler = self.source.handler
        if handler is None and not is_traced:
            return self._exit()
        if self._landed is None or is_traced:
            self._landed = ir.Block()
            with self.within(self._landed):
                self._propagate(handler, is_traced)
        return self._landed

    def _exit(self) -> ir.Block:
        key = self.body.frames[self.source], self.statement.line
        if key not in self._exits:
            self._exits[key] = ir.Block()
            with self.within(self._exits[key]):
                self._propagate(None, is_traced=False)
        return self._exits[key]

    def _propagate(self, handler: graph.Block | None, is_traced: bool) -> None:
        """Adds to the traceback each frame up to the one that handles the exception, and goes."""
        innermost, line = self.body.frames[self.source], self.statement.line
        for frame in innermost.and_callers():
            is_library = frame.scope.is_library
            if not (is_library or (is_traced and frame is innermost)):
                self.do("trace", detail=ir.Place(frame.scope.code, line))
            if handler is not None and frame is self.body.frames[handler]:
                return self._go(handler, self.state)
            if frame.caller is not None and not is_library:
                self.routine("leave_generator")
            line = frame.line
        assert handler is None
        self.do("unwind")
