/* Growable storage: a container's own (pk_store) and a list inside a record (pk_list).
 * Growth has its new block before it moves anything, so a failure changes nothing.
 * Compiled code reads these structs directly. */
#ifndef PK_STORE_H
#define PK_STORE_H

#include "span.h"
#include "tally.h"

enum {
    PK_READONLY = 1,
    PK_FOREIGN = 2, /* others own the memory, so the length is fixed */
    PK_CLOSED = 4,
};

/* Who is relying on a root (a store, or a free-standing record with lists) to keep its shape. */
typedef struct {
    uint64_t state;
    int64_t exports; /* live buffers, anywhere under this root */
    /* Those of them that lie within a list, by its header, with their total under NULL. */
    pk_tally *list_exports;
    int32_t pins;       /* compiled calls that run beside other threads */
    int32_t owner_pins; /* those of them that let the thread `owner` change it */
    uint64_t owner;
} pk_guard;

/* Changes up to `epoch` left every value below `floor` where it was. */
typedef struct {
    uint64_t epoch;
    int64_t floor;
} pk_disturbance;

#define PK_HISTORY 4

typedef struct {
    int64_t length;
    int64_t capacity;
    uint64_t epoch; /* counts removals and reorders; a view remembers the one it was made in */
    pk_guard guard;
    const pk_type *type;
    void *block;
    bool split; /* column form; a pile of anything but a plain record is stored as rows */
    int32_t history_length;
    pk_disturbance history[PK_HISTORY]; /* epochs and floors both rise */
    char *columns[];                    /* the rows if not split. Never NULL */
} pk_store;

typedef struct {
    char *heap; /* NULL while the elements are inline, right after this header */
    int64_t length;
    /* Of `heap`. Negative in a pk_shared_block, which starts at heap + capacity and has
     * no spare room. So `length < (heap ? capacity : inline length)` always means room to append.
     */
    int64_t capacity;
    uint64_t epoch;
} pk_list;

/* Either kind of storage, so that container operations are written once. */
typedef struct {
    pk_store *store;
    pk_list *list;
    const pk_type *list_type;
} pk_vector;

pk_store *pk_store_new(const pk_type *type, bool split);
/* Frees memory only: release the values first. */
void pk_store_free(pk_store *store);
/* Exchanges the contents of two stores of one type and form. */
void pk_store_trade(pk_store *first, pk_store *second);
/* Whether the value at `index` in `epoch` is known to be there still. */
bool pk_store_spares(const pk_store *store, uint64_t epoch, int64_t index);

static inline pk_span pk_store_span(const pk_store *store)
{
    return (pk_span){store->type, store->columns[0], store->split ? store->columns : NULL, 0,
                     1,           store->length};
}

static inline pk_span pk_list_span(const pk_type *list_type, pk_list *list)
{
    return pk_rows(list_type->element, list->heap ? list->heap : (char *)(list + 1), list->length);
}

static inline int64_t pk_list_capacity(const pk_type *list_type, const pk_list *list)
{
    return list->heap == NULL   ? list_type->length
           : list->capacity < 0 ? list->length
                                : list->capacity;
}

static inline pk_span pk_vector_span(const pk_vector *vector)
{
    return vector->store ? pk_store_span(vector->store)
                         : pk_list_span(vector->list_type, vector->list);
}

static inline void pk_vector_set_length(const pk_vector *vector, int64_t length)
{
    *(vector->store ? &vector->store->length : &vector->list->length) = length;
}

typedef enum {
    PK_REARRANGE,  /* remove or reorder */
    PK_REALLOCATE, /* grow, or give memory back */
} pk_change;

/* Whether state and exports allow a change. Pins are the caller's to check. */
pk_status pk_vector_permit(const pk_vector *vector, const pk_guard *guard, pk_change change);
int64_t pk_vector_capacity(const pk_vector *vector);
/* Reallocates to a capacity of at least the length. With `zeroed`, the spare room is zero. */
pk_status pk_vector_set_capacity(const pk_vector *vector, int64_t capacity, bool zeroed);
/* Makes room for `extra` more values, in amortised constant time. */
pk_status pk_vector_make_room(const pk_vector *vector, int64_t extra);
/* Notes that values from `floor` on were moved or removed. */
void pk_vector_disturb(const pk_vector *vector, int64_t floor);

/* The start of a block that compacted or imported lists share; the last of them to leave frees it.
 */
typedef struct {
    _Atomic int64_t users;
    int64_t unused; /* keeps the elements 16-byte aligned */
} pk_shared_block;

void pk_list_free_heap(const pk_list *list);
/* Moves `items`, which are adjacent rows, into empty lists: `lengths[i]` of them into each. Short
 * lists share blocks. After a failure the lists are still empty. */
pk_status pk_lists_fill(const pk_type *list_type, pk_lane lists, const int64_t *lengths,
                        int64_t count, const pk_span *items);

#endif
