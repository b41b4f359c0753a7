"""NumPy's times have no zone, so a zoned field takes only those that came from one."""

from datetime import UTC, datetime
from typing import Annotated

import numpy as np
import pytest

import packed
from packed import Array, PackedObject, Pile, Unit

NOON = datetime(2024, 3, 8, 12, tzinfo=UTC)
NAIVE = np.array(["2024-03-08T09:00"], "M8[us]")


class Event(PackedObject):
    at: Annotated[datetime, Unit("us", tz="Europe/Paris")]


def test_an_import_or_a_column_store_refuses_them():
    events = Pile[Event]([(NOON,)])
    with pytest.raises(ValueError, match="no zone"):
        Pile[Event].from_columns({"at": NAIVE})
    with pytest.raises(ValueError, match="no zone"):
        Pile[Event](np.rec.fromarrays([NAIVE], names="at"))
    with pytest.raises(ValueError, match="no zone"):
        events["at"] = NAIVE
    assert events[0].at == NOON


@pytest.mark.parametrize("naive", [NAIVE, NAIVE[0], list(NAIVE)], ids=["array", "one", "list"])
def test_a_column_does_not_mix_with_them(naive):
    events = Pile[Event]([(NOON,)])
    with pytest.raises(TypeError, match="no zone"):
        events["at"][:] = naive
    with pytest.raises(TypeError, match="no zone"):
        _ = events["at"] >= naive
    assert events[0].at == NOON


def test_nor_do_they_enter_through_a_function_or_a_nested_record():
    class Visit(PackedObject):
        event: Event

    visits = Array[Visit]([((NOON,),)])
    with pytest.raises(TypeError, match="no zone"):
        np.concatenate([visits["event.at"], NAIVE])
    with pytest.raises(TypeError, match="no zone"):
        visits["event"][:] = NAIVE.view([("at", NAIVE.dtype)])
    visits["event"][:] = np.array(visits["event"])
    assert visits[0].event.at == NOON


@pytest.mark.parametrize("family", [Array, Pile])
def test_those_of_a_zoned_column_go_back_in(family):
    events = family[Event]([(NOON,)])
    for times in (np.asarray(events["at"]), np.array(events["at"])[::-1].copy()):
        assert family[Event].from_columns({"at": times}) == events
        events["at"] = times
        events["at"][:] = times
        assert (events["at"] == times).all()
    rows = np.asarray(events)
    assert family[Event](rows) == family[Event](rows.view(packed.dtype(Event))) == events
    events["at"] = NAIVE.view(events["at"].dtype)
    assert events[0].at == NOON.replace(hour=9)
