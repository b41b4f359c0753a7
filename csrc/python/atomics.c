/* atomic_add, compare_exchange and Lock.
 *
 * No address is kept across Python code or a sleep: each step resolves its position afresh. */
#include "values.h"
#include "core/host/atomic.h"

/* A number or lock somewhere in storage. It holds its position's owner, which a cursor that it
 * was found through may let go of at any call into Python. */
typedef struct {
    Position at;
    const pk_type *type;
    PyObject *label;
} Cell;

/* The distance between the values at `at` in neighbouring rows; 0 where there are no rows. */
static int64_t row_stride(const Position *at)
{
    while (at->anchor == IN_MEMBER) {
        at = is_record(at->owner) ? record_body(at->owner) : &((Container *)at->owner)->at;
    }
    if (at->anchor == IN_RECORD) {
        return 0;
    }
    const Container *owner = (Container *)at->owner;
    const pk_type *row = &owner->item.info->type;
    return at->anchor == IN_STORE && owner->store->split ? row->columns[at->column].size
                                                         : row->size;
}

/* Call within LOCK(cell->at.root). */
static void *locate(const Cell *cell, bool writing)
{
    Place place;
    if (resolve_position(&cell->at, cell->type, &place) < 0) {
        return NULL;
    }
    if (writing && place.readonly) {
        PyErr_Format(AssignmentError, "%U is in read-only storage", cell->label);
        return NULL;
    }
    char *address = pk_span_lane(&place.span, &cell->type->whole).first;
    if (((uintptr_t)address | (uintptr_t)row_stride(&cell->at)) % (uintptr_t)cell->type->size) {
        PyErr_Format(LayoutError,
                     "%U is not aligned to %d bytes in every row, so it cannot be used atomically: "
                     "declare the classes that hold it with layout=\"c\", over an aligned buffer",
                     cell->label, (int)cell->type->size);
        return NULL;
    }
    return address;
}

/* Atomic numbers */

static const Field *find_number(PyObject *record, PyObject *name, Cell *cell)
{
    if (!is_record(record) || !PyUnicode_Check(name)) {
        PyErr_Format(PyExc_TypeError, "expected a record and a field name, not %s and %s",
                     Py_TYPE(record)->tp_name, Py_TYPE(name)->tp_name);
        return NULL;
    }
    const Info *info = record_info(record);
    const Field *field = field_named(info, name);
    if (field == NULL) {
        PyErr_Format(PyExc_AttributeError, "%U has no field %R", info->name, name);
        return NULL;
    }
    if (!field->info->is_number || field->at.bit_width) {
        PyErr_Format(PyExc_TypeError, "%U is %s%U, and only a plain number can be used atomically",
                     field->label, field->at.bit_width ? "a bitfield of " : "", field->info->name);
        return NULL;
    }
    if (field->at.is_final || info->type.is_frozen) {
        PyErr_Format(AssignmentError, "%U is %s and cannot be changed", field->label,
                     field->at.is_final ? "final" : "frozen");
        return NULL;
    }
    Position parent;
    LOCK(record_root(record));
    parent = record_position(record);
    Py_INCREF(parent.owner);
    UNLOCK();
    *cell = (Cell){field_position(parent, &field->at), field->at.type, field->label};
    return field;
}

static int load_cell(const Cell *cell, char *bytes)
{
    void *address;
    LOCK(cell->at.root);
    address = locate(cell, true);
    if (address != NULL) {
        pk_atomic_load(address, bytes, cell->type->size);
    }
    UNLOCK();
    return address == NULL ? -1 : 0;
}

/* 1 if stored; 0 if something else was there, which `seen` then holds. */
static int exchange_cell(const Cell *cell, char *seen, const char *desired)
{
    int stored;
    LOCK(cell->at.root);
    void *address = locate(cell, true);
    stored = address ? pk_atomic_compare_exchange(address, seen, desired, cell->type->size) : -1;
    UNLOCK();
    return stored;
}

static bool has_arguments(const char *function, Py_ssize_t given, Py_ssize_t wanted)
{
    if (given != wanted) {
        PyErr_Format(PyExc_TypeError, "%s() takes %zd arguments (%zd given)", function, wanted,
                     given);
    }
    return given == wanted;
}

