"""Fields, properties, methods and class attributes."""

import dataclasses
import enum
import functools
from types import FunctionType
from typing import Any

from numba.core import errors, types

from packed._core import AssignmentError, Field, TypeInfo
from packed._jit.codegen import fingerprints, slots
from packed._jit.codegen.emit import WORD, Code, Options, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.numba_compat import AttributeTemplate, infer_getattr, lower_cast, lower_constant
from packed._jit.ops import atomics, containers, generators, references, reshaping
from packed._jit.ops.calls import call, call_with_operands
from packed._jit.ops.construction import (
    build,
    field_position,
    finished,
    stock_init,
)
from packed._jit.ops.hooks import is_users, lookup, refuse_hook, refuse_metaclass_hook
from packed._jit.ops.numbers import enums
from packed._jit.ops.times import Time
from packed._jit.ops.writes import assign, given_out, is_record, new_store, overwrite
from packed._jit.types.base import Keyed, Visible, alternatives, each_case
from packed._jit.types.invocables import Emitter, Invocable, call_checked, invoke, outcome
from packed._jit.types.leaves import Slot
from packed._jit.types.members import is_member, member_type
from packed._jit.types.pointers import Opaque
from packed._jit.types.text import Text
from packed._jit.types.views import Frozen, LockView, Sequence, View, position_of, read
from packed._jit.types.weak_floats import WEAK
from packed._records.instances import instance_form, stored_form
from packed._types.registry import Family

CONTAINER_METHODS: dict[str, Emitter] = {
    method.__name__: method
    for method in (
        containers.copy,
        containers.load,
        containers.store,
        reshaping.append,
        reshaping.clear,
        reshaping.copy_from,
        reshaping.emplace,
        reshaping.extend,
        reshaping.insert,
        reshaping.pop,
        reshaping.reserve,
        reshaping.resize,
        reshaping.reverse,
        reshaping.swap,
        reshaping.swap_remove,
    )
}
_LOCK_METHODS: dict[str, Emitter] = {
    "acquire": atomics.acquire,
    "release": atomics.release,
    "locked": atomics.locked,
}


class RecordClass(Keyed, Visible, Invocable):
    def describe(self) -> str:
        return f"type[{super().describe()}]"

    def invoke(self, code: Code, this: Value, /, *args: Value, **named: Value) -> Value:
        info = instance_form(self.info)
        return finished(code, info, build(code, info, args, named, is_result=True))


def class_of(code: Code, record: Value) -> Value:
    return code.zero(RecordClass(fingerprints.key_of(stored_form(record.type.info))))


class ContainerClass(Keyed, Visible, Invocable):
    """`Array[T]` or `Pile[T]`."""

    family: Family

    def describe(self) -> str:
        return f"{self.family.name}[{super().describe()}]"

    def invoke(self, code: Code, this: Value, /, *args: Value, **named: Value) -> Value:
        return call_checked(str(self), self._filled, code, *args, **named)

    def _filled(self, code: Code, rows: Value | None = None, /) -> Value:
        if rows is None:
            return given_out(code, new_store(code, self.info, family=self.family))
        item = Slot(self.info, f"an element of {self}")
        return given_out(code, containers.copy_of(code, item, rows, self.family))


def _zeros(code: Code, this: Value, count: Value, /) -> Value:
    length = containers.whole_number(code, count)
    code.require(
        code.compare(length, ">=", 0), ValueError, f"{this.type} cannot have a negative length"
    )
    return given_out(code, new_store(code, this.type.info, length, this.type.family))


@lower_constant(RecordClass)
@lower_constant(ContainerClass)
def _class_constant(context: Any, builder: Any, kind: Any, value: object) -> Any:
    return context.get_value_type(kind)(None)


class Super(Visible):
    """What `super()` gives: the receiver, whose attributes are looked up `after` a class."""

    receiver: Any
    after: type

    def members(self) -> dict[str, Any]:
        return {"this": self.receiver}


def make_super(code: Code, cls: type, this: Value) -> Value:
    def rest_of_order(info: TypeInfo) -> object:
        rest = info.cls.__mro__[info.cls.__mro__.index(cls) + 1 :]
        values = (
            v for each in rest if not fingerprints.is_library(each) for v in vars(each).values()
        )
        return info if any(isinstance(value, classmethod) for value in values) else rest

    return each_case(
        code, this, lambda case: code.make(Super(case.type, cls), this=case), rest_of_order
    )


