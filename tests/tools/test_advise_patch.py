"""`advise --diff` and `--time`: the patch applies, and the program does what it did."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from packed._tools.advise.patch import unified_diff
from packed._tools.advise.script import compile_script, run_script
from tests.fork_server import run_python

ROOT = Path(__file__).parents[2]
# Gives any program a hot function. While it is being advised on, it takes long enough to be
# sampled, however fast the machine is.
WORK = """
import sys, time
SECONDS = 0.1 if "packed._tools.advise" in sys.modules else 0
class Tally:
    def __init__(self):
        self.count = 0
def work(tally):
    end = time.process_time() + SECONDS
    while time.process_time() < end:
        sum(range(999))
    for n in range(20_000):
        tally.count += n
    return tally.count
print(work(Tally()))
"""


def python(*arguments, folder, compiles=False):
    environment = {"PACKED_DISABLE_JIT": "0" if compiles else "1"}
    return run_python(*arguments, folder=folder, environment=environment, text=False)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        data = text if isinstance(text, bytes) else textwrap.dedent(text).encode()
        (folder / name).write_bytes(data)


def apply(patch, folder, command=("git", "apply")):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    environment = {**os.environ, "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    subprocess.run(command, input=patch, cwd=folder, env=environment, check=True)


@pytest.fixture
def patched(tmp_path, capsys):
    """Patches a program of one file, checks its output, and gives its text and the report."""
    pytest.importorskip("llvmlite")

    def run(program, arguments=(), compiles=False):
        script = tmp_path.resolve() / "main.py"
        script.write_text(program, encoding="utf-8")
        report, status = run_script(compile_script(str(script)), list(arguments), inlines=False)
        output = capsys.readouterr().out
        assert status == 0 and output
        apply(unified_diff(report._changed_files(), script.parent), script.parent)
        after = python(script, *arguments, folder=tmp_path, compiles=compiles)
        text = script.read_text(encoding="utf-8")
        assert (after.stdout.decode().splitlines(), after.stderr) == (output.splitlines(), b""), (
            text
        )
        return text, str(report)

    return run


SHOP = {
    "main.py": """
        import sys
        from shop.orders import Book

        book = Book()
        print("total", book.fill(int(sys.argv[1])))
    """,
    "shop/__init__.py": "",
    "shop/orders.py": '''
        """Orders."""
        from shop.people import Buyer


        class Book:
            """All the orders."""

            def __init__(self):
                self.orders = []  # the oldest first

            def fill(self, count):
                buyer = Buyer()
                for n in range(count):
                    buyer.last = Order(buyer, n / 2)
                    self.orders.append(buyer.last)
                return sum(order.price for order in self.orders)


        class Order(object):
            __slots__ = ("buyer", "price")

            def __init__(self, buyer, price):
                self.buyer, self.price = buyer, price
    ''',
    "shop/people.py": "class Buyer:\n  def __init__(self):\n    self.last = None",
}


@pytest.mark.compiled
@pytest.mark.parametrize("command", [("git", "apply"), ("patch", "-s", "-p1")], ids=" ".join)
def test_a_program_of_several_modules(command, tmp_path):
    write(tmp_path, SHOP)
    advised = python("-m", "packed", "advise", "--diff", "main.py", 30_000, folder=tmp_path)
    assert advised.returncode == 0, advised.stderr
    assert advised.stdout.startswith(b"--- a/shop/orders.py")
    assert advised.stderr.startswith(b"total 224992500.0") and b"Hot fields" in advised.stderr
    apply(advised.stdout, tmp_path, command)
    assert (tmp_path / "shop/orders.py").read_text() == textwrap.dedent('''
        """Orders."""
        from shop.people import Buyer

        import packed
        from packed import PackedObject, Ref, Strict


        class Book(PackedObject, eq=False):
            """All the orders."""

            orders: list["Order"]

            def __init__(self):
                self.orders = []  # the oldest first

            @packed.jit
            def fill(self, count):
                buyer = Buyer()
                for n in range(count):
                    buyer.last = Order(buyer, n / 2)
                    self.orders.append(buyer.last)
                return sum(order.price for order in self.orders)


        class Order(PackedObject, eq=False):
            buyer: Ref["Buyer"]
            price: Strict[float]

            def __init__(self, buyer, price):
                self.buyer, self.price = buyer, price
    ''')
    assert '\n  last: Ref["Order"] | None\n' in (tmp_path / "shop/people.py").read_text()
    after = python("main.py", 4, folder=tmp_path, compiles=command[0] == "git")
    assert after.stdout.strip() == b"total 3.0"


@pytest.mark.parametrize(
    "text",
    [
        WORK.replace("\n", "\r\n").encode(),
        b"\xef\xbb\xbf" + WORK.strip().encode(),
        ("# coding: latin-1\n# caf\xe9\n\x0c" + WORK).encode("latin-1"),
    ],
    ids=["CRLF", "BOM and no last newline", "latin-1"],
)
def test_a_file_keeps_its_encoding_and_line_ends(text, tmp_path):
    pytest.importorskip("llvmlite")
    write(tmp_path, {"my main.py": text})
    advised = python("-m", "packed", "advise", "--diff", "my main.py", folder=tmp_path)
    apply(advised.stdout, tmp_path)
    after = (tmp_path / "my main.py").read_bytes()
    assert after[:3] == text[:3] and after[-9:] == text[-9:]
    assert after.count(b"\r\n") in (0, after.count(b"\n")) and b"count: Strict[int]" in after
    assert python("my main.py", folder=tmp_path).stdout.strip() == b"199990000"


# Each program, and what its patched text must contain.
PACKED = {
    "attributes set after the class body": (
        """
        class Vector:
            UP = None
            def __init__(self, x): self.x = x
        Vector.ZERO, Vector.UP = Vector(0), Vector(0.5)
        Vector.ZERO.name = "zero"
        print(Vector.ZERO.x, Vector.UP.x, Vector.ZERO.name)
        """,
        ["    x: Strict[int | float]\n    name: str\n"],
    ),
    "types that come after the counting has stopped": (
        """
        class Cell:
            def __init__(self, n): self.late, self.wide, self.flag = n, n, n > 0
        cells = [Cell(n) for n in range(1500)]
        cell = cells[0]
        cell.late, cell.wide, cell.flag, cell.extra = 0.5, 2**64, 2, [cells[1]]
        print(cell.late, cell.wide, cell.flag, cells[1].flag, len(cell.extra))
        """,
        [
            "late: Strict[int | float]",
            "wide: object",
            "flag: object",
            'extra: list["Cell"]',
            "bigint=True",
        ],
    ),
    "literals in code that did not run": (
        """
        class Meter:
            def __init__(self): self.level, self.peak = 0.5, 0.5
            def reset(self):
                self.level = 0
                self.peak = None
        print(Meter().level)
        """,
        ["level: Strict[int | float]", "peak: Strict[float | None]"],
    ),
    "defaults on the class": (
        """
        class Base:
            hits = 0  # so far
            LIMIT: int = 3
            def hit(self):
                self.hits += self.LIMIT
                return self.hits
        class Derived(Base):
            hits: float = 0.5
        print(Base().hit(), Derived().hit(), Base().hits)
        """,
        ["hits: Strict[int | float] = 0  # so far", "LIMIT = 3", "    hits = 0.5"],
    ),
    "unusual class statements": (
        """
        from typing import Generic, TypeVar
        T = TypeVar("T")
        class Bag: pass
        class Flat(): "é"; size = 1
        class Empty:
            __slots__ = ()
        class Box(  # (of anything)
            Generic[T],
        ):
        \tpass
        bag, flat, box = Bag(), Flat(), Box()
        bag.a, flat.b, box.item = 1, 2.5, Empty()
        print(bag.a, flat.b, flat.size, type(box.item).__name__)
        """,
        [
            "a: Strict[int]",
            "b: Strict[float]",
            "class Box(PackedObject, Generic[T], eq=False)",
            "class Empty(Pa",
        ],
    ),
    "names of ours that the program uses": (
        """
        packed = 3
        class Ref:
            def __init__(self, to): self.to = to
        print(Ref(Ref(None)).to.to, packed)
        """,
        ["import packed as packed_", "@packed_.jit", 'to: Ref_["Ref"] | None'],
    ),
    "equality, hashing, truth and copies": (
        """
        import copy
        class Same:
            def __init__(self): self.on, self.items = False, []
        class Equal:
            def __init__(self, n): self.n = n
            def __eq__(self, other): return self.n % 2 == other.n % 2
            def __hash__(self): return self.n % 2
            def __len__(self): return self.n
        one = Same()
        copy.copy(one).items.append(1), copy.deepcopy(one).items.append(2)
        print(one == Same(), len({one, Same()}), bool(one), one.items)
        print(len({Equal(1), Equal(3)}), bool(Equal(0)), Equal(0) != Equal(2))
        """,
        ["class Same(PackedObject, eq=False)", "class Equal(PackedObject):"],
    ),
    "dataclasses": (
        """
        from dataclasses import dataclass, field
        @dataclass(frozen=True)
        class Vec:
            x: float
        @dataclass(order=True)
        class Body:
            at: Vec = field(compare=False)
            mass: float = 1  # in kilograms
            near: list = field(default_factory=list, repr=False)
        one, other = Body(Vec(0.5)), Body(Vec(1.5), 2.5)
        one.near.append(other)
        print(one, one < other, one.near[0] is other, one == Body(Vec(9.0), 1, [other]))
        """,
        [
            "at: Vec = field(compare=False)",
            "mass: Strict[int | float] = 1  # in",
            'near: list["Body"]',
        ],
    ),
    "collections": (
        """
        from collections import deque
        class Town:
            def __init__(self):
                self.roads, self.seen, self.queue, self.grid = {}, set(), deque(), [[0.5]]
        town = Town()
        town.roads["a", 1] = town
        town.seen.add(3), town.queue.append(town)
        print(len(town.roads), town.seen, len(town.queue), town.grid)
        """,
        [
            'roads: Ref["dict[tuple[str, int], Town]"]',
            "seen: set[int]",
            'queue: Ref["deque[Town]"]',
            "grid: list[list[float]]",
        ],
    ),
}


@pytest.mark.parametrize(("program", "expected"), PACKED.values(), ids=PACKED)
def test_the_patch_keeps_behaviour(program, expected, patched):
    text, report = patched(textwrap.dedent(program) + WORK)
    assert [each for each in expected if each not in text] == [], f"{report}\n{text}"


def test_a_store_that_the_run_did_not_show_raises_rather_than_converts(patched, tmp_path):
    text, _ = patched(WORK.replace("self.count = 0", "self.count = 0.0"))
    (tmp_path / "other.py").write_text(text + "Tally().count = 1")
    assert b"Strict, so it takes only float" in python("other.py", folder=tmp_path).stderr


ORDINARY = """
import abc
class Counted:
    count = 0
    def __init__(self): self.count = Counted.count + 1
