"""What a fast form builds with: operations on typed values. By custom it is named `c`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from packed import _core
from packed._compiler import ir
from packed._compiler.infer.assumptions import Assumptions
from packed._compiler.infer.builder import Unreachable
from packed._compiler.infer.intervals import IntBuilder
from packed._compiler.infer.ty import lattice, scalars
from packed._compiler.infer.ty.lattice import ANY, NONE, UNEXPECTED, Type, Union, Value, join_all
from packed._compiler.infer.ty.scalars import FLOAT, I64, WIDE, Float, Int, IntSubclass, constant
from packed._compiler.options import Options
from packed._compiler.runtime import failures
from packed._compiler.runtime.watches import Source

# What a call can be given: a value, or a constant that stands for itself.
Given = Value | float | str | Callable[..., object] | _core.TypeInfo
Passed = Given | ir.Atom  # and what C, or the function that raises for a check, can be given
Arguments = Sequence[Value]
Keywords = Mapping[str, Value]
Arm = Callable[[], Value]
Step = Callable[[], object]
_CLASS = ir.Access(ir.Region.OBJECT, "class")


def _values(arguments: Sequence[Given]) -> list[Value]:
    return [each if isinstance(each, Value) else constant(each) for each in arguments]


def _as_atom(given: Passed) -> ir.Atom:
    return given if isinstance(given, ir.Atom) else ir.address_of(given)


class Context(IntBuilder, ABC):
    options: Options
    assumptions: Assumptions
    site: Hashable  # names the statement, and is the same each time that it is inferred
    # Whether the statement's result only goes on to be masked, or taken modulo something.
    is_reduced_later: bool = False
    given_up: ir.Atom | None = None
    entry: ir.Block
    parameters: Sequence[Value] = ()
    is_raising: bool = False  # in a block that ends by raising, nothing is worth compiling
    has_guessed_wrong: bool = False  # in code that only runs if a value is not of its likely type

    @abstractmethod
    def call(
        self, function: Value, arguments: Arguments, keywords: Mapping[str, Value] = {}
    ) -> Value:
        """Any call: a fast form if there is one, else a compiled function, else CPython."""

    @abstractmethod
    def through_python(
        self, function: Value, arguments: Arguments, keywords: Keywords, *, is_fast: bool = False
    ) -> Value:
        """A call that CPython makes. `is_fast` is for one whose work is best done there."""

    @abstractmethod
    def recheck_thread(self) -> None:
        """Follows Python code that may have changed the thread's state, which forms rely on."""

    @abstractmethod
    def tag_of(self, member: Type) -> ir.Literal:
        """The number that stands for the type's family in every union."""

    @abstractmethod
    def hint(self, key: Hashable) -> Type | None:
        """What has been put into the collection that `key` names. It is a guess, to be tested."""

    @abstractmethod
    def add_hint(self, key: Hashable, item: Type) -> None:
        """Widens a hint, and has whatever has read it inferred again."""

    @abstractmethod
    def unwatched(self, value: object, expected: Type) -> Value:
        """A mutable object under a weak watch, whose type is tested when a call starts."""

    @abstractmethod
    def is_assigned(self, source: Source, owner: object, name: str, is_data: bool) -> bool:
        """Whether some function of the program may assign the name, be it compiled or not."""

    @abstractmethod
    def is_left_to_python(self, function: object) -> bool:
        """Whether it is a library's Python function that is neither compiled nor has a form."""

    @property
    def is_rare(self) -> bool:
        return self.is_raising or self.has_guessed_wrong

    def apply(self, function: object, /, *arguments: Given, **keywords: Value) -> Value:
        return self.call(Value(lattice.Known(function)), _values(arguments), keywords)

    def compute(self, function: object, *numbers: Given) -> Value:
        """As `apply`, for arithmetic that must give a machine number even under `bigint=True`."""
        options, self.options = self.options, replace(self.options, bigint=False)
        try:
            return self.apply(function, *numbers)
        finally:
            self.options = options

    def invoke(
        self, function: object, *arguments: Given, keywords: Mapping[str, Value] = {}
    ) -> ir.Atom:
        """Calls a Python object, or a `Value`, through CPython."""
        callee = self.box(function) if isinstance(function, Value) else ir.address_of(function)
        passed = [self.passed(each) for each in (*_values(arguments), *keywords.values())]
        return self.attempt("invoke", ("ref",), callee, *passed, detail=tuple(keywords))[0]

    def passed(self, value: Passed) -> ir.Atom:
        """The value as `invoke` and `check` take it. They box a number only if they must."""
        if not isinstance(value, Value):
            return ir.word(value) if isinstance(value, int) else _as_atom(value)
        if isinstance(value.type, Union) and value.type.unshared == (NONE,):
            return value.atoms[1]  # null goes as None
        is_number = isinstance(value.type, scalars.Number)
        is_plain = is_number and value.atom.kind in ("i1", "i64", "i128", "f64")
        return value.atom if is_plain else self.box(value)

    def box(self, value: Value) -> ir.Atom:
        return value.type.box(self, value)

    def routine(self, routine: ir.Routine | str, *given: Passed) -> ir.Atom:
        """What is given for a "ref" goes as an object. Any other `Value` gives its atom."""
        routine = ir.Routine.named(routine) if isinstance(routine, str) else routine

        def lowered(kind: ir.Kind, each: Passed) -> ir.Atom | int:
            if isinstance(each, Value):
                return self.box(each) if kind == "ref" else each.atom
            return each if isinstance(each, int) and kind != "ref" else _as_atom(each)

        return super().routine(routine, *map(lowered, routine.parameters, given))

    def check(self, condition: ir.Atom, failure: object, *given: Passed, rescue: str = "") -> None:
        """Unless the condition holds, calls the Python function `failure`, which must raise."""
        if given and isinstance(last := given[-1], Value) and isinstance(last.type, IntSubclass):
            failure, given = partial(last.type.refuse, failure), (*given[:-1], self.as_int(last))
        operands = ir.address_of(failure), *map(self.passed, given)
        if not (isinstance(condition, ir.Literal) and condition.value):
            routine = ir.Routine.named(rescue) if rescue else None
            self.attempt("check", (), condition, *operands, detail=routine)

    def fail(self, failure: object, *given: Passed) -> Unreachable:
        """Calls a Python function that must raise. The caller raises what this returns."""
        self.check(ir.FALSE, failure, *given)
        return self.stop()

    def interpret(self, function: object, /, *arguments: Given, **keywords: Value) -> Value:
        """A call that has no fast form, which `explain` and `strict` report."""
        return self.through_python(constant(function), _values(arguments), keywords)

    def delegate(self, function: object, /, *arguments: Given, **keywords: Value) -> Value:
        """A call whose work is best done by CPython or the core, and so is not reported."""
        return self.through_python(constant(function), _values(arguments), keywords, is_fast=True)

    @contextmanager
    def early(self, value: Value) -> Iterator[None]:
        """If the value is a parameter, what is built within runs at the start, outside all loops.

        That must depend on nothing else that can change, and must neither branch nor fail.
        """
        if not any((p.type, p.atoms) == (value.type, value.atoms) for p in self.parameters):
            yield
            return
        with self.within(built := ir.Block()):
            yield
        self.entry.operations[:0] = built.operations

    @contextmanager
    def consuming(self, reference: ir.Atom) -> Iterator[None]:
        """If the result is to replace this object in a variable, a failure within unbinds that."""
        yield

    def give_up(self, reference: ir.Atom) -> ir.Atom:
        """Gives a count of an argument away. Unless it is read again, that is its own count."""
        self.given_up = reference
        return self.emit("give", "ptr", reference)

    def coerce(self, value: Value, wider: Type) -> Value:
        return value if value.type == wider else wider.convert(self, value)

    def limited(self, whole: Value, allowed: Int, failure: object, *given: Passed) -> Value:
        """As `clipped`, after a check that calls `failure` for a number outside the interval."""
        self.check(self.fits(whole, allowed), failure, *given)
        return self.clipped(whole, allowed)

    def as_float(self, real: Value, wanted: Float = FLOAT) -> Value:
        if isinstance(real.type, Float):
            return self.coerce(real, wanted)
        if isinstance(real.type, scalars.Single):
            return self.coerce(Value(scalars.F32_FIELD, real.atom), wanted)
        whole = self.as_int(real)
        if isinstance(known := whole.known, int):
            return self.coerce(constant(float(known)), wanted)
        if not whole.bounds.lies_within(WIDE):
            return self.coerce(self.invoke_as(FLOAT, float, whole), wanted)
        is_small = whole.bounds.lies_within(Int(-(2**31), 2**31 - 1))
        bits = self.resized(whole.atom, "i32" if is_small else "i64")
        number: ir.Atom = self.emit("sitofp", "f64", bits)
        if not whole.bounds.lies_within(I64):
            is_negative = self.compare("slt", whole.atom, 0)
            number = self.select(is_negative, number, self.emit("uitofp", "f64", bits))
        return self.coerce(Value(FLOAT, number), wanted)

    def has_class(self, reference: ir.Atom, *classes: type) -> ir.Atom:
        found = self.load("ptr", reference, "PyObject.ob_type", ir.FIXED)
        return self.any_of(*(self.compare("eq", found, ir.address_of(cls)) for cls in classes))

    def keeps_its_instances(self, cls: type) -> bool:
        """Whether nothing assigns to the `__class__` of one."""
        is_assigned = self.is_assigned("class attribute", cls, "__class__", False)
        return not is_assigned and self.assumptions.holds("classes stay")

    def confirm_class(self, value: Value) -> None:
        """Raises if code that the compiler has not read has assigned to the `__class__`."""
        members = value.parts if isinstance(value.type, Union) else [value]
        if not (changing := [each for each in members if each.type.may_change_class]):
            return
        address: ir.Atom = ir.ObjectAddress("ptr", None)
        cls: ir.Atom = ir.ObjectAddress("ptr", type(None))
        for each in changing:
            is_held = ir.TRUE if each is value else self.holds(value, each.type)
            address = self.select(is_held, self.offset(each.atom, 0), address)
            cls = self.select(is_held, ir.ObjectAddress("ptr", each.type.cls), cls)
        found = self.load("ptr", address, "PyObject.ob_type", _CLASS)
        self.check(self.compare("eq", found, cls), failures.changed_class, address, cls)
        self.do("keep", *(each.atom for each in changing))

    def class_attribute(self, cls: type, name: str, is_guess: bool = False) -> object:
        return self.assumptions.class_attribute(cls, name, is_guess)

    def guess(self, given: ir.Atom | Value, likely: Type | None) -> Value:
        """The object, unboxed if it is of the likely type."""
        reference = self.box(given) if isinstance(given, Value) else given
        if likely is None or likely == ANY:
            return Value(ANY, reference)
        unboxed = partial(likely.unbox, self, reference)
        either = self.or_else(unboxed, lambda: Value(UNEXPECTED, reference))
        return self.with_origin(either, reference)

    def with_origin(self, value: Value, reference: ir.Atom) -> Value:
        """What was unboxed, as a guess if that keeps the object, so that boxing makes no copy."""
        guess = lattice.join(value.type, UNEXPECTED)
        if not (isinstance(guess, Union) and guess.keeps_origin):
            return value
        tag, _, *rest = self.coerce(value, guess).atoms
        return Value(guess, tag, reference, *rest)

    def require(self, condition: ir.Atom, failure: object, *arguments: Given) -> None:
        """As `check`, but the arguments are only made into objects if the condition fails."""
        if not (isinstance(condition, ir.Literal) and condition.value):
            self.block, failing = self.branch(condition, True)
            with self.within(failing):
                raise self.fail(failure, *arguments)

    def expect(
        self, given: ir.Atom | Value, expected: Type, failure: object = failures.changed_type
    ) -> Value:
        """The object, unboxed. One of another type is given to `failure`, which must raise."""
        reference, otherwise = self.box(given) if isinstance(given, Value) else given, ir.Block()
        with self.within(otherwise):
            raise self.fail(failure, reference)
        return expected.unbox(self, reference, otherwise)

    def invoke_as(self, expected: Type, function: object, *arguments: Given) -> Value:
        """As `invoke`, for a result whose class is certain. An int may still be too large."""
        failure = failures.overflow if isinstance(expected, Int) else failures.changed_type
        return self.expect(self.invoke(function, *arguments), expected, failure)

    def ending(self, result: Value) -> tuple[ir.Block, Value]:
        """For `merge`: a result that has just been built, with the block that this has led to."""
        return self.block, result

    def merge(self, ends: Sequence[tuple[ir.Block, Value]]) -> Value:
        """Joins blocks that are still open, each with its result, and goes on from there."""
        if len(ends) == 1:
            self.block, result = ends[0]
            return result
        joined = join_all(value.type for _, value in ends)
        after = ir.Block([ir.Variable(kind) for kind in joined.kinds])
        for block, value in ends:
            with self.within(block):
                self.jump(after, *self.coerce(value, joined).atoms)
        self.block = after
        return Value(joined, *after.parameters)

    def or_else(self, build: Callable[[ir.Block], Value], instead: Arm) -> Value:
        """What `build` gives. If its code leaves for the block it is given, `instead` goes on."""
        ends, otherwise = [], ir.Block()
        for block, arm in (self.block, partial(build, otherwise)), (otherwise, instead):
            with self.within(block):
                ends.append(self.ending(arm()))
        return self.merge(ends)

    def merged_with(self, value: Value, *others: Value) -> Value:
        """The value as `merge` would give it. That may box it, so it comes before a removal."""
        return self.coerce(value, join_all(each.type for each in (value, *others)))

    def cases(self, *arms: tuple[ir.Atom | None, Arm], likely: bool | None = None) -> Value:
        """The result of the first arm whose condition holds. The last one's is not tested.

        `likely` is said of the last test that is made.
        """
        ends = []
        for index, (condition, build) in enumerate(arms):
            if isinstance(condition, ir.Literal) and not condition.value:
                continue
            is_last = not isinstance(condition, ir.Variable) or index == len(arms) - 1
            taken = self.block
            if condition is not None and not is_last:
                is_final_test = index == len(arms) - 2
                taken, self.block = self.branch(condition, likely if is_final_test else None)
            with self.within(taken):
                ends.append(self.ending(build()))
            if is_last:
                break
        if any(result.type != ANY for _, result in ends):  # which must not swallow the others
            ends = [(b, Value(UNEXPECTED, v.atom) if v.type == ANY else v) for b, v in ends]
        return self.merge(ends)

    def either(
        self, condition: ir.Atom, if_true: Arm, if_false: Arm, likely: bool | None = None
    ) -> Value:
        return self.cases((condition, if_true), (None, if_false), likely=likely)

    def usually(
        self, condition: ir.Atom, natively: Arm, expected: Type, function: object, *arguments: Given
    ) -> Value:
        """A fast form for the usual case. In any other, CPython makes the call."""
        slowly = partial(self.invoke_as, expected, function, *arguments)
        return self.either(condition, natively, slowly, likely=True)

    def when(
        self, condition: ir.Atom, if_true: Step, if_false: Step = tuple, likely: bool | None = None
    ) -> None:
        """As `either`, for steps that have no result."""

        def arm(build: Step) -> Value:
            build()
            return Value(NONE)

        self.either(condition, lambda: arm(if_true), lambda: arm(if_false), likely)

    def holds(self, union: Value, member: Type) -> ir.Atom:
        return self.compare("eq", union.atom, self.tag_of(member))

    def split(self, value: Value, build: Callable[[Value], Value]) -> Value:
        """Builds once for each member of a union, or just once for any other value."""
        if not isinstance(value.type, Union):
            return build(value)
        members = sorted(value.parts, key=lambda member: member.type == UNEXPECTED)
        was_guessed = value.type.is_guess

        def arm(member: Value) -> Value:
            with self.guessed_wrong(was_guessed and member.type == UNEXPECTED):
                return build(member)

        tested = [(self.holds(value, each.type), partial(arm, each)) for each in members[:-1]]
        return self.cases(*tested, (None, partial(arm, members[-1])), likely=was_guessed or None)

    @contextmanager
    def guessed_wrong(self, is_so: bool = True) -> Iterator[None]:
        before = self.has_guessed_wrong
        self.has_guessed_wrong = before or is_so
        try:
            yield
        finally:
            self.has_guessed_wrong = before

    def narrowed(self, union: Value, keeps: Callable[[Type], bool]) -> Value | None:
        """The union with only some of its members, for code that cannot meet the others."""
        if not isinstance(union.type, Union):
            return union if keeps(union.type) else None
        members = [member for member in union.parts if keeps(member.type)]
        if len(members) < 2:
            return members[0] if members else None
        return Union(tuple(member.type for member in members)).holding(self, union.atom, members)

    def shared(self, value: Value) -> Value:
        """The value in a form that can be in several places at once."""
        return self.coerce(value, lattice.join(value.type, ANY)) if value.type.is_linear else value

    def afresh(self, value: Value) -> Value:
        """An equal value that is another object, as each read of a record's field gives."""
        if isinstance(value.type, Union):
            return self.split(value, self.afresh)
        fresh = [self.emit("token", each.kind, each) for each in value.tokens]
        return Value(value.type, *value.atoms[: len(value.atoms) - len(fresh)], *fresh)

    def as_plain_float(self, value: Value) -> Value:
        """The float itself, unless it is a NaN whose object is NumPy's."""
        if value.type != scalars.F64_FIELD or self.assumptions.holds("no float64 is unboxed"):
            return value
        serial = self.emit("serial", "i64", value.atom, detail="checked")
        flag = self.binary("and", serial, ir.from_runtime("SERIAL_OF_OTHER_CLASS"))
        return self.either(self.nonzero(flag), lambda: self.afresh(value), lambda: value)

    def standing_for(self, reference: ir.Atom, value: Value) -> Value:
        """What was unboxed from the object, so that its tokens are that object's."""
        own = [self.emit("token", each.kind, each, reference) for each in value.tokens]
        return Value(value.type, *value.atoms[: len(value.atoms) - len(own)], *own)

    def is_one_nan(self, first: ir.Atom, second: ir.Atom) -> ir.Atom:
        """Whether two floats, or two tokens, are the same NaN."""
        if first is second and first is not ir.NEW_TOKEN:
            return self.compare("uno", first, first)
        ours, theirs = (self.emit("serial", "i64", it, detail="compared") for it in (first, second))
        return self.all_of(self.nonzero(ours), self.compare("eq", ours, theirs))

    def need_identity(self, value: Value) -> None:
        """Has records and views of its class made as objects from the start, so that `is` holds."""
        for each in value.type.members:
            is_view = isinstance(each, lattice.Derived) and each.reboxed() != each
            is_record = _core.class_info(each.cls) and not each.is_free_record
            if is_record or (is_view and not each.is_linear):
                self.assumptions.refute("anonymous", each.cls or type(each))

    def stop(self) -> Unreachable:
        """Ends a block that is never reached. The caller raises what this returns."""
        self.do("unreachable")
        return Unreachable()
