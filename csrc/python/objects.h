/* The extension's objects.
 *
 * Two rules keep every pointer valid.
 * 1. A resolved Place or Run dies as soon as Python code may run: a conversion, a comparison, a
 *    decref, allocating a collected object, or locking another root. So a write first stages its
 *    value in scratch memory, then resolves and commits, and only then releases the old value.
 * 2. Storage is resolved and touched only within LOCK(root), which is free where there is a GIL. */
#ifndef PK_OBJECTS_H
#define PK_OBJECTS_H

#include "callbacks.h"
#include "compat.h"
#include "core/bytes.h"
#include "core/storage/owned.h"
#include "core/storage/store.h"

extern PyObject *LayoutError, *AssignmentError, *StaleViewError, *PackedWarning;
extern PyTypeObject InfoType, RecordMetaType, RecordType, ContainerType;

typedef struct Info Info;

/* Native whole numbers, which the attribute fast paths handle without a call. */
typedef enum {
    QUICK_NO,
    QUICK_I8,
    QUICK_I16,
    QUICK_I32,
    QUICK_I64,
    QUICK_U8,
    QUICK_U16,
    QUICK_U32,
    QUICK_F32,
    QUICK_F64,
    QUICK_STRICT_F64, /* takes no int */
    QUICK_BOOL,       /* quick.h handles this and the next two */
    QUICK_REFERENCE,
    QUICK_VARIANT,
    QUICK_NESTED,  /* not a number: a nested record that is read as a view */
    QUICK_LOGICAL, /* not a number: a value of a logical type */
} Quick;

#define LARGEST_QUICK_VARIANT 32

/* A field of a record; also stands for a container's element or a variant's member. */
typedef struct {
    pk_field at;
    Info *info;
    PyObject *name;
    PyObject *label; /* "Order.shares", for errors */
    PyObject *fallback;
    PyObject *factory;
    Quick quick;
    int32_t position; /* among the constructor's positional parameters; -1 if keyword-only */
    bool is_compared; /* by its record's generated == and hash */
    bool is_ordered;  /* by its record's generated <, <=, > and >= */
} Field;

/* How a logical type converts. `at` is the field's first byte; encoding finds the field zeroed. */
typedef struct {
    const char *name;
    PyObject *(*decode)(const Field *field, const char *at);
    int (*encode)(const Field *field, PyObject *value, char *at);
    unsigned long argument_flag; /* of its type, whose address is no constant in a DLL */
    int (*prepare)(void);
} Shortcut;

/* The type information block: the core's description, and the Python objects that go with it. */
struct Info {
    PyObject_HEAD
    pk_type type;
    Field *fields;
    Field **by_name; /* open addressing on the interned name's address */
    Field **by_text; /* the same on its hash, in the same block */
    size_t name_mask;
    Info *element;
    Quick quick;
    bool has_defaults;
    int32_t positional_count;
    bool is_number;     /* it reads as the number that is stored, or as an enum equal to it */
    bool is_strict;     /* a number that takes only values of the very class that it reads as */
    PyTypeObject *cls;  /* of a record, or of the container that an array or list field reads as */
    PyObject *ordinary; /* the ordinary class whose views `cls` makes, or NULL */
    PyObject *name;
    PyObject *children; /* keeps every pk_type under `type` alive */
    PyObject *field_tuple;
    PyObject *logical; /* what the stored value means, or NULL. The next five come from it */
    PyObject *classes, *exact_classes;
    const Shortcut *shortcut;
    int64_t shortcut_number;
    PyObject *shortcut_argument;
    PyObject *buffer_format;
    PyObject *options, *members, *defaults, *factories, *view_class, *spell,
        *memo; /* see _core.pyi */
    PyObject *weak_references;
    bool compares_as_stored; /* whether the stored values of a logical type are in its values' order
                              */
};

static inline Info *info_of(const pk_type *type)
{
    return (Info *)((char *)type - offsetof(Info, type));
}

static inline size_t name_slot(const Info *info, PyObject *name)
{
    return (size_t)((uint64_t)(uintptr_t)name * 0x9e3779b97f4a7c15u >> 40) & info->name_mask;
}

