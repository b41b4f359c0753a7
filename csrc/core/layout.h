/* Types and where their bytes lie. A pk_type never changes once it is laid out.
 *
 * Every type has a row form, `size` contiguous bytes, in which all zeros is a valid value and
 * which may be moved with memcpy. It also has a column form: `columns` cuts the row into byte
 * ranges, and a pile keeps each range in an array of its own. Only plain records are cut. A fixed
 * array, list, variant or union is one column, and so is a run of bitfields that share bytes. */
#ifndef PK_LAYOUT_H
#define PK_LAYOUT_H

#include "core/host/host.h"

#define PK_MAX_SIZE ((int64_t)1 << 30)
#define PK_MAX_DEPTH 64
#define PK_MAX_LEAVES 65536
#define PK_MAX_MEMBERS 255

/* How a value is stored. What it means is for the layers above. The order is of no account. */
typedef enum {
    PK_INT,
    PK_UINT,
    PK_FLOAT,
    PK_BOOL,
    PK_BYTES,
    PK_TEXT, /* bytes, then padding */
    PK_BLOB, /* bytes of any length: see bytes.h */
    PK_LOCK,
    PK_REF, /* a counted pointer; NULL is None */
    PK_NONE,
    PK_RECORD,
    PK_ARRAY,
    PK_LIST,    /* a pk_list, then `length` inline elements */
    PK_VARIANT, /* a tag byte, then the member that it names at `payload_offset` */
    PK_KIND_COUNT,
} pk_kind;

/* What is true of every type of a kind. */
enum {
    PK_WHOLE = 1, /* an integer or bool, which can be a bitfield */
    PK_NUMBER = 2,
    PK_STRING = 4,    /* a run of bytes, which needs no alignment */
    PK_VALUE = 8,     /* has no parts, and reads as one Python object */
    PK_IN_PLACE = 16, /* reads as an object that acts on the storage */
    PK_INTEGER = 32,
    PK_FIELDS = 64, /* has named parts: fields or members */
    PK_ELEMENTS = 128,
    PK_SIGNED = 256, /* an integer that can be negative */
};

typedef struct {
    const char *name;
    unsigned traits;
    unsigned holds;
} pk_kind_traits;

extern const pk_kind_traits pk_kinds[PK_KIND_COUNT];

/* What a type holds at any depth, list elements included. */
enum {
    PK_HOLDS_REFS = 1,
    PK_HOLDS_LISTS = 2,
    PK_HOLDS_FINALS = 4,
    PK_HOLDS_LOCKS = 8,
    PK_HOLDS_PADDING = 16,
    PK_HOLDS_BLOBS = 32,
    PK_HOLDS_BLOCKS = PK_HOLDS_LISTS | PK_HOLDS_BLOBS,
    PK_HOLDS_POINTERS = PK_HOLDS_REFS | PK_HOLDS_BLOCKS,
};

/* What tells the keys of a table apart. */
typedef enum {
    PK_NO_KEYS, /* the type is not a table */
    PK_KEYS_BY_BYTES,
    PK_KEYS_BY_VALUE, /* equal keys can differ in their bytes, as 0.0 and -0.0 do */
    PK_KEYS_BY_HOST,  /* the host hashes and compares them, and the index keeps each hash */
} pk_keys;

typedef struct pk_type pk_type;

/* A byte range of a value, in both forms. For a nested record, `column` is its first. */
typedef struct {
    int32_t offset;
    int32_t size;
    int32_t column;
    int32_t column_offset;
} pk_part;

typedef struct {
    pk_part part; /* for a bitfield, just the bytes that hold its bits */
    const pk_type *type;
    uint8_t bit_width;  /* 0 unless a bitfield */
    uint8_t bit_offset; /* from the low bit of the first byte; from the high bit if big-endian */
    bool is_final;
} pk_field;

/* Bytes that copying cannot treat as plain data: a pointer, lock, variant or padding. */
typedef struct {
    pk_part part;        /* `column` is -1 for padding that the column form leaves out */
    const pk_type *type; /* NULL for padding */
    uint8_t used_bits;   /* of a padding byte that bitfields partly fill */
} pk_spot;

struct pk_type {
    pk_kind kind;
    unsigned traits;
    unsigned holds;
    int64_t size;
    int64_t align;
    int depth;
    int64_t leaves;
    bool big_endian;
    bool is_union;
    bool is_frozen;
    char pad;           /* what fills the end of fixed text */
    bool is_terminated; /* fixed text ends at its first NUL */
    pk_keys keys;       /* a list that has keys is a pk_table, with no inline elements */

    pk_part whole;
    pk_part *columns;
    int32_t column_count;
    pk_spot *spots; /* flattened through records and fixed arrays, but not into lists */
    int32_t spot_count;

    pk_field *fields; /* a record's fields, or a variant's members by tag */
    int32_t field_count;
    int64_t payload_offset;
    const pk_type *element;
    int64_t length;
};

typedef struct {
    const pk_type *base; /* laid out as the first member; its fields come first. May be NULL */
    int64_t max_align;   /* 1 when dense, n under #pragma pack(n), 0 for the plain C layout */
    bool is_union;
    bool is_frozen;
    bool is_dense; /* the same on every platform, which #pragma pack(1) is not */
} pk_record_options;

/* Each fills a zeroed pk_type, which needs pk_type_free even after a failure. Types that are
 * passed in must outlive it. Of `fields`, only type, bit_width and is_final are read. */
/* The `size` of a blob is the least that it must hold inline. */
pk_status pk_layout_leaf(pk_type *type, pk_kind kind, int64_t size, bool big_endian);
pk_status pk_layout_array(pk_type *type, const pk_type *element, int64_t length);
pk_status pk_layout_list(pk_type *type, const pk_type *element, int64_t inline_length);
pk_status pk_layout_table(pk_type *type, const pk_type *entry, pk_keys keys);
/* Only the second of two members may hold pointers, and then the first must be PK_NONE. */
pk_status pk_layout_variant(pk_type *type, const pk_field *members, int32_t count,
                            int64_t max_align);
/* On failure `*culprit` is the index in `fields` that caused it. */
pk_status pk_layout_record(pk_type *type, const pk_field *fields, int32_t count,
                           const pk_record_options *options, int32_t *culprit);
void pk_type_free(pk_type *type);

/* The part for a range of the row; false if it does not lie within one column. */
bool pk_part_at(const pk_type *type, int64_t offset, int64_t size, pk_part *part);

static inline bool pk_is(const pk_type *type, unsigned trait)
{
    return (type->traits & trait) != 0;
}

static inline bool pk_is_number(const pk_type *type)
{
    return pk_is(type, PK_NUMBER);
}

/* Whether reading the type can give something that acts on the storage, as opposed to a copy. */
bool pk_has_views(const pk_type *type);

/* Whether it is `X | None`, where X has no parts. */
static inline bool pk_is_optional_value(const pk_type *type)
{
    return type->kind == PK_VARIANT && type->field_count == 2 &&
           type->fields[0].type->kind == PK_NONE && pk_is(type->fields[1].type, PK_VALUE);
}

static inline bool pk_is_splittable(const pk_type *type)
{
    return type->kind == PK_RECORD && !type->is_union;
}

#endif
