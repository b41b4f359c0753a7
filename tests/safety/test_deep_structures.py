"""Long chains, cycles and the deepest nesting allowed: collected or refused, never a crash."""

import copy
import gc
import pickle
import weakref

import pytest

import packed
from packed import Array, LayoutError, PackedObject, Pile, i32
from platforms import IS_MUSL
from tests.safety.intricate import Item, Ordinary, Ring, item

CHAINS = """
    import copy, dataclasses, gc, pickle, sys
    import packed
    from packed import Array, PackedObject, Pile, i32

    class Point(PackedObject):
        x: i32
    class Link(PackedObject):
        next: object
        point: Point
    class Frozen(PackedObject, frozen=True):
        next: object
    class Holder(PackedObject):
        links: Array[Link]
    @dataclasses.dataclass
    class Plain:
        next: object

    wrappers = [
        lambda tail: Link(tail),
        lambda tail: Link(tail).point,
        lambda tail: Link([tail, Point(), Link().point]),
        lambda tail: Frozen(tail),
        lambda tail: Holder([(tail, Point())]).links,
        lambda tail: Array[Link]([(tail, Point())]),
        lambda tail: Pile[Link]([(tail, Point())])[0],
        lambda tail: iter(Pile[Link]([(tail, Point())])[:]),
        lambda tail: Pile[Plain]([Plain(tail)])[0],
    ]

    def chain(wrap, length):
        head = None
        for _ in range(length):
            head = wrap(head)
        return head
"""


def test_long_chains_are_freed(run_forked):
    result = run_forked(
        CHAINS
        + """
    gc.disable()
    for wrap in wrappers:
        chain(wrap, 60_000)
    head = bytearray(4)
    for _ in range(30_000):
        head = packed.view(Point, head)
    del head
    print("freed")
    """
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "freed\n", "")


def test_records_that_die_deep_in_a_chain_damage_nothing(run_forked):
    result = run_forked(
        CHAINS
        + """
    import threading

    def drop():
        points = Array[Point].zeros(1)
        chain(lambda tail: (Point(), points[0], tail), 60_000)
        print("freed")

    if sys.version_info >= (3, 14):  # it puts off freeing as the stack runs low
        threading.stack_size(512 * 1024)
    threading.Thread(target=drop).start()
    """,
        PYTHONMALLOC="debug",
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "freed\n", "")


def test_long_chains_overflow_no_stack(run_forked):
    result = run_forked(
        CHAINS
        + """
    for wrap in (wrappers[0], wrappers[3], wrappers[5]):
        first, second = chain(wrap, 60_000), chain(wrap, 60_000)
        for walk in (repr, copy.deepcopy, pickle.dumps, hash, lambda each: each == second):
            try:
                walk(first)
            except (RecursionError, TypeError):
                pass
    print("survived")
    """
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "survived\n", "")


def test_endless_recursion_through_deep_nesting_overflows_no_stack(run_forked):
    result = run_forked(
        CHAINS
        + """
    class Core(PackedObject):
        again: object = dataclasses.field(default_factory=lambda: outermost())

    outermost, rows = Core, dataclasses.field(default_factory=lambda: [()])
    for _ in range(30):
        body = {"__annotations__": {"inner": Array[outermost]}, "inner": rows}
        outermost = type(PackedObject)("Level", (PackedObject,), body)
    try:
        outermost()
    except RecursionError:
        print("survived")
    """
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "survived\n", "")


@pytest.mark.skipif(IS_MUSL, reason="musl does not tell where a stack ends")
def test_a_small_stack_ends_a_walk_before_the_interpreter_would(run_forked):
    result = run_forked(
        CHAINS
        + """
    import threading

    def walk():
        for each in (hash, lambda each: each == second):
            try:
                each(first)
            except RecursionError:
                print("stopped")
        print(chain(Frozen, 20) == chain(Frozen, 20))

    first, second = chain(Frozen, 60_000), chain(Frozen, 60_000)
    sys.setrecursionlimit(1_000_000)
    for size in (4 << 20, 256 << 10):
        threading.stack_size(size)
        thread = threading.Thread(target=walk)
        thread.start()
        thread.join()
    """
    )
    assert (result.stdout.split(), result.stderr) == (["stopped", "stopped", "True"] * 2, "")


DEEP_CHAINS = {
    "free": """
    outermost = levels(lambda cls: Array[cls], 31)[-1]

    def wrap(tail):
        head = view = make(outermost)
        for _ in range(31):
            view = view.inner.emplace()
        view.inner = tail
        return head

    for make in (packed.zero, lambda cls: Array[cls].zeros(1)[0]):
        chain(wrap, 11_000)
    print("survived")
    """,
    "compare and hash": """
    classes = levels(lambda cls: cls, 62, frozen=True)

    def wrap(tail):
        for cls in classes:
            tail = cls(tail)
        return tail

    first, second = chain(wrap, 4000), chain(wrap, 4000)
    try:
        first == second
    except RecursionError:
        try:
            hash(first)
        except RecursionError:
            print("survived")
    """,
    "load": """
    innermost = cls = dataclasses.make_dataclass("Core", [("inner", int)], frozen=True)
    for _ in range(60):
        cls = dataclasses.make_dataclass("Level", [("inner", cls)], frozen=True)
    rows = Array[cls].zeros(1)
    innermost.inner = property(None, lambda self, value: rows.load(0))
    try:
        rows.load(0)
    except RecursionError:
        print("survived")
    """,
}


