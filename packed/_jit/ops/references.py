"""Reference fields, identity, and containers that are reached by reference."""

import enum
import functools
import random
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, errors, types

from packed import _core
from packed._core import TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import (
    BRIDGE,
    INT,
    NULL,
    POINTER,
    VOID,
    WORD,
    Code,
    Effect,
    Origin,
    Value,
)
from packed._jit.numba_compat import cpu_target
from packed._jit.ops.calls import rely_on
from packed._jit.types.base import alternatives, each_case, either
from packed._jit.types.leaves import Slot
from packed._jit.types.lifetimes import LENT, hold
from packed._jit.types.linked import Instance, concrete, instance_of, is_view
from packed._jit.types.members import member_type
from packed._jit.types.objects import (
    BYTES,
    DECLARED,
    NOTHING,
    PyList,
    PyTuple,
    StoredGenerator,
    from_object,
    joined_items,
    shown,
)
from packed._jit.types.pointers import (
    OBJECT,
    Demand,
    Opaque,
    Reference,
    class_of,
    constant_pointer,
    fail_for,
    lend,
    succeeded,
    symbol,
)
from packed._jit.types.positions import RESHAPE, Held, Root, Stack, require_writable
from packed._jit.types.storing import (
    agree,
    alike,
    load_pointer,
    store_pointer,
    stored_type,
    to_object,
)
from packed._jit.types.tables import Steady, Table
from packed._jit.types.views import Frozen, Store, View, own_tuple_method
from packed._records.dialects import field_annotations, is_named_tuple
from packed._types import referents

_DEEPEST = 16
# Of a list of lists or tuples. Any that differs from these raises when it is read.
_MOST_SAMPLED = 1000
_SIMPLE = {
    None: types.none,
    bool: types.boolean,
    int: types.int64,
    float: types.float64,
    str: types.unicode_type,
    bytes: BYTES,
    random.Random: StoredGenerator(),
}
# One tuple for each set of subclasses, since what compiled code relies on is compared by identity.
_families: dict[tuple[type, ...], tuple[type, ...]] = {}


def _family(cls: type, unused: str = "") -> tuple[type, ...]:
    classes = tuple(dict.fromkeys(referents.subclasses_of(cls)))
    return _families.setdefault(classes, classes)


def family_type(cls: type) -> Any:
    """The type of an object of this record class, or of any subclass."""
    rely_on(cls, "__subclasses__", functools.partial(_family, cls))
    return concrete(list(filter(None, map(_core.class_info, _family(cls)))))


def _enum_type(cls: Any) -> Any:
    if issubclass(cls, int):
        return member_type(cls)
    try:
        return cpu_target.typing_context.resolve_value_type(next(iter(cls)))
    except (ValueError, StopIteration, errors.NumbaError):
        return OBJECT


def _named_tuple_type(cls: Any) -> Any:
    """One of Numba's own, if its fields are numbers or text and it behaves as a tuple does."""
    fields = [referents.referent_of(*each) for each in field_annotations(cls).values()]
    is_simple = all(isinstance(each, type) and each in _SIMPLE for each in fields)
    if not is_simple or len(fields) != len(cls._fields) or own_tuple_method(cls):
        return types.Optional(OBJECT)
    return types.BaseTuple.from_types([_SIMPLE[each] for each in fields], cls)


def type_for(referent: Any) -> Any:
    """The type in which compiled code reads an object that is annotated so."""
    if isinstance(referent, tuple):
        form, parts = referent[0], list(map(type_for, referent[1:]))
        if form == "tuple":
            return types.BaseTuple.from_types(parts)
        joined = functools.reduce(joined_items, parts, parts[0])
        return (
            joined
            if form == "union"
            else PyList(joined, DECLARED)
            if form == "list"
            else PyTuple(joined)
        )
    if referent in _SIMPLE:
        return _SIMPLE[referent]
    if referent in (list, tuple):
        return type_for(("list" if referent is list else "tuples", object))
    if isinstance(referent, type) and referents.is_linkable(referent):
        return family_type(referent)
    if isinstance(referent, type) and is_named_tuple(referent):
        return _named_tuple_type(referent)
    if isinstance(referent, enum.EnumType):
        return _enum_type(referent)
    return types.Optional(OBJECT)


def referent_of(slot: Slot) -> Any:
    return (
        object
        if slot.owner is None or slot.info.kind != "ref"
        else referents.referent(slot.owner, slot.name)
    )


def _container_class(referent: Any) -> Any:
    """The `Array[T]` or `Pile[T]` that a referent names, perhaps beside None; else None."""
    members = referent[1:] if isinstance(referent, tuple) and referent[0] == "union" else [referent]
    cls, *others = [each for each in members if each is not None] or [None]
    return cls if not others and getattr(cls, "_root_class", None) is cls else None


def field_type(slot: Slot) -> Any:
    """A field starts as None, so a record is never taken to be there. Nor is a default of None."""
    referent = referent_of(slot)
    kind = type_for(referent)
    if OBJECT in alternatives(kind):
        missing = f" (to {referent}, which is not defined)" if isinstance(referent, str) else ""
        return types.Optional(Opaque(f"the reference {slot.label}{missing}"))
    assert slot.owner is not None
    is_record = any(isinstance(each, Instance) for each in alternatives(kind))
    is_unset = slot.owner.defaults.get(slot.name, ...) is None
    return either([kind, types.none]) if is_record or is_unset else kind


