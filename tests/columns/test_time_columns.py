"""Columns of times beside Python's, pandas' and NumPy's times."""

import operator
import pickle
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from interop_samples import both_containers
from packed import Array, Length, PackedObject, Pile, Unit

PARIS, TOKYO = ZoneInfo("Europe/Paris"), ZoneInfo("Asia/Tokyo")
START = datetime(2024, 10, 27, 0, 30, tzinfo=UTC)  # Paris shows 02:30 now, and again in an hour
HOUR = timedelta(hours=1)
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


class Event(PackedObject):
    ts: Annotated[datetime, Unit("ms", tz="Europe/Paris")]
    naive: Annotated[datetime, Unit("s")]
    maybe: Annotated[datetime, Unit("us", tz="Europe/Paris")] | None
    fine: Annotated[np.datetime64, Unit("ns", tz="Asia/Tokyo")]
    span: Annotated[np.timedelta64, Unit("ns")]
    clock: Annotated[time, Unit("s")]
    day: Annotated[date, Unit("D")]


def events(kind=Pile):
    return kind[Event](
        Event(at, at.replace(tzinfo=None), at if i else None, at, i * HOUR, at.time(), at.date())
        for i, at in enumerate(START + i * HOUR for i in range(3))
    )


@both_containers
@pytest.mark.parametrize("compare", COMPARISONS)
@pytest.mark.parametrize("name", ["ts", "fine"])
def test_a_zoned_column_compares_by_the_instant(kind, compare, name):
    a, middle = events(kind), START + HOUR
    expected = [compare(i, 1) for i in range(3)]
    own = getattr(a[1], name), a[name][1]
    same = a[1].ts, middle.astimezone(TOKYO), [middle] * 3, a["ts"][[1] * 3], a["fine"][[1] * 3]
    for other in (*own, *same, np.array([middle] * 3), middle.isoformat()):
        assert compare(a[name], other).tolist() == expected, other
    assert compare(a[1].ts, a[name]).tolist() == expected[::-1]
    later = middle + timedelta(microseconds=1)
    assert compare(a[name], later).tolist() == [compare(i, 1.5) for i in range(3)]


@pytest.mark.parametrize("compare", [*COMPARISONS, operator.sub, np.maximum])
def test_aware_and_naive_times_do_not_mix(compare):
    a = events()
    for naive in (a[0].naive, a[0].day, a["naive"], a["day"], [a[0].naive] * 3, "2024-10-27"):
        for zoned in (a["ts"], a["ts"][::-1].copy(), a["ts"] + HOUR):
            with pytest.raises(TypeError, match=r"Event\.ts: .*zone"):
                compare(zoned, naive)
    for aware in (START, a["ts"], a["ts"][0]):
        with pytest.raises(TypeError, match=r"Event\.naive: .*zone"):
            compare(a["naive"], aware)


def test_functions_take_aware_times():
    a, middle = events(), START + HOUR
    ts = a["ts"]
    assert middle in ts and middle + timedelta(seconds=1) not in ts
    assert ts.searchsorted(middle) == np.searchsorted(ts, middle) == 1
    assert np.isin(ts, [middle]).tolist() == [False, True, False]
    assert (np.where(ts > middle, ts, middle) == ts.clip(middle, None)).all()
    assert (ts - START).tolist() == [0 * HOUR, HOUR, 2 * HOUR] == a["span"].astype("m8[s]").tolist()
    assert (np.diff(ts) == HOUR).all() and (np.sort(ts) + HOUR == middle)[0]
    assert np.percentile(ts, 50) == np.take(ts, 1) == a[1].ts and "T01:30" in np.array2string(ts)
    assert np.unique(ts, return_index=True)[0].tolist() == ts.tolist()
    for call in (np.searchsorted, np.isin, lambda *both: np.concatenate(both)):
        with pytest.raises(TypeError, match="zone"):
            call(ts, a["naive"])


def test_the_values_of_a_zoned_column_are_aware():
    a = events()
    ts, expected = a["ts"], [repr(event.ts) for event in a]
    for values in (ts.tolist(), list(ts), ts.astype(object), map(ts.item, range(3))):
        assert list(map(repr, values)) == expected
    assert ts.max() == a[2].ts and ts[0] != ts[1] and ts[1] - ts[0] == HOUR
    utc = np.datetime64("2024-10-27T00:30")
    assert ts[0] == utc and utc == ts[0] and (np.asarray(ts) == ts[0]).sum() == 1
    assert ts[0] + np.timedelta64(2, "h") == a[2].ts
    assert repr(pickle.loads(pickle.dumps(ts[1]))) == expected[1]
    assert a["maybe"].tolist() == [None, a[1].ts, a[2].ts]


