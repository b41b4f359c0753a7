"""Compiled code never goes on with a name that was replaced in a way that it could not foresee."""

import math
import operator
import random
import statistics
import threading
import types
from collections import UserList, defaultdict
from functools import partial
from itertools import cycle
from typing import Protocol
from unittest import mock

import pytest

import packed
from platforms import SOON

pytestmark = pytest.mark.compiled
pytest.importorskip("llvmlite")

# Nothing in this module's text says that a name will change: `flip` is put in from outside.
SOURCE = """
import heapq
import math
from packed import PackedObject

LIMIT = 0

class Shape(PackedObject):
    def size(self): return 0
    @staticmethod
    def make(): return 0

class Hook:
    def run(self, *_):
        self.flips[0]()
        return 0
    __hash__ = __lt__ = __add__ = __len__ = __getitem__ = __contains__ = __call__ = run
    value = property(run, run)

    def __str__(self):
        self.run()
        return ""

def helper(given=0): return given

def work(hook, given, shape, seen):
    for _ in range(2):
        {step}
        seen.append({use})
"""


def module_of(source):
    module = types.ModuleType("rechecked")
    exec(source, vars(module))
    return module


def prepared(step, use, flip):
    """The module, and a call of `work` whose step swaps the name over each time that it runs."""
    module = module_of(SOURCE.format(step=step, use=use))
    hook, seen = module.Hook(), []
    hook.flips = [flip(module)]
    work = packed.jit(module.work)
    return module, hook, seen, lambda given=None: work(hook, given, module.Shape(), seen)


def flipping(owner, name, new):
    """Each call of the result swaps the name's two values, by nothing that can be compiled."""
    old = vars(owner).get(name) if isinstance(owner, type) else getattr(owner, name)
    back = partial(delattr, owner, name) if old is None else partial(setattr, owner, name, old)
    return map(operator.call, cycle([partial(setattr, owner, name, new), back])).__next__


def flip_helper(module):
    return flipping(module, "helper", lambda: 1)


def assert_stops_and_then_sees(call, hook, seen, message):
    with pytest.raises(RuntimeError, match=f"{message} was replaced during a call of work"):
        call()
    hook.run()
    assert seen == []
    call()
    assert seen == [1, 0]


@pytest.mark.parametrize(
    "step",
    [
        "hook in {1: 2}",
        "{hook}",
        "{hook: 1}",
        "[hook, hook].sort()",
        "heapq.heappush([(0, 0)], (0, hook))",
        "f'{[hook][len(seen) * 0]}'",
        "try: {}[hook]\n        except KeyError: pass",
    ],
)
def test_whatever_runs_the_programs_code_stops_before_the_old_value_is_used(step):
    _, hook, seen, call = prepared(step, "helper()", flip_helper)
    assert_stops_and_then_sees(call, hook, seen, "helper")


@pytest.mark.parametrize(
    "step",
    [
        "given + 1",
        "len(given)",
        "given[0]",
        "0 in given",
        "given < 1",
        "given()",
        "given.value = 1",
    ],
)
def test_a_special_method_of_an_object_of_unknown_type(step):
    _, hook, seen, call = prepared(step, "helper()", flip_helper)
    # The compiler does not look into a class that is built on one of C.
    opaque = type("Opaque", (type(hook), Exception), {})()
    opaque.flips = hook.flips
    assert_stops_and_then_sees(lambda: call(opaque), hook, seen, "helper")


def test_a_factory_a_generator_and_the_namespace_itself():
    _, hook, seen, call = prepared("given[len(seen)]", "helper()", flip_helper)
    assert_stops_and_then_sees(lambda: call(defaultdict(hook.run)), hook, seen, "helper")

    module, hook, seen, call = prepared("next(given)", "helper()", flip_helper)
    turns = (setattr(module, "helper", each) for each in [lambda: 1, module.helper] * 2)
    hook.flips = [turns.__next__]
    assert_stops_and_then_sees(lambda: call(turns), hook, seen, "helper")

    module, hook, seen, call = prepared("given['LIMIT'] = 1 - len(seen)", "LIMIT", flip_helper)
    hook.flips = [lambda: setattr(module, "LIMIT", 0)]
    assert_stops_and_then_sees(lambda: call(vars(module)), hook, seen, "LIMIT")


