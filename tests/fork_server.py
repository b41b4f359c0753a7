"""Runs programs in processes of their own, without importing the package afresh for each.

A server imports it and starts the compiler once, and forks for each program. Its forks have the
same addresses and hash seeds, so a test of a cache takes another server for each run. Tests of what
gets imported, or of the compiler's first steps, must not use them at all.
"""

import atexit
import functools
import gc
import importlib.util
import os
import pickle
import runpy
import select
import signal
import socket
import subprocess
import sys
import types

TIMEOUT = 300
_MOST_BYTES = 1 << 20
_READ_ONCE = ("PYTHON", "PACKED_THREADS")  # so each setting of these has a server of its own


def run_python(*arguments, folder=".", environment=None, text=True, imports=(), server=0):
    """As `subprocess.run` of a script or `-m module`, capturing the output. Only Linux forks.

    `imports` are slow modules for the server to import first. Name only those that the program
    imports anyway, since the package acts otherwise once NumPy is there. `server` tells apart
    servers that are otherwise alike.
    """
    arguments, environment = list(map(str, arguments)), os.environ | (environment or {})
    environment["PYTHONIOENCODING"] = "utf-8"
    if sys.platform != "linux":
        command = [sys.executable, *arguments]
        options = {"cwd": folder, "env": environment, "encoding": "utf-8" if text else None}
        return subprocess.run(command, capture_output=True, timeout=TIMEOUT, **options)
    settings = frozenset(each for each in environment.items() if each[0].startswith(_READ_ONCE))
    connection = _server(settings, tuple(imports), server)
    readers, writers = zip(os.pipe(), os.pipe(), strict=True)
    request = pickle.dumps((arguments, os.path.abspath(folder), environment))
    socket.send_fds(connection, [request], writers)
    for writer in writers:
        os.close(writer)
    child = int(connection.recv(_MOST_BYTES))
    try:
        outputs = _read_to_the_end(readers)
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        status = int(connection.recv(_MOST_BYTES))
        for reader in readers:
            os.close(reader)
    outputs = map(bytes.decode, outputs) if text else outputs
    return subprocess.CompletedProcess(arguments, status, *outputs)


def _read_to_the_end(readers):
    outputs, unfinished = dict.fromkeys(readers, b""), set(readers)
    while unfinished:
        ready = select.select(unfinished, [], [], TIMEOUT)[0]
        if not ready:
            raise TimeoutError(f"the program hangs, having written {list(outputs.values())}")
        for reader in ready:
            outputs[reader] += (data := os.read(reader, _MOST_BYTES))
            if not data:
                unfinished.remove(reader)
    return outputs.values()


@functools.cache
def _server(settings, imports, number):
    """A socket to a server that was started with these environment variables."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, __file__, *imports]
        process = subprocess.Popen(command, stdin=theirs, env=os.environ | dict(settings))
    atexit.register(process.wait)
    atexit.register(ours.close)  # which comes first, and ends it
    return ours


def _serve():
    """Returns only in a fork, with the arguments of the program that it is to run."""
    for name in sys.argv[1:]:
        importlib.import_module(name)
    import packed

    if importlib.util.find_spec("llvmlite"):
        packed.jit(lambda: 0)()
    gc.collect()
    gc.freeze()  # or each fork's collections would copy every page
    with socket.socket(fileno=0) as client:
        while True:
            request, writers, *_ = socket.recv_fds(client, _MOST_BYTES, 2)
            if not request:
                os._exit(0)
            if not (child := os.fork()):
                break
            for writer in writers:
                os.close(writer)
            client.send(b"%d" % child)
            client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)  # in the socket's place
    for number, writer in enumerate(writers, 1):
        os.dup2(writer, number)
        os.close(writer)
    arguments, folder, environment = pickle.loads(request)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    return arguments


def _run_as_main(arguments):
    if arguments[0] == "-m":
        sys.argv, sys.path[0] = arguments[1:], os.getcwd()
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        return
    # Unlike `runpy`'s, this module lasts until the interpreter ends, as a script's does.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = os.path.abspath(arguments[0])
    sys.argv, sys.path[0] = arguments, os.path.dirname(os.path.realpath(main.__file__))
    with open(main.__file__, "rb") as file:
        code = compile(file.read(), main.__file__, "exec")
    exec(code, vars(main))


if __name__ == "__main__":
    _run_as_main(_serve())
