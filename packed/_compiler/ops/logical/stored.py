"""What the codecs of the logical types share."""

from __future__ import annotations

from functools import partial
from typing import NoReturn

from packed._compiler.infer.context import Context
from packed._compiler.infer.values.lattice import Type, Value
from packed._compiler.infer.values.scalars import Int
from packed._compiler.ir.nodes import Atom, Literal
from packed._compiler.ops.numbers.integers import clipped, within
from packed._compiler.ops.storage.codecs import Codec, Integer
from packed._compiler.ops.storage.places import Location, Slot
from packed._compiler.ops.tables.keys import Encoded, encode_member


def label_of(slot: Slot) -> str:
    owner = getattr(slot.owner, "__name__", None) or getattr(slot.owner, "name", "")
    return f"{owner}.{slot.field.name}" if slot.field else str(owner)


def check_lazily(c: Context, condition: Atom, failure: object, value: Value) -> None:
    """As `check`, but the value is only made into an object if the condition does not hold."""
    if isinstance(condition, Literal) and condition.value:
        return
    c.block, failing = c.branch(condition, True)
    with c.within(failing):
        raise c.fail(failure, c.passed(value))


class OverInteger(Codec):
    """A logical type that is stored as an integer."""

    def __init__(self, slot: Slot) -> None:
        super().__init__(slot)
        self.integer = Integer(slot)

    def fitted(self, c: Context, value: Value) -> tuple[Value, Atom]:
        """What `convert` gives, and whether the value fits. It does not raise."""
        raise NotImplementedError

    def convert(self, c: Context, value: Value) -> Value:
        converted, fits = self.fitted(c, value)
        check_lazily(c, fits, self.refusal, value)
        return converted

    def equals_only_itself(self, given: Type) -> bool:
        """Whether the only stored value that can equal one of this type is what it is stored as."""
        return True

    def load_within(self, c: Context, at: Location, allowed: Int) -> Value:
        """The stored number. One outside the interval raises."""
        number = self.integer.load(c, at, None)
        c.check(within(c, number, allowed), partial(_refuse_stored, self.slot), c.passed(number))
        return clipped(c, number, allowed)


def _refuse_stored(slot: Slot, stored: int) -> NoReturn:
    assert slot.info.logical is not None
    start = f"{label_of(slot)} holds {stored}, which is"
    try:
        value = slot.info.logical.load(stored)
    except (ValueError, OverflowError) as error:
        raise type(error)(f"{start} {error}") from None
    if value != value:
        raise ValueError(f"{start} NaT: compiled code takes None for a missing time")
    raise OverflowError(f"{start} past the 64 bits of microseconds that compiled code has")


@encode_member.register
def _as_key(codec: OverInteger, c: Context, at: Location, value: Value) -> Encoded | None:
    if not codec.accepts(value.type) or not codec.equals_only_itself(value.type):
        return None
    converted, fits = codec.fitted(c, value)
    codec.store(c, at, converted)
    return Encoded(fits)
