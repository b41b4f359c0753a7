/* What compiled code calls. packed/_jit binds these by name, and reads the structs by offset.
 *
 * Unless it says otherwise, a function here may be called without the GIL. */
#ifndef PK_BRIDGE_H
#define PK_BRIDGE_H

#include "../python/values.h"
#include "../core/table.h"

/* The statuses that the core has no name for. */
enum { BRIDGE_BUSY = 64, BRIDGE_FINAL, BRIDGE_UNKNOWN_TYPE };

/* An argument for the length of a call, or a container that compiled code made. */
typedef struct {
    PyObject *object;
    PyObject *root; /* of a container that compiled code made, NULL until it is returned */
    pk_guard *guard;
    pk_store *store;
    const pk_guard *watch; /* `base` is right unless this is claimed */
    char *base;
    int64_t writable;
    int64_t index, epoch, column; /* of a record in a pile; a slice has an epoch too */
    int64_t start, step, count;   /* of a slice */
    Position at;
    int family; /* the number of the container class that a returned `store` gets */
    bool is_pinned;
    bool holds_refs;
    bool is_record; /* the one row of `store` stands for a free-standing record */
} Pin;

/* A position on its way to becoming a view. `holder` keeps it valid, and is NULL after an error. */
typedef struct {
    Position at;
    PyObject *holder;
} Found;

/* Calls the function that packed/_jit has put under `name` in _core.bridge. Needs the GIL. */
PyObject *call_hook(const char *name, PyObject *arguments);
/* Borrowed; NULL, with no error, until packed/_jit has put it there. */
PyObject *bridge_item(PyObject *name);

/* Adds an entry to _core.bridge, and takes `value`. */
int put(PyObject *table, const char *name, PyObject *value);

static inline pk_guard *root_guard(PyObject *root)
{
    return is_record(root) ? record_guard(root) : &((Container *)root)->store->guard;
}

/* Raises if generated code failed to find a type. Needs the GIL. */
bool is_known(const Info *info);

/* calls.c. All need the GIL. */
extern PyTypeObject QuickCallType;
int prepare_calls(void);
bool is_in_pile(PyObject *object);
/* The dict, by class, in which the Numba type of a record or container is kept. */
PyObject *numba_types_for(PyObject *object);

/* exceptions.c. A description is Numba's, of an exception on its way out of a function. */
typedef struct {
    const char *pickled; /* the class, its constant arguments, and a place in the source */
    int32_t pickled_size;
    void *data;
    PyObject *(*arguments)(void *data); /* the others, if there are any */
    int32_t argument_count;
} Description;

/* The exception that is described, or else the one that is set. Uses up `data`. */
PyObject *packed_catch(const Description *description);
/* These two need the GIL, and take over the objects that they are given. */
PyObject *packed_deliver(void *exception);
PyObject *packed_new_exception(const Description *recipe, PyObject **values, int64_t count);
/* Adds a line to the traceback, and a reference for the `raise` on that line. */
void packed_trace(PyObject *exception, const char *function, const char *file, int64_t line);
/* 1, 0, or -1 after an error. `latest` remembers a constant description for each answer. */
int64_t packed_matches(const Description *constant, PyObject *exception, const Description *classes,
                       _Atomic(const Description *) latest[2]);
void packed_drop_exception(PyObject **exception, size_t size, void *unused);

/* signal_flag.c. An int that is not zero while a signal awaits its Python handler. */
const void *signal_flag(void);

/* stopping.c */
int packed_has_stack(uintptr_t address);
/* -1 if a handler raised; 1 if this thread is to leave a parallel loop that was interrupted. */
int packed_poll(void);
void packed_begin_parallel(void);
int packed_end_parallel(void);
/* Who is pinning: the thread, and in the top bits how many signal handlers it is within. A handler
 * is a stranger to the call that it has interrupted, which may have read headers once for all. */
enum { PINNER_THREAD_BITS = 56 };
uint64_t current_pinner(void);

/* watches.c. All need the GIL. */
enum { MOST_ARGUMENTS = 16 };
/* What calls.c found for a function's last arguments. It lasts only as long as the watches. */
typedef struct {
    PyObject *entry;
    Py_ssize_t count;
    void *tokens[MOST_ARGUMENTS];
} LatestCall;

extern PyTypeObject WatchesType;
/* NULL where threads would have to share it without the GIL. */
LatestCall *latest_call(PyObject *watches);
bool watches_hold(PyObject *watches);
/* A call that relies on them has begun (1) or ended (-1). */
void count_reader(PyObject *watches, int change);

