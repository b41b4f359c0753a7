"""Between Python objects and compiled values: arguments, globals and results."""

from typing import Any

import numpy
from numba.core import types
from numba.extending import NativeValue, box, typeof_impl, unbox

from packed import _core
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import (
    BRIDGE,
    BYTE,
    INT,
    NULL,
    POINTER,
    VOID,
    WORD,
    Code,
    Options,
    Value,
)
from packed._jit.codegen.errors import Refusal, changeable_global
from packed._jit.numba_compat import Purpose, lower_constant, populate_array, struct_value
from packed._jit.ops.attributes import CONTAINER_METHODS
from packed._jit.ops.construction import row_of
from packed._jit.ops.overlays import InBytes
from packed._jit.ops.references import is_linked
from packed._jit.ops.times import Time
from packed._jit.types.base import Visible, each_case
from packed._jit.types.copies import Copied, adopt_row, spill
from packed._jit.types.leaves import constant_row
from packed._jit.types.lifetimes import HANDED_OVER, map_anchors, release, retain
from packed._jit.types.linked import Instance, Referenced, instance_of
from packed._jit.types.objects import Items, is_of_type
from packed._jit.types.pointers import Reference, constant_pointer
from packed._jit.types.positions import (
    RESHAPE,
    WRITE,
    Copy,
    Held,
    Item,
    Member,
    Overlay,
    Root,
    Row,
    Stack,
    payload_type,
)
from packed._jit.types.storing import alike
from packed._jit.types.tables import Steady, Table
from packed._jit.types.views import (
    Fixed,
    Frozen,
    List,
    Positioned,
    Slice,
    Store,
    View,
    Window,
    lost_references,
)
from packed._types.registry import array_class, family_numbered

_COMPILED_NAMES = {
    *(f"__{name}__" for name in ("len", "iter", "getitem", "setitem", "delitem", "contains", "eq")),
}
_BYTES = types.Array(types.uint8, 1, "C")


def _refuse_overrides(cls: type, stock: type, names: set[str]) -> None:
    own = cls.__mro__[: cls.__mro__.index(stock)]
    for name in {name for each in own for name in vars(each)} & names:
        raise Refusal(f"{cls.__name__} has its own {name}, which compiled code would not call")


def _table_type(table: Any, key: str) -> Any:
    kind = Table(key, Steady() if table._stands_alone() else Held())
    names = {*kind.methods, "__iter__", "__missing__", "__bool__", "__ne__"} - {"__init__"}
    _refuse_overrides(type(table), kind.info.cls, names)
    return kind


def _container_type(container: Any, key: str) -> Any:
    _refuse_overrides(
        type(container), container._root_class, {*CONTAINER_METHODS, *_COMPILED_NAMES}
    )
    role = container._role
    if role == "root":
        return Store(key, container._family)
    if role == "slice":
        is_stepped = container._window[2] != 1
        if container._family.splits:
            return Slice(key, is_stepped, Store(key, container._family))
        return Window(key, is_stepped)
    return (Fixed if role == "fixed" else List)(key, Held())


def argument_type(value: Any) -> Any:
    """Numba assumes that objects of one class that export similar buffers have one type."""
    info, in_pile, known = BRIDGE["describe"](value)
    key = fingerprints.key_of(info)
    if isinstance(value, _core.Container):
        kind = _container_type(value, key)
    elif is_linked(info) and BRIDGE["is_steady"](value):
        kind = instance_of(info)
    elif isinstance(value, _core.Table):
        kind = _table_type(value, key)
    else:
        kind = Frozen(key) if info.frozen else View(key, Row(True) if in_pile else Held(), False)
        if info.ordinary is not None:  # its views give this as their __class__
            typeof_impl.register(info.ordinary, _type_of)
    known[type(value)] = kind
    return kind


@typeof_impl.register(_core.Record)
@typeof_impl.register(_core.Container)
@typeof_impl.register(_core.Table)
def _type_of(value: Any, context: Any) -> Any:
    if not isinstance(value, _core.Record | _core.Container | _core.Table):
        return None
    kind = argument_type(value)
    if context.purpose is Purpose.constant and not (
        isinstance(kind, Frozen | Instance) and kind.info.frozen
    ):
        raise changeable_global(str(kind))
    return kind


@lower_constant(Frozen)
def _frozen_constant(context: Any, builder: Any, kind: Frozen, value: Any) -> Any:
    code = Code(context, builder, Options())
    row = constant_row(code, row_of(kind.info, getattr(value, "_constant_", value)))
    return code.make(kind, payload=code.load(row, payload_type(kind.info_key))).ll


