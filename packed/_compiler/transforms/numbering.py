"""Value numbering: folds constants and branches, and reuses values, loads and passed checks.

One walk, in reverse postorder. What is learnt in a block holds in the blocks that it dominates.
"""

from __future__ import annotations

from collections.abc import Hashable

from packed._compiler import ir
from packed._compiler.transforms.contents import Contents, Entries
from packed._compiler.transforms.folding import fold

_MOST_WAYS_IN = 16  # to a block whose tags are followed
_SHAPE = ir.Access(ir.Region.SHAPE)
_TRUE, _FALSE = ir.Literal("i1", 1), ir.Literal("i1", 0)


def number_values(function: ir.Function, flow: ir.Flow) -> None:
    numbering = _Numbering(function, flow)
    for block in numbering.flow.blocks:
        numbering.visit(block)


def _catches(loop: ir.Loop) -> bool:
    """Whether it goes on after an error, whose raising may have changed anything."""
    return any(operation.on_error in loop.blocks for operation in loop.operations())


class _Numbering:
    def __init__(self, function: ir.Function, flow: ir.Flow) -> None:
        self.flow = flow
        self.dominators, self.loops = self.flow.dominators, self.flow.loops  # before edges change
        self.has_counts = function.uncounted is not None
        self.names: dict[ir.Atom, ir.Atom] = {}
        self.constants: dict[Hashable, ir.Atom] = {}  # so that equal ones are the same object
        self.addresses: dict[ir.Atom, ir.Atom] = {}  # that references were borrowed from
        self.definitions: dict[ir.Atom, ir.Operation] = {}
        # By an expression, or by a variable whose value a test has shown.
        self.known: dict[Hashable, tuple[ir.Block, ir.Atom]] = {}
        # The ways found into each block: from where, by which edge unless by an error, with what.
        self.arrivals: dict[ir.Block, list[tuple[ir.Block, ir.Edge | None, Entries]]] = {
            function.entry: []
        }
        self.homes: dict[ir.Atom, ir.Block] = {}  # where each variable is defined
        # For a block whose ways in are all known: the edges that tests have left, and where.
        self.joins: dict[ir.Block, tuple[ir.Block, list[ir.Edge]]] = {}
        self.unvisited = set(self.flow.blocks)
        self.block = function.entry
        self.memory = Contents(function)

    def recall(self, key: Hashable) -> ir.Atom | None:
        if key not in self.known:
            return None
        block, atom = self.known[key]
        return atom if self.holds_from(block) else None

    def holds_from(self, block: ir.Block) -> bool:
        return block is self.block or self.dominators.completes_before(block, self.block)

    def resolve(self, atom: ir.Atom) -> ir.Atom:
        atom = self.names.get(atom, atom)
        if isinstance(atom, ir.Variable):
            return (atom in self.known and self.recall(atom)) or atom
        if atom not in self.constants:
            self.constants[atom] = self.constants.setdefault(ir.identity(atom), atom)
        return self.constants[atom]

    def learn(self, condition: ir.Atom, truth: bool) -> None:
        pending = [ir.Condition(condition, truth)]
        while pending:
            condition, truth = pending.pop()
            if not isinstance(condition, ir.Variable) or self.recall(condition):
                continue
            self.known[condition] = self.block, self.resolve(_TRUE if truth else _FALSE)
            parts, needs_all = ir.Condition(condition, truth).parts(self.definitions.get)
            pending += parts if needs_all else []
            match self.definitions.get(condition):
                case ir.Operation(
                    "icmp", _, (ir.Variable() as tested, ir.Literal() as value), predicate
                ):
                    if predicate in ("eq", "ne") and tested.kind[0] == "i":
                        self.learn_equality(tested, value, (predicate == "eq") == truth)
                case None:
                    self.learn_equality(condition, _TRUE, truth)

    def learn_equality(self, tested: ir.Variable, value: ir.Literal, is_equal: bool) -> None:
        """A test of a union's tag may show which edge it came by, and so what its members are."""
        if is_equal:
            self.known[tested] = self.block, self.resolve(value)
        join = self.homes.get(tested)
        if join not in self.joins or tested not in join.parameters:
            return
        where, edges = self.joins[join]
        edges = edges if self.holds_from(where) else [e for _, e, _ in self.arrivals[join] if e]
        index, wanted = join.parameters.index(tested), self.resolve(value)
        edges = [
            edge
            for edge in edges
            if isinstance(tag := edge.arguments[index], ir.Variable) or (tag is wanted) == is_equal
        ]
        self.joins[join] = self.block, edges
        for at, parameter in enumerate(join.parameters if self.has_counts else ()):
            if parameter.kind == "ref" and all(
                isinstance(e.arguments[at], ir.Literal) for e in edges
            ):
                self.known[ir.OF_NULL, parameter] = self.block, _TRUE
        if len(edges) != 1:
            return
        for parameter, argument in zip(join.parameters, edges[0].arguments, strict=True):
            home = self.homes.get(argument)
            has_count = self.has_counts and parameter.kind == "ref"
            if not has_count and (home is None or self.dominators.completes_before(home, join)):
                self.known[parameter] = self.block, argument

    def visit(self, block: ir.Block) -> None:
        if (first := block.operations[0]).opcode == "unwind" and not block.parameters:
            first.operands = ir.renamed(first.operands, self.names)
            return
        # Where a cycle has two entries, the only way left to a block may be from a later one.
        ahead = self.unvisited.intersection(self.flow.predecessors[block])
        if block not in self.arrivals and all(self.dominators.dominates(block, b) for b in ahead):
            self.unvisited.remove(block)
            return
        self.block = block
        self.enter(block, ahead)
        self.unvisited.remove(block)
        for parameter in block.parameters:
            self.homes[parameter] = block
        operations, block.operations = block.operations, []
        for operation in operations:
            operation.operands = tuple(map(self.resolve, operation.operands))
            if self.is_redundant(operation):
                continue
            block.operations.append(operation)
            for result in operation.results:
                self.homes[result] = block
                self.memory.sources[result] = operation
            if operation.on_error and operation.on_error not in self.arrivals:
                self.arrivals[operation.on_error] = [(block, None, {})]
            elif operation.on_error and self.arrivals[operation.on_error][-1][1]:
                self.arrivals[operation.on_error].append((block, None, {}))
            if operation.opcode == "check" and not operation.detail:
                if ir.integer_in(operation.operands[0]) == 0:
                    block.operations.append(ir.Operation("unreachable", (), ()))
                    block.edges = []
                    return
                self.learn(operation.operands[0], True)
        last = block.operations[-1]
        if last.opcode == "branch" and isinstance(last.operands[0], ir.Literal):
            block.edges = [block.edges[0 if last.operands[0].value else 1]]
            block.operations[-1] = ir.Operation("jump", (), ())
        for edge in block.edges:
            edge.arguments = tuple(map(self.resolve, edge.arguments))
            self.arrivals.setdefault(edge.block, []).append((block, edge, self.memory.entries))

    def enter(self, block: ir.Block, ahead: set[ir.Block]) -> None:
        """Keeps what holds on every way into the block, some of which are from `ahead`."""
        arrivals = self.arrivals.get(block, [])
        if self.has_counts:
            self.memory.start([entries for _, _, entries in arrivals])
        if ahead:
            loop = self.loops.get(block)
            if not (loop and ahead <= set(loop.latches)) or _catches(loop):
                self.memory.start([])
            elif self.memory.entries:
                self.memory.outlast(list(loop.operations()))
        elif len(arrivals) == 1 and (edge := arrivals[0][1]):
            source = arrivals[0][0]
            self.names.update(zip(block.parameters, edge.arguments, strict=True))
            block.parameters, edge.arguments = [], ()
            if len(source.edges) == 2:
                self.learn(source.operations[-1].operands[0], edge is source.edges[0])
        elif block.parameters and 0 < len(arrivals) <= _MOST_WAYS_IN:  # the entry has none
            self.joins[block] = block, [edge for _, edge, _ in arrivals if edge]

    def is_redundant(self, operation: ir.Operation) -> bool:
        """Whether it can go. If it stays, this notes what it computes or changes."""
        opcode, operands = operation.opcode, operation.operands
        if opcode in ir.VALUES:
            found = fold(operation, operands) or self.reuse(operation, operation.detail)
        elif opcode == "borrow":
            if self.has_counts:
                self.addresses[operation.results[0]] = operands[0]
            return False
        elif opcode == "load" and operation.access.region is ir.Region.FIXED:
            found = self.reuse(operation, None)
        elif isinstance(routine := operation.detail, ir.Routine) and routine.is_boxing:
            found = None if self.has_counts else self.reuse(operation, routine)
        elif opcode == "load":
            (result,), access = operation.results, operation.access
            found = self.memory.find_or_add((operands[0], result.kind), access, result)
        elif opcode in ("incref", "decref") and self.recall((ir.OF_NULL, operands[0])):
            operation.detail = ir.OF_NULL
            return False
        elif opcode in ("check", "doubt"):
            if ir.integer_in(operands[0]):
                return True
            key = (operands, operation.detail)
            return bool(operation.detail and self.memory.find_or_add(key, _SHAPE, _TRUE))
        else:
            if self.memory.entries:
                self.memory.outlast([operation])
            if opcode == "store":
                address, value = operands
                self.memory.find_or_add((address, value.kind), operation.access, value)
            return False
        if found:
            self.names[operation.results[0]] = found
        else:
            self.definitions[operation.results[0]] = operation
        return found is not None

    def reuse(self, operation: ir.Operation, detail: object) -> ir.Atom | None:
        key = (
            operation.opcode,
            ir.renamed(operation.operands, self.addresses),
            operation.results[0].kind,
            detail,
        )
        if (found := self.recall(key)) is None:
            self.known[key] = self.block, operation.results[0]
        return found
