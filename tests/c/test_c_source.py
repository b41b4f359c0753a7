import contextlib
import ctypes
import enum
import random
import sys
from typing import Annotated

import pytest

import packed
from c_compiler import check_c, load_c, run_compiler
from packed import Array, Bits, ByteOrder, Length, PackedObject, f64, i32, i64, u8, u16, u32, u64
from tests.schema.random_structs import record

FOREIGN = "big" if sys.byteorder == "little" else "little"


class Point(PackedObject, layout="c"):
    x: i32
    y: i32


class Circle(PackedObject, layout="c"):
    radius: f64


@pytest.fixture(params=["gcc", "clang"])
def compiler(request):
    return request.param


def test_a_header_reads_as_one_written_by_hand():
    header = packed.c_source(Point)
    assert "typedef struct Point {\n    int32_t x;\n    int32_t y;\n} Point;\n" in header
    assert "_Static_assert(offsetof(Point, y) == 4" in header


@pytest.mark.parametrize(
    "edit", [("int32_t y;", "int64_t y;"), ("int32_t x;\n    int32_t y;", "int32_t y, x;")]
)
def test_the_assertions_catch_another_layout(edit):
    result = run_compiler(packed.c_source(Point).replace(*edit), "-fsyntax-only")
    assert "static assertion failed" in result.stderr


def test_headers_that_share_a_type_can_be_included_together(compiler):
    line = record("Line", {"ends": Annotated[Array[Point], Length(2)]})
    check_c(packed.c_source(Point) + packed.c_source(line) + packed.c_source(Point), compiler)


def test_different_types_of_one_name_in_two_headers_clash_loudly():
    headers = packed.c_source(Point) + packed.c_source(record("Point", {"x": u8}))
    assert "redefinition" in run_compiler(headers, "-fsyntax-only").stderr


def test_names_that_c_cannot_use_are_respelt_and_the_rest_kept(compiler):
    names = ["int", "int_", "default", "linux", "NULL", "uint8_t", "INT8_MAX", "größe", "数", "new"]
    cls = record("struct", dict.fromkeys(names, u8))
    use = '_Static_assert(offsetof(struct_, int_) == 1 && offsetof(struct_, new) == 9, "");'
    header = packed.c_source(cls)
    assert header.isascii()
    check_c(header + use, compiler)


@pytest.mark.parametrize("name", ['*/ "\n#error x', "2d", "size_t", "__LINE__", "é", "_"])
def test_any_class_name_is_harmless(name):
    cls = record(name, {"a": u8})
    check_c(packed.c_source(record("Holder", {"one": cls, "maybe": cls | None})))


def test_two_classes_of_one_name(compiler):
    outer = record("Point", {"a": Point, "b": record("Point", {"z": u8})})
    check_c(packed.c_source(outer) + '_Static_assert(sizeof(Point) == 9, "");', compiler)


def test_enum_members_become_constants(compiler):
    side = enum.IntEnum("Side", {"BUY": 1, "SELL": 2, "no way": -(2**63)})
    mask = enum.IntFlag("Mask", {"TOP": 2**63})
    cls = record("Order", {"side": Annotated[side, i64], "mask": Annotated[mask, u64]})
    use = '_Static_assert(Side_SELL == 2 && Side_no_way < 0 && Mask_TOP >> 63 == 1, "");'
    check_c(packed.c_source(cls) + use, compiler)


@pytest.mark.parametrize(
    "options", [{}, {"layout": "c"}, {"layout": "c", "pack": 2}, {"byteorder": FOREIGN}], ids=str
)
def test_c_fills_in_variants(options, tmp_path):
    cls = record("Slot", {"a": u8, "shape": Circle | Point, "size": u16 | None}, **options)
    fill = """void fill(Slot *s) {
        s->shape.tag = s->size.tag = 1; s->shape.Point.y = 7; s->size.u16 = 9;
    }"""
    data = ctypes.create_string_buffer(packed.sizeof(cls))
    load_c(packed.c_source(cls) + fill, tmp_path).fill(data)
    assert (packed.view(cls, data).shape, packed.view(cls, data).size) == (Point(0, 7), 9)


def test_empty_records_and_locks(compiler):
    empty = record("Empty", {})
    check_c(packed.c_source(record("Child", {"e": empty, "a": u8}, empty)), compiler)
    check_c(
        packed.c_source(record("Guarded", {"a": u8, "lock": packed.Lock}, layout="c")), compiler
    )


def random_mixed_record(rng, name, base):
    """Fields in both orders, and a value for each. Orders cannot share a byte, so some fail."""
    fields, values = {}, {}
    for index in range(rng.randint(2, 5)):
        kind, most = rng.choice([(u8, 8), (u16, 16), (u32, 32), (u64, 64)])
        bits = rng.choice([0, 8, most, rng.randint(1, most), rng.randrange(8, most + 1, 8)])
        order = ByteOrder(rng.choice(["little", "big"]))
        fields[f"{name}_{index}"] = Annotated[kind, order, Bits(bits) if bits else "whole"]
        values[f"{name}_{index}"] = rng.getrandbits(bits or most)
    options = {"layout": "c", "pack": rng.choice([None, None, 2, 4])} if rng.random() < 0.7 else {}
    if base is PackedObject and rng.random() < 0.1:
        options["union"] = True
    return record(name, fields, base, **options), values


def test_bitfields_of_both_orders_and_subclasses_that_change_the_packing(tmp_path):
    rng, made = random.Random(0), []
    while len(made) < 100:
        base = rng.choice(made)[0] if made and rng.random() < 0.3 else PackedObject
        with contextlib.suppress(packed.LayoutError):
            cls, values = random_mixed_record(rng, f"S{len(made)}", base)
            if sys.platform == "win32":
                packed.c_source(cls)  # refuses a C layout with bitfields of both orders
            made.append((cls, values))
    source = packed.c_source(*(cls for cls, _ in made))
    for cls, values in made:
        writes = "".join(f"p->{name} = {value}u;" for name, value in values.items())
        source += f"void fill{cls.__name__}({cls.__name__} *p) {{ {writes} }}\n"
    library = load_c(source, tmp_path)
    for cls, values in made:
        ours, theirs = cls(), ctypes.create_string_buffer(packed.sizeof(cls))
        for name, value in values.items():
            setattr(ours, name, value)
        library[f"fill{cls.__name__}"](theirs)
        assert bytes(ours) == theirs.raw, packed.c_source(cls)


def test_the_base_is_the_one_that_has_the_fields():
    left = record("Left", {}, Point)
    right = record("Right", {"wide": f64, "narrow": u8}, Point)
    check_c(packed.c_source(type(Point)("Both", (left, right), {"__annotations__": {"z": u8}})))


def test_clang_is_stopped_from_reading_foreign_numbers_backwards():
    header = packed.c_source(record("Wire", {"a": u32}, byteorder=FOREIGN))
    check_c(header)
    assert "only gcc has" in run_compiler(header, "-fsyntax-only", compiler="clang").stderr


def test_what_has_no_c_form():
    with pytest.raises(TypeError, match=r"Named\.name"):
        packed.c_source(record("Named", {"name": str}))
    with pytest.raises(TypeError, match="not u8"):
        packed.c_source(u8)
