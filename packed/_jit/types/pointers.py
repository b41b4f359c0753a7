"""Values that are pointers to Python objects, and counting the references to those.

A variable borrows its object. Nothing is freed between the points at which csrc/bridge/garbage.c
collects or Python code runs, and passes/holding.py counts whatever lives across one of those.
"""

import functools
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from packed._jit.codegen import slots
from packed._jit.codegen.emit import (
    BRIDGE,
    BYTE,
    NO_EFFECT,
    NULL,
    POINTER,
    VOID,
    WORD,
    Code,
    Effect,
    Options,
    Value,
    alias_tag,
    declare_effect,
    word,
)
from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import lower_cast
from packed._jit.types.base import ADDRESS, Visible, parts_of

# Without the GIL, another thread may drop an object at any time, so each read counts it in C.
HAS_GIL = bool(BRIDGE["object.has_gil"])
COUNT_BITS: int = BRIDGE["object.count_bits"]
_CHANGE = Effect.USES_REFERENCES | Effect.MAKES_GARBAGE

declare_effect(NO_EFFECT, "resolve", "resolve_span", "is_writable", "borrow", "root_of")
declare_effect(NO_EFFECT, "retain", "release", "is_entered", "pin_object", "drop_pin")
declare_effect(NO_EFFECT, "mismatch", "whole", "real", "characters")
declare_effect(_CHANGE, "lend", "load", "store", "drop_item")
declare_effect(_CHANGE, *(name[7:] for name in BRIDGE if name.startswith("packed_new_")))
declare_effect(_CHANGE, *(name[7:] for name in BRIDGE if name.startswith("packed_list_")))

# Machine code holds the addresses of these.
_constants: dict[int, object] = {}


class Reference(Visible):
    def members(self) -> dict[str, Any]:
        return {"object": ADDRESS}


class Opaque(Reference):
    """Any object but None, which can be stored, returned, and compared by `is`."""

    label: str

    def describe(self) -> str:
        return self.label

    def unify(self, context: Any, other: Any) -> Any:
        return OBJECT if isinstance(other, Opaque) else super().unify(context, other)

    @property
    def python_class(self) -> type:
        raise self.refusal()

    def special(self, code: Code, name: str, this: Value, *args: Value) -> Value:
        raise self.refusal()

    def refusal(self) -> Refusal:
        return Refusal(
            f"{self.label} can only be copied, returned or compared by `is` in compiled code, "
            "which reads references annotated as records, lists, tuples, str, bytes or enums"
        )


OBJECT = Opaque("a reference of unknown type")


