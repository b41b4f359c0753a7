"""Vectorises a loop that adds up floats in a fixed order, and gives the same bits.

LLVM does so only under a process-wide option. So while it optimises, each sum hides behind calls
that claim a vector form. `reveal` then turns them into additions that take the lanes in order.
"""

import re
from collections.abc import Collection

from packed._jit.optimiser.ir_text import Block, Function, Instruction, Module
from packed._jit.optimiser.loops import Loop

# Adding it changes no float, not even a zero's sign. With it for the sum, an iteration ends up with
# just what it would have added.
NOTHING = "-0.0"

_PREFIX = "packed.sum"
_LANES = {"double": (2, 4), "float": (2, 4, 8)}  # more would only hold up the next divisions
_HIDDEN = "nounwind willreturn memory(inaccessiblemem: readwrite)"
_SUFFIXES = {"double": "f64", "float": "f32"}
# Below this, the additions themselves take most of the time, and they cannot go faster.
_LEAST_WORK = 12
_WORK = {"fadd": 1, "fsub": 1, "fmul": 1, "fdiv": 8, "call": 4}


def _adds_to(each: Instruction, totals: Collection[str]) -> bool:
    """Whether it adds something else to one of these, in an order that must be kept."""
    if each.opcode not in ("fadd", "fsub") or re.search(r"\b(fast|reassoc)\b", each.text):
        return False
    first, second = (value in totals for value in each.values)
    return first != second and (first or each.opcode == "fadd")


def _is_sum(loop: Loop, variable: Instruction) -> bool:
    """Whether it is added to at most once in an iteration, and is used for nothing else."""
    additions = {variable.name: 0}
    for each in loop.instructions:
        earlier = [additions[name] for name in each.uses if name in additions]
        if each in loop.phis or not earlier:
            continue
        if each.opcode in ("phi", "select"):
            choices = list(each.incoming.values()) if each.opcode == "phi" else each.values[1:]
            if not all(choice in additions for choice in choices):
                return False
            additions[each.name] = max(earlier)
        elif earlier == [0] and _adds_to(each, additions):
            additions[each.name] = 1
        else:
            return False
    carried = [each for each in loop.phis if each.incoming[loop.latch] in additions]
    return carried == [variable] and additions[variable.incoming[loop.latch]] == 1


def _is_sum_in_memory(loop: Loop, pointer: str) -> bool:
    """Whether the loop's only use of the address is one `+=` or `-=`."""
    uses = loop.users(pointer)
    if [each.opcode for each in uses] != ["load", "store"]:
        return False
    load, store = uses
    addition = loop.defined.get(store.values[0])
    if addition is None or loop.users(load.name) != [addition]:
        return False
    return _adds_to(addition, [load.name]) and loop.users(addition.name) == [store]


def sums_in(loop: Loop, cells: dict[str, str]) -> list[str]:
    """The variables and addresses to treat so: none, unless the loop could then be vectorised."""
    variables = [each for each in loop.phis if each.phi_type in _SUFFIXES]
    pointers = [pointer for pointer, kind in cells.items() if kind in _SUFFIXES]
    if sum(_WORK.get(each.opcode, 0) for each in loop.instructions) < _LEAST_WORK:
        return []
    if all(_is_sum(loop, v) for v in variables) and all(
        _is_sum_in_memory(loop, p) for p in pointers
    ):
        return [each.name for each in variables] + pointers
    return []


class Sum:
    def __init__(self, module: Module, kind: str) -> None:
        self.module, self.kind = module, kind
        self.name = f"{_PREFIX}.{kind}.{module.new_number()}"

    def _call(self, action: str, result: str, parameter: str, argument: str = "") -> str:
        self.module.declare(result, f"{self.name}.{action}", parameter, _HIDDEN)
        return f"call {result} @{self.name}.{action}({parameter} {argument})"

    def resume(self, block: Block, slot: str) -> None:
        block.do(self._call("set", "void", self.kind, block.value(f"load {self.kind}, ptr {slot}")))

    def add(self, block: Block, value: str) -> None:
        forms = {lanes: f"{self.name}.add{lanes}" for lanes in _LANES[self.kind]}
        for lanes, form in forms.items():
            self.module.declare("void", form, f"<{lanes} x {self.kind}>", _HIDDEN)
        call = self._call("add", "void", self.kind, value)
        block.do(f"{call} {self.module.vector_forms(f'{self.name}.add', 1, forms)}")

    def finish(self, block: Block, slot: str) -> None:
        block.do(f"store {self.kind} {block.value(self._call('get', self.kind, ''))}, ptr {slot}")


def _write(module: Module, block: Block, call: Instruction, slots: dict[str, str]) -> None:
    name, _, action = call.callee.rpartition(".")
    kind = name.split(".")[2]
    if name not in slots:
        slots[name] = block.function.new_slot(kind)
    slot, value = slots[name], call.text[call.text.index("(") + 1 : call.text.rindex(")")]
    if action == "get":
        block.do(f"{call.name} = load {kind}, ptr {slot}")
        return
    if action != "set":
        total, lanes = block.value(f"load {kind}, ptr {slot}"), action.removeprefix("add")
        addition = f"fadd {kind} {total}, {value.split()[-1]}"
        if lanes:
            intrinsic = f"llvm.vector.reduce.fadd.v{lanes}{_SUFFIXES[kind]}"
            module.declare(kind, intrinsic, f"{kind}, <{lanes} x {kind}>")
            addition = f"call {kind} @{intrinsic}({kind} {total}, {value})"
        value = block.value(addition)
    block.do(f"store {kind} {value.split()[-1]}, ptr {slot}")


def are_hidden(module: Module) -> bool:
    return f"@{_PREFIX}." in module.text


def reveal(module: Module) -> None:
    def replace_calls(function: Function) -> bool:
        slots: dict[str, str] = {}
        for label, body in function.blocks.items():
            instructions, body[:] = list(body), []
            for each in instructions:
                if each.callee.startswith(_PREFIX):
                    _write(module, Block(function, label), each, slots)
                else:
                    body.append(each)
        return True

    module.edit_functions(replace_calls, having=f"@{_PREFIX}.")
