"""The kinds of machine values."""

from functools import cache, lru_cache

# "i1", "i8" and any other width, with no sign; "f32" or "f64"; "ptr", an address; or "ref", a
# counted reference to a Python object, which may be null. "i32x8" is a vector of eight "i32".
Kind = str


@cache
def width_of(kind: Kind) -> int:
    """The bits in an integer or a float, or in each lane of a vector."""
    return int(element_of(kind)[1:])


def size_of(kind: Kind) -> int:
    """The bytes that one number or address takes in memory."""
    return 8 if kind in ("ptr", "ref") else -(-width_of(kind) // 8)


def words_in(kind: Kind) -> int:
    return -(-size_of(kind) // 8)


def element_of(kind: Kind) -> Kind:
    return kind.partition("x")[0]


@cache
def with_element(kind: Kind, element: Kind) -> Kind:
    """A kind with as many lanes, if it has any."""
    return element + kind.removeprefix(element_of(kind))


@lru_cache(maxsize=1024)
def signed(value: int, kind: Kind) -> int:
    """The signed integer that has the same low bits."""
    half = 1 << width_of(kind) - 1
    return (value + half) % (2 * half) - half
