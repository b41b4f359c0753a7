"""Reads the generated code: loops over a pile are vectorised, and count and allocate nothing."""

import itertools
import re
import sysconfig
import types

import numpy as np
import pytest

import packed
from compiling import agree
from packed import PackedObject, Pile, f64, i32

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.compiled

# For an error, a signal, or the None that is returned.
RARE_CALLS = {
    *("fail_check", "is_spared", "add_traceback", "unwind_frame", "retain_object"),
    *("handle_signals", "check_steady"),
}
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
if IS_FREE_THREADED:  # once for each call
    RARE_CALLS |= {"open_pins", "pin_object", "hold_array", "close_pins"}


class Vector(PackedObject):
    x: f64
    y: f64

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __mul__(self, scale):
        return Vector(self.x * scale, self.y * scale)


class Particle(PackedObject):
    a: i32
    b: i32
    c: i32
    position: Vector
    velocity: Vector

    def step(self, dt):
        self.position.copy_from(self.position + self.velocity * dt)


def iterate(particles, out):
    for p in particles:
        p.a += p.b * p.c


def index(particles, out):
    for i in range(len(particles)):
        particles[i].a = i
        particles[i].b = i * 2


def nested(particles, out):
    for p in particles[1:]:
        p.position.x += p.velocity.y


def into_array(particles, out):
    for i, p in enumerate(particles):
        out[i] = p.b * p.c


def temporaries(particles, out):
    for p in particles:
        p.step(0.5)


def to_a_count(particles, out):
    for i in range(out[0]):
        out[i] = i


def by_hand(particles, out):
    i = 0
    while i < len(particles):
        particles[i].a = i
        i += 1


def around_a_short_loop(particles, out):
    for p in particles:
        value = p.b
        for turn in range(3):
            value = value * value ^ turn
        p.a = value


def code_of(compiled):
    compiled(Pile[Particle].zeros(3), np.zeros(3, np.int64))
    (signature,) = compiled.signatures
    return compiled.inspect_llvm(signature)


def vector_loops(code):
    """The blocks that store vectors."""
    blocks = re.split(r"^(?=[\w.]+:)", code, flags=re.M)
    return [b for b in blocks if re.search(r"store <(vscale x )?\d+ x (i32|i64|double)>", b)]


@pytest.mark.parametrize(
    "loop",
    [iterate, index, nested, into_array, temporaries, to_a_count, by_hand, around_a_short_loop],
)
def test_an_unchecked_pile_loop_is_vectorised_and_calls_nothing(loop):
    code = code_of(packed.jit(checked=False)(loop))
    assert vector_loops(code)
    assert not re.search(r"call [^@\n]*@(?!llvm\.)", "".join(vector_loops(code)))
    assert set(re.findall(r"call [^@\n]*@(?!llvm\.)(\w+)", code)) <= RARE_CALLS
    on_stack = code.count("alloca") - code.count("%frame.0 = alloca")  # which is for errors
    assert on_stack == IS_FREE_THREADED  # the table of pins


@pytest.mark.parametrize("loop", [iterate, nested, into_array, temporaries, by_hand])
def test_a_pile_loop_is_vectorised_with_every_check(loop):
    assert vector_loops(code_of(packed.jit(loop)))


@pytest.mark.skipif(IS_FREE_THREADED, reason="without a GIL, each look-up takes a reference")
@pytest.mark.parametrize("name", ["STEP", "settings.STEP", "Limits.STEP", "step"])
def test_a_loop_is_still_vectorised_once_a_name_that_it_reads_has_changed(name):
    names = {"settings": types.ModuleType("settings"), "Limits": type("Limits", (), {})}
    exec(f"def make(step):\n def f(ps, _):\n  for p in ps: p.a = {name}\n return f", names)
    compiled, particles = packed.jit(names["make"](0)), Pile[Particle].zeros(100)
    for step in (1, 2, 3):
        names["STEP"] = names["settings"].STEP = names["Limits"].STEP = step
        for cell in compiled.py_func.__closure__ or ():
            cell.cell_contents = step
        compiled(particles, np.zeros(3, np.int64))
        assert {p.a for p in particles} == {step}
    assert "look_up_name" in code_of(compiled) and vector_loops(code_of(compiled))


def test_a_loop_of_any_length_is_vectorised_between_its_polls():
    def add_up(particles, out):
        total = 0
        for i in range(out[0], out[1], 3):
            total += i ^ 5
        return total

    compiled = packed.jit(exact=False)(add_up)
    body = code_of(compiled)
    assert re.search(r"xor <(vscale x )?\d+ x i64>", body) and "@handle_signals" in body
    for bounds in ([5, 2], [-7, 3 * 2**16 - 7], [1, 500_000]):
        assert compiled(Pile[Particle](), np.array(bounds)) == add_up(None, bounds)


def test_a_loop_that_ends_in_a_condition_is_vectorised():
    def add_some(particles, out):
        total = 0.0
        for p in particles:
            if p.a > 3:
                total += p.position.x
        return total

    assert re.search(
        r"fadd fast <(vscale x )?\d+ x double>", code_of(packed.jit(fastmath=True)(add_some))
    )


def scale(x, y):
    for i in range(len(x)):
        y[i] = 2 * x[i] + y[i]


def scale_rows(x, y):
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            y[i, j] += x[i][j]


@pytest.mark.parametrize(("loop", "shape"), [(scale, 3), (scale_rows, (2, 2))])
@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_a_loop_over_numpys_arrays_is_vectorised_with_every_check(loop, shape, dtype):
    compiled = packed.jit(loop)
    compiled(np.ones(shape, dtype), np.ones(shape, dtype))
    assert vector_loops(compiled.inspect_llvm(compiled.signatures[0]))


def with_short_loops(particles, out):
    for p in particles:
        value = p.b
        for turn in range(3):
            if p.c == turn + 1:
                continue
            value = value * 7 + p.a // (turn - p.c)
        for turn in range(2, 0):
            value = turn
        p.b = value + turn
    return value


def leaving_a_short_loop(particles, out):
    for p in particles:
        for turn in range(3):
            if p.c == turn:
                break
            p.a += turn
        p.b = turn


def counting_by_hand(particles, out):
    i = particles[0].c
    while i < len(particles) + particles[1].c:
        particles[i].a += i * particles[i].b
        i += 1
    return i


@pytest.mark.parametrize("loop", [with_short_loops, leaving_a_short_loop, counting_by_hand])
def test_loops_that_are_reshaped_for_vectors_give_pythons_answer(loop):
    compiled = packed.jit(loop)
    for at, b, c in itertools.product((0, 1, 70), (5, 2**30), (-9, -1, 0, 1, 3)):
        particles = Pile[Particle].zeros(150)
        particles["a"], particles["b"], particles["c"] = range(150), 3, -2
        particles[at].b, particles[at].c = b, c
        agree(compiled, particles, None)


def test_a_while_loop_through_two_indexes_prefetches():
    @packed.jit
    def follow(first, second, values):
        at = total = 0
        while at < len(first):
            total += int(values[second[first[at]]])
            at += 1
        return total

    arrays = np.arange(300) * 7, np.arange(200_000)[::-1].copy(), np.arange(200_000)
    assert follow(*arrays) == follow.py_func(*arrays)
    assert "llvm.prefetch" in follow.inspect_llvm(follow.signatures[0])
