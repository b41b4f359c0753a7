"""The values of a batch, with a lane for each pass.

An integer is kept in the narrowest lanes that its interval fits. Where it is bound for a narrow
field, or for a total, cheap tests that its operands are small make that interval smaller.
"""

from __future__ import annotations

from functools import partial, reduce

from packed._compiler.ir.editing import Appender
from packed._compiler.ir.nodes import Atom, Kind, Literal, Operation, Variable, width_of
from packed._compiler.ir.opcodes import VALUES, is_intrinsic
from packed._compiler.transforms.fast_loops.analysis import Analysis
from packed._compiler.transforms.fast_loops.paths import require
from packed._compiler.transforms.fast_loops.prelude import Prelude, unflagged
from packed._compiler.transforms.folding import integer_in
from packed._compiler.transforms.ranges import Interval, decided, exact_result, name_of, result_of

_I32 = Interval.of("i32")
_SMALL_TERM = Interval.of("i53")  # a batch of these adds less than SMALL_TOTAL
_RING = ("add", "sub", "mul")
_SHIFTS, _DIVISIONS = ("shl", "ashr", "lshr"), ("sdiv", "srem", "udiv", "urem")
_SIGNED = (*_RING, "and", "or", "xor", "select", "shl", "ashr", "sdiv", "srem", "smin", "smax")
_UNSIGNED = ("lshr", "udiv", "urem", "umin", "umax")


def _narrowest(interval: Interval) -> Kind:
    kinds = [kind for kind in ("i16", "i32", "i64") if interval.lies_within(Interval.of(kind))]
    require(kinds)
    return kinds[0]


class Tests:
    """What must hold in every lane, gathered so that few instructions can tell."""

    def __init__(self, code: Appender) -> None:
        self.code = code
        self.masks: list[Atom] = []
        self.bits: dict[tuple[Kind, int], Atom] = {}

    def add(self, mask: Atom) -> None:
        if not (isinstance(mask, Literal) and mask.value):
            self.masks.append(mask)

    def below(self, value: Atom, power_of_two: int) -> None:
        key = value.kind, power_of_two
        self.bits[key] = (
            self.code.binary("or", self.bits[key], value) if key in self.bits else value
        )

    def take(self) -> Atom | None:
        """An i1 for all that has been added since the last time, if anything has."""
        code, excess = self.code, dict[Kind, list[Atom]]()
        for (kind, limit), bits in self.bits.items():
            excess.setdefault(kind, []).append(code.binary("and", bits, -limit))
        masks = [
            code.compare("eq", reduce(partial(code.binary, "or"), each), 0)
            for each in excess.values()
        ]
        masks += [reduce(partial(code.binary, "and"), self.masks)] if self.masks else []
        self.masks, self.bits = [], {}
        found = [
            code.emit("reduce", "i1", Literal("i1", 1), each, detail=("and", None))
            for each in masks
        ]
        return reduce(partial(code.binary, "and"), found) if found else None


