#include "table.h"

/* Of a group's 15 slots. Being fewer, it keeps some group from ever filling between rebuilds. */
#define LOAD 13
#define LINE 64
/* So many gaps are never worth closing. */
#define SPARE_GAPS (PK_TIDY_BITS + 1)
/* A smaller index stays in the cache. */
#define LEAST_GROUPS_FETCHED 4096

uint64_t pk_table_hash_at(const pk_type *type, const pk_table *table, int64_t position)
{
    return type->keys == PK_KEYS_BY_HOST
               ? pk_index_hashes(table->index)[position]
               : pk_table_hash(type, pk_table_entry(type, table, position));
}

int64_t pk_table_slot_at(const pk_type *type, const pk_table *table, int64_t position)
{
    pk_probe probe = pk_probe_start(table->index, pk_table_hash_at(type, table, position));
    int64_t slot;
    do {
        slot = pk_probe_next(&probe);
    } while (pk_position_in(table->index, slot) != position);
    return slot;
}

int64_t pk_table_seek(const pk_table *table, int64_t position, int64_t step)
{
    int64_t first = table->index ? table->index->first : 0;
    position = step > 0 && position < first ? first : position;
    for (; position >= first && position < table->entries.length; position += step) {
        if (!pk_table_is_gap(table, position)) {
            return position;
        }
    }
    return -1;
}

static inline void place(const pk_index *index, uint8_t *tags, uint32_t *positions, uint64_t hash,
                         int64_t position)
{
    uint64_t group = pk_home_group(index, hash);
    uint8_t tag = pk_tag_of(hash);
    unsigned vacant;
    for (uint64_t step = PK_GROUP; !(vacant = pk_slots_tagged(tags + group, 0)); step += PK_GROUP) {
        tags[group + 15] |= (uint8_t)(1 << tag % 8);
        group = (group + step) & index->mask;
    }
    uint64_t slot = group + (uint64_t)pk_lowest_bit(vacant);
    positions[slot] = pk_mark_of(index, hash) | (uint32_t)position;
    tags[slot] = tag;
}

/* Room for half as many again pays for the next rebuild. A table that has gaps is turning over, and
 * gets enough to last until they are next closed, which rebuilds it anyway. */
static int64_t groups_for(int64_t count, int64_t extra, bool has_gaps)
{
    int64_t groups = 1, usual = has_gaps ? count + count / 2 + 2 * SPARE_GAPS : count / 2;
    while (groups * LOAD < count + (extra > usual ? extra : usual)) {
        groups *= 2;
    }
    return groups;
}

/* Places the entries among 64 positions, whose groups are all fetched before the first is needed.
 */
static inline void place_batch(const pk_type *type, const pk_table *table, int64_t start,
                               uint64_t present, bool is_one_word)
{
    const pk_index index = *table->index; /* a copy, which storing a tag cannot change */
    uint8_t *tags = table->index->tags;
    uint32_t *positions = pk_index_positions(table->index);
    const int64_t size = type->element->size;
    const char *entries = table->entries.heap + start * size;
    uint64_t hashes[64];
    for (uint64_t left = present; left != 0; left &= left - 1) {
        int i = pk_lowest_bit(left);
        hashes[i] = is_one_word ? pk_hash_bytes(pk_hash_seed.start, entries + i * size, 8)
                                : pk_table_hash_at(type, table, start + i);
        if (index.mask >= LEAST_GROUPS_FETCHED * PK_GROUP) {
            pk_prefetch(tags + pk_home_group(&index, hashes[i]));
            pk_prefetch(positions + pk_home_group(&index, hashes[i]));
        }
    }
    for (; present != 0; present &= present - 1) {
        int i = pk_lowest_bit(present);
        place(&index, tags, positions, hashes[i], start + i);
    }
}

/* Places those of the 64 entries from `start` that are `present` and lie within the length. */
static void place_some(const pk_type *type, const pk_table *table, int64_t start, uint64_t present)
{
    int64_t left = table->entries.length - start;
    present &= left < 64 ? (UINT64_C(1) << left) - 1 : present;
    if (pk_table_has_word_keys(type)) {
        place_batch(type, table, start, present, true);
    } else {
        place_batch(type, table, start, present, false);
    }
}

