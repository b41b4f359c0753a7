/* A hash table: a list of entries in the order of insertion, and an index that finds them by key.
 *
 * An entry is a record that starts with its key. Removing one leaves a gap, which owns nothing, so
 * whatever walks a list's values can walk these. Only removal moves entries, and it advances the
 * list's epoch; so a view survives every insertion. Removal never allocates.
 *
 * The index is cut into groups of 15 slots. A slot has a tag, which is a byte of its key's hash or
 * 0 when free, and 32 bits: the position of an entry, under a mark of as many more bits of the hash
 * as there is room for. The tags lie apart, so a miss reads little memory, and seldom an entry.
 * A group's 16th byte has a bit set for each kind of tag that ever found the group full.
 *
 * Compiled code reads these structs, and packed/_compiler/ops/tables/index.py probes alike. */
#ifndef PK_TABLE_H
#define PK_TABLE_H

#include "keys.h"
#include "core/bytes.h"
#include "core/storage/store.h"

#define PK_GROUP 16
/* A table of fewer entries stays in the cache. */
#define PK_LEAST_FETCHED 8192
/* A table is tidied at least whenever these bits of its epoch are zero. */
#define PK_TIDY_BITS 31
#define PK_MAX_ENTRIES ((int64_t)UINT32_MAX)

/* One block. It holds offsets and no pointers, so it can be copied as it is. */
typedef struct {
    uint64_t mask;          /* the first slot of the last group in use */
    uint64_t shift;         /* brings the top of a hash down to the mask */
    uint64_t position_bits; /* a mask: the low bits of a slot, which hold its position */
    int64_t room;           /* insertions left before it is rebuilt; removal gives none back */
    int64_t first;          /* no entry lies before this position */
    int64_t settled;        /* the length when there were last hardly any gaps */
    int64_t positions;      /* the offset of a uint32_t for each slot */
    int64_t gaps;           /* the offset of a bit for each position */
    int64_t hashes;         /* the offset of a uint64_t for each position, for PK_KEYS_BY_HOST */
    int64_t reach;          /* how many positions those two cover */
    int64_t size;
    _Alignas(PK_GROUP) uint8_t tags[]; /* so that no group straddles two cache lines */
} pk_index;

typedef struct {
    pk_list entries; /* its length counts the gaps, and it never ends in one */
    int64_t count;
    pk_index *index; /* NULL until the first insertion */
} pk_table;

static inline uint32_t *pk_index_positions(const pk_index *index)
{
    return (uint32_t *)((char *)index + index->positions);
}

static inline uint64_t *pk_index_gaps(const pk_index *index)
{
    return (uint64_t *)((char *)index + index->gaps);
}

static inline uint64_t *pk_index_hashes(const pk_index *index)
{
    return (uint64_t *)((char *)index + index->hashes);
}

static inline bool pk_table_is_gap(const pk_table *table, int64_t position)
{
    return pk_index_gaps(table->index)[(uint64_t)position / 64] >> (uint64_t)position % 64 & 1;
}

static inline const pk_type *pk_table_key(const pk_type *type)
{
    return type->element->fields[0].type;
}

static inline char *pk_table_entry(const pk_type *type, const pk_table *table, int64_t position)
{
    return table->entries.heap + position * type->element->size;
}

static inline uint8_t pk_tag_of(uint64_t hash)
{
    return (uint8_t)hash ? (uint8_t)hash : 1;
}

/* The first slot of a hash's first group. */
static inline uint64_t pk_home_group(const pk_index *index, uint64_t hash)
{
    return hash >> index->shift & index->mask;
}

/* Starts to load what a search for the hash reads first. */
static inline void pk_index_fetch(const pk_index *index, uint64_t hash)
{
    pk_prefetch(index->tags + pk_home_group(index, hash));
    pk_prefetch(pk_index_positions(index) + pk_home_group(index, hash));
}

static inline uint32_t pk_mark_of(const pk_index *index, uint64_t hash)
{
    return (uint32_t)(hash & ~index->position_bits);
}

static inline int64_t pk_position_in(const pk_index *index, int64_t slot)
{
    return (int64_t)(pk_index_positions(index)[slot] & index->position_bits);
}

/* A bit for each slot of the group that has this tag. */
static inline unsigned pk_slots_tagged(const uint8_t *group, uint8_t tag)
{
    unsigned slots = 0;
#ifdef PK_HAS_SSE2
    __m128i tags = _mm_loadu_si128((const __m128i *)group);
    slots = (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(tags, _mm_set1_epi8((char)tag)));
#else
    for (int i = 0; i < PK_GROUP; i++) {
        slots |= (unsigned)(group[i] == tag) << i;
    }
#endif
    return slots & 0x7fff;
}

/* A search, which yields the slots whose key may have a hash. Any insertion or removal ends it. */
typedef struct {
    const pk_index *index;
    uint64_t group; /* its first slot */
    uint64_t step;
    unsigned slots;
    uint32_t mark;
    uint8_t tag;
} pk_probe;

static inline pk_probe pk_probe_start(const pk_index *index, uint64_t hash)
{
    pk_probe probe = {index, pk_home_group(index, hash), 0,
                      0,     pk_mark_of(index, hash),    pk_tag_of(hash)};
    probe.slots = pk_slots_tagged(index->tags + probe.group, probe.tag);
    return probe;
}

