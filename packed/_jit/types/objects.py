"""Python's own lists and tuples, and reading any object as a value of compiled code.

An annotation is only a promise, so each object is checked as it is read.
"""

import enum
import functools
import random
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import types

from packed._core import TypeInfo
from packed._jit.codegen.emit import (
    BRIDGE,
    FALSE,
    INT,
    NULL,
    POINTER,
    TRUE,
    VOID,
    WORD,
    Code,
    Effect,
    Value,
)
from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import populate_array, struct_value
from packed._jit.types.base import (
    Either,
    Iterated,
    Keyed,
    StructType,
    alternatives,
    either,
    parts_of,
)
from packed._jit.types.invocables import Emitter
from packed._jit.types.leaves import DOUBLE
from packed._jit.types.linked import AnyInstance, Instance, is_one_of
from packed._jit.types.members import is_member
from packed._jit.types.pointers import (
    COUNT_BITS,
    HAS_GIL,
    OBJECT,
    Opaque,
    Reference,
    class_of,
    constant_pointer,
    fail_for,
    fixed,
    holds_pointers,
    is_exactly,
    lend,
    retain,
    succeeded,
    symbol,
)
from packed._jit.types.views import View
from packed._types.referents import is_linkable

BYTES = types.Bytes(types.uint8, 1, "C", readonly=True)
_Special = Callable[..., Value | None]
DECLARED = 0  # in place of a list's site
_IS_INT = 1 << 24  # Py_TPFLAGS_LONG_SUBCLASS


class Nothing(StructType):
    """The items of a list into which nothing has been seen to go."""

    def describe(self) -> str:
        return "nothing"


NOTHING = Nothing()


class Generator(StructType):
    """A `random.Random` that lasts for the whole call, and so can be used without the GIL."""

    is_modules: bool

    def describe(self) -> str:
        return "random.Random"

    def members(self) -> dict[str, Any]:
        return {"object": types.voidptr}


class StoredGenerator(Reference):
    """A `random.Random` that is held by reference. ops/generators.py fills in the methods."""

    python_class = random.Random
    methods = dict[str, Emitter]()  # noqa: RUF012

    def describe(self) -> str:
        return "Random"


class Items(Reference, Iterated):
    """A list or a tuple. ops/python_lists.py fills in the tables of methods."""

    item: Any
    is_python_list = True  # to a sequence pattern
    methods, special_methods = dict[str, Emitter](), dict[str, _Special]()

    def special(self, code: Code, name: str, this: Value, *args: Value) -> Value | None:
        method = self.special_methods.get(name)
        return method(code, this, *args) if method else None

    def measure(self, code: Code, this: Value) -> tuple[Any, Any]:
        code.note(Effect.USES_REFERENCES)
        return code.natural(code.header(code.get(this, "object"), "object.size")), WORD(0)

    def pointer_at(self, code: Code, this: Value, index: Any) -> Any:
        raise NotImplementedError

    def decoded(self, code: Code, pointer: Any) -> Value:
        if self.item == NOTHING:
            raise Refusal(
                "nothing shows what this empty list is to hold: put an item in it, or annotate "
                "the parameter, as in `bodies: list[Body]`"
            )
        if any(isinstance(case, Opaque) for case in alternatives(self.item)):
            pointer = lend(code, retain(code, pointer))  # a number may be freed as it is replaced
        return from_object(
            code, self.item, pointer, f"an item of a {self} should be {shown(self.item)}"
        )

    def read_item(self, code: Code, this: Value, index: Any, epoch: Any) -> Value:
        code.note(Effect.USES_REFERENCES)
        return self.decoded(code, self.pointer_at(code, this, index))


def _tuple_item(code: Code, pointer: Any, index: Any) -> Any:
    slot = code.at(pointer, code.multiply(index, BRIDGE["pointer.size"]))
    return code.load(code.at(slot, BRIDGE["tuple.items"]), POINTER)


class PyTuple(Items):
    """A tuple whose length is known only when the code runs."""

    python_class = tuple

    def describe(self) -> str:
        return f"tuple[{shown(self.item)}, ...]"

    def pointer_at(self, code: Code, this: Value, index: Any) -> Any:
        return _tuple_item(code, code.get(this, "object"), index)


