"""Types as C declarations: a header for gcc or clang, or the plainer text that cffi reads."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any

from packed._c.c_names import Scope, member_names
from packed._core import LayoutError, class_info
from packed._platform import IS_WINDOWS
from packed._records.annotations import info_of
from packed._schema.factory import NATIVE_IS_BIG
from packed._schema.logical.enums import IntegerEnum
from packed._schema.paths import require_bytes

if TYPE_CHECKING:
    from packed._core import Field, TypeInfo

_FOREIGN_ORDER = "little-endian" if NATIVE_IS_BIG else "big-endian"
_ORDER_ATTRIBUTE = f'scalar_storage_order("{_FOREIGN_ORDER}")'
# A compiler without the attribute would only warn, and then read every number backwards.
_ORDER_CHECK = f"""\
#if defined(__clang__) || defined(__cplusplus)
#error "{_FOREIGN_ORDER} fields need scalar_storage_order, which only gcc has, and only for C"
#endif
"""
# Windows keeps to Microsoft's bitfields even in a packed struct, unless it is told otherwise.
_DENSE_ATTRIBUTES = "packed, gcc_struct" if IS_WINDOWS else "packed"
_DENSE_CHECK = """\
#if !__has_attribute(gcc_struct)
#error "on Windows, dense bitfields need a compiler that has the attribute gcc_struct"
#endif
"""


def c_source(*types: Any) -> str:
    """A C header that declares the types and all that they hold, and asserts their layout."""
    if not types:
        raise TypeError("c_source needs at least one type")
    infos = [info_of(cls) for cls in types]
    for info in infos:
        require_bytes(info)
        if not is_struct(info):
            raise TypeError(f"c_source takes record classes and variants, not {info.name}")
    declarations = Declarations(infos)
    blocks = ["#include <stddef.h>\n#include <stdint.h>\n"]
    if any(_is_foreign(field) for info in declarations.names for field in info.fields):
        blocks.append(_ORDER_CHECK)
    if IS_WINDOWS and any(
        is_dense(i) and f.bit_width for i in declarations.names for f in i.fields
    ):
        blocks.append(_DENSE_CHECK)
    blocks += [_guarded(text) for text in declarations.enums()]
    for info in declarations.names:
        blocks.append(_guarded(declarations.struct(info) + declarations.assertions(info)))
    return "\n".join(blocks)


class Declarations:
    """Names and declares every struct that some types need, each after those it holds."""

    def __init__(self, roots: list[TypeInfo], *, for_cffi: bool = False) -> None:
        self._for_cffi = for_cffi  # cffi reads no pragma or attribute
        self._scope = Scope()
        # The roots claim first, so that they are never the ones renamed.
        self._root_names = {info: self._claim(info) for info in dict.fromkeys(roots)}
        self.names: dict[TypeInfo, str] = {}
        for info in roots:
            self._visit(info)

    def _claim(self, info: TypeInfo) -> str:
        return self._scope.claim(info.name.replace(" | ", "_or_"))

    def _visit(self, info: TypeInfo) -> None:
        if is_struct(info) and info not in self.names:
            for field in info.fields:
                self._visit(innermost(field.info))
            self.names[info] = self._root_names.get(info) or self._claim(info)

    def enums(self) -> Iterator[str]:
        """Each enum's members as constants. Fields stay integers, since those have one size."""
        meanings = (innermost(field.info).logical for info in self.names for field in info.fields)
        for enum in dict.fromkeys(each.cls for each in meanings if isinstance(each, IntegerEnum)):
            if enum.__members__:
                constants = "".join(
                    f"    {self._scope.claim(f'{enum.__name__}_{name}')} = {_literal(member)},\n"
                    for name, member in enum.__members__.items()
                )
                yield f"enum {{\n{constants}}};\n"

    def struct(self, info: TypeInfo) -> str:
        name = self.names[info]
        lines = self._aggregate(info, members_of(info), name, around=0)
        return "".join(line + "\n" for line in lines)

    def assertions(self, info: TypeInfo) -> str:
        name = self.names[info]
        facts = [(f"sizeof({name})", info.size), (f"_Alignof({name})", info.align)]
        members = members_of(info)
        facts += [
            (f"offsetof({name}, {members[field.name]})", field.offset)
            for field in info.fields
            if not field.bit_width and not field.info.is_none
        ]
        return "".join(
            f'_Static_assert({fact} == {value}, "layout of {name}");\n' for fact, value in facts
        )

    def _aggregate(
        self, info: TypeInfo, members: dict[str, str], name: str, around: int
    ) -> list[str]:
        """A typedef or, without `name`, an anonymous member. `around` is the pack in force."""
        dense = is_dense(info)
        pragma = 0 if dense else packing(info)
        # Only a whole struct can reverse its bitfields, so they choose its order.
        bitfields = [field for field in own_fields(info) if field.bit_width]
        deciding = bitfields or [field for field in own_fields(info) if has_order(field.info)]
        foreign = bool(deciding) and all(map(_is_foreign, deciding))

        if info.is_variant:
            payload = [
                self._member(field, members[field.name], foreign, dense)
                for field in info.fields
                if not field.info.is_none
            ]
            tags = ", ".join(
                f"{tag} {members[field.name]}" for tag, field in enumerate(info.fields)
            )
            union = self._opening("union", dense, foreign)
            body = [f"uint8_t tag; /* {tags} */", union + "{", *_indented(payload), "};"]
        else:
            base = base_of(info)
            body = self._aggregate(base, members, "", pragma) if base else []
            body += self._own_members(info, members, foreign)

        opening = self._opening("union" if info.is_union else "struct", dense, foreign)
        if not dense and any(_is_foreign(field) != foreign for field in bitfields):
            opening += f"__attribute__((aligned({info.align}))) "  # packed runs no longer ask it
        if name:
            lines = [f"typedef {opening}{name} {{", *_indented(body), f"}} {name};"]
        else:
            lines = [opening + "{", *_indented(body), "};"]
        return lines if pragma == around or self._for_cffi else _under_pack(pragma, lines)

    def _own_members(self, info: TypeInfo, members: dict[str, str], foreign: bool) -> list[str]:
        base = base_of(info)
        reached = 8 * base.size if base else 0
        lines = []
        runs = groupby(own_fields(info), lambda f: f.bit_width > 0 and _is_foreign(f) != foreign)
        for is_reversed, fields in runs:
            run = list(fields)
            if not is_reversed:
                lines += [self._member(f, members[f.name], foreign, is_dense(info)) for f in run]
            elif IS_WINDOWS and not is_dense(info):
                raise LayoutError(
                    f"{info.name} has bitfields of both byte orders, which no C struct has under "
                    'Microsoft\'s rules: use layout="dense"'
                )
            else:
                # Bitfields of the other order share a packed struct, with their gaps spelt out.
                inner = []
                reached += -reached % 8
                for field in run:
                    gap = 0 if info.is_union else _first_bit(field) - reached
                    inner += [f"uint64_t : {gap};"] if gap else []
                    inner.append(self._member(field, members[field.name], not foreign, True))
                    reached = _first_bit(field) + field.bit_width
                opening = self._opening("union" if info.is_union else "struct", True, not foreign)
                lines += _under_pack(1, [opening + "{", *_indented(inner), "};"])
            reached = _first_bit(run[-1]) + (run[-1].bit_width or 8 * run[-1].size)
        return lines

    def _opening(self, keyword: str, dense: bool, foreign: bool) -> str:
        attributes = [_DENSE_ATTRIBUTES] * dense + [_ORDER_ATTRIBUTE] * foreign
        if self._for_cffi or not attributes:
            return keyword + " "
        return f"{keyword} __attribute__(({', '.join(attributes)})) "

    def _member(self, field: Field, name: str, in_foreign: bool, dense: bool) -> str:
        info = field.info
        # cffi misreads a bitfield of 64 bits, which is a plain integer wherever it can place it.
        is_bitfield = field.bit_width > 0 and not (self._for_cffi and field.bit_width == 64)
        suffix = f" : {field.bit_width}" if is_bitfield else ""
        while info.element is not None:
            info, suffix = info.element, f"{suffix}[{info.length}]"
        if info.stores_string:
            suffix += f"[{info.size}]"
        text = f"{self.names.get(info) or scalar_name(info)} {name}{suffix};"
        if info.logical and info.logical.count_unit:
            text += f" /* times {info.logical.count_unit} */"
        if has_order(field.info, field.bit_width) and _is_foreign(field) != in_foreign:
            # Order belongs to a struct, so a field that differs gets an anonymous one of its own.
            return f"{self._opening('struct', dense, not in_foreign)}{{ {text} }};"
        return text


