"""A traceback has the frames that it would have in Python, and no others."""

import traceback

import pytest

import packed
from packed import Array, PackedObject, u8

pytestmark = pytest.mark.compiled
pytest.importorskip("llvmlite")


class Tank(PackedObject):
    level: u8

    def share(self, count):
        return self.level // count

    def fill(self, amount):
        self.level += amount


def frames_of(function, *arguments):
    with pytest.raises(Exception) as caught:
        function(*arguments)
    frames = traceback.extract_tb(caught.tb)[1:]
    return caught.type, [(each.name, each.filename, each.lineno) for each in frames]


def names_in_traceback(function, *arguments):
    expected = frames_of(function, *arguments)
    assert frames_of(packed.jit(function), *arguments) == expected
    return [name for name, _, _ in expected[1]]


def test_a_frame_knows_where_its_function_starts_as_a_notebook_needs():
    names = {}
    exec("\n\ndef far(n):" + "\n" * 5000 + " return 1 // n", names)
    with pytest.raises(ZeroDivisionError) as caught:
        packed.jit(names["far"])(0)
    last = caught.tb.tb_next
    assert (last.tb_frame.f_code.co_firstlineno, last.tb_lineno) == (3, 5003)
    assert last.tb_frame.f_lineno == 5003


def test_a_name_error_has_the_name():
    with pytest.raises(NameError) as caught:
        packed.jit(lambda: lenn)()  # noqa: F821
    assert caught.value.name == "lenn"


def shares(tank, counts):
    for count in counts:
        yield 0
        yield tank.share(count)


def test_each_compiled_function_has_a_frame():
    def middle(tank, count):
        tank.share(1)
        return tank.share(count)

    def outer(tank):
        middle(tank, 1)
        middle(tank, 0)

    assert names_in_traceback(outer, Tank()) == ["outer", "middle", "share"]


def test_each_level_of_a_recursion_has_a_frame():
    def down(n):
        if n == 0:
            raise KeyError(n)
        return down(n - 1)

    assert names_in_traceback(down, 3) == ["down"] * 4


def test_each_fused_generator_has_a_frame():
    def work(tank):
        total = 0
        for share in (each + 1 for each in shares(tank, range(2, -1, -1))):
            total += share

    assert names_in_traceback(work, Tank()) == ["work", "<genexpr>", "shares", "share"]


def test_an_error_in_the_body_of_a_loop_is_not_the_generators():
    def work(tank):
        for share in shares(tank, (1, 2)):
            tank.share(share)

    assert names_in_traceback(work, Tank()) == ["work", "share"]


def test_a_built_in_function_has_no_frame():
    def summed(tank):
        return sum(shares(tank, (1, 0)))

    def least(tank):
        return min(range(3), key=tank.share)

    assert names_in_traceback(summed, Tank()) == ["summed", "shares", "share"]
    assert names_in_traceback(least, Tank()) == ["least", "share"]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda tanks: tanks[5],
        lambda tanks: tanks[0].fill(256),
        lambda tanks: [1][len(tanks)],
        lambda tanks: (1,)[len(tanks)],
        lambda tanks: max(n for n in range(tanks[0].level)),
    ],
)
def test_the_code_that_words_an_error_has_no_frame(mistake):
    assert names_in_traceback(mistake, Array[Tank].zeros(1))[0] == "<lambda>"


def test_an_exception_that_is_raised_again_keeps_its_first_line():
    def work(tank):
        try:
            try:
                tank.share(0)
            finally:
                tank.fill(0)
        except ZeroDivisionError:
            tank.fill(0)
            raise

    assert names_in_traceback(work, Tank()) == ["work", "share"]


def test_an_interpreted_frame_lies_between_compiled_ones():
    inner = packed.jit(lambda tank: tank.share(0))

    class Ordinary:
        def __getattr__(self, name):
            return inner(Tank())

    names = names_in_traceback(lambda thing: thing.anything, Ordinary())
    assert names == ["<lambda>", "__getattr__", "<lambda>", "share"]


def test_a_function_with_no_file_has_its_name_and_line():
    namespace = {}
    exec(compile("def cell(n):\n n -= 1\n return 1 / n", "<cell 3>", "exec"), namespace)
    found = frames_of(packed.jit(namespace["cell"]), 1)
    assert found == (ZeroDivisionError, [("cell", "<cell 3>", 3)])
