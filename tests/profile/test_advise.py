"""The advice, applied: programs must print the same and shrink as promised."""

import ast
import re
import subprocess
import sys
import textwrap

import pytest

import packed
from packed._profile.script import compile_script, run_script

SAMPLE = '''
import math
import random
import sys
import tracemalloc
from dataclasses import dataclass, field

@dataclass
class Point:
    x: float
    y: float

class Style:
    __slots__ = ("width", "level")

    def __init__(self, width, level):
        self.width = width
        self.level = level

class Polygon:
    """A closed path."""

    def __init__(self, name, style):
        self.name = name
        self.style = style  # its own
        self.points = []

    # The last edge wraps around.
    def perimeter(self):
        points = self.points
        return sum(
            math.hypot(p.x - points[i - 1].x, p.y - points[i - 1].y) for i, p in enumerate(points)
        )

def build(count):
    rng = random.Random(1)
    polygons = []
    for i in range(count):
        polygon = Polygon("shape", Style(rng.random(), 1000 + i))
        for _ in range(rng.randint(3, 8)):
            polygon.points.append(Point(rng.random(), rng.random()))
        polygons.append(polygon)
    return polygons

build(50)
if "--measure" in sys.argv:
    tracemalloc.start()
polygons = build(500)
print(tracemalloc.get_traced_memory()[0], file=sys.stderr)
for polygon in polygons:
    polygon.style.level += 1
print(sum(p.perimeter() * p.style.width + p.style.level for p in polygons), polygons[7].points[1])
'''


def python(*arguments, cwd=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)


def pasted(program, declarations):
    """The program with its converted classes replaced, as a user would do it."""
    converted = set(re.findall(r"^class (\w+)", declarations, re.MULTILINE))
    body = ast.parse(program).body
    last = max(i for i, node in enumerate(body) if isinstance(node, ast.ClassDef))
    kept = [
        ast.unparse(node)
        for node in body[: last + 1]
        if not (isinstance(node, ast.ClassDef) and node.name in converted)
    ]
    return "\n".join([*kept, declarations, *map(ast.unparse, body[last + 1 :])])


def test_the_advice_keeps_the_output_and_saves_what_it_estimated(tmp_path):
    before, after, advice = (tmp_path / name for name in ("before.py", "after.py", "advice.py"))
    before.write_text(SAMPLE)
    advised = python("-m", "packed", "advise", "-o", advice, before)
    assert advised.returncode == 0, advised.stderr
    declarations = advice.read_text()
    for kept in ("Inline(8)", "style: Style", "# its own", "# The last edge", "A closed path."):
        assert kept in declarations
    exec(declarations, {"__name__": "advice"})
    after.write_text(pasted(SAMPLE, declarations))
    old, new = python(before, "--measure"), python(after, "--measure")
    assert (new.returncode, new.stdout) == (0, old.stdout), new.stderr
    assert advised.stdout.startswith(old.stdout)
    estimate = int(re.search(r"save ([\d,]+) bytes", advised.stdout)[1].replace(",", ""))
    assert int(old.stderr) - int(new.stderr) == pytest.approx(estimate, rel=0.2)


POINT = """
from dataclasses import InitVar, dataclass, field
@dataclass
class Point:
    x: int
    y: int = 0
"""