@pytest.mark.parametrize(
    ("use", "owner", "name", "new", "message"),
    [
        ("LIMIT", "module", "LIMIT", 1, "LIMIT"),
        ("math.floor(0.5)", "module.math", "floor", lambda _: 1, "floor"),
        ("shape.size()", "module.Shape", "size", lambda _: 1, "size"),
        ("shape.make()", "module.Shape", "make", staticmethod(lambda: 1), "make"),
        ("int(not shape)", "module.Shape", "__bool__", lambda _: False, "__bool__"),
        ("helper()", "module.helper", "__defaults__", (1,), "a default of helper"),
        ("helper()", "module.helper", "__code__", (lambda _: 1).__code__, "the code of helper"),
    ],
)
def test_each_kind_of_name(monkeypatch, use, owner, name, new, message):
    monkeypatch.setattr(math, "floor", math.floor)
    flip = lambda module: flipping(eval(owner, {"module": module}), name, new)  # noqa: E731
    _, hook, seen, call = prepared("hook in {1: 2}", use, flip)
    assert_stops_and_then_sees(call, hook, seen, message)


def test_a_method_that_a_random_generator_is_given_stops_the_call():
    dice = random.Random()
    module, _, _, call = prepared("given()", "roll(0, 0)", flip_helper)
    module.roll = dice.randint
    load = partial(setattr, dice, "_randbelow", lambda _: 7).__call__
    with pytest.raises(RuntimeError, match="_randbelow was replaced"):
        call(load)


@pytest.mark.parametrize("step", ["next(given)", "for _ in given: break"])
def test_a_generator_behind_an_iterator_of_c(step):
    module, hook, seen, call = prepared(step, "helper()", flip_helper)
    turns = enumerate(setattr(module, "helper", each) for each in [lambda: 1, module.helper] * 2)
    hook.flips = [turns.__next__]
    assert_stops_and_then_sees(lambda: call(turns), hook, seen, "helper")


@pytest.mark.parametrize(("then", "passes"), [("repr(hook)", 0), ("pass", 2)])
def test_an_error_that_is_swallowed_is_raised_again(then, passes):
    step = "try: hook in {1: 2}\n        except Exception: pass\n        " + then
    _, _, seen, call = prepared(step, "helper()", flip_helper)
    with pytest.raises(RuntimeError, match="helper was replaced"):
        call()
    assert len(seen) == passes


def test_new_bases_stop_the_call():
    class Open:
        pass

    class Closed:
        pass

    class Door(Open):
        pass

    close = partial(setattr, Door, "__bases__", (Closed,)).__call__
    with pytest.raises(RuntimeError, match="a base of a class was replaced"):
        packed.jit(lambda door, close: (close(), isinstance(door, Closed)))(Door(), close)


def test_a_finally_block_runs_to_its_end():
    step = "try: hook in {1: 2}\n        finally: repr(hook); given.append(0)"
    _, _, _, call = prepared(step, "helper()", flip_helper)
    ended = []
    with pytest.raises(RuntimeError, match="helper was replaced"):
        call(ended)
    assert ended == [0]


def test_an_exception_that_the_old_value_caused_does_not_escape_alone():
    class Dying:
        def __del__(self):
            module.LIMIT = 1

    step = "given[0] = None\n        if not LIMIT: raise KeyError"
    module, _, _, call = prepared(step, "0", flip_helper)
    with pytest.raises(RuntimeError, match="LIMIT was replaced"):
        call([Dying()])


def test_a_special_method_whose_frame_starts_a_new_chunk_of_the_interpreters_stack():
    module, hook, seen, call = prepared("hook in {1: 2}", "helper()", flip_helper)
    module.Hook.run.__code__ = module.Hook.run.__code__.replace(co_stacksize=5000)
    assert_stops_and_then_sees(call, hook, seen, "helper")


