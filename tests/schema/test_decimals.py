"""`Annotated[Decimal, Scale(n)]`, with Python's `decimal` as the oracle."""

import decimal
import pickle
from decimal import Decimal
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import packed
from packed import (
    Array,
    Bits,
    ByteOrder,
    HashMap,
    HashSet,
    LayoutError,
    Length,
    PackedObject,
    Pile,
    Scale,
    f64,
    i32,
    i64,
)

Price = Annotated[Decimal, Scale(4)]
WIDE = decimal.Context(prec=200)


class Quote(PackedObject, order=True):
    price: Price
    limit: Price | None = None


class Subclass(Decimal):
    def __str__(self):
        return "0"


written = st.builds(
    lambda sign, count, zeros, exponent: Decimal(f"{sign}{count * 10**zeros}e{exponent}"),
    st.sampled_from("+-"),
    st.integers(0, 10**19) | st.sampled_from([0, 1, 10**18 - 1, 10**18, 2**63, 2**64 + 1]),
    st.integers(0, 25),
    st.integers(-45, 20),
)


@given(written | st.integers(), st.sampled_from([0, 1, 4, 17, 18]), st.booleans())
def test_a_store_keeps_the_value_or_raises(value, scale, is_subclass):
    values = Array[Annotated[Decimal, Scale(scale)]]([0])
    count = WIDE.scaleb(value, scale)
    with decimal.localcontext(prec=3, capitals=0) as context:
        context.clear_flags()
        try:
            values[0] = Subclass(value) if is_subclass else value
        except OverflowError:
            assert count.copy_abs() >= 10**18 and values[0] == 0
        except ValueError:
            assert count != int(count) and values[0] == 0
        else:
            assert values[0] == value and values[0].as_tuple().exponent == -scale
            assert np.frombuffer(bytes(values), "i8").tolist() == [count]
            assert abs(int(count)) < 10**18
        assert not any(context.flags.values())


@pytest.mark.parametrize(
    ("value", "error", "cause"),
    [
        (Decimal("1.00001"), ValueError, "more than 4 decimal places"),
        (Decimal("1e-999999999"), ValueError, "more than 4 decimal places"),
        (10**14, OverflowError, "more than 14 digits before the point"),
        (Decimal("1e999999999"), OverflowError, "more than 14 digits"),
        (Decimal("NaN"), ValueError, "not a finite number"),
        (Decimal("-Infinity"), ValueError, "not a finite number"),
        (1.5, TypeError, "a Decimal or an int, not float"),
        ("1.5", TypeError, "a Decimal or an int, not str"),
    ],
)
@pytest.mark.parametrize("field", ["price", "limit"])
def test_a_refusal_names_the_field_and_the_cause(field, value, error, cause):
    quote = Quote(1, 2)
    with pytest.raises(error, match=rf"Quote\.{field}.*{cause}"):
        setattr(quote, field, value)
    assert repr(quote) == "Quote(price=Decimal('1.0000'), limit=Decimal('2.0000'))"


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[Decimal, Scale(19)],
        Annotated[Decimal, Scale(-1)],
        Annotated[float, Scale(2)],
        Annotated[Decimal, Scale(2), i32],
        Annotated[Decimal, Scale(2), Bits(9)],
        Price | Annotated[Decimal, Scale(2)],
    ],
)
def test_bad_declarations(annotation):
    with pytest.raises(LayoutError):
        packed.record_class("Bad", {"price": annotation})


def test_a_bare_decimal_element_names_the_marker():
    with pytest.raises(LayoutError, match=r"Scale\(places\)"):
        Array[Decimal]


def test_byte_order():
    values = Array[Annotated[Price, ByteOrder("big")]]([Decimal("-1.5")])
    assert bytes(values) == (-15000).to_bytes(8, "big", signed=True)
    assert values.to_arrow()["value"].to_pylist() == [Decimal("-1.5")]


def test_a_variant_keeps_each_class():
    values = [Decimal("1.5000"), 1.5, 2, None]
    assert repr(list(Array[Price | f64 | i64 | None](values))) == repr(values)


