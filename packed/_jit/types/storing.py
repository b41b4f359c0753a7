"""Values of compiled code as Python objects, and the fields and lists that hold those."""

import operator
from typing import Any

from numba.core import types

from packed._core import TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import (
    BRIDGE,
    NULL,
    POINTER,
    VOID,
    Code,
    Effect,
    Value,
)
from packed._jit.codegen.errors import Refusal
from packed._jit.types.base import WIDE, Visible, alternatives, each_case, either
from packed._jit.types.invocables import Invocable, call_numba
from packed._jit.types.linked import Instance, Referenced, instance_of
from packed._jit.types.members import as_member, is_member
from packed._jit.types.objects import (
    BYTES,
    DECLARED,
    NOTHING,
    Generator,
    PyList,
    PyTuple,
    StoredGenerator,
    joined_items,
    members_of,
    shown,
    tuple_class,
)
from packed._jit.types.pointers import (
    HAS_GIL,
    OBJECT,
    Demand,
    Opaque,
    Reference,
    constant_pointer,
    if_any,
    lend,
    release,
    retain,
    succeeded,
    symbol,
)
from packed._jit.types.positions import Copy, Stack, Within, address
from packed._jit.types.text import Text
from packed._jit.types.views import Frozen, View, lost_references, position_of
from packed._jit.types.wholes import by_sign
from packed._types.referents import is_linkable

_ADDRESS = types.voidptr
_INTS_FOR_FLOATS = (types.float64, types.int64)


def alike(info: TypeInfo) -> None:
    """The trait by which all classes fall in one group."""


def _require_linkable(kind: Any) -> None:
    if not is_linkable(kind.info.cls):
        raise Refusal(
            f"compiled code cannot keep a reference to a {kind}, or put one in a list, since it is "
            "an ordinary class: derive it from PackedObject, or use an Array, a tuple or indices"
        )
    if isinstance(kind, Frozen) and kind.info.holds_refs:
        raise lost_references(kind.info)


def stored_type(kind: Any) -> Any:
    """The type that a value has once it has been stored by reference and read again."""
    kind = types.unliteral(kind)
    if isinstance(kind, Instance):
        return instance_of(kind.info)
    if isinstance(kind, Opaque):
        return OBJECT
    if isinstance(kind, Generator):
        return StoredGenerator()
    if isinstance(kind, Reference | types.NoneType | types.Boolean):
        return kind
    if len(cases := alternatives(kind)) > 1:
        first, *others = map(stored_type, cases)
        return joined_items(first, either(others))
    if isinstance(kind, View | Frozen):
        _require_linkable(kind)
    if isinstance(kind, View | Frozen | types.List):
        raise Demand(kind)
    if isinstance(kind, types.BaseTuple):
        cls = getattr(kind, "instance_class", None)
        return types.BaseTuple.from_types(list(map(stored_type, kind)), cls)
    if isinstance(kind, types.EnumMember):
        return as_member(kind) if is_member(kind) else kind
    if isinstance(kind, types.Integer) or kind == WIDE:
        return types.uint64 if kind == types.uint64 else types.int64
    if isinstance(kind, types.Float):
        return types.float64
    if isinstance(kind, Text):
        return types.unicode_type if kind.python_class is str else BYTES
    if isinstance(kind, types.UnicodeType) or kind == BYTES:
        return kind
    if isinstance(kind, types.Complex) or (
        isinstance(kind, Visible) and not isinstance(kind, Invocable)
    ):
        return OBJECT
    raise Refusal(
        f"compiled code cannot store a {kind} by reference, as it can a record, a container, a "
        "list, a tuple, a number, text or an enum's member"
    )


