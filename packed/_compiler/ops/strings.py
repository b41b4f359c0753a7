"""Python's own str and bytes. CPython does the work, and the results are typed.

But for characters, the rules are fallbacks that take any value of the class: text from a field is
boxed for them. The items of bytes are in `arrays/buffers.py`.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from types import MethodDescriptorType

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, constant, integer, need, rule, ty
from packed._compiler.infer.calls import by_api, call_method
from packed._compiler.ops.builtin_iterators import ByIndex, Indexed
from packed._compiler.ops.collections import collection
from packed._compiler.ops.numbers.integers import COMPARISONS, with_in_place
from packed._compiler.ops.tuples import Slice, checked_position, ends_of, simple_ends

STR = ty.Object(str)
CODE_POINT = ty.Int(0, 0x10FFFF)
_ASCII = [chr(point) for point in range(128)]
_STRINGS = (str, bytes)
_PLAIN = (str, bytes, int, float, bool, type(None))  # no Python code has a say in what these do
_HAS_LEGACY_STRINGS = sys.version_info < (3, 12)  # whose length is unknown until it is asked for
_MOST_PIECES = 8
_EMPTY = constant("")
_SHOWN_BY: dict[object, str] = {str: "PyObject_Str", repr: "PyObject_Repr", ascii: "PyObject_ASCII"}
_SEARCHES = str.find, str.rfind, str.startswith, str.endswith
_MEMBERS = [each for cls in _STRINGS for name, each in vars(cls).items() if name[0] != "_"]
_METHODS = [each for each in _MEMBERS if isinstance(each, MethodDescriptorType)]
_SAME_CLASS = """capitalize casefold center expandtabs format format_map join ljust lower lstrip
removeprefix removesuffix replace rjust rstrip strip swapcase title translate upper zfill"""
_fallback = partial(rule, fallback=True)


class Character(ty.Type):
    """A str of one character, which is kept as its code point until an object is needed."""

    kinds, cls, family = ("i64",), str, STR

    def merged(self, other: ty.Type) -> ty.Type:
        return self if other == self else STR

    def reboxed(self) -> ty.Type:
        return STR

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.routine("box_character", value)


CHARACTER = Character()

rule(len, Character)(lambda c, letter: integer(1))
rule(operator.truth, Character)(lambda c, letter: boolean(True))
rule(ord, Character)(lambda c, letter: Value(CODE_POINT, letter.atom))


@rule(chr, ty.Int)
def character(c: Context, point: Value) -> Value:
    return Value(CHARACTER, c.limited(point, CODE_POINT, chr, point).atom)


def _point_of(letter: Value) -> Value | None:
    if isinstance(letter.type, Character):
        return Value(CODE_POINT, letter.atom)
    text = letter.known
    return integer(ord(text)) if type(text) is str and len(text) == 1 else None


@rule.for_each(COMPARISONS, Character, Character | ty.Known, either_order=True)
def compare_letters(function: object, c: Context, left: Value, right: Value) -> Value:
    return c.apply(function, need(_point_of(left)), need(_point_of(right)))


def _passes(c: Context, letter: Value, test: Callable[[str], bool]) -> ir.Atom:
    """Whether the character is one of those in ASCII for which the test is true."""
    bits = ir.Literal("i128", sum(test(each) << point for point, each in enumerate(_ASCII)))
    shifted = c.binary("lshr", bits, c.resized(c.binary("and", letter.atom, 127), "i128"))
    is_set = c.nonzero(c.binary("and", c.resized(shifted, "i64"), 1))
    return c.all_of(c.compare("ult", letter.atom, len(_ASCII)), is_set)


@rule(operator.contains, str, Character)
def among(c: Context, text: str, letter: Value) -> Value:
    need(type(text) is str and text.isascii())
    return boolean(_passes(c, letter, text.__contains__))


@rule.for_each([test for name, test in vars(str).items() if name.startswith("is")], Character)
def predicate(test: Callable[[str], bool], c: Context, letter: Value) -> Value:
    return c.either(
        c.compare("ult", letter.atom, len(_ASCII)),
        lambda: boolean(_passes(c, letter, test)),
        lambda: boolean(c.compare("eq", c.invoke(test, letter), ir.address_of(True))),
        likely=True,
    )


def _is_str(given: ty.Type) -> bool:
    return given.cls is str


def _is_string(given: ty.Type) -> bool:
    return given.cls in _STRINGS


def _has_state(c: Context, text: ir.Atom, name: str) -> ir.Atom:
    bits = ir.from_runtime(name)
    state = c.load("i32", text, "PyASCIIObject.state", ir.FIXED)
    return c.compare("eq", c.binary("and", state, bits), bits)


def is_ascii(c: Context, text: ir.Atom) -> ir.Atom:
    return _has_state(c, text, "COMPACT_ASCII")


def length_of(c: Context, cls: type, string: ir.Atom) -> ir.Atom:
    """Of bytes, or of a str that is compact, as an ASCII one is."""
    member = "PyASCIIObject.length" if cls is str else "PyVarObject.ob_size"
    return c.load("i64", string, member, ir.FIXED)


def start_of(c: Context, cls: type, string: ir.Atom) -> ir.Atom:
    """The first byte of bytes, or of an ASCII str."""
    return c.offset(string, "sizeof(PyASCIIObject)" if cls is str else "PyBytesObject.ob_sval")


def _is_plain(given: ty.Type) -> bool:
    if isinstance(given, ty.Tuple):
        return all(map(_is_plain, given.parts))
    return all(each.cls in _PLAIN for each in given.members)


def _typed(c: Context, result: ir.Atom, usual: ty.Type, *operands: Value) -> Value:
    """A result that has its usual type, unless an operand's own methods can make it another."""
    if not all(_is_plain(each.type) for each in operands):
        return c.guess(result, usual)
    return Value(usual, result) if isinstance(usual, ty.Object) else c.expect(result, usual)


