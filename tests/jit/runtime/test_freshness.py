"""Each call of a `packed.jit` function sees the present value of all that it reads."""

import contextlib
import sys
import types
from collections import defaultdict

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


STORING = """
class Tally:
    count = 0

count = 0

def work(module, classes, name):
    before = Tally.count + count
    for _ in range(3):
        {store}
    return Tally.count + count - before
"""


@pytest.mark.parametrize(
    "store",
    [
        "Tally().__class__.count += 1",
        "classes[0].count += 1",
        "module.count += 1",
        "setattr(Tally, name, Tally.count + 1)",
        "setattr(module, name, count + 1)",
    ],
)
def test_a_store_is_seen_at_once_however_its_owner_and_name_are_found(store):
    module = types.ModuleType("storing")
    exec(STORING.format(store=store), vars(module))
    assert packed.jit(module.work)(module, [module.Tally], "count") == 3


HIDDEN = """
import re

count = 0

class Tally:
    count = 0

class Quiet:
    def go(self): pass

class Loud:
    def go(self): bump()

def make():
    kept = 0

    def bump(*_):
        global count
        nonlocal kept
        count, kept, Tally.count = count + 1, kept + 1, Tally.count + 1
        return ""

    def work(items):
        {call}
        return count, kept, Tally.count

    return bump, work

bump, work = make()
"""


@pytest.mark.parametrize(
    "call",
    [
        "re.sub('a', bump, 'a')",
        "re.sub('a', repl=bump, string='a')",
        "for item in items: item.go()",
        "try: bump(); raise KeyError\n        except KeyError: pass",
    ],
    ids=["callback", "keyword", "wrong guess", "before raising"],
)
def test_a_store_by_a_function_that_the_interpreter_runs_is_seen_at_once(call):
    module = types.ModuleType("hidden")
    exec(HIDDEN.format(call=call), vars(module))
    items = [module.Quiet(), module.Loud(), *[module.Quiet()] * 50]
    assert packed.jit(module.work)(items) == (1, 1, 1)


IMPLICIT = """
count = 0

def bump():
    global count
    count += 1
    return 1

class Plain:
    def __add__(self, other):
        return NotImplemented

class Counted:
    {member}

def work(item, plain, table, numbers):
    {step}
    return count
"""


@pytest.mark.parametrize(
    ("member", "step"),
    [
        ("def __lt__(self, other): return bump()", "[item, item].sort()"),
        ("def __hash__(self): return bump()", "item in table"),
        ("def __radd__(self, other): return bump()", "plain + item"),
        ("size = property(None, lambda self, size: bump())", "item.size = 1"),
        ("def numbers(): yield bump()", "sum(numbers)"),
        ("pass", "table[0]"),
        ("act = staticmethod(bump); __len__ = lambda self: self.act()", "len([item][len(table)])"),
        ("def __init__(self, *given): given and bump()", "list(map(Counted, 'a'.split()))"),
        ("def __del__(self): hasattr(self, 'a') and bump()", "x = [Counted()]; x[0].a = x[0] = 0"),
    ],
    ids=["order", "hash", "reflection", "property", "generator", "factory", "alias", "init", "del"],
)
def test_a_store_by_a_function_that_runs_with_no_call_written_is_seen_at_once(member, step):
    module = types.ModuleType("implicit")
    exec(IMPLICIT.format(member=member, step=step), vars(module))
    table, numbers = defaultdict(module.bump), getattr(module.Counted, "numbers", tuple)()
    assert packed.jit(module.work)(module.Counted(), module.Plain(), table, numbers) == 1


@pytest.mark.parametrize("target", ["settings", "Limits"])
def test_a_store_by_a_special_method_of_another_module_is_seen_at_once(monkeypatch, target):
    settings, other = types.ModuleType("settings"), types.ModuleType("other")
    for module in settings, other:
        monkeypatch.setitem(sys.modules, module.__name__, module)
    reading = "count" if target == "settings" else "Limits.count"
    source = "count = 0\nclass Limits: count = 0\ndef work(item): return item in {1: 2}, "
    exec(source + reading, vars(settings))
    source = "import settings\nfrom settings import Limits\nclass Counted:\n def __hash__(self): "
    exec(f"{source}{target}.count += 1; return 0", vars(other))
    assert packed.jit(settings.work)(other.Counted()) == (False, 1)


def test_a_store_to_a_cell_by_a_special_method_is_seen_at_once():
    count = 0

    class Counted:
        def __hash__(self):
            nonlocal count
            count += 1
            return 0

    def work(item):
        return item in {1: 2}, count

    assert packed.jit(work)(Counted()) == (False, 1)
