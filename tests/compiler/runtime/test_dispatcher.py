"""Calls of the object that `packed.jit` returns."""

import _thread
import functools
import gc
import inspect
import io
import itertools
import os
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from packed import _progress
from packed._compiler.options import Options
from packed._compiler.runtime.watches import Watch
from tests.compiler.runtime.callbacks import MISMATCH, Recorder, echo, jit, version_for
from tests.waiting import PATIENCE, wait_until


def plain(x):
    """Its docstring."""
    return "interpreted", x


@pytest.mark.parametrize(
    "function",
    [
        lambda: (),
        lambda a, b: (a, b),
        lambda a, /, b=20, *, c, d=40: (a, b, c, d),
        lambda a, *rest, c=30: (a, c, rest),
        lambda a=10, /, b=20, *rest, c, **more: (a, b, c, rest, more),
        lambda a, **more: (a, more, lambda: a)[:2],
    ],
)
def test_arguments_bind_as_in_python(function):
    compiled = jit(function)
    for count, size in itertools.product(range(4), repeat=2):
        for names in itertools.permutations(["a", "b", "c", "d", "".join("rest")], size):
            args, keywords = range(count), {name: name for name in names}
            try:
                expected = function(*args, **keywords)
            except TypeError as error:
                with pytest.raises(TypeError) as caught:
                    compiled(*args, **keywords)
                assert str(caught.value) == str(error)
            else:
                assert compiled(*args, **keywords) == ("compiled", *expected)


def test_many_parameters_and_keywords_made_at_run_time():
    function = jit(eval(f"lambda {', '.join(f'p{i}={i}' for i in range(40))}: None"))
    assert function(**{f"p{i}": -i for i in [39]}) == ("compiled", *range(39), -39)


def test_the_present_defaults_are_used():
    function = jit(lambda a=1, *, b=2: None)
    assert function() == ("compiled", 1, 2)
    function.py_func.__defaults__, function.py_func.__kwdefaults__ = (0, 3), {"b": 4}
    assert function() == ("compiled", 3, 4)


def test_calls_leak_no_references():
    value = object()
    function = jit(lambda a, b=value, *rest, **more: None, Recorder(body=lambda *bound: None))
    function(1.0)
    before = sys.getrefcount(value), sys.getrefcount(MISMATCH)
    for _ in range(10):
        function(value, value, value, c=value)
        function(1)
        with pytest.raises(TypeError):
            function(value, a=value)
    gc.collect()
    assert (sys.getrefcount(value), sys.getrefcount(MISMATCH)) == before


def test_the_latest_version_used_is_tried_first():
    tried = []

    def compile(function, arguments, options, changed):
        def body(x):
            tried.append(arguments[0])
            return x if x == arguments[0] else MISMATCH

        return version_for(arguments, body=body)

    function = jit(plain, compile)
    assert [function(x) for x in (1, 2, 3)] == [1, 2, 3]
    tried.clear()
    assert [function(x) for x in (1, 1, 3)] == [1, 1, 3]
    assert tried == [3, 2, 1, 1, 1, 3]


def test_versions_are_bounded_and_the_oldest_makes_room_after_a_rest(monkeypatch):
    function, now = jit(plain), 0
    monkeypatch.setattr("packed._compiler.runtime.dispatcher.monotonic", lambda: now)
    values = [type(f"C{i}", (), {})() for i in range(66)]
    for _ in range(2):
        assert [function(x)[0] for x in values] == ["compiled"] * 64 + ["interpreted"] * 2
    now = 3
    ways = [function(values[at])[0] for at in (64, 65, 1, 0)]
    assert ways == ["compiled", "interpreted", "compiled", "interpreted"]


@pytest.mark.parametrize(
    "keywords", [{"body": lambda x: MISMATCH}, {"watch": lambda: [Watch("global", {}, "x", 1)]}]
)
def test_a_call_is_interpreted_if_fresh_versions_do_not_fit(keywords):
    compiler = Recorder(**keywords)
    assert (jit(plain, compiler)(1), compiler.count) == (("interpreted", 1), 3)


def test_declined_code_is_interpreted_until_it_changes():
    answers = [version_for((1, 2)), version_for((1,)), None]
    function = jit(lambda x: x, lambda *given: answers.pop())
    assert (function(1), function("a")) == (1, "a")
    function.py_func.__code__ = plain.__code__
    assert function(1) == ("compiled", 1)
    function.py_func.__code__ = (lambda x, y: None).__code__
    assert function(1, 2) == ("compiled", 1, 2)
    assert function.signatures == [("int", "int")]


def test_code_that_changes_while_it_compiles_is_compiled_again():
    def compile(function, arguments, options, changed):
        function.__code__ = plain.__code__
        return version_for(arguments, body=lambda x: code.pop())

    code = ["only"]
    function = jit(lambda x: x, compile)
    assert function(1) == "only" and list(function._versions()) == [0]


def test_a_running_version_outlives_being_dropped():
    names, owners = {"x": 1}, []

    def body(is_outer):
        if is_outer:
            names["x"] = 2
            function(False)
            gc.collect()
        return owners[0]() is not None

    def compile(function, arguments, options, changed):
        version = version_for(arguments, [Watch("global", names, "x", names["x"])], body)
        owners.append(weakref.ref(version.llvm))
        return version

    function = jit(plain, compile)
    assert function(True)
    assert [owner() is None for owner in owners] == [True, False]


def test_recursion_stops_before_the_stack_ends():
    function = jit(lambda: function(), lambda *given: None)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10**7)
    try:
        with pytest.raises(RecursionError):
            function()
    finally:
        sys.setrecursionlimit(limit)


