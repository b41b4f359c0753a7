#include "bytes.h"

void pk_blob_point(const pk_type *type, char *at, pk_string block)
{
    pk_moved_blob moved = {0};
    moved.block = (char *)block.data;
    moved.low_length = (uint32_t)block.length;
    moved.high_length = (uint16_t)(block.length >> 32);
    memcpy(at, &moved, PK_MOVED_BLOB_SIZE);
    at[type->size - 1] = (char)PK_MOVED_OUT;
}

void pk_blob_set_length(const pk_type *type, char *at, int64_t length)
{
    for (int64_t i = type->length; i < type->size; i++, length >>= 8) {
        at[i] = (char)length;
    }
}

static pk_status store_blob(const pk_type *type, char *at, pk_string string)
{
    if (string.length <= type->length) {
        memcpy(at, string.data, (size_t)string.length);
        pk_blob_set_length(type, at, string.length);
        return PK_OK;
    }
    char *block = string.length >> 48 ? NULL : pk_allocate(string.length, 1, false);
    if (block == NULL) {
        return PK_NO_MEMORY;
    }
    memcpy(block, string.data, (size_t)string.length);
    pk_blob_point(type, at, (pk_string){block, string.length});
    return PK_OK;
}

pk_status pk_string_fits(const pk_type *type, pk_string string)
{
    size_t length = (size_t)string.length;
    if (type->kind == PK_TEXT ? string.length > type->size : string.length != type->size) {
        return PK_WRONG_LENGTH;
    }
    if (type->kind == PK_TEXT && length > 0 &&
        (type->is_terminated ? memchr(string.data, 0, length) != NULL
                             : pk_is_padding(type, string.data[length - 1]))) {
        return PK_LOOKS_LIKE_PADDING;
    }
    return PK_OK;
}

pk_status pk_string_store(const pk_type *type, char *at, pk_string string)
{
    if (type->kind == PK_BLOB) {
        return store_blob(type, at, string);
    }
    pk_status status = pk_string_fits(type, string);
    if (status == PK_OK) {
        memcpy(at, string.data, (size_t)string.length);
        memset(at + string.length, type->pad, (size_t)(type->size - string.length));
    }
    return status;
}
