"""Every operation of the IR: the kinds that it takes and gives, and its effects.

In a signature, `int`, `float` and `value` each stand for one kind throughout, and `int2` or the
like for a second. A value is a number or a "ptr", an address is a "ptr" or a "ref", and an argument
is what `invoke` can box. The comments say what the operands are, and after a semicolon the detail.
"""

from __future__ import annotations

from typing import NamedTuple

from packed._compiler.ir.effects import Effect


class Opcode(NamedTuple):
    signature: str
    effects: Effect = Effect.NONE
    detail: str = ""  # the name of its class, if it must have one


_FREES = Effect.ANY & ~Effect.FAILS
# By the names of the opcodes that share a row.
_ROWS = {
    # ; "nsw" if the result is known to fit as a signed number, else it wraps. Shifts are by less
    # than the width, and a division is one that a check has let through.
    "add sub mul and or xor shl ashr lshr sdiv srem udiv urem": Opcode("int int -> int"),
    # For wider integers, LLVM would call a C compiler's library for these, which may be absent.
    "add_overflows sub_overflows mul_overflows": Opcode("i64 i64 -> i1"),  # as signed numbers
    "sitofp uitofp": Opcode("(i32 | i64) -> float"),
    "fptosi": Opcode("float -> (i32 | i64)"),  # any value, for a float that does not fit
    # ; a frozenset of LLVM's fast-math flags, or None
    "fadd fsub fmul fdiv": Opcode("float float -> float"),
    "fneg": Opcode("float -> float"),
    # ; LLVM's predicate, such as "slt"
    "icmp": Opcode("(int int | address address) -> i1", detail="str"),
    "fcmp": Opcode("float float -> i1", detail="str"),
    "sext zext trunc": Opcode("int -> int2"),
    "fpext": Opcode("f32 -> f64"),
    "fptrunc": Opcode("f64 -> f32"),
    "bitcast": Opcode("i32 -> f32 | f32 -> i32 | i64 -> (f64 | ptr) | f64 -> i64"),
    "ptrtoint": Opcode("address -> i64"),
    "select": Opcode("i1 value value -> value"),
    # ; (name, fast-math flags or None). The name is that of an LLVM intrinsic, such as "sqrt",
    # "smin", "bswap" or "ctlz", or else of a function in C's libm.
    "math": Opcode("value (value | i32)* -> value", detail="tuple"),
    # The sum, from the left, of what libm's `pow` gives for the exponent 2, to the last bit.
    "square": Opcode("f64 f64* -> f64"),
    "offset": Opcode("address i64 -> ptr"),  # in bytes
    "equal_bytes": Opcode("i128 i8 -> i16"),  # a bit for each byte that is equal
    "prefetch": Opcode("ptr ->", Effect.READS),  # an address that is about to be read
    # A table's count, header and type, and a key that it has. It marks a place to prefetch.
    "found": Opcode("i64 ptr ref any ->", Effect.READS),
    "slot": Opcode("-> ptr", detail="int"),  # ; how many bytes of this call's stack it has
    "load": Opcode("address -> value", Effect.READS, "Access"),
    # A dict, a class or a cell, a name, and its likely position. Null if there is no such data.
    # For an instance the number is negative, and says what is wanted.
    "look_up": Opcode("ref ref i64 -> ptr", Effect.READS, "Access"),
    "store": Opcode("address value ->", Effect.WRITES, "Access"),
    # destination, source, size; whether they may overlap. Both are in DATA.
    "copy": Opcode("ptr ptr i64 ->", Effect.READS | Effect.WRITES),
    "zero": Opcode("ptr i64 ->", Effect.WRITES),  # destination in DATA, size
    # Between addresses and references, any of which may be null.
    "borrow": Opcode("address -> ref", Effect.NEEDS_GIL),  # an object that something holds
    "give": Opcode("ref -> ptr", Effect.NEEDS_GIL),  # with a count of its own, for memory to hold
    "adopt": Opcode("ptr -> ref", Effect.NEEDS_GIL),  # whose count memory has given up
    # `transforms/serials.py` replaces these two. The first gives the sum of the floats, or a NaN if
    # there are none, with a new identity or else that of the object.
    "token": Opcode("(float* | float ref) -> float"),
    "serial": Opcode("float -> i64", detail="str"),  # ; it is "boxed", "compared" or "checked"
    # These give a serial number if the float is a NaN: its object's, or a new one in place of 0.
    "serial_of": Opcode("ref float -> i64"),
    "ensure_serial": Opcode("i64 float -> i64", Effect.READS),
    "keep": Opcode("ref* ->"),  # which must live until here: addresses within them were in use
    # One whose detail is OF_NULL does nothing, and is only there for the counts to balance.
    "incref": Opcode("ref ->", Effect.NEEDS_GIL),
    "decref": Opcode("ref ref* ->", _FREES),  # then the lazy ones, held if they would be freed
    # The frame can hold counts for a few lazy references. Each of these names all that are live.
    "hold": Opcode("ref* ->", Effect.NEEDS_GIL),  # holds them
    "sweep": Opcode("ref* ->", _FREES),  # lets go of any others. `unwind` lets go of all
    # These two call a Python object with numbers and objects. An i1 goes as a bool, an i64 or i128
    # as a signed int, an f64 as a float, and a "ref" or "ptr" as the object.
    "invoke": Opcode("address argument* -> ref", Effect.ANY),  # ; the names of the last arguments
    # ; a Routine or None. If the i1 is false it invokes the function, which must raise. But first
    # the routine, if there is one, is given the arguments: it only READS, and if its i32 is not 0
    # then all is well after all. A check that passes has no effect.
    "check": Opcode("i1 address argument* ->", Effect.FAILS),
    # Whether a guess was right. Nothing happens, but Python may run here if this becomes an exit.
    "doubt": Opcode("i1 ->", Effect.FAILS),
    # The details of these three give their signatures, and those of the first two their effects.
    "routine": Opcode("", Effect.ANY, "Routine"),
    "call": Opcode("", Effect.ANY, "Function"),
    # count, chunks, *arguments. Calls the function on the pool, without the GIL, with each chunk's
    # number, start and stop and then the arguments.
    "parallel": Opcode("", Effect.ANY, "Function"),
    # Runs Python's signal handlers, if a signal has come. Each of the user's loops is to start its
    # header with one, for `transforms/polls.py` to keep or drop.
    # Pairs of an address and the STEADY value that must still be there afterwards; "chunk" if it
    # also raises once another chunk of its loop has failed.
    "poll": Opcode("(address (i32 | i64 | ptr))* ->", Effect.ANY),
    "signalled": Opcode("-> i1", Effect.READS),  # whether a poll would do anything
    "check_stack": Opcode("->", Effect.FAILS),  # raises RecursionError near the stack's end
    "trace": Opcode("->", Effect.NEEDS_GIL, "Place"),  # adds to the exception's traceback
    "catch": Opcode("-> ref", Effect.NEEDS_GIL),  # takes the exception that is set
    "throw": Opcode("ref ->", Effect.NEEDS_GIL),  # an exception, which becomes the one that is set
    # Batches have vectors, of kinds such as "f32x8", which the operations on numbers also take.
    "splat": Opcode("value -> value"),  # a number, for every lane
    "lanes": Opcode("-> int"),  # 0, 1, 2 and so on
    # A number and a vector; (the opcode that combines them from the first lane, fast-math flags).
    "reduce": Opcode("value value2 -> value"),
    # Sums, and two or four vectors. Lane n of the sums gains the lanes of vector n, in order.
    "reduce_each": Opcode("float float* -> float"),
    # address, bytes between lanes, which lanes (all, unless that distance is 0 or a lane's size)
    "load_lanes": Opcode("ptr i64 i1 -> value", Effect.READS, "Access"),
    "store_lanes": Opcode("ptr i64 i1 value ->", Effect.WRITES, "Access"),
    # These end a block.
    "jump unreachable": Opcode("->"),
    # ; True or False if that way is much the likelier. Its edges are for true and for false.
    "branch": Opcode("i1 ->"),
    # A `General`, a number and the variables; a letter for each, once counts are written out: a
    # reference is borrowed, or unless this fails its count is taken, or else it is released.
    "leave": Opcode("ref i64 any* ->", Effect.ANY, "str"),  # gives whatever the general form does
    "return": Opcode(""),  # the function's results
    # References to release, once counts are written out; Places to trace first, from the innermost.
    "unwind": Opcode("ref* ->"),  # leaves the function with the exception that is set
}
OPCODES = {name: row for names, row in _ROWS.items() for name in names.split()}

