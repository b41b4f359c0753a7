/* Text and time zones for compiled code. `highest` is the last code point that an encoding has:
 * that of ASCII, Latin-1 or UTF-8. */
#include "bridge.h"

#include <stdatomic.h>

/* The code point at `*at`, which moves past it; -1 if the bytes are not valid there. */
static int32_t next_point(const uint8_t **at, const uint8_t *end, int64_t highest)
{
    static const int32_t least[] = {0, 0x80, 0x800, 0x10000};
    int32_t point = *(*at)++;
    if (point < 0x80 || highest <= 0xff) {
        return point <= highest ? point : -1;
    }
    int more = point >= 0xf0 ? 3 : point >= 0xe0 ? 2 : 1;
    if (point < 0xc0 || point >= 0xf8 || end - *at < more) {
        return -1;
    }
    point &= 0x3f >> more;
    for (int i = 0; i < more; i++) {
        if ((**at & 0xc0) != 0x80) {
            return -1;
        }
        point = point << 6 | (*(*at)++ & 0x3f);
    }
    return point < least[more] || point > highest || Py_UNICODE_IS_SURROGATE(point) ? -1 : point;
}

/* The number of code points, or -1 if the text is not valid. `bits` gets all their bits. */
static int64_t packed_text_count(const uint8_t *data, int64_t size, int64_t highest, int64_t *bits)
{
    int64_t count = 0, seen = 0;
    for (const uint8_t *end = data + size; data < end && seen >= 0; count++) {
        seen |= next_point(&data, end, highest);
    }
    *bits = seen;
    return seen < 0 ? -1 : count;
}

/* Of valid text. Writes a zero after the code points. */
static void packed_text_decode(const uint8_t *data, int64_t size, int64_t highest, void *points,
                               int64_t width)
{
    Py_ssize_t count = 0;
    for (const uint8_t *end = data + size; data < end; count++) {
        PyUnicode_WRITE((int)width, points, count, (Py_UCS4)next_point(&data, end, highest));
    }
    PyUnicode_WRITE((int)width, points, count, 0);
}

/* `data` has room for four bytes a point. Gives their number, inverted if the encoding lacks any.
 * A surrogate is one such, but is written all the same, so that the result can be compared. */
static int64_t packed_text_encode(const void *points, int64_t width, int64_t length,
                                  int64_t highest, uint8_t *data)
{
    int64_t used = 0;
    bool is_valid = true;
    for (int64_t i = 0; i < length; i++) {
        uint32_t point = PyUnicode_READ((int)width, points, i);
        is_valid &= point <= highest && !Py_UNICODE_IS_SURROGATE(point);
        int count = highest <= 0xff || point < 0x80 ? 1
                    : point < 0x800                 ? 2
                    : point < 0x10000               ? 3
                                                    : 4;
        for (int b = count - 1; b > 0; b--, point >>= 6) {
            data[used + b] = 0x80 | (point & 0x3f);
        }
        data[used] = (uint8_t)(count == 1 ? point : (0xf00u >> count) | point);
        used += count;
    }
    return is_valid ? used : ~used;
}

static int64_t packed_text_holds(const char *data, int64_t size, const char *part, int64_t length)
{
    for (int64_t start = 0; length > 0 && start <= size - length; start++) {
        if (data[start] == *part && memcmp(data + start, part, (size_t)length) == 0) {
            return true;
        }
    }
    return length == 0;
}

/* The next two are for a bitwise copy of a row that holds no lists. */
static int64_t packed_moved_bytes(const Info *info, char *row)
{
    return info ? pk_moved_out_bytes(&(pk_span){&info->type, row, NULL, 0, 1, 1}) : -1;
}

typedef struct {
    char *next;
    bool frees;
} Home;

static void rehome_blob(const pk_type *type, char *at, void *context)
{
    Home *home = context;
    pk_string old = pk_blob_string(type, at);
    if (home->next != NULL) {
        memcpy(home->next, old.data, (size_t)old.length);
        pk_blob_point(type, at, (pk_string){home->next, old.length});
        home->next += old.length;
    }
    if (home->frees) {
        pk_host.free((char *)old.data);
    }
}

/* Copies the text that has moved out into `block`, unless that is NULL, and points the row there.
 */
static void packed_rehome(const Info *info, char *row, char *block, int64_t frees)
{
    pk_visit_blobs(&(pk_span){&info->type, row, NULL, 0, 1, 1}, rehome_blob, &(Home){block, frees});
}

#define ZONE_MEMORY 8192
#define ANSWER_BITS 24

/* Python's answer to a question about a zone at some second: see packed/_jit/ops/calendar.py. One
 * that holds for the whole day is remembered. INT64_MIN with an exception. */
static int64_t packed_zone(_Atomic int64_t *memory, const char *zone, int64_t question,
                           int64_t second)
{
    const int64_t half = 1 << (ANSWER_BITS - 1);
    /* Counted from before the year 1, so that no key is zero. */
    int64_t key = (second + INT64_C(86400) * 800000) / 86400 * 3 + question;
    int64_t known = atomic_load_explicit(&memory[key % ZONE_MEMORY], memory_order_relaxed);
    if (LIKELY(known >> ANSWER_BITS == key)) {
        return known % (2 * half) - half;
    }
    long long answer = INT64_MIN;
    int is_steady = false;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *reply =
        call_hook("zone", Py_BuildValue("sLL", zone, (long long)question, (long long)second));
    if (reply != NULL && PyArg_ParseTuple(reply, "Lp", &answer, &is_steady) && is_steady) {
        atomic_store(&memory[key % ZONE_MEMORY], key << ANSWER_BITS | (answer + half));
    }
    Py_XDECREF(reply);
    PyGILState_Release(state);
    return answer;
}

int add_text_symbols(PyObject *bridge)
{
#define SYMBOL(name)                                                                               \
    {                                                                                              \
        "packed_" #name, (uintptr_t)packed_##name                                                  \
    }
    const struct {
        const char *name;
        size_t value;
    } entries[] = {
        SYMBOL(text_count),  SYMBOL(text_decode), SYMBOL(text_encode), SYMBOL(text_holds),
        SYMBOL(moved_bytes), SYMBOL(rehome),      SYMBOL(zone),        {"zone.memory", ZONE_MEMORY},
    };
    int result = 0;
    for (size_t i = 0; result == 0 && i < Py_ARRAY_LENGTH(entries); i++) {
        PyObject *value = PyLong_FromSize_t(entries[i].value);
        result = value ? PyDict_SetItemString(bridge, entries[i].name, value) : -1;
        Py_XDECREF(value);
    }
    return result;
}
