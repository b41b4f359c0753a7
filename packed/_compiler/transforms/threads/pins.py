"""Has a call pin the storage that it touches. csrc/runtime/threads/pins.c says what a pin does.

A reference is pinned where it comes into being, if any function goes on to look inside it. So no
pin lies in a loop over storage that was there before the loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from packed import _core
from packed._compiler import ir
from packed._compiler.transforms.threads.gil import Survey, calling, is_arithmetic
from packed._platform import HAS_GIL


def insert_pins(entry: ir.Function) -> None:
    bodies = [function.blocks() for function in ir.reachable_functions(entry)]
    blocks = [block for body in bodies for block in body]
    has_holds = not HAS_GIL and _hold_arrays(entry, bodies, blocks)
    wanted = _with_sources(blocks, _looked_into(blocks), may_be_storage)
    if not (wanted or has_holds):
        return

    def pinning(atoms: Iterable[ir.Atom], may_run_python: bool) -> list[ir.Operation]:
        routine = ir.Routine.named("pin_object", None if may_run_python else ~ir.Effect.RUNS_PYTHON)
        return [calling(routine, each, may_run_python) for each in atoms if each in wanted]

    for block in blocks:
        for each in block.take_operations():
            block.operations.append(each)
            if not wanted.keys().isdisjoint(each.results):
                block.operations += pinning(_brought_in(each), each.runs_python)
    start = ir.Emitter(ir.Block())
    pins = start.emit("slot", "ptr", detail=ir.from_runtime("sizeof(Pins)"))
    start.routine("open_pins", pins)
    first = pinning([*_constants_in(wanted), *entry.entry.parameters], False)
    entry.entry.operations[:0] = start.block.operations + first
    for block in entry.blocks():
        if block.terminator.opcode in ("return", "unwind"):
            block.operations.insert(-1, calling("close_pins", pins))


def _hold_arrays(entry: ir.Function, bodies: list[list[ir.Block]], blocks: list[ir.Block]) -> bool:
    """Stops other threads from resizing the NumPy arrays that a call reads. False if it reads none.

    An array is held from where it comes into being. The call's own Python code may resize it, so
    all holds are dropped for each call of Python, after which headers are read afresh in any case.
    """
    operations = ir.operations_in(blocks)
    offsets = (each for each in operations if each.opcode == "offset")
    bases: dict[ir.Atom, ir.Atom] = {each.result: each.operands[0] for each in offsets}
    read = [o.operands[0] for o in operations if getattr(o.detail, "lane", None) == ir.STEADY]
    arrays = _with_sources(blocks, ir.renamed(read, bases), _is_object)
    if not arrays:
        return False
    constants = _constants_in(arrays)
    drops = Survey(lambda each: each.opcode == "catch" or bool(_dropping(each)))

    def holding(*atoms: ir.Atom) -> list[ir.Operation]:
        return [calling("hold_array", each) for each in dict.fromkeys(atoms) if each in arrays]

    for body in bodies:
        liveness = ir.Liveness(body, lambda each: bases.get(each, each) in arrays)
        for block in body:
            written = list[ir.Operation]()
            for each, live in zip(block.operations, liveness.before_each(block)[1:], strict=True):
                written += *_dropping(each), each
                if drops.obstacle([each]):
                    written += holding(*constants, *ir.renamed([*liveness.members(live)], bases))
                else:
                    written += holding(*_brought_in(each))
            block.operations = written
    entry.entry.operations[:0] = holding(*constants, *entry.entry.parameters)
    return True


def _dropping(operation: ir.Operation) -> list[ir.Operation]:
    """What drops the holds before it, if it may call Python."""
    traits = getattr(operation.detail, "traits", ir.Trait.NONE)
    if operation.opcode == "invoke" or ir.Trait.CALLS in traits:
        return [] if is_arithmetic(operation) else [calling("drop_arrays")]
    if ir.Trait.PROTOCOL in traits and operation.runs_python:
        return [calling("drop_arrays_for", each) for each in operation.operands[:2]]
    return []


def _brought_in(operation: ir.Operation) -> Sequence[ir.Atom]:
    """Its results, unless they are constants or numbers."""
    return () if operation.is_constant_borrow or is_arithmetic(operation) else operation.results


def _constants_in(atoms: Iterable[ir.Atom]) -> list[ir.Atom]:
    return [*{each.address: each for each in atoms if isinstance(each, ir.ObjectAddress)}.values()]


def _looked_into(blocks: list[ir.Block]) -> Iterator[ir.Atom]:
    class_offset = _core.runtime["PyObject.ob_type"]
    for each in ir.operations_in(blocks):
        match each:
            case ir.Operation("offset", _, (_, ir.Literal(_, offset))) if offset == class_offset:
                pass
            case ir.Operation("offset" | "routine") | ir.Operation("check", detail=ir.Routine()):
                yield from each.operands


def _with_sources(
    blocks: list[ir.Block], atoms: Iterable[ir.Atom], is_wanted: Callable[[ir.Atom], bool]
) -> dict[ir.Atom, None]:
    """Those of the atoms that are wanted, with the references that they are copies of."""
    used: ir.Atom = ir.Variable("ref")
    sources = defaultdict(list, {used: list(filter(is_wanted, atoms))})
    for block in blocks:
        copies = [edge.bindings() for edge in block.edges]
        for each in block.operations:
            match each:
                case ir.Operation("call", _, arguments):
                    copies.append(zip(each.callee.entry.parameters, arguments, strict=True))
                case ir.Operation("parallel", _, (_, _, *shared)):
                    copies.append(zip(each.callee.entry.parameters[3:], shared, strict=True))
                case ir.Operation("borrow", (result,), (ir.ObjectAddress() as held,)):
                    sources[result] += filter(is_wanted, [held])
        for copy, source in (pair for pairs in copies for pair in pairs):
            if copy.kind == "ref" and is_wanted(source):
                sources[copy].append(source)
    return dict.fromkeys(ir.postorder(used, sources.__getitem__)[:-1])


def _is_object(atom: ir.Atom) -> bool:
    return isinstance(atom, ir.ObjectAddress) or may_be_storage(atom)


def may_be_storage(atom: ir.Atom) -> bool:
    if isinstance(atom, ir.ObjectAddress):
        return isinstance(atom.value, _core.Container | _core.Table | _core.Record)
    return isinstance(atom, ir.Variable) and atom.kind == "ref"
