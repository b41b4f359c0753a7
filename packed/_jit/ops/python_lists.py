"""What can be done to Python's own lists, and to tuples of any length."""

import functools
from typing import Any

import numpy
from numba.core import types
from numba.extending import overload

from packed._jit.codegen.emit import FALSE, INT, NULL, POINTER, TRUE, WORD, Code, Effect, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.ops.containers import whole_number
from packed._jit.ops.operators import matches
from packed._jit.ops.writes import for_each
from packed._jit.types.base import each_case
from packed._jit.types.linked import instance_of
from packed._jit.types.objects import DECLARED, NOTHING, Items, PyList, PyTuple, joined_items
from packed._jit.types.pointers import HAS_GIL, Demand, release, retain, succeeded
from packed._jit.types.storing import admit, stored_type, to_object
from packed._jit.types.views import Frozen, Sequence, View

_END = (1 << 63) - 1


def _length(code: Code, this: Value) -> Any:
    return this.type.measure(code, this)[0]


def _call(code: Code, name: str, result: Any, this: Value, *arguments: Any) -> Any:
    return succeeded(code, code.call(f"list_{name}", result, code.get(this, "object"), *arguments))


def new_list(code: Code, kind: PyList, capacity: int = 0) -> Value:
    return code.make(kind, object=succeeded(code, code.call("new_list", POINTER, capacity)))


def push(code: Code, this: Value, value: Value) -> None:
    """Appends, whatever the item type."""
    builder, item = code.builder, to_object(code, value)
    length, pointer = _length(code, this), code.get(this, "object")
    has_room = (
        code.compare(length, "<", code.header(pointer, "pylist.capacity")) if HAS_GIL else FALSE
    )
    with builder.if_else(has_room, likely=True) as (roomy, full):
        with roomy:
            code.store(this.type.slot(code, this, length), item)
            code.set_header(pointer, "object.size", code.add(length, 1))
        with full:
            _call(code, "insert", INT, this, _END, item)


def display(code: Code, seed: PyList, *items: Value) -> Value:
    """`[a, b]`, with room in its type for what `seed` holds."""
    stored = (stored_type(each.type) for each in items)
    kind = PyList(functools.reduce(joined_items, stored, seed.item), seed.site)
    this = new_list(code, kind, len(items))
    for item in items:
        admit(kind, item.type)
        push(code, this, item)
    return this


def _as_list(code: Code, values: Value) -> Value:
    """The list itself, or a new one with the items of another iterable."""

    def convert(case: Value) -> Value:
        kind = case.type
        if isinstance(kind, PyList):
            return case
        if not isinstance(kind, types.IterableType | types.BaseTuple):
            raise Missing(TypeError, f"expected something iterable, not {types.unliteral(kind)}")
        items = list(kind) if isinstance(kind, types.BaseTuple) else [kind.iterator_type.yield_type]
        if isinstance(kind, types.List) and isinstance(kind.dtype, types.List | View | Frozen):
            raise Demand(kind)
        if isinstance(kind, Sequence) and isinstance(items[0], View | Frozen):
            items = [instance_of(items[0].info)]  # as in Python, each is a new view
        item = functools.reduce(joined_items, map(stored_type, items), NOTHING)
        made = new_list(code, PyList(item, DECLARED))
        for_each(code, case, functools.partial(push, code, made))
        return made

    return each_case(code, values, convert)


def _index(code: Code, this: Value, index: Value, message: str) -> Any:
    at, length = whole_number(code, index), _length(code, this)
    at = code.builder.select(code.compare(at, "<", 0), code.builder.add(at, length), at)
    code.require(code.builder.icmp_unsigned("<", at, length), IndexError, message)
    return at


def _bounds(code: Code, index: Value) -> list[Any]:
    return [code.get(index, name) for name in ("start", "stop", "step")]


def _get(code: Code, this: Value, index: Value) -> Value:
    is_list = isinstance(this.type, PyList)
    if not isinstance(index.type, types.SliceType):
        at = _index(code, this, index, f"{'list' if is_list else 'tuple'} index out of range")
        found: Value = this.type.read_item(code, this, at, None)
        return found
    if not is_list:
        raise Refusal(f"a {this.type} cannot be sliced in compiled code: loop over its indices")
    return code.make(this.type, object=_call(code, "slice", POINTER, this, *_bounds(code, index)))


