"""What one process has cached gives Python's answer in the next."""

import pytest

from tests.jit.agreement import same_output

pytest.importorskip("llvmlite")

pytestmark = pytest.mark.compiled


def test_vector_maths_under_fastmath(run_script):
    program = """
        import math

        class Sample(packed.PackedObject):
            level: float

        @jit(cache=True, fastmath=True)
        def grow(samples):
            for sample in samples:
                sample.level = math.exp(sample.level)

        samples = packed.Pile[Sample]([Sample(1.0)] * 100)
        grow(samples)
        print(f"{samples[0].level:.6f}")
    """
    assert [same_output(run_script, program) for _ in range(2)] == ["2.718282"] * 2


def test_a_frozen_global_that_holds_text_has_changed(run_apart):
    program = """
        import os

        class Settings(packed.PackedObject, frozen=True):
            name: packed.text
            scale: int

        SETTINGS = Settings("main", int(os.environ["SCALE"]))

        @jit(cache=True)
        def scaled(n):
            return n * SETTINGS.scale

        print(scaled(10))
    """
    assert [same_output(run_apart, program, SCALE=scale) for scale in "23"] == ["20", "30"]


def test_the_mode_of_a_callee_has_changed(run_apart):
    program = """
        import os

        class Gauge(packed.PackedObject):
            level: packed.u8

        @jit(checked=os.environ["CHECKED"] == "yes", boundscheck=True)
        def add(gauge, amount):
            gauge.level += amount

        @jit(cache=True)
        def fill(gauge, amount):
            add(gauge, amount)

        try:
            fill(Gauge(250), int(os.environ["AMOUNT"]))
        except OverflowError:
            print("OverflowError")
    """
    assert same_output(run_apart, program, CHECKED="no", AMOUNT="1") == ""
    assert same_output(run_apart, program, CHECKED="yes", AMOUNT="10") == "OverflowError"


def test_a_truncated_entry_is_compiled_again(run_apart, tmp_path):
    program = """
        @jit(cache=True)
        def doubled(n):
            return 2 * n

        print(doubled(21))
    """
    assert same_output(run_apart, program) == "42"
    entries = [path for path in tmp_path.glob("*/**/*") if path.is_file()]
    assert entries
    for path in entries:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert same_output(run_apart, program) == "42"
