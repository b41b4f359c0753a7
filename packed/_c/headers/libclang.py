"""Has libclang read a header, with the target and the search path of the machine's C compiler."""

from __future__ import annotations

import ctypes
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from packed._c.headers.toolchain import Compiler
from packed._core import LayoutError

try:
    from clang import cindex as cindex
except ImportError:
    raise ImportError(
        "packed.ffi.include needs libclang: install packed with its `headers` extra"
    ) from None

# libclang would ignore gcc's attribute, so it is made into one that can be seen.
FOREIGN_ORDER = "scalar_storage_order"
_FLAGS = (
    f'-D{FOREIGN_ORDER}(order)=annotate("{FOREIGN_ORDER}")',
    f'-D__{FOREIGN_ORDER}__(order)=annotate("{FOREIGN_ORDER}")',
    *("-ferror-limit=0", "-fno-spell-checking", "-Wsystem-headers", "-Wunknown-pragmas"),
    *("-Wno-error=implicit-int", "-Wno-error=enum-constexpr-conversion"),
)
_MAIN_FILE = "packed-include.c"
_READS_A_FILE = ("-include", "-imacros")
_PROBE = "packed_probe_"
_UNSIGNED = ("BOOL", "CHAR_U", "UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG", "UINT128")
_BIG_ENDIAN = "__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__"
_UNDEFINED_RESULTS = ("-Wshift-count-overflow", "-Wshift-count-negative", "-Wenum-too-large")


class _KeptAtExit:
    """The bindings cannot free anything once Python has begun to clear their module."""

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing():
            super().__del__()  # type: ignore[misc]


class _Index(_KeptAtExit, cindex.Index):  # type: ignore[misc]
    pass


class _Unit(_KeptAtExit, cindex.TranslationUnit):  # type: ignore[misc]
    pass


