"""Python's own str and bytes. CPython does the work, and the results are typed.

The rules are fallbacks, and take any value of the class: text from a field is boxed for them.
The items of bytes are in `arrays/buffers.py`.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from packed._compiler.frontend import intrinsics
from packed._compiler.infer.builder import FIXED, NO_OBJECT, from_runtime, word
from packed._compiler.infer.c_api import call_method
from packed._compiler.infer.context import Context, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.frames import is_lazy
from packed._compiler.infer.values.iterators import Iterator
from packed._compiler.infer.values.lattice import Known, Object, Type, Value, members_of
from packed._compiler.infer.values.scalars import (
    BOOL,
    FLOAT,
    I64,
    LENGTH,
    Int,
    Tuple,
    boolean,
    integer,
)
from packed._compiler.ir.nodes import Atom, Block, Effect, Routine
from packed._compiler.ops.collections import collection
from packed._compiler.ops.numbers.integers import COMPARISONS, Whole, as_index, within
from packed._compiler.ops.standard.characters import CHARACTER, CODE_POINT, STR
from packed._compiler.ops.tuples import Slice, ends_of, from_start, simple_ends
from packed._compiler.runtime import failures

_STRINGS = (str, bytes)
_PLAIN = (str, bytes, int, float, bool, type(None))  # no Python code has a say in what these do
_HAS_LEGACY_STRINGS = sys.version_info < (3, 12)  # whose length is unknown until it is asked for
_MOST_PIECES = 8

_QUIET = Effect.READS | Effect.NEEDS_GIL | Effect.FAILS
# This may free or move its first operand, so nothing can stay borrowed across it.
_APPEND = Routine("append_or_add", "ref", ("ptr", "ref", "i64"), Effect.ANY)
_CODE_POINT_AT = Routine("code_point_at", "i64", ("ref", "i64"), Effect.READS)
_DIFFERENCE = Routine("string_difference", "i32", ("ref", "ref"), Effect.READS)
_ORDER = Routine("string_order", "i32", ("ref", "ref"), Effect.READS)
_CONCATENATE = Routine("concatenate", "ref", ("ref",) * _MOST_PIECES, _QUIET)
_CONTAINS = Routine("PySequence_Contains", "i32", ("ref", "ref"), _QUIET)
_DIGITS = Routine("decimal_digits", "ref", ("i64",), _QUIET)
_FIND = Routine("find_in_str", "i64", ("ref", "ref", "i64", "i64", "i64"), _QUIET)
_HASH = Routine("PyObject_Hash", "i64", ("ref",), Effect.READS | Effect.NEEDS_GIL)
_LENGTH = Routine("PyUnicode_GetLength", "i64", ("ref",), _QUIET)
_MATCH = Routine("PyUnicode_Tailmatch", "i64", ("ref", "ref", "i64", "i64", "i32"), _QUIET)
_SUBSTRING = Routine("substring", "ref", ("ref", "i64", "i64"), _QUIET)

_fallback = partial(rule, fallback=True)


def _has_state(c: Context, text: Atom, name: str) -> Atom:
    bits = from_runtime(name)
    state = c.load("i32", text, "PyASCIIObject.state", FIXED)
    c.do("keep", text)
    return c.compare("eq", c.binary("and", state, bits), bits)


def is_ascii(c: Context, text: Atom) -> Atom:
    return _has_state(c, text, "COMPACT_ASCII")


def length_of(c: Context, cls: type, string: Atom) -> Atom:
    """Of bytes, or of a str that is compact, as an ASCII one is."""
    member = "PyASCIIObject.length" if cls is str else "PyVarObject.ob_size"
    count = c.load("i64", string, member, FIXED)
    c.do("keep", string)
    return count


def start_of(c: Context, cls: type, string: Atom) -> Atom:
    """The first byte of bytes, or of an ASCII str."""
    return c.offset(string, "sizeof(PyASCIIObject)" if cls is str else "PyBytesObject.ob_sval")


def _are_alike(left: Value, right: Value) -> bool:
    return left.type.cls in _STRINGS and left.type.cls is right.type.cls


def _is_plain(given: Type) -> bool:
    if isinstance(given, Tuple):
        return all(map(_is_plain, given.parts))
    return all(each.cls in _PLAIN for each in members_of(given))


def _typed(c: Context, result: Atom, usual: Type, *operands: Value) -> Value:
    """A result that has its usual type, unless an operand's own methods can make it another."""
    if not all(_is_plain(each.type) for each in operands):
        return c.guess(result, usual)
    if isinstance(usual, Object):
        return Value(usual, result)
    return c.expect(result, usual, failures.changed_type)


