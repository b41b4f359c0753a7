#include "store.h"

#include <stdatomic.h>
#include <string.h>

/* Large columns start on a cache line, which is also the widest vector. */
#define LINE 64
#define SMALL_BLOCK 1024
/* From this many bytes a store grows in place where it can, and then by a quarter, not a half. */
#define LARGE_STORE (3 << 19)
/* Each column wastes part of a huge page, so on average they must be as large as this. */
#define HUGE_COLUMN (4 << 20)

/* What the columns of a store with no block point at, so that address arithmetic is defined. */
static _Alignas(16) char nothing[16];

static int32_t column_count(const pk_store *store)
{
    return store->split ? store->type->column_count : 1;
}

pk_store *pk_store_new(const pk_type *type, bool split)
{
    split = split && pk_is_splittable(type);
    int64_t columns = split && type->column_count > 0 ? type->column_count : 1;
    pk_store *store = pk_allocate(1, (int64_t)(sizeof *store + columns * sizeof(char *)), true);
    if (store != NULL) {
        store->type = type;
        store->split = split;
        for (int64_t c = 0; c < columns; c++) {
            store->columns[c] = nothing;
        }
    }
    return store;
}

void pk_store_free(pk_store *store)
{
    pk_host.free(store->block);
    pk_host.free(store);
}

void pk_store_trade(pk_store *first, pk_store *second)
{
    pk_swap_bytes((char *)&first->length, (char *)&second->length, sizeof first->length);
    pk_swap_bytes((char *)&first->capacity, (char *)&second->capacity, sizeof first->capacity);
    pk_swap_bytes((char *)&first->block, (char *)&second->block, sizeof first->block);
    pk_swap_bytes((char *)first->columns, (char *)second->columns,
                  column_count(first) * (int64_t)sizeof(char *));
}

bool pk_store_spares(const pk_store *store, uint64_t epoch, int64_t index)
{
    for (int32_t i = 0; i < store->history_length; i++) {
        if (store->history[i].epoch > epoch) {
            return index < store->history[i].floor;
        }
    }
    return epoch == store->epoch;
}

void pk_vector_disturb(const pk_vector *vector, int64_t floor)
{
    pk_store *store = vector->store;
    if (store == NULL) {
        vector->list->epoch++;
        return;
    }
    pk_disturbance *history = store->history;
    int32_t length = store->history_length;
    while (length > 0 && history[length - 1].floor >= floor) {
        length--;
    }
    if (length == PK_HISTORY) {
        /* Merging keeps the lower floor, so it errs towards stale. The ends stay exact. */
        history[1].epoch = history[2].epoch;
        history[2] = history[--length];
    }
    history[length] = (pk_disturbance){++store->epoch, floor};
    store->history_length = length + 1;
}

pk_status pk_vector_permit(const pk_vector *vector, const pk_guard *guard, pk_change change)
{
    if (guard->state & PK_READONLY) {
        return PK_IS_READONLY;
    }
    if (guard->exports == 0) {
        return change != PK_REARRANGE && (guard->state & PK_FOREIGN) ? PK_IS_FIXED : PK_OK;
    }
    /* An export within a list relies on every list header on the way to it. */
    const pk_type *element = vector->store ? vector->store->type : vector->list_type->element;
    int64_t list_exports = pk_tally_count(guard->list_exports, NULL);
    int64_t own_exports = vector->list ? pk_tally_count(guard->list_exports, vector->list) : 0;
    if (list_exports > own_exports && (element->holds & PK_HOLDS_LISTS)) {
        return PK_IS_EXPORTED;
    }
    if (change == PK_REARRANGE) {
        return PK_OK;
    }
    if (guard->state & PK_FOREIGN) {
        return PK_IS_FIXED;
    }
    int64_t exports = vector->store ? guard->exports - list_exports : own_exports;
    return exports > 0 ? PK_IS_EXPORTED : PK_OK;
}

int64_t pk_vector_capacity(const pk_vector *vector)
{
    return vector->store ? vector->store->capacity
                         : pk_list_capacity(vector->list_type, vector->list);
}

void pk_list_free_heap(const pk_list *list)
{
    if (list->capacity >= 0) {
        if (list->heap != NULL) { /* most lists have none, and the host's `free` is a call or two */
            pk_host.free(list->heap);
        }
        return;
    }
    pk_shared_block *block = (pk_shared_block *)(list->heap + list->capacity);
    if (atomic_fetch_sub(&block->users, 1) == 1) {
        pk_host.free(block);
    }
}

