"""The package's functions, and the built-in ones that look at classes, in compiled code."""

import copy
from typing import Any

from numba.core import types

from packed import _core
from packed._containers import mapped
from packed._core import AssignmentError
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import FALSE, TRUE, WORD, Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.ops import atomics, containers
from packed._jit.ops.attributes import RecordClass, class_of, field_named
from packed._jit.ops.construction import field_position, finished, run_post_init
from packed._jit.ops.exceptions import EXCEPTION, is_one_of
from packed._jit.ops.hooks import (
    own_method,
    refuse_construction_hooks,
    refuse_metaclass_hook,
    refuse_sharing,
)
from packed._jit.ops.numbers.enums import is_named
from packed._jit.ops.operators import special
from packed._jit.ops.overlays import position_over
from packed._jit.ops.times import CONSTRUCTORS
from packed._jit.ops.writes import encode, given_out, is_record, literal_name, overwrite, temporary
from packed._jit.types.base import alternatives, each_case, each_pair
from packed._jit.types.classes import python_class
from packed._jit.types.invocables import Emitter, call_numba
from packed._jit.types.leaves import Slot
from packed._jit.types.linked import instance_of
from packed._jit.types.members import Member
from packed._jit.types.positions import gather, same_position
from packed._jit.types.tables import Table
from packed._jit.types.views import Store, View, position_of, read, view_of
from packed._records import functions
from packed._records.dialects import is_attrs_class, is_dataclass
from packed._records.instances import instance_form, is_instance_form, shared_fields, stored_form
from packed._types.paths import require_bytes


def is_instance(code: Code, classes: Any, value: Value) -> Value:
    """A literal wherever the answer is certain, so that Numba prunes the other branch."""
    if EXCEPTION in alternatives(value.type):
        absent = Value(types.boolean, TRUE if type(None) in classes else FALSE)
        return each_case(
            code, value, lambda e: is_one_of(code, classes, e) if e.type == EXCEPTION else absent
        )

    for cls in classes:
        refuse_metaclass_hook(cls, "__instancecheck__")

    def matches(kind: Any) -> bool:
        return issubclass(python_class(alternatives(kind)[0]), classes)

    def test(case: Value) -> Value:
        if isinstance(case.type, Member) and matches(case.type) and not matches(case.type.dtype):
            return Value(types.boolean, is_named(code, case))
        return Value(types.boolean, TRUE if matches(case.type) else FALSE)

    kinds = alternatives(value.type)
    numbers = [kind.dtype for kind in kinds if isinstance(kind, Member)]
    answers = set(map(matches, (*kinds, *numbers)))
    if len(answers) == 1:
        return code.constant(answers.pop())
    return each_case(code, value, test, lambda info: matches(instance_of(info)))


def type_of(code: Code, value: Value, /) -> Value:
    def type_of_case(case: Value) -> Value:
        return class_of(code, case) if is_record(case) else call_numba(code, type, case)

    return each_case(code, value, type_of_case)


def _record_class(value: Value, function: str) -> Any:
    if not isinstance(value.type, RecordClass):
        raise Refusal(f"in compiled code, {function}() needs a record class, not {value.type}")
    return value.type.info


def sizeof(code: Code, cls: Value, /) -> Value:
    return code.constant(
        stored_form(cls.type.info).size if is_record(cls) else _record_class(cls, "sizeof").size
    )


def alignof(code: Code, cls: Value, /) -> Value:
    return code.constant(_record_class(cls, "alignof").align)


def offsetof(code: Code, cls: Value, path: Value, /) -> Value:
    info = _record_class(cls, "offsetof")
    try:
        return code.constant(functions.offsetof(info.cls, literal_name(path, "offsetof")))
    except (KeyError, AttributeError, ValueError) as error:
        raise Refusal(error.args[0]) from None


def zero(code: Code, cls: Value, /) -> Value:
    info = instance_form(_record_class(cls, "zero"))
    return finished(code, info, temporary(code, info))


def view(code: Code, cls: Value, buffer: Value, offset: Value | None = None) -> Value:
    info = _record_class(cls, "view")
    try:
        require_bytes(info)
    except TypeError as error:
        raise Refusal(str(error)) from None
    start = WORD(0) if offset is None else containers.whole_number(code, offset)
    position = position_over(code, info, buffer, start)
    return given_out(code, read(code, Slot(info, info.name), position))


