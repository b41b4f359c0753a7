"""Fields with a `Scale`, to and from Arrow, Parquet, pandas, Polars and DuckDB."""

import pickle
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import packed
from packed import Array, HashMap, PackedObject, Pile, Scale, u8

pa = pytest.importorskip("pyarrow")

FIXTURES = Path(__file__).parents[1] / "fixtures"
Price = Annotated[Decimal, Scale(4)]
PRICES = [Decimal("1.2500"), Decimal("-99999999999999.9999"), Decimal("0.0000")]
LIMITS = [None, Decimal("0.0001"), None]
WIDTHS = {"decimal32": 9, "decimal64": 18, "decimal128": 38, "decimal256": 76}


class Quote(PackedObject):
    price: Price
    limit: Price | None = None


def quotes(family=Pile):
    return family[Quote](zip(PRICES, LIMITS, strict=True))


def imported(column, field="price"):
    pile = Pile[Quote].from_columns({"price": [0] * len(column), field: column})
    return [getattr(quote, field) for quote in pile]


@pytest.mark.parametrize("family", [Array, Pile])
def test_arrow_has_a_copy_as_decimal128(family):
    source = quotes(family)
    table = source.to_arrow()
    table.validate(full=True)
    assert table.schema.types == [pa.decimal128(18, 4)] * 2
    assert family[Quote].from_arrow(table) == source
    assert source[::-1].to_arrow()["price"].to_pylist() == PRICES[::-1]
    source[0].price = 7
    assert table.to_pydict() == {"price": PRICES, "limit": LIMITS}
    assert source[:0].to_arrow().schema == table.schema


def test_bytes_with_too_many_digits_are_not_exported():
    values = Array[Price].from_buffer(np.array([1, 10**18]).tobytes())
    with pytest.raises(OverflowError, match="row 1"):
        values.to_arrow()


@st.composite
def decimal_columns(draw):
    name = draw(st.sampled_from([name for name in WIDTHS if hasattr(pa, name)]))
    digits = WIDTHS[name]
    scale = draw(st.integers(-3, digits) | st.just(4))
    near = st.builds(lambda n, zeros: n * 10**zeros, st.integers(-999, 999), st.integers(0, digits))
    edges = st.sampled_from([10**18 - 1, -(10**18), 2**63, 2**64, 2**128 + 1])
    count = (near | edges | st.integers()).filter(lambda n: abs(n) < 10**digits)
    counts = draw(st.lists(count, min_size=1, max_size=4))
    kind = getattr(pa, name)(digits, scale)
    data = b"".join(n.to_bytes(kind.byte_width, "little", signed=True) for n in [1, *counts])
    array = pa.Array.from_buffers(kind, len(counts) + 1, [None, pa.py_buffer(data)])
    return pa.chunked_array([array[1:2], array[2:]]), [Decimal(f"{n}e{-scale}") for n in counts]


def assert_imports_as_stores_do(column, values):
    try:
        Array[Price](values)
    except (ValueError, OverflowError):
        with pytest.raises((ValueError, OverflowError), match=r"row \d.*Quote\.price"):
            imported(column)
    else:
        assert imported(column) == values


@given(decimal_columns())
def test_decimals_of_any_width_and_scale(case):
    assert_imports_as_stores_do(*case)


DIGITS = "0123456789"
NUMERALS = st.builds(  # `from_regex` takes seconds to make as many
    "{}{}{}{}".format,
    st.sampled_from(["", "-", "+", " ", " -", " +"]),
    st.text(DIGITS, min_size=1, max_size=45),
    st.just("") | st.builds(".{}{}".format, st.text(DIGITS, max_size=5), st.text("0", max_size=20)),
    st.just("") | st.integers(-9, 9).map("e{}".format),
)


@given(st.lists(NUMERALS))
def test_text(texts):
    assert_imports_as_stores_do(pa.array(texts, pa.string()), list(map(Decimal, texts)))


@given(
    st.lists(st.floats(-1e7, 1e7) | st.integers(-(10**11), 10**11).map(lambda n: n / 10**4)),
    st.sampled_from(["f4", "f8"]),
)
def test_floats_count_as_their_shortest_digits(floats, dtype):
    array = np.array(floats, dtype)
    assert_imports_as_stores_do(array, [Decimal(str(each)) for each in array])


