#include "span.h"

#include <stdlib.h>
#include <string.h>

/* Repeats `body` with `width` as a constant for the common sizes, so that `pk_move` has no tests.
 */
#define AT_WIDTH(size, body)                                                                       \
    case size: {                                                                                   \
        const size_t width = size;                                                                 \
        body;                                                                                      \
        break;                                                                                     \
    }
#define BY_WIDTH(size, body)                                                                       \
    switch (size) {                                                                                \
        AT_WIDTH(1, body)                                                                          \
        AT_WIDTH(2, body)                                                                          \
        AT_WIDTH(4, body)                                                                          \
        AT_WIDTH(8, body)                                                                          \
        AT_WIDTH(12, body)                                                                         \
        AT_WIDTH(16, body)                                                                         \
    default: {                                                                                     \
        const size_t width = (size_t)(size);                                                       \
        body;                                                                                      \
    }                                                                                              \
    }

static inline void copy_each(pk_lane to, pk_lane from, size_t size, int64_t count)
{
    PK_UNROLLED
    for (int64_t i = 0; i < count; i++) {
        pk_move(pk_lane_at(to, i), pk_lane_at(from, i), size);
    }
}

void pk_lane_copy(pk_lane to, pk_lane from, int64_t size, int64_t count)
{
    if (count > 1 && to.stride == size && from.stride == size) {
        memcpy(to.first, from.first, (size_t)(count * size));
        return;
    }
    BY_WIDTH(size, copy_each(to, from, width, count))
}

pk_extent pk_lane_extent(pk_lane lane, int64_t size, int64_t count)
{
    uintptr_t first = (uintptr_t)lane.first, last = (uintptr_t)pk_lane_at(lane, count - 1);
    return lane.stride < 0 ? (pk_extent){last, first + (uintptr_t)size}
                           : (pk_extent){first, last + (uintptr_t)size};
}

bool pk_lanes_overlap(pk_lane first, pk_lane second, int64_t size, int64_t count)
{
    if (count == 0 ||
        !pk_extents_meet(pk_lane_extent(first, size, count), pk_lane_extent(second, size, count))) {
        return false;
    }
    if (first.stride != second.stride || first.stride == 0) {
        return true;
    }
    /* They may be two fields of the same rows. */
    int64_t step = llabs(first.stride), within = llabs(second.first - first.first) % step;
    return within < size || step - within < size;
}

void pk_span_zero(const pk_span *span)
{
    int32_t count;
    const pk_part *parts = pk_span_parts(span, &count);
    for (int32_t c = 0; c < count; c++) {
        pk_lane lane = pk_span_lane(span, &parts[c]);
        int64_t run = span->step == 1 ? span->length : 1;
        for (int64_t i = 0; i < span->length; i += run) {
            memset(pk_lane_at(lane, i), 0, (size_t)(run * parts[c].size));
        }
    }
}

void pk_span_copy(const pk_span *to, const pk_span *from)
{
    int32_t count;
    const pk_part *parts = pk_span_parts(to->columns ? to : from, &count);
    if (from->columns && !to->columns && (to->type->holds & PK_HOLDS_PADDING)) {
        pk_span_zero(to);
    }
    if (from->length == 1) {
        for (int32_t c = 0; c < count; c++) {
            char *target = pk_span_lane(to, &parts[c]).first;
            const char *source = pk_span_lane(from, &parts[c]).first;
            BY_WIDTH(parts[c].size, pk_move(target, source, width))
        }
        return;
    }
    /* Between forms, a batch of rows stays in the cache while each of its columns is copied. */
    int64_t batch = !to->columns == !from->columns ? from->length : 1024;
    for (int64_t done = 0; done < from->length; done += batch) {
        int64_t left = from->length - done;
        for (int32_t c = 0; c < count; c++) {
            pk_lane target = pk_span_lane(to, &parts[c]), source = pk_span_lane(from, &parts[c]);
            target.first = pk_lane_at(target, done);
            source.first = pk_lane_at(source, done);
            pk_lane_copy(target, source, parts[c].size, left < batch ? left : batch);
        }
    }
}

static void lane_take(pk_lane to, pk_lane from, int64_t size, const int64_t *indices, int64_t count)
{
    BY_WIDTH(
        size, for (int64_t i = 0; i < count;
                   i++) { pk_move(pk_lane_at(to, i), pk_lane_at(from, indices[i]), width); })
}

void pk_span_take(const pk_span *to, const pk_span *from, const int64_t *indices)
{
    int32_t count;
    const pk_part *parts = pk_span_parts(to->columns ? to : from, &count);
    for (int32_t c = 0; c < count; c++) {
        lane_take(pk_span_lane(to, &parts[c]), pk_span_lane(from, &parts[c]), parts[c].size,
                  indices, to->length);
    }
}

