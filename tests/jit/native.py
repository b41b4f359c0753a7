"""Tells whether a function compiles to code that makes no objects for its text and times."""

import re

import packed
from compiling import agree

_OBJECT_MAKERS = r"invoke_object|Py\w+|box_text|new_(?:bytes|date\w*|time\w*|numpy_time)"


def agree_natively(function, *arguments):
    """As `agree`, for a function whose result is made of numbers."""
    compiled = packed.jit(function)
    result = agree(compiled, *arguments)
    (text,) = compiled.inspect_llvm().values()
    assert set(re.findall(rf"call [^@\n]*@({_OBJECT_MAKERS})\.", text)) == set()
    return result
