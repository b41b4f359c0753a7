"""Strips and batches give the interpreter's results, errors and partial writes."""

import math
import random

import pytest

import packed
from packed import Array, PackedObject, Pile, f32, f64, i16, i32, i64, u8, u32

pytest.importorskip("llvmlite")


class Row(PackedObject):
    x: i32
    y: i32
    z: i32
    n: i64
    byte: u8
    short: i16
    word: u32
    a: f32
    d: f64
    e: f64


EDGES = {
    "x": [2**31 - 1, -(2**31), 2**30, -(2**30) - 1, 2**31 - 100],
    "y": [2**31 - 1, -(2**31), 32768, -32769, 46341, 0],
    "z": [2**31 - 1, -(2**31), 32767, 65536, -46341, 0],
    "n": [2**63 - 1, -(2**63), 2**62, 2**52, -(2**52) - 1, 2**31],
    "byte": [255, 128],
    "short": [32767, -32768],
    "word": [2**32 - 1, 2**31],
    "a": [3e38, math.inf, math.nan],
    "d": [0.0, -0.0, -1.0, 1e300, 2.0**31, -(2.0**31) - 1, 3.5e38, math.inf, math.nan],
}
BODIES = [
    "p.x += p.y * p.z",
    "p.x = p.y * k - p.z",
    "p.x -= p.y",
    "p.x += 1; p.z = p.x - 7",
    "p.x = 1000 * p.y",
    "p.n = p.n * p.y + 1",
    "p.byte = (p.byte + p.short) // 2 + 3",
    "p.short = p.byte * p.short % 1000 + p.y",
    "p.word += p.byte",
    "p.word = p.x + i",
    "p.x = int(p.d * 3)",
    "p.a = p.d / p.y",
    "p.e = math.sqrt(p.d) + p.n / 3",
    "total += p.n",
    "p.y += 1; total += p.x",
    "total -= p.y * p.z",
    "total = max(total, p.x)",
    "total += i * k",
    "real += 1 / p.d",
    "if p.y > 50: real -= p.a / p.z; total += 1",
    "if p.y > p.z: p.x = p.y * p.z\n        else: p.x -= p.y",
    "if p.d > 3: p.a = p.d * p.d",
    "p.x += rows[i - 1].x",
    "p.x = rows[i + 1].x + 1",
    "rows[i + k].y = p.y + p.z",
    "p.e = rows[k].e / p.d + 1",
    "rows[k].e += 1 / p.d",
    "if i > 40: p.x = rows[i - k].x + rows[i - 31].x + 1",
    "rows[-1 - i].e = rows[-1 - i].d / p.d",
    "rows[k].d -= 1 / p.d",
    "if p.y > 90: p.e = rows[k].d / p.a",
    "p.byte = (p.byte + p.short) & 127; p.x += p.byte",
    "p.x += p.y\n        if p.d > 97: break",
    "if p.d < real + 2: real = p.d; total = i",
    "real = max(real, p.d); p.e = real / p.y",
]


def loop_with(body):
    source = (
        "def loop(rows, k, total, real):\n"
        "    for i in range(len(rows)):\n"
        "        p = rows[i]\n"
        f"        {body}\n"
        "    return total, real\n"
    )
    exec(source, namespace := {"math": math})
    return namespace["loop"]


def random_rows(family, generator):
    def ordinary():
        return Row(*(generator.randrange(1, 100) for _ in range(10)))

    rows = family[Row](ordinary() for _ in range(generator.choice([0, 5, 32, 70, 131])))
    for _ in range(generator.choice([0, 1, 3, 6]) if rows else 0):
        row = rows[generator.randrange(len(rows))]
        for name in generator.sample(sorted(EDGES), 4):
            setattr(row, name, generator.choice(EDGES[name]))
    return rows


def outcome(function, rows, *arguments):
    rows = rows.copy()
    try:
        result = function(rows, *arguments)
    except (ArithmeticError, ValueError, IndexError) as error:
        result = type(error)
    values = (packed.astuple(row) if isinstance(row, PackedObject) else row for row in rows)
    return repr(result), list(map(repr, values))


