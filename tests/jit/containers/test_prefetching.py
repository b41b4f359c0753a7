"""Loops that look ahead through two indexes give the same answers, and read nothing astray."""

import numpy as np
import pytest

import packed
from packed import Array, Handle, PackedObject, Pool, i32, i64

pytestmark = pytest.mark.compiled

COUNT = 2**17 + 9  # enough for prefetching to start


class Wolf(PackedObject):
    hp: i32
    prey: Handle["Wolf"] | None = None


def prefetches(compiled):
    return "call void @llvm.prefetch" in compiled.inspect_llvm(compiled.signatures[0])


def test_following_handles_of_which_some_are_stale_or_none():
    @packed.jit
    def bite(pack):
        for wolf in pack:
            if (prey := pack.get(wolf.prey)) is not None:
                prey.hp -= 1

    pack = Pool[Wolf](Array[Wolf].zeros(COUNT))
    handles = pack.handles()
    picks = np.random.default_rng(0).integers(COUNT, size=1000).tolist()
    for hunter, pick in enumerate(picks):
        pack[handles[hunter]].prey = handles[pick] if hunter % 7 else Handle(2**63 + pick)
    del pack[handles[picks[1]]]
    expected = np.zeros(COUNT, int)
    np.subtract.at(expected, [pick for hunter, pick in enumerate(picks) if hunter % 7], 1)
    bite(pack)
    assert prefetches(bite)
    assert all(pack[handles[pick]].hp == expected[pick] for pick in picks if pick != picks[1])


def gather(values, order, picks, out):
    for i in range(len(out)):
        out[i] = values[order[picks[i]]]


def test_a_bad_index_raises_on_its_own_pass():
    compiled, numbers = packed.jit(gather), Array[i64](np.arange(COUNT))
    picks, out = Array[i64](range(1, 301)), Array[i64].zeros(300)
    picks[200] = 2**50
    with pytest.raises(IndexError):
        compiled(numbers, numbers, picks, out)
    assert prefetches(compiled)
    assert list(out) == [*range(1, 201), *[0] * 100]


def test_an_unchecked_index_is_not_used_before_it_is_written():
    @packed.jit(boundscheck=False)
    def chain(values, order, picks, sizes):
        for i in range(len(picks) - 1):
            picks[i + 1] = values[order[picks[i]]] + sizes[picks[i]] + 1

    numbers, picks = np.arange(COUNT), np.full(300, 2**50)
    picks[0] = 0
    chain(numbers, numbers, picks, Array[i64].zeros(COUNT))
    assert picks.tolist() == list(range(300))
