"""The C compiler decides: sizes, alignments, offsets and raw bytes of random structs."""

import ctypes
import random

import pytest

import packed
from c_compiler import check_c, load_c
from packed import Array, LayoutError, Pile
from platforms import IS_WINDOWS
from tests.schema.random_structs import INTEGERS, random_structs

INCLUDES = "#include <stddef.h>\n#include <stdint.h>\n"


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        count = 25 if metafunc.config.getoption("--thorough") else 2
        metafunc.parametrize("seed", range(count), scope="module")


def integer_leaves(struct):
    """Those for which any bytes are a value in C."""
    return [leaf for leaf in struct.leaves if leaf.member.type in INTEGERS or leaf.member.bits]


def located_leaves(struct):
    return [leaf for leaf in struct.leaves if not leaf.member.bits and "[" not in leaf.path]


def assignments(leaf, path):
    value = leaf.value
    if leaf.member.length:
        data = (
            value if isinstance(value, bytes) else value.encode().ljust(leaf.member.length, b"\0")
        )
        return "".join(f"(*p){path}[{i}] = {byte};" for i, byte in enumerate(data))
    literal = value.hex() if isinstance(value, float) else f"{value % 2**64}ull"
    return f"(*p){path} = {literal};"


def accessors(struct, path_of):
    name = struct.name
    facts = [f"sizeof({name})", f"_Alignof({name})"]
    facts += [f"offsetof({name}, {path_of(leaf)[1:]})" for leaf in located_leaves(struct)]
    writes = "".join(assignments(leaf, path_of(leaf)) for leaf in struct.written)
    reads = "".join(f"*out++ = (*p){path_of(leaf)};" for leaf in integer_leaves(struct))
    return (
        f"const int64_t facts_{name}[] = {{{', '.join(facts)}}};\n"
        f"void write_{name}({name} *p) {{ {writes} }}\n"
        f"void read_{name}({name} *p, uint64_t *out) {{ {reads} }}\n"
    )


class Compiled:
    def __init__(self, structs, declarations, path_of, folder):
        self.structs = structs
        source = declarations + "".join(accessors(struct, path_of) for struct in structs)
        self.library = load_c(source, folder)

    def facts(self, struct):
        array = ctypes.c_int64 * (2 + len(located_leaves(struct)))
        return list(array.in_dll(self.library, f"facts_{struct.name}"))

    def write(self, struct, before=b""):
        memory = ctypes.create_string_buffer(before, self.facts(struct)[0])
        self.library[f"write_{struct.name}"](memory)
        return memory.raw

    def read(self, struct, data):
        out = (ctypes.c_uint64 * len(integer_leaves(struct)))()
        self.library[f"read_{struct.name}"](ctypes.create_string_buffer(data), out)
        return list(out)


def compile_own_c(structs, folder):
    declarations = INCLUDES + "".join(struct.c() for struct in structs)
    return Compiled(structs, declarations, lambda leaf: leaf.c_path, folder)


@pytest.fixture(scope="module")
def c(seed, tmp_path_factory):
    return compile_own_c(random_structs(seed, 120), tmp_path_factory.mktemp("oracle"))


def noise(struct):
    return random.Random(struct.name).randbytes(packed.sizeof(struct.cls))


def fill(struct, record):
    for leaf in struct.written:
        leaf.write(record)


def assert_holds_values(struct, record):
    found = {leaf.path: leaf.read(record) for leaf in struct.written}
    assert found == {leaf.path: leaf.value for leaf in struct.written}, struct.c()


def test_sizes_alignments_and_offsets(c):
    for struct in c.structs:
        offsets = [packed.offsetof(struct.cls, leaf.path[1:]) for leaf in located_leaves(struct)]
        ours = [packed.sizeof(struct.cls), packed.alignof(struct.cls), *offsets]
        assert ours == c.facts(struct), struct.c()


def test_a_record_has_the_bytes_that_c_writes(c):
    for struct in c.structs:
        record = struct.cls()
        fill(struct, record)
        assert bytes(record) == c.write(struct), struct.c()


