"""`random.Random`, and the `random` module, whose functions are the methods of one instance.

A thread without the GIL draws from Numba's generator for that thread in place of the module's.
"""

import ctypes
import functools
import math
import random
from types import FunctionType
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import NativeValue, box, lower_getattr_generic, unbox

from packed._jit.codegen import slots
from packed._jit.codegen.emit import (
    BRIDGE,
    NO_EFFECT,
    NULL,
    POINTER,
    TRUE,
    WORD,
    Code,
    Entry,
    Options,
    Value,
    alias_tag,
    declare_effect,
)
from packed._jit.codegen.errors import Refusal
from packed._jit.codegen.modes import Mode
from packed._jit.numba_compat import AttributeTemplate, infer_getattr, lower_constant
from packed._jit.ops import draws
from packed._jit.ops.calls import call
from packed._jit.ops.exceptions import run_python
from packed._jit.types.base import StructType
from packed._jit.types.invocables import Emitter, Invocable, Known, call_checked, call_numba
from packed._jit.types.objects import Generator, StoredGenerator
from packed._jit.types.pointers import symbol
from packed._jit.types.wholes import is_whole, whole

_DOUBLE = ir.DoubleType()
_WORDS = 624
_MODULES_OWN: Any = random.seed.__self__  # type: ignore[attr-defined]


def _standard(name: str) -> FunctionType:
    """The standard library's own method, with `int` where it takes `operator.index` of a bool."""
    method = getattr(random.Random, name)
    return FunctionType(method.__code__, vars(random) | {"_index": int}, name, method.__defaults__)


_ON_NUMBERS = {
    name: getattr(draws, name, None) or _standard(name)
    for name in dir(random.Random)
    if name.endswith("variate") or name in ("uniform", "triangular", "gauss", "randrange")
}

declare_effect(NO_EFFECT, "twister", "random", "random_bits", "swap_gauss")


class GeneratorMethod(StructType, Invocable):
    generator: Generator
    attribute: str

    def describe(self) -> str:
        return f"random.{self.attribute}"

    def members(self) -> dict[str, Any]:
        return {"this": self.generator}

    def invoke(self, code: Code, this: Value, /, *args: Value, **named: Value) -> Value:
        name, generator = self.attribute, code.part(this, "this")
        if name in _EMITTERS:
            return call_checked(name, _EMITTERS[name], code, generator, *args, **named)
        if name == "randrange":
            for each in (*args, *named.values()):
                if isinstance(each.type, types.Float):
                    raise Refusal(f"random.{name}() takes integers, not {each.type}: use int()")
        return call(_exactly(code), _ON_NUMBERS[name], generator, *args, **named)


def _with(code: Code, options: Options) -> Code:
    return Code(code.context, code.builder, options, code.loc, code.dry)


def _exactly(code: Code) -> Code:
    return _with(code, Options(Mode(True, True), boundscheck=True, entry=code.options.entry))


@functools.cache
def _prepare() -> None:
    """Python does not promise how it keeps a generator's state, so that is checked."""
    probe = random.Random(1)
    probe.random()
    *words, index = probe.getstate()[1]
    found = (ctypes.c_uint32 * (1 + _WORDS)).from_address(id(probe) + object.__basicsize__)
    if random.Random.__basicsize__ < ctypes.sizeof(found) or list(found) != [index, *words]:
        raise Refusal("`random` cannot be compiled in this Python: use numpy.random")


def generator_type(value: object) -> Generator | None:
    if value is random:
        value = _MODULES_OWN
    if not isinstance(value, random.Random):
        return None
    if type(value) is not random.Random or any(map(callable, vars(value).values())):
        raise Refusal(f"a {type(value).__name__} has methods of its own: use a plain random.Random")
    _prepare()
    return Generator(value is _MODULES_OWN)


def stand_in(value: Any, options: Options, numba_has_it: bool) -> Known | None:
    """For a global that is a generator, or a method of one."""
    owner = getattr(value, "__self__", None) if callable(value) else None
    is_method = isinstance(owner, random.Random)
    if not options.is_packed or (kind := generator_type(owner if is_method else value)) is None:
        return None
    if options.entry is Entry.NOGIL and kind.is_modules and (numba_has_it or value is random):
        return None
    return Known(_method_type(kind, value.__name__), owner) if is_method else Known(kind, value)


