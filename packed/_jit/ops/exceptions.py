"""Exceptions as values: making, raising, catching and matching them.

One whose arguments are constants is only a description, and needs neither memory nor the GIL. Any
other is a Python object.
"""

from types import FunctionType
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import box, intrinsic, overload_method, register_model

from packed._jit.codegen.emit import (
    FALSE,
    INT,
    NULL,
    POINTER,
    TRUE,
    VOID,
    WORD,
    Code,
    Effect,
    Options,
    Value,
)
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.codegen.exception_objects import DELIVERY, by_name, with_cause
from packed._jit.numba_compat import callconv, models
from packed._jit.types.base import each_case
from packed._jit.types.lifetimes import anchors

_DESCRIPTION = callconv.excinfo_ptr_t


class ExceptionValue(types.Type):
    """Has a constant `description`, or else a `keeper` that holds a reference to the object."""


EXCEPTION = ExceptionValue("exception")


@register_model(ExceptionValue)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        members = [("description", types.voidptr), ("keeper", types.MemInfoPointer(types.voidptr))]
        super().__init__(manager, kind, members)


def _python(code: Code) -> Any:
    return code.context.get_python_api(code.builder)


def _pickled(code: Code, value: object) -> Any:
    return code.builder.bitcast(_python(code).serialize_object(value), POINTER)


def _declared(code: Code, name: str, result: Any, *parameters: Any) -> Any:
    kind = ir.FunctionType(result, parameters)
    return cgutils.get_or_insert_function(code.builder.module, kind, f"packed_{name}")


def _raise_unless(code: Code, succeeded: Any) -> None:
    with code.unless(succeeded):
        code.raise_pending()


def _kept(code: Code, instance: Any) -> Value:
    """Takes over a reference to an exception object."""
    drop, nrt = _declared(code, "drop_exception", VOID, POINTER, WORD, POINTER), code.context.nrt
    keeper = nrt.meminfo_alloc_dtor_unchecked(code.builder, WORD(8), drop)
    with code.unless(code.compare(keeper, "!=", NULL)):
        code.builder.call(drop, [_spilled(code, [instance]), WORD(0), NULL])
        code.fail(MemoryError, "out of memory")
    code.store(nrt.meminfo_data(code.builder, keeper), instance)
    return code.make(EXCEPTION, keeper=keeper)


def _spilled(code: Code, pointers: list[Any]) -> Any:
    array = code.scratch(8 * len(pointers))
    for number, pointer in enumerate(pointers):
        code.store(code.at(array, 8 * number), pointer)
    return array


def _object_in(code: Code, exception: Value) -> Any:
    """Borrowed; NULL if the exception is only a description."""
    keeper, instance = code.get(exception, "keeper"), code.variable(NULL)
    with code.builder.if_then(code.compare(keeper, "!=", NULL)):
        data = code.context.nrt.meminfo_data(code.builder, keeper)
        code.builder.store(code.load(data, POINTER), instance)
    return code.builder.load(instance)


@box(ExceptionValue)
def _box(kind: Any, native: Any, c: Any) -> Any:
    code, exception = Code(c.context, c.builder, Options()), Value(kind, native)
    result = code.variable(_object_in(code, exception))
    c.pyapi.incref(c.builder.load(result))
    with c.builder.if_then(code.compare(c.builder.load(result), "==", NULL)):
        c.builder.store(code.call("catch", POINTER, code.get(exception, "description")), result)
    c.context.nrt.decref(c.builder, kind, native)
    return c.builder.load(result)


def _call_python(code: Code, function: object, values: list[Value], names: tuple[str, ...]) -> Any:
    """Gives a new reference, or NULL. The GIL must be held."""
    python, environment = _python(code), code.context.get_env_manager(code.builder)
    objects = []
    for value in values:
        kind = types.unliteral(value.type)
        native = code.cast(value, kind)
        code.context.nrt.incref(code.builder, kind, native)
        objects.append(python.from_native_value(kind, native, environment))
    recipe = _pickled(code, (function, names))
    return code.call("new_exception", POINTER, recipe, _spilled(code, objects), len(objects))


def _object_from(
    code: Code, function: object, values: list[Value], names: tuple[str, ...], is_wanted: bool
) -> Any:
    for value in values:
        if anchors(value.type):
            raise Refusal(
                f"{value.type} cannot go to print, objmode or an exception here: pass its fields"
            )
    code.note(Effect.RUNS_PYTHON)
    if code.dry:
        return NULL
    state = _python(code).gil_ensure()
    result = _call_python(code, function, values, names)
    with code.unless(code.compare(result, "!=", NULL)):
        error = code.call("catch", POINTER, NULL)
        _python(code).gil_release(state)
        raise_object(code, error)
    if not is_wanted:
        _python(code).decref(result)
    _python(code).gil_release(state)
    return result