def pinned(code: Code, kind: Store | Table, pointer: Any) -> Value:
    """A container object, pinned for as long as the value lasts."""
    builder, nrt = code.builder, code.context.nrt
    destructor = ir.FunctionType(VOID, [POINTER, WORD, POINTER])
    drop = cgutils.get_or_insert_function(builder.module, destructor, "packed_drop_pin")
    keeper = nrt.meminfo_alloc_dtor_unchecked(builder, WORD(BRIDGE["pin.size"]), drop)
    code.require(code.compare(keeper, "!=", NULL), MemoryError, "out of memory")
    pin = nrt.meminfo_data(builder, keeper)
    status = code.call("pin_object", INT, pin, pointer)
    hold(code, keeper)
    succeeded(code, status)
    rights = builder.or_(code.header(pin, "pin.writable"), WORD(RESHAPE))
    root = code.make(Root(), pin=pin, rights=rights, keeper=keeper, depth=LENT)
    if isinstance(kind, Table):
        position = code.make(Steady(), root=root, base=code.header(pin, "pin.base", POINTER))
        return code.make(kind, position=position)._replace(origin=Origin.FRESH)
    store = code.header(pin, "pin.store", POINTER)
    store.set_metadata("dereferenceable", builder.module.add_metadata([WORD(kind.header_size)]))
    store.set_metadata("align", builder.module.add_metadata([WORD(BRIDGE["pointer.size"])]))
    return code.make(kind, root=root, store=store)._replace(origin=Origin.FRESH)


def _read_container(code: Code, slot: Slot, cls: Any, pointer: Any) -> Value:
    kind, builder = Store(fingerprints.key_of(cls._element), cls._family), code.builder
    expectation = f"{slot.label} is annotated as a whole {kind}"
    is_optional = isinstance(referent_of(slot), tuple)
    result = code.variable(code.zero(types.Optional(kind) if is_optional else kind).ll)
    with builder.if_else(code.compare(pointer, "!=", NULL)) as (present, absent):
        with present:
            with code.unless(
                code.compare(class_of(code, pointer), "==", constant_pointer(code, cls))
            ):
                fail_for(code, pointer, expectation)
            value = pinned(code, kind, pointer)
            kind = types.Optional(kind) if is_optional else kind
            builder.store(code.cast(value, kind), result)
        with absent:
            if not is_optional:
                fail_for(code, symbol(code, "None"), expectation)
    return Value(kind, builder.load(result), Origin.FRESH)


def read_field(code: Code, slot: Slot, position: Value) -> Value:
    pointer = load_pointer(code, position)
    if cls := _container_class(referent_of(slot)):
        return _read_container(code, slot, cls, pointer)
    kind = field_type(slot)
    expectation = f"{slot.label} is annotated as {shown(type_for(referent_of(slot)))}"
    return from_object(code, kind, pointer, expectation, none=NULL)


class Compared(Opaque):
    """A reference field as the generated `==` sees it, which leaves the comparison to Python."""

    def special(self, code: Code, name: str, this: Value, *args: Value) -> Value:
        if name != "eq":
            raise self.refusal()
        other = lend(code, to_object(code, args[0]))
        equal = succeeded(code, code.call("equal", INT, code.get(this, "object"), other))
        return Value(types.boolean, code.compare(equal, "!=", 0))


def read_unchecked(code: Code, slot: Slot, position: Value) -> Value:
    """Whatever the field holds, for copying it, testing it for None or comparing records."""
    kind = types.Optional(Compared(f"the reference {slot.label}"))
    return from_object(code, kind, load_pointer(code, position), "", none=NULL)


def write_field(code: Code, slot: Slot, position: Value, value: Value) -> None:
    """As in the interpreter, the annotation does not limit what is stored."""
    agree(stored_type(value.type), field_type(slot))
    require_writable(code, position, slot.label)
    store_pointer(code, position, value)


def write_default(code: Code, slot: Slot, position: Value, default: object) -> None:
    if type(default) in (bool, float, str):  # these need no address, and so can be cached
        store_pointer(code, position, code.constant(default))
    elif default is not None:
        store_pointer(code, position, code.make(OBJECT, object=constant_pointer(code, default)))


def write_made(code: Code, slot: Slot, position: Value, factory: Any) -> None:
    """What a default's factory gives. Nothing here reads that, so Python can call any factory."""
    if factory is list:
        made = succeeded(code, code.call("new_list", POINTER, 0))
    else:
        made = lend(code, code.call("call", POINTER, constant_pointer(code, factory)))
    is_none = code.compare(made, "==", symbol(code, "None"))
    with code.builder.if_then(code.builder.not_(is_none)):
        store_pointer(code, position, code.make(OBJECT, object=made))


