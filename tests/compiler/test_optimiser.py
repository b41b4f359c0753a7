"""What each of the optimiser's passes does to printed IR."""

import pytest

from packed._compiler.ir import Effect, Flow, Routine, reachable_functions
from packed._compiler.ir.printer import show
from packed._compiler.ir.verifier import verify
from packed._compiler.transforms.simplify import simplify
from tests.compiler.ir_text import parse, transformed

NAMES = {
    "reads": Routine("reads", "i32", ("i64",), Effect.READS),
    "writes": Routine("writes", None, (), Effect.WRITES),
    "reshapes": Routine("reshapes", None, (), Effect.RESHAPES),
}


def source(body, name="f", results="i64"):
    heading = f"function {name} -> ({results})\nb0(p: ptr, n: i64, c: i1):\n"
    return heading + body.replace(";", "\n") + "\nerror:\nunwind\n"


def one_line(function):
    return "; ".join(line.strip() for line in show(function).splitlines()[2:])


def simplified(body, *, counted=True):
    function = parse(source(body), **NAMES)
    function.uncounted = set() if counted else None
    simplify(function)
    verify(function)
    return one_line(function)


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("x: i64 = add 9223372036854775807, 1", "-9223372036854775808"),
        ("y: i8 = trunc 511; x: i64 = zext y", "255"),
        ("x: i64 = lshr -1, 60", "15"),
        ("y: i1 = icmp[ult] -1, 0; x: i64 = select y, 1, 2", "2"),
        ("y: i1 = icmp[slt] -1, 0; x: i64 = select y, 1, 2", "1"),
        ("y: i1 = mul_overflows 4294967296, 2147483648; x: i64 = sext y", "-1"),
        ("y: i1 = icmp[eq] &int, &int; z: i1 = icmp[eq] &int, null; x: i64 = zext z", "0"),
        ("y: i64 = mul 1, n; x: i64 = sub y, 0", "v1"),
    ],
)
def test_constants_fold(body, result):
    assert simplified(f"{body}; return x") == f"return {result}"


def test_a_branch_that_is_decided_goes_with_its_dead_code():
    body = (
        "check c, &int else error; branch c, b1(n), b2; b2:; x: i64 = mul n, n; jump b1(x);"
        "b1(y: i64):; return y"
    )
    assert simplified(body) == "check v2, &int else b1; return v1; b1:; unwind"


def test_parameters_that_are_constant_or_unused_go():
    text = simplified(
        "jump b1(n, 0); b1(same: i64, unused: i64):; more: i64 = add unused, 1;"
        "branch c, b1(same, more), b2; b2:; return same"
    )
    assert text == "jump b1; b1:; branch v2, b1, b2; b2:; return v1"


@pytest.mark.parametrize(
    ("access", "between", "is_reused"),
    [
        ("SHAPE", "store[DATA] q, 1", True),
        ("SHAPE", "routine[writes]", True),
        ("SHAPE", "check c, &int else error", True),
        ("SHAPE", "routine[reshapes]", False),
        ("SHAPE", "r: ref = adopt q; decref r", False),
        ("SHAPE", "branch c, b1, b2; b1:; poll else error; jump b2; b2:", False),
        ("SHAPE", "check c, &int else b1; return a; b1:", False),
        ("SHAPE", "jump b1; b1:; store[DATA] q, 1; branch c, b1, b2; b2:", True),
        ("SHAPE", "jump b1; b1:; check c, &int else b2; jump b3; b2:; jump b1; b3:", False),
        ("FIXED", "poll else error", True),
        ("DATA x", "store[DATA y] q, 1", True),
        ("DATA x", "store[DATA] q, 1", False),
        ("DATA x", "zero q, 8", False),
    ],
)
def test_a_load_is_reused_unless_its_memory_may_have_changed(access, between, is_reused):
    text = simplified(
        f"q: ptr = offset p, n; a: i64 = load[{access}] p; {between}; b: i64 = load[{access}] p;"
        "x: i64 = add a, b; return x"
    )
    assert text.count("load") == (1 if is_reused else 2)


def test_loads_are_not_reused_while_a_release_may_be_hidden():
    body = "a: i64 = load[SHAPE] p; b: i64 = load[SHAPE] p; x: i64 = add a, b; return x"
    assert simplified(body, counted=False).count("load") == 2


def test_a_handler_does_not_see_what_follows_the_failure():
    text = simplified("poll else b1; a: i64 = mul n, n; return a; b1:; b: i64 = mul n, n; return b")
    assert text.count("mul") == 2


def test_a_check_that_may_be_rescued_proves_only_itself():
    check = "check[reads] c, &int, n else error"
    assert simplified(f"{check}; {check}; return n").count("check") == 1
    assert simplified(f"{check}; check c, &int else error; return n").count("check") == 2
    assert simplified(f"{check}; routine[reshapes]; {check}; return n").count("check") == 2


def test_an_edge_with_a_constant_tag_skips_its_test():
    text = simplified(
        "branch c, b1, b2(0, 0); b1:; a: i64 = load[DATA] p; jump b2(1, a);"
        "b2(tag: i32, x: i64):; t: i1 = icmp[eq] tag, 1; branch t, b3, b4;"
        "b3:; return x; b4:; return -1",
        counted=False,
    )
    assert text == "branch v2, b1, b2; b1:; v3: i64 = load[DATA] v0; return v3; b2:; return -1"


def test_a_test_of_a_tag_shows_the_members():
    text = simplified(
        "branch c, b1(1, n), b1(0, 0); b1(tag: i32, x: i64):; routine[writes];"
        "t: i1 = icmp[eq] tag, 0; branch t, b2, b3; b2:; return 7; b3:; return x"
    )
    assert text.endswith("return 7; b3:; return v1")