def run_python(code: Code, function: object, values: list[Value]) -> None:
    """Calls a function that can be pickled, in the interpreter."""
    _object_from(code, function, values, (), is_wanted=False)


def _made_in_python(
    code: Code, function: object, values: list[Value], names: tuple[str, ...] = ()
) -> Value:
    instance = _object_from(code, function, values, names, is_wanted=True)
    return code.zero(EXCEPTION) if code.dry else _kept(code, instance)


def new_exception(code: Code, cls: type, /, *args: Value, **named: Value) -> Value:
    runs_python = any(isinstance(getattr(cls, n), FunctionType) for n in ("__init__", "__new__"))
    is_constant = all(isinstance(a.type, types.StringLiteral | types.IntegerLiteral) for a in args)
    if runs_python or named or not is_constant or (args and issubclass(cls, OSError)):
        return _made_in_python(code, by_name(cls), [*args, *named.values()], tuple(named))
    if code.dry:
        return code.zero(EXCEPTION)
    constants = tuple(arg.type.literal_value for arg in args)
    parts = code.context.call_conv.build_excinfo_struct(by_name(cls), constants, code.loc, None)
    return code.make(EXCEPTION, description=_pickled(code, parts))


def raise_object(code: Code, instance: Any) -> None:
    """Ends the current block by raising an exception object, and takes over a reference to it."""
    builder = code.builder
    size = WORD(code.context.get_abi_sizeof(callconv.excinfo_t))
    carrier = code.context.nrt.allocate(builder, size)
    contents = builder.load(_python(code).serialize_object(DELIVERY))
    for index, member in (
        (callconv.HASH_BUF_IDX, instance),
        (callconv.UNWRAP_FUNC_IDX, builder.bitcast(_declared(code, "deliver", POINTER), POINTER)),
        (callconv.ALLOC_FLAG_IDX, INT(1)),
    ):
        contents = builder.insert_value(contents, member, index)
    code.store(carrier, contents)
    code.propagate(callconv.RETCODE_USEREXC, builder.bitcast(carrier, _DESCRIPTION))


class Unpacking(callconv.CPUCallConv):
    """For the function that Python calls. Numba's way with an object would leak its pickle."""

    def unpack_dynamic_exception(self, builder: Any, python: Any, status: Any) -> Any:
        code = Code(self.context, builder, Options())
        description = builder.bitcast(status.excinfoptr, POINTER)
        function = builder.extract_value(builder.load(status.excinfoptr), callconv.UNWRAP_FUNC_IDX)
        ours, found = (
            builder.bitcast(_declared(code, "deliver", POINTER), POINTER),
            code.variable(NULL),
        )
        with builder.if_else(code.compare(function, "==", ours)) as (is_object, is_numbas):
            with is_object:
                builder.store(code.call("catch", POINTER, description), found)
                self.context.nrt.free(builder, description)
            with is_numbas:
                builder.store(super().unpack_dynamic_exception(builder, python, status), found)
        return builder.load(found)


def _as_exception(code: Code, value: Value) -> Value:
    """A new reference to what `raise value` raises."""
    if isinstance(value.type, types.ExceptionClass):
        return new_exception(code, value.type.exc_class)
    if isinstance(value.type, types.ExceptionInstance):
        raise Refusal("name the class of an exception where it is made, as in `raise KeyError(k)`")
    if value.type != EXCEPTION:
        raise Missing(TypeError, "exceptions must derive from BaseException")
    code.context.nrt.incref(code.builder, EXCEPTION, value.ll)
    return value


def throw(code: Code, value: Value, cause: Value | None = None) -> Value:
    """`raise value from cause`"""
    builder, nrt = code.builder, code.context.nrt
    exception = each_case(code, value, lambda case: _as_exception(code, case))
    if code.dry:
        return code.none()
    if cause is not None:
        bare, exception = exception, _made_in_python(code, with_cause, [exception, cause])
        nrt.decref(builder, EXCEPTION, bare.ll)
    description = code.get(exception, "description")
    with builder.if_then(code.compare(description, "!=", NULL)):
        code.propagate(callconv.RETCODE_USEREXC, builder.bitcast(description, _DESCRIPTION))
    instance, loc = _object_in(code, exception), code.loc
    function, file = (
        code.context.insert_const_string(builder.module, text)
        for text in (code.context.fndesc.qualname, loc.filename)
    )
    code.call("trace", VOID, instance, function, file, loc.line or 0)
    nrt.decref(builder, EXCEPTION, exception.ll)
    with builder.if_then(TRUE):
        raise_object(code, instance)
    return code.none()