OF_NULL = "null"
TERMINATORS = frozenset({"jump", "branch", "return", "leave", "unwind", "unreachable"})
# The functions of "math" that have one right answer, and that processors have instructions for.
# On one that has none, LLVM calls C's function, so only those that every libm has are here.
EXACT_MATHS = frozenset(
    {"sqrt", "fabs", "copysign", "fma", "fmuladd", "floor", "ceil", "trunc", "rint"}
    | {"smin", "smax", "umin", "umax", "abs", "bswap", "ctlz", "cttz", "ctpop", "fshl"}
    | {"arithmetic.fence"}  # its operand, which LLVM does not look into
)
# Those that fast math lets LLVM rewrite, or replace by vector forms that are a little less exact.
APPROXIMATE_MATHS = frozenset({"exp", "exp2", "log", "log2", "log10", "sin", "cos", "pow"})
# Those whose one result depends on nothing but their operands.
VALUES = {name for name, row in OPCODES.items() if not row.effects} - TERMINATORS - {"slot", "keep"}
MAY_RUN_PYTHON = {name for name, row in OPCODES.items() if Effect.RUNS_PYTHON in row.effects}


def is_intrinsic(name: str, flags: frozenset[str] | None) -> bool:
    """Whether a "math" is LLVM's to compute, and so may be of vectors. Otherwise it is libm's."""
    return name in EXACT_MATHS or (
        name in APPROXIMATE_MATHS and bool({"afn", "fast"} & set(flags or ()))
    )


def is_interleaved(step: int, size: int) -> bool:
    """Whether lanes of this size are so close that "load_lanes" reads the gaps between them."""
    return size <= 4 and step in (2 * size, 3 * size, 4 * size)
