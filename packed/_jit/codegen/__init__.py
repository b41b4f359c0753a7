"""Writing LLVM code, refusing to, and naming what was compiled."""