static pk_status set_list_capacity(const pk_type *type, pk_list *list, int64_t capacity)
{
    pk_span source = pk_list_span(type, list);
    pk_list old = *list;
    char *heap = NULL;
    if (capacity > type->length && !(heap = pk_allocate(capacity, source.type->size, false))) {
        return PK_NO_MEMORY;
    }
    list->heap = heap;
    list->capacity = heap ? capacity : 0;
    if (heap != old.heap) {
        pk_span target = pk_list_span(type, list);
        pk_span_copy(&target, &source);
        pk_list_free_heap(&old);
    }
    return PK_OK;
}

/* A block is freed only with the last of its lists, so one that outlives the rest must keep little.
 */
#define SHARED_BLOCK 4096
#define MOST_SHARED (SHARED_BLOCK / 16)

/* A block that is being handed out. Nobody else can see it until `users` has been stored. */
typedef struct {
    pk_shared_block *block;
    int64_t used, size, users;
} open_block;

static void close_block(const open_block *open)
{
    if (open->block != NULL) {
        atomic_store_explicit(&open->block->users, open->users, memory_order_relaxed);
    }
}

/* Gives an empty list a heap of `bytes`. At most `bytes_to_come` will be asked for in all. */
static bool share_block(open_block *open, pk_list *list, int64_t bytes, int64_t bytes_to_come)
{
    if (open->used + bytes > open->size) {
        close_block(open);
        int64_t header = sizeof(pk_shared_block);
        int64_t size =
            header + bytes_to_come < SHARED_BLOCK ? header + bytes_to_come : SHARED_BLOCK;
        *open = (open_block){pk_allocate(size, 1, false), header, size, 0};
        if (open->block == NULL) {
            return false;
        }
    }
    list->heap = (char *)open->block + open->used;
    list->capacity = -open->used;
    open->used += bytes;
    open->users++;
    return true;
}

pk_status pk_lists_fill(const pk_type *type, pk_lane lane, const int64_t *lengths, int64_t count,
                        const pk_span *items)
{
    const int64_t size = type->element->size, inline_length = type->length;
    const char *next = items->rows, *end = next + items->length * size;
    open_block open = {0};
    int64_t i = 0;
    for (; i < count; i++) {
        pk_list *list = (pk_list *)pk_lane_at(lane, i);
        int64_t bytes = lengths[i] * size;
        bool shares = lengths[i] > inline_length && bytes > 0 && bytes <= MOST_SHARED;
        if (list->heap != NULL || (lengths[i] > inline_length && !shares)) {
            if (set_list_capacity(type, list, lengths[i]) != PK_OK) {
                break;
            }
        } else if (shares && !share_block(&open, list, bytes, end - next)) {
            break;
        }
        list->length = lengths[i];
        pk_move(pk_list_span(type, list).rows, next, (size_t)bytes);
        next += bytes;
    }
    close_block(&open);
    for (int64_t filled = 0; i < count && filled < i; filled++) {
        ((pk_list *)pk_lane_at(lane, filled))->length = 0;
    }
    return i < count ? PK_NO_MEMORY : PK_OK;
}

/* A line between large columns keeps equal indices out of the same cache set. */
static int64_t column_bytes(int64_t capacity, int64_t size, int64_t align)
{
    return pk_round_up(capacity * size, align) + (align == LINE ? LINE : 0);
}

static bool is_large(const pk_store *store)
{
    return store->block != NULL && store->length * store->type->size >= LARGE_STORE;
}

/* Whether realloc would copy a large block and leave the old pages resident. glibc puts a mapped
 * block two words into a page. A wrong guess costs only time or room. */
static bool is_in_heap(const pk_store *store)
{
#ifdef __GLIBC__
    return is_large(store) && (uintptr_t)store->block % 4096 != 2 * sizeof(size_t);
#else
    return false;
#endif
}

static int64_t column_alignment(const pk_store *store, int64_t capacity)
{
    return store->split && capacity > SMALL_BLOCK ? LINE : 8;
}

static char *first_column(char *block, int64_t align)
{
    return block + (-(uintptr_t)block & (uintptr_t)(align - 1));
}

/* After realloc has enlarged the block that was at `old`, moves its columns to their new places.
 * Alignment may move the first few down: those go first, and then the others from the last. */
