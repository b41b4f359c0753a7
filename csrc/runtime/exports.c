/* _core.runtime: the addresses, offsets and objects that generated code is built on. */
#include "builtins/builtins.h"

int export_object(PyObject *runtime, const char *name, PyObject *value)
{
    int result = value ? PyDict_SetItemString(runtime, name, value) : -1;
    Py_XDECREF(value);
    return result;
}

int export_table(PyObject *runtime, const Export *table)
{
    PyObject *routines = PyDict_GetItemString(runtime, "routines");
    for (; table->name != NULL; table++) {
        PyObject *value = table->function ? PyLong_FromSize_t((uintptr_t)table->function)
                                          : PyLong_FromLongLong(table->number);
        if (export_object(runtime, table->name, value) < 0) {
            return -1;
        }
        if (table->signature != NULL &&
            export_object(routines, table->name,
                          Py_BuildValue("si", table->signature, table->effects)) < 0) {
            return -1;
        }
    }
    return 0;
}

static int (*const parts[])(PyObject *) = {
    export_atomics,    export_buffers, export_calls,     export_dispatcher, export_gil,
    export_objects,    export_pins,    export_pool,      export_storage,    export_strings,
    export_text,       export_times,   export_twister,   export_slots,      export_decimals,
    export_allocation, export_counts,  export_classes,   export_dicts,      export_heaps,
    export_lists,      export_tuples,  export_instances, export_protocols,  export_serials,
};

int add_runtime(PyObject *module)
{
    PyObject *runtime = PyDict_New();
    int result = runtime ? export_object(runtime, "routines", PyDict_New()) : -1;
    for (size_t i = 0; result == 0 && i < Py_ARRAY_LENGTH(parts); i++) {
        result = parts[i](runtime);
    }
    result = result < 0 ? -1 : PyModule_AddObjectRef(module, "runtime", runtime);
    Py_XDECREF(runtime);
    return result;
}