def throw_callers(code: Code) -> Value:
    """A bare `raise` outside any handler: of what the calling Python code is handling."""
    with code.builder.if_then(TRUE):
        code.context.call_conv.return_user_exc(code.builder, None, loc=code.loc)
    return code.none()


def _variable(code: Code, name: str, kind: Any) -> Any:
    """One that the whole function shares."""
    variables = vars(code.builder.function)
    if name not in variables:
        variables[name] = cgutils.alloca_once(code.builder, kind)
    return variables[name]


def begin_attempt(code: Code) -> Value:
    """From here, lowering.py sends any failure to the next `has_failed`."""
    code.builder.store(FALSE, _variable(code, "packed_failed", FALSE.type))
    return code.none()


def note_failure(code: Code, status: Any) -> None:
    code.builder.store(TRUE, _variable(code, "packed_failed", FALSE.type))
    code.builder.store(status, _variable(code, "packed_status", INT))


def has_failed(code: Code) -> Value:
    return Value(types.boolean, code.builder.load(_variable(code, "packed_failed", FALSE.type)))


def caught(code: Code) -> Value:
    """The exception that has brought control to a handler."""
    code.note(Effect.RUNS_PYTHON)
    if code.dry:
        return code.zero(EXCEPTION)
    builder, output = code.builder, code.builder.function.args[1]
    is_described = code.compare(builder.load(_variable(code, "packed_status", INT)), ">", 0)
    description = builder.select(is_described, builder.load(output), _DESCRIPTION(None))
    builder.store(_DESCRIPTION(None), output)
    pointer, is_constant = builder.bitcast(description, POINTER), code.variable(is_described)
    with builder.if_then(is_described):
        count = builder.extract_value(builder.load(description), callconv.ALLOC_FLAG_IDX)
        builder.store(code.compare(count, "<=", 0), is_constant)
    result = code.variable(code.make(EXCEPTION, description=pointer).ll)
    with code.unless(builder.load(is_constant)):
        instance = code.call("catch", POINTER, pointer)
        with builder.if_then(is_described):
            code.context.nrt.free(builder, pointer)
        builder.store(_kept(code, instance).ll, result)
    return Value(EXCEPTION, builder.load(result))


def is_one_of(code: Code, classes: tuple[type, ...], exception: Value) -> Value:
    code.note(Effect.RUNS_PYTHON)
    if code.dry or BaseException in classes:
        return Value(types.boolean, TRUE)
    module, pair = code.builder.module, ir.ArrayType(POINTER, 2)
    latest = cgutils.add_global_variable(module, pair, module.get_unique_name(".packed.matched"))
    latest.linkage, latest.initializer = "internal", pair(None)
    answer = code.call(
        "matches",
        WORD,
        code.get(exception, "description"),
        _object_in(code, exception),
        _pickled(code, tuple(map(by_name, classes))),
        code.builder.bitcast(latest, POINTER),
    )
    _raise_unless(code, code.compare(answer, ">=", 0))
    return Value(types.boolean, code.compare(answer, ">", 0))


def matches(code: Code, exception: Value, classes: Value) -> Value:
    """`except classes:`"""
    kinds = list(classes.type) if isinstance(classes.type, types.BaseTuple) else [classes.type]
    if not all(isinstance(kind, types.ExceptionClass) for kind in kinds):
        raise Refusal(f"`except` takes an exception class or a tuple of them, not {classes.type}")
    return is_one_of(code, tuple(kind.exc_class for kind in kinds), exception)


def _text_of(function: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        code = Code(context, builder, Options())
        python, result = _python(code), code.variable(code.zero(types.unicode_type).ll)
        state = python.gil_ensure()
        text = _call_python(code, function, [Value(EXCEPTION, args[0])], ())
        with builder.if_then(code.compare(text, "!=", NULL)):
            builder.store(python.to_native_value(types.unicode_type, text).value, result)
            python.decref(text)
        python.gil_release(state)
        _raise_unless(code, code.compare(text, "!=", NULL))
        return builder.load(result)

    convert = intrinsic(lambda typing, exception: (types.unicode_type(exception), generate))
    return lambda exception: lambda exception: convert(exception)


overload_method(ExceptionValue, "__str__")(_text_of(str))
overload_method(ExceptionValue, "__repr__")(_text_of(repr))
