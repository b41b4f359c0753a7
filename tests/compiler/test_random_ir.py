"""Random IR, with any flow of control, does the same whether or not it has been optimised."""

import ctypes
import random

import pytest

from packed._compiler.ir import reachable_functions
from packed._compiler.transforms.refcounts import insert_refcounts
from tests.compiler.ir_text import Compiled, parse, transformed

pytest.importorskip("llvmlite")

BLOCKS = 7
PLACES = {"SHAPE": (8, 16), "DATA x": (24, 32), "DATA y": (40,), "DATA": (24, 32, 40)}


class Writer:
    """Every block uses up some fuel, which is in memory, so the function ends."""

    def __init__(self, seed):
        self.choose, self.lines, self.count = random.Random(seed).choice, [], 0

    def let(self, kind, text):
        self.count += 1
        self.lines.append(f"v{self.count}: {kind} = {text}")
        return f"v{self.count}"

    def condition(self, known):
        predicate = self.choose(["eq", "eq", "ne", "slt", "ult"])
        return self.let("i1", f"icmp[{predicate}] {self.choose(known)}, {self.choose(known)}")

    def edge(self, known):
        arguments = (self.choose([*known, "0", "1"]) for _ in range(2))
        return f"b{self.choose(range(1, BLOCKS))}({', '.join(arguments)})"

    def step(self, known, callee, handlers):
        choose, handler = self.choose, f"h{self.count}_{len(self.lines)}"
        access = choose(list(PLACES))
        address = self.let("ptr", f"offset p, {choose(PLACES[access])}")
        onward = choose([f"e{handler}: ref = catch; jump {self.edge(known)}"] * 5 + ["unwind"])
        handlers.append(f"{handler}:; {onward}")
        match choose(["add", "add", "load", "load", "store", "check", "invoke", "call"]):
            case "add":
                opcode = choose(["add", "sub", "mul", "and", "xor"])
                known.append(self.let("i64", f"{opcode} {choose(known)}, {choose(known)}"))
            case "load":
                known.append(self.let("i64", f"load[{access}] {address}"))
            case "store":
                self.lines.append(f"store[{access}] {address}, {choose(known)}")
            case "check":
                self.lines.append(f"check {self.condition(known)}, &fail, a else {handler}")
            case "invoke":
                self.let("ref", f"invoke &change, a, {choose(known)} else {handler}")
            case _ if callee:
                known.append(
                    self.let("i64", f"call[{callee}] a, p, {choose(known)} else {handler}")
                )

    def function(self, name, callee):
        self.lines += [f"function {name} -> (i64)", "b0(a: ref, p: ptr, n: i64):", "jump b1(n, 0)"]
        for b in range(1, BLOCKS):
            known, handlers = ["n", "0", "1", "1", f"x{b}", f"x{b}", f"y{b}"], []
            self.lines.append(f"b{b}(x{b}: i64, y{b}: i64):")
            if self.choose([True, False]):  # a block that only tests a tag, and leads to the next
                self.lines.append(f"branch {self.condition([f'x{b}', '1'])}, c{b}, d{b}")
                self.lines.append(f"d{b}:; store[DATA x] q{name}, y{b}; jump c{b}; c{b}:")
            fuel = self.let("i64", f"sub {self.let('i64', 'load[OBJECT] p')}, 1")
            self.lines.append(f"store[OBJECT] p, {fuel}")
            self.lines.append(f"branch {self.let('i1', f'icmp[sgt] {fuel}, 0')}, g{b}, r{b}")
            self.lines.append(f"r{b}:; return x{b}; g{b}:")
            for _ in range(self.choose(range(7))):
                self.step(known, callee, handlers)
            self.lines.append(
                f"branch {self.condition(known)}, {self.edge(known)}, {self.edge(known)}"
            )
            self.lines += handlers
        entry = self.lines.index(f"function {name} -> (i64)") + 2
        self.lines.insert(entry, f"q{name}: ptr = offset p, 24")


def program(seed):
    writer = Writer(seed)
    writer.function("f", "g")
    writer.function("g", None)
    entry = (
        "function main -> (ref); b0(a: ref, address: ref):;"
        f"at: ptr = offset address, {bytes.__basicsize__ - 1}; p: ptr = load[FIXED] at;"
        "x: i64 = call[f] a, p, 2 else b1; r: ref = invoke &int, x else b1; return r; b1:; unwind;"
    )
    return (entry + ";".join(writer.lines)).replace(";", "\n")


def change(memory, value):
    memory[1 + value % 5] += 1


def fail(memory):
    memory[2] += 1
    memory[4] -= 1
    raise ValueError


def outcome(run, start):
    memory = (ctypes.c_int64 * 6)(60, *start)
    try:
        result = run(memory, bytes(ctypes.c_void_p(ctypes.addressof(memory))))
    except ValueError:
        result = None
    return result, list(memory)


@pytest.mark.parametrize("seed", range(12))
def test_optimising_changes_nothing(seed):
    text, generator = program(seed), random.Random(seed)
    plain = parse(text, change=change, fail=fail)
    for function in reachable_functions(plain):
        insert_refcounts(function)
    before, after = Compiled(plain), Compiled(transformed(text, change=change, fail=fail))
    for _ in range(20):
        start = [generator.randrange(-1, 3) for _ in range(5)]
        assert outcome(after, start) == outcome(before, start)
