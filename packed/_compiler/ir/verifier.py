"""Tests that a function keeps the promises of `nodes.py` and `opcodes.py`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from packed._compiler.ir.effects import Effect, Routine
from packed._compiler.ir.kinds import width_of
from packed._compiler.ir.liveness import Liveness
from packed._compiler.ir.nodes import Atom, Block, Function, Literal, Operation, Variable
from packed._compiler.ir.opcodes import OPCODES, TERMINATORS
from packed._compiler.ir.printer import show

# The words of signatures: those that stand for one kind throughout, and those that need not.
_BOUND = {"int": r"i\d+", "float": "f32|f64", "value": r"i\d+|f32|f64|ptr"}
_FREE = {"address": "ptr|ref", "argument": "i1|i64|i128|f64|ptr|ref", "any": r"\w+"}
_LANES = r"x\d+"
_EDGE_COUNTS = {"jump": 1, "branch": 2}


class InvalidIR(Exception):
    """A fault in the compiler, not in the program that it was given."""


def verify(function: Function) -> None:
    blocks = function.blocks()
    try:
        for block in blocks:
            _verify_block(block, function)
        _verify_definitions(blocks)
        if function.uncounted is not None:
            _verify_counts(blocks, function.uncounted)
            for block in blocks:
                _verify_addresses(block)
    except InvalidIR as error:
        raise InvalidIR(f"{error}, in\n{show(function)}") from None


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise InvalidIR(fault)


def _kinds(atoms: Iterable[Atom]) -> str:
    return " ".join([atom.kind for atom in atoms])


def _verify_block(block: Block, function: Function) -> None:
    _require(block.operations, "a block is empty")
    last, edges = block.terminator, len(block.edges)
    for operation in block.operations:
        if (operation.opcode in TERMINATORS) != (operation is last):
            raise InvalidIR(f"{operation.opcode} is misplaced: a block ends in its one terminator")
        _verify_operation(operation, function)
    _require(edges == _EDGE_COUNTS.get(last.opcode, 0), f"{last.opcode} has {edges} edges")
    _require(function.entry not in block.successors(), "an edge leads to the entry")
    for edge in block.edges:
        given, wanted = _kinds(edge.arguments), _kinds(edge.block.parameters)
        _require(given == wanted, f"an edge gives ({given}) for ({wanted})")


def _verify_addresses(block: Block) -> None:
    """No object may be released while an address within it is in use."""
    within: dict[Atom, Atom] = {}
    dangling: set[Atom] = set()
    for each in block.operations:
        if each.opcode == "offset":
            within[each.result] = within.get(each.operands[0], each.operands[0])
            if each.operands[0] in dangling:
                dangling.add(each.result)
        elif each.opcode == "decref":
            dangling.update(at for at, holder in within.items() if holder is each.operands[0])
        elif not dangling.isdisjoint(each.addresses):
            raise InvalidIR(f"a {each.opcode} is in a released object")


def _verify_operation(operation: Operation, function: Function) -> None:
    opcode, detail = operation.opcode, operation.detail
    _require(opcode in OPCODES, f"{opcode} is no opcode")
    _require(OPCODES[opcode].detail in ("", type(detail).__name__), f"{opcode} lacks a detail")
    operands, results = _kinds(operation.operands), _kinds(operation.results)
    fits = _fits(opcode, _signature(operation, function), operands, results)
    if fits and opcode == "check" and isinstance(detail, Routine):
        fits = _fits(opcode, f"{_parameters(detail)} ->", _kinds(operation.operands[2:]), "")
    if not fits:
        raise InvalidIR(f"{opcode} cannot take ({operands}) and give ({results})")
    can_fail = Effect.FAILS in operation.effects
    if operation.on_error:
        _require(can_fail, f"{opcode} cannot fail and has an on_error")
        _require(not operation.on_error.parameters, "an on_error block has parameters")
    elif can_fail:
        raise InvalidIR(f"{opcode} can fail and has no on_error")
    if opcode == "unwind":
        _require(Effect.FAILS in function.effects, "a function that cannot fail unwinds")


@lru_cache(maxsize=4096)
def _fits(opcode: str, signature: str, operands: str, results: str) -> bool:
    kinds = "".join(f"{each}," for each in f"{operands} -> {results}".split())
    has_one_width = len(set(re.findall(_LANES, kinds))) <= 1
    if not (has_one_width and re.fullmatch(_pattern(signature), re.sub(_LANES, "", kinds))):
        return False
    if opcode in ("sext", "zext", "trunc"):
        before, after = width_of(operands), width_of(results)
        return before > after if opcode == "trunc" else before < after
    return True


def _pattern(signature: str) -> str:
    """A regular expression, for kinds and an arrow that are each followed by a comma."""
    seen = set()

    def expanded(found: re.Match[str]) -> str:
        word = found[0]
        if word in seen:
            return f"(?:(?P={word}),)"
        if choices := _BOUND.get(word.removesuffix("2")):
            seen.add(word)
            return f"(?:(?P<{word}>{choices}),)"
        return f"(?:(?:{_FREE.get(word, word)}),)"

    return re.sub(r"\w+|->", expanded, signature).replace(" ", "")


def _parameters(routine: Routine) -> str:
    """A routine only borrows, so an address and a reference are all one to it."""
    return " ".join("address" if kind in ("ptr", "ref") else kind for kind in routine.parameters)


def _signature(operation: Operation, function: Function) -> str:
    match operation.opcode, operation.detail:
        case "routine", Routine() as routine:
            return f"{_parameters(routine)} -> {routine.result or ''}"
        case "call", Function() as callee:
            return f"{_kinds(callee.entry.parameters)} -> {' '.join(callee.results)}"
        case "parallel", Function() as callee:
            return f"i64 i64 {_kinds(callee.entry.parameters[3:])} ->"
        case "return", _:
            return f"{' '.join(function.results)} ->"
    return OPCODES[operation.opcode].signature


def _verify_definitions(blocks: list[Block]) -> None:
    """Each definition dominates its uses if, and only if, each block needs only earlier ones."""
    liveness = Liveness(blocks)
    defined = set(liveness.variables)
    _require(len(defined) == len(liveness.variables), "a variable is defined twice")
    for block in blocks:
        for atom in block.used():
            if atom not in defined and isinstance(atom, Variable):
                raise InvalidIR(f"a variable of kind {atom.kind} is never defined")
        given = liveness.live_in[block] | liveness.set_of(block.parameters)
        if early := liveness.members(liveness.before_each(block)[0] & ~given):
            raise InvalidIR(f"a definition ({_kinds(early)}) does not dominate its use")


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
            elif operation.opcode == "leave":
                pairs = zip(operation.operands, str(operation.detail), strict=True)
                spend(held, (atom for atom, letter in pairs if letter != "b"))
            elif operation.opcode != "borrow":
                held.update(references(operation.results))
                counted.update(references(operation.results))
            if operation.opcode in ("return", "leave", "unwind"):
                _require(not +held, f"{operation.opcode} leaks a reference")
        for edge in block.edges:
            passed = held.copy()
            owners = {p: a for p, a in edge.bindings() if p.kind == "ref" and p not in uncounted}
            spend(passed, owners.values())
            passed.update(owners.keys())
            counted.update(owners)
            arrive(edge.block, passed)
