#include "runtime.h"

int export_calls(PyObject *runtime)
{
    return 0;
}
