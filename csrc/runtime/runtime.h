/* What compiled code calls and reads. Each file lists its own part, and exports.c publishes them
 * all by name in the dict `_core.runtime`. */
#ifndef PK_RUNTIME_H
#define PK_RUNTIME_H

#include "python/values.h"

/* What a routine may do. These are the bits of `Effect` and `Trait` in ir/effects.py. */
enum {
    READS = 1 << 0,
    WRITES = 1 << 1,
    RESHAPES = 1 << 2,
    RUNS_PYTHON = 1 << 3,
    NEEDS_GIL = 1 << 4,
    FAILS = 1 << 5,
    BOXES = 1 << 6,    /* it makes an immutable object, which can serve for equal arguments */
    CALLS = 1 << 7,    /* it calls an object */
    PROTOCOL = 1 << 8, /* it calls a special method of its first or second operand */

    PURE = 0,
    LOOKS = READS | NEEDS_GIL,
    ALLOCATES = NEEDS_GIL | FAILS,
    EDITS = READS | WRITES | RESHAPES | NEEDS_GIL | FAILS,
    ANYTHING = EDITS | RUNS_PYTHON,
};

/* A function's address, or else a number. A table of them ends with one that has no name. */
typedef struct {
    const char *name;
    void (*function)(void);
    int64_t number;
    const char *signature;
    int effects;
} Export;

/* A function that compiled code calls. Its signature has the IR's kinds, as in "ref i64 -> ref".
 * `_core.runtime["routines"]` has the signature and the effects, for `Routine.named`. */
#define ROUTINE(name, signature, effects) {#name, (void (*)(void))name, 0, signature, effects}
#define NUMBER(name, value) {name, NULL, (int64_t)(value)}
#define OFFSET(type, member) NUMBER(#type "." #member, offsetof(type, member))

int export_table(PyObject *runtime, const Export *table);
/* Takes `value`, which may be NULL after an error. */
int export_object(PyObject *runtime, const char *name, PyObject *value);

/* signal_flag.c. An int that is not zero while a signal awaits its Python handler. */
const void *signal_flag(void);

/* calls.c. Runs Python's signal handlers, with or without the GIL. */
int handle_signals(void);

/* dispatch/dispatcher.c. Calls `compile` of a `General` of transforms/side_exits.py. */
int compile_general(PyObject *general);

/* builtins/classes.c. As `PyDict_GetItemRef`, in the dicts of a class and its bases. */
int get_class_attribute(PyTypeObject *cls, PyObject *name, PyObject **value);

/* memory/counts.c. A decref that may be made while an exception is set. */
void release_object(PyObject *object);

/* memory/allocation.c. For the end of each call. */
void finish_allocating(void);

/* memory/serials.c. For the start and end of each call. The second takes what the first gave. */
size_t open_serials(void);
void close_serials(size_t first);

/* One for each file. */
int export_allocation(PyObject *runtime);
int export_atomics(PyObject *runtime);
int export_buffers(PyObject *runtime);
int export_calls(PyObject *runtime);
int export_counts(PyObject *runtime);
int export_decimals(PyObject *runtime);
int export_dispatcher(PyObject *runtime);
int export_gil(PyObject *runtime);
int export_objects(PyObject *runtime);
int export_pins(PyObject *runtime);
int export_pool(PyObject *runtime);
int export_protocols(PyObject *runtime);
int export_serials(PyObject *runtime);
int export_slots(PyObject *runtime);
int export_storage(PyObject *runtime);
int export_strings(PyObject *runtime);
int export_text(PyObject *runtime);
int export_times(PyObject *runtime);
int export_twister(PyObject *runtime);

#endif
