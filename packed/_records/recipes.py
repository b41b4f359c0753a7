"""Pickles a class that has no importable name as the call that makes it."""

from __future__ import annotations

import copyreg
from collections.abc import Callable
from typing import Any

_RECIPE = "__packed_recipe__"


def pickle_as_call(cls: type, make: Callable[..., Any], *arguments: Any) -> None:
    """Has `cls` pickled as a call.

    `make(*arguments)` must give `cls` again. The metaclass must not be another library's.
    """
    type.__setattr__(cls, _RECIPE, (make, arguments))
    copyreg.pickle(type(cls), _reduce)


def _reduce(cls: type) -> Any:
    return vars(cls).get(_RECIPE, cls.__qualname__)
