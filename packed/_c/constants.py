"""cffi's parser for `define`, with C's values for constant expressions.

cffi evaluates them in Python's unbounded integers, so that `-1u` is negative and `1 << 31` is not.
"""

from __future__ import annotations

import operator
import re
import struct
from typing import Any, NamedTuple, NoReturn

from cffi.cparser import Parser
from pycparser import c_ast

from packed._core import LayoutError
from packed._platform import IS_WINDOWS


class _Type(NamedTuple):
    """In the order of C's usual arithmetic conversions: the greater of two types wins."""

    bits: int
    is_unsigned: bool

    def wrap(self, value: int) -> int:
        least = 0 if self.is_unsigned else -(1 << self.bits - 1)
        return (value - least) % (1 << self.bits) + least


_INT = _Type(32, False)
_TYPES = (_INT, _Type(32, True), _Type(64, False), _Type(64, True))
_LITERAL = re.compile(r"(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9]\d*)([ul]*)", re.IGNORECASE)
_ESCAPES = dict(zip("abfnrtv\\'\"?", b"\a\b\f\n\r\t\v\\'\"?", strict=True))
_UNARY: dict[str, Any] = {"+": operator.pos, "-": operator.neg, "~": operator.invert}
_ARITHMETIC: dict[str, Any] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1),
    "%": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
_TESTS: dict[str, Any] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda a, b: bool(a and b),
    "||": lambda a, b: bool(a or b),
}


class CheckedParser(Parser):  # type: ignore[misc]
    def _get_struct_union_enum_type(self, kind: str, *arguments: Any, **keywords: Any) -> Any:
        declared = super()._get_struct_union_enum_type(kind, *arguments, **keywords)
        widths = getattr(declared, "fldbitsize", None) or ()
        if IS_WINDOWS and (0 in widths or (kind == "union" and any(n > 0 for n in widths))):
            raise LayoutError(
                "on Windows, cffi misplaces zero-width bitfields and those of a union: "
                "use packed.ffi.include"
            )
        return declared

    def _parse_constant(self, node: Any, partial_length_ok: bool = False) -> Any:
        if isinstance(node, c_ast.ID):
            return super()._parse_constant(node, partial_length_ok)
        # The type of an enumerator beyond int depends on its whole enum, so each is tried.
        values = {self._evaluate(node, wide)[0] for wide in _TYPES[1:]}
        if len(values) > 1:
            _refuse(node, "depends on the type of an enumerator that does not fit an int")
        return values.pop()

    def _evaluate(self, node: Any, wide: _Type) -> tuple[int, _Type]:
        if isinstance(node, c_ast.Constant):
            return _literal(node)
        if isinstance(node, c_ast.ID):
            value = super()._parse_constant(node)
            return _typed(node, value, [_INT, wide, *_TYPES])
        if isinstance(node, c_ast.UnaryOp) and (node.op == "!" or node.op in _UNARY):
            value, kind = self._evaluate(node.expr, wide)
            if node.op == "!":
                return int(not value), _INT
            return _result(node, _UNARY[node.op](value), kind)
        if isinstance(node, c_ast.TernaryOp):
            test, yes, no = (
                self._evaluate(part, wide) for part in (node.cond, node.iftrue, node.iffalse)
            )
            kind = max(yes[1], no[1])
            return kind.wrap((yes if test[0] else no)[0]), kind
        if not isinstance(node, c_ast.BinaryOp):
            _refuse(node, "is more than integer arithmetic: use packed.ffi.include")
        (left, kind), (right, other) = (
            self._evaluate(node.left, wide),
            self._evaluate(node.right, wide),
        )
        if node.op in ("<<", ">>"):
            if not 0 <= right < kind.bits:
                _refuse(node, f"shifts {kind.bits} bits by {right}")
            shifted = left << right if node.op == "<<" else left >> right
            # Compilers let a shift reach the sign bit.
            return _result(node, kind.wrap(shifted) if shifted >> kind.bits == 0 else shifted, kind)
        kind = max(kind, other)
        if node.op in _TESTS:
            return int(_TESTS[node.op](kind.wrap(left), kind.wrap(right))), _INT
        if node.op in "/%" and right == 0:
            _refuse(node, "divides by zero")
        return _result(node, _ARITHMETIC[node.op](kind.wrap(left), kind.wrap(right)), kind)


def _result(node: Any, value: int, kind: _Type) -> tuple[int, _Type]:
    return (kind.wrap(value), kind) if kind.is_unsigned else _typed(node, value, [kind])


def _typed(node: Any, value: int, candidates: list[_Type]) -> tuple[int, _Type]:
    for kind in candidates:
        if kind.wrap(value) == value:
            return value, kind
    _refuse(node, "overflows its type")


def _literal(node: Any) -> tuple[int, _Type]:
    text = node.value
    if found := _LITERAL.fullmatch(text):
        digits, suffix = found[1], found[2].lower()
        least = (32, 8 * struct.calcsize("l"), 64)[suffix.count("l")]
        signs = [True] if "u" in suffix else [False, True] if digits[0] == "0" else [False]
        value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
        return _typed(
            node, value, [t for t in _TYPES if t.bits >= least and t.is_unsigned in signs]
        )
    if found := re.fullmatch(r"'(?:([^\\])|\\([0-7]{1,3})|\\x([0-9a-fA-F]+)|\\(.))'", text):
        plain, octal, hexadecimal, escape = found.groups()
        if octal or hexadecimal:
            code = int(octal, 8) if octal else int(hexadecimal, 16)
        else:
            code = ord(plain) if plain else _ESCAPES.get(escape, 128)
        if code < 128:  # above, it depends on whether char has a sign
            return code, _INT
    _refuse(node, f"has {text}, which is not an integer or an ASCII character")


def _refuse(node: Any, reason: str) -> NoReturn:
    where = f"line {node.coord.line} of the C source" if node.coord else "the C source"
    raise LayoutError(f"{where}: a constant {reason}")
