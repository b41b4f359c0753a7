"""Each call of a `packed.jit` function sees the present value of all that it reads."""

import contextlib
import sys
import types

import pytest

import packed
from packed import Array

pytestmark = pytest.mark.compiled
pytest.importorskip("llvmlite")

PROGRAM = """
import numpy as np
from packed import PackedObject, f64

RATE, NAME, PAIR, AT, VERBOSE = 2.0, "a", (1, 2.5), 0, False
TABLE = np.array([1.0, 2.0, 3.0, 4.0])

class Base(PackedObject):
    rate = 3
    steps = np.array([5, 6])
    x: f64

    def scaled(self, by=1):
        return self.x * self.rate * by + self.steps[1]

class Model(Base):
    pass

def look_up(at, extra=np.zeros(1), *, bonus=0):
    return TABLE.ravel()[at] + len(TABLE) + extra[0] + bonus

def make():
    offset = 10
    def shifted(models):
        return sum([offset + m.x for m in models]) + max(models, key=lambda m: m.x * -offset).x
    def change(to):
        nonlocal offset
        offset = to
    return shifted, change

shifted, change = make()

def total(models, start=0):
    found = models[0].scaled() * RATE + look_up(1) + settings.gain + shifted(models) + start
    return found + len(NAME) + PAIR[1] + (100 if VERBOSE else 0)
"""


@pytest.fixture
def program():
    module = types.ModuleType("a_program")
    module.settings = types.ModuleType("its_settings")
    module.settings.gain = 7
    sys.modules[module.__name__] = module
    exec(PROGRAM, vars(module))
    module.models = Array[module.Model]([module.Model(1.5), module.Model(2.5)])
    yield module
    del sys.modules[module.__name__]


@contextlib.contextmanager
def compilations():
    """The functions that go through the compiler meanwhile."""
    from packed._compiler.pipeline import observers

    seen = []
    observers.append(lambda stage, function: seen.append(function.name))
    try:
        yield seen
    finally:
        observers.pop()


def follows(program, compiled, change):
    before = compiled.py_func(program.models)
    exec(change, vars(program))
    expected = compiled.py_func(program.models)
    assert expected != before, change
    assert compiled(program.models) == expected, change


def test_values_that_keep_changing_are_followed_without_compiling(program):
    compiled = packed.jit(program.total)
    compiled(program.models)
    changes = [
        "RATE += 0.5",
        "RATE = np.float64(RATE * 2)",
        "Base.rate += 1",
        "settings.gain *= 3",
        "turn += 1; change(turn)",
        "NAME += 'b'",
        "PAIR = (1, PAIR[1] + 1)",
        "TABLE = TABLE * 2",
        "Base.steps = Base.steps + 1",
    ]
    follows(program, compiled, "turn = 0; " + "; ".join(changes))
    with compilations() as events:
        for change in [*changes, "TABLE[1] += 1", "look_up.__defaults__[0][0] += 1"] * 2:
            follows(program, compiled, change)
    assert events == []


def test_changed_code_and_defaults_are_followed(program):
    compiled = packed.jit(program.total)
    compiled(program.models)
    for change in (
        "TABLE[1] = 9",
        "TABLE.resize((2, 2)); VERBOSE = not VERBOSE",
        "Model.rate = 40",
        "Base.scaled.__defaults__ = (2,); look_up.__kwdefaults__['bonus'] = 1",
        "Base.scaled.__code__ = (lambda self, by: -self.x).__code__",
        "def sum(thing): return 1000",
        "total.__defaults__ = (5,)",
        "total.__code__ = (lambda models, start: start + RATE).__code__",
    ):
        follows(program, compiled, change)


def test_functions_that_share_a_value_or_call_each_other_agree(program):
    exec("def rate(models): return RATE + TABLE[0]", vars(program))
    inner = program.inner = packed.jit(program.rate)
    exec("def outer(models): return inner(models) + 1", vars(program))
    outer, program.first = packed.jit(program.outer), program.TABLE
    outer(program.models)
    follows(program, outer, "RATE = 5.0; TABLE = first + 2")
    follows(program, inner, "RATE = 6.0; TABLE = first")
    follows(program, outer, "RATE = 5.0; TABLE = first + 7")
    follows(program, inner, "RATE = 6.0; TABLE = first")


def test_a_value_that_is_needed_while_compiling_is_followed_too(program):
    exec("def pick(models): return (models[0], RATE)[AT] == 2.0", vars(program))
    compiled = packed.jit(program.pick)
    compiled(program.models)
    follows(program, compiled, "AT = 1")
    follows(program, compiled, "RATE = 3.0")
    with compilations() as events:
        follows(program, compiled, "RATE = 2.0")
    assert events == []