def test_cycles_are_collected():
    def make():
        names = {}
        watches = [Watch("global", names, "f", None)]
        function = jit(lambda: function, Recorder(lambda: watches, body=lambda: function))
        names.update(f=None, g=function)
        assert function() is function
        return weakref.ref(function)

    reference = make()
    gc.collect()
    assert reference() is None


def test_threads_compile_each_version_once():
    def call(value):
        begun.append(value)
        result = function(value)
        ended.append(value)
        return result

    def all_threads_are_calling():
        return len(begun) in (len(ended) + 8, len(values))

    compiler = Recorder(lambda: wait_until(all_threads_are_calling) or ())
    function, begun, ended = jit(plain, compiler), [], []
    kinds = [1, 1.0, "a", b"a", None, (), 1j, True]
    values = [each for each in kinds for _ in range(2)] + kinds * 200
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, values)) == [("compiled", x) for x in values]
    assert compiler.count == 8


def test_a_call_from_within_the_compiler_is_interpreted():
    inner, other = [], jit(plain)
    function = jit(plain, Recorder(lambda: inner.extend([function(1), other(2)]) or ()))
    assert (function(1), other(2)) == (("compiled", 1), ("compiled", 2))
    assert inner == [("interpreted", 1), ("interpreted", 2)]


@pytest.mark.parametrize("stream", [io.StringIO, lambda: Terminal()])
def test_ctrl_c_at_each_step_of_compiling(stream, monkeypatch):
    """A profile function sees every call and return, which is where Python looks for signals."""
    monkeypatch.setattr(sys, "stderr", stream())
    version = version_for((1,), [Watch("global", {"x": 1}, "x", 1)], body=abs)
    for step in itertools.count():
        function, events = jit(plain, lambda *given: version), itertools.count()

        def interrupt(frame, event, argument, step=step, events=events):
            is_ours = "packed" in frame.f_globals["__name__"]
            if is_ours and event != "c_call" and next(events) == step:
                raise KeyboardInterrupt

        sys.setprofile(interrupt)
        try:
            function(-1)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(function, -1).result() == 1
    assert step > 10 and next(events) == step


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_while_another_thread_compiles():
    started, forking = threading.Event(), threading.Event()
    os.register_at_fork(before=forking.set)  # which runs before the compiler's own hook

    def compile_until_the_fork():
        started.set()
        assert forking.wait(PATIENCE)
        return ()

    function = jit(plain, Recorder(compile_until_the_fork))
    thread = threading.Thread(target=function, args=(1,))
    thread.start()
    assert started.wait(PATIENCE)
    if (child := os.fork()) == 0:
        try:
            signal.alarm(20)
            os._exit(function(1.0) != ("compiled", 1.0) or len(function.signatures) != 2)
        finally:
            os._exit(2)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
    assert function("a") == ("compiled", "a")


def test_it_looks_like_its_function():
    function = jit(plain)
    assert function.py_func is function.__wrapped__ is plain
    assert (function.__name__, function.__module__) == ("plain", __name__)
    assert (function.__doc__, function.options) == ("Its docstring.", Options())
    assert inspect.signature(function) == inspect.signature(plain)
    assert "compiled function plain" in repr(function)
    assert list(vars(functools.wraps(function)(lambda: None))).count("_options") == 0
    with pytest.raises(TypeError, match="takes a Python function, not type"):
        jit(int)


def test_it_binds_as_a_method():
    class Owner:
        method = jit(plain)
        of_class = classmethod(jit(plain))
        static = staticmethod(jit(plain))

    owner = Owner()
    bound = owner.method
    assert owner.method() == bound() == Owner.method(owner) == ("compiled", owner)
    assert (owner.of_class(), owner.static(1)) == (("compiled", Owner), ("compiled", 1))


def test_signatures_keep_their_order():
    function = jit(plain)
    for x in (1, "a", 1):
        function(x)
    assert function.signatures == [("int",), ("str",)]
    assert function.inspect_llvm(("str",)) == "; ('str',)"
    assert function.inspect_llvm() == {("int",): "; ('int',)", ("str",): "; ('str',)"}
    with pytest.raises(KeyError, match="has not been compiled for"):
        function.inspect_llvm(("float",))


@pytest.mark.parametrize(("value", "how"), [("1", "interpreted"), ("0", "compiled")])
def test_the_compiler_can_be_disabled(value, how, monkeypatch):
    monkeypatch.setenv("PACKED_DISABLE_JIT", value)
    assert jit(plain)(x=1) == (how, 1)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_only_a_long_compilation_on_a_terminal_shows_progress(monkeypatch):
    def shown(stream, compile):
        monkeypatch.setattr(sys, "stderr", stream)
        writers.clear()
        assert jit(plain, compile)(1) == ("compiled", 1)
        return stream and stream.getvalue()

    def wait_for_line():
        if writers:  # only another thread could write it
            wait_until(sys.stderr.getvalue)
        return ()

    writers, start = [], _thread.start_new_thread
    monkeypatch.setattr(_thread, "start_new_thread", lambda *given: writers.append(start(*given)))
    assert _progress.QUIET_SECONDS == 2
    monkeypatch.setattr(_progress, "QUIET_SECONDS", PATIENCE)
    assert (shown(Terminal(), echo), shown(None, echo)) == ("", None)
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0.001)
    assert shown(io.StringIO(), Recorder(wait_for_line)) == ""
    line = "packed: compiling plain ..."
    assert shown(Terminal(), Recorder(wait_for_line)) == f"{line}\r{' ' * len(line)}\r"
