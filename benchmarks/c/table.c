/* Times the hash table, on a million i64 keys with 16-byte values, beside Boost's if it is there.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../peers/flat_map.h"
#include "core/number.h"
#include "core/table/table.h"
#include "timings.h"

#define COUNT 1000000
#define REPEATS 5

typedef struct {
    int64_t key, shares, price;
} Entry;

static pk_type int64, entry, type;

static void *table_new(void)
{
    return calloc(1, sizeof(pk_table));
}

static void table_free(void *table)
{
    free(((pk_table *)table)->entries.heap);
    free(((pk_table *)table)->index);
    free(table);
}

static int64_t slot_of(const pk_table *table, const int64_t *key)
{
    return pk_table_find(&type, table, (const char *)key, pk_table_hash(&type, (const char *)key));
}

static int64_t table_insert(void *map, const int64_t *keys, int64_t count)
{
    pk_table *table = map;
    for (int64_t i = 0; i < count; i++) {
        if (slot_of(table, &keys[i]) < 0 && pk_table_make_room(&type, table, 1) == PK_OK) {
            const char *added = (const char *)&(Entry){keys[i], i, 0};
            pk_table_append(&type, table, added, pk_table_hash(&type, added));
        }
    }
    return table->count;
}

static int64_t table_find(void *map, const int64_t *keys, int64_t count)
{
    const pk_table *table = map;
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t slot = slot_of(table, &keys[i]);
        if (slot >= 0) {
            total += ((Entry *)table->entries.heap)[pk_position_in(table->index, slot)].shares;
        }
    }
    return total;
}

static int64_t table_remove(void *map, const int64_t *keys, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t slot = slot_of(map, &keys[i]);
        if (slot >= 0) {
            pk_table_remove(&type, map, slot);
        }
    }
    return ((pk_table *)map)->count;
}

enum { INSERT, FIND, MISS, REMOVE, STAGES };

typedef struct {
    void *(*make)(void);
    void (*free)(void *map);
    int64_t (*stages[STAGES])(void *map, const int64_t *keys, int64_t count);
    double best[STAGES];
    int64_t answers[STAGES];
} Side;

static void run(Side *side, int64_t *const keys[STAGES])
{
    void *map = side->make();
    for (int stage = 0; stage < STAGES; stage++) {
        double start = seconds_now();
        side->answers[stage] = side->stages[stage](map, keys[stage], COUNT);
        double each = (seconds_now() - start) / COUNT * 1e9;
        side->best[stage] =
            side->best[stage] && side->best[stage] < each ? side->best[stage] : each;
    }
    side->free(map);
}

static int64_t key_numbered(int64_t number)
{
    uint64_t bits = (uint64_t)number * PK_GOLDEN;
    return (int64_t)((bits ^ bits >> 29) * PK_GOLDEN);
}

void time_table(void)
{
    const pk_field fields[] = {{.type = &int64}, {.type = &int64}, {.type = &int64}};
    int32_t culprit;
    require(pk_layout_leaf(&int64, PK_INT, 8, !pk_is_native(&(pk_type){.size = 2})) == PK_OK &&
                pk_layout_record(&entry, fields, 3, &(pk_record_options){0}, &culprit) == PK_OK &&
                pk_layout_table(&type, &entry, pk_keys_for(&int64)) == PK_OK,
            "layout");
    static int64_t in_order[COUNT], shuffled[COUNT], absent[COUNT];
    for (int64_t i = 0; i < COUNT; i++) {
        int64_t other = (int64_t)((uint64_t)key_numbered(~i) >> 1) % (i + 1);
        shuffled[i] = shuffled[other];
        shuffled[other] = in_order[i] = key_numbered(i);
        absent[i] = key_numbered(COUNT + i);
    }
    int64_t *const keys[STAGES] = {in_order, shuffled, absent, shuffled};
    Side ours = {table_new, table_free, {table_insert, table_find, table_find, table_remove}};
    Side boost = {flat_map_new,
                  flat_map_free,
                  {flat_map_insert, flat_map_find, flat_map_find, flat_map_remove}};
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        run(&ours, keys);
        if (flat_map_is_there()) {
            run(&boost, keys);
        }
    }
    printf("\nNanoseconds each, best of %d, on %d keys\n", REPEATS, COUNT);
    printf("%-44s %9s %9s\n", "", "core", flat_map_is_there() ? "Boost" : "no Boost");
    for (int stage = 0; stage < STAGES; stage++) {
        const char *name = (const char *[]){"insert", "find", "miss", "remove"}[stage];
        require(!flat_map_is_there() || ours.answers[stage] == boost.answers[stage], name);
        printf(flat_map_is_there() ? "%-44s %9.2f %9.2f\n" : "%-44s %9.2f\n", name,
               ours.best[stage], boost.best[stage]);
    }
}