def _replace(code: Code, this: Value, bounds: list[Any], values: Value | None) -> Value:
    items = NULL
    if values is not None:
        source = _as_list(code, values)
        admit(this.type, source.type.item)
        items = code.get(source, "object")
    _call(code, "replace", INT, this, *bounds, items)
    return code.none()


def _set(code: Code, this: Value, index: Value, value: Value) -> Value:
    if isinstance(index.type, types.SliceType):
        return _replace(code, this, _bounds(code, index), value)
    admit(this.type, value.type)
    code.note(Effect.MAKES_GARBAGE)
    at = _index(code, this, index, "list assignment index out of range")
    item = to_object(code, value)
    # Making the object may have run Python code, which may have shortened the list.
    is_there = code.compare(at, "<", _length(code, this)) if HAS_GIL else FALSE
    with code.builder.if_else(is_there, likely=True) as (direct, checked):
        with direct:
            slot = this.type.slot(code, this, at)
            old = code.load(slot, POINTER)
            code.store(slot, item)
            release(code, old, last="drop_item")
        with checked:
            _call(code, "set", INT, this, at, item)
    return code.none()


def _delete(code: Code, this: Value, index: Value) -> Value:
    if isinstance(index.type, types.SliceType):
        return _replace(code, this, _bounds(code, index), None)
    _call(
        code, "pop", POINTER, this, _index(code, this, index, "list assignment index out of range")
    )
    return code.none()


def append(code: Code, this: Value, value: Value, /) -> Value:
    admit(this.type, value.type)
    push(code, this, value)
    return code.none()


def insert(code: Code, this: Value, index: Value, value: Value, /) -> Value:
    admit(this.type, value.type)
    at = whole_number(code, index)
    _call(code, "insert", INT, this, at, to_object(code, value))
    return code.none()


def pop(code: Code, this: Value, index: Value | None = None, /) -> Value:
    code.require(code.compare(_length(code, this), ">", 0), IndexError, "pop from empty list")
    index = code.constant(-1) if index is None else index
    at = _index(code, this, index, "pop index out of range")
    kind: PyList = this.type
    if HAS_GIL:  # an item of the wrong type then stays
        item = kind.read_item(code, this, at, None)
        _call(code, "pop", POINTER, this, at)
    else:  # two threads then never get the same item
        item = kind.decoded(code, _call(code, "pop", POINTER, this, whole_number(code, index)))
    return item


def extend(code: Code, this: Value, values: Value, /) -> Value:
    return _replace(code, this, [WORD(_END), WORD(_END), WORD(1)], values)


def clear(code: Code, this: Value, /) -> Value:
    return _replace(code, this, [WORD(0), WORD(_END), WORD(1)], None)


def copy(code: Code, this: Value, /) -> Value:
    return code.make(this.type, object=_call(code, "slice", POINTER, this, 0, _END, 1))


def reverse(code: Code, this: Value, /) -> Value:
    _call(code, "reverse", INT, this)
    return code.none()


def _is_list(value: Value) -> bool:
    return isinstance(value.type, PyList | types.List)


def _joined(code: Code, first: Value, second: Value) -> Value | None:
    if not _is_list(first) or not _is_list(second):
        return None
    site = next(each.type.site for each in (first, second) if isinstance(each.type, PyList))
    first, second = _as_list(code, first), _as_list(code, second)
    kind = PyList(joined_items(first.type.item, second.type.item), site)
    made = code.make(kind, object=code.get(copy(code, first), "object"))
    _call(code, "replace", INT, made, _END, _END, 1, code.get(second, "object"))
    return made


def _extended(code: Code, this: Value, values: Value) -> Value:
    extend(code, this, values)
    return this


def _reflected_add(code: Code, this: Value, other: Value) -> Value | None:
    """`other += this` comes here too, and has to change `other` itself."""
    if isinstance(other.type, types.List):
        raise Demand(other.type)
    return None


