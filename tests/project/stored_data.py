"""Stores data of every kind under one version of the library, and checks it under another.

`python stored_data.py write FOLDER FORMAT` prints a line when it has written everything, and keeps
its shared memory until its input ends. With `check` for `write`, it exits with what differed. Both
import their samples from the tests of the version that writes, whose newest format is FORMAT.
"""

import dataclasses
import enum
import importlib
import json
import pickle
import sys
import traceback
from collections.abc import Mapping, Set
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Final, Generic, Literal, TypeVar

import cloudpickle

import interop_samples
import packed
from packed import Array, Inline, PackedObject, Pile, Ref, f32, i32, u8

PROTOCOLS = [0, 2, 4, 5]  # 1 and 3 add no way of storing an object
T = TypeVar("T")


def contents(value):
    """Every value and type inside, as text that owes nothing to the library's == or repr."""
    if isinstance(value, Array | Pile):
        return [type(value).__name__, *map(contents, value)]
    if isinstance(value, Mapping | Set):
        items = value.items() if isinstance(value, Mapping) else value
        return [type(value).__name__, *map(contents, items)]
    if isinstance(value, list | tuple):
        return [contents(item) for item in value]
    if isinstance(value, packed.Lock):
        return f"locked: {value.locked()}"
    if isinstance(value, PackedObject) or dataclasses.is_dataclass(value):
        cls = value.__class__
        return [cls.__name__, {name: contents(getattr(value, name)) for name in cls.__match_args__}]
    return repr(value)


def program():
    """A function that needs classes and compiled code which no module holds."""

    class Mode(enum.IntFlag):
        READ = 1
        WRITE = 2

    class Vec(PackedObject, frozen=True):
        x: f32
        y: f32 = 2.0

        def __add__(self, other):
            return Vec(self.x + other.x, self.y + other.y)

    class Base(PackedObject, layout="c", pack=2, byteorder="big"):
        serial: Final[i32]
        mode: Annotated[Mode, u8] = Mode.WRITE

        def weight(self):
            return self.serial * 10

    class Body(Base):
        at: Vec = packed.ZERO
        trail: Annotated[Array[Vec], Inline(1)] = ()
        notes: list[str] = dataclasses.field(default_factory=list)
        parent: Ref["Body"] | None = None

        def __post_init__(self):
            self.notes.append("made")

        def weight(self):
            return super().weight() + len(self.trail)

        @property
        def height(self):
            return self.at.y

    class Counted(PackedObject, Generic[T]):
        count: u8
        item: T

        def __init__(self, item):
            self.count, self.item = len(item), item

    @dataclasses.dataclass(frozen=True)
    class Spot:
        row: i32
        name: str = "here"

    class Fleet(Pile[Body]):
        def first(self):
            return self[0].serial

    def lifted(body):
        return body.at + Vec(0.0, 1.0)

    @packed.jit(checked=True)
    def lift(bodies, step):
        total = 0.0
        for body in bodies:
            body.at = lifted(body)
            total += body.height + body.weight() + step
        return total

    @packed.jit(checked=True)
    def recount(counted, count):
        counted.count = count

    root = Body(1, at=Vec(1.0), trail=[Vec(3.0), Vec(4.0)])
    root.parent = root
    fleet, counted, spots = Fleet([root, Body(2)]), Counted("abc"), Array[Spot]([Spot(5)])
    fleet.flag = "blue"

    def run():
        try:
            recount(counted, 256)
        except OverflowError:
            recount(counted, 255)
        fleet.emplace(3, Mode.READ)
        return [
            [lift(fleet, 1), fleet.first(), fleet.flag, fleet[0].parent is root.parent is root],
            [[body.serial, body.mode, body.at, body.trail, body.notes] for body in fleet],
            [counted, Counted("ab"), spots, {Vec(1.0): "found"}[Vec(1.0, 2.0)]],
            [bytes(Base(7)), packed.sizeof(Body), packed.offsetof(Body, "at.y")],
        ]

    return run


def format_2_program():
    """As `program`, with what classes and compiled functions gained in format 2."""

    class Named:
        def title(self):
            return self.name.upper()

    class Entry(Named, PackedObject, frozen=True, order=True, kw_only=True):
        day: Annotated[date, packed.Unit("D")]
        name: packed.text = "nobody"
        side: Annotated[Literal["sell", "buy"], u8] = "buy"
        note: i32 = dataclasses.field(default=0, compare=False, repr=False)

    class Node(PackedObject, eq=False):
        children: list["Node"]
        seen: packed.HashMap[i32, u8]
        at: Annotated[datetime, packed.Unit("us", tz="UTC")] | None = None

        def __init__(self, *children):
            self.children = list(children)

        def size(self):
            return 1 + sum(child.size() for child in self.children)

    class Leaf(Node):
        weight: i32 = 5

        def __init__(self):
            super().__init__()
            self.at = datetime(2024, 2, 29, tzinfo=UTC)

        def size(self):
            return self.weight

    @packed.jit(exact=True)
    def size(node):
        return node.size()

    @packed.jit(float32=True, inline="always")
    def tenth(x):
        return x * 0.1

    row = packed.record_class("Row", {"mass": f32, "name": packed.text})
    root, entries = Node(Leaf(), Node()), Pile[Entry]([Entry(day=date(2024, 1, 2), side="sell")])
    root.seen[4] = 2

    def run():
        entries.append(Entry(day=date(2024, 1, 1), name="first", note=3))
        return [
            [size(root), root.seen, root.children[0].at, Leaf().at, tenth(2.5)],
            [entries, entries[1] < entries[0], entries[1].title(), repr(entries.load(0).side)],
            [{entries.load(1): "found"}[Entry(day=date(2024, 1, 1), name="first")], row(1.5, "a")],
        ]

    return run