def _covers(item: Any, kind: Any) -> bool:
    """Whether reading an item that was stored as `kind` gives it back."""
    cases = alternatives(item)
    if isinstance(kind, types.BaseTuple):
        rows = [each for each in cases if isinstance(each, types.BaseTuple)]
        fits = (len(row) == len(kind) and all(map(_covers, row, kind)) for row in rows)
        return any(fits) or any(isinstance(each, PyTuple) for each in cases)
    if OBJECT in alternatives(kind):
        return True
    if len(alternatives(kind)) > 1:
        return any(_covers(item, each) for each in alternatives(kind))
    if isinstance(kind, types.Integer | types.Boolean) or is_member(kind):
        return any(isinstance(each, types.Number) or each == kind for each in cases)
    if isinstance(kind, PyList):
        return any(isinstance(each, PyList) for each in cases)
    return bool(kind == NOTHING or joined_items(item, kind) == item)


def agree(kind: Any, wanted: Any) -> None:
    """A list that is stored can be changed by way of its holder, so it takes the holder's type."""
    for ours in (each for each in alternatives(kind) if isinstance(each, PyList)):
        for theirs in (each for each in alternatives(wanted) if isinstance(each, PyList)):
            item = joined_items(theirs.item, ours.item)
            is_narrower = item == theirs.item or (theirs.item, ours.item) == _INTS_FOR_FLOATS
            target = theirs if is_narrower else PyList(item, ours.site)
            if ours.site != DECLARED and target != ours:
                raise Demand(ours, target)


def admit(holder: PyList, kind: Any) -> None:
    """Called before values of this type go into a list."""
    stored = NOTHING if kind == NOTHING else stored_type(kind)
    if holder.site != DECLARED:
        if (item := joined_items(holder.item, stored)) != holder.item:
            raise Demand(holder, PyList(item, holder.site))
    elif OBJECT not in alternatives(holder.item) and not _covers(holder.item, stored):
        raise Refusal(
            f"a {holder} cannot be given a {shown(stored)} in compiled code, which could not "
            "read it again: change the annotation"
        )
    agree(stored, holder.item)


def new_record(code: Code, info: TypeInfo, building: bool = False) -> Value:
    """A record object of zeros."""
    made = code.call("new_record", POINTER, code.info(fingerprints.key_of(info)))
    return code.make(instance_of(info, building), object=succeeded(code, made))


def _boxed(code: Code, value: Value) -> Any:
    """By the way that results take. That is slow, and may run Python code."""
    code.note(Effect.RUNS_PYTHON | Effect.USES_REFERENCES)
    if code.dry:
        return code.builder.load(code.variable(NULL))
    code.context.nrt.incref(code.builder, value.type, value.ll)
    return code.context.get_python_api(code.builder).from_native_value(value.type, value.ll, None)


def as_instance(code: Code, value: Value) -> Value:
    """A new object for a record that nothing else refers to yet, or a new view."""
    _require_linkable(value.type)
    info, position = value.type.info, position_of(code, value)
    if (
        isinstance(position.type, Stack | Copy)
        and position.type.info is info
        and not info.holds_blobs
    ):
        made = new_record(code, info)
        row = code.at(code.get(made, "object"), BRIDGE["record.bytes"])
        code.copy(row, address(code, position), info.size)
        return made
    return code.make(instance_of(info), object=lend(code, _boxed(code, value)))


def _from_parent(code: Code, value: Value, name: str, *arguments: Any) -> Any:
    """Text that came from Python is still that object."""
    parent = code.builder.bitcast(code.get(value, "parent"), POINTER)
    found = code.variable(parent)
    with code.builder.if_else(code.compare(parent, "!=", NULL)) as (is_old, is_new):
        with is_old:
            retain(code, parent)
        with is_new:
            code.builder.store(code.call(name, POINTER, *arguments), found)
    return code.builder.load(found)


def _member_object(code: Code, value: Value) -> Any:
    kind, found = value.type, code.variable(NULL)
    for member in members_of(kind):
        constant = code.context.get_constant_generic(code.builder, kind.dtype, member.value)
        pair = Value(kind.dtype, value.ll), Value(kind.dtype, constant)
        is_it = call_numba(code, operator.eq, *pair).ll
        with code.builder.if_then(is_it):
            code.builder.store(constant_pointer(code, member), found)
    is_named = code.compare(code.builder.load(found), "!=", NULL)
    with code.builder.if_else(is_named, likely=True) as (named, other):
        with named:
            retain(code, code.builder.load(found))
        with other:
            code.builder.store(_boxed(code, value), found)
    return code.builder.load(found)


