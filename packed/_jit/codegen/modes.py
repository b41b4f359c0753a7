"""The options of `packed.jit` that decide what arithmetic means."""

from typing import Any, NamedTuple


class Mode(NamedTuple):
    """Each field is a keyword of `packed.jit`, and passes down to methods and helpers."""

    checked: bool = False  # stores raise rather than wrap
    exact: bool = False  # and so does everything else
    float32: bool = False  # f32 fields are not widened

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Mode":
        """Removes the mode's keywords from a function's options, and adds those that it implies."""
        mode = cls(*(bool(options.pop(name, False)) for name in cls._fields))
        if not mode.exact:
            return mode
        if options.get("fastmath") or options.get("error_model") == "numpy" or mode.float32:
            raise ValueError(
                "exact=True gives Python's answers, which fastmath, float32 and "
                'error_model="numpy" give up: pass one or the other'
            )
        options["boundscheck"] = True
        return mode._replace(checked=True)

    def joined(self, other: "Mode") -> "Mode":
        """With whatever either asks for, unless that would spoil `exact`."""
        mode = Mode(*(one or two for one, two in zip(self, other, strict=True)))
        return mode._replace(float32=mode.float32 and not mode.exact)


def mode_of(function: object) -> Mode | None:
    """What a function was given by `packed.jit`; None for anything else."""
    mode = getattr(function, "mode", None) if hasattr(type(function), "typeof_pyval") else None
    return mode if isinstance(mode, Mode) else None
