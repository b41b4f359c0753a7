/* The pages and descriptor of a mapped file, which is the `backing` of the array over it.
 *
 * Rows are appended with write(), never by lengthening the file and filling its pages, so its size
 * counts only bytes that were written. A whole row is never cut off again: a reader may be on it.
 * Nothing here lets go of the GIL or of the array's lock, so appends cannot interleave. */
#include "container.h"

#include <errno.h>

/* What every system's mappings may start at. */
#define GRANULE ((int64_t)1 << 16)
#define LEAST_GROWTH ((int64_t)1 << 20)

typedef struct Pages {
    void *start;
    int64_t size;
    struct Pages *older; /* outgrown, but an export may still point into it */
} Pages;

typedef struct {
    PyObject_HEAD
    int descriptor; /* -1 once closed */
    bool writable;
    bool appends;
    int64_t offset; /* of the first row */
    int64_t rows;   /* that the file is known to have */
    Pages *pages;
    PyObject *name;
    int64_t torn; /* bytes after the last row that Windows would not cut, and the next overwrites */
} MappedFile;

static PyTypeObject MappedFileType;

static int file_error(const MappedFile *file, int error)
{
    errno = error;
    PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, file->name);
    return -1;
}

static void unmap_all(Pages **list)
{
    for (Pages *pages; (pages = *list) != NULL;) {
        *list = pages->older;
        pk_unmap(pages->start, pages->size);
        pk_host.free(pages);
    }
}

/* Maps at least `rows` rows and points `store` at them. Returns an errno. */
static int cover(MappedFile *file, pk_store *store, int64_t rows)
{
    if (!pk_fits(rows, store->type->size)) {
        return ENOMEM;
    }
    int64_t lead = file->offset % GRANULE, size = lead + rows * store->type->size;
    if (size == lead || (file->pages && size <= file->pages->size)) {
        return 0;
    }
    if (PK_MAPS_PAST_END && (file->pages || file->appends)) {
        size += size / 2 + LEAST_GROWTH;
    }
    Pages *pages = pk_allocate(1, sizeof *pages, false);
    int error = pages ? pk_map_file(file->descriptor, file->offset - lead, size, file->writable,
                                    &pages->start)
                      : ENOMEM;
    if (error) {
        pk_host.free(pages);
        return error;
    }
    pages->size = size;
    pages->older = file->pages;
    file->pages = pages;
    store->columns[0] = (char *)pages->start + lead;
    if (store->guard.exports == 0) {
        unmap_all(&pages->older);
    }
    return 0;
}

static int show_rows(MappedFile *file, pk_store *store, int64_t rows)
{
    int error = cover(file, store, rows);
    if (error == 0) {
        if (rows < store->length) {
            pk_vector_disturb(&(pk_vector){store}, rows);
        }
        store->length = store->capacity = rows;
    }
    return error;
}

static MappedFile *file_of(const Container *array)
{
    bool is_file = array->backing && PyObject_TypeCheck(array->backing, &MappedFileType);
    return is_file && array->store && !array->store->split ? (MappedFile *)array->backing : NULL;
}

bool appends_to_file(const Container *array)
{
    MappedFile *file = file_of(array);
    return file && file->appends;
}

static int resolve_file(Container *array, Run *run)
{
    return resolve_container(array, run) < 0 ? -1
                                             : check_unpinned(run->place.guard, array->item.label);
}

/* Cuts off the `torn` bytes of a row. If that fails, the next row would be out of step. */
static void mend(MappedFile *file, int64_t torn)
{
    int64_t size = pk_file_size(file->descriptor);
    file->appends = size >= torn && pk_cut_file(file->descriptor, size - torn) == 0;
}

/* Follows what another program did to the file's length, and raises unless it added whole rows. */
static int catch_up(MappedFile *file, pk_store *store)
{
    int64_t width = store->type->size, known = file->rows, end = pk_file_size(file->descriptor);
    if (end < 0) {
        return file_error(file, errno);
    }
    int64_t size = end - file->offset;
    if (LIKELY(size == known * width + file->torn)) {
        return 0;
    }
    int error = show_rows(file, store, file->rows = Py_MAX(size, 0) / width);
    if (error) {
        return file_error(file, error);
    }
    if (file->rows < known || size < 0) {
        PyErr_Format(PyExc_ValueError,
                     "%U was cut short to %lld bytes, so nothing was appended: %lld of its %lld "
                     "records are gone",
                     file->name, (long long)end, (long long)(known - file->rows), (long long)known);
        return -1;
    }
    if (size % width != 0) {
        PyErr_Format(PyExc_ValueError,
                     "another program left %U ending inside a record, so nothing was appended: "
                     "open it again with partial=\"cut\" to drop the last %lld bytes",
                     file->name, (long long)(size % width));
        return -1;
    }
    return 0;
}