def test_a_row_of_an_array_and_a_helper_are_followed(program):
    program.ROWS = program.np.zeros(2, [("a", "f8")])
    program.ROW = program.ROWS[1]
    exec("def rate(): return RATE\ndef both(models): return ROW['a'] + rate()", vars(program))
    compiled = packed.jit(program.both)
    compiled(program.models)
    for change in ("ROWS['a'] += 1", "RATE += 1", "RATE += 1"):
        follows(program, compiled, change)


def test_a_helper_is_followed_through_another(program):
    exec("def rate(): return RATE\ndef twice(): return 2 * rate()", vars(program))
    exec("def outer(models): return twice()", vars(program))
    compiled = packed.jit(program.outer)
    compiled(program.models)
    for _ in range(3):
        follows(program, compiled, "RATE += 1")


def test_names_that_come_and_go_are_followed(program):
    exec("def scale(x): return x * RATE\ndef late(x): return LATER", vars(program))
    scale, late = packed.jit(program.scale), packed.jit(program.late)
    program.RATE = 4.0
    assert scale(2) == 8.0
    del program.RATE
    for function in (scale, scale, late):
        with pytest.raises(NameError):
            function(2)
    program.RATE = program.LATER = 5.0
    assert (scale(2), late(2)) == (10.0, 5.0)


def test_a_class_attribute_that_a_method_reads_is_followed(program):
    exec("def first(models): return models[0].scaled()", vars(program))
    compiled = packed.jit(program.first)
    compiled(program.models)
    for change in ("Base.rate = 4", "Base.rate = 5"):
        follows(program, compiled, change)


CACHED = """
    import numpy as np, packed

    TABLE, RATE = np.arange(3.0), 2

    class Mistake(Exception):
        pass

    def helper(at):
        if at < 0:
            raise Mistake("negative")
        return TABLE[at] * RATE

    @packed.jit(cache=True)
    def read(at):
        return helper(at)

    results = [read(1)]
    TABLE[1] = 5
    results.append(read(1))
    for RATE in (3, 4):
        results.append(read(1))
    try:
        read(-1)
    except Mistake:
        print(*results)
"""


def test_cached_code_follows_changes(run_script, tmp_path):
    def run():
        finished = run_script(CACHED, PYTHONWARNINGS="error")
        assert finished.stdout.split() == ["2.0", "10.0", "15.0", "20.0"], finished.stderr
        return {entry: entry.stat().st_mtime_ns for entry in (tmp_path / "__pycache__").iterdir()}

    written = run()
    assert len(written) == 2
    assert run() == written


CLASSES = """
from collections import namedtuple
from dataclasses import dataclass

log = []
Pair = namedtuple("Pair", "x y")

@dataclass(frozen=True)
class Frozen:
    x: int

class Meta(type): pass
class Root(metaclass=Meta): x = 1
class Left(Root): name = lambda self: "left"
class Right(Root): name = lambda self: "right"

class Leaf(Left):
    def name(self):
        return super().name()
"""


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("Pair(5, 6).x", "Pair.x = property(lambda self: 7)"),
        ("pair.x", "Pair.x = property(lambda self: 7)"),
        ("Pair(5, 6).x, len(log)", "Pair.__init__ = lambda self, *given: log.append(1)"),
        ("Pair(5, 6).x, len(log)", "Pair.__del__ = lambda self: log.append(1)"),
        ("Frozen(5).x", "Frozen.x = property(lambda self: 7, lambda self, x: None)"),
        ("Root.x", "Meta.x = property(lambda cls: 7)"),
        ("isinstance(1, Root)", "Meta.__instancecheck__ = lambda cls, it: True"),
        ("Root | None", "Meta.__or__ = lambda cls, other: 7"),
        ("isinstance(Leaf(), Right)", "Leaf.__bases__ = (Right,)"),
        ("isinstance(Leaf(), Right)", "Root.__getattribute__ = lambda self, name: Right"),
        ("Leaf().name()", "Leaf.__bases__ = (Right,)"),
    ],
)
def test_a_change_to_a_class_or_its_metaclass_is_followed(expression, change):
    names = {"__name__": "__main__"}
    exec(CLASSES, names)
    work, pair = packed.jit(eval(f"lambda pair: ({expression})", names)), names["Pair"](1, 2)
    before = work(pair)
    exec(change, names)
    after = work(pair)
    names["log"].clear()
    assert after == work.py_func(pair) != before
