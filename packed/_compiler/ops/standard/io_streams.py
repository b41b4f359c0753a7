"""The files and streams of `io`, whose methods are called without being bound first."""

from __future__ import annotations

import io

from packed._compiler.infer import Context, Value, rule, ty
from packed._compiler.ops.attributes import unless_hidden

_CLASSES = (io.StringIO, io.BytesIO, io.TextIOWrapper, io.BufferedReader, io.BufferedWriter)


class Stream(ty.Object):
    may_have_finalizer = True


ty.class_classifier(lambda cls: Stream(cls) if cls in _CLASSES else None)
rule(getattr, Stream, ty.Known)(unless_hidden)


@rule.for_each([io.StringIO, io.BytesIO], ...)
def make_stream(cls: type, c: Context, *given: Value) -> Value:
    return Value(Stream(cls), c.invoke(cls, *given))
