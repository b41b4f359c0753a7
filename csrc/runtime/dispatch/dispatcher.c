/* A call of a compiled function: try each version, and compile another if none fits.
 *
 * Any Python code, and so any other call, may run while a version is tested or runs. A call
 * therefore works on references of its own. packed/_compiler/runtime/dispatcher.py has the rest. */
#include "dispatcher.h"

#include "core/host/stack.h"

#define MOST_VERSIONS 64
#define MOST_COMPILATIONS 3 /* for one call */
/* Seconds to wait for another thread to compile. It may be in a finalizer that waits for us. */
#define LONGEST_WAIT 30
/* Levels of recursion that the compiler has, however near the program is to Python's limit. */
#define COMPILER_DEPTH 500

PyObject *mismatch;

/* One thread compiles at a time. The lock is recursive, so whoever has it and finds `is_compiling`
 * set is interrupting a compilation of its own. Both are kept in C, out of Ctrl-C's reach. */
static PyObject *compiler_lock;
static bool is_compiling;

/* Compiled code has no frames, so only this tells that the innermost one may not be the caller. */
static _Thread_local int calls_in_progress;

typedef struct {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    PyObject *function;
    PyObject *changed; /* a set */
    /* The rest is under the object's lock. */
    PyObject *interpreted; /* the code that the compiler declined, or NULL */
    Py_ssize_t compilations, count;
    Entry *entries[MOST_VERSIONS]; /* the most recently used first */
} Dispatcher;

/* How a step of a call ends. */
typedef enum {
    ENDED, /* with a result or an exception */
    NO_FIT,
    INTERPRET,
    COMPILED,
    OVERTAKEN, /* another thread has compiled meanwhile */
} Outcome;

/* It needs no `clear`: a cycle through it passes through its dispatcher. */
static int entry_traverse(Entry *self, visitproc visit, void *arg)
{
    Py_VISIT(self->code);
    Py_VISIT(self->version);
    Py_VISIT(self->changed);
    int result = 0;
    for (Py_ssize_t i = 0; result == 0 && i < Py_SIZE(self); i++) {
        result = visit_watch(&self->watches[i], visit, arg);
    }
    return result;
}

static void entry_dealloc(Entry *self)
{
    PyObject_GC_UnTrack(self);
    for (Py_ssize_t i = 0; i < Py_SIZE(self); i++) {
        release_watch(&self->watches[i]);
    }
    Py_XDECREF(self->code);
    Py_XDECREF(self->version);
    Py_XDECREF(self->changed);
    PyObject_GC_Del(self);
}

static PyTypeObject EntryType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "packed._core.Entry",
    .tp_basicsize = offsetof(Entry, watches),
    .tp_itemsize = sizeof(Watch),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)entry_traverse,
    .tp_dealloc = (destructor)entry_dealloc,
};

static void group_lasting_watches(Entry *self)
{
    Watch *first = self->watches, *end = first + Py_SIZE(self);
    for (Watch *watch = first; watch < end && watch->must_last; watch++) {
        first = watch->owner == first->owner && watch->source == first->source ? first : watch;
        first->alike++;
        self->lasting_count++;
    }
}

/* From `(address, watches, runs_python, version)`. */
static Entry *new_entry(Dispatcher *dispatcher, PyObject *parts, PyObject *code)
{
    unsigned long long address;
    PyObject *watches, *version;
    int runs_python;
    if (!PyArg_ParseTuple(parts, "KO!pO", &address, &PyTuple_Type, &watches, &runs_python,
                          &version)) {
        return NULL;
    }
    Entry *self = (Entry *)PyType_GenericAlloc(&EntryType, PyTuple_GET_SIZE(watches));
    if (self == NULL) {
        return NULL;
    }
    self->run = (PyObject * (*)(PyObject *const *))(uintptr_t)address;
    self->code = Py_NewRef(code);
    self->version = Py_NewRef(version);
    self->changed = Py_NewRef(dispatcher->changed);
    self->runs_python = runs_python;
    self->serial = dispatcher->compilations;
    for (Py_ssize_t i = 0; i < Py_SIZE(self); i++) {
        if (parse_watch(PyTuple_GET_ITEM(watches, i), &self->watches[i]) < 0) {
            Py_DECREF(self);
            return NULL;
        }
        self->weak_count += self->watches[i].is_weak;
    }
    group_lasting_watches(self);
    return self;
}

