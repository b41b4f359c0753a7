"""What the Numba types of this package share, and the type of a value that is one of several."""

import functools
import hashlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from numba.core import types

from packed._core import TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import INT, Code, Options, Origin, Unreached, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.numba_compat import (
    Conversion,
    TypingProxy,
    cpu_target,
    datamodel,
    lower_cast,
    models,
)
from packed._jit.types import invocables
from packed._jit.types.invocables import outcome, switching
from packed._jit.types.members import Member, as_member, is_member
from packed._jit.types.weak_floats import WEAK, WeakFloat, widest

ADDRESS = types.voidptr
NUMBER = types.int64


def _mangled(parameter: Any) -> Any:
    if isinstance(parameter, tuple):
        return tuple(map(_mangled, parameter))
    return getattr(parameter, "mangling_args", parameter)


class StructType(types.Type):
    """A type that is lowered to a struct of its `members`, and counts no references.

    As in a dataclass, a subclass annotates the parameters that tell its instances apart.
    """

    _parameters: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *values: Any) -> None:
        self.__dict__.update(zip(self._parameters, values, strict=True), _values=values)
        super().__init__(self.describe())

    def __init_subclass__(cls) -> None:
        cls._parameters += tuple(inspect.get_annotations(cls))
        datamodel.register_default(cls)(Model)

    @property
    def key(self) -> tuple[Any, ...]:
        values: tuple[Any, ...] = self.__dict__["_values"]
        return values

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        # Symbols from caches meet in one process, so equal names must mean equal types.
        text = repr(_mangled(self.key))
        return f"{type(self).__name__}_{hashlib.sha256(text.encode()).hexdigest()[:12]}", ()

    def describe(self) -> str:
        return type(self).__name__

    def members(self) -> dict[str, Any]:
        return {}

    def received(self, code: Code, value: Value) -> Value:
        """The value as a function sees it when it arrives as an argument."""
        return value


class Model(models.StructModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, list(kind.members().items()))

    def from_argument(self, builder: Any, value: Any) -> Any:
        code = Code(cpu_target.target_context, builder, Options())
        struct = super().from_argument(builder, value)
        return self.fe_type.received(code, Value(self.fe_type, struct)).ll


class Keyed(StructType):
    """A type that stands for a layout. It holds the key, so that Numba can pickle it."""

    info_key: str

    @property
    def info(self) -> TypeInfo:
        return fingerprints.info_for(self.info_key)

    def describe(self) -> str:
        return fingerprints.label(self.info_key)


class Visible(StructType):
    """A type that a variable in the user's code can have."""

    def unify(self, context: Any, other: Any) -> Any:
        if isinstance(other, Visible) or is_number(other):
            return either([self, other])
        return None

    def covers(self, kind: Any) -> bool:
        """Whether a value of another type is one of this type as it stands."""
        return False


