"""Serial numbers, by which the copies of a value in registers are boxed as one object.

Python's collections compare by identity first, so it matters which object a NaN is:

    x = point.a          x = load ...
    items = [x]          n = ensure_serial 0, x       a new number if x is a NaN, and otherwise 0
                         numbered_float x, n          makes an object, which is kept under n
    return x in items    numbered_float x, n          gives that object again

A NaN gets a number when it is unboxed, or when it is boxed or copied while it is still to be used.
A view or a frozen instance has the identity of its token, which is a NaN that it carries.

Few floats can be boxed twice, and only those are given a variable for their number. This comes
before every other pass, while two variables are still two objects. `Flows` finds where floats go,
`Plan` chooses those that need a number, and `Numberer` writes the code.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from packed._compiler import ir
from packed._compiler.ir import markers

_NO_SERIAL = ir.word(0)
_MOST_CARRIED = 12  # numbers that a block takes as parameters for variables from before it
_BOXERS = ("box_float", "object_or_float")
# A place that floats flow through: a variable, a function with the index of a result, or the
# `Access` to a word of generators' frames.
Node = Hashable


class Reading(Enum):
    """A use that only reads the number, and so never needs a new one."""

    NUMBER = auto()


class Use(NamedTuple):
    """A use that depends on the float's identity. With no `target`, it boxes the float."""

    block: ir.Block
    position: int
    target: Node | None

    @property
    def operation(self) -> ir.Operation:
        return self.block.operations[self.position]


def _is_nan(atom: Node) -> bool:
    """Whether it is a constant NaN, which has an object."""
    if not isinstance(atom, ir.Literal) or atom is ir.NEW_TOKEN:
        return False
    return atom.kind == "f64" and atom.value != atom.value


def _is_in_frame(operation: ir.Operation) -> bool:
    return operation.opcode in ("load", "store") and ir.is_in_frame(operation.access)


class Flows:
    """Where each float of a program comes from and goes to."""

    def __init__(self, functions: list[ir.Function]) -> None:
        self.sources = defaultdict[Node, list[Node]](list)
        self.uses = defaultdict[Node, list[Use]](list)
        self.homes: dict[Node, tuple[ir.Function, ir.Block]] = {}
        self.unboxed: list[Node] = []
        self.told_apart: list[Node] = []  # by being boxed or compared
        self.checked: list[Node] = []  # whose number matters only if something else gives one
        self.flows = {function: ir.Flow(function) for function in functions}
        self.threaded: set[ir.Function] = set()  # no number may go from pass to pass of a `prange`
        self.marked: set[ir.Function] = set()  # these have operations that are to be replaced
        self.tests: dict[ir.Atom, tuple[ir.Atom, ...]] = {}  # which are false for a NaN
        for function, flow in self.flows.items():
            if any(each.detail is markers.PLAN for each in ir.operations_in(flow.blocks)):
                self.threaded.add(function)
            self._survey(function, flow)

    def _survey(self, function: ir.Function, flow: ir.Flow) -> None:
        ordered: dict[ir.Block, tuple[ir.Atom, ...]] = {}  # what a test has shown not to be a NaN
        for block in flow.blocks:
            floats = [each for each in block.defined() if each.kind[0] == "f"]
            self.homes.update(dict.fromkeys(floats, (function, block)))
            numbers = ordered.get(block, ())
            for position, operation in enumerate(block.operations):
                if operation.opcode == "fcmp" and str(operation.detail)[0] == "o":
                    self.tests[operation.result] = operation.operands
                for atom, target in self._passed_by(operation, function, block):
                    if atom.kind[0] == "f" and atom not in numbers:
                        self.uses[atom].append(Use(block, position, target))
                        self.sources[target].append(atom)
            for edge in block.edges:
                if len(flow.predecessors[edge.block]) == 1:
                    is_true = block.terminator.opcode == "branch" and edge is block.edges[0]
                    shown = self.tests.get(block.terminator.operands[0], ()) if is_true else ()
                    ordered[edge.block] = (*shown, *numbers[:4])

    def _passed_by(
        self, operation: ir.Operation, function: ir.Function, block: ir.Block
    ) -> Iterable[tuple[ir.Atom, Node | None]]:
        """The operands whose identity counts, each with its target. It notes the results too."""
        operands = operation.operands
        match operation.opcode:
            case "jump" | "branch" if function not in self.threaded:
                return [(atom, to) for edge in block.edges for to, atom in edge.bindings()]
            case "select" if self.tests.get(operands[0]) == operands[1:]:  # as in `min` and `max`
                return [(operands[2], operation.result)]
            case "return":
                return [(atom, (function, index)) for index, atom in enumerate(operands)]
            case "call":
                for index, result in enumerate(operation.results):
                    self.sources[result].append((operation.callee, index))
                return zip(operands, operation.callee.entry.parameters, strict=True)
            case "store" if _is_in_frame(operation):
                return [(operands[1], operation.access)]
            case "load" if _is_in_frame(operation):
                self.sources[operation.result].append(operation.access)
            case "load" if operation.access is ir.FLOAT_VALUE:
                self.unboxed.append(operation.result)
            case "token":
                self.marked.add(function)
                self.unboxed += [operation.result for each in operands if each.kind == "ref"]
            case "serial":
                self.marked.add(function)
                (self.checked if operation.detail == "checked" else self.told_apart).extend(
                    operands
                )
                return [(operands[0], None if operation.detail == "boxed" else Reading.NUMBER)]
            case "invoke" | "routine" if operation.name in ("invoke", *_BOXERS):
                self.told_apart += [each for each in operands if each.kind == "f64"]
                return [(each, None) for each in operands]
        return ()


