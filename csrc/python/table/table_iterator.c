/* Iteration over a table, which raises once a key has been added or removed, as a dict's does. */
#include "table.h"

typedef struct {
    PyObject_HEAD
    Container *table; /* where the base type has the container that it visits and releases */
    int64_t next;     /* INT64_MIN once finished */
    int64_t step;
    TableStamp stamp;
    Yield yield;
} TableIterator;

PyObject *table_iterate(Container *self, Yield yield, bool backwards)
{
    TableIterator *iterator = (TableIterator *)TableIteratorType.tp_alloc(&TableIteratorType, 0);
    if (iterator == NULL) {
        return NULL;
    }
    iterator->table = (Container *)Py_NewRef(self);
    iterator->step = backwards ? -1 : 1;
    iterator->yield = yield;
    Run run;
    LOCK(self->at.root);
    if (resolve_container(self, &run) == 0) {
        iterator->next = backwards ? Py_MAX(0, run.place.span.length - 1) : 0;
        iterator->stamp = table_stamp(&run);
    } else {
        Py_CLEAR(iterator);
    }
    UNLOCK();
    return (PyObject *)iterator;
}

static PyObject *read_item(Container *self, const Search *search, const pk_span *key)
{
    const Field *field = key_field(self);
    PyObject *copy, *value;
    if (is_quick_number(field->quick)) {
        copy = quick_load(field->quick, key->rows);
        value = copy ? read_entry_value(self, search) : NULL;
    } else if (is_quick_number(value_field(self)->quick)) {
        value = read_entry_value(self, search);
        copy = value ? decode_copy(field, key) : NULL;
    } else {
        Staged staged; /* reading either can run Python code */
        value = staged_copy(&staged, key) < 0 ? NULL : read_entry_value(self, search);
        copy = value ? decode_copy(field, &staged.span) : NULL;
        staged_close(&staged);
    }
    return new_pair(copy, value);
}

static PyObject *advance(TableIterator *iterator)
{
    Container *self = iterator->table;
    Search search;
    if (iterator->next == INT64_MIN || resolve_container(self, &search.run) < 0) {
        return NULL;
    }
    if (!has_stamp(&search.run, iterator->stamp)) {
        return PyErr_Format(StaleViewError,
                            "%U changed size during iteration: loop over a list() or a copy()",
                            self->item.label);
    }
    const pk_table *table = table_of(&search.run);
    bool is_next = table->count == table->entries.length && iterator->next >= 0 &&
                   iterator->next < table->count;
    search.position =
        is_next ? iterator->next : pk_table_seek(table, iterator->next, iterator->step);
    iterator->next = search.position < 0 ? INT64_MIN : search.position + iterator->step;
    if (search.position < 0 || iterator->yield == YIELD_VALUES) {
        return search.position < 0 ? NULL : read_entry_value(self, &search);
    }
    const Field *field = key_field(self);
    pk_span key = pk_span_field(&search.run.place.span, search.position, &field->at);
    return iterator->yield == YIELD_ITEMS  ? read_item(self, &search, &key)
           : is_quick_number(field->quick) ? quick_load(field->quick, key.rows)
                                           : decode_copy(field, &key);
}

static PyObject *iterator_next(TableIterator *iterator)
{
    PyObject *item;
    LOCK(iterator->table->at.root);
    item = advance(iterator);
    UNLOCK();
    return item;
}

PyTypeObject TableIteratorType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.TableIterator",
    .tp_basicsize = sizeof(TableIterator),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_base = &IteratorType,
    .tp_iternext = (iternextfunc)iterator_next,
};
