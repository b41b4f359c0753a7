"""`packed.explain` and `strict=True` say what is left to the interpreter."""

import inspect
import math
import re
import sysconfig
import threading
import xml.etree.ElementTree as ElementTree
import zlib

import pytest

import packed
from packed import Array, PackedObject, Pile

pytestmark = pytest.mark.compiled
pytest.importorskip("llvmlite")

IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


class Parcel(PackedObject):
    weight: float


def checksum(data):
    return zlib.crc32(data)


def weigh(parcels, label):
    total = 0.0
    zlib.adler32(label)
    for parcel in parcels:
        if parcel.weight < 0:
            raise ValueError(zlib.compress(label))
        total += parcel.weight
        checksum(label)
        zlib.adler32(label, 5)
    return total


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(index for index, line in enumerate(lines) if text in line)


def remarks_under(explanation, source):
    found = re.search(re.escape(source) + r"\n((?: +# .*\n)*)", f"{explanation}\n")
    return [line.strip().removeprefix("# ") for line in found[1].splitlines()]


def test_the_text_gives_each_line_with_its_types_and_what_cpython_does():
    explanation = packed.explain(weigh, Array[Parcel](), label=b"x")
    heading = "weigh(Array[Parcel], bytes): 2 lines in loops call the interpreter"
    assert str(explanation).splitlines()[0] == heading
    assert remarks_under(explanation, "total = 0.0") == ["total: float"]
    assert remarks_under(explanation, "zlib.adler32(label)") == ["CPython: adler32(bytes)"]
    assert remarks_under(explanation, "zlib.crc32(data)") == ["CPython, in a loop: crc32(bytes)"]
    assert remarks_under(explanation, "raise ValueError(zlib.compress(label))") == []
    marked = re.findall(r"^ *(\d+) !", str(explanation), re.MULTILINE)
    assert list(map(int, marked)) == [line_of(weigh, "label, 5"), line_of(checksum, "crc32")]


def test_the_item_of_a_loop_has_its_type_shown():
    explanation = packed.explain(weigh, Array[Parcel](), b"x")
    assert remarks_under(explanation, "for parcel in parcels:")[0] == "parcel: view of Parcel"


def verdicts_on(function, *arguments):
    return [list(line.loops) for line in packed.explain(function, *arguments).lines if line.loops]


def test_each_innermost_loop_is_said_to_be_vectorised_or_why_not():
    def work(pile, counts, divisor):
        total = last = 0.0
        for parcel in pile:
            parcel.weight *= 2
        for i in range(len(counts)):
            counts[i] += 1
        for parcel in pile:
            total += parcel.weight
        for count in counts:
            counts[count] = 0
        for parcel in pile:
            parcel.weight = math.exp(parcel.weight)
        for parcel in pile:
            if parcel.weight > 1:
                break
        for count in counts:
            if counts[count]:
                break
        for i in range(len(counts)):
            counts[i] //= divisor
        for parcel in pile:
            parcel.weight = last = last * 0.5 + parcel.weight
        for _ in range(divisor):
            pile.append(Parcel(total))
        while divisor != 1:
            divisor = divisor // 2 if divisor % 2 == 0 else 3 * divisor + 1
        for _ in range(len(pile)):
            zlib.crc32(b"")

    arguments = Pile[Parcel](), Array[packed.i32](), 3
    causes = [
        "it adds floats in Python's order; fastmath=True lets that go",
        "it stores at an index that it has read, so two passes could meet",
        "exp has no vector form without fastmath=True",
        None,
        "it reads at an index that it has read",
        "it divides integers by a variable",
        "each pass needs a value from the one before",
        "it uses Python objects" if IS_FREE_THREADED else "it resizes or reorders a container",
        "the number of its passes is not known when it starts",
        "it uses Python objects",
    ]
    verdicts = [[f"not vectorised, because {cause}" if cause else "vectorised"] for cause in causes]
    assert verdicts_on(work, *arguments) == [["vectorised"]] * 2 + verdicts
    assert remarks_under(packed.explain(work, *arguments), "while divisor != 1:") == verdicts[8]


def test_the_options_of_a_compiled_function_decide_its_verdicts():
    def total(pile):
        return sum(parcel.weight for parcel in pile)

    assert verdicts_on(packed.jit(fastmath=True)(total), Pile[Parcel]()) == [["vectorised"]]


def test_a_prange_loop_is_said_to_be_split_or_why_not(recwarn):
    @packed.jit(parallel=True)
    def work(pile):
        last = 0.0
        for i in packed.prange(len(pile)):
            pile[i].weight += 1
        for i in packed.prange(len(pile)):
            pile[i].weight, last = last, pile[i].weight

    split, serial = verdicts_on(work, Pile[Parcel]())
    assert split == ["split across threads", "vectorised"] and not recwarn
    assert serial[0].startswith("on one thread, because last is carried from one pass to the next")


