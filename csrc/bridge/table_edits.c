/* What compiled code leaves to C for a HashMap or HashSet: growth, keys whose bytes do not decide,
 * and entries with pointers. */
#include "edits.h"

#define TABLE_TYPE (&list_info->type)

int packed_tidy_key(const Info *info, char *key)
{
    return info && pk_key_tidy(pk_table_key(&info->type), key);
}

uint64_t packed_table_hash(const Info *info, const char *key)
{
    return info ? pk_table_hash(&info->type, key) : 0;
}

int64_t packed_table_find(const Info *info, const pk_table *table, const char *key, uint64_t hash)
{
    return info ? pk_table_find(&info->type, table, key, hash) : -1;
}

int64_t packed_table_last(const Info *info, const pk_table *table)
{
    return info && table->count ? pk_table_slot_at(&info->type, table, table->entries.length - 1)
                                : -1;
}

PyObject *packed_missing_key(const Info *info, char *key)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *error = NULL;
    if (is_known(info)) {
        const Field *field = &info->element->fields[0];
        PyObject *copy = decode_copy(field, &(pk_span){field->at.type, key, NULL, 0, 1, 1});
        error = copy ? PyObject_CallOneArg(PyExc_KeyError, copy) : NULL;
        Py_XDECREF(copy);
    }
    error = error ? error : PyErr_GetRaisedException();
    PyGILState_Release(state);
    return error;
}

void packed_table_tidy(const Info *info, pk_table *table)
{
    if (info != NULL) {
        pk_table_tidy(&info->type, table);
    }
}

int packed_table_make_room(VECTOR, int64_t extra)
{
    Edit edit;
    edit_begin(&edit, pin, NULL);
    int status = edit_permit(pin, AS_VECTOR, PK_REALLOCATE, true);
    return edit_end(&edit,
                    status ? status : (int)pk_table_make_room(TABLE_TYPE, (pk_table *)list, extra));
}

/* Leaves the edit with a bitwise entry. The value is absent for a set. */
static pk_status gather_entry(Edit *edit, const pk_type *entry, const char *key, VALUE(from))
{
    pk_status status = edit_reserve(edit, entry, 1);
    if (status == PK_OK) {
        memset(edit->spare.rows, 0, (size_t)entry->size);
        memcpy(edit->spare.rows, key, (size_t)entry->fields[0].part.size);
    }
    if (status == PK_OK && entry->field_count > 1) {
        pk_span value = pk_span_field(&edit->spare, 0, &entry->fields[1]);
        pk_span_copy(&value, AS_SPAN(value.type, from));
    }
    return status;
}

static pk_status take_entry(Edit *edit, const pk_type *entry, const char *key, VALUE(from))
{
    pk_status status = gather_entry(edit, entry, key, from_rows, from_columns, from_row);
    if (status == PK_OK && (status = pk_own(&edit->spare)) != PK_OK) {
        edit->spare.length = 0;
    }
    return status;
}

int packed_table_insert(VECTOR, const char *key, uint64_t hash, const Pin *source, VALUE(from))
{
    int status = edit_permit(pin, AS_VECTOR, PK_REALLOCATE, true);
    if (status != PK_OK) {
        return status;
    }
    Edit edit;
    edit_begin(&edit, pin, source);
    const pk_type *entry = TABLE_TYPE->element;
    if (needs_lock(source, entry)) {
        LOCK(source->root);
        status = take_entry(&edit, entry, key, from_rows, from_columns, from_row);
        UNLOCK();
    } else {
        status = take_entry(&edit, entry, key, from_rows, from_columns, from_row);
    }
    if (status == PK_OK &&
        (status = pk_table_make_room(TABLE_TYPE, (pk_table *)list, 1)) == PK_OK) {
        pk_table_append(TABLE_TYPE, (pk_table *)list, edit.spare.rows, hash);
        edit.spare.length = 0;
    }
    return edit_end(&edit, status);
}

int packed_table_remove(VECTOR, int64_t slot)
{
    int status = edit_permit(pin, AS_VECTOR, PK_REALLOCATE, true);
    if (status != PK_OK) {
        return status;
    }
    Edit edit;
    edit_begin(&edit, pin, NULL);
    pk_table *table = (pk_table *)list;
    char *entry = pk_table_entry(TABLE_TYPE, table, pk_position_in(table->index, slot));
    if ((status = edit_reserve(&edit, TABLE_TYPE->element, 1)) == PK_OK) {
        memcpy(edit.spare.rows, entry, (size_t)TABLE_TYPE->element->size);
        pk_table_remove(TABLE_TYPE, table, slot);
    }
    return edit_end(&edit, status);
}
