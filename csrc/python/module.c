/* The module packed._core. Its types are static, so it serves one interpreter. */
#include "python/columns/optionals.h"
#include "python/values/decimals.h"
#include "values.h"

int add_runtime(PyObject *module);
int add_handled(PyObject *module);
int add_ir_atoms(PyObject *module);

PyObject *LayoutError, *AssignmentError, *StaleViewError, *PackedWarning;

static void retain(void *object)
{
    Py_INCREF((PyObject *)object);
}

static void release(void *object)
{
    Py_DECREF((PyObject *)object);
}

static int add_error(PyObject *module, PyObject **error, const char *name, const char *doc,
                     PyObject *base, PyObject *second_base)
{
    PyObject *bases = PyTuple_Pack(second_base ? 2 : 1, base, second_base);
    *error = bases ? PyErr_NewExceptionWithDoc(name, doc, bases, NULL) : NULL;
    Py_XDECREF(bases);
    return *error ? PyModule_AddType(module, (PyTypeObject *)*error) : -1;
}

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "packed._core",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit__core(void)
{
    /* The raw allocators need no GIL, and tracemalloc sees them. */
    pk_host = (pk_host_functions){PyMem_RawMalloc, PyMem_RawCalloc, PyMem_RawRealloc,
                                  PyMem_RawFree,   retain,          release};
    PyObject *module = PyModule_Create(&definition);
    if (module == NULL || declare_free_of_gil(module) < 0 || intern_names() < 0 ||
        add_error(module, &LayoutError, "packed.LayoutError",
                  "A type cannot be laid out, or its layout is not that of the data or C struct "
                  "that it was matched with.",
                  PyExc_TypeError, NULL) < 0 ||
        add_error(module, &AssignmentError, "packed.AssignmentError",
                  "A write was refused: `=` on a mutable record, which needs `store` or "
                  "`copy_from`, or a write to frozen, read-only or fixed-length storage.",
                  PyExc_AttributeError, PyExc_TypeError) < 0 ||
        add_error(module, &StaleViewError, "packed.StaleViewError",
                  "The record that a view named has been moved or removed. Index the container "
                  "again, or keep a copy from `load`.",
                  PyExc_RuntimeError, NULL) < 0 ||
        add_error(module, &PackedWarning, "packed.PackedWarning",
                  "The result is right, but something is slow or wasteful.", PyExc_UserWarning,
                  NULL) < 0 ||
        add_infos(module) < 0 || add_records(module) < 0 || add_record_classes(module) < 0 ||
        add_record_functions(module) < 0 || add_attributes(module) < 0 ||
        add_containers(module) < 0 || add_tables(module) < 0 || add_pools(module) < 0 ||
        add_exports(module) < 0 || add_borrowing(module) < 0 || add_strings(module) < 0 ||
        add_optionals(module) < 0 || add_mapped_files(module) < 0 || add_atomics(module) < 0 ||
        add_overflow_checks(module) < 0 || add_runtime(module) < 0 || add_handled(module) < 0 ||
        add_decimals(module) < 0 || add_ir_atoms(module) < 0 || add_numba_refusal() < 0) {
        Py_CLEAR(module);
    }
    return module;
}