/* A dispatcher's state at one moment. */
typedef struct {
    bool is_interpreted;
    Py_ssize_t compilations, count;
    Entry *entries[MOST_VERSIONS];
} Snapshot;

static inline void take_snapshot(Dispatcher *self, PyObject *code, Snapshot *snapshot)
{
    LOCK(self);
    snapshot->is_interpreted = self->interpreted == code;
    snapshot->compilations = self->compilations;
    snapshot->count = self->count;
    for (Py_ssize_t i = 0; i < self->count; i++) {
        snapshot->entries[i] = (Entry *)Py_NewRef(self->entries[i]);
    }
    UNLOCK();
}

static inline void release_snapshot(Snapshot *snapshot)
{
    for (Py_ssize_t i = 0; i < snapshot->count; i++) {
        Py_DECREF(snapshot->entries[i]);
    }
}

/* These three need the dispatcher's lock. */
static bool take_out(Dispatcher *self, Entry *entry)
{
    for (Py_ssize_t i = 0; i < self->count; i++) {
        if (self->entries[i] == entry) {
            self->count--;
            for (; i < self->count; i++) {
                self->entries[i] = self->entries[i + 1];
            }
            return true;
        }
    }
    return false;
}

static void put_first(Dispatcher *self, Entry *entry)
{
    for (Py_ssize_t i = self->count++; i > 0; i--) {
        self->entries[i] = self->entries[i - 1];
    }
    self->entries[0] = entry;
}

static void drop(Dispatcher *self, Entry *entry)
{
    if (take_out(self, entry)) {
        Py_DECREF(entry);
    }
}

static inline Outcome try_entry(Dispatcher *self, Entry *entry, PyObject *code,
                                PyObject *const *bound, PyObject **result)
{
    Held held;
    int is_valid =
        make_places(&held, entry->weak_count) < 0 ? -1 : entry->code == code && !entry->replaced;
    if (is_valid > 0 && Py_SIZE(entry) > 0) {
        is_valid = test_watches(entry->watches, Py_SIZE(entry), held.items, self->changed);
    }
    *result = is_valid > 0 ? run_entry(entry, bound) : NULL;
    let_go(&held);
    if (is_valid == 0) {
        LOCK(self);
        drop(self, entry);
        UNLOCK();
        return NO_FIT;
    }
    if (*result == mismatch) {
        Py_CLEAR(*result);
        return NO_FIT;
    }
    return ENDED;
}

static inline Outcome try_entries(Dispatcher *self, const Snapshot *snapshot, PyObject *code,
                                  PyObject *const *bound, PyObject **result)
{
    for (Py_ssize_t i = 0; i < snapshot->count; i++) {
        Entry *entry = snapshot->entries[i];
        if (try_entry(self, entry, code, bound, result) == NO_FIT) {
            continue;
        }
        if (i > 0) {
            LOCK(self);
            if (take_out(self, entry)) {
                put_first(self, entry);
            }
            UNLOCK();
        }
        return ENDED;
    }
    return NO_FIT;
}

static PyObject *call_compiler(Dispatcher *self, PyObject *code, PyObject *const *bound)
{
    PyObject *arguments = PyTuple_New(count_parameters((PyCodeObject *)code));
    if (arguments == NULL) {
        return NULL;
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arguments); i++) {
        PyTuple_SET_ITEM(arguments, i, Py_NewRef(bound[i]));
    }
    is_compiling = true;
    PyObject *parts = call_method(PY_COMPILE_VERSION, self, "OO", arguments, self->changed);
    is_compiling = false;
    Py_DECREF(arguments);
    return parts;
}

