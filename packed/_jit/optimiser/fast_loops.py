"""Puts a copy that LLVM can vectorise before each loop that has checks or a strict float sum.

The copy does only iterations that pass every check and do not end the loop. The original then
carries on from wherever the copy stopped, so it alone raises or leaves, exactly as it would have.

- A check on a counter, such as an index's, just limits the number of iterations.
- A check on data, such as a divisor's, is made for a whole batch by a second copy that stores
  nothing. A loop that never stores needs only that one.
"""

import re

from packed._jit.optimiser import ordered_sums
from packed._jit.optimiser.ir_text import Block, Function, Instruction, Module, phi
from packed._jit.optimiser.loops import Access, Loop, innermost_loops, size_of
from packed._jit.optimiser.plans import Plan, can_vectorise

_FEWEST_ITERATIONS = 8
_BATCH = 256  # few enough that its records are still in the nearest cache when it runs

# Never a width: LLVM would then reorder float sums, and print a remark whenever it failed.
_SCALAR = '!"llvm.loop.isvectorized", i32 1'
_NOT_INTERLEAVED = '!"llvm.loop.interleave.count", i32 1'
_NOT_UNROLLED = '!"llvm.loop.unroll.disable"'

# The slot that holds each of a loop's variables, row pointers and cells between copies.
State = dict[str, str]


def _without_hints(branch: Instruction) -> str:
    return re.sub(r", !llvm.loop !\d+", "", branch.text)


def _hint(module: Module, loop: Loop, *hints: str) -> None:
    latch = loop.function.blocks[loop.latch]
    latch[-1] = Instruction.parse(_without_hints(latch[-1]) + module.loop_metadata(*hints))


