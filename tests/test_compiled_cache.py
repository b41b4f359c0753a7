"""cache=True across fresh processes."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("numba")

MODEL = """
from packed import PackedObject, i16, i32

SCALE = {scale}

def weight(value):
    return value * SCALE

class Extra(PackedObject):
    bonus: i32 = {bonus}

class Point(PackedObject):
    {fields}

    def score(self):
        return weight(self.x) + {offset}
"""

PROGRAM = """
import numba, packed, model
from model import Point

@packed.jit(cache=True)
def run(points):
    points.emplace(x=2, y=0)
    made = packed.Array[model.Extra]()
    made.emplace()
    return points[0].score() + made[0].bonus, points[1], made

@packed.jit(cache=True, parallel=True)
def spread(points):
    for i in numba.prange(len(points) + 1):
        points[i].y = 1

@numba.njit(cache=True)
def plain(points):
    return points[0].score()

points = packed.Pile[Point]([dict(x=1, y=5)])
score, view, made = run(points)
assert packed.same(view, points[1]) and view.x == 2 and type(made[0]) is model.Extra
try:
    spread(points)
except IndexError:
    print(score, plain(points), *(len(f.stats.cache_hits) for f in (run, spread, plain)))
"""


def test_the_cache_hits_but_never_serves_old_code(tmp_path):
    (tmp_path / "main.py").write_text(PROGRAM)
    settings = {"scale": 10, "bonus": 0, "offset": 0, "fields": "x: i32; y: i32"}

    def run(**changes):
        settings.update(changes)
        (tmp_path / "model.py").write_text(MODEL.format(**settings))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-W", "error::UserWarning", tmp_path / "main.py"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return [int(number) for number in done.stdout.split()]

    assert run() == [10, 10, 0, 0, 0]
    assert run() == [10, 10, 1, 1, 1]
    assert run(bonus=100) == [110, 10, 0, 1, 1]
    assert run(scale=20) == [120, 20, 0, 0, 0]
    assert run(offset=1) == [121, 21, 0, 0, 0]
    assert run(fields="y: i16; x: i16") == [121, 21, 0, 0, 0]