/* Only the holder of `compiler_lock` adds entries, so the room that it saw is still there. */
static Outcome add_version(Dispatcher *self, PyObject *code, PyObject *parts)
{
    if (PyFunction_GET_CODE(self->function) != code) {
        return COMPILED; /* from which code is unknown, so it is thrown away */
    }
    Entry *entry = NULL;
    if (parts != Py_None && (entry = new_entry(self, parts, code)) == NULL) {
        return ENDED;
    }
    LOCK(self);
    self->compilations++;
    if (entry != NULL) {
        put_first(self, entry);
    } else {
        Py_XSETREF(self->interpreted, Py_NewRef(code));
    }
    UNLOCK();
    return entry ? COMPILED : INTERPRET;
}

/* True, or False if it has waited too long. */
static PyObject *lock_compiler(void)
{
    return PyObject_CallMethod(compiler_lock, "acquire", "ii", 1, LONGEST_WAIT);
}

/* No error that is set is lost. */
static void unlock_compiler(void)
{
    PyObject *error = PyErr_Occurred() ? PyErr_GetRaisedException() : NULL;
    PyObject *result = PyObject_CallMethod(compiler_lock, "release", NULL);
    if (result == NULL) {
        PyErr_WriteUnraisable(compiler_lock);
    }
    Py_XDECREF(result);
    if (error != NULL) {
        PyErr_SetRaisedException(error);
    }
}

/* Gives NO_FIT once there is room for another version. */
static Outcome evict_oldest(Dispatcher *self)
{
    PyObject *answer = call_method(PY_MAY_EVICT, self, "()");
    Outcome outcome = answer == NULL ? ENDED : answer == Py_True ? NO_FIT : INTERPRET;
    Py_XDECREF(answer);
    LOCK(self);
    if (outcome == NO_FIT && self->count == MOST_VERSIONS) {
        drop(self, self->entries[MOST_VERSIONS - 1]);
    }
    UNLOCK();
    return outcome;
}

/* `seen` is the number of compilations whose versions the caller has tried. */
static Py_NO_INLINE Outcome compile(Dispatcher *self, PyObject *code, PyObject *const *bound,
                                    Py_ssize_t seen)
{
    bool is_full;
    LOCK(self);
    is_full = self->count == MOST_VERSIONS && self->compilations == seen;
    UNLOCK();
    Outcome room = is_full ? evict_oldest(self) : NO_FIT;
    if (room != NO_FIT) {
        return room;
    }
    Depth loan = borrow_depth(COMPILER_DEPTH);
    PyObject *answer = lock_compiler();
    Outcome outcome = answer ? INTERPRET : ENDED;
    if (answer == Py_True) {
        if (self->compilations != seen) {
            outcome = OVERTAKEN;
        } else if (!is_compiling) {
            PyObject *parts = call_compiler(self, code, bound);
            outcome = parts ? add_version(self, code, parts) : ENDED;
            Py_XDECREF(parts);
        }
        unlock_compiler();
    }
    repay_depth(loan);
    Py_XDECREF(answer);
    return outcome;
}

/* The call is half done and cannot be interpreted, so this goes ahead even without the lock. */
int compile_general(PyObject *general)
{
    Depth loan = borrow_depth(COMPILER_DEPTH);
    PyObject *answer = lock_compiler();
    PyObject *done = answer ? PyObject_CallMethod(general, "compile", "O", general) : NULL;
    int status = done ? 0 : -1;
    if (answer == Py_True) {
        unlock_compiler();
    }
    repay_depth(loan);
    Py_XDECREF(answer);
    Py_XDECREF(done);
    return status;
}