def _by_api(c: Context, name: str, *operands: Value) -> Atom:
    """Calls a function of CPython that takes objects and gives one."""
    routine = Routine(name, "ref", ("ref",) * len(operands), Effect.ANY)
    return c.routine(routine, *map(c.box, operands))


def _as_object(c: Context, string: Value) -> Value:
    return Value(Object(string.type.cls), c.box(string))


@_fallback(len, Type)
def length(c: Context, string: Value) -> Value | None:
    cls, subject = string.type.cls, known(string)
    if cls is None or cls not in _STRINGS:
        return None
    if isinstance(subject, str | bytes):
        return integer(len(subject))
    held = c.box(string)
    stored = Value(LENGTH, length_of(c, cls, held))
    if cls is bytes or not _HAS_LEGACY_STRINGS:
        return stored
    asked = partial(c.routine, _LENGTH, held)
    return c.either(
        _has_state(c, held, "COMPACT"), lambda: stored, lambda: Value(LENGTH, asked()), likely=True
    )


@_fallback(hash, Type)
def hash_string(c: Context, string: Value) -> Value | None:
    return Value(I64, c.routine(_HASH, c.box(string))) if string.type.cls in _STRINGS else None


def _compare(name: str, c: Context, left: Value, right: Value) -> Value | None:
    if not _are_alike(left, right):
        return None
    routine, predicate = (_DIFFERENCE, name) if name in ("eq", "ne") else (_ORDER, f"s{name}")
    return boolean(c.compare(predicate, c.routine(routine, c.box(left), c.box(right)), 0))


for _function, _name in COMPARISONS.items():
    _fallback(_function, Type, Type)(partial(_compare, _name))


@_fallback(operator.contains, Type, Type)
def contains(c: Context, string: Value, part: Value) -> Value | None:
    if not _are_alike(string, part):
        return None
    return boolean(c.compare("ne", c.routine(_CONTAINS, c.box(string), c.box(part)), 0))


def _add(in_place: bool, c: Context, left: Value, right: Value) -> Value | None:
    """As in the interpreter, a str that is not needed again is lengthened where it lies."""
    classes = left.type.cls, right.type.cls
    if classes == (bytes, bytes):
        return Value(Object(bytes), _by_api(c, "PyNumber_Add", left, right))
    is_unknown = [isinstance(v.type, Object) and v.type.cls is None for v in (left, right)]
    if str not in classes or (classes != (str, str) and not any(is_unknown)):
        return None
    first, second = c.box(left), c.box(right)
    # Two strs fail only for want of memory, and the interpreter then unbinds the variable too.
    with c.consuming(first) if classes == (str, str) else nullcontext():
        total = c.routine(_APPEND, c.give_up(first), second, word(in_place))
    return _typed(c, total, STR, left, right)


_fallback(operator.add, Type, Type)(partial(_add, False))
_fallback(operator.iadd, Type, Type)(partial(_add, True))


@_fallback(operator.mul, Type, Whole)
@_fallback(operator.imul, Type, Whole)
@_fallback(operator.mul, Whole, Type)
def repeat(c: Context, left: Value, right: Value) -> Value | None:
    cls = right.type.cls if isinstance(left.type, Whole) else left.type.cls
    if cls not in _STRINGS:
        return None
    return Value(Object(cls), _by_api(c, "PyNumber_Multiply", left, right))