class Vectors:
    def __init__(
        self, analysis: Analysis, prelude: Prelude, code: Appender, done: Variable, lanes: int
    ) -> None:
        self.analysis, self.prelude, self.code = analysis, prelude, code
        self.done, self.lanes = done, lanes
        self.values: dict[Atom, Atom] = {}  # an integer's is to be extended by its sign
        self.intervals: dict[Atom, Interval] = {}
        self.tests = Tests(code)
        self.counting: set[Atom] = set(analysis.steps)  # what is computed from a counter
        self.squeezed = self._find_squeezed()

    def _find_squeezed(self) -> set[Atom]:
        """The integers that are compared and then cut to 32 bits or less, and their operands."""
        operations, found = self.analysis.path.operations, set[Atom]()
        compared = {atom for each in operations if each.opcode == "icmp" for atom in each.operands}
        for each in reversed(operations):
            if each.opcode == "trunc" and width_of(each.results[0].kind) <= 32:
                found.update(compared.intersection(each.operands))
            elif each.opcode in _RING and each.results[0] in found:
                found.update(each.operands)
        return found

    def kind(self, element: Kind) -> Kind:
        return f"{element}x{self.lanes}"

    def interval(self, atom: Atom) -> Interval:
        if atom in self.intervals:
            return self.intervals[atom]
        return (
            self.analysis.ranges.of(atom)
            if self.analysis.is_linear(atom)
            else Interval.of(atom.kind)
        )

    def define(self, variable: Atom, vector: Atom, interval: Interval | None = None) -> None:
        self.values[variable] = vector
        if interval is not None:
            self.intervals[variable] = interval

    def of(self, atom: Atom, element: Kind | None = None) -> Atom:
        """The vector, in lanes of the atom's own kind, or of one that holds its value."""
        element, code = element or atom.kind, self.code
        require(element[0] in "if" and width_of(element) <= 64)
        if isinstance(atom, Literal):
            value = integer_in(atom)
            return Literal(self.kind(element), atom.value if value is None else value)
        if atom not in self.values:
            step, first = self.analysis.step(atom), self.prelude.first(atom)
            require(step is not None)
            if not step:
                return code.emit("splat", self.kind(element), self._resized(first, element))
            first = code.binary("add", first, code.binary("mul", self.done, step))
            start = code.emit("splat", self.kind(element), self._resized(first, element))
            return code.binary(
                "add", start, code.binary("mul", code.emit("lanes", start.kind), step)
            )
        return self._resized(self.values[atom], self.kind(element))

    def _resized(self, value: Atom, kind: Kind) -> Atom:
        if value.kind == kind:
            return value
        return self.code.emit(
            "trunc" if width_of(kind) < width_of(value.kind) else "sext", kind, value
        )

    def start_total(self, parameter: Atom) -> None:
        """A total's lanes hold what each pass adds to it."""
        zero = Literal(self.kind(parameter.kind), -0.0 if parameter.kind[0] == "f" else 0)
        self.define(parameter, zero, Interval(0, 0) if parameter.kind[0] == "i" else None)

    def tests_terms_of(self, parameter: Atom) -> bool:
        analysis = self.analysis
        tests = filter(None, (analysis.definitions.get(atom) for atom, _ in analysis.remaining))
        totals = (analysis.totals.get(atom) for test in tests for atom in test.operands)
        return any(total and total.parameter is parameter for total in totals)

    def merge(self, parameter: Variable, choices: list[tuple[Atom, Atom]]) -> None:
        """Gives each lane the atom whose mask has it."""
        element, interval = parameter.kind, None
        if element[0] == "i" and element != "i1":
            interval = Interval.hull(*(self.interval(atom) for _, atom in choices))
            element = _narrowest(interval)
        value = self.of(choices[0][1], element)
        for mask, atom in choices[1:]:
            value = self.code.emit("select", value.kind, mask, self.of(atom, element), value)
        self.define(parameter, value, interval)
        self._note_counting(parameter, [atom for _, atom in choices])

    def _note_counting(self, variable: Atom, operands: list[Atom]) -> None:
        if not self.counting.isdisjoint(operands):
            self.counting.add(variable)

    def assume(self, atom: Atom, wanted: Interval) -> None:
        """Has the batch fail unless the integer lies in the interval."""
        have = self.interval(atom)
        if not have.lies_within(wanted):
            require(have.low <= wanted.high and wanted.low <= have.high)
            low, high = have.overlap(wanted)
            span = 1 << (high - low + 1).bit_length() - 1
            if low <= -span // 2 and span // 2 <= high + 1 and high - low < span * 3 // 2:
                low, high = -span // 2, span // 2 - 1  # little is lost, and the test is cheaper
            self.intervals[atom] = Interval(low, high)
            excess = self.code.binary("sub", self.of(atom, _narrowest(have)), low)
            if high - low + 1 == span:
                self.tests.below(excess, span)
            else:
                self.tests.add(self.code.compare("ule", excess, high - low))

    def compute(self, operation: Operation) -> None:
        opcode, (result,), operands = operation.opcode, operation.results, operation.operands
        require(opcode in VALUES and result.kind != "ptr")
        require(not isinstance(operation.detail, tuple) or is_intrinsic(*operation.detail))
        self._note_counting(result, list(operands))
        settled = [truth for atom, truth in self.analysis.settled if atom is result]
        if settled:
            self.define(result, Literal(self.kind("i1"), settled[0]))
        elif opcode.endswith("_overflows"):
            self.define(result, self._overflows(operation))
        elif opcode == "icmp":
            self.define(result, self._compare(str(operation.detail), *operands))
        elif opcode == "fptosi" and result in self.squeezed:
            real = self.of(operands[0])
            self._assume_magnitude(real, 2.0**31)
            self.define(result, self.code.emit(opcode, self.kind("i32"), real), _I32)
        elif opcode == "sitofp":
            whole = self.of(operands[0], _narrowest(self.interval(operands[0]).hull(_I32)))
            self.define(result, self.code.emit(opcode, self.kind(result.kind), whole))
        elif result.kind[0] == "i" and result.kind != "i1" and operands[-1].kind[0] == "i":
            self._compute_integer(operation)
        else:
            self.define(result, self._lanewise(operation, result.kind, *map(self.of, operands)))

    def _lanewise(self, operation: Operation, element: Kind, *operands: Atom) -> Atom:
        kind, detail = self.kind(element), unflagged(operation)
        return self.code.emit(operation.opcode, kind, *operands, detail=detail)

    def _assume_magnitude(self, real: Atom, limit: float) -> None:
        size = self.code.emit("math", real.kind, real, detail=("fabs", None))
        bound = Literal(real.kind, limit)
        self.tests.add(self.code.emit("fcmp", self.kind("i1"), size, bound, detail="olt"))

    def _compare(self, predicate: str, left: Atom, right: Atom) -> Atom:
        require(left.kind[0] == "i")
        first, second = self.interval(left), self.interval(right)
        if (answer := decided(predicate, first, second)) is not None:
            return Literal(self.kind("i1"), answer)
        element = _narrowest(first.hull(second))
        return self.code.compare(predicate, self.of(left, element), self.of(right, element))

    def _overflows(self, operation: Operation) -> Atom:
        name, (left, right) = operation.opcode[:3], operation.operands
        require(left.kind == "i64")
        if self.analysis.total_and_term(operation):  # each term is tested when it is added
            return Literal(self.kind("i1"), 0)
        if left in self.squeezed and right in self.squeezed:
            self._squeeze_operands(left, right)
        if exact_result(name, self.interval(left), self.interval(right)).lies_within(
            Interval.of("i64")
        ):
            return Literal(self.kind("i1"), 0)
        if name == "mul":
            self._bound_factors(left, right, 64)
            return Literal(self.kind("i1"), 0)
        return self.code.compare("slt", self._wraps(name, self.of(left), self.of(right)), 0)

    def _wraps(self, name: str, left: Atom, right: Atom) -> Atom:
        """Negative where a sum or a difference has a sign that its operands rule out."""
        code, result = self.code, self.code.binary(name, left, right)
        other = code.binary("xor", right, result if name == "add" else left)
        return code.binary("and", code.binary("xor", left, result), other)

    def _bound_factors(self, left: Atom, right: Atom, bits: int) -> None:
        """Makes the magnitude of a product at most a quarter of what so many bits can count."""
        small, large = sorted((left, right), key=lambda atom: self.interval(atom).magnitude)
        if not isinstance(small, Literal) and isinstance(large, Literal):
            small, large = large, small
        if not isinstance(small, Literal) and self.interval(small).magnitude > 2 ** (bits // 2):
            self.assume(small, Interval.of(f"i{bits // 2}"))
        limit = 2 ** (bits - 2) // max(self.interval(small).magnitude, 1)
        require(limit)
        self.assume(large, Interval(-limit, limit - 1))

    def _squeeze_operands(self, *operands: Atom) -> bool:
        """Makes them fit 32 bits, unless one is a number from memory that may well not."""
        if not all(
            self.interval(each).lies_within(Interval.of("i33"))
            or (self.analysis.is_linear(each) and not isinstance(each, Literal))
            for each in operands
        ) or any(
            isinstance(e, Literal) and not self.interval(e).lies_within(_I32) for e in operands
        ):
            return False
        for each in operands:
            self.assume(each, _I32)
        return True

    def _squeeze(self, name: str, left: Atom, right: Atom) -> None:
        """Makes the result of a sum, difference or product of 32-bit numbers fit 32 bits."""
        first, second = self.interval(left), self.interval(right)
        if exact_result(name, first, second).lies_within(_I32):
            return
        if name == "mul":
            self._bound_factors(left, right, 32)
        elif second.magnitude <= 2**30:
            low, high = second if name == "add" else (-second.high, -second.low)
            self.assume(left, Interval(_I32.low - low, _I32.high - high))
        elif first.magnitude <= 2**30 and name == "add":
            self._squeeze(name, right, left)
        else:
            wraps = self._wraps(name, self.of(left, "i32"), self.of(right, "i32"))
            self.tests.below(wraps, 2**31)

    def _compute_integer(self, operation: Operation) -> None:
        name, (result,), operands = name_of(operation), operation.results, operation.operands
        parts = self.analysis.total_and_term(operation) if name in _RING else None
        if parts and self.tests_terms_of(self.analysis.totals[parts[0]].parameter):
            self.assume(parts[1], _SMALL_TERM)
        is_squeezed = (
            name in _RING and result in self.squeezed and self._squeeze_operands(*operands)
        )
        if is_squeezed:
            self._squeeze(name, *operands)
        interval = result_of(operation, self.interval)
        interval = interval.overlap(_I32) if is_squeezed else interval
        numbers = [each for each in operands if each.kind != "i1" or name != "select"]
        span = interval.hull(*map(self.interval, numbers))
        element = result.kind
        if name in ("sext", "trunc") and span.lies_within(Interval.of(element)):
            self.define(result, self.of(operands[0], _narrowest(interval)), interval)
            return
        if name in ("zext", "trunc"):
            element = _narrowest(interval) if name == "zext" else element
            source = self.of(operands[0], element if name == "trunc" else None)
            if width_of(source.kind) < width_of(element):
                source = self.code.emit(name, self.kind(element), source)
            self.define(result, source, interval)
            return
        if name in _SIGNED or (name in _UNSIGNED and span.low >= 0):
            element = _narrowest(span)
        if name in _SHIFTS:  # every lane is computed, even one that a check would have stopped
            count = self.analysis.ranges.of(operands[1])
            require(0 <= count.low <= count.high < width_of(result.kind))
            element = element if count.high < width_of(element) else result.kind
        require(name not in _DIVISIONS or (integer_in(operands[1]) or 0) > 0)
        vectors = (self.of(each, element if each in numbers else None) for each in operands)
        self.define(result, self._lanewise(operation, element, *vectors), interval)
