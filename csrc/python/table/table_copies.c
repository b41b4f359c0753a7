/* Whole tables: copying, replacing and merging them, and moving their entries to and from arrays.
 */
#include "table.h"
#include "core/table/table_algebra.h"

static bool is_table_of(const Info *info, PyObject *value)
{
    return is_table(value) && ((Container *)value)->field_info == info;
}

int encode_table(const Field *field, PyObject *value, char *at)
{
    const Info *info = field->info;
    PyObject *source = is_table_of(info, value) ? Py_NewRef(value)
                                                : PyObject_CallOneArg((PyObject *)info->cls, value);
    if (source == NULL || !is_table_of(info, source)) {
        Py_XDECREF(source);
        return source ? refuse_value(PyExc_TypeError, field, value, "its class was changed") : -1;
    }
    Run run;
    int result;
    LOCK(((Container *)source)->at.root);
    if ((result = resolve_container((Container *)source, &run)) == 0) {
        pk_span copy = pk_rows(&info->type, at, 1);
        memcpy(at, table_of(&run), sizeof(pk_table));
        if ((result = check_status(pk_own(&copy), NULL)) < 0) {
            pk_span_zero(&copy);
        }
    }
    UNLOCK();
    Py_DECREF(source);
    return result;
}

PyObject *copy_table(const Info *info, const char *at)
{
    Staged staged;
    pk_span held = pk_rows(&info->type, (char *)at, 1);
    PyObject *copy = staged_copy(&staged, &held) < 0 ? NULL : table_adopt(info, staged.span.rows);
    if (copy != NULL) {
        staged_disown(&staged);
    }
    staged_close(&staged);
    return copy;
}

static int exchange_contents(Container *self, Staged *other)
{
    Run run;
    if (resolve_for_change(self, &run, PK_REALLOCATE, true) < 0) {
        return -1;
    }
    pk_span live = pk_rows(table_type(self), (char *)table_of(&run), 1);
    pk_exchange(&live, &other->span);
    return 0;
}

/* Stages a copy of `source`, or an empty table for NULL, and hands it to `use`. */
static PyObject *with_copy(Container *self, PyObject *source, int (*use)(Container *, Staged *))
{
    Field whole = bare_field(self->field_info, self->item.label);
    Staged other;
    int result = staged_open(&other, table_type(self), 1) < 0 ||
                         (source && encode_table(&whole, source, other.span.rows) < 0)
                     ? -1
                     : use(self, &other);
    staged_close(&other);
    return none_unless(result);
}

METHOD(table_clear)
{
    return with_copy(self, NULL, exchange_contents);
}

METHOD(table_copy_from)
{
    return with_copy(self, args[0], exchange_contents);
}

METHOD(table_copy)
{
    Run run;
    pk_table made = {0};
    return resolve_container(self, &run) < 0
               ? NULL
               : table_adopt_like(self, &made,
                                  pk_table_copy(table_type(self), &made, table_of(&run)));
}

METHOD(table_head)
{
    Run run;
    int64_t wanted;
    if (parse_index(args[0], &wanted) < 0 || resolve_container(self, &run) < 0) {
        return NULL;
    }
    pk_table made = {0}, *table = table_of(&run);
    wanted = wanted < 0 ? Py_MAX(0, table->count + wanted) : Py_MIN(wanted, table->count);
    return table_adopt_like(self, &made,
                            pk_table_copy_first(table_type(self), &made, table, wanted));
}

/* Notes where each entry of `other` is in `self`, or -1, and returns how many are absent. */
static int64_t match_entries(Container *self, const pk_table *other, int64_t *places)
{
    if (table_type(self)->keys != PK_KEYS_BY_HOST) {
        Run run;
        return resolve_container(self, &run) < 0
                   ? -1
                   : pk_table_match(table_type(self), other, table_of(&run), places);
    }
    int64_t absent = 0;
    for (int64_t i = 0; (i = pk_table_seek(other, i, 1)) >= 0; i++) {
        Key key;
        Search search;
        int found = key_open_entry(&key, self, pk_table_entry(table_type(self), other, i));
        found = found < 0 ? -1 : find_key(self, &key, &search);
        key_close(&key);
        if (found < 0) {
            return -1;
        }
        places[i] = found ? search.position : -1;
        absent += !found;
    }
    return absent;
}

/* Overwrites the values that have a place, or else checks that all of them may be overwritten. */
static int overwrite_matched(Container *self, const Run *run, pk_table *other,
                             const int64_t *places, bool for_real)
{
    const Field *field = value_field(self);
    pk_span entries = pk_list_span(table_type(self), &other->entries);
    for (int64_t i = 0; field != NULL && (i = pk_table_seek(other, i, 1)) >= 0; i++) {
        if (places[i] < 0) {
            continue;
        }
        Place place = run->place;
        place.span = pk_span_field(&place.span, places[i], &field->at);
        Staged value;
        value.span = pk_span_field(&entries, i, &field->at);
        if (for_real) {
            pk_exchange(&place.span, &value.span);
        } else if (check_overwrite(&place, &value, self->item.label, true) < 0) {
            return -1;
        }
    }
    return 0;
}

static int merge_matched(Container *self, pk_table *other, const int64_t *places, int64_t absent)
{
    const pk_type *type = table_type(self);
    Run run;
    if ((absent ? resolve_for_change(self, &run, PK_REALLOCATE, true)
                : resolve_container(self, &run)) < 0 ||
        overwrite_matched(self, &run, other, places, false) < 0 ||
        check_status(pk_table_make_room(type, table_of(&run), absent), NULL) < 0) {
        return -1;
    }
    run.place.span = pk_vector_span(&run.vector);
    overwrite_matched(self, &run, other, places, true);
    for (int64_t i = 0; (i = pk_table_seek(other, i, 1)) >= 0; i++) {
        if (places[i] < 0) {
            char *entry = pk_table_entry(type, other, i);
            pk_table_append(type, table_of(&run), entry, pk_table_hash_at(type, other, i));
            memset(entry, 0, (size_t)type->element->size);
        }
    }
    return 0;
}

