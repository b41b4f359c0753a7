"""Object code on disk. An entry is named by all that it was made from, so it is never stale."""

from __future__ import annotations

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path


def entry_path(folder: Path, *sources: object) -> Path:
    return folder / f"{hashlib.sha256(repr(sources).encode()).hexdigest()}.bin"


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def read(path: Path) -> bytes | None:
    """The code, unless the entry is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    size = hashlib.sha256().digest_size
    return stored[size:] if stored[:size] == _checksum(path, stored[size:]) else None


def write(path: Path, code: bytes) -> None:
    """Stores the whole entry or nothing. Raises OSError if the folder cannot take it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(_checksum(path, code) + code)
        with suppress(PermissionError):  # on Windows, while another process reads the same entry
            os.replace(draft, path)