def test_a_manager_whose_entry_stops_the_call_is_still_left():
    module, _, seen, call = prepared("with given: seen.append(helper())", "0", flip_helper)
    with pytest.raises(RuntimeError, match="helper was replaced"):
        call(mock.patch.object(module, "helper", lambda: 1))
    assert (seen, module.helper()) == ([], 0)
    call(mock.patch.object(module, "helper", lambda: 1))
    assert seen == [1, 0, 1, 0]


def test_an_entry_that_raises_does_not_put_off_a_later_test():
    step = "try:\n            with given: pass\n        except ValueError: hook in {1: 2}"
    _, hook, seen, call = prepared(step, "helper()", flip_helper)
    (released := memoryview(b"")).release()
    assert_stops_and_then_sees(lambda: call(released), hook, seen, "helper")


PATCHED = """
from unittest import mock
from packed import PackedObject

class Base{base}:
    def __len__(self): return 0
    size = __len__
    width = property(size)

class Shape(Base):
    pass

def work(shape):
    seen = []
    for _ in range(2):
        with mock.patch.object(Base, {name!r}, {new}):
            seen.append({use})
        seen.append({use})
    return seen
"""


@pytest.mark.parametrize("base", ["", "(PackedObject)"])
@pytest.mark.parametrize(
    ("name", "new", "use"),
    [
        ("size", "lambda _: 1", "shape.size()"),
        ("__len__", "lambda _: 1", "len(shape)"),
        ("width", "1", "shape.width"),
    ],
)
def test_a_method_that_the_program_patches_by_name_is_looked_up(base, name, new, use):
    module = module_of(PATCHED.format(base=base, name=name, new=new, use=use))
    assert packed.jit(module.work)(module.Shape()) == [1, 0, 1, 0]


@pytest.mark.parametrize(("owner", "use"), [("module", "mean"), ("statistics", "statistics.mean")])
def test_a_function_of_a_library_is_looked_up(monkeypatch, owner, use):
    monkeypatch.setattr(statistics, "mean", statistics.mean)
    module, hook, seen, call = prepared("hook.run()", f"{use}([1, 2, 9])", flip_helper)
    module.statistics, module.mean = statistics, statistics.mean
    hook.flips = [flipping(module if owner == "module" else statistics, "mean", statistics.median)]
    call()
    assert seen == [2, 4]


def test_a_protocol_gives_way_to_the_constructor_of_another_base():
    class Sized(Protocol):
        def size(self): ...

    class Own:
        def __init__(self):
            self.data = []

    for base in Own, UserList:
        module = module_of("def work(): return [Box().data for _ in range(2)]")
        module.Box = types.new_class("Box", (Sized, base))
        assert packed.jit(module.work)() == [[], []]


RACED = """
steps = 0

def step():
    global steps
    steps += 1

def work(count):
    total = 0.0
    for _ in range(count):
        total = total * 0.5 + steps
    raise ValueError(total)
"""


def test_a_store_that_races_with_a_nogil_call_does_not_replace_its_error():
    module, done = module_of(RACED), threading.Event()
    work = packed.jit(nogil=True)(module.work)

    def race():
        while not done.wait(0.001):
            module.step()

    with pytest.raises(ValueError, match=r"0\.0"):
        work(1)
    (thread := threading.Thread(target=race)).start()
    try:
        with pytest.raises(ValueError, match=r"\d"):
            work(30_000_000)
    finally:
        done.set()
        thread.join()


def test_a_library_may_replace_a_function_of_its_own():
    class Sized(Protocol):
        def size(self): ...

    class Box(Sized):  # its first instance has `typing` replace its `__init__`
        def size(self):
            return 2

    assert packed.jit(lambda: Box().size() + Box().size())() == 4


UNFORESEEN_HANDLER = """
    import sys, packed

    going = True
    wait = packed.jit(lambda n: any(not going for _ in range(n << 60)))
    wait(0)
    soon(lambda *_: setattr(sys.modules["__main__"], "going", False))
    try:
        wait(1)
    except RuntimeError as error:
        print(error)
"""


def test_a_signal_handler_that_came_after_the_compiling_stops_the_loop(run_script):
    finished = run_script(SOON + UNFORESEEN_HANDLER)
    assert finished.stdout.startswith("going was replaced"), finished.stderr
