/* What compiled code needs to know of records and containers. */
#include "edits.h"
#include "core/table/keys.h"
#include "python/values/quick.h"

static int resolve_with_gil(PyObject *view, bool writing, Place *place)
{
    int result;
    PyGILState_STATE state = PyGILState_Ensure();
    LOCK(record_root(view));
    result = resolve_record(view, place);
    UNLOCK();
    if (result == 0 && writing) {
        result = check_writable(place, record_info(view)->name);
    }
    PyGILState_Release(state);
    return result;
}

/* As `locate_view`, for any view. It is apart so that the usual case needs no frame. */
static Py_NO_INLINE char *resolve_view(PyObject *view, int64_t writing, int64_t offset,
                                       int64_t column, int64_t column_offset)
{
    Place place;
    const Position *at = record_body(view);
    bool is_sound = !at->can_seek && is_plainly_valid(at, PK_CLOSED) &&
                    resolve_record(view, &place) == 0 && !(writing && place.readonly);
    if (!is_sound && resolve_with_gil(view, writing, &place) < 0) {
        return NULL;
    }
    pk_part part = {(int32_t)offset, 0, (int32_t)column, (int32_t)column_offset};
    return pk_span_lane(&place.span, &part).first;
}

/* The address of a part of a view, which is given by its place in both forms. The caller has the
 * GIL, or has pinned the view's root. */
static char *locate_view(PyObject *view, int64_t writing, int64_t offset, int64_t column,
                         int64_t column_offset)
{
    const Position *at = record_body(view);
    uint64_t barred = PK_CLOSED | (writing ? PK_READONLY : 0);
    if (at->can_seek || at->anchor != IN_STORE || !is_plainly_valid(at, barred)) {
        return resolve_view(view, writing, offset, column, column_offset);
    }
    const pk_store *store = ((Container *)at->owner)->store;
    if (!store->split) {
        return store->columns[0] + at->index * store->type->size + at->offset + offset;
    }
    column = at->column + (at->split ? column : 0);
    offset = at->split ? column_offset : at->offset + offset;
    return store->columns[column] + at->index * store->type->columns[column].size + offset;
}

static int is_spared(PyObject *label, Container *root, int64_t index, uint64_t epoch)
{
    return index < root->store->length && pk_store_spares(root->store, epoch, index);
}

/* What a class's own __init__ starts from. */
static PyObject *begin_record(PyTypeObject *cls)
{
    return record_new(cls, NULL, NULL);
}

static PyObject *body_offset(PyObject *module, PyObject *cls)
{
    if (!PyObject_TypeCheck(cls, &RecordMetaType)) {
        return PyErr_Format(PyExc_TypeError, "expected a record class");
    }
    return PyLong_FromSsize_t(((RecordClass *)cls)->body_offset);
}

int export_storage(PyObject *runtime)
{
    static PyMethodDef measuring = {"body_offset", body_offset, METH_O};
    const Export table[] = {
        ROUTINE(locate_view, "ref i64 i64 i64 i64 -> ptr", READS | FAILS),
        ROUTINE(is_spared, "ref ref i64 i64 -> i32", READS),
        ROUTINE(begin_record, "ref -> ref", ANYTHING),
        NUMBER("UNDER_CONSTRUCTION", (uintptr_t)UNDER_CONSTRUCTION),
        NUMBER("FINISHED", (uintptr_t)FINISHED),
        OFFSET(Container, store),
        OFFSET(Container, at.owner),
        OFFSET(Container, at.epoch),
        OFFSET(Container, start),
        OFFSET(Container, step),
        OFFSET(Container, count),
        OFFSET(pk_store, length),
        OFFSET(pk_store, capacity),
        OFFSET(pk_store, epoch),
        OFFSET(pk_store, guard.state),
        OFFSET(pk_store, columns),
        OFFSET(pk_list, heap),
        OFFSET(pk_list, length),
        OFFSET(pk_list, epoch),
        NUMBER("sizeof(pk_list)", sizeof(pk_list)),
        NUMBER("sizeof(pk_list.epoch)", sizeof(((pk_list *)NULL)->epoch)),
        NUMBER("pk_hash_seed", (uintptr_t)&pk_hash_seed),
        NUMBER("UNREADABLE", PK_CLOSED),
        NUMBER("UNWRITABLE", PK_CLOSED | PK_READONLY),
        {NULL},
    };
    return export_table(runtime, table) < 0 || export_edits(runtime) < 0
               ? -1
               : export_object(runtime, measuring.ml_name, PyCFunction_New(&measuring, NULL));
}
