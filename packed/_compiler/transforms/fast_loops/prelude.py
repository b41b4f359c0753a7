"""The code before a strip, which counts its passes and tests all that can be foreseen."""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

from packed._compiler import ir
from packed._compiler.ir.polynomials import ARITHMETIC, Polynomial
from packed._compiler.transforms.fast_loops.analysis import SMALL_TERM, SMALL_TOTAL, STRIP, Analysis
from packed._compiler.transforms.fast_loops.usual_path import State, require

_MOST_PAIRS = 48  # that are tested for overlap


class _Extent(NamedTuple):
    """The bytes that an access reaches in a strip."""

    first: ir.Atom
    step: int
    size: int
    low: ir.Atom
    high: ir.Atom


def is_small(code: ir.Appender, value: ir.Atom, size: int) -> ir.Atom:
    """Whether an integer is at least `-size`, and less than `size`."""
    return code.compare("ult", code.binary("add", value, size), 2 * size)


class Prelude:
    """A load is made only when it is first wanted, and so after the tests that come before it."""

    def __init__(
        self, analysis: Analysis, code: ir.Appender, start: State, slow: ir.Block, at_once: int
    ) -> None:
        """The passes of a strip are a multiple of `at_once`."""
        is_whole = at_once == 1 and analysis.needs_no_strips
        self.analysis, self.code, self.slow, self.at_once = analysis, code, slow, at_once
        self._tested: set[ir.Condition] = set()
        self._firsts: dict[ir.Atom, ir.Atom] = dict(zip(analysis.path.results, start, strict=True))
        self._lasts: dict[ir.Atom, ir.Atom] = {}
        self._polynomials: dict[ir.Atom, Polynomial] = {}
        limits, longest = analysis.limits, 2**63 - 1 if is_whole else STRIP
        most: ir.Atom = ir.word(-1 if is_whole else STRIP + 1)
        for atom, truth in analysis.settled:
            if atom in limits or analysis.is_invariant(atom):
                self.require(self.first(atom), truth)
            if atom in limits:
                counter, stop = map(self.first, limits[atom].operands)
                most = code.math("umin", code.binary("sub", stop, counter), most)
        self.is_last = code.compare("ule", most, longest)
        self.passes = most if is_whole else code.select(self.is_last, most, STRIP)
        if is_whole:
            self.require(self.is_last)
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
        if not any(o.operands[0] is atom and o.detail == "slt" for o in analysis.limits.values()):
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
            is_limit = any(each.operands == (index, length) for each in analysis.limits.values())
            for end in [self.first(index)] if is_limit else self.ends(index):
                self.require(code.repeat(operation, end, self.first(length)))
        elif all(map(analysis.is_linear, operation.operands)):
            for operands in zip(*map(self.ends, operation.operands), strict=True):
                self.require(code.repeat(operation, *operands), condition.truth)
                if str(operation.detail)[0] == "u":  # which is then the same as a signed comparison
                    self.require(code.compare("sge", code.binary("or", *operands), 0))
        else:
            parts = analysis.total_and_term(operation)
            assert parts is not None
            parameter = analysis.totals[parts[0]].parameter
            self.require(is_small(code, self.first(parameter), SMALL_TOTAL))
            for term in analysis.terms_of(parameter):
                if analysis.ranges.of(term).magnitude > SMALL_TERM:
                    for end in self.ends(term):
                        self.require(is_small(code, end, SMALL_TERM))

    def require_independence(self) -> None:
        """No pass of a batch may touch what another stores, or load what it has stored itself."""
        code, analysis = self.code, self.analysis
        pairs = [
            (a, b)
            for a, b in combinations(analysis.accesses, 2)
            if "store" in (a.opcode, b.opcode) and ir.may_overlap(a.access, [b.access])
            if not (a.results and analysis.cells.get(a.result) is b)
        ]
        require(len(pairs) <= _MOST_PAIRS)
        for earlier, later in pairs:
            a, b = self._extent(earlier), self._extent(later)
            if a.step == b.step and abs(a.step) >= max(a.size, b.size):
                gap = self._polynomial(later.operands[0]) - self._polynomial(earlier.operands[0])
                by = code.binary("sub", b.first, a.first) if gap.unknowns else ir.word(gap.constant)
                is_safe = _are_apart(code, by, a, b, self.at_once, later.opcode == "store")
                # Where the distance is a constant, a test that could never pass is no use.
                require(ir.integer_in(is_safe) != 0)
            else:
                require(a.first is not b.first)
                ways = code.compare("ule", a.high, b.low), code.compare("ule", b.high, a.low)
                is_safe = code.binary("or", *ways)
            self.require(is_safe)

    def _extent(self, access: ir.Operation) -> _Extent:
        code, step, size = self.code, self.analysis.stride(access), access.size
        first = code.emit("ptrtoint", "i64", self.first(access.operands[0]))
        last = code.binary("add", first, self.distance(step))
        low, high = (first, last) if step >= 0 else (last, first)
        return _Extent(first, step, size, low, code.binary("add", high, size))

    def _polynomial(self, atom: ir.Atom) -> Polynomial:
        """A linear value, in terms of the counters and the invariants."""
        atom, known = self.analysis.same_as.get(atom, atom), self._polynomials
        if atom in self.analysis.steps and (each := self.analysis.definitions.get(atom)):
            if atom not in known:
                known[atom] = ARITHMETIC[each.opcode](*map(self._polynomial, each.operands))
            return known[atom]
        constant = ir.integer_in(atom)
        return Polynomial.unknown(id(atom)) if constant is None else Polynomial.number(constant)


def _are_apart(
    code: ir.Appender, distance: ir.Atom, a: _Extent, b: _Extent, at_once: int, may_coincide: bool
) -> ir.Atom:
    """For two accesses that move in step, of which `b` is the later and that far beyond `a`."""
    step = abs(a.step)
    reach, room = step * at_once, step - a.size - b.size
    if (known := ir.integer_in(distance)) is not None:
        is_between = 0 <= known % step - a.size <= room
        return ir.Literal("i1", abs(known) >= reach or is_between or (may_coincide and known == 0))
    ways = [code.compare("uge", code.binary("add", distance, reach - 1), 2 * reach - 1)]
    if may_coincide:
        ways.append(code.compare("eq", distance, 0))
    if room >= 0:  # as for two fields of a row
        positive = code.binary("add", distance, 2**62 // step * step)
        gap = code.binary("sub", code.binary("urem", positive, step), a.size)
        ways.append(code.compare("ule", gap, room))
    return code.combine("or", ways)
