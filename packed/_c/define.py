"""Record classes from C declarations."""

from __future__ import annotations

import re
import sys
import warnings
from enum import IntEnum
from typing import Annotated, Any

from packed._c import struct_classes as classes
from packed._c.c_names import c_identifier
from packed._c.cffi_types import (
    first_bit,
    is_aggregate,
    number_kind,
    plain_ffi,
    python_name,
    size_of,
)
from packed._c.layout_check import require_match
from packed._c.preprocessor import declarations_in
from packed._core import LayoutError
from packed._records.annotations import info_of

_TYPE_IN_USE = re.compile(
    r"(?:^|[{;(,])\s*(?:(?:const|volatile|typedef|extern|static)\s+)*([A-Za-z]\w*)[\s*]+\w"
)


def define(c_source: str, pack: int | None = None) -> dict[str, Any]:
    """A record class for each struct and union in `c_source`, under its tag and its typedefs.

    `pack=n` lays them all out as `#pragma pack(n)` would.
    """
    import cffi

    if not isinstance(c_source, str):
        raise TypeError(f"define takes C source as a str, not {type(c_source).__name__}")
    if pack is not None and (type(pack) is not int or pack not in (1, 2, 4, 8, 16)):
        raise LayoutError(f"pack must be 1, 2, 4, 8 or 16, not {pack!r}")
    text = declarations_in(c_source)
    if pack and ":" in text:
        raise LayoutError("cffi cannot express packed bitfields: write that class by hand")
    try:
        ctypes = _parse(text, pack)
    except LayoutError:
        raise
    except (cffi.CDefError, cffi.FFIError, cffi.VerificationMissing) as error:
        raise LayoutError(_parse_failure(error, text)) from None
    except (NotImplementedError, TypeError, ValueError, KeyError, ArithmeticError) as error:
        raise LayoutError(f"cffi cannot lay out the C source: {error}") from None
    except RecursionError:
        raise LayoutError("the C source is nested too deeply") from None
    maker = _ClassMaker(pack, module=sys._getframe(1).f_globals.get("__name__", "__main__"))
    return {name: maker.record(ctype, name) for name, ctype in ctypes.items()}


def _parse(text: str, pack: int | None) -> dict[str, Any]:
    """The complete structs and unions, by name."""
    from packed._c.constants import CheckedParser

    ffi = type(plain_ffi())()
    ffi._parser = CheckedParser()
    with warnings.catch_warnings():
        # `struct s {...} PACKED;` is a variable to cffi, when the macro is another header's.
        warnings.filterwarnings("error", message="Global variable")
        try:
            ffi.cdef(text, pack=pack)
        except UserWarning as warning:
            name = "".join(re.findall(r"'(\w+)' in", str(warning))) or str(warning)
            raise LayoutError(
                f"the C source has {name}, which is a variable or an unknown macro: "
                "remove it, define it, or declare it extern"
            ) from None
    found: dict[str, Any] = {}
    for prefix, names in zip(("", "struct ", "union "), ffi.list_types(), strict=True):
        for name in names:
            ctype = ffi.typeof(prefix + name)
            if is_aggregate(ctype) and ctype.fields is not None:
                key = name if found.get(name, ctype) is ctype else prefix + name
                found[key] = ctype
    return found


def _parse_failure(error: Exception, text: str) -> str:
    # The parser does not say when an unknown type is the cause, which it usually is.
    for found in _TYPE_IN_USE.finditer(text):
        name = found[1]
        is_first_mention = not re.search(rf"\b{name}\b", text[: found.start(1)])
        if is_first_mention and c_identifier(name) == name:
            number = text.count("\n", 0, found.start(1)) + 1
            return (
                f"line {number} of the C source: the type {name} is unknown. "
                "#include is not followed, so declare it in the source or use packed.ffi.include"
            )
    reason = " ".join(str(error).split())
    line = re.search(r"(?:<cdef source string>|^):(\d+)", reason)
    reason = re.sub(r"(?:<cdef source string>|^:)[:\d]*\s*", "", reason)
    where = f"line {line[1]} of the C source" if line else "the C source"
    return f"{where}: {reason}"


class _ClassMaker:
    def __init__(self, pack: int | None, module: str) -> None:
        self._pack = pack
        self._module = module
        self._made: dict[Any, Any] = {}
        self._depth = 0

    def record(self, ctype: Any, fallback: str) -> Any:
        if ctype not in self._made:
            self._depth += 1
            if self._depth > classes.MAX_DEPTH:
                raise LayoutError(f"{fallback} is nested more than {classes.MAX_DEPTH} levels deep")
            self._made[ctype] = self._new_record(ctype, _name_of(ctype, fallback))
            self._depth -= 1
        return self._made[ctype]

    def _new_record(self, ctype: Any, name: str) -> Any:
        members = []
        for c_name, member in ctype.fields:
            field = python_name(c_name)
            if member.bitsize >= 0 and number_kind(member.type) == "char":
                raise LayoutError(f"{name}.{field}: write signed char or unsigned char")
            annotation = self._annotation(member.type, name, field)
            members.append(
                classes.Member(c_name, annotation, first_bit(member), max(member.bitsize, 0))
            )
        size = size_of(ctype) if members else 0  # cffi gives an empty struct a byte
        struct = classes.Struct(
            name, ctype.kind == "union", size, plain_ffi().alignof(ctype), members
        )
        cls = classes.struct_class(struct, {"__module__": self._module}, self._pack)
        require_match(info_of(cls), ctype)
        return cls

    def _annotation(self, ctype: Any, owner: str, field: str) -> Any:
        if is_aggregate(ctype):
            return self.record(ctype, f"{owner}_{field}")
        if ctype.kind == "array":
            return classes.array(self._annotation(ctype.item, owner, field), ctype.length or 0)
        kind = number_kind(ctype)
        if kind is None:
            raise LayoutError(f"{owner}.{field} is {ctype.cname}, which no field type can hold")
        number = classes.number(kind, size_of(ctype))
        if ctype.kind != "enum":
            return number
        if ctype not in self._made:
            make_enum: Any = IntEnum
            name, members = _name_of(ctype, f"{owner}_{field}"), ctype.relements.items()
            self._made[ctype] = make_enum(name, classes.enum_members(members), module=self._module)
        return Annotated[self._made[ctype], number]


def _name_of(ctype: Any, fallback: str) -> str:
    name: str = ctype.cname.split()[-1]
    return fallback if "$" in name else name
