/* What compiled code needs of pools. It follows a handle by itself. */
#include "runtime.h"
#include "python/pool/pools.h"

#include <stdatomic.h>

/* Compiled code makes the object for a handle only once that is needed, which may be just after its
 * record was added. So an add first sets one aside. */
static PyObject *_Atomic spare;

static int reserve_handle(void)
{
    if (atomic_load_explicit(&spare, memory_order_relaxed) != NULL) {
        return 0;
    }
    PyObject *made = handle_new(0);
    if (made == NULL) {
        return -1;
    }
    Py_XDECREF(atomic_exchange(&spare, made));
    return 0;
}

static PyObject *box_handle(uint64_t bits)
{
    PyObject *made = handle_new(bits);
    if (made == NULL && (made = atomic_exchange(&spare, NULL)) != NULL) {
        PyErr_Clear();
        ((Handle *)made)->bits = bits;
    }
    return made;
}

/* Takes over what the row owns, even if it fails. */
static int add_to_pool(Pool *pool, char *row)
{
    pk_span value = pk_rows(pool->rows->store->type, row, 1);
    if (reserve_handle() < 0 || pool_move_in(pool, &value) == 0) {
        release_values(&value);
        return -1;
    }
    return 0;
}

int export_slots(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(box_handle, "i64 -> ref", ALLOCATES | WRITES),
        ROUTINE(reserve_handle, "-> i32", EDITS),
        ROUTINE(add_to_pool, "ref ptr -> i32", EDITS),
        ROUTINE(pool_remove, "ref i64 -> i32", ANYTHING),
        OFFSET(Handle, bits),
        OFFSET(Pool, rows),
        OFFSET(Pool, index.key),
        OFFSET(Pool, index.slots),
        OFFSET(Pool, index.slot_count),
        OFFSET(Pool, index.owners),
        OFFSET(Pool, index.length),
        {NULL},
    };
    return export_table(runtime, table);
}
