/* Recursion here follows the type, whose depth is limited, never the data. */
#include "owned.h"

#include <string.h>

#include "core/bytes.h"
#include "core/table/table.h"

static bool is_spot(const pk_spot *spot, pk_kind kind)
{
    return spot->type != NULL && spot->type->kind == kind;
}

typedef void (*list_action)(const pk_type *list_type, pk_list *list, void *context);

/* Value by value, so that compaction lays lists out in record order. */
static void each_list(const pk_span *span, list_action act, void *context)
{
    const pk_type *type = span->type;
    for (int64_t i = 0; (type->holds & PK_HOLDS_LISTS) && i < span->length; i++) {
        for (int32_t s = 0; s < type->spot_count; s++) {
            const pk_spot *spot = &type->spots[s];
            if (is_spot(spot, PK_LIST)) {
                act(spot->type, (pk_list *)pk_lane_at(pk_span_lane(span, &spot->part), i), context);
            }
        }
    }
}

int pk_visit_refs(const pk_span *span, int (*visit)(void **slot, void *context), void *context)
{
    const pk_type *type = span->type;
    int result = 0;
    for (int32_t s = 0; (type->holds & PK_HOLDS_REFS) && s < type->spot_count; s++) {
        const pk_spot *spot = &type->spots[s];
        if (spot->type == NULL || !(spot->type->holds & PK_HOLDS_REFS)) {
            continue;
        }
        pk_lane lane = pk_span_lane(span, &spot->part);
        for (int64_t i = 0; result == 0 && i < span->length; i++) {
            void **slot = (void **)pk_lane_at(lane, i);
            if (spot->type->kind == PK_LIST) {
                pk_span elements = pk_list_span(spot->type, (pk_list *)slot);
                result = pk_visit_refs(&elements, visit, context);
            } else if (*slot != NULL) {
                result = visit(slot, context);
            }
        }
    }
    return result;
}

/* The first index from `index` on whose value may own something: most blobs lie inline. */
static inline int64_t next_owner(const pk_type *type, pk_lane lane, int64_t index, int64_t count)
{
    if (type->kind != PK_BLOB) {
        return index;
    }
    for (; index + 8 <= count; index += 8) {
        bool any = false;
        for (int k = 0; k < 8; k++) {
            any |= pk_blob_is_moved(type, pk_lane_at(lane, index + k));
        }
        if (any) {
            break;
        }
    }
    while (index < count && !pk_blob_is_moved(type, pk_lane_at(lane, index))) {
        index++;
    }
    return index;
}

void pk_visit_blobs(const pk_span *span, void (*act)(const pk_type *blob, char *at, void *context),
                    void *context)
{
    const pk_type *type = span->type;
    for (int32_t s = 0; (type->holds & PK_HOLDS_BLOBS) && s < type->spot_count; s++) {
        const pk_type *held = type->spots[s].type;
        if (held == NULL || !(held->holds & PK_HOLDS_BLOBS)) {
            continue;
        }
        pk_lane lane = pk_span_lane(span, &type->spots[s].part);
        for (int64_t i = 0; (i = next_owner(held, lane, i, span->length)) < span->length; i++) {
            char *at = pk_lane_at(lane, i);
            if (held->kind == PK_LIST) {
                pk_span elements = pk_list_span(held, (pk_list *)at);
                pk_visit_blobs(&elements, act, context);
            } else if (pk_blob_is_moved(held, at)) {
                act(held, at, context);
            }
        }
    }
}

/* After one failure the remaining blobs are emptied, so every block left is the copy's own. */
static void duplicate_blob(const pk_type *type, char *at, void *failed)
{
    pk_string source = pk_blob_string(type, at);
    memset(at, 0, (size_t)type->size);
    *(bool *)failed = *(bool *)failed || pk_string_store(type, at, source) != PK_OK;
}

static void free_blob(const pk_type *type, char *at, void *unused)
{
    pk_host.free((char *)pk_blob_string(type, at).data);
}

static void scrub(const pk_span *span);

static void scrub_variant(const pk_type *type, char *at)
{
    uint8_t tag = (uint8_t)*at;
    if (tag < type->field_count) {
        pk_span member = pk_rows(type->fields[tag].type, at + type->payload_offset, 1);
        int64_t end = type->payload_offset + member.type->size;
        scrub(&member);
        memset(at + 1, 0, (size_t)(type->payload_offset - 1));
        memset(at + end, 0, (size_t)(type->size - end));
    }
}

/* Whether the `size` bytes after each tag of None are zero, as they nearly always are. */
static inline bool hides_nothing(pk_lane lane, int64_t count, size_t size)
{
    uint64_t hidden = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, pk_lane_at(lane, i) + 1, size);
        hidden |= bits & (0 - (uint64_t)(*pk_lane_at(lane, i) == 0));
    }
    return hidden == 0;
}

