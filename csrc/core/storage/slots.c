#include "slots.h"

#include <string.h>

#define LAST_STAMP UINT32_MAX
/* A copy's new handle is also its original's once in so many. Each copy of a copy uses up half as
 * many of a slot's stamps. */
#define LONGEST_LEAP (UINT32_C(1) << 20)
#define UNNAMED UINT64_MAX

static uint32_t stamp_of(const pk_slots *index, int64_t slot)
{
    return (uint32_t)(index->slots[slot] >> 32);
}

static uint32_t next_free(const pk_slots *index, uint32_t slot)
{
    return (uint32_t)index->slots[slot] & ~PK_VACANT;
}

static void set_position(pk_slots *index, uint32_t slot, uint32_t position)
{
    index->slots[slot] = (uint64_t)stamp_of(index, slot) << 32 | position;
}

/* Leaves the block as it was if that fails. The spare item keeps its size from being zero. */
static bool resize(void *block_address, int64_t *capacity, int64_t wanted, int64_t size)
{
    void *block;
    memcpy(&block, block_address, sizeof block);
    block =
        pk_fits(wanted + 1, size) ? pk_host.realloc(block, (size_t)((wanted + 1) * size)) : NULL;
    if (block != NULL) {
        memcpy(block_address, &block, sizeof block);
        *capacity = wanted;
    }
    return block != NULL;
}

static void vacate(pk_slots *index, uint32_t slot)
{
    bool retires = stamp_of(index, slot) == LAST_STAMP;
    set_position(index, slot, PK_VACANT | (retires ? PK_NO_SLOT : index->free));
    index->free = retires ? index->free : slot;
}

/* The slot that a handle names, which is given its stamp; or -1 if it cannot be had. */
static int64_t claim(pk_slots *index, uint64_t handle)
{
    uint64_t bits = handle - index->key, slot = bits >> 32;
    if (slot >= (uint64_t)index->slot_count || index->slots[slot] != UNNAMED) {
        return -1;
    }
    index->slots[slot] = bits << 32;
    return (int64_t)slot;
}

static bool claim_all(pk_slots *index, const uint64_t *handles, const uint64_t *vacancies)
{
    for (int64_t i = 0; i < index->slot_count; i++) {
        index->slots[i] = UNNAMED;
    }
    for (int64_t i = 0; i < index->slot_count; i++) {
        if (claim(index, i < index->length ? handles[i] : vacancies[i - index->length]) < 0) {
            return false;
        }
    }
    for (int64_t i = 0; i < index->length; i++) {
        index->owners[i] = (uint32_t)((handles[i] - index->key) >> 32);
        set_position(index, index->owners[i], (uint32_t)i);
    }
    for (int64_t i = index->slot_count - index->length; i-- > 0;) {
        vacate(index, (uint32_t)((vacancies[i] - index->key) >> 32));
    }
    return true;
}

/* Above every stamp in use, but for those near the end, whose slots will soon be retired. */
static uint32_t floor_after(const pk_slots *index, uint32_t leap)
{
    uint32_t highest = 0;
    for (int64_t i = 0; i < index->slot_count; i++) {
        uint32_t stamp = stamp_of(index, i);
        highest = stamp > highest && stamp < LAST_STAMP - 2 * LONGEST_LEAP ? stamp : highest;
    }
    return highest + 1 + leap % LONGEST_LEAP;
}

bool pk_slots_build(pk_slots *index, uint64_t key, uint32_t leap, const uint64_t *handles,
                    int64_t length, const uint64_t *vacancies, int64_t vacant, pk_status *status)
{
    int64_t count = length + vacant;
    *status = PK_OK;
    *index = (pk_slots){.key = key, .free = PK_NO_SLOT};
    if (key == 0 || key >> 63 || count > PK_NO_SLOT) {
        return false;
    }
    index->slot_count = count;
    index->length = length;
    bool has_room = resize(&index->slots, &index->slot_capacity, count, sizeof(pk_slot)) &&
                    resize(&index->owners, &index->capacity, length, sizeof(uint32_t));
    *status = has_room ? PK_OK : PK_NO_MEMORY;
    if (*status != PK_OK || !claim_all(index, handles, vacancies)) {
        pk_slots_free(index);
        return false;
    }
    index->floor = floor_after(index, leap);
    return true;
}

void pk_slots_vacancies(const pk_slots *index, uint64_t *vacancies)
{
    for (uint32_t s = index->free; s != PK_NO_SLOT; s = next_free(index, s)) {
        *vacancies++ = pk_slots_name(index, s);
    }
    for (uint32_t s = 0; s < index->slot_count; s++) {
        if ((index->slots[s] & PK_VACANT) && stamp_of(index, s) == LAST_STAMP) {
            *vacancies++ = pk_slots_name(index, s);
        }
    }
}

void pk_slots_free(pk_slots *index)
{
    pk_host.free(index->slots);
    pk_host.free(index->owners);
    *index = (pk_slots){0};
}

static bool grow(void *block_address, int64_t *capacity, int64_t needed, int64_t size)
{
    int64_t grown = *capacity + *capacity / 8 + 8;
    return needed <= *capacity ||
           resize(block_address, capacity, grown > needed ? grown : needed, size);
}

pk_status pk_slots_make_room(pk_slots *index, int64_t extra)
{
    int64_t fresh = extra;
    for (uint32_t s = index->free; fresh > 0 && s != PK_NO_SLOT; fresh--) {
        s = next_free(index, s);
    }
    bool has_room =
        fresh <= PK_NO_SLOT - index->slot_count &&
        grow(&index->slots, &index->slot_capacity, index->slot_count + fresh, sizeof(pk_slot)) &&
        grow(&index->owners, &index->capacity, index->length + extra, sizeof(uint32_t));
    return has_room ? PK_OK : PK_NO_MEMORY;
}

void pk_slots_shrink(pk_slots *index)
{
    resize(&index->slots, &index->slot_capacity, index->slot_count, sizeof(pk_slot));
    resize(&index->owners, &index->capacity, index->length, sizeof(uint32_t));
}

uint64_t pk_slots_add(pk_slots *index)
{
    uint32_t slot = index->free, stamp = index->floor;
    if (slot == PK_NO_SLOT) {
        slot = (uint32_t)index->slot_count++;
    } else {
        index->free = next_free(index, slot);
        stamp = stamp_of(index, slot) < stamp ? stamp : stamp_of(index, slot) + 1;
    }
    index->slots[slot] = (uint64_t)stamp << 32 | (uint64_t)index->length;
    index->owners[index->length++] = slot;
    return pk_slots_name(index, slot);
}

static void place(pk_slots *index, uint32_t slot, int64_t position)
{
    index->owners[position] = slot;
    set_position(index, slot, (uint32_t)position);
}

void pk_slots_swap_remove(pk_slots *index, int64_t position)
{
    uint32_t removed = index->owners[position];
    place(index, index->owners[--index->length], position);
    vacate(index, removed);
}

void pk_slots_keep(pk_slots *index, const uint8_t *mask)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < index->length; i++) {
        if (mask != NULL && mask[i]) {
            place(index, index->owners[i], kept++);
        } else {
            vacate(index, index->owners[i]);
        }
    }
    index->length = kept;
}

void pk_slots_permute(pk_slots *index, int64_t *order)
{
    for (int64_t i = 0; i < index->length; i++) {
        order[i] = index->owners[order[i]];
    }
    for (int64_t i = 0; i < index->length; i++) {
        place(index, (uint32_t)order[i], i);
    }
}