@given(st.lists(st.integers(-(10**18) + 1, 10**18 - 1).map(lambda n: Decimal(f"{n}e-4"))))
def test_order(prices):
    values, quotes = Array[Price](prices), Pile[Quote](map(Quote, prices))
    values.sort()
    quotes.sort("price", reverse=True)
    assert list(values) == sorted(prices) == [quote.price for quote in quotes][::-1]


def test_keys_are_equal_when_python_says_so():
    book = HashMap[Price, i32]({Decimal("1.50"): 1, 2: 2})
    model = {Decimal("1.50"): 1, 2: 2}
    for key in (Decimal("1.500000"), 1.5, 2, 2.0, Decimal("1.50001"), 1.1, "2", 10**30, None):
        assert book.get(key) == model.get(key), key
    assert HashSet[Price]([1, 2]) & {Decimal("2.0"), 3} == {2}


def test_a_column_holds_decimals():
    quotes = Pile[Quote]([(Decimal("1.25"), None), (2, 3)])
    assert repr(quotes["price"].sum()) == "Decimal('3.2500')"
    assert quotes["limit"].tolist() == [None, 3]
    with pytest.raises(ValueError, match="read-only"):
        quotes["price"][0] = 5
    quotes["price"] = quotes["price"] * 2
    quotes["limit"] = np.array([7, 8])
    with pytest.raises(ValueError, match=r"row 0.*decimal places"):
        quotes["price"] = quotes["price"] / 7
    assert list(quotes) == [Quote(Decimal("2.5"), 7), Quote(4, 8)]


def test_numpy_cannot_take_a_count_for_the_value():
    class Bar(PackedObject):
        close: Price
        ends: Annotated[Array[Price], Length(2)]

    bars = Array[Bar]([(Decimal("1.25"), [1, 2])])
    for rows in (np.asarray(bars), np.asarray(memoryview(bars))):
        assert rows["close"]["count"].tolist() == [12500]
        with pytest.raises(TypeError):
            rows["close"].sum()
        with pytest.raises(TypeError):
            rows["close"].astype(float)
        assert Array[Bar].from_buffer(rows) == bars
        assert Array[Bar].from_numpy(rows) == bars
    assert bars["ends"].tolist() == [[1, 2]]
    assert np.asarray(Array[Price]([1])).dtype.names == ("count", "1e-4")
    with pytest.raises(TypeError):
        np.asarray(Array[Price]([1]), float)
    assert list(Array[Price](np.array([1, 2]))) == [1, 2]
    assert Array[Quote].from_numpy(np.array([(5,)], [("price", "i8")]))[0].price == 5
    assert "int64_t close; /* times 1e-4 */" in packed.c_source(Bar)


def test_a_pickle_follows_a_change_of_scale(monkeypatch):
    stored = pickle.dumps(Pile[Quote]([(Decimal("1.25"), None), (Decimal("0.125"), 3)]))

    def loaded(annotation):
        body = {"__annotations__": {"price": annotation}, "__module__": __name__}
        monkeypatch.setitem(globals(), "Quote", type(PackedObject)("Quote", (PackedObject,), body))
        return [str(quote.price) for quote in pickle.loads(stored)]

    assert loaded(Annotated[Decimal, Scale(6)]) == ["1.250000", "0.125000"]
    assert loaded(Decimal) == ["1.2500", "0.1250"]
    with pytest.raises(ValueError, match=r"row 1.*2 decimal places"):
        loaded(Annotated[Decimal, Scale(2)])


def test_shared_memory_knows_its_scale():
    with Array[Price].shared(1) as prices:
        prices[0] = Decimal("1.5")
        with Array[Price].attach(prices.name) as other:
            assert list(other) == [Decimal("1.5")]
        with pytest.raises(LayoutError):
            Array[Annotated[Decimal, Scale(2)]].attach(prices.name)


def test_a_mapped_log_knows_its_scale(tmp_path):
    path = tmp_path / "prices"
    with Array[Price].map_file(path, "a") as log:
        log.append(Decimal("1.5"))
    assert list(Array[Price].map_file(path)) == [Decimal("1.5")]
    with pytest.raises(LayoutError):
        Array[Annotated[Decimal, Scale(2)]].map_file(path)