def _repeated(code: Code, this: Value, count: Value) -> Value:
    made = _call(code, "repeat", POINTER, this, whole_number(code, count))
    return code.make(this.type, object=made)


def _repeat_in_place(code: Code, this: Value, count: Value) -> Value:
    _replace(code, this, [WORD(0), WORD(_END), WORD(1)], _repeated(code, this, count))
    return this


def _search(code: Code, this: Value, is_wanted: Any) -> Any:
    """Whether `is_wanted(index, item)` for any item. Comparing may change the list."""
    builder, index, found = code.builder, code.variable(WORD(0)), code.variable(FALSE)
    test, body, done = (builder.append_basic_block(name) for name in ("more", "item", "searched"))
    builder.branch(test)
    builder.position_at_end(test)
    at = builder.load(index)
    builder.cbranch(code.compare(at, "<", _length(code, this)), body, done)
    builder.position_at_end(body)
    item = this.type.read_item(code, this, at, None)
    builder.store(is_wanted(at, item), found)
    code.context.nrt.decref(builder, item.type, item.ll)
    builder.store(code.add(at, 1), index)
    builder.cbranch(builder.load(found), done, test)
    builder.position_at_end(done)
    return builder.load(found)


def _contains(code: Code, this: Value, wanted: Value) -> Value:
    return Value(types.boolean, _search(code, this, lambda _, item: matches(code, item, wanted).ll))


def _equal(code: Code, this: Value, other: Value) -> Value | None:
    is_list = isinstance(this.type, PyList)
    if not isinstance(other.type, PyList | types.List if is_list else PyTuple | types.BaseTuple):
        if isinstance(other.type, Sequence):
            raise Refusal(f"{this.type} == {other.type} cannot be compiled: compare the items")
        return Value(types.boolean, FALSE)
    builder = code.builder
    other = other if isinstance(other.type, Items) else _as_list(code, other)
    equal = code.variable(code.compare(_length(code, this), "==", _length(code, other)))

    def differs(index: Any, item: Value) -> Any:
        answer = code.variable(TRUE)
        with builder.if_then(code.compare(index, "<", _length(code, other))):
            theirs = other.type.read_item(code, other, index, None)
            builder.store(builder.not_(matches(code, item, theirs).ll), answer)
            code.context.nrt.decref(builder, theirs.type, theirs.ll)
        return builder.load(answer)

    if NOTHING not in (this.type.item, other.type.item):
        with builder.if_then(builder.load(equal)), code.keeping(code.get(other, "object")):
            builder.store(builder.not_(_search(code, this, differs)), equal)
    return Value(types.boolean, builder.load(equal))


def swap(code: Code, this: Value, first: Value, second: Value) -> Value:
    """Exchanges two items as they are, with no need to read them."""
    places = [_index(code, this, each, "list index out of range") for each in (first, second)]
    items = [this.type.pointer_at(code, this, place) for place in places]
    for place, item in zip(places, reversed(items), strict=True):
        if HAS_GIL:
            code.store(this.type.slot(code, this, place), item)
        else:
            _call(code, "set", INT, this, place, retain(code, item))
    return code.none()


@overload(numpy.array)
@overload(numpy.asarray)
def _array(values: Any, dtype: Any = None) -> Any:
    if not isinstance(values, Items) or not isinstance(values.item, types.Number | types.Boolean):
        return None
    item = values.item

    def array(values: Any, dtype: Any = None) -> Any:
        copied = numpy.empty(len(values), item)
        for at in range(len(copied)):
            copied[at] = values[at]
        return numpy.asarray(copied, dtype)

    return array


PyList.methods.update(
    {each.__name__: each for each in (append, clear, copy, extend, insert, pop, reverse)}
)
PyTuple.special_methods.update(
    len=lambda code, this: Value(types.int64, _length(code, this)),
    getitem=_get,
    contains=_contains,
    eq=_equal,
)
PyList.special_methods.update(
    PyTuple.special_methods,
    copy=copy,
    setitem=_set,
    delitem=_delete,
    add=_joined,
    radd=_reflected_add,
    iadd=_extended,
    mul=_repeated,
    rmul=_repeated,
    imul=_repeat_in_place,
)
