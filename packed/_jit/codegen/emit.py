"""Writing LLVM code: typed values, memory, faults, and calls to csrc/bridge/bridge.c."""

import contextlib
import enum
from collections.abc import Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types

from packed import _core
from packed._jit.codegen.modes import Mode
from packed._jit.numba_compat import callconv, handler_block

BRIDGE: Any = _core.bridge

BYTE = ir.IntType(8)
INT = ir.IntType(32)
WORD = ir.IntType(64)
POINTER = BYTE.as_pointer()
VOID = ir.VoidType()
NULL = POINTER(None)
TRUE = cgutils.true_bit
FALSE = cgutils.false_bit

_FAULTS: dict[str, tuple[type[Exception], str]] = {
    "no_memory": (MemoryError, "out of memory"),
    "readonly": (_core.AssignmentError, "the container is read-only"),
    "fixed": (
        _core.AssignmentError,
        "the container has a fixed length: copy() makes one that grows",
    ),
    "exported": (BufferError, "the container cannot move while a NumPy array or buffer views it"),
    "busy": (BufferError, "the container cannot be resized or reordered: another thread uses it"),
    "final": (_core.AssignmentError, "the copy would change a Final field"),
}


class Origin(enum.Flag):
    """Where the storage that a result points into may come from."""

    ARGUMENTS = enum.auto()
    FRESH = enum.auto()


class Effect(enum.Flag):
    """What running some code may do to the Python objects that compiled code has borrowed."""

    USES_REFERENCES = enum.auto()  # and so needs the GIL
    MAKES_GARBAGE = enum.auto()
    RUNS_PYTHON = enum.auto()  # or lets other threads run it, so that anything may be freed
    UNFINISHED = enum.auto()  # calls a function that is still being compiled


NO_EFFECT = Effect(0)
# The bridge's functions that run no Python code. A call of any other is taken to.
_EFFECTS = dict.fromkeys(
    "info unlock locate spares permit make_room grow swap reverse disturb scrub "  # noqa: SIM905
    "same_bits".split(),
    NO_EFFECT,
) | dict.fromkeys(("create", "drop", "insert", "remove", "overwrite"), Effect.MAKES_GARBAGE)


def declare_effect(effect: Effect, *names: str) -> None:
    """States all that these functions of the bridge do."""
    _EFFECTS.update(dict.fromkeys(names, effect))


def effects_in(function: Any) -> Effect:
    """Of an LLVM function that is alone in its module: what was noted, and what it calls."""
    found: Effect = getattr(function, "packed_effects", NO_EFFECT)
    for callee in function.module.functions:
        if callee.name.startswith("packed_"):
            found |= _EFFECTS.get(callee.name.removeprefix("packed_"), Effect.RUNS_PYTHON)
        elif callee.name.startswith(("Py", "_Py", "numba_unpickle", "numba_gil")):
            found |= Effect.RUNS_PYTHON
    return found


class Value(NamedTuple):
    type: Any
    ll: Any
    origin: Origin = Origin.ARGUMENTS


class Entry(enum.Enum):
    """The kind of function that Python has called."""

    NJIT = enum.auto()  # which keeps Numba's rules on signals, globals and `random`
    PACKED = enum.auto()
    PARALLEL = enum.auto()  # `packed.jit(parallel=True)`
    NOGIL = enum.auto()  # `packed.jit(nogil=True)`


class Unreached(Value):
    """The result of a call that always raises, as an abstract method does."""


class Options(NamedTuple):
    """What a function passes down to the methods and helpers that it calls."""

    mode: Mode = Mode()
    fastmath: frozenset[str] = frozenset()
    error_model: str = "python"
    boundscheck: bool = False
    entry: Entry = Entry.NJIT

    @property
    def checked(self) -> bool:
        return self.mode.checked

    @property
    def exact(self) -> bool:
        return self.mode.exact

    @property
    def exact_floats(self) -> bool:
        """Whether floats too give Python's answers, as they do unless an option relaxes them."""
        is_relaxed = self.fastmath or self.mode.float32 or self.error_model == "numpy"
        return self.mode.exact and not is_relaxed

    @property
    def is_packed(self) -> bool:
        return self.entry is not Entry.NJIT

    @property
    def keeps_gil(self) -> bool:
        """Throughout, so that objects can be made where temporaries would do."""
        return self.entry is Entry.PACKED

    def for_callee(self, function: object) -> "Options":
        """Those that a method or helper has from a `packed.jit` of its own, or else these."""
        return (options_of(function) or self)._replace(entry=self.entry)


