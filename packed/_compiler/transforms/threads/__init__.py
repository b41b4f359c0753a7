"""The passes for code that runs beside other threads: `prange`, `nogil` and pins."""

from __future__ import annotations

from collections.abc import Callable

from packed._compiler import ir
from packed._compiler.ir import markers
from packed._compiler.options import Options
from packed._platform import HAS_GIL


class Threads:
    """Its three steps come before inlining, after it, and last. Each imports only what it needs."""

    def __init__(self, entry: ir.Function, options: Options) -> None:
        self.entry, self.options = entry, options
        self.has_prange = False
        self.bodies: set[ir.Function] = set()  # each runs a chunk, and must not be inlined
        self.in_chunks: set[ir.Function] = set()
        self.free: set[ir.Function] = set()  # these may be called without the GIL
        self.lets_go = False  # of the GIL, anywhere

    @property
    def keeps_gil(self) -> bool:
        return HAS_GIL and not self.lets_go

    def outline(self) -> None:
        for function in ir.reachable_functions(self.entry):
            details = [each.detail for each in function.operations() if each.opcode == "routine"]
            if markers.PLAN in details or markers.SERIAL in details:
                from packed._compiler.transforms.threads.splitting import outline_chunks

                self.has_prange = True
                self.bodies.update(outline_chunks(function))

    def let_others_run(self, if_serial: Callable[[ir.Place, str], None] | None = None) -> None:
        if self.has_prange:
            from packed._compiler.transforms.threads.splitting import split_loops

            self.in_chunks = split_loops(self.entry, self.bodies, if_serial)
            self.free, self.lets_go = set(self.in_chunks), bool(self.in_chunks)
        if self.options.nogil:
            from packed._compiler.transforms.threads.gil import release_gil

            self.lets_go |= release_gil(self.entry, self.free)
        if not self.keeps_gil:
            from packed._compiler.transforms.threads.pins import insert_pins

            insert_pins(self.entry)

    def take_gil(self, function: ir.Function) -> None:
        if self.lets_go:
            from packed._compiler.transforms.threads.gil import take_gil

            take_gil(function, function in self.free)
        for each in function.operations() if function in self.in_chunks else ():
            if each.opcode in ("poll", "signalled"):
                each.detail = "chunk"