/* All that can fail or run Python code comes before the first change. */
static int merge(Container *self, Staged *staged)
{
    pk_table *other = (pk_table *)staged->span.rows;
    Run run;
    int result = resolve_container(self, &run);
    if (result < 0 || other->count == 0 || table_of(&run)->count == 0) {
        return result < 0 || other->count == 0 ? result : exchange_contents(self, staged);
    }
    int64_t *places = pk_allocate(other->entries.length, sizeof *places, false), absent;
    TableStamp stamp = table_stamp(&run);
    if (check_status(places ? PK_OK : PK_NO_MEMORY, NULL) < 0 ||
        (absent = match_entries(self, other, places)) < 0 || resolve_container(self, &run) < 0) {
        result = -1;
    } else if (!has_stamp(&run, stamp)) {
        PyErr_Format(StaleViewError, "%U changed while it was being updated", self->item.label);
        result = -1;
    } else {
        result = merge_matched(self, other, places, absent);
    }
    pk_host.free(places);
    return result;
}

METHOD(table_merge)
{
    return with_copy(self, args[0], merge);
}

void copy_entries(const pk_type *type, const pk_table *table, const pk_span *to)
{
    /* Run by run, so that a table with no gaps takes one copy. */
    for (int64_t start = 0, done = 0; (start = pk_table_seek(table, start, 1)) >= 0;) {
        int64_t end = start + 1;
        while (end < table->entries.length && !pk_table_is_gap(table, end)) {
            end++;
        }
        pk_span run = pk_rows(type->element, pk_table_entry(type, table, start), end - start);
        pk_span part = pk_subspan(*to, done, 1, run.length);
        pk_span_copy(&part, &run);
        done += run.length;
        start = end;
    }
}

METHOD(table_entries)
{
    Run run;
    pk_store *store = store_for_elements(args[0], self->item.info);
    if (store == NULL) {
        return NULL;
    }
    int result = resolve_container(self, &run);
    int64_t length = result < 0 ? 0 : table_of(&run)->count;
    if (result == 0 &&
        (result = check_status(pk_vector_set_capacity(&(pk_vector){store}, length, false), NULL)) ==
            0) {
        pk_span copy = pk_subspan(pk_store_span(store), 0, 1, length);
        copy_entries(table_type(self), table_of(&run), &copy);
        result = check_status(pk_own(&copy), NULL);
    }
    if (result < 0) {
        pk_store_free(store);
        return NULL;
    }
    store->length = length;
    return container_adopt((PyTypeObject *)args[0], store);
}

static int refuse_repeated_key(const Container *self, const Key *key)
{
    PyObject *shown = decode_copy(key_field(self), &key->staged.span);
    if (shown != NULL) {
        PyErr_Format(PyExc_ValueError, "%U cannot hold the key %.80R twice", self->item.label,
                     shown);
    }
    Py_XDECREF(shown);
    return -1;
}

/* Moves in rows that nothing else can reach, and leaves them zero. A failure stops half way. */
static int absorb(Container *self, const pk_store *entries, int64_t start, int64_t count)
{
    int result = 0;
    for (int64_t row = start; result == 0 && row < start + count; row++) {
        Key key;
        Search search;
        char *entry = entries->columns[0] + row * entries->type->size;
        result = key_open_entry(&key, self, entry) < 0 ? -1 : find_key(self, &key, &search);
        if (result >= 0) {
            result =
                result ? refuse_repeated_key(self, &key) : insert_entry(self, &key, entry, &search);
        }
        key_close(&key);
    }
    return result;
}

METHOD(table_absorb)
{
    pk_store *entries = encode_items(&self->item, args[0], false);
    if (entries == NULL) {
        return NULL;
    }
    int result = absorb(self, entries, 0, entries->length);
    discard_store(entries);
    return none_unless(result);
}

/* Trades the contents of a private table with those of the table in one row. */
static int hand_over(Container *fresh, Container *rows, const pk_spot *spot, int64_t row)
{
    Run from, to;
    if (resolve_for_change(fresh, &from, PK_REALLOCATE, true) < 0 ||
        resolve_container(rows, &to) < 0 || checked_index(rows, row, to.place.span.length) < 0 ||
        check_overwrite(&to.place, NULL, rows->item.label, false) < 0) {
        return -1;
    }
    char *at = pk_lane_at(pk_span_lane(&to.place.span, &spot->part), row);
    pk_span live = pk_rows(spot->type, at, 1),
            given = pk_rows(spot->type, (char *)table_of(&from), 1);
    pk_exchange(&live, &given);
    return 0;
}

int unflatten_tables(Container *rows, const pk_spot *spot, const int64_t *lengths, int64_t count,
                     pk_store *entries)
{
    int result = 0;
    for (int64_t row = 0, done = 0; result == 0 && row < count; done += lengths[row++]) {
        Container *fresh = (Container *)table_adopt(info_of(spot->type), NULL);
        if (fresh == NULL || absorb(fresh, entries, done, lengths[row]) < 0) {
            note_row(row);
            result = -1;
        } else {
            result = hand_over(fresh, rows, spot, row);
        }
        Py_XDECREF(fresh);
    }
    return result;
}