class Several(Visible):
    """Like an `Either`, but it tells its cases apart in a way of its own."""

    @property
    def cases(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def opened(self, code: Code, value: Value, by: Any) -> Value:
        """The value as an `Either`, with one case for all that `by` gives one answer for."""
        raise NotImplementedError


class Iterated(Visible, types.IterableType):
    """A type that `for` steps through by index."""

    @property
    def disturbed(self) -> str:
        """What to say when the epoch changes during a loop."""
        return f"records of {self} were removed or reordered during iteration: loop by index"

    @property
    def iterator_type(self) -> Any:
        return Cursor(self)

    def measure(self, code: Code, this: Value) -> tuple[Any, Any]:
        """The length, and an epoch that changes when elements are removed or reordered."""
        raise NotImplementedError

    def skip_gaps(self, code: Code, this: Value, index: Any) -> Any:
        """The first index from this one on that has an element, or is past the end."""
        return index

    def read_item(self, code: Code, this: Value, index: Any, epoch: Any) -> Value:
        """An element as the user sees it; `index` is in range."""
        raise NotImplementedError


class Cursor(StructType, types.IteratorType):
    """An iterator over `source`. `next` points at an index on the stack."""

    source: Any

    def members(self) -> dict[str, Any]:
        return {"source": self.source, "next": ADDRESS, "epoch": NUMBER}

    def unify(self, context: Any, other: Any) -> Any:
        return Cursor(either((self.source, other.source))) if isinstance(other, Cursor) else None

    @property
    def yield_type(self) -> Any:
        return outcome(item_at, (), (self.source, NUMBER, NUMBER)).type


def iterated(value: Value) -> Iterated:
    if not isinstance(value.type, Iterated):
        raise Missing(TypeError, f"{value.type} is not iterable")
    return value.type


def item_at(code: Code, source: Value, index: Value, epoch: Value) -> Value:
    return each_case(
        code, source, lambda case: iterated(case).read_item(code, case, index.ll, epoch.ll)
    )


class Either(Iterated):
    """One of `cases`, chosen by `selector`. One that may be None is Optional(Either)."""

    cases: tuple[Any, ...]

    def describe(self) -> str:
        return " | ".join(dict.fromkeys(map(str, self.cases)))

    def name_of(self, case: Any) -> str:
        return f"case{self.cases.index(case)}"

    def members(self) -> dict[str, Any]:
        cases = {f"case{number}": kind for number, kind in enumerate(self.cases)}
        return {"selector": NUMBER, **cases}

    def can_convert_to(self, context: Any, other: Any) -> Any:
        if isinstance(other, Either):
            return Conversion.safe if set(self.cases) <= set(other.cases) else None
        if isinstance(other, types.Number):
            conversions = [context.can_convert(kind, other) for kind in self.cases]
            return None if None in conversions else max(Conversion.safe, *conversions)
        return None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if types.unliteral(other) in self.cases else None


class Blend(Either):
    """A variable that has numbers of different kinds on different paths, such as `0` and `0.5`.

    Its float, if it can hold one, always has the nearest value, so using that needs no branch.
    """

    @property
    def real(self) -> Any:
        """The type of its float, or None."""
        return next((case for case in self.cases if isinstance(case, types.Float)), None)

    def unify(self, context: Any, other: Any) -> Any:
        return unite((self, other)) if is_number(other) else super().unify(context, other)


class Wide(StructType):
    """An integer that may be negative and may be 2**63 or more, as when a u64 meets an i64."""

    def describe(self) -> str:
        return "int"

    def members(self) -> dict[str, Any]:
        return {"bits": NUMBER, "negative": types.boolean}

    def unify(self, context: Any, other: Any) -> Any:
        return unite((self, other)) if is_number(other) else None

    def can_convert_to(self, context: Any, other: Any) -> Any:
        if other in (types.int64, types.uint64):
            return Conversion.safe
        return Conversion.unsafe if isinstance(other, types.Number) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Integer) else None


WIDE = Wide()


def is_number(kind: Any) -> bool:
    known = types.Integer | types.Float | types.Boolean | Wide | Blend
    return isinstance(kind, known) or is_member(kind)


def _in_order(kinds: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(kinds, key=lambda kind: (str(kind), str(kind.mangling_args))))


def unite(kinds: Iterable[Any]) -> Any:
    """The type that holds numbers of all these types, and changes none of them."""
    given = {case for kind in kinds for case in getattr(kind, "cases", (kind,))}
    if types.uint64 in map(types.unliteral, given):  # `total = 0` leaves a sum of u64 unsigned
        natural = {k for k in given if isinstance(k, types.IntegerLiteral) and k.literal_value >= 0}
        given = given - natural | {types.uint64}
    cases = {as_member(kind) if is_member(kind) else types.unliteral(kind) for kind in given}
    wholes = {kind for kind in cases if isinstance(kind, types.Integer | Wide)}
    reals = {kind for kind in cases if isinstance(kind, types.Float)}
    if len(cases) == 1:
        return cases.pop()
    is_signed = any(getattr(kind, "signed", True) for kind in wholes)
    if WIDE in wholes or types.uint64 in wholes:
        whole = WIDE if is_signed else types.uint64
    elif cases == wholes:
        return cpu_target.typing_context.unify_types(*wholes)
    else:
        whole = types.int64
    cases = cases - wholes - reals | {whole for _ in wholes} | {widest(reals) for _ in reals}
    return cases.pop() if len(cases) == 1 else Blend(_in_order(cases))