class _Copy:
    """A loop that starts from the block `before`, and is followed by the block `after`.

    Given the slot `failed`, it stores nothing, and sets that if a check fails. Otherwise it trusts.
    """

    def __init__(self, plan: Plan, before: Block, state: State, failed: str | None) -> None:
        self.plan, self.before, self.state, self.failed = plan, before, state, failed
        self.loop, self.function = plan.loop, before.function
        self.head, self.passed, self.skipped, self.tail, self.after = map(
            self.function.new_block, ("head", "passed", "skipped", "tail", "after")
        )
        self.is_trial = failed is not None and bool(plan.stores)
        self.names = {n: self.function.new_name() for n in (*self.loop.defined, *self.loop.labels)}
        for name, value in plan.steps.settled.items():
            self.names[name] = self.names.get(value, value)
        self.cells = {pointer: state[pointer] for pointer in plan.cells}

    def _sum(self, name: str, kind: str) -> str:
        """A slot that holds nothing as each iteration starts, and is added as it ends."""
        total, slot = ordered_sums.Sum(self.plan.module, kind), self.function.new_slot(kind)
        total.resume(self.before, self.state[name])
        self.head.do(f"store {kind} {ordered_sums.NOTHING}, ptr {slot}")
        total.add(self.tail, self.tail.value(f"load {kind}, ptr {slot}"))
        total.finish(self.after, self.state[name])
        return slot

    def _carry(self, variable: Instruction) -> None:
        plan, names, kind = self.plan, self.names, variable.phi_type
        slot, value = self.state[variable.name], variable.incoming[self.loop.latch]
        if variable.name in plan.sums and not self.is_trial:
            slot = self._sum(variable.name, kind)
        self.head.do(f"{names[variable.name]} = load {kind}, ptr {slot}")
        if variable.name in plan.extremes:
            blocks = self.before, self.passed, self.after
            plan.extremes[variable.name].write(plan.module, blocks, slot, names)
        elif plan.steps.get(variable.name):  # it must count skipped iterations too
            step = self.tail.value(self.loop.defined[value].renamed(names).text)
            self.tail.do(f"store {kind} {step}, ptr {slot}")
        else:
            self.passed.do(f"store {kind} {names.get(value, value)}, ptr {slot}")

    def _count(self, name: str, kind: str, first: str, advance: str) -> str:
        """Gives the name of the counter's next value."""
        following = self.tail.value(advance)
        incoming = {self.before.label: first, self.tail.label: following}
        self.head.body.insert(0, phi(name, kind, incoming))
        return following

    def _instruction(self, each: Instruction) -> Instruction | None:
        plan = self.plan
        if each.name in plan.steps.settled or each.name in plan.row_pointers:
            return None
        if each in self.loop.phis or each.callee == "llvm.assume":
            return None
        if each.opcode in ("load", "store") and (pointer := Access.of(each).pointer) in self.cells:
            return each.renamed({**self.names, pointer: self.cells[pointer]})
        if each.opcode == "phi":
            kept = {k: v for k, v in each.incoming.items() if k in self.loop.labels}
            each = phi(each.name, each.phi_type, kept)
        return None if self.is_trial and each.opcode == "store" else each.renamed(self.names)

    def _end(self, block: Block, end: Instruction) -> None:
        ways_out = self.loop.ways_out(end)
        is_checked = self.failed is not None and end in self.plan.data_checks
        if ways_out and end.opcode == "br":
            if is_checked and self.plan.is_safe_to_pass(end):
                is_checked, truth = False, str(end.targets[0] in ways_out).lower()
                fails = block.value(f"icmp eq i1 {self.names[end.values[0]]}, {truth}")
                fails = block.value(f"freeze i1 {fails}")
                earlier = block.value(f"load i1, ptr {self.failed}")
                block.do(f"store i1 {block.value(f'or i1 {earlier}, {fails}')}, ptr {self.failed}")
            if not is_checked:
                (staying,) = set(end.targets) - set(ways_out)
                end = Instruction.parse(f"br label {staying}")
        targets = {
            self.loop.header: self.passed.label,
            **dict.fromkeys(ways_out, self.skipped.label),
        }
        block.do(_without_hints(end.renamed(self.names | targets)))

    def write(self, count: str) -> Block:
        plan, loop, tail = self.plan, self.loop, self.tail
        for name, address in plan.row_pointers.items():
            first, own = self.before.value(f"load ptr, ptr {self.state[name]}"), self.names[name]
            advance = f"getelementptr nusw i8, ptr {own}, i64 {address.step}"
            tail.do(f"store ptr {self._count(own, 'ptr', first, advance)}, ptr {self.state[name]}")
        for variable in loop.phis:
            self._carry(variable)
        for pointer, kind in plan.cells.items():
            if pointer in plan.sums and not self.is_trial:
                self.cells[pointer] = self._sum(pointer, kind)
        for label in loop.labels:
            block, (*body, end) = (
                Block(self.function, self.names[label]),
                self.function.blocks[label],
            )
            block.body += filter(None, map(self._instruction, body))
            self._end(block, end)
        if self.failed is not None:
            self.skipped.do(f"store i1 true, ptr {self.failed}")
        self.before.jump(self.head.label)
        self.head.jump(self.names[loop.header])
        self.passed.jump(tail.label)
        self.skipped.jump(tail.label)

        hints = (
            [_SCALAR] * plan.has_wide_rows
            if self.is_trial
            else [_NOT_INTERLEAVED] * bool(plan.sums)
        )
        index = self.function.new_name("index")
        following = self._count(index, "i64", "0", f"add nuw nsw i64 {index}, 1")
        more = tail.value(f"icmp ult i64 {following}, {count}")
        tail.branch(more, self.head.label, self.after.label + plan.module.loop_metadata(*hints))
        return self.after


