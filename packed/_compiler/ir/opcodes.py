"""Every operation of the IR, with its effects. The comments give operands, then the detail."""

from __future__ import annotations

from packed._compiler.ir.nodes import Effect, Function, ObjectAddress, Operation, Routine

_PURE = Effect.NONE

EFFECTS: dict[str, Effect] = {
    # Two integers of one kind; "nsw" if the result is known to fit as a signed number, else it
    # wraps. Shifts are by less than the width, and a division is one that a check has let through.
    **dict.fromkeys(("add", "sub", "mul", "and", "or", "xor", "shl", "ashr", "lshr"), _PURE),
    **dict.fromkeys(("sdiv", "srem", "udiv", "urem"), _PURE),
    # Two signed integers, giving an i1.
    **dict.fromkeys(("add_overflows", "sub_overflows", "mul_overflows"), _PURE),
    # Floats; a frozenset of LLVM's fast-math flags, or None.
    **dict.fromkeys(("fadd", "fsub", "fmul", "fdiv", "fneg"), _PURE),
    # Two of one kind, where a "ref" and a "ptr" count as one; LLVM's predicate, such as "slt".
    **dict.fromkeys(("icmp", "fcmp"), _PURE),
    # One value, converted to the result's kind. fptosi gives any value for one that does not fit.
    **dict.fromkeys(("sext", "zext", "trunc", "sitofp", "uitofp", "fptosi"), _PURE),
    **dict.fromkeys(("fpext", "fptrunc", "bitcast", "ptrtoint"), _PURE),
    "select": _PURE,  # i1, if true, if false; neither is a "ref"
    # Values of the result's kind; (name, fast-math flags or None). The name is that of an LLVM
    # intrinsic, such as "sqrt", "smin", "bswap" or "ctlz", or else of a function in C's libm.
    "math": _PURE,
    "square": _PURE,  # an f64. It gives what libm's `pow` does for the exponent 2, to the last bit
    "offset": _PURE,  # a "ptr" or "ref", an i64 of bytes. It gives a "ptr"
    "equal_bytes": _PURE,  # an i128, an i8. It gives an i16, with a bit for each byte that is equal
    "prefetch": Effect.READS,  # an address that is about to be read
    "slot": _PURE,  # ; a size. The address of that many bytes of this call's stack
    "load": Effect.READS,  # address; Access. The result is no "ref"
    "store": Effect.WRITES,  # address, a value that is no "ref"; Access
    # destination, source, i64 size; whether they may overlap. Both are in DATA.
    "copy": Effect.READS | Effect.WRITES,
    "zero": Effect.WRITES,  # destination in DATA, i64 size
    # Between addresses and references, any of which may be null.
    "borrow": Effect.NEEDS_GIL,  # the address of an object that something holds, as a "ref"
    "give": Effect.NEEDS_GIL,  # a "ref", as a "ptr" with a count of its own that memory is to hold
    "adopt": Effect.NEEDS_GIL,  # a "ptr" whose count memory has given up, as a "ref"
    "keep": _PURE,  # references, which must live until here: addresses within them were in use
    # One whose detail is OF_NULL does nothing, and is only there for the counts to balance.
    "incref": Effect.NEEDS_GIL,  # a "ref"
    "decref": Effect.ANY
    & ~Effect.FAILS,  # a "ref"; then the lazy ones, held if they would be freed
    # The frame can hold counts for a few lazy references. Each of these names all that are live.
    "hold": Effect.NEEDS_GIL,  # holds them
    "sweep": Effect.ANY & ~Effect.FAILS,  # lets go of any others. `unwind` lets go of all
    # These two call a Python object with numbers and objects. An i1 goes as a bool, an i64 or i128
    # as a signed int, an f64 as a float, and a "ref" or "ptr" as the object.
    "invoke": Effect.ANY,  # function, *arguments; the names of the last arguments. It gives a "ref"
    # i1, function, *arguments; a Routine or None. If the i1 is false it invokes the function, which
    # must raise. But first the routine, if there is one, is given the arguments: it only READS, and
    # if its i32 is not 0 then all is well after all. A check that passes has no effect.
    "check": Effect.FAILS,
    "routine": Effect.ANY,  # arguments; Routine, which states the effects
    "call": Effect.ANY,  # arguments; Function. Any number of results
    # count, chunks, *arguments; Function. Calls it on the pool, without the GIL, with each chunk's
    # number, start and stop and then the arguments.
    "parallel": Effect.ANY,
    # Runs Python's signal handlers, if a signal has come. Each of the user's loops is to start its
    # header with one, for `transforms/polls.py` to keep or drop.
    # Pairs of an address and the STEADY value that must still be there afterwards; "chunk" if it
    # also raises once another chunk of its loop has failed.
    "poll": Effect.ANY,
    "signalled": Effect.READS,  # an i1: whether a poll would do anything
    "check_stack": Effect.FAILS,  # raises RecursionError near the end of the thread's stack
    "trace": Effect.NEEDS_GIL,  # ; Place. Adds it to the traceback of the exception that is set
    "catch": Effect.NEEDS_GIL,  # takes the exception that is set, and gives it as a "ref"
    "throw": Effect.NEEDS_GIL,  # an exception object, which becomes the one that is set
    # Batches have vectors, of kinds such as "f32x8", which the operations on numbers also take.
    "splat": _PURE,  # a number, for every lane
    "lanes": _PURE,  # 0, 1, 2 and so on
    # A number and a vector; (the opcode that combines them from the first lane, fast-math flags).
    "reduce": _PURE,
    # address, i64 bytes between lanes, which lanes (all, unless that is 0 or a lane's size); Access
    "load_lanes": Effect.READS,
    "store_lanes": Effect.WRITES,  # the same, and then the vector
    # These end a block.
    "jump": _PURE,
    "branch": _PURE,  # i1; True or False if that way is much the likelier. Edges: if true, if false
    "return": _PURE,  # results
    # References to release, once counts are written out; Places to trace first, from the innermost.
    "unwind": _PURE,  # leaves the function with the exception that is set
    "unreachable": _PURE,
}