static inline Outcome dispatch(Dispatcher *self, PyObject *code, PyObject *const *bound,
                               bool may_compile, PyObject **result)
{
    Snapshot snapshot;
    take_snapshot(self, code, &snapshot);
    Outcome outcome =
        snapshot.is_interpreted ? INTERPRET : try_entries(self, &snapshot, code, bound, result);
    release_snapshot(&snapshot);
    if (outcome != NO_FIT) {
        return outcome;
    }
    return may_compile ? compile(self, code, bound, snapshot.compilations) : INTERPRET;
}

static inline Outcome bind_and_dispatch(Dispatcher *self, Arguments given, bool may_compile,
                                        PyObject **result)
{
    PyCodeObject *code = (PyCodeObject *)Py_NewRef(PyFunction_GET_CODE(self->function));
    Py_ssize_t count = count_parameters(code);
    bool is_plain = !given.keywords && given.count == count && code->co_argcount == count;
    Held held;
    int is_bound = 1;
    if (!is_plain) {
        is_bound = make_places(&held, count) < 0
                       ? -1
                       : bind_arguments(self->function, code, given, held.items);
    }
    Outcome outcome = is_bound < 0 ? ENDED : INTERPRET;
    if (is_bound > 0) {
        PyObject *const *bound = is_plain ? given.args : held.items;
        outcome = dispatch(self, (PyObject *)code, bound, may_compile, result);
    }
    if (!is_plain) {
        let_go(&held);
    }
    Py_DECREF(code);
    return outcome;
}

static PyObject *interpret(PyObject *self, PyObject *const *args, size_t count, PyObject *keywords)
{
    return PyObject_Vectorcall(((Dispatcher *)self)->function, args, count, keywords);
}

static PyObject *call(PyObject *self, PyObject *const *args, size_t count, PyObject *keywords)
{
    if (!pk_has_stack()) { /* Python's own limit may have been raised past the stack's */
        PyErr_SetString(PyExc_RecursionError, "maximum recursion depth exceeded in compiled code");
        return NULL;
    }
    if (Py_IsFinalizing()) { /* any call may need the compiler, whose modules are being cleared */
        return interpret(self, args, count, keywords);
    }
    if (Py_EnterRecursiveCall(" in a compiled function")) {
        return NULL;
    }
    Arguments given = {args, PyVectorcall_NARGS(count), keywords};
    PyObject *result = NULL;
    Outcome outcome;
    int rounds = 0, compilations = 0;
    size_t first_serial = open_serials();
    calls_in_progress++;
    do {
        bool may_compile = compilations < MOST_COMPILATIONS && rounds++ < MOST_VERSIONS;
        outcome = bind_and_dispatch((Dispatcher *)self, given, may_compile, &result);
        compilations += outcome == COMPILED;
    } while (outcome == COMPILED || outcome == OVERTAKEN);
    calls_in_progress--;
    close_serials(first_serial);
    Py_LeaveRecursiveCall();
    finish_allocating();
    return outcome == INTERPRET ? interpret(self, args, count, keywords) : result;
}

