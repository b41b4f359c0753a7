"""Python's own str and bytes, compiled."""

import functools
import itertools
import os
import tracemalloc

import pytest

import packed
from compiling import agree, outcome
from tests.safety.intricate import leaked_by

pytestmark = pytest.mark.compiled

STRINGS = ["", "a", " 12 ", "1.5", "a,b,,c", "é€😀", "9" * 30]


class Marked(str):
    def __str__(self):
        return self

    def __format__(self, spec):
        return self

    def __radd__(self, other):
        return 7


def same(compiled, *arguments):
    """Tells a subclass from its base too."""
    results = [outcome(each, *arguments) for each in (compiled, compiled.py_func)]
    assert results[0] == results[1], arguments
    if isinstance(results[0], tuple):
        assert list(map(type, results[0])) == list(map(type, results[1]))


OPERATIONS = {
    "operators": lambda a, b, n: (a + b, a * n, n * b, a < b, a == b, b in a, len(a), not a),
    "items": lambda a, b, n: (a[n], a[n:], a[:n], a[1:n], a[::-1], [(each,) for each in b]),
    "searches": lambda a, b, n: (
        (a.find(b), a.rfind(b, n), a.find(b, None, n), a.count(b)),
        (a.startswith(b), a.endswith(b, 0, n), a.startswith((b, a), n)),
    ),
    "index": lambda a, b, n: a.index(b) + 1,
    "methods": lambda a, b, n: (a.upper(), a.strip(b), a.replace(b, a, n), a.isdigit(), a.split()),
    "splits": lambda a, b, n: (a.split(b, maxsplit=n), a.partition(b), b.join([a, a])),
    "int": lambda a, b, n: int(a),
    "float": lambda a, b, n: float(a) + n,
    "ord": lambda a, b, n: chr(ord(a) + 50 * n),
    "shown": lambda a, b, n: (str(n), repr(a), ascii(b), hex(n), f"{a}{n}{b}{a}{n}{b}{a}{n}{b}|"),
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
@pytest.mark.parametrize("convert", [str, str.encode], ids=["str", "bytes"])
def test_operations_are_pythons(operation, convert):
    compiled = packed.jit(operation)
    for a, b, n in itertools.product(STRINGS, ["", "a", ",", "€"], (-2, 0, 3)):
        same(compiled, convert(a), convert(b), n)


def test_formats_and_encodings():
    @packed.jit
    def show(a, n):
        return "%s %5d" % (a, n), "{:>{}}".format(a, 4), a.encode().decode("latin-1"), str(n)  # noqa: UP031

    for a, n in itertools.product(STRINGS, (0, -(2**63), 2**64 - 1)):
        same(show, a, n)


def test_a_subclass_has_its_say():
    @packed.jit
    def show(a, odd):
        return str(odd), format(odd), "%s" % odd, a + odd, a.partition(odd)[1], f"{odd}{a}"  # noqa: UP031

    same(show, "abc", Marked("b"))


def plainly(count):
    text = ""
    for _ in range(count):
        text += "ab" * 500
    return len(text)


def of_unknown_type(count):
    text = functools.partial(os.fspath)("")
    for _ in range(count):
        text = text + "ab" * 500
    return len(text)


def within_try(count):
    text = ""
    for number in range(-1, count):
        try:
            text += "ab" * (500 * number // number)
        except ZeroDivisionError:
            continue
    return len(text)


@pytest.mark.parametrize("function", [plainly, of_unknown_type, within_try])
def test_appending_does_not_copy(function):
    """A copy would need room for two strings at once."""
    grow = packed.jit(function)
    grow(1)
    tracemalloc.start()
    try:
        assert grow(1000) == 10**6
        assert tracemalloc.get_traced_memory()[1] < 1.5 * 10**6
    finally:
        tracemalloc.stop()


def test_appending_changes_no_other_name_for_the_string():
    @packed.jit
    def grow(count):
        text, kept, pool = str(count) * 2, [], [str(count) * 3]
        first, last = pool[0], pool.pop()
        last += "!"
        for _ in range(count):
            before = text
            text += "ab"
            kept.append(before)
            text += text
        return first, last, kept, text

    same(grow, 4)
    assert leaked_by(lambda: grow(4)) <= 0


def test_a_string_is_compared_with_one_letter():
    def matches(words):
        return [(word == "a", "a" != word, word == "\0", word == "é") for word in words]  # noqa: SIM300

    agree(matches, ["a", "b", "", "ab", "é", "\0", "š", "a".upper().lower(), "\U00010061"])
