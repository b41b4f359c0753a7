"""Numba's entry point. It lies outside the package, so that loading it does not import `packed`.

Numba runs this once, in every process, before its first compilation. If `packed` is imported only
later, it finds this module loaded and registers itself.
"""

import sys


def init() -> None:
    if "packed" in sys.modules:
        from packed._jit import offer

        offer()
