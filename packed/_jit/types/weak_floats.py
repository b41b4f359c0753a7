"""The type of a float literal or argument under `float32=True`."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import box, unbox

from packed._jit.numba_compat import Conversion, datamodel, models


class WeakFloat(types.Float):
    """Has all 64 bits, but takes the width of the float that it meets, as in NumPy."""

    def __init__(self) -> None:
        super().__init__("float64")
        self.name = "float"

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return "WeakFloat", ()

    def can_convert_to(self, context: Any, other: Any) -> Any:
        conversion = context.can_convert(types.float64, other)
        return conversion and max(conversion, Conversion.promote)

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float) else None


WEAK = WeakFloat()


@datamodel.register_default(WeakFloat)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: WeakFloat) -> None:
        super().__init__(manager, kind, ir.DoubleType())


@box(WeakFloat)
def _box(kind: WeakFloat, native: Any, c: Any) -> Any:
    return c.box(types.float64, native)


@unbox(WeakFloat)
def _unbox(kind: WeakFloat, argument: Any, c: Any) -> Any:
    return c.unbox(types.float64, argument)


def widest(kinds: Any) -> Any:
    """The type in which floats of these types meet."""
    return next(kind for kind in (types.float64, types.float32, WEAK) if kind in kinds)


def weakened(kind: Any) -> Any:
    if isinstance(kind, types.BaseAnonymousTuple) and len(kind) > 0:
        items = list(map(weakened, kind))
        return kind if items == list(kind) else types.BaseTuple.from_types(items)
    return WEAK if kind == types.float64 else kind
