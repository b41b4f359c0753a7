#include "table_algebra.h"

#include "core/storage/bulk.h"
#include "core/number.h"
#include "core/storage/owned.h"

#define BATCH 64

typedef struct {
    int count;
    int64_t next;       /* the position from which the next batch is taken */
    int64_t last_place; /* that of the last key of the batch before, or -1 */
    const char *keys[BATCH];
    int64_t positions[BATCH];
    uint64_t hashes[BATCH];
    int64_t places[BATCH]; /* the position of each key in the table that was searched, or -1 */
} Batch;

static void start(Batch *batch, const pk_table *from)
{
    batch->next = from->index ? from->index->first : 0;
    batch->last_place = -1;
}

/* Takes the next `most` entries or fewer. False once there are none. */
static bool take(Batch *batch, const pk_type *type, const pk_table *from, int most)
{
    const bool has_gaps = from->count != from->entries.length;
    int64_t next = batch->next;
    int count = 0;
    for (; count < most && next < from->entries.length; next++) {
        batch->keys[count] = pk_table_entry(type, from, next);
        batch->positions[count] = next;
        count += !(has_gaps && pk_table_is_gap(from, next));
    }
    batch->next = next;
    return (batch->count = count) > 0;
}

/* Hashes the keys from `first` on and, in a large table, fetches the groups that they belong to. */
static void fetch_groups(Batch *batch, int first, const pk_type *type, const pk_table *in)
{
    const pk_index *index = in->count >= PK_LEAST_FETCHED ? in->index : NULL;
    const bool is_one_word = pk_table_has_word_keys(type);
    for (int i = first; i < batch->count; i++) {
        uint64_t hash = is_one_word ? pk_hash_bytes(pk_hash_seed.start, batch->keys[i], 8)
                                    : pk_table_hash(type, batch->keys[i]);
        batch->hashes[i] = hash;
        if (index != NULL) {
            pk_index_fetch(index, hash);
        }
    }
}

static inline bool is_key_at(const pk_type *type, const pk_table *table, int64_t position,
                             const char *key, bool is_one_word)
{
    const char *held = pk_table_entry(type, table, position);
    return is_one_word ? memcmp(held, key, 8) == 0 : pk_table_keys_equal(type, held, key);
}

/* Tables that come from one source have runs of keys in the same order, which need no hashing.
 * Returns how many keys of the batch go on with the run that the last batch ended in. */
static inline int follow_run(Batch *batch, const pk_type *type, const pk_table *in,
                             bool is_one_word)
{
    const bool has_gaps = in->count != in->entries.length;
    int found = 0;
    for (int64_t place = batch->last_place + 1;
         found < batch->count && place < in->entries.length &&
         !(has_gaps && pk_table_is_gap(in, place)) &&
         is_key_at(type, in, place, batch->keys[found], is_one_word);
         place++) {
        batch->places[found++] = place;
    }
    return found;
}

/* The first candidate is nearly always the key, so all are fetched before any is compared. */
static inline void find_by(Batch *batch, const pk_type *type, const pk_table *in, bool is_one_word)
{
    const int first = follow_run(batch, type, in, is_one_word), count = batch->count;
    const pk_index *index = in->index;
    fetch_groups(batch, first, type, in);
    for (int i = first; i < count; i++) {
        int64_t slot = -1;
        if (index != NULL) {
            pk_probe probe = pk_probe_start(index, batch->hashes[i]);
            slot = pk_probe_next(&probe);
        }
        batch->places[i] = slot < 0 ? -1 : pk_position_in(index, slot);
        if (slot >= 0) {
            pk_prefetch(pk_table_entry(type, in, batch->places[i]));
        }
    }
    for (int i = first; i < count; i++) {
        int64_t place = batch->places[i];
        if (place >= 0 && !is_key_at(type, in, place, batch->keys[i], is_one_word)) {
            int64_t slot = pk_table_find(type, in, batch->keys[i], batch->hashes[i]);
            batch->places[i] = slot < 0 ? -1 : pk_position_in(index, slot);
        }
    }
    batch->last_place = batch->places[count - 1];
}

static void find(Batch *batch, const pk_type *type, const pk_table *in)
{
    if (pk_table_has_word_keys(type)) {
        find_by(batch, type, in, true);
    } else {
        find_by(batch, type, in, false);
    }
}

int64_t pk_table_match(const pk_type *type, const pk_table *from, const pk_table *in,
                       int64_t *places)
{
    Batch batch;
    int64_t absent = 0;
    for (start(&batch, from); take(&batch, type, from, BATCH);) {
        find(&batch, type, in);
        for (int i = 0; i < batch.count; i++) {
            places[batch.positions[i]] = batch.places[i];
            absent += batch.places[i] < 0;
        }
    }
    return absent;
}

