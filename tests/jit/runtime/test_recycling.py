"""Objects that compiled code drops are used again, and nobody can tell."""

import gc
import sys
import weakref

import pytest

import packed
from compiling import agree
from packed import PackedObject, Ref


class Cell(PackedObject, eq=False):
    number: int = 0
    next: Ref["Cell"] | None = None
    cargo: object = None


class Noisy:
    def __init__(self, log, name):
        self.log, self.name = log, name

    def __del__(self):
        self.log.append(self.name)


def test_nothing_of_a_dead_object_shows_in_the_next():
    def churn(count):
        kept = []
        for i in range(count):
            made = [Cell(i + 1, Cell(7), (i, i / 2)), [i] * (i % 20), (i * 1.5, [i])]
            made.append([])
            if i % 3 == 0:
                blank = Cell()
                kept.append((blank.number, blank.next, blank.cargo, made[1:], hash((i, i))))
        return kept

    assert len(agree(churn, 100)) == 34


@pytest.mark.parametrize("link", ["Cell(1, chain)", "[chain]", "(chain, 0)"])
def test_a_long_chain_is_freed_without_running_out_of_stack(link):
    namespace = {"Cell": Cell}
    source = "def f(box, n):\n for _ in range(n):\n  chain = box[0]\n"
    exec(f"{source}  box[0] = {link}\n box[0] = None\n return n", namespace)
    assert packed.jit(namespace["f"])([None], 300_000) == 300_000


def test_finalizers_run_in_pythons_order():
    def drop(box, log):
        for _ in range(2):
            box[0] = [Noisy(log, 1), (Noisy(log, 2), Noisy(log, 3)), Cell(cargo=Noisy(log, 4))]
            box[0] = None
        return log

    assert agree(drop, [None], []) == [4, 3, 2, 1] * 2


def test_a_cycle_of_reused_objects_is_collected():
    @packed.jit
    def tie(box, cargo):
        for _ in range(3):
            box[0] = Cell(cargo=[(cargo, box)])
        box[0].cargo.append(box[0])

    cargo = Noisy([], 0)
    watcher = weakref.ref(cargo)
    tie([None], cargo)
    del cargo
    gc.collect()
    assert watcher() is None


def test_the_counts_of_shared_items_are_kept():
    @packed.jit
    def flags(box, item):
        for i in range(2000):
            box[0] = [True] * 9 + [None, False, item]
            box[0][i % 12] = i % 5 == 0
            box[1] = [item] * 40
        box[0] = box[1] = None

    item, box = object(), [None, None]
    flags(box, item)
    before = [sys.getrefcount(each) for each in (True, False, None, item)]
    flags(box, item)
    after = [sys.getrefcount(each) for each in (True, False, None, item)]
    assert after == pytest.approx(before, abs=50) and after[3] == before[3]
