/* Between Python values and stored bytes. */
#ifndef PK_VALUES_H
#define PK_VALUES_H

#include "objects.h"
#include "core/number.h"
#include "core/host/stack.h"

#include <math.h>

/* Zeroed rows on their way into or out of storage. They own what they hold until closed. */
typedef struct {
    pk_span span;
    char *heap;
    _Alignas(16) char small[256];
} Staged;

int staged_open(Staged *staged, const pk_type *type, int64_t length);
/* Copies `from` in, as an independent value. */
int staged_copy(Staged *staged, const pk_span *from);
void staged_close(Staged *staged);

/* Making a copy can run Python code, and so let another thread overwrite a value that is about to
 * be removed. These note its bytes beforehand, owning nothing, and tell whether they still stand.
 */
int staged_note(Staged *noted, const pk_span *value);
bool is_as_noted(const Staged *noted, const pk_span *value);

/* For when the rows have been moved elsewhere. */
static inline void staged_disown(Staged *staged)
{
    staged->span.length = 0;
}

/* Python code that a walk over a type calls may recurse, with every level of the type on the C
 * stack each time. So all but the last few levels count towards the interpreter's limit. That
 * limit is a count of calls before Python 3.14, so every level looks at the stack too. */
#define UNCOUNTED_DEPTH 4

static inline bool enter_level(const pk_type *type, const char *doing)
{
    if (!LIKELY(pk_has_stack())) {
        PyErr_Format(PyExc_RecursionError, "maximum recursion depth exceeded%s", doing);
        return false;
    }
    return LIKELY(type->depth <= UNCOUNTED_DEPTH) || Py_EnterRecursiveCall(doing) == 0;
}

static inline void leave_level(const pk_type *type)
{
    if (type->depth > UNCOUNTED_DEPTH) {
        Py_LeaveRecursiveCall();
    }
}

/* Releasing cannot fail, so the levels of nested lists hasten the deferral of frees instead. */
static inline void release_values(const pk_span *span)
{
    const pk_type *type = span->type;
    int levels = type->depth > UNCOUNTED_DEPTH ? spend_free_depth(type->depth) : 0;
    pk_release(span);
    refund_free_depth(levels);
}

static inline Field bare_field(Info *info, PyObject *label)
{
    return (Field){
        .at = pk_bare_field(&info->type), .info = info, .label = label, .quick = info->quick};
}

/* Most numbers that are read die at once. So the last one made is kept and, as zip() does with its
 * tuple, is filled in again if nothing else holds it. */
static inline PyObject *recycled_float(double value)
{
    static PyObject *last;
    if (HAS_GIL && LIKELY(last != NULL && Py_REFCNT(last) == 1)) {
        ((PyFloatObject *)last)->ob_fval = value;
        return Py_NewRef(last);
    }
    PyObject *number = PyFloat_FromDouble(value);
    if (HAS_GIL) {
        Py_XSETREF(last, Py_XNewRef(number));
    }
    return number;
}

/* Only for positive ints of one digit, above those that CPython shares. */
static inline PyObject *recycled_int(int64_t value)
{
    static PyObject *last;
    if (!HAS_GIL || value <= 1024 || value >= (int64_t)PyLong_BASE) {
        return PyLong_FromLongLong(value);
    }
    if (LIKELY(last != NULL && Py_REFCNT(last) == 1)) {
        *first_digit(last) = (digit)value;
    } else {
        Py_XSETREF(last, PyLong_FromLongLong(value));
    }
    return Py_XNewRef(last);
}

#define QUICK_LOAD(quick, ctype, make)                                                             \
    case quick: {                                                                                  \
        ctype number;                                                                              \
        memcpy(&number, at, sizeof number);                                                        \
        return make(number);                                                                       \
    }

static inline bool is_quick_number(Quick quick)
{
    return quick >= QUICK_I8 && quick <= QUICK_STRICT_F64;
}

static inline PyObject *quick_load(Quick quick, const char *at)
{
    switch (quick) {
        QUICK_LOAD(QUICK_I8, int8_t, PyLong_FromLong)
        QUICK_LOAD(QUICK_I16, int16_t, recycled_int)
        QUICK_LOAD(QUICK_I32, int32_t, recycled_int)
        QUICK_LOAD(QUICK_I64, int64_t, recycled_int)
        QUICK_LOAD(QUICK_U8, uint8_t, PyLong_FromLong)
        QUICK_LOAD(QUICK_U16, uint16_t, recycled_int)
        QUICK_LOAD(QUICK_U32, uint32_t, recycled_int)
        QUICK_LOAD(QUICK_F32, float, recycled_float)
    case QUICK_STRICT_F64:
        QUICK_LOAD(QUICK_F64, double, recycled_float)
    default:
        Py_UNREACHABLE();
    }
}

