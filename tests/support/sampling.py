"""Chooses the compiled tests that a shortened run keeps, differently for each state of the tree."""

import hashlib

# What every copy of the tree has. Those for the sanitizers and the emulators have no git history.
FOLDERS = ("packed", "csrc", "tests", "examples", "docs")
SUFFIXES = (".py", ".pyi", ".c", ".h", ".md")


def seed_of(root):
    """A digest of the source files, which builds and caches leave as it is."""
    digest = hashlib.sha256()
    files = (path for folder in FOLDERS for path in (root / folder).rglob("*"))
    for name in sorted(p.relative_to(root).as_posix() for p in files if p.suffix in SUFFIXES):
        digest.update(name.encode() + b"\0" + (root / name).read_bytes())
    return digest.hexdigest()[:8]


def is_chosen(test, seed, step):
    """True for about one test in `step`."""
    return int.from_bytes(hashlib.sha256(f"{seed} {test}".encode()).digest()) % step == 0
