"""Annotated classes with a C struct's memory, object syntax, and loops at C's speed."""

from . import ffi
from ._c_source import c_source
from ._compile import jit
from ._containers import Array, Pile
from ._core import (
    AssignmentError,
    LayoutError,
    Lock,
    StaleViewError,
    atomic_add,
    compare_exchange,
    same,
)
from ._functions import alignof, asdict, astuple, offsetof, replace, sizeof, store, zero
from ._interop.methods import dtype, load, save
from ._layout_report import layout
from ._mapped import view
from ._markers import (
    ZERO,
    Bits,
    ByteOrder,
    Encoding,
    Inline,
    Length,
    Ref,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
)
from ._profile import profile
from ._record import PackedObject

__all__ = [
    "ZERO",
    "Array",
    "AssignmentError",
    "Bits",
    "ByteOrder",
    "Encoding",
    "Inline",
    "LayoutError",
    "Length",
    "Lock",
    "PackedObject",
    "Pile",
    "Ref",
    "StaleViewError",
    "alignof",
    "asdict",
    "astuple",
    "atomic_add",
    "c_source",
    "compare_exchange",
    "dtype",
    "f32",
    "f64",
    "ffi",
    "i8",
    "i16",
    "i32",
    "i64",
    "jit",
    "layout",
    "load",
    "offsetof",
    "profile",
    "replace",
    "same",
    "save",
    "sizeof",
    "store",
    "u8",
    "u16",
    "u32",
    "u64",
    "view",
    "zero",
]

# Pickles name these, so they go by the public module, which will always have them.
for _class in (Array, Pile, PackedObject, Bits, ByteOrder, Encoding, Inline, Length):
    _class.__module__ = __name__
del _class
