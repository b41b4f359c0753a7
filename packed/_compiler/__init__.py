"""The compiler: bytecode to machine code. `pipeline.py` lists its stages."""
