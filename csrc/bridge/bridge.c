/* _core.bridge: the offsets, constants and function addresses that generated code is built on. */
#include "references.h"
#include "../core/atomic.h"
#include "../core/stack.h"

#include <stdatomic.h>

static PyObject *bridge;

PyObject *call_hook(const char *name, PyObject *arguments)
{
    PyObject *hook = arguments ? PyMapping_GetItemString(bridge, name) : NULL;
    PyObject *result = hook ? PyObject_Call(hook, arguments, NULL) : NULL;
    Py_XDECREF(hook);
    Py_XDECREF(arguments);
    return result;
}

PyObject *bridge_item(PyObject *name)
{
    return PyDict_GetItem(bridge, name);
}

/* packed/_jit keeps the answer alive for ever. */
static PyObject *packed_info(_Atomic(PyObject *) *cache, const char *key)
{
    PyObject *info = atomic_load_explicit(cache, memory_order_acquire);
    if (info == NULL) {
        PyGILState_STATE state = PyGILState_Ensure();
        PyObject *pending = PyErr_Occurred() ? PyErr_GetRaisedException() : NULL;
        /* The hook is Python code, which would free what the caller has borrowed. */
        info = PyDict_GetItemString(PyDict_GetItemString(bridge, "infos"), key);
        if (info == NULL) {
            info = call_hook("info_for", Py_BuildValue("(s)", key));
            Py_XDECREF(info);
        }
        PyErr_Clear();
        if (pending != NULL) {
            PyErr_SetRaisedException(pending);
        }
        PyGILState_Release(state);
        atomic_store_explicit(cache, info, memory_order_release);
    }
    return info;
}

/* 1 if acquired, 0 if the time ran out, -1 if a signal handler raised. The lock cannot move,
 * since its root is pinned. */
static int64_t packed_acquire(void *lock, double timeout)
{
    if (pk_lock_try(lock)) {
        return 1;
    }
    const double between_signals = 0.02;
    PyThreadState *thread = PyGILState_Check() ? PyEval_SaveThread() : NULL;
    int64_t result = 0;
    for (double left = timeout < 0 ? INFINITY : timeout; result == 0 && left > 0;
         left -= between_signals) {
        if (!(result = pk_lock_acquire(lock, fmin(left, between_signals)))) {
            PyGILState_STATE state = PyGILState_Ensure();
            result = PyErr_CheckSignals();
            PyGILState_Release(state);
        }
    }
    if (thread != NULL) {
        PyEval_RestoreThread(thread);
    }
    return result;
}

static int64_t packed_unlock(void *lock)
{
    return pk_lock_release(lock);
}

static PyObject *describe(PyObject *module, PyObject *object)
{
    if (!is_record(object) && !is_container(object) && !is_table(object)) {
        return PyErr_Format(PyExc_TypeError, "expected a record or a container");
    }
    Container *container = (Container *)object;
    const Info *info = is_record(object)       ? record_info(object)
                       : container->field_info ? container->field_info
                                               : container->item.info;
    return Py_BuildValue("OOO", info, is_in_pile(object) ? Py_True : Py_False,
                         numba_types_for(object));
}

static PyObject *needs_scrubbing(PyObject *module, PyObject *info)
{
    if (!Py_IS_TYPE(info, &InfoType)) {
        return PyErr_Format(PyExc_TypeError, "expected a TypeInfo");
    }
    return PyBool_FromLong(((Info *)info)->type.spot_count > 0);
}

static PyObject *encode_row(PyObject *module, PyObject *args)
{
    Info *info;
    PyObject *value;
    if (!PyArg_ParseTuple(args, "O!O", &InfoType, &info, &value)) {
        return NULL;
    }
    if (info->type.holds & PK_HOLDS_LISTS) {
        return PyErr_Format(PyExc_TypeError, "%U holds a list", info->name);
    }
    Staged staged;
    PyObject *row = NULL;
    if (staged_open(&staged, &info->type, 1) == 0 &&
        packed_read(info, value, staged.span.rows) == 0) {
        row = pk_moved_out_bytes(&staged.span) > 0
                  ? PyErr_Format(PyExc_TypeError,
                                 "this %U holds text that is too long to be a "
                                 "constant in compiled code: pass it as an argument",
                                 info->name)
                  : PyBytes_FromStringAndSize(staged.span.rows, (Py_ssize_t)info->type.size);
    }
    staged_close(&staged);
    return row;
}

static PyMethodDef functions[] = {
    {"encode_row", encode_row, METH_VARARGS, "A value's row form, without its references."},
    {"describe", describe, METH_O,
     "An argument's TypeInfo, whether it is a record in a pile, and where its Numba type is kept."},
    {"needs_scrubbing", needs_scrubbing, METH_O,
     "Whether a bitwise copy of the type is not yet a copy."},
};

#define MEMBER(prefix, type, name) {prefix "." #name, offsetof(type, name)}

