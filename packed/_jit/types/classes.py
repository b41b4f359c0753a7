"""The Python class of a compiled value."""

from typing import Any

import numpy as np
from numba.core import types

from packed._jit.types.base import Wide
from packed._jit.types.tables import Table
from packed._jit.types.views import Frozen, Sequence, View

_CLASSES: list[tuple[Any, type]] = [
    (types.NoneType, type(None)),
    (types.Boolean, bool),
    (types.Integer | Wide, int),
    (types.Float, float),
    (types.Complex, complex),
    (types.UnicodeType, str),
    (types.Bytes, bytes),
    (types.List, list),
    (types.NPDatetime, np.datetime64),
    (types.NPTimedelta, np.timedelta64),
]


def python_class(kind: Any) -> Any:
    """`object` if it is not known."""
    if isinstance(kind, View | Frozen | Table):
        return kind.info.cls
    if isinstance(kind, Sequence):
        return kind.family.of(kind.item.info)
    if isinstance(kind, types.BaseTuple | types.EnumMember):
        return getattr(kind, "instance_class", tuple)
    known = (cls for numba_type, cls in _CLASSES if isinstance(kind, numba_type))
    return getattr(kind, "python_class", None) or next(known, object)