def _method_type(kind: Generator, name: str) -> GeneratorMethod:
    if name not in _EMITTERS and name not in _ON_NUMBERS:
        raise Refusal(f"random.{name} cannot be compiled: do this in Python")
    return GeneratorMethod(kind, name)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Generator

    def generic_resolve(self, kind: Generator, name: str) -> Any:
        return None if name.startswith("__") else _method_type(kind, name)


@lower_getattr_generic(Generator)
def _bind(context: Any, builder: Any, kind: Generator, value: Any, name: str) -> Any:
    return Code(context, builder, Options()).make(GeneratorMethod(kind, name), this=value).ll


def _generator(code: Code, kind: Generator, instance: object) -> Value:
    if not kind.is_modules:
        if id(instance) not in slots.shared:
            raise Refusal("compiled code cannot reach this random.Random: pass it as an argument")
        return code.make(kind, object=slots.shared[id(instance)].read(code))
    return code.make(kind, object=symbol(code, "modules_generator"))


BRIDGE["modules_generator"] = _MODULES_OWN
binding.add_symbol("packed_modules_generator", id(_MODULES_OWN))
binding.add_symbol("packed_Random", id(random.Random))


@lower_constant(Generator)
@lower_constant(GeneratorMethod)
def _constant(context: Any, builder: Any, kind: Any, known: Any) -> Any:
    code, instance = Code(context, builder, Options()), known._constant_
    if isinstance(kind, Generator):
        return _generator(code, kind, instance).ll
    return code.make(kind, this=_generator(code, kind.generator, instance)).ll


@unbox(Generator)
def _unbox(kind: Generator, argument: Any, c: Any) -> Any:
    code = Code(c.context, c.builder, Options())
    found = _generator(code, kind, None) if kind.is_modules else code.make(kind, object=argument)
    return NativeValue(found.ll)


@box(Generator)
def _box(kind: Generator, native: Any, c: Any) -> Any:
    instance = Code(c.context, c.builder, Options()).get(Value(kind, native), "object")
    c.pyapi.incref(instance)
    return instance


def _own_twister(code: Code, generator: Value) -> Any:
    return code.at(code.get(generator, "object"), object.__basicsize__)


def _twister(code: Code, generator: Value) -> Any:
    if code.options.entry is Entry.NOGIL and not generator.type.is_modules:
        return _own_twister(code, generator)
    otherwise = NULL
    if generator.type.is_modules:
        kind, name = ir.FunctionType(POINTER, []), "numba_get_py_random_state"
        numbas = cgutils.get_or_insert_function(code.builder.module, kind, name)
        otherwise = code.builder.bitcast(numbas, POINTER)
    twister = code.call("twister", POINTER, code.get(generator, "object"), otherwise)
    # It is the same throughout a call, so a loop need ask only once.
    for attribute in ("readnone", "willreturn", "speculatable"):
        set.add(twister.callee.attributes, attribute)
    if not generator.type.is_modules:
        message = "threads cannot share a random.Random: in prange, use the module's functions"
        code.require(code.compare(twister, "!=", NULL), RuntimeError, message)
    return twister


def _draw(code: Code, name: str, kind: Any, generator: Value, *arguments: Any) -> Any:
    found = code.call(
        name, kind, code.get(generator, "object"), _twister(code, generator), *arguments
    )
    found.set_metadata("tbaa", alias_tag(code.builder.module, "random"))
    return found


def _whole(code: Code, number: Value, name: str) -> Any:
    if not isinstance(number.type, types.Integer | types.Boolean) and not is_whole(number.type):
        raise Refusal(f"random.{name}() takes an integer, not {number.type}")
    return whole(code, number).bits


def _random(code: Code, generator: Value) -> Value:
    return Value(types.float64, _draw(code, "random", _DOUBLE, generator))


def _getrandbits(code: Code, generator: Value, k: Value, /) -> Value:
    count = _whole(code, k, "getrandbits")
    code.require(code.compare(count, ">=", 0), ValueError, "number of bits must be non-negative")
    code.require(code.compare(count, "<=", 64), OverflowError, "compiled code has only 64 bits")
    kind = types.int64 if getattr(k.type, "literal_value", 64) < 64 else types.uint64
    return Value(kind, _draw(code, "random_bits", WORD, generator, count))


