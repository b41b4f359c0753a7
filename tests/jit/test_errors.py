"""What cannot be compiled says why in a few lines."""

import pickle
import sys
from typing import ClassVar

import cloudpickle
import pytest

import packed
from compiling import numba, refusal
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
    return id(items[0])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (read_reference, ["Item.name can only be copied", "self.name.upper()", "helper(items[0])"]),
        (write_reference, ["cannot store", "items[0].name = range(3)"]),
        (misspell_in_operator, ["Item has no attribute 'cuont'", "other.cuont", "+ items[0]"]),
        (store_float, ["Item.count is i32 and cannot hold a float64", "= 7.9"]),
        (generate, ["generator"]),
        (use_global_slice, ["pass it as an argument", "SHARED[0].count"]),
        (use_global_dict, ["TABLE", "dict"]),
        (take_cursor, ["Pile[Item].cursor is not available"]),
        (take_column, ["column", 'items["count"]']),
        (compare_identity, ["packed.same"]),
        (misspell_keyword, ["Item()", "cuont"]),
        (store_other_class, ["is Item and cannot hold"]),
        (add_text, ["add(int64", 'count + "a"']),
        (index_by_float, ["write int(...)"]),
        (use_class_dict, ["Item.SIZES is a dict"]),
        (call_builtin, ["id() cannot be compiled"]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_refusals_are_short_and_name_the_cause(function, expected):
    message = refusal(function, Pile[Item].zeros(2))
    assert len(message.splitlines()) <= 5, message
    assert __file__ in message
    for text in expected:
        assert text in message


def test_a_typed_list_cannot_keep_a_view():
    with pytest.raises(numba.TypingError, match="would keep a view"):
        numba.typed.List([Array[Item].zeros(1)])


def test_bad_uses_of_the_decorator():
    with pytest.raises(TypeError, match="Python function"):
        packed.jit(len)
    with pytest.raises(KeyError, match="paralel"):
        packed.jit(paralel=True)(lambda: None)


def test_without_numba_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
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
    scaled.recompile()
    assert scaled(items, 3) == 9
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

    assert "__setattr__" in refusal(assign, Guarded())
    assert "Logged has its own append" in refusal(lambda items: len(items), Logged())


def test_a_list_of_views_and_a_set_of_one_word_compile():
    items = Pile[Item].zeros(2)
    kept = packed.jit(lambda items: [items[1], items[1]])(items)
    assert [packed.same(each, items[1]) for each in kept] == [True, True]
    is_known = packed.jit(lambda word: word in {"only"})
    assert (is_known("only"), is_known("other")) == (True, False)


def test_an_assertion_within_numba_is_a_refusal():
    @numba.extending.intrinsic
    def unfinished(context, word):
        def lower(context, builder, signature, args):
            raise AssertionError

        return numba.boolean(word), lower

    def is_known(word):
        return unfinished(word)

    message = refusal(is_known, "only")
    assert message.startswith("cannot compile this") and "is_known" in message
