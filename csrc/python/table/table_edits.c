/* Storing and removing one entry. Its key and value are staged before the table is looked at, and
 * what it replaces is released only once the table is whole again. */
#include "table.h"
#include "python/container/resize.h"

static pk_span value_span(const Container *self, const pk_span *entries, int64_t position)
{
    return pk_span_field(entries, position, &value_field(self)->at);
}

PyObject *read_entry_value(Container *self, const Search *search)
{
    const Field *field = value_field(self);
    pk_span span = value_span(self, &search->run.place.span, search->position);
    if (is_quick_number(field->quick)) {
        return quick_load(field->quick, span.rows);
    }
    Position at =
        field_position(element_position(self, &search->run, search->position), &field->at);
    return read_value(field, &span, &at, (PyObject *)self);
}

/* For a search that was the last thing to happen, and so needs no resolving again. */
static inline int permit_edit(const Container *self, const Run *run)
{
    return check_writable(&run->place, self->item.label) < 0
               ? -1
               : permit_change(run, self->item.label, PK_REALLOCATE, true);
}

int insert_entry(Container *self, Key *key, char *entry, Search *search)
{
    const pk_type *type = table_type(self);
    Run *run = &search->run;
    if (permit_edit(self, run) < 0 ||
        check_status(pk_table_make_room(type, table_of(run), 1), NULL) < 0) {
        return -1;
    }
    pk_swap_bytes(entry, key->staged.span.rows, key->staged.span.type->size);
    search->position = pk_table_append(type, table_of(run), entry, key->hash);
    memset(entry, 0, (size_t)type->element->size);
    run->place.span = pk_vector_span(&run->vector);
    return 0;
}

/* With no `value`, a record is constructed without arguments and anything else stays zero. */
static int stage_entry(Staged *entry, const Container *self, PyObject *value, Leniency leniency)
{
    const Field *field = value_field(self);
    if (staged_open(entry, self->item.at.type, 1) < 0) {
        return -1;
    }
    if (field == NULL || (value == NULL && field->at.type->kind != PK_RECORD)) {
        return 0;
    }
    char *at = entry->span.rows + field->at.part.offset;
    return value ? encode_value(field, value, at, leniency) : construct_row(field, at, NULL, NULL);
}

static int overwrite_value(Container *self, const Search *search, Staged *entry, bool keep_finals)
{
    Place place = search->run.place;
    place.span = value_span(self, &place.span, search->position);
    Staged value;
    value.span = value_span(self, &entry->span, 0);
    if (check_overwrite(&place, &value, self->item.label, keep_finals) < 0) {
        return -1;
    }
    pk_exchange(&place.span, &value.span);
    return 0;
}

/* AS_DATA is for a table that is still being filled, whose Final fields nobody has seen. */
static int store(Container *self, PyObject *object, PyObject *value, Leniency leniency)
{
    Key key;
    int result = key_open(&key, self, object, true);
    if (result > 0) {
        Staged entry;
        Search search;
        if ((result = stage_entry(&entry, self, value, leniency)) == 0 &&
            (result = find_key(self, &key, &search)) == 0) {
            result = insert_entry(self, &key, entry.span.rows, &search);
        } else if (result > 0 && value_field(self) != NULL) {
            result = overwrite_value(self, &search, &entry, leniency == EXACT);
        }
        staged_close(&entry);
    }
    key_close(&key);
    return result < 0 ? -1 : 0;
}

METHOD(table_store)
{
    return none_unless(store(self, args[0], args[1], EXACT));
}

METHOD(table_put)
{
    return none_unless(store(self, args[0], count > 1 ? args[1] : NULL, AS_DATA));
}

/* The search must be the last thing that happened. */
static int remove_found(Container *self, Search *search)
{
    Run *run = &search->run;
    if (permit_edit(self, run) < 0) {
        return -1;
    }
    Staged removed;
    pk_span doomed = pk_subspan(run->place.span, search->position, 1, 1);
    int result = discard_or_set_aside(&removed, &doomed);
    if (result == 0) {
        pk_table_remove(table_type(self), table_of(run), search->slot);
    }
    staged_close(&removed);
    return result;
}

static int remove_object(Container *self, PyObject *key, bool must_be_there)
{
    Search search;
    int found = find_object(self, key, &search);
    if (found == 0 && must_be_there) {
        raise_key_error(key);
        return -1;
    }
    return found > 0 ? remove_found(self, &search) : found;
}

/* Making a view can fail, and then the key that was just added must go again. */
static PyObject *read_new_value(Container *self, PyObject *key, const Search *search)
{
    PyObject *value = read_entry_value(self, search);
    if (value == NULL) {
        PyObject *error = PyErr_GetRaisedException();
        remove_object(self, key, false);
        PyErr_SetRaisedException(error);
    }
    return value;
}

METHOD(table_setdefault)
{
    Search search;
    int found = find_object(self, args[0], &search);
    if (found != 0) {
        return found < 0 ? NULL : read_entry_value(self, &search);
    }
    Key key;
    PyObject *value = NULL;
    if (key_open(&key, self, args[0], true) > 0) {
        Staged entry;
        /* Staging can run Python code, which may have stored the key. */
        if (stage_entry(&entry, self, count > 1 ? args[1] : NULL, EXACT) == 0 &&
            (found = find_key(self, &key, &search)) >= 0 &&
            (found || insert_entry(self, &key, entry.span.rows, &search) == 0)) {
            value =
                found ? read_entry_value(self, &search) : read_new_value(self, args[0], &search);
        }
        staged_close(&entry);
    }
    key_close(&key);
    return value;
}

