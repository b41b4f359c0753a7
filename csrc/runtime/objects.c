#include "runtime.h"

int export_objects(PyObject *runtime)
{
    return 0;
}
