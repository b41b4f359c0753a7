"""`record_class`, which imports its machinery when called."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any


def record_class(name: str, source: Any, /, **options: Any) -> Any:
    """A `PackedObject` class for a dict of annotations, a dtype, a ctypes structure or a schema.

    `options` are those of a class statement. Equal calls give the same class, which pickles.
    """
    from packed._derived.making import annotated_class

    numpy, ctypes = sys.modules.get("numpy"), sys.modules.get("ctypes")
    if hasattr(source, "__arrow_c_schema__"):  # first, as Polars' schema is a dict too
        from packed._derived.from_arrow import schema_class
        from packed._formats.arrow.arrow_types import pa

        return schema_class(name, pa.schema(pa.field(source).type), options)
    if isinstance(source, Mapping):
        if not all(isinstance(field, str) for field in source):
            raise TypeError(
                f"the fields of {name} are named by strings, unlike {list(source)!r:.80}"
            )
        caller = sys._getframe(1)
        return annotated_class(name, source, {**caller.f_globals, **caller.f_locals}, options)
    from packed._derived.from_structs import ctypes_class, dtype_class

    if numpy and isinstance(source, numpy.dtype):
        return dtype_class(name, source, options)
    if ctypes and isinstance(source, type) and issubclass(source, ctypes.Structure | ctypes.Union):
        return ctypes_class(name, source, options)
    raise TypeError(
        "record_class takes a dict of annotations, a NumPy dtype, a ctypes.Structure or an Arrow "
        f"schema, not {source!r:.60}"
    )
