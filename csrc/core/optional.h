/* Many values of `X | None`, between their rows and Arrow's form: flags beside an array of X. */
#ifndef PK_OPTIONAL_H
#define PK_OPTIONAL_H

#include <stdint.h>

/* Each row begins with its tag, and has `size` bytes of value at `offset`. */
typedef struct {
    char *rows;
    int64_t count, stride, offset, size;
} pk_optionals;

/* `flags` and `values` have one item for each row. A flag is 0 or 1, and where it is 0 the row gets
 * zeros, whatever the value. */
void pk_optionals_join(pk_optionals to, const uint8_t *flags, const char *values);
/* The value of a None is zero. Tags stay as they are: in foreign memory one may be above 1. */
void pk_optionals_split(pk_optionals from, uint8_t *flags, char *values);

#endif