# Each program, and text that its declarations must contain.
PROGRAMS = {
    "numbers of several kinds": (
        """
        class Cell:
            total = 0
            LIMIT = 7
            def __init__(self, weight, big, tag):
                self.weight, self.big, self.tag = weight, big, tag
                self.__ok = tag is None
            def add(self):
                self.total += self.LIMIT + self.__ok
                return self
            def never_called(self):
                self.later = 1
        for c in Cell(0, 2**70, None).add(), Cell(0.5, 1, 3):
            print(c.weight, c.big, c.tag, c.total)
        """,
        ["weight: int | float", "big: object", "tag: int | None", "total: int = 0", "later: obj"],
    ),
    "inheritance and variants": (
        """
        import abc
        class Shape(abc.ABC):
            def __init__(self, at):
                self.at = at
            @abc.abstractmethod
            def area(self): ...
        class Circle(Shape):
            def __init__(self, at, r):
                super().__init__(at)
                self.r = r
            def area(self): return 3 * self.r**2 + self.at.x
        class Square(Shape):
            def __init__(self, at, side):
                super().__init__(at); self.side = side
            def area(self): return self.side**2
        class Scene:
            def __init__(self, main):
                self.main = main
                self.rest = [Circle(Point(1), 2.0), Square(Point(2), 3.0)]
        for s in Scene(None), Scene(Circle(Point(5), 1.0)):
            print(s.main and s.main.area(), [(r.area(), isinstance(r, Shape)) for r in s.rest])
        """,
        ["class Circle(Shape)", "at: Point", "main: Circle | None", "Array[Circle | Square]"],
    ),
    "dataclass options": (
        """
        @dataclass(order=True)
        class Job:
            rank: int
            scale: InitVar[int] = 2
            at: Point = field(default_factory=lambda: Point(4), compare=False)
            cost: float = field(init=False, repr=False)
            name: str = field(default="job", kw_only=True)
            def __post_init__(self, scale):
                print("made")
                self.cost = self.rank * scale / 4
        jobs = sorted([Job(3), Job(1, 5, Point(1), name="first")])
        print(jobs, jobs[0].cost, Job(3, 2, Point(9)) == jobs[1])
        """,
        ["class Job(PackedObject)", "at: Point"],
    ),
    "dataclass defaults": (
        """
        @dataclass
        class Series:
            at: Point = field(default_factory=lambda: Point(4))
            samples: list[float] = field(default_factory=list)
            notes: dict = field(default_factory=dict)
        first, second = Series(), Series(Point(1), [0.5])
        first.samples.append(1.5)
        first.notes["a"] = 1
        print(first.at, sum(first.samples), len(second.samples), second.notes)
        """,
        ["Array[float]", "notes: dict"],
    ),
    "frozen values": (
        """
        @dataclass(frozen=True)
        class Vec:
            x: float
            def __post_init__(self):
                object.__setattr__(self, "x", abs(self.x))
        class Body:
            def __init__(self, at):
                self.at = at
        start = Vec(-1.0)
        bodies = [Body(start), Body(start)]
        bodies[0].at = Vec(2.0)
        print([b.at for b in bodies], {Vec(float(i)) for i in range(9)})
        """,
        ["frozen=True", "at: Vec"],
    ),
    "identity": (
        """
        class Node:
            def __init__(self, following=None):
                self.following = following
        class Holder:
            def __init__(self):
                self.node = Node()
        a, b, h = Node(), Node(), Holder()
        print(a == b, len({a, b, h.node, h.node}), Node(a).following is a)
        """,
        ['following: Ref["Node"] | None', 'node: Ref["Node"]', "eq=False"],
    ),
    "sharing and aliases": (
        """
        class Pair:
            def __init__(self, left, right):
                self.left = left
                self.right = right
        common, mine = Point(1), Point(2)
        first, second = Pair(common, mine), Pair(common, Point(3))
        first.left.x = 7
        mine.x = 8
        print(second.left, first.right)
        """,
        ['left: Ref["Point"]', 'right: Ref["Point"]'],
    ),
    "lists used as only lists can be": (
        """
        import random
        class Lists:
            def __init__(self):
                self.sliced = [1, 2]
                self.shown = [1.5]
                self.mixed = [Point(i) for i in range(9)]
                self.one, self.two = Point(1), [Point(2)]
        lists = Lists()
        alias = lists.mixed
        random.Random(1).shuffle(alias)
        part = lists.sliced[:]
        part[0] = 5
        print(lists.sliced[0], lists.shown, lists.mixed[0], lists.one, lists.two[0])
        """,
        ["sliced: list", "shown: list", "mixed: list", "two: list"],
    ),
    "what only ordinary objects do": (
        """
        import dataclasses, weakref
        class Lazy:
            def get(self):
                if not hasattr(self, "cache"):
                    self.cache = 5
                return self.cache
        class Open:
            def __init__(self): self.a = 1
        class Weak:
            def __init__(self): self.a = 1
        class Strange:
            def __init__(self): setattr(self, "a\\nb", 1)
        weak = Weak()
        ref = weakref.ref(weak)
        Strange()
        print(Lazy().get(), vars(Open()), ref().a, dataclasses.asdict(Point(1)))
        """,
        [f"# {name} stays as it is" for name in ("Lazy", "Open", "Weak", "Strange", "Point")],
    ),
    "stores outside the constructor": (
        """
        class Turtle:
            def __init__(self):
                self.at = Point(0)
                self.start_trail()
            def start_trail(self):
                self.trail = [1.5]
            def jump(self, to):
                self.at = to
        print(Turtle().at, Turtle().trail[0])
        """,
        ['at: Ref["Point"]', "trail: Annotated[Array[float], Inline(1)]"],
    ),
    "what lives on the class": (
        """
        class Tree:
            planted: int = 0
            class Leaf:
                def __init__(self): self.size = 2
            def __init__(self):
                Tree.planted += 1
                self.leaf = self.Leaf()
        print(Tree().leaf.size, Tree().planted)
        """,
        ["planted = 0", "leaf: object"],
    ),
    "classes that are packed already": (
        """
        from packed import PackedObject, u8
        class Colour(PackedObject):
            red: u8
        class Dot:
            def __init__(self):
                self.colour = Colour(4)
        print(Dot().colour, Point(1))
        """,
        ["red: u8", "colour: Colour"],
    ),
    "text in methods": (
        '''
        class Card:
          def __init__(self, at):
            self.note = "é"; self.at = (
                at)  # kept
          def show(self):
            return f"""{self.note}
          {self.at.x}"""
        print(Card(Point(1)).show())
        ''',
        ["at: Point", "# kept"],
    ),
}


