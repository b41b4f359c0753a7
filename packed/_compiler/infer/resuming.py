"""Builds a generator's code as a function that goes on from where it last stopped.

The graph is inferred as it stands. At a `yield`, every variable is saved and the function returns.
The code that follows starts from variables that are loaded afresh, so the entry can jump to it.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from inspect import CO_GENERATOR
from types import CodeType

from packed._compiler import ir
from packed._compiler.frontend import graph
from packed._compiler.frontend.graph import Action, Constant, Operand, Statement, Unsupported
from packed._compiler.frontend.reader import read
from packed._compiler.infer import Arguments, Keywords, ty
from packed._compiler.infer.blocks import Blocks
from packed._compiler.infer.body import can_fuse
from packed._compiler.infer.statements import NO_VALUE
from packed._compiler.infer.ty import Value, frames

_RESUMED = graph.Block()  # stands for the entry, as what the code after each `yield` is linked to
_FINISHED = -1
_DEEPEST = 6  # generators over generators, to which a recursion can add for ever


def returns_nothing(code: CodeType) -> bool:
    """Whether the generator's StopIteration is sure to have no value."""
    results = (block.last.operands[0] for block in read(code).ending_in(Action.RETURN))
    return all(isinstance(each, Constant) and each.value is None for each in results)


class Resuming(Blocks, frames.Resumer):
    @abstractmethod
    def instance_types(self, scope: ty.Scope, arguments: list[Value]) -> tuple[ty.Type, ...] | None:
        """Those for which the function is to be inferred. None if it has too many instances."""

    def _by_compiling(
        self, function: Value, arguments: Arguments, keywords: Keywords
    ) -> Value | None:
        found = super()._by_compiling(function, arguments, keywords)
        callee = None if found or self.is_raising else self.callee_of(function)
        if callee is None or not self._can_resume(callee.scope):
            return found
        bound = callee.bind(self, arguments, keywords)
        if bound is None or frames.depth_in(each.type for each in bound) >= _DEEPEST:
            return None
        for number in range(len(bound)):  # no mark could show that the frame has a copy
            self.assumptions.refute("anonymous", ty.Mark(callee.scope.code, number))
        bound = self.given_to(callee.scope.code, bound)
        types = self.instance_types(callee.scope, bound)
        if types is None or not frames.fits(ty.Tuple(types).kinds):
            return None
        return frames.Resumable.started(self, callee.scope, list(map(self.coerce, bound, types)))

    def _can_resume(self, scope: ty.Scope) -> bool:
        options = scope.options
        is_threaded = options.parallel or options.nogil or self.options.nogil
        if not scope.code.co_flags & CO_GENERATOR or scope.is_library or is_threaded:
            return False
        try:
            is_plain = can_fuse(read(scope.code)) and returns_nothing(scope.code)
            return is_plain and self.assumptions.holds("resumes", scope.code)
        except Unsupported:
            return False

    def read(self, operand: Operand) -> Value:
        """A generator that is read more than once is to have a frame, rather than be boxed."""
        held = self.state.get(operand, NO_VALUE).type if isinstance(operand, str) else ty.NONE
        if held.is_linear and self.is_read_later(str(operand)):
            for each in held.walk():
                if isinstance(each, ty.Generator) and self._can_resume(each.scope):
                    self.assumptions.refute("fuses", each.site)
        return super().read(operand)

    def assign(self, name: str, value: Value) -> None:
        """A generator that may close another needs a frame, to last as long as its variable."""
        parts = () if name.startswith("$") else value.type.walk()
        for each in (part for part in parts if isinstance(part, ty.Generator)):
            if not self.assumptions.holds("closes nothing", each.scope.code):
                self.assumptions.refute("fuses", each.site)
        super().assign(name, value)

    def build_generator(
        self, entry: ir.Block, types: Sequence[ty.Type]
    ) -> list[tuple[ir.Block, Value]]:
        """As `build`. The entry takes the frame, which starts with arguments of these types."""
        (self.frame,), signature = entry.parameters, ty.Tuple(tuple(types))
        if not frames.fits(signature.kinds):  # and so it is never started
            self.block = entry
            self.stop()
            return []
        start = ir.Block([ir.Variable(kind) for kind in signature.kinds])
        returns = self.build(start, Value(signature, *start.parameters).parts)
        self.block = entry
        position = self.load("i64", self.frame, "Frame.position", ir.OBJECT)
        self._stop_at(_FINISHED)  # unless it yields
        for origin, block, _ in self._arrivals[_RESUMED]:
            self.leave_unless(self.compare("ne", position, origin + 1), block, None)
        first, finished = self.branch(self.compare("eq", position, 0))
        with self.within(first):
            self.jump(start, *frames.restore(self, self.frame, signature.kinds))
        return [*returns, (finished, Value(ty.NONE))]

    def _stop_at(self, position: int) -> None:
        assert self.frame is not None
        self.store(ir.word(position), self.frame, "Frame.position", ir.OBJECT)

    def _finish(self, statement: Statement) -> None:
        if statement.action is not Action.YIELD:
            return super()._finish(statement)
        assert self.frame is not None
        item, origin = self.operand(statement.operands[0]), self.body.order[self.source]
        for cell in frames.cells_in(item.type):
            if cell.name[0].co_flags & CO_GENERATOR:  # which may assign it, once it goes on
                self.assumptions.refute("by value", cell.name)
        (following,) = self.source.successors
        state = self._needed_in(following, self.state)
        atoms = (atom for value in state.values() for atom in value.atoms)
        saved = list(dict.fromkeys(atom for atom in atoms if isinstance(atom, ir.Variable)))
        kinds = [atom.kind for atom in saved]
        if not frames.fits(kinds):
            self.assumptions.refute("resumes", self.scope.code)
            raise self.stop()
        frames.save(self, self.frame, saved)
        self._stop_at(origin + 1)
        self._arrive(None, {"": ty.Tuple.of([item])})

        self.block = ir.Block()
        self._arrive(_RESUMED, {})
        loaded = frames.restore(self, self.frame, kinds)
        names: dict[ir.Atom, ir.Atom] = dict(zip(saved, loaded, strict=True))
        state = {n: Value(v.type, *ir.renamed(v.atoms, names)) for n, v in state.items()}
        self._go(following, state)