def scalar_name(info: TypeInfo) -> str:
    """The C type of a number, or of one byte of text or bytes."""
    if info.stores_integer:
        return f"{info.kind}{8 * info.size}_t"
    if info.stores_float:
        return "float" if info.size == 4 else "double"
    return {"bool": "_Bool", "bytes": "uint8_t", "text": "char", "lock": "uint32_t"}[info.kind]


def is_struct(info: TypeInfo) -> bool:
    return info.has_fields


def innermost(info: TypeInfo) -> TypeInfo:
    while info.element is not None:
        info = info.element
    return info


def base_of(info: TypeInfo) -> TypeInfo | None:
    """The record that this one holds as its first member by inheriting from it."""
    if not info.is_record:
        return None
    bases = [base for base in map(class_info, info.cls.__bases__) if base and base.fields]
    return max(bases, key=lambda base: len(base.fields), default=None)


def own_fields(info: TypeInfo) -> tuple[Field, ...]:
    base = base_of(info)
    return info.fields[len(base.fields) :] if base else info.fields


def is_dense(info: TypeInfo) -> bool:
    if info.is_variant:
        return info.align == 1
    return bool(info.options["layout"] == "dense")


def packing(info: TypeInfo) -> int:
    """The cap on the alignment of members: 1 when dense, and 0 for none."""
    if is_dense(info):
        return 1
    if info.is_variant:
        return info.align if any(field.info.align > info.align for field in info.fields) else 0
    return int(info.options["pack"] or 0)


