"""The forms that a logical type can take in compiled code, which it names as its `compiled`."""

import operator
from typing import Any

from numba.core import errors, types

from packed._jit.codegen.emit import FALSE, WORD, Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.ops import times
from packed._jit.ops.writes import overwrite_blob
from packed._jit.types.invocables import call_numba
from packed._jit.types.leaves import FORMS, Form, Slot, load_number, load_value, store_number
from packed._jit.types.positions import address
from packed._jit.types.text import Text, load_text, row_for
from packed._types.logical.choices import is_ordered


def _store_number(code: Code, slot: Slot, position: Value, value: Value) -> None:
    store_number(code, slot, address(code, position), value)


def _store_text(code: Code, slot: Slot, position: Value, value: Value) -> None:
    row = row_for(code, slot, value)
    if slot.info.kind == "blob":
        overwrite_blob(code, slot, position, row)
    else:
        code.copy(address(code, position), row, slot.info.size)


def _choices(code: Code, slot: Slot) -> tuple[Any, tuple[Any, ...]]:
    """The one type that Numba gives to all the values, and those."""
    values: tuple[Any, ...] = getattr(slot.info.logical, "values", ())
    try:
        one_of_each = {type(value): value for value in values}.values()
        (kind,) = map(code.context.typing_context.resolve_value_type, one_of_each)
    except (ValueError, errors.NumbaError):
        raise Refusal(
            f"{slot.summary}, and compiled code needs values of one type, such as int or str"
        ) from None
    return kind, values


def _constant(code: Code, kind: Any, value: Any) -> Value:
    return Value(kind, code.context.get_constant_generic(code.builder, kind, value))


def _load_choice(code: Code, slot: Slot, pointer: Any) -> Value:
    builder, (kind, values) = code.builder, _choices(code, slot)
    result = code.variable(code.zero(kind).ll)
    unknown, done = builder.append_basic_block("unknown"), builder.append_basic_block("chosen")
    switch = builder.switch(load_number(code, slot, pointer).ll, unknown)
    for position, value in enumerate(values):
        builder.position_at_end(builder.append_basic_block("choice"))
        switch.add_case(WORD(position), builder.block)
        builder.store(_constant(code, kind, value).ll, result)
        builder.branch(done)
    builder.position_at_end(unknown)
    code.fail(ValueError, f"{slot.label} holds a number that is not the position of a choice")
    builder.position_at_end(done)
    return Value(kind, builder.load(result))


def _store_choice(code: Code, slot: Slot, position: Value, value: Value) -> None:
    builder, (kind, values) = code.builder, _choices(code, slot)
    given = types.unliteral(value.type)
    is_text = isinstance(given, Text) and given.python_class is str and kind == types.unicode_type
    if not (given == kind or is_text or type(given) is type(kind) is types.Integer):
        raise Missing(TypeError, f"{slot.summary} and cannot hold a {given}")
    if isinstance(kind, types.EnumMember):
        kind, values = kind.dtype, tuple(member.value for member in values)
        value = Value(kind, value.ll)
    wanted = Value(kind, code.cast(value, kind))
    found, done = code.variable(WORD(0)), builder.append_basic_block("found")
    for number, each in enumerate(values):
        builder.store(WORD(number), found)
        is_it = call_numba(code, operator.eq, wanted, _constant(code, kind, each)).ll
        if given == types.uint64 and each < 0:
            is_it = FALSE
        following = builder.append_basic_block("choice")
        builder.cbranch(is_it, done, following)
        builder.position_at_end(following)
    code.fail(ValueError, f"{slot.summary} and cannot hold a value that is not one of those")
    builder.position_at_end(done)
    _store_number(code, slot, position, Value(types.int64, builder.load(found)))


def has_sort_key(kind: Any) -> bool:
    if isinstance(kind, types.EnumMember):
        return not is_ordered(tuple(kind.instance_class))
    return isinstance(kind, times.Time) and kind.zone is not None


def sort_key(code: Code, value: Value) -> Value:
    """As `Logical.sort_key`: an instant for a time in a zone, and a place for a member."""
    if not has_sort_key(value.type):
        return value
    if isinstance(value.type, times.Time):
        return Value(types.int64, times.instant(code, value))
    place, kind = WORD(0), value.type.dtype
    for number, (name, member) in enumerate(value.type.instance_class.__members__.items()):
        if member.name == name:  # not an alias
            is_it = call_numba(
                code, operator.eq, Value(kind, value.ll), _constant(code, kind, member.value)
            )
            place = code.builder.select(is_it.ll, WORD(number), place)
    return Value(types.int64, place)


FORMS.update(
    number=Form(load_value, _store_number),
    text=Form(load_text, _store_text),
    choice=Form(_load_choice, _store_choice),
    time=Form(times.load, times.store),
)
