/* Taking many values at once: from a buffer of numbers, or from a container where they lie. */
#include "container.h"
#include "core/storage/bulk.h"

/* Below this many, converting numbers one by one is quicker than asking NumPy. */
#define LEAST_FOR_NUMPY 1024

/* A subclass may iterate otherwise than its buffer reads, as a masked array does. A column of
 * integers is a subclass that does not. */
static bool iterates_over_its_buffer(PyObject *items)
{
    const char *name = Py_TYPE(items)->tp_name;
    return PyBytes_CheckExact(items) || PyByteArray_CheckExact(items) ||
           PyMemoryView_Check(items) || strcmp(name, "numpy.ndarray") == 0 ||
           strcmp(name, "CheckedArray") == 0 || strcmp(name, "array.array") == 0;
}

/* The kind of the native numbers that a buffer's format names, or PK_NONE. */
static pk_kind kind_in(const char *format)
{
    format += *format == '@' || *format == '=';
    if (format[0] == '\0' || format[1] != '\0') {
        return PK_NONE;
    }
    return strchr("bhilqn", *format)   ? PK_INT
           : strchr("BHILQN", *format) ? PK_UINT
           : strchr("fd", *format)     ? PK_FLOAT
           : *format == '?'            ? PK_BOOL
                                       : PK_NONE;
}

/* Has NumPy check and convert the numbers. 0 if one does not fit, for the caller to say which. */
static int borrow_converted(const Field *item, PyObject *items, Py_buffer *buffer, pk_span *span)
{
    PyObject *rows = call_function(PY_CONVERTED_NUMBERS, "OO", items, item->info);
    int result = rows == NULL ? -1 : rows != Py_None;
    if (result > 0 && PyObject_GetBuffer(rows, buffer, PyBUF_SIMPLE) < 0) {
        result = -1;
    } else if (result > 0) {
        *span = pk_rows(item->at.type, buffer->buf, buffer->len / item->at.type->size);
    }
    Py_XDECREF(rows);
    return result;
}

/* Opens the buffer if it is a vector of native numbers, and the field is one of plain numbers. */
static bool open_numbers(const Field *field, PyObject *items, Py_buffer *buffer)
{
    if (!pk_is_number(field->at.type) || field->info->logical != NULL ||
        !iterates_over_its_buffer(items)) {
        return false;
    }
    if (PyObject_GetBuffer(items, buffer, PyBUF_RECORDS_RO) < 0) {
        PyErr_Clear(); /* NumPy exports no times */
        return false;
    }
    if (buffer->ndim != 1 || kind_in(buffer->format) == PK_NONE) {
        PyBuffer_Release(buffer);
        return false;
    }
    return true;
}

static bool is_stored_as(const Py_buffer *buffer, const pk_type *type)
{
    return kind_in(buffer->format) == type->kind && buffer->itemsize == type->size &&
           pk_is_native(type);
}

bool borrow_as_stored(const Field *field, PyObject *items, Py_buffer *buffer, pk_lane *lane)
{
    if (!open_numbers(field, items, buffer)) {
        return false;
    }
    if (!is_stored_as(buffer, field->at.type)) {
        PyBuffer_Release(buffer);
        return false;
    }
    *lane = (pk_lane){buffer->buf, buffer->strides[0]};
    return true;
}

int borrow_numbers(const Field *item, PyObject *items, Py_buffer *buffer, pk_span *span)
{
    const pk_type *type = item->at.type;
    if (!open_numbers(item, items, buffer)) {
        return 0;
    }
    if (is_stored_as(buffer, type) && buffer->strides[0] % type->size == 0) {
        *span = pk_rows(type, buffer->buf, buffer->shape[0]);
        span->step = buffer->strides[0] / type->size;
        return 1;
    }
    bool is_worth_it = buffer->shape[0] >= LEAST_FOR_NUMPY;
    PyBuffer_Release(buffer);
    return is_worth_it ? borrow_converted(item, items, buffer, span) : 0;
}