class Shadow:
    def __init__(self): self.size = 3
    def size(self): return 1
class Shared:
    items = []
    def own(self): self.items = [1]
class Lazy:
    def __init__(self): self.n = 0
    def get(self):
        try: return self.cache
        except AttributeError: return "unset"
class Probed:
    def fill(self): self.memo = 1
    def rare(self): return getattr(self, "memo", None)
class Partial:
    @abc.abstractmethod
    def never(self): ...
class Holder: pass
class Early(Holder):
    def __init__(self):
        self.n = 1
        super().__init__()
class Mixed: pass
class Table(Mixed, dict): pass
def tagged(cls): return cls
@tagged
class Tagged: pass
Shared().own(), Probed().fill(), Partial(), Mixed(), Table(), Tagged()
Holder().n = 2
lazy = Lazy()
lazy.cache = sum(lazy.n for _ in range(3100))
print(Counted().count, Shadow().size, Shared().items, Lazy().get(), Early().n)
"""


def test_classes_whose_meaning_would_change_stay_ordinary(patched):
    text, report = patched(ORDINARY + WORK)
    assert text.count("(PackedObject") == 1
    for reason in (
        "count is used both on the class and on its instances",
        "size is both a field and a method",
        "items is both a field and a mutable attribute",
        "its field cache is read before it is set",
        "tests whether memo is set",
        "although never is abstract",
        "sets fields before it calls a base",
        "its subclass Table cannot be packed",
        "it has the decorator tagged",
    ):
        assert reason in report


def test_the_decorator_goes_below_the_harness(patched):
    text, _ = patched(
        textwrap.dedent("""
        import sys, time
        class Job:
            def __init__(self): self.input = 0
            def step(self, n):
                if n < 0: print("never")
                self.input += n
            @staticmethod
            def run(job):
                for n in range(60_000): job.step(n)
                return job.input
        def measure():
            start = time.perf_counter()
            for _ in range(2): answer = Job.run(Job())
            print(answer, time.perf_counter() >= start)
        def main(): measure()
        main()
        """)
    )
    assert text.count("@packed.jit") == 1
    assert "@staticmethod\n    @packed.jit\n    def run(" in text


def test_there_is_no_patch_without_a_function_to_compile(tmp_path):
    write(tmp_path, {"main.py": "class A: pass\na = A()\nfor n in range(9000): a.x = n"})
    advised = python("-m", "packed", "advise", "--diff", "main.py", folder=tmp_path)
    assert (advised.returncode, advised.stdout) == (0, b"")
    assert b"move the main loop into one" in advised.stderr and b"no patch" in advised.stderr


# Each program, its arguments, and its hot function.
WHOLE_PROGRAMS = {
    "examples/plain/barnes_hut.py": ("--bodies 30 --steps 2", "simulate"),
    "examples/plain/predators.py": ("--side 12 --steps 20", "simulate"),
    "examples/plain/job_shop.py": ("--machines 5 --until 150", "simulate"),
    "tests/tools/programs/search_tree.py": ("", "grow"),
    "tests/tools/programs/road_map.py": ("", "main"),
    "tests/tools/programs/board_game.py": ("", "play"),
}


@pytest.mark.compiled
@pytest.mark.parametrize("path", WHOLE_PROGRAMS)
def test_patched_it_compiles_and_prints_the_same(path, patched):
    arguments, hot = WHOLE_PROGRAMS[path]
    text, report = patched((ROOT / path).read_text(), arguments.split(), compiles=True)
    assert f"@packed.jit\ndef {hot}(" in text, report
    assert "(PackedObject" in text


TIMED = """
import fractions, os, sys
def work(count):
    total = 1
    for n in range(count):
        total = (total * 31 + n) % 1_000_003
        if n == 7:
            total += int(fractions.Fraction(n)) + n * 2**62 * 8 // 2**60
    return total