def test_other_columns_equal_their_own_values():
    a = events()
    for name in ("naive", "maybe", "span", "clock"):
        assert (a[name] == getattr(a[1], name)).tolist() == [False, True, False]
    assert (a["day"] == a[0].day).all() and len(a.filter(a["maybe"] > START + HOUR)) == 1


@both_containers
def test_stores_lose_neither_a_zone_nor_a_fraction(kind):
    a = events(kind)
    before = a.copy()
    for name, value in [
        ("ts", a[0].naive),
        ("ts", a["naive"]),
        ("ts", START + timedelta(microseconds=1)),
        ("naive", START),
        ("naive", a["ts"]),
        ("naive", np.datetime64(1, "ms")),
        ("fine", np.datetime64("3000-01-01")),
    ]:
        for store in (lambda: a.__setitem__(name, value), lambda: a[name].__setitem__(..., value)):  # noqa: B023
            with pytest.raises((TypeError, ValueError, OverflowError), match=f"Event.{name}"):
                store()
    with pytest.raises(ValueError, match="whole number of s"):
        a["naive"] += timedelta(milliseconds=1)
    assert a == before
    a["ts"] += HOUR
    a["ts"][2] = START.astimezone(TOKYO)
    assert [event.ts.astimezone(UTC) - START for event in a] == [HOUR, 2 * HOUR, 0 * HOUR]


def test_a_column_of_fixed_arrays_keeps_its_zone():
    class Shift(PackedObject):
        zoned: Annotated[Array[Annotated[datetime, Unit("s", tz="Asia/Tokyo")]], Length(2)]
        naive: Annotated[Array[Annotated[datetime, Unit("s")]], Length(2)]

    shifts = Pile[Shift].zeros(3)
    shifts["zoned"] = START
    shifts["zoned"] += HOUR
    assert shifts[2].zoned[1] == START + HOUR and (shifts["zoned"] > START).all()
    for name, source in ("zoned", "naive"), ("naive", "zoned"):
        with pytest.raises(ValueError, match=rf"Shift\.{name}: .*zone"):
            shifts[name] = shifts[source]


def test_times_do_not_wrap():
    a, centuries = events(), timedelta(days=365 * 250)
    a["span"] = centuries
    for wrapping in (
        lambda: a["fine"] + centuries,
        lambda: a["span"] * 2,
        lambda: a["span"].sum(),
        lambda: a["span"].cumsum(),
        lambda: a["fine"] < datetime(3000, 1, 1, tzinfo=UTC),
        lambda: (a["naive"] + centuries).astype("M8[ns]"),
    ):
        with pytest.raises(OverflowError):
            wrapping()
    assert np.isnat(a["fine"] - np.array(["NaT", "2024", "NaT"], "M8[ns]")).tolist()[:2] == [1, 0]


def test_pandas_and_arrow_take_the_columns_in_utc():
    pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    a = events()
    naive = [event.naive for event in a]
    series = pd.Series(a["ts"])
    assert series.tolist() == pa.array(a["ts"]).to_pylist() == naive
    assert (series[1], series.max(), series.dt.hour[2]) == (naive[1], naive[2], 2)
    assert (series > naive[0]).sum() == 2 and series.diff()[1] == HOUR
    assert pd.Series([1, 2, 3], a["ts"]).resample("2h").sum().tolist() == [3, 3]
    assert (a["ts"] == a.to_pandas()["ts"]).all()
    assert (a["fine"] > pd.Timestamp(START) - pd.Timedelta(1, "ns")).all()
    with pytest.raises(TypeError, match="zone"):
        assert a["ts"] >= pd.Timestamp("2024-01-01")


@pytest.mark.parametrize("compare", COMPARISONS)
@pytest.mark.parametrize("name", ["ts", "maybe", "fine"])
def test_pandas_on_the_left_compares_by_the_instant(compare, name):
    pd = pytest.importorskip("pandas")
    column, middle = events()[name][1:], [(START + HOUR).astimezone(TOKYO)] * 2
    for make in (pd.Series, pd.DatetimeIndex, pd.array):
        assert compare(make(middle), column).tolist() == [compare(1, 1), compare(1, 2)]
        assert pd.Series(make(middle) - column).tolist() == [0 * HOUR, -HOUR]
        with pytest.raises(TypeError, match="zone"):
            compare(make([START.replace(tzinfo=None)] * 2), column)
    with pytest.raises(TypeError):
        compare(pd.DataFrame([middle]), column)
