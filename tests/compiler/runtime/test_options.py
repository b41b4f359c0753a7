"""The keywords of `packed.jit`."""

import pytest

from packed._compiler.options import Options, parse


@pytest.mark.parametrize(
    ("given", "checks"),
    [
        ({}, (True, True, True)),
        ({"exact": False}, (True, False, True)),
        ({"boundscheck": False}, (True, True, False)),
        ({"checked": False}, (False, False, False)),
        ({"checked": False, "boundscheck": True}, (False, False, True)),
        ({"fastmath": True, "float32": True, "error_model": "numpy"}, (True, True, True)),
    ],
)
def test_checks_are_on_unless_turned_off(given, checks):
    options = parse(**given)
    assert (options.checked, options.exact, options.boundscheck) == checks


@pytest.mark.parametrize("name", ["float32", "parallel", "nogil", "cache"])
def test_switches(name):
    assert parse(**{name: True}) == Options(**{name: True}) != parse()


def test_choices():
    assert parse(error_model="numpy") == Options(divides_as_numpy=True)
    assert parse(error_model="python", inline="always") == Options()


def test_fastmath_is_a_set_of_flags():
    assert parse(fastmath=False).fastmath == parse(fastmath=set()).fastmath == frozenset()
    assert {parse(fastmath={"contract"})} == {Options(fastmath=frozenset({"contract"}))}
    assert parse(fastmath=True) == parse(fastmath={"fast"})
    assert parse(fastmath=True).fastmath > {"reassoc", "nnan", "afn"}


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"paralel": True}, TypeError, "no option 'paralel'; its options are .*parallel"),
        ({"divides_as_numpy": True}, TypeError, "no option"),
        ({"checked": "no"}, TypeError, "True or False for checked, not 'no'"),
        ({"fastmath": "contract"}, TypeError, "a set of LLVM's flags"),
        ({"fastmath": {"contract", "quick", 1}}, ValueError, "no flag 'quick'"),
        ({"error_model": "c"}, ValueError, "'python' or 'numpy' for error_model"),
        ({"inline": True}, ValueError, "'never' or 'always'"),
        ({"checked": False, "exact": True}, ValueError, "one or the other"),
    ],
)
def test_refusals(given, error, message):
    with pytest.raises(error, match=message):
        parse(**given)