def _root_of_family(cls: type) -> type:
    """The first ancestor with fields, or else with methods, that others in a list may share."""
    ancestors = [each for each in cls.__mro__ if referents.is_linkable(each)]
    with_fields = [each for each in ancestors if each.__match_args__]  # type: ignore[attr-defined]
    return (with_fields or ancestors)[-1]


def type_of_object(value: object, site: int, depth: int = 0) -> Any:
    """The type in which to read objects like this one, where no annotation says."""
    if type(value) not in (list, tuple) or depth > _DEEPEST:
        cls = type(value)
        is_record = referents.is_linkable(cls)
        return type_for(None if value is None else _root_of_family(cls) if is_record else cls)
    assert isinstance(value, list | tuple)
    if type(value) is tuple and len(value) <= _DEEPEST:
        return types.BaseTuple.from_types([type_of_object(each, site, depth + 1) for each in value])
    samples = list(dict(zip(map(type, value), value, strict=False)).values())
    if any(type(each) in (list, tuple) for each in samples):
        samples += value[:_MOST_SAMPLED]
    kinds = dict.fromkeys(type_of_object(each, site, depth + 1) for each in samples)
    item = functools.reduce(joined_items, kinds, NOTHING)
    return PyList(item, site) if type(value) is list else PyTuple(item)


def shared_type(value: Any) -> Any:
    """The type of a global or class attribute that compiled code uses in place; else None."""
    if type(value) is list:
        return type_of_object(value, site=-1)
    if issubclass(type(value), _core.Container):
        is_whole = value._role == "root" and type(value) is value._root_class
        return Store(fingerprints.key_of(value._element), value._family) if is_whole else None
    if isinstance(value, _core.Table):
        layout = cast(Any, value)._layout
        is_whole = value._stands_alone() and type(value) is layout.cls
        return Table(fingerprints.key_of(layout), Steady()) if is_whole else None
    info = _core.class_info(type(value))
    is_shared = info and referents.is_linkable(info.cls) and (info.holds_refs or not info.frozen)
    return instance_of(info) if info and is_shared else None


class Constant:
    """Any object as an operation's setting, which is compared by identity."""

    def __init__(self, value: object) -> None:
        self.value = value


def pinned_constant(code: Code, kind: Store | Table, constant: Constant) -> Value:
    return pinned(code, kind, constant_pointer(code, constant.value))


def shared_value(code: Code, value: object) -> Value | None:
    if (kind := shared_type(value)) is None:
        return None
    pointer = constant_pointer(code, value)
    code.note(Effect.USES_REFERENCES)
    return (
        pinned(code, kind, pointer)
        if isinstance(kind, Store | Table)
        else code.make(kind, object=pointer)
    )


def is_linked(info: TypeInfo) -> bool:
    """Whether records of this class are made as objects even before one is seen to escape."""
    fields = [field.name for field in info.fields if field.info.kind == "ref"]
    held = [referents.referent(info, name) for name in fields]
    has_links = any(
        (isinstance(each, tuple) and each[0] == "list")
        or any(map(referents.is_linkable, referents.classes_in(each)))
        for each in held
    )
    return referents.is_linkable(info.cls) and (has_links or (info.frozen and info.holds_refs))


def _is_whole_record(kind: Any) -> bool:
    """As opposed to an element, of which each reading is a new view."""
    return isinstance(kind, View) and isinstance(kind.position, Held | Stack)


def identity(code: Code, left: Value, right: Value) -> Any:
    """`is`, where objects decide it; otherwise None."""
    sides = [set(alternatives(each.type)) - {types.none} for each in (left, right)]
    kinds = sides[0] | sides[1]
    has_object = any(isinstance(kind, Reference) for kind in kinds)
    if all(sides):
        for kind in sorted(kinds, key=str):
            is_record = isinstance(kind, View | Frozen) and referents.is_linkable(kind.info.cls)
            may_be_one = is_record or isinstance(kind, types.List)
            if not isinstance(kind, Reference) and (
                (has_object and may_be_one) or (is_record and all(map(_is_whole_record, kinds)))
            ):
                raise Demand(kind)
    if not has_object or not all(isinstance(kind, Reference) for kind in kinds):
        for kind in (each for each in kinds if isinstance(each, Opaque) and all(sides)):
            raise kind.refusal()
        return None

    def pointer(case: Value) -> Value:
        return Value(types.voidptr, NULL if case.type == types.none else code.get(case, "object"))

    first, second = (each_case(code, each, pointer, by=alike).ll for each in (left, right))
    return code.compare(first, "==", second)


def same_objects(code: Code, left: Value, right: Value) -> Any:
    """`packed.same`, by which two views of one element are the same too."""
    builder, pointers = code.builder, [code.get(each, "object") for each in (left, right)]
    same = code.variable(code.compare(pointers[0], "==", pointers[1]))
    with code.unless(builder.not_(builder.and_(*(is_view(code, each) for each in pointers)))):
        places = [succeeded(code, code.call("resolve", POINTER, each, 0)) for each in pointers]
        first, second = (class_of(code, each) for each in pointers)
        is_kin = code.compare(first, "==", second)
        builder.store(builder.and_(is_kin, code.compare(places[0], "==", places[1])), same)
    return builder.load(same)
