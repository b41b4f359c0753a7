"""A signal handler may do anything to what the interrupted call is using."""

import pytest

import compiling  # noqa: F401
from packed._platform import HAS_GIL
from platforms import SOON

pytestmark = pytest.mark.compiled

IMPORTS = """
    import packed
    from packed import Array, PackedObject, Ref, i64
"""
PRELUDE = SOON + IMPORTS

REACHING = """
    class Work(PackedObject):
        numbers: Ref[Array[i64]]
        stop: bool = True

    @packed.jit
    def grow(work):
        work.numbers.resize(100_000)

    @packed.jit
    def wait(work, numbers, appends):
        if appends:
            numbers.append(2)
        while not work.stop:
            numbers[0] += 1
        numbers.append(3)
        return len(numbers)

    def handler(*_):
        grow(work)
        work.stop = True

    grow(Work(Array[i64]()))
    wait(Work(None), Array[i64](), False)
    for appends in (False, True):
        work = Work(Array[i64]([1]), False)
        soon(handler)
        print(wait(work, work.numbers, appends))
"""


def test_a_handler_can_resize_what_is_in_use_by_way_of_a_reference(run_forked):
    finished = run_forked(PRELUDE + REACHING)
    assert finished.stdout.split() == ["100001", "100001"], finished.stderr


EMPTYING = """
    from typing import Annotated

    class Item(PackedObject):
        value: i64 = 1

    class Names(PackedObject):
        both: Annotated[Array[packed.text], packed.Length(2)]

    @packed.jit
    def total(items, names, count):
        found = 0
        for i in range(count):
            found += items[i % 1000].value
        return found

    def handler(*_):
        items.clear()
        names.both.reverse()

    items, names = [Item() for _ in range(100_000)], Names(["a" * 40, "b"])
    total(items, names, 1)
    soon(handler)
    try:
        total(items, names, 10**11)
    except IndexError:
        print("emptied", names.both[0])
"""


def test_a_handler_can_empty_a_list_and_move_text_that_is_in_use(run_forked):
    finished = run_forked(PRELUDE + EMPTYING)
    assert finished.stdout.split() == ["emptied", "b"], finished.stderr


RESHAPED = """
    import numpy as np, packed

    @packed.jit
    def wait(table):
        while not table[0, 0]:
            table[1, 1] += 1

    def handler(*_):
        if sys.argv[1] == "reshape":
            table.resize((3, 2), refcheck=False)
        table[0, 0] = 1

    table = np.ones((2, 2))
    wait(table)
    table[0, 0] = 0
    soon(handler)
    try:
        wait(table)
    except RuntimeError as error:
        print(error)
"""


def test_a_handler_may_write_to_an_array_in_use_but_not_reshape_it(run_forked):
    written, reshaped = (run_forked(SOON + RESHAPED, change) for change in ("write", "reshape"))
    assert (written.returncode, written.stdout) == (0, ""), written.stderr
    if HAS_GIL:
        assert "changed by a signal handler" in reshaped.stdout, reshaped.stderr
    else:  # the loop holds the array, against other threads
        assert "ValueError: cannot resize" in reshaped.stderr
