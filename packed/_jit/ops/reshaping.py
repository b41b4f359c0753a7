"""The methods that change a container's length or order.

Each takes an inline path if the root is already claimed and the elements are plain bytes, and
otherwise leaves the work to csrc/bridge/edits.c.
"""

from typing import Any

from numba.core import cgutils

from packed._core import AssignmentError
from packed._jit.codegen.emit import BRIDGE, INT, NULL, POINTER, VOID, WORD, Code, Value
from packed._jit.codegen.errors import Refusal
from packed._jit.ops.construction import build, finished
from packed._jit.ops.containers import checked_index, copy_of, load, whole_number
from packed._jit.ops.writes import (
    copied,
    has_pointers,
    overwrite,
    pin_of,
    replace,
    require_reshapable,
    staged,
)
from packed._jit.types.positions import address, gather, require_writable, scatter
from packed._jit.types.views import Fixed, List, Store, read

_LARGEST_MOVED_INLINE = 256


class Vector:
    """A store or list that is about to change. It is resolved once, so make it after staging."""

    def __init__(self, code: Code, container: Value) -> None:
        self.code = code
        self.container = container
        self.kind = kind = container.type
        self.is_store = isinstance(kind, Store)
        if self.is_store:
            self.root = code.part(container, "root")
            self.header = code.get(container, "store")
        else:
            position = code.part(container, "position")
            self.root = position.type.root(code, position)
            self.header = address(code, position)
        self.length, self.epoch = kind.measure(code, container)
        info = kind.item.info
        self.is_plain = not has_pointers(info) and info.size <= _LARGEST_MOVED_INLINE

    def edit(self, name: str, *arguments: Any) -> None:
        code = self.code
        require_reshapable(code, self.root, str(self.kind))
        if self.is_store:
            vector = (self.header, NULL, NULL)
        else:
            vector = (NULL, self.header, code.info(self.kind.info_key))
        code.check(code.call(name, INT, code.get(self.root, "pin"), *vector, *arguments))

    def _guard(self) -> Any:
        if self.is_store:
            return self.code.at(self.header, BRIDGE["store.guard"])
        return self.code.header(self.code.get(self.root, "pin"), "pin.guard", POINTER)

    def _is_claimed(self) -> Any:
        """And so neither read-only nor of fixed length."""
        code = self.code
        state = code.header(self._guard(), "guard.state")
        may_reshape = code.compare(code.get(self.root, "rights"), ">", 1)
        return code.builder.and_(may_reshape, code.compare(state, "==", BRIDGE["CLAIMED"]))

    def permit(self, changes_length: bool) -> None:
        with self.code.unless(self._is_claimed()):
            self.edit("permit", int(changes_length))

    def capacity(self) -> Any:
        """Negative for a list that was compacted, which has no spare room."""
        code = self.code
        if self.is_store:
            return code.header(self.header, "store.capacity")
        inline = code.compare(code.header(self.header, "list.heap", POINTER), "==", NULL)
        moved_out = code.header(self.header, "list.capacity")
        return code.builder.select(inline, WORD(self.kind.info.length), moved_out)

    def make_room_for_one(self) -> None:
        code = self.code
        unexported = code.compare(code.header(self._guard(), "guard.exports"), "==", 0)
        roomy = code.builder.and_(unexported, code.compare(self.length, "<", self.capacity()))
        with code.unless(code.builder.and_(self._is_claimed(), roomy)):
            self.edit("make_room", 1)

    def element(self, index: Any) -> Value:
        position: Value = self.kind.element(self.code, self.container, index, self.epoch)
        return position

    def set_length(self, length: Any) -> None:
        self.code.set_header(
            self.header, "store.length" if self.is_store else "list.length", length
        )

    def disturb(self, floor: Any) -> None:
        code = self.code
        if self.is_store:
            code.call("disturb", VOID, self.header, floor)
        else:
            code.set_header(
                self.header, "list.epoch", code.builder.trunc(code.add(self.epoch, 1), INT)
            )


def can_change(code: Code, this: Value) -> bool:
    """If not, the code raises when it runs, as the interpreter would."""
    if isinstance(this.type, Fixed):
        code.refuse(AssignmentError, f"{this.type} has a fixed length: resize a copy() of it")
    elif not isinstance(this.type, Store | List):
        message = f"{this.type} is a view and cannot be resized or reordered: work on a copy()"
        code.refuse(AssignmentError, message)
    return isinstance(this.type, Store | List)