OF_NULL = "null"
TERMINATORS = frozenset({"jump", "branch", "return", "unwind", "unreachable"})
# The functions of "math" that have one right answer, and that processors have instructions for.
# On one that has none, LLVM calls C's function, so only those that every libm has are here.
EXACT_MATHS = frozenset(
    [
        "sqrt",
        "fabs",
        "copysign",
        "fma",
        "fmuladd",
        "floor",
        "ceil",
        "trunc",
        "rint",
        "nearbyint",
        "round",
        "minnum",
        "maxnum",
        "minimum",
        "maximum",
        "smin",
        "smax",
        "umin",
        "umax",
        "abs",
        "bswap",
        "ctlz",
        "cttz",
        "ctpop",
        "fshl",
        "fshr",
    ]
)
# Those that fast math lets LLVM rewrite, or replace by vector forms that are a little less exact.
APPROXIMATE_MATHS = frozenset({"exp", "exp2", "log", "log2", "log10", "sin", "cos", "pow"})
# Those whose one result depends on nothing but their operands.
VALUES = {name for name, effects in EFFECTS.items() if not effects} - TERMINATORS - {"slot", "keep"}


def effects_of(operation: Operation) -> Effect:
    """What the operation may do when it does not fail, and whether it can fail."""
    if operation.opcode in ("routine", "call"):
        assert isinstance(operation.detail, Routine | Function)
        return operation.detail.effects
    return EFFECTS[operation.opcode]


def is_intrinsic(name: str, flags: frozenset[str] | None) -> bool:
    """Whether a "math" is LLVM's to compute, and so may be of vectors. Otherwise it is libm's."""
    return name in EXACT_MATHS or (
        name in APPROXIMATE_MATHS and bool({"afn", "fast"} & set(flags or ()))
    )


def is_interleaved(step: int, size: int) -> bool:
    """Whether lanes of this size are so close that "load_lanes" reads the gaps between them."""
    return size <= 4 and step in (2 * size, 3 * size, 4 * size)


def is_constant_borrow(operation: Operation) -> bool:
    """Whether it gives an object that the dispatcher holds for the whole call."""
    return operation.opcode == "borrow" and isinstance(operation.operands[0], ObjectAddress)