@_fallback(len, _is_string)
def length(c: Context, string: Value) -> Value:
    if isinstance(subject := string.known, str | bytes):
        return integer(len(subject))
    held, cls = c.box(string), str if _is_str(string.type) else bytes
    stored = Value(ty.LENGTH, length_of(c, cls, held))
    if cls is bytes or not _HAS_LEGACY_STRINGS:
        return stored

    def asked() -> Value:
        return Value(ty.LENGTH, c.routine("PyUnicode_GetLength", held))

    return c.either(_has_state(c, held, "COMPACT"), lambda: stored, asked, likely=True)


_fallback(hash, _is_string)(lambda c, string: Value(ty.I64, c.routine("PyObject_Hash", string)))


@rule.for_each(COMPARISONS, _is_string, _is_string, fallback=True)
def compare(function: object, c: Context, left: Value, right: Value) -> Value:
    need(left.type.cls is right.type.cls)
    name = COMPARISONS[function]
    if name not in ("eq", "ne"):
        return boolean(c.compare(f"s{name}", c.routine("string_order", left, right), 0))

    def by_routine() -> Value:
        return boolean(c.compare(name, c.routine("string_difference", left, right), 0))

    other, letter = (right, left.known) if type(left.known) is str else (left, right.known)
    if not (type(letter) is str and len(letter) == 1 and letter.isascii()):
        return by_routine()
    held = c.box(other)
    first = c.load("i8", start_of(c, str, held), 0, ir.FIXED)  # in the header, if it is not ASCII
    is_short = c.compare("eq", length_of(c, str, held), 1)
    is_it = c.all_of(is_short, c.compare("eq", first, ord(letter)), is_ascii(c, held))
    answer = boolean(is_it if name == "eq" else c.negated(is_it))
    is_sure = _has_state(c, held, "COMPACT") if _HAS_LEGACY_STRINGS else ir.TRUE
    return c.either(is_sure, lambda: answer, by_routine, True)


