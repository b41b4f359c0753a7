"""The memory that one pass of a parallel loop reads and writes, as polynomials in its index.

In `rows[i].x = table[j]`, the store is at `24 * i + 8` from the rows of `rows`, and the load is at
`8 * j` from those of `table`, where `j` is an unknown that may vary from one use to the next.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from packed._compiler import ir
from packed._compiler.ir import markers
from packed._compiler.ir.polynomials import ARITHMETIC, Polynomial
from packed._compiler.transforms.threads.gil import is_draw
from packed._compiler.transforms.threads.pins import may_be_storage

INDEX = 0  # the unknown that is the loop's own counter
_MOST_TERMS, _MOST_DEGREE, _MOST_CALLS = 12, 4, 200
# What each does to the number of locks that are held. Their first argument is the address.
_ATOMIC = {"pk_lock_try": 1, "pk_lock_release": -1} | dict.fromkeys(
    ("pk_lock_is_held", "pk_atomic_load", "pk_atomic_compare_exchange"), 0
)


class Address(NamedTuple):
    """`offset` is None if it may be anywhere in the object `root`, and `root` if it may be in any.

    One that `is_behind` lies in a block that belongs to the value at the offset, such as a list's.
    """

    root: ir.Atom | None = None
    base: Hashable = None
    offset: Polynomial | None = None
    is_behind: bool = False


class Touch(NamedTuple):
    address: Address
    size: int
    lane: str | None
    is_store: bool
    is_guarded: bool  # by a lock, or by being atomic
    only_pass: Polynomial | None  # the index of the one pass that makes it, as under `if i == 0`


_STACK = Address(ir.Literal("ptr", 0))
Term = Polynomial | Address


class Footprint:
    def __init__(
        self, caller: ir.Flow, before: ir.Block, prologue: list[ir.Operation], call: ir.Operation
    ) -> None:
        """`call` runs a chunk. The loop starts in the block `before`, with the `prologue`."""
        self.touches: dict[Touch, None] = {}
        self.outer: dict[int, ir.Atom] = {}  # unknowns whose values are at hand before the loop
        self.varying = {INDEX}
        self.strides: set[int] = set()  # each is the distance along one axis of an array
        self.ranges: dict[int, tuple[Polynomial, Polynomial]] = {}  # the least and the most
        self.wraps: dict[int, Polynomial] = {}  # each is 0 unless this index is negative
        self._unknowns: dict[Hashable, int] = {"index": INDEX}
        self._objects: dict[int, ir.Atom] = {}
        self._calls: dict[Hashable, None] = {}
        self._active: list[ir.Function] = []
        outside = _Walk(self, caller, is_outside=True)
        earlier = (block for block in caller.blocks if caller.dominators.dominates(block, before))
        for each in (*ir.operations_in(earlier), *prologue):
            outside.define(each)
        arguments = [outside.term(each) for each in call.operands]
        first, end = arguments[1:3]
        assert isinstance(first, Polynomial) and isinstance(end, Polynomial)
        self.ranges[INDEX] = first, end - 1
        arguments[:3] = [self.unknown(object(), True) for _ in range(3)]
        self.chunk_start = arguments[1]
        self.follow(call.callee, arguments, 0, None)

    def number_for(self, key: Hashable) -> int:
        return self._unknowns.setdefault(key, len(self._unknowns))

    def unknown(self, key: Hashable, varies: bool) -> Polynomial:
        if varies:
            self.varying.add(self.number_for(key))
        return Polynomial.unknown(self.number_for(key))

    def is_fixed(self, number: Polynomial) -> bool:
        return self.varying.isdisjoint(number.unknowns)

    def whole(self, reference: ir.Atom) -> Address:
        if isinstance(reference, ir.ObjectAddress):
            reference = self._objects.setdefault(id(reference.value), reference)
        return Address(reference, reference, Polynomial())

    def follow(
        self, function: ir.Function, arguments: list[Term], locks: int, only_pass: Polynomial | None
    ) -> None:
        if function in self._active or len(self._calls) > _MOST_CALLS:
            # Numbers are forgotten, so that this ends.
            arguments = list(map(self._blurred, arguments))
        if (key := (function, tuple(arguments), locks > 0, only_pass)) not in self._calls:
            self._calls[key] = None
            self._active.append(function)
            flow = ir.Flow(function)
            walk = _Walk(self, flow, is_outside=False)
            walk.terms.update(zip(function.entry.parameters, arguments, strict=True))
            walk.locks[function.entry], walk.only_passes[function.entry] = locks, only_pass
            for block in flow.blocks:
                if block in flow.returning:
                    walk.visit(block)
            self._active.pop()

    def _blurred(self, term: Term) -> Term:
        if isinstance(term, Polynomial):
            return self.unknown("any", True)
        return term if term.base is term.root else Address(term.root)


class _Walk:
    """Finds a term for each variable of one function."""

    def __init__(self, footprint: Footprint, flow: ir.Flow, is_outside: bool) -> None:
        self.footprint, self.flow, self.is_outside = footprint, flow, is_outside
        self.terms: dict[ir.Atom, Term] = {}
        self.locks: dict[ir.Block, int] = {}
        self.only_passes: dict[ir.Block, Polynomial | None] = {}
        self.limits: dict[ir.Atom, tuple[ir.Block, int]] = {}  # that a check has put each below

    def term(self, atom: ir.Atom) -> Term:
        if isinstance(atom, ir.ObjectAddress):
            return self.footprint.whole(atom)
        if isinstance(atom, ir.Literal) and atom.kind[0] == "i":
            return Polynomial.number(int(atom.value))
        if atom not in self.terms:
            self.terms[atom] = self.opaque(atom)
        return self.terms[atom]

    def opaque(self, atom: ir.Atom) -> Term:
        if atom.kind in ("ptr", "ref"):
            is_object = atom.kind == "ref" and self.is_outside
            return self.footprint.whole(atom) if is_object else Address()
        if self.is_outside and atom.kind == "i64":
            self.footprint.outer[self.footprint.number_for((self, atom))] = atom
        return self.footprint.unknown((self, atom), not self.is_outside)

    def number(self, atom: ir.Atom) -> Polynomial:
        term = self.term(atom)
        assert isinstance(term, Polynomial)
        return term

    def address(self, atom: ir.Atom) -> Address:
        term = self.term(atom)
        return term if isinstance(term, Address) else Address()

    def ranging(self, key: Hashable, least: Polynomial, most: Polynomial) -> Polynomial:
        self.footprint.ranges[self.footprint.number_for((self, key))] = least, most
        return self.footprint.unknown((self, key), True)

    def visit(self, block: ir.Block) -> None:
        self.block, self.held = block, self.locks.get(block, 0)
        self.only_pass = self.only_passes.get(block)
        if block.parameters:
            self.enter(block)
        for each in block.operations:
            self.note(each)
            self.define(each)
        for way, edge in zip((True, False), block.edges, strict=False):
            self.locks[edge.block] = min(self.held, self.locks.get(edge.block, self.held))
            only_pass = self.only_pass or self.pass_singled_out(block, way)
            if self.only_passes.setdefault(edge.block, only_pass) != only_pass:
                self.only_passes[edge.block] = None

    def define(self, operation: ir.Operation) -> None:
        if len(operation.results) == 1 and (found := self.evaluate(operation)) is not None:
            self.terms[operation.result] = found

    def pass_singled_out(self, block: ir.Block, way: bool) -> Polynomial | None:
        """What the index must be, if the block's branch is to go this way."""
        test, equality = self.flow.test_of(block), "eq" if way else "ne"
        if test and test.detail == equality and test.operands[0].kind == "i64":
            left, right = map(self.number, test.operands)
            step, rest = (left - right).divided_by(INDEX)
            is_unit = not step.unknowns and abs(step.constant) == 1
            if is_unit and self.footprint.is_fixed(rest):
                return -(rest * step)
        return None

    def enter(self, block: ir.Block) -> None:
        """Finds the counter of a loop, or the object that each way into a join points into."""
        loop = self.flow.loops.get(block)
        for parameter in block.parameters:
            inputs = self.flow.inputs.get(parameter)
            if loop is None and inputs and parameter.kind in ("ptr", "ref"):
                self.terms[parameter] = _either(list(map(self.address, inputs)))
            elif parameter.kind == "ptr" and self.is_on_stack(parameter):
                self.terms[parameter] = _STACK
        if loop and (counter := self.flow.counter(loop)) and counter.variable.kind == "i64":
            self.count(counter, loop)

    def count(self, counter: ir.Counter, loop: ir.Loop) -> None:
        """A counter is the index, or else an unknown that has a range."""
        variable, starts, limit, test = counter
        start, *others = set(map(self.number, starts))
        # Before the header's test, and after the loop, it may have reached its limit.
        outside = (b for b in self.flow.returning if b is loop.header or b not in loop.blocks)
        if not others and start == self.footprint.chunk_start:
            self.terms[variable] = Polynomial.unknown(INDEX)
        elif others or (limit not in self.terms and limit in loop.variables()):
            return
        elif all(
            variable not in each.operands or each is test for each in ir.operations_in(outside)
        ):
            self.terms[variable] = self.ranging(variable, start, self.number(limit) - 1)

    def is_on_stack(self, parameter: ir.Atom) -> bool:
        """Whether it is only ever given slots, as is a new record that a loop replaces."""
        inputs = self.flow.inputs
        sources = ir.reachable([parameter], lambda each: inputs.get(each, ()))
        steps = (self.flow.definitions.get(each) for each in sources if each not in inputs)
        return all(step is not None and step.opcode == "slot" for step in steps)

    def position(self, atom: ir.Atom) -> Polynomial:
        """An index into a fixed array is known by the array's length, and nothing else."""
        number = self.number(atom)
        if atom in self.limits and number.unknowns and INDEX not in number.unknowns:
            block, limit = self.limits[atom]
            if block is self.block or self.flow.dominators.completes_before(block, self.block):
                return self.ranging((atom, limit), Polynomial(), Polynomial.number(limit - 1))
        return number

    def evaluate(self, operation: ir.Operation) -> Term | None:
        kind = operation.kind
        is_wide = kind[0] == "i" and ir.width_of(kind) >= 64
        match operation:
            case ir.Operation("add" | "sub" | "mul" as opcode, _, (left, right)) if is_wide:
                number = self.position(left) if opcode == "mul" else self.number(left)
                found = ARITHMETIC[opcode](number, self.number(right))
                is_small = all(len(monomial) <= _MOST_DEGREE for monomial, _ in found.terms)
                return found if is_small and len(found.terms) <= _MOST_TERMS else None
            case ir.Operation("shl", _, (left, ir.Literal(_, int(bits)))) if is_wide:
                return self.position(left) * Polynomial.number(1 << bits)
            case ir.Operation("sext" | "trunc", _, (source,)) if is_wide and not self.is_outside:
                return self.number(source) if ir.width_of(source.kind) >= 64 else None
            case ir.Operation("select", _, (condition, first, second)) if not self.is_outside:
                if kind == "ptr":
                    return _either([self.address(first), self.address(second)])
                return self.wrapped(condition, second)
            case ir.Operation("offset", _, (base, by)):
                address = self.address(base)
                if address.offset is None or address.is_behind:
                    return address
                return address._replace(offset=address.offset + self.position(by))
            case ir.Operation("slot"):
                return _STACK
            case ir.Operation("borrow", _, (ir.ObjectAddress() as held,)):
                return self.footprint.whole(held)
            case ir.Operation("load", (result,), (source,), ir.Access() as access):
                return self.loaded(result, self.address(source), access)
            case ir.Operation("routine", _, (first, *_)) if kind == "ptr":
                return Address(self.address(first).root)
        return None

    def wrapped(self, condition: ir.Atom, index: ir.Atom) -> Polynomial | None:
        """An index that counts from the end if it is negative."""
        match self.flow.definitions.get(condition):
            case ir.Operation("icmp", _, (tested, ir.Literal(_, 0)), "slt") if tested is index:
                key = "wrap", self.number(index)
                self.footprint.wraps[self.footprint.number_for(key)] = self.number(index)
                return self.number(index) + self.footprint.unknown(key, True)
        return None

    def loaded(self, result: ir.Variable, source: Address, access: ir.Access) -> Term | None:
        footprint = self.footprint
        if access.region is ir.Region.DATA:
            is_block = result.kind == "ptr" and source.root is not _STACK.root
            return source._replace(is_behind=True) if is_block else None
        is_fixed = source.offset is not None and footprint.is_fixed(source.offset)
        if result.kind == "ptr":
            return Address(source.root, source, Polynomial()) if is_fixed else Address(source.root)
        if result.kind != "i64" or not (is_fixed or self.is_outside):
            return None
        key = (self, result) if self.is_outside else source
        if access.region is ir.Region.SHAPE and access.bounds is None:
            footprint.strides.add(footprint.number_for(key))
        return None if self.is_outside else footprint.unknown(key, False)

    def touch(self, address: Address, size: int, lane: str | None, is_store: bool) -> None:
        if address.root is not _STACK.root:
            size = 1 if address.is_behind else size
            touch = Touch(address, size, lane, is_store, self.held > 0, self.only_pass)
            self.footprint.touches[touch] = None

    def note(self, operation: ir.Operation) -> None:
        """Notes what the operation touches, and what it shows."""
        match operation:
            case ir.Operation("load" | "store", _, (source, *_), ir.Access(ir.Region.DATA, lane)):
                self.touch(self.address(source), operation.size, lane, operation.opcode == "store")
            case ir.Operation("copy" | "zero", _, (*addresses, count)):
                for at, address in enumerate(map(self.address, addresses)):
                    if not (isinstance(count, ir.Literal) or address.is_behind):
                        address = Address(address.root)
                    size = int(count.value) if isinstance(count, ir.Literal) else 1
                    self.touch(address, size, None, is_store=at == 0)
            case ir.Operation("routine", _, arguments, ir.Routine(name)) if name in _ATOMIC:
                last, held = arguments[-1], self.held
                self.held = 1
                size = int(last.value) if isinstance(last, ir.Literal) else 4
                self.touch(self.address(arguments[0]), size, None, True)
                self.held = held + _ATOMIC[name]
            case ir.Operation("routine", detail=ir.Routine() as called):
                if called is not markers.PLAN and not is_draw(operation):
                    self.note_routine(called, operation.operands)
            case ir.Operation("call", _, arguments):
                terms = list(map(self.term, arguments))
                self.footprint.follow(operation.callee, terms, self.held, self.only_pass)
            case ir.Operation("check", _, (condition, *_), None):
                match self.flow.definitions.get(condition):
                    case ir.Operation("icmp", _, (index, ir.Literal(_, int(limit))), "ult"):
                        self.limits[index] = self.block, limit

    def note_routine(self, routine: ir.Routine, arguments: Sequence[ir.Atom]) -> None:
        """It may read any part of an object, and the value at an address.

        If it writes, that is at its first address, or else in objects or in a state of its own.
        """
        effects = routine.effects & ir.Effect.WRITES if routine.result == "ptr" else routine.effects
        variables = (each for each in arguments if isinstance(each, ir.Variable))
        values = [self.address(each) for each in variables if each.kind == "ptr"]
        objects = [Address(self.address(each).root) for each in arguments if may_be_storage(each)]
        for each in (*values, *objects) if ir.Effect.READS in effects else ():
            self.touch(each, 1, None, False)
        for each in (values[:1] or objects or [Address()]) if ir.Effect.WRITES in effects else ():
            self.touch(each, 1, None, True)


def _either(addresses: list[Address]) -> Address:
    """For a value that may be any of these."""
    first = addresses[0]
    if any(each.root is not first.root for each in addresses):
        return Address()
    behind = {each for each in addresses if each.is_behind}
    if len(behind) == 1:  # the others are its room within the record
        return behind.pop()
    return first if len(set(addresses)) == 1 else Address(first.root)
