"""Annotated classes with a C struct's memory, object syntax, and loops at C's speed.

>>> class Particle(PackedObject):
...     x: f32
...     life: u16
>>> particles = Array[Particle]([(0.5, 3), (1.5, 4)])
>>> particles[1].life -= 1
>>> particles["life"].tolist(), particles.nbytes
([3, 3], 12)

Records live in an `Array`, a `Pile`, a `Pool`, a `HashMap` or a `HashSet`, and `jit` compiles loops
over them. These annotations say how a field is stored:

- `i8`, `i16`, `i32` and `i64` are signed integers, and `u8`, `u16`, `u32` and `u64` unsigned ones.
  Storing a number that does not fit raises.
- `f32` and `f64` are floats.
- `Strict[float]` is a number that refuses a value of another class, such as `1`, and converts none.
- `text` is a string of any length, which lies inline while it is short.
- `Ref[T]` is an ordinary reference to an object, where `T` alone would be stored inline.
"""

from packed import _stored_names, ffi
from packed._c.c_source import c_source
from packed._compiler.decorator import jit
from packed._compiler.errors import CompileError
from packed._compiler.runtime.threads import prange, set_threads
from packed._containers.buffer_view import view
from packed._containers.maps import HashMap
from packed._containers.pools import Pool
from packed._containers.sequences import Array, Pile
from packed._containers.sets import HashSet
from packed._core import (
    AssignmentError,
    Handle,
    LayoutError,
    Lock,
    PackedWarning,
    StaleViewError,
    asdict,
    astuple,
    atomic_add,
    compare_exchange,
    same,
)
from packed._derived.load_and_scan import load, scan
from packed._derived.record_class import record_class
from packed._formats.conversions import save
from packed._markers import (
    ZERO,
    Bits,
    ByteOrder,
    Encoding,
    Inline,
    Length,
    Ref,
    Scale,
    Strict,
    Unit,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    text,
    u8,
    u16,
    u32,
    u64,
)
from packed._records.byte_order import with_byteorder
from packed._records.functions import (
    alignof,
    dtype,
    fields,
    offsetof,
    replace,
    sizeof,
    store,
    zero,
)
from packed._records.packed_object import PackedObject
from packed._tools.explanation import explain
from packed._tools.layout_report import layout
from packed._tools.profiling import profile

__all__ = [
    "ZERO",
    "Array",
    "AssignmentError",
    "Bits",
    "ByteOrder",
    "CompileError",
    "Encoding",
    "Handle",
    "HashMap",
    "HashSet",
    "Inline",
    "LayoutError",
    "Length",
    "Lock",
    "PackedObject",
    "PackedWarning",
    "Pile",
    "Pool",
    "Ref",
    "Scale",
    "StaleViewError",
    "Strict",
    "Unit",
    "alignof",
    "asdict",
    "astuple",
    "atomic_add",
    "c_source",
    "compare_exchange",
    "dtype",
    "explain",
    "f32",
    "f64",
    "ffi",
    "fields",
    "i8",
    "i16",
    "i32",
    "i64",
    "jit",
    "layout",
    "load",
    "offsetof",
    "prange",
    "profile",
    "record_class",
    "replace",
    "same",
    "save",
    "scan",
    "set_threads",
    "sizeof",
    "store",
    "text",
    "u8",
    "u16",
    "u32",
    "u64",
    "view",
    "with_byteorder",
    "zero",
]

# Pickles name these, so they go by the public module, which will always have them.
for _class in (
    Array,
    Pile,
    Pool,
    HashMap,
    HashSet,
    PackedObject,
    Bits,
    ByteOrder,
    Encoding,
    Inline,
    Length,
    Scale,
    Strict,
    Unit,
):
    _class.__module__ = __name__
del _class
_stored_names.install()
