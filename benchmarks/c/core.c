/* Times csrc/core beside plain C structs. Each pair must reach the same checksum. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "core/number.h"
#include "core/storage/store.h"
#include "timings.h"

#define COUNT 1000000
#define LAYOUTS 20000
#define REPEATS 15

typedef struct {
    int32_t x, y, z;
    uint32_t kind : 5;
    uint32_t level : 11;
    double mass, charge;
} Particle;

enum { X, Y, Z, KIND, LEVEL, MASS, CHARGE, FIELD_COUNT };

static pk_type int32, uint32, float64, particle;
static Particle *structs;
static pk_store *rows, *columns;

void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

static void lay_out(pk_type *type)
{
    const pk_field fields[FIELD_COUNT] = {
        {.type = &int32},
        {.type = &int32},
        {.type = &int32},
        {.type = &uint32, .bit_width = 5},
        {.type = &uint32, .bit_width = 11},
        {.type = &float64},
        {.type = &float64},
    };
    int32_t culprit;
    require(pk_layout_record(type, fields, FIELD_COUNT, &(pk_record_options){0}, &culprit) == PK_OK,
            "layout");
}

static uint64_t layout_by_core(void)
{
    uint64_t total = 0;
    for (int i = 0; i < LAYOUTS; i++) {
        pk_type type = {0};
        lay_out(&type);
        total += (uint64_t)(type.size + type.fields[MASS].part.offset);
        pk_type_free(&type);
    }
    return total;
}

static uint64_t layout_by_compiler(void)
{
    return LAYOUTS * (sizeof(Particle) + offsetof(Particle, mass));
}

static pk_lane lane_of(const pk_store *store, int field)
{
    pk_span span = pk_store_span(store);
    return pk_span_lane(&span, &particle.fields[field].part);
}

/* As the interpreter's general path does: the description is read at each access. */
static uint64_t sum_described(const pk_store *store, int field)
{
    pk_lane lane = lane_of(store, field);
    uint64_t total = 0;
    for (int64_t i = 0; i < COUNT; i++) {
        total += pk_load_bits(&particle.fields[field], pk_lane_at(lane, i));
    }
    return total;
}

static uint64_t read_by_core(void)
{
    return sum_described(rows, Y);
}

static uint64_t read_bits_by_core(void)
{
    return sum_described(rows, LEVEL);
}

static uint64_t read_struct(void)
{
    uint64_t total = 0;
    for (int64_t i = 0; i < COUNT; i++) {
        total += (uint64_t)structs[i].y;
    }
    return total;
}

static uint64_t read_bits_struct(void)
{
    uint64_t total = 0;
    for (int64_t i = 0; i < COUNT; i++) {
        total += structs[i].level;
    }
    return total;
}

static uint64_t write_by_core(void)
{
    pk_lane lane = lane_of(rows, Z);
    for (int64_t i = 0; i < COUNT; i++) {
        pk_store_bits(&particle.fields[Z], pk_lane_at(lane, i), (uint64_t)i * 3);
    }
    return pk_load_bits(&particle.fields[Z], pk_lane_at(lane, COUNT - 1));
}

static uint64_t write_struct(void)
{
    for (int64_t i = 0; i < COUNT; i++) {
        structs[i].z = (int32_t)i * 3;
    }
    return (uint64_t)structs[COUNT - 1].z;
}

/* As compiled code does: the stride is a constant. */
static inline uint64_t sum_strided(const pk_store *store, int64_t stride)
{
    const char *first = lane_of(store, Y).first;
    uint64_t total = 0;
    for (int64_t i = 0; i < COUNT; i++) {
        total += (uint64_t)*(const int32_t *)(first + i * stride);
    }
    return total;
}

static uint64_t scan_rows(void)
{
    return sum_strided(rows, sizeof(Particle));
}

static uint64_t scan_columns(void)
{
    return sum_strided(columns, sizeof(int32_t));
}

static pk_store *grown(bool split)
{
    pk_store *store = pk_store_new(&particle, split);
    require(store != NULL, "memory");
    for (int64_t i = 0; i < COUNT; i++) {
        require(pk_vector_make_room(&(pk_vector){store}, 1) == PK_OK, "memory");
        pk_span to = pk_subspan(pk_store_span(store), store->length++, 1, 1);
        pk_span from = pk_rows(&particle, (char *)&structs[i], 1);
        pk_span_copy(&to, &from);
    }
    return store;
}

static uint64_t grow_store(bool split)
{
    pk_store *store = grown(split);
    uint64_t last = pk_load_bits(&particle.fields[X], pk_lane_at(lane_of(store, X), COUNT - 1));
    pk_store_free(store);
    return last;
}

static uint64_t grow_rows(void)
{
    return grow_store(false);
}

static uint64_t grow_columns(void)
{
    return grow_store(true);
}

static uint64_t grow_structs(void)
{
    Particle *items = NULL;
    for (size_t i = 0, capacity = 0; i < COUNT; i++) {
        if (i == capacity) {
            capacity += capacity / 2 + 4;
            require((items = realloc(items, capacity * sizeof *items)) != NULL, "memory");
        }
        items[i] = structs[i];
    }
    uint64_t last = (uint64_t)items[COUNT - 1].x;
    free(items);
    return last;
}

typedef uint64_t (*Work)(void);

double seconds_now(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double seconds_for(Work volatile work, uint64_t *checksum)
{
    double start = seconds_now();
    *checksum = work();
    return seconds_now() - start;
}

static void compare(const char *name, Work core, Work plain, double operations)
{
    double best[2] = {1e9, 1e9};
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        uint64_t checksums[2];
        for (int side = 0; side < 2; side++) {
            double seconds = seconds_for(side ? plain : core, &checksums[side]);
            best[side] = seconds < best[side] ? seconds : best[side];
        }
        require(checksums[0] == checksums[1], name);
    }
    printf("%-44s %9.2f %9.2f\n", name, best[0] / operations * 1e9, best[1] / operations * 1e9);
}

int main(void)
{
    bool big_endian = !pk_is_native(&(pk_type){.size = 2});
    require(pk_layout_leaf(&int32, PK_INT, 4, big_endian) == PK_OK &&
                pk_layout_leaf(&uint32, PK_UINT, 4, big_endian) == PK_OK &&
                pk_layout_leaf(&float64, PK_FLOAT, 8, big_endian) == PK_OK,
            "layout");
    lay_out(&particle);
    require((structs = calloc(COUNT, sizeof *structs)) != NULL, "memory");
    for (int32_t i = 0; i < COUNT; i++) {
        structs[i] = (Particle){i, i % 1000 - 300, 0, (uint32_t)i % 32, (uint32_t)i % 2048, 1, 0};
    }
    rows = grown(false);
    columns = grown(true);

    printf("Nanoseconds each, best of %d, on %d records of %zu bytes\n", REPEATS, COUNT,
           sizeof(Particle));
    printf("%-44s %9s %9s\n", "", "core", "structs");
    compare("lay out 7 fields (C does it when compiling)", layout_by_core, layout_by_compiler,
            LAYOUTS);
    compare("read a field through its description", read_by_core, read_struct, COUNT);
    compare("read a bitfield through its description", read_bits_by_core, read_bits_struct, COUNT);
    compare("write a field through its description", write_by_core, write_struct, COUNT);
    compare("append, as rows", grow_rows, grow_structs, COUNT);
    compare("append, as columns", grow_columns, grow_structs, COUNT);
    compare("sum one field, as rows", scan_rows, read_struct, COUNT);
    compare("sum one field, as columns", scan_columns, read_struct, COUNT);
    time_table();
    return 0;
}
