"""What every logical type must do, wherever it is stored."""

import copy
import dataclasses
import pickle
import random
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest

import packed
from logical_samples import SAMPLES, everything
from packed import Array, Length, PackedObject, Pile, i32, u32
from packed._markers import Number
from packed._schema import factory
from packed._schema.logical.base import LOGICAL_TYPES, Logical, logical_type

FIXTURES = Path(__file__).parents[1] / "fixtures"
each_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
each_family = pytest.mark.parametrize("family", [Array, Pile])


def holder(annotation):
    class Inner(PackedObject):
        value: annotation

    class Holder(PackedObject):
        one: annotation
        maybe: annotation | None
        many: Array[annotation]
        pair: Annotated[Array[annotation | None], Length(2)]
        inner: Inner | None

    return Holder


def filled(sample, family):
    rows = [
        (value, other, sample.values[:n], [other, value], None if other is None else (value,))
        for n, value in enumerate(sample.values)
        for other in (None, sample.values[-1])
    ]
    return family[holder(sample.annotation)](rows)


def exactly(values):
    """Tells apart what `==` does not: classes, zones, folds and units."""
    return list(map(repr, values))


@each_sample
@each_family
def test_values_come_back_as_they_went_in(sample, family):
    rows = filled(sample, family)
    assert exactly(row.one for row in rows[::2]) == exactly(sample.values)
    assert exactly(rows[-1].many) == exactly(sample.values[:-1])
    assert (rows[0].maybe, rows[0].inner, rows[1].inner.value) == (None, None, sample.values[0])
    free = rows.load(0)
    for value in sample.values[::-1]:
        for record in (free, rows[0]):
            record.one = record.maybe = record.pair[0] = value
            record.many.append(value)
            assert exactly([record.one, record.maybe, record.pair[0], record.many[-1]]) == exactly(
                [value] * 4
            )
    assert free == rows[0] != rows[1]
    with pytest.raises(TypeError, match=r"Holder\.one .*cannot hold 1\.5"):
        free.one = 1.5


@each_sample
@each_family
def test_copies_are_independent(sample, family):
    rows = filled(sample, family)
    copies = [
        copy.copy(rows),
        copy.deepcopy(rows),
        rows.take(range(len(rows))),
        rows.filter([True] * len(rows)),
    ]
    rows.copy_from(rows[::-1])
    rows.clear()
    assert all(repr(list(each)) == repr(list(filled(sample, family))) for each in copies)


@each_sample
@pytest.mark.parametrize("protocol", [2, 5])
def test_pickles(sample, protocol):
    cloudpickle = pytest.importorskip("cloudpickle")
    rows = filled(sample, Pile)
    for value in (rows, rows.load(3), Array[sample.annotation](sample.values), rows[:0].copy()):
        assert pickle.loads(cloudpickle.dumps(value, protocol)) == value


@each_sample
def test_dataclasses_and_frozen_records(sample):
    @dataclasses.dataclass(frozen=True)
    class Plain:
        value: sample.annotation = sample.values[-1]

    class Key(PackedObject, frozen=True):
        value: sample.annotation = sample.values[-1]

    assert Pile[Plain]([(), *map(Plain, sample.values)]).load(0) == Plain()
    keys = {Key(value): n for n, value in enumerate(sample.values)}
    assert [keys[key] for key in Array[Key](keys)] == list(range(len(sample.values)))
    assert copy.deepcopy(Key()) == packed.replace(Key(sample.values[0]), value=sample.values[-1])


@each_sample
def test_keys_of_maps(sample):
    numbered = packed.HashMap[sample.annotation, i32]()
    for n, value in enumerate(sample.values * 2):
        numbered[value] = n
    assert numbered.pop(sample.values[0]) == len(sample.values)
    assert exactly(copy.copy(numbered)) == exactly(sample.values[1:])
    assert all(value in numbered for value in sample.values[1:]) and 1.5 not in numbered


@each_sample
@each_family
@pytest.mark.parametrize("reverse", [False, True])
def test_sorting(sample, family, reverse):
    class Row(PackedObject):
        one: sample.annotation
        maybe: sample.annotation | None
        rank: i32

    count, rng = len(sample.values), random.Random(1)
    ranks = [rng.randrange(count) for _ in range(60)]
    rows = family[Row]((sample.values[r], sample.values[r] if r else None, r) for r in ranks)
    order = sorted(range(60), key=ranks.__getitem__, reverse=reverse)
    assert rows.argsort("one", reverse=reverse).tolist() == order
    last = [n for n in order if ranks[n]] + [n for n in order if not ranks[n]]
    assert rows.argsort("maybe", reverse=reverse).tolist() == last
    rows.sort("one")
    bare = Array[sample.annotation](sample.values[::-1])
    bare.sort()
    assert exactly(bare) == exactly(sample.values)
    for rank, value in enumerate(sample.values):
        assert rows.bisect(value, "one") == sum(each <= rank for each in ranks)
        assert bare.bisect(value, side="left") == bare.index(value) == rank


@each_sample
@each_family
def test_columns(sample, family):
    rows = filled(sample, family)
    twin = type(rows).zeros(len(rows))
    for path in ("one", "maybe", "pair"):
        twin[path] = rows[path]
        assert [getattr(row, path) for row in twin] == [getattr(row, path) for row in rows]
    assert rows["maybe"].mask.tolist() == [True, False] * len(sample.values)
    assert (rows["one"] == rows["one"][0]).tolist()[:3] == [True, True, False]
    twin["one"] = sample.values[-1]
    assert exactly(row.one for row in twin) == exactly(sample.values[-1:] * len(twin))