@pytest.mark.parametrize(
    "column",
    [
        pa.array([4, None], pa.uint8()),
        pa.array(["4.0", None]),
        pa.array(["4", " "]),
        pa.array(["4", None]).dictionary_encode(),
        pa.array([4.0, float("nan")]),
        pa.array([Decimal(4), None], pa.decimal128(38, 18)),
        ["4", ""],
    ],
)
def test_gaps(column):
    assert imported(column, "limit") == [4, None]
    with pytest.raises(ValueError, match="row 1"):
        imported(column)


def test_a_narrow_float_beside_a_gap_keeps_its_digits():
    assert imported(np.array([4.35, np.nan], "f4"), "limit") == [Decimal("4.35"), None]


@pytest.mark.parametrize("column", [np.array([1, 2**64 - 1], "u8"), pa.array([1, -(10**14)])])
def test_integers_that_do_not_fit(column):
    with pytest.raises(OverflowError, match="row 1"):
        imported(column)


@pytest.mark.parametrize("name", ["q.arrow", "q.parquet"])
@pytest.mark.parametrize("mmap", [False, True])
def test_files(tmp_path, name, mmap):
    packed.save(tmp_path / name, quotes())
    assert packed.load(tmp_path / name, Pile[Quote], mmap=mmap) == quotes()
    rows = packed.load(tmp_path / name, mmap=mmap)
    assert [(row.price, row.limit) for row in rows] == list(zip(PRICES, LIMITS, strict=True))
    assert packed.fields(type(rows[0]))[0].annotation == Price | None


@pytest.mark.parametrize("name", ["decimals-2.arrow", "decimals-2.parquet", "decimals-2.pickle"])
def test_format_2_opens(name):
    path, levels = FIXTURES / name, HashMap[tuple[u8, Price], Price | None]
    is_pickle = path.suffix == ".pickle"
    book = pickle.loads(path.read_bytes()) if is_pickle else packed.load(path, levels)
    assert type(book) is levels
    assert repr(list(book.items())) == repr(list(zip(enumerate(PRICES), LIMITS, strict=True)))


def test_record_class_takes_the_columns_that_fit():
    kinds = {"a": pa.decimal128(10, 2), "b": pa.decimal128(19, 2), "c": pa.decimal128(5, -2)}
    cls = packed.record_class("Row", pa.schema(kinds.items()))
    row = cls(*[Decimal("1E+2")] * 3)
    assert [str(row.a), str(row.b), str(row.c)] == ["100.00", "1E+2", "1E+2"]


@pytest.mark.parametrize("name", ["r.arrow", "r.parquet"])
def test_saved_references_keep_their_exponents_without_a_class(tmp_path, name):
    narrow = Annotated[packed.Ref[Decimal], pa.decimal128(10, 2)]
    inner = packed.record_class("Inner", {"fee": narrow})
    cls = packed.record_class("Row", {"price": narrow, "inner": inner})
    packed.save(tmp_path / name, Pile[cls]([cls(Decimal("1.5"), inner(Decimal("-0.0")))]))
    (row,) = packed.load(tmp_path / name)
    inner = row.inner if isinstance(row.inner, dict) else packed.asdict(row.inner)
    assert (str(row.price), str(inner["fee"])) == ("1.5", "-0.0")


def test_pandas():
    pd = pytest.importorskip("pandas")
    frame = quotes().to_pandas()
    assert frame.to_dict("list") == {"price": PRICES, "limit": LIMITS}
    assert Pile[Quote].from_columns(frame) == quotes()
    assert (
        Pile[Quote].from_columns(quotes().to_arrow().to_pandas(types_mapper=pd.ArrowDtype))
        == quotes()
    )
    assert imported(pd.Series([4.35, None]), "limit") == [Decimal("4.35"), None]
    assert imported(pd.Series([4, None], dtype="Int64"), "limit") == [4, None]


def test_polars():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(quotes())
    assert frame.schema["price"] == pl.Decimal(18, 4)
    assert frame["price"].sum() == sum(PRICES)
    assert Pile[Quote].from_arrow(frame.cast(pl.Decimal(38, 10))) == quotes()


def test_duckdb():
    duckdb = pytest.importorskip("duckdb")
    with duckdb.connect() as connection:
        connection.register("quotes", quotes().to_arrow())
        assert Pile[Quote].from_arrow(connection.sql("from quotes")) == quotes()
        total = connection.sql("select sum(price) as price from quotes")
        assert Pile[Quote].from_arrow(total)[0].price == sum(PRICES)
