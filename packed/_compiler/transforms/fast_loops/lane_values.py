"""The values of a batch, with a lane for each pass.

An integer is kept in the narrowest lanes that its interval fits. Where it is bound for a narrow
field, or for a total, cheap tests that its operands are small make that interval smaller.
"""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.transforms.fast_loops.prelude import Prelude
from packed._compiler.transforms.fast_loops.usual_path import require
from packed._compiler.transforms.ranges import Interval, decided, exact_result, result_of

_I32, _I64 = Interval.of("i32"), Interval.of("i64")
_SMALL_TERM = Interval.of("i53")  # a batch of these adds less than SMALL_TOTAL
_RING = ("add", "sub", "mul")
_SHIFTS, _DIVISIONS = ("shl", "ashr", "lshr"), ("sdiv", "srem", "udiv", "urem")
_SIGNED = (*_RING, "and", "or", "xor", "select", "shl", "ashr", "sdiv", "srem", "smin", "smax")
_UNSIGNED = ("lshr", "udiv", "urem", "umin", "umax")


def _narrowest(interval: Interval) -> ir.Kind:
    kinds = [kind for kind in ("i16", "i32", "i64") if interval.lies_within(Interval.of(kind))]
    require(kinds)
    return kinds[0]


def lane_for(total: ir.Atom) -> ir.Kind:
    """The kind of what each pass adds to a total."""
    return "i64" if total.kind == "i128" else total.kind


def _is_large(real: ir.Atom) -> bool:
    """Whether it compares with each of `small_floats`, which are tested, as it does with zero."""
    return isinstance(real, ir.Literal) and abs(real.value) >= 2**31


class LaneTests:
    """What must hold in every lane of a batch, gathered so that few instructions can tell."""

    def __init__(self, code: ir.Appender, restart: ir.Block) -> None:
        self.code, self.restart = code, restart
        self.masks: list[ir.Atom] = []
        self.unions: dict[tuple[ir.Kind, int], ir.Atom] = {}  # of values that must lack some bits
        self.guards_loads = False  # whether one of them may be of an index

    def expect(self, mask: ir.Atom) -> None:
        self.masks.append(mask)

    def expect_clear(self, value: ir.Atom, bits: int) -> None:
        known = self.unions.get((value.kind, bits))
        self.unions[value.kind, bits] = self.code.binary("or", known, value) if known else value

    def make(self) -> None:
        """Restarts unless all holds that has been expected since the last time."""
        code = self.code
        for (_, bits), union in self.unions.items():
            self.expect(code.compare("eq", code.binary("and", union, bits), 0))
        if self.masks:
            mask = code.combine("and", self.masks)
            holds = code.emit("reduce", "i1", ir.TRUE, mask, detail=("and", None))
            code.go_on_if(holds, True, self.restart)
        self.masks, self.unions, self.guards_loads = [], {}, False


