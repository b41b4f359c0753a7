/* Operations on whole tables of one type, whose keys are not PK_KEYS_BY_HOST.
 *
 * They look keys up in batches, so that the cache misses of a batch overlap. A function that fills
 * `result` needs it empty; after a failure it is a valid table, with some of the entries. */
#ifndef PK_TABLE_ALGEBRA_H
#define PK_TABLE_ALGEBRA_H

#include "table.h"

/* Notes at each position of `from` where `in` has its key, or -1. Returns how many it lacks. */
int64_t pk_table_match(const pk_type *type, const pk_table *from, const pk_table *in,
                       int64_t *places);
bool pk_table_is_subset(const pk_type *type, const pk_table *part, const pk_table *whole);
bool pk_tables_are_disjoint(const pk_type *type, const pk_table *first, const pk_table *second);
/* The values of maps must be of a type that pk_compares_in_bulk. */
bool pk_tables_equal(const pk_type *type, const pk_table *first, const pk_table *second);

/* These two are for any keys, and `to` has never had an entry. It has none after a failure. */
pk_status pk_table_copy(const pk_type *type, pk_table *to, const pk_table *from);
pk_status pk_table_copy_first(const pk_type *type, pk_table *to, const pk_table *from,
                              int64_t count);

/* The rest are for sets. A result has the keys of `left` first, each operand's in its own order. */
typedef pk_status (*pk_set_operation)(const pk_type *type, pk_table *result, const pk_table *left,
                                      const pk_table *right);
pk_status pk_set_union(const pk_type *type, pk_table *result, const pk_table *left,
                       const pk_table *right);
pk_status pk_set_intersection(const pk_type *type, pk_table *result, const pk_table *left,
                              const pk_table *right);
pk_status pk_set_difference(const pk_type *type, pk_table *result, const pk_table *left,
                            const pk_table *right);
pk_status pk_set_symmetric_difference(const pk_type *type, pk_table *result, const pk_table *left,
                                      const pk_table *right);

/* `other` is another table than `set`. Adding is all or nothing, and removal cannot fail. */
pk_status pk_set_include(const pk_type *type, pk_table *set, const pk_table *other);
void pk_set_exclude(const pk_type *type, pk_table *set, const pk_table *other);
/* Removes the keys that `other` has too, and adds the rest of its keys. All or nothing. */
pk_status pk_set_toggle(const pk_type *type, pk_table *set, const pk_table *other);

/* How many keys have been given to a set that is being filled, and are expected in all. */
typedef struct {
    int64_t seen, total;
} pk_forecast;

/* Adds tidy keys that own nothing. Only numbers may change meanwhile. A failure stops half way. */
pk_status pk_set_add_keys(const pk_type *type, pk_table *set, const pk_span *keys,
                          pk_forecast *forecast);

#endif
