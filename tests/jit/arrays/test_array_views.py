"""`numpy.asarray` of a fixed array of numbers, in compiled code."""

from typing import Annotated

import numpy as np
import pytest

import packed
from compiling import agree, both_families
from packed import Array, Length, PackedObject, f64, i16, u8

pytestmark = pytest.mark.compiled

Triple = Annotated[Array[f64], Length(3)]


class Pose(PackedObject):
    flag: u8
    at: Triple
    grid: Annotated[Array[Annotated[Array[i16], Length(3)]], Length(2)]


def poses(family=Array):
    return family[Pose]((0, (n, 2, 3), [(1, 2, 3), (4, 5, n)]) for n in range(3))


def norm(vector):
    return np.sqrt((vector * vector).sum())


@both_families
def test_the_array_shares_the_fields_bytes(family):
    def work(poses):
        total = 0.0
        for pose in poses:
            at, before = np.asarray(pose.at), np.array(pose.at)
            at *= 2
            pose.at[1] = 7
            np.asarray(pose.grid)[:, 0] = -1
            total += norm(at) + at[1] + before.sum() + np.asarray(pose.grid)[1, 2]
        return total, (np.asarray(poses[1].at) + 1).sum()

    assert agree(work, poses(family))[1] == 18


def test_a_new_record_outlives_the_array_over_it():
    def work(count):
        first = np.asarray(Array[Pose].zeros(count)[0].at)
        other = Array[Pose].zeros(count)
        other[0].at[0] = 5
        return first.sum()

    assert packed.jit(work)(4) == 0


def test_a_container_that_moves_is_noticed():
    def work(poses):
        at = np.asarray(poses[0].at)
        poses.reserve(1_000_000)
        at[0] = 1

    assert agree(work, poses()) is BufferError


def test_read_only_storage_is_read_and_never_written():
    def work(poses, writes):
        at = np.asarray(poses[1].at)
        if writes:
            at[0] = 9
        return at.sum()

    compiled, frozen = packed.jit(work), Array[Pose].from_buffer(bytes(poses()))
    assert compiled(frozen, False) == 6
    with pytest.raises(ValueError, match="read-only"):
        compiled(frozen, True)
    assert frozen == poses()


def returned(poses):
    return np.asarray(poses[0].at)[1:], 1


def listed(poses):
    return len([np.asarray(pose.at) for pose in poses])


def carried(poses):
    last = np.asarray(poses[0].at)
    for pose in poses:
        at = np.asarray(pose.at)
        at += last
        last = at


@pytest.mark.parametrize("function", [listed, carried])
def test_an_array_may_outlive_the_pass_that_made_it(function):
    agree(function, poses())


def test_a_returned_array_holds_its_container_in_place():
    rows = poses()
    at, _ = packed.jit(returned)(rows)
    at[0] = 8
    assert list(rows[0].at) == [0, 8, 3]
    with pytest.raises(BufferError):
        rows.reserve(1_000_000)


def test_a_whole_container_is_an_array_of_its_rows():
    assert agree(lambda poses: np.asarray(poses)["at"].tolist(), poses())[2] == [2, 2, 3]


@both_families
def test_an_array_that_is_only_indexed_and_summed_is_not_made(family):
    def work(poses):
        total = 0.0
        for pose in poses:
            at, grid = np.asarray(pose.at), np.asarray(pose.grid)
            grid[:, 1] = 9
            total += at.sum() + at @ at + grid[1, 2]
        return total

    assert agree(work, poses(family), compiler=packed.jit(strict=True)) == 65