static void spread_columns(pk_store *store, uintptr_t old)
{
    const pk_part *parts = store->type->columns;
    int64_t align = column_alignment(store, store->capacity);
    char *block = store->block, *column = first_column(block, align);
    for (int32_t c = 0; c < store->type->column_count; c++) {
        store->columns[c] = block + ((uintptr_t)store->columns[c] - old);
        if (column < store->columns[c]) {
            store->columns[c] =
                memmove(column, store->columns[c], (size_t)(store->length * parts[c].size));
        }
        column += column_bytes(store->capacity, parts[c].size, align);
    }
    for (int32_t c = store->type->column_count; c-- > 0;) {
        column -= column_bytes(store->capacity, parts[c].size, align);
        if (column > store->columns[c]) {
            store->columns[c] =
                memmove(column, store->columns[c], (size_t)(store->length * parts[c].size));
        }
    }
}

static void move_and_discard(char *to, char *from, int64_t size)
{
    for (int64_t done = 0, step = 1 << 18; done < size; done += step) {
        step = size - done < step ? size - done : step;
        memcpy(to + done, from + done, (size_t)step);
        pk_discard_pages(from + done, step);
    }
}

static pk_status set_store_capacity(pk_store *store, int64_t capacity, bool zeroed)
{
    bool discards = capacity > store->capacity && is_in_heap(store);
    if (!store->split && !zeroed && !discards && capacity > 0 && store->type->size > 0) {
        char *rows = pk_host.realloc(store->block, (size_t)(capacity * store->type->size));
        if (rows == NULL) {
            return PK_NO_MEMORY;
        }
        pk_prefer_huge_pages(rows, capacity * store->type->size);
        store->block = store->columns[0] = rows;
        store->capacity = capacity;
        return PK_OK;
    }
    int32_t count;
    pk_span span = pk_store_span(store);
    const pk_part *parts = pk_span_parts(&span, &count);
    int64_t align = column_alignment(store, capacity), bytes = align;
    for (int32_t c = 0; c < count; c++) {
        bytes += column_bytes(capacity, parts[c].size, align);
    }
    /* Enlarging a large block moves no bytes, so the old and the new are never both there. */
    bool in_place =
        store->split && !zeroed && !discards && capacity > store->capacity && is_large(store);
    uintptr_t old = (uintptr_t)store->block;
    char *block =
        in_place ? pk_host.realloc(store->block, (size_t)bytes) : pk_allocate(bytes, 1, zeroed);
    if (block == NULL) {
        return PK_NO_MEMORY;
    }
    /* On all of the block or none: advice on a part would make realloc copy it. */
    pk_prefer_huge_pages(block, bytes >= (int64_t)count * HUGE_COLUMN ? bytes : 0);
    if (!in_place) {
        char *column = first_column(block, align);
        for (int32_t c = 0; c < count; c++) {
            int64_t size = store->length * parts[c].size;
            if (discards) {
                move_and_discard(column, store->columns[c], size);
            } else {
                memcpy(column, store->columns[c], (size_t)size);
            }
            store->columns[c] = column;
            column += column_bytes(capacity, parts[c].size, align);
        }
        pk_host.free(store->block);
    }
    store->block = block;
    store->capacity = capacity;
    if (in_place) {
        spread_columns(store, old);
    }
    return PK_OK;
}

pk_status pk_vector_set_capacity(const pk_vector *vector, int64_t capacity, bool zeroed)
{
    pk_span span = pk_vector_span(vector);
    if (!pk_fits(capacity, span.type->size)) {
        return PK_NO_MEMORY;
    }
    if (vector->store != NULL) {
        return set_store_capacity(vector->store, capacity, zeroed);
    }
    pk_status status = set_list_capacity(vector->list_type, vector->list, capacity);
    if (status == PK_OK && zeroed) {
        span = pk_subspan(pk_vector_span(vector), span.length, 1, capacity - span.length);
        pk_span_zero(&span);
    }
    return status;
}

pk_status pk_vector_make_room(const pk_vector *vector, int64_t extra)
{
    int64_t length = vector->store ? vector->store->length : vector->list->length;
    int64_t capacity = pk_vector_capacity(vector);
    if (extra <= capacity - length) {
        return PK_OK;
    }
    if (extra > PK_MAX_BYTES) {
        return PK_NO_MEMORY;
    }
    bool is_cheap = vector->store && is_large(vector->store) && !is_in_heap(vector->store);
    int64_t grown = capacity + capacity / (is_cheap ? 4 : 2) +
                    (pk_vector_span(vector).type->size < 4096 ? 4 : 0);
    return pk_vector_set_capacity(vector, grown > length + extra ? grown : length + extra, false);
}