def options_of(function: object) -> Options | None:
    """What a function was given by `packed.jit`; None for anything else."""
    is_compiled = hasattr(type(function), "typeof_pyval")
    options = getattr(function, "own_options", None) if is_compiled else None
    return options if isinstance(options, Options) else None


def word(number: Any) -> Any:
    return WORD(number) if isinstance(number, int) else number


def alias_tag(module: Any, name: str) -> Any:
    """Tells LLVM that storing "data" cannot change a "header", so loops read headers once."""
    tags = vars(module).setdefault("packed_alias_tags", {})
    if name in tags:
        return tags[name]
    root = module.add_metadata([ir.MetaDataString(module, "packed")])
    # "python" stands for all that Python code can change, which is no header of what is pinned.
    for each in dict.fromkeys([name] if name == "header" else ["python", name]):
        root = kind = module.add_metadata([ir.MetaDataString(module, each), root, WORD(0)])
    return tags.setdefault(name, module.add_metadata([kind, kind, WORD(0)]))


def _alias_of(member: str) -> str:
    return "object" if member.startswith(("object.", "pylist.", "float.", "int.")) else "header"


class Code:
    """A point in a function being written. A `dry` one is thrown away once it has given a type."""

    def __init__(
        self, context: Any, builder: Any, options: Options, loc: Any = None, dry: bool = False
    ) -> None:
        self.context = context
        self.builder = builder
        self.options = options
        self.loc = loc
        self.dry = dry
        self.kept: list[Any] = []

    @contextlib.contextmanager
    def keeping(self, pointer: Any) -> Iterator[None]:
        """Keeps a borrowed object alive through the calls that are written meanwhile."""
        self.kept.append(pointer)
        try:
            yield
        finally:
            self.kept.pop()

    def note(self, effect: Effect) -> None:
        function = self.builder.function
        function.packed_effects = getattr(function, "packed_effects", NO_EFFECT) | effect

    def none(self) -> Value:
        return Value(types.none, self.context.get_dummy_value())

    def zero(self, kind: Any) -> Value:
        return Value(kind, self.context.get_value_type(kind)(None))

    def constant(self, value: object) -> Value:
        kind = self.context.typing_context.resolve_value_type_prefer_literal(value)
        return Value(kind, self.context.get_constant_generic(self.builder, kind, value))

    def cast(self, value: Value, kind: Any) -> Any:
        return self.context.cast(self.builder, value.ll, value.type, kind)

    def part(self, value: Value, name: str) -> Value:
        model = self.context.data_model_manager[value.type]
        index = model.get_field_position(name)
        return Value(model.get_type(index), self.builder.extract_value(value.ll, index))

    def get(self, value: Value, name: str) -> Any:
        return self.part(value, name).ll

    def make(self, kind: Any, /, **members: Any) -> Value:
        return self.change(self.zero(kind), **members)

    def change(self, value: Value, /, **members: Any) -> Value:
        model = self.context.data_model_manager[value.type]
        struct = value.ll
        for name, member in members.items():
            member = member.ll if isinstance(member, Value) else word(member)
            struct = self.builder.insert_value(struct, member, model.get_field_position(name))
        return value._replace(ll=struct)

    def items(self, value: Value) -> list[Value]:
        """The members of a tuple."""
        members = enumerate(value.type)
        return [Value(kind, self.builder.extract_value(value.ll, at)) for at, kind in members]

    def add(self, first: Any, second: Any) -> Any:
        return self.builder.add(word(first), word(second), flags=["nsw"])

    def multiply(self, first: Any, second: Any) -> Any:
        return self.builder.mul(word(first), word(second), flags=["nsw"])

    def natural(self, number: Any) -> Any:
        """Tells LLVM that a count is not negative, so that it can drop index checks."""
        return self.builder.and_(number, WORD((1 << 62) - 1))

    def compare(self, first: Any, operator: str, second: Any) -> Any:
        second = first.type(second) if isinstance(second, int) else second
        return self.builder.icmp_signed(operator, first, second)

    def has_bits(self, flags: Any, bits: int) -> Any:
        return self.compare(self.builder.and_(flags, flags.type(bits)), "!=", 0)

    def at(self, pointer: Any, offset: Any) -> Any:
        return self.builder.gep(pointer, [word(offset)], inbounds=True)

    def scratch(self, size: int, zeroed: bool = False) -> Any:
        """Bytes on the stack, shared by every execution of this point in the code."""
        with self.builder.goto_entry_block():
            slot = self.builder.alloca(ir.ArrayType(BYTE, max(size, 1)))
            slot.align = 16
            pointer = self.builder.bitcast(slot, POINTER)
        if zeroed:
            cgutils.memset(self.builder, pointer, WORD(size), 0)
        return pointer

    def variable(self, initial: Any) -> Any:
        return cgutils.alloca_once_value(self.builder, initial)

    def load(self, pointer: Any, kind: Any) -> Any:
        return self._tag(self.builder.load(self._typed(pointer, kind), align=1), "data")

    def store(self, pointer: Any, value: Any) -> None:
        self._tag(self.builder.store(value, self._typed(pointer, value.type), align=1), "data")

    def copy(self, to: Any, source: Any, size: Any) -> None:
        copy = self.builder.module.declare_intrinsic("llvm.memcpy", [POINTER, POINTER, WORD])
        self._tag(self.builder.call(copy, [to, source, word(size), FALSE]), "data")

    def header(self, pointer: Any, member: str, kind: Any = WORD) -> Any:
        """Reads a member of one of the C structs, such as "store.length"."""
        load = self.builder.load(self._typed(self.at(pointer, BRIDGE[member]), kind))
        if member.endswith(".length"):
            load.set_metadata("range", self.builder.module.add_metadata([WORD(0), WORD(1 << 62)]))
        return self._tag(load, _alias_of(member))

    def set_header(self, pointer: Any, member: str, value: Any) -> None:
        target = self._typed(self.at(pointer, BRIDGE[member]), value.type)
        self._tag(self.builder.store(value, target), _alias_of(member))

    def _typed(self, pointer: Any, kind: Any) -> Any:
        return self.builder.bitcast(pointer, kind.as_pointer())

    def _tag(self, instruction: Any, name: str) -> Any:
        instruction.set_metadata("tbaa", alias_tag(self.builder.module, name))
        return instruction

    def call(self, name: str, result: Any, *arguments: Any, reads_only: bool = False) -> Any:
        """Calls the bridge by symbol, so that cached code holds no addresses."""
        values = [word(argument) for argument in arguments]
        kind = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"packed_{name}")
        function.attributes.add("nounwind")
        if reads_only:
            function.attributes.add("readonly")
        return self.builder.call(function, values)

    def info(self, key: str) -> Any:
        """The TypeInfo with this key, looked up at its first use. NULL if there is none."""
        module = self.builder.module
        name = f".packed.info.{key}"
        if name not in module.globals:
            cache = cgutils.add_global_variable(module, POINTER, name)
            cache.linkage = "internal"
            cache.initializer = NULL
        cache = self.builder.bitcast(module.globals[name], POINTER)
        text = self.context.insert_const_string(module, key)
        return self.call("info", POINTER, cache, text)

    @contextlib.contextmanager
    def unless(self, condition: Any) -> Iterator[None]:
        """A block for when a condition that nearly always holds does not."""
        with self.builder.if_then(self.builder.not_(condition), likely=False):
            yield

    def require(self, condition: Any, exception: type[Exception], message: str) -> None:
        with self.unless(condition):
            self.fail(exception, message)

    def refuse(self, exception: type[Exception], message: str) -> None:
        """Raises whenever this point is reached."""
        self.require(FALSE, exception, message)

    def fail(self, exception: type[Exception], message: str) -> None:
        """Ends the current block by raising."""
        self.propagate(callconv.RETCODE_USEREXC, self.exception(exception, message))

    def check(self, status: Any) -> None:
        """Raises for any status from the bridge but 0."""
        with self.unless(self.compare(status, "==", 0)):
            raised = self.exception(RuntimeError, "cached code needs a class that has changed")
            for name, fault in _FAULTS.items():
                matches = self.compare(status, "==", BRIDGE[f"status.{name}"])
                raised = self.builder.select(matches, self.exception(*fault), raised)
            self.propagate(callconv.RETCODE_USEREXC, raised)

    def raise_pending(self) -> None:
        """Ends the current block by passing on the exception that a C function has set."""
        self.propagate(callconv.RETCODE_EXC, callconv.excinfo_ptr_t(None))

    def propagate(self, status: Any, exception: Any) -> None:
        """Ends the current block by passing on a status and exception, in Numba's convention."""
        store = self.builder.store(exception, self.builder.function.args[1])
        # Numba's pruning of reference counts knows a raising block by this.
        store.set_metadata("numba_exception_output", self.builder.module.add_metadata([TRUE]))
        handler = handler_block(self.builder)
        if handler is not None:
            self.builder.branch(handler)
        else:
            self.builder.ret(status)

    def exception(self, exception: type[Exception], message: str) -> Any:
        if self.dry:
            return callconv.excinfo_ptr_t(None)
        convention = self.context.call_conv
        description = convention.build_excinfo_struct(exception, (message,), self.loc, None)
        return self.context.get_python_api(self.builder).serialize_object(description)
