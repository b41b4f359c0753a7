"""The checks by which compiled code stops: for a signal, and for the end of the stack."""

import signal
import threading
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from packed._jit.codegen.emit import BRIDGE, INT, VOID, WORD, Code, Value, alias_tag


class _VolatileLoad(ir.LoadInstr):
    """An atomic load would keep LLVM from moving any other load out of the loop."""

    def descr(self, parts: list[str]) -> None:
        super().descr(parts)
        parts[-1] = parts[-1].replace("load", "load volatile", 1)


def _shared(code: Code, name: str, kind: Any, index: Any = 0) -> Any:
    """Reads a variable of the bridge that signals or other threads change."""
    module, name = code.builder.module, f"packed_{name}"
    if name not in module.globals:
        cgutils.add_global_variable(module, kind, name)
    index = WORD(index) if isinstance(index, int) else index
    load = code.builder.load(code.builder.gep(module.globals[name], [index]))
    load.__class__ = _VolatileLoad
    return load


def _rarely(code: Code, name: str, *arguments: Any) -> Any:
    """Calls the bridge through a function that saves every register, so that the loop need not."""
    module, stub_name = code.builder.module, f"packed.rarely.{name}"
    if (stub := module.globals.get(stub_name)) is None:
        stub = ir.Function(module, ir.FunctionType(INT, [a.type for a in arguments]), stub_name)
        stub.linkage, stub.calling_convention = "linkonce_odr", "preserve_allcc"
        for attribute in ("cold", "noinline", "nounwind"):
            stub.attributes.add(attribute)
        inner = Code(code.context, ir.IRBuilder(stub.append_basic_block()), code.options)
        inner.builder.ret(inner.call(name, INT, *stub.args))
    call = code.builder.call(stub, arguments)
    # A signal handler can change any field or object, but cannot resize what this call has pinned.
    call.set_metadata("tbaa", alias_tag(module, "python"))
    return call


def poll(code: Code) -> None:
    """Runs Python's signal handlers if a signal has come. They can run any code, and raise."""
    with code.unless(code.compare(_shared(code, "signal_flag", INT), "==", 0)):
        status = _rarely(code, "poll")
        with code.unless(code.compare(status, "==", 0)):
            interrupt: Any = KeyboardInterrupt
            code.propagate(status, code.exception(interrupt, "the loop was interrupted"))


def guard_recursion(code: Code) -> None:
    """Comes before each call that can lead back to its own function."""
    builder = code.builder
    address = builder.ptrtoint(code.scratch(1), WORD)
    chunk = builder.lshr(address, WORD(BRIDGE["SAFE_CHUNK_SHIFT"]))
    index = builder.urem(chunk, WORD(BRIDGE["SAFE_CHUNK_COUNT"]))
    with code.unless(code.compare(_shared(code, "safe_chunks", WORD, index), "==", chunk)):
        has_room = code.compare(_rarely(code, "has_stack", address), "!=", 0)
        code.require(has_room, RecursionError, "maximum recursion depth exceeded in compiled code")
    # A loop around such a call polls on its way back.
    if code.options.is_packed and not getattr(builder.function, "packed_is_looping", False):
        poll(code)


def begin_parallel(code: Code) -> Value:
    code.call("begin_parallel", VOID)
    return code.none()


def end_parallel(code: Code) -> Value:
    with code.unless(code.compare(code.call("end_parallel", INT), "==", 0)):
        code.raise_pending()
    return code.none()


def _is_interrupt(leader: int) -> bool:
    """Whether any signal that Python has noticed must raise KeyboardInterrupt in this thread."""
    handlers = filter(callable, map(signal.getsignal, signal.valid_signals()))
    return leader == threading.main_thread().ident and set(handlers) == {signal.default_int_handler}


BRIDGE.update(is_interrupt=_is_interrupt)
