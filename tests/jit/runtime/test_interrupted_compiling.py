"""Ctrl-C during a first call raises KeyboardInterrupt, and spoils no later call."""

import gc

import pytest

import packed
from tests.jit.agreement import same_output

pytest.importorskip("llvmlite")

pytestmark = pytest.mark.compiled


def test_ctrl_c_while_compiling(run_script):
    # The moments are counted in calls of Python functions, since a timer would not repeat.
    program = """
        import itertools, signal

        def first_call(is_the_moment):
            @jit
            def total(count):
                return sum(n * n for n in range(count))

            def watch(frame, event, argument):
                if event == "call" and not sent and is_the_moment(frame):
                    sent.append(True)
                    signal.raise_signal(signal.SIGINT)

            sent = []
            try:
                sys.setprofile(watch)
                total(4)
                if sent:
                    sys.exit("the interrupt was lost")
            except KeyboardInterrupt:
                pass
            finally:
                sys.setprofile(None)
            return total(4)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        calls = itertools.count()
        print(first_call(lambda frame: frame.f_code.co_name == "__del__"))
        first_call(lambda frame: next(calls) < 0)
        for moment in range(0, count := next(calls), count // 8 + 1):
            calls = itertools.count()
            assert first_call(lambda frame: next(calls) == moment) == 14
    """
    assert same_output(run_script, program) == "14"


def test_compiling_leaves_the_collector_on(monkeypatch):
    from packed._compiler import pipeline

    seen = set()
    monkeypatch.setattr(pipeline, "observers", [lambda stage, function: seen.add(gc.isenabled())])
    packed.jit(lambda: 1)()
    assert seen == {True}
