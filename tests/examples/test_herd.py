import pytest

import packed
from packed import Pool
from tests.examples.example_programs import load_example, output_of, refusal_of

herd = load_example("herd")
pytestmark = pytest.mark.filterwarnings("error::packed.PackedWarning")


def contents(animals):
    """Handles differ from run to run, so a prey is named by its position."""
    places = {handle: n for n, handle in enumerate(animals.handles())}
    return [(*packed.astuple(each)[:-1], places.get(each.prey)) for each in animals]


def test_compiled_and_interpreted_herds_agree():
    def run(form_of):
        animals = Pool[herd.Animal]()
        form_of(herd.populate)(animals, 400, 20)
        first = animals.handles()
        for _ in range(25):
            form_of(herd.decide)(animals, 20)
            form_of(herd.act)(animals, 20)
        survivors = sum(handle in animals for handle in first)
        assert 0 < survivors < min(400, len(animals))
        assert any(each.prey in animals for each in animals)
        return contents(animals)

    assert run(lambda function: function) == run(lambda function: function.py_func)


def test_a_checkpoint_resumes_to_the_same_herd(tmp_path):
    pytest.importorskip("pyarrow")
    whole, half, resumed = (tmp_path / f"{name}.arrow" for name in ("whole", "half", "resumed"))
    expected = output_of(herd, "--side", 40, "--steps", 30, "--checkpoint", whole)
    assert output_of(herd, "--side", 40, "--steps", 15, "--checkpoint", half) != expected
    rest = "--steps", 15, "--resume", half
    assert output_of(herd, "--side", 40, *rest, "--checkpoint", resumed) == expected
    first, second = (contents(packed.load(path, Pool[herd.Animal])) for path in (whole, resumed))
    assert first == second
    assert "larger --side" in refusal_of(herd, "--side", 10, *rest)
    assert "missing.arrow" in refusal_of(herd, "--resume", tmp_path / "missing.arrow")


def test_the_picture(tmp_path):
    pytest.importorskip("matplotlib")
    output_of(herd, "--side", 20, "--steps", 5, "--picture", tmp_path / "herd.png")
    assert (tmp_path / "herd.png").read_bytes().startswith(b"\x89PNG")