def samples(version):
    """By name: a container's class, its rows, and whether those are plain bytes."""
    found = {
        f"{family.__name__}, {name}": (
            family[kind],
            rows,
            name not in interop_samples.WITH_POINTERS,
        )
        for family in (Array, Pile)
        for name, (kind, rows) in interop_samples.SAMPLES.items()
    }
    if version < 2:
        return found
    logical = importlib.import_module("logical_samples")
    records = logical.everything()
    kinds = {
        **{name: (each.annotation, each.values) for name, each in logical.SAMPLES.items()},
        "trades": (logical.Trade, records["trades"]),
        "stamps": (logical.Stamp, records["stamps"]),
    }
    for family in (Array, Pile):
        for name, (kind, rows) in kinds.items():
            has_bytes = name not in ("text", "wide text", "bytes", "trades")
            found[f"{family.__name__}, logical {name}"] = (family[kind], rows, has_bytes)
    point, texts = interop_samples.Point, logical.SAMPLES["text"].values
    found["map"] = (packed.HashMap[i32, point], {7: point(1, 2), -1: point(3, 4)}, False)
    found["map of text"] = (packed.HashMap[packed.text, f32], dict.fromkeys(texts, 0.5), False)
    found["set"] = (packed.HashSet[logical.Day], logical.SAMPLES["date"].values, False)
    return found


def with_buffers(value):
    buffers = []
    data = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.dumps((data, [bytes(buffer) for buffer in buffers]))


@contextmanager
def pickled_by_value(*modules):
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def by_value(value):
    names = {"interop_samples", "logical_samples"} & sys.modules.keys()
    with pickled_by_value(*map(sys.modules.get, names)):
        return cloudpickle.dumps(value)


def saved(container, folder, suffix):
    packed.save(folder / f"latest{suffix}", container)
    return (folder / f"latest{suffix}").read_bytes()


def logged(container, folder):
    (folder / "latest").unlink(missing_ok=True)
    with type(container).map_file(folder / "latest", "a") as log:
        log.extend(container)
    return (folder / "latest").read_bytes()


def stored_forms(container, has_bytes, version, folder, segments):
    """For each way of storing: its name in READERS, the bytes, and the value that they hold."""
    parts = [container, type(container)()]
    if isinstance(container, Array | Pile):
        parts += [container[::-2], container[0]]
    for protocol in PROTOCOLS:
        yield "pickle", pickle.dumps(parts, protocol), parts
    yield "buffers", with_buffers(parts), parts
    yield "pickle", by_value(parts), parts
    file = saved(container, folder, ".arrow")
    yield "saved", file, container
    if version >= 2:
        yield "without a class", file, packed.load(folder / "latest.arrow")
        with suppress(TypeError, NotImplementedError):  # Parquet lacks some of Arrow's types
            yield "parquet", saved(container, folder, ".parquet"), container
    if not has_bytes:
        return
    if isinstance(container, Pile):
        yield "saved and mapped", file, container
    else:
        yield "mapped", bytes(container), container
        if version >= 2:
            yield "log", logged(container, folder), [*container, container[0]]
    shared = segments.enter_context(type(container).shared(container))
    yield "shared", shared.name.encode(), container
    yield "pickle", pickle.dumps([shared, shared[1:]]), [container, container[1:]]


def load_with_buffers(path, cls):
    data, buffers = pickle.loads(path.read_bytes())
    return pickle.loads(data, buffers=buffers)


def continue_log(path, cls):
    with cls.map_file(path, "a") as log:
        log.append(log.load(0))
    return list(cls.map_file(path))


READERS = {
    "pickle": lambda path, cls: pickle.loads(path.read_bytes()),
    "buffers": load_with_buffers,
    "saved": packed.load,
    "parquet": packed.load,
    "without a class": lambda path, cls: packed.load(path),
    "saved and mapped": partial(packed.load, mmap=True),
    "mapped": lambda path, cls: cls.map_file(path),
    "log": continue_log,
    "shared": lambda path, cls: cls.attach(path.read_text()),
    "program": lambda path, cls: pickle.loads(path.read_bytes())(),
}


def write(folder, version):
    index = []

    def keep(name, form, data, value):
        (folder / str(len(index))).write_bytes(data)
        index.append([name, form, contents(value)])

    with ExitStack() as segments:
        for name, (cls, rows, has_bytes) in samples(version).items():
            for form in stored_forms(cls(rows), has_bytes, version, folder, segments):
                keep(name, *form)
        for make in (program, format_2_program)[:version]:
            run = make()
            keep(make.__name__, "program", cloudpickle.dumps(run), run())
        (folder / "index.json").write_text(json.dumps(index))
        print(packed.__file__, flush=True)
        sys.stdin.read()


def check(folder, version):
    faults, classes = [], {name: cls for name, (cls, _, _) in samples(version).items()}
    index = json.loads((folder / "index.json").read_text())
    for number, (name, form, expected) in enumerate(index):
        try:
            found = contents(READERS[form](folder / str(number), classes.get(name)))
        except Exception:
            found = traceback.format_exc()
        if found != expected:
            faults.append(f"{name}, {form}: stored {expected}\nand found {found}")
    print(packed.__file__, *sorted({form for _, form, _ in index}), sep="\n")
    sys.exit("\n\n".join([*faults[:5], f"{len(faults)} of {len(index)} differ"]) if faults else 0)


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]), int(sys.argv[3]))
