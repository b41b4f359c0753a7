/* The three storage kinds that hold a run of bytes.
 *
 * PK_BYTES fills its field. PK_TEXT is followed by padding, or by a terminator.
 * PK_BLOB has any length. Up to `length` bytes lie in the field, followed by zeros and, in the last
 * bytes, their count. More than that always move out to a block that the value owns: the field then
 * starts with a pk_moved_blob, and its last byte is PK_MOVED_OUT. A blob needs no alignment.
 * Compiled code reads all three directly. */
#ifndef PK_BYTES_H
#define PK_BYTES_H

#include <string.h>

#include "layout.h"

#define PK_MOVED_OUT 0xff
#define PK_LEAST_BLOB 16
#define PK_LARGEST_SMALL_BLOB 255 /* up to this size the count takes one byte, and then four */

typedef struct {
    const char *data;
    int64_t length;
} pk_string;

/* Only its first 14 bytes are stored. */
typedef struct {
    _Alignas(8) char *block;
    _Alignas(8) uint32_t low_length;
    uint16_t high_length;
} pk_moved_blob;

#define PK_MOVED_BLOB_SIZE 14

static inline bool pk_blob_is_moved(const pk_type *type, const char *at)
{
    return (uint8_t)at[type->size - 1] == PK_MOVED_OUT;
}

static inline pk_string pk_blob_string(const pk_type *type, const char *at)
{
    if (pk_blob_is_moved(type, at)) {
        pk_moved_blob moved;
        memcpy(&moved, at, PK_MOVED_BLOB_SIZE);
        return (pk_string){moved.block, (int64_t)moved.high_length << 32 | moved.low_length};
    }
    int64_t length = (uint8_t)at[type->size - 1];
    for (int64_t i = type->size - 2; i >= type->length; i--) {
        length = length << 8 | (uint8_t)at[i];
    }
    return (pk_string){at, length};
}

/* NUL is padding too, so that zeroed text is empty whatever its field pads with. */
static inline bool pk_is_padding(const pk_type *text, char byte)
{
    return byte == text->pad || byte == 0;
}

static inline pk_string pk_string_at(const pk_type *type, const char *at)
{
    if (type->kind == PK_BLOB) {
        return pk_blob_string(type, at);
    }
    int64_t length = type->size;
    if (type->is_terminated) {
        const char *end = memchr(at, 0, (size_t)length);
        return (pk_string){at, end ? end - at : length};
    }
    while (type->kind == PK_TEXT && length > 0 && pk_is_padding(type, at[length - 1])) {
        length--;
    }
    return (pk_string){at, length};
}

/* Below, at or above zero, as memcmp gives. For UTF-8 this is the order of the code points. */
static inline int pk_string_compare(pk_string first, pk_string second)
{
    int64_t shorter = first.length < second.length ? first.length : second.length;
    int order = memcmp(first.data, second.data, (size_t)shorter);
    return order ? order : (first.length > second.length) - (first.length < second.length);
}

/* Stores into a field that is all zero, and leaves it so on failure: PK_NO_MEMORY, PK_WRONG_LENGTH,
 * or PK_LOOKS_LIKE_PADDING if the string would read back shorter. */
pk_status pk_string_store(const pk_type *type, char *at, pk_string string);

/* What a store into PK_BYTES or PK_TEXT would give. */
pk_status pk_string_fits(const pk_type *type, pk_string string);

/* For bytes that lie in the field. */
void pk_blob_set_length(const pk_type *type, char *at, int64_t length);

/* Makes the blob name a block, which holds more bytes than fit in the field. */
void pk_blob_point(const pk_type *type, char *at, pk_string block);

#endif
