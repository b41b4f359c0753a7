import pytest

from tests.examples.example_programs import load_example, output_of, refusal_of

shapefile = pytest.importorskip("shapefile")
countries = load_example("countries")


def square(x, y, side):
    return [(x, y), (x, y + side), (x + side, y + side), (x + side, y), (x, y)]


@pytest.fixture
def atlas(tmp_path):
    staircase = [(20, 0), *[(20 + (i + 1) // 2, 6 - i // 2) for i in range(13)], (20, 0)]
    with shapefile.Writer(tmp_path / "lands", shapefile.POLYGON) as writer:
        writer.field("name", "C")
        for rings in [square(0, 0, 10), square(2, 2, 3)[::-1], square(-5, -5, 1)], [staircase]:
            writer.poly(rings)
            writer.record("land")
        writer.null()
        writer.record("nowhere")
    with shapefile.Writer(tmp_path / "naturalearth_cities", shapefile.POINT) as writer:
        writer.field("name", "C")
        inside, outside = [(1, 1), (-4.5, -4.5), (20.5, 5.5)], [(3, 3), (25, 5), (-2, -2), (99, 0)]
        for x, y in inside + outside:
            writer.point(x, y)
            writer.record("city")
    return tmp_path


def test_holes_islands_and_long_rings(atlas):
    assert output_of(countries, atlas / "lands.shp") == [
        "2 countries, 4 rings, 30 points",
        f"planar area {100 - 9 + 1 + 21:.9f}",
        "3 of 7 cities lie inside a country",
    ]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["absent.shp"], "absent.shp: No such file"),
        (["lands.shp", "absent.shp"], "absent.shp: No such file"),
        (["lands.dbf"], "not a shapefile"),
        (["lands.shx"], "not the .shp file"),
        (["naturalearth_cities.shp"], "type 1, not 5"),
    ],
)
def test_the_wrong_file_is_refused_in_one_line(atlas, names, cause):
    assert cause in refusal_of(countries, *[atlas / name for name in names])


def test_damage_is_refused_in_one_line(atlas):
    path = atlas / "lands.shp"
    data = path.read_bytes()
    path.write_bytes(data[:-20])
    assert "truncated" in refusal_of(countries, path)
    path.write_bytes(data[:156] + b"\xff" + data[157:])
    assert "polygon 1 has a ring from 0 to 255" in refusal_of(countries, path)