class Plan:
    """Which floats have a number, and where they may get one."""

    def __init__(self, flows: Flows) -> None:
        self.flows = flows
        told_apart = ir.reachable(flows.told_apart, flows.sources.__getitem__)
        self.wanted = {*ir.reachable([*told_apart, *flows.checked], flows.sources.__getitem__)}
        self.live: dict[Node, set[ir.Block]] = {}
        self.sharing = defaultdict[ir.Operation, dict[ir.Atom, None]](dict)
        # A callee gives back the number that a parameter has gained, so that the caller need not
        # make one beforehand. These are the variables that wait for each such parameter.
        self.waiting: dict[Node, dict[Node, None]] = {}
        pending = [each for each in told_apart if each in flows.homes]
        for variable in pending:
            if flows.homes[variable][0] not in flows.threaded:
                pending += self._find_sharing(variable)
        shared: list[Node] = [atom for atoms in self.sharing.values() for atom in atoms]
        self.changing = ir.reachable(shared, lambda each: self.waiting.get(each, ()))
        targets = defaultdict[Node, list[Node]](list)
        for node in self.wanted:
            for source in flows.sources[node]:
                targets[source].append(node)
        constants = filter(_is_nan, self.wanted)
        starts = *self.changing, *self.wanted.intersection(flows.unboxed), *constants
        self.numbered = {*ir.reachable(starts, targets.__getitem__)}
        self.eager = self._crowded()  # these get their numbers where they are defined

    def _crowded(self) -> set[Node]:
        """Those that are live with so many others that carrying them all would be quadratic."""
        counts = Counter(block for each in self.changing for block in self.live[each])
        full = {block for block, count in counts.items() if count > _MOST_CARRIED}
        return {each for each in self.changing if not full.isdisjoint(self.live[each])}

    def _find_sharing(self, variable: Node) -> list[Node]:
        """Notes the uses that it outlives. Gives the parameters that must now be given back."""
        function, home = self.flows.homes[variable]
        uses, by_block = [], defaultdict[ir.Block, list[int]](list)
        for use in self.flows.uses[variable]:
            if use.target in (None, Reading.NUMBER) or use.target in self.wanted:
                uses.append(use)
                by_block[use.block].append(use.position)
        if by_block.keys() <= {home} and len(uses) < 2:
            return []
        sources = self.flows.flows[function].predecessors
        live = {*ir.reachable(by_block, lambda b: () if b is home else sources[b])} - {home}
        self.live[variable], found = live, []
        for use in (each for each in uses if each.target is not Reading.NUMBER):
            block, position, target = use
            handlers = [each.on_error for each in block.operations[position:]]
            following = [*handlers, *(edge.block for edge in block.edges)]
            is_urgent = by_block[block].count(position) > 1 or handlers[0] in live
            if not (is_urgent or max(by_block[block]) > position or live.intersection(following)):
                continue
            if is_urgent or use.operation.opcode != "call":
                assert isinstance(variable, ir.Variable)
                self.sharing[use.operation][variable] = None
                continue
            if target not in self.waiting:
                found.append(target)
                self._give_back(target)
            self.waiting[target][variable] = None
        return found

    def _give_back(self, parameter: Node) -> None:
        self.waiting[parameter] = {}
        for block in self.flows.flows[self.flows.homes[parameter][0]].blocks:
            if block.terminator.opcode == "return":
                self.flows.uses[parameter].append(
                    Use(block, len(block.operations) - 1, Reading.NUMBER)
                )