/* `name` is a str. A subclass's own __hash__ does not run. */
static inline size_t text_slot(const Info *info, PyObject *name)
{
    return (size_t)PyUnicode_Type.tp_hash(name) & info->name_mask;
}

static inline bool is_mutable_record(const pk_type *type)
{
    return type->kind == PK_RECORD && pk_is(type, PK_IN_PLACE);
}

/* Dead objects of one sort, which compiled code is to use again (runtime/memory/recycling.c). */
typedef struct Bin {
    PyObject *first;
    int room;
    bool is_open;
    struct Bin *next; /* among those that are open */
    /* For records: their class, their size, and a bit for each word of fields that is a reference.
     */
    PyObject *owner;
    int words;
    uint32_t references;
} Bin;

typedef struct {
    PyHeapTypeObject heap;
    Info *info;
    Bin bin;
    Py_ssize_t body_offset; /* past the slots of an ordinary base class */
    bool has_post_init;
    int generic_reads_left;  /* see record_getattro */
    Py_ssize_t holds_offset; /* of a free-standing record's count for holds.c; 0 if it has none */
    /* For compare.h. `generated` has a bit for each operator, such as Py_LT, that compares fields.
     */
    unsigned generated;
    int mixins_end;     /* a plain base before this place in the MRO could be given an __eq__ */
    bool has_read_hook; /* the class has its own __getattribute__ */
    richcmpfunc written_compare;     /* the slot that Python gave the class */
    const void *ordinary_methods[6]; /* by operator: those that were generated; NULL for tuple's */
} RecordClass;

typedef enum {
    IN_RECORD, /* owner is a free-standing record */
    IN_STORE,  /* owner is a root container */
    IN_LIST,   /* owner is the container of a list field */
    IN_MEMBER, /* owner is a view or field container that lies within a variant's member */
} Anchor;

/* Names a value without pointing at it, so it outlives reallocation. */
typedef struct {
    PyObject *owner;
    PyObject *root; /* borrowed: where the chain of owners ends */
    int64_t index;
    uint64_t epoch;
    int32_t column;     /* in a store: which column, or the first if `split` */
    int32_t offset;     /* from the start of the element, or of its part in that column */
    int32_t tag_offset; /* like `offset`, of the tag byte that must equal `tag` if `in_variant` */
    uint8_t tag;
    uint8_t anchor;
    bool split : 1;
    bool in_variant : 1;
    bool can_seek : 1;
    bool is_cursor : 1; /* names `index` in any epoch; a cursor over a fixed array does not */
    bool collected : 1; /* the root can be part of a cycle, so views need a collector header */
} Position;

/* A record object is a header and a body. A view's body is a Position. A free-standing record has
 * one of these in the place of the owner, then its bytes, then a pk_guard if it needs one. */
#define FINISHED ((PyObject *)0)
#define UNDER_CONSTRUCTION ((PyObject *)1)

static inline Info *record_info(PyObject *record)
{
    return ((RecordClass *)Py_TYPE(record))->info;
}

static inline Position *record_body(PyObject *record)
{
    return (Position *)((char *)record + ((RecordClass *)Py_TYPE(record))->body_offset);
}

static inline PyObject **record_owner(PyObject *record)
{
    return (PyObject **)record_body(record);
}

static inline bool record_is_view(PyObject *record)
{
    return (uintptr_t)*record_owner(record) > (uintptr_t)UNDER_CONSTRUCTION;
}

static inline char *record_bytes(PyObject *free_standing)
{
    return (char *)(record_owner(free_standing) + 1);
}

/* A compiled call must be able to stop others from freeing the blocks that it is reading. */
static inline bool needs_guard(const pk_type *type)
{
    return (type->holds & PK_HOLDS_BLOCKS) && !type->is_frozen;
}

static inline int64_t guard_offset(const pk_type *type)
{
    return pk_round_up(type->size, _Alignof(pk_guard));
}

static inline pk_guard *record_guard(PyObject *free_standing)
{
    const pk_type *type = &record_info(free_standing)->type;
    return needs_guard(type) ? (pk_guard *)(record_bytes(free_standing) + guard_offset(type))
                             : NULL;
}

