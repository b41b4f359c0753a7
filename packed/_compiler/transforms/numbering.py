"""Value numbering: folds constants and branches, and reuses values, loads and passed checks.

One walk, in reverse postorder. What is learnt in a block holds in the blocks that it dominates.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Set

from packed._compiler import ir
from packed._compiler.transforms.folding import fold

_MOST_WAYS_IN = 16  # to a block whose tags are followed
_MOST_ENTRIES = 96  # so that each store and each join takes constant time
_INERT = frozenset({"jump", "branch", "keep", "trace"})
_NO_BLOCKS = frozenset[ir.Block]()
# What is in memory, by address and kind: the memory that the entry depends on, and the value.
Entries = dict[Hashable, tuple[ir.Access, ir.Atom]]


class Numbering:
    def __init__(self, function: ir.Function, flow: ir.Flow) -> None:
        self.block, self.has_counts = function.entry, function.uncounted is not None
        # These are found before edges change.
        self.dominators, self.loops = flow.dominators, flow.loops if self.has_counts else {}
        self.names: dict[ir.Atom, ir.Atom] = {}
        self.settled = set[ir.Atom]()  # which `resolve` would give back as they are
        self.constants: dict[Hashable, ir.Atom] = {}  # so that equal ones are the same object
        self.addresses: dict[ir.Atom, ir.Atom] = {}  # that references were borrowed from
        self.definitions: dict[ir.Atom, ir.Operation] = {}
        # By an expression, or by a variable whose value a test has shown.
        self.known: dict[Hashable, tuple[ir.Block, ir.Atom]] = {}
        # The ways found into each block: from where, by which edge unless by an error, with what.
        self.arrivals: dict[ir.Block, list[tuple[ir.Block, ir.Edge | None, Entries]]] = {}
        self.arrivals[function.entry] = []
        self.homes: dict[ir.Atom, ir.Block] = {}  # where each variable is defined
        # For a block whose ways in are all known: the edges that tests have left, and where.
        self.joins: dict[ir.Block, tuple[ir.Block, list[ir.Edge]]] = {}
        self.given = set[ir.Atom](function.entry.parameters)
        # Nothing is entered until counts are written out, since a release may be hidden anywhere.
        self.memory: Entries = {}
        self.has_doubts = False

    def recall(self, key: Hashable) -> ir.Atom | None:
        found = self.known.get(key)
        return found[1] if found and self.holds_from(found[0]) else None

    def holds_from(self, block: ir.Block) -> bool:
        return block is self.block or self.dominators.completes_before(block, self.block)

    def resolve(self, atom: ir.Atom) -> ir.Atom:
        atom = self.names.get(atom, atom)
        if atom in self.settled:
            return atom
        if isinstance(atom, ir.Variable):
            return (atom in self.known and self.recall(atom)) or atom
        found = self.constants.setdefault(ir.identity(atom), atom)
        self.settled.add(found)
        return found

    def assume(self, variable: ir.Atom, value: ir.Atom) -> None:
        self.known[variable] = self.block, value
        self.settled.discard(variable)

    def learn(self, condition: ir.Atom, truth: bool) -> None:
        pending = [(condition, truth)]
        while pending:
            condition, truth = pending.pop()
            if not isinstance(condition, ir.Variable) or self.recall(condition):
                continue
            self.assume(condition, self.resolve(ir.TRUE if truth else ir.FALSE))
            source = self.definitions.get(condition)
            if source is None:
                self.learn_equality(condition, ir.TRUE, truth)
            elif source.opcode != "icmp":
                parts, needs_all = ir.Condition(condition, truth).parts(self.definitions.get)
                pending += parts if needs_all else []
            elif source.detail in ("eq", "ne") and source.operands[0].kind[0] == "i":
                tested, value = source.operands
                if isinstance(tested, ir.Variable) and isinstance(value, ir.Literal):
                    self.learn_equality(tested, value, (source.detail == "eq") == truth)

    def learn_equality(self, tested: ir.Variable, value: ir.Literal, is_equal: bool) -> None:
        """A test of a union's tag may show which edge it came by, and so what its members are."""
        if is_equal:
            self.assume(tested, self.resolve(value))
        join = self.homes.get(tested)
        if join not in self.joins or tested not in join.parameters:
            return
        where, edges = self.joins[join]
        edges = edges if self.holds_from(where) else [e for _, e, _ in self.arrivals[join] if e]
        index, wanted = join.parameters.index(tested), self.resolve(value)
        tags = ((edge, edge.arguments[index]) for edge in edges)
        edges = [e for e, it in tags if isinstance(it, ir.Variable) or (it is wanted) == is_equal]
        self.joins[join] = self.block, edges
        for at, parameter in enumerate(join.parameters if self.has_counts else ()):
            given = (edge.arguments[at] for edge in edges)
            if parameter.kind == "ref" and all(isinstance(each, ir.Literal) for each in given):
                self.known[ir.OF_NULL, parameter] = self.block, ir.TRUE
        if len(edges) != 1:
            return
        for parameter, argument in edges[0].bindings():
            home = self.homes.get(argument)
            has_count = self.has_counts and parameter.kind == "ref"
            if not has_count and (home is None or self.dominators.completes_before(home, join)):
                self.assume(parameter, argument)

    def visit(self, block: ir.Block) -> bool:
        """Tells whether the block may still be reached."""
        if (first := block.operations[0]).opcode == "unwind" and not block.parameters:
            first.operands = ir.renamed(first.operands, self.names)
            return block in self.arrivals
        # Where a cycle has two entries, the only way left to a block may be from a later one.
        ahead = self.dominators.ways_back.get(block, _NO_BLOCKS)
        if block not in self.arrivals and all(self.dominators.dominates(block, b) for b in ahead):
            return False
        self.enter(block, ahead)
        settled = self.settled
        for parameter in block.parameters:
            self.homes[parameter] = block
            settled.add(parameter)
        for operation in block.take_operations():
            if not settled.issuperset(operation.operands):
                operation.operands = tuple(map(self.resolve, operation.operands))
            if self.is_redundant(operation):
                continue
            block.operations.append(operation)
            for result in operation.results:
                self.homes[result], self.definitions[result] = block, operation
                settled.add(result)
            if operation.on_error:
                ways_in = self.arrivals.setdefault(operation.on_error, [])
                if not ways_in or ways_in[-1][1]:
                    ways_in.append((block, None, {}))
            if operation.opcode == "check" and not operation.detail:
                if ir.integer_in(operation.operands[0]) == 0:
                    block.operations.append(ir.statement("unreachable"))
                    block.edges = []
                    return True
                self.learn(operation.operands[0], True)
        last = block.operations[-1]
        if last.opcode == "branch" and isinstance(last.operands[0], ir.Literal):
            block.goto(block.edges[0 if last.operands[0].value else 1])
        for edge in block.edges:
            edge.arguments = edge.arguments and tuple(map(self.resolve, edge.arguments))
            self.arrivals.setdefault(edge.block, []).append((block, edge, self.memory))
        return True

    def enter(self, block: ir.Block, ahead: Set[ir.Block]) -> None:
        """Keeps what holds on every way into the block, some of which are from `ahead`."""
        self.block, arrivals = block, self.arrivals.get(block, [])
        self.memory = dict(arrivals[0][2]) if self.has_counts and arrivals else {}
        for _, _, other in arrivals[1:] if self.memory else ():
            self.memory = {key: it for key, it in self.memory.items() if other.get(key) == it}
        if ahead:
            loop = self.loops.get(block)
            if not (loop and ahead <= set(loop.latches)) or (self.memory and loop.catches):
                self.memory = {}
            elif self.memory:
                self.outlast(loop.operations())
        elif len(arrivals) == 1 and (edge := arrivals[0][1]):
            source = arrivals[0][0]
            if edge.arguments:
                self.names.update(edge.bindings())
                block.parameters, edge.arguments = [], ()
            if len(source.edges) == 2:
                self.learn(source.terminator.operands[0], edge is source.edges[0])
        elif block.parameters and 0 < len(arrivals) <= _MOST_WAYS_IN:  # the entry has none
            self.joins[block] = block, [edge for _, edge, _ in arrivals if edge]

    def is_redundant(self, operation: ir.Operation) -> bool:
        """Whether it can go. If it stays, this notes what it computes or changes."""
        opcode, operands = operation.opcode, operation.operands
        if opcode in ir.VALUES:
            found = fold(operation, operands) or self.reuse(operation, operation.detail)
        elif opcode in _INERT:
            return False
        elif opcode == "borrow":
            if self.has_counts:
                self.addresses[operation.result] = operands[0]
            return False
        elif opcode == "load" and operation.access.region is ir.Region.FIXED:
            found = self.reuse(operation, None)
        elif isinstance(routine := operation.detail, ir.Routine) and routine.is_boxing:
            found = None if self.has_counts else self.reuse(operation, routine)
        elif opcode in ("load", "look_up"):
            result = operation.result
            found = self.find_or_add((*operands, result.kind), operation.access, result)
        elif opcode in ("incref", "decref") and self.recall((ir.OF_NULL, operands[0])):
            operation.detail = ir.OF_NULL
            return False
        elif opcode in ("check", "doubt"):
            if ir.integer_in(operands[0]):
                return True
            self.has_doubts |= opcode == "doubt"
            key = (operands, operation.detail)
            return bool(operation.detail and self.find_or_add(key, ir.SHAPE, ir.TRUE))
        else:
            if self.memory:
                self.outlast([operation])
            if opcode == "store":
                address, value = operands
                self.find_or_add((address, value.kind), operation.access, value)
            return False
        if found:
            self.names[operation.results[0]] = found
        return found is not None

    def reuse(self, operation: ir.Operation, detail: object) -> ir.Atom | None:
        result, operands = operation.results[0], operation.operands
        operands = ir.renamed(operands, self.addresses) if self.addresses else operands
        key = operation.opcode, operands, result.kind, detail
        if (found := self.recall(key)) is None:
            self.known[key] = self.block, result
        return found

    def find_or_add(self, key: Hashable, access: ir.Access, value: ir.Atom) -> ir.Atom | None:
        """Gives what is known to be in memory, or else enters the value there."""
        if key in self.memory:
            return self.memory[key][1]
        if self.has_counts and access.region is not ir.Region.COUNT:
            if len(self.memory) == _MOST_ENTRIES:
                del self.memory[next(iter(self.memory))]
            self.memory[key] = access, value
        return None

    def outlast(self, operations: list[ir.Operation]) -> None:
        """Forgets what these may change. Each poll is given the STEADY values to vouch for."""
        polls = [each for each in operations if each.opcode == "poll"]
        written = ir.written_by(each for each in operations if each.opcode != "poll")
        if any(each.opcode == "give" for each in operations):  # which may part with an owner
            written |= {ir.Access(ir.Region.SHAPE, ir.STEADY)}
        if written:
            entries = self.memory.items()
            self.memory = {key: it for key, it in entries if not ir.may_overlap(it[0], written)}
        if not polls:
            return
        before, self.memory, addresses = self.memory, {}, dict[ir.Atom, ir.Atom]()
        for key, (access, value) in before.items():
            load = self.definitions.get(value)
            if access.lane != ir.STEADY or load is None or load.detail != access:
                continue
            if self.is_safe_to_read(load.operands[0], addresses):
                self.memory[key], addresses[value] = (access, value), load.operands[0]
        for poll in polls:
            new = [value for value in addresses if value not in poll.operands[1::2]]
            poll.operands += tuple(atom for value in new for atom in (addresses[value], value))

    def is_safe_to_read(self, address: ir.Atom, vouched: Container[ir.Atom]) -> bool:
        """Whether it is in an object that no handler can free, or where a tested value points."""
        base = ir.derivation(address, self.definitions).base
        if base.kind != "ref":
            return base in vouched
        if source := self.definitions.get(base):
            return source.opcode != "borrow" or source.is_constant_borrow
        return base in self.given or isinstance(base, ir.ObjectAddress)
