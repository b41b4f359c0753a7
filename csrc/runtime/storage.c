#include "runtime.h"

int export_storage(PyObject *runtime)
{
    return 0;
}
