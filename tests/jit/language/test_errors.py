"""Mistakes and unusual code give the interpreter's errors and answers."""

import pickle
import sys
import traceback
from typing import ClassVar

import cloudpickle
import numpy as np
import pytest

import packed
from compiling import agree
from packed import Array, PackedObject, Pile, i32, u64

pytestmark = pytest.mark.compiled


class Item(PackedObject):
    name: object
    count: i32
    serial: u64
    SIZES: ClassVar[dict] = {"a": 1}

    def shout(self):
        return self.name.upper()

    def __add__(self, other):
        return self.count + other.cuont


SHARED = Array[Item].zeros(2)[1:]
TABLE = {"a": 1}


def helper(item):
    return item.shout()


def read_reference(items):
    return helper(items[0])


def write_reference(items):
    items[0].name = range(3)


def misspell_in_operator(items):
    return items[0] + items[0]


def store_float(items):
    items[0].count = 7.9


def generate(items):
    yield items[0]


def take_from_generator(items):
    return next(generate(items))


def use_global_slice(items):
    return SHARED[0].count


def use_global_dict(items):
    return TABLE["a"]


def take_cursor(items):
    return items.cursor()


def take_column(items):
    return items["count"]


def compare_identity(items):
    return items[0] is items[1]


def misspell_keyword(items):
    items.emplace(cuont=1)


def store_other_class(items):
    items.store(0, 5)


def add_text(items):
    return items[0].count + "a"


def index_by_float(items):
    return items[len(items) / 2]


def use_class_dict(items):
    return items[0].SIZES


def call_builtin(items):
    return type(id(items[0]))


@pytest.mark.parametrize(
    "function",
    [
        read_reference,
        misspell_in_operator,
        store_float,
        misspell_keyword,
        store_other_class,
        add_text,
        index_by_float,
    ],
)
def test_a_mistake_raises_the_interpreters_error_at_its_line(function):
    def failure(called):
        with pytest.raises((AttributeError, TypeError)) as caught:
            called(Pile[Item].zeros(2))
        frames = traceback.extract_tb(caught.tb)[1:]
        lines = [(frame.name, frame.lineno) for frame in frames if frame.filename == __file__]
        return caught.type, str(caught.value), lines

    assert failure(packed.jit(function)) == failure(function)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (write_reference, None),
        (take_from_generator, Item()),
        (use_global_slice, 0),
        (use_global_dict, 1),
        (take_cursor, Item()),
        (compare_identity, False),
        (use_class_dict, {"a": 1}),
        (call_builtin, int),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_what_has_no_fast_form_gives_the_interpreters_answer(function, expected):
    assert agree(function, Pile[Item].zeros(2)) == expected


def test_a_column_is_taken_and_a_generator_returned():
    items = Pile[Item].zeros(2)
    packed.jit(take_column)(items)[1] = 5
    assert items[1].count == 5
    assert packed.same(next(packed.jit(generate)(items)), items[0])


def test_bad_uses_of_the_decorator():
    with pytest.raises(TypeError, match="Python function"):
        packed.jit(len)
    with pytest.raises(TypeError, match="paralel"):
        packed.jit(paralel=True)(lambda: None)


def test_without_llvmlite_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    with pytest.raises(ImportError, match=r"packed-objects\[jit\]"):
        packed.jit(lambda: None)


def test_every_way_of_calling_finds_the_right_code():
    @packed.jit
    def scaled(items, by=2):
        return items[0].count * by

    items = Pile[Item]([("", 3, 0), ("", 4, 0)])
    for _ in range(3):
        assert [scaled(items), scaled(items, 3), scaled(items, by=4)] == [6, 9, 12]
        assert [scaled(items, 0.5), scaled(items, True), scaled(items[::-1], 3)] == [1.5, 3, 12]
        assert scaled(items[1:], 3) == 12
    with pytest.raises(TypeError):
        scaled(items, 1, 2)


def test_a_pickled_function_keeps_its_options():
    def store(item, count):
        item.count = count

    checked, wrapping = pickle.loads(
        cloudpickle.dumps([packed.jit(store), packed.jit(checked=False)(store)])
    )
    with pytest.raises(OverflowError):
        checked(Item(), 2**40)
    wrapping(item := Item(), 2**40 + 5)
    assert item.count == 5


def test_overrides_are_never_silently_skipped():
    class Guarded(PackedObject):
        count: i32

        def __setattr__(self, name, value):
            raise ValueError(name)

    class Logged(Array[Item]):
        def append(self, item):
            raise ValueError(item)

    def assign(record):
        record.count = 1

    assert agree(assign, Guarded()) is ValueError
    assert agree(lambda items: len(items), Logged()) == 0
    assert agree(lambda items: items.append(Item()), Logged()) is ValueError


def test_a_list_of_views_and_a_set_of_one_word_compile():
    items = Pile[Item].zeros(2)
    kept = packed.jit(lambda items: [items[1], items[1]])(items)
    assert [packed.same(each, items[1]) for each in kept] == [True, True]
    is_known = packed.jit(lambda word: word in {"only"})
    assert (is_known("only"), is_known("other")) == (True, False)


@pytest.mark.parametrize(
    "expression",
    [
        "data[at:]",
        "data[::-1]",
        "int(sum(data[at:]))",
        "numbers[:at]",
        "numbers.sort(), numbers[0]",
    ],
)
def test_what_has_a_fast_form_can_be_used_on_the_way_to_raising(expression):
    names = {}
    exec(f"def fail(data, numbers, at):\n raise KeyError(repr(({expression})))", names)
    messages = []
    for function in names["fail"], packed.jit(names["fail"]):
        with pytest.raises(KeyError) as caught:
            function(np.arange(4.0), Array[i32]([3, 1, 2]), 1)
        messages.append(caught.value.args)
    assert messages[0] == messages[1]
