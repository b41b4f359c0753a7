"""Holds what libclang read in a header against the machine's own C compiler.

The two can differ in what they read, since a header may ask which of them it has, and in how they
lay it out. So libclang reads the header again as that compiler preprocessed it, and the compiler
puts each size, offset and bitfield into an object file. If it cannot compile the header at all, as
with syntax that is newer than it is, it has no layout to disagree with and only the first applies.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from packed._c.headers.cursors import constants_of, name_of, named_types, refuse_foreign_order
from packed._c.headers.libclang import FOREIGN_ORDER, Header, kind_of
from packed._core import LayoutError

_SEPARATOR = "packed_separator_"
_ASSERTIONS = "packed-assertions"
_ARRAYS = ("CONSTANTARRAY", "INCOMPLETEARRAY")
_TAG_SIZE = 32  # a multiple of every alignment that a record can have


class _Probe(NamedTuple):
    """A constant for the compiler to make, and the bytes that it should have."""

    what: str
    ctype: str
    initialiser: str
    expected: bytes
    is_number: bool = True


class CrossCheck:
    def __init__(self, header: Header, integers: dict[str, int]) -> None:
        """Preprocesses at once, so that later changes to the files do not count."""
        self._header, self._compiler = header, header.compiler
        self._names = list(integers)
        lines = [header.directive]
        for number, (name, value) in enumerate(integers.items()):
            test = f"(({name}) < 0) == {int(value < 0)} && 0ULL + ({name}) == {value % 2**64}ULL"
            lines.append(f'{_SEPARATOR}{number} _Static_assert({test}, "");')
        source = "\n".join([*lines, ""]).encode(errors="surrogateescape")
        text, error = self._compiler.preprocess(source)
        if error:
            raise LayoutError(f"{self._compiler.name} cannot read {header.name}: {error}")
        self._text, *rest = re.split(rf"{_SEPARATOR}(\d+)".encode(), text)
        self._assertions = dict(zip(map(int, rest[::2]), rest[1::2], strict=True))
        self._agreed: set[str] = set()
        self._measured: set[int] = set()  # the records whose layouts have agreed, by hash

    def _refuse(self, name: str, difference: str) -> NoReturn:
        raise LayoutError(
            f"{self._compiler.name} and libclang differ over {name} of {self._header.name}: "
            f"{difference}. Declare it by hand, or set CC=clang if that compiles your C"
        )

    @functools.cached_property
    def _can_compile(self) -> bool:
        return not self._compiler.errors(self._text)

    def check_integer(self, name: str) -> None:
        if name in self._differing_integers:
            self._refuse(name, "they give it different values")

    @functools.cached_property
    def _differing_integers(self) -> set[str]:
        holding = dict(self._assertions)
        while failed := self._failing(list(holding.values())):  # clang stops at 20 errors
            holding = {n: line for i, (n, line) in enumerate(holding.items()) if i not in failed}
        return {name for number, name in enumerate(self._names) if number not in holding}

    def _failing(self, assertions: list[bytes]) -> set[int]:
        lines = [b" ".join(each.split()) for each in assertions]
        text = b"\n".join([self._text, f'# 1 "{_ASSERTIONS}"'.encode(), *lines, b""])
        if self._can_compile:
            error = rf"^{_ASSERTIONS}:(\d+):(?:\d+:)? (?:fatal )?error"
            found = {int(n) - 1 for n in re.findall(error, self._compiler.errors(text), re.M)}
        else:
            first = self._text.count(b"\n") + 3
            diagnostics = self._header.parse_preprocessed(text).diagnostics
            found = {d.location.line - first for d in diagnostics if d.severity >= d.Error}
        return found & set(range(len(lines)))

    @functools.cached_property
    def _their_types(self) -> dict[str, Any]:
        if re.search(rf"#\s*pragma\s+{FOREIGN_ORDER}".encode(), self._text):
            self._refuse("the byte order", f"only the first sees #pragma {FOREIGN_ORDER}")
        return named_types(self._header.parse_preprocessed(self._text).cursor)

    def check_type(self, key: str, ctype: Any) -> None:
        """Raises unless the machine's compiler agrees with libclang on a type.

        `key` is a typedef or such as "struct tag", and `ctype` is what libclang made of it.
        """
        if key in self._agreed:
            return
        if key not in self._their_types:
            self._refuse(key, "only libclang sees it")
        if path := _difference(ctype, self._their_types[key].type, key, set()):
            self._refuse(key, f"the header declares {path} otherwise for each")
        is_number = kind_of(ctype.get_canonical()) not in (*_ARRAYS, "RECORD", "ENUM")
        if not is_number and ctype.get_size() >= 0 and self._can_compile:
            self._check_layout(key, ctype)
        self._agreed.add(key)

    def _check_layout(self, key: str, ctype: Any) -> None:
        lines: list[str] = []
        seen = set(self._measured)
        probes = list(_probes(key, ctype, key, lines, seen))
        for number, probe in enumerate(probes):
            lines.append(
                f"struct {{ char tag[{_TAG_SIZE}]; {probe.ctype} value; }} packed_probe_{number} = "
                f'{{ "{_tag(number)}", {probe.initialiser} }};'
            )
        code, error = self._compiler.object_code(self._text + "\n".join(["", *lines, ""]).encode())
        if not code:
            self._refuse(key, error)
        for number, probe in enumerate(probes):
            found = code.partition(_tag(number).encode().ljust(_TAG_SIZE, b"\0"))[2]
            found = found[: len(probe.expected)]
            if found != probe.expected:
                theirs, ours = (int.from_bytes(b, sys.byteorder) for b in (found, probe.expected))
                outcome = f"is {theirs} against {ours}" if probe.is_number else "lie elsewhere"
                self._refuse(key, f"{probe.what} {outcome}")
        self._measured = seen


def _tag(number: int) -> str:
    return f"<packed probe {number}>"


def _difference(ours: Any, theirs: Any, path: str, seen: set[tuple[int, int]]) -> str | None:
    """The first part of a type that two readings of a header do not declare alike."""
    refuse_foreign_order(theirs, path)
    if (ours.get_size(), ours.get_align()) != (theirs.get_size(), theirs.get_align()):
        return f"{path} ({theirs.get_size()} bytes against {ours.get_size()})"
    ours, theirs = ours.get_canonical(), theirs.get_canonical()
    kind, one, other = kind_of(ours), ours.get_declaration(), theirs.get_declaration()
    if kind != kind_of(theirs):
        return path
    if kind in _ARRAYS:
        return _difference(ours.element_type, theirs.element_type, f"{path}[0]", seen)
    if kind == "ENUM":
        is_alike = constants_of(one) == constants_of(other)
        return _difference(one.enum_type, other.enum_type, path, seen) if is_alike else path
    if kind != "RECORD" or (one.hash, other.hash) in seen:
        return None
    seen.add((one.hash, other.hash))
    fields, others = list(ours.get_fields()), list(theirs.get_fields())
    if list(map(_place, fields)) != list(map(_place, others)):
        return path
    inner = (
        _difference(field.type, twin.type, f"{path}.{name_of(field)}", seen)
        for field, twin in zip(fields, others, strict=True)
    )
    return next(filter(None, inner), None)


def _place(field: Any) -> tuple[str, int, int]:
    return name_of(field), field.get_field_offsetof(), field.get_bitfield_width()


def _number(what: str, expression: str, expected: int) -> _Probe:
    return _Probe(what, "unsigned long long", expression, expected.to_bytes(8, sys.byteorder))


def _probes(
    spelling: str, ctype: Any, path: str, typedefs: list[str], seen: set[int]
) -> Iterator[_Probe]:
    """The expressions to ask the compiler for.

    For a type and those within it. Adds to `typedefs` the names that the probes use.
    """
    name, size = f"packed_type_{len(typedefs)}", ctype.get_size()
    typedefs.append(f"typedef __typeof__({spelling}) {name};")
    if size >= 0:  # a flexible array has none
        yield _number(f"the size of {path}", f"sizeof({name})", size)
    canonical = ctype.get_canonical()
    if kind_of(canonical) in _ARRAYS:
        element = canonical.element_type
        yield from _probes(f"(*({name} *)0)[0]", element, f"{path}[0]", typedefs, seen)
    if kind_of(canonical) != "RECORD" or canonical.get_declaration().hash in seen:
        return
    seen.add(canonical.get_declaration().hash)
    yield _number(f"the alignment of {path}", f"__alignof__({name})", ctype.get_align())
    for field, start in _members(canonical, 0):
        member, inner = field.spelling, f"{path}.{field.spelling}"
        if field.is_bitfield():
            width = field.get_bitfield_width()
            shift = start if sys.byteorder == "little" else 8 * size - start - width
            width = 1 if kind_of(field.type.get_canonical()) == "BOOL" else width
            ones = ((1 << width) - 1 << shift).to_bytes(size, sys.byteorder)
            yield _Probe(f"the bits of {inner}", name, f"{{ .{member} = -1 }}", ones, False)
        else:
            offset = f"__builtin_offsetof({name}, {member})"
            yield _number(f"the offset of {inner}", offset, start // 8)
            yield from _probes(f"(({name} *)0)->{member}", field.type, inner, typedefs, seen)


def _members(record: Any, start: int) -> Iterator[tuple[Any, int]]:
    """The fields that C can name, those of anonymous members too, each with its first bit."""
    for field in record.get_fields():
        if name_of(field):
            yield field, start + field.get_field_offsetof()
        elif not field.is_bitfield():
            yield from _members(field.type.get_canonical(), start + field.get_field_offsetof())