@_fallback(operator.mod, Type, Type)
@_fallback(operator.imod, Type, Type)
def interpolate(c: Context, template: Value, values: Value) -> Value | None:
    if template.type.cls not in _STRINGS:
        return None
    result = _by_api(c, "PyNumber_Remainder", template, values)
    return _typed(c, result, Object(template.type.cls), values)


def _item_at(c: Context, text: Value, position: Atom) -> Value:
    def byte() -> Value:
        found = c.load("i8", c.offset(start_of(c, str, text.atom), position), 0, FIXED)
        c.do("keep", text.atom)
        return Value(CHARACTER, c.resized(found, "i64", signed=False))

    def any_width() -> Value:
        return Value(CHARACTER, c.routine(_CODE_POINT_AT, text.atom, position))

    return c.either(is_ascii(c, text.atom), byte, any_width, likely=True)


@_fallback(operator.getitem, Type, Whole)
def item(c: Context, given: Value, number: Value) -> Value | None:
    index = as_index(c, number) if given.type.cls is str else None
    if index is None:
        return None
    string = _as_object(c, given)
    count = c.apply(len, string).atom
    position = from_start(c, index, count)
    c.check(c.compare("ult", position, count), operator.getitem, string.atom, index.atom)
    return _item_at(c, string, position)


@_fallback(operator.getitem, Type, Slice)
def part(c: Context, string: Value, cut: Value) -> Value | None:
    if string.type.cls not in _STRINGS:
        return None
    found = simple_ends(c, cut)
    if found is None:
        return Value(Object(string.type.cls), c.invoke(operator.getitem, string, cut))
    return Value(Object(string.type.cls), c.routine(_SUBSTRING, c.box(string), *found))


@dataclass(frozen=True)
class StringIterator(Iterator):
    """Its parts are the string, its length and the next index."""

    def box(self, c: Context, value: Value) -> Atom:
        return c.invoke(iter, value.parts[0])

    def advance(self, c: Context, value: Value, exhausted: Block) -> tuple[Value, Value]:
        string, count, index = value.parts
        c.leave_unless(c.compare("slt", index.atom, count.atom), exhausted)
        after = Value(LENGTH, c.binary("add", index.atom, 1, "nsw"))
        return _item_at(c, string, index.atom), StringIterator.of([string, count, after])


@_fallback(intrinsics.iterate, Type)
def iterate(c: Context, given: Value) -> Value | None:
    if given.type.cls is not str:
        return None
    string = _as_object(c, given)
    return StringIterator.of([string, c.apply(len, string), Value(LENGTH, word(0))])


@_fallback(ord, Type)
def code_point(c: Context, given: Value) -> Value | None:
    subject = known(given)
    if isinstance(subject, str | bytes) and len(subject) == 1:
        return integer(ord(subject))
    if given.type.cls is not str:
        return None
    text = _as_object(c, given)
    c.check(c.compare("eq", c.apply(len, text).atom, 1), ord, text.atom)
    return Value(CODE_POINT, c.routine(_CODE_POINT_AT, text.atom, word(0)))


@rule(chr, Int)
def character(c: Context, point: Value) -> Value:
    c.check(within(c, point, CODE_POINT), chr, c.passed(point))
    return Value(CHARACTER, c.resized(point.atom, "i64"))


@_fallback(int, Type)
@_fallback(int, Type, Whole)
def parse_int(c: Context, string: Value, *base: Value) -> Value | None:
    if string.type.cls not in _STRINGS:
        return None
    return c.guess(c.invoke(int, string, *base) if base else _by_api(c, "parse_int", string), I64)


@_fallback(float, Type)
def parse_float(c: Context, string: Value) -> Value | None:
    if string.type.cls not in _STRINGS:
        return None
    return _typed(c, _by_api(c, "PyFloat_FromString", string), FLOAT)


def _shown(name: str, c: Context, value: Value) -> Value:
    if name == "PyObject_Str" and value.type.cls is str:
        return value
    if isinstance(value.type, Int) and value.atom.kind == "i64":
        return Value(STR, c.routine(_DIGITS, value.atom))
    return _typed(c, _by_api(c, name, value), STR, value)