@lower_constant(Instance)
@lower_constant(Items)
def _object_constant(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    code = Code(context, builder, Options())
    return code.make(kind, object=constant_pointer(code, getattr(value, "_constant_", value))).ll


@unbox(Instance)
@unbox(Reference)
def _unbox_object(kind: Reference, argument: Any, c: Any) -> Any:
    code = Code(c.context, c.builder, Options())
    fits = is_of_type(code, kind, argument)
    with code.unless(fits):
        c.pyapi.err_set_string("PyExc_TypeError", f"expected {kind}")
    return NativeValue(code.make(kind, object=argument).ll, is_error=c.builder.not_(fits))


@unbox(Copied)
def _unbox_copy(kind: Copied, argument: Any, c: Any) -> Any:
    code = Code(c.context, c.builder, Options())
    row = code.scratch(kind.info.size, zeroed=True)
    failed = code.compare(code.call("read", INT, code.info(kind.info_key), argument, row), "<", 0)
    value, has_no_room = adopt_row(code, kind, row)
    with c.builder.if_then(has_no_room):
        c.pyapi.err_set_none("PyExc_MemoryError")
    return NativeValue(value.ll, is_error=c.builder.or_(failed, has_no_room))


def _from_pin(code: Code, kind: Any, pin: Any) -> Value:
    """The bridge's Pin has a member of the same name for whatever an argument's type needs."""
    if isinstance(kind, Root):
        rights = code.builder.or_(code.header(pin, "pin.writable"), WORD(RESHAPE))
        return code.make(kind, pin=pin, rights=rights)
    members = {}
    for name, member in kind.members().items():
        if isinstance(member, Visible | Held | Row | Root):
            members[name] = _from_pin(code, member, pin).ll
        elif f"pin.{name}" in BRIDGE:
            members[name] = code.header(pin, f"pin.{name}", code.context.get_value_type(member))
    return code.make(kind, **members)


@unbox(Positioned)
@unbox(Store)
@unbox(Window)
@unbox(Slice)
def _unbox(kind: Any, argument: Any, c: Any) -> Any:
    code = Code(c.context, c.builder, Options())
    pin = code.scratch(BRIDGE["pin.size"])
    failed = code.compare(code.call("pin", INT, pin, argument), "<", 0)

    def unpin() -> None:
        code.call("unpin", VOID, pin)

    # Numba skips the cleanup of a tuple's items if any of them fails, but always leaves this way.
    with c.builder.goto_entry_block():
        code.set_header(pin, "pin.is_pinned", BYTE(0))
    for block in c.builder.function.blocks:
        if block.name == "arg.end":
            with c.builder.goto_block(block):
                unpin()
    return NativeValue(_from_pin(code, kind, pin).ll, is_error=failed, cleanup=unpin)


def _overlay_object(code: Code, c: Any, position: Value) -> Any:
    root, size = code.part(position, "root"), position.type.info.size
    array = code.context.make_array(_BYTES)(code.context, code.builder)
    keeper = code.get(root, "keeper")
    retain(code, keeper)
    populate_array(array, code.get(position, "base"), [WORD(size)], [WORD(1)], WORD(1), keeper)
    writable = code.builder.and_(code.get(root, "rights"), WORD(WRITE))
    source = code.get(position, "source")
    source = code.builder.select(code.compare(source, "==", NULL), c.pyapi.borrow_none(), source)
    c.pyapi.incref(source)
    return _call_overlay(code, c, position, source, c.box(_BYTES, struct_value(array)), writable)


def _call_overlay(code: Code, c: Any, position: Value, source: Any, at: Any, writable: Any) -> Any:
    """Takes over `source` and `at`, either of which may be NULL after a failure."""
    pair = code.variable(NULL)
    both = code.builder.and_(*(code.compare(each, "!=", NULL) for each in (source, at)))
    with code.builder.if_then(both):
        code.builder.store(c.pyapi.tuple_pack([source, at]), pair)
    c.pyapi.decref(source)
    c.pyapi.decref(at)
    info = code.info(position.type.info_key)
    return code.call("overlay", POINTER, info, code.builder.load(pair), writable)


def _find(code: Code, c: Any, found: Any, position: Value) -> None:
    """Fills in the bridge's Found for a position."""
    kind = position.type

    def get(*names: str) -> list[Any]:
        return [code.get(position, name) for name in names]

    if isinstance(kind, Item | Member):
        _find(code, c, found, code.part(position, "parent"))
        if isinstance(kind, Item):
            code.call(
                "find_item", VOID, found, code.info(kind.info_key), *get("index", "epoch", "offset")
            )
        else:
            code.call("find_member", VOID, found, code.info(kind.info_key), *get("tag", "offset"))
    elif isinstance(kind, Referenced):
        code.call(
            "find_part", VOID, found, kind.record(code, position), *get("offset"), int(kind.split)
        )
    elif isinstance(kind, Row):
        pin = code.get(code.part(position, "root"), "pin")
        row = (*get("index", "epoch"), int(kind.split), *get("column", "offset"))
        code.call("find_row", VOID, found, pin, *row)
    else:
        if isinstance(kind, Stack | Copy):
            if kind.info.holds_refs:
                raise lost_references(kind.info)
            holder = code.call("record", POINTER, code.info(kind.info_key), spill(code, position))
        elif isinstance(kind, Overlay):
            holder = _overlay_object(code, c, position)
        elif isinstance(kind, InBytes):
            container = _object(code, c, code.part(position, "container"))
            start = c.pyapi.long_from_longlong(code.get(position, "start"))
            holder = _call_overlay(code, c, position, container, start, WORD(1))
        else:
            holder = code.call("argument", POINTER, code.get(code.part(position, "root"), "pin"))
        code.call("find_in", VOID, found, holder, *get("offset"))


def _object(code: Code, c: Any, value: Value) -> Any:
    kind = value.type
    if isinstance(kind, Reference):
        c.pyapi.incref(pointer := code.get(value, "object"))
        return pointer
    if isinstance(kind, Copied):
        if kind.info.holds_refs:
            raise lost_references(kind.info)
        copy = code.call("copy", POINTER, code.info(kind.info_key), spill(code, value))
        code.context.nrt.decref(code.builder, kind, value.ll)
        return copy
    if isinstance(kind, Time):
        return kind.boxed(code, c.pyapi, value)
    if isinstance(kind, Positioned):
        found = code.scratch(BRIDGE["found.size"])
        _find(code, c, found, code.part(value, "position"))
        return code.call("view", POINTER, found, code.info(kind.info_key))
    if isinstance(kind, Store):
        return code.call("root", POINTER, code.get(code.part(value, "root"), "pin"))
    if isinstance(kind, Window):
        return code.call(
            "argument", POINTER, code.get(code.part(code.part(value, "position"), "root"), "pin")
        )
    if isinstance(kind, Slice):
        bounds = [code.get(value, name) for name in ("start", "step", "count", "epoch")]
        return code.call("slice", POINTER, _object(code, c, code.part(value, "parent")), *bounds)
    if isinstance(kind, Visible):
        raise Refusal(f"compiled code cannot return {kind} to Python")
    return c.box(kind, value.ll)


@box(Visible)
def _box(kind: Any, native: Any, c: Any) -> Any:
    code = Code(c.context, c.builder, Options())
    value = Value(kind, native)
    result = each_case(
        code, value, lambda case: Value(types.pyobject, _object(code, c, case)), alike
    )

    def let_go(anchor: Value) -> Value:
        if isinstance(anchor.type, Root):
            with code.builder.if_then(code.compare(code.get(anchor, "depth"), "==", HANDED_OVER)):
                release(code, code.get(anchor, "keeper"))
        return anchor

    map_anchors(code, value, let_go)
    if c.builder.function.return_value.type == POINTER:
        # Numba would put the NULL in a tuple or list and carry on. Leaving its wrapper here leaks
        # the other items, which is the lesser harm; the arguments have been unpinned already.
        with code.unless(code.compare(result.ll, "!=", NULL)):
            c.builder.ret(NULL)
    return result.ll


def _container_class(info: _core.TypeInfo, family: int) -> Any:
    return family_numbered(family).of(info)


def _overlay(info: _core.TypeInfo, place: tuple[Any, Any], writable: bool) -> Any:
    """`place` is a buffer or None, and an offset in it or an array over the record's bytes."""
    source, at = place
    if source is None:
        source, at = at, 0
    elif isinstance(at, numpy.ndarray):
        # Numba keeps the buffer's object but not its export, so it could be resized or closed.
        at = at.ctypes.data - numpy.frombuffer(source, numpy.uint8).ctypes.data
    data = memoryview(source)
    return array_class(info).from_buffer(data if writable else data.toreadonly(), at, 1)[0]


BRIDGE.update(info_for=fingerprints.info_for, container_class=_container_class, overlay=_overlay)
