"""A global, cell or class attribute that changes during a call is seen at once, or it raises."""

import sys
import threading
import types
from collections import defaultdict
from functools import partial

import pytest

import packed
from platforms import SOON

pytestmark = pytest.mark.compiled
pytest.importorskip("llvmlite")


def module_of(source):
    module = types.ModuleType("changing")
    exec(source, vars(module))
    return module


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


COMPUTED = """
import sys
from unittest import mock
from packed import PackedObject

count = 0

class Tally(PackedObject):
    count = 0

class Counted:
    def __hash__(self):
        name = self.name
        {store}
        return 0

def work(item):
    before = count + Tally.count
    found = item in {{1: 2}}
    return count + Tally.count + Tally().count - before
"""


@pytest.mark.parametrize(
    ("store", "expected"),
    [
        ("globals()[name] += 1", 1),
        ("setattr(Tally, name, 1)", 2),
        ("setattr(sys.modules[__name__], 'count', 1)", 1),
        ("vars(sys.modules[__name__])['count'] = 1", 1),
        ("mock.patch('changing.count', 1).start()", 1),
    ],
)
def test_a_special_method_can_store_by_a_computed_name(monkeypatch, store, expected):
    module = module_of(COMPUTED.format(store=store))
    monkeypatch.setitem(sys.modules, "changing", module)
    module.Counted.name = "count"
    assert packed.jit(module.work)(module.Counted()) == expected


@pytest.mark.parametrize("owner", ["module", "class"])
def test_a_store_that_nothing_foretold_raises_and_is_seen_from_then_on(owner):
    module = module_of(COMPUTED.format(store="self.store()"))
    target, item = module if owner == "module" else module.Tally, module.Counted()
    item.name, item.store = "count", lambda: setattr(target, item.name, target.count + 1)
    work = packed.jit(module.work)
    with pytest.raises(RuntimeError, match="count was replaced during a call of work"):
        work(item)
    assert work(item) == (1 if owner == "module" else 3)


REPLACING = """
import sys
from unittest import mock
from packed import PackedObject

class Shape(PackedObject):
    def size(self): return 1
    def __len__(self): return 1

class Square(Shape):
    pass

NAME = "HELPER"

def helper(): return 1
def ten(*_): return 10

def choose():
    global helper
    helper = eval("ten")  # and so this is interpreted

def shadow():
    global abs
    abs = eval("ten")

def work(shape):
    before = helper() + shape.size() + len(shape) + abs(1)
    {change}
        return helper() + shape.size() + len(shape) + abs(1) - before
"""


@pytest.mark.parametrize(
    "change",
    [
        "if not choose():",
        "if not shadow():",
        "with mock.patch('changing.helper', ten):",
        "setattr(sys.modules['changing'], 'helper', ten)\n    if True:",
        "setattr(changing, NAME.lower(), ten)\n    if True:",
        "Shape.size = ten\n    if True:",
        "Square.size = ten\n    if True:",
        "Shape.__len__ = ten\n    if True:",
    ],
)
def test_a_function_or_method_can_be_replaced(monkeypatch, change):
    module = module_of(REPLACING.format(change=change))
    monkeypatch.setitem(sys.modules, "changing", module)
    module.changing = module
    assert packed.jit(module.work)(module.Square()) == 9


def test_a_method_that_the_interpreter_replaces_raises():
    module = module_of(REPLACING.format(change="if not replace():"))
    exec("def replace(): Shape.size = eval('ten')", vars(module))
    with pytest.raises(RuntimeError, match="size was replaced during a call of work"):
        packed.jit(module.work)(module.Square())


def test_the_interpreter_may_replace_a_method_of_an_ordinary_class():
    class Shape:
        def size(self):
            return 1

    def work(shape, replace):
        before = shape.size()
        replace()
        return before, shape.size()

    replace = partial(setattr, Shape, "size", lambda _: 10).__call__
    assert packed.jit(work)(Shape(), replace) == (1, 10)


def test_an_attribute_can_be_added_to_one_of_several_classes():
    class Shape(packed.PackedObject):
        sides = 3

    class Square(Shape):
        pass

    def work(shapes):
        before = [each.sides for each in shapes]
        Square.sides, Shape.colour = 4, "red"
        return before, [(each.sides, each.colour) for each in shapes]

    assert packed.jit(work)([Shape(), Square()]) == ([3, 3], [(3, "red"), (4, "red")])


WAITING = """
import time

DONE = False

def work(started, turns):
    started.append(1)
    {loop}
        if DONE:
            return True
    return False
"""


@pytest.mark.parametrize(
    "loop", ["for _ in range(10_000):\n        time.sleep(0.001)", "for _ in turns:"]
)
def test_another_threads_store_is_seen_after_waiting(loop):
    module, started, is_set = module_of(WAITING.format(loop=loop)), [], threading.Event()
    results, work = [], packed.jit(module.work)
    turns = (is_set.wait() for _ in range(2))
    thread = threading.Thread(target=lambda: results.append(work(started, turns)))
    thread.start()
    while thread.is_alive() and not started:
        thread.join(0.001)
    exec("DONE = True", vars(module))
    is_set.set()
    thread.join()
    assert results == [True]


