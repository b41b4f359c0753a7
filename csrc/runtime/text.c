/* The text that compiled code reads from fields, where comparing two machine words is not enough.
 *
 * It arrives as five arguments: its first 16 bytes in two words, the address of all its bytes if
 * there are more, their number, and the highest code point of its encoding. Or the address is that
 * of a str or bytes object, and the last is AN_OBJECT. Only the routines that make an object need
 * the GIL. */
#include "runtime.h"
#include "core/bytes.h"

enum { HEAD_SIZE = 16, AN_OBJECT = -1, UTF8 = 0x10ffff };

#define TEXT(x) uint64_t x##_low, uint64_t x##_high, const char *x##_far, int64_t x##_size
#define ENCODED(x) TEXT(x), int64_t x##_highest
#define BYTES_OF(x) bytes_of((uint64_t[]){x##_low, x##_high}, x##_far, x##_size)
#define POINTS_OF(x) points_of(BYTES_OF(x), x##_far, x##_highest)

static inline pk_string bytes_of(const uint64_t *head, const char *far, int64_t size)
{
    return (pk_string){size > HEAD_SIZE ? far : (const char *)head, size};
}

/* Code points that have yet to be read. */
typedef struct {
    const uint8_t *at, *end;
    int width; /* of each, or 0 in UTF-8 */
    bool is_ascii;
} Points;

static inline Points points_of(pk_string bytes, const char *far, int64_t highest)
{
    PyObject *object = (PyObject *)far;
    int width = highest != UTF8;
    if (highest == AN_OBJECT && PyBytes_Check(object)) {
        bytes = (pk_string){PyBytes_AS_STRING(object), PyBytes_GET_SIZE(object)};
#if PY_VERSION_HEX < 0x030C0000
    } else if (highest == AN_OBJECT && !PyUnicode_IS_READY(object)) {
        width = sizeof(wchar_t);
        bytes = (pk_string){(char *)((PyASCIIObject *)object)->wstr,
                            ((PyCompactUnicodeObject *)object)->wstr_length * width};
#endif
    } else if (highest == AN_OBJECT) {
        width = (int)PyUnicode_KIND(object);
        bytes = (pk_string){PyUnicode_DATA(object), PyUnicode_GET_LENGTH(object) * width};
        highest = PyUnicode_MAX_CHAR_VALUE(object);
    }
    const uint8_t *start = (const uint8_t *)bytes.data;
    return (Points){start, start + bytes.length, width, highest == 0x7f};
}

/* -1 if the bytes there are not UTF-8. */
static int32_t next_point(Points *text)
{
    static const int32_t least[] = {0, 0x80, 0x800, 0x10000};
    if (text->width > 0) {
        text->at += text->width;
        return (int32_t)PyUnicode_READ(text->width, text->at - text->width, 0);
    }
    int32_t point = *text->at++;
    if (point < 0x80) {
        return point;
    }
    int more = point >= 0xf0 ? 3 : point >= 0xe0 ? 2 : 1;
    if (point < 0xc0 || point >= 0xf8 || text->end - text->at < more) {
        return -1;
    }
    point &= 0x3f >> more;
    for (int i = 0; i < more; i++) {
        if ((*text->at & 0xc0) != 0x80) {
            return -1;
        }
        point = point << 6 | (*text->at++ & 0x3f);
    }
    return point < least[more] || point > UTF8 || Py_UNICODE_IS_SURROGATE(point) ? -1 : point;
}

static int64_t count_points(Points text)
{
    if (text.width > 0) {
        return (text.end - text.at) / text.width;
    }
    int64_t count = 0;
    for (; text.at < text.end; text.at++) {
        count += (*text.at & 0xc0) != 0x80;
    }
    return count;
}

/* Whether comparing their bytes is the same as comparing their code points. */
static inline bool compare_as_bytes(Points a, Points b)
{
    return a.width <= 1 && b.width <= 1 && (a.width == b.width || a.is_ascii || b.is_ascii);
}

static inline pk_string remaining(Points text)
{
    return (pk_string){(const char *)text.at, text.end - text.at};
}

static inline bool starts_with(Points text, Points start)
{
    if (compare_as_bytes(text, start)) {
        int64_t size = start.end - start.at;
        return size <= text.end - text.at && memcmp(text.at, start.at, (size_t)size) == 0;
    }
    while (start.at < start.end) {
        if (text.at == text.end || next_point(&text) != next_point(&start)) {
            return false;
        }
    }
    return true;
}