def _add(code: Code, this: Value, source: Value, index: Any = None) -> None:
    if not can_change(code, this):
        return
    vector, item = Vector(code, this), this.type.item
    if index is None and vector.is_plain:
        # The source may be in the block that is about to be outgrown.
        row = address(code, copied(code, item, source))
        vector.make_room_for_one()
        scatter(code, vector.element(vector.length), item.info, row)
        vector.set_length(code.add(vector.length, 1))
        return
    if index is None:
        index = vector.length
    else:
        index = code.builder.select(
            code.compare(index, "<", 0), code.add(index, vector.length), index
        )
        index = _lesser(
            code, vector.length, code.builder.select(code.compare(index, "<", 0), WORD(0), index)
        )
    vector.edit("insert", index, pin_of(code, source), *source.type.span(code, source))


def _lesser(code: Code, first: Any, second: Any) -> Any:
    return code.builder.select(code.compare(first, "<", second), first, second)


def append(code: Code, this: Value, value: Value, /) -> Value:
    _add(code, this, staged(code, this.type.item, value, as_rows=True))
    return code.none()


def insert(code: Code, this: Value, index: Value, value: Value, /) -> Value:
    source = staged(code, this.type.item, value, as_rows=True)
    _add(code, this, source, whole_number(code, index))
    return code.none()


def emplace(code: Code, this: Value, /, *args: Value, **named: Value) -> Value:
    item = this.type.item
    if item.info.kind != "record":
        raise Refusal(f"{this.type} has no one record class to call: use append()")
    source = build(code, item.info, args, named)
    _add(code, this, source)
    if item.info.frozen:
        return finished(code, item.info, source)
    length, epoch = this.type.measure(code, this)
    return read(code, item, this.type.element(code, this, code.add(length, -1), epoch))


def _append_from(code: Code, this: Value, values: Value, start: Any) -> None:
    count, epoch = values.type.measure(code, values)
    with cgutils.for_range(code.builder, count, start=start) as loop:
        _add(code, this, values.type.element(code, values, loop.index, epoch))


def extend(code: Code, this: Value, rows: Value, /) -> Value:
    values = copy_of(code, this.type.item, rows)
    count, _ = values.type.measure(code, values)
    if can_change(code, this):
        with code.builder.if_then(code.compare(count, ">", 0)):
            Vector(code, this).edit("make_room", count)
        _append_from(code, this, values, WORD(0))
    return code.none()


def _size(code: Code, this: Value, value: Value) -> Any:
    size = whole_number(code, value)
    code.require(
        code.compare(size, ">=", 0), ValueError, f"{this.type} cannot have a negative length"
    )
    return size


def reserve(code: Code, this: Value, capacity: Value, /) -> Value:
    wanted = _size(code, this, capacity)
    if can_change(code, this):
        vector = Vector(code, this)
        vector.permit(changes_length=True)
        with code.builder.if_then(code.compare(wanted, ">", vector.capacity())):
            vector.edit("make_room", code.builder.sub(wanted, vector.length))
    return code.none()


def _cut(code: Code, vector: Vector, length: Any) -> None:
    vector.edit("remove", length, code.builder.sub(vector.length, length), 0)


def resize(code: Code, this: Value, length: Value, /) -> Value:
    wanted = _size(code, this, length)
    if can_change(code, this):
        vector = Vector(code, this)
        with code.builder.if_else(code.compare(wanted, ">", vector.length)) as (longer, shorter):
            with longer:
                vector.edit("grow", code.builder.sub(wanted, vector.length))
            with shorter:
                _cut(code, vector, wanted)
    return code.none()


def clear(code: Code, this: Value, /) -> Value:
    if can_change(code, this):
        _cut(code, Vector(code, this), WORD(0))
    return code.none()


def _remove(code: Code, this: Value, index: Value | None, fill_from_end: bool) -> None:
    if not can_change(code, this):
        return
    vector = Vector(code, this)
    vector.permit(changes_length=True)
    at = checked_index(code, this, code.constant(-1) if index is None else index, vector.length)
    if not vector.is_plain or not (fill_from_end or index is None):
        vector.edit("remove", at, 1, int(fill_from_end))
        return
    last, info = code.add(vector.length, -1), this.type.item.info
    if fill_from_end:
        scatter(code, vector.element(at), info, gather(code, vector.element(last), info))
    vector.set_length(last)
    vector.disturb(at)