def _draw_below(code: Code, generator: Value, bound: Any) -> Any:
    """Draws as many bits as the unsigned bound has, until they make a number that is less."""
    builder = code.builder
    code.require(code.compare(bound, "!=", 0), OverflowError, "the range is too wide for 64 bits")
    count = builder.sub(WORD(64), builder.ctlz(bound, TRUE))
    again, done = builder.append_basic_block("draw"), builder.append_basic_block("drawn")
    builder.branch(again)
    builder.position_at_end(again)
    number = _draw(code, "random_bits", WORD, generator, count)
    builder.cbranch(builder.icmp_unsigned("<", number, bound), done, again)
    builder.position_at_end(done)
    return number


def _below(code: Code, generator: Value, limit: Value) -> Value:
    """The limit is positive."""
    is_large = whole(code, limit).is_large
    number = _draw_below(code, generator, whole(code, limit).bits)
    return Value(types.uint64 if is_large else types.int64, number)


def _randint(code: Code, generator: Value, a: Value, b: Value) -> Value:
    """Of signed integers, whose distance fits in 64 bits where their difference may not."""
    low, high = (_whole(code, each, "randint") for each in (a, b))
    if whole(code, a).is_large or whole(code, b).is_large:
        return call(_exactly(code), draws.randint, generator, a, b)
    code.require(code.compare(low, "<=", high), ValueError, "empty range for randint()")
    count = code.builder.add(code.builder.sub(high, low), WORD(1))
    return Value(types.int64, code.builder.add(low, _draw_below(code, generator, count)))


def _swap_gauss(code: Code, generator: Value, number: Value) -> Value:
    earlier = _draw(code, "swap_gauss", _DOUBLE, generator, code.cast(number, types.float64))
    with code.builder.if_then(code.builder.fcmp_ordered("==", earlier, _DOUBLE(math.inf))):
        code.raise_pending()
    return Value(types.float64, earlier)


def _seed(code: Code, generator: Value, a: Value | None = None) -> Value:
    a = a or code.none()
    is_pythons = code.compare(_twister(code, generator), "==", _own_twister(code, generator))
    with code.builder.if_else(is_pythons) as (pythons, numbas):
        with pythons:
            run_python(code, random.Random.seed, [generator, a])
        with numbas:
            if isinstance(a.type, types.Integer):
                call_numba(code, random.seed, a)
                _swap_gauss(code, generator, code.constant(math.nan))
            else:
                code.refuse(TypeError, "without the GIL, random.seed() takes only an integer")
    return code.none()


def _on_sequence(function: Any) -> Emitter:
    def emit(code: Code, *args: Value, **named: Value) -> Value:
        return call(
            _with(code, code.options._replace(fastmath=frozenset())), function, *args, **named
        )

    return emit


def _choices(
    code: Code,
    generator: Value,
    population: Value,
    weights: Value | None = None,
    *,
    cum_weights: Value | None = None,
    k: Value | None = None,
) -> Value:
    count = [k] if k else []
    weights, totals = (w if w and w.type != types.none else None for w in (weights, cum_weights))
    if weights and totals:
        raise Refusal("random.choices() cannot take both weights and cumulative weights")
    if weights:
        return _on_sequence(draws.choices_by_weight)(code, generator, population, weights, *count)
    if totals:
        return _on_sequence(draws.choices_by_total)(code, generator, population, totals, *count)
    return _on_sequence(draws.choices)(code, generator, population, *count)


def _sample(code: Code, generator: Value, population: Value, k: Value) -> Value:
    if isinstance(population.type, types.Array):
        raise Refusal("random.sample() does not take a NumPy array: sample range(len(array))")
    return _on_sequence(draws.sample)(code, generator, population, k)


_EMITTERS: dict[str, Emitter] = {
    "random": _random,
    "getrandbits": _getrandbits,
    "randint": _randint,
    "seed": _seed,
    "choice": _on_sequence(draws.choice),
    "shuffle": _on_sequence(draws.shuffle),
    "choices": _choices,
    "sample": _sample,
    "below": _below,
    "swap_gauss": _swap_gauss,
}


def _call_stored(name: str, code: Code, this: Value, /, *args: Value, **named: Value) -> Value:
    _prepare()
    generator = code.make(Generator(False), object=code.get(this, "object"))
    method = GeneratorMethod(generator.type, name)
    return method.invoke(code, code.make(method, this=generator), *args, **named)


StoredGenerator.methods.update(
    {name: functools.partial(_call_stored, name) for name in (*_EMITTERS, *_ON_NUMBERS)}
)