class Merging(TypingProxy):
    """Unifies as Numba does, except that it would make a float of an int that meets one."""

    def unify_pairs(self, first: Any, second: Any) -> Any:
        if first != second and is_number(first) and is_number(second):
            return unite((first, second))
        if any(isinstance(kind, types.Complex) for kind in (first, second)):
            first, second = (types.float64 if kind == WEAK else kind for kind in (first, second))
        return super().unify_pairs(first, second)


def alternatives(kind: Any) -> tuple[Any, ...]:
    if isinstance(kind, types.Optional):
        return (types.none, *alternatives(kind.type))
    if isinstance(kind := types.unliteral(kind), Either | Several):
        return tuple(each for case in kind.cases for each in alternatives(case))
    return (kind,)


def either(kinds: Iterable[Any]) -> Any:
    members = {member for kind in kinds for member in alternatives(kind)}
    for join in {kind.joined for kind in members if hasattr(kind, "joined")}:
        members = join(members)  # types whose values are all one pointer
    present = _in_order(members - {types.none})
    if not present:
        return types.none
    kind = present[0] if len(present) == 1 else Either(present)
    return types.Optional(kind) if types.none in members else kind


def is_ours(kind: Any) -> bool:
    return isinstance(kind.type if isinstance(kind, types.Optional) else kind, Visible)


def parts_of(kind: Any) -> list[Any]:
    """The types of the members of a struct or tuple."""
    if isinstance(kind, types.BaseTuple):
        return list(kind)
    if not isinstance(kind, StructType | types.Optional | types.Pair | types.IteratorType):
        return []
    model = datamodel.default_manager[kind]
    count = model.field_count if isinstance(model, models.StructModel) else 0
    return [model.get_type(index) for index in range(count)]


def held_types(kind: Any) -> list[Any]:
    """The types that one of Numba's collections keeps on the heap."""
    if isinstance(kind, types.List | types.ListType | types.Set | types.SetType):
        return [kind.dtype]
    if isinstance(kind, types.DictType):
        return [kind.key_type, kind.value_type]
    if isinstance(kind, types.ClassInstanceType):
        return list(kind.struct.values())
    return list(kind.field_dict.values()) if isinstance(kind, types.StructRef) else []


def mentions_ours(kind: Any) -> bool:
    return isinstance(kind, StructType | Member | WeakFloat) or any(
        map(mentions_ours, parts_of(kind) + held_types(kind))
    )


def each_case(code: Code, value: Value, handle: Callable[[Value], Value], by: Any = id) -> Value:
    """Switches on what `value` holds, and merges what `handle` gives for each.

    Of a record by reference, the classes whose TypeInfos `by` gives one answer for are one case.
    """
    builder = code.builder
    if isinstance(value.type, Several):
        value = value.type.opened(code, value, by)
    if isinstance(value.type, types.Optional):
        selector = builder.zext(code.get(value, "valid"), INT)
        cases = [code.none(), code.part(value, "data")]
    elif isinstance(value.type, Either):
        selector = code.get(value, "selector")
        cases = [code.part(value, f"case{number}") for number in range(len(value.type.cases))]
    else:
        return handle(value)

    blocks = [builder.append_basic_block("case") for _ in cases]
    switch = builder.switch(selector, blocks[-1])
    for number, block in enumerate(blocks[:-1]):
        switch.add_case(number, block)
    outcomes, lacks = [], []
    for case, block in zip(cases, blocks, strict=True):
        builder.position_at_end(block)
        block_count = len(builder.function.blocks)
        switching.append(code)
        try:
            outcomes.append((each_case(code, case, handle, by), builder.block))
        except Missing as lack:
            lacks.append(lack)
            del builder.function.blocks[block_count:]
            block.instructions.clear()
            block.terminator = None
            builder.position_at_end(block)
            code.fail(lack.exception, lack.reason)
        finally:
            switching.pop()
    if not outcomes:
        raise lacks[-1]
    return _merge(
        code, outcomes, type(value.type) is Either and any(map(is_number, value.type.cases))
    )


