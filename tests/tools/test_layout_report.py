from itertools import pairwise
from typing import Annotated
from xml.etree import ElementTree

import pytest

import packed
from packed import Array, Bits, ByteOrder, Length, PackedObject, f64, u8, u16, u32
from tests.schema.random_structs import random_structs, record

SVG = "{http://www.w3.org/2000/svg}"


class Reading(PackedObject, layout="c", byteorder="little"):
    kind: u8
    value: u32


class Packet(PackedObject, layout="c", byteorder="little"):
    urgent: Annotated[bool, Bits(1)]
    level: Annotated[u8, Bits(4)]
    port: Annotated[u16, ByteOrder("big")]
    reading: Reading


def rows(cls):
    return [" ".join(line.split()) for line in str(packed.layout(cls)).splitlines()]


def picture(cls):
    return ElementTree.fromstring(packed.layout(cls)._repr_svg_())


def blocks(cls):
    """Each block's description and its rectangles."""
    return [
        (g.findtext(SVG + "title"), g.findall(SVG + "rect")) for g in picture(cls).iter(SVG + "g")
    ]


def test_the_table():
    assert rows(Packet) == [
        "Packet: 12 bytes, alignment 4, 4 bytes and 3 bits of padding",
        "offset size field type",
        "0.0 1 bit urgent bool",
        "0.1 4 bits level u8",
        "0.5 11 bits (padding)",
        "2 2 port u16 big-endian",
        "4 8 reading Reading",
        "4 1 reading.kind u8",
        "5 3 (padding)",
        "8 4 reading.value u32",
    ]


def test_members_of_a_union_share_an_offset_and_get_a_strip_each():
    cls = record("Either", {"a": u32, "b": Annotated[bytes, Length(5)]}, layout="c", union=True)
    assert [row.split()[:3] for row in rows(cls)[2:]] == [
        ["0", "4", "a"],
        ["0", "5", "b"],
        ["5", "3", "(padding)"],
    ]
    (_, [a]), (_, [b]) = blocks(cls)
    assert a.get("x") == b.get("x")
    assert float(a.get("y")) < float(b.get("y"))


def test_a_variant_shows_its_tag_and_members():
    cls = record("Slot", {"first": u8, "maybe": Reading | None})
    assert {"1 1 maybe.(tag) u8", "2 1 maybe.Reading.kind u8"} & set(rows(cls))
    titles = [title for title, _ in blocks(cls)]
    offset = packed.sizeof(cls) - 4
    assert f"maybe.Reading.value (u32), offset {offset}, size 4" in titles


def test_padding_inside_arrays_is_counted():
    assert (
        "30 bytes of padding"
        in rows(record("Log", {"a": Annotated[Array[Reading], Length(10)]}))[0]
    )


def test_blocks_are_as_wide_as_their_bits():
    widths = [sum(float(rect.get("width")) for rect in rects) for _, rects in blocks(Packet)]
    assert [width / widths[0] for width in widths] == [1, 4, 11, 16, 8, 24, 32]


def test_no_blocks_overlap():
    for struct in random_structs(1, 60):
        boxes = sorted(
            [float(rect.get(side)) for side in ("y", "x", "width")]
            for _, rects in blocks(struct.cls)
            for rect in rects
        )
        for (y, x, width), (next_y, next_x, _) in pairwise(boxes):
            assert y < next_y or x + width <= next_x, struct.c()


def doubling(**options):
    cls = record("Twig", {"a": u8})
    for _ in range(15):
        cls = record("Branch", {"left": cls, "right": cls}, **options)
    return cls


@pytest.mark.parametrize(
    "make",
    [
        lambda: record("Huge", {"a": u8, "b": Annotated[Array[f64], Length(10**8)], "c": u8}),
        lambda: record("Wide", {f"f{i}": u8 for i in range(3000)}),
        lambda: record("Long" * 10_000, {"name" * 10_000: u8}),
        doubling,
        lambda: doubling(union=True),
    ],
)
def test_huge_types_stay_small(make):
    report = packed.layout(make())
    assert len(str(report)) < 25_000
    assert len(report._repr_html_()) < 100_000


def test_names_stay_text():
    report = packed.layout(record("Outer", {"a": record('<script>"&\x1b\n', {"größe": u8})}))
    page = ElementTree.fromstring(report._repr_html_())
    assert not [node for node in page.iter() if "script" in node.tag]
    assert '<script>"&\\x1b\\n' in "".join(page.itertext())
    assert "größe" in str(report)
    assert picture(record('"<b>', {"a": u8})).get("aria-label").startswith('"<b>')


@pytest.mark.parametrize(
    ("cls", "start"),
    [
        (u32, "u32: 4 bytes"),
        (record("Empty", {}), "Empty: 0 bytes"),
        (record("R", {"a": str}), "R: 8"),
    ],
)
def test_anything_with_a_size_has_a_layout(cls, start):
    assert rows(cls)[0].startswith(start)
    assert picture(cls).get("aria-label").startswith(start)