for _show, _name in ((str, "Str"), (repr, "Repr"), (ascii, "ASCII")):
    rule(_show, Type, last=True)(partial(_shown, f"PyObject_{_name}"))
for _in_base in (bin, oct, hex):
    rule(_in_base, Int)(partial(lambda f, c, number: Value(STR, c.invoke(f, number)), _in_base))


@rule(format, Type, last=True)
@rule(format, Type, Type, last=True)
def formatted(c: Context, value: Value, spec: Value = Value(Known(""))) -> Value | None:  # noqa: B008
    if spec.type.cls is not str:
        return None
    if known(spec) == "" and value.type.cls in _PLAIN:
        return c.apply(str, value)
    return _typed(c, _by_api(c, "PyObject_Format", value, spec), STR, value)


@rule(intrinsics.build_string, ...)
def build_string(c: Context, *pieces: Value) -> Value:
    held = [c.box(piece) for piece in pieces]
    while True:
        some, held = held[:_MOST_PIECES], held[_MOST_PIECES:]
        whole = c.routine(_CONCATENATE, *some, *[NO_OBJECT] * (_MOST_PIECES - len(some)))
        if not held:
            return Value(STR, whole)
        held.insert(0, whole)


def _search(name: str, c: Context, text: Value, wanted: Value, *given: Value) -> Value | None:
    ends = ends_of(c, list(given)) if _are_alike(text, wanted) and len(given) <= 2 else None
    if ends is None or text.type.cls is not str:
        return None
    operands = c.box(text), c.box(wanted), *ends
    direction = word(1 if name in ("find", "endswith") else -1)
    if name.endswith("with"):
        matches = c.routine(_MATCH, *operands, c.resized(direction, "i32"))
        return boolean(c.compare("ne", matches, 0))
    return Value(Int(-1, LENGTH.high), c.binary("sub", c.routine(_FIND, *operands, direction), 1))


for _name in ("find", "rfind", "startswith", "endswith"):
    _fallback(vars(str)[_name], Type, Type, ...)(partial(_search, _name))


@_fallback(str.join, Type, Type)
def join(c: Context, separator: Value, items: Value) -> Value | None:
    if separator.type.cls is not str:
        return None
    listed = c.apply(list, items) if is_lazy(items) else items
    return Value(STR, _by_api(c, "PyUnicode_Join", separator, listed))


_SAME_CLASS = """capitalize casefold center expandtabs format format_map join ljust lower lstrip
removeprefix removesuffix replace rjust rstrip strip swapcase title translate upper zfill"""


def _result_type(cls: type, name: str) -> Type | None:
    if name.startswith("is") or name.endswith("with"):
        return BOOL
    if name.endswith(("split", "splitlines")):
        return collection(list, Object(cls))
    if name.endswith("partition"):
        return Tuple((Object(cls),) * 3)
    if name.endswith(("count", "find", "index")):
        return I64
    others = {"encode": Object(bytes), "decode": STR, "hex": STR}
    return Object(cls) if name in _SAME_CLASS.split() else others.get(name)


def _method(
    method: Callable[..., object], cls: type, c: Context, *arguments: Value, **keywords: Value
) -> Value | None:
    usual = _result_type(cls, method.__name__)
    if usual is None or arguments[0].type.cls is not cls:
        return None
    result = None if keywords else call_method(c, method, arguments)
    result = result or c.invoke(method, *arguments, keywords=keywords)
    if method.__name__ in ("encode", "decode") and len(arguments) + len(keywords) > 1:
        return c.guess(result, usual)  # a codec may be anyone's code
    return _typed(c, result, usual, *arguments, *keywords.values())


for _cls in _STRINGS:
    for _name, _found in vars(_cls).items():
        if not _name.startswith("_") and type(_found) is type(str.join):
            rule(_found, Type, ..., keywords=True, last=True)(partial(_method, _found, _cls))
