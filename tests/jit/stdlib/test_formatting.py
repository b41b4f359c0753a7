"""f-strings and `print` in compiled code."""

import sys
from typing import Annotated

import pytest

import packed
from compiling import agree
from packed import Array, Length, PackedObject, f32, f64, i32, u64

pytestmark = pytest.mark.compiled


class Point(PackedObject, frozen=True):
    x: f32
    y: f32


class Reading(PackedObject):
    name: Annotated[str, Length(8)]
    value: f64
    serial: u64
    error: i32 | None
    is_valid: bool
    at: Point


READINGS = [("né", 0.1, 2**64 - 1, None, True, (1, 2)), ("", -1e22, 0, -4, False, (0.1, 0))]


def test_f_strings_give_pythons_text():
    def work(r, width):
        return (
            f"{r.name} {r.value} {r.serial} {r.error} {r.is_valid} {r.at} {(width, 0.5)}",
            f"{r.name!r:>{width}}|{r.name!a}|{r.value:,.3f}|{r.serial:#x}|{r.value=}|{width:03d}",
            (str(r.value), repr(r.value), format(r.value, "e"), str(r.is_valid), str(width)),
        )

    compiled = packed.jit(work)
    for reading in Array[Reading](READINGS):
        agree(compiled, reading, 7)


def test_print_takes_keywords(capsys):
    def work(readings):
        for r in readings:
            print(r.name, r.value, r.error, sep=" | ", end=";")
            print(f"{r.value:8.2f}", (1, 2), flush=True)
        print("done", len(readings), file=sys.stderr)

    work(Array[Reading](READINGS))
    expected = capsys.readouterr()
    packed.jit(work)(Array[Reading](READINGS))
    assert capsys.readouterr() == expected and expected.err == "done 2\n"


@pytest.mark.parametrize("nogil", [False, True])
def test_an_exception_carries_an_f_string(nogil):
    @packed.jit(nogil=nogil)
    def check(readings):
        for at, r in enumerate(readings):
            if r.value < 0:
                raise ValueError(f"reading {at} is {r.value:.1e}")

    with pytest.raises(ValueError, match=r"^reading 1 is -1\.0e\+22$"):
        check(Array[Reading](READINGS))


def test_a_bad_format_raises_as_in_python():
    assert agree(lambda r: f"{r.value:d}", Reading()) is ValueError


def test_anything_is_printed_as_in_python():
    assert agree(lambda r: f"{r}", Reading()) == repr(Reading())
    assert agree(lambda n: print(n, file=n), 1) is AttributeError
