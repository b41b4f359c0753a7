import copy
import pickle
import random
import shutil
import struct
import sys

import pytest

import packed
from packed import Array, LayoutError
from packed.ffi import include
from tests.c.header_oracle import Tally, compare_with_gcc

pytest.importorskip("clang.cindex")
pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")


@pytest.fixture
def read(tmp_path):
    def read(source, *flags, **options):
        (tmp_path / "test.h").write_text(source)
        return include("test.h", ["-I", tmp_path, *flags], **options)

    return read


def test_names(read):
    names = read(
        """
        typedef unsigned short port_t;
        typedef enum { OFF, ON = 1 << 31 } power_t;
        enum colour { RED, GREEN = 5 };
        struct point { int x, y; enum colour colour; struct inner { char c; } inner; };
        typedef struct point point_t;
        struct both { char c; }; typedef struct { long long n; } both;
        union word { int from; float __f; };
        #define SCALED(x) ((x) * 3)
        #define SIZE SCALED(sizeof(struct point))
        #if WIDE
        #define MASK (~0ull)
        #endif
        """,
        "-DWIDE",
    )
    assert names.point is names.point_t is names["struct point"]
    assert (names.SIZE, names.MASK, names.GREEN, names.ON) == (48, 2**64 - 1, 5, -(2**31))
    assert names.point(1, 2, 5).colour is names.colour.GREEN
    assert names.power_t(0).name == "OFF" and names.port_t == packed.u16
    assert (packed.sizeof(names.both), packed.sizeof(names["struct both"])) == (8, 1)
    assert type(names.point().inner) is names.inner
    assert names.word(from_=0x3F800000).c__f == 1
    assert {"point", "SIZE", "RED"} <= set(dir(names)) and "SCALED" not in dir(names)
    assert copy.copy(names).SIZE == 48
    with pytest.raises(AttributeError, match=r"test\.h has no type or integer constant named nil"):
        _ = names.nil


NOT_INTEGERS = ['"text"', "1.5", "1, 2", "{", "(", "do {", "}", "", "int", "(void *)0", "1 / 0"]
NOT_INTEGERS += ["1 << 40", "(__int128)1 << 64", "f()", "variable", "; int x", "[", "1 +"]


def test_a_macro_that_is_no_integer_spoils_no_other(read):
    names = read(
        "int f(void); extern int variable;\n"
        + "".join(f"#define M{n} {text}\n#define N{n} {n}\n" for n, text in enumerate(NOT_INTEGERS))
    )
    assert [text for n, text in enumerate(NOT_INTEGERS) if f"M{n}" in names] == []
    for n in range(len(NOT_INTEGERS)):
        assert names[f"N{n}"] == n
        with pytest.raises(AttributeError, match="not an integer constant"):
            getattr(names, f"M{n}")


def test_a_type_that_cannot_be_expressed_spoils_no_other(read):
    names = read("""
        struct wide { long double x; };
        struct holder { struct wide w; };
        struct __attribute__((aligned(64))) line { int x; };
        struct __attribute__((scalar_storage_order("big-endian"))) wire { int x; };
        struct half { _Float16 x; };
        struct opaque;
        struct fine { struct wide *w; struct opaque *o; _Atomic short n; };
    """)
    for name, cause in [
        ("holder", r"wide\.x is long double"),
        ("line", "aligned to 64"),
        ("wire", "byteorder="),
        ("half", "_Float16"),
        ("opaque", "opaque"),
    ]:
        with pytest.raises(LayoutError, match=cause):
            getattr(names, name)
    assert names.fine(n=-2).n == -2


def random_struct(rng, number):
    widths = {"char": 8, "unsigned char": 8, "short": 16, "unsigned": 32, "long long": 64}
    # There, gcc and clang themselves disagree on packed and unnamed bitfields.
    is_plain = sys.platform == "win32"
    members = []
    for index in range(rng.randint(1, 6)):
        kind, bits = rng.choice(list(widths.items()))
        attribute = rng.choice(["", "", "", "packed", "aligned(2)", "aligned(8)"])
        members.append(
            rng.choice(
                [
                    f"{kind} m{index} __attribute__(({attribute}));",
                    f"{kind} m{index}[{rng.randint(0, 3)}];",
                    f"{kind} m{index} : {rng.randint(1, bits)};",
                    f"{kind} m{index} : {rng.randint(1, bits)};",
                    "" if is_plain else f"{kind} : {rng.choice([0, rng.randint(1, bits)])};",
                    f"union {{ {kind} m{index}; struct {{ char a{index}, b{index} : 3; }}; }};",
                ]
            )
        )
    attribute = "" if is_plain else rng.choice(["", "", "packed", "packed, aligned(4)"])
    keyword = "union" if number % 7 == 0 and not is_plain else "struct"
    pack = rng.choice(["", "", "", "1", "2", "4"])
    body = f"{{ char first; {' '.join(members)} }}"
    return f"#pragma pack({pack})\n{keyword} __attribute__(({attribute})) s{number} {body};\n"


