"""Times: what is stored, what is refused, and changing units."""

import itertools
import os
import pickle
import random
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Annotated

import numpy as np
import pytest

import packed
from logical_samples import PARIS, Day, InParis, Instant, Nanos, Span
from packed import Array, Bits, LayoutError, PackedObject, Pile, Unit

EPOCH = datetime(1970, 1, 1)
Seconds = Annotated[datetime, Unit("s")]
Clock = Annotated[time, Unit("us")]


def ticks(container):
    return memoryview(container).tolist()


def test_the_calendar_is_pythons(effort):
    rng = random.Random(0)
    days = [*range(-719162, 2932897, 997), *range(-26000, -25000), *range(10900, 11100)]
    dates = [EPOCH.date() + timedelta(n) for n in days]
    assert ticks(Array[Day](dates)) == days and list(Array[Day](dates)) == dates
    counts = [n * 86400 * 10**6 + rng.randrange(86400 * 10**6) for n in days]
    moments = [EPOCH + timedelta(microseconds=n) for n in counts]
    assert ticks(Array[Instant](moments)) == counts and list(Array[Instant](moments)) == moments
    spans = [moment - EPOCH for moment in moments]
    assert ticks(Array[Span](spans)) == counts and list(Array[Span](spans)) == spans


def test_any_aware_value_goes_in_and_reads_in_the_zone():
    given = datetime(2024, 10, 26, 20, 30, tzinfo=timezone(timedelta(hours=-5)))
    (found,) = Array[InParis]([given])
    assert repr(found) == repr(datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=PARIS))
    (found,) = Array[Annotated[datetime, Unit("s", tz="+05:30")]]([given])
    assert found.isoformat() == "2024-10-27T07:00:00+05:30"
    nanos = Array[Annotated[np.datetime64, Unit("ns", tz="Europe/Paris")]]([given])
    assert nanos[0] == np.datetime64("2024-10-27T01:30")


@pytest.mark.parametrize(
    ("annotation", "value", "error", "cause"),
    [
        (InParis, EPOCH, ValueError, "no time zone"),
        (InParis, np.datetime64(0, "s"), ValueError, "no time zone"),
        (InParis, datetime.max.replace(microsecond=0, tzinfo=UTC), OverflowError, "range"),
        (Instant, EPOCH.replace(tzinfo=UTC), ValueError, "has a time zone"),
        (Seconds, EPOCH.replace(microsecond=1), ValueError, "whole number of s"),
        (Instant, EPOCH.date(), TypeError, "not date"),
        (Instant, 0, TypeError, "not int"),
        (Instant, "1970-01-01", TypeError, "not str"),
        (Instant, np.datetime64(1, "ns"), ValueError, "whole number of us"),
        (Day, EPOCH, TypeError, "not datetime"),
        (Span, timedelta.max, OverflowError, "64 bits"),
        (Span, np.timedelta64(1, "M"), ValueError, "no fixed length"),
        (Clock, time(tzinfo=UTC), ValueError, "has a time zone"),
        (Nanos, np.datetime64("NaT", "ns"), ValueError, "missing time"),
        (Nanos, np.datetime64("2500-01-01"), OverflowError, "64 bits"),
    ],
)
def test_stores_are_checked(annotation, value, error, cause):
    values = Array[annotation].zeros(1)
    with pytest.raises(error, match=cause):
        values[0] = value
    assert ticks(values) == [0]


def test_nanoseconds_of_pandas_are_kept_or_refused():
    pd = pytest.importorskip("pandas")
    moment = pd.Timestamp("2024-01-01 00:00:00.000000001")
    assert Array[Nanos]([moment])[0] == moment.to_datetime64()
    for annotation, value in ((Instant, moment), (Span, pd.Timedelta(1)), (Instant, pd.NaT)):
        with pytest.raises(ValueError, match="cannot hold"):
            Array[annotation]([value])


@pytest.mark.parametrize(
    ("annotation", "count"),
    [(Seconds, 2**62), (Instant, -(2**63)), (Clock, -1), (Clock, 86400 * 10**6), (InParis, 2**60)],
)
def test_reading_what_the_class_cannot_hold_raises(annotation, count):
    with pytest.raises(OverflowError, match=f"holds {count}, which is outside the range"):
        Array[annotation].from_buffer(np.array([count]))[0]


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        (Annotated[datetime, Unit("ns")], "datetime64 and timedelta64 can hold"),
        (Annotated[date, Unit("s")], "unit of date"),
        (Annotated[timedelta, Unit("s", tz="UTC")], "no time zone"),
        (Annotated[datetime, Unit("s", tz="Mars/Olympus")], "not a time zone"),
        (Annotated[int, Unit("s")], "does not apply"),
        (Annotated[datetime, Unit("s"), Bits(40)], "Bits applies"),
        (Instant | Seconds, "more than one datetime"),
    ],
)
def test_declarations_are_checked(annotation, cause):
    with pytest.raises(LayoutError, match=cause):
        type("Row", (PackedObject,), {"__annotations__": {"at": annotation}})


def test_a_variant_tells_a_date_from_a_datetime():
    values = [EPOCH, EPOCH.date(), timedelta(1), 5, None]
    assert list(Array[Day | Instant | Span | int | None](values)) == values


@pytest.mark.parametrize("family", [Array, Pile])
def test_a_column_is_a_view(family):
    class Event(PackedObject):
        at: InParis
        bare: datetime

    events = family[Event]([(datetime(2024, 1, 1, tzinfo=PARIS), None)])
    assert events["at"].dtype == "M8[ms]" and events["at"][0] == np.datetime64("2023-12-31T23:00")
    events["at"] += np.timedelta64(1, "h")
    events["at"][0] += np.timedelta64(1, "m")
    assert events[0].at == datetime(2024, 1, 1, 1, 1, tzinfo=PARIS)
    assert packed.sizeof(Event) == 16 and events[0].bare is None


