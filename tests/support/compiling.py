"""What the tests of compiled code share."""

import copy

import pytest

import packed

pytest.importorskip("llvmlite")

both_families = pytest.mark.parametrize("family", [packed.Array, packed.Pile], ids=["rows", "pile"])


def outcome(function, *arguments):
    """The result, or else the class of the exception."""
    try:
        return function(*arguments)
    except Exception as error:
        return type(error)


def agree(function, *arguments, compiler=packed.jit):
    """Runs a function both ways, on copies; gives the outcome once it and the arguments match."""
    compiled = function if hasattr(function, "py_func") else compiler(function)
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    expected, actual = outcome(compiled.py_func, *theirs), outcome(compiled, *ours)
    assert actual == expected, f"compiled gave {actual!r}, interpreted {expected!r}"
    assert ours == theirs, f"compiled left {ours!r}, interpreted {theirs!r}"
    return actual
