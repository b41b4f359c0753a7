"""Ctrl-C during a first call raises KeyboardInterrupt, and spoils no later call."""

import pytest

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


WATCH_THE_COLLECTOR = """
import gc, threading, packed
from packed._compiler import pipeline

seen = set()
pipeline.observers.append(lambda stage, function: seen.add(gc.isenabled()))

def report():
    seen.clear()
    packed.jit(lambda: 1)()
    print(seen, gc.isenabled())

report()
other = threading.Thread(target=report)
other.start()
other.join()
gc.disable()
report()
"""


def test_collector_is_paused_only_while_no_other_thread_can_notice(run_script):
    lines = run_script(WATCH_THE_COLLECTOR).stdout.splitlines()
    assert lines == ["{False} True", "{True} True", "{False} False"]