static void rebuild(const pk_type *type, pk_table *table, int64_t groups)
{
    pk_index *index = table->index;
    int64_t length = table->entries.length, room = groups * LOAD - table->count;
    index->mask = (uint64_t)(groups - 1) * PK_GROUP;
    index->shift = 64 - (uint64_t)pk_lowest_bit((uint64_t)groups * PK_GROUP);
    index->room = room < index->reach - length ? room : index->reach - length;
    memset(index->tags, 0, (size_t)groups * PK_GROUP);
    for (int64_t start = 0; start < length; start += 64) {
        place_some(type, table, start, ~pk_index_gaps(index)[start / 64]);
    }
}

static size_t gap_bytes(int64_t positions)
{
    return (size_t)(positions + 63) / 64 * sizeof(uint64_t);
}

static pk_status renew_index(const pk_type *type, pk_table *table, int64_t extra)
{
    const int64_t length = table->entries.length;
    const int64_t groups =
        groups_for(table->count, extra, length - table->count > table->count / 8 + SPARE_GAPS);
    int64_t reach = length + groups * LOAD - table->count;
    reach = reach < PK_MAX_ENTRIES ? reach : PK_MAX_ENTRIES;
    int64_t tags_end = (int64_t)sizeof(pk_index) + groups * PK_GROUP;
    int64_t slack = groups > LINE ? LINE : 0;
    int64_t gaps = tags_end + slack + groups * PK_GROUP * (int64_t)sizeof(uint32_t);
    int64_t hashes = gaps + (int64_t)gap_bytes(reach);
    int64_t size = hashes + (type->keys == PK_KEYS_BY_HOST ? reach * 8 : 0);
    pk_index *old = table->index, *index = pk_allocate(size, 1, false);
    if (index == NULL) {
        return PK_NO_MEMORY;
    }
    pk_prefer_huge_pages(index, size);
    *index = (pk_index){
        .first = old ? old->first : 0,
        .settled = old ? old->settled : 0,
        .positions = tags_end + (slack ? (int64_t)(-((uintptr_t)index + tags_end) % LINE) : 0),
        .gaps = gaps,
        .hashes = hashes,
        .reach = reach,
        .size = size,
    };
    while (index->position_bits < (uint64_t)reach - 1) {
        index->position_bits = index->position_bits * 2 + 1;
    }
    memset(pk_index_gaps(index), 0, gap_bytes(reach));
    if (old != NULL) {
        memcpy(pk_index_gaps(index), pk_index_gaps(old), gap_bytes(length));
        memcpy(pk_index_hashes(index), pk_index_hashes(old),
               size > hashes ? (size_t)length * 8 : 0);
        pk_host.free(old);
    }
    table->index = index;
    rebuild(type, table, groups);
    return PK_OK;
}

pk_status pk_table_make_room(const pk_type *type, pk_table *table, int64_t extra)
{
    pk_list *entries = &table->entries;
    if (extra > PK_MAX_ENTRIES - entries->length) {
        return PK_NO_MEMORY;
    }
    if (extra > entries->capacity - entries->length) {
        int64_t capacity = entries->capacity + entries->capacity / 2 + 2;
        capacity = capacity > entries->length + extra ? capacity : entries->length + extra;
        int64_t size = type->element->size;
        char *heap = pk_fits(capacity, size)
                         ? pk_host.realloc(entries->heap, (size_t)(capacity * size) + !size)
                         : NULL;
        if (heap == NULL) {
            return PK_NO_MEMORY;
        }
        pk_prefer_huge_pages(heap, capacity * size);
        entries->heap = heap;
        entries->capacity = capacity;
    }
    return extra > (table->index ? table->index->room : 0) ? renew_index(type, table, extra)
                                                           : PK_OK;
}

