import ctypes
import pickle
import random

import pytest

import packed
from c_compiler import load_c
from packed import LayoutError
from packed.ffi import define, pointer
from platforms import IS_WINDOWS

cffi = pytest.importorskip("cffi")

HEADER = """\
/* A sensor's messages: "quoted", with a #pragma pack in a comment
   of two lines. */
#ifndef SENSOR_H
#define SENSOR_H
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif

#define CHANNELS (2 * \\
                  2)
#define VENDOR "http://example.org"
#define TWICE(x) ((x) * 2)

typedef enum { IDLE, BUSY = 5 } state_t;  // it's an enum
typedef struct message {
    char name[6];
    state_t state;
    int16_t levels[CHANNELS];
    union { uint32_t word; struct { uint16_t low, high; }; };
    unsigned ready : 1, : 3, from : 4;
    struct message *next;
} message_t;
_Static_assert(sizeof(message_t) == 40, "changed; update the firmware");
int send_message(const message_t *) __attribute__((nonnull));
static inline int is_busy(const struct message *m) { if (m) { return m->state; } return '}'; }

#ifdef __cplusplus
}
#endif
#endif
"""


@pytest.mark.parametrize(
    "text",
    [
        HEADER,
        "\ufeff" + HEADER,
        HEADER.replace("\n", "\r\n"),
        HEADER.replace("\n", "\r"),
        HEADER[:-1],
    ],
    ids=["plain", "byte order mark", "CRLF", "CR", "no last newline"],
)
def test_a_header_file(text):
    classes = define(text)
    assert classes.keys() == {"message", "message_t"}
    assert classes["message"] is classes["message_t"]
    message = packed.view(classes["message"], bytes(range(40)))
    assert (packed.sizeof(classes["message"]), len(message.levels)) == (40, 4)
    assert (message.name, message.high) == (bytes(range(6)), 0x1716)


def test_c_and_the_class_agree_on_a_header(tmp_path):
    fill = (
        "void fill(message_t *m) { m->state = BUSY; m->levels[3] = -2; m->high = 1; m->from = 9; }"
    )
    message = define(HEADER)["message"]()
    load_c(HEADER + fill, tmp_path).fill((ctypes.c_char * 40).from_buffer(message))
    assert (message.state.name, message.levels[3], message.from_) == ("BUSY", -2, 9)
    message.low = 2
    assert message.word == 0x10002


def test_a_defined_class_matches_the_same_declaration_in_any_ffi():
    source = "struct s { int lambda, __spare, _x; union { int a; float b; }; int : 4; int c : 2; };"
    ffi = cffi.FFI()
    ffi.cdef(source)
    value = define(source)["s"](lambda_=1, c=-2)
    value.a = 7
    address = pointer(ffi, value)
    assert (getattr(address, "lambda"), address.a, address.c) == (1, 7, -2)


def test_unnamed_bitfields_against_the_compiler(tmp_path):
    rng = random.Random(0)
    widths = {"uint8_t": 8, "int16_t": 16, "uint32_t": 32, "int64_t": 64}
    source, functions, named = "#include <stdint.h>\n", "", []
    for number in range(100):
        members, names = [], []
        for index in range(rng.randint(2, 6)):
            kind, bits = rng.choice(list(widths.items()))
            if (index or number % 2) and (names or index < 1) and rng.random() < 0.5:
                members.append(f"{kind} : {rng.choice([int(IS_WINDOWS), rng.randint(1, bits)])};")
            else:
                names.append(f"m{index}")
                members.append(f"{kind} m{index}{rng.choice(['', f' : {rng.randint(2, bits)}'])};")
        keyword = "union" if number % 10 == 0 and not IS_WINDOWS else "struct"
        source += f"typedef {keyword} {{ {' '.join(members)} }} S{number};\n"
        writes = "".join(f"p->{name} = 1;" for name in names)
        functions += f"int fill{number}(S{number} *p) {{ {writes} return sizeof *p; }}\n"
        named.append(names)
    library, classes = load_c(source + functions, tmp_path), define(source)
    for number, names in enumerate(named):
        memory, value = ctypes.create_string_buffer(128), classes[f"S{number}"]()
        size = library[f"fill{number}"](memory)
        for name in names:
            setattr(value, name, 1)
        assert bytes(value) == memory.raw[:size], source.splitlines()[number + 1]


@pytest.mark.parametrize(("pack", "size"), [(None, 16), (1, 9), (2, 10), (4, 12)])
def test_pack(pack, size):
    assert packed.sizeof(define("struct s { char a; double b; };", pack)["s"]) == size


@pytest.mark.parametrize(("element", "size"), [("int", 4), ("char", 1)])
def test_a_flexible_array_starts_at_the_end(element, size):
    assert packed.sizeof(define(f"struct s {{ char count; {element} rest[]; }};")["s"]) == size


def test_enumerators_keep_their_values():
    cls = define(r"struct s { enum { NUL = '\0', LF = '\n', N = 'n', _low_ = -1 } c; };")["s"]
    assert [cls(value).c.name for value in (0, 10, 110, -1)] == ["NUL", "LF", "N", "c_low_"]


CONSTANTS = [
    *("1 << 31", "~0", "~0u", "-1u", "1u - 2", "0xFFFFFFFF + 1", "-0x80000000", "-2147483648"),
    *(
        "-7 / 2",
        "-7 % 2",
        "7 % -2",
        "-1 / 2u",
        "-8 >> 1",
        "3 << 30",
        "1ll << 40 >> 20",
        "010 + 0b11",
    ),
    *("-1 < 0u", "-1 < 0", "!5", "2 && 0", "1 ? -1 : 0u", "~0ull >> 40", "(1 << 31) >> 31"),
    *(r"'\\'", r"'\''", r"'\101'", r"'\x41'", "'a' ^ 32", "HIGH | 1", "LOW * 3", "~LOW"),
]