/* Rules out what is commonly given, without a call into Python. -1 on error. */
static int may_be_table(PyObject *items)
{
    PyTypeObject *cls = Py_TYPE(items);
    if (strcmp(cls->tp_name, "numpy.ndarray") != 0) {
        bool is_builtin =
            !PyType_HasFeature(cls, Py_TPFLAGS_HEAPTYPE) && !strchr(cls->tp_name, '.');
        return !(is_builtin || PyTuple_Check(items) || PyList_Check(items) || is_container(items));
    }
    PyObject *dtype = PyObject_GetAttrString(items, "dtype");
    PyObject *names = dtype ? PyObject_GetAttrString(dtype, "names") : NULL;
    int result = names == NULL ? -1 : names != Py_None;
    Py_XDECREF(dtype);
    Py_XDECREF(names);
    return result;
}

PyObject *imported_rows(const Field *item, PyObject *items, bool split, PyObject *rename)
{
    rename = rename ? rename : Py_None;
    int is_worth_asking = rename != Py_None ? 1 : may_be_table(items);
    if (is_worth_asking <= 0) {
        return is_worth_asking < 0 ? NULL : Py_NewRef(items);
    }
    return call_function(PY_IMPORTED_ROWS, "OOiO", items, item->info, (int)split, rename);
}

/* Without a GIL, two roots cannot both be counted on to stay locked. */
static bool can_resolve_together(const Container *first, const Container *second)
{
    return HAS_GIL || first->at.root == second->at.root;
}

/* Moves values that own something along their container. Only those at the ends change hands: some
 * are overwritten for good, and as many come to be there twice. */
static int shift_owners(const pk_span *to, const pk_span *from)
{
    int64_t shift = to->start - from->start, count = Py_MIN(Py_ABS(shift), to->length);
    pk_span lost = pk_subspan(*to, shift > 0 ? to->length - count : 0, 1, count);
    pk_span doubled = pk_subspan(*from, shift > 0 ? 0 : to->length - count, 1, count);
    Staged copies, removed;
    int result = staged_copy(&copies, &doubled);
    if (result == 0) {
        if ((result = staged_open(&removed, to->type, count)) == 0) {
            pk_span_copy(&removed.span, &lost);
            pk_span_overwrite(to, from);
            pk_span_copy(&doubled, &copies.span);
            staged_disown(&copies);
        }
        staged_close(&removed);
    }
    staged_close(&copies);
    return result < 0 ? -1 : 1;
}

static int overwrite_from(Container *self, const pk_span *from, bool is_one_root)
{
    Run run;
    if (resolve_container(self, &run) < 0) {
        return -1;
    }
    const pk_span *to = &run.place.span;
    bool owns = to->type->holds & PK_HOLDS_POINTERS;
    /* Two mappings of one file overlap at different addresses. */
    bool is_foreign = run.place.guard && (run.place.guard->state & PK_FOREIGN);
    if (to->length != from->length || (is_foreign && !is_one_root) ||
        (owns && !pk_is_shift(to, from))) {
        return 0;
    }
    if (check_overwrite(&run.place, NULL, self->item.label, false) < 0) {
        return -1;
    }
    if (owns) {
        return shift_owners(to, from);
    }
    if (!pk_span_overwrite(to, from)) {
        return 0;
    }
    pk_own(to); /* only zeroes padding here, which cannot fail */
    return 1;
}

int overwrite_in_place(Container *self, PyObject *items)
{
    if (self->item.at.type->holds & (PK_HOLDS_LISTS | PK_HOLDS_LOCKS | PK_HOLDS_FINALS)) {
        return 0;
    }
    Container *other = is_container(items) ? (Container *)items : NULL;
    if (other != NULL && other->item.info == self->item.info && can_resolve_together(self, other)) {
        Run source;
        return resolve_container(other, &source) < 0
                   ? -1
                   : overwrite_from(self, &source.place.span, other->at.root == self->at.root);
    }
    Py_buffer buffer;
    pk_span numbers;
    int result = borrow_numbers(&self->item, items, &buffer, &numbers);
    if (result > 0) {
        result = overwrite_from(self, &numbers, false);
        PyBuffer_Release(&buffer);
    }
    return result;
}

PyObject *discard_pages(PyObject *module, PyObject *memory)
{
    Py_buffer buffer;
    if (PyObject_GetBuffer(memory, &buffer, PyBUF_WRITABLE) < 0) {
        return NULL;
    }
    pk_discard_pages(buffer.buf, buffer.len);
    PyBuffer_Release(&buffer);
    Py_RETURN_NONE;
}
