"""Puts a copy that LLVM can vectorise before each loop that has checks or a strict float sum.

The copy does only iterations that pass every check and do not end the loop. The original then
carries on from wherever the copy stopped, so it alone raises or leaves, exactly as it would have.

- A check on a counter, such as an index's, just limits the number of iterations.
- A check on data, such as a divisor's, is made for a whole batch by a second copy that stores
  nothing. A loop that never stores needs only that one.
"""

import itertools
import re
from collections.abc import Iterator

from packed._jit.optimiser import bounds, ordered_sums, vector_maths
from packed._jit.optimiser.ir_text import Block, Function, Instruction, Module, phi
from packed._jit.optimiser.loops import Access, Loop, Stepping, Steps, innermost_loops, size_of
from packed._jit.optimiser.narrow_extremes import Extreme

_FEWEST_ITERATIONS = 8
_BATCH = 256  # few enough that its records are still in the nearest cache when it runs
_MOST_INSTRUCTIONS = 600
_MOST_PAIRS = 64
_WIDEST_NARROW_ROW = 9  # as in the column of an optional f64
_DONE = '!"llvm.loop.isvectorized", i32 1'
_NOT_INTERLEAVED = '!"llvm.loop.interleave.count", i32 1'
_NOT_UNROLLED = '!"llvm.loop.unroll.disable"'

_DIVISIONS = ("sdiv", "udiv", "srem", "urem")
_VECTORISABLE = re.compile(
    r"(f?(add|sub|mul)|fdiv|[su](div|rem)|fneg|and|or|xor|shl|[al]shr|[if]cmp|select|phi|freeze"
    r"|(fp)?trunc|(s|z|fp)ext|[su]itofp|fpto[su]i|bitcast|getelementptr|extractvalue|br|switch"
    r"|(load|store)(?! atomic| volatile)) "
)
_VECTORISABLE_CALLS = re.compile(
    r"llvm\.(sqrt|f?abs|fma|fmuladd|floor|ceil|trunc|rint|nearbyint|round\w*|copysign|[su]?min\w*"
    r"|[su]?max\w*|bswap|ctpop|fsh[lr]|is\.fpclass|\w+\.sat|\w+\.with\.overflow|assume"
    r"|experimental\.noalias)\b"
)
_REDUCING = re.compile(r"(f?(add|sub|mul)|and|or|xor|phi|select) |.*@llvm\.[su]?m(in|ax)")


def _can_vectorise(each: Instruction) -> bool:
    if each.opcode == "call":
        return bool(_VECTORISABLE_CALLS.match(each.callee) or vector_maths.covers(each))
    return bool(_VECTORISABLE.match(each.text))


def _without_hints(branch: Instruction) -> str:
    return re.sub(r", !llvm.loop !\d+", "", branch.text)


def _terms(loop: Loop, condition: str, wanted: bool) -> Iterator[tuple[str, bool]]:
    """Simpler conditions, each with the value that it must have for this one to be `wanted`."""
    each = loop.defined.get(condition)
    values = each.values if each and each.opcode in ("and", "or", "select", "xor") else []
    if each and each.opcode == ("and" if wanted else "or"):
        parts = values
    elif each and each.opcode == "select" and values[1 + wanted] == str(not wanted).lower():
        parts = [values[0], values[2 - wanted]]
    elif each and each.opcode == "xor" and values[1] == "true":
        parts, wanted = values[:1], not wanted
    else:
        yield condition, wanted
        return
    for part in parts:
        yield from _terms(loop, part, wanted)


