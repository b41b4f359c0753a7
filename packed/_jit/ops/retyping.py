"""Turning a value, where it is made, into the Python object that a later statement demands."""

from typing import Any

from numba.core import types

from packed._jit.codegen.emit import NULL, POINTER, WORD, Code, Value
from packed._jit.ops.python_lists import new_list, push
from packed._jit.ops.writes import for_each
from packed._jit.types.base import Either, each_case, either, held_types, parts_of
from packed._jit.types.linked import instance_of
from packed._jit.types.objects import NOTHING, PyList
from packed._jit.types.pointers import succeeded
from packed._jit.types.positions import Stack, address
from packed._jit.types.storing import as_instance, stored_type
from packed._jit.types.views import Frozen, View, position_of


def is_same(kind: Any, old: Any) -> bool:
    """Numba's lists differ also in where they came from."""
    if isinstance(kind, types.List) and isinstance(old, types.List):
        return bool(kind.dtype == old.dtype)
    return bool(kind == old)


def carries(kind: Any, old: Any) -> bool:
    """Whether a value of this type may be, or lead to, one of type `old` that exists already."""
    if is_same(kind, old):
        return True
    if isinstance(kind, types.BoundFunction):
        return carries(kind.this, old)
    inner = parts_of(kind)
    if isinstance(kind, PyList):
        inner = [kind.item]
    elif isinstance(old, types.List) and isinstance(kind, types.List):
        inner = held_types(kind)
    elif isinstance(kind, types.ListIter):
        inner = [kind.container]
    return any(carries(each, old) for each in inner)


def object_type(kind: Any, site: int) -> Any:
    """The type that a record, or one of Numba's lists and all within it, has as a Python object."""
    if isinstance(kind, View | Frozen):
        return instance_of(kind.info)
    if isinstance(kind, types.List):
        return PyList(object_type(kind.dtype, site), site)
    if isinstance(kind, types.Optional | Either):
        return either(object_type(each, site) for each in _cases(kind))
    if isinstance(kind, types.Tuple | types.UniTuple):
        return types.BaseTuple.from_types([object_type(each, site) for each in kind])
    return NOTHING if kind == types.undefined else stored_type(kind)


def _cases(kind: Any) -> list[Any]:
    return [types.none, kind.type] if isinstance(kind, types.Optional) else list(kind.cases)


def retyped(kind: Any, old: Any, new: Any) -> Any:
    """A type with `new` in place of `old`, wherever a value can be converted."""
    if is_same(kind, old):
        return new
    if not carries(kind, old):
        return kind
    if isinstance(kind, types.Optional | Either):
        return either(retyped(each, old, new) for each in _cases(kind))
    if isinstance(kind, types.BaseTuple):
        items = [retyped(each, old, new) for each in kind]
        return types.BaseTuple.from_types(items, getattr(kind, "instance_class", None))
    if isinstance(kind, types.Pair):
        return types.Pair(retyped(kind.first_type, old, new), kind.second_type)
    if isinstance(kind, PyList):
        return PyList(retyped(kind.item, old, new), kind.site)
    return object_type(kind, new.site) if isinstance(kind, types.List) else kind


class _Copier:
    """Copies one of Numba's lists. A row that it holds twice stays one row."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.copies = code.builder.bitcast(code.variable(NULL), POINTER)

    def copy(self, value: Value, kind: PyList, is_inner: bool = False) -> Value:
        code, is_new = self.code, self.code.variable(WORD(1))
        if is_inner:
            identity = code.builder.bitcast(code.get(value, "meminfo"), POINTER)
            flag = code.builder.bitcast(is_new, POINTER)
            found = code.call("list_for", POINTER, self.copies, identity, flag)
            made = code.make(kind, object=succeeded(code, found))
        else:
            made = new_list(code, kind)
        with code.builder.if_then(code.compare(code.builder.load(is_new), "!=", 0)):
            for_each(code, value, lambda item: push(code, made, self._item(item, kind.site)))
        return made

    def _item(self, item: Value, site: int) -> Value:
        code, kind = self.code, item.type
        if isinstance(kind, types.List):
            return self.copy(item, object_type(kind, site), is_inner=True)
        if isinstance(kind, types.Optional):
            return each_case(code, item, lambda case: self._item(case, site))
        if isinstance(kind, types.Tuple | types.UniTuple):
            return _tuple_of(code, [self._item(each, site) for each in code.items(item)])
        return item


def _tuple_of(code: Code, items: list[Value], cls: Any = None) -> Value:
    kind = types.BaseTuple.from_types([each.type for each in items], cls)
    return Value(kind, code.context.make_tuple(code.builder, kind, [each.ll for each in items]))


def _with_twins(code: Code, old: Any, items: list[Value], made: list[Value]) -> list[Value]:
    """A temporary that a tuple holds twice is one object."""
    if not isinstance(getattr(old, "position", None), Stack):
        return made
    places = {
        at: address(code, position_of(code, each))
        for at, each in enumerate(items)
        if each.type == old
    }
    for at, place in places.items():
        for earlier in (each for each in places if each < at):
            is_twin = code.compare(place, "==", places[earlier])
            made[at] = made[at]._replace(
                ll=code.builder.select(is_twin, made[earlier].ll, made[at].ll)
            )
    return made


def retype(code: Code, old: Any, new: Any, value: Value) -> Value:
    kind, target = value.type, retyped(value.type, old, new)
    if target == kind:
        code.context.nrt.incref(code.builder, kind, value.ll)
        return value
    if isinstance(kind, View | Frozen):
        return as_instance(code, value)
    if isinstance(kind, types.List):
        return _Copier(code).copy(value, target)
    if isinstance(kind, types.BaseTuple):
        items = code.items(value)
        made = _with_twins(code, old, items, [retype(code, old, new, each) for each in items])
        return _tuple_of(code, made, getattr(kind, "instance_class", None))
    if isinstance(kind, types.Pair):  # from an iterator, whose item is there only if it says so
        result = code.variable(code.zero(target).ll)
        with code.builder.if_then(is_there := code.get(value, "second")):
            item = retype(code, old, new, code.part(value, "first"))
            code.builder.store(code.make(target, first=item, second=is_there).ll, result)
        return Value(target, code.builder.load(result))
    if isinstance(kind, PyList):
        return Value(target, code.cast(value, target))
    return each_case(
        code, value, lambda case: Value(target, code.cast(retype(code, old, new, case), target))
    )
