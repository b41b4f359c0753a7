#include "runtime.h"

int export_dispatcher(PyObject *runtime)
{
    return 0;
}