def _tuple_object(code: Code, value: Value) -> Any:
    cls = tuple_class(code, value.type)
    made = succeeded(code, code.call("new_tuple", POINTER, cls, len(value.type)))
    items = code.at(made, BRIDGE["tuple.items"])
    for index, item in enumerate(code.items(value)):
        code.store(code.at(items, index * BRIDGE["pointer.size"]), to_object(code, item))
    return retain(code, made)


def _case_object(code: Code, value: Value, none: Any) -> Any:
    kind = types.unliteral(value.type)
    if kind == types.none:
        return retain(code, symbol(code, "None")) if none is None else none
    if isinstance(kind, Reference | Generator):
        return retain(code, code.get(value, "object"))
    if isinstance(kind, View | Frozen):
        return retain(code, code.get(as_instance(code, value), "object"))
    if isinstance(kind, types.BaseTuple):
        return _tuple_object(code, value)
    if kind == WIDE:
        return to_object(code, by_sign(code, value))
    if kind == types.boolean:
        truth = code.cast(value, kind)
        return retain(code, code.builder.select(truth, symbol(code, "True"), symbol(code, "False")))
    if isinstance(kind, types.EnumMember):
        made = _member_object(code, value)
    elif isinstance(kind, types.Integer):
        name, wide = ("new_int", types.int64) if kind.signed else ("new_unsigned", types.uint64)
        made = code.call(name, POINTER, code.cast(value, wide))
    elif isinstance(kind, types.Float):
        made = code.call("new_float", POINTER, code.cast(value, types.float64))
    elif kind == types.unicode_type:
        value = Value(kind, code.cast(value, kind))
        parts = (code.get(value, name) for name in ("kind", "data", "length"))
        made = _from_parent(code, value, "new_str", *parts)
    elif kind == BYTES:
        made = code.call("new_bytes", POINTER, code.get(value, "data"), code.get(value, "nitems"))
    else:
        made = _boxed(code, value)
    return succeeded(code, made)


def to_object(code: Code, value: Value, none: Any = None) -> Any:
    """A new reference, which must be stored before anything else can fail."""
    code.note(Effect.USES_REFERENCES)

    def convert(case: Value) -> Value:
        return Value(_ADDRESS, _case_object(code, case, none))

    return each_case(code, value, convert, by=alike).ll


def _root_object(code: Code, position: Value) -> Any:
    """What to lock where there is no GIL; NULL for storage that only this call can reach."""
    while isinstance(position.type, Within):
        position = code.part(position, "parent")
    if isinstance(position.type, Referenced):
        return code.call("root_of", POINTER, position.type.record(code, position))
    return code.header(code.get(position.type.root(code, position), "pin"), "pin.root", POINTER)


def load_pointer(code: Code, position: Value) -> Any:
    """What a reference field holds; NULL for None."""
    if isinstance(position.type, Copy):
        raise lost_references(position.type.info)
    code.note(Effect.USES_REFERENCES)
    slot = address(code, position)
    if HAS_GIL:
        return code.load(slot, POINTER)
    pointer = code.call("load", POINTER, _root_object(code, position), slot)
    with code.unless(code.compare(pointer, "!=", symbol(code, "None"))):
        code.raise_pending()
    return pointer


def store_pointer(code: Code, position: Value, value: Value) -> None:
    code.note(Effect.USES_REFERENCES | Effect.MAKES_GARBAGE)
    if all(isinstance(kind, Reference | types.NoneType) for kind in alternatives(value.type)):
        slot, new = address(code, position), to_object(code, value, none=NULL)
    else:  # making the object may run Python code, and finding the field may fail
        new = to_object(code, value, none=NULL)
        with if_any(code, new):
            lend(code, new)
        slot = address(code, position)
        with if_any(code, new):
            retain(code, new)
    if not HAS_GIL:
        code.call("store", VOID, _root_object(code, position), slot, new)
        return
    old = code.load(slot, POINTER)
    code.store(slot, new)
    with if_any(code, old):
        release(code, old)
