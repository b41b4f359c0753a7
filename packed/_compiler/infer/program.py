"""One worklist over all the functions that a call reaches, each for the types that it is given.

A function's result starts as "no value yet", so a recursive call just stops the code after it.
Whenever a result or a hint grows, the functions that have read it are inferred again.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from inspect import CO_GENERATOR
from types import CodeType, FunctionType

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend.reader import read
from packed._compiler.infer import ty
from packed._compiler.infer.assumptions import Assumptions
from packed._compiler.infer.blocks import Fused
from packed._compiler.infer.body import Body, Frame
from packed._compiler.infer.builder import Unreachable
from packed._compiler.infer.findings import Findings, describe
from packed._compiler.infer.resuming import Resuming
from packed._compiler.infer.stores import Namespace, patched_by
from packed._compiler.infer.table import ask
from packed._compiler.infer.ty import Value
from packed._compiler.options import Options
from packed._compiler.runtime.watches import Source

# A callee is inferred at once, up to this depth, and otherwise waits on the worklist.
_MOST_NESTED = 12
_MOST_OWN_SIGNATURES = 6
_MOST_SIGNATURES_AT_A_CALL = 40
_MOST_COPIED = 24  # statements
Signature = tuple[ty.Type, ...]


@dataclass(eq=False, repr=False)
class Instance:
    """A function, for one list of types: those of its parameters and then of its cells."""

    scope: ty.Scope
    types: Signature
    body: Body
    function: ir.Function
    result: ty.Type | None = None


class Program:
    def __init__(
        self, assumptions: Assumptions, home: Namespace, findings: Findings | None
    ) -> None:
        self.assumptions, self.home, self.depth = assumptions, home, 0
        self.package = str(home.get("__name__")).partition(".")[0]
        self.findings = findings  # they hold all the IR that was tried, so are kept only if wanted
        self.instances: dict[tuple[ty.Scope, Signature], Instance] = {}
        self.scopes: dict[tuple[int, int, Options], ty.Scope] = {}
        self.hints: dict[Hashable, ty.Type] = {}
        self.tags: dict[Hashable, int] = {}
        self.unwatched: dict[int, tuple[ir.Atom, ty.Type]] = {}
        # By instance or hint, and ordered so that the same program always gives the same code.
        self.readers: dict[Hashable, dict[Instance, None]] = defaultdict(dict)
        self.worklist: dict[Instance, None] = {}
        self.own_signatures: dict[ty.Scope, set[tuple[ty.Type | None, ...]]] = defaultdict(set)
        self.shared_signatures: dict[Hashable, Signature] = {}
        self.signatures: Counter[Hashable] = Counter()

    def instance_of(self, scope: ty.Scope, types: Signature) -> Instance:
        if (scope, types) not in self.instances:
            instance = Instance(scope, types, Body(scope), ir.Function(scope.code.co_qualname))
            self.instances[scope, types] = instance
            self.worklist[instance] = None
            if self.depth < _MOST_NESTED:
                self.infer(instance)
        return self.instances[scope, types]

    def infer(self, instance: Instance) -> None:
        self.worklist.pop(instance)
        self.depth += 1
        while True:
            with suppress(Fused):
                (Recording if self.findings else Inference)(self, instance).run()
                break
        self.depth -= 1

    def settle(self) -> None:
        while self.worklist:
            self.infer(next(reversed(self.worklist)))


def suits_version() -> None:
    """Its rules are given an argument, and where to go if another version would suit it better."""


def _is_only_records(given: ty.Type) -> bool:
    return all(each == ty.NONE or each.is_free_record for each in given.members)


def _has_own_type(verdicts: dict[int, bool], value: object) -> bool:
    """Asks the classifiers once for each class. NumPy's may not have been loaded yet."""
    cls = type(value)
    if id(cls) not in verdicts:
        verdicts[id(cls)] = cls.__module__ == "numpy" or ty.type_of(value) != ty.ANY
    return verdicts[id(cls)]


