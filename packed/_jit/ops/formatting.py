"""f-strings and `print`, which Python itself carries out, so that the text is Python's."""

import sys
from typing import Any

from numba.core import cgutils, types

from packed._jit.codegen.emit import NULL, Code, Effect, Value
from packed._jit.codegen.errors import Refusal
from packed._jit.types.copies import retained
from packed._jit.types.invocables import call_numba
from packed._jit.types.lifetimes import anchors
from packed._jit.types.text import Text, as_str

_CONVERSIONS = {"s": str, "r": repr, "a": ascii}


def format_value(value: object, conversion: str, spec: str) -> str:
    """One replacement field of an f-string."""
    return format(_CONVERSIONS[conversion](value) if conversion else value, spec)


def _print(stream: str, sep: Any, end: Any, flush: Any, *values: object) -> None:
    print(*values, sep=sep, end=end, file=getattr(sys, stream), flush=flush)


def _call_python(code: Code, function: Any, kind: Any, *args: Value) -> Value:
    """Calls a module's function with the GIL, on Python objects made from the arguments."""
    for arg in args:
        if anchors(arg.type):
            raise Refusal(f"{arg.type} cannot be printed or formatted here: use its fields")
    code.note(Effect.RUNS_PYTHON)
    if code.dry:
        return code.zero(kind)
    context, builder = code.context, code.builder
    api, environment = context.get_python_api(builder), context.get_env_manager(builder)
    gil = api.gil_ensure()
    objects = [api.unserialize(api.serialize_object(function))]
    for arg in args:
        plain = types.unliteral(arg.type)
        value = code.cast(arg, plain)
        context.nrt.incref(builder, plain, value)
        objects.append(api.from_native_value(plain, value, environment))
    result, failed = code.variable(code.zero(kind).ll), code.variable(cgutils.true_bit)
    with builder.if_then(builder.not_(api.c_api_error())):
        returned = api.call_function_objargs(objects[0], objects[1:])
        with builder.if_then(code.compare(returned, "!=", NULL)):
            native = api.to_native_value(kind, returned)
            builder.store(native.value, result)
            builder.store(native.is_error, failed)
            api.decref(returned)
    for each in objects:
        api.decref(each)
    api.gil_release(gil)
    with code.unless(builder.not_(builder.load(failed))):
        code.raise_pending()
    return Value(kind, builder.load(result))


def formatted(code: Code, value: Value, conversion: Value, spec: Value) -> Value:
    is_simple = type(types.unliteral(value.type)) in (types.Integer, types.UnicodeType)
    options = [getattr(each.type, "literal_value", None) for each in (conversion, spec)]
    if is_simple and options in (["", ""], ["s", ""]):
        return call_numba(code, str, value)  # which needs no GIL
    if (
        isinstance(value.type, Text)
        and value.type.is_decodable
        and options in (["", ""], ["s", ""])
    ):
        return retained(code, as_str(code, value))
    return _call_python(code, format_value, types.unicode_type, value, conversion, spec)


def printed(
    code: Code,
    stream: str,
    *values: Value,
    sep: Value | None = None,
    end: Value | None = None,
    flush: Value | None = None,
) -> Value:
    options = [option or code.none() for option in (sep, end, flush)]
    return _call_python(code, _print, types.none, code.constant(stream), *options, *values)