/* A plain int or float, so that a NumPy scalar cannot wrap or narrow the sum. */
static PyObject *plain_amount(const Field *field, PyObject *amount)
{
    pk_kind kind = field->at.type->kind;
    if (kind != PK_BOOL && PyIndex_Check(amount)) {
        return PyNumber_Index(amount);
    }
    if (kind == PK_FLOAT && PyNumber_Check(amount) && !PyComplex_Check(amount)) {
        return PyNumber_Float(amount);
    }
    return PyErr_Format(PyExc_TypeError, "%U is %U, so %R cannot be added to it", field->label,
                        field->info->name, amount);
}

static PyObject *atomic_add(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    Cell cell;
    const Field *field;
    char seen[8] = {0}, desired[8] = {0};
    if (!has_arguments("atomic_add", count, 3) || !(field = find_number(args[0], args[1], &cell))) {
        return NULL;
    }
    PyObject *amount = plain_amount(field, args[2]), *previous = NULL;
    int stored = amount ? load_cell(&cell, seen) : -1;
    while (stored == 0) {
        Py_XSETREF(previous, decode_leaf(field, seen));
        PyObject *sum = previous ? PyNumber_Add(previous, amount) : NULL;
        bool fits = sum != NULL && encode_leaf(field, sum, desired) == 0;
        Py_XDECREF(sum);
        stored = fits ? exchange_cell(&cell, seen, desired) : -1;
    }
    Py_DECREF(cell.at.owner);
    Py_XDECREF(amount);
    if (stored < 0) {
        Py_CLEAR(previous);
    }
    return previous;
}

static PyObject *compare_exchange(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    Cell cell;
    const Field *field;
    char seen[8] = {0}, desired[8] = {0};
    if (!has_arguments("compare_exchange", count, 4) ||
        !(field = find_number(args[0], args[1], &cell))) {
        return NULL;
    }
    PyObject *previous = NULL;
    bool fit = encode_leaf(field, args[2], seen) == 0 && encode_leaf(field, args[3], desired) == 0;
    int done = fit ? load_cell(&cell, seen) : -1;
    while (done == 0) {
        /* Values are compared, not bytes, so `previous == old` tells the caller what happened. */
        Py_XSETREF(previous, decode_leaf(field, seen));
        int equal = previous ? PyObject_RichCompareBool(previous, args[2], Py_EQ) : -1;
        done = equal < 0 ? -1 : !equal ? 1 : exchange_cell(&cell, seen, desired);
    }
    Py_DECREF(cell.at.owner);
    if (done < 0) {
        Py_CLEAR(previous);
    }
    return previous;
}

/* Lock */

typedef struct {
    PyObject_HEAD
    Cell cell; /* here it owns the label too */
    Info *info;
} Lock;

static PyTypeObject LockType;

bool is_lock(PyObject *object)
{
    return Py_IS_TYPE(object, &LockType);
}

PyObject *lock_at(const Field *field, const Position *at)
{
    Cell cell = {*at, field->at.type, field->label};
    Py_INCREF(cell.at.owner);
    Lock *lock = PyObject_GC_New(Lock, &LockType);
    if (lock == NULL) {
        Py_DECREF(cell.at.owner);
        return NULL;
    }
    lock->cell = cell;
    lock->info = (Info *)Py_NewRef(field->info);
    Py_INCREF(cell.label);
    PyObject_GC_Track(lock);
    return (PyObject *)lock;
}

static int lock_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((Lock *)self)->cell.at.owner);
    Py_VISIT(((Lock *)self)->info);
    return 0;
}

static void lock_dealloc(PyObject *self)
{
    Lock *lock = (Lock *)self;
    PyObject_GC_UnTrack(self);
    Py_DECREF(lock->cell.at.owner);
    Py_DECREF(lock->cell.label);
    Py_DECREF(lock->info);
    PyObject_GC_Del(self);
}

static bool is_held(void *address)
{
    return pk_lock_is_held(address);
}

static int lock_step(PyObject *self, bool (*step)(void *address))
{
    const Cell *cell = &((Lock *)self)->cell;
    int result;
    LOCK(cell->at.root);
    void *address = locate(cell, step != is_held);
    result = address ? step(address) : -1;
    UNLOCK();
    return result;
}

static PyObject *bool_or_error(int result)
{
    return result < 0 ? NULL : PyBool_FromLong(result);
}

