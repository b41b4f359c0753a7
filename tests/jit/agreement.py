"""Comparing compiled code with the interpreter, through the public API alone."""

import copy
import os
import textwrap

import packed
from compiling import outcome


class Disagreement(AssertionError):
    """Compiled code did not do what the interpreter does."""


_PRELUDE = """\
import sys

import packed


def interpreted(function=None, **options):
    return function or interpreted


jit = packed.jit if sys.argv[1] == "compiled" else interpreted
"""
# Python then guards the ends of each block and overwrites it once freed. A sanitizer, which needs
# malloc beneath, does not see what compiled code reads and writes.
_USES_MALLOC = os.environ.get("PYTHONMALLOC") == "malloc"
_SCRIBBLING = {"PYTHONMALLOC": "malloc_debug" if _USES_MALLOC else "debug"}


def require_same(actual, expected):
    if actual != expected:
        raise Disagreement(f"compiled gave {actual!r}, and Python gives {expected!r}")


def same_outcome(function, *arguments, **options):
    """Runs a function both ways, on copies; gives the outcome once it and the arguments match."""
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    expected = outcome(function, *theirs)
    require_same((outcome(packed.jit(**options)(function), *ours), ours), (expected, theirs))
    return expected


def same_output(run, source, **environment):
    """Runs a program in new processes, where `jit` first does nothing and then compiles.

    `run` is `run_script` or `run_forked`. Gives what the program printed, once that is the same.
    """
    program, environment = _PRELUDE + textwrap.dedent(source), _SCRIBBLING | environment
    expected = run(program, "interpreted", **environment)
    assert expected.returncode == 0, expected.stderr
    actual = run(program, "compiled", **environment)
    if actual.returncode:
        raise Disagreement(f"compiled, it ended with status {actual.returncode}:\n{actual.stderr}")
    require_same(actual.stdout, expected.stdout)
    return expected.stdout.strip()