/* Below, at or above zero. */
static inline int order_of(Points first, Points second)
{
    if (compare_as_bytes(first, second)) {
        return pk_string_compare(remaining(first), remaining(second));
    }
    int order = 0;
    while (order == 0 && first.at < first.end && second.at < second.end) {
        order = next_point(&first) - next_point(&second);
    }
    return order ? order : (first.at < first.end) - (second.at < second.end);
}

static int text_order(ENCODED(a), ENCODED(b))
{
    return order_of(POINTS_OF(a), POINTS_OF(b));
}

static inline Points points_in(PyObject *string)
{
    return points_of((pk_string){0}, (char *)string, AN_OBJECT);
}

static int string_order(PyObject *a, PyObject *b)
{
    return order_of(points_in(a), points_in(b));
}

/* Zero if they are equal. */
static int string_difference(PyObject *a, PyObject *b)
{
    if (a == b) {
        return 0;
    }
    Points first = points_in(a), second = points_in(b);
    if (first.width != second.width) {
        return order_of(first, second);
    }
    int64_t size = first.end - first.at;
    return size != second.end - second.at || (size > 0 && *first.at != *second.at) ||
           memcmp(first.at, second.at, (size_t)size) != 0;
}

static int text_starts_with(ENCODED(a), ENCODED(b))
{
    return starts_with(POINTS_OF(a), POINTS_OF(b));
}

static int text_ends_with(ENCODED(a), ENCODED(b))
{
    Points text = POINTS_OF(a), end = POINTS_OF(b);
    if (compare_as_bytes(text, end)) {
        text.at = text.end - Py_MIN(text.end - text.at, end.end - end.at);
    } else {
        for (int64_t extra = count_points(text) - count_points(end); extra > 0; extra--) {
            next_point(&text);
        }
    }
    return starts_with(text, end);
}

static int text_contains(ENCODED(a), ENCODED(b))
{
    Points text = POINTS_OF(a), part = POINTS_OF(b);
    bool skips = compare_as_bytes(text, part);
    while (!starts_with(text, part)) {
        if (text.at == text.end) {
            return false;
        }
        if (!skips) {
            next_point(&text);
        } else if (!(text.at = memchr(text.at + 1, *part.at, (size_t)(text.end - text.at - 1)))) {
            return false;
        }
    }
    return true;
}

static int64_t text_length(ENCODED(a))
{
    return count_points(POINTS_OF(a));
}

static int64_t byte_at(const uint8_t *bytes, int64_t index)
{
    return bytes[index];
}

static bool is_valid(pk_string bytes, int64_t highest)
{
    char bits = 0;
    for (int64_t i = 0; i < bytes.length; i++) {
        bits |= bytes.data[i];
    }
    Points text = points_of(bytes, NULL, highest);
    while ((bits & 0x80) && text.at < text.end) {
        int32_t point = next_point(&text);
        if (point < 0 || point > highest) {
            return false;
        }
    }
    return true;
}

/* Python's hash, or -1 unless an object would hold just these bytes, and hash them so. */
static int64_t text_hash(ENCODED(a))
{
    pk_string bytes = BYTES_OF(a);
    if (bytes.length < Py_HASH_CUTOFF || (a_highest == UTF8 && !is_valid(bytes, 0x7f))) {
        return -1;
    }
    return bytes.length ? PyHash_GetFuncDef()->hash(bytes.data, (Py_ssize_t)bytes.length) : 0;
}

static int is_utf8_head(PyObject *field, uint64_t low, uint64_t high)
{
    return is_valid((pk_string){(char *)(uint64_t[]){low, high}, HEAD_SIZE}, UTF8);
}

/* Without its padding. -1 if it is not valid in the encoding. */
static int64_t fixed_text_size(const Info *info, const char *at, int64_t highest)
{
    pk_string bytes = pk_string_at(&info->type, at);
    return is_valid(bytes, highest) ? bytes.length : -1;
}

/* Whether it would read back whole from a field of fixed text. */
static int text_fits(const Info *info, TEXT(a))
{
    return pk_string_fits(&info->type, BYTES_OF(a)) == PK_OK;
}

/* Of text that fits. It may be what the field holds now. */
static void store_fixed_text(const Info *info, char *at, TEXT(a))
{
    memmove(at, BYTES_OF(a).data, (size_t)a_size);
    memset(at + a_size, info->type.pad, (size_t)(info->type.size - a_size));
}

/* A block is allocated first, so a failure changes nothing. The old block is the caller's to free.
 */
