"""The code before a strip, which counts its passes and tests all that can be foreseen."""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.transforms.fast_loops.analysis import SMALL_TERM, SMALL_TOTAL, STRIP, Analysis


def is_small(code: ir.Appender, value: ir.Atom, size: int) -> ir.Atom:
    """Whether an integer is at least `-size`, and less than `size`."""
    return code.compare("ult", code.binary("add", value, size), 2 * size)


class Prelude:
    """A load is made only when it is first wanted, and so after the tests that come before it."""

    def __init__(
        self,
        analysis: Analysis,
        code: ir.Appender,
        start: list[ir.Variable],
        slow: ir.Block,
        at_once: int,
        is_whole: bool,
    ) -> None:
        self.analysis, self.code, self.slow = analysis, code, slow
        self._tested: set[ir.Condition] = set()
        parameters = analysis.path.entry.parameters
        self._firsts: dict[ir.Atom, ir.Atom] = dict(zip(parameters, start, strict=True))
        self._lasts: dict[ir.Atom, ir.Atom] = {}
        limits = {limit.results[0] for limit in analysis.limits}
        longest = 2**63 - 1 if is_whole else STRIP
        most: ir.Atom = ir.word(-1 if is_whole else STRIP + 1)
        for atom, truth in analysis.settled:
            if atom in limits or analysis.is_invariant(atom):
                self.require(self.first(atom), truth)
            if atom in limits:
                counter, stop = map(self.first, analysis.definitions[atom].operands)
                left = code.binary("sub", stop, counter)
                most = code.math("umin", left, most)
        self.is_last = code.compare("ule", most, longest)
        self.passes = most
        if is_whole:
            self.require(self.is_last)
        else:
            self.passes = code.select(self.is_last, most, STRIP)
        if at_once > 1:
            self.passes = code.binary("and", self.passes, -at_once)
            self.require(code.compare("ne", self.passes, 0))
        for condition in analysis.settled:
            if condition.atom not in limits and not analysis.is_invariant(condition.atom):
                self._foresee(condition)

    def require(self, condition: ir.Atom, truth: bool = True) -> None:
        is_known = isinstance(condition, ir.Literal) and bool(condition.value) == truth
        if not is_known and ir.Condition(condition, truth) not in self._tested:
            self._tested.add(ir.Condition(condition, truth))
            self.code.go_on_if(condition, truth, self.slow)

    def first(self, atom: ir.Atom) -> ir.Atom:
        """What an invariant or linear value is on the first pass."""
        atom = self.analysis.same_as.get(atom, atom)
        if atom not in self._firsts and (operation := self.analysis.definitions.get(atom)):
            self._firsts[atom] = self.code.repeat(operation, *map(self.first, operation.operands))
        return self._firsts.get(atom, atom)

    def ends(self, atom: ir.Atom) -> tuple[ir.Atom, ir.Atom]:
        """An integer on the first and last passes. It is tested not to wrap between them."""
        atom = self.analysis.same_as.get(atom, atom)
        if self.analysis.is_invariant(atom):
            return self.first(atom), self.first(atom)
        if atom not in self._lasts:
            self._lasts[atom] = self._last(atom)
        return self.first(atom), self._lasts[atom]

    def _last(self, atom: ir.Atom) -> ir.Atom:
        analysis, code = self.analysis, self.code
        if operation := analysis.definitions.get(atom):
            for operands in zip(*map(self.ends, operation.operands), strict=True):
                self.require(code.emit(f"{operation.opcode}_overflows", "i1", *operands), False)
                value = code.repeat(operation, *operands)
            return value
        change = self.distance(analysis.step(atom) or 0)
        if not any(each.operands[0] is atom and each.detail == "slt" for each in analysis.limits):
            self.require(code.emit("add_overflows", "i1", self.first(atom), change), False)
        return code.binary("add", self.first(atom), change)

    def distance(self, step: int) -> ir.Atom:
        """How far a value with this step moves from the first pass to the last."""
        return self.code.binary("mul", self.code.binary("sub", self.passes, 1), step)

    def _foresee(self, condition: ir.Condition) -> None:
        analysis, code = self.analysis, self.code
        operation = analysis.definitions[condition.atom]
        if analysis.is_length_test(condition):
            index, length = operation.operands
            index = analysis.same_as.get(index, index)
            is_limit = any(each.operands == (index, length) for each in analysis.limits)
            for end in [self.first(index)] if is_limit else self.ends(index):
                self.require(code.repeat(operation, end, self.first(length)))
            return
        if all(map(analysis.is_linear, operation.operands)):
            for operands in zip(*map(self.ends, operation.operands), strict=True):
                self.require(code.repeat(operation, *operands), condition.truth)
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