@_fallback(operator.contains, _is_string, _is_string)
def contains(c: Context, string: Value, part: Value) -> Value:
    return boolean(c.nonzero(c.routine("has_substring", string, part)))


@rule.for_each(with_in_place("add"), ty.Type, ty.Type, fallback=True)
def add(function: object, c: Context, left: Value, right: Value) -> Value:
    """As in the interpreter, a str that is not needed again is lengthened where it lies."""
    classes = left.type.cls, right.type.cls
    if classes == (bytes, bytes):
        return Value(ty.Object(bytes), c.routine("PyNumber_Add", left, right))
    is_unknown = [isinstance(v.type, ty.Object) and v.type.cls is None for v in (left, right)]
    need(classes == (str, str) or (str in classes and any(is_unknown)))
    first, second = c.box(left), c.box(right)
    # Two strs fail only for want of memory, and the interpreter then unbinds the variable too.
    with c.consuming(first) if classes == (str, str) else nullcontext():
        total = c.routine("append_or_add", c.give_up(first), second, function is operator.iadd)
    return _typed(c, total, STR, left, right)


@rule.for_each([operator.mul], _is_string, ty.Whole, either_order=True, fallback=True)
@rule.for_each([operator.imul], _is_string, ty.Whole, fallback=True)
@rule.for_each(with_in_place("mod"), _is_string, ty.Type, fallback=True)
def repeat_or_fill(function: object, c: Context, left: Value, right: Value) -> Value:
    usual = ty.Object((left if _is_string(left.type) else right).type.cls)
    return _typed(c, by_api(c, function, left, right), usual, left, right)


def _item_at(c: Context, text: ir.Atom, position: ir.Atom) -> Value:
    def byte() -> Value:
        found = c.load("i8", c.offset(start_of(c, str, text), position), 0, ir.FIXED)
        c.do("keep", text)
        return Value(CHARACTER, c.resized(found, "i64", signed=False))

    def any_width() -> Value:
        return Value(CHARACTER, c.routine("code_point_at", text, position))

    return c.either(is_ascii(c, text), byte, any_width, likely=True)


@_fallback(operator.getitem, _is_str, ty.Whole)
def item(c: Context, string: Value, number: Value) -> Value:
    index, text = c.as_index(number), c.box(string)
    count = length(c, Value(STR, text)).atom
    return _item_at(c, text, checked_position(c, index, count, operator.getitem, text, index.atom))


@_fallback(operator.getitem, _is_string, Slice)
def part(c: Context, string: Value, cut: Value) -> Value:
    if ends := simple_ends(c, cut):
        return Value(ty.Object(string.type.cls), c.routine("substring", c.box(string), *ends))
    return Value(ty.Object(string.type.cls), c.invoke(operator.getitem, string, cut))


def _characters(c: Context, text: Value, count: Value) -> Indexed:
    return count.atom, partial(_item_at, c, text.atom)


@_fallback(intrinsics.iterate, _is_str)
def iterate(c: Context, string: Value) -> Value:
    text = Value(STR, c.box(string))
    return ByIndex.over(_characters, text, length(c, text))


@_fallback(ord, _is_string)
def code_point(c: Context, string: Value) -> Value:
    if isinstance(subject := string.known, str | bytes) and len(subject) == 1:
        return integer(ord(subject))
    whole = Value(ty.Object(string.type.cls), c.box(string))
    c.check(c.compare("eq", length(c, whole).atom, 1), ord, whole)
    if _is_str(string.type):
        return Value(CODE_POINT, c.routine("code_point_at", whole, 0))
    return c.apply(operator.getitem, whole, 0)


