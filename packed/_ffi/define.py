"""Record classes from C declarations."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Iterator
from enum import IntEnum
from itertools import count
from operator import attrgetter
from types import new_class
from typing import Annotated, Any

from packed import _markers
from packed._containers.sequences import Array
from packed._core import LayoutError
from packed._ffi.c_types import (
    UNNAMED,
    UNNAMED_FIELD,
    first_bit,
    is_aggregate,
    number_kind,
    plain_ffi,
    python_name,
    size_of,
)
from packed._ffi.compare import require_match
from packed._ffi.header import declarations_in
from packed._interop.c_names import c_identifier
from packed._markers import Bits, Length
from packed._records.metaclass import PackedObject
from packed._types.annotations import info_of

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
    ffi = type(plain_ffi())()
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
                "#include is not followed, so declare it in the source"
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
            if self._depth > 64:
                raise LayoutError(f"{fallback} is nested more than 64 levels deep")
            self._made[ctype] = self._new_record(ctype, _name_of(ctype, fallback))
            self._depth -= 1
        return self._made[ctype]

    def _new_record(self, ctype: Any, name: str) -> Any:
        annotations: dict[str, Any] = {}
        namespace: dict[str, Any] = {"__module__": self._module, "__annotations__": annotations}
        taken = dict(ctype.fields)
        spare_names = (f"{UNNAMED}{n}" for n in count(1) if f"{UNNAMED}{n}" not in taken)
        for c_name, member, filler in self._with_fillers(ctype):
            if member is None:
                annotations[next(spare_names)] = filler
                continue
            field = python_name(c_name)
            if field in annotations:
                raise LayoutError(f"two members of {ctype.cname} would both be named {field}")
            annotation = self._annotation(member.type, name, field)
            if member.bitsize >= 0:
                if number_kind(member.type) == "char":
                    raise LayoutError(f"{name}.{field}: write signed char or unsigned char")
                annotation = Annotated[annotation, Bits(member.bitsize)]
            annotations[field] = annotation
            if UNNAMED_FIELD.fullmatch(field) and is_aggregate(member.type):
                namespace |= {inner: _forward(field, inner) for inner in _reachable(member.type)}
        options = {"layout": "c", "pack": self._pack, "union": ctype.kind == "union"}
        cls = new_class(name, (PackedObject,), options, lambda body: body.update(namespace))
        require_match(info_of(cls), ctype)
        return cls

    def _with_fillers(self, ctype: Any) -> Iterator[tuple[str, Any, Any]]:
        """The members, and annotations for the gaps that only unnamed bitfields can explain."""
        reached = 0
        is_union = ctype.kind == "union"
        for name, member in ctype.fields:
            start = first_bit(member)
            unit = 8 * min(_alignment(member.type), self._pack or 16)
            if member.bitsize >= 0 and reached % unit + member.bitsize <= 8 * size_of(member.type):
                expected = reached
            else:
                expected = _round_up(reached, unit)
            if start > expected:
                yield from (("", None, filler) for filler in _fillers(reached, start))
            yield name, member, None
            width = member.bitsize if member.bitsize >= 0 else 8 * size_of(member.type)
            reached = max(reached, start + width)
        end = 8 * size_of(ctype)
        if ctype.fields and end > _round_up(reached, 8 * _alignment(ctype)):
            yield from (("", None, filler) for filler in _fillers(0 if is_union else reached, end))

    def _annotation(self, ctype: Any, owner: str, field: str) -> Any:
        if is_aggregate(ctype):
            return self.record(ctype, f"{owner}_{field}")
        if ctype.kind == "array":
            length = Length(ctype.length or 0)
            if number_kind(ctype.item) == "char":
                return Annotated[bytes, length]
            return Annotated[Array[self._annotation(ctype.item, owner, field)], length]  # type: ignore[misc]
        kind = number_kind(ctype)
        if kind is None:
            raise LayoutError(f"{owner}.{field} is {ctype.cname}, which no field type can hold")
        if kind in ("char", "bool"):
            return bool if kind == "bool" else Annotated[bytes, Length(1)]
        number = getattr(_markers, f"{kind[0]}{8 * size_of(ctype)}")
        if ctype.kind != "enum":
            return number
        if ctype not in self._made:
            members = {_enumerator(name): value for name, value in ctype.relements.items()}
            ordered = sorted(members.items(), key=lambda member: member[1])
            make_enum: Any = IntEnum
            name = _name_of(ctype, f"{owner}_{field}")
            self._made[ctype] = make_enum(name, ordered, module=self._module)
        return Annotated[self._made[ctype], number]


def _name_of(ctype: Any, fallback: str) -> str:
    name: str = ctype.cname.split()[-1]
    return fallback if "$" in name else name


def _enumerator(c_name: str) -> str:
    """Enum keeps "mro" and some names that start with an underscore for itself."""
    return "c" + c_name if c_name[0] == "_" or c_name == "mro" else python_name(c_name)


def _alignment(ctype: Any) -> int:
    return int(plain_ffi().alignof(ctype))


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _fillers(start: int, end: int) -> Iterator[Any]:
    """Fields that cover a range of bits without raising the alignment of their record."""
    head = min(-start % 8, end - start)
    whole, tail = divmod(end - start - head, 8)
    if head:
        yield Annotated[_markers.u8, Bits(head)]
    if whole:
        yield Annotated[bytes, Length(whole)]
    if tail:
        yield Annotated[_markers.u8, Bits(tail)]


def _reachable(ctype: Any) -> Iterator[str]:
    """The names that C lets a parent use for the members of its anonymous member."""
    for name, member in ctype.fields:
        if UNNAMED_FIELD.fullmatch(name) and is_aggregate(member.type):
            yield from _reachable(member.type)
        else:
            yield python_name(name)


def _forward(holder: str, name: str) -> property:
    def assign(record: object, value: object) -> None:
        setattr(getattr(record, holder), name, value)

    return property(attrgetter(f"{holder}.{name}"), assign)
