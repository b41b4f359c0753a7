"""Methods of objects that compiled code leaves to CPython."""

import io
import re
import sys
import threading
import types

import pytest

import packed
from compiling import outcome

pytestmark = pytest.mark.compiled
pytest.importorskip("llvmlite")


class Tally(dict):
    def plain(self, *given, **named):
        return type(self).__name__, given, named

    static = staticmethod(lambda *given, **named: (given, named))
    of_class = classmethod(lambda cls, *given, **named: (cls.__name__, given, named))
    computed = property(lambda self: self.plain)


class Asking(dict):
    def plain(self, *given):
        return "hidden"

    def __getattribute__(self, name):
        return lambda *given, **named: (name, given, named)


def hiding():
    made = Tally()
    made.plain = lambda *given, **named: ("own", given, named)
    return made


@pytest.mark.parametrize("name", ["plain", "static", "of_class", "computed", "missing"])
def test_a_method_is_found_and_bound_as_in_the_interpreter(name):
    work = eval(f"lambda owner, n: [owner.{name}(), owner.{name}(n + 1, key=n)]")
    compiled = packed.jit(work)
    for owner in Tally(), Asking(), hiding(), types.ModuleType("empty"):
        assert outcome(compiled, owner, 1) == outcome(work, owner, 1)


def test_the_method_is_read_before_its_arguments_are_computed():
    def work(owner):
        return owner.plain(setattr(owner, "plain", None))

    assert packed.jit(work)(Tally()) == ("Tally", (None,), {})


def test_nothing_is_kept_when_an_argument_raises_or_the_call_returns():
    def work(pattern, stream, n):
        try:
            return pattern.match("a" * (1 // n)).end() + stream.write(b"ab")
        except ZeroDivisionError:
            return -1

    compiled, given = packed.jit(work), (re.compile("a+"), io.BytesIO())
    assert compiled(*given, 1) == 3
    before = [*map(sys.getrefcount, given)]
    assert [compiled(*given, n) for n in (0, 1, 0)] == [-1, 3, -1]
    assert [*map(sys.getrefcount, given)] == before


def test_with_asks_only_the_class():
    def work(manager):
        with manager as entered:
            return entered

    compiled = packed.jit(work)
    assert compiled(threading.Lock()) is True
    for refused in Asking(), types.SimpleNamespace(__enter__=int, __exit__=int):
        assert outcome(compiled, refused) == outcome(work, refused)