static bool is_scrubbed(const pk_type *type, pk_lane lane, int64_t count)
{
    if (!pk_is_optional_value(type) || type->size != 1 + type->fields[1].type->size) {
        return false;
    }
    return type->size == 9   ? hides_nothing(lane, count, 8)
           : type->size == 5 ? hides_nothing(lane, count, 4)
                             : type->size < 9 && hides_nothing(lane, count, (size_t)type->size - 1);
}

/* Zeroes locks and padding, but not those within lists. */
static void scrub(const pk_span *span)
{
    for (int32_t s = 0; s < span->type->spot_count; s++) {
        const pk_spot *spot = &span->type->spots[s];
        if ((spot->type && (spot->type->holds & PK_HOLDS_POINTERS)) ||
            (span->columns && spot->part.column < 0)) {
            continue;
        }
        pk_lane lane = pk_span_lane(span, &spot->part);
        if (spot->type && is_scrubbed(spot->type, lane, span->length)) {
            continue;
        }
        for (int64_t i = 0; i < span->length; i++) {
            char *at = pk_lane_at(lane, i);
            if (is_spot(spot, PK_VARIANT)) {
                scrub_variant(spot->type, at);
            } else if (spot->used_bits) {
                *at = (char)(*at & spot->used_bits);
            } else {
                memset(at, 0, (size_t)spot->part.size);
            }
        }
    }
}

/* After one failure the remaining lists are emptied, so every block left is the copy's own. */
static void duplicate_list(const pk_type *type, pk_list *list, void *failed)
{
    pk_span source = pk_list_span(type, list);
    bool moved_out = list->heap != NULL;
    *list = (pk_list){.length = source.length};
    if (source.length > type->length && !*(bool *)failed) {
        list->heap = pk_allocate(source.length, source.type->size, false);
        list->capacity = source.length;
        *(bool *)failed = list->heap == NULL;
    }
    if (type->keys && !*(bool *)failed && pk_table_own_index((pk_table *)list) != PK_OK) {
        *(bool *)failed = true;
        pk_host.free(list->heap);
    }
    if (*(bool *)failed) {
        memset(list, 0, type->keys ? sizeof(pk_table) : sizeof *list);
        return;
    }
    pk_span copy = pk_list_span(type, list);
    if (moved_out) {
        pk_span_copy(&copy, &source);
    }
    scrub(&copy);
    each_list(&copy, duplicate_list, failed);
}

static inline void free_blocks(const pk_type *type, const pk_list *list)
{
    if (list->heap != NULL) {
        pk_list_free_heap(list);
    }
    if (type->keys) {
        pk_host.free(((pk_table *)list)->index);
    }
}

static void free_list(const pk_type *type, pk_list *list, void *unused)
{
    pk_span elements = pk_list_span(type, list);
    each_list(&elements, free_list, unused);
    free_blocks(type, list);
}

static int retain(void **slot, void *unused)
{
    (void)unused;
    pk_host.retain(*slot);
    return 0;
}

pk_status pk_own(const pk_span *copy)
{
    if (copy->type->spot_count == 0) {
        return PK_OK;
    }
    bool failed = false;
    each_list(copy, duplicate_list, &failed);
    pk_visit_blobs(copy, duplicate_blob, &failed);
    if (failed) {
        pk_visit_blobs(copy, free_blob, NULL);
        each_list(copy, free_list, NULL);
        return PK_NO_MEMORY;
    }
    scrub(copy);
    pk_visit_refs(copy, retain, NULL);
    return PK_OK;
}

static inline void release_value(const pk_type *type, char *at)
{
    if (type->kind == PK_REF && *(void **)at != NULL) {
        pk_host.release(*(void **)at);
    } else if (type->kind == PK_BLOB && pk_blob_is_moved(type, at)) {
        free_blob(type, at, NULL);
    } else if (type->kind == PK_LIST) {
        if (type->element->holds & PK_HOLDS_POINTERS) {
            pk_span elements = pk_list_span(type, (pk_list *)at);
            pk_release(&elements);
        }
        free_blocks(type, (pk_list *)at);
    }
}

void pk_release(const pk_span *span)
{
    const pk_type *type = span->type;
    for (int32_t s = 0; (type->holds & PK_HOLDS_POINTERS) && s < type->spot_count; s++) {
        const pk_type *held = type->spots[s].type;
        if (held != NULL && (held->holds & PK_HOLDS_POINTERS)) {
            pk_lane lane = pk_span_lane(span, &type->spots[s].part);
            const int64_t length = span->length;
            for (int64_t i = 0; (i = next_owner(held, lane, i, length)) < length; i++) {
                release_value(held, pk_lane_at(lane, i));
            }
        }
    }
}

