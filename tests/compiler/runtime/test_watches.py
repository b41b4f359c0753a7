"""A version is used only while what it assumes is so."""

import gc
import inspect
import types
import weakref

import pytest

from packed._compiler.runtime.watches import ABSENT, Watch
from tests.compiler.runtime.callbacks import Recorder, jit


def watching(source, owner, name, read, is_weak=False):
    """Returns a function that makes a call, and says whether it compiled."""
    compiler = Recorder(lambda: [Watch(source, owner, name, read(), is_weak)])
    function = jit(lambda: None, compiler)

    def compiles():
        before = compiler.count
        assert function() == function() == ("compiled",)
        assert compiler.changes[-1] == (
            {("kept", id(owner), name)} if compiler.count > 1 else set()
        )
        assert len(function._versions()) == 1
        return compiler.count - before

    assert compiles() == 1
    return compiles


class Text(str):
    pass


@pytest.mark.parametrize(
    ("old", "new", "is_change"),
    [
        (10**30, int("1" + "0" * 30), False),
        (1.5, float("1.5"), False),
        (float("nan"), float("nan"), False),
        ("ab", "".join("ab"), False),
        (b"ab", bytes([97, 98]), False),
        (1, 2, True),
        (1, 1.0, True),
        (1, True, True),
        (0.0, -0.0, True),
        (Text("a"), Text("a"), True),
        ([], [], True),
        (ABSENT, None, True),
        (None, ABSENT, True),
    ],
)
def test_globals(old, new, is_change):
    names = {} if old is ABSENT else {"x": old}
    compiles = watching("global", names, "x", lambda: names.get("x", ABSENT))
    names.clear()
    names.update({"other": 1} if new is ABSENT else {"other": 1, "x": new})
    assert compiles() == is_change


@pytest.mark.parametrize("is_of_instance", [False, True])
def test_globals_among_others_that_come_and_go(is_of_instance):
    holder = type("Holder", (), {})() if is_of_instance else types.ModuleType("holder")
    holder.before, holder.x = 0, []
    names = vars(holder)
    compiles = watching("global", names, "x", lambda: names.get("x", ABSENT))
    for count in range(100):  # often enough for Python to specialise the stores
        holder.before = count
        assert not compiles()
        holder.x = []
        assert compiles()
    names["y"] = names.pop("x")
    assert compiles()
    holder.x = holder.y
    assert compiles()


def test_class_attributes_are_searched_along_the_mro():
    class Base:
        x = property()

    class Other:
        x = 3

    class Child(Base):
        pass

    read = lambda: inspect.getattr_static(Child, "x", ABSENT)  # noqa: E731
    compiles = watching("class attribute", Child, "x", read)
    for count in range(1100):  # past the number of versions that a class may have
        Base.unrelated = count
        assert not compiles()
        if count in (0, 1099):
            for cls in (Base, Child):
                cls.x = object()
                assert compiles()
            for cls in (Child, Base):
                del cls.x
                assert compiles()
    Child.__bases__ = (Other,)
    assert compiles()


def test_cells():
    cell, present = types.CellType(), ABSENT
    compiles = watching("cell", cell, "x", lambda: present)
    cell.cell_contents = present = 1
    assert compiles()
    del cell.cell_contents
    present = ABSENT
    assert compiles()


def test_code_and_defaults():
    def helper(a=1, *, b=2):
        pass

    keyword = lambda: (helper.__kwdefaults__ or {}).get("b", ABSENT)  # noqa: E731
    calls = [
        watching("code", helper, "", lambda: helper.__code__),
        watching("defaults", helper, "", lambda: helper.__defaults__),
        watching("defaults", helper, "b", keyword),
    ]
    helper.__code__ = helper.__code__.replace(co_name="other")
    assert [call() for call in calls] == [1, 0, 0]
    helper.__defaults__ = None
    assert [call() for call in calls] == [0, 1, 0]
    helper.__kwdefaults__["b"] = 3
    assert [call() for call in calls] == [0, 0, 1]
    helper.__kwdefaults__ = None
    assert [call() for call in calls] == [0, 0, 1]


def test_subclasses():
    base, other = type("Base", (), {}), type("Other", (), {})
    compiles = watching("subclasses", base, "", lambda: tuple(base.__subclasses__()))
    first = type("First", (base,), {})
    assert compiles()
    second = type("Second", (other,), {})
    assert not compiles()
    first.__bases__, second.__bases__ = (other,), (base,)
    assert compiles()


@pytest.mark.parametrize("source", ["global", "class attribute"])
def test_a_weak_watch_keeps_its_object_only_during_a_call(source):
    cls = type("Holder", (), {})
    holder = cls if source == "class attribute" else cls()
    owner = cls if source == "class attribute" else vars(holder)
    holder.x = cls()
    reference = weakref.ref(holder.x)

    def body(rebinds):
        if rebinds:
            holder.x = None
        return reference() is not None

    compiler = Recorder(lambda: [Watch(source, owner, "x", holder.x, True)] * 20, body=body)
    function = jit(lambda rebinds: None, compiler)
    assert function(False) and function(True)
    assert (compiler.count, reference()) == (1, None)
    gc.collect()
    assert not function(False) and compiler.count == 2


def test_every_failed_watch_is_reported_from_then_on():
    names = {"a": 1, "b": 1, "c": 1}
    compiler = Recorder(lambda: [Watch("global", names, *item) for item in names.items()])
    function = jit(lambda x: None, compiler)
    function(1)
    names.update(a=2, c=2)
    function(1)
    function(1.0)
    assert compiler.changes == [set(), *[{("kept", id(names), name) for name in "ac"}] * 2]


def test_an_owner_of_the_wrong_kind_is_refused():
    with pytest.raises(TypeError, match="cannot watch 'x' of a list"):
        jit(lambda: None, Recorder(lambda: [Watch("global", [], "x", 1)]))()