def _joined_lists(members: set[Any]) -> set[Any]:
    lists = {each for each in members if isinstance(each, PyList)}
    sites = {each.site for each in lists}
    item = functools.reduce(joined_items, (each.item for each in lists))
    return members - lists | {PyList(item, DECLARED if DECLARED in sites else min(sites))}


class PyList(Items):
    """Unless it is declared, its item type is inferred, and `site` tells it from other lists."""

    site: int
    python_class = list
    joined = staticmethod(_joined_lists)
    methods, special_methods = dict[str, Emitter](), dict[str, _Special]()

    def describe(self) -> str:
        return f"list[{shown(self.item)}]"

    def unify(self, context: Any, other: Any) -> Any:
        # passes/escapes.py then has the other made as a Python list too.
        return self if isinstance(other, types.List) else super().unify(context, other)

    def covers(self, kind: Any) -> bool:
        return isinstance(kind, PyList)

    def slot(self, code: Code, this: Value, index: Any) -> Any:
        items = code.header(code.get(this, "object"), "pylist.items", POINTER)
        return code.at(items, code.multiply(index, BRIDGE["pointer.size"]))

    def pointer_at(self, code: Code, this: Value, index: Any) -> Any:
        if HAS_GIL:
            return code.load(self.slot(code, this, index), POINTER)
        return succeeded(code, code.call("list_get", POINTER, code.get(this, "object"), index))


def joined_items(first: Any, second: Any) -> Any:
    """The type of an item that may be of either type. An int and a float stay apart."""
    cases = {case for kind in (first, second) for case in alternatives(kind)} - {NOTHING}
    if any(isinstance(case, Opaque) for case in cases):
        return types.Optional(OBJECT)
    if types.int64 in cases:
        cases.discard(types.uint64)
    tuples: dict[tuple[int, Any], Any] = {}
    for case in [case for case in cases if isinstance(case, types.BaseTuple)]:
        cases.remove(case)
        form = len(case), getattr(case, "instance_class", None)
        pairs = zip(tuples.get(form, case), case, strict=True)
        tuples[form] = types.BaseTuple.from_types([joined_items(*pair) for pair in pairs], form[1])
    return either([*cases, *tuples.values()]) if cases or tuples else NOTHING


def layouts_in(kind: Any) -> list[TypeInfo]:
    """Those that the type itself names, for the key of a cache."""
    if isinstance(kind, Items):
        return [info for each in within(kind.item) for info in layouts_in(each)]
    return (
        kind.infos
        if isinstance(kind, AnyInstance)
        else [kind.info]
        if isinstance(kind, Keyed)
        else []
    )


def within(kind: Any) -> Iterator[Any]:
    """The type, and those of all its members."""
    yield kind
    for part in parts_of(kind):
        yield from within(part)


def needs_python(item: Any) -> bool:
    """Whether only Python's own list can hold such items."""
    is_view = any(isinstance(each, View) and is_linkable(each.info.cls) for each in within(item))
    return is_view or holds_pointers(item) or item == types.none


def suits_numba(kind: Any) -> bool:
    """Whether Numba can take an argument of this type as its own copy of a list."""
    if not isinstance(kind, types.List):
        return False
    return not needs_python(kind.dtype) and not any(
        isinstance(k, types.List) for k in within(kind.dtype)
    )


def shown(kind: Any) -> str:
    """A type as an annotation would spell it."""
    if isinstance(kind, types.Optional):
        return f"{shown(kind.type)} | None"
    if isinstance(kind, Either):
        return " | ".join(map(shown, kind.cases))
    if isinstance(kind, types.EnumMember | types.BaseNamedTuple):
        return str(kind.instance_class.__name__)
    if isinstance(kind, types.BaseTuple):
        return f"tuple[{', '.join(map(shown, kind))}]"
    names = {types.none: "None", types.unicode_type: "str", BYTES: "bytes", types.float64: "float"}
    return "int" if isinstance(kind, types.Integer) else names.get(kind, str(kind))


def tuple_class(code: Code, kind: Any) -> Any:
    is_named = isinstance(kind, types.BaseNamedTuple)
    return constant_pointer(code, kind.instance_class) if is_named else symbol(code, "tuple")