def pop(code: Code, this: Value, index: Value | None = None, /) -> Value:
    removed = load(code, this, code.constant(-1) if index is None else index)
    _remove(code, this, index, fill_from_end=False)
    return removed


def swap_remove(code: Code, this: Value, index: Value, /) -> Value:
    _remove(code, this, index, fill_from_end=True)
    return code.none()


def delete(code: Code, this: Value, index: Value, /) -> Value:
    _remove(code, this, index, fill_from_end=False)
    return code.none()


def _exchange(code: Code, this: Value, first: Any, second: Any, epoch: Any) -> None:
    info = this.type.item.info
    positions = [this.type.element(code, this, index, epoch) for index in (first, second)]
    rows = [gather(code, position, info) for position in positions]
    for position, row in zip(positions, reversed(rows), strict=True):
        scatter(code, position, info, row)


def can_reorder_fixed(code: Code, this: Value) -> bool:
    """A fixed array has no epoch, so views into it could not be told of a move."""
    item = this.type.item.info
    members = [member.info for member in item.fields] if item.kind == "variant" else [item]
    if item.holds_refs:
        raise Refusal(f"{this.type} holds references, so compiled code cannot reorder it")
    require_writable(code, code.part(this, "position"), str(this.type))
    if all(each.frozen or each.kind not in ("record", "array", "list", "lock") for each in members):
        return True
    message = f"{this.type} is a fixed array whose elements have views: reorder a copy() of it"
    code.refuse(AssignmentError, message)
    return False


def swap(code: Code, this: Value, first: Value, second: Value, /) -> Value:
    is_fixed = isinstance(this.type, Fixed)
    if not (can_reorder_fixed if is_fixed else can_change)(code, this):
        return code.none()
    length, epoch = this.type.measure(code, this)
    one, other = (checked_index(code, this, index, length) for index in (first, second))
    if is_fixed:
        _exchange(code, this, one, other, epoch)
    elif (vector := Vector(code, this)).is_plain:
        vector.permit(changes_length=False)
        with code.builder.if_then(code.compare(one, "!=", other)):
            _exchange(code, this, one, other, epoch)
            vector.disturb(_lesser(code, one, other))
    else:
        vector.edit("swap", one, other)
    return code.none()


def reverse(code: Code, this: Value, /) -> Value:
    if not isinstance(this.type, Fixed):
        if can_change(code, this):
            Vector(code, this).edit("reverse")
    elif can_reorder_fixed(code, this):
        length = this.type.info.length
        with cgutils.for_range(code.builder, WORD(length // 2)) as loop:
            _exchange(
                code, this, loop.index, code.builder.sub(WORD(length - 1), loop.index), WORD(0)
            )
    return code.none()


def copy_from(code: Code, this: Value, other: Value, /) -> Value:
    kind, builder = this.type, code.builder
    if isinstance(kind, Fixed):
        slot = kind.item._replace(info=kind.info, label=str(kind))
        return overwrite(code, slot, code.part(this, "position"), other)
    values = copy_of(code, kind.item, other)
    count, _ = values.type.measure(code, values)
    length, epoch = kind.measure(code, this)
    grows = isinstance(kind, Store | List)
    # Whatever can refuse comes before the first change.
    if grows:
        with builder.if_then(code.compare(count, ">", length)):
            Vector(code, this).edit("make_room", builder.sub(count, length))
        with builder.if_then(code.compare(count, "<", length)):
            Vector(code, this).permit(changes_length=True)
    else:
        code.require(
            code.compare(count, "==", length), ValueError, f"{kind} cannot change its length"
        )
    common = _lesser(code, count, length)
    if kind.item.info.holds_finals:
        with cgutils.for_range(builder, common) as loop:
            trial = copied(code, kind.item, kind.element(code, this, loop.index, epoch))
            replace(
                code, kind.item, trial, values.type.element(code, values, loop.index, WORD(0)), True
            )
    with cgutils.for_range(builder, common) as loop:
        target = kind.element(code, this, loop.index, epoch)
        require_writable(code, target, str(kind))
        replace(
            code, kind.item, target, values.type.element(code, values, loop.index, WORD(0)), False
        )
    if grows:
        _append_from(code, this, values, common)
        with builder.if_then(code.compare(count, "<", length)):
            _cut(code, Vector(code, this), count)
    return code.none()
