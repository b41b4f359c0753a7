"""Putting values into storage. A value is staged before its target is resolved."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from packed._core import AssignmentError, Field, TypeInfo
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
    Origin,
    Value,
)
from packed._jit.codegen.errors import Missing, Refusal, Untyped
from packed._jit.numba_compat import imputils
from packed._jit.ops.references import write_field
from packed._jit.types.base import each_case
from packed._jit.types.classes import python_class
from packed._jit.types.leaves import Slot, form_of
from packed._jit.types.lifetimes import HANDED_OVER, LENT, hold, map_anchors
from packed._jit.types.positions import (
    RESHAPE,
    WRITE,
    Root,
    Stack,
    address,
    gather,
    on_stack,
    payload_type,
    require_writable,
    same_position,
    scatter,
)
from packed._jit.types.tables import Table
from packed._jit.types.text import has_moved
from packed._jit.types.views import (
    ARRAY,
    FieldSequence,
    Frozen,
    Positioned,
    Store,
    View,
    lost_references,
    member_position,
    position_of,
    read,
    read_tag,
)
from packed._records.instances import is_same_class
from packed._types.registry import Family

_LARGEST_ON_STACK = 1024
_MOST_BYTES_MASKED_INLINE = 64


def has_pointers(info: TypeInfo) -> bool:
    return info.holds_pointers


def is_record(value: Value, info: TypeInfo | None = None) -> bool:
    """Whether it is a record and, given `info`, of that class in either of its layouts."""
    if not isinstance(value.type, View | Frozen):
        return False
    return info is None or is_same_class(info, value.type.info)


def _is_named_tuple(value: Value, info: TypeInfo) -> bool:
    return (
        isinstance(value.type, types.BaseNamedTuple) and value.type.instance_class is info.ordinary
    )


def new_store(
    code: Code, info: TypeInfo, length: Any = 0, family: Family = ARRAY, is_temporary: bool = False
) -> Value:
    """A container of zeros. Unless `given_out`, it lasts until this point is next reached."""
    builder, nrt = code.builder, code.context.nrt
    destructor = ir.FunctionType(VOID, [POINTER, WORD, POINTER])
    drop = cgutils.get_or_insert_function(builder.module, destructor, "packed_drop")
    keeper = nrt.meminfo_alloc_dtor_unchecked(builder, WORD(BRIDGE["pin.size"]), drop)
    code.require(code.compare(keeper, "!=", NULL), MemoryError, "out of memory")
    pin, key = nrt.meminfo_data(builder, keeper), fingerprints.key_of(info)
    status = code.call(
        "create",
        INT,
        pin,
        code.info(key),
        family.number,
        int(family.splits),
        int(is_temporary),
        length,
    )
    hold(code, keeper)
    code.check(status)
    root = code.make(Root(), pin=pin, rights=WRITE | RESHAPE, keeper=keeper)
    kind, store = Store(key, family), code.header(pin, "pin.store", POINTER)
    store.set_metadata("dereferenceable", builder.module.add_metadata([WORD(kind.header_size)]))
    store.set_metadata("align", builder.module.add_metadata([WORD(BRIDGE["pointer.size"])]))
    return code.make(kind, root=root, store=store)


def temporary(code: Code, info: TypeInfo) -> Value:
    """The position of a new all-zero value, which lasts as a new store does."""
    if info.size <= _LARGEST_ON_STACK and not has_pointers(info):
        return on_stack(code, info, code.scratch(info.size, zeroed=True))
    store = new_store(code, info, 1, is_temporary=True)
    position: Value = store.type.element(code, store, WORD(0), WORD(0))
    return position


def given_out(code: Code, value: Value) -> Value:
    """Marks a temporary or new store for the statement to settle."""

    def visit(anchor: Value) -> Value:
        if isinstance(anchor.type, Root):
            return code.change(anchor, depth=LENT)
        payload = code.load(code.get(anchor, "base"), payload_type(anchor.type.info_key))
        return code.change(anchor, depth=HANDED_OVER, payload=payload)

    return map_anchors(code, value, visit)._replace(origin=Origin.FRESH)


def _scrub(code: Code, info: TypeInfo, row: Any) -> None:
    if not BRIDGE["needs_scrubbing"](info):
        return
    key = fingerprints.key_of(info)
    is_small = info.size <= _LARGEST_ON_STACK and not info.holds_locks
    masks = [each for each in enumerate(info.used_bits()) if each[1] != 0xFF] if is_small else []
    if not is_small or len(masks) > _MOST_BYTES_MASKED_INLINE:
        code.check(code.call("scrub", INT, code.info(key), row))
        return
    for offset, mask in masks:
        byte = code.at(row, offset)
        code.store(byte, code.builder.and_(code.load(byte, BYTE), BYTE(mask)))


def pin_of(code: Code, position: Value) -> Any:
    return code.get(position.type.root(code, position), "pin")


def require_reshapable(code: Code, root: Value, label: str) -> None:
    code.require(
        code.has_bits(code.get(root, "rights"), RESHAPE),
        BufferError,
        f"{label} is shared by the iterations of a prange loop, so it cannot be resized or "
        "reordered there: size it before the loop",
    )


def replace(code: Code, slot: Slot, position: Value, source: Value, keep_finals: bool) -> None:
    """Copies the value at `source` over the one at `position`; they may overlap."""
    info = slot.info
    keep_finals = keep_finals and info.holds_finals and not info.frozen
    if info.holds_blobs and isinstance(position.type, Stack):  # a key, which borrows its text
        scatter(code, position, info, gather(code, source, info))
        return
    if has_pointers(info) or info.holds_locks or keep_finals or info.size > _LARGEST_ON_STACK:
        if info.holds_lists:
            require_reshapable(code, position.type.root(code, position), slot.label)
        elif info.holds_blobs:
            code.require(
                code.has_bits(code.get(position.type.root(code, position), "rights"), RESHAPE),
                BufferError,
                f"{slot.label} is shared by the iterations of a prange loop, where growable text "
                "can be assigned only field by field, and only while it fits inside its record",
            )
        code.check(
            code.call(
                "overwrite",
                INT,
                pin_of(code, position),
                code.info(fingerprints.key_of(info)),
                *position.type.span(code, position),
                pin_of(code, source),
                *source.type.span(code, source),
                int(keep_finals),
            )
        )
        return
    row = gather(code, source, info)
    if not isinstance(source.type, Stack):
        _scrub(code, info, row)
    scatter(code, position, info, row)


def overwrite_blob(code: Code, slot: Slot, position: Value, row: Any) -> None:
    """Copies a row that may borrow its block. Only a block, old or new, needs the bridge."""
    info, target = slot.info, address(code, position)
    has_block = code.builder.or_(has_moved(code, info, target), has_moved(code, info, row))
    with code.builder.if_else(has_block, likely=False) as (moved_out, inside):
        with moved_out:
            replace(code, slot, position, on_stack(code, info, row), keep_finals=False)
        with inside:
            code.copy(target, row, info.size)


def _source(code: Code, slot: Slot, value: Value) -> Value | None:
    """The position of a value that already has the slot's type."""
    if not isinstance(value.type, Frozen | Positioned) or value.type.info is not slot.info:
        return None
    if isinstance(value.type, Frozen) and slot.info.holds_refs:
        raise lost_references(slot.info)
    return position_of(code, value)