static const struct {
    const char *name;
    size_t value;
} numbers[] = {
    MEMBER("store", pk_store, length),
    MEMBER("store", pk_store, capacity),
    MEMBER("store", pk_store, epoch),
    MEMBER("store", pk_store, guard),
    MEMBER("store", pk_store, columns),
    MEMBER("guard", pk_guard, state),
    MEMBER("guard", pk_guard, exports),
    MEMBER("list", pk_list, heap),
    MEMBER("list", pk_list, length),
    MEMBER("list", pk_list, capacity),
    MEMBER("list", pk_list, epoch),
    MEMBER("table", pk_table, count),
    MEMBER("table", pk_table, index),
    MEMBER("index", pk_index, mask),
    MEMBER("index", pk_index, shift),
    MEMBER("index", pk_index, position_bits),
    MEMBER("index", pk_index, room),
    MEMBER("index", pk_index, first),
    MEMBER("index", pk_index, positions),
    MEMBER("index", pk_index, gaps),
    MEMBER("index", pk_index, tags),
    MEMBER("seed", pk_seed, start),
    MEMBER("seed", pk_seed, factor),
    MEMBER("pin", Pin, guard),
    MEMBER("pin", Pin, store),
    MEMBER("pin", Pin, watch),
    MEMBER("pin", Pin, base),
    MEMBER("pin", Pin, writable),
    MEMBER("pin", Pin, index),
    MEMBER("pin", Pin, epoch),
    MEMBER("pin", Pin, column),
    MEMBER("pin", Pin, start),
    MEMBER("pin", Pin, step),
    MEMBER("pin", Pin, count),
    MEMBER("pin", Pin, is_pinned),
    {"TIDY_BITS", PK_TIDY_BITS},
    {"list.size", sizeof(pk_list)},
    {"pin.size", sizeof(Pin)},
    {"found.size", sizeof(Found)},
    {"pointer.size", sizeof(char *)},
    {"pointer.value", 0},
    {"SAFE_CHUNK_SHIFT", PK_SAFE_CHUNK_SHIFT},
    {"SAFE_CHUNK_COUNT", PK_SAFE_CHUNK_COUNT},
    {"CLAIMED", PK_CLAIMED},
    {"status.no_memory", PK_NO_MEMORY},
    {"status.readonly", PK_IS_READONLY},
    {"status.fixed", PK_IS_FIXED},
    {"status.exported", PK_IS_EXPORTED},
    {"status.busy", BRIDGE_BUSY},
    {"status.final", BRIDGE_FINAL},
};

#define SYMBOL(name) {"packed_" #name, (void (*)(void))packed_##name}

static const struct {
    const char *name;
    void (*function)(void);
} symbols[] = {
    SYMBOL(info),         SYMBOL(acquire),        SYMBOL(unlock),
    SYMBOL(pin),          SYMBOL(unpin),          SYMBOL(read),
    SYMBOL(locate),       SYMBOL(spares),         SYMBOL(create),
    SYMBOL(drop),         SYMBOL(permit),         SYMBOL(make_room),
    SYMBOL(insert),       SYMBOL(remove),         SYMBOL(grow),
    SYMBOL(swap),         SYMBOL(reverse),        SYMBOL(disturb),
    SYMBOL(overwrite),    SYMBOL(scrub),          SYMBOL(same_bits),
    SYMBOL(copy),         SYMBOL(record),         SYMBOL(root),
    SYMBOL(argument),     SYMBOL(slice),          SYMBOL(overlay),
    SYMBOL(find_in),      SYMBOL(find_row),       SYMBOL(find_item),
    SYMBOL(view),         SYMBOL(find_member),    SYMBOL(catch),
    SYMBOL(deliver),      SYMBOL(new_exception),  SYMBOL(trace),
    SYMBOL(matches),      SYMBOL(drop_exception), SYMBOL(poll),
    SYMBOL(twister),      SYMBOL(random),         SYMBOL(random_bits),
    SYMBOL(swap_gauss),   SYMBOL(has_stack),      SYMBOL(begin_parallel),
    SYMBOL(end_parallel), SYMBOL(permute),        SYMBOL(tidy_key),
    SYMBOL(missing_key),  SYMBOL(table_hash),     SYMBOL(table_find),
    SYMBOL(table_last),   SYMBOL(table_tidy),     SYMBOL(table_make_room),
    SYMBOL(table_insert), SYMBOL(table_remove),   SYMBOL(keep),
};

int put(PyObject *table, const char *name, PyObject *value)
{
    int result = value ? PyDict_SetItemString(table, name, value) : -1;
    Py_XDECREF(value);
    return result;
}

int add_bridge(PyObject *module)
{
    if (prepare_calls() < 0 || !(bridge = PyDict_New())) {
        return -1;
    }
    int result =
        put(bridge, "QuickCall", Py_NewRef(&QuickCallType)) ||
                put(bridge, "Watches", Py_NewRef(&WatchesType)) || add_text_symbols(bridge) ||
                put(bridge, "packed_hash_seed", PyLong_FromVoidPtr(&pk_hash_seed)) ||
                put(bridge, "packed_signal_flag", PyLong_FromSize_t((uintptr_t)signal_flag())) ||
                put(bridge, "packed_safe_chunks", PyLong_FromSize_t((uintptr_t)pk_safe_chunks))
            ? -1
            : 0;
    for (size_t i = 0; result == 0 && i < Py_ARRAY_LENGTH(numbers); i++) {
        result = put(bridge, numbers[i].name, PyLong_FromSize_t(numbers[i].value));
    }
    for (size_t i = 0; result == 0 && i < Py_ARRAY_LENGTH(symbols); i++) {
        result = put(bridge, symbols[i].name, PyLong_FromSize_t((uintptr_t)symbols[i].function));
    }
    for (size_t i = 0; result == 0 && i < Py_ARRAY_LENGTH(functions); i++) {
        result = put(bridge, functions[i].ml_name, PyCFunction_New(&functions[i], NULL));
    }
    result = result < 0 ? -1 : add_references(bridge);
    return result < 0 ? -1 : PyModule_AddObjectRef(module, "bridge", bridge);
}