void pk_span_move(const pk_span *span, int64_t to, int64_t from, int64_t length)
{
    int32_t count;
    const pk_part *parts = pk_span_parts(span, &count);
    for (int32_t c = 0; c < count && length > 0; c++) {
        pk_lane lane = pk_span_lane(span, &parts[c]);
        pk_move(pk_lane_at(lane, to), pk_lane_at(lane, from), (size_t)(length * parts[c].size));
    }
}

static inline void swap(char *first, char *second, size_t size)
{
#define IN_PIECES(piece)                                                                           \
    for (char held[piece]; size >= piece; size -= piece, first += piece, second += piece) {        \
        memcpy(held, first, piece);                                                                \
        memmove(first, second, piece);                                                             \
        memcpy(second, held, piece);                                                               \
    }
    IN_PIECES(16) IN_PIECES(8) IN_PIECES(4) IN_PIECES(1)
#undef IN_PIECES
}

void pk_swap_bytes(char *first, char *second, int64_t size)
{
    BY_WIDTH(size, swap(first, second, width))
}

void pk_lane_swap(pk_lane first, pk_lane second, int64_t size, int64_t count)
{
    BY_WIDTH(
        size, for (int64_t i = 0; i < count;
                   i++) { swap(pk_lane_at(first, i), pk_lane_at(second, i), width); })
}

void pk_span_swap(const pk_span *span, int64_t first, int64_t second)
{
    int32_t count;
    const pk_part *parts = pk_span_parts(span, &count);
    for (int32_t c = 0; c < count; c++) {
        pk_lane lane = pk_span_lane(span, &parts[c]);
        pk_swap_bytes(pk_lane_at(lane, first), pk_lane_at(lane, second), parts[c].size);
    }
}

void pk_span_reverse(const pk_span *span)
{
    int32_t count;
    const pk_part *parts = pk_span_parts(span, &count);
    for (int32_t c = 0; c < count && span->length > 1; c++) {
        pk_lane lane = pk_span_lane(span, &parts[c]);
        pk_lane backwards = {pk_lane_at(lane, span->length - 1), -lane.stride};
        pk_lane_swap(lane, backwards, parts[c].size, span->length / 2);
    }
}

void pk_span_keep(const pk_span *span, const uint8_t *mask)
{
    int32_t count;
    const pk_part *parts = pk_span_parts(span, &count);
    for (int32_t c = 0; c < count; c++) {
        pk_lane lane = pk_span_lane(span, &parts[c]);
        int64_t kept = 0;
        BY_WIDTH(
            parts[c].size, for (int64_t i = 0; i < span->length; i++) {
                pk_move(pk_lane_at(lane, kept), pk_lane_at(lane, i), width);
                kept += mask[i] != 0;
            })
    }
}

void pk_span_take_rejected(const pk_span *to, const pk_span *from, const uint8_t *mask)
{
    int32_t count;
    const pk_part *parts = pk_span_parts(from, &count);
    for (int32_t c = 0; c < count; c++) {
        pk_lane target = pk_span_lane(to, &parts[c]), source = pk_span_lane(from, &parts[c]);
        BY_WIDTH(
            parts[c].size, for (int64_t i = 0, taken = 0; taken < to->length; i++) {
                pk_move(pk_lane_at(target, taken), pk_lane_at(source, i), width);
                taken += mask[i] == 0;
            })
    }
}

void pk_span_drop_every(const pk_span *span, int64_t step, int64_t dropped)
{
    int32_t count;
    const pk_part *parts = pk_span_parts(span, &count);
    for (int32_t c = 0; c < count; c++) {
        pk_lane lane = pk_span_lane(span, &parts[c]);
        const int64_t between = (step - 1) * parts[c].size, stride = step * parts[c].size;
        char *second = lane.first + parts[c].size;
        BY_WIDTH(
            between, for (int64_t i = 0; width > 0 && i < dropped - 1;
                          i++) { pk_move(lane.first + i * between, second + i * stride, width); })
    }
    int64_t rest = (dropped - 1) * step + 1;
    pk_span_move(span, rest - dropped, rest, span->length - rest);
}

pk_status pk_span_permute(const pk_span *span, const int64_t *order)
{
    int32_t count, widest = 0;
    const pk_part *parts = pk_span_parts(span, &count);
    for (int32_t c = 0; c < count; c++) {
        widest = parts[c].size > widest ? parts[c].size : widest;
    }
    char *scratch = pk_allocate(span->length, widest, false);
    if (scratch == NULL) {
        return PK_NO_MEMORY;
    }
    for (int32_t c = 0; c < count; c++) {
        pk_lane lane = pk_span_lane(span, &parts[c]), ordered = {scratch, parts[c].size};
        lane_take(ordered, lane, parts[c].size, order, span->length);
        pk_lane_copy(lane, ordered, parts[c].size, span->length);
    }
    pk_host.free(scratch);
    return PK_OK;
}