def staged(code: Code, slot: Slot, value: Value, as_rows: bool = False) -> Value:
    """A position that holds `value` in the slot's type. With `as_rows`, a tuple makes a record."""
    position = _source(code, slot, value)
    if position is None:
        position = temporary(code, slot.info)
        encode(code, slot, position, value, as_rows)
    return position


def copied(code: Code, slot: Slot, source: Value) -> Value:
    position = temporary(code, slot.info)
    replace(code, slot, position, source, keep_finals=False)
    return position


def for_each(code: Code, values: Value, handle: Callable[[Value], object]) -> None:
    if isinstance(values.type, types.Tuple):
        for value in code.items(values):
            handle(value)
        return
    if not isinstance(values.type, types.IterableType):
        raise Missing(TypeError, f"expected something iterable, not {types.unliteral(values.type)}")
    kind = values.type.iterator_type.yield_type
    if kind == types.undefined:
        raise Untyped
    with imputils.for_iter(code.context, code.builder, values.type, values.ll) as loop:
        handle(Value(kind, loop.value))
        code.context.nrt.decref(code.builder, kind, loop.value)


def _check_tuple_names(slot: Slot, kind: Any) -> None:
    indices = {field.name: index for index, field in enumerate(slot.info.fields)}
    for index, name in enumerate(getattr(kind, "fields", ())):
        if indices.get(name, index) != index:
            raise Refusal(f"{slot.summary}, and {name!r} is at another position in {kind}")


