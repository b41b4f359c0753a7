/* Changes to containers, lists and tables that compiled code does not make inline.
 *
 * Compiled code has resolved the storage and found it open and writable. It names it by a `header`,
 * which is a root container if `list` is NULL, and else the header of a list of that type. */
#include "edits.h"
#include "python/container/resize.h"
#include "python/table/table.h"

static pk_vector vector_at(void *header, const Info *list)
{
    return list ? (pk_vector){NULL, header, &list->type}
                : (pk_vector){((Container *)header)->store};
}

static void open_run(Run *run, void *header, const Info *list, pk_guard *guard)
{
    run->vector = vector_at(header, list);
    run->place.span = pk_vector_span(&run->vector);
    run->place.guard = guard;
}

static PyObject *new_container(PyTypeObject *cls, const Info *element, int64_t splits)
{
    pk_store *store = pk_store_new(&element->type, splits);
    return store ? container_adopt(cls, store) : PyErr_NoMemory();
}

static PyObject *copy_container(PyTypeObject *cls, Container *source, int64_t splits)
{
    Run run;
    pk_store *store;
    LOCK(source->at.root);
    store = resolve_container(source, &run) < 0 ? NULL : copy_to_store(&run.place.span, splits);
    UNLOCK();
    return store ? container_adopt(cls, store) : NULL;
}

static int permit_edit(void *header, const Info *list, pk_guard *guard, PyObject *label,
                       int64_t change, int64_t changes_length)
{
    Run run;
    open_run(&run, header, list, guard);
    return permit_change(&run, label, (pk_change)change, changes_length);
}

/* Takes over what the row owns, even if it fails. */
static int insert_row(void *header, const Info *list, pk_guard *guard, PyObject *label,
                      int64_t index, char *row)
{
    Run run;
    open_run(&run, header, list, guard);
    pk_span value = pk_rows(run.place.span.type, row, 1);
    if (list == NULL && index == INT64_MAX && appends_to_file(header)) {
        return append_to_file(header, &run, &value);
    }
    if (permit_change(&run, label, PK_REALLOCATE, true) < 0 ||
        insert_values(&run, label, index, &value) < 0) {
        release_values(&value);
        return -1;
    }
    return 0;
}

static int remove_rows(void *header, const Info *list, int64_t start, int64_t count)
{
    Run run;
    open_run(&run, header, list, NULL);
    return remove_range(&run, start, 1, count);
}

static int swap_out_row(void *header, const Info *list, int64_t index)
{
    Run run;
    open_run(&run, header, list, NULL);
    return swap_out(&run, index);
}

static void swap_rows(void *header, const Info *list, int64_t first, int64_t second)
{
    pk_vector vector = vector_at(header, list);
    pk_span span = pk_vector_span(&vector);
    pk_span_swap(&span, first, second);
}

static void disturb_store(pk_store *store, int64_t floor)
{
    pk_vector_disturb(&(pk_vector){store}, floor);
}

/* Makes a bitwise copy of a value independent. If that fails, it is left zero. */
static int own_row(const Info *info, char *row)
{
    pk_span copy = pk_rows(&info->type, row, 1);
    pk_status status = pk_own(&copy);
    if (status != PK_OK) {
        pk_span_zero(&copy);
    }
    return check_status(status, NULL);
}

static int make_table_room(pk_table *table, const Info *info, pk_guard *guard, PyObject *label)
{
    return permit_edit(table, info, guard, label, PK_REALLOCATE, true) < 0
               ? -1
               : check_status(pk_table_make_room(&info->type, table, 1), label);
}

static uint64_t hash_key(const Info *info, const char *key)
{
    return pk_table_hash(&info->type, key);
}

static int64_t find_slot(const pk_table *table, const Info *info, const char *key, uint64_t hash)
{
    return pk_table_find(&info->type, table, key, hash);
}

static const char *fetch_keys(const pk_table *table, const Info *info, const char *keys,
                              int64_t width, int64_t stride, int64_t count)
{
    pk_table_fetch(&info->type, table, keys, width, stride, count);
    return keys;
}

static void tidy_table(pk_table *table, const Info *info)
{
    pk_table_tidy(&info->type, table);
}

/* For an entry that may own something. */
static int remove_entry(pk_table *table, const Info *info, int64_t slot)
{
    Staged removed;
    char *entry = pk_table_entry(&info->type, table, pk_position_in(table->index, slot));
    pk_span doomed = pk_rows(info->type.element, entry, 1);
    int result = set_aside(&removed, &doomed);
    if (result == 0) {
        pk_table_remove(&info->type, table, slot);
    }
    staged_close(&removed);
    return result;
}

static PyObject *entry_value(Container *table, int64_t position)
{
    Search search = {.position = position};
    PyObject *value;
    LOCK(table->at.root);
    value = resolve_container(table, &search.run) < 0 ? NULL : read_entry_value(table, &search);
    UNLOCK();
    return value;
}

/* The guard of whatever a record or container lies in. */
static pk_guard *guard_of(PyObject *part)
{
    PyObject *root = is_record(part) ? record_root(part) : ((Container *)part)->at.root;
    return is_record(root) ? record_guard(root) : &((Container *)root)->store->guard;
}

/* Where the container of a field lies. One that is STEADY is always there, and writable. */
enum { STEADY, IN_ELEMENT, ELSEWHERE };

static int64_t anchor_of(Container *field)
{
    const Position *at = &field->at;
    if (at->in_variant || at->is_cursor) {
        return ELSEWHERE;
    }
    if (at->anchor == IN_RECORD) {
        return record_info(at->owner)->type.is_frozen ? ELSEWHERE : STEADY;
    }
    bool is_alone = field->field_info->type.keys && stands_alone(field);
    return is_alone ? STEADY : at->anchor == IN_STORE ? IN_ELEMENT : ELSEWHERE;
}

