"""Between the instant and the clock of a time zone, both as microseconds since 1970."""

from __future__ import annotations

import datetime as dt
import sys
from dataclasses import dataclass, field
from functools import cache
from typing import NoReturn

from packed._compiler import ir
from packed._compiler.infer import Context, Value, integer, ty
from packed._schema.logical.times import MICROSECOND

SECOND = 10**6
DAY = 86400 * SECOND
FOLD = ty.Int(0, 1)
_FROM_UTC = 2


@cache
def _memory_of(zone: dt.tzinfo) -> bytearray:
    return bytearray(ir.from_runtime("ZONE_MEMORY"))


def _no_memory() -> NoReturn:
    raise MemoryError


@dataclass(frozen=True)
class Zone:
    """A `ZoneInfo`, or a `timezone`, of which those with one offset and name count as one."""

    key: object
    tzinfo: dt.tzinfo = field(compare=False)
    offset: int | None = field(compare=False)  # if it is fixed

    def _ask(self, c: Context, question: ir.Atom, count: ir.Atom) -> tuple[Value, Value]:
        if self.offset is not None:
            return integer(self.offset), integer(0)
        zone = ir.address_of(_memory_of(self.tzinfo)), ir.address_of(self.tzinfo)
        answer = c.routine("zone_answer", *zone, question, count)
        c.check(c.compare("sge", answer, 0), _no_memory)
        offset = c.binary("sub", c.binary("mul", c.binary("lshr", answer, 1), SECOND), DAY)
        return Value(ty.Int(-DAY, DAY), offset), Value(FOLD, c.binary("and", answer, 1))

    def at_instant(self, c: Context, instant: ir.Atom) -> tuple[Value, Value]:
        """How far the clock is ahead of UTC, and the fold."""
        return self._ask(c, ir.word(_FROM_UTC), instant)

    def at_clock(self, c: Context, clock: ir.Atom, fold: ir.Atom) -> Value:
        """How far the clock is ahead of UTC."""
        return self._ask(c, fold, clock)[0]


UTC = Zone(repr(dt.UTC), dt.UTC, 0)


def zone_of(tzinfo: object) -> Zone | None:
    """None for a zone whose offsets may come from Python code, or that is made anew each time."""
    if type(tzinfo) is dt.timezone:
        return Zone(repr(tzinfo), tzinfo, tzinfo.utcoffset(None) // MICROSECOND)
    cls = getattr(sys.modules.get("_zoneinfo"), "ZoneInfo", None)
    key = getattr(tzinfo, "key", None) if type(tzinfo) is cls else None
    try:
        is_shared = cls is not None and key is not None and cls(key) is tzinfo
    except (LookupError, ValueError, OSError):
        return None
    return Zone(tzinfo, tzinfo, None) if is_shared and isinstance(tzinfo, dt.tzinfo) else None