static int store_growable_text(const Info *info, char *at, TEXT(a))
{
    const pk_type *type = &info->type;
    pk_string bytes = BYTES_OF(a);
    if (bytes.length <= type->length) {
        memmove(at, bytes.data, (size_t)bytes.length);
        memset(at + bytes.length, 0, (size_t)(type->size - bytes.length));
        pk_blob_set_length(type, at, bytes.length);
        return 0;
    }
    char *block = pk_allocate(bytes.length, 1, false);
    if (block == NULL) {
        PyGILState_STATE state = PyGILState_Ensure();
        PyErr_NoMemory();
        PyGILState_Release(state);
        return -1;
    }
    memcpy(block, bytes.data, (size_t)bytes.length);
    memset(at, 0, (size_t)type->size);
    pk_blob_point(type, at, (pk_string){block, bytes.length});
    return 0;
}

static void free_block(void *block)
{
    pk_host.free(block);
}

static PyObject *new_bytes(const char *data, int64_t size)
{
    return PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
}

/* `highest` is 0 for bytes. */
static PyObject *box_text(ENCODED(a))
{
    pk_string bytes = BYTES_OF(a);
    Py_ssize_t size = (Py_ssize_t)bytes.length;
    if (a_highest == 0) {
        return PyBytes_FromStringAndSize(bytes.data, size);
    }
    if (size > 1 && size <= HEAD_SIZE && !((a_low | a_high) & UINT64_C(0x8080808080808080))) {
        PyObject *text = PyUnicode_New(size, 0x7f);
        if (text != NULL) {
            memcpy(PyUnicode_1BYTE_DATA(text), bytes.data, (size_t)size);
        }
        return text;
    }
    return a_highest == UTF8 ? PyUnicode_DecodeUTF8(bytes.data, size, NULL)
                             : PyUnicode_DecodeLatin1(bytes.data, size, NULL);
}

/* The bytes of a str, or none at all if the encoding lacks one of its characters. */
static PyObject *encode_str(PyObject *text, int64_t highest)
{
    Points points = points_in(text);
    while (points.at < points.end) {
        int32_t point = next_point(&points);
        if (point > highest || Py_UNICODE_IS_SURROGATE(point)) {
            return PyBytes_FromStringAndSize(NULL, 0);
        }
    }
    return highest == UTF8 ? PyUnicode_AsUTF8String(text) : PyUnicode_AsLatin1String(text);
}

int export_text(PyObject *runtime)
{
    const Export table[] = {
        ROUTINE(text_order, "i64 i64 ptr i64 i64 i64 i64 ptr i64 i64 -> i32", READS),
        ROUTINE(string_order, "ref ref -> i32", READS),
        ROUTINE(string_difference, "ref ref -> i32", READS),
        ROUTINE(text_starts_with, "i64 i64 ptr i64 i64 i64 i64 ptr i64 i64 -> i32", READS),
        ROUTINE(text_ends_with, "i64 i64 ptr i64 i64 i64 i64 ptr i64 i64 -> i32", READS),
        ROUTINE(text_contains, "i64 i64 ptr i64 i64 i64 i64 ptr i64 i64 -> i32", READS),
        ROUTINE(text_length, "i64 i64 ptr i64 i64 -> i64", READS),
        ROUTINE(text_hash, "i64 i64 ptr i64 i64 -> i64", READS),
        ROUTINE(byte_at, "ptr i64 -> i64", READS),
        ROUTINE(is_utf8_head, "ref i64 i64 -> i32", READS),
        ROUTINE(fixed_text_size, "ref ptr i64 -> i64", READS),
        ROUTINE(text_fits, "ref i64 i64 ptr i64 -> i32", READS),
        ROUTINE(store_fixed_text, "ref ptr i64 i64 ptr i64 ->", READS | WRITES),
        ROUTINE(store_growable_text, "ref ptr i64 i64 ptr i64 -> i32", READS | WRITES | FAILS),
        /* Two threads must not free one block, so this is not for a loop without the GIL. */
        ROUTINE(free_block, "ptr ->", LOOKS | WRITES),
        ROUTINE(new_bytes, "ptr i64 -> ref", LOOKS | FAILS),
        ROUTINE(box_text, "i64 i64 ptr i64 i64 -> ref", LOOKS | FAILS),
        ROUTINE(encode_str, "ref i64 -> ref", LOOKS | FAILS),
        {NULL},
    };
    return export_table(runtime, table);
}
