"""From LLVM code to machine code: which passes run, and the loop rewrites that LLVM lacks."""