STOPPED = """
    import packed

    class Job:
        running = True

    running = True

    def stop(*_):
        global running
        running = Job.running = False

    @packed.jit
    def by_global(n):
        while running and n:
            n = n * 3 % 7
        return n > 0

    @packed.jit
    def by_class(n):
        for i in range(n << 60):
            if not Job.running:
                return True
        return False

    for work in by_global, by_class:
        running = Job.running = True
        work(0)
        soon(stop)
        print(work(1))

    going = True
    wait = packed.jit(lambda n: any(not going for _ in range(n << 60)))
    signal.signal(ALARM, lambda *_: globals().update(going=False))
    wait(0)
    soon(signal.getsignal(ALARM))
    print(wait(1))
"""


def test_a_signal_handler_can_end_a_loop(run_forked):
    finished = run_forked(SOON + STOPPED)
    assert finished.stdout.split() == ["True"] * 3, finished.stderr


def test_a_store_that_only_races_with_a_nogil_call_neither_stops_it_nor_holds_the_gil():
    module = module_of(
        "RATE = LIMIT = 2\n"
        "def configure():\n global RATE\n RATE = 3\n"
        "def work(flags):\n flags[0] = 1\n while flags[1] < LIMIT: pass\n return RATE"
    )
    flags, results = packed.Array[packed.i64].zeros(2), []
    work = packed.jit(nogil=True)(module.work)
    thread = threading.Thread(target=lambda: results.append(work(flags)), daemon=True)
    thread.start()
    while thread.is_alive() and not flags[0]:
        thread.join(0.001)
    module.configure()
    module.LIMIT = flags[1] = 3
    thread.join()
    assert results in ([2], [3]) and work(flags) == 3


CHANGING_CLASS = """
class Open:
    def __len__(self): return 1

class Closed(Open):
    def __len__(self): return 2

def close(door):
    door.__class__ = eval("Closed")  # and so this is interpreted

def work(given):
    made = Open()
    for door in given, made:
        {change}
    return isinstance(given, Closed), len(given), isinstance(made, Closed), len(made)
"""


@pytest.mark.parametrize("change", ["door.__class__ = Closed", "close(door)"])
def test_an_instance_may_change_its_class(change):
    module = module_of(CHANGING_CLASS.format(change=change))
    assert packed.jit(module.work)(module.Open()) == (True, 2, True, 2)


UNFORESEEN_CLASS = """
class Open{base}:
    {slots}
    def __call__(self): return 1
    __len__ = size = __call__
    width = property(size)

class Closed(Open):
    {slots}
    def __call__(self): return 2
    __len__ = size = __call__
    width = property(size)

def work(door, close, flag):
    either = door if flag else None
    close()
    return {use}
"""


@pytest.mark.parametrize(
    ("base", "slots", "use"),
    [
        ("", "", "len(door)"),
        ("", "", "door()"),
        ("", "", "door.width"),
        ("", "", "isinstance(door, Closed)"),
        ("", "", "isinstance(either, Closed)"),
        ("", "", "type(either)"),
        ("", "", "door.__class__"),
        ("", "__slots__ = ()", "door.size()"),
        ("(list)", "", "type(door)"),
    ],
)
def test_a_change_of_class_that_nothing_foretold_is_seen_or_raises(base, slots, use):
    module = module_of(UNFORESEEN_CLASS.format(base=base, slots=slots, use=use))

    def run(work):
        door = module.Open()
        return work(door, partial(setattr, door, "__class__", module.Closed).__call__, True)

    try:
        assert run(packed.jit(module.work)) == run(module.work)
    except RuntimeError as error:
        assert "Open was changed to Closed" in str(error)


def test_an_instance_whose_class_has_changed_can_be_put_in_a_list():
    module = module_of(UNFORESEEN_CLASS.format(base="", slots="", use="[door for _ in range(2)]"))
    door = module.Open()
    close = partial(setattr, door, "__class__", module.Closed).__call__
    assert packed.jit(module.work)(door, close, True) == [door, door]


WRAPPED = """
import functools

count = 0

def bare(function):
    return lambda *given: function(*given)

class Computed:
    def __init__(self, function): self.function = function
    def __get__(self, instance, cls): return self.function(instance)

class Counted:
    {decorators}
    def {name}(self):
        global count
        count += 1
        return 1

def work(item):
    {step}
    return count
"""


@pytest.mark.parametrize(
    ("decorators", "name", "step"),
    [
        ("@functools.cached_property", "size", "item.size"),
        ("@property\n    @functools.cache", "size", "item.size"),
        ("@Computed", "size", "item.size"),
        ("@property().deleter", "size", "del item.size"),
        ("@bare", "__hash__", "{item}"),
    ],
)
def test_a_store_by_a_function_that_a_decorator_hides_is_seen_at_once(decorators, name, step):
    module = module_of(WRAPPED.format(decorators=decorators, name=name, step=step))
    assert packed.jit(module.work)(module.Counted()) == 1