@lower_cast(Reference, Reference)
def _same_pointer(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    code = Code(context, builder, Options())
    return code.make(target, object=code.get(Value(source, value), "object")).ll


class Demand(Refusal):
    """Values of type `old` should have been made as `new`; as Python objects, if that is None.

    passes/escapes.py meets a demand where the value comes from, and infers the types again. Numba
    passes errors on as text, so that is how a demand is found.
    """

    made: dict[str, dict[tuple[Any, Any], None]] = {}  # noqa: RUF012

    def __init__(self, old: Any, new: Any = None) -> None:
        wanted = "a Python object" if new is None else new
        reason = (
            f"this {old} has to be {wanted} from where it is made, which only packed.jit can "
            "arrange, and only without nogil or a fixed signature"
        )
        super().__init__(reason)
        self.made.setdefault(reason, {})[old, new] = None

    @classmethod
    def within(cls, error: BaseException) -> list[tuple[Any, Any]]:
        """Types of one name are not told apart, so the latest comes first."""
        text = str(error)
        return [pair for why, pairs in cls.made.items() if why in text for pair in reversed(pairs)]


@functools.cache
def holds_pointers(kind: Any) -> bool:
    return isinstance(kind, Reference) or any(map(holds_pointers, parts_of(kind)))


def pointers_in(code: Code, value: Value) -> Iterator[Any]:
    """Those of an absent alternative are NULL."""
    if isinstance(value.type, Reference):
        yield code.get(value, "object")
        return
    for index, kind in enumerate(parts_of(value.type)):
        if holds_pointers(kind):
            yield from pointers_in(code, Value(kind, code.builder.extract_value(value.ll, index)))


def symbol(code: Code, name: str) -> Any:
    """The address of one of the bridge's objects, such as "None" or "list"."""
    module, name = code.builder.module, f"packed_{name}"
    variable = module.globals.get(name) or cgutils.add_global_variable(module, WORD, name)
    return code.builder.bitcast(variable, POINTER)


def call_rarely(
    code: Code, name: str, result: Any, *arguments: Any, reads_only: bool = False
) -> Any:
    """Calls the bridge by way of a function that saves the registers, so that callers need not."""
    module, values = code.builder.module, list(map(word, arguments))
    if (wrapper := module.globals.get(f"rarely.{name}")) is None:
        kind = ir.FunctionType(result, [value.type for value in values])
        wrapper = ir.Function(module, kind, f"rarely.{name}")
        wrapper.linkage, wrapper.calling_convention = "internal", "preserve_allcc"
        for attribute in ("cold", "noinline", "nounwind", *["readonly"] * reads_only):
            wrapper.attributes.add(attribute)
        inner = Code(code.context, ir.IRBuilder(wrapper.append_basic_block()), code.options)
        found = inner.call(name, result, *wrapper.args, reads_only=reads_only)
        inner.builder.ret_void() if result == VOID else inner.builder.ret(found)
    return code.builder.call(wrapper, values)


def constant_pointer(code: Code, value: object) -> Any:
    """From the slot that the survey gave it; or else as an address, which cannot be cached."""
    if code.dry:
        return NULL
    if (slot := slots.shared.get(id(value))) is not None and slot.kind is None:
        return slot.read(code).ll
    _constants[id(value)] = value
    return code.context.add_dynamic_addr(code.builder, id(value), info=type(value).__name__)


def fixed(code: Code, pointer: Any, member: str, kind: Any = WORD) -> Any:
    """Reads a member that never changes while its object lives."""
    load = code.header(pointer, member, kind)
    load.set_metadata("invariant.load", code.builder.module.add_metadata([]))
    return load


def class_of(code: Code, pointer: Any) -> Any:
    return fixed(code, pointer, "object.type", POINTER)


def is_exactly(code: Code, pointer: Any, name: str) -> Any:
    return code.compare(class_of(code, pointer), "==", symbol(code, name))


def _count(code: Code, pointer: Any, new: Any = None) -> Any:
    cell = code.builder.bitcast(pointer, ir.IntType(COUNT_BITS).as_pointer())
    access = code.builder.load(cell) if new is None else code.builder.store(new, cell)
    access.set_metadata("tbaa", alias_tag(code.builder.module, "count"))
    return access


def retain(code: Code, pointer: Any) -> Any:
    if not COUNT_BITS:
        code.call("retain", VOID, pointer)
        return pointer
    builder, count = code.builder, _count(code, pointer)
    is_mortal = code.compare(count, ">=", 0) if COUNT_BITS == 32 else cgutils.true_bit
    _count(code, pointer, builder.add(count, builder.zext(is_mortal, count.type)))
    return pointer


def release(code: Code, pointer: Any, last: str = "release") -> None:
    """`last` is the bridge's function that takes an object's last reference."""
    if not COUNT_BITS:
        code.call(last, VOID, pointer)
        return
    builder, count = code.builder, _count(code, pointer)
    with builder.if_else(code.compare(count, "==", 1), likely=False) as (is_last, is_shared):
        with is_last:
            call_rarely(code, last, VOID, pointer)
        with is_shared:
            is_mortal = code.compare(count, ">=", 0) if COUNT_BITS == 32 else cgutils.true_bit
            _count(code, pointer, builder.sub(count, builder.zext(is_mortal, count.type)))


def if_any(code: Code, pointer: Any) -> Any:
    return code.builder.if_then(code.compare(pointer, "!=", NULL))


def retain_all(code: Code, pointers: list[Any]) -> None:
    for pointer in pointers:
        with if_any(code, pointer):
            retain(code, pointer)


def release_all(code: Code, pointers: list[Any]) -> None:
    for pointer in pointers:
        with if_any(code, pointer):
            release(code, pointer)


def succeeded(code: Code, result: Any) -> Any:
    """Passes on the exception of a C function that gave NULL or a negative status."""
    failure = ("!=", NULL) if result.type == POINTER else (">=", 0)
    with code.unless(code.compare(result, *failure)):
        code.raise_pending()
    return result


def lend(code: Code, owned: Any) -> Any:
    """Turns a new reference, or NULL after an error, into a borrowed one."""
    return succeeded(code, code.call("lend", POINTER, owned))


def fail_for(code: Code, pointer: Any, expectation: str) -> None:
    """Ends the block with the TypeError for an object that is not what its annotation says."""
    text = code.context.insert_const_string(code.builder.module, expectation)
    code.call("mismatch", VOID, code.builder.bitcast(text, BYTE.as_pointer()), pointer)
    code.raise_pending()
