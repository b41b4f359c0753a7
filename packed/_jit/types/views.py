"""The types of records and containers, and reading a value of any kind from its position."""

from collections.abc import Callable
from typing import Any

from numba.core import types

from packed._core import StaleViewError, TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import BRIDGE, BYTE, WORD, Code, Value
from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import datamodel
from packed._jit.types.base import ADDRESS, NUMBER, Either, Iterated, Keyed, Model, Visible, either
from packed._jit.types.copies import Copied, copy_of_row
from packed._jit.types.instances import widen
from packed._jit.types.leaves import Slot, form_of
from packed._jit.types.positions import (
    Copy,
    Held,
    Item,
    Member,
    Root,
    Row,
    address,
    gather,
    is_splittable,
    list_epoch,
    payload_type,
    require_spared,
)
from packed._records.dialects import is_named_tuple
from packed._records.instances import instance_form
from packed._types.registry import Family, registered

ARRAY: Family = registered.array._family
_TUPLE_METHODS = [
    f"__{name}__"
    for name in "eq ne lt le gt ge hash bool len iter getitem contains add mul getattribute".split()  # noqa: SIM905
]
_STALE_SLICE = "this slice is stale: its records were moved or removed, so slice again"


class Positioned(Keyed, Visible):
    """Something that is reached through a position."""

    position: Any

    def members(self) -> dict[str, Any]:
        return {"position": self.position}

    def locate(self, code: Code, value: Value) -> Value:
        return code.part(value, "position")


class View(Positioned):
    """A mutable record or, if `building`, any record during its construction."""

    building: bool


class LockView(Positioned):
    label: str


class Frozen(Copied, types.Hashable):
    pass


@datamodel.register_default(Frozen)
class _FrozenModel(Model):
    def contains_nrt_meminfo(self) -> bool:
        """Always says yes, so that a dict compares such keys by `==` and not by their bytes."""
        return True


def view_of(code: Code, info: TypeInfo, position: Value, building: bool = False) -> Value:
    return code.make(View(fingerprints.key_of(info), position.type, building), position=position)


def position_of(code: Code, value: Value) -> Value:
    """Of a record, or of a field that is a fixed array, list or lock."""
    if isinstance(value.type, Frozen):
        return code.make(Copy(value.type.info_key), payload=code.get(value, "payload"))
    position: Value = value.type.locate(code, value)
    return position


class Sequence(Keyed, Iterated):
    """An Array, a Pile, a slice, or a field that is a fixed array or list."""

    @property
    def family(self) -> Family:
        return ARRAY

    @property
    def item(self) -> Slot:
        return Slot(self.info, f"an element of {self}")

    @property
    def item_key(self) -> str:
        return fingerprints.key_of(self.item.info)

    def read_item(self, code: Code, this: Value, index: Any, epoch: Any) -> Value:
        return read(code, self.item, self.element(code, this, index, epoch))

    def element(self, code: Code, this: Value, index: Any, epoch: Any) -> Value:
        """The position of an element; `index` is in range."""
        raise NotImplementedError


class Store(Sequence):
    """An Array or a Pile that has storage of its own."""

    own_family: Family

    @property
    def family(self) -> Family:
        return self.own_family

    def describe(self) -> str:
        return f"{self.family.name}[{super().describe()}]"

    def members(self) -> dict[str, Any]:
        return {"root": Root(), "store": ADDRESS}

    @property
    def split(self) -> bool:
        return self.family.splits and is_splittable(self.info)

    @property
    def header_size(self) -> int:
        columns = len(self.info.columns) if self.split else 1
        size: int = BRIDGE["store.columns"] + columns * BRIDGE["pointer.size"]
        return size

    def measure(self, code: Code, this: Value) -> tuple[Any, Any]:
        store = code.get(this, "store")
        return code.header(store, "store.length"), code.header(store, "store.epoch")

    def element(self, code: Code, this: Value, index: Any, epoch: Any) -> Value:
        return code.make(
            Row(self.split),
            root=code.get(this, "root"),
            store=code.get(this, "store"),
            index=index,
            epoch=epoch,
            stride=self.info.size,
        )


class FieldSequence(Positioned, Sequence):
    @property
    def item(self) -> Slot:
        assert self.info.element is not None
        return Slot(self.info.element, f"an element of {self}")