def test_a_run_calls_the_function_once_and_finds_where_it_waits():
    def wait_for_nothing(event):
        event.wait(0.25)

    def work(parcels, event):
        for parcel in parcels:
            parcel.weight += 1
        wait_for_nothing(event)
        return len(parcels)

    parcels = Array[Parcel]([(1.0,)])
    explanation = packed.explain(work, parcels, threading.Event(), run=True)
    assert (explanation.result, parcels[0].weight) == (1, 2.0) and explanation.seconds >= 0.2
    assert sum(line.share for line in explanation.lines) == pytest.approx(1)
    longest = max(explanation.lines, key=lambda line: line.share)
    assert longest.source.strip() == "event.wait(0.25)"
    assert re.search(rf"^ *{longest.percentage} +{longest.number} ", str(explanation), re.MULTILINE)
    assert f">{longest.percentage}</td>" in explanation._repr_html_()


def test_a_run_raises_what_the_function_does_and_works_for_an_interpreted_one():
    with pytest.raises(ZeroDivisionError):
        packed.explain(lambda n: 1 // n, 0, run=True)
    explanation = packed.explain(lambda n: locals(), 3, run=True)
    assert explanation.result == {"n": 3} and "The call took" in str(explanation)


def test_the_function_is_not_called():
    def empty(parcels):
        for parcel in parcels:
            parcel.weight = 0

    parcels = Array[Parcel]([(1.0,)])
    explanation = packed.explain(packed.jit(empty), parcels)
    assert "no loop calls the interpreter" in str(explanation)
    assert (explanation.slow_lines, parcels[0].weight) == ([], 1.0)


def test_a_function_with_no_source_is_explained_by_line_number():
    namespace = {"zlib": zlib}
    exec("def f(n):\n for _ in range(n):\n  zlib.crc32(b'')", namespace)
    assert [line.number for line in packed.explain(namespace["f"], 1).slow_lines] == [3]


def test_html_keeps_the_users_text_as_text():
    def work(thing, count):
        for _ in range(count):
            thing.show("</td><script>alert(1)</script> & more")
            kind = type(thing)
        return kind

    marked_up = type("<i>Kind</i>", (PackedObject,), {"show": print})
    work.__qualname__ = "<b>work</b>"
    work.__code__ = work.__code__.replace(co_qualname="<u>work</u>")
    page = ElementTree.fromstring(f"<p>{packed.explain(work, marked_up(), 1)._repr_html_()}</p>")
    assert {each.tag for each in page.iter()} == {"p", "table", "tr", "th", "td", "div"}
    shown = "".join(page.itertext())
    for text in ("<script>alert(1)</script> & more", "<b>work</b>", "<u>work", "kind: <i>Kind</i>"):
        assert text in shown


def test_what_is_not_compiled_by_itself_says_so():
    async def wait():
        pass

    def count():
        yield 1

    assert "wait is interpreted" in str(packed.explain(wait))
    assert "count is compiled within the loops" in str(packed.explain(count))
    with pytest.raises(packed.CompileError, match="wait is interpreted"):
        packed.jit(strict=True)(wait)()


def test_explain_refuses_what_could_not_be_called_so():
    with pytest.raises(TypeError, match="takes a Python function, not builtin"):
        packed.explain(len, [])
    with pytest.raises(TypeError, match="label"):
        packed.explain(weigh, Array[Parcel]())


def test_strict_lists_every_slow_line_of_a_loop_and_no_other():
    compiled = packed.jit(strict=True)(weigh)
    for _ in range(2):
        with pytest.raises(packed.CompileError) as caught:
            compiled(Array[Parcel](), b"x")
        assert str(caught.value).splitlines() == [
            "weigh has strict=True, but its loops would call the interpreter:",
            f'  File "{__file__}", line {line_of(checksum, "crc32")}: crc32(bytes)',
            "    return zlib.crc32(data)",
            f'  File "{__file__}", line {line_of(weigh, "label, 5")}: adler32(bytes, int)',
            "    zlib.adler32(label, 5)",
        ]
    assert isinstance(caught.value, TypeError) and len(caught.traceback) <= 2


def test_strict_sees_the_loops_of_built_in_functions():
    with pytest.raises(packed.CompileError, match="crc32"):
        packed.jit(strict=True)(lambda n: max(zlib.crc32(b"", k) for k in range(n)))(3)


def test_strict_allows_the_interpreter_outside_loops_and_on_the_way_to_an_error():
    @packed.jit(strict=True)
    def total(parcels):
        result = 0.0
        for parcel in parcels:
            if parcel.weight < 0:
                message = zlib.decompress(zlib.compress(b"negative")).decode()
                raise ValueError(message)
            result += parcel.weight
        return result, zlib.crc32(b"")

    assert total(Array[Parcel]([(1.5,), (2.0,)])) == (3.5, 0)
    with pytest.raises(ValueError, match="negative"):
        total(Array[Parcel]([(-1.0,)]))
