"""Writes an entry, and all that it calls, as the text of an LLVM module.

An internal function returns a struct: its results and then, if it can fail, whether it did.
"""

from __future__ import annotations

from collections.abc import Sequence

from packed._compiler import ir
from packed._compiler.llvm import c_calls, exact_squares, reference_counts, vector_instructions  # noqa: F401
from packed._compiler.llvm.effort import attributes_for, has_long_reduction, worth_optimising
from packed._compiler.llvm.module import Definition, Module, type_of
from packed._compiler.llvm.unwinding import Unwinder
from packed._compiler.llvm.writer import EMITTERS, Writer, emits

ENTRY = "entry"
_ROW = 64


def write_module(entry: ir.Function, exported: Sequence[ir.Function] = ()) -> Module:
    """`exported` are for other modules to call. Unless it is one of them, `entry` is for C."""
    module, functions = Module(), ir.reachable_functions(entry)
    functions = (
        ir.reachable([*functions, *exported], ir.Function.callees) if exported else functions
    )
    flows = {each: ir.Flow(each) for each in functions if not each.address}
    names = module.names = {function: f"@function.{i}" for i, function in enumerate(flows)}
    names[entry] = f"@{ENTRY}"
    module.exports = [names[each][1:] for each in dict.fromkeys((entry, *exported))]
    for each in (function for function in functions if function.address):
        names[each] = module.bind("function", each, each.address)
        kinds = (type_of(parameter.kind) for parameter in each.entry.parameters)
        module.function(names[each], f"fastcc {_result_type(each)}", kinds, "nounwind")
    chosen = worth_optimising(flows)
    module.allows_slp = not any(has_long_reduction(flows[each]) for each in chosen)
    for function, flow in flows.items():
        writer, is_exported = _FunctionWriter(module, function, flow), function in exported
        is_entry = function is entry and not is_exported
        heading = writer.write_entry() if is_entry else writer.write_internal()
        body, ways = writer.body(), (function in chosen, is_entry or is_exported)
        module.definitions.append(Definition(heading + attributes_for(body), body, *ways))
    return module


def _result_type(function: ir.Function) -> str:
    members = [*map(type_of, function.results), *["i1"] * (ir.Effect.FAILS in function.effects)]
    return f"{{{', '.join(members)}}}"


@emits("call")
def _call(writer: Writer, operation: ir.Operation) -> None:
    callee = operation.callee
    struct, arguments = _result_type(callee), writer.listed(operation.operands)
    returned = writer.let(f"call fastcc {struct} {writer.module.names[callee]}({arguments})")
    if operation.on_error:
        has_failed = writer.let(f"extractvalue {struct} {returned}, {len(callee.results)}")
        writer.leave_if(has_failed, writer.handler(operation.on_error))
    for index, result in enumerate(operation.results):
        writer.values[result] = writer.let(f"extractvalue {struct} {returned}, {index}")


def _blocks_of_plain_loops(flow: ir.Flow) -> set[ir.Block]:
    """Those of innermost loops with one way out, which are all that LLVM can vectorise."""
    found: set[ir.Block] = set()
    for loop in (each for each in flow.loops.values() if each.is_innermost):
        following = (target for block in loop.blocks for target in block.successors())
        if sum(target not in loop.blocks for target in following) == 1:
            found.update(loop.blocks)
    return found


def _arms_to_keep(flow: ir.Flow) -> set[ir.Block]:
    """LLVM makes one block of a row of short branches, and takes quadratic time over a long one."""
    arms = [b for b in flow.blocks if len(b.edges) == 1 and len(flow.predecessors[b]) == 1]
    looping = {
        block for loop in flow.loops.values() if len(loop.blocks) < _ROW for block in loop.blocks
    }
    return set(arms[_ROW::_ROW]) - looping


def _only_unwinds(block: ir.Block) -> bool:
    return block.operations[0].opcode == "unwind"