METHOD(table_discard)
{
    return none_unless(remove_object(self, args[0], false));
}

METHOD(table_remove)
{
    return none_unless(remove_object(self, args[0], true));
}

/* `=` never copies what reads as a view, but allows what `+=` assigns: the value that is there. */
static int refuse_unless_there(Container *self, PyObject *key, PyObject *value)
{
    Search search;
    int same = find_object(self, key, &search);
    if (same > 0) {
        PyObject *current = read_entry_value(self, &search);
        same = current ? same_storage(current, value) : -1;
        Py_XDECREF(current);
    }
    if (same == 0) {
        PyErr_Format(AssignmentError,
                     "%U stores its values inline and cannot keep a reference: use "
                     "store(key, value) to copy one in",
                     self->item.label);
    }
    return same > 0 ? 0 : -1;
}

int table_assign(Container *self, PyObject *key, PyObject *value)
{
    int result;
    LOCK(self->at.root);
    if (value == NULL) {
        result = remove_object(self, key, true);
    } else if (needs_explicit_copy(value_field(self)->at.type, value)) {
        result = refuse_unless_there(self, key, value);
    } else {
        result = store(self, key, value, EXACT);
    }
    UNLOCK();
    return result;
}

static inline PyObject *decode_part(const Field *field, const pk_span *entry)
{
    pk_span span = pk_span_field(entry, 0, &field->at);
    return is_quick_number(field->quick) ? quick_load(field->quick, span.rows)
                                         : decode_copy(field, &span);
}

static PyObject *decode_entry(const Container *self, const pk_span *entry, Yield what)
{
    const Field *key = key_field(self), *value = value_field(self);
    if (what != YIELD_ITEMS) {
        return decode_part(what == YIELD_KEYS ? key : value, entry);
    }
    if (is_quick_number(value->quick)) { /* whose copy runs no Python code, so it goes first */
        PyObject *second = decode_part(value, entry);
        return new_pair(second ? decode_part(key, entry) : NULL, second);
    }
    Staged staged;
    PyObject *first = staged_copy(&staged, entry) < 0 ? NULL : decode_part(key, &staged.span);
    PyObject *item = new_pair(first, first ? decode_part(value, &staged.span) : NULL);
    staged_close(&staged);
    return item;
}

/* Removes the entry that was found, and gives a copy. The copy is made first, since that can fail.
 * If the table changes meanwhile, this gives NULL with no error, for the caller to search again. */
static PyObject *take_found(Container *self, Search *search, Yield what)
{
    const Field *only = what == YIELD_KEYS ? key_field(self) : value_field(self);
    if (what != YIELD_ITEMS && is_quick_number(only->quick)) { /* whose copy runs no Python code */
        pk_span held = pk_span_field(&search->run.place.span, search->position, &only->at);
        PyObject *number = quick_load(only->quick, held.rows);
        if (number != NULL && remove_found(self, search) < 0) {
            Py_CLEAR(number);
        }
        return number;
    }
    TableStamp stamp = table_stamp(&search->run);
    const pk_index *index = table_of(&search->run)->index;
    pk_span span = pk_subspan(search->run.place.span, search->position, 1, 1);
    Staged noted;
    bool may_be_overwritten = what != YIELD_KEYS;
    if ((may_be_overwritten ? staged_note(&noted, &span) : staged_open(&noted, span.type, 0)) < 0) {
        return NULL;
    }
    PyObject *copy = decode_entry(self, &span, what);
    bool is_still = copy != NULL && resolve_container(self, &search->run) == 0 &&
                    has_stamp(&search->run, stamp) && table_of(&search->run)->index == index;
    span = pk_subspan(search->run.place.span, search->position, 1, 1);
    if (!is_still || (may_be_overwritten && !is_as_noted(&noted, &span)) ||
        remove_found(self, search) < 0) {
        Py_CLEAR(copy);
    }
    staged_close(&noted);
    return copy;
}

METHOD(table_pop)
{
    Search search;
    int found;
    while ((found = find_object(self, args[0], &search)) > 0) {
        PyObject *value = take_found(self, &search, YIELD_VALUES);
        if (value != NULL || PyErr_Occurred() || PyErr_CheckSignals() < 0) {
            return value;
        }
    }
    return found < 0 ? NULL : count > 1 ? Py_NewRef(args[1]) : raise_key_error(args[0]);
}

METHOD(table_pop_last)
{
    Search search;
    while (resolve_container(self, &search.run) == 0) {
        if ((search.position = search.run.place.span.length - 1) < 0) {
            return PyErr_Format(PyExc_KeyError, "%U is empty", self->item.label);
        }
        search.slot = pk_table_slot_at(table_type(self), table_of(&search.run), search.position);
        PyObject *last = take_found(self, &search, value_field(self) ? YIELD_ITEMS : YIELD_KEYS);
        if (last != NULL || PyErr_Occurred() || PyErr_CheckSignals() < 0) {
            return last;
        }
    }
    return NULL;
}
