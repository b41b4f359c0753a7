/* Everything of the Python layer's that C calls. The tests check that each entry exists.
 *
 * A function's module is imported when it is first called, so NumPy loads only if it is needed. */
#ifndef PK_CALLBACKS_H
#define PK_CALLBACKS_H

#include "compat.h"

/* The module, and the function in it. */
#define PYTHON_FUNCTIONS(X)                                                                        \
    X(OBJECTS_COLLECTED, "packed._compiler.runtime.collector", "objects_collected")                \
    X(REQUIRE_BYTES, "packed._schema.paths", "require_bytes")                                      \
    X(BUFFER_FORMAT, "packed._columns.pep3118", "buffer_format")                                   \
    X(CONVERTED_VALUE, "packed._columns.row_values", "converted")                                  \
    X(CONVERTED_REFERENCE, "packed._columns.row_values", "converted_reference")                    \
    X(REDEFINED_ROWS, "packed._columns.row_values", "redefined")                                   \
    X(CONVERTED_NUMBERS, "packed._formats.numpy_columns", "converted")                             \
    X(FINISH_OPTIONAL, "packed._columns.checked.optional", "finished")                             \
    X(ROW_RULES, "packed._records.row_rules", "row_rules")                                         \
    X(INFO_OF_INSTANCE, "packed._records.functions", "info_of_instance")                           \
    X(REPLACE_OTHER, "packed._records.functions", "replace_other")                                 \
    X(HAS_OWN_EQUALITY, "packed._records.comparing", "has_own_equality")                           \
    X(IMPORTED_ROWS, "packed._containers.sequences", "imported_rows")

/* The Python subclass of one of our types, and its method. */
#define PYTHON_METHODS(X)                                                                          \
    X(CHECK_ATTRIBUTES, "packed._records.ordinary._View", "_check_attributes_")                    \
    X(READ_COLUMN, "packed.Array", "_column")                                                      \
    X(STORE_COLUMN, "packed.Array", "_store_column")                                               \
    X(LOAD_ORDINARY, "packed.Array", "_load_ordinary")                                             \
    X(SLICE_CLASS, "packed.Array", "_slice_class")                                                 \
    X(EQUAL_KEY, "packed.HashMap", "_stand_in")                                                    \
    X(MAY_EVICT, "packed._compiler.runtime.dispatcher.Dispatcher", "_may_evict")                   \
    X(COMPILE_VERSION, "packed._compiler.runtime.dispatcher.Dispatcher", "_compile_version")

/* What is read whenever a container is made, and from what. */
#define PYTHON_ATTRIBUTES(Y)                                                                       \
    Y(ELEMENT, "a container class", "_element")                                                    \
    Y(FAMILY, "a container class", "_family")                                                      \
    Y(SPLITS, "its family", "splits")                                                              \
    Y(LAYOUT, "a table class", "_layout")                                                          \
    Y(TOLIST, "an array of NumPy's", "tolist")                                                     \
    Y(MASK, "a masked array", "_mask")                                                             \
    Y(HAS_ONE_FORM, "a logical type", "has_one_form")

#define AS_CONSTANT(constant, owner, name) PY_##constant,
typedef enum { PYTHON_FUNCTIONS(AS_CONSTANT) } PythonFunction;
typedef enum { PYTHON_METHODS(AS_CONSTANT) } PythonMethod;
typedef enum { PYTHON_ATTRIBUTES(AS_CONSTANT) PYTHON_NAME_COUNT } PythonAttribute;
#undef AS_CONSTANT

/* Interned names are found in the interpreter's cache of attributes. */
extern PyObject *python_names[PYTHON_NAME_COUNT];
int intern_names(void);

/* Each gives a new reference. `format` is Py_BuildValue's, for a tuple of the arguments. */
PyObject *python_function(PythonFunction which);
PyObject *call_function(PythonFunction which, const char *format, ...);
PyObject *call_method(PythonMethod which, void *self, const char *format, ...);

#endif
