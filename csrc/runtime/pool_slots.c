/* What compiled code needs of pools. It follows a handle by itself. */
#include "runtime.h"
#include "python/pool/pools.h"

/* Takes over what the row owns, even if it fails. */
static int add_to_pool(Pool *pool, char *row)
{
    pk_span value = pk_rows(pool->rows->store->type, row, 1);
    if (pool_move_in(pool, &value) == 0) {
        release_values(&value);
        return -1;
    }
    return 0;
}

int export_slots(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(handle_new),
        ROUTINE(add_to_pool),
        ROUTINE(pool_remove),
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
