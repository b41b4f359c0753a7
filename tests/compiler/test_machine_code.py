"""IR that is compiled by LLVM and run."""

import gc
import math
import struct
import sys
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from packed import PackedWarning
from tests.compiler.ir_text import Compiled, compiled, transformed

pytest.importorskip("llvmlite")

BYTES = bytes.__basicsize__ - 1  # where the contents of a bytes object start


def function(body, parameters="a: ref", **names):
    text = f"function f -> (ref)\nb0({parameters}):\n{body}\nerror:\ntrace[f:7]\nunwind"
    return compiled(text.replace(";", "\n"), collect=lambda *values: values, **names)


def refuse(*values):
    raise ValueError(values)


class Thing:
    pass


def test_invoke_passes_numbers_objects_and_names():
    run = function(
        f"x: ref = invoke[last] a, 1:i1, -5, 2.5, {-(2**100) - 1}:i128, {2**64}:i128, &None, 9"
        " else error; return x"
    )
    expected = (True, -5, 2.5, -(2**100) - 1, 2**64, None), {"last": 9}
    assert run(lambda *values, **names: (values, names)) == expected


def test_invoke_takes_any_number_of_arguments():
    run = function(f"x: ref = invoke &collect, {str(list(range(40)))[1:-1]} else error; return x")
    assert run(None) == tuple(range(40))


def test_a_failed_check_raises_with_a_traceback():
    run = function(
        "c: i1 = icmp[eq] a, &None; check c, &refuse, a, 3 else error; return a", refuse=refuse
    )
    assert run(None) is None
    with pytest.raises(ValueError, match=r"\('no', 3\)") as caught:
        run("no")
    frames = [tuple(frame)[:3] for frame in traceback.extract_tb(caught.tb)]
    assert frames[-1] == ("program.py", 7, "f")


def test_a_check_whose_function_returns_is_a_fault():
    with pytest.raises(SystemError, match="did not raise"):
        function("check 0, &collect else error; return a")(None)


def test_an_exception_is_caught_and_thrown_again():
    run = function(
        "x: ref = invoke &int, a else b1; return x; b1:; e: ref = catch;"
        "y: ref = invoke &log, e else error; throw e; unwind",
        log=(log := []).append,
    )
    with pytest.raises(ValueError, match="invalid literal") as caught:
        run("x")
    assert log == [caught.value]


def test_references_are_released_on_an_error_and_the_exception_survives():
    freed = []

    class Noisy:
        def __del__(self):
            with pytest.raises(KeyError):
                {}[freed.append(1)]

    run = function(
        "x: ref = invoke &Noisy else error; y: ref = invoke a else error; keep x; return y",
        Noisy=Noisy,
    )
    assert run(list) == []
    with pytest.raises(ValueError):
        run(refuse)
    assert freed == [1, 1]


@pytest.mark.parametrize("value", [Thing(), None])
def test_counts_end_as_they_began(value):
    run = function(
        "jump b1(0, null); b1(i: i64, x: ref):; y: ref = invoke &same, a else error;"
        "j: i64 = add i, 1; c: i1 = icmp[slt] j, 1000; branch c, b1(j, y), b2; b2:; return x",
        same=lambda value: value,
    )
    run(value)
    before = sys.getrefcount(value)
    run(value)
    after = sys.getrefcount(value)
    assert abs(after - before) < (100 if value is None else 1)


def test_a_function_returns_several_results_and_may_recurse():
    run = compiled(
        """
        function f -> (ref)
        b0:
            x: i64, y: i64, z: ref = call[fibonacci] 50 else error
            r: ref = invoke &collect, x, y, z else error
            return r
        error:
            unwind
        function fibonacci -> (i64, i64, ref)
        b0(n: i64):
            c: i1 = icmp[eq] n, 0
            branch c, b1, b2
        b1:
            return 0, 1, &None
        b2:
            m: i64 = sub n, 1
            x: i64, y: i64, z: ref = call[fibonacci] m else error
            s: i64 = add x, y
            return y, s, z
        error:
            unwind
        """,
        collect=lambda *values: values,
    )
    assert run() == (12586269025, 20365011074, None)


def test_maths_gives_the_answers_of_the_math_module():
    run = function(
        f"p: ptr = offset a, {BYTES}; x: f64 = load[DATA] p; r: f64 = math[pow] x, 0.5;"
        "s: f64 = math[sin] x; t: f64 = math[floor] x;"
        "y: ref = invoke &collect, r, s, t else error; return y"
    )
    for x in (i * 1.37 for i in range(3000)):
        assert run(struct.pack("d", x)) == (math.pow(x, 0.5), math.sin(x), math.floor(x))
    assert "sqrt" not in run.code.llvm()