def _treatment(name: str, info: TypeInfo) -> object:
    """Classes for which this is equal share the code for an attribute."""
    hooks = tuple(id(lookup(info, f"__{each}__")) for each in ("getattribute", "setattr"))
    if field := field_named(info, name):
        referent = references.referent_of(Slot.of(info, field))
        return hooks, tuple(field)[:7], info.frozen, referent, info.defaults.get(name, ...) is None
    found = lookup(info, name)
    is_shared = is_users(found) or isinstance(found, property | staticmethod | int | float | str)
    owner = next((cls for cls in info.cls.__mro__ if name in vars(cls)), None)
    return (hooks, owner) if is_shared else info


class Method(Visible, Invocable):
    """A bound method."""

    receiver: Any
    attribute: str

    def describe(self) -> str:
        return f"{self.receiver}.{self.attribute}"

    def members(self) -> dict[str, Any]:
        return {"this": self.receiver}

    def unify(self, context: Any, other: Any) -> Any:
        if not isinstance(other, Method) or other.attribute != self.attribute:
            return None
        return Method(context.unify_pairs(self.receiver, other.receiver), self.attribute)

    def invoke(self, code: Code, this: Value, /, *args: Value, **named: Value) -> Value:
        name = self.attribute
        receiver = code.part(this, "this")
        by = functools.partial(_treatment, name)
        return each_case(
            code, receiver, lambda case: _call_method(code, name, case, args, named), by
        )