#define QUICK_STORE(quick, ctype, value, fits)                                                     \
    case quick: {                                                                                  \
        ctype number = (ctype)value;                                                               \
        if (!(fits)) {                                                                             \
            return false;                                                                          \
        }                                                                                          \
        memcpy(at, &number, sizeof number);                                                        \
        return true;                                                                               \
    }

/* The value of an exact int, if a double can hold it too. */
static inline bool quick_int_value(PyObject *number, int64_t *value)
{
    if (small_int_value(number, value)) {
        return true;
    }
    int overflow;
    *value = PyLong_AsLongLongAndOverflow(number, &overflow);
    return !overflow && -(INT64_C(1) << 53) <= *value && *value <= INT64_C(1) << 53;
}

/* Stores a plain int or float that fits, running no Python code. Otherwise does nothing. */
static inline bool quick_store(Quick quick, char *at, PyObject *value)
{
    int64_t whole;
    if (PyFloat_CheckExact(value)) {
        double real = PyFloat_AS_DOUBLE(value);
        switch (quick) {
            QUICK_STORE(QUICK_F32, float, real, !isinf(number))
        case QUICK_STRICT_F64:
            QUICK_STORE(QUICK_F64, double, real, true)
        default:
            break;
        }
    } else if (PyLong_CheckExact(value) && quick_int_value(value, &whole)) {
        switch (quick) {
            QUICK_STORE(QUICK_I8, int8_t, whole, number == whole)
            QUICK_STORE(QUICK_I16, int16_t, whole, number == whole)
            QUICK_STORE(QUICK_I32, int32_t, whole, number == whole)
            QUICK_STORE(QUICK_I64, int64_t, whole, true)
            QUICK_STORE(QUICK_U8, uint8_t, whole, number == whole)
            QUICK_STORE(QUICK_U16, uint16_t, whole, number == whole)
            QUICK_STORE(QUICK_U32, uint32_t, whole, number == whole)
            QUICK_STORE(QUICK_F32, float, whole, true)
            QUICK_STORE(QUICK_F64, double, whole, true)
        default:
            break;
        }
    }
    return false;
}

/* leaves.c: the kinds with no parts. `at` is the field's first byte. */
PyObject *decode_stored(const Field *field, const char *at);
/* `value` is what the user gave, for errors. */
int encode_stored(const Field *field, PyObject *stored, PyObject *value, char *at);
int store_string(const Field *field, pk_string string, PyObject *value, char *at);

static inline PyObject *decode_leaf(const Field *field, const char *at)
{
    const Shortcut *shortcut = field->info->shortcut;
    return shortcut ? shortcut->decode(field, at) : decode_stored(field, at);
}

static inline int encode_leaf(const Field *field, PyObject *value, char *at)
{
    const Shortcut *shortcut = field->info->shortcut;
    return shortcut ? shortcut->encode(field, value, at) : encode_stored(field, value, value, at);
}

/* For the default branch of a switch on a kind. Returns -1. */
int refuse_kind(const pk_type *type);
bool is_numpy_bool_class(PyTypeObject *cls);
bool is_numpy_bool(PyObject *value);
/* Raises "<label> is <type> and cannot hold <value><detail>"; returns -1. */
int refuse_value(PyObject *error, const Field *field, PyObject *value, const char *detail, ...);

/* logical.c, times.c, handles.c and decimals.c */
int adopt_logical(Info *info, PyObject *logical);
/* Of a logical type: the value, if it is a choice and the position names one; else NULL. */
PyObject *borrowed_choice(const Info *info, const pk_field *field, const char *at);
/* Of a logical type: whether the stored bytes are ASCII text that reads as it stands. */
bool is_ascii_text(const Info *info, pk_string stored);
/* Stores an exact str in zeroed growable text, if it is ASCII and fits inline. Otherwise does
 * nothing. */
bool quick_store_text(const Info *info, char *at, PyObject *text);
int prepare_times(void);
#define DECLARE_CONVERSION(name)                                                                   \
    PyObject *decode_##name(const Field *field, const char *at);                                   \
    int encode_##name(const Field *field, PyObject *value, char *at)
