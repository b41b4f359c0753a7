"""The types of values, and how they are joined. Other code names them as in `ty.Int`."""

from packed._compiler.infer.ty.frames import *
from packed._compiler.infer.ty.functions import *
from packed._compiler.infer.ty.iterators import *
from packed._compiler.infer.ty.lattice import *
from packed._compiler.infer.ty.scalars import *
