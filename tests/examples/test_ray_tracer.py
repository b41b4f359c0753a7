import struct
import zlib

import numpy as np
import pytest

from tests.examples.example_programs import load_example, output_of, refusal_of

ray_tracer = load_example("ray_tracer")


def test_the_file_holds_the_picture_that_the_interpreter_draws(tmp_path):
    output_of(ray_tracer, tmp_path / "a.png", "--width", 32)
    data, at, chunks = (tmp_path / "a.png").read_bytes(), 8, {}
    assert data[:8] == b"\x89PNG\r\n\x1a\n"
    while at < len(data):
        end = at + 8 + int.from_bytes(data[at : at + 4])
        assert zlib.crc32(data[at + 4 : end]) == int.from_bytes(data[end : end + 4])
        chunks[data[at + 4 : at + 8]], at = data[at + 8 : end], end + 4
    assert struct.unpack_from(">IIBB", chunks[b"IHDR"]) == (32, 18, 8, 2)
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(18, -1)
    expected = np.zeros((18, 32, 3), np.uint8)
    ray_tracer.render.py_func(ray_tracer.scene(), expected)
    # Fused arithmetic may tip a pixel over the edge of a square.
    assert (rows[:, 1:].reshape(expected.shape) != expected).any(axis=2).sum() <= 2
    assert len(np.unique(expected)) > 100


@pytest.mark.parametrize(
    ("origin", "direction", "hit"),
    [
        ((0, 5, 0.5), (0, -1, 0), (1, 2.6)),
        ((9, 5, 0.5), (0, -1, 0), (0, 5)),
        ((0, 5, 0.5), (0, 1, 0), (-1, np.inf)),
    ],
)
def test_a_ray_meets_the_nearest_shape(origin, direction, hit):
    ray = ray_tracer.Ray(ray_tracer.Vec3(*origin), ray_tracer.Vec3(*direction))
    assert ray_tracer.nearest(ray_tracer.scene(), ray) == pytest.approx(hit)


def test_a_missing_folder_is_reported_in_one_line(tmp_path):
    assert "No such file" in refusal_of(ray_tracer, tmp_path / "absent" / "a.png", "--width", 4)
