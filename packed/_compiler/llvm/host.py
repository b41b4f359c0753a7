"""The processor that this process runs on."""

from __future__ import annotations

import functools
from typing import NamedTuple

from llvmlite import binding


class Processor(NamedTuple):
    triple: str
    name: str
    features: str


@functools.cache
def processor() -> Processor:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # on some systems LLVM knows the processor only by its name
        features = ""
    if "+avx2" in features.split(","):
        # LLVM thinks these cheap, and makes a loop over rows three times as slow with them.
        features += ",+prefer-no-gather,+prefer-no-scatter"
    return Processor(binding.get_process_triple(), binding.get_host_cpu_name(), features)
