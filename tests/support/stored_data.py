"""Stores data of every kind under one version of the library, and checks it under another.

`python stored_data.py write FOLDER` prints a line when it has written everything, and keeps its
shared memory until its input ends. `python stored_data.py check FOLDER` exits with what differed.
Both import `interop_samples` from the tests of the version that writes.
"""

import dataclasses
import enum
import json
import pickle
import sys
import traceback
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Final, Generic, TypeVar

import cloudpickle

import interop_samples
import packed
from interop_samples import SAMPLES, WITH_POINTERS, sample
from packed import Array, Inline, PackedObject, Pile, Ref, f32, i32, u8

FAMILIES = {"Array": Array, "Pile": Pile}
PROTOCOLS = [0, 2, 4, 5]  # 1 and 3 add no way of storing an object
T = TypeVar("T")


def contents(value):
    """Every value and type inside, as text that owes nothing to the library's == or repr."""
    if isinstance(value, Array | Pile):
        return [type(value).__name__, *map(contents, value)]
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


def with_buffers(value):
    buffers = []
    data = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.dumps((data, [bytes(buffer) for buffer in buffers]))


def by_value(value):
    cloudpickle.register_pickle_by_value(interop_samples)
    try:
        return cloudpickle.dumps(value)
    finally:
        cloudpickle.unregister_pickle_by_value(interop_samples)


def stored_forms(container, has_bytes, segments):
    """For each way of storing: its name in READERS, the bytes or their writer, and the value."""
    parts = [container, container[::-2], container[0], type(container)()]
    for protocol in PROTOCOLS:
        yield "pickle", pickle.dumps(parts, protocol), parts
    yield "buffers", with_buffers(parts), parts
    yield "pickle", by_value(parts), parts
    yield "saved", lambda path: packed.save(path, container), container
    if not has_bytes:
        return
    if isinstance(container, Pile):
        yield "saved and mapped", lambda path: packed.save(path, container), container
    else:
        yield "mapped", bytes(container), container
    shared = segments.enter_context(type(container).shared(container))
    yield "shared", shared.name.encode(), container
    yield "pickle", pickle.dumps([shared, shared[1:]]), [container, container[1:]]


def load_with_buffers(path, cls):
    data, buffers = pickle.loads(path.read_bytes())
    return pickle.loads(data, buffers=buffers)


READERS = {
    "pickle": lambda path, cls: pickle.loads(path.read_bytes()),
    "buffers": load_with_buffers,
    "saved": packed.load,
    "saved and mapped": partial(packed.load, mmap=True),
    "mapped": lambda path, cls: cls.map_file(path),
    "shared": lambda path, cls: cls.attach(path.read_text()),
    "program": lambda path, cls: pickle.loads(path.read_bytes())(),
}


def write(folder):
    index = []

    def keep(family, name, form, data, value):
        path = folder / str(len(index))
        data(path) if callable(data) else path.write_bytes(data)
        index.append([family, name, form, contents(value)])

    with ExitStack() as segments:
        for family, kind in FAMILIES.items():
            for name in SAMPLES:
                for form in stored_forms(sample(kind, name), name not in WITH_POINTERS, segments):
                    keep(family, name, *form)
        run = program()
        keep(None, "classes and compiled functions", "program", cloudpickle.dumps(run), run())
        (folder / "index.json").write_text(json.dumps(index))
        print(packed.__file__, flush=True)
        sys.stdin.read()


def check(folder):
    faults = []
    index = json.loads((folder / "index.json").read_text())
    for number, (family, name, form, expected) in enumerate(index):
        try:
            cls = family and FAMILIES[family][SAMPLES[name][0]]
            found = contents(READERS[form](folder / str(number), cls))
        except Exception:
            found = traceback.format_exc()
        if found != expected:
            faults.append(f"{family}, {name}, {form}: stored {expected}\nand found {found}")
    print(packed.__file__, *sorted({form for _, _, form, _ in index}), sep="\n")
    sys.exit("\n\n".join([*faults[:5], f"{len(faults)} of {len(index)} differ"]) if faults else 0)


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