def _encode_array(code: Code, slot: Slot, position: Value, values: Value) -> None:
    array, count = read(code, slot, position), code.variable(WORD(0))
    item = array.type.item._replace(label=f"an element of {slot.label}")
    wrong_length = f"{slot.label} holds exactly {slot.info.length} elements"

    def put(value: Value) -> None:
        index = code.builder.load(count)
        code.require(code.compare(index, "<", slot.info.length), ValueError, wrong_length)
        encode(code, item, array.type.element(code, array, index, WORD(0)), value, as_rows=True)
        code.builder.store(code.add(index, 1), count)

    for_each(code, values, put)
    full = code.compare(code.builder.load(count), "==", slot.info.length)
    code.require(full, ValueError, wrong_length)


def _encode_variant(code: Code, slot: Slot, position: Value, value: Value, as_rows: bool) -> None:
    members, kind = slot.info.fields, types.unliteral(value.type)
    cls = fingerprints.declared_class(kind.info) if is_record(value) else python_class(kind)
    tag = slot.info.tag_for(cls)
    if tag is None:
        raise Missing(TypeError, f"{slot.summary} and cannot hold a {value.type}")
    payload = position.type.moved(code, position, members[tag].offset)
    encode(code, Slot(members[tag].info, slot.label), payload, value, as_rows)
    code.store(address(code, position), BYTE(tag))


def copy_field(
    code: Code, source: tuple[TypeInfo, Value, Field], target: tuple[TypeInfo, Value, Field]
) -> None:
    """Each is a record's layout, its position, and a field of it. The target is all zero."""
    (slot, at), (into_slot, into) = (
        (Slot.of(info, field), position.type.field(code, position, info, field))
        for info, position, field in (source, target)
    )
    if slot.info is into_slot.info and not slot.bit_width and not into_slot.bit_width:
        replace(code, into_slot, into, at, keep_finals=False)
    else:
        encode(code, into_slot, into, read(code, slot, at))


def _convert(code: Code, record: Value, info: TypeInfo, position: Value) -> None:
    """Between the layout of an ordinary class's instances and the one that containers give it."""
    other, source = record.type.info, position_of(code, record)
    if isinstance(record.type, Frozen) and info.holds_refs:
        raise lost_references(info)
    for theirs, ours in zip(other.fields, info.fields, strict=True):
        copy_field(code, (other, source, theirs), (info, position, ours))