class Inference(Resuming):
    """One pass over one instance, or over none to build the entry."""

    def __init__(self, program: Program, instance: Instance | None) -> None:
        self.program, self.instance = program, instance
        self.assumptions, self.package, self.site = program.assumptions, program.package, None

    def run(self) -> None:
        instance = self.instance
        assert instance is not None
        self.body, signature = instance.body, ty.Tuple(instance.types)
        if instance.scope.code.co_flags & CO_GENERATOR:
            entry = ir.Block([ir.Variable("ref")])
            returns = self.build_generator(entry, instance.types)
        else:
            entry = ir.Block([ir.Variable(kind) for kind in signature.kinds])
            returns = self.build(entry, Value(signature, *entry.parameters).parts)
        instance.function.entry = entry
        if not returns:
            return
        result = ty.join_all(value.type for _, value in returns)
        if instance.result is not None:
            result = ty.join(instance.result, result)
            result = result if result == instance.result else result.widened()
        if result != instance.result:
            instance.result, instance.function.results = result, result.kinds
            self.program.worklist |= self.program.readers[instance]
        self.landing = ir.unwinding
        for block, value in returns:
            with self.within(block):
                self.do("return", *self.joining(value, result).atoms)

    def instance_types(self, scope: ty.Scope, arguments: list[Value]) -> Signature | None:
        program, types = self.program, self._signature(scope, arguments)
        if (scope, types) not in program.instances:
            program.signatures[self.site, scope] += 1
            most = _MOST_SIGNATURES_AT_A_CALL * (25 if scope.is_library else 1)
            if program.signatures[self.site, scope] > most:
                return None
            program.instance_of(scope, types)
        return types

    def call_compiled(self, scope: ty.Scope, arguments: list[Value]) -> Value | None:
        given = self.given_to(scope.code, arguments)
        types = self.instance_types(scope, given)
        if types is None:
            return None
        atoms = [atom for each in map(self.coerce, given, types) for atom in each.atoms]
        return self.returned(self.call_instance(scope, types, atoms), arguments)

    def call_instance(self, scope: ty.Scope, types: Signature, atoms: list[ir.Atom]) -> Value:
        callee = self.program.instances[scope, types]
        self._note_reading(callee)
        results = self.attempt("call", callee.function.results, *atoms, detail=callee.function)
        if callee.result is None:
            raise self.stop()
        return Value(callee.result, *results)

    def _signature(self, scope: ty.Scope, arguments: list[Value]) -> Signature:
        """A function has an instance for each of its first signatures, and one for the rest.

        A long one also shares an instance between signatures that differ only in records' classes.
        """
        program, types = self.program, tuple(each.type.widened() for each in arguments)
        if scope.is_library or any(isinstance(t, ty.Closure) or t.is_linear for t in types):
            return types
        types = tuple(t.reboxed() if isinstance(t, ty.Known) else t for t in types)
        is_long = sum(len(block.statements) for block in read(scope.code).blocks) > _MOST_COPIED
        shape = tuple(None if is_long and _is_only_records(t) else t for t in types)
        own = program.own_signatures[scope]
        if shape not in own and len(own) >= _MOST_OWN_SIGNATURES:
            return self._shared(scope, types)
        own.add(shape)
        return self._shared((scope, shape), types) if None in shape else types

    def _shared(self, key: Hashable, types: Signature) -> Signature:
        """Widens a signature that several calls share, and has the others inferred again."""
        program = self.program
        before = program.shared_signatures.get(key, types)
        shared = tuple(ty.join(*pair).widened() for pair in zip(before, types, strict=True))
        if shared != program.shared_signatures.get(key):
            program.shared_signatures[key] = shared
            program.worklist |= program.readers[key]
        self._note_reading(key)
        return shared

    def _note_reading(self, key: Hashable) -> None:
        if self.instance is not None:
            self.program.readers[key][self.instance] = None

    def scope_of(self, code: CodeType, namespace: dict[str, object], options: Options) -> ty.Scope:
        key = id(code), id(namespace), options
        for owner, name in () if key in self.program.scopes else patched_by(code, namespace):
            self.assumptions.refute("not patched", owner, name)
        return self.program.scopes.setdefault(key, ty.Scope(code, namespace, options))

    def tag_of(self, member: ty.Type) -> ir.Literal:
        tags = self.program.tags
        return ir.Literal("i32", tags.setdefault(member.family, len(tags)))

    def hint(self, key: Hashable) -> ty.Type | None:
        self._note_reading(key)
        return self.program.hints.get(key)

    def add_hint(self, key: Hashable, item: ty.Type) -> None:
        hints = self.program.hints
        if item != ty.UNEXPECTED:
            wider = ty.join(hints[key], item.reboxed()) if key in hints else item.reboxed()
            if wider != hints.get(key):
                hints[key] = wider.widened()
                self.program.worklist |= self.program.readers[key]

    def is_assigned(self, source: Source, owner: object, name: str, is_data: bool) -> bool:
        if not self.assumptions.holds("lasts", id(owner), "" if source == "cell" else name):
            return True
        home = self.scope.namespace if self.instance else self.program.home
        return self.assumptions.stores.may_assign(home, source, owner, name, is_data)

    def unwatched(self, value: object, expected: ty.Type) -> Value:
        self.program.unwatched[id(value)] = ir.ObjectAddress("ptr", value), expected
        reference = self.emit("borrow", "ref", ir.ObjectAddress("ptr", value))
        if not expected.is_free_record:
            return self.expect(reference, expected)
        with self.within(ir.Block()):  # only for its hints: a record stays what the entry found it
            expected.unbox(self, reference, ir.Block())
        return Value(expected, reference)

    def _spare_typed_objects(self, parameter: ir.Atom, seen: type, mismatch: ir.Block) -> None:
        """A version for any object must not take the arguments that could have a faster one."""
        cls = self.load("ptr", parameter, "PyObject.ob_type", ir.FIXED)

        def test() -> None:
            verdict = self.invoke(partial(_has_own_type, {}), Value(ty.ANY, parameter))
            self.leave_unless(self.compare("eq", verdict, ir.address_of(False)), mismatch)

        # Only the address of the class is kept, so that it can be freed.
        self.when(self.compare("ne", cls, ir.ObjectAddress("ptr", seen)), test, likely=False)

    def entry_for(
        self, function: FunctionType, types: list[ty.Type], seen: Sequence[object], options: Options
    ) -> ir.Function:
        """Takes objects and gives one. It tests the arguments, and calls the instance for them."""
        parameters = [ir.Variable("ref") for _ in types]
        entry = ir.Function(function.__qualname__, ir.Block(parameters), ("ref",))
        self.block, self.options, mismatch = entry.entry, options, ir.Block()
        self.landing = ir.unwinding
        with self.within(mismatch):
            self.do("return", ir.address_of(_core.runtime["mismatch"]))
        self.assumptions.watch("code", function, "", function.__code__)
        scope = self.scope_of(function.__code__, function.__globals__, options)
        cells = [Value(ty.Known(cell)) for cell in function.__closure__ or ()]
        for each, sample, parameter in zip(types, seen, parameters, strict=True):
            if each == ty.ANY:
                self._spare_typed_objects(parameter, type(sample), mismatch)
        pairs = zip(types, parameters, strict=True)
        arguments = [each.unbox(self, parameter, mismatch) for each, parameter in pairs] + cells
        for given in arguments:
            ask(suits_version, [given], self, given, mismatch)
        self.program.instance_of(scope, self._signature(scope, arguments))
        self.program.settle()
        for address, expected in self.program.unwatched.values():
            expected.unbox(self, self.emit("borrow", "ref", address), mismatch)
        with suppress(Unreachable):
            result = self.call_compiled(scope, arguments)
            assert result is not None
            self.recheck_thread()  # since a signal handler or a finalizer may have run
            self.do("return", self.coerce(result, ty.ANY).atom)
        return entry


