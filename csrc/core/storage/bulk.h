/* Comparing and overwriting whole spans where they lie, at the speed of memory. */
#ifndef PK_BULK_H
#define PK_BULK_H

#include "span.h"

/* Whether the type is made only of numbers and strings, which may be optional or in lists, so that
 * pk_spans_equal can compare it. */
bool pk_compares_in_bulk(const pk_type *type);
/* The spans have one type and length, in either form. Floats compare by value. */
bool pk_spans_equal(const pk_span *first, const pk_span *second);

/* These search a span of numbers or strings, which may be optional, for those equal to `wanted`.
 * The first gives -1 if there is none. */
int64_t pk_find_value(const pk_span *span, const char *wanted);
int64_t pk_count_value(const pk_span *span, const char *wanted);

/* Sets each mark to whether that string of the lane equals `wanted`, which is of the same type. */
void pk_mark_strings(uint8_t *marks, const pk_type *type, pk_lane lane, int64_t length,
                     const char *wanted);
/* Whether no byte of the values has its top bit set. */
bool pk_all_ascii(pk_lane lane, int64_t size, int64_t count);

/* Copies one bitfield of each value, and leaves the bits of its neighbours. */
void pk_copy_bitfields(const pk_field *field, pk_lane to, pk_lane from, int64_t count);

/* Whether the two are runs of step 1 within the same rows or columns. */
static inline bool pk_is_shift(const pk_span *to, const pk_span *from)
{
    return to->rows == from->rows && to->columns == from->columns && to->step == 1 &&
           from->step == 1;
}

/* Copies bits between spans that may overlap. False, with nothing changed, if they overlap in a way
 * that takes a copy in between. */
bool pk_span_overwrite(const pk_span *to, const pk_span *from);

#endif
