"""What tests need to know of the system that they run on."""

import ctypes
import os
import signal
import sys

import pytest

IS_WINDOWS = sys.platform == "win32"
# Wine's pipes mishandle the empty messages with which a ProcessPoolExecutor wakes its thread.
EXECUTORS_HANG = IS_WINDOWS and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")
C_LIBRARY = "ucrtbase" if IS_WINDOWS else None  # for dlopen
KILLED = signal.SIGTERM if IS_WINDOWS else -signal.SIGKILL  # the exit code after `die`

posix_only = pytest.mark.skipif(IS_WINDOWS, reason="needs POSIX")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def die():
    """Ends this process with no chance to clean up."""
    os.kill(os.getpid(), abs(KILLED))