@pytest.mark.parametrize("program", DEEP_CHAINS.values(), ids=DEEP_CHAINS)
def test_chains_of_deeply_nested_records_overflow_no_stack(program, run_forked):
    levels = """
    def levels(wrap, count, **options):
        classes = []
        for _ in range(count + 1):
            body = {"__annotations__": {"inner": wrap(classes[-1]) if classes else object}}
            classes.append(type(PackedObject)("Level", (PackedObject,), body, **options))
        return classes
    """
    result = run_forked(CHAINS + levels + program)
    assert (result.returncode, result.stdout, result.stderr) == (0, "survived\n", "")


class Witness:
    pass


OWNERS = {
    "record": lambda: item(2),
    "array": lambda: Array[Item]([item(2)])[0],
    "pile": lambda: Pile[Item]([item(2)])[0],
}
BACK_REFERENCES = {
    "itself": lambda record: record,
    "nested view": lambda record: record.origin,
    "variant member": lambda record: record.shape.corner,
    "fixed array": lambda record: record.pair,
    "list element": lambda record: record.rings[2].points[3],
    "slice": lambda record: record.rings[1].points[1:],
    "iterator": lambda record: iter(record.rings),
    "cursor": lambda record: record.rings.cursor(),
    "method": lambda record: record.copy_from,
}


@pytest.mark.parametrize("make", OWNERS.values(), ids=OWNERS)
def test_cycles_are_collected(make):
    witnesses = {}
    for name, reach in BACK_REFERENCES.items():
        record = make()
        record.note = Witness()
        witnesses[name] = weakref.ref(record.note)
        record.rings[2].note = reach(record)
    del record
    gc.collect()
    assert [name for name, witness in witnesses.items() if witness()] == []


@pytest.mark.parametrize("family", [Array, Pile])
def test_cycles_through_a_subclass_or_an_ordinary_class_are_collected(family):
    class Numbers(family[packed.i32]):
        pass

    numbers, ordinary = Numbers([1, 2]), family[Ordinary]([Ordinary(1, None)])
    numbers.part, ordinary[0].note = numbers[1:], ordinary[0]
    references = [weakref.ref(numbers), weakref.ref(ordinary)]
    del numbers, ordinary
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_finalizer_in_a_cycle_sees_whole_records_and_may_keep_them():
    kept = []

    class Keeper:
        def __del__(self):
            kept.append(self.view)

    a = Pile[Item]([item(2, Keeper())])
    a[0].note.view = a[0].rings[2]
    del a
    gc.collect()
    assert [point.y for point in kept[0].points] == [0, 1, 2, 3]
    assert isinstance(kept[0].note, Keeper)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_cycles_survive_copying(duplicate):
    ring = Ring(1)
    ring.note = ring
    twin = duplicate(ring)
    assert twin.note is twin is not ring
    for family in (Array, Pile):
        rings = family[Ring].zeros(1)
        rings[0].note = rings
        twins = duplicate(rings)
        assert twins[0].note is twins is not rings


def test_cycles_can_be_shown():
    ring, rings = Ring(1), Pile[Ring].zeros(1)
    ring.note, rings[0].note = ring, rings
    assert "..." in repr(ring) and "..." in repr(rings)
    rings[0].note = rings[0]
    assert "..." in repr(rings[0])


def nest(annotation, names=("inner",)):
    return type(PackedObject)(
        "Level", (PackedObject,), {"__annotations__": dict.fromkeys(names, annotation)}
    )


@pytest.mark.parametrize(
    ("wrap", "value", "step", "deepest"),
    [
        (lambda cls: cls, lambda inner: inner, lambda view: view.inner, 64),
        (lambda cls: Array[cls], lambda inner: [inner], lambda view: view.inner[0], 32),
        (lambda cls: cls | None, lambda inner: inner, lambda view: view.inner, 32),
    ],
    ids=["records", "lists", "variants"],
)
def test_the_deepest_nesting_works_and_one_more_is_refused(wrap, value, step, deepest):
    cls = nest(i32)
    record = cls(7)
    for _ in range(deepest - 1):
        cls = nest(wrap(cls))
        record = cls(value(record))
    with pytest.raises(LayoutError, match="64 levels"):
        nest(wrap(cls))
    pile = Pile[cls]([record, record])
    view = pile[1]
    for _ in range(deepest - 1):
        view = step(view)
    view.inner += 1
    assert pile[0] == record != pile[1] and copy.deepcopy(pile) == pile
    pile.store(1, cls())
    if deepest == 64:
        assert view.inner == 0
    else:
        with pytest.raises(packed.StaleViewError):
            view.inner  # noqa: B018


@pytest.mark.parametrize("innermost", [{}, {"x": i32}], ids=["empty", "number"])
@pytest.mark.parametrize("wrap", [lambda cls: cls, lambda cls: cls | None])
def test_doubling_declarations_are_refused_early(innermost, wrap):
    cls = type(PackedObject)("Core", (PackedObject,), {"__annotations__": innermost})
    with pytest.raises(LayoutError, match="65,536"):
        for _ in range(20):
            cls = nest(wrap(cls), ("left", "right"))