def same(code: Code, first: Value, second: Value, /) -> Value:
    def same_case(one: Value, other: Value) -> Value:
        if isinstance(one.type, Store) and isinstance(other.type, Store):
            return Value(
                types.boolean, code.compare(code.get(one, "store"), "==", code.get(other, "store"))
            )
        if not isinstance(one.type, View | Table) or not isinstance(other.type, View | Table):
            raise Missing(
                TypeError, "in compiled code, same() takes mutable records or whole containers"
            )
        if one.type.info is not other.type.info:
            return Value(types.boolean, FALSE)
        return Value(
            types.boolean, same_position(code, position_of(code, one), position_of(code, other))
        )

    return each_pair(code, first, second, same_case)


def store(code: Code, record: Value, field: Value, value: Value, /) -> Value:
    name = literal_name(field, "store")

    def store_case(case: Value) -> Value:
        found = field_named(case.type.info, name) if is_record(case) else None
        if found is None:
            raise Missing(AttributeError, f"{case.type} has no field {name!r}")
        info = case.type.info
        slot, position = (
            Slot.of(info, found),
            field_position(code, info, position_of(code, case), found),
        )
        building = getattr(case.type, "building", False)
        if building or not found.final:
            return overwrite(code, slot, position, value, keep_finals=not building)
        trial = temporary(code, info)
        overwrite(code, Slot(info, info.name), trial, case, keep_finals=False)
        overwrite(code, slot, field_position(code, info, trial, found), value, keep_finals=False)
        rows = [gather(code, each, info) for each in (trial, position_of(code, case))]
        unchanged = code.call("same_bits", WORD, code.info(fingerprints.key_of(info)), *rows)
        code.require(code.compare(unchanged, "!=", 0), AssignmentError, f"{slot.label} is Final")
        return code.none()

    return each_case(code, record, store_case)


def replace(code: Code, record: Value, /, **changes: Value) -> Value:
    def replace_case(case: Value) -> Value:
        if not is_record(case):
            raise Missing(TypeError, f"replace() needs a record, not {case.type}")
        _refuse_shallow_copy(case, changes)
        info = instance_form(case.type.info)
        for name in changes:
            if name not in info.members.by_name:
                raise Missing(TypeError, f"{info.name} has no field {name!r}")
        position = temporary(code, info)
        encode(code, Slot(info, info.name), position, case)
        for field in info.fields:
            if field.name in changes:
                target, value = field_position(code, info, position, field), changes[field.name]
                overwrite(
                    code, Slot.of(info, field), target, value, keep_finals=False, as_rows=True
                )
        if own_method(info, "__init__") is None and not info.is_union:
            refuse_construction_hooks(info)
            run_post_init(code, view_of(code, info, position, building=True), changes, info)
        elif is_dataclass(info.ordinary) or is_attrs_class(info.ordinary):
            raise Refusal(f"replace() would call the __init__ of {info.name}: call the class")
        return finished(code, info, position)

    return each_case(code, record, replace_case)


def _refuse_shallow_copy(record: Value, changes: dict[str, Value]) -> None:
    """Python copies the children of a view, but shares those of an instance and those given."""
    if not is_record(record) or not (shared := shared_fields(info := record.type.info)):
        return
    is_given = any(isinstance(changes[name].type, View) for name in shared.keys() & changes.keys())
    if is_given or (is_instance_form(info) and shared.keys() - changes.keys()):
        raise refuse_sharing(info)


def copy_value(code: Code, value: Value, /) -> Value:
    def copy_case(case: Value) -> Value:
        if (result := special(code, "copy", case)) is not None:
            return result
        _refuse_shallow_copy(case, {})
        return containers.copy(code, case)

    return each_case(code, value, copy_case)


FUNCTIONS: dict[Any, Emitter] = {
    functions.alignof: alignof,
    functions.offsetof: offsetof,
    _core.atomic_add: atomics.atomic_add,
    _core.compare_exchange: atomics.compare_exchange,
    functions.replace: replace,
    _core.same: same,
    functions.sizeof: sizeof,
    functions.store: store,
    mapped.view: view,
    functions.zero: zero,
}
# Taken over only in functions that are known to work on records.
BORROWED_FUNCTIONS: dict[Any, Emitter] = {
    copy.copy: copy_value,
    type: type_of,
    **CONSTRUCTORS,
}