@pytest.mark.parametrize("misalignment", [0, 3])
def test_writes_touch_only_the_bits_that_c_touches(c, misalignment):
    for struct in c.structs:
        before, after = b"\xa5" * misalignment, b"\x5a" * 9
        memory = bytearray(before + noise(struct) + after)
        fill(struct, packed.view(struct.cls, memory, misalignment))
        assert memory == before + c.write(struct, noise(struct)) + after, struct.c()


@pytest.mark.parametrize("container", [Array, Pile])
def test_containers_write_what_c_writes(c, container):
    for struct in c.structs:
        records = container[struct.cls].zeros(3)
        fill(struct, records[1])
        zero = bytes(packed.sizeof(struct.cls))
        rows = bytes(memoryview(Array[struct.cls](records)))
        assert rows == zero + c.write(struct) + zero, struct.c()


def test_every_holder_reads_what_c_wrote(c):
    for struct in c.structs:
        rows = Array[struct.cls].from_buffer(noise(struct) + c.write(struct, noise(struct)))
        pile = Pile[struct.cls](rows)
        for record in (rows[1], rows.load(1), rows.copy()[1], pile[1], pile.load(1)):
            assert_holds_values(struct, record)


def test_any_bytes_read_as_they_do_in_c(c):
    for struct in c.structs:
        rows = Array[struct.cls].from_buffer(noise(struct))
        for record in (rows[0], rows.load(0), Pile[struct.cls](rows)[0]):
            ours = [int(leaf.read(record)) % 2**64 for leaf in integer_leaves(struct)]
            assert ours == c.read(struct, noise(struct)), struct.c()


def test_c_source_compiles_to_the_same(c, tmp_path):
    header = packed.c_source(*(struct.cls for struct in c.structs))
    generated = Compiled(c.structs, header, lambda leaf: leaf.path, tmp_path)
    for struct in c.structs:
        assert generated.facts(struct) == c.facts(struct), struct.c()
        assert generated.write(struct, noise(struct)) == c.write(struct, noise(struct)), struct.c()
        assert generated.read(struct, noise(struct)) == c.read(struct, noise(struct)), struct.c()


def test_clang_agrees_with_the_assertions_in_c_source():
    structs = random_structs(0, 120, orders=(None,))
    check_c(packed.c_source(*(struct.cls for struct in structs)), "clang")


def test_cffi_reads_the_same_values_or_is_refused(c):
    cffi = pytest.importorskip("cffi")
    from packed.ffi import pointer

    ffi, accepted = cffi.FFI(), 0
    for struct in filter(lambda struct: struct.is_native, c.structs):
        record = struct.cls()
        fill(struct, record)
        try:
            address = pointer(ffi, record)
        except LayoutError:
            continue
        accepted += 1
        for leaf in struct.written:
            if not leaf.member.length:
                assert leaf.read(address) == leaf.value, struct.c()
    assert accepted >= 5


def test_plain_c_structs_are_all_defined_and_declared(seed, tmp_path):
    cffi = pytest.importorskip("cffi")
    from packed.ffi import declare, define

    unions = 0 if IS_WINDOWS else 0.2  # there, cffi misplaces a union's bitfields and is refused
    c = compile_own_c(random_structs(seed, 60, unions, ("c",), (None,)), tmp_path)
    classes = define("".join(struct.c() for struct in c.structs))
    ffi = cffi.FFI()
    for struct in c.structs:
        cls = classes[struct.name]
        assert [packed.sizeof(cls), packed.alignof(cls)] == c.facts(struct)[:2], struct.c()
        assert ffi.sizeof(declare(ffi, struct.cls)) == c.facts(struct)[0], struct.c()
        record = packed.view(cls, noise(struct))
        ours = [eval(f"r{leaf.c_path}", {"r": record}) % 2**64 for leaf in integer_leaves(struct)]
        assert ours == c.read(struct, noise(struct)), struct.c()
