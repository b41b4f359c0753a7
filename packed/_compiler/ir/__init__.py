"""Typed SSA on machine values, free of Python's semantics and of the processor.

Other layers name all of it through this package, as in `ir.Block`.
"""

from packed._compiler.ir.control_flow import *
from packed._compiler.ir.definitions import *
from packed._compiler.ir.editing import *
from packed._compiler.ir.effects import *
from packed._compiler.ir.emitter import *
from packed._compiler.ir.kinds import *
from packed._compiler.ir.liveness import *
from packed._compiler.ir.nodes import *
from packed._compiler.ir.opcodes import *
