"""One pass of a loop, as a function of its own, on which nothing unlikely happens."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from packed._compiler import ir
from packed._compiler.transforms.simplify import simplify

_LARGEST_LOOP = 400  # operations as it comes, with its unlikely parts
_LARGEST_PATH = 160  # and once simplified
_LONGEST_HANDLER = 32  # blocks
_PLAIN = ir.VALUES | ir.TERMINATORS | {"load", "look_up", "store", "check", "poll", "borrow"}
_PLAIN |= {"ensure_serial"}  # which becomes a check
_ORDERINGS = ("olt", "ole", "ogt", "oge", "slt", "sle", "sgt", "sge")
_HARMLESS = ir.Effect.NONE, ir.Effect.READS

State = Sequence[ir.Atom]  # the values of a header's parameters
Resume = Callable[[State], ir.Block]  # has the original loop go on from a state


class Unsuitable(Exception):
    """The loop cannot be made faster in this way."""


def require(condition: object) -> None:
    if not condition:
        raise Unsuitable


def _is_plain(block: ir.Block) -> bool:
    others = (each for each in block.operations if each.opcode not in _PLAIN)
    return all(o.opcode in ("call", "routine") and o.effects in _HARMLESS for o in others)


def _bound_to_be_slow(loop: ir.Loop) -> set[ir.Block]:
    """The blocks from which a pass cannot end without doing what a path cannot have."""
    found: set[ir.Block] = set()
    for block in reversed(loop.blocks):
        onward = [edge.block for edge in block.edges if edge.block in loop.blocks]
        if not _is_plain(block) or (onward and found.issuperset(onward)):
            found.add(block)
    return found


class Path:
    """The function takes the header's parameters, and returns those of the next pass.

    Every way off the path has become a `check` with no handler, and has no operand but its
    condition unless it is in `handlers`. The function also uses variables from before the loop.
    """

    def __init__(self, function: ir.Function, loop: ir.Loop, flow: ir.Flow) -> None:
        require(sum(len(block.operations) for block in loop.blocks) <= _LARGEST_LOOP)
        assert function.uncounted is not None
        require(all(p.kind != "ref" or p in function.uncounted for p in loop.header.parameters))
        self.loop, self.flow, self.defined = loop, flow, loop.variables()
        self.uncounted = function.uncounted  # the set of the function that has the loop
        self.has_poll = any(each.opcode == "poll" for each in loop.operations())
        self.exits: set[ir.Operation] = set()  # the checks by which the loop may simply end
        # Those of them that are not marked as unlikely, and whether the function may then return.
        self.breaks: dict[ir.Operation, bool] = {}
        self.handlers: dict[ir.Operation, ir.Block] = {}  # of checks that can fail elsewhere too
        self.pinned: set[ir.Atom] = set()  # parameters that are checked to have their one value
        self.slow = _bound_to_be_slow(loop)
        taken = set(ir.postorder(loop.header, lambda b: [e.block for e in self._likely_edges(b)]))
        blocks = [block for block in loop.blocks if block in taken]
        require(all(map(_is_plain, blocks)))
        # Whether it leaves out an arm of the program's own, which may turn out to be common.
        onward = (e.block for b in blocks if b.terminator.detail is None for e in b.edges)
        self.skips_an_arm = not self.slow.isdisjoint(onward)
        if self.skips_an_arm:  # only a bare search is worth it
            require(all(each.opcode != "store" for each in ir.operations_in(blocks)))
        copies = ir.copy_blocks(blocks, {})
        self.entry, results = copies[loop.header], ir.fresh(loop.header.parameters, {})
        last = ir.Block(results, [ir.statement("return", *results)])
        for block, copy in copies.items():
            self._straighten(block, copy)
            for edge in copy.edges:
                edge.block = last if edge.block is self.entry else edge.block
        self.function = ir.Function("path", self.entry, tuple(each.kind for each in results))
        self.simplify()
        self._settle_unions()
        tags = len(self.pinned)
        self._settle_serials()
        self.added_tests = len(self.pinned) - tags  # which the loop itself does not make

    def _settle_serials(self) -> None:
        """The path is for floats that are not NaNs, and so have no serial numbers."""
        if any(each.opcode == "ensure_serial" for each in self.operations):
            for block in self.own.blocks:
                code = ir.Emitter(block)
                for each in block.take_operations():
                    if each.opcode == "ensure_serial":
                        serial, number = each.operands
                        code.do("check", code.compare("ord", number, number))
                        each.opcode, each.operands = "add", (serial, ir.word(0))
                    code.add(each)
            self.simplify()
        # One from before the loop is only ever cleared. A flag would start as a constant.
        used = {
            atom for it in self.operations[:-1] if it.opcode != "select" for atom in it.operands
        }
        starts = map(self.flow.inputs.__getitem__, self.loop.header.parameters)
        pairs = zip(self.entry.parameters, starts, strict=True)
        unknown = {
            p for p, given in pairs if p.kind == "i64" and not any(map(ir.integer_in, given))
        }
        self._pin(lambda parameter, value: value == 0 and parameter in unknown - used)

    def _settle_unions(self) -> None:
        """After `total = 0`, the first pass that adds a float changes the tag for good.

        The path is then for the passes after that one, and checks that it has been made.
        """
        tested = {atom for each in self.operations for atom in each.operands}
        if self._pin(lambda parameter, value: parameter.kind == "i32" and parameter in tested):
            used = {atom for each in self.operations[:-1] for atom in each.operands}
            self._pin(lambda parameter, value: value == 0 and parameter not in used)
        # An int that is only wanted as a float is told apart by its own value, and not by the tag.
        converted = {each.operands[0] for each in self.operations if each.opcode == "sitofp"}
        if self._pin(lambda parameter, value: value == 0 and parameter in converted):
            self._pin(lambda parameter, value: parameter.kind == "i32")

    def assume_no_new_extreme(self) -> bool:
        """Checks that `if x < least: least = x` changes nothing. Tells whether it has such a test.

        Of n values in no order, only about log n pass it.
        """
        has_any = False
        for block in self.own.blocks:
            code = ir.Emitter(block)
            ways = [self._way_to_keep(block, each) for each in block.operations]
            for each, way in zip(block.take_operations(), ways, strict=True):
                if way is not None:
                    code.do("check", code.binary("xor", each.operands[0], way))
                    has_any = True
                code.add(each)
        if has_any:
            self.simplify()
        return has_any

    def _way_to_keep(self, block: ir.Block, choice: ir.Operation) -> int | None:
        """Which way a `select` or a `branch` leaves as it was a parameter that it has compared."""
        if choice.opcode not in ("select", "branch"):
            return None
        test = self.own.definitions.get(choice.operands[0])
        if test is None or test.detail not in _ORDERINGS:
            return None
        ways = [dict[ir.Atom, ir.Atom](edge.bindings()) for edge in block.edges]
        if choice.results:
            ways = [{choice.result: each} for each in choice.operands[1:]]
        for kept in filter(self.results.__contains__, test.operands):
            for index, way in enumerate(ways):
                # LLVM vectorises an extreme of integers, unless something is noted with it.
                if way.get(self.results[kept]) is kept and (kept.kind[0] == "f" or len(way) > 1):
                    return index
        return None

    def _pin(self, suits: Callable[[ir.Atom, int], bool]) -> bool:
        """Takes as constant each suitable parameter that can only ever be given one constant."""
        pinned: dict[ir.Atom, ir.Atom] = {}
        for parameter, result in self.results.items():
            sources = [each for each in self._sources(result) if each is not parameter]
            if len(set(map(ir.identity, sources))) == 1 and parameter.kind[0] == "i":
                only = ir.integer_in(sources[0])
                if only is not None and suits(parameter, only):
                    pinned[parameter] = sources[0]
        if not pinned:
            return False
        ir.rename_uses(self.own.blocks, pinned)
        self.pinned.update(pinned)
        code = ir.Emitter(ir.Block())
        for each, value in reversed(pinned.items()):
            code.do("check", code.compare("eq", each, value))
        self.entry.operations[:0] = code.block.operations
        self.simplify()
        return True

    def _sources(self, result: ir.Atom) -> list[ir.Atom]:
        """The atoms that it may be a copy of."""

        def choices(atom: ir.Atom) -> Sequence[ir.Atom]:
            operation = self.own.definitions.get(atom)
            if operation and operation.opcode == "select":
                return operation.operands[1:]
            return self.own.inputs.get(atom, ())

        return [each for each in ir.reachable([result], choices) if not choices(each)]

    def simplify(self) -> None:
        self.function.uncounted = {p for b in self.function.blocks() for p in b.parameters}
        simplify(self.function)
        self.own = ir.Flow(self.function)
        self.operations = ir.operations_in(self.own.blocks)
        ends = [block for block in self.own.blocks if not block.edges]
        require(len(self.operations) <= _LARGEST_PATH and not self.own.loops)
        require(len(ends) == 1 and ends[0].terminator.opcode == "return")
        self.last = ends[0]
        self.certain = set(ir.operations_in(filter(self.always_runs, self.own.blocks)))
        pairs = zip(self.entry.parameters, self.last.terminator.operands, strict=True)
        # What each parameter is on the next pass.
        self.results: dict[ir.Atom, ir.Atom] = {p: p if p in self.pinned else r for p, r in pairs}

    def always_runs(self, block: ir.Block) -> bool:
        return self.own.dominators.dominates(block, self.last)

    def _likely_edges(self, block: ir.Block) -> list[ir.Edge]:
        """Those that stay in the loop, but for an unlikely one to what is slow."""
        edges = [edge for edge in block.edges if edge.block in self.loop.blocks]
        if len(edges) != 2:
            return edges
        if (likelier := block.terminator.detail) is None:
            return [edge for edge in edges if edge.block not in self.slow] or edges
        rare = edges[bool(likelier)].block
        is_slow = not _is_plain(rare) or any(each.opcode == "square" for each in rare.operations)
        return [edges[not likelier]] if is_slow else edges

    def _straighten(self, block: ir.Block, copy: ir.Block) -> None:
        copy.operations = [each for each in copy.operations if each.opcode != "poll"]
        for each in copy.operations:
            if each.on_error and not each.detail and self._is_independent(each.on_error):
                self.handlers[each] = each.on_error
            elif each.on_error:
                each.operands, each.detail = each.operands[:1], None
            each.on_error = None
        edges = self._likely_edges(block)
        require(edges)
        if len(edges) == len(block.edges):
            return
        way, branch = block.edges.index(edges[0]), copy.operations.pop()
        (condition,), left = branch.operands, block.edges[1 - way].block
        code = ir.Emitter(copy)
        code.do("check", code.binary("xor", condition, 1) if way == 1 else condition)
        check = copy.operations[-1]
        code.jump(copy.edges[way].block, *copy.edges[way].arguments)
        if left not in self.loop.blocks and left.terminator.opcode != "unreachable":
            self.exits.add(check)
            if branch.detail is None:
                self.breaks[check] = left in self.flow.returning

    def _is_independent(self, handler: ir.Block) -> bool:
        """Whether it soon leaves the function, and uses nothing that the loop defines."""
        pending, count = [handler], 0
        while pending:
            block, count = pending.pop(), count + 1
            if count > _LONGEST_HANDLER or block not in self.flow.predecessors:
                return False
            if block in self.loop.blocks or not self.defined.isdisjoint(block.used()):
                return False
            pending += block.successors()
        return True
