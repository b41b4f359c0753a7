"""The calendar and time zones, as arithmetic on counts in compiled code."""

import datetime as dt
import sys
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from packed._jit.codegen.emit import BRIDGE, POINTER, WORD, Code
from packed._types.logical.times import EPOCH, MICROSECOND, zone_named

SECOND = 10**6
DAY = 86400 * SECOND
LEAST, MOST = -(2**63), 2**63 - 1
RANGES = {
    "datetime": tuple((end - EPOCH) // MICROSECOND for end in (dt.datetime.min, dt.datetime.max)),
    "date": tuple((end - EPOCH.date()).days for end in (dt.date.min, dt.date.max)),
    "time": (0, DAY - 1),
}
FROM_UTC, FROM_CLOCK = 0, 1  # questions to a zone; with a fold, the second is one more


def floored(code: Code, number: Any, divisor: Any) -> tuple[Any, Any]:
    builder = code.builder
    quotient, rest = builder.sdiv(number, divisor), builder.srem(number, divisor)
    signs_differ = code.compare(builder.xor(rest, divisor), "<", 0)
    is_over = builder.and_(code.compare(rest, "!=", 0), signs_differ)
    return (
        builder.sub(quotient, builder.zext(is_over, WORD)),
        builder.select(is_over, builder.add(rest, divisor), rest),
    )


def year_month_day(code: Code, days: Any) -> dict[str, Any]:
    """As `date_of` in csrc/python/times.c."""
    builder = code.builder

    def scaled(number: Any, times: int, plus: int, by: int) -> tuple[Any, Any]:
        total = code.add(code.multiply(number, times), plus)
        return builder.udiv(total, WORD(by)), builder.urem(total, WORD(by))

    century, rest = scaled(days, 4, 4 * 719468 + 3, 146097)
    year, rest = scaled(builder.or_(rest, WORD(3)), 1, 0, 1461)
    month, rest = scaled(scaled(rest, 1, 0, 4)[0], 5, 2, 153)
    is_next_year, month = scaled(month, 1, 2, 12)
    return {
        "year": code.add(code.add(code.multiply(century, 100), year), is_next_year),
        "month": code.add(month, 1),
        "day": scaled(rest, 1, 5, 5)[0],
    }


def name_of_zone(zone: Any) -> str | None:
    if type(zone) is dt.timezone:
        offset = dt.time(tzinfo=zone).isoformat("minutes")[5:]
        return "UTC" if offset == "+00:00" else offset if len(offset) == 6 else None
    is_known = type(zone) is getattr(sys.modules.get("zoneinfo"), "ZoneInfo", None) and zone.key
    return zone.key if is_known and type(zone)(zone.key) is zone else None


def _answer(name: str, question: int, second: int) -> tuple[int, bool]:
    """Twice the offset in seconds, plus the fold; and whether that is so all day."""
    zone, (first, last) = zone_named(name), (each // SECOND for each in RANGES["datetime"])

    def at(second: int) -> int:
        inside = min(max(second, first + 86400), last - 86400)
        moment = (EPOCH + dt.timedelta(seconds=inside)).replace(tzinfo=zone)
        moment = zone.fromutc(moment) if question == FROM_UTC else moment.replace(fold=question - 1)
        offset = moment.utcoffset() or dt.timedelta()
        return 2 * (offset // dt.timedelta(seconds=1)) + (question == FROM_UTC and moment.fold)

    start = second - second % 86400
    return at(second), at(start) == at(second) == at(start + 86399)


def ask_zone(code: Code, name: str, question: Any, ticks: Any) -> tuple[Any, Any]:
    """The zone's offset in microseconds, and the fold."""
    builder, module, fixed = code.builder, code.builder.module, zone_named(name).utcoffset(None)
    if fixed is not None:
        return WORD(fixed // MICROSECOND), WORD(0)
    if (symbol := f".packed.zone.{name}") not in module.globals:
        kind = ir.ArrayType(WORD, BRIDGE["zone.memory"])
        memory = cgutils.add_global_variable(module, kind, symbol)
        memory.linkage, memory.initializer = "linkonce_odr", kind(None)
    memory = builder.bitcast(module.globals[symbol], POINTER)
    text, second = (
        code.context.insert_const_string(module, name),
        floored(code, ticks, WORD(SECOND))[0],
    )
    answer = code.call("zone", WORD, memory, text, question, second)
    with code.unless(code.compare(answer, "!=", LEAST)):
        code.raise_pending()
    return code.multiply(builder.ashr(answer, WORD(1)), SECOND), builder.and_(answer, WORD(1))


BRIDGE["zone"] = _answer
