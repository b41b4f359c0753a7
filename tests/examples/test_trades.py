from collections import Counter

import pytest

from tests.examples.example_programs import load_example, output_of, refusal_of

trades = load_example("trades")
pytestmark = pytest.mark.compiled

NAME = "A name that does not fit inline"
CSV = f"""price,ticker,when
1.5,B,2024-03-08T09:31:00+01:00
1.5,{NAME},1969-12-31T23:59:59.999999999Z
1.5,B,2024-03-08T08:30:59Z
1.5,{NAME},1969-12-31T23:59:00Z
"""


def test_made_up_trades_agree_with_a_counter():
    rows = trades.made_up_trades(20_000)
    counts = Counter((row.symbol, row.time.replace(second=0, microsecond=0)) for row in rows)
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0][1]), reverse=True)
    expected = {symbol: trades.Peak(start, count) for (symbol, start), count in ranked}
    assert trades.busiest_minutes(rows) == expected
    assert output_of(trades, "--count", 0) == ["0 trades of 0 symbols in 0 bytes"]


def test_csv_and_parquet(tmp_path):
    csv, parquet = pytest.importorskip("pyarrow.csv"), pytest.importorskip("pyarrow.parquet")
    (tmp_path / "day.csv").write_text(CSV)
    parquet.write_table(csv.read_csv(tmp_path / "day.csv"), tmp_path / "day.parquet")
    for name in ("day.csv", "day.parquet"):
        assert output_of(trades, tmp_path / name)[1:] == [
            f"{NAME}  1969-12-31 23:59  2 trades",
            "B  2024-03-08 08:30  1 trades",
        ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "x,y\n1,2\n", "needs a column of text"),
        ("a.csv", CSV + "1.5,B,\n", "row 4: Trade.time is not optional"),
        ("a.parquet", CSV, "Parquet"),
    ],
)
def test_bad_files(tmp_path, name, content, cause):
    pytest.importorskip("pyarrow")
    (tmp_path / name).write_text(content)
    assert cause in refusal_of(trades, tmp_path / name)
