"""The advice, applied: programs must print the same and shrink as promised."""

import ast
import re
import subprocess
import sys
import textwrap

import pytest

import packed
from packed._tools.advise.script import compile_script, run_script
from tests.fork_server import run_python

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


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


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
        [
            "weight: Strict[int | float]",
            "big: object",
            "tag: Strict[int | None]",
            "total: Strict[int] = 0",
            "later: obj",
        ],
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
        ["class Job(PackedObject, order=True)", "compare=False", "at: Point"],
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
        ["Array[Strict[float]]", "notes: dict"],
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
        ['at: Ref["Point"]', "trail: Annotated[Array[Strict[float]], Inline(1)]"],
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
    "text, times and choices": (
        """
        import datetime as dt, enum
        from datetime import timedelta
        class Suit(enum.Enum):
            CLUBS = "c"
            HEARTS = "h"
        class Level(enum.IntEnum):
            LOW = -1
        LICENCE = "the same long text for all " * 9
        class Trade:
            def __init__(self, n):
                self.symbol = f"S{n}"
                self.note = f"{n} is a long note, for this one alone" if n else None
                self.licence = LICENCE
                self.broken = chr(0xD800 + n)
                self.raw = bytes([n])
                self.at = dt.datetime(2024, 1, 1, n, tzinfo=dt.UTC)
                self.local = dt.datetime(2024, 1, 1, tzinfo=dt.timezone(timedelta(hours=n + 1)))
                self.day = dt.date(2024, 2, n + 1)
                self.wait = timedelta(seconds=n / 8)
                self.suit = Suit.HEARTS
                self.level = Level.LOW
        for t in [Trade(n) for n in range(5)]:
            print(t.symbol, t.note, ord(t.broken), t.raw, t.at, t.local, t.day, t.wait, t.suit)
            print(t.suit is Suit.HEARTS, repr(t.level), len(t.licence))
        """,
        [
            "symbol: packed.text",
            "note: packed.text | None",
            "licence: str",
            "broken: str",
            "raw: Annotated[bytes, Inline(15)]",
            """at: Annotated[dt.datetime, Unit("us", tz='UTC')]""",
            'local: Ref["dt.datetime"]',
            'day: Annotated[dt.date, Unit("D")]',
            'wait: Annotated[dt.timedelta, Unit("us")]',
            "suit: Annotated[Suit, packed.u8]",
            "level: Annotated[Level, packed.i64]",
        ],
    ),
    "dicts and sets": (
        """
        class Book:
            def __init__(self, common):
                self.orders = {}
                self.volume = {"": 0}
                self.seen = set()
                self.looped = {3, 1}
                self.shown = {1: 2}
                self.common = common
            def add(self, n):
                self.orders[n] = Point(n)
                self.volume[f"s{n % 2}"] = self.volume.get(f"s{n % 2}", 0) + n
                self.seen.add(n)
        common = {1: 1}
        for book in Book(common), Book(common):
            for n in range(4):
                book.add(n)
            book.orders[2].y += 5
            book.common[1] += 1
            print(list(book.orders.values()), sorted(book.volume.items()), 3 in book.seen)
            print([n for n in book.looped], book.shown, common)
        """,
        [
            "orders: HashMap[int, Point]",
            "self.orders.store(n, Point(n))",
            "volume: HashMap[packed.text, Strict[int]]",
            "seen: HashSet[int]",
            "looped: set",
            "shown: dict",
            "common: dict",
        ],
    ),
    "references say what they hold": (
        """
        class Event:
            def __init__(self, span): self.span = span
        class Start(Event): pass
        class Stop(Event): pass
        class Log:
            planned: list[Event]
            def __init__(self, first):
                self.first, self.all, self.planned, self.grid = first, [first], [], [[0.5]]
        logs = [Log(Start((1, 2.5))), Log(Stop((2, 0.5)))]
        logs[0].all.append(logs[1].first)
        print(len(logs[0].all), logs[0].planned, logs[1].first.span, logs[0].grid)
        """,
        [
            "span: tuple[int, float]",
            'first: Ref["Event"]',
            'all: list["Event"]',
            'planned: list["Event"]',
            "grid: list[list[float]]",
        ],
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
    result = run_python(after)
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
    result = run_python("-m", "packed", "advise", script, "--help", "-o")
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
    result = run_python("-m", "packed", "advise", script)
    assert result.returncode == status
    assert message in result.stderr and "_tools" not in result.stderr


def test_help_and_usage_errors(tmp_path):
    assert "exit status" in run_python("-m", "packed", "advise", "--help").stdout
    assert run_python("-m", "packed").returncode == 2
    script = tmp_path / "script.py"
    script.write_text("pass")
    assert run_python("-m", "packed", "advise", "-o", script, script).returncode == 2
    assert script.read_text() == "pass"


STORAGE = """
class Star:
    def __init__(self, x): self.x = x
class Sky:
    def __init__(self): self.brightest = None
stars, sky = [Star(n / 2) for n in range({count})], Sky()
def look(stars):
    for star in stars[:12]:
        for other in stars[:12]:
            if {test}:
                star.x += 1
look(stars)
{then}
"""


def advice_on(program, tmp_path):
    script = tmp_path / "program.py"
    script.write_text(program)
    report, status = run_script(compile_script(str(script)), [])
    assert status == 0
    return report


@pytest.mark.parametrize(
    ("count", "test", "then", "advice"),
    [
        (99, "other.x", "", "Store as rows, Array[Star]"),
        (9, "other.x", "", "there are only a few"),
        (99, "other is star", "", "they are compared by identity"),
        (99, "other.x", "stars.remove(stars[5])", "they are compared by identity"),
        (99, "other.x", "sky.brightest = stars[0]", "they are shared through Sky.brightest"),
    ],
)
def test_a_container_is_advised_only_where_one_fits(count, test, then, advice, tmp_path):
    program = STORAGE.format(count=count, test=test, then=then)
    text = str(advice_on(program, tmp_path))
    assert advice in text.partition("Sky:")[0]
    assert ("Store as" in text) == ("containers that are advised" in text) == ("Store" in advice)


def test_pasting_alone_is_said_to_be_slower_only_where_fields_are_used(tmp_path):
    built = POINT + "points = [Point(n) for n in range(99)]\n"
    assert "slower" not in str(advice_on(built, tmp_path))
    used = built + "total = sum(p.x * p.y for p in points)\n"
    assert "Pasting without compiling will be slower" in str(advice_on(used, tmp_path))


def test_work_outside_any_function_is_pointed_out(tmp_path):
    program = POINT + "point = Point(0)\nfor n in range(3000):\n    point.x += n\n"
    assert "move the main loop into one" in str(advice_on(program, tmp_path))


def test_the_declarations_keep_their_order(tmp_path):
    program = POINT + textwrap.dedent("""
        class Kinds:
            LIMIT = 3
            def __init__(self): self.later = Later()
        class Later:
            LIMIT = Kinds.LIMIT
            def __init__(self): self.size = self.LIMIT
        Kinds()
    """)
    report = advice_on(program, tmp_path)
    assert "Later would have to be defined before it" in str(report)
    names = {"__name__": "pasted"}
    exec(report.source(), names)
    assert names["Kinds"]().later.size == 3


def test_a_list_that_is_mostly_read_stays_a_list(tmp_path):
    program = textwrap.dedent("""
        class Row:
            def __init__(self):
                self.rare = [1, 2]
                self.busy = [1, 2]
        row = Row()
        total = row.rare[0] + sum(row.busy[n % 2] for n in range(500))
    """)
    source = advice_on(program, tmp_path).source()
    assert (
        "rare: Annotated[Array[Strict[int]], Inline(2)]" in source and "busy: list[int]" in source
    )