print("process", os.getpid())
print(work(2_000_000), {extra})
"""


def timed(extra, folder):
    write(folder, {"main.py": TIMED.format(extra=extra)})
    command = [sys.executable, "-m", "packed", "advise", "--diff", "--time", "main.py"]
    environment = os.environ | {"PACKED_DISABLE_JIT": "0"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)


@pytest.mark.compiled
def test_time_compares_the_outputs_and_lists_the_slow_lines(tmp_path):
    report = timed("", tmp_path).stderr.decode()
    assert report.index("Decorate work") < report.index("Running the program")
    assert "An integer grew past 64 bits" in report
    assert "The output is the same, but for lines that always vary." in report
    assert "s of compiling" in report and "main.py, line 11: total += int(" in report
    assert (tmp_path / "main.py").read_text() == TIMED.format(extra="")


@pytest.mark.compiled
def test_time_withholds_a_patch_that_changes_the_output(tmp_path):
    advised = timed("type(work).__name__", tmp_path)
    assert (advised.returncode, advised.stdout) == (1, b"")
    assert b"Line 2 of the output was" in advised.stderr


def test_a_run_that_is_too_short_to_judge_is_called_so(tmp_path):
    write(tmp_path, {"main.py": "def work(): return 1\nwork()"})
    advised = python("-m", "packed", "advise", "--diff", "main.py", folder=tmp_path)
    assert (advised.returncode, advised.stdout) == (0, b"")
    assert b"the run was too short" in advised.stderr