class _Rewrite:
    """Blocks that it writes stay unreachable unless `apply` is reached."""

    def __init__(self, module: Module, loop: Loop) -> None:
        self.module, self.loop, self.function = module, loop, loop.function
        self.setup = self.function.new_block("setup")
        self.steps = Steps(loop, self.setup)
        self.count = str(bounds.MOST_ITERATIONS)
        self.is_counted = False
        self.exits = [end for end in loop.having("br", "switch") if self._ways_out(end)]
        self.data_checks = [end for end in self.exits if not self._bound_by(end)]
        self.stores = loop.having("store")
        # By a variable, which traps at zero and has no vector form.
        self.divides_integers = any(d.values[1][0] == "%" for d in loop.having(*_DIVISIONS))
        self.sums = ordered_sums.sums_in(loop)
        self.extremes = {v.name: found for v in loop.phis if (found := Extreme.of(loop, v))}
        # LLVM would work out the addresses within rows in a vector, and take it apart again.
        self.row_pointers = {
            Access.of(each).pointer: extent[0]
            for each in loop.having("load", "store")
            if (extent := self._extent(each)) and abs(extent[0].step) > extent[1]
        }
        steps = [abs(address.step) for address in self.row_pointers.values()]
        self.has_wide_rows = max(steps, default=0) > _WIDEST_NARROW_ROW
        self.variables = {variable.name: variable.phi_type for variable in loop.phis}
        self.variables |= dict.fromkeys(self.row_pointers, "ptr")

    def _ways_out(self, end: Instruction) -> list[str]:
        return [label for label in end.targets if label not in self.loop.labels]

    def _limit(self, count: str) -> None:
        self.count = self.setup.least(self.count, count)

    def _require(self, condition: str) -> None:
        self.count = self.setup.value(f"select i1 {condition}, i64 {self.count}, i64 0")

    def _bound_by(self, end: Instruction) -> bool:
        """Limits the count by what it can of an exit's condition, and tells if that was all."""
        if end.opcode != "br":
            return False
        terms = list(_terms(self.loop, end.values[0], end.targets[0] in self.loop.labels))
        return sum(self._bound_by_term(*term) for term in terms) == len(terms)

    def _bound_by_term(self, condition: str, wanted: bool) -> bool:
        test, truth = self.loop.defined.get(condition), str(wanted).lower()
        if test is None:
            frozen = self.setup.value(f"freeze i1 {condition}")
            self._require(self.setup.value(f"icmp eq i1 {frozen}, {truth}"))
            return True
        if test.opcode != "icmp" or test.operands[0].split()[1] != "i64":
            return False
        predicate, (left, right) = test.operands[0].split()[0], map(self.steps.get, test.values)
        if not wanted:
            predicate = predicate[:-2] + bounds.NEGATIONS[predicate[-2:]]
        count = left and right and bounds.count_while(self.setup, predicate, left, right)
        if not (left and right and count):
            return False
        self._limit(count)
        self.is_counted |= bool(left.step or right.step)
        self.steps.settled[condition] = truth
        return True

    def _is_rare(self, end: Instruction) -> bool:
        """Unlike a `break`, which could waste most of each batch."""
        weights = re.findall(r"i32 (\d+)", self.module.metadata(end, "prof"))
        pairs = list(zip(end.targets, map(int, weights), strict=False))
        leaving = sum(weight for label, weight in pairs if label not in self.loop.labels)
        return 4 * leaving < sum(weight for _, weight in pairs)

    def _only_accumulates(self, variable: Instruction) -> bool:
        seen, pending = set(), [variable]
        while pending:
            if (each := pending.pop()).name not in seen:
                if not _REDUCING.match(each.text):
                    return False
                seen.add(each.name)
                pending += self.loop.users(each.name)
        return True

    def _extent(self, instruction: Instruction) -> bounds.Extent | None:
        access = Access.of(instruction)
        address, size = self.steps.get(access.pointer), size_of(access.kind)
        return (address, size) if address and size else None

    def _can_test_first(self) -> bool:
        """Also requires, at run time, that no store changes what a later check reads."""
        loop = self.loop
        if self.divides_integers:
            return False
        if not all(self.steps.get(v.name) or self._only_accumulates(v) for v in loop.phis):
            return False
        deciding = loop.sources(end.values[0] for end in loop.having("br", "switch"))
        loads = [each for each in deciding.values() if each.opcode == "load"]
        if len(loads) * len(self.stores) > _MOST_PAIRS:
            return False
        for load, store in itertools.product(loads, self.stores):
            read, written = self._extent(load), self._extent(store)
            if not read or not written or not written[0].step:
                return False
            reads_first = loop.instructions.index(load) < loop.instructions.index(store)
            self._require(bounds.never_meet(self.setup, read, written, self.count, reads_first))
        return True

    def suits_vectors(self) -> bool:
        """Picking fields out of wide rows costs more than vectors save, unless much is done."""
        loop, calls = self.loop, self.loop.having("call")
        if not self.has_wide_rows or any(map(vector_maths.covers, calls)):
            return True
        if self.stores and self.data_checks:  # vectors would spare it mispredicted branches
            return any(end.targets[1:] and end not in self.exits for end in loop.having("br"))
        roots = [each for each in calls if each.callee.startswith("llvm.sqrt")]
        return bool(roots or loop.having("fdiv"))

    def _hints(self, is_trial: bool) -> str:
        """Never a width: LLVM would then reorder sums, and print a remark whenever it failed."""
        if is_trial:
            return self.module.loop_metadata(_DONE) if self.has_wide_rows else ""
        return self.module.loop_metadata(_NOT_INTERLEAVED) if self.sums else ""

    def is_worthwhile(self) -> bool:
        obstacles = self.exits[1:], self.data_checks, self.sums, self.extremes, self.row_pointers
        if not self.is_counted or not any(obstacles):
            return False
        for index in self.steps.signs:
            self._limit(bounds.count_while(self.setup, "sge", index, Stepping("0", 0)) or "0")
        if not all(map(self._is_rare, self.data_checks)):
            return False
        return not (self.data_checks and self.stores) or self._can_test_first()

    def _is_safe_to_pass(self, check: Instruction) -> bool:
        """Whether an iteration that fails this can run on, which saves masking the rest of it."""
        loop = self.loop
        if check.opcode != "br" or self.divides_integers:
            return False
        terms = _terms(loop, check.values[0], check.targets[0] in loop.labels)
        on_floats = all(t in loop.defined and loop.defined[t].opcode == "fcmp" for t, _ in terms)
        return on_floats and all(map(self._extent, loop.having("load")))

    def _copy(self, block: Block, state: dict[str, str], count: str, failed: str | None) -> Block:
        """Runs `count` iterations from `block`, on `state`; gives the block that follows.

        With `failed`, it stores nothing and sets that flag if a check fails. Without, it trusts.
        """
        loop, function = self.loop, self.function
        head, passed, skipped, tail, after = map(
            function.new_block, ("head", "passed", "skipped", "tail", "after")
        )
        names = {name: function.new_name() for name in (*loop.defined, *loop.labels)}
        for name, value in self.steps.settled.items():
            names[name] = names.get(value, value)
        is_trial = failed is not None and bool(self.stores)
        index, following = function.new_name("index"), function.new_name("index")
        head.body.append(phi(index, "i64", {block.label: "0", tail.label: following}))
        for name, address in self.row_pointers.items():
            first, ahead = block.value(f"load ptr, ptr {state[name]}"), function.new_name()
            head.body.append(phi(names[name], "ptr", {block.label: first, tail.label: ahead}))
            tail.do(f"{ahead} = getelementptr nusw i8, ptr {names[name]}, i64 {address.step}")
            tail.do(f"store ptr {ahead}, ptr {state[name]}")
        for variable in loop.phis:
            kind, slot = variable.phi_type, state[variable.name]
            value = variable.incoming[loop.latch]
            if variable in self.sums and not is_trial:
                total = ordered_sums.Sum(self.module, kind)
                names[variable.name] = ordered_sums.NOTHING
                total.resume(block, slot)
                added = function.new_name()  # a call within a branch cannot be widened
                choices = {passed.label: names[value], skipped.label: ordered_sums.NOTHING}
                tail.body.insert(0, phi(added, kind, choices))
                total.add(tail, added)
                total.finish(after, slot)
                continue
            head.do(f"{names[variable.name]} = load {kind}, ptr {slot}")
            if variable.name in self.extremes:
                self.extremes[variable.name].write(self.module, (block, passed, after), slot, names)
            elif self.steps.get(variable.name):  # it must count skipped iterations too
                step = tail.value(loop.defined[value].renamed(names).text)
                tail.do(f"store {kind} {step}, ptr {slot}")
            else:
                passed.do(f"store {kind} {names.get(value, value)}, ptr {slot}")
        block.do(f"br label {head.label}")
        head.do(f"br label {names[loop.header]}")

        replaced = {*self.steps.settled, *self.row_pointers}
        for label in loop.labels:
            copy, (*body, end) = Block(function, names[label]), function.blocks[label]
            for each in body:
                is_dropped = each.name in replaced or each.callee == "llvm.assume"
                if not (is_dropped or each in loop.phis or (is_trial and each.opcode == "store")):
                    copy.body.append(each.renamed(names))
            targets = {**names, loop.header: passed.label}
            targets |= dict.fromkeys(self._ways_out(end), skipped.label)
            is_checked = failed is not None and end in self.data_checks
            if end in self.exits and end.opcode == "br":
                if is_checked and self._is_safe_to_pass(end):
                    is_checked, truth = False, str(end.targets[0] not in loop.labels).lower()
                    fails = copy.value(f"icmp eq i1 {names[end.values[0]]}, {truth}")
                    fails, before = map(
                        copy.value, (f"freeze i1 {fails}", f"load i1, ptr {failed}")
                    )
                    copy.do(f"store i1 {copy.value(f'or i1 {before}, {fails}')}, ptr {failed}")
                if not is_checked:
                    (staying,) = set(end.targets) & set(loop.labels)
                    end = Instruction.parse(f"br label {staying}")
            copy.do(_without_hints(end.renamed(targets)))

        passed.do(f"br label {tail.label}")
        if failed is not None:
            skipped.do(f"store i1 true, ptr {failed}")
        skipped.do(f"br label {tail.label}")
        tail.do(f"{following} = add nuw nsw i64 {index}, 1")
        more = tail.value(f"icmp ult i64 {following}, {count}")
        tail.do(f"br i1 {more}, label {head.label}, label {after.label}{self._hints(is_trial)}")
        return after

    def _new_state(self) -> dict[str, str]:
        """A slot for each of the loop's variables."""
        return {name: self.function.new_slot(kind) for name, kind in self.variables.items()}

    def _move(self, block: Block, source: dict[str, str], target: dict[str, str]) -> None:
        for name, kind in self.variables.items():
            value = block.value(f"load {kind}, ptr {source[name]}")
            block.do(f"store {kind} {value}, ptr {target[name]}")

    def _write_batches(self, block: Block, state: dict[str, str], resume: str) -> None:
        left, failed, trial = (
            self.function.new_slot("i64"),
            self.function.new_slot("i1"),
            self._new_state(),
        )
        batch, commit = map(self.function.new_block, ("batch", "commit"))
        block.do(f"store i64 {self.count}, ptr {left}")
        block.do(f"br label {batch.label}")
        remaining = batch.value(f"load i64, ptr {left}")
        size = batch.least(remaining, _BATCH) if self.stores else remaining
        batch.do(f"store i1 false, ptr {failed}")
        self._move(batch, state, trial)
        block = self._copy(batch, trial, size, failed)
        block.do(
            f"br i1 {block.value(f'load i1, ptr {failed}')}, label {resume}, label {commit.label}"
        )
        if not self.stores:
            self._move(commit, trial, state)
            commit.do(f"br label {resume}")
            return
        block = self._copy(commit, state, size, None)
        remaining = block.value(f"sub i64 {remaining}, {size}")
        block.do(f"store i64 {remaining}, ptr {left}")
        more = block.value(f"icmp ne i64 {remaining}, 0")
        block.do(f"br i1 {more}, label {batch.label}, label {resume}")

    def apply(self) -> None:
        loop, setup, blocks = self.loop, self.setup, self.function.blocks
        state = self._new_state()
        fast, resume = map(self.function.new_block, ("fast", "resume"))
        for variable in loop.phis:
            first = variable.incoming[loop.before]
            setup.do(f"store {variable.phi_type} {first}, ptr {state[variable.name]}")
        for name, address in self.row_pointers.items():
            setup.do(f"store ptr {address.start}, ptr {state[name]}")
        is_long = setup.value(f"icmp uge i64 {self.count}, {_FEWEST_ITERATIONS}")
        setup.do(f"br i1 {is_long}, label {fast.label}, label {resume.label}")
        if self.data_checks:
            self._write_batches(fast, state, resume.label)
        else:
            self._copy(fast, state, self.count, None).do(f"br label {resume.label}")

        for number, variable in enumerate(loop.phis):
            reached = resume.value(f"load {variable.phi_type}, ptr {state[variable.name]}")
            incoming = {resume.label: reached, loop.latch: variable.incoming[loop.latch]}
            blocks[loop.header][number] = phi(variable.name, variable.phi_type, incoming)
        resume.do(f"br label {loop.header}")
        blocks[loop.before][-1] = blocks[loop.before][-1].renamed({loop.header: setup.label})
        self.hint(_DONE, _NOT_UNROLLED)

    def hint(self, *hints: str) -> None:
        latch = self.function.blocks[self.loop.latch]
        latch[-1] = Instruction.parse(_without_hints(latch[-1]) + self.module.loop_metadata(*hints))


def add_to(module: Module) -> bool:
    """Tells whether any loop has gained a copy."""

    def rewrite_loops(function: Function) -> bool:
        has_changed = False
        for loop in list(innermost_loops(function)):
            instructions = loop.instructions
            if len(instructions) > _MOST_INSTRUCTIONS or not all(map(_can_vectorise, instructions)):
                continue
            if _DONE in module.metadata(instructions[-1], "llvm.loop"):
                continue
            rewrite = _Rewrite(module, loop)
            if rewrite.suits_vectors() and rewrite.is_worthwhile():
                rewrite.apply()
                has_changed = True
                continue
            del function.blocks[rewrite.setup.label]
            if not rewrite.suits_vectors():
                rewrite.hint(_DONE)
                has_changed = True
        return has_changed

    module.declare("i64", "llvm.umin.i64", "i64, i64")
    return module.edit_functions(rewrite_loops, having=" = phi i64 ")