static inline Position free_standing_position(PyObject *record)
{
    return (Position){.owner = record,
                      .root = record,
                      .anchor = IN_RECORD,
                      .collected = record_info(record)->type.holds & PK_HOLDS_REFS};
}

static inline PyObject *record_root(PyObject *record)
{
    return record_is_view(record) ? record_body(record)->root : record;
}

void record_dealloc(PyObject *record);

static inline bool is_record(PyObject *object)
{
    return Py_TYPE(object)->tp_dealloc == record_dealloc;
}

typedef enum { ROLE_ROOT, ROLE_FIXED, ROLE_LIST, ROLE_SLICE } Role;

typedef struct Container {
    PyObject_HEAD
    Role role;
    Field item; /* describes an element; owns its info and label */
    /* A field's position. Of a root, `root` and `collected` are set; of a slice, also `owner`,
     * which is the container that it was cut from, and `epoch`. */
    Position at;
    Info *field_info;
    pk_store *store;
    int64_t start, step, count; /* of a slice */
    Py_buffer *buffers;         /* a foreign root's, one per column */
    Py_ssize_t buffer_count;
    PyObject *backing; /* the Python layer's: a mapped file or shared segment */
    PyObject *weak_references;
    _Atomic int64_t holds; /* see holds.c */
} Container;

static inline bool is_container(PyObject *object)
{
    return PyObject_TypeCheck(object, &ContainerType);
}

/* Where values are right now. */
typedef struct {
    pk_span span;
    pk_guard *guard; /* NULL under a free-standing record that needs none */
    pk_list *within; /* the innermost list that holds the span, if any */
    bool readonly;
} Place;

/* A resolved container. `vector` is all NULL for a fixed array field and for a slice. */
typedef struct {
    Place place;
    pk_vector vector;
    uint64_t epoch;
} Run;

/* position.c. These return -1 with StaleViewError, ValueError (closed), BufferError (claimed) or
 * IndexError (a cursor past the end). */
int resolve_position(const Position *at, const pk_type *type, Place *place);
int resolve_record(PyObject *record, Place *place);
int resolve_container(Container *container, Run *run);
/* Borrowing: whoever keeps one of these positions increfs its owner. */
Position record_position(PyObject *record);

static inline void enter_field(Position *at, const pk_field *field)
{
    if (at->split) {
        at->column += field->part.column;
        at->offset = field->part.column_offset;
        at->split = pk_is_splittable(field->type);
    } else {
        at->offset += field->part.offset;
    }
}

static inline Position field_position(Position parent, const pk_field *field)
{
    enter_field(&parent, field);
    return parent;
}

Position element_position(Container *container, const Run *run, int64_t index);
/* `holder` is the view or container that `variant` was reached from. */
Position member_position(Position variant, PyObject *holder, const pk_type *type, uint8_t tag);

/* record.c */
PyObject *record_new_zeroed(const Info *info);
PyObject *view_new(const Info *info, const Position *at);

/* holds.c. An export holds its root, by a reference unless the root counts its holds. */
void hold_root(PyObject *root);
void release_root(PyObject *root);
bool counts_holds(PyObject *root);
bool has_holds(PyObject *root);
/* For a root that dies while it is held. It is then freed by one of the next two. */
void leave_husk(PyObject *root, const pk_span *values, pk_guard *guard);
void free_collected_record(PyObject *record);
void free_container(Container *self);

/* container.c. `container_adopt` takes the store, and frees it and its values on failure. */
PyObject *container_adopt(PyTypeObject *cls, pk_store *store);
/* The same, with the name that errors give it. A `label` of NULL is a failure to get one. */
PyObject *container_adopt_as(PyTypeObject *cls, pk_store *store, PyObject *label);
PyObject *container_for_field(const Field *field, const Position *at);
/* A record's list field, as an owner for views. Those that are made in a row share one. */
PyObject *container_shared(PyObject *record, PyObject *name);
PyObject *container_slice(Container *container, int64_t start, int64_t step, int64_t count);

#endif