class Vectors:
    def __init__(self, prelude: Prelude, tests: LaneTests, done: ir.Atom, lanes: int) -> None:
        """`done` counts the passes of the strip that come before the first lane."""
        self.analysis, self.prelude, self.code = prelude.analysis, prelude, tests.code
        self.tests, self.done, self.lanes = tests, done, lanes
        self.everywhere, self.nowhere = (ir.Literal(self.kind("i1"), each) for each in (1, 0))
        self.values: dict[ir.Atom, ir.Atom] = {}  # an integer's is to be extended by its sign
        self.intervals: dict[ir.Atom, Interval] = {}
        self.counting: set[ir.Atom] = set(self.analysis.steps)  # what is computed from a counter
        self.squeezed, self.checked = self._find_narrowed(32), self._find_narrowed(64)
        casts = (each for each in self.analysis.path.operations if each.opcode == "fptosi")
        small = {each.operands[0] for each in casts if each.result in self.squeezed}
        sizes = (each for each in self.analysis.path.operations if each.name == "fabs")
        self.small_floats = {each.result for each in sizes if each.operands[0] in small}
        for each, total in self.analysis.totals.items():
            if each is total.parameter:  # whose lanes hold what each pass adds to it
                is_float = each.kind[0] == "f"
                zero = ir.Literal(self.kind(lane_for(each)), -0.0 if is_float else 0)
                self.define(each, zero, None if is_float else Interval(0, 0))

    def _find_narrowed(self, bits: int) -> set[ir.Atom]:
        """Integers that are compared and then cut to so many bits at most, and their operands."""
        operations, found = self.analysis.path.operations, set[ir.Atom]()
        compared = {atom for each in operations if each.opcode == "icmp" for atom in each.operands}
        for each in reversed(operations):
            if each.opcode == "trunc" and ir.width_of(each.result.kind) <= bits:
                found.update(compared.intersection(each.operands))
            elif each.opcode in _RING and each.result in found:
                found.update(each.operands)
        return found

    def kind(self, element: ir.Kind) -> ir.Kind:
        return f"{element}x{self.lanes}"

    def interval(self, atom: ir.Atom) -> Interval:
        if atom in self.intervals:
            return self.intervals[atom]
        is_linear = self.analysis.is_linear(atom)
        return self.analysis.ranges.of(atom) if is_linear else Interval.of(atom.kind)

    def define(self, variable: ir.Atom, vector: ir.Atom, interval: Interval | None = None) -> None:
        self.values[variable] = vector
        if interval is not None:
            self.intervals[variable] = interval

    def of(self, atom: ir.Atom, element: ir.Kind | None = None) -> ir.Atom:
        """The vector, in lanes of the atom's own kind, or of one that holds its value."""
        element, code = element or atom.kind, self.code
        require(element[0] in "if" and ir.width_of(element) <= 64)
        if isinstance(atom, ir.Literal):
            value = ir.integer_in(atom)
            return ir.Literal(self.kind(element), atom.value if value is None else value)
        if atom not in self.values:
            step, first = self.analysis.step(atom), self.prelude.first(atom)
            require(step is not None)
            if step:
                first = code.binary("add", first, code.binary("mul", self.done, step))
            start = code.emit("splat", self.kind(element), self._resized(first, element))
            if not step:
                return start
            offsets = code.binary("mul", code.emit("lanes", start.kind), step)
            return code.binary("add", start, offsets)
        return self._resized(self.values[atom], self.kind(element))

    def _resized(self, value: ir.Atom, kind: ir.Kind) -> ir.Atom:
        if value.kind == kind:
            return value
        is_narrower = ir.width_of(kind) < ir.width_of(value.kind)
        return self.code.emit("trunc" if is_narrower else "sext", kind, value)

    def narrow(self, atom: ir.Atom) -> ir.Atom:
        return self.of(atom, _narrowest(self.interval(atom)))

    def merge(self, parameter: ir.Variable, choices: list[tuple[ir.Atom, ir.Atom]]) -> None:
        """Gives each lane the atom whose mask has it."""
        element, interval = parameter.kind, None
        if element[0] == "i" and element != "i1":
            interval = Interval.hull(*(self.interval(atom) for _, atom in choices))
            element = _narrowest(interval)
        value = self.of(choices[0][1], element)
        for mask, atom in choices[1:]:
            value = self.code.select(mask, self.of(atom, element), value)
        self.define(parameter, value, interval)
        if any(atom in self.counting for _, atom in choices):
            self.counting.add(parameter)

    def assume(self, atom: ir.Atom, wanted: Interval) -> None:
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
                self.tests.expect_clear(excess, -span)
            else:
                self.tests.expect(self.code.compare("ule", excess, high - low))

    def compute(self, operation: ir.Operation) -> None:
        require(operation.opcode in ir.VALUES)
        opcode, (result,), operands = operation.opcode, operation.results, operation.operands
        if result in self.analysis.extremes:
            return
        require(result.kind != "ptr")
        require(not isinstance(operation.detail, tuple) or ir.is_intrinsic(*operation.detail))
        if not self.counting.isdisjoint(operands):
            self.counting.add(result)
        settled = [truth for atom, truth in self.analysis.settled if atom is result]
        if settled:
            self.define(result, ir.Literal(self.kind("i1"), settled[0]))
        elif opcode.endswith("_overflows"):
            self.define(result, self._overflows(operation))
        elif opcode == "icmp":
            self.define(result, self._compare(str(operation.detail), *operands))
        elif opcode == "fcmp" and operands[0] in self.small_floats and _is_large(operands[1]):
            zero = ir.Literal(self.kind(operands[0].kind), 0.0)
            self.define(result, self._lanewise(operation, "i1", zero, self.of(operands[1])))
        elif opcode == "fptosi" and result in self.squeezed:
            real = self.of(operands[0])
            self.tests.expect(self.code.compare("olt", self.code.math("fabs", real), 2.0**31))
            self.define(result, self.code.emit(opcode, self.kind("i32"), real), _I32)
        elif opcode == "sitofp":
            whole = self.of(operands[0], _narrowest(self.interval(operands[0]).hull(_I32)))
            self.define(result, self.code.emit(opcode, self.kind(result.kind), whole))
        elif result.kind[0] == "i" and result.kind != "i1" and operands[-1].kind[0] == "i":
            self._compute_integer(operation)
        else:
            self.define(result, self._lanewise(operation, result.kind, *map(self.of, operands)))

    def _lanewise(self, operation: ir.Operation, element: ir.Kind, *operands: ir.Atom) -> ir.Atom:
        return self.code.repeat(operation, *operands, kind=self.kind(element))

    def _compare(self, predicate: str, left: ir.Atom, right: ir.Atom) -> ir.Atom:
        require(left.kind[0] == "i")
        first, second = self.interval(left), self.interval(right)
        if (answer := decided(predicate, first, second)) is not None:
            return ir.Literal(self.kind("i1"), answer)
        element = _narrowest(first.hull(second))
        return self.code.compare(predicate, self.of(left, element), self.of(right, element))

    def _overflows(self, operation: ir.Operation) -> ir.Atom:
        name, (left, right) = operation.opcode[:3], operation.operands
        require(left.kind == "i64")
        if self.analysis.total_and_term(operation):  # each term is tested when it is added
            return self.nowhere
        if left in self.squeezed and right in self.squeezed:
            self._squeeze_operands(left, right)
        if exact_result(name, self.interval(left), self.interval(right)).lies_within(_I64):
            return self.nowhere
        if name != "mul":
            return self.code.compare("slt", self._wraps(name, self.of(left), self.of(right)), 0)
        self._keep_within_word(name, left, right)
        return self.nowhere

    def _keep_within_word(self, name: str, left: ir.Atom, right: ir.Atom) -> None:
        """Makes the operands so small that their sum, difference or product has 64 bits."""
        small, large = sorted((left, right), key=self._order_of_factor)
        if name != "mul":
            self.assume(small, Interval.of("i62"))
            self.assume(large, Interval.of("i62"))
            return
        if not isinstance(small, ir.Literal):
            self.assume(small, Interval.of("i33") if self.interval(small).low >= 0 else _I32)
        self._bound_factor(large, small, 2**62)

    def _wraps(self, name: str, left: ir.Atom, right: ir.Atom) -> ir.Atom:
        """Negative where a sum or a difference has a sign that its operands rule out."""
        code, result = self.code, self.code.binary(name, left, right)
        other = code.binary("xor", right, result if name == "add" else left)
        return code.binary("and", code.binary("xor", left, result), other)

    def _order_of_factor(self, factor: ir.Atom) -> int:
        return 0 if isinstance(factor, ir.Literal) else self.interval(factor).magnitude

    def _bound_factor(self, factor: ir.Atom, other: ir.Atom, most: int) -> None:
        """Makes the magnitude of their product at most `most`."""
        limit = most // max(self.interval(other).magnitude, 1)
        require(limit)
        self.assume(factor, Interval(-limit, limit - 1))

    def _squeeze_operands(self, *operands: ir.Atom) -> bool:
        """Makes them fit 32 bits, unless one is a constant or a field that may well not."""
        for each in operands:
            is_constant = isinstance(each, ir.Literal)
            fits = self.interval(each).lies_within(_I32 if is_constant else Interval.of("i33"))
            if not fits and (is_constant or not self.analysis.is_linear(each)):
                return False
        for each in operands:
            self.assume(each, _I32)
        return True

    def _compute_squeezed(self, name: str, result: ir.Atom, left: ir.Atom, right: ir.Atom) -> None:
        """A sum, difference or product of 32-bit numbers, which is tested to have 32 bits too."""
        code, (small, large) = self.code, sorted((left, right), key=self._order_of_factor)
        first, second = self.of(left, "i32"), self.of(right, "i32")
        self.define(result, code.binary(name, first, second), _I32)
        if name == "mul" and isinstance(small, ir.Literal):
            self._bound_factor(large, small, 2**30)
            self.intervals[result] = exact_result(name, self.interval(left), self.interval(right))
        elif name == "mul":
            # Bit 30 of a float is set from 2 upwards. The scale allows for four roundings.
            real, scale = self.kind("f32"), ir.Literal(self.kind("f32"), 2.0**-29 * (1 + 2.0**-20))
            factors = sorted((left, right), key=self.analysis.is_invariant, reverse=True)
            reals = [code.emit("sitofp", real, self.of(each, "i32")) for each in factors]
            product = code.combine("fmul", [scale, *reals])
            self.tests.expect_clear(code.emit("bitcast", first.kind, product), 2**30)
            self.intervals[result] = Interval(-(2**30), 2**30)
        elif (reach := self.interval(small).magnitude) <= 2**30:
            # A result that has wrapped lies within that reach of an end.
            self.assume(result, Interval(_I32.low + reach, _I32.high - reach))
        else:
            self.tests.expect_clear(self._wraps(name, first, second), 2**31)

    def _compute_integer(self, operation: ir.Operation) -> None:
        name, (result,), operands = operation.name, operation.results, operation.operands
        parts = self.analysis.total_and_term(operation) if name in _RING else None
        if parts and self.analysis.tests_terms_of(self.analysis.totals[parts[0]].parameter):
            self.assume(parts[1], _SMALL_TERM)
        if name == "zext" and operands[0].kind == "i64" and result in self.checked:
            self.assume(operands[0], Interval(0, _I64.high))  # a u64 that is no hash is seldom more
            self.define(result, self.narrow(operands[0]), self.interval(operands[0]))
            return
        is_wide = name in _RING and result.kind == "i128"
        if is_wide and not result_of(operation, self.interval).lies_within(_I64):
            require(not parts)
            self._keep_within_word(name, *operands)
        is_squeezed = name in _RING and result in self.squeezed
        can_squeeze = is_squeezed and self._squeeze_operands(*operands)
        interval = result_of(operation, self.interval)
        if can_squeeze and not interval.lies_within(_I32):
            self._compute_squeezed(name, result, *operands)
            return
        numbers = [each for each in operands if each.kind != "i1" or name != "select"]
        span = interval.hull(*map(self.interval, numbers))
        element = result.kind
        if name in ("sext", "trunc") and span.lies_within(Interval.of(element)):
            self.define(result, self.of(operands[0], _narrowest(interval)), interval)
            return
        if name in ("zext", "trunc"):
            element = _narrowest(interval) if name == "zext" else element
            source = self.of(operands[0], element if name == "trunc" else None)
            if ir.width_of(source.kind) < ir.width_of(element):
                source = self.code.emit(name, self.kind(element), source)
            self.define(result, source, interval)
            return
        if name in _SIGNED or (name in _UNSIGNED and span.low >= 0):
            element = min(_narrowest(span), element, key=ir.width_of)
        if name in _SHIFTS:  # every lane is computed, even one that a check would have stopped
            count = self.analysis.ranges.of(operands[1])
            require(0 <= count.low <= count.high < ir.width_of(result.kind))
            element = element if count.high < ir.width_of(element) else result.kind
        require(name not in _DIVISIONS or (ir.integer_in(operands[1]) or 0) > 0)
        vectors = (self.of(each, element if each in numbers else None) for each in operands)
        self.define(result, self._lanewise(operation, element, *vectors), interval)