def test_attributes_pragmas_and_unnamed_members_against_gcc(read, tmp_path, effort):
    rng, tally = random.Random(0), Tally()
    names = read("".join(random_struct(rng, number) for number in range(150 * effort)))
    compare_with_gcc("test.h", names, tmp_path, tally, ["-I", tmp_path])
    assert (len(tally.agreed), tally.refused) == (150 * effort, {})


def test_an_enum_with_a_type_of_its_own(read):
    names = read("""
        #include <stdint.h>
        enum op : uint8_t { LOW, HIGH = 200 };
        enum wide : uint64_t { TOP = 1ull << 63 };
        enum small : int8_t { MINUS = -56 };
        #define MOST HIGH
        struct s { enum op op; };
    """)
    assert (names.HIGH, names.MOST, names.TOP, names.MINUS) == (200, 200, 2**63, -56)
    assert packed.view(names.s, bytes([200])).op is names.op.HIGH


@pytest.mark.parametrize("syntax", ["", "enum newer : char { NEWER };"])
@pytest.mark.parametrize(
    ("for_gcc", "for_clang"),
    [
        ("struct s { long long a; };", "struct s { int a; };"),
        ("struct s { unsigned a; };", "struct s { int a; };"),
        ("struct s { int a; char b; };", "struct s { int a, b; };"),
        ("struct s { int a : 3, b : 5; };", "struct s { int a : 4, b : 4; };"),
        ("struct i { float a; };", "struct i { int a; };"),
        ("enum s { A = 1 };", "enum s { A = 2 };"),
        ("typedef short s;", "typedef int s;"),
        ("#define s 1", "#define s 2"),
        ("", "#define s 2"),
        (
            'struct __attribute__((scalar_storage_order("big-endian"))) s { int a; };',
            "struct s { int a; };",
        ),
    ],
)
def test_a_header_that_asks_which_compiler_it_has(read, monkeypatch, syntax, for_gcc, for_clang):
    monkeypatch.setenv("CC", "gcc")
    holder = "struct s { struct i i[2]; };" if "struct i" in for_gcc else ""
    names = read(
        f"{syntax}\n#if __GNUC__ >= 5\n{for_gcc}\n#else\n{for_clang}\n#endif\n{holder}\n"
        "#define N 3\nstruct fine { char c[N]; };"
    )
    with pytest.raises(LayoutError, match=r"gcc and libclang differ over|byteorder="):
        _ = names.s
    assert names.N == packed.sizeof(names.fine) == 3


def test_a_layout_that_the_compiler_makes_otherwise(read, monkeypatch):
    monkeypatch.setenv("CC", "gcc")
    source = "struct s { char c; int a __attribute__((copy(model))); };"  # which clang ignores
    names = read(f"extern int model __attribute__((aligned(8)));\n{source}")
    with pytest.raises(LayoutError, match="the size of struct s is 16 against 8"):
        _ = names.s


def test_flags_that_change_a_layout(read):
    source = "struct s { enum { A } e; char c; };"
    assert packed.sizeof(read(source, "-fshort-enums").s) == 2


WIRE = """
    struct plain { unsigned char high : 4, low : 4; unsigned short length; };
    struct tested {
    #if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
        unsigned char low : 4, high : 4;
    #else
        unsigned char high : 4, low : 4;
    #endif
        unsigned short length;
    };
    struct across {
    #ifndef WORDS_BIGENDIAN
        unsigned short low : 12, high : 4;
    #endif
    };
"""


def test_bitfields_that_a_header_placed_for_the_wire_stay_there(read):
    names = read(WIRE, byteorder="big")
    for cls in (read(WIRE, byteorder="big", bitfields="mirror").plain, names.tested):
        header = packed.view(cls, b"\x45\0\x01\x02")
        assert (header.high, header.low, header.length) == (4, 5, 0x0102)
    assert packed.with_byteorder(read(WIRE).tested, "big") is names.tested
    assert read(WIRE, byteorder="big", bitfields="mirror").tested is names.tested
    with pytest.raises(LayoutError, match=r"across\.low spans bytes"):
        _ = read(WIRE, byteorder="big", bitfields="keep").across


LOW, HIGH = "unsigned char low : 3, mid : 2, high : 3;", "unsigned char high : 3, mid : 2, low : 3;"
PAIR = "#define BITS(a, b, c) unsigned char c, b, a;\n#else\n"
PAIR += "#define BITS(a, b, c) unsigned char a, b, c;"
BY_MACRO = "\n#endif\ntypedef struct { BITS(high : 3, mid : 2, low : 3) } s;"


