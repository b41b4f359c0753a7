/* What compiled code calls to work with Python objects. All of it needs the GIL, or an attached
 * thread, and a call that packed_enter has opened.
 *
 * Compiled code borrows the objects that it works on. That is safe because nothing here frees one
 * or runs Python code: a last reference is put off until packed_collect, which compiled code calls
 * only where it has counted all that it still needs. A result is borrowed, and is NULL or negative
 * with an exception set on failure. An `item` is a reference that the function takes over. */
#ifndef PK_REFERENCES_H
#define PK_REFERENCES_H

#include "bridge.h"

/* garbage.c */
/* Set whenever something is put off. It is a hint: each thread has garbage of its own. */
extern int64_t packed_garbage_is_due;
/* Gives what packed_leave needs. */
int64_t packed_enter(void);
void packed_leave(int64_t outer);
int64_t packed_is_entered(void);
int packed_collect(void);
void packed_retain(PyObject *object);
/* Gives up a reference, and never frees the object at once. */
void packed_release(PyObject *object);
/* The same for what was an item of a list. No number there is ever borrowed, so those go at once.
 */
void packed_drop_item(PyObject *object);
/* Lends a reference until the next collection. On failure, or given NULL, gives NULL. */
PyObject *lend(PyObject *object);
/* The same for an object that has just been made, with `size` bytes of contents. */
PyObject *lend_new(PyObject *object, int64_t size);
/* Brings the collector's turn nearer. */
void note_growth(int64_t size);
/* Pins a root until the next collection, unless this thread has pinned it. Hold its lock. */
int pin_for_now(PyObject *root, pk_guard *guard);
/* Within packed_enter these put off their work; elsewhere they do it at once. */
void release_object(PyObject *object);
void release_span(const pk_span *span);

/* references.c */
PyObject *packed_new_record(const Info *info);
PyObject *packed_new_tuple(PyTypeObject *cls, int64_t count);
PyObject *packed_lend(PyObject *item);
/* `root` may be NULL. The result is NULL for None, and on failure Py_None. */
PyObject *packed_load(PyObject *root, PyObject **slot);
void packed_store(PyObject *root, PyObject **slot, PyObject *item);
PyObject *packed_root_of(PyObject *record);
/* The byte at `offset` in a record's row, wherever that lies. Its root is pinned for now. */
char *packed_resolve(PyObject *record, int64_t offset);
/* Fills in the three members of a VALUE for the nested record at `offset`. */
int packed_resolve_span(PyObject *record, int64_t offset, pk_span *span);
int64_t packed_is_writable(PyObject *record);
/* Enough of a Pin for the edits of a record that has just been resolved. */
void packed_borrow(Pin *pin, PyObject *record);
void packed_find_part(Found *found, PyObject *record, int64_t offset, int64_t split);
/* As packed_pin, in the midst of a call that may have claimed the root. Needs no GIL. */
int packed_pin_object(Pin *pin, PyObject *object);
void packed_drop_pin(Pin *pin, size_t size, void *unused);
/* Raises the TypeError for a reference that holds something unexpected. */
void packed_mismatch(const char *expectation, PyObject *object);
/* Whether an int fits, and if so its bits. */
int64_t packed_whole(PyObject *number, int64_t is_signed, int64_t *bits);
/* Whether an object is a float, or an int that one can hold, and if so its value. */
int64_t packed_real(PyObject *number, double *value);
void packed_characters(PyObject *text, int64_t *data_length_width_ascii);
int packed_equal(PyObject *first, PyObject *second);

/* lists.c. Indices have been checked, though without the GIL they may be out of date. */
PyObject *packed_new_list(int64_t capacity);
PyObject *packed_list_get(PyObject *list, int64_t index);
int packed_list_set(PyObject *list, int64_t index, PyObject *item);
int packed_list_insert(PyObject *list, int64_t index, PyObject *item);
PyObject *packed_list_pop(PyObject *list, int64_t index);
PyObject *packed_list_slice(PyObject *list, int64_t start, int64_t stop, int64_t step);
/* With NULL for `items`, deletes the slice. */
int packed_list_replace(PyObject *list, int64_t start, int64_t stop, int64_t step, PyObject *items);
PyObject *packed_list_repeat(PyObject *list, int64_t count);
int packed_list_reverse(PyObject *list);
/* The list that `copies` has for an address, made empty at first; `is_new` says which. */
PyObject *packed_list_for(PyObject **copies, void *address, int64_t *is_new);

/* Adds the offsets and functions of these files to _core.bridge. */
int add_references(PyObject *bridge);

#endif
