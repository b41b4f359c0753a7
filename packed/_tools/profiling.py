"""Finding what to pack: watch a program's classes, then advise.

recording/ turns taps on the classes into observations, and advise/ judges and presents those.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from packed._tools.advise.report import Report


@contextmanager
def profile(*classes: type) -> Iterator[Report]:
    """Watches how a block uses these classes and their relatives, and gives a report.

    The classes may be ordinary or packed. They are restored when the block ends, however it ends.
    """
    from packed._tools.advise.report import Report
    from packed._tools.recording.recorder import Recorder

    if not classes:
        raise TypeError("profile() needs the classes to watch, as in profile(Polygon, Point)")
    with Recorder() as recorder:
        for cls in classes:
            recorder.watch(cls)
        yield Report(recorder)