@pytest.mark.parametrize(("kind", "letter"), [("f32", "f"), ("f64", "d")])
def test_maths_needs_no_more_than_the_oldest_processor_and_any_libm(monkeypatch, kind, letter):
    from packed._compiler.llvm import machine_code

    oldest = machine_code.processor()._replace(name="generic", features="")
    monkeypatch.setattr(machine_code, "processor", lambda: oldest)
    monkeypatch.setattr(machine_code, "_target_machine", machine_code._target_machine.__wrapped__)
    calls = {"rint] x": 2, "floor] x": 2, "ceil] x": 3, "trunc] x": 2, "fma] x, x, x": 8.75}
    calls |= {"fabs] x": 2.5, "hypot] x, y": 6.5, "fmod] y, x": 1}
    text = f"p: ptr = offset a, {BYTES}; x: {kind} = load[DATA] p;"
    text += f"q: ptr = offset p, {struct.calcsize(letter)}; y: {kind} = load[DATA] q;"
    for i, call in enumerate(calls):
        text += f"r{i}: {kind} = math[{call}; s{i}: {kind} = fmul r{i}, 4.0;"
        text += f"n{i}: i64 = fptosi s{i};"
    quarters = ", ".join(f"n{i}" for i in range(len(calls)))
    run = function(f"{text} z: ref = invoke &collect, {quarters} else error; return z")
    assert run(struct.pack(2 * letter, 2.5, 6)) == tuple(4 * each for each in calls.values())


def test_a_frame_may_span_many_pages():
    """On Windows, that takes a routine of the system's to touch each page."""
    run = function(
        "p: ptr = slot[100000]; store[DATA] p, 7; n: i64 = ptrtoint p;"
        "r: ref = invoke a, n else error; x: i64 = load[DATA] p;"
        "y: ref = invoke &collect, r, x else error; return y"
    )
    with ThreadPoolExecutor(1) as pool:  # a new thread, whose stack has not grown yet
        assert pool.submit(run, bool).result() == (True, 7)


def test_a_huge_function_is_spared_the_passes_that_are_not_linear(monkeypatch):
    body = (
        "n: i64 = ptrtoint a; m: i64 = mul n, 2; k: i64 = sub m, n; d: i64 = sub k, n;"
        "r: ref = invoke &collect, d else error; return r"
    )
    run = function(body)
    assert run(None) == (0,) and " mul " not in run.code.llvm()
    monkeypatch.setattr("packed._compiler.llvm.machine_code._HUGE", 10)
    assert " mul " in run.code.llvm()


def test_a_vast_function_is_translated_as_it_stands(monkeypatch):
    monkeypatch.setattr("packed._compiler.llvm.effort._VAST", 10)
    run = function(
        "n: i64 = ptrtoint a; d: i64 = sub n, n; r: ref = invoke &collect, d else error; return r"
    )
    assert run(None) == (0,) and " sub " in run.code.llvm()


def test_code_keeps_its_objects_alive_and_is_collected_with_them():
    thing = Thing()
    thing.run = function("return &thing", thing=thing)
    assert thing.run(None) is thing and thing in thing.run.code.objects
    gone = weakref.ref(thing)
    del thing
    gc.collect()
    assert gone() is None


def test_a_finaliser_can_call_code_that_is_collected_with_it():
    class Caller:
        def __del__(self):
            results.append(self.run(5))

    results, run, caller = [], function("return a"), Caller()
    caller.run, caller.cycle = run, caller
    del run, caller
    gc.collect()
    assert results == [5]


def test_threads_compile_at_once():
    def compile_and_run(number):
        return function(f"x: ref = invoke &int, {number} else error; return x")(None)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compile_and_run, range(8))) == list(range(8))


def returning(thing, cache):
    entry = transformed('function a"b\\ -> (ref)\nb0:\nreturn &thing', thing=thing)
    return Compiled(entry, cache)


def test_cached_code_is_linked_to_this_runs_objects(tmp_path):
    first, second = Thing(), Thing()
    assert returning(first, tmp_path)() is first
    (entry,) = tmp_path.iterdir()
    written = entry.stat()
    assert returning(second, tmp_path)() is second
    assert list(tmp_path.iterdir()) == [entry] and entry.stat().st_ino == written.st_ino


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b[:98:-1]])
def test_a_damaged_entry_is_compiled_again(tmp_path, damage):
    returning(1, tmp_path)
    (entry,) = tmp_path.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert returning(2, tmp_path)() == 2
    assert entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(PackedWarning, match="cannot be cached"):
        assert returning(3, tmp_path / "file")() == 3
