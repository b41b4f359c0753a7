"""IR to machine code. Only this folder imports llvmlite."""