CALLER = source("x: i64 = call[g] p, n, c else b1; return x; b1:; trace[f:1]; unwind")
LONG = "; ".join(f"x{i + 1}: i64 = mul x{i}, n" for i in range(600))


def test_an_inlined_function_unwinds_to_the_handler_of_its_call():
    callee = source("check c, &int else b1; return n; b1:; trace[g:2]; unwind", "g")
    assert one_line(transformed(CALLER + callee)) == (
        "check v2, &int else b1; return v1; b1:; unwind[g:2 f:1]"
    )


@pytest.mark.parametrize(
    ("extra", "effects"),
    [
        ("", Effect.NONE),
        ("check c, &int else error;", Effect.FAILS),
        ("store[SHAPE] p, n;", Effect.WRITES | Effect.RESHAPES),
        ("r: ref = adopt p;", Effect.ANY & ~Effect.FAILS),
        ("branch c, b1, b2; b1:; r: ref = invoke &int else error; unwind; b2:;", Effect.FAILS),
    ],
)
def test_a_call_has_the_effects_of_its_callee(extra, effects):
    entry = transformed(CALLER + source(f"{extra} x0: i64 = add n, 1; {LONG}; return x600", "g"))
    assert reachable_functions(entry)[1].effects == effects
    assert ("else" in show(entry)) == (Effect.FAILS in effects)


def test_recursion_is_guarded_once_on_each_path():
    body = (
        "branch c, b1, b2; b1:; return 0; b2:; x: i64 = call[f] p, n, c else error;"
        "y: i64 = call[f] p, x, c else error; return y"
    )
    text = one_line(transformed(source(body)))
    assert "b2:; check_stack else b3; poll else b3; " in text and text.count("check_stack") == 1


def counted_loop(stop, body=""):
    return transformed(
        source(
            f"jump b1(0); b1(i: i64):; poll else error; {stop}; t: i1 = icmp[slt] i, stop;"
            f"branch[True] t, b2, b3; b2:; {body} j: i64 = add[nsw] i, 1; jump b1(j); b3:; return i"
        ),
        **NAMES,
    )


def innermost_loops(function):
    loops = (loop for loop in Flow(function).loops.values() if loop.is_innermost)
    return [{operation.opcode for operation in loop.operations()} for loop in loops]


@pytest.mark.parametrize(
    ("stop", "body", "polls"),
    [
        ("stop: i64 = load[SHAPE] p", "", False),
        ("stop: i64 = and n, 1023", "", False),
        ("stop: i64 = add n, 0", "", True),
        ("stop: i64 = load[SHAPE] p", "store[SHAPE] p, n;", True),
        ("stop: i64 = load[SHAPE] p", "r: ref = invoke &int else error;", True),
    ],
)
def test_only_a_loop_that_may_be_long_polls(stop, body, polls):
    assert ("poll" in show(counted_loop(stop, body))) == polls


def test_a_long_counted_loop_runs_in_strips_without_its_poll_or_its_checks():
    function = counted_loop(
        "stop: i64 = add n, 0",
        "length: i64 = load[SHAPE] p; fits: i1 = icmp[ult] i, length; check fits, &int else error;"
        "q: ptr = offset p, i; store[DATA] q, 1:i8;",
    )
    fast, original = sorted(innermost_loops(function), key=len)
    assert fast == {"offset", "store", "add", "icmp", "branch", "jump"}
    assert original >= {"poll", "check"}


def test_a_poll_does_not_keep_a_headers_loads_in_a_loop():
    function = counted_loop("stop: i64 = load[SHAPE] p", "routine[writes];")
    (opcodes,) = innermost_loops(function)
    assert "signalled" in opcodes and not opcodes & {"load", "poll"} and "poll" in show(function)


@pytest.mark.parametrize(
    ("owner", "is_kept"), [("o: ref = catch", True), ("o: ref = borrow p", False)]
)
def test_a_poll_vouches_for_steady_values_in_an_object_that_is_held(owner, is_kept):
    loads = "{0}: ptr = load[SHAPE steady] o; {0}n: i64 = load[SHAPE steady] {0}"
    text = simplified(
        f"{owner}; {loads.format('a')}; jump b1; b1:; poll else b2; {loads.format('b')};"
        "store[DATA] p, bn; jump b1; b2:; " + "decref o;" * is_kept + "return an"
    )
    assert ("poll v3, v4, v4, v5 else" in text) == is_kept
    assert text.count("load") == (2 if is_kept else 4)


def test_a_load_stays_behind_a_test_of_what_its_address_is():
    function = counted_loop(
        "stop: i64 = add n, 0",
        "routine[writes]; branch c, b4, b5; b4:; x: i64 = load[SHAPE] p; store[DATA] p, x; jump b5;"
        "b5:;",
    )
    assert "load" in innermost_loops(function)[0]


@pytest.mark.parametrize("ways", ["one(c), choice", "choice, one(c)"])
def test_jumps_are_threaded_in_a_cycle_with_two_entries(ways):
    choice = "choice:; d: i1 = icmp[eq] n, 0; branch d, two(1), two(c)"
    one = "one(x: i1):; branch x, back, end; back:; poll else error; jump two(c); end:; return 1"
    two = "two(y: i1):; branch y, one(0), last; last:; poll else error; return 2"
    text = simplified(
        f"e: i1 = icmp[slt] n, 7; branch e, {ways}; {choice}; {one}; {two}", counted=False
    )
    assert "return 1" in text and "return 2" in text
