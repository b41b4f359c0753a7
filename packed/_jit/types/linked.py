"""Records that compiled code reaches by reference: of one class, or of one among several.

The classes are those that exist when the code is compiled, and a later one outdates it. So a
virtual call is a switch over direct calls, on the stamp that each class has beside its TypeInfo.
"""

import hashlib
import inspect
import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from llvmlite import ir
from numba.core import types

from packed._core import Field, TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import BRIDGE, FALSE, INT, POINTER, TRUE, VOID, WORD, Code, Value
from packed._jit.types.base import Either, Several
from packed._jit.types.pointers import (
    OBJECT,
    Reference,
    call_rarely,
    class_of,
    fixed,
    succeeded,
    symbol,
)
from packed._jit.types.positions import RESHAPE, WRITE, Position, Root, Span, is_splittable
from packed._jit.types.views import View

# Up to this many classes are told apart by comparisons, and more by a table.
_MOST_COMPARED = 2


def is_view(code: Code, record: Any) -> Any:
    return code.builder.icmp_unsigned(">", fixed(code, record, "record.owner"), WORD(1))


class Referenced(Position):
    """Within a record object. If that is a view, the bridge resolves it and pins its root."""

    split: bool  # as it may be, in a pile
    is_guarded: bool  # a list or lock, for which even a free-standing record has to be pinned
    is_frozen: bool
    finds_columns = True

    def members(self) -> dict[str, Any]:
        return {"record": OBJECT, "offset": types.int64}

    def record(self, code: Code, position: Value) -> Any:
        return code.get(code.part(position, "record"), "object")

    def address(self, code: Code, position: Value) -> Any:
        record, offset = self.record(code, position), code.get(position, "offset")
        found = code.variable(code.at(code.at(record, BRIDGE["record.bytes"]), offset))
        is_direct = FALSE if self.is_guarded else code.builder.not_(is_view(code, record))
        with code.unless(is_direct):
            # Not `reads_only`: a pin counts a reference, which LLVM would then overwrite.
            resolved = call_rarely(code, "resolve", POINTER, record, offset)
            code.builder.store(succeeded(code, resolved), found)
        return code.builder.load(found)

    def span(self, code: Code, position: Value) -> Span:
        if not self.split:
            return super().span(code, position)
        span = code.scratch(BRIDGE["span.size"])
        where = self.record(code, position), code.get(position, "offset")
        succeeded(code, code.call("resolve_span", INT, *where, span))
        rows, columns = (code.header(span, f"span.{name}", POINTER) for name in ("rows", "columns"))
        return Span(rows, columns, code.header(span, "span.start"))

    def field(self, code: Code, position: Value, record: TypeInfo, field: Field) -> Value:
        info = field.info
        is_guarded = info.holds_lists or info.holds_blobs or info.holds_locks
        kind = Referenced(self.split and is_splittable(info), is_guarded, self.is_frozen)
        return Value(kind, self.moved(code, position, field.offset).ll)

    def root(self, code: Code, position: Value) -> Value:
        pin = code.scratch(BRIDGE["pin.size"])
        code.call("borrow", VOID, pin, self.record(code, position))
        return code.make(Root(), pin=pin, rights=WRITE | RESHAPE)

    def writable(self, code: Code, position: Value) -> Any:
        record, answer = self.record(code, position), code.variable(TRUE)
        with code.unless(code.builder.not_(is_view(code, record))):
            said = call_rarely(code, "is_writable", WORD, record, reads_only=True)
            code.builder.store(code.compare(said, "!=", 0), answer)
        return FALSE if self.is_frozen else code.builder.load(answer)


def _joined(members: set[Any]) -> set[Any]:
    ours = {each for each in members if isinstance(each, Instance)}
    keys = {key for each in ours for key in each.classes}
    return members if len(ours) == 1 else members - ours | {one_of(keys)}


class Instance(View, Reference):
    """A record object of one class; or, within one operation, of `classes` that act alike in it."""

    classes: tuple[str, ...]
    joined = staticmethod(_joined)

    def members(self) -> dict[str, Any]:
        return Reference.members(self)

    def locate(self, code: Code, value: Value) -> Value:
        return code.make(self.position, record=code.make(OBJECT, object=code.get(value, "object")))

    def __unliteral__(self) -> Any:
        return self if len(self.classes) == 1 else AnyInstance(self.classes)

    def covers(self, kind: Any) -> bool:
        return isinstance(kind, Instance) and kind.classes == self.classes


def instance_of(info: TypeInfo, building: bool = False, alike: tuple[str, ...] = ()) -> Instance:
    key = fingerprints.key_of(info)
    position = Referenced(is_splittable(info), False, info.frozen and not building)
    return Instance(key, position, building, alike or (key,))