typedef bool (*Test)(const pk_type *type, const Batch *batch, int number, const pk_table *in);

/* Whether every entry of `from` passes. The batches grow, so that an early failure costs little. */
static inline bool all_pass(const pk_type *type, const pk_table *from, const pk_table *in,
                            Test test)
{
    Batch batch;
    start(&batch, from);
    for (int most = 1; take(&batch, type, from, most); most *= most < BATCH ? 4 : 1) {
        find(&batch, type, in);
        for (int i = 0; i < batch.count; i++) {
            if (!test(type, &batch, i, in)) {
                return false;
            }
        }
    }
    return true;
}

static bool is_present(const pk_type *type, const Batch *batch, int number, const pk_table *in)
{
    return batch->places[number] >= 0;
}

static bool is_absent(const pk_type *type, const Batch *batch, int number, const pk_table *in)
{
    return batch->places[number] < 0;
}

static bool has_equal_value(const pk_type *type, const Batch *batch, int number, const pk_table *in)
{
    if (batch->places[number] < 0) {
        return false;
    }
    const pk_field *value = &type->element->fields[1];
    char *ours = (char *)batch->keys[number] + value->part.offset;
    char *theirs = pk_table_entry(type, in, batch->places[number]) + value->part.offset;
    pk_kind kind = value->type->kind;
    if (kind == PK_INT || kind == PK_UINT) {
        return pk_load_bits(value, ours) == pk_load_bits(value, theirs);
    }
    if (kind == PK_FLOAT) {
        return pk_load_float(value, ours) == pk_load_float(value, theirs);
    }
    pk_span one = pk_rows(value->type, ours, 1), other = pk_rows(value->type, theirs, 1);
    return pk_spans_equal(&one, &other);
}

static pk_span entries_of(const pk_type *type, const pk_table *table)
{
    return pk_rows(type->element, table->entries.heap, table->entries.length);
}

/* Tables that were filled in one order need no look-ups. False only says that they were not. */
static bool are_equal_in_order(const pk_type *type, const pk_table *first, const pk_table *second)
{
    pk_span one = entries_of(type, first), other = entries_of(type, second);
    if (first->count == 0 || one.length != first->count || other.length != second->count ||
        one.length != other.length || !pk_compares_in_bulk(type->element)) {
        return false;
    }
    pk_span head = pk_subspan(one, 0, 1, 1), other_head = pk_subspan(other, 0, 1, 1);
    return pk_spans_equal(&head, &other_head) && pk_spans_equal(&one, &other);
}

bool pk_table_is_subset(const pk_type *type, const pk_table *part, const pk_table *whole)
{
    return part->count <= whole->count &&
           (are_equal_in_order(type, part, whole) || all_pass(type, part, whole, is_present));
}

bool pk_tables_are_disjoint(const pk_type *type, const pk_table *first, const pk_table *second)
{
    return first->count <= second->count ? all_pass(type, first, second, is_absent)
                                         : all_pass(type, second, first, is_absent);
}

bool pk_tables_equal(const pk_type *type, const pk_table *first, const pk_table *second)
{
    if (first->count != second->count || type->element->field_count == 1) {
        return first->count == second->count && pk_table_is_subset(type, first, second);
    }
    return are_equal_in_order(type, first, second) ||
           all_pass(type, first, second, has_equal_value);
}

/* Positions of entries, in `few` while they fit. */
typedef struct {
    uint32_t *at;
    int64_t count;
    uint32_t few[2 * BATCH];
} Positions;

typedef enum { ABSENT, PRESENT, PLACES } Selection;

/* The positions in `from` of the keys that `in` lacks or has; or, for PLACES, those in `in`.
 * The block has room for as many again, to sort them. It needs `close_positions`. */
static pk_status select_positions(Positions *chosen, const pk_type *type, const pk_table *from,
                                  const pk_table *in, Selection selection)
{
    int64_t room = from->count * (selection == PLACES ? 2 : 1), count = 0;
    uint32_t *at = room <= 2 * BATCH ? chosen->few : pk_allocate(room, sizeof *at, false);
    Batch batch;
    for (start(&batch, from); at != NULL && take(&batch, type, from, BATCH);) {
        find(&batch, type, in);
        const int64_t *positions = selection == PLACES ? batch.places : batch.positions;
        for (int i = 0; i < batch.count; i++) {
            at[count] = (uint32_t)positions[i];
            count += (batch.places[i] < 0) == (selection == ABSENT);
        }
    }
    chosen->at = at;
    chosen->count = count;
    return at ? PK_OK : PK_NO_MEMORY;
}