@pytest.mark.parametrize("family", [Pile, Array])
@pytest.mark.parametrize("body", BODIES)
def test_a_loop_agrees_with_the_interpreter(body, family):
    # The interpreter's total never overflows, so it is stored in a field that does.
    plain = loop_with(f"{body}\n        Row(n=total)")
    plain.__globals__["Row"] = Row
    compiled, generator = packed.jit(loop_with(body)), random.Random(body)
    for _ in range(40):
        rows, k = random_rows(family, generator), generator.choice([0, 1, 3, -2, 40, 100_000])
        arguments = k, generator.choice([0, 0, -5, 2**63 - 3000, -(2**61)]), 0.5
        assert outcome(compiled, rows, *arguments) == outcome(plain, rows, *arguments)


@pytest.mark.parametrize("body", [BODIES[0], "total += p.n", "p.a = p.d / p.y", "real += 1 / p.d"])
def test_a_loop_with_checks_runs_in_vectors(body):
    compiled = packed.jit(loop_with(body))
    compiled(Pile[Row](), 0, 0, 0.0)
    text = compiled.inspect_llvm(compiled.signatures[0])
    assert any(f"load <{lanes} x" in text for lanes in (4, 8, 16))


@pytest.mark.parametrize("count", [65_535, 65_536, 65_537, 200_000])
def test_strips_cover_each_pass_once(count):
    @packed.jit
    def number(rows, count):
        total = 0
        for i in range(count):
            rows[i].x += i
            total += i
        return total

    rows = Pile[Row].zeros(count)
    assert number(rows, count) == sum(range(count))
    assert [row.x for row in rows] == list(range(count))
    with pytest.raises(IndexError):
        number(rows, count + 1)
    assert rows[-1].x == 2 * (count - 1)


@pytest.mark.parametrize("shift", [-33, -1, 0, 1, 7, 31, 32, 64])
def test_slices_that_overlap_are_updated_in_order(shift):
    def add(sources, targets):
        for source, target in zip(sources, targets):  # noqa: B905
            target.x += source.x

    def run(function):
        rows = Pile[Row](Row(x=1) for _ in range(400))
        function(rows[100:300], rows[100 + shift :])
        return [row.x for row in rows]

    assert run(packed.jit(add)) == run(add)


@pytest.mark.parametrize("zero_at", [None, 3, 200])
def test_sums_that_fast_math_keeps_in_lanes_are_whole_on_every_way_out(zero_at):
    def total(rows):
        result = 1.0
        try:
            for row in rows:
                result += row.d / row.e
        except ZeroDivisionError:
            return -result
        return result

    rows = Pile[Row](Row(d=i, e=0.0 if i == zero_at else 0.5) for i in range(301))
    assert packed.jit(fastmath=True)(total)(rows) == total(rows)


def add_products(rows):
    for i in range(1, len(rows)):
        rows[i].first += rows[i].last * rows[i].last


@pytest.mark.parametrize(("kind", "gaps"), [(packed.i32, 1), (packed.i16, 0), (packed.u8, 2)])
def test_short_rows_are_loaded_whole_and_written_by_field(kind, gaps):
    names = ["first", *(f"gap{i}" for i in range(gaps)), "last"]
    cls = type(PackedObject)(
        "Short", (PackedObject,), {"__annotations__": dict.fromkeys(names, kind)}
    )
    compiled = packed.jit(add_products)
    for count, spoilt in (1, 0), (33, 0), (65, 0), (200, 0), (200, 150):
        rows = Array[cls](cls(i % 100, *[i % 7] * gaps, i % 11) for i in range(count))
        rows[spoilt].last = {packed.i32: 2**16, packed.i16: 2**8, packed.u8: 2**4}[kind]
        assert outcome(compiled, rows) == outcome(add_products, rows)
    assert "shufflevector" in compiled.inspect_llvm(compiled.signatures[0])


def remove_spent(rows):
    for i in range(len(rows) - 1, -1, -1):
        if rows[i].d <= 0:
            rows.swap_remove(i)


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_a_search_goes_on_after_a_slow_arm(share):
    generator, rows = random.Random(3), Array[Row].zeros(500)
    for row in rows:
        row.d = generator.random() - share
    assert outcome(packed.jit(remove_spent), rows) == outcome(remove_spent, rows)


def test_a_batch_has_the_same_text_each_time_so_that_the_cache_finds_it():
    texts = set()
    for _ in range(4):
        compiled = packed.jit(loop_with("p.x += p.y * p.z + p.short; p.word += p.byte"))
        compiled(Pile[Row].zeros(1), 0, 0, 0.0)
        texts.add(compiled.inspect_llvm(compiled.signatures[0]))
    assert len(texts) == 1


def is_in_vectors(compiled):
    return all("load <" in compiled.inspect_llvm(each) for each in compiled.signatures)