def test_constants_against_the_compiler(tmp_path):
    source = "enum unused { ALL = ~0 }; enum { HIGH = 0x80000000 }; enum { LOW = -2 };\n"
    source += "".join(
        f"struct s{n} {{ enum {{ C{n} = {text} }} e; }};\n" for n, text in enumerate(CONSTANTS)
    )
    facts = ", ".join(f"C{n}, sizeof(struct s{n})" for n in range(len(CONSTANTS)))
    library = load_c(f"{source} long long facts[] = {{{facts}}};", tmp_path)
    expected = (ctypes.c_longlong * 2 * len(CONSTANTS)).in_dll(library, "facts")
    classes = define(source)
    for n, (text, (value, size)) in enumerate(zip(CONSTANTS, expected, strict=True)):
        cls = classes[f"s{n}"]
        assert (cls(value).e.name, packed.sizeof(cls)) == (f"C{n}", size), text


def test_a_tag_and_a_typedef_of_one_name():
    classes = define("struct a { char c; }; typedef struct { int i; } a; struct opaque;")
    assert {name: packed.sizeof(cls) for name, cls in classes.items()} == {"a": 4, "struct a": 1}


def test_c_source_can_be_read_back():
    message = define(HEADER)["message"]
    again = define(packed.c_source(message))[message.__name__]
    assert packed.offsetof(again, "next") == packed.offsetof(message, "next") == 32


pair = define("struct pair { int a, b; };")["pair"]


def test_a_class_kept_under_its_name_can_be_pickled():
    assert pickle.loads(pickle.dumps(pair(1, 2))) == pair(1, 2)


DOUBLING = "".join(f"#define M{i + 1} M{i} + M{i}\n" for i in range(40))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n#pragma pack(1)\nstruct s { int a; };", "line 2.*pack="),
        ("#include <pshpack1.h>\nstruct s { int a; };", "line 1.*pshpack1"),
        ('#include "wire.h"\nstruct s { char c; int a; };', "line 1.*wire.h.*ffi.include"),
        ("#include <wire.h>\nstruct s { char c; int a; };", "line 1.*wire.h"),
        ("#include <limits.h>\n#ifndef PATH_MAX\n#define PATH_MAX 9\n#endif", "line 2.*PATH_MAX"),
        ("struct s { int a; } __attribute__((packed));", "__attribute__"),
        ("#define P __attribute__((packed))\nstruct s { int a; } P;", "line 2.*__attribute__"),
        ("struct __attribute__((packed)) { int a; } extern s;", "__attribute__"),
        ('_Pragma("pack(1)") int f(void); struct s { int a; };', "_Pragma"),
        ("BEGIN_PACKED\nint f(void); struct s { int a; };", "BEGIN_PACKED"),
        ("struct s { int a; } PACKED;", "PACKED.*unknown macro"),
        ("typedef struct { char c; _Alignas(16) int a; } s;", "_Alignas"),
        ("struct s {\n#ifdef WIDE\nlong a;\n#endif\n};", "line 2.*WIDE"),
        ("#if 0\n#elif 1\n#endif", "line 2.*elif"),
        ("#define N(x) x\nstruct s { int a[N(2)]; };", "line 2.*macro N"),
        (DOUBLING + "struct s { int a[M40]; };", "cannot expand"),
        (HEADER[: HEADER.index("int send")], "cut short"),
        ("struct s { int a; }; /* struct t", "never ends"),
        ("/*\n\n*/ struct s { time_t when; };", "line 3.*time_t"),
        ("struct s { int a;", "C source"),
        ("}", "C source"),
        ("struct s { long double a; };", r"s\.a is long double"),
        ("struct s { char a : 2; };", "signed char"),
        ("struct s { struct s a; };", "recursive"),
        ("struct s { int a[1 / 0]; };", "C source"),
        ("\nstruct s { int a[sizeof(int)]; };", "line 2.*constant"),
        ("struct s { int a[-1]; };", "negative"),
        ("struct s { int a; ...; };", "struct s"),
        ("struct s { char a[1 << 31]; };", "negative"),
        ("struct s { char a[1u << 31]; };", r"s\.a"),
        ("enum { A = 1 << 32 };", "shifts 32 bits by 32"),
        ("enum { A = 2147483647 + 1 };", "overflows"),
        ("enum { A = 255 << 25 };", "overflows"),
        (r"enum { A = '\377' };", "ASCII"),
        ("enum { A = 0x80000000, B = A + A };", "depends on the type"),
        ("struct s { int from, from_; };", "from_"),
        ("struct s {" + "struct {" * 80 + "int a;" + "} m;" * 80 + "};", "nested"),
    ],
    ids=lambda text: text[:30],
)
def test_what_would_be_misread_is_refused(source, message):
    with pytest.raises(LayoutError, match=message):
        define(source)


@pytest.mark.parametrize("body", ["struct { int a : 1, : 0, b; }", "union { int a : 1, b : 2; }"])
def test_bitfields_that_cffi_misplaces_on_windows(monkeypatch, body):
    monkeypatch.setattr("packed._c.constants.IS_WINDOWS", True)
    with pytest.raises(LayoutError, match="on Windows"):
        define(f"struct s {{ enum {{ A }} e; {body} inner; }};")
    assert define("struct s { enum { A } e; int a : 1; union { int b; } u; };")


def test_packed_bitfields_and_bad_arguments():
    with pytest.raises(LayoutError, match="packed bitfields"):
        define("struct s { int a : 3; };", pack=1)
    with pytest.raises(LayoutError, match="pack must be"):
        define("", pack=3)
    with pytest.raises(TypeError, match="str"):
        define(b"struct s { int a; };")