def is_of_type(code: Code, kind: Any, pointer: Any) -> Any:
    builder = code.builder
    if isinstance(kind, Instance | AnyInstance):
        return is_one_of(code, pointer, kind.classes)
    if isinstance(kind, types.EnumMember):
        cls = constant_pointer(code, kind.instance_class)
        return code.compare(class_of(code, pointer), "==", cls)
    if isinstance(kind, types.Integer) and code.options.exact:
        return is_exactly(code, pointer, "int")
    if isinstance(kind, types.Integer):
        return code.has_bits(fixed(code, class_of(code, pointer), "type.flags"), _IS_INT)
    if isinstance(kind, types.Float) and code.options.exact:
        return is_exactly(code, pointer, "float")
    if isinstance(kind, types.Float):  # as in Python's own annotations, an int will do
        answer = code.variable(is_exactly(code, pointer, "float"))
        with code.unless(builder.load(answer)):
            found = code.call("real", WORD, pointer, code.scratch(8))
            builder.store(code.compare(found, "!=", 0), answer)
        return builder.load(answer)
    if isinstance(kind, types.BaseTuple):
        answer = code.variable(FALSE)
        cls = class_of(code, pointer)
        with builder.if_then(code.compare(cls, "==", tuple_class(code, kind)), likely=True):
            builder.store(
                code.compare(fixed(code, pointer, "object.size"), "==", len(kind)), answer
            )
        return builder.load(answer)
    if isinstance(kind, Opaque | types.NoneType):
        return TRUE if isinstance(kind, Opaque) else FALSE
    return is_exactly(code, pointer, shown(kind).partition("[")[0])


def _small_int(code: Code, pointer: Any) -> tuple[Any, Any]:
    """Whether an int has at most one digit, and if so its value."""
    builder, head = code.builder, code.header(pointer, "object.size")
    digit = builder.zext(code.header(pointer, "int.digit", INT), WORD)
    if COUNT_BITS == 64:  # Python 3.11 has a signed count of digits
        return builder.icmp_unsigned("<", code.add(head, 1), WORD(3)), builder.mul(head, digit)
    sign = builder.sub(WORD(1), builder.and_(head, WORD(3)))
    return builder.icmp_unsigned("<", head, WORD(16)), builder.mul(sign, digit)


def _whole(code: Code, kind: Any, pointer: Any, expectation: str) -> Any:
    is_small, small = _small_int(code, pointer) if COUNT_BITS and kind.signed else (FALSE, WORD(0))
    number = code.variable(small)
    with code.unless(is_small):
        bits = code.scratch(8)
        fits = code.call("whole", WORD, pointer, int(kind.signed), bits)
        message = f"{expectation}, and compiled code needs that to fit 64 bits"
        code.require(code.compare(fits, "!=", 0), OverflowError, message)
        code.builder.store(code.load(bits, WORD), number)
    return code.builder.load(number)


def _real(code: Code, pointer: Any) -> Any:
    number = code.variable(DOUBLE(0))
    with code.builder.if_else(is_exactly(code, pointer, "float"), likely=True) as (exact, other):
        with exact:
            code.builder.store(code.header(pointer, "float.value", DOUBLE), number)
        with other:
            bits = code.scratch(8)
            code.call("real", WORD, pointer, bits)
            code.builder.store(code.load(bits, DOUBLE), number)
    return code.builder.load(number)


def _keeper(code: Code, data: Any, pointer: Any) -> Any:
    """Numba's strings count their own references, through one of these."""
    keeper = code.context.get_python_api(code.builder).nrt_meminfo_new_from_pyobject(data, pointer)
    code.require(code.compare(keeper, "!=", NULL), MemoryError, "out of memory")
    return keeper


def _string(code: Code, pointer: Any) -> Value:
    facts = code.scratch(32)
    code.call("characters", VOID, pointer, facts)
    data = code.load(facts, POINTER)
    length, width, is_ascii = (code.load(code.at(facts, at), WORD) for at in (8, 16, 24))
    narrow = {"kind": width, "is_ascii": is_ascii}
    return code.change(
        code.zero(types.unicode_type),
        **{name: code.builder.trunc(number, INT) for name, number in narrow.items()},
        data=data,
        length=length,
        hash=-1,
        meminfo=_keeper(code, data, pointer),
        parent=pointer,
    )


