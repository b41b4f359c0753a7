"""Programs that could write where they must not, or use what was freed, each in a new process."""

import pytest

from tests.jit.agreement import same_output

pytest.importorskip("llvmlite")

pytestmark = pytest.mark.compiled


@pytest.mark.parametrize(
    "statement",
    ["counts[hit.bin] += 1", "counts.flat[hit.bin] += 1", "counts[0] = counts.flat[-hit.bin]"],
)
def test_an_index_outside_a_numpy_array_raises(run_forked, statement):
    program = f"""
        import numpy

        class Hit(packed.PackedObject):
            bin: packed.i32

        @jit
        def tally(hits, counts):
            for hit in hits:
                {statement}

        memory = numpy.zeros(12, "i8")
        try:
            tally(packed.Pile[Hit]([Hit(1), Hit(6)]), memory[4:8])
        except IndexError:
            print(memory[:4].any(), memory[8:].any())
    """
    assert same_output(run_forked, program) == "False False"


def test_a_reference_stored_after_reading_an_array_field_is_counted(run_forked):
    program = """
        class Node(packed.PackedObject, eq=False):
            keys: packed.Array[int]
            children: list["Node"]
            up: packed.Ref["Node"] | None = None

            def link(self):
                total = self.keys[0]
                self.up = self
                for child in self.children:
                    total += child.keys[0]
                return total

        @jit
        def link_first(root):
            return root.children[0].link()

        def gained_references():
            node = Node([1], [Node([2], [])])
            root, spare = Node([0], [node]), [node] * 8
            before = sys.getrefcount(node)
            return link_first(root), sys.getrefcount(node) - before

        gained_references()
        print(*gained_references())
    """
    assert same_output(run_forked, program) == "3 1"


JOBS = """
    class Job(packed.PackedObject, eq=False):
        cost: float
        label: str = ""

    def new_jobs():
        return [Job(n + 0.5, str(n) * 9) for n in range(20)]

    jobs = new_jobs()
"""


def test_formatting_while_another_thread_refills_the_list(run_forked):
    program = f"""{JOBS}
    import threading

    @jit
    def label(jobs):
        for job in jobs:
            job.label = f"{{job.cost:.2f}}"

    def refill():
        for _ in range(300):
            jobs[:] = new_jobs()

    label(jobs)
    sys.setswitchinterval(1e-6)
    (thread := threading.Thread(target=refill)).start()
    while thread.is_alive():
        label(jobs)
    label(jobs)
    print(jobs[3].label)
    """
    assert same_output(run_forked, program) == "3.50"


def test_printing_to_a_stream_that_clears_the_list(run_forked):
    program = f"""{JOBS}
    import contextlib, io

    class Clearing(io.StringIO):
        def write(self, text):
            jobs.clear()
            return super().write(text)

    @jit
    def total(jobs):
        cost = 0.0
        for job in jobs:
            print(job.cost, end=" ")
            cost += job.cost
        return cost

    with contextlib.redirect_stdout(Clearing()):
        cost = total(jobs)
    print(cost)
    """
    assert same_output(run_forked, program) == "0.5"


def test_inserting_lists_by_a_slice(run_forked):
    program = """
        @jit
        def rows_after_insertion():
            rows = [[i] for i in range(4)]
            rows[0:0] = [[7]]
            return rows

        print([rows_after_insertion() for _ in range(100)][-1])
    """
    assert same_output(run_forked, program) == "[[7], [0], [1], [2], [3]]"


def test_a_slice_with_the_largest_step(run_forked):
    program = """
        @jit
        def sparse(step):
            a = [n for n in range(10)]
            return a[1::step]

        print(sparse(sys.maxsize))
    """
    assert same_output(run_forked, program) == "[1]"


def test_repeating_text_past_all_memory(run_forked):
    program = r"""
        @jit
        def repeated(count):
            return len("\U0001f600" * count)

        try:
            print(repeated(2**62))
        except (MemoryError, OverflowError):
            print("too long")
    """
    assert same_output(run_forked, program) == "too long"


REPLACING = """
import threading
from packed import Array, PackedObject, Ref

class Node(PackedObject):
    numbers: list[float]
    next: Ref["Node"] | None = None

@jit
def read(nodes, rows, table):
    total = 0.0
    for _ in range(2000):
        for node in nodes:
            total += node.numbers[0] + node.next.numbers[-1]
        first, second = nodes[0], table["pair"]
        total += first.numbers[0] + rows[0].next.numbers[0] + second[0][0]
    return total

def fresh():
    return Node([float("1")], Node([float("1")]))

def replace():
    while not is_done.is_set():
        nodes[0], nodes[1].next, nodes[1].numbers = fresh(), fresh(), fresh().numbers
        nodes[1].numbers[0], rows[0].next, table["pair"] = float("1"), fresh(), (fresh().numbers,)

nodes, rows, table = [fresh(), fresh()], Array[Node]([fresh()]), {"pair": ([1.0],)}
is_done, thread = threading.Event(), threading.Thread(target=replace)
read(nodes, rows, table)
thread.start()
totals = {read(nodes, rows, table) for _ in range(20)}
is_done.set()
thread.join()
print(totals)
"""


def test_what_a_call_has_read_outlives_its_replacement_by_another_thread(run_forked):
    assert same_output(run_forked, REPLACING) == "{14000.0}"