/* random.c */
enum { TWISTER_WORDS = 624 };
typedef struct {
    int index;
    uint32_t words[TWISTER_WORDS];
} Twister;

/* The state that this thread draws from: the generator's own if it has the GIL. */
Twister *packed_twister(PyObject *generator, Twister *(*without_gil)(void));
double packed_random(PyObject *generator, Twister *twister);
uint64_t packed_random_bits(PyObject *generator, Twister *twister, int64_t count);
/* Exchanges the number that `gauss` has put by. NaN stands for none, and infinity for an error. */
double packed_swap_gauss(PyObject *generator, Twister *twister, double next);

/* pins.c. Pinning and unpinning need the GIL; unpinning twice does no harm. */
int packed_pin(Pin *pin, PyObject *object);
void packed_unpin(Pin *pin);
/* Copies a value into a zeroed row, leaving its references out. */
int packed_read(Info *info, PyObject *value, char *row);
/* Where the argument's bytes are now; NULL if it has gone stale. */
char *packed_locate(const Pin *pin);
int packed_spares(const pk_store *store, uint64_t epoch, int64_t index);
char *locate_position(const Position *at);
/* The first needs the root's lock, and the second takes it. */
void add_pin(pk_guard *guard);
void unpin_root(PyObject *root, pk_guard *guard);
int claim_root(const Pin *pin);
int packed_create(Pin *pin, const Info *info, int64_t family, int64_t splits, int64_t is_record,
                  int64_t length);
void packed_drop(Pin *pin, size_t size, void *unused);

/* edits.c. A vector is a store, or else a list and its type. A value is at `rows`, or else
 * is row `row` of `columns`. Indices have been checked. Each returns a status. */
#define VECTOR const Pin *pin, pk_store *store, pk_list *list, const Info *list_info
#define VALUE(name) char *name##_rows, char *const *name##_columns, int64_t name##_row
int packed_permit(VECTOR, int64_t changes_length);
int packed_make_room(VECTOR, int64_t extra);
int packed_insert(VECTOR, int64_t index, const Pin *source, VALUE(from));
int packed_remove(VECTOR, int64_t start, int64_t count, int64_t fill_from_end);
int packed_grow(VECTOR, int64_t extra);
int packed_swap(VECTOR, int64_t first, int64_t second);
int packed_reverse(VECTOR);
int packed_permute(VECTOR, const int64_t *order);
int packed_keep(VECTOR, const uint8_t *mask);
void packed_disturb(pk_store *store, int64_t floor);
int packed_overwrite(const Pin *pin, const Info *info, VALUE(to), const Pin *source, VALUE(from),
                     int64_t keep_finals);
/* Zeroes the padding and locks of a row without pointers. */
int packed_scrub(const Info *info, char *row);
int64_t packed_same_bits(const Info *info, const char *first, const char *second);

/* table_edits.c. `info` and `list_info` are the table's. A search gives a slot, or -1. */
int packed_tidy_key(const Info *info, char *key);
uint64_t packed_table_hash(const Info *info, const char *key);
int64_t packed_table_find(const Info *info, const pk_table *table, const char *key, uint64_t hash);
int64_t packed_table_last(const Info *info, const pk_table *table);
/* The KeyError for this key, or whatever making it raised. */
PyObject *packed_missing_key(const Info *info, char *key);
void packed_table_tidy(const Info *info, pk_table *table);
int packed_table_make_room(VECTOR, int64_t extra);
int packed_table_insert(VECTOR, const char *key, uint64_t hash, const Pin *source, VALUE(from));
int packed_table_remove(VECTOR, int64_t slot);

/* text.c */
int add_text_symbols(PyObject *bridge);

/* results.c. All need the GIL, and take over the objects that they are given. */
PyObject *packed_copy(Info *info, char *row);
PyObject *packed_record(const Info *info, const char *row);
PyObject *packed_root(Pin *pin);
PyObject *packed_argument(const Pin *pin);
PyObject *packed_slice(PyObject *from, int64_t start, int64_t step, int64_t count, uint64_t epoch);
PyObject *packed_overlay(Info *info, PyObject *array, int64_t writable);
void packed_find_in(Found *found, PyObject *object, int64_t offset);
void packed_find_row(Found *found, Pin *pin, int64_t index, uint64_t epoch, int64_t split,
                     int64_t column, int64_t offset);
void packed_find_item(Found *found, Info *list, int64_t index, uint64_t epoch, int64_t offset);
void packed_find_member(Found *found, const Info *variant, int64_t tag, int64_t offset);
PyObject *packed_view(Found *found, Info *info);

#endif
