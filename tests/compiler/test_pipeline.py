"""What is compiled, how often, and how long the machine code lives."""

import gc
import weakref

import pytest

import packed
from packed import PackedObject

pytestmark = pytest.mark.compiled
pytest.importorskip("llvmlite")


@pytest.fixture
def libraries(monkeypatch):
    """A weak reference to each piece of machine code that is linked."""
    from packed._compiler.llvm import machine_code

    made, link = [], machine_code._link

    def noting(*arguments):
        library = link(*arguments)
        made.append(weakref.ref(library))
        return library

    monkeypatch.setattr(machine_code, "_link", noting)
    return made


def alive(references):
    while gc.collect():
        pass
    return [each() is not None for each in references]


def test_machine_code_is_freed_with_its_function(libraries):
    double = packed.jit(lambda x: x * 2)
    assert (double(1), double(1.5)) == (2, 3.0)
    assert alive(libraries) == [True, True]
    del double
    assert alive(libraries) == [False, False]


def test_so_it_is_when_the_function_and_a_class_refer_to_each_other(libraries):
    def make():
        class Counter(PackedObject):
            count: int

            @packed.jit
            def down(self):
                return Counter(self.count - 1).down() if self.count else "done"

        assert Counter(2).down() == "done"
        return weakref.ref(Counter)

    assert alive([make(), *libraries]) == [False, False]


def test_machine_code_that_is_out_of_date_is_freed(libraries):
    step = abs
    apply = packed.jit(lambda x: step(x))
    assert apply(-1) == 1
    step = float
    assert apply(-1) == -1.0
    assert alive(libraries) == [False, True]


def test_a_record_that_is_rebound_each_frame_costs_one_compilation(libraries):
    class Camera(PackedObject):
        x: float

    namespace = {}
    exec("def offset(x): return x - CAMERA.x", namespace)
    offset, cameras = packed.jit(namespace["offset"]), [Camera(n) for n in range(20)]
    for namespace["CAMERA"] in cameras:
        assert offset(0.5) == 0.5 - namespace["CAMERA"].x
    assert len(libraries) <= 2


def test_a_counter_on_a_class_costs_one_compilation(libraries):
    class Edge(PackedObject):
        count = 0

    @packed.jit
    def make():
        Edge.count += 1
        return Edge().count

    assert [make() for _ in range(20)] == list(range(1, 21))
    assert len(libraries) <= 2


def test_a_function_past_the_stated_size_is_refused():
    namespace = {}
    exec("def huge(x):\n" + " x = x * x + x * x + x\n" * 45_000 + " return x", namespace)
    huge = namespace["huge"]
    size = len(huge.__code__.co_code)
    with pytest.raises(packed.CompileError, match=f"huge .* has {size:,} bytes.* is 1,000,000"):
        packed.jit(huge)(0)
    assert "huge is interpreted" in str(packed.explain(huge, 0))
    assert packed.jit(lambda x: huge(x) + 1)(0) == 1
