#include "span.h"

#include <string.h>

/* Repeats `body` with `width` as a constant for the common sizes, so that memcpy is inlined. */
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

void pk_lane_copy(pk_lane to, pk_lane from, int64_t size, int64_t count)
{
    if (count > 1 && to.stride == size && from.stride == size) {
        memcpy(to.first, from.first, (size_t)(count * size));
        return;
    }
    BY_WIDTH(
        size, for (int64_t i = 0; i < count;
                   i++) { memcpy(pk_lane_at(to, i), pk_lane_at(from, i), width); })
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
            BY_WIDTH(parts[c].size, memcpy(target, source, width))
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
                   i++) { memcpy(pk_lane_at(to, i), pk_lane_at(from, indices[i]), width); })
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
        memmove(pk_lane_at(lane, to), pk_lane_at(lane, from), (size_t)(length * parts[c].size));
    }
}

void pk_swap_bytes(char *first, char *second, int64_t size)
{
    char held[64];
    for (int64_t done = 0; first != second && done < size; done += sizeof held) {
        int64_t chunk = size - done < (int64_t)sizeof held ? size - done : (int64_t)sizeof held;
        BY_WIDTH(chunk, {
            memcpy(held, first + done, width);
            memcpy(first + done, second + done, width);
            memcpy(second + done, held, width);
        })
    }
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
    for (int64_t i = 0; i < span->length / 2; i++) {
        pk_span_swap(span, i, span->length - 1 - i);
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
                memmove(pk_lane_at(lane, kept), pk_lane_at(lane, i), width);
                kept += mask[i] != 0;
            })
    }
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
