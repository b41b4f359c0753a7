"""The error of `packed.jit`."""


class CompileError(TypeError):
    """A function cannot be compiled as it was asked to be."""

    __module__ = "packed"
