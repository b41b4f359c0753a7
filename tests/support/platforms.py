"""What tests need to know of the system that they run on."""

import ctypes
import os
import signal
import sys
import sysconfig

import pytest

IS_WINDOWS = sys.platform == "win32"
# Wine's pipes mishandle the empty messages with which a ProcessPoolExecutor wakes its thread.
EXECUTORS_HANG = IS_WINDOWS and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")
IS_MUSL = "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")
IS_QEMU = os.environ.get("TEST_EMULATOR", "").startswith("qemu")  # see scripts/test_emulated.py
C_LIBRARY = "ucrtbase" if IS_WINDOWS else None  # for dlopen
KILLED = signal.SIGTERM if IS_WINDOWS else -signal.SIGKILL  # the exit code after `die`

posix_only = pytest.mark.skipif(IS_WINDOWS, reason="needs POSIX")
follows_references = pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    reason="without a GIL, compiled code leaves reference fields to the core",
)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

# For a program to start with. `soon(handler)` has a signal come once the next call is under way,
# whoever holds the GIL. The timer counts the program's own work, so a busy machine cannot make it
# early. Windows has no such timer, and QEMU can take a good part of a second to begin the call.
SOON = """
    import ctypes, gc, os, signal, sys

    ALARM = signal.SIGINT if sys.platform == "win32" else signal.SIGVTALRM

    def soon(handler):
        gc.collect()  # one that fell due before the call began would outlast the timer
        signal.signal(ALARM, handler)
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_VIRTUAL, 2 if "TEST_EMULATOR" in os.environ else 0.03)
            return
        # As for Ctrl-C, the signal is raised on a thread of the system's.
        timer, c_raise = ctypes.byref(ctypes.c_void_p()), ctypes.CDLL("ucrtbase")["raise"]
        number = ctypes.c_void_p(ALARM)
        assert ctypes.windll.kernel32.CreateTimerQueueTimer(timer, None, c_raise, number, 30, 0, 0)
"""


def die():
    """Ends this process with no chance to clean up."""
    os.kill(os.getpid(), abs(KILLED))
