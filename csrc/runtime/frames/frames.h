/* Where compiled code has got to: the frames of its generators, and the line that is running. */
#ifndef PK_FRAMES_H
#define PK_FRAMES_H

#include "runtime/runtime.h"

int export_generators(PyObject *runtime);
int export_sampler(PyObject *runtime);

#endif