static void close_positions(Positions *chosen)
{
    if (chosen->at != chosen->few) {
        pk_host.free(chosen->at);
    }
}

static void sort_by_insertion(uint32_t *at, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        uint32_t position = at[i];
        int64_t to = i;
        for (; to > 0 && at[to - 1] > position; to--) {
            at[to] = at[to - 1];
        }
        at[to] = position;
    }
}

/* Sorts positions below `limit`, a byte at a time. Gives the half of the block that has them. */
static const uint32_t *sorted(const Positions *chosen, int64_t limit)
{
    const int64_t count = chosen->count;
    uint32_t *from = chosen->at, *to = from + count;
    if (count <= BATCH / 2) {
        sort_by_insertion(from, count);
        return from;
    }
    for (int shift = 0; (limit - 1) >> shift != 0; shift += 8) {
        uint32_t starts[256] = {0}, *filled = to;
        for (int64_t i = 0; i < count; i++) {
            starts[from[i] >> shift & 255]++;
        }
        for (uint32_t digit = 0, total = 0; digit < 256; digit++) {
            total += starts[digit];
            starts[digit] = total - starts[digit];
        }
        for (int64_t i = 0; i < count; i++) {
            to[starts[from[i] >> shift & 255]++] = from[i];
        }
        to = from;
        from = filled;
    }
    return from;
}

/* Appends copies of these entries of `from`, whose keys `to` lacks. All or nothing. */
static pk_status append_copies(const pk_type *type, pk_table *to, const pk_table *from,
                               const uint32_t *positions, int64_t count)
{
    pk_status status = count > 0 ? pk_table_make_room(type, to, count) : PK_OK;
    if (status != PK_OK || count == 0) {
        return status;
    }
    const size_t size = (size_t)type->element->size;
    char *first = pk_table_entry(type, to, to->entries.length);
    for (int64_t i = 0; i < count; i++) {
        const char *entry = pk_table_entry(type, from, positions[i]);
        if (size == 8) {
            memcpy(first + 8 * i, entry, 8);
        } else {
            memcpy(first + size * (size_t)i, entry, size);
        }
    }
    pk_span copies = pk_rows(type->element, first, count);
    if ((status = pk_own(&copies)) == PK_OK) {
        pk_table_adopt(type, to, count);
    }
    return status;
}

/* Appends to `to` the keys of `from` that `in` lacks or has. `in` may be `to`. */
static pk_status append_selected(const pk_type *type, pk_table *to, const pk_table *from,
                                 const pk_table *in, Selection selection)
{
    Positions chosen;
    pk_status status = select_positions(&chosen, type, from, in, selection);
    if (status == PK_OK) {
        status = append_copies(type, to, from, chosen.at, chosen.count);
    }
    close_positions(&chosen);
    return status;
}

pk_status pk_table_copy(const pk_type *type, pk_table *to, const pk_table *from)
{
    pk_table copy = *from;
    pk_span whole = pk_rows(type, (char *)&copy, 1);
    pk_status status = pk_own(&whole);
    if (status == PK_OK) {
        copy.entries.epoch = to->entries.epoch;
        *to = copy;
    }
    return status;
}

pk_status pk_table_copy_first(const pk_type *type, pk_table *to, const pk_table *from,
                              int64_t count)
{
    pk_status status = count > 0 ? pk_table_make_room(type, to, count) : PK_OK;
    if (status != PK_OK || count == 0) {
        return status;
    }
    for (int64_t i = 0; to->count < count; i++) {
        i = pk_table_seek(from, i, 1);
        pk_table_append(type, to, pk_table_entry(type, from, i), pk_table_hash_at(type, from, i));
    }
    pk_span copies = entries_of(type, to);
    if ((status = pk_own(&copies)) != PK_OK) {
        to->entries.length = to->count = 0;
    }
    return status;
}

pk_status pk_set_include(const pk_type *type, pk_table *set, const pk_table *other)
{
    bool is_new = set->index == NULL && set->entries.heap == NULL;
    bool is_snug = other->index != NULL && other->index->room <= 2 * other->count + BATCH;
    return is_new && is_snug ? pk_table_copy(type, set, other)
                             : append_selected(type, set, other, set, ABSENT);
}

static inline void discard(const pk_type *type, pk_table *set, const char *key, uint64_t hash)
{
    int64_t slot = pk_table_find(type, set, key, hash);
    if (slot >= 0) {
        int64_t position = pk_position_in(set->index, slot);
        pk_span held = pk_rows(type->element, pk_table_entry(type, set, position), 1);
        pk_release(&held);
        pk_table_remove(type, set, slot);
    }
}