def find(numbers, wanted, stop):
    for i in range(stop):
        if numbers[i] == wanted:
            return i
    return -1


def search(numbers, wanted):
    return wanted in numbers and (numbers.index(wanted), numbers.count(wanted))


@pytest.mark.parametrize(
    ("kind", "stored", "absent"),
    [(u8, 255, -1), (i64, -(2**63), 2**32), (f32, 2**24, 2**24 + 1), (f64, -0.0, math.nan)],
)
def test_a_search_in_vectors_finds_the_first_and_reads_no_further(kind, stored, absent):
    finding, searching = packed.jit(find), packed.jit(search)
    for at in 0, 31, 32, 33, 63, 64, 95, 96, 127, 130:
        numbers = Array[kind](stored if i in (at, at + 3) else 1 for i in range(131))
        assert finding(numbers, stored, 131) == finding(numbers, stored, 10**9) == at
        assert searching(numbers, stored) == search(numbers, stored)
    assert searching(numbers, absent) is False and finding(numbers, absent, 131) == -1
    with pytest.raises(IndexError):
        finding(numbers, absent, 132)
    assert is_in_vectors(finding) and is_in_vectors(searching)


def bounds(numbers):
    low = high = numbers[0]
    for each in numbers:
        low, high = min(low, each), max(each, high)
    return low, high


def last_peak(numbers):
    where, peak, changes = -1, numbers[0], 0
    for i, each in enumerate(numbers):
        if not each < peak:
            where, peak, changes = i, each, changes + 1
    return where, peak, changes


@pytest.mark.parametrize("function", [bounds, last_peak])
def test_extremes_in_vectors_keep_the_order_of_ties_and_nans(function):
    compiled, generator = packed.jit(function), random.Random(4)
    for usual in [0.0], [-0.0, 0.0], [1.0], [-1.0, -2.0], range(500):
        for _ in range(20):
            numbers = Array[f64](generator.choices(usual, k=150))
            for odd in generator.sample([math.nan, 0.0, -0.0, math.inf, -math.inf], 2):
                numbers[generator.choice([0, generator.randrange(150)])] = odd
            assert repr(compiled(numbers)) == repr(function(numbers))
    rising = Array[f64](range(200))
    assert compiled(rising) == function(rising)
    assert is_in_vectors(compiled)


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_sums_side_by_side_keep_their_order_on_every_way_out(count):
    names = "abcde"[:count]
    source = (
        f"def sums(rows):\n    {', '.join(names)} = {(-0.0, 1e16, 0.1, -3.0, 7.0)[:count]}\n"
        "    try:\n        for p in rows:\n            a += -0.0 / p.d\n"
        + "".join(f"            {each} -= p.e / (p.d * {ord(each)})\n" for each in names[1:])
        + f"    except ZeroDivisionError:\n        pass\n    return {', '.join(names)}"
    )
    exec(source, namespace := {})
    compiled, generator = packed.jit(namespace["sums"]), random.Random(count)
    for length, zero_at in (7, 9), (8, 9), (100, 0), (100, 8), (100, 41), (101, 200):
        divisors = (generator.random() * (i != zero_at) for i in range(length))
        rows = Pile[Row](Row(d=each, e=10 ** generator.uniform(-3, 6)) for each in divisors)
        assert repr(compiled(rows)) == repr(namespace["sums"](rows))
    assert is_in_vectors(compiled)


@pytest.mark.parametrize("kind", [u8, i16, i32, f32])
@pytest.mark.parametrize("step", [2, 3, 4])
def test_a_store_to_every_few_numbers_leaves_those_between(kind, step):
    def halve(numbers):
        for i in range(len(numbers) // step):
            numbers[step * i + step - 1] = min(numbers[step * i], 60)

    compiled = packed.jit(halve)
    for count in 31, 32, 33, 100:
        numbers = Array[kind](i % 101 for i in range(count * step))
        assert outcome(compiled, numbers) == outcome(halve, numbers)


def test_the_least_word_is_the_one_float_of_its_size_that_becomes_an_int():
    def truncate(rows):
        for p in rows:
            p.n = int(p.d)

    compiled = packed.jit(truncate)
    for edge in -(2.0**63), 2.0**63, math.nextafter(-(2.0**63), -math.inf), 2.0**63 - 1024:
        rows = Pile[Row](Row(d=edge if i == 40 else -i / 2) for i in range(70))
        assert outcome(compiled, rows) == outcome(truncate, rows)
