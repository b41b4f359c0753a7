"""Optimises a module, turns it into machine code and links that into the process.

Each module has a context and a linker of its own, so nothing is shared with other threads or with
other users of LLVM. llvmlite makes one call at a time.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import llvmlite
from llvmlite import binding

from packed import _core
from packed._compiler import ir
from packed._compiler.llvm.function_writer import write_module
from packed._compiler.llvm.host import processor
from packed._compiler.llvm.module import Module, Text
from packed._platform import IS_WINDOWS

_MOST_REMEMBERED = 64
_HUGE = 400_000  # characters in one function
_SPEED_LEVEL = 2  # the next one up mostly copies loops, which the transforms have done


class MachineCode:
    """`address` is the entry's. C calls it as a `PyObject *(*)(PyObject *const *arguments)`."""

    def __init__(self, module: Module, text: Text, code: bytes) -> None:
        library = _link(code, module.addresses, module.exports)
        self.addresses: list[int] = [library[name] for name in module.exports]
        self.address = self.addresses[0]
        self.objects = tuple(module.objects.values())
        self._text = text
        # The collector finalises garbage in any order, and another finaliser may call this code.
        self._library = _core.runtime["hide_from_collector"](library)

    def llvm(self) -> str:
        """The optimised text, which is made again since it is seldom wanted."""
        with _optimised(self._text) as module:
            return str(module)


def compile_module(
    entry: ir.Function, cache: Path | None = None, exported: Sequence[ir.Function] = ()
) -> MachineCode:
    """The transforms have been over `entry`. The addresses are its own, and then the others'."""
    module = write_module(entry, exported)
    text = module.text()
    return MachineCode(module, text, _generate(text) if cache is None else _cached(text, cache))


def optimised_text(entry: ir.Function) -> str:
    """What LLVM makes of it, short of machine code."""
    with _optimised(write_module(entry).text()) as module:
        return str(module)


def _cached(text: Text, folder: Path) -> bytes:
    from packed._compiler.llvm import cache  # what it imports is slow to load

    versions = (llvmlite.__version__, binding.llvm_version_info, _SPEED_LEVEL)
    path = cache.entry_path(folder, text, processor(), versions)
    code = cache.read(path)
    if code is None:
        code = _generate(text)
        try:
            cache.write(path, code)
        except OSError as error:
            message = f"compiled code cannot be cached, so each run will compile it again: {error}"
            warnings.warn(message, _core.PackedWarning, stacklevel=2)
    return code


@functools.cache
def _target_machine() -> binding.TargetMachine:
    triple, name, features = processor()
    # Windows has no table of addresses through which near code could reach far symbols.
    reloc, model = ("default", "large") if IS_WINDOWS else ("pic", "small")
    return binding.Target.from_triple(triple).create_target_machine(name, features, 2, reloc, model)


@contextmanager
def _optimised(text: Text) -> Iterator[binding.ModuleRef]:
    machine = _target_machine()
    heading = f'target datalayout = "{machine.target_data}"\ntarget triple = "{machine.triple}"\n'
    with binding.create_context() as context, ExitStack() as stack:
        tuning, parts = binding.create_pipeline_tuning_options(_SPEED_LEVEL), []
        tuning.slp_vectorization = text.allows_slp
        for part in filter(None, (text.optimised, text.tidied)):
            module = stack.enter_context(binding.parse_assembly(heading + part, context))
            module.verify()
            is_tidied = part is text.tidied
            with (
                binding.create_pass_builder(machine, tuning) as builder,
                _few_passes(part) if is_tidied else builder.getModulePassManager() as passes,
            ):
                passes.run(module, builder)
            parts.append(module)
        for other in parts[1:]:
            parts[0].link_in(other)
        yield parts[0]


def _few_passes(part: str) -> binding.ModulePassManager:
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    # The others can take time and memory as the square of a function's length.
    if max(map(len, part.split("\ndefine "))) <= _HUGE:
        passes.add_jump_threading_pass()
        passes.add_instruction_combine_pass()
    return passes


@functools.lru_cache(maxsize=_MOST_REMEMBERED)
def _generate(text: Text) -> bytes:
    """A worker is sent a new copy of a function with each task, and all have the same text."""
    with _optimised(text) as module:
        return bytes(_target_machine().emit_object(module))


def _link(
    code: bytes, addresses: dict[str, int], exports: Iterable[str]
) -> binding.ResourceTracker:
    # The process supplies what LLVM itself calls, such as memcpy.
    builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in addresses.items():
        builder.import_symbol(name, address)
    linker = binding.create_lljit_compiler(use_jit_link=not IS_WINDOWS)
    for name in exports:
        builder.export_symbol(name)
    library = builder.link(linker, "packed")
    library.linker = linker  # which must be the later to be freed
    return library