/* Removes the keys of `other`, but for those at the positions that are `spared`. */
static void exclude_rest(const pk_type *type, pk_table *set, const pk_table *other,
                         const Positions *spared)
{
    Batch batch;
    const uint32_t *next = spared->at, *end = next + spared->count;
    for (start(&batch, other); take(&batch, type, other, BATCH) && set->count > 0;) {
        int count = 0;
        for (int i = 0; i < batch.count; i++) {
            bool is_spared = next < end && *next == batch.positions[i];
            batch.keys[count] = batch.keys[i];
            count += !is_spared;
            next += is_spared;
        }
        batch.count = count;
        fetch_groups(&batch, 0, type, set);
        for (int i = 0; i < count; i++) {
            discard(type, set, batch.keys[i], batch.hashes[i]);
        }
    }
}

void pk_set_exclude(const pk_type *type, pk_table *set, const pk_table *other)
{
    Positions none;
    none.at = none.few;
    none.count = 0;
    exclude_rest(type, set, other, &none);
}

pk_status pk_set_toggle(const pk_type *type, pk_table *set, const pk_table *other)
{
    Positions added;
    pk_status status = select_positions(&added, type, other, set, ABSENT);
    if (status == PK_OK &&
        (status = append_copies(type, set, other, added.at, added.count)) == PK_OK) {
        exclude_rest(type, set, other, &added);
    }
    close_positions(&added);
    return status;
}

pk_status pk_set_union(const pk_type *type, pk_table *result, const pk_table *left,
                       const pk_table *right)
{
    pk_status status = pk_table_copy(type, result, left);
    return status == PK_OK ? pk_set_include(type, result, right) : status;
}

pk_status pk_set_intersection(const pk_type *type, pk_table *result, const pk_table *left,
                              const pk_table *right)
{
    if (left->count <= 2 * right->count) {
        return append_selected(type, result, left, right, PRESENT);
    }
    Positions chosen;
    pk_status status = select_positions(&chosen, type, right, left, PLACES);
    if (status == PK_OK) {
        const uint32_t *in_order = sorted(&chosen, left->entries.length);
        status = append_copies(type, result, left, in_order, chosen.count);
    }
    close_positions(&chosen);
    return status;
}

pk_status pk_set_difference(const pk_type *type, pk_table *result, const pk_table *left,
                            const pk_table *right)
{
    if (left->count <= 4 * right->count) {
        return append_selected(type, result, left, right, ABSENT);
    }
    pk_status status = pk_table_copy(type, result, left);
    if (status == PK_OK) {
        pk_set_exclude(type, result, right);
    }
    return status;
}

pk_status pk_set_symmetric_difference(const pk_type *type, pk_table *result, const pk_table *left,
                                      const pk_table *right)
{
    pk_status status = pk_set_difference(type, result, left, right);
    return status == PK_OK ? append_selected(type, result, right, left, ABSENT) : status;
}

/* While most keys are new, a full set grows by up to 16 times, and so is seldom rebuilt. */
static int64_t room_for(const pk_table *set, int64_t count, const pk_forecast *forecast)
{
    if (set->index == NULL || set->index->room >= count || 2 * set->count < forecast->seen) {
        return count;
    }
    int64_t left = forecast->total - forecast->seen, most = 16 * set->count;
    left = left < most ? left : most;
    return left > count ? left : count;
}

static inline const char *copy_number(uint64_t *to, const char *from, int64_t size)
{
    return size > 8 ? from : size == 8 ? memcpy(to, from, 8) : memcpy(to, from, (size_t)size);
}

pk_status pk_set_add_keys(const pk_type *type, pk_table *set, const pk_span *keys,
                          pk_forecast *forecast)
{
    const pk_lane lane = pk_span_lane(keys, &keys->type->whole);
    uint64_t copies[BATCH]; /* another thread may be writing to an array of numbers */
    Batch batch;
    for (int64_t done = 0; done < keys->length; done += BATCH) {
        batch.count = keys->length - done < BATCH ? (int)(keys->length - done) : BATCH;
        pk_status status = pk_table_make_room(type, set, room_for(set, batch.count, forecast));
        forecast->seen += batch.count;
        if (status != PK_OK) {
            return status;
        }
        for (int i = 0; i < batch.count; i++) {
            batch.keys[i] = copy_number(&copies[i], pk_lane_at(lane, done + i), keys->type->size);
        }
        fetch_groups(&batch, 0, type, set);
        for (int i = 0; i < batch.count; i++) {
            if (pk_table_find(type, set, batch.keys[i], batch.hashes[i]) < 0) {
                pk_table_append(type, set, batch.keys[i], batch.hashes[i]);
            }
        }
    }
    return PK_OK;
}