def has_foreign_order(info: TypeInfo, bit_width: int = 0) -> bool:
    """Whether a number, or an array of them, is in the order that this machine does not use."""
    return has_order(info, bit_width) and innermost(info).big_endian != NATIVE_IS_BIG


def has_order(info: TypeInfo, bit_width: int = 0) -> bool:
    number = innermost(info)
    return bit_width > 0 or (number.stores_number and number.size > 1)


def _first_bit(field: Field) -> int:
    return 8 * field.offset + field.bit_offset


def _is_foreign(field: Field) -> bool:
    return has_foreign_order(field.info, field.bit_width)


def members_of(info: TypeInfo) -> dict[str, str]:
    names = [field.name for field in info.fields]
    return member_names(names, ["tag"] if info.is_variant else [])


def _literal(value: int) -> str:
    if value == -(2**63):
        return "INT64_MIN"
    return f"{int(value)}{'u' if value >= 2**63 else ''}"


def _under_pack(limit: int, lines: list[str]) -> list[str]:
    start = [f"#pragma pack(push, {limit})"] if limit else ["#pragma pack(push)", "#pragma pack()"]
    return [*start, *lines, "#pragma pack(pop)"]


def _indented(lines: list[str]) -> list[str]:
    return [line if line.startswith("#") else "    " + line for line in lines]


def _guarded(text: str) -> str:
    """Lets two headers share a declaration, while different ones of one name still clash."""
    from zlib import crc32

    guard = f"PACKED_DEFINED_{crc32(text.encode()):08X}"
    return f"#ifndef {guard}\n#define {guard}\n{text}#endif\n"