DECLARE_CONVERSION(by_call);
DECLARE_CONVERSION(datetime);
DECLARE_CONVERSION(date);
DECLARE_CONVERSION(timedelta);
DECLARE_CONVERSION(time);
DECLARE_CONVERSION(numpy_time);
DECLARE_CONVERSION(handle);
DECLARE_CONVERSION(decimal);

/* read.c */
/* The tag of the variant at `at`, or -1 with ValueError if it names no member. */
int checked_tag(const pk_type *variant, const char *at, PyObject *label);
/* A copy of the single value in `span`, of any type. The span dies with the call. */
PyObject *decode_copy(const Field *field, const pk_span *span);
/* What reading gives: a view if there is such a thing for the type, else a copy. */
PyObject *read_value(const Field *field, const pk_span *span, const Position *at, PyObject *holder);
PyObject *read_element(Container *container, const Run *run, int64_t index);

/* encode.c. Each fills zeroed memory, which afterwards owns what it holds, even on failure. */
typedef enum {
    EXACT,   /* a record must be an instance of its class */
    AS_ROWS, /* or a tuple or dict of constructor arguments */
    AS_DATA, /* an element for a container, whose tuples and dicts are rows: see rows.c */
    AS_CELL, /* a value within such a row, which also converts as in an import */
} Leniency;

int encode_value(const Field *field, PyObject *value, char *at, Leniency leniency);
/* The tag of the member that takes instances of `cls`, or -1 with no exception. */
int member_for(const Info *variant, PyTypeObject *cls);
/* A new store that owns a copy of each item. */
pk_store *encode_items(const Field *item, PyObject *items, bool split);
/* For a fixed length: it gives up on an iterator that goes on past `most`, as it may never end. */
pk_store *encode_at_most(const Field *item, PyObject *items, bool split, int64_t most);
pk_store *copy_to_store(const pk_span *from, bool split);
void discard_store(pk_store *store);
/* Reads the fields of an instance of an ordinary class. */
int encode_ordinary(const Info *info, PyObject *instance, char *row, Leniency leniency);
/* Adds the row to the exception being raised. */
void note_row(int64_t row);

/* bulk.c. Imports `items` as a container of `item` if it is a table, and else gives it back.
 * `rename` may be NULL. */
PyObject *imported_rows(const Field *item, PyObject *items, bool split, PyObject *rename);

/* bulk.c. Each gives 1 if it has done the work, 0 if it must be done value by value, or -1. */
/* Lends the numbers in a buffer as a span of `item`, until the buffer is released. */
int borrow_numbers(const Field *item, PyObject *items, Py_buffer *buffer, pk_span *span);
/* This needs the container's root locked. */
int overwrite_in_place(Container *self, PyObject *items);
PyObject *discard_pages(PyObject *module, PyObject *memory);

/* construct.c */
/* Whether calling the class only stores its arguments. */
bool has_stock_constructor(PyTypeObject *cls);
/* A constructor call whose result goes into `row`. `args` and `keywords` may be NULL. */
int construct_row(const Field *field, char *row, PyObject *args, PyObject *keywords);
PyObject *record_vectorcall(PyObject *cls, PyObject *const *args, size_t flags, PyObject *names);
PyObject *record_class_call(PyObject *cls, PyObject *args, PyObject *keywords);
PyObject *record_new(PyTypeObject *cls, PyObject *args, PyObject *keywords);
/* Stores the arguments, and resets the others among the first `own` fields. */
int initialise_fields(PyObject *record, int32_t own, PyObject *args, PyObject *keywords);
int record_init(PyObject *record, PyObject *args, PyObject *keywords);

/* write.c */
typedef enum {
    ASSIGN, /* with `=`: refused for anything that reads as a view */
    COPY,   /* copy_from or store */
    FORCE,  /* while rebuilding a record: Final and frozen do not apply */
} WriteMode;

/* Turns a status into an exception about `label`; returns 0 for PK_OK, else -1. */
int check_status(pk_status status, PyObject *label);
int check_writable(const Place *place, PyObject *label);
int check_unpinned(const pk_guard *guard, PyObject *label);
/* Whether `staged` may overwrite the values at `place`. */
int check_overwrite(const Place *place, const Staged *staged, PyObject *label, bool keep_finals);
int write_field(PyObject *record, const Field *field, PyObject *value, WriteMode mode);
int write_record(PyObject *record, PyObject *value);
int write_element(Container *container, Py_ssize_t index, PyObject *value, WriteMode mode);
/* Whether two views, records or containers name the same storage; -1 on error. */
int same_storage(PyObject *first, PyObject *second);

