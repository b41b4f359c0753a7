/* A run of values of one type, as rows or as columns. A span owns nothing and checks nothing.
 * One record, even one nested in a pile, is a span of length 1. */
#ifndef PK_SPAN_H
#define PK_SPAN_H

#include <string.h>

#include "core/layout.h"

typedef struct {
    const pk_type *type;
    char *rows;
    char *const *columns; /* NULL in row form */
    int64_t start;
    int64_t step;
    int64_t length;
} pk_span;

/* One part of every value in a span. */
typedef struct {
    char *first;
    int64_t stride;
} pk_lane;

static inline pk_span pk_rows(const pk_type *type, char *rows, int64_t length)
{
    return (pk_span){type, rows, NULL, 0, 1, length};
}

static inline pk_span pk_subspan(pk_span span, int64_t start, int64_t step, int64_t length)
{
    span.start += length > 0 ? start * span.step : 0;
    span.step *= length > 1 ? step : 1;
    span.length = length;
    return span;
}

static inline pk_lane pk_span_lane(const pk_span *span, const pk_part *part)
{
    if (span->columns == NULL) {
        int64_t size = span->type->size;
        return (pk_lane){span->rows + span->start * size + part->offset, span->step * size};
    }
    int64_t size = span->type->columns[part->column].size;
    char *first = span->columns[part->column] + span->start * size + part->column_offset;
    return (pk_lane){first, span->step * size};
}

static inline char *pk_lane_at(pk_lane lane, int64_t index)
{
    return lane.first + index * lane.stride;
}

/* The addresses from `low` up to `high`. */
typedef struct {
    uintptr_t low, high;
} pk_extent;

static inline bool pk_extents_meet(pk_extent first, pk_extent second)
{
    return first.low < second.high && second.low < first.high;
}

/* Of one or more values. */
pk_extent pk_lane_extent(pk_lane lane, int64_t size, int64_t count);
/* Whether two lanes of `count` values may have a byte in common. */
bool pk_lanes_overlap(pk_lane first, pk_lane second, int64_t size, int64_t count);

/* The parts that are contiguous in each value: the columns, or the whole row. */
static inline const pk_part *pk_span_parts(const pk_span *span, int32_t *count)
{
    *count = span->columns ? span->type->column_count : 1;
    return span->columns ? span->type->columns : &span->type->whole;
}

/* One field of one value. */
static inline pk_span pk_span_field(const pk_span *span, int64_t index, const pk_field *field)
{
    if (span->columns && pk_is_splittable(field->type)) {
        int64_t row = span->start + index * span->step;
        return (pk_span){field->type, NULL, span->columns + field->part.column, row, 1, 1};
    }
    return pk_rows(field->type, pk_lane_at(pk_span_lane(span, &field->part), index), 1);
}

/* A memmove that takes no call for up to 64 bytes: two moves of a fixed size, which may overlap. */
static inline void pk_move(char *to, const char *from, size_t size)
{
#define IN_TWO(half)                                                                               \
    if (size >= half) {                                                                            \
        struct {                                                                                   \
            char bytes[half];                                                                      \
        } head, tail;                                                                              \
        memcpy(&head, from, half);                                                                 \
        memcpy(&tail, from + size - half, half);                                                   \
        memcpy(to, &head, half);                                                                   \
        memcpy(to + size - half, &tail, half);                                                     \
        return;                                                                                    \
    }
    if (size > 64) {
        memmove(to, from, size);
        return;
    }
    IN_TWO(32) IN_TWO(16) IN_TWO(8) IN_TWO(4) IN_TWO(2) IN_TWO(1)
#undef IN_TWO
}

/* These move bits and leave ownership to the caller. Unless said, spans must not overlap. */
void pk_lane_copy(pk_lane to, pk_lane from, int64_t size, int64_t count);
void pk_span_copy(const pk_span *to, const pk_span *from);
void pk_span_zero(const pk_span *span);
/* to[i] = from[indices[i]]. */
void pk_span_take(const pk_span *to, const pk_span *from, const int64_t *indices);
/* Within a span of step 1; the ranges may overlap. */
void pk_span_move(const pk_span *span, int64_t to, int64_t from, int64_t count);
void pk_swap_bytes(char *first, char *second, int64_t size);
void pk_lane_swap(pk_lane first, pk_lane second, int64_t size, int64_t count);
void pk_span_swap(const pk_span *span, int64_t first, int64_t second);
void pk_span_reverse(const pk_span *span);
/* Closes up the values whose mask byte is not zero. */
void pk_span_keep(const pk_span *span, const uint8_t *mask);
/* Fills `to` with the values whose mask byte is zero, of which there must be enough. */
void pk_span_take_rejected(const pk_span *to, const pk_span *from, const uint8_t *mask);
/* Within a span of step 1, closes up all but one or more values that lie `step` apart from the
 * first. */
void pk_span_drop_every(const pk_span *span, int64_t step, int64_t dropped);
/* span[i] = old span[order[i]]. Unchanged on failure. */
pk_status pk_span_permute(const pk_span *span, const int64_t *order);

#endif