static PyObject *acquire_within(PyObject *self, double timeout)
{
    int acquired = lock_step(self, pk_lock_try);
    if (acquired != 0 || timeout == 0) {
        return bool_or_error(acquired);
    }
    pk_wait wait = pk_wait_start(timeout);
    for (bool in_time = true; acquired == 0 && in_time;) {
        PyThreadState *thread = PyEval_SaveThread();
        in_time = pk_wait_pause(&wait);
        PyEval_RestoreThread(thread);
        acquired = PyErr_CheckSignals() < 0 ? -1 : lock_step(self, pk_lock_try);
    }
    return bool_or_error(acquired);
}

static PyObject *lock_acquire(PyObject *self, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"blocking", "timeout", NULL};
    int blocking = 1;
    PyObject *limit = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|pO:acquire", names, &blocking, &limit)) {
        return NULL;
    }
    double timeout = limit == Py_None ? -1 : PyFloat_AsDouble(limit);
    if (timeout == -1 && PyErr_Occurred()) {
        return NULL;
    }
    if (isnan(timeout) || (timeout < 0 && timeout != -1)) {
        return PyErr_Format(PyExc_ValueError, "timeout must be None or at least 0, not %R", limit);
    }
    if (!blocking && timeout != -1) {
        return PyErr_Format(PyExc_ValueError, "a call with blocking=False takes no timeout");
    }
    return acquire_within(self, blocking ? timeout : 0);
}

static PyObject *lock_enter(PyObject *self, PyObject *unused)
{
    return acquire_within(self, -1);
}

static PyObject *lock_release(PyObject *self, PyObject *unused)
{
    int released = lock_step(self, pk_lock_release);
    if (released == 0) {
        PyErr_Format(PyExc_RuntimeError, "%U is not held, so it cannot be released",
                     ((Lock *)self)->cell.label);
    }
    return released > 0 ? Py_NewRef(Py_None) : NULL;
}

static PyObject *lock_locked(PyObject *self, PyObject *unused)
{
    return bool_or_error(lock_step(self, is_held));
}

static PyObject *lock_repr(PyObject *self)
{
    return PyUnicode_FromFormat("<packed.Lock %U>", ((Lock *)self)->cell.label);
}

static PyObject *lock_new(PyTypeObject *cls, PyObject *args, PyObject *kwargs)
{
    return PyErr_Format(PyExc_TypeError,
                        "a packed.Lock exists only as a field of a record: declare "
                        "`lock: packed.Lock = packed.ZERO`");
}

static PyMethodDef lock_methods[] = {
    {"acquire", AS_METHOD(lock_acquire), METH_VARARGS | METH_KEYWORDS,
     "acquire($self, /, blocking=True, timeout=None)\n--\n\n"
     "Takes the lock, waiting for at most `timeout` seconds, and says whether it did."},
    {"release", lock_release, METH_NOARGS,
     "release($self, /)\n--\n\nFrees the lock, whichever thread or process took it."},
    {"locked", lock_locked, METH_NOARGS, "locked($self, /)\n--\n\nWhether the lock is held."},
    {"__enter__", lock_enter, METH_NOARGS, "__enter__($self, /)\n--\n\n"},
    {"__exit__", lock_release, METH_VARARGS, "__exit__($self, /, *exception)\n--\n\n"},
    {NULL},
};

static PyTypeObject LockType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "packed.Lock",
    .tp_doc = "A field of four bytes that excludes other threads and processes. Not re-entrant.",
    .tp_basicsize = sizeof(Lock),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = lock_new,
    .tp_dealloc = lock_dealloc,
    .tp_traverse = lock_traverse,
    .tp_repr = lock_repr,
    .tp_methods = lock_methods,
};

static PyMethodDef functions[] = {
    {"atomic_add", AS_METHOD(atomic_add), METH_FASTCALL,
     "atomic_add($module, record, field, amount, /)\n--\n\n"
     "Adds to a field in one indivisible step, and returns the previous value."},
    {"compare_exchange", AS_METHOD(compare_exchange), METH_FASTCALL,
     "compare_exchange($module, record, field, old, new, /)\n--\n\n"
     "Stores `new` if the field equals `old`, in one step, and returns the previous value."},
    {NULL},
};

int add_atomics(PyObject *module)
{
    return PyModule_AddType(module, &LockType) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