def imported(annotation, column):
    return list(Pile[annotation].from_columns({"value": column}))


def test_imports_change_the_unit_only_where_nothing_is_lost():
    assert imported(Instant, np.array(["2024-03"], "M8[M]")) == [datetime(2024, 3, 1)]
    assert imported(Day | None, np.array([86400, "NaT"], "M8[s]")) == [date(1970, 1, 2), None]
    assert imported(Day, ["2024-03-01", datetime(2024, 3, 2)]) == [
        date(2024, 3, 1),
        date(2024, 3, 2),
    ]
    assert imported(Nanos, ["1970-01-01 00:00:00.000001002"]) == [np.datetime64(1002, "ns")]
    for annotation, column, error, message in [
        (Seconds, np.array([1000, 1500], "M8[ms]"), ValueError, "row 1: .*whole number of s"),
        (Nanos, np.array([0, 2**40], "M8[s]"), OverflowError, "row 1: .*64 bits"),
        (Instant, np.array([0, "NaT"], "M8[s]"), ValueError, "row 1: .*null"),
        (Instant, ["2024-01-01", "2024-01-01T00:00:00.0000001"], ValueError, "row 1: .*whole"),
        (Instant, ["2024-01-01", "01/02/2024"], ValueError, "row 1: .*01/02/2024"),
        (Day, [datetime(2024, 3, 2, 1)], TypeError, "row 0: .*not datetime"),
        (Instant, np.array([1, 2]), TypeError, "not int"),
    ]:
        with pytest.raises(error, match=message):
            imported(annotation, column)


def test_zones_and_nanoseconds_from_arrow_and_pandas():
    pa, pd = pytest.importorskip("pyarrow"), pytest.importorskip("pandas")
    naive, aware = (pa.array([0], pa.timestamp("s", tz)) for tz in (None, "Asia/Tokyo"))
    for convert in (lambda array: array, pa.Array.to_pandas):
        assert imported(InParis, convert(aware)) == [EPOCH.replace(tzinfo=UTC)]
        for annotation, column in ((InParis, naive), (Instant, aware)):
            with pytest.raises(ValueError, match="time zone"):
                imported(annotation, convert(column))
    with pytest.raises(ValueError, match=r"row 1: .*whole number of us"):
        imported(Clock | None, pa.array([None, 123456789], pa.time64("ns")))
    frame = Pile[InParis | None]([None, EPOCH.replace(tzinfo=UTC)]).to_pandas()
    assert frame["value"].dtype == pd.DatetimeTZDtype("ms", PARIS)
    assert frame["value"].isna().tolist() == [True, False]


def test_not_a_time_written_through_a_view_is_not_exported_as_a_value():
    pytest.importorskip("pyarrow")
    values = Pile[Nanos].zeros(2)
    values["value"][1] = np.datetime64("NaT", "ns")
    with pytest.raises(ValueError, match=r"row 1: .*NaT"):
        values.to_arrow()


def reloaded(container, cls):
    function, (version, _, *rest) = container.__reduce_ex__(4)
    return function(version, cls, *pickle.loads(pickle.dumps(rest)))


def test_pickles_record_the_unit():
    moment = datetime(2024, 1, 1, 1, 1, 1)
    assert reloaded(Array[Seconds]([moment]), Pile[Instant | None]) == [moment]
    with pytest.raises(ValueError, match="whole number of s"):
        reloaded(Array[Instant]([moment.replace(microsecond=1)]), Array[Seconds])
    for source, target in ((Instant, int), (int, Instant), (Instant, Span)):
        with pytest.raises(TypeError, match="cannot hold"):
            reloaded(Array[source].zeros(1), Array[target])


def test_shared_segments_record_the_unit():
    name = f"packed-times-{os.getpid()}"
    with Array[Seconds].shared(1, name=name), pytest.raises(LayoutError, match="'us'"):
        Array[Instant].attach(name)


class Offset(tzinfo):
    def __init__(self, offset):
        self.offset = offset

    def utcoffset(self, value):
        return self.offset


def test_an_aware_time_is_stored_as_its_instant_whatever_its_zone():
    times = Array[Annotated[datetime, Unit("us", tz="Europe/Paris")]].zeros(1)
    zones = [PARIS, Offset(-timedelta(hours=23, microseconds=7))]
    for zone, fold, month, day in itertools.product(zones, (0, 1), (3, 10), (27, 31)):
        times[0] = value = datetime(2024, month, day, 2, 30, fold=fold, tzinfo=zone)
        assert times[0].astimezone(UTC) == value.astimezone(UTC)
    for offset, error in [(None, ValueError), (timedelta(1), ValueError), (1, TypeError)]:
        with pytest.raises(error):
            times[0] = datetime(2024, 1, 1, tzinfo=Offset(offset))


@pytest.mark.parametrize("cls", [np.datetime64, np.timedelta64])
def test_a_numpy_time_is_stored_exactly_from_any_unit(cls):
    times = Array[Annotated[cls, Unit("us")]].zeros(1)
    for unit in ("D", "m", "s", "ms", "us", "ns", "10us"):
        times[0] = value = cls(-3000, unit)
        assert times[0] == value
    for value, error in [
        (cls(2**63 // 1000 + 1, "ms"), OverflowError),
        (cls(1, "ns"), ValueError),
        (cls("NaT", "us"), ValueError),
    ]:
        with pytest.raises(error):
            times[0] = value