static pk_store *store_around(const Container *field)
{
    return ((Container *)field->at.owner)->store;
}

/* The field's own address if it is STEADY, and its store if it is IN_ELEMENT. */
static void *base_of(Container *field)
{
    int64_t anchor = anchor_of(field);
    if (anchor != STEADY) {
        return anchor == IN_ELEMENT ? store_around(field) : NULL;
    }
    return field->at.anchor == IN_RECORD ? record_bytes(field->at.owner) + field->at.offset
                                         : store_around(field)->columns[0];
}

/* This and the next are for a field IN_ELEMENT. */
static int64_t stride_of(Container *field)
{
    const pk_store *store = store_around(field);
    return store->split ? store->type->columns[field->at.column].size : store->type->size;
}

static int is_in_place(Container *field, uint64_t barring)
{
    const pk_store *store = store_around(field);
    return !(store->guard.state & barring) && field->at.index < store->length &&
           pk_store_spares(store, field->at.epoch, field->at.index);
}

static char *locate_field(Container *field, int64_t writing)
{
    Place place;
    int result;
    LOCK(field->at.root);
    result = resolve_position(&field->at, &field->field_info->type, &place);
    UNLOCK();
    return result < 0 || (writing && check_writable(&place, field->item.label) < 0)
               ? NULL
               : place.span.rows;
}

/* The type and the anchor of a field's container or of a table, and None for anything else. */
static PyObject *describe_field(PyObject *module, PyObject *object)
{
    Container *field = (Container *)object;
    if (!(is_container(object) || is_table(object)) || field->field_info == NULL) {
        Py_RETURN_NONE;
    }
    return Py_BuildValue("Oi", field->field_info, (int)anchor_of(field));
}

int export_edits(PyObject *runtime)
{
    static PyMethodDef describing = {"describe_field", describe_field, METH_O};
    const Export table[] = {
        ROUTINE(new_container, "ref ref i64 -> ref", ANYTHING),
        ROUTINE(copy_container, "ref ref i64 -> ref", ANYTHING),
        ROUTINE(permit_edit, "ptr ref ptr ref i64 i64 -> i32", LOOKS | FAILS),
        ROUTINE(insert_row, "ptr ref ptr ref i64 ptr -> i32", EDITS),
        ROUTINE(remove_rows, "ptr ref i64 i64 -> i32", ANYTHING),
        ROUTINE(swap_out_row, "ptr ref i64 -> i32", ANYTHING),
        ROUTINE(swap_rows, "ptr ref i64 i64 ->", READS | WRITES),
        ROUTINE(disturb_store, "ptr i64 ->", RESHAPES),
        ROUTINE(own_row, "ref ptr -> i32", LOOKS | WRITES | FAILS),
        ROUTINE(make_table_room, "ptr ref ptr ref -> i32", LOOKS | WRITES | FAILS),
        ROUTINE(hash_key, "ref ptr -> i64", READS),
        ROUTINE(find_slot, "ptr ref ptr i64 -> i64", READS),
        ROUTINE(fetch_keys, "ptr ref ptr i64 i64 i64 -> ptr", READS),
        ROUTINE(find_position, "ref ref -> i64", ANYTHING),
        ROUTINE(tidy_table, "ptr ref ->", READS | WRITES),
        ROUTINE(remove_entry, "ptr ref i64 -> i32", ANYTHING),
        ROUTINE(entry_value, "ref i64 -> ref", ANYTHING),
        ROUTINE(container_shared, "ref ref -> ref", ANYTHING),
        ROUTINE(pk_table_seek, "ptr i64 i64 -> i64", READS),
        ROUTINE(pk_index_place, "ptr i64 i64 ->", READS | WRITES),
        /* What these four give is the same for as long as the object lives. */
        ROUTINE(guard_of, "ref -> ptr", PURE),
        ROUTINE(anchor_of, "ref -> i64", PURE),
        ROUTINE(base_of, "ref -> ptr", PURE),
        ROUTINE(stride_of, "ref -> i64", PURE),
        ROUTINE(is_in_place, "ref i64 -> i32", READS),
        ROUTINE(locate_field, "ref i64 -> ptr", LOOKS | FAILS),
        OFFSET(Container, field_info),
        OFFSET(Container, at.index),
        OFFSET(Container, at.column),
        OFFSET(Container, at.offset),
        OFFSET(pk_store, guard),
        OFFSET(pk_guard, state),
        OFFSET(pk_guard, exports),
        OFFSET(pk_guard, pins),
        OFFSET(pk_list, capacity),
        OFFSET(pk_table, count),
        OFFSET(pk_table, index),
        OFFSET(pk_index, mask),
        OFFSET(pk_index, shift),
        OFFSET(pk_index, position_bits),
        OFFSET(pk_index, room),
        OFFSET(pk_index, first),
        OFFSET(pk_index, positions),
        OFFSET(pk_index, gaps),
        OFFSET(pk_index, tags),
        OFFSET(pk_seed, start),
        OFFSET(pk_seed, factor),
        NUMBER("STEADY", STEADY),
        NUMBER("IN_ELEMENT", IN_ELEMENT),
        NUMBER("PK_GOLDEN", PK_GOLDEN),
        NUMBER("PK_TIDY_BITS", PK_TIDY_BITS),
        NUMBER("PK_REARRANGE", PK_REARRANGE),
        NUMBER("PK_REALLOCATE", PK_REALLOCATE),
        NUMBER("alignof(pk_guard)", _Alignof(pk_guard)),
        {NULL},
    };
    return export_table(runtime, table) < 0
               ? -1
               : export_object(runtime, describing.ml_name, PyCFunction_New(&describing, NULL));
}