@lower_cast(Method, Method)
def _widen_method(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    code = Code(context, builder, Options())
    return code.make(
        target, this=code.cast(code.part(Value(source, value), "this"), target.receiver)
    ).ll


def field_named(info: TypeInfo, name: str) -> Field | None:
    return next((field for field in info.fields if field.name == name), None)


def _class_attribute(kind: Any, name: str) -> Any:
    if isinstance(kind, Super):
        return lookup(kind.receiver.info, name, after=kind.after)
    if isinstance(kind, View | Frozen | RecordClass) and field_named(kind.info, name) is None:
        return lookup(kind.info, name)
    if isinstance(kind, types.EnumMember):
        return enums.own_attribute(kind, name)
    return dataclasses.MISSING


def _copy_record_from(code: Code, this: Value, value: Value, /) -> Value:
    slot = Slot(this.type.info, str(this.type))
    keep_finals = not getattr(this.type, "building", False)
    return overwrite(code, slot, position_of(code, this), value, keep_finals)


def _built_in_method(kind: Any, name: str) -> Emitter | None:
    if isinstance(kind, Sequence):
        return CONTAINER_METHODS.get(name)
    if isinstance(methods := getattr(kind, "methods", None), dict):
        return None if name.startswith("__") else methods.get(name)
    if isinstance(kind, LockView):
        return _LOCK_METHODS.get(name)
    if isinstance(kind, ContainerClass):
        return _zeros if name == "zeros" else None
    is_record_or_class = isinstance(kind, View | Frozen | Super | RecordClass)
    if not is_record_or_class or is_users(_class_attribute(kind, name)):
        return None
    if name == "__init__":
        init = _init_through_class if isinstance(kind, RecordClass) else stock_init
        return functools.partial(init, _constructor_owner(kind))
    return _copy_record_from if name == "copy_from" and not isinstance(kind, RecordClass) else None


def _constructor_owner(kind: Any) -> type:
    """The class whose generated `__init__` is meant."""
    cls: type = fingerprints.declared_class(info := getattr(kind, "receiver", kind).info)
    if info.ordinary is None and not isinstance(kind, Super):
        return cls
    start = cls.__mro__.index(kind.after) + 1 if isinstance(kind, Super) else 0
    return next(each for each in cls.__mro__[start:] if "__init__" in vars(each))


def _init_through_class(
    cls: type, code: Code, this: Value, record: Value, /, *args: Value, **named: Value
) -> Value:
    if not isinstance(record.type, View) or not issubclass(record.type.info.cls, cls):
        raise Refusal(f"{cls.__name__}.__init__ needs a mutable {cls.__name__}, not {record.type}")
    return stock_init(cls, code, record, *args, **named)


def _is_method(kind: Any, name: str) -> bool:
    found = _class_attribute(kind, name)
    is_function = isinstance(
        getattr(found, "py_func", found), FunctionType | staticmethod | classmethod
    )
    return is_function or _built_in_method(kind, name) is not None


def is_callable_record(kind: Any) -> bool:
    return any(
        isinstance(each, View | Frozen) and _is_method(each, "__call__")
        for each in alternatives(kind)
    )


def call_record(
    code: Code, names: tuple[str, ...], starred: bool, this: Value, *args: Value
) -> Value:
    return invoke(code, names, starred, get_attribute(code, "__call__", this), *args)


def _lacks(kind: Any, name: str) -> Missing:
    if isinstance(kind, Opaque):
        raise kind.refusal()
    if isinstance(kind, Text):
        return Missing(
            AttributeError, f"{kind}.{name} is not available in compiled code: call str() first"
        )
    if isinstance(kind, Sequence | ContainerClass) or hasattr(kind, "methods"):
        return Missing(AttributeError, f"{kind}.{name} is not available in compiled code")
    return Missing(
        AttributeError, f"{'None' if kind == types.none else kind} has no attribute {name!r}"
    )


def _receiver(code: Code, name: str, value: Value) -> Value:
    if is_member(value.type):
        enums.require_named(code, value, name)
    return code.part(value, "this") if isinstance(value.type, Super) else value


def _call_method(
    code: Code, name: str, value: Value, args: tuple[Value, ...], named: dict[str, Value]
) -> Value:
    if not _is_method(value.type, name):
        if is_record(value):
            refuse_hook(value.type.info, "__getattr__")
        raise _lacks(value.type, name)
    this, found = _receiver(code, name, value), _class_attribute(value.type, name)
    if method := _built_in_method(value.type, name):
        return call_checked(name, method, code, this, *args, **named)
    if isinstance(found, classmethod):
        if isinstance(this.type, types.EnumMember):
            return call(
                code, found.__func__, code.constant(this.type.instance_class), *args, **named
            )
        return call(code, found.__func__, class_of(code, this), *args, **named)
    if isinstance(found, staticmethod):
        return call(code, found.__func__, *args, **named)
    if isinstance(this.type, RecordClass):
        return call(code, found, *args, **named)
    return call_with_operands(code, found, this, *args, **named)


def _reads_as_usual(descriptor: object) -> bool:
    """A subclass of `property` may have a `__get__` of its own."""
    classes = type(descriptor).__mro__
    return all(fingerprints.is_library(cls) for cls in classes if "__get__" in vars(cls))


def read_slot(code: Code, slot: slots.Slot) -> Value:
    value = slot.read(code)
    code.context.nrt.incref(code.builder, value.type, value.ll)
    is_weak = code.options.mode.float32 and type(slot.value) is float
    return value._replace(type=WEAK) if is_weak else value


def _slot_of_attribute(code: Code, kind: Any, name: str, found: object) -> slots.Slot | None:
    info = getattr(getattr(kind, "receiver", kind), "info", None)
    classes = fingerprints.declared_class(info).__mro__ if info and code.options.is_packed else ()
    owners = [cls for cls in classes if vars(cls).get(name) is found]
    slot = slots.slot_at(owners[0], name, found) if len(owners) == 1 else None
    if slot is None:
        slots.note_constant(name, found)
    return slot


def _get_plain(code: Code, name: str, value: Value) -> Value:
    kind = value.type
    if is_record(value) and (field := field_named(kind.info, name)):
        position = field_position(code, kind.info, position_of(code, value), field)
        reader = references.read_field if field.info.kind == "ref" else read
        return reader(code, Slot.of(kind.info, field), position)
    if is_record(value) and name == "__class__":
        return class_of(code, value)
    if isinstance(kind, Time) and (part := kind.attribute(code, name, value)) is not None:
        return part
    found = _class_attribute(kind, name)
    if found is dataclasses.MISSING and isinstance(kind, types.EnumMember):
        return enums.attribute(code, name, value)
    if found is dataclasses.MISSING:
        if is_record(value):
            refuse_hook(kind.info, "__getattr__")
        raise _lacks(kind, name)
    getters = property if isinstance(kind, View) else property | functools.cached_property
    if isinstance(found, getters) and _reads_as_usual(found):
        getter = found.fget if isinstance(found, property) else found.func
        return call(code, getter, _receiver(code, name, value))
    if hasattr(type(found), "__get__") and not isinstance(found, enum.Enum):
        raise Refusal(f"{kind}.{name} is a {type(found).__name__}, which cannot be compiled")
    if known := generators.stand_in(found, code.options, numba_has_it=False):
        return code.constant(known)
    if slot := _slot_of_attribute(code, kind, name, found):
        return read_slot(code, slot)
    if isinstance(found, enum.IntFlag):
        return Value(member_type(type(found)), WORD(found.value))
    if code.options.mode.float32 and type(found) is float:
        return Value(WEAK, code.constant(found).ll)
    if code.options.keeps_gil and (shared := references.shared_value(code, found)):
        return shared
    try:
        return code.constant(found)
    except (ValueError, errors.NumbaError):
        raise Refusal(
            f"{kind}.{name} is a {type(found).__name__}, which cannot be compiled"
        ) from None


def get_attribute(code: Code, name: str, value: Value) -> Value:
    for kind in alternatives(value.type):
        if isinstance(kind, View | Frozen):
            refuse_hook(kind.info, "__getattribute__")
        elif isinstance(kind, RecordClass):
            refuse_metaclass_hook(fingerprints.declared_class(kind.info), "__getattribute__")
    if not any(_is_method(kind, name) for kind in alternatives(value.type)):
        return each_case(
            code,
            value,
            lambda case: _get_plain(code, name, case),
            functools.partial(_treatment, name),
        )
    if isinstance(value.type, types.Optional):
        code.require(code.get(value, "valid"), AttributeError, _lacks(types.none, name).reason)
        value = code.part(value, "data")
    return code.make(Method(value.type, name), this=value)


def get_unchecked(code: Code, name: str, value: Value) -> Value:
    """A reference field whose object is only to be copied, or tested for None."""

    def get(case: Value) -> Value:
        if not is_record(case) or not (field := field_named(case.type.info, name)):
            raise _lacks(case.type, name)
        position = field_position(code, case.type.info, position_of(code, case), field)
        return read(code, Slot.of(case.type.info, field), position)

    return each_case(code, value, get, functools.partial(_treatment, name))


def _set_field(code: Code, record: Value, field: Field, value: Value) -> Value:
    info = record.type.info
    slot = Slot.of(info, field)
    building = isinstance(record.type, View) and record.type.building
    if not building and (info.frozen or field.final):
        remedy = "is frozen: make a new record with packed.replace()"
        code.refuse(AssignmentError, f"{slot.label} {remedy if info.frozen else 'is Final'}")
        return code.none()
    position = field_position(code, info, position_of(code, record), field)
    if building and info.ordinary is not None:  # an ordinary __init__ assigns its children
        return overwrite(code, slot, position, value, keep_finals=False)
    remedy = f"use .{field.name}.copy_from(value)"
    if field.info.kind == "variant":
        remedy = f'use packed.store(record, "{field.name}", value)'
    return assign(code, slot, position, value, remedy)


def set_attribute(code: Code, name: str, target: Value, value: Value) -> Value:
    def set_on(case: Value) -> Value:
        if is_record(case) and not (case.type.info.ordinary and case.type.info.frozen):
            refuse_hook(case.type.info, "__setattr__")
        if is_record(case) and (field := field_named(case.type.info, name)):
            return _set_field(code, case, field, value)
        found = _class_attribute(case.type, name)
        if not isinstance(found, property) or found.fset is None:
            raise Missing(AttributeError, f"{case.type}.{name} cannot be assigned")
        if type(found).__set__ is not property.__set__:
            raise Refusal(f"{case.type}.{name} has its own __set__, which cannot be compiled")
        call(code, found.fset, case, value)
        return code.none()

    return each_case(code, target, set_on, functools.partial(_treatment, name))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Visible

    def generic_resolve(self, kind: Any, name: str) -> Any:
        # Numba asks this of everything that is called.
        if name == "__call__" and not is_callable_record(kind):
            return None
        return outcome(get_attribute, (name,), (kind,)).type