static PyObject *bind_as_method(PyObject *self, PyObject *instance, PyObject *cls)
{
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *dispatcher_new(PyTypeObject *cls, PyObject *args, PyObject *keywords)
{
    PyObject *function;
    int is_disabled;
    if (!PyArg_ParseTuple(args, "O!p", &PyFunction_Type, &function, &is_disabled)) {
        return NULL;
    }
    Dispatcher *self = (Dispatcher *)cls->tp_alloc(cls, 0);
    if (self == NULL) {
        return NULL;
    }
    self->vectorcall = is_disabled ? interpret : call;
    self->function = Py_NewRef(function);
    if ((self->changed = PySet_New(NULL)) == NULL) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

/* A class written in Python does not inherit the flags that make calls quick. */
static PyObject *dispatcher_init_subclass(PyObject *subclass, PyObject *unused)
{
    PyTypeObject *cls = (PyTypeObject *)subclass;
    if (cls->tp_call == PyVectorcall_Call && cls->tp_descr_get == bind_as_method) {
        cls->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR;
    }
    Py_RETURN_NONE;
}

static PyObject *dispatcher_versions(PyObject *self, PyObject *unused)
{
    Snapshot snapshot;
    take_snapshot((Dispatcher *)self, NULL, &snapshot);
    PyObject *versions = PyDict_New();
    for (Py_ssize_t i = 0; versions != NULL && i < snapshot.count; i++) {
        PyObject *serial = PyLong_FromSsize_t(snapshot.entries[i]->serial);
        if (serial == NULL || PyDict_SetItem(versions, serial, snapshot.entries[i]->version) < 0) {
            Py_CLEAR(versions);
        }
        Py_XDECREF(serial);
    }
    release_snapshot(&snapshot);
    return versions;
}

static int dispatcher_traverse(Dispatcher *self, visitproc visit, void *arg)
{
    Py_VISIT(self->function);
    Py_VISIT(self->changed);
    Py_VISIT(self->interpreted);
    for (Py_ssize_t i = 0; i < self->count; i++) {
        Py_VISIT(self->entries[i]);
    }
    return 0;
}

/* The function stays, so that a call is always safe; it can break a cycle itself. */
static int dispatcher_clear(Dispatcher *self)
{
    while (self->count > 0) {
        drop(self, self->entries[0]);
    }
    return 0;
}

static void dispatcher_dealloc(Dispatcher *self)
{
    PyObject_GC_UnTrack(self);
    dispatcher_clear(self);
    Py_XDECREF(self->function);
    Py_XDECREF(self->changed);
    Py_XDECREF(self->interpreted);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"__init_subclass__", dispatcher_init_subclass, METH_NOARGS | METH_CLASS, NULL},
    {"_versions", dispatcher_versions, METH_NOARGS, "The versions, by their serial numbers."},
    {NULL},
};

static PyMemberDef members[] = {
    {"py_func", T_OBJECT, offsetof(Dispatcher, function), READONLY, "The plain function."},
    {NULL},
};

static PyTypeObject DispatcherType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "packed._core.Dispatcher",
    .tp_doc = "Calls the version of a function that fits. A subclass has `_compile_version`.",
    .tp_basicsize = sizeof(Dispatcher),
    .tp_flags =
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Dispatcher, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = bind_as_method,
    .tp_new = dispatcher_new,
    .tp_traverse = (traverseproc)dispatcher_traverse,
    .tp_clear = (inquiry)dispatcher_clear,
    .tp_dealloc = (destructor)dispatcher_dealloc,
    .tp_methods = methods,
    .tp_members = members,
};

static PyObject *is_in_compiled_call(PyObject *self, PyObject *unused)
{
    return PyBool_FromLong(calls_in_progress > 0);
}

int export_dispatcher(PyObject *runtime)
{
    static PyMethodDef in_call = {"is_in_compiled_call", is_in_compiled_call, METH_NOARGS, NULL};
    PyObject *threads = PyImport_ImportModule("_thread");
    compiler_lock = threads ? PyObject_CallMethod(threads, "RLock", NULL) : NULL;
    Py_XDECREF(threads);
    mismatch = compiler_lock ? PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type) : NULL;
    if (mismatch == NULL || PyType_Ready(&EntryType) < 0 || PyType_Ready(&DispatcherType) < 0 ||
        export_object(runtime, in_call.ml_name, PyCFunction_New(&in_call, NULL)) < 0 ||
        export_object(runtime, "mismatch", Py_NewRef(mismatch)) < 0 ||
        export_object(runtime, "compiler_lock", Py_NewRef(compiler_lock)) < 0) {
        return -1;
    }
    return export_object(runtime, "Dispatcher", Py_NewRef(&DispatcherType));
}
