"""Handles mean the same after a pickle, a file or an export."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import packed
from packed import Array, Handle, PackedObject, Pile, Pool, i32, i64
from packs import Den, Hunter, hunters

pa = pytest.importorskip("pyarrow")

FIXTURES = Path(__file__).parents[1] / "fixtures"
each_suffix = pytest.mark.parametrize("suffix", [".arrow", ".parquet"])


class Named(Pool[Hunter]):
    def __init__(self, name):
        self.name = name


def hunted(pack):
    return [(each.hp, prey.hp if (prey := pack.get(each.prey)) else None) for each in pack]


HUNTED = [(6, 5), (2, None), (3, 2), (5, None), (7, None)]


def saved(pool, path):
    packed.save(path, pool)
    return packed.load(path, type(pool))


@each_suffix
def test_a_file_keeps_handles_and_absences(tmp_path, suffix):
    pack = hunters()
    gone = [each.prey for each in pack if each.prey and each.prey not in pack]
    loaded = saved(pack, tmp_path / f"pack{suffix}")
    assert loaded == pack and loaded.handles() == pack.handles() and hunted(loaded) == HUNTED
    added = [each.extend([(0,)] * 4) for each in (pack, loaded)]
    assert len(gone) == 2 and not any(handle in loaded for handle in gone)
    assert added[0].argsort().tolist() == added[1].argsort().tolist()


@each_suffix
def test_any_elements_can_be_saved(tmp_path, suffix):
    class Clashing(PackedObject):
        handle: Handle
        handle_: Handle | i32 | None

    cubs, emptied = hunters().handles(), hunters()
    emptied.clear()
    for pool in (
        emptied,
        Pool[i32]([4, 5]),
        Pool[Handle | None]([None, cubs[0]]),
        Pool[Hunter]([(1,)]),
        Pool[Den]([("a", None, cubs), ("b",)]),
        Pool[Clashing]([(cubs[0], cubs[1]), (cubs[2], 3), (cubs[3], None)]),
    ):
        assert saved(pool, tmp_path / f"pool{suffix}") == pool


def test_a_pools_file_is_a_table_for_any_reader(tmp_path):
    pack, path = hunters(), tmp_path / "pack.arrow"
    packed.save(path, pack)
    assert packed.load(path, Pile[Hunter]) == list(pack)
    assert packed.load(path)["handle"].tolist() == [handle.bits for handle in pack.handles()]


def test_files_that_are_no_whole_pool_are_refused(tmp_path):
    from pyarrow import feather

    path = tmp_path / "pack.arrow"
    packed.save(path, Pile[Hunter](hunters()))
    with pytest.raises(ValueError, match="not saved from a Pool"):
        packed.load(path, Pool[Hunter])
    packed.save(path, hunters())
    with pytest.raises(TypeError, match="mmap=True needs a Pile"):
        packed.load(path, Pool[Hunter], mmap=True)
    table = feather.read_table(path, memory_map=False)
    feather.write_feather(table.take([0, 1, 2, 3, 3]), path)
    with pytest.raises(ValueError, match="damaged: its handles are not those of one whole pool"):
        packed.load(path, Pool[Hunter])
    later = table.schema.field("handle").with_metadata({"packed.pool": '{"format": 2}'})
    feather.write_feather(table.set_column(2, later, table["handle"]), path)
    with pytest.raises(ValueError, match="a pool of format 2"):
        packed.load(path, Pool[Hunter])


def test_a_class_may_change_between_saving_and_loading(tmp_path):
    class Wider(PackedObject):
        prey: Handle["Wider"] | None
        hp: i64
        age: i32 = 3

    packed.save(tmp_path / "pack.arrow", hunters())
    assert hunted(packed.load(tmp_path / "pack.arrow", Pool[Wider])) == HUNTED


@pytest.mark.parametrize("name", ["pool-1.arrow", "pool-1.parquet", "pool-1.pickle"])
def test_format_1_opens(name):
    path = FIXTURES / name
    is_pickle = path.suffix == ".pickle"
    pack = pickle.loads(path.read_bytes()) if is_pickle else packed.load(path, Pool[Hunter])
    pack.extend([(0,)] * 3)
    assert hunted(pack)[:5] == HUNTED


WAYS = [copy.deepcopy, *(lambda x, p=p: pickle.loads(pickle.dumps(x, p)) for p in (0, 2, 5))]


@pytest.mark.parametrize("way", WAYS)
def test_copies_keep_subclasses_cycles_and_views(way):
    named = Named("grey")
    handle = named.add((1,))
    twin, same = way((named, handle))
    assert (type(twin), twin.name, twin[same].hp) == (Named, "grey", 1)

    dens = Pool[Den]()
    first = dens.add(("first", dens))
    second = dens.add(("second", dens[first]))
    for twin in (way(dens), way(Den("outer", dens[first])).note.note):
        assert twin[first].note is twin is not dens
        assert packed.same(twin[second].note, twin[first])


def test_a_pool_that_changes_while_it_is_pickled_is_refused():
    dens = Pool[Den]()

    class Removing:
        def __reduce__(self):
            del dens[dens.handles()[0]]
            dens.add(("other",))
            return int, ()

    dens.extend([("a",), ("b", Removing())])
    with pytest.raises(packed.StaleViewError):
        pickle.dumps(dens)


def test_exports_have_the_fields_and_import_again():
    pack = hunters()
    bits = [each.prey and each.prey.bits for each in pack]
    assert pa.table(pack).to_pydict() == {"hp": [6, 2, 3, 5, 7], "prey": bits}
    assert pack.to_arrow().schema.field("prey").type == pa.uint64()
    for table in (pack.to_arrow(), np.asarray(pack), Array[Hunter](pack)):
        assert list(Pool[Hunter](table)) == list(pack)
    renamed = Pool[Hunter](pa.table({"health": [1]}), rename={"health": "hp"})
    renamed.extend(pa.table({"life": [2]}), rename={"life": "hp"})
    assert list(renamed) == [Hunter(1), Hunter(2)]
    with pytest.raises(TypeError, match=r"Hunter\.prey"):
        Pile[Hunter](pa.table({"hp": [1], "prey": [float(bits[0])]}))


@pytest.mark.parametrize("library", ["pandas", "polars", "duckdb"])
def test_other_libraries_keep_every_bit(library):
    module, pack = pytest.importorskip(library), hunters()
    if library == "duckdb":
        table = module.sql("select * from pack")
    else:
        table = pack.to_pandas() if library == "pandas" else module.DataFrame(pack)
    assert Pile[Hunter](table) == list(pack)