class _Rewrite:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.function = plan, plan.loop.function
        self.kinds = {variable.name: variable.phi_type for variable in plan.loop.phis}
        self.kinds |= dict.fromkeys(plan.row_pointers, "ptr") | plan.cells
        self.state = self._new_state()

    def _new_state(self) -> State:
        return {name: self.function.new_slot(kind) for name, kind in self.kinds.items()}

    def _move(self, block: Block, source: State, target: State) -> None:
        for name, kind in self.kinds.items():
            value = block.value(f"load {kind}, ptr {source[name]}")
            block.do(f"store {kind} {value}, ptr {target[name]}")

    def _write_batches(self, block: Block, done: str) -> None:
        plan, function, trial = self.plan, self.function, self._new_state()
        left, failed = function.new_slot("i64"), function.new_slot("i1")
        batch, commit = map(function.new_block, ("batch", "commit"))
        block.do(f"store i64 {plan.count}, ptr {left}")
        block.jump(batch.label)
        remaining = batch.value(f"load i64, ptr {left}")
        size = batch.least(remaining, _BATCH) if plan.stores else remaining
        batch.do(f"store i1 false, ptr {failed}")
        self._move(batch, self.state, trial)
        block = _Copy(plan, batch, trial, failed).write(size)
        block.branch(block.value(f"load i1, ptr {failed}"), done, commit.label)
        if not plan.stores:
            self._move(commit, trial, self.state)
            commit.jump(done)
            return
        block = _Copy(plan, commit, self.state, None).write(size)
        remaining = block.value(f"sub i64 {remaining}, {size}")
        block.do(f"store i64 {remaining}, ptr {left}")
        block.branch(block.value(f"icmp ne i64 {remaining}, 0"), batch.label, done)

    def _keep_cell(self, pointer: str, before: Block, after: Block) -> Block:
        """It is stored back only if it has changed, since another thread may be writing it."""
        kind, address = self.kinds[pointer], self.plan.steps.get(pointer)
        assert address is not None
        old = before.value(f"load {kind}, ptr {address.start}, align 1")
        before.do(f"store {kind} {old}, ptr {self.state[pointer]}")
        new, bits = after.value(f"load {kind}, ptr {self.state[pointer]}"), 8 * (size_of(kind) or 0)
        both = ", ".join(after.value(f"bitcast {kind} {each} to i{bits}") for each in (old, new))
        changed, following = map(self.function.new_block, ("changed", "kept"))
        after.branch(after.value(f"icmp ne i{bits} {both}"), changed.label, following.label)
        changed.do(f"store {kind} {new}, ptr {address.start}, align 1")
        changed.jump(following.label)
        return following

    def apply(self) -> None:
        plan, state, blocks = self.plan, self.state, self.function.blocks
        loop, setup = plan.loop, plan.setup
        fast, done, resume = map(self.function.new_block, ("fast", "done", "resume"))
        firsts = {variable.name: variable.incoming[loop.before] for variable in loop.phis}
        firsts |= {name: address.start for name, address in plan.row_pointers.items()}
        for name, first in firsts.items():
            setup.do(f"store {self.kinds[name]} {first}, ptr {state[name]}")
        is_long = setup.value(f"icmp uge i64 {plan.count}, {_FEWEST_ITERATIONS}")
        setup.branch(is_long, fast.label, resume.label)
        last = done
        for pointer in plan.cells:
            last = self._keep_cell(pointer, fast, last)
        last.jump(resume.label)
        if plan.data_checks:
            self._write_batches(fast, done.label)
        else:
            _Copy(plan, fast, state, None).write(plan.count).jump(done.label)

        for number, variable in enumerate(loop.phis):
            reached = resume.value(f"load {variable.phi_type}, ptr {state[variable.name]}")
            incoming = {resume.label: reached, loop.latch: variable.incoming[loop.latch]}
            blocks[loop.header][number] = phi(variable.name, variable.phi_type, incoming)
        resume.jump(loop.header)
        blocks[loop.before][-1] = blocks[loop.before][-1].renamed({loop.header: setup.label})
        _hint(plan.module, loop, _SCALAR, _NOT_UNROLLED)


def add_to(module: Module) -> bool:
    """Tells whether any loop has been changed."""

    def rewrite(loop: Loop) -> bool:
        loop = loop.without_rare_paths(module)
        if not can_vectorise(loop) or _SCALAR in module.metadata(
            loop.instructions[-1], "llvm.loop"
        ):
            return False
        plan = Plan(module, loop)
        if plan.suits_vectors() and plan.is_worthwhile():
            _Rewrite(plan).apply()
            return True
        del loop.function.blocks[plan.setup.label]
        if not plan.suits_vectors():
            _hint(module, loop, _SCALAR)
        return not plan.suits_vectors()

    def rewrite_all(function: Function) -> bool:
        results = [rewrite(loop) for loop in list(innermost_loops(function))]
        return any(results)

    module.declare("i64", "llvm.umin.i64", "i64, i64")
    return module.edit_functions(rewrite_all, having=" = phi i64 ")