class Header:
    """A header that has compiled without errors."""

    def __init__(self, name: str, flags: list[str]) -> None:
        self.name, self.directive = name, f'#include "{name}"'
        self.compiler = Compiler(flags)
        self._arguments = [*self.compiler.libclang_flags(), *_FLAGS, *flags]
        self.unit = self._parse([], cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD)
        for diagnostic in self.unit.diagnostics:
            self._check(diagnostic)

    def in_other_order(self) -> Any:
        """The header as read with the macros of the other byte order. It may well have errors."""
        own, other = ("LITTLE", "BIG") if sys.byteorder == "little" else ("BIG", "LITTLE")
        flags = [f"-U__{own}_ENDIAN__", f"-D__{other}_ENDIAN__", "-U__BYTE_ORDER__"]
        flags += [f"-D__BYTE_ORDER__=__ORDER_{other}_ENDIAN__"]
        # glibc and Linux state the order in headers of their own, which their guards keep out.
        flags += ["-D_BITS_ENDIANNESS_H", f"-D__BYTE_ORDER=__{other}_ENDIAN"]
        flags += [f"-D_LINUX_BYTEORDER_{own}_ENDIAN_H", f"-D__{other}_ENDIAN_BITFIELD"]
        return self._parse([], flags=flags)

    def _parse(self, lines: list[str], options: int = 0, flags: Sequence[str] = ()) -> Any:
        """Parses a text that includes the header on line 1, and then has `lines`."""
        source = "\n".join([self.directive, *lines, ""]).encode()
        return self._unit(source, [*self._arguments, *flags], options)

    def parse_preprocessed(self, text: bytes) -> Any:
        """The header as another compiler's preprocessor left it. It may well have errors."""
        arguments, kept = iter(self._arguments), []
        for argument in arguments:
            if argument in _READS_A_FILE:  # which is in the text already
                next(arguments, None)
            elif not argument.startswith(_READS_A_FILE):
                kept.append(argument)
        return self._unit(text, kept, 0)

    def _unit(self, source: bytes, arguments: list[str], options: int) -> Any:
        options |= cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
        try:
            index = _Index(cindex.conf.lib.clang_createIndex(False, 0))
            return _Unit.from_source(_MAIN_FILE, arguments, [(_MAIN_FILE, source)], options, index)
        except cindex.TranslationUnitLoadError:
            raise ValueError(f"libclang cannot read {self.name} with these flags") from None

    def _check(self, diagnostic: Any) -> None:
        place, message = diagnostic.location, diagnostic.spelling
        is_in_header = place.file is not None and place.file.name != _MAIN_FILE
        where = f"{place.file.name}:{place.line}" if is_in_header else self.name
        if diagnostic.option == "-Wunknown-pragmas" and is_in_header:
            if FOREIGN_ORDER in _lines_of(self.unit, place.file)[place.line - 1]:
                raise LayoutError(
                    f"{where}: only gcc has this pragma: remove it and give byteorder="
                )
        elif missing := re.match(r"'(.*)' file not found", message):
            includer = f", which {where} includes" if is_in_header else ""
            raise FileNotFoundError(
                f"cannot find the header {missing[1]}{includer}: "
                'give its folder as flags=["-I", folder]'
            )
        # gcc's own headers define some functions that clang has built in.
        elif diagnostic.severity >= diagnostic.Error and "builtin function" not in message:
            raise LayoutError(f"{where}: {message}")

    def integers(self, macros: list[str]) -> dict[str, int]:
        """The values of those macros that are integer constants."""
        pending = [_BIG_ENDIAN, *macros]
        values: dict[str, int] = {}
        while pending:
            pending = self._evaluate(pending, values)
        if values.pop(_BIG_ENDIAN, None) == (sys.byteorder == "little"):
            raise ValueError(
                "these flags are for a machine of the other byte order: give byteorder="
            )
        return values

    def _evaluate(self, expressions: list[str], values: dict[str, int]) -> list[str]:
        """Puts the value of each constant expression into `values`.

        Returns those that are left to do, as a macro with a stray bracket hid them.
        """
        unit = self._parse(
            [
                # Bare, so that a list is an error. Only an initialiser warns of a bad shift.
                f"enum {{ {_PROBE}{n} = {text} }}; "
                f"long long {_PROBE}value{n}[sizeof({text}) <= 8 ? 1 : -1] = {{ {text} }}; "
                f"int {_PROBE}end{n};"  # shows that the parser has recovered
                for n, text in enumerate(expressions)
            ]
        )
        failed = {
            each.location.line - 2
            for each in unit.diagnostics
            if (each.severity >= each.Error or each.option in _UNDEFINED_RESULTS)
            and each.location.file is not None
            and each.location.file.name == _MAIN_FILE
        }
        probes = {cursor.spelling: cursor for cursor in _probes(unit)}
        for n, text in enumerate(expressions):
            if f"{_PROBE}end{n}" not in probes:
                return expressions[n + 1 :]
            if n not in failed and f"{_PROBE}{n}" in probes:
                values[text] = enum_value(probes[f"{_PROBE}{n}"])
        return []


def _probes(unit: Any) -> Iterator[Any]:
    for cursor in unit.cursor.get_children():
        if kind_of(cursor) == "ENUM_DECL":
            yield from cursor.get_children()
        elif kind_of(cursor) == "VAR_DECL":
            yield cursor


def kind_of(cursor_or_type: Any) -> str:
    try:
        return str(cursor_or_type.kind.name)
    except ValueError:  # libclang has kinds that its bindings do not name
        return "UNKNOWN"


def enum_value(constant: Any) -> int:
    """The value of an enum's constant, with the right sign.

    The bindings take the value for signed if the enum's type is a typedef, such as uint8_t.
    """
    ctype, library = constant.type.get_canonical(), cindex.conf.lib
    if kind_of(ctype) == "ENUM":
        ctype = ctype.get_declaration().enum_type.get_canonical()
    if kind_of(ctype) in _UNSIGNED:
        return int(library.clang_getEnumConstantDeclUnsignedValue(constant))
    return int(library.clang_getEnumConstantDeclValue(constant))


def _lines_of(unit: Any, file: Any) -> list[str]:
    """A file as it was compiled, which the bindings have no method for."""
    pointer, size = ctypes.c_void_p, ctypes.c_size_t()
    prototype = ctypes.CFUNCTYPE(pointer, pointer, pointer, pointer)
    read = prototype(("clang_getFileContents", cindex.conf.lib))
    address = read(unit.obj, file.obj, ctypes.byref(size))
    return [line.decode("latin-1") for line in ctypes.string_at(address, size.value).splitlines()]
