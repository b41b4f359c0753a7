"""What the Numba types of this package share, and the type of a value that is one of several."""

import functools
import hashlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from numba.core import types

from packed._core import TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import INT, Code, Options, Origin, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.numba_compat import Conversion, cpu_target, datamodel, lower_cast, models
from packed._jit.types.invocables import outcome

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
        self.__dict__.update(zip(self._parameters, values, strict=True))
        super().__init__(self.describe())

    def __init_subclass__(cls) -> None:
        cls._parameters += tuple(inspect.get_annotations(cls))
        datamodel.register_default(cls)(Model)

    @property
    def key(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self._parameters)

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
        if isinstance(other, Visible | types.Number | types.Boolean):
            return either([self, other])
        return None


class Iterated(Visible, types.IterableType):
    """A type that `for` steps through by index."""

    @property
    def iterator_type(self) -> Any:
        return Cursor(self)

    def measure(self, code: Code, this: Value) -> tuple[Any, Any]:
        """The length, and an epoch that changes when elements are removed or reordered."""
        raise NotImplementedError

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


def alternatives(kind: Any) -> tuple[Any, ...]:
    if isinstance(kind, types.Optional):
        return (types.none, *alternatives(kind.type))
    return kind.cases if isinstance(kind, Either) else (types.unliteral(kind),)


def either(kinds: Iterable[Any]) -> Any:
    members = {member for kind in kinds for member in alternatives(kind)}
    present = sorted(members - {types.none}, key=lambda kind: (str(kind), str(kind.mangling_args)))
    if not present:
        return types.none
    kind = present[0] if len(present) == 1 else Either(tuple(present))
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
    return isinstance(kind, StructType) or any(
        map(mentions_ours, parts_of(kind) + held_types(kind))
    )


def each_case(code: Code, value: Value, handle: Callable[[Value], Value]) -> Value:
    """Switches on what `value` holds, and merges what `handle` gives for each."""
    builder = code.builder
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
        try:
            outcomes.append((each_case(code, case, handle), builder.block))
        except Missing as lack:
            lacks.append(lack)
            del builder.function.blocks[block_count:]
            block.instructions.clear()
            block.terminator = None
            builder.position_at_end(block)
            code.fail(lack.exception, lack.reason)
    if not outcomes:
        raise lacks[-1]
    return _merge(code, outcomes, any(isinstance(case.type, types.Number) for case in cases))


def each_pair(
    code: Code, left: Value, right: Value, handle: Callable[[Value, Value], Value]
) -> Value:
    return each_case(code, left, lambda one: each_case(code, right, lambda two: handle(one, two)))


def _merge(code: Code, outcomes: list[tuple[Value, Any]], of_numbers: bool) -> Value:
    builder = code.builder
    kinds = list(dict.fromkeys(result.type for result, _ in outcomes))
    kind = code.context.typing_context.unify_types(*kinds)
    if kind is None:
        names = " and ".join(map(str, kinds))
        raise Refusal(f"the members of a variant give {names} here: make them give one type")
    # Numba makes a float of a u64 and a signed integer, and would change an `int | float`'s tag.
    exact = either(kinds)
    members = set(alternatives(exact))
    if {types.uint64, types.int64} <= members or (of_numbers and types.float64 in members):
        kind = exact
    end = builder.append_basic_block("merge")
    incoming = []
    for result, block in outcomes:
        builder.position_at_end(block)
        incoming.append((code.cast(result, kind), builder.block))
        builder.branch(end)
    builder.position_at_end(end)
    merged = builder.phi(code.context.get_value_type(kind))
    for value, block in incoming:
        merged.add_incoming(value, block)
    return Value(kind, merged, functools.reduce(Origin.__or__, (v.origin for v, _ in outcomes)))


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
        kind = types.unliteral(case.type)
        if kind not in target.cases:  # inference widened a number before it met the others
            numbers = [each for each in target.cases if isinstance(each, types.Number)]
            if kind == types.none or not numbers:
                raise Missing(TypeError, f"expected {target}, not {kind}")
            kind = min(numbers, key=lambda each: context.typing_context.can_convert(kind, each))
        number = target.cases.index(kind)
        return code.make(target, selector=number, **{f"case{number}": code.cast(case, kind)})

    return each_case(code, Value(source, value), convert).ll
