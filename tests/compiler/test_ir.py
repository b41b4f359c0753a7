"""The printer, the verifier and the analyses of the IR."""

import textwrap

import pytest

from packed._compiler.ir import Block, Edge, Effect, Function, Operation, reachable_functions
from packed._compiler.ir.printer import show
from packed._compiler.ir.verifier import InvalidIR, verify
from tests.compiler.ir_text import parse

TWO_ENTRIES = (
    "c: i1 = icmp[eq] n, 0; branch c, {}; b1:; x: ref = catch; jump b3; "
    "b2:; jump b3; b3:; throw x; jump b2"
)


def test_printed_text_reads_back():
    text = textwrap.dedent("""\
        function f -> (ref)
        b0(v0: ref):
            v1: i64 = load[SHAPE length (0, 9)] v0
            v2: i1 = icmp[slt] v1, 3
            branch[True] v2, b1(v1), b1(7)
        b1(v3: i64):
            v4: ref = invoke[start] &sum, v0, v3 else b2
            return v4
        b2:
            trace[f:12]
            unwind
        """)
    assert show(parse(text)) == text


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("x: i64 = add n, 1:i32; return a", r"add cannot take \(i64 i32\)"),
        ("x: i32 = sext n; return a", "sext cannot take"),
        ("x: ref = load[DATA] a; return a", "load cannot take"),
        ("w: i128 = sext n; x: f64 = sitofp w; return a", "sitofp cannot take"),
        ("w: i128 = sext n; x: i1 = mul_overflows w, w; return a", "mul_overflows cannot take"),
        ("x: f64 = sitofp n; w: i128 = fptosi x; return a", "fptosi cannot take"),
        ("return n", "return cannot take"),
        ("x: i64 = add n, 1", "one terminator"),
        ("jump b1(a); b1(x: i64):; return a", r"gives \(ref\) for \(i64\)"),
        ("x: ref = invoke a; return x", "has no on_error"),
        ("x: i64 = add n, 1 else b1; return a; b1:; unwind", "cannot fail"),
        ("x: ref = invoke a else b1; return x; b1:; return x", "does not dominate"),
        ("poll else b1; x: ref = catch; jump b1; b1:; return x", "does not dominate"),
        ("x: ref = catch; x: ref = catch; return x", "defined twice"),
        ("return x; b1:; x: ref = catch; return x", "never defined"),
        ("jump b0(a, n)", "leads to the entry"),
        (TWO_ENTRIES.format("b1, b2"), "does not dominate"),
        (TWO_ENTRIES.format("b2, b1"), "does not dominate"),
    ],
)
def test_the_verifier_finds(body, fault):
    with pytest.raises(InvalidIR, match=fault):
        parse("function f -> (ref)\nb0(a: ref, n: i64):\n" + body.replace(";", "\n"))


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("return a", "not held"),
        ("x: ref = catch; return null", "return leaks"),
        ("x: ref = catch; poll else b1; return x; b1:; unwind", "unwind leaks"),
        ("x: ref = catch; decref x; throw x; unwind", "was released"),
        (
            "x: ref = catch; p: ptr = offset x, 16; decref x; store[DATA] p, 0; unwind",
            "released obj",
        ),
        ("x: ref = catch; p: ptr = offset x, 16; decref x; zero p, 8; unwind", "released obj"),
        ("branch c, b1, b2; b1:; incref a; jump b2; b2:; return null", "counts differ"),
    ],
)
def test_the_verifier_follows_counts(body, fault):
    function = parse("function f -> (ref)\nb0(a: ref, c: i1):\n" + body.replace(";", "\n"))
    function.uncounted = set()
    with pytest.raises(InvalidIR, match=fault):
        verify(function)


def test_a_call_that_has_passed_is_verified_again_once_its_callee_changes():
    text = "function f -> ();b0:;call[g] else b1;return;b1:;unwind;function g -> ();b0:;return"
    function = parse(text.replace(";", "\n"))
    (callee,) = function.callees()
    callee.effects = Effect.NONE
    with pytest.raises(InvalidIR, match="call cannot fail"):
        verify(function)


def test_a_long_function_needs_no_deep_stack():
    block = Block([], [Operation("return", (), ())])
    for _ in range(5000):
        block = Block([], [Operation("jump", (), ())], [Edge(block)])
    function = Function("long", block)
    verify(function)
    assert len(function.blocks()) == 5001


def test_callers_come_before_what_they_call():
    body = "function {} -> ()\nb0:\n{}return\nb1:\nunwind\n"
    calls = {"f": "hg", "g": "hg", "h": "", "unused": "f"}
    text = "".join(
        body.format(name, "".join(f"call[{callee}] else b1\n" for callee in callees))
        for name, callees in calls.items()
    )
    assert [function.name for function in reachable_functions(parse(text))] == ["f", "g", "h"]