class AnyInstance(Reference, Several):
    classes: tuple[str, ...]

    @property
    def infos(self) -> list[TypeInfo]:
        return list(map(fingerprints.info_for, self.classes))

    @property
    def cases(self) -> tuple[Any, ...]:
        return tuple(map(instance_of, self.infos))

    def describe(self) -> str:
        classes = [info.cls for info in self.infos]
        tops = [cls for cls in classes if not any(base in classes for base in cls.__mro__[1:])]
        return " | ".join(cls.__name__ for cls in tops)

    def covers(self, kind: Any) -> bool:
        return isinstance(kind, Instance | AnyInstance) and set(kind.classes) <= set(self.classes)

    def opened(self, code: Code, value: Value, by: Any) -> Value:
        return _grouped(code, value, by)


def one_of(keys: Iterable[str]) -> Any:
    """The type of a record object of any of these classes."""
    ordered = tuple(sorted(set(keys)))
    if len(ordered) == 1:
        return instance_of(fingerprints.info_for(ordered[0]))
    return AnyInstance(ordered)


def concrete(infos: list[TypeInfo]) -> Any:
    """The type for those of these classes that can have instances."""
    usable = [info for info in infos if not inspect.isabstract(info.cls)]
    return one_of(map(fingerprints.key_of, usable or infos))


def _stamp(code: Code, record: Any) -> Any:
    return fixed(code, class_of(code, record), "type.stamp")


def _look_up(code: Code, stamp: Any, answers: dict[int, int], otherwise: int) -> Any:
    """Without a branch, which a mixture of classes would defeat. A stamp is a hash already."""
    builder = code.builder
    width, shift = next(
        (width, shift)
        for width in itertools.count(len(answers).bit_length())
        for shift in range(63 - width)
        if len({(each >> shift) % (1 << width) for each in answers}) == len(answers)
    )
    slots = {(each >> shift) % (1 << width): answer for each, answer in answers.items()}
    entries = [slots.get(slot, otherwise) for slot in range(1 << width)]
    array = ir.Constant(ir.ArrayType(WORD, len(entries)), entries)
    name = f".packed.classes.{hashlib.sha256(repr(entries).encode()).hexdigest()[:16]}"
    table = code.context.insert_unique_const(builder.module, name, array)
    slot = builder.and_(builder.lshr(stamp, WORD(shift)), WORD((1 << width) - 1))
    return builder.load(builder.gep(table, [WORD(0), slot]))


def is_one_of(code: Code, pointer: Any, keys: tuple[str, ...]) -> Any:
    """Whether any object is a record of one of these classes."""
    builder, stamps = code.builder, list(map(fingerprints.stamp_of, keys))
    dealloc = fixed(code, class_of(code, pointer), "type.dealloc", POINTER)
    answer = code.variable(FALSE)
    with builder.if_then(code.compare(dealloc, "==", symbol(code, "record_dealloc")), likely=True):
        stamp = _stamp(code, pointer)
        if len(stamps) > _MOST_COMPARED:
            wanted = _look_up(code, stamp, {each: each for each in stamps}, -1)
        else:
            wanted = builder.select(
                code.compare(stamp, "==", stamps[0]), *map(WORD, (stamps[0], stamps[-1]))
            )
        builder.store(code.compare(stamp, "==", wanted), answer)
    return builder.load(answer)


def _grouped(code: Code, value: Value, trait: Callable[[TypeInfo], Hashable]) -> Value:
    """An `AnyInstance` as one case for each group of its classes that share a trait."""
    groups: dict[Hashable, list[TypeInfo]] = {}
    for info in sorted(value.type.infos, key=lambda info: len(info.cls.__mro__)):
        groups.setdefault(trait(info), []).append(info)
    cases = [
        instance_of(infos[0], alike=tuple(sorted(map(fingerprints.key_of, infos))))
        for infos in sorted(groups.values(), key=len)
    ]
    pointer = code.get(value, "object")
    if len(cases) == 1:
        return code.make(cases[0], object=pointer)
    numbers = {
        fingerprints.stamp_of(key): number
        for number, case in enumerate(cases)
        for key in case.classes
    }
    stamp, last = _stamp(code, pointer), len(cases) - 1
    others = {each: number for each, number in numbers.items() if number != last}
    if len(others) > _MOST_COMPARED:
        selector = _look_up(code, stamp, numbers, last)
    else:
        selector = WORD(last)
        for each, number in others.items():
            selector = code.builder.select(code.compare(stamp, "==", each), WORD(number), selector)
    members = {f"case{n}": code.make(case, object=pointer) for n, case in enumerate(cases)}
    return code.make(Either(tuple(cases)), selector=selector, **members)