class Fixed(FieldSequence):
    def measure(self, code: Code, this: Value) -> tuple[Any, Any]:
        position = code.part(this, "position")
        if not isinstance(position.type, Copy):
            address(code, position)  # raises if stale
        return WORD(self.info.length), WORD(0)

    def element(self, code: Code, this: Value, index: Any, epoch: Any) -> Value:
        position = code.part(this, "position")
        moved: Value = position.type.moved(
            code, position, code.multiply(index, self.item.info.size)
        )
        return moved


class List(FieldSequence):
    def measure(self, code: Code, this: Value) -> tuple[Any, Any]:
        header = address(code, code.part(this, "position"))
        return code.header(header, "list.length"), list_epoch(code, header)

    def element(self, code: Code, this: Value, index: Any, epoch: Any) -> Value:
        position = code.part(this, "position")
        return code.make(
            Item(self.info_key, position.type), parent=position, index=index, epoch=epoch
        )


class Part(Sequence):
    """A slice. Loops over it can vectorise if the step is known to be 1."""

    is_stepped: bool

    def step(self, code: Code, this: Value) -> Any:
        return code.get(this, "step") if self.is_stepped else WORD(1)


class Window(Part):
    """An argument that is a slice of rows, of whatever container."""

    def describe(self) -> str:
        return f"a slice of Array[{super().describe()}]"

    def members(self) -> dict[str, Any]:
        return {"position": Held(), "step": NUMBER, "count": NUMBER}

    def measure(self, code: Code, this: Value) -> tuple[Any, Any]:
        address(code, code.part(this, "position"))
        return code.natural(code.get(this, "count")), WORD(0)

    def element(self, code: Code, this: Value, index: Any, epoch: Any) -> Value:
        row = code.multiply(index, self.step(code, this))
        return Held().moved(code, code.part(this, "position"), code.multiply(row, self.info.size))


class Slice(Part):
    """Part of a container."""

    parent: Any

    @property
    def family(self) -> Family:
        family: Family = self.parent.family
        return family

    def describe(self) -> str:
        return f"a slice of {self.parent}"

    def members(self) -> dict[str, Any]:
        numbers = dict.fromkeys(("start", "step", "count", "epoch"), NUMBER)
        return {"parent": self.parent, **numbers}

    def measure(self, code: Code, this: Value) -> tuple[Any, Any]:
        parent = code.part(this, "parent")
        start, step, count, cut = (code.get(this, n) for n in ("start", "step", "count", "epoch"))
        _, epoch = parent.type.measure(code, parent)
        intact = code.builder.or_(code.compare(epoch, "==", cut), code.compare(count, "==", 0))
        if not isinstance(parent.type, Store):
            code.require(intact, StaleViewError, _STALE_SLICE)
            return code.natural(count), epoch
        with code.unless(intact):
            end = code.add(start, code.multiply(code.add(count, -1), step))
            last = code.builder.select(code.compare(step, ">", 0), end, start)
            require_spared(code, code.get(parent, "store"), cut, last, _STALE_SLICE)
        return code.natural(count), epoch

    def element(self, code: Code, this: Value, index: Any, epoch: Any) -> Value:
        parent = code.part(this, "parent")
        index = code.add(code.get(this, "start"), code.multiply(index, self.step(code, this)))
        position: Value = parent.type.element(code, parent, index, epoch)
        return position


# A frozen record is a value, which leaves its references out. Those of the classes that a function
# turns out to need whole are read as new objects instead, while arguments.py compiles it again.
read_whole: set[TypeInfo] = set()
# Handed down by `register`, since it takes the types that are built on these.
read_linked: Callable[[Code, Slot, Value], Value] = NotImplemented


def lost_references(info: TypeInfo) -> Refusal:
    read_whole.add(info)
    return Refusal(
        f"a frozen {info.name} is copied here without its references, which it can keep only as a "
        "PackedObject under packed.jit, without nogil or parallel: or do not freeze it"
    )


