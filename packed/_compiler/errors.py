"""The error of `packed.jit`."""


class CompileError(TypeError):
    """A function cannot be compiled as asked, such as one with a slow loop under `strict=True`."""

    __module__ = "packed"
