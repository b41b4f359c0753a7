"""Loads the compiled functions that formats 1 and 2 pickled, through Numba's serializer."""

from __future__ import annotations

from collections.abc import Mapping
from types import FunctionType

from packed._compiler.decorator import jit

_KEPT_OPTIONS = ("fastmath", "error_model", "parallel", "nogil", "boundscheck")


class Dispatcher:
    """Numba's serializer calls `_rebuild` on the class of this name."""

    @staticmethod
    def _rebuild(
        py_func: FunctionType,
        targetoptions: Mapping[str, object],
        checked: bool = False,
        exact: bool = False,
        float32: bool = False,
        **numbas_own: object,
    ) -> object:
        """The function with the options that it had, so that what wrapped still wraps."""
        options = {"boundscheck": True} | {
            name: _as_option(given)
            for name in _KEPT_OPTIONS
            if (given := targetoptions.get(name)) is not None
        }
        return jit(checked=checked, exact=exact, float32=float32, **options)(py_func)


def _as_option(given: object) -> object:
    """Numba also took a number or a dict where a switch is meant."""
    return given if isinstance(given, str | set) else bool(given)


class Mode(tuple[bool, ...]):
    """A function that was given `inline` holds one of these, which is not used."""

    def __new__(cls, *switches: bool) -> Mode:
        return super().__new__(cls, switches)


def _is_inlined() -> None:
    """A function that was given `inline` names this, which is not called."""
