/* HashMap and HashSet.
 *
 * One is the Container of a list field whose type has keys, under a class that is no sequence. So
 * views, staleness and guards are those of lists. One that stands alone is the only row of a plain
 * Container, which nothing else can reach. Whatever takes `self` needs its root locked. */
#ifndef PK_PYTHON_TABLE_H
#define PK_PYTHON_TABLE_H

#include "python/container/container.h"
#include "core/table/table.h"

static inline const pk_type *table_type(const Container *self)
{
    return &self->field_info->type;
}

static inline const Field *key_field(const Container *self)
{
    return &self->item.info->fields[0];
}

/* NULL for a set. */
static inline const Field *value_field(const Container *self)
{
    return self->item.at.type->field_count > 1 ? &self->item.info->fields[1] : NULL;
}

static inline pk_table *table_of(const Run *run)
{
    return (pk_table *)run->vector.list;
}

/* Changes with every insertion and removal. */
typedef struct {
    uint64_t epoch;
    int64_t length;
} TableStamp;

static inline TableStamp table_stamp(const Run *run)
{
    return (TableStamp){run->epoch, run->place.span.length};
}

static inline bool has_stamp(const Run *run, TableStamp stamp)
{
    return run->epoch == stamp.epoch && run->place.span.length == stamp.length;
}

/* A key that is ready to be looked up or stored. It needs closing, however opening it went. */
typedef struct {
    Staged staged;
    uint64_t hash;
    PyObject *object; /* for PK_KEYS_BY_HOST */
} Key;

/* Where a search ended. Like its Run, it dies as soon as Python code may run. */
typedef struct {
    Run run;
    int64_t slot;
    int64_t position;
} Search;

/* table_type.c. As table_adopt, for a subclass too. */
PyObject *table_adopt_as(PyTypeObject *cls, const Info *info, const char *row);
/* A new object of the class of `like` for a table that was filled apart, with this outcome. It
 * frees the table if either has failed. */
PyObject *table_adopt_like(const Container *like, pk_table *made, pk_status status);
/* Returns NULL. */
PyObject *raise_key_error(PyObject *key);

/* table_keys.c */
/* 1, or 0 if nothing that the table can hold equals `object`. With `storing`, that raises. */
int key_open(Key *key, Container *self, PyObject *object, bool storing);
/* Stores an integer, short ASCII text or a tuple of integers in zeroed memory, running no Python
 * code. None of them needs tidying or owns anything, and neither does what it leaves if it
 * declines. */
bool quick_key(const Field *field, PyObject *object, char *at);
/* As key_open, for a copy of the key of an entry. */
int key_open_entry(Key *key, const Container *self, const char *entry);
void key_close(Key *key);
/* 1 if the key is there, 0 if not, or -1. */
int find_key(Container *self, const Key *key, Search *search);
/* Opens, finds and closes. */
int find_object(Container *self, PyObject *object, Search *search);
/* Takes the lock too. One more than the key's position, which is 0 if it is absent, or -1. */
int64_t find_position(Container *self, PyObject *key);

/* table_edits.c */
/* Moves in a key that has just been found absent, and the value in `entry`, which is left zero. */
int insert_entry(Container *self, Key *key, char *entry, Search *search);
PyObject *read_entry_value(Container *self, const Search *search);
int table_assign(Container *self, PyObject *key, PyObject *value);
METHOD(table_store);
METHOD(table_put);
METHOD(table_setdefault);
METHOD(table_pop);
METHOD(table_discard);
METHOD(table_remove);
METHOD(table_pop_last);

/* table_copies.c */
METHOD(table_clear);
METHOD(table_copy_from);
METHOD(table_copy);
METHOD(table_head);
METHOD(table_merge);
METHOD(table_entries);
METHOD(table_absorb);
/* Bitwise, without the gaps, to as many rows as the table has entries. */
void copy_entries(const pk_type *type, const pk_table *table, const pk_span *to);
/* Gives the table at `part` of each row of `rows` the next so many of `entries`. */
int unflatten_tables(Container *rows, const pk_spot *spot, const int64_t *lengths, int64_t count,
                     pk_store *entries);

/* table_operators.c. All but the last two take their own locks. */
PyObject *table_equals(Container *self, PyObject *other);
PyObject *set_is_subset(Container *self, PyObject *other);
PyObject *set_is_disjoint(Container *self, PyObject *other);
PyObject *set_union(Container *self, PyObject *other);
PyObject *set_intersection(Container *self, PyObject *other);
PyObject *set_difference(Container *self, PyObject *other);
PyObject *set_symmetric_difference(Container *self, PyObject *other);
PyObject *set_include(Container *self, PyObject *other);
PyObject *set_exclude(Container *self, PyObject *other);
PyObject *set_toggle(Container *self, PyObject *other);
PyObject *map_put_all(Container *self, PyObject *dict);
METHOD(set_add_all);
METHOD(map_put_each);

/* table_iterator.c */
extern PyTypeObject TableIteratorType;
typedef enum { YIELD_KEYS, YIELD_VALUES, YIELD_ITEMS } Yield;
PyObject *table_iterate(Container *self, Yield yield, bool backwards);

#endif