def encode(code: Code, slot: Slot, position: Value, values: Value, as_rows: bool = False) -> None:
    """Fills storage that is all zero, or else is a number, text or bytes."""
    from packed._jit.ops.construction import build
    from packed._jit.ops.reshaping import append

    info = slot.info
    if info.is_number and info.kind == "float" and getattr(values.type, "real", None) is not None:
        values = Value(values.type.real, code.cast(values, values.type.real))  # with no branch

    def encode_case(value: Value) -> Value:
        if info.stores_number or info.stores_string:
            form_of(slot).store(code, slot, position, value)
        elif info.kind in ("none", "lock"):
            pass
        elif (source := _source(code, slot, value)) is not None:
            replace(code, slot, position, source, keep_finals=False)
        elif is_record(value, info):
            _convert(code, value, info, position)
        elif _is_named_tuple(value, info):
            for field, item in zip(info.fields, code.items(value), strict=True):
                target = position.type.field(code, position, info, field)
                encode(code, Slot.of(info, field), target, item)
        elif info.kind == "variant":
            _encode_variant(code, slot, position, value, as_rows)
        elif info.kind == "array":
            _encode_array(code, slot, position, value)
        elif info.keys:
            table = read(code, slot, position)
            table.type.methods["__init__"](code, table, value)
        elif info.kind == "list":
            target = read(code, slot, position)
            for_each(code, value, lambda item: append(code, target, item))
        elif as_rows and info.kind == "record" and isinstance(value.type, types.BaseTuple):
            _check_tuple_names(slot, value.type)
            replace(
                code, slot, position, build(code, info, code.items(value), {}), keep_finals=False
            )
        else:
            raise Missing(TypeError, f"{slot.summary} and cannot hold a {value.type}")
        return code.none()

    if info.kind != "ref":
        each_case(code, values, encode_case)
    elif values.type != types.none:
        write_field(code, slot, position, values)


def _overwrite_optional_blob(code: Code, slot: Slot, position: Value, values: Value) -> None:
    """In place, since staging it would take a container of its own. None leaves an empty blob."""
    member = slot.info.fields[1]
    payload, held = (
        position.type.moved(code, position, member.offset),
        Slot(member.info, slot.label),
    )

    def store(value: Value) -> Value:
        if value.type == types.none:
            overwrite_blob(code, held, payload, code.scratch(member.size, zeroed=True))
        else:
            encode(code, held, payload, value)
        code.store(address(code, position), BYTE(int(value.type != types.none)))
        return code.none()

    each_case(code, values, store)


def overwrite(
    code: Code,
    slot: Slot,
    position: Value,
    value: Value,
    keep_finals: bool = True,
    as_rows: bool = False,
) -> Value:
    if slot.info.kind == "ref":
        write_field(code, slot, position, value)
        return code.none()
    require_writable(code, position, slot.label)
    if slot.info.is_value:
        encode(code, slot, position, value)
    elif slot.info.kind == "variant" and slot.info.fields[-1].info.kind == "blob":
        _overwrite_optional_blob(code, slot, position, value)
    else:
        replace(code, slot, position, staged(code, slot, value, as_rows), keep_finals)
    return code.none()


def assign(code: Code, slot: Slot, position: Value, values: Value, remedy: str) -> Value:
    """What `=` does: it never copies what reads as a view, since a reference would be expected."""
    info = slot.info
    has_view = info.reads_as_view
    if not has_view and info.kind != "variant":
        return overwrite(code, slot, position, values)
    message = f"{slot.label} is stored inline and cannot keep a reference: {remedy}"

    def assign_case(value: Value) -> Value:
        is_view = isinstance(value.type, View | FieldSequence | Table)
        if not has_view and (not is_view or value.type.info.frozen):
            return overwrite(code, slot, position, value)
        current = position
        members = [member.info for member in info.fields] if not has_view else [info]
        if not is_view or value.type.info not in members:
            code.refuse(AssignmentError, message)
            return code.none()
        if not has_view:
            tag = members.index(value.type.info)
            held = code.compare(read_tag(code, slot, position), "==", tag)
            code.require(held, AssignmentError, message)
            current = member_position(code, info, position, tag)
        code.require(
            same_position(code, current, position_of(code, value)), AssignmentError, message
        )
        return code.none()

    return each_case(code, values, assign_case)


def literal_name(value: Value, function: str) -> str:
    if not isinstance(value.type, types.StringLiteral):
        raise Refusal(f"in compiled code, {function}() needs the field's name as a literal string")
    name: str = value.type.literal_value
    return name
