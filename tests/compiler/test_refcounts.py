"""Where reference counts are written out."""

import random
import re

import pytest

from packed._compiler.ir import Routine
from packed._compiler.ir.printer import show
from packed._compiler.ir.verifier import verify
from packed._compiler.transforms.refcounts import insert_refcounts
from tests.compiler.ir_text import parse


def counted(body, **names):
    heading = "function f -> (ref)\nb0(a: ref, p: ptr, c: i1):\n"
    function = parse(heading + body.replace(";", "\n") + "\nerror:\nunwind", **names)
    insert_refcounts(function)
    verify(function)
    return "; ".join(line.strip() for line in show(function).splitlines()[2:])


def test_a_parameter_is_borrowed_and_a_result_is_new():
    assert counted("return a") == "incref v0; return v0"
    assert counted("x: ref = catch; return x") == "v3: ref = catch; return v3"


def test_a_reference_is_released_after_its_last_use():
    assert counted("x: ref = catch; throw x; store[DATA] p, 1; keep x; unwind") == (
        "v3: ref = catch; throw v3; store[DATA] v1, 1; keep v3; decref v3; unwind"
    )


@pytest.mark.parametrize(
    "access", ["store[DATA] q, 1", "zero q, 8", "copy p, q, 8", "copy q, p, 8"]
)
def test_an_object_outlives_the_use_of_an_address_within_it(access):
    text = counted(f"x: ref = catch; q: ptr = offset x, 16; {access}; unwind")
    assert text.endswith("keep v3; decref v3; unwind")


def test_an_object_outlives_a_routine_that_is_given_an_address_within_it():
    body = "x: ref = catch; q: ptr = offset x, 16; r: ptr = offset q, 8; routine[free] r; unwind"
    assert counted(body, free=Routine.named("free_block")).endswith(
        " v5; keep v3; decref v3; unwind"
    )


def test_memory_takes_the_count_of_a_reference_that_dies():
    assert counted("x: ref = catch; q: ptr = give x; r: ptr = give x; unwind") == (
        "v3: ref = catch; incref v3; v4: ptr = give v3; v5: ptr = give v3; unwind"
    )


def test_a_block_parameter_with_only_borrowed_inputs_has_no_count():
    text = counted("jump b1(a); b1(x: ref):; throw x; branch c, b1(&None), b2; b2:; unwind")
    assert "incref" not in text and "decref" not in text


@pytest.mark.parametrize(
    ("between", "is_counted"),
    [
        ("store[DATA] p, 1", False),
        ("check c, &int else error", False),
        ("poll else error", True),
        ("dead: ref = adopt p", True),
        ("check c, &int else b1; unwind; b1:", True),
        ("jump b1(x); b1(y: ref):; poll else error; throw y", True),
    ],
)
def test_a_borrow_is_counted_only_if_python_may_run_meanwhile(between, is_counted):
    text = counted(f"x: ref = borrow p; {between}; throw x; unwind")
    assert bool(re.search("incref v3|hold .*v3", text)) == is_counted


def test_a_borrow_is_only_held_where_python_seldom_runs():
    rare = "branch[False] c, b1, b2; b1:; y: ref = invoke a else error; jump b2; b2:"
    text = counted(f"x: ref = borrow p; {rare}; keep x; return a")
    assert "incref v3" not in text
    assert "hold v3; v4: ref = invoke" in text and "keep v3; sweep;" in text


def test_a_release_names_the_borrows_that_it_must_spare():
    text = counted("x: ref = borrow p; dead: ref = catch; keep x; return a")
    assert "decref v4, v3; keep v3; sweep" in text and "incref v3" not in text


def test_a_borrow_from_a_slot_that_is_then_overwritten_is_counted():
    lines = "q: ptr = load[DATA] p; x: ref = borrow q; old: ptr = load[DATA] p; y: ref = adopt old"
    assert "incref v4" in counted(f"{lines}; keep x; return a")


def test_errors_that_are_alike_share_a_handler():
    checks = "check c, &int else first; check c, &str else second; return a"
    handlers = "first:; trace[f:1]; jump caught; second:; trace[f:1]; jump caught"
    assert counted(f"{checks}; {handlers}; caught:; x: ref = catch; return x").count("trace") == 1


@pytest.mark.parametrize(
    "order", [list, reversed, lambda items: sorted(items, key=lambda i: i % 7)]
)
def test_cleaning_up_after_errors_takes_linear_code(order):
    count = 60
    lines = [f"x{i}: ref = invoke a else made{i}" for i in range(count)]
    lines += [f"y{i}: ref = invoke x{i} else used{i}" for i in order(range(count))]
    lines.append("return a")
    for i in range(count):
        lines += [f"made{i}:; trace[f:{i}]; unwind", f"used{i}:; trace[f:{i}]; jump error"]
    assert counted("; ".join(lines)).count("decref") <= 4 * count


@pytest.mark.parametrize("seed", range(40))
def test_counts_balance_in_any_flow(seed):
    choose, size = random.Random(seed).choice, 6
    lines = ["first: ref = catch; jump b1(a, first)"]
    for b in range(1, size):
        known = ["a", "first", "null", "&None", f"x{b}", f"y{b}"]
        lines.append(f"b{b}(x{b}: ref, y{b}: ref):")
        handlers = []
        for i in range(4):
            name, used = f"n{b}_{i}", choose(known)
            line = choose(
                [
                    f"{name}: ref = invoke a, {used} else h{name}",
                    f"{name}: ref = borrow p",
                    f"{name}: ref = adopt p",
                    f"{name}: ptr = give {used}",
                    f"check c, a, {used} else h{name}",
                ]
            )
            jump = f"jump b{choose(range(1, size))}({choose(known)}, {choose(known)})"
            handlers.append(f"h{name}:; trace[f:1]; {choose([jump, 'unwind'])}")
            lines.append(line)
            known += [name] * (": ref" in line)
        edges = [f"b{choose(range(1, size))}({choose(known)}, {choose(known)})" for _ in range(2)]
        branch = f"{choose(['branch', 'branch[True]'])} c, {', '.join(edges)}"
        lines += [choose([branch] * 3 + [f"return {choose(known)}"])]
        lines += handlers
    assert re.search("incref|decref", counted("; ".join(lines)))  # which verifies them
