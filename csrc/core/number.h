/* Loads and stores of numbers and bitfields, at any alignment, touching only their own bytes. */
#ifndef PK_NUMBER_H
#define PK_NUMBER_H

#include "layout.h"

/* The field's bits, sign-extended for a signed integer. `at` is the field's first byte. */
uint64_t pk_load_bits(const pk_field *field, const char *at);
/* Keeps the low bits of `bits`. An aligned whole number is written in one store. */
void pk_store_bits(const pk_field *field, char *at, uint64_t bits);
double pk_load_float(const pk_field *field, const char *at);
/* False if a finite value would round to infinity. */
bool pk_float_bits(const pk_type *type, double value, uint64_t *bits);

static inline int pk_bit_width(const pk_field *field)
{
    return field->bit_width ? field->bit_width : (int)field->type->size * 8;
}

static inline bool pk_is_native(const pk_type *type)
{
    const union {
        uint16_t number;
        uint8_t first;
    } probe = {1};
    return type->size == 1 || type->big_endian == (probe.first == 0);
}

/* Describes a value that stands alone, such as an element, as a field. */
static inline pk_field pk_bare_field(const pk_type *type)
{
    return (pk_field){type->whole, type, 0, 0, false};
}

/* Sets in `mask` the bits that a value uses: all but padding, locks and those of other fields. */
void pk_mark_used_bits(const pk_field *field, char *mask);

/* Whether two rows hold equal values, whatever their padding and locks hold. Floats compare by
 * their bits, references by identity, and lists not at all. */
bool pk_same_bits(const pk_field *field, const char *first, const char *second);

/* The Final field that overwriting a value with another would change, or NULL. `*parent` is then
 * the record that declares it. */
const pk_field *pk_changed_final(const pk_type *type, const char *old, const char *fresh,
                                 const pk_type **parent);

#endif
