"""Tests that a function keeps the promises of `nodes.py` and `opcodes.py`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from packed._compiler.ir.control_flow import blocks_of, successors
from packed._compiler.ir.liveness import Liveness
from packed._compiler.ir.nodes import (
    Access,
    Atom,
    Block,
    Effect,
    Function,
    Literal,
    Operation,
    Place,
    Routine,
    Variable,
    width_of,
)
from packed._compiler.ir.opcodes import EFFECTS, TERMINATORS, effects_of
from packed._compiler.ir.printer import show

_INTEGER, _FLOAT, _ADDRESS = r"(i\d+)", "(f32|f64)", "(?:ptr|ref)"
_VALUE = r"(i\d+|f32|f64|ptr)"
_LANES = r"x\d+"
_ARGUMENTS = f"{_ADDRESS}(?: (?:i1|i64|i128|f64|ptr|ref))*"
# Patterns for the kinds of the operands, an arrow, and the kinds of the results.
_SIGNATURES = {
    opcode: pattern
    for opcodes, pattern in {
        "add sub mul and or xor shl ashr lshr sdiv srem udiv urem": rf"{_INTEGER} \1>\1",
        "add_overflows sub_overflows mul_overflows": rf"{_INTEGER} \1>i1",
        "fadd fsub fmul fdiv": rf"{_FLOAT} \1>\1",
        "fneg": rf"{_FLOAT}>\1",
        "icmp": rf"(?:{_INTEGER} \1|{_ADDRESS} {_ADDRESS})>i1",
        "fcmp": rf"{_FLOAT} \1>i1",
        "sext zext trunc": f"{_INTEGER}>{_INTEGER}",
        "sitofp uitofp": f"{_INTEGER}>{_FLOAT}",
        "fptosi": f"{_FLOAT}>{_INTEGER}",
        "square": "f64>f64",
        "fpext": "f32>f64",
        "fptrunc": "f64>f32",
        "bitcast": "i32>f32|f32>i32|i64>f64|f64>i64|i64>ptr",
        "ptrtoint": f"{_ADDRESS}>i64",
        "select": rf"i1 {_VALUE} \1>\1",
        "math": rf"{_VALUE}(?: \1| i32)*>\1",
        "offset": f"{_ADDRESS} i64>ptr",
        "equal_bytes": "i128 i8>i16",
        "prefetch": "ptr>",
        "slot": ">ptr",
        "load": f"{_ADDRESS}>{_VALUE}",
        "store": f"{_ADDRESS} {_VALUE}>",
        "copy": "ptr ptr i64>",
        "zero": "ptr i64>",
        "borrow": f"{_ADDRESS}>ref",
        "adopt": "ptr>ref",
        "give": "ref>ptr",
        "keep unwind hold sweep": "(?:ref ?)*>",
        "incref throw": "ref>",
        "decref": "(?:ref ?)+>",
        "invoke": f"{_ARGUMENTS}>ref",
        "check": f"i1 {_ARGUMENTS}>",
        "catch": ">ref",
        "signalled": ">i1",
        "splat": rf"{_VALUE}>\1",
        "lanes": f">{_INTEGER}",
        "reduce": rf"{_VALUE} {_VALUE}>\1",
        "load_lanes": f"ptr i64 i1>{_VALUE}",
        "store_lanes": f"ptr i64 i1 {_VALUE}>",
        "branch": "i1>",
        "poll": f"(?:{_ADDRESS} (?:i32|i64|ptr) ?)*>",
        "check_stack trace jump unreachable": ">",
    }.items()
    for opcode in opcodes.split()
}
_DETAILS: dict[str, type] = {
    "icmp": str,
    "fcmp": str,
    "math": tuple,
    "slot": int,
    "load": Access,
    "store": Access,
    "routine": Routine,
    "call": Function,
    "trace": Place,
}
_EDGE_COUNTS = {"jump": 1, "branch": 2}


class InvalidIR(Exception):
    """A fault in the compiler, not in the program that it was given."""


def verify(function: Function) -> None:
    blocks = blocks_of(function)
    try:
        for block in blocks:
            _verify_block(block, function)
        _verify_definitions(blocks)
        if function.uncounted is not None:
            _verify_counts(blocks, function.uncounted)
    except InvalidIR as error:
        raise InvalidIR(f"{error}, in\n{show(function)}") from None


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise InvalidIR(fault)


def _kinds(atoms: Iterable[Atom]) -> str:
    return " ".join([atom.kind for atom in atoms])


def _verify_block(block: Block, function: Function) -> None:
    _require(block.operations, "a block is empty")
    last = block.operations[-1]
    for operation in block.operations:
        if (operation.opcode in TERMINATORS) != (operation is last):
            raise InvalidIR(
                f"{operation.opcode} is in the wrong place: a block has one terminator, at its end"
            )
        _verify_operation(operation, function)
    _require(
        len(block.edges) == _EDGE_COUNTS.get(last.opcode, 0),
        f"{last.opcode} has {len(block.edges)} edges",
    )
    _require(function.entry not in successors(block), "an edge leads to the entry")
    for edge in block.edges:
        given, wanted = _kinds(edge.arguments), _kinds(edge.block.parameters)
        _require(given == wanted, f"an edge gives ({given}) for ({wanted})")


def _verify_operation(operation: Operation, function: Function) -> None:
    opcode = operation.opcode
    _require(opcode in EFFECTS, f"{opcode} is no opcode")
    _require(isinstance(operation.detail, _DETAILS.get(opcode, object)), f"{opcode} lacks a detail")
    operands, results = _kinds(operation.operands), _kinds(operation.results)
    fits = _fits(opcode, _signature(operation, function), operands, results)
    if fits and opcode == "check" and isinstance(operation.detail, Routine):
        wanted = _parameters(operation.detail)
        fits = bool(re.fullmatch(wanted, _kinds(operation.operands[2:])))
    if not fits:
        raise InvalidIR(f"{opcode} cannot take ({operands}) and give ({results})")
    can_fail = Effect.FAILS in effects_of(operation)
    if operation.on_error:
        _require(can_fail, f"{opcode} cannot fail and has an on_error")
        _require(not operation.on_error.parameters, "an on_error block has parameters")
    elif can_fail:
        raise InvalidIR(f"{opcode} can fail and has no on_error")
    if opcode == "unwind":
        _require(Effect.FAILS in function.effects, "a function that cannot fail unwinds")


@lru_cache(maxsize=4096)
def _fits(opcode: str, signature: str, operands: str, results: str) -> bool:
    kinds = f"{operands}>{results}"
    has_one_width = len(set(re.findall(_LANES, kinds))) <= 1
    if not (has_one_width and re.fullmatch(signature, re.sub(_LANES, "", kinds))):
        return False
    if opcode in ("sext", "zext", "trunc"):
        before, after = width_of(operands), width_of(results)
        return before > after if opcode == "trunc" else before < after
    return True


def _parameters(routine: Routine) -> str:
    """A routine only borrows, so an address and a reference are all one to it."""
    return " ".join(_ADDRESS if kind in ("ptr", "ref") else kind for kind in routine.parameters)


def _signature(operation: Operation, function: Function) -> str:
    match operation.opcode, operation.detail:
        case "routine", Routine() as routine:
            return f"{_parameters(routine)}>{routine.result or ''}"
        case "call", Function() as callee:
            return f"{_kinds(callee.entry.parameters)}>{' '.join(callee.results)}"
        case "parallel", Function() as callee:
            return f"i64 i64 {_kinds(callee.entry.parameters[3:])}>"
        case "return", _:
            return f"{' '.join(function.results)}>"
    return _SIGNATURES[operation.opcode]


def _verify_definitions(blocks: list[Block]) -> None:
    """Each definition dominates its uses if, and only if, nothing is live at the entry."""
    liveness = Liveness(blocks)
    defined = set(liveness.variables)
    _require(len(defined) == len(liveness.variables), "a variable is defined twice")
    for block in blocks:
        used = [atom for operation in block.operations for atom in operation.operands]
        used += [atom for edge in block.edges for atom in edge.arguments]
        for atom in used:
            if atom not in defined and isinstance(atom, Variable):
                raise InvalidIR(f"a variable of kind {atom.kind} is never defined")
    early = _kinds(liveness.members(liveness.live_in[blocks[0]]))
    _require(not early, f"a definition ({early}) does not dominate its use")


def _verify_counts(blocks: list[Block], uncounted: set[Variable]) -> None:
    """Follows how many counts the function holds through each atom."""
    at_start: dict[Block, Counter[Atom]] = {blocks[0]: Counter()}
    counted: set[Atom] = set()  # variables that nothing but their own count keeps alive

    def references(atoms: Iterable[Atom]) -> list[Atom]:
        return [atom for atom in atoms if atom.kind == "ref" and not isinstance(atom, Literal)]

    def spend(held: Counter[Atom], atoms: Iterable[Atom]) -> None:
        for atom in references(atoms):
            _require(held[atom] > 0, "a count is given up that is not held")
            held[atom] -= 1

    def arrive(block: Block, held: Counter[Atom]) -> None:
        _require(at_start.setdefault(block, +held) == held, "counts differ where paths meet")

    for block in blocks:
        held = at_start[block].copy()
        for operation in block.operations:
            for atom in counted.intersection(operation.operands):
                _require(held[atom], f"{operation.opcode} uses a reference that was released")
            if operation.on_error:
                arrive(operation.on_error, held)
            if operation.opcode == "incref":
                held.update(references(operation.operands))
            elif operation.opcode == "decref":
                spend(held, operation.operands[:1])
            elif operation.opcode in ("give", "return", "unwind"):
                spend(held, operation.operands)
            elif operation.opcode != "borrow":
                held.update(references(operation.results))
                counted.update(references(operation.results))
            if operation.opcode in ("return", "unwind"):
                _require(not +held, f"{operation.opcode} leaks a reference")
        for edge in block.edges:
            passed = held.copy()
            pairs = zip(edge.block.parameters, edge.arguments, strict=True)
            owners = {to: atom for to, atom in pairs if to.kind == "ref" and to not in uncounted}
            spend(passed, owners.values())
            passed.update(owners.keys())
            counted.update(owners)
            arrive(edge.block, passed)