@pytest.mark.parametrize(("program", "expected"), PROGRAMS.values(), ids=PROGRAMS)
def test_declarations_keep_behaviour(program, expected, tmp_path, capsys):
    program = POINT + textwrap.dedent(program)
    before, after = tmp_path / "before.py", tmp_path / "after.py"
    before.write_text(program, encoding="utf-8")
    report, status = run_script(compile_script(str(before)), [])
    output = capsys.readouterr().out
    assert status == 0 and output
    declarations = report.source()
    assert [text for text in expected if text not in declarations] == [], (
        f"{report}\n{declarations}"
    )
    assert "Hot fields" in str(report)
    after.write_text(pasted(program, declarations), encoding="utf-8")
    result = python("-X", "utf8", after)
    assert (result.stdout, result.stderr) == (output, ""), declarations


def test_classes_without_source_still_get_declarations():
    old, new = {"__name__": "typed_at_a_prompt"}, {"__name__": "pasted"}
    exec(POINT + "class Pin:\n    def __init__(self): self.at = Point(1)", old)
    with packed.profile(old["Pin"], old["Point"]) as report:
        old["Pin"]()
    assert "copy __init__ here" in report.source()
    exec(report.source(), new)
    assert packed.sizeof(new["Pin"]) == 16 and new["Point"](1).y == 0


def test_a_script_gets_its_arguments_and_its_neighbours(tmp_path):
    (tmp_path / "neighbour.py").write_text("VALUE = 4")
    script = tmp_path / "script.py"
    script.write_text("import sys, neighbour\nprint(__name__, sys.argv[1:], neighbour.VALUE)")
    result = python("-m", "packed", "advise", script, "--help", "-o")
    assert result.returncode == 0
    assert result.stdout.startswith("__main__ ['--help', '-o'] 4\n\nNo instance")


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        (None, 2, "cannot read"),
        ("class", 2, "is not valid Python"),
        ("raise SystemExit(7)", 7, "the script failed"),
        ("raise SystemExit('no input')", 1, "no input"),
        ("1 / 0", 1, "ZeroDivisionError"),
    ],
)
def test_exit_statuses(text, status, message, tmp_path):
    script = tmp_path / "script.py"
    if text:
        script.write_text(text)
    result = python("-m", "packed", "advise", script)
    assert result.returncode == status
    assert message in result.stderr and "_profile" not in result.stderr


def test_help_and_usage_errors(tmp_path):
    assert "exit status" in python("-m", "packed", "advise", "--help").stdout
    assert python("-m", "packed").returncode == 2
    script = tmp_path / "script.py"
    script.write_text("pass")
    assert python("-m", "packed", "advise", "-o", script, script).returncode == 2
    assert script.read_text() == "pass"