int append_to_file(Container *array, Run *run, const pk_span *rows)
{
    MappedFile *file = file_of(array);
    pk_store *store = array->store;
    if (resolve_file(array, run) < 0 || catch_up(file, store) < 0) {
        return -1;
    }
    int64_t width = store->type->size, size = rows->length * width, written = 0;
    int error = PK_MAPS_PAST_END ? cover(file, store, file->rows + rows->length) : 0;
    if (error == 0 && rows->length > 1) {
        error = pk_reserve_file(file->descriptor, file->offset + file->rows * width, size);
    }
    const char *bytes = pk_span_lane(rows, &store->type->whole).first;
    if (error == 0 && (error = pk_write_file(file->descriptor, bytes, size, &written)) != 0 &&
        written % width != 0) {
        mend(file, written % width);
    }
    file->torn = written < width ? file->torn : 0;
    file->rows += error ? written / width : rows->length;
    int unshown = show_rows(file, store, file->rows);
    run->place.span = pk_store_span(store);
    return error || unshown ? file_error(file, error ? error : unshown) : 0;
}

static PyObject *file_show(MappedFile *self, PyObject *args)
{
    Container *array;
    long long rows, known;
    if (!PyArg_ParseTuple(args, "O!LL", &ContainerType, &array, &rows, &known)) {
        return NULL;
    }
    Run run;
    PyObject *result = NULL;
    LOCK(array->at.root);
    if (file_of(array) != self || !(array->store->guard.state & PK_FOREIGN)) {
        PyErr_SetString(PyExc_TypeError, "the array is not over this file");
    } else if (resolve_file(array, &run) == 0) {
        int64_t before = array->store->length;
        /* If another thread has got further since `known`, fewer rows do not mean a shorter file.
         */
        self->rows = before != known ? Py_MAX(rows, before) : rows;
        int error = show_rows(self, array->store, self->rows);
        if (error == 0 || file_error(self, error) == 0) {
            result = PyLong_FromLongLong(self->rows - before);
        }
    }
    UNLOCK();
    return result;
}

static PyObject *file_flush_pages(MappedFile *self, Container *array)
{
    int error = 0;
    LOCK(array);
    error = self->pages ? pk_flush_pages(self->pages->start, self->pages->size) : 0;
    UNLOCK();
    return none_unless(error ? file_error(self, error) : 0);
}

static PyObject *file_fill_holes(MappedFile *self, PyObject *argument)
{
    int64_t size;
    if (parse_index(argument, &size) < 0) {
        return NULL;
    }
    int error = pk_fits(size, 1) ? pk_fill_holes(self->descriptor, self->offset, size) : EFBIG;
    return none_unless(error ? file_error(self, error) : 0);
}

static void release_file(MappedFile *self)
{
    unmap_all(&self->pages);
    if (self->descriptor >= 0) {
        pk_close_file(self->descriptor);
    }
    self->descriptor = -1;
}

static PyObject *file_close(MappedFile *self, PyObject *unused)
{
    LOCK(self);
    release_file(self);
    UNLOCK();
    Py_RETURN_NONE;
}

static PyObject *file_new(PyTypeObject *cls, PyObject *args, PyObject *keywords)
{
    PyObject *name;
    int descriptor, writable, appends;
    long long offset;
    if (!PyArg_ParseTuple(args, "UiLpp", &name, &descriptor, &offset, &writable, &appends)) {
        return NULL;
    }
    MappedFile *self = (MappedFile *)cls->tp_alloc(cls, 0);
    if (self != NULL) {
        self->name = Py_NewRef(name);
        self->descriptor = descriptor;
        self->offset = offset;
        self->writable = writable;
        self->appends = appends;
    }
    return (PyObject *)self;
}

static void file_dealloc(MappedFile *self)
{
    release_file(self);
    Py_XDECREF(self->name);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef file_methods[] = {
    {"show", AS_METHOD(file_show), METH_VARARGS, "show($self, array, rows, known, /)\n--\n\n"},
    {"flush_pages", AS_METHOD(file_flush_pages), METH_O, "flush_pages($self, array, /)\n--\n\n"},
    {"fill_holes", AS_METHOD(file_fill_holes), METH_O, "fill_holes($self, size, /)\n--\n\n"},
    {"close", AS_METHOD(file_close), METH_NOARGS, "close($self, /)\n--\n\n"},
    {NULL},
};

static PyMemberDef file_members[] = {
    {"name", T_OBJECT, offsetof(MappedFile, name), READONLY},
    {"descriptor", T_INT, offsetof(MappedFile, descriptor), READONLY},
    {"offset", T_LONGLONG, offsetof(MappedFile, offset), READONLY},
    {"writable", T_BOOL, offsetof(MappedFile, writable), READONLY},
    {"appends", T_BOOL, offsetof(MappedFile, appends), 0},
    {"torn", T_LONGLONG, offsetof(MappedFile, torn), 0},
    {NULL},
};

static PyTypeObject MappedFileType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.MappedFile",
    .tp_basicsize = sizeof(MappedFile),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = file_new,
    .tp_dealloc = (destructor)file_dealloc,
    .tp_methods = file_methods,
    .tp_members = file_members,
};

int add_mapped_files(PyObject *module)
{
    return PyModule_AddType(module, &MappedFileType);
}
