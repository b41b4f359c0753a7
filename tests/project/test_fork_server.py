"""A program that the tests run in a fork sees and gives what it would in a fresh interpreter."""

import pytest

SURROUNDINGS = """
    import atexit, os, sys

    class Last:
        def __del__(self, write=os.write):
            write(2, b"finalized")

    last = Last()
    atexit.register(print, "at exit")
    print(__name__, __file__, sys.argv, sys.path, os.getcwd(), os.environ["WORD"])
    print("numpy" in sys.modules, "x" * 100_000)
    sys.exit(3)
"""
CRASH = "import os; print('before', flush=True); os.kill(os.getpid(), 9)"


@pytest.mark.parametrize("program", [SURROUNDINGS, CRASH], ids=["exit", "crash"])
def test_a_fork_ends_as_a_fresh_interpreter_does(program, run_forked, run_script):
    forked, fresh = (run(program, "an argument", WORD="set") for run in (run_forked, run_script))
    assert fresh.returncode and fresh.stdout
    assert forked.returncode == fresh.returncode
    assert (forked.stdout, forked.stderr) == (fresh.stdout, fresh.stderr)


def test_runs_that_are_apart_differ_in_their_hash_seeds(run_apart):
    assert len({run_apart("print(hash('a'))", PYTHONHASHSEED="random").stdout for _ in "ab"}) == 2


def test_a_variable_that_python_reads_as_it_starts_takes_effect(run_forked):
    program = "import sys; print(sys.get_int_max_str_digits())"
    assert run_forked(program, PYTHONINTMAXSTRDIGITS="1000").stdout == "1000\n"
