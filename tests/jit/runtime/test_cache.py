"""cache=True across processes."""

import os

import pytest

pytestmark = pytest.mark.compiled

pytest.importorskip("llvmlite")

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
import packed, model
from model import Point

@packed.jit(cache=True)
def run(points):
    points.emplace(x=2, y=0)
    made = packed.Array[model.Extra]()
    made.emplace()
    return points[0].score() + made[0].bonus, points[1], made

@packed.jit(cache=True, parallel=True)
def spread(points):
    for i in packed.prange(len(points) + 1):
        points[i].y = 1

@packed.jit(cache=True, checked=False)
def plain(points):
    return points[0].score()

points = packed.Pile[Point]([dict(x=1, y=5)])
score, view, made = run(points)
assert packed.same(view, points[1]) and view.x == 2 and type(made[0]) is model.Extra
try:
    spread(points)
except IndexError:
    print(score, plain(points))
"""

COUNTING = """
import os, runpy, sys, warnings
from packed._compiler.llvm import machine_code

os.chdir(sys.path[0])
sys.dont_write_bytecode = True
warnings.simplefilter("error", UserWarning)
machine_code._generate.cache_clear()
runpy.run_path("main.py", run_name="__main__")
print(machine_code._generate.cache_info().misses)
"""


@pytest.fixture
def run_main(run_apart):
    """Gives the numbers that main.py prints, and then for how many functions it generated code."""

    def run():
        done = run_apart(COUNTING)
        assert done.returncode == 0, done.stderr
        return [int(number) for number in done.stdout.split()]

    return run


def test_the_cache_hits_but_never_serves_old_code(tmp_path, run_main):
    (tmp_path / "main.py").write_text(PROGRAM)
    settings = {"scale": 10, "bonus": 0, "offset": 0, "fields": "x: i32; y: i32"}

    def run(**changes):
        settings.update(changes)
        (tmp_path / "model.py").write_text(MODEL.format(**settings))
        return run_main()

    assert run() == [10, 10, 3]
    assert run() == [10, 10, 0]
    assert run(bonus=100)[:2] == [110, 10]
    assert run(scale=20) == [120, 20, 2]
    assert run(offset=1) == [121, 21, 2]
    assert run(fields="y: i16; x: i16") == [121, 21, 3]


INDIRECT = """
import dataclasses, packed
from packed import Array, PackedObject, i32

class Circle(PackedObject):
    radius: i32 = {radius}

class Square(PackedObject):
    side: i32

    def area(self):
        return self.side * UNIT

@dataclasses.dataclass(frozen=True)
class Settings:
    bonus: int

SETTINGS = Settings({bonus})
UNIT = 1

@packed.jit
def shifted(number):
    return number + {shift}

@packed.jit(cache=True)
def make(square):
    shapes = Array[Circle | Square]()
    shapes.append(Circle())
    return shapes, shifted(SETTINGS.bonus), square.area()

UNIT = {unit}
shapes, bonus, area = make(Square(1))
print(shapes[0].radius, bonus, area)
"""


def test_the_cache_covers_what_a_function_reaches_indirectly(tmp_path, run_main):
    (tmp_path / "main.py").write_text("import model")
    settings = {"radius": 1, "bonus": 0, "shift": 0, "unit": 1}

    def run(**changes):
        settings.update(changes)
        model = tmp_path / "model.py"
        model.write_text(INDIRECT.format(**settings))
        os.utime(model, (0, 0))  # its size is unchanged too
        return run_main()

    assert run() == [1, 0, 1, 1]
    assert run() == [1, 0, 1, 0]
    assert run(radius=2)[:3] == [2, 0, 1]
    assert run(bonus=3)[:3] == [2, 3, 1]
    assert run(shift=1) == [2, 4, 1, 1]
    assert run(unit=5) == [2, 4, 5, 1]


def test_a_key_that_is_a_global_is_part_of_the_entry(tmp_path, run_main):
    (tmp_path / "main.py").write_text(
        "import packed, settings\n"
        "run = packed.jit(cache=True)(lambda: max(((1, 4), (2, 3)), key=settings.KEY)[0])\n"
        "print(run())"
    )
    for index, expected in (0, [2, 1]), (0, [2, 0]), (1, [1]):
        source = f"import operator\nKEY = operator.itemgetter({index})"
        (tmp_path / "settings.py").write_text(source)
        assert run_main()[: len(expected)] == expected


LINKED = """
import packed
from packed import PackedObject, Ref, i64

class Node(PackedObject):
    value: i64
    children: list["Node"]
    parent: Ref["Node"] | None = None

    def weight(self):
        return self.value

    def total(self):
        return self.weight() + sum(child.total() for child in self.children)

@packed.jit(cache=True)
def grow(root):
    root.children.append(Node(2, [], root))
    return root.total()

from subclass import Heavy

root = Node(1, [Heavy(10, [])])
total = grow(root)
assert root.children[1].parent is root and type(root.children[1]) is Node
print(total)
"""


def test_the_cache_covers_subclasses_that_a_reference_may_hold(tmp_path, run_main):
    def run(scale):
        method = f"def weight(self): return self.value * {scale}"
        source = f"from __main__ import Node\nclass Heavy(Node):\n    {method}"
        (tmp_path / "subclass.py").write_text(source)
        return run_main()

    (tmp_path / "main.py").write_text(LINKED)
    assert [run(2), run(2), run(3)] == [[23, 1], [23, 0], [33, 1]]