/* Whether `=` is refused because `value` would have to be copied where a reference is expected. */
bool needs_explicit_copy(const pk_type *type, PyObject *value);

/* table.c and table_copies.c: HashMap and HashSet */
extern PyTypeObject TableType;

static inline bool is_table(PyObject *object)
{
    return PyObject_TypeCheck(object, &TableType);
}

/* Whether a table is no field or element, so that its header never moves. */
static inline bool stands_alone(const Container *table)
{
    return Py_IS_TYPE(table->at.owner, &ContainerType);
}

/* A new object for the table at `row`, which it takes over unless it fails. NULL gives it none. */
PyObject *table_adopt(const Info *info, const char *row);
PyObject *copy_table(const Info *info, const char *at);
int encode_table(const Field *field, PyObject *value, char *at);

/* The blocks of dead views that had no collector header, kept for the next ones. */
#if HAS_GIL && !defined(__SANITIZE_ADDRESS__)
#define MAX_SPARES 32
#else
#define MAX_SPARES 0
#endif

typedef struct {
    int count;
    PyObject *blocks[MAX_SPARES + 1];
} Spares;

extern Spares spares;

static inline bool fits_spare(const PyTypeObject *cls)
{
    return MAX_SPARES > 0 && ((const RecordClass *)cls)->body_offset == sizeof(PyObject);
}

/* A view whose position is still to be written, or NULL if there is no spare. Hot paths write it
 * in place, since copying a struct that was just built from narrow fields stalls the processor. */
static inline PyObject *spare_view(const Info *info)
{
    return fits_spare(info->cls) && spares.count > 0
               ? PyObject_Init(spares.blocks[--spares.count], info->cls)
               : NULL;
}

/* record.c, attributes.c, export.c and atomics.c */
/* A zeroed record that the collector, and so any other code, cannot reach yet. */
PyObject *record_untracked(PyTypeObject *cls);
size_t record_words(const RecordClass *cls); /* the size of a free-standing one */
void give_record_slots(PyTypeObject *cls, const Info *info);
int require_record(PyObject *object);
int traverse_values(const pk_span *span, visitproc visit, void *arg);
void clear_values(const pk_span *span, pk_guard *guard);
const Field *field_named(const Info *info, PyObject *name);
PyObject *read_field(PyObject *record, const Field *field);
PyObject *record_getattro(PyObject *record, PyObject *name);
int record_setattro(PyObject *record, PyObject *name, PyObject *value);
int require_byte_form(Info *info);
PyObject *lock_at(const Field *field, const Position *at);
bool is_lock(PyObject *object);
extern PyBufferProcs byte_form_buffer;

/* A negative index counts from the end. Returns the index from the start, or -1 with IndexError. */
int64_t checked_index(const Container *container, int64_t index, int64_t length);
PyObject *container_item(Container *container, Py_ssize_t index);

static inline PyObject *get_class(PyObject *self, void *unused)
{
    return Py_NewRef(Py_TYPE(self));
}

/* Takes both, and gives NULL if either is. */
static inline PyObject *new_pair(PyObject *first, PyObject *second)
{
    PyObject *pair = first && second ? PyTuple_New(2) : NULL;
    if (pair == NULL) {
        Py_XDECREF(first);
        Py_XDECREF(second);
        return NULL;
    }
    PyTuple_SET_ITEM(pair, 0, first);
    PyTuple_SET_ITEM(pair, 1, second);
    return pair;
}

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Each adds its file's types and functions to the module. */
int add_infos(PyObject *module);
int add_records(PyObject *module);
int add_record_classes(PyObject *module);
int add_record_functions(PyObject *module);
int add_attributes(PyObject *module);
int add_containers(PyObject *module);
int add_tables(PyObject *module);
int add_pools(PyObject *module);
int add_exports(PyObject *module);
int add_overflow_checks(PyObject *module);
int add_parts(PyObject *module);
int add_borrowing(PyObject *module);
int add_strings(PyObject *module);
int add_mapped_files(PyObject *module);
int add_atomics(PyObject *module);
int add_numba_refusal(void);

#endif
