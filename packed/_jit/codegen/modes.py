"""The options of `packed.jit` that decide what arithmetic means."""

from typing import Any, NamedTuple


class Mode(NamedTuple):
    """Each field is a keyword of `packed.jit`, and passes down to methods and helpers.

    The defaults here are those of plain `numba.njit`; `taken_from` has those of `packed.jit`.
    """

    checked: bool = False  # stores raise rather than wrap
    exact: bool = False  # and so does everything else
    float32: bool = False  # f32 fields are not widened

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Mode":
        """Removes the mode's keywords from a function's options, and settles `boundscheck`."""
        checked = bool(options.pop("checked", True))
        exact = bool(options.pop("exact", checked))
        if exact and not checked:
            raise ValueError(
                "exact=True makes the checks that checked=False gives up: pass one or the other"
            )
        if options.get("boundscheck") is None:
            options["boundscheck"] = checked
        return cls(checked, exact, bool(options.pop("float32", False)))