@pytest.mark.parametrize(
    "source",
    [
        f"struct s {{\n#ifndef MOTOROLA\n{LOW}\n#else\n{HIGH}\n#endif\n}};",
        f"struct s {{\n#ifdef M68K\n{HIGH}\n#endif\n#ifndef M68K\n{LOW}\n#endif\n}};",
        f"#if M68K\ntypedef struct {{ {HIGH} }} s;\n#else\ntypedef struct {{ {LOW} }} s;\n#endif",
        f"#if M68K\n#define BITS {HIGH}\n#else\n#define BITS {LOW}\n#endif\nstruct s {{ BITS }};",
        "struct s {\n#if M68K\nunsigned char high : 3, : 5;\n"
        "#else\nunsigned char : 5, high : 3;\n#endif\n};",
        f"struct s {{ {LOW} }};",
    ],
)
def test_it_asks_about_bitfields_that_the_byte_order_does_not_move(read, source):
    with pytest.raises(LayoutError, match=r's\.(low|high) .*bitfields="keep".*bitfields="mirror"'):
        _ = read(source, byteorder="big").s
    with pytest.raises(LayoutError, match="does not show where"):
        packed.with_byteorder(read(source).s, "big")
    kept, mirrored = (
        read(source, byteorder="big", bitfields=each).s for each in ("keep", "mirror")
    )
    data = bytes([0b110_01_011])
    assert (packed.view(kept, data).high, packed.view(mirrored, data).high) == (6, 3)


@pytest.mark.parametrize(
    "source",
    [
        f"#if __BYTE_ORDER__ == 1234\n{PAIR}{BY_MACRO}",
        pytest.param(
            f"#include <endian.h>\n#if BYTE_ORDER == LITTLE_ENDIAN\n{PAIR}{BY_MACRO}",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="glibc's header"),
        ),
    ],
)
def test_bitfields_that_the_byte_order_moves_are_found_in_macros(read, source):
    record = packed.view(read(source, byteorder="big").s, bytes([0b110_01_011]))
    assert (record.high, record.mid, record.low) == (6, 1, 3)


def test_bitfields_of_whole_bytes_need_no_answer(read):
    names = read("struct s { unsigned kind : 8, length : 24; };", byteorder="big")
    assert packed.astuple(packed.view(names.s, b"\7\0\1\2")) == (7, 0x102)


@pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's headers")
@pytest.mark.parametrize("folder", ["linux", "netinet"])
def test_a_tcp_header_from_the_wire(folder):
    data = struct.pack(">HHIIBBHHH", 80, 3372, 7, 9, 0x70, 0x12, 5840, 0, 0)
    tcp = packed.view(include(f"{folder}/tcp.h", byteorder="big").tcphdr, data)
    assert (tcp.dest, tcp.seq, tcp.doff, tcp.syn, tcp.ack, tcp.fin) == (3372, 7, 7, 1, 1, 0)


def test_records_reach_a_process_that_has_no_header(read, run_script, tmp_path):
    source = "struct s { enum e { A, B } e; struct { short v[2]; } in; unsigned f : 3; };"
    cls = read(source, byteorder="big", bitfields="mirror").s
    rows = Array[cls]([{"e": 1, "in_": ([2, 3],), "f": 5}])
    assert pickle.loads(pickle.dumps(rows)) == rows
    (tmp_path / "rows").write_bytes(pickle.dumps(rows))
    (tmp_path / "test.h").unlink()
    script = "import pickle, sys; r = pickle.load(open(sys.argv[1], 'rb'))[0]; print(r.e.name, r.f)"
    assert run_script(script, tmp_path / "rows").stdout == "B 5\n"


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("#include <nowhere.h>", FileNotFoundError, r"nowhere\.h, which .*test\.h:1 includes"),
        ("\nstruct s { mystery_t m; };", LayoutError, r"test\.h:2: unknown type name 'mystery_t'"),
        ("#error not for C", LayoutError, "not for C"),
        ("#pragma scalar_storage_order big-endian", LayoutError, "byteorder="),
    ],
)
def test_a_header_that_does_not_compile(read, source, error, message):
    with pytest.raises(error, match=message) as caught:
        read(source)
    assert "\n" not in str(caught.value)


def test_bad_arguments_and_missing_tools(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"the header \$\(echo a\); b\.h"):
        include("$(echo a); b.h")
    with pytest.raises(ValueError, match="name of a header"):
        include('stdio.h"\n#include "time.h')
    with pytest.raises(TypeError, match="list of arguments"):
        include("stdio.h", "-I.")
    with pytest.raises(ValueError, match="-fnonsense"):
        include("stdio.h", ["-fnonsense"])
    with pytest.raises(LayoutError, match="byte order"):
        include("stdio.h", byteorder="network")
    monkeypatch.setenv("CC", "absent-compiler")
    with pytest.raises(FileNotFoundError, match="C compiler absent-compiler"):
        include("stdio.h")


def test_a_namespace_that_lives_until_exit_goes_quietly(run_script):
    result = run_script("import sys, packed; sys.names = packed.ffi.include('stddef.h')")
    assert (result.returncode, result.stderr) == (0, "")


def test_without_the_extra(run_script):
    script = "import sys, packed; sys.modules['clang'] = None; packed.ffi.include('stdio.h')"
    assert "`headers` extra" in run_script(script).stderr.splitlines()[-1]
