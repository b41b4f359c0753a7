/* A decimal as a count of its last place: from text, and to and from Arrow's wider integers. */
#ifndef PK_DECIMAL_H
#define PK_DECIMAL_H

#include <stdbool.h>
#include <stdint.h>

#define PK_DECIMAL_DIGITS 18
#define PK_DECIMAL_LARGEST INT64_C(999999999999999999)

/* Reads text such as "-1.2345" or "1.2E-7", which ends in NUL, as a count and its own scale.
 * False for any other text, and for too many digits. */
bool pk_decimal_parse(const char *text, int64_t *count, int *scale);

/* Changes a count's scale. False if it would lose a digit, or have too many. */
bool pk_decimal_rescale(int64_t *count, int from, int to);

/* Between counts and integers of `width` bytes, which is 4 or a multiple of 8. None need be
 * aligned. False, with the target filled anyhow, if one has too many digits. */
bool pk_decimals_widen(char *wide, const char *counts, int64_t stride, int64_t length);
bool pk_decimals_narrow(char *counts, int64_t stride, const char *wide, int64_t width,
                        int64_t length);

#endif
