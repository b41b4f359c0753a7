"""The code before a strip, which counts its passes and tests all that can be foreseen."""

from __future__ import annotations

from packed._compiler.ir.conditions import Condition
from packed._compiler.ir.editing import Appender
from packed._compiler.ir.nodes import Atom, Block, Literal, Operation, Variable
from packed._compiler.transforms.fast_loops.analysis import (
    SMALL_TERM,
    SMALL_TOTAL,
    STRIP,
    Analysis,
)


def unflagged(operation: Operation) -> object:
    """Its detail, for a copy that runs without the checks which showed that it does not wrap."""
    return None if operation.detail == "nsw" else operation.detail


def is_small(code: Appender, value: Atom, size: int) -> Atom:
    """Whether an integer is at least `-size`, and less than `size`."""
    return code.compare("ult", code.binary("add", value, size), 2 * size)


class Prelude:
    """A load is made only when it is first wanted, and so after the tests that come before it."""

    def __init__(
        self,
        analysis: Analysis,
        code: Appender,
        start: list[Variable],
        slow: Block,
        at_once: int,
        is_whole: bool,
    ) -> None:
        self.analysis, self.code, self.slow = analysis, code, slow
        self._tested: set[Condition] = set()
        parameters = analysis.path.entry.parameters
        self._firsts: dict[Atom, Atom] = dict(zip(parameters, start, strict=True))
        self._lasts: dict[Atom, Atom] = {}
        limits = {limit.results[0] for limit in analysis.limits}
        longest = 2**63 - 1 if is_whole else STRIP
        most: Atom = Literal("i64", -1 if is_whole else STRIP + 1)
        for atom, truth in analysis.settled:
            if atom in limits or analysis.is_invariant(atom):
                self.require(self.first(atom), truth)
            if atom in limits:
                counter, stop = map(self.first, analysis.definitions[atom].operands)
                left = code.binary("sub", stop, counter)
                most = code.emit("math", "i64", left, most, detail=("umin", None))
        self.is_last = code.compare("ule", most, longest)
        self.passes = most
        if is_whole:
            self.require(self.is_last)
        else:
            self.passes = code.emit("select", "i64", self.is_last, most, Literal("i64", STRIP))
        if at_once > 1:
            self.passes = code.binary("and", self.passes, -at_once)
            self.require(code.compare("ne", self.passes, 0))
        for condition in analysis.settled:
            if condition.atom not in limits and not analysis.is_invariant(condition.atom):
                self._foresee(condition)

    def require(self, condition: Atom, truth: bool = True) -> None:
        is_known = isinstance(condition, Literal) and bool(condition.value) == truth
        if not is_known and Condition(condition, truth) not in self._tested:
            self._tested.add(Condition(condition, truth))
            self.code.leave_unless(condition, truth, self.slow)

    def first(self, atom: Atom) -> Atom:
        """What an invariant or linear value is on the first pass."""
        atom = self.analysis.same_as.get(atom, atom)
        if atom not in self._firsts and (operation := self.analysis.definitions.get(atom)):
            self._firsts[atom] = self._copy(operation, *map(self.first, operation.operands))
        return self._firsts.get(atom, atom)

    def ends(self, atom: Atom) -> tuple[Atom, Atom]:
        """An integer on the first and last passes. It is tested not to wrap between them."""
        analysis, code = self.analysis, self.code
        atom = analysis.same_as.get(atom, atom)
        if analysis.is_invariant(atom):
            return self.first(atom), self.first(atom)
        if atom in self._lasts:
            pass
        elif operation := analysis.definitions.get(atom):
            for operands in zip(*map(self.ends, operation.operands), strict=True):
                self.require(code.emit(f"{operation.opcode}_overflows", "i1", *operands), False)
                self._lasts[atom] = self._copy(operation, *operands)
        else:
            change = code.binary(
                "mul", code.binary("sub", self.passes, 1), analysis.step(atom) or 0
            )
            if all(
                atom is not limit.operands[0] or limit.detail != "slt" for limit in analysis.limits
            ):
                self.require(code.emit("add_overflows", "i1", self.first(atom), change), False)
            self._lasts[atom] = code.binary("add", self.first(atom), change)
        return self.first(atom), self._lasts[atom]

    def _copy(self, operation: Operation, *operands: Atom) -> Atom:
        kind = operation.results[0].kind
        return self.code.emit(operation.opcode, kind, *operands, detail=unflagged(operation))

    def _foresee(self, condition: Condition) -> None:
        analysis, code = self.analysis, self.code
        operation = analysis.definitions[condition.atom]
        if analysis.is_length_test(condition):
            index, length = operation.operands
            index = analysis.same_as.get(index, index)
            is_limit = any(each.operands == (index, length) for each in analysis.limits)
            for end in [self.first(index)] if is_limit else self.ends(index):
                self.require(self._copy(operation, end, self.first(length)))
            return
        if all(map(analysis.is_linear, operation.operands)):
            for operands in zip(*map(self.ends, operation.operands), strict=True):
                self.require(self._copy(operation, *operands), condition.truth)
                if str(operation.detail)[0] == "u":  # which is then the same as a signed comparison
                    self.require(code.compare("sge", code.binary("or", *operands), 0))
            return
        parts = analysis.total_and_term(operation)
        assert parts is not None
        parameter = analysis.totals[parts[0]].parameter
        self.require(is_small(code, self.first(parameter), SMALL_TOTAL))
        for term in analysis.terms_of(parameter):
            for end in self.ends(term) if analysis.ranges.of(term).magnitude > SMALL_TERM else ():
                self.require(is_small(code, end, SMALL_TERM))