def _bytes(code: Code, pointer: Any) -> Value:
    array = code.context.make_array(BYTES)(code.context, code.builder)
    data, length = code.at(pointer, BRIDGE["bytes.data"]), fixed(code, pointer, "object.size")
    populate_array(array, data, [length], [WORD(1)], WORD(1), _keeper(code, data, pointer), pointer)
    return Value(BYTES, struct_value(array))


def members_of(kind: Any) -> list[enum.Enum]:
    return list(dict.fromkeys(kind.instance_class.__members__.values()))


def _member(code: Code, kind: Any, pointer: Any, expectation: str) -> Value:
    if is_member(kind):
        return Value(kind, _whole(code, kind.dtype, pointer, expectation))
    found, known = code.zero(kind).ll, FALSE
    for member in members_of(kind):
        is_it = code.compare(pointer, "==", constant_pointer(code, member))
        value = code.context.get_constant_generic(code.builder, kind, member)
        found, known = code.builder.select(is_it, value, found), code.builder.or_(known, is_it)
    code.require(known, TypeError, f"{expectation}, and compiled code needs a member with a name")
    return Value(kind, found)


def _tuple(code: Code, kind: Any, pointer: Any, expectation: str) -> Value:
    """Every item is checked first, so that a failure leaves no string behind."""
    pointers = [_tuple_item(code, pointer, index) for index in range(len(kind))]
    inner = f"{expectation}, in each of its items"
    counted = code.context.data_model_manager[kind].contains_nrt_meminfo()
    for each, item in zip(kind, pointers, strict=True) if counted else ():
        value = from_object(code, each, item, inner)
        code.context.nrt.decref(code.builder, each, value.ll)
    items = [
        from_object(code, each, item, inner).ll for each, item in zip(kind, pointers, strict=True)
    ]
    return Value(kind, code.context.make_tuple(code.builder, kind, items))


def _unwrapped(code: Code, kind: Any, pointer: Any, expectation: str) -> Value:
    if isinstance(kind, Reference):
        return code.make(kind, object=pointer)
    if isinstance(kind, types.EnumMember):
        return _member(code, kind, pointer, expectation)
    if isinstance(kind, types.BaseTuple):
        return _tuple(code, kind, pointer, expectation)
    if isinstance(kind, types.Integer):
        return Value(kind, _whole(code, kind, pointer, expectation))
    if kind == types.float64:
        return Value(kind, _real(code, pointer))
    if kind == types.boolean:
        return Value(kind, code.compare(pointer, "==", symbol(code, "True")))
    return {types.unicode_type: _string, BYTES: _bytes}[kind](code, pointer)


def _precedence(kind: Any) -> int:
    """A bool and an `IntEnum` are ints too, and an int would do for a float."""
    return isinstance(kind, types.Integer) + 2 * isinstance(kind, types.Float)


def from_object(code: Code, kind: Any, pointer: Any, expectation: str, none: Any = None) -> Value:
    """The value of a borrowed object. `none` is the pointer for None, if that is not None."""
    builder, result = code.builder, code.variable(code.zero(kind).ll)
    inner = kind.type if isinstance(kind, types.Optional) else kind
    cases = [] if kind == types.none else inner.cases if isinstance(inner, Either) else [inner]
    done = builder.append_basic_block("read")
    if types.none in alternatives(kind):
        is_none = code.compare(pointer, "==", symbol(code, "None") if none is None else none)
        with builder.if_then(is_none):
            builder.branch(done)
    elif none is not None:
        with code.unless(code.compare(pointer, "!=", none)):
            fail_for(code, symbol(code, "None"), expectation)
    for case in sorted(cases, key=_precedence):
        with builder.if_then(is_of_type(code, case, pointer), likely=len(cases) == 1 or None):
            builder.store(code.cast(_unwrapped(code, case, pointer, expectation), kind), result)
            builder.branch(done)
    fail_for(code, pointer, expectation)
    builder.position_at_end(done)
    return Value(kind, builder.load(result))