def read(code: Code, slot: Slot, position: Value) -> Value:
    """What the interpreter gives: a view if there is such a thing for the type, else a copy."""
    info = slot.info
    if info.keys:
        from packed._jit.types.tables import Table

        return code.make(Table(fingerprints.key_of(info), position.type), position=position)
    if info.stores_number or info.stores_string:
        return form_of(slot).load(code, slot, address(code, position))
    if info.kind == "none":
        return code.none()
    is_whole = (
        info in read_whole and info.frozen and info.ordinary is None and code.options.keeps_gil
    )
    if info.kind == "ref" or (is_whole and not isinstance(position.type, Copy)):
        return read_linked(code, slot, position)
    if info.kind == "variant":
        return _read_variant(code, slot, position)
    key = fingerprints.key_of(info)
    if info.kind == "lock":
        return code.make(LockView(key, position.type, slot.label), position=position)
    if info.holds_blobs and info.kind == "array" and isinstance(position.type, Copy):
        raise Refusal(f"{slot.summary} in a frozen record, where compiled code cannot read it")
    if info.kind in ("array", "list"):
        return code.make(
            (Fixed if info.kind == "array" else List)(key, position.type), position=position
        )
    if info.kind != "record":
        raise Refusal(f"{slot.summary}, which compiled code cannot use")
    if not info.frozen:
        return view_of(code, info, position)
    row, wide = gather(code, position, info), instance_form(info)
    if is_named_tuple(info.ordinary):
        return _read_named_tuple(code, info, row)
    if wide is not info:
        narrow, row, key = row, code.scratch(wide.size, zeroed=True), fingerprints.key_of(wide)
        widen(code, slot, narrow, wide, row)
    return copy_of_row(code, Frozen(key), row)


def own_tuple_method(cls: type) -> str | None:
    own = (n for n in _TUPLE_METHODS if getattr(cls, n, None) is not getattr(tuple, n, None))
    return next(own, None)


def _read_named_tuple(code: Code, info: TypeInfo, row: Any) -> Value:
    """As one of Numba's own, which unpacks, compares and returns as a tuple does."""
    if name := own_tuple_method(info.ordinary):
        raise Refusal(f"{info.name} has its own {name}, which compiled code would not call")
    key = fingerprints.key_of(info)
    at = code.make(Copy(key), payload=code.load(row, payload_type(key)))
    items = [read(code, Slot.of(info, f), at.type.field(code, at, info, f)) for f in info.fields]
    kind = types.BaseTuple.from_types([item.type for item in items], info.ordinary)
    return Value(kind, code.context.make_tuple(code.builder, kind, [item.ll for item in items]))


def read_tag(code: Code, slot: Slot, position: Value) -> Any:
    tag = code.builder.zext(code.load(address(code, position), BYTE), WORD)
    count = len(slot.info.fields)
    message = f"{slot.label} has a tag that names no member of {slot.info.name} (0 to {count - 1})"
    code.require(code.compare(tag, "<", count), ValueError, message)
    return tag


def member_position(code: Code, variant: TypeInfo, position: Value, tag: int) -> Value:
    kind = Member(fingerprints.key_of(variant), position.type)
    return code.make(kind, parent=position, tag=tag, offset=variant.fields[tag].offset)


def _read_variant(code: Code, slot: Slot, position: Value) -> Value:
    """Fills in every alternative, so that the only branch is the one that uses the value."""
    builder, info = code.builder, slot.info
    tag = read_tag(code, slot, position)
    members = {}
    for number, field in enumerate(info.fields):
        if field.info.kind != "none":
            is_view = field.info.kind == "record" and not field.info.frozen
            unchecked = position.type.moved(code, position, field.offset)
            at = member_position(code, info, position, number) if is_view else unchecked
            members[number] = read(code, Slot(field.info, slot.label), at)
    kind = either(member.type for member in members.values())
    if isinstance(kind, Either):
        cases = {number: kind.cases.index(member.type) for number, member in members.items()}
        selector = code.add(tag, -min(members))
        if list(cases.values()) != list(range(len(cases))):
            for number, case in cases.items():
                selector = builder.select(code.compare(tag, "==", number), WORD(case), selector)
        filled = {f"case{cases[number]}": member for number, member in members.items()}
        value = code.make(kind, selector=selector, **filled)
    else:
        (value,) = members.values()
    if 0 in members:
        return value
    return code.make(types.Optional(kind), data=value, valid=code.compare(tag, "!=", 0))
