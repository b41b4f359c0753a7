from collections import defaultdict

import pytest

from tests.examples.example_programs import load_example, output_of, refusal_of
from tests.fork_server import run_python

trades = load_example("trades")
pytestmark = pytest.mark.compiled

NAME = "A name that does not fit inline"
CSV = f"""price,ticker,time,size
1.5,B,2024-03-08T09:31:00+01:00,1
0.1,{NAME},1969-12-31T23:59:59.999999999Z,1
1234.5678,B,2024-03-08T08:30:59Z,10
0.2,{NAME},1969-12-31T23:59:00Z,1
"""
RENAME = ("--rename", "ticker", "symbol")


def test_made_up_trades_agree_with_plain_python():
    rows, minutes = trades.made_up_trades(20_000), defaultdict(list)
    for row in rows:
        minutes[row.symbol, row.time.replace(second=0, microsecond=0)].append(row.price * row.size)
    ranked = sorted(minutes.items(), key=lambda item: (-len(item[1]), item[0][1]), reverse=True)
    expected = {name: trades.Peak(start, len(each), sum(each)) for (name, start), each in ranked}
    assert trades.busiest_minutes(rows) == expected
    assert output_of(trades, "--count", 0) == ["0 symbols"]


def test_csv_and_parquet_and_a_folder_of_both(tmp_path):
    csv, parquet = pytest.importorskip("pyarrow.csv"), pytest.importorskip("pyarrow.parquet")
    (tmp_path / "day.csv").write_text(CSV)
    (tmp_path / "_SUCCESS").touch()
    parquet.write_table(csv.read_csv(tmp_path / "day.csv"), tmp_path / "day.parquet")
    for name in ("day.csv", "day.parquet"):
        assert output_of(trades, tmp_path / name, *RENAME)[1:] == [
            f"{NAME}  1969-12-31 23:59  2 trades  0.3000",
            "B  2024-03-08 08:30  1 trades  12,345.6780",
        ]
    assert output_of(trades, tmp_path, *RENAME)[2] == "B  2024-03-08 08:30  2 trades  24,691.3560"


def test_dask_gives_the_answer_of_one_process(tmp_path):
    pytest.importorskip("distributed")
    pytest.importorskip("pyarrow")
    folder = tmp_path / "days"
    output_of(trades, folder, "--make", 2, "--count", 5000)
    # So that one minute's trades reach both workers.
    (folder / "day-0-again.parquet").write_bytes((folder / "day-0.parquet").read_bytes())
    result = run_python(trades.__file__, folder, "--dask=2", "--top=500", imports=["distributed"])
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == output_of(trades, folder, "--top=500")
    assert len(result.stdout.splitlines()) == 501


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "ticker,y\nA,2\n", "Trade.time is missing"),
        ("a.csv", CSV + "1.5,B,,1\n", "row 4: Trade.time is not optional"),
        ("a.csv", CSV + "1.00001,B,2024-03-08T08:30:59Z,1\n", "row 4: Trade.price"),
        ("a.parquet", CSV, "Parquet"),
        ("a.xlsx", CSV, "not an Arrow"),
    ],
)
def test_bad_files(tmp_path, name, content, cause):
    pytest.importorskip("pyarrow")
    (tmp_path / name).write_text(content)
    refusal = refusal_of(trades, tmp_path, *RENAME)
    assert cause in refusal and name in refusal
