"""Text fields in UTF-16 and UTF-32."""

import pickle
from typing import Annotated

import pytest

import packed
from packed import Array, Encoding, LayoutError, Length, Pile


def named(size, *arguments, **options):
    text = Annotated[str, Length(size), Encoding(*arguments, **options)]
    return packed.record_class("Entry", {"name": text})


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("pad", ["\0", " "])
@pytest.mark.parametrize("name", ["", "a", "\u0100", "\u2000\u2020", "a\0b", "😀"])
def test_the_bytes_are_the_padded_encoding(codec, pad, name):
    cls = named(12, codec, pad)
    expected = (name + pad * 6).encode(codec)[:12]
    assert bytes(cls(name)) == expected and packed.view(cls, expected).name == name
    assert cls().name == ""


def test_a_terminated_string_ends_at_a_whole_nul():
    cls = named(8, "utf-16-le", terminated=True)
    assert packed.view(cls, "a\u0100\0".encode("utf-16-le") + b"\0\xd8").name == "a\u0100"
    assert cls("abcd").name == "abcd"
    with pytest.raises(ValueError, match=r"Entry\.name.*padding"):
        cls("a\0b")


@pytest.mark.parametrize(
    ("value", "error"),
    [("abc", ValueError), ("a ", ValueError), ("\ud800", ValueError), (b"abcd", TypeError)],
)
def test_what_would_not_come_back_is_refused(value, error):
    with pytest.raises(error, match=r"Entry\.name"):
        named(4, "utf-16-le", " ")(value)


def test_declarations_that_leave_a_doubt():
    with pytest.raises(LayoutError, match="byte order: 'utf-16-le' or 'utf-16-be'"):
        Encoding("utf-16")
    with pytest.raises(LayoutError, match="multiple of 2"):
        named(5, "utf-16-le")


@pytest.mark.parametrize("kind", [Array, Pile])
def test_columns_sorting_and_pickles(kind):
    pa, pd = pytest.importorskip("pyarrow"), pytest.importorskip("pandas")
    cls = named(4, "utf-16-le")
    rows = kind[cls].from_columns({"name": pa.array(["\u0100", "b", "ab"])})
    rows.sort(by="name")
    assert rows["name"].tolist() == rows.to_arrow()["name"].to_pylist() == ["ab", "b", "\u0100"]
    assert kind[cls](pd.DataFrame(rows.to_pandas())) == pickle.loads(pickle.dumps(rows)) == rows
    assert kind[cls].from_numpy(rows.__array__()) == rows
    assert list(kind[cls].from_columns({"name": pa.array([b"abcd"[:2]])})) == [cls("ab")]