# Whatever else `ord` accepts, it gives no more than a code point.
rule(ord, ty.Object, last=True)(lambda c, letter: c.invoke_as(CODE_POINT, ord, letter))
_fallback(bytes, lambda given: given.cls in (list, bytearray))(
    lambda c, items: c.guess(c.delegate(bytes, items), ty.Object(bytes))
)
_fallback(int, _is_string)(lambda c, string: c.guess(c.routine("parse_int", string), ty.I64))
_fallback(int, _is_string, ty.Whole)(lambda c, *given: c.guess(c.invoke(int, *given), ty.I64))


@_fallback(float, _is_string)
def parse_float(c: Context, string: Value) -> Value:
    return c.expect(c.routine("PyFloat_FromString", string), ty.FLOAT)


@rule.for_each(_SHOWN_BY, ty.Type, last=True)
def shown(function: object, c: Context, value: Value) -> Value:
    if function is str and _is_str(value.type):
        return value
    if isinstance(value.type, ty.Int) and value.atom.kind == "i64":
        return Value(STR, c.routine("decimal_digits", value))
    return _typed(c, c.routine(_SHOWN_BY[function], value), STR, value)


@rule.for_each([bin, oct, hex], ty.Int)
def in_base(function: object, c: Context, number: Value) -> Value:
    return Value(STR, c.invoke(function, number))


@rule(format, ty.Type, _is_str, optional=1, last=True)
def formatted(c: Context, value: Value, spec: Value = _EMPTY) -> Value:
    if spec.known == "" and value.type.cls in _PLAIN:
        return c.apply(str, value)
    return _typed(c, c.routine("PyObject_Format", value, spec), STR, value)


@rule(intrinsics.build_string, ...)
def build_string(c: Context, *pieces: Value) -> Value:
    held = [c.box(piece) for piece in pieces]
    while len(held) > _MOST_PIECES:
        held[:_MOST_PIECES] = [c.routine("concatenate", *held[:_MOST_PIECES])]
    return Value(STR, c.routine("concatenate", *held))


@rule.for_each(_SEARCHES, _is_str, _is_str, ty.Type, ty.Type, optional=2, fallback=True)
def search(method: object, c: Context, text: Value, wanted: Value, *given: Value) -> Value:
    ends = need(ends_of(c, given))
    operands = c.box(text), c.box(wanted), *ends
    direction = 1 if method in (str.find, str.endswith) else -1
    if method in (str.startswith, str.endswith):
        return boolean(c.nonzero(c.routine("PyUnicode_Tailmatch", *operands, direction)))
    following = c.routine("find_in_str", *operands, direction)
    return Value(ty.Int(-1, ty.LENGTH.high), c.binary("sub", following, 1))


@_fallback(str.join, _is_str, ty.Type)
def join(c: Context, separator: Value, items: Value) -> Value:
    listed = c.apply(list, items) if ty.is_lazy(items) else items
    return Value(STR, c.routine("PyUnicode_Join", separator, listed))


def _result_type(cls: type, name: str) -> ty.Type | None:
    if name.startswith("is") or name.endswith("with"):
        return ty.BOOL
    if name.endswith(("split", "splitlines")):
        return collection(list, ty.Object(cls))
    if name.endswith("partition"):
        return ty.Tuple((ty.Object(cls),) * 3)
    if name.endswith(("count", "find", "index")):
        return ty.I64
    others = {"encode": ty.Object(bytes), "decode": STR, "hex": STR}
    return ty.Object(cls) if name in _SAME_CLASS.split() else others.get(name)


@rule.for_each(_METHODS, _is_string, ..., keywords=True, last=True)
def call(method: MethodDescriptorType, c: Context, /, *given: Value, **keywords: Value) -> Value:
    need(given[0].type.cls is method.__objclass__)
    usual = need(_result_type(method.__objclass__, method.__name__))
    result = None if keywords else call_method(c, method, given)
    result = result or c.invoke(method, *given, keywords=keywords)
    if method.__name__ in ("encode", "decode") and len(given) + len(keywords) > 1:
        return c.guess(result, usual)  # a codec may be anyone's code
    return _typed(c, result, usual, *given, *keywords.values())
