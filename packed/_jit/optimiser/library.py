"""The LLVM passes for our functions, in place of Numba's.

Numba optimises each function in full and makes machine code for it, though a method is only ever
inlined. Here a helper is just simplified, and the function that Python calls does the rest, once.
"""

import re
from typing import Any

from llvmlite import binding

from packed._jit.numba_compat import LibraryBase, config
from packed._jit.optimiser import fast_loops, joined_tests, ordered_sums, vector_maths
from packed._jit.optimiser.ir_text import KEEPER, Module

# Numba's own small routines, such as those for `min` and `enumerate`, would hide a loop's shape.
_MOST_BLOCKS_INLINED = 12


class Library(LibraryBase):
    is_helper = False

    def _builder(self, level: int, vectorise: bool = False) -> Any:
        options = binding.create_pipeline_tuning_options(speed_level=min(level, config.OPT))
        options.loop_vectorization = options.slp_vectorization = vectorise
        return binding.create_pass_builder(self.target_machine, options)

    def _run(self, module: Any, *names: str) -> None:
        passes = binding.create_new_module_pass_manager()
        for name in names:
            getattr(passes, f"add_{name}_pass")()
        passes.run(module, self._builder(0))

    def _simplify(self, module: Any) -> None:
        """Leaves loops rotated and free of invariant code, but not unrolled or vectorised."""
        builder = self._builder(3)
        passes = builder.getFunctionPassManager()
        passes.add_loop_simplify_pass()
        for function in module.functions:
            if not function.is_declaration and function.name in self.own_functions:
                passes.run(function, builder)

    def _optimise(self, module: Any) -> None:
        builder = self._builder(3, vectorise=bool(config.LOOP_VECTORIZE))
        passes = builder.getModulePassManager()
        self.add_pruning(passes)
        passes.run(module, builder)

    def optimised(self, module: Any) -> tuple[Any, bool]:
        for function in module.functions:
            is_linked_in = function.linkage == binding.Linkage.linkonce_odr
            if is_linked_in and _is_small(function):
                function.add_function_attribute("alwaysinline")
        self._run(module, "always_inliner", "global_dead_code_eliminate")
        if config.OPT:
            self._run(module, "sroa", "simplify_cfg", "instruction_combine", "simplify_cfg")
        pruning = binding.create_new_module_pass_manager()
        self.add_pruning(pruning)
        pruning.run(module, self._builder(0))
        if self.is_helper and not self.needs_machine_code(module):
            return module, False
        if config.OPT >= 2 and config.LOOP_VECTORIZE:
            return self._with_fast_loops(module), True
        self._optimise(module)
        return module, True

    def _with_fast_loops(self, module: Any) -> Any:
        self._simplify(module)
        text = Module(str(module))
        offered = vector_maths.offer(text, self.features)
        has_copies = fast_loops.add_to(text)
        if not (joined_tests.keep_whole(text) or has_copies or offered):
            self._optimise(module)
            return module
        module = binding.parse_assembly(str(text))
        module.verify()
        self._optimise(module)
        if not (offered or ordered_sums.are_hidden(text)):
            return module
        text = Module(re.sub(rf"^{KEEPER} = .*", "", str(module), flags=re.M))
        text.text = re.sub(r' "vector-function-abi-variant"="[^"]*"', " nounwind", text.text)
        ordered_sums.reveal(text)
        module = binding.parse_assembly(str(text))
        self._run(module, "sroa", "strip_dead_prototype")
        return module


def _is_small(function: Any) -> bool:
    if any(b"noinline" in attribute for attribute in function.attributes):
        return False
    return sum(1 for _ in function.blocks) <= _MOST_BLOCKS_INLINED