/* Entries are mostly a few words, which a call to memcpy would take longer to tell. */
static inline void copy_entry(char *to, const char *from, int64_t size)
{
    if (size >= 16 && size <= 32) {
        memcpy(to, from, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else {
        memcpy(to, from, (size_t)size);
    }
}

void pk_table_fetch(const pk_type *type, const pk_table *table, const char *keys, int64_t width,
                    int64_t stride, int64_t count)
{
    enum { MOST = 64 };
    const pk_index *index = table->index;
    uint64_t hashes[MOST], key_bits = UINT64_MAX >> (64 - 8 * pk_table_key(type)->size);
    count = count < MOST ? count : MOST;
    for (int64_t i = 0; i < count; i++, keys += stride) {
        int32_t half;
        memcpy(&half, keys, 4);
        int64_t key = half;
        if (width == 8) {
            memcpy(&key, keys, 8);
        }
        hashes[i] = pk_hash_finish(pk_hash_seed.start ^ ((uint64_t)key & key_bits));
        pk_index_fetch(index, hashes[i]);
    }
    for (int64_t i = 0; i < count; i++) {
        pk_probe probe = pk_probe_start(index, hashes[i]);
        if (probe.slots != 0) { /* the first with the right tag is nearly always the one */
            int64_t slot = (int64_t)probe.group + pk_lowest_bit(probe.slots);
            const char *entry = pk_table_entry(type, table, pk_position_in(index, slot));
            pk_prefetch(entry);
            pk_prefetch(entry + type->element->size - 1);
        }
    }
}

void pk_index_place(pk_index *index, uint64_t hash, int64_t position)
{
    place(index, index->tags, pk_index_positions(index), hash, position);
}

int64_t pk_table_append(const pk_type *type, pk_table *table, const char *entry, uint64_t hash)
{
    int64_t position = table->entries.length++;
    table->count++;
    table->index->room--;
    copy_entry(pk_table_entry(type, table, position), entry, type->element->size);
    if (type->keys == PK_KEYS_BY_HOST) {
        pk_index_hashes(table->index)[position] = hash;
    }
    pk_index *index = table->index;
    place(index, index->tags, pk_index_positions(index), hash, position);
    return position;
}

void pk_table_adopt(const pk_type *type, pk_table *table, int64_t count)
{
    int64_t start = table->entries.length;
    table->entries.length += count;
    table->count += count;
    table->index->room -= count;
    for (; start < table->entries.length; start += 64) {
        place_some(type, table, start, UINT64_MAX);
    }
}

static void close_gaps(const pk_type *type, pk_table *table)
{
    pk_index *index = table->index;
    uint64_t *gaps = pk_index_gaps(index), *hashes = pk_index_hashes(index);
    int64_t kept = 0, size = type->element->size;
    for (int64_t word = 0; kept < table->count; word++) {
        for (uint64_t full = ~gaps[word]; full && kept < table->count; full &= full - 1, kept++) {
            int64_t position = word * 64 + pk_lowest_bit(full);
            if (position != kept) {
                copy_entry(table->entries.heap + kept * size, table->entries.heap + position * size,
                           size);
            }
            if (type->keys == PK_KEYS_BY_HOST) {
                hashes[kept] = hashes[position];
            }
        }
    }
    memset(gaps, 0, gap_bytes(table->entries.length));
    table->entries.length = index->settled = kept;
    index->first = 0;
    int64_t groups = groups_for(kept, 0, true);
    int64_t in_use = (int64_t)index->mask / PK_GROUP + 1;
    rebuild(type, table, groups < in_use ? groups : in_use);
}

/* Gaps cost memory only once insertions go past them, so a table that just drains keeps more. */
static bool has_too_many_gaps(const pk_table *table)
{
    int64_t length = table->entries.length, count = table->count;
    return length - table->index->settled > count || length > 16 * count;
}

void pk_table_tidy(const pk_type *type, pk_table *table)
{
    pk_index *index = table->index;
    pk_list *entries = &table->entries;
    while (entries->length > 0 && pk_table_is_gap(table, entries->length - 1)) {
        uint64_t last = (uint64_t)--entries->length;
        pk_index_gaps(index)[last / 64] ^= UINT64_C(1) << last % 64;
    }
    index->first = table->count ? pk_table_seek(table, index->first, 1) : 0;
    if (entries->length - table->count <= SPARE_GAPS) {
        index->settled = entries->length;
    } else if (has_too_many_gaps(table)) {
        close_gaps(type, table);
    }
}

void pk_table_remove(const pk_type *type, pk_table *table, int64_t slot)
{
    pk_index *index = table->index;
    int64_t position = pk_position_in(index, slot);
    if (type->element->holds & PK_HOLDS_POINTERS) {
        memset(pk_table_entry(type, table, position), 0, (size_t)type->element->size);
    }
    index->tags[slot] = 0;
    pk_index_gaps(index)[(uint64_t)position / 64] |= UINT64_C(1) << (uint64_t)position % 64;
    table->count--;
    if ((++table->entries.epoch & PK_TIDY_BITS) == 0 || position == index->first ||
        position == table->entries.length - 1) {
        pk_table_tidy(type, table);
    }
}

pk_status pk_table_own_index(pk_table *copy)
{
    const pk_index *shared = copy->index;
    if (shared != NULL && (copy->index = pk_allocate(shared->size, 1, false)) == NULL) {
        return PK_NO_MEMORY;
    }
    if (shared != NULL) {
        pk_prefer_huge_pages(copy->index, shared->size);
        memcpy(copy->index, shared, (size_t)shared->size);
    }
    return PK_OK;
}