class _FunctionWriter(Writer):
    def __init__(self, module: Module, function: ir.Function, flow: ir.Flow) -> None:
        assert function.uncounted is not None, "reference counts must be written out first"
        super().__init__(module, flow)
        self.function, self.is_entry, self.unwinder = function, False, Unwinder(self)
        self.incoming: dict[ir.Block, list[tuple[str, ir.Edge]]] = {b: [] for b in self.labels}
        self.passed = 0  # the most words that a side exit passes
        self.exits: dict[tuple[ir.Atom, str], str] = {}  # by general form and handler, a label

    def write_entry(self) -> str:
        """Takes the arguments, and gives the heading."""
        self.is_entry = True
        for index, parameter in enumerate(self.function.entry.parameters):
            address = self.let(f"getelementptr inbounds ptr, ptr %arguments, i64 {index}")
            self.values[parameter] = self.let(f"load ptr, ptr {address}")
        return f"ptr @{ENTRY}(ptr %arguments) nounwind"

    def write_internal(self) -> str:
        function = self.function
        self.values.update((parameter, self.name("%v")) for parameter in function.entry.parameters)
        signature = f"{self.module.names[function]}({self.listed(function.entry.parameters)})"
        return f"fastcc {_result_type(function)} {signature} noinline nounwind"

    def body(self) -> str:
        self.do("br label %b0")
        starts, vectorisable = {}, _blocks_of_plain_loops(self.flow)
        kept, tags = _arms_to_keep(self.flow), dict[ir.Block, str]()
        for block, label in self.labels.items():
            if _only_unwinds(block) and not self.incoming[block] and label != "b0":
                continue
            self.start(label)
            self.is_cold = block not in self.flow.usual
            self.may_vectorise = block in vectorisable
            if block is not self.function.entry:
                starts[block] = len(self.lines) - 1
                self.values.update((parameter, self.name("%v")) for parameter in block.parameters)
            self.unwinder.save(block.parameters)
            if block in kept:
                self.side_effect()
            for operation in block.operations[:-1]:
                is_idle = operation.detail is ir.OF_NULL
                if not is_idle and (result := EMITTERS[operation.opcode](self, operation)):
                    self.values[operation.results[0]] = result
                self.unwinder.save(operation.results)
            if block.hint:
                tags[block] = self.module.loop_tag(block.hint)
            self.terminate(block)
            self.lines[-1] += next((tags[e.block] for e in block.edges if e.block in tags), "")
        if self.passed:
            self.go_on_in_general()
        if self.unwinder.rows:
            self.unwinder.start()
            if self.held:
                reference_counts.sweep(self)
            self.leave((), has_failed=True)
        for block, position in starts.items():
            self.lines[position] += self.phis(block)
        return "\n".join(["start:", *self.slots, *self.lines, *self.asides])

    def side_exit(self, operation: ir.Operation) -> None:
        """Fills a buffer: a word for its letters, the exit's number, and the rest.

        Exits are many, so they share the call that puts the general form's address in that word.
        """
        (general, *passed), letters = operation.operands, "."
        for atom, letter in zip(passed, str(operation.detail)[1:], strict=True):
            self.do(f"store {self.typed(atom)}, ptr %passed.{len(letters)}, align 8")
            letters += letter if atom.kind == "ref" else "." * ir.words_in(atom.kind)
        self.passed = max(self.passed, len(letters))
        self.do(f"store ptr {self.module.string(letters)}, ptr %passed")
        if (key := (general, self.handler(operation.on_error))) not in self.exits:
            with self.aside() as self.exits[key]:
                given = self.typed(general), f"ptr {self.let('load ptr, ptr %passed')}"
                status = self.call("prepare_exit", *given, "ptr %passed", attributes="cold")
                self.branch(self.let(f"icmp slt i32 {status}, 0"), key[1], "leaving", False)
        self.do(f"br label %{self.exits[key]}")

    def go_on_in_general(self) -> None:
        """Declares that buffer, and writes the block that all the side exits share."""
        self.slots.append(f"%passed = alloca [{self.passed} x i64]")
        self.slots += (
            f"%passed.{word} = getelementptr inbounds i64, ptr %passed, i64 {word}"
            for word in range(1, self.passed)
        )
        self.start("leaving")
        if self.held:
            reference_counts.sweep(self)
        struct, address = _result_type(self.function), self.let("load ptr, ptr %passed")
        returned = self.let(f"call fastcc {struct} {address}(ptr %passed)")
        if self.is_entry:
            result, failed = (self.let(f"extractvalue {struct} {returned}, {i}") for i in (0, 1))
            struct, returned = "ptr", self.let(f"select i1 {failed}, ptr null, ptr {result}")
        self.do(f"ret {struct} {returned}")

    def phis(self, block: ir.Block) -> str:
        text = ""
        for index, parameter in enumerate(block.parameters):
            inputs = ", ".join(
                f"[{self.value(edge.arguments[index])}, %{label}]"
                for label, edge in self.incoming[block]
            )
            text += f"\n{self.value(parameter)} = phi {type_of(parameter.kind)} {inputs}"
        return text

    def terminate(self, block: ir.Block) -> None:
        last = block.operations[-1]
        if last.opcode == "jump":
            self.do(f"br label %{self.follow(block.edges[0])}")
        elif last.opcode == "branch":
            (yes, no), condition = block.edges, self.value(last.operands[0])
            if yes.block is no.block:  # a phi can tell its inputs apart only by their blocks
                self.leave_if(condition, self.follow(yes), last.detail)
                self.do(f"br label %{self.follow(no)}")
            else:
                self.branch(condition, self.follow(yes), self.follow(no), last.detail)
                if last.detail is None and self.is_joined_test(block):
                    self.lines[-1] += f", !unpredictable {self.module.metadata()}"
        elif last.opcode == "leave":
            self.side_exit(last)
        elif last.opcode == "unreachable":
            self.do("unreachable")
        elif last.opcode == "unwind":
            self.do(f"br label %{self.unwinder.prepare(last)}")
        else:
            self.leave(last.operands, has_failed=False)

    def handler(self, block: ir.Block | None) -> str:
        if block is not None and _only_unwinds(block):
            return self.unwinder.prepare(block.operations[0])
        return super().handler(block)

    def is_joined_test(self, block: ir.Block) -> bool:
        """Whether it tests floats, and the next block tests more on the way to the same place.

        LLVM joins such tests. Unless told, it splits them again, perhaps with the wrong one first.
        """
        test = self.flow.definitions.get(block.operations[-1].operands[0])
        targets = [edge.block for edge in block.edges]
        onward = [edge.block for each in targets if len(each.edges) == 2 for edge in each.edges]
        return test is not None and test.opcode == "fcmp" and not set(targets).isdisjoint(onward)

    def follow(self, edge: ir.Edge) -> str:
        self.incoming[edge.block].append((self.label, edge))
        return self.labels[edge.block]

    def leave(self, results: tuple[ir.Atom, ...], *, has_failed: bool) -> None:
        if self.is_entry:
            self.do(f"ret {'ptr null' if has_failed else self.listed(results)}")
            return
        members = dict(enumerate(map(self.typed, results)))
        if ir.Effect.FAILS in self.function.effects:
            members[len(self.function.results)] = f"i1 {int(has_failed)}"
        struct, returned = _result_type(self.function), "poison"
        for index, member in members.items():
            returned = self.let(f"insertvalue {struct} {returned}, {member}, {index}")
        self.do(f"ret {struct} {returned}")