@each_sample
@each_family
def test_arrow_and_files(sample, family, tmp_path):
    pa = pytest.importorskip("pyarrow")
    rows = filled(sample, family)
    table = rows.to_arrow()
    table.validate(full=True)
    assert str(table["one"].type) == str(table["maybe"].type) == sample.arrow
    assert table.schema == rows[:0].to_arrow().schema == rows[::2].to_arrow().schema
    pieces = pa.concat_tables([table.slice(0, 1), table.slice(1)])
    packed.save(tmp_path / "rows", rows)
    for found in (type(rows).from_arrow(pieces), packed.load(tmp_path / "rows", type(rows))):
        assert repr(list(found)) == repr(list(rows))
    assert type(rows).from_arrow(table.slice(3)) == rows[3:]
    assert type(rows).from_arrow(table.slice(0, 0)) == []


@each_sample
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_make_no_object_for_each_row(sample, library, monkeypatch):
    module = pytest.importorskip(library)
    pytest.importorskip("pyarrow")

    class Row(PackedObject):
        one: sample.annotation
        maybe: sample.annotation | None

    rows = Pile[Row]((value, other) for value in sample.values for other in (None, value))
    if library == "pandas" and (sample.arrow == "binary" or "str[8]" in repr(rows._info.fields[0])):
        assert Pile[Row].from_columns(rows.to_pandas()) == rows
        return
    with monkeypatch.context() as patch:
        if library == "polars" or module.__version__ >= "3":
            patch.setattr("packed._columns.encoding.cells_for", None)
            patch.setattr("packed._columns.importing.cells_for", None)
            patch.setattr("packed._columns.tree.Typed.objects", None)
        frame = rows.to_pandas() if library == "pandas" else module.DataFrame(rows)
        found = Pile[Row].from_columns(frame)
    assert found == rows


@each_sample
def test_the_byte_form(sample):
    class Row(PackedObject):
        one: sample.annotation
        maybe: sample.annotation | None

    rows = Array[Row]((value, value) for value in sample.values)
    if rows._info.holds_pointers:
        with pytest.raises(TypeError, match=r"Row\.one is growable text"):
            bytes(rows)
        return
    assert Array[Row].from_buffer(bytes(rows)) == rows
    assert Pile[Row].from_numpy(np.asarray(rows)) == rows
    assert Array[Row].from_numpy(np.asarray(Pile[Row](rows))) == rows
    assert "one" in packed.c_source(Row) and "one" in str(packed.layout(Row))


def test_format_2_stays_readable():
    assert pickle.loads((FIXTURES / "samples-2.pickle").read_bytes()) == everything()
    trades = everything()["trades"]
    assert pickle.loads((FIXTURES / "values-2.pickle").read_bytes()) == list(trades)
    pytest.importorskip("pyarrow")
    assert packed.load(FIXTURES / "samples-2.arrow", type(trades)) == trades


def test_only_pickles_that_need_format_2_have_it():
    assert Array[Annotated[str, Length(2)]]().__reduce_ex__(5)[1][0] == 1
    assert everything()["stamp"].__reduce_ex__(5)[1][0] == 2


@pytest.fixture
def address():
    """A whole new field type, as docs/architecture.md shows it."""

    @logical_type
    class Address(Logical):
        tag, storage, classes = "address", ("uint",), (IPv4Address,)

        @classmethod
        def declare(cls, base, markers, order):
            if base is not IPv4Address or markers.get(Number) != Number("u32"):
                return None
            annotation = Annotated[base, markers.pop(Number)]
            return factory.over_number(cls(), "address", annotation, "u32", order)

        def load(self, stored):
            return IPv4Address(stored)

        def store(self, value):
            return int(IPv4Address(value))

        def to_arrow(self, column):
            import pyarrow

            return pyarrow.array(column)

    yield Annotated[IPv4Address, u32]
    del LOGICAL_TYPES["address"]


@each_family
def test_a_new_type_takes_one_class(address, family):
    class Host(PackedObject, byteorder="big"):
        at: address
        via: address | float | None

    low, high = IPv4Address("9.0.0.1"), IPv4Address("10.0.0.1")
    hosts = family[Host]([(high, low), ("9.0.0.1", 0.5)])
    hosts.sort("at")
    assert [(host.at, host.via) for host in hosts] == [(low, 0.5), (high, low)]
    assert bytes(hosts[0])[:4] == low.packed
    assert hosts["at"].tolist() == [low, high]
    assert family[Host].from_columns({"at": hosts["at"], "via": [0.5, low]}) == hosts
    assert pickle.loads(pickle.dumps(family[address]([low]))) == [low]
    with pytest.raises(ValueError, match=r"Host\.at is address and cannot hold 'x'"):
        hosts[0].at = "x"
    with pytest.raises(TypeError, match="only a plain number"):
        packed.atomic_add(hosts[0], "at", 1)


@pytest.mark.parametrize("name", ["hosts.arrow", "hosts.parquet"])
def test_a_new_type_is_saved_through_one_more_method(address, name, tmp_path):
    pytest.importorskip("pyarrow")

    class Host(PackedObject):
        at: address
        via: address | None

    hosts = Pile[Host]([("255.0.0.1", None), ("9.0.0.1", "0.0.0.0")])
    packed.save(tmp_path / name, hosts)
    assert packed.load(tmp_path / name, Pile[Host]) == hosts


@pytest.mark.compiled
def test_compiled_code_reads_a_type_that_has_no_codec(address):
    pytest.importorskip("llvmlite")
    assert packed.jit(lambda hosts: hosts[0])(Array[address].zeros(1)) == IPv4Address(0)


def test_an_unknown_kind_is_refused():
    with pytest.raises(packed.LayoutError, match="'decimal' is not a storage kind"):
        factory.leaf("decimal", "decimal", 16, None)