/* Trades the bytes of one part of each value, going around the locks in it. */
static void trade_part(const pk_span *live, const pk_span *staged, const pk_part *part)
{
    const pk_type *type = live->type;
    pk_lane to = pk_span_lane(live, part), from = pk_span_lane(staged, part);
    for (int64_t i = 0; i < live->length; i++) {
        char *first = pk_lane_at(to, i), *second = pk_lane_at(from, i);
        int64_t done = 0;
        for (int32_t s = 0; (type->holds & PK_HOLDS_LOCKS) && s < type->spot_count; s++) {
            int64_t lock = type->spots[s].part.offset - part->offset;
            if (is_spot(&type->spots[s], PK_LOCK) && lock >= 0 && lock < part->size) {
                pk_swap_bytes(first + done, second + done, lock - done);
                done = lock + type->spots[s].part.size;
            }
        }
        pk_swap_bytes(first + done, second + done, part->size - done);
    }
}

void pk_exchange(const pk_span *live, const pk_span *staged)
{
    const pk_type *type = live->type;
    if (!(type->holds & (PK_HOLDS_POINTERS | PK_HOLDS_LOCKS))) {
        pk_span_copy(live, staged);
        return;
    }
    for (int32_t s = 0; s < type->spot_count; s++) {
        const pk_spot *spot = &type->spots[s];
        for (int64_t i = 0; is_spot(spot, PK_LIST) && i < live->length; i++) {
            pk_list *old = (pk_list *)pk_lane_at(pk_span_lane(live, &spot->part), i);
            ((pk_list *)pk_lane_at(pk_span_lane(staged, &spot->part), i))->epoch = old->epoch + 1;
        }
    }
    int32_t count;
    const pk_part *parts = pk_span_parts(live, &count);
    for (int32_t c = 0; c < count; c++) {
        trade_part(live, staged, &parts[c]);
    }
}

static void add_heap_bytes(const pk_type *type, pk_list *list, void *total)
{
    pk_span elements = pk_list_span(type, list);
    if (list->heap != NULL) {
        *(int64_t *)total += pk_list_capacity(type, list) * elements.type->size;
    }
    if (type->keys && ((pk_table *)list)->index != NULL) {
        *(int64_t *)total += ((pk_table *)list)->index->size;
    }
    each_list(&elements, add_heap_bytes, total);
}

static void add_blob_bytes(const pk_type *type, char *at, void *total)
{
    *(int64_t *)total += pk_blob_string(type, at).length;
}

int64_t pk_moved_out_bytes(const pk_span *span)
{
    int64_t total = 0;
    each_list(span, add_heap_bytes, &total);
    pk_visit_blobs(span, add_blob_bytes, &total);
    return total;
}

/* Run twice: with no block to measure, then with one to move. */
typedef struct {
    pk_shared_block *block;
    int64_t used;
} compaction;

static void compact_list(const pk_type *type, pk_list *list, void *context)
{
    compaction *state = context;
    pk_span source = pk_list_span(type, list);
    if (type->keys) { /* a table keeps a block of its own */
        each_list(&source, compact_list, state);
        return;
    }
    pk_list old = *list;
    bool fits_inline = list->length <= type->length;
    if (!fits_inline) {
        /* Dense numbers have no stated alignment, but their size tells what suits them. */
        int64_t size = source.type->size | 8, start = pk_round_up(state->used, size & -size);
        state->used = start + list->length * source.type->size;
        if (state->block != NULL) {
            list->heap = (char *)state->block + start;
            list->capacity = -start;
            state->block->users++;
        }
    } else if (state->block != NULL) {
        list->heap = NULL;
        list->capacity = 0;
    }
    pk_span target = pk_list_span(type, list);
    if (list->heap != old.heap) {
        pk_span_copy(&target, &source);
        pk_list_free_heap(&old);
    }
    each_list(&target, compact_list, state);
}

pk_status pk_compact(const pk_span *span)
{
    compaction state = {NULL, sizeof(pk_shared_block)};
    each_list(span, compact_list, &state);
    int64_t size = state.used;
    state = (compaction){pk_allocate(size, 1, false), sizeof(pk_shared_block)};
    if (state.block == NULL) {
        return PK_NO_MEMORY;
    }
    pk_prefer_huge_pages(state.block, size);
    state.block->users = 0;
    each_list(span, compact_list, &state);
    if (state.block->users == 0) {
        pk_host.free(state.block);
    }
    return PK_OK;
}