/* The next slot, or -1. There is always a group that was never full, so this ends. */
static inline int64_t pk_probe_next(pk_probe *probe)
{
    const pk_index *index = probe->index;
    const uint32_t *positions = pk_index_positions(index);
    for (;;) {
        while (probe->slots != 0) {
            /* Where hits are the rule this runs speculatively, before the tags have arrived. */
            pk_prefetch(positions + probe->group);
            int64_t slot = (int64_t)probe->group + pk_lowest_bit(probe->slots);
            probe->slots &= probe->slots - 1;
            if ((positions[slot] ^ probe->mark) <= index->position_bits) {
                return slot;
            }
        }
        if (!(index->tags[probe->group + 15] >> probe->tag % 8 & 1)) {
            return -1;
        }
        probe->step += PK_GROUP;
        probe->group = (probe->group + probe->step) & index->mask;
        probe->slots = pk_slots_tagged(index->tags + probe->group, probe->tag);
    }
}

/* `type` is the table's throughout. Keys have been tidied. */

/* The commonest keys, which get code of their own. */
static inline bool pk_table_has_word_keys(const pk_type *type)
{
    return type->keys == PK_KEYS_BY_BYTES && pk_table_key(type)->size == 8;
}

/* Whether a key is text or bytes of the usual size that lies inline, so that its bytes decide. */
static inline bool pk_is_short_key(const pk_type *key_type, const char *key)
{
    return key_type->kind == PK_BLOB && key_type->size == PK_LEAST_BLOB &&
           !pk_blob_is_moved(key_type, key);
}

static inline uint64_t pk_table_hash(const pk_type *type, const char *key)
{
    const pk_type *key_type = pk_table_key(type);
    return pk_table_has_word_keys(type)     ? pk_hash_bytes(pk_hash_seed.start, key, 8)
           : pk_is_short_key(key_type, key) ? pk_hash_bytes(pk_hash_seed.start, key, PK_LEAST_BLOB)
           : type->keys == PK_KEYS_BY_BYTES ? pk_hash_bytes(pk_hash_seed.start, key, key_type->size)
                                            : pk_key_hash(key_type, key);
}

static inline bool pk_table_keys_equal(const pk_type *type, const char *first, const char *second)
{
    const pk_type *key_type = pk_table_key(type);
    return pk_is_short_key(key_type, second) ? memcmp(first, second, PK_LEAST_BLOB) == 0
           : type->keys == PK_KEYS_BY_BYTES  ? memcmp(first, second, (size_t)key_type->size) == 0
                                             : pk_keys_equal(key_type, first, second);
}

static inline int64_t pk_table_search(const pk_type *type, const pk_table *table, const char *key,
                                      uint64_t hash, bool is_one_word)
{
    pk_probe probe = pk_probe_start(table->index, hash);
    int64_t slot;
    while ((slot = pk_probe_next(&probe)) >= 0) {
        const char *held = pk_table_entry(type, table, pk_position_in(table->index, slot));
        if (is_one_word ? memcmp(held, key, 8) == 0 : pk_table_keys_equal(type, held, key)) {
            break;
        }
    }
    return slot;
}

/* The slot that has this key, or -1. Not for PK_KEYS_BY_HOST, where the host probes. */
static inline int64_t pk_table_find(const pk_type *type, const pk_table *table, const char *key,
                                    uint64_t hash)
{
    return table->index == NULL           ? -1
           : pk_table_has_word_keys(type) ? pk_table_search(type, table, key, hash, true)
                                          : pk_table_search(type, table, key, hash, false);
}

uint64_t pk_table_hash_at(const pk_type *type, const pk_table *table, int64_t position);
int64_t pk_table_slot_at(const pk_type *type, const pk_table *table, int64_t position);
/* The first position from `position` on, by steps of 1 or -1, that has an entry; else -1. */
int64_t pk_table_seek(const pk_table *table, int64_t position, int64_t step);
/* Starts to load what searches will read, in a table that has an index and keys of at most a word.
 * The keys are given as signed integers of 4 or 8 bytes, `stride` bytes apart. */
void pk_table_fetch(const pk_type *type, const pk_table *table, const char *keys, int64_t width,
                    int64_t stride, int64_t count);

/* Makes room for `extra` more entries, in amortised constant time. Slots change, positions stay. */
pk_status pk_table_make_room(const pk_type *type, pk_table *table, int64_t extra);
/* The part of pk_table_append that gives a position a slot. */
void pk_index_place(pk_index *index, uint64_t hash, int64_t position);
/* Moves in an entry whose key is absent, once there is room. Returns its position. */
int64_t pk_table_append(const pk_type *type, pk_table *table, const char *entry, uint64_t hash);
/* The same for `count` entries that are in place after the last. Not for PK_KEYS_BY_HOST. */
void pk_table_adopt(const pk_type *type, pk_table *table, int64_t count);
/* Whatever the entry owns must have been taken over. */
void pk_table_remove(const pk_type *type, pk_table *table, int64_t slot);
/* The part of removal that is needed only at either end, and now and then for the gaps. */
void pk_table_tidy(const pk_type *type, pk_table *table);
/* Gives a bitwise copy of a table an index of its own. On failure it has none. */
pk_status pk_table_own_index(pk_table *copy);

#endif