class Numberer:
    """Writes out the numbers. One that may change is a parameter of each block where it is live."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.numbered, self.changing = plan, plan.numbered, {*plan.changing}
        self.carried = defaultdict[ir.Block, list[ir.Atom]](list)
        for variable in plan.changing:
            assert isinstance(variable, ir.Variable)
            for block in () if variable in plan.eager else plan.live[variable]:
                self.carried[block].append(variable)
        flows = plan.flows.flows
        self.parameters = {b: [*b.parameters] for flow in flows.values() for b in flow.blocks}
        self.has_frames = any(isinstance(each, ir.Access) for each in plan.numbered)
        self.steady: dict[ir.Atom, ir.Atom] = {}  # the number of each variable whose number stays
        self.present: dict[ir.Atom, ir.Atom] = {}  # and of the others, at this point
        self.names: dict[ir.Atom, ir.Atom] = {}  # what replaces each "token" and "serial"
        self.definitions: dict[ir.Atom, ir.Operation] = {}
        self.out = ir.Emitter(ir.Block())

    def rewrite(self, function: ir.Function) -> None:
        flow = self.plan.flows.flows[function]
        self.definitions, self.names = flow.definitions, {}
        for block in flow.blocks:
            self.present, self.out = {}, ir.Emitter(block)
            own = (each for each in self.parameters[block] if each in self.numbered)
            for variable in (*own, *self.carried.get(block, ())):
                block.parameters.append(self._set(variable, ir.Variable("i64")))
            operations = block.take_operations()
            self._number_eagerly(self.parameters[block])
            for operation in operations:
                self._add(operation, function)
                self._number_eagerly(operation.results)
        ir.rename_uses(flow.blocks, self.names)
        returned = sum((function, at) in self.numbered for at in range(len(function.results)))
        function.results += ("i64",) * (returned + len(self._given_back(function)))

    def _given_back(self, function: ir.Function) -> list[ir.Variable]:
        parameters = self.parameters[function.entry]
        return [each for each in parameters if each in self.changing and each in self.plan.waiting]

    def _set(self, variable: ir.Atom, serial: ir.Variable) -> ir.Variable:
        may_change = variable in self.changing and variable not in self.plan.eager
        (self.present if may_change else self.steady)[variable] = serial
        return serial

    def _ensure(self, variable: ir.Atom) -> None:
        self._set(variable, self.out.emit("ensure_serial", "i64", self._serial(variable), variable))

    def _number_eagerly(self, defined: Iterable[ir.Variable]) -> None:
        for each in filter(self.plan.eager.__contains__, defined):
            self._ensure(each)

    def _serial(self, atom: ir.Atom) -> ir.Atom:
        if isinstance(atom, ir.Literal) and _is_nan(atom):
            return self.out.emit("serial_of", "i64", ir.address_of(atom.value), atom)
        return self.present.get(atom) or self.steady.get(atom, _NO_SERIAL)

    def _serials(self, pairs: Iterable[tuple[Node, ir.Atom]]) -> tuple[ir.Atom, ...]:
        """Those of the atoms whose targets have numbers."""
        return tuple(self._serial(atom) for target, atom in pairs if target in self.numbered)

    def _carried_to(self, block: ir.Block) -> tuple[ir.Atom, ...]:
        return tuple(map(self._serial, self.carried.get(block, ())))

    def _add(self, operation: ir.Operation, function: ir.Function) -> None:
        out, operands, first = self.out, operation.operands, len(self.out.block.operations)
        for each in self.plan.sharing.get(operation, ()):
            if each not in self.plan.eager:
                self._ensure(each)
        if (handler := operation.on_error) is not None:
            if handler in self.carried:
                operation.on_error = ir.jumping_to(ir.Edge(handler, self._carried_to(handler)))
            out.landing = partial(getattr, operation, "on_error")
        match operation.opcode:
            case "token":
                return self._replace_token(operation)
            case "serial":
                self.names[operation.result] = self._serial(operands[0])
                return None
            case "routine" if operation.name == "numbered_object":
                if self.names.get(operands[1]) is _NO_SERIAL:
                    self.names[operation.result] = self.names.get(operands[0], operands[0])
                    return None
            case "routine" if operation.name == "new_frame" and self.has_frames:
                operation.operands = operands[0], ir.TRUE
            case "routine" if operation.name in _BOXERS and operands[-1] in self.numbered:
                operation.detail = ir.Routine.named("numbered_float")
                operation.operands = (ir.NO_OBJECT, *operands, self._serial(operands[-1]))[-3:]
            case "select" if operation.result in self.numbered:
                is_other = operands[2] in self.plan.flows.sources[operation.result]
                kept = self._serial(operands[2]) if is_other else _NO_SERIAL
                self._set(
                    operation.result, out.emit("select", "i64", operands[0], _NO_SERIAL, kept)
                )
            case "invoke":
                operation.operands = tuple(map(self._boxed, operands))
            case "call":
                self._extend_call(operation)
            case "return":
                results = (((function, at), atom) for at, atom in enumerate(operands))
                given_back = map(self._serial, self._given_back(function))
                operation.operands += (*self._serials(results), *given_back)
            case "jump" | "branch":
                for edge in out.block.edges:
                    pairs = zip(self.parameters[edge.block], edge.arguments, strict=True)
                    edge.arguments += (*self._serials(pairs), *self._carried_to(edge.block))
        out.add(operation)
        if operation.opcode in ("load", "store"):
            self._follow_access(operation)
        for added in out.block.operations[first:] if operation.place else ():
            added.place = operation.place

    def _boxed(self, atom: ir.Atom) -> ir.Atom:
        if atom not in self.numbered:
            return atom
        return self.out.routine("numbered_float", ir.NO_OBJECT, atom, self._serial(atom))

    def _replace_token(self, token: ir.Operation) -> None:
        floats = [each for each in token.operands if each.kind != "ref"]
        is_wanted = token.result in self.plan.wanted
        value = floats[0] if floats else ir.NEW_TOKEN
        value = self.out.combine("fadd", floats) if floats and is_wanted else value
        self.names[token.result] = self.names.get(value, value)
        for reference in token.operands[len(floats) :] if is_wanted else ():
            self._set(token.result, self.out.emit("serial_of", "i64", reference, value))

    def _extend_call(self, call: ir.Operation) -> None:
        arguments = dict(zip(self.parameters[call.callee.entry], call.operands, strict=True))
        call.operands += self._serials(arguments.items())
        results = [
            each for at, each in enumerate(call.results) if (call.callee, at) in self.numbered
        ]
        call.results += tuple(self._set(each, ir.Variable("i64")) for each in results)
        for parameter in self._given_back(call.callee):
            call.results += (serial := ir.Variable("i64"),)
            argument = arguments[parameter]
            if argument in self.plan.waiting[parameter] and argument not in self.plan.eager:
                self._set(argument, serial)

    def _follow_access(self, operation: ir.Operation) -> None:
        """A frame has the number of each word at a fixed distance from it."""
        out, address = self.out, operation.operands[0]
        if operation.access is ir.FLOAT_VALUE and self.plan.wanted.intersection(operation.results):
            number, reference = operation.result, self.definitions[address].operands[0]
            self._set(number, out.emit("serial_of", "i64", reference, number))
        elif operation.access in self.numbered:
            distance = 8 * ir.from_runtime("FRAME_WORDS")
            if operation.opcode == "store":
                out.store(self._serial(operation.operands[1]), address, distance, ir.OBJECT)
            else:
                serial = out.emit("load", "i64", out.offset(address, distance), detail=ir.OBJECT)
                self._set(operation.result, serial)


def add_serials(entry: ir.Function) -> None:
    flows = Flows(ir.reachable_functions(entry))
    plan = Plan(flows)
    numberer = Numberer(plan)
    for function in flows.flows:
        if plan.numbered or function in flows.marked:
            numberer.rewrite(function)
