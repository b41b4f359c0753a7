"""A record has bytes, but is not to be mistaken for a number, a string or a single flag."""

import dataclasses
import io
import typing
import zlib
from typing import Annotated

import numpy as np
import pytest

import packed
from packed import Array, Length, PackedObject, f32, u8


class Flags(PackedObject):
    ready: bool
    done: bool


class Digit(PackedObject):
    code: u8


class Level(PackedObject):
    value: f32


class Names(PackedObject):
    first: Annotated[str, Length(4)]
    last: Annotated[str, Length(4)]


class Addresses(PackedObject):
    source: Annotated[bytes, Length(2)]
    target: Annotated[bytes, Length(2)]


class Nested(PackedObject):
    flags: Flags
    more: Annotated[Array[bool], Length(2)]


@dataclasses.dataclass
class Plain:
    code: u8


@pytest.mark.parametrize("convert", [int, float, complex])
def test_its_bytes_are_not_read_as_digits(convert):
    for record in (Digit(55), Array[Digit]([(55,)])[0], Array[Plain]([(55,)])[0], Names("1234")):
        with pytest.raises(TypeError):
            convert(record)
        assert not isinstance(record, typing.SupportsInt | typing.SupportsFloat)


@pytest.mark.parametrize(
    "record",
    [Flags(), Digit(55), Level(1.5), Names("a", "b"), Nested(), Addresses(b"ab", b"cd")],
    ids=repr,
)
def test_numpy_does_not_fill_a_row_from_the_whole_record(record):
    dtype = packed.dtype(type(record))
    rows = np.zeros(1, dtype)
    with pytest.raises((TypeError, ValueError)):
        rows[0] = record
    with pytest.raises((TypeError, ValueError)):
        np.array([record], dtype)
    with pytest.raises((TypeError, ValueError)):
        np.fromiter([record], dtype)
    assert not any(rows.tobytes())
    rows[0] = packed.astuple(record)
    assert rows.tobytes() == bytes(record)


def test_a_record_of_bytes_fields_still_lends_its_bytes():
    record, file = Addresses(b"ab", b"cd"), io.BytesIO()
    with pytest.raises(TypeError, match=r"memoryview\(record\)"):
        zlib.crc32(record)
    assert zlib.crc32(memoryview(record)) == zlib.crc32(b"abcd")
    file.write(memoryview(record))
    file.write(Array[Addresses]([record]))
    assert file.getvalue() == bytes(record) * 2 == b"abcdabcd"
    assert packed.view(Digit, record, offset=2).code == ord("c")
    assert io.BytesIO(b"wxyz").readinto(record) == 4 and record.target == b"yz"


def test_a_record_of_one_bytes_field_fills_a_row():
    class Digest(PackedObject):
        value: Annotated[bytes, Length(2)]

    rows = np.zeros(1, packed.dtype(Digest))
    rows[0] = Digest(b"ab")
    assert rows.tobytes() == b"ab"


def test_a_record_of_flags_is_still_true_in_a_condition():
    flags, passes = Flags(), 0
    while flags and passes < 200:  # long enough for the interpreter to specialise
        passes += 1 if flags else 1000
        assert (not flags, flags and 1, flags or 1) == (False, 1, flags)
    assert passes == 200 and bool(Digit()) and bool(Names())
    with pytest.raises(TypeError, match="is not None"):
        bool(flags)


def test_a_class_s_own_conversions_win():
    class Counted(Flags):
        def __len__(self):
            return self.ready + self.done

    class Indexed(Digit):
        def __index__(self):
            return self.code

    class Wider(Flags):
        count: u8

    class Late(Flags):
        pass

    Late.__bool__, Late.__int__ = lambda self: self.done, lambda self: 3
    assert [bool(each) for each in (Counted(), Counted(True), Wider(), Late())] == [0, 1, 1, 0]
    assert (int(Indexed(55)), float(Indexed(55)), int(Late())) == (55, 55.0, 3)