def each_pair(
    code: Code, left: Value, right: Value, handle: Callable[[Value, Value], Value], by: Any = id
) -> Value:
    return each_case(
        code, left, lambda one: each_case(code, right, lambda two: handle(one, two), by), by
    )


def _texts_in(kind: Any) -> set[Any]:
    found = {kind} if getattr(kind, "is_decodable", False) else set()
    return found.union(*map(_texts_in, parts_of(kind)))


def _passed_as(code: Code, result: Value, kind: Any) -> Any:
    """Text that becomes a string is held only by the frame, and a result needs its own count."""
    if _texts_in(result.type) <= _texts_in(kind):
        return code.cast(result, kind)
    result = invocables.as_owned(code, result)
    converted = code.cast(result, kind)
    code.context.nrt.incref(code.builder, kind, converted)
    code.context.nrt.decref(code.builder, result.type, result.ll)
    return converted


def _merge(code: Code, outcomes: list[tuple[Value, Any]], of_numbers: bool) -> Value:
    builder = code.builder
    if reached := [each for each in outcomes if not isinstance(each[0], Unreached)]:
        for block in (block for result, block in outcomes if isinstance(result, Unreached)):
            builder.position_at_end(block)
            builder.unreachable()
        outcomes = reached
    kinds = list(dict.fromkeys(result.type for result, _ in outcomes))
    kind = Merging(code.context.typing_context).unify_types(*kinds)
    if kind is None:
        names = " and ".join(map(str, kinds))
        raise Refusal(f"the members of a variant give {names} here: make them give one type")
    if of_numbers and isinstance(kind, Blend):  # a variant stays one, even in Numba's lists
        kind = Either(kind.cases)
    end = builder.append_basic_block("merge")
    incoming = []
    for result, block in outcomes:
        builder.position_at_end(block)
        incoming.append((_passed_as(code, result, kind), builder.block))
        builder.branch(end)
    builder.position_at_end(end)
    merged = builder.phi(code.context.get_value_type(kind))
    for value, block in incoming:
        merged.add_incoming(value, block)
    return Value(kind, merged, functools.reduce(Origin.__or__, (v.origin for v, _ in outcomes)))


def _case_for(kind: Any, target: Either) -> Any:
    """Inference may have widened a number before it met the others."""
    wider = [as_member(kind), kind.dtype] if is_member(kind) else []
    if is_number(kind) and not isinstance(kind, types.Float):
        wider += [WIDE, types.int64, types.uint64]
    for case in (kind, *wider, *[types.float64, types.float32, WEAK] * is_number(kind)):
        if case in target.cases:
            return case
    for case in target.cases:
        if isinstance(case, Visible) and case.covers(kind):
            return case
    raise Missing(TypeError, f"expected {target}, not {kind}")


@lower_cast(types.Any, Either)
@lower_cast(Either, types.Any)
@lower_cast(Either, Either)
@lower_cast(Either, types.Boolean)
@lower_cast(Either, types.Optional)
@lower_cast(types.Optional, Either)
def _cast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    code = Code(context, builder, Options())
    if isinstance(target, types.Optional):
        inner = context.cast(builder, value, source, target.type)
        return context.make_optional_value(builder, target.type, inner)

    def convert(case: Value) -> Value:
        if not isinstance(target, Either):
            return Value(target, code.cast(case, target))
        kind = _case_for(types.unliteral(case.type), target)
        real = target.real if isinstance(target, Blend) else None
        if is_member(case.type):
            case = Value(as_member(case.type), case.ll)
        filled = {
            target.name_of(each): code.cast(case, each) for each in filter(None, (kind, real))
        }
        return code.make(target, selector=target.cases.index(kind), **filled)

    real = source.real if isinstance(source, Blend) else None
    if real is not None and isinstance(target, types.Float):
        return code.cast(code.part(Value(source, value), source.name_of(real)), target)
    return each_case(code, Value(source, value), convert).ll