class Recording(Inference):
    """Also keeps findings, and gives each operation its line."""

    def run(self) -> None:
        assert self.instance is not None and self.program.findings is not None
        self.findings, self.variables = self.program.findings, dict[tuple[ir.Place, str], ty.Type]()
        if not self.instance.scope.is_library:
            self.findings.variables[self.instance.function] = self.variables
        super().run()

    def note_fallback(self, function: Value, arguments: Sequence[Value]) -> None:
        self.findings.fallbacks[self.block.operations[-1]] = describe(function, arguments)

    def note_variable(self, name: str, held: ty.Type) -> None:
        held = held.parts[0] if isinstance(held, ty.Captured) else held
        if held != ty.UNBOUND and not self.scope.is_library:
            key = ir.Place(self.scope.code, self.statement.line), name
            self.variables[key] = ty.join(self.variables.get(key, held), held)

    def _place(self) -> ir.Place | None:
        """The line of the program that is being inferred, unless this is all a library function."""
        frame: Frame | None = self.body.frames[self.source]
        line = self.statement.line
        while frame is not None and frame.scope.is_library:
            line, frame = frame.line, frame.caller
        return None if frame is None else ir.Place(frame.scope.code, line)

    def add(self, operation: ir.Operation) -> None:
        is_step = operation.results or operation.on_error
        if is_step or operation.opcode in ("store", "copy", "routine"):
            operation.place = self._place()
        super().add(operation)


def infer(
    function: FunctionType,
    arguments: tuple[object, ...],
    options: Options,
    assumptions: Assumptions,
    *,
    with_findings: bool = False,
) -> tuple[ir.Function, list[ty.Type], Findings]:
    """The IR for a call with arguments like these, their types, and what else was found."""
    types = list(map(ty.type_of, arguments))
    while True:
        assumptions.start_again()
        findings = Findings()
        program = Program(assumptions, function.__globals__, findings if with_findings else None)
        entry = Inference(program, None).entry_for(function, types, arguments, options)
        if assumptions.were_sound():
            return entry, types, findings
