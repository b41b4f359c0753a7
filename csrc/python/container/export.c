/* Memory crossing the boundary: buffers that we export, and containers over those of others. */
#include "container.h"
#include "python/columns/plans.h"
#include "python/record/conversions.h"

/* Holds an export open: while it lives, its memory is neither freed nor moved. */
typedef struct Region {
    PyObject_HEAD
    PyObject *root; /* see holds.c */
    pk_guard *guard;
    pk_list *within;
    char *first;
    Py_ssize_t shape[2];
    Py_ssize_t strides[2];
    bool readonly;
    PyObject *format;
    int dimensions; /* with 2 the items are bytes; with 1 or 0 they are whole values */
    struct Region *next_to_free;
} Region;

static PyTypeObject RegionType;

static bool count_export(pk_guard *guard, const pk_list *within)
{
    if (within != NULL && !pk_tally_add(&guard->list_exports, NULL)) {
        return false;
    }
    if (within != NULL && !pk_tally_add(&guard->list_exports, within)) {
        pk_tally_remove(&guard->list_exports, NULL);
        return false;
    }
    if (guard != NULL) {
        guard->exports++;
    }
    return true;
}

static void discount_export(pk_guard *guard, const pk_list *within)
{
    if (within != NULL) {
        pk_tally_remove(&guard->list_exports, within);
        pk_tally_remove(&guard->list_exports, NULL);
    }
    if (guard != NULL) {
        guard->exports--;
    }
}

static Region *region_new(PyObject *root, const Place *place, const pk_part *part, bool writable)
{
    if (!count_export(place->guard, place->within)) {
        return (Region *)PyErr_NoMemory();
    }
    Region *region = PyObject_New(Region, &RegionType);
    if (region == NULL) {
        discount_export(place->guard, place->within);
    } else {
        pk_lane lane = pk_span_lane(&place->span, part);
        *region = (Region){region->ob_base,
                           root,
                           place->guard,
                           place->within,
                           lane.first,
                           {(Py_ssize_t)place->span.length, part->size},
                           {(Py_ssize_t)lane.stride, 1},
                           place->readonly || !writable,
                           .dimensions = 2};
        hold_root(root);
    }
    return region;
}

/* A root may lie over the export of another, and so on, so they are freed in a loop. */
static void region_dealloc(Region *region)
{
    static _Thread_local struct {
        Region *first;
        bool is_running;
    } queue;
    LOCK(region->root);
    discount_export(region->guard, region->within);
    UNLOCK();
    region->next_to_free = queue.first;
    queue.first = region;
    if (queue.is_running) {
        return;
    }
    queue.is_running = true;
    while ((region = queue.first) != NULL) {
        queue.first = region->next_to_free;
        release_root(region->root);
        Py_XDECREF(region->format);
        PyObject_Free(region);
    }
    queue.is_running = false;
}

static int fill_buffer(Py_buffer *view, PyObject *exporter, Region *region, int flags)
{
    int dimensions = region->dimensions;
    if (region->readonly && (flags & PyBUF_WRITABLE)) {
        PyErr_SetString(PyExc_BufferError, "these bytes are read-only");
        return -1;
    }
    bool contiguous = region->shape[0] < 2 || region->strides[0] == region->shape[1];
    int orders = (PyBUF_C_CONTIGUOUS | PyBUF_F_CONTIGUOUS | PyBUF_ANY_CONTIGUOUS) & ~PyBUF_STRIDES;
    bool strided = (flags & PyBUF_STRIDES) == PyBUF_STRIDES, shaped = flags & PyBUF_ND;
    if (!contiguous && (!strided || (flags & orders))) {
        PyErr_SetString(PyExc_BufferError, "a slice with a step is not contiguous: use its copy()");
        return -1;
    }
    /* With no shape, consumers divide the length by the item size, which may be 0. */
    bool as_bytes = dimensions == 2 || !shaped;
    char *format = as_bytes ? "B" : PyBytes_AS_STRING(region->format);
    *view = (Py_buffer){
        .buf = region->first,
        .obj = Py_NewRef(exporter),
        .len = region->shape[0] * region->shape[1],
        .itemsize = as_bytes ? 1 : region->shape[1],
        .readonly = region->readonly,
        .ndim = shaped ? dimensions : 1,
        .format = flags & PyBUF_FORMAT ? format : NULL,
        .shape = shaped && dimensions ? region->shape : NULL,
        .strides = strided && dimensions ? region->strides : NULL,
        .internal = region,
    };
    return 0;
}

static int region_getbuffer(PyObject *region, Py_buffer *view, int flags)
{
    return fill_buffer(view, region, (Region *)region, flags);
}

static PyTypeObject RegionType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.Region",
    .tp_basicsize = sizeof(Region),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = (destructor)region_dealloc,
    .tp_as_buffer = &(PyBufferProcs){region_getbuffer, NULL},
};

PyObject *export_part(Container *self, const Run *run, const pk_part *part, bool writable)
{
    return (PyObject *)region_new(self->at.root, &run->place, part, writable);
}

METHOD(container_region)
{
    Run run;
    pk_part part;
    int64_t offset, size;
    if (parse_index(args[0], &offset) < 0 || parse_index(args[1], &size) < 0) {
        return NULL;
    }
    /* Rows are contiguous across columns. */
    const pk_type *type = self->item.at.type;
    const Container *base = self->role == ROLE_SLICE ? (Container *)self->at.owner : self;
    if (!(base->store && base->store->split) && is_plain_range(type, offset, size)) {
        part = (pk_part){(int32_t)offset, (int32_t)size};
    } else if (locate_part(self, offset, size, PK_BYTES, &part) < 0) {
        return NULL;
    }
    int writable = PyObject_IsTrue(args[2]);
    Region *region = writable < 0 || resolve_container(self, &run) < 0
                         ? NULL
                         : region_new(self->at.root, &run.place, &part, writable);
    if (region != NULL && count > 3 && PyBytes_Check(args[3])) {
        region->format = Py_NewRef(args[3]);
        region->dimensions = 1;
    }
    return (PyObject *)region;
}

int require_byte_form(Info *info)
{
    if (!(info->type.holds & PK_HOLDS_POINTERS)) {
        return 0;
    }
    Py_XDECREF(call_function(PY_REQUIRE_BYTES, "(O)", info)); /* it names the field */
    return -1;
}

static PyObject *buffer_format(Info *info)
{
    PyObject *format;
    LOCK(info);
    format = Py_XNewRef(info->buffer_format);
    UNLOCK();
    if (format == NULL && require_byte_form(info) == 0) {
        PyObject *text = call_function(PY_BUFFER_FORMAT, "(O)", info);
        format = text ? PyUnicode_AsUTF8String(text) : NULL;
        Py_XDECREF(text);
        LOCK(info);
        if (info->buffer_format == NULL) {
            info->buffer_format = Py_XNewRef(format);
        }
        UNLOCK();
    }
    return format;
}

static Region *export_rows(PyObject *object, PyObject *root, const Info *info)
{
    Run run;
    if ((is_record(object) ? resolve_record(object, &run.place)
                           : resolve_container((Container *)object, &run)) < 0) {
        return NULL;
    }
    if (run.place.span.columns != NULL) {
        PyErr_Format(PyExc_BufferError,
                     "a %U in a pile is spread over columns: use bytes() for a copy", info->name);
        return NULL;
    }
    return region_new(root, &run.place, &info->type.whole, !(info->type.holds & PK_HOLDS_FINALS));
}

static int get_byte_form(PyObject *object, Py_buffer *view, int flags)
{
    view->obj = NULL;
    if (!is_record(object) && !is_container(object)) {
        PyErr_SetString(PyExc_BufferError, "this object has no bytes");
        return -1;
    }
    Info *info = is_record(object) ? record_info(object) : ((Container *)object)->item.info;
    if (flags == PyBUF_SIMPLE && is_record(object) && check_simple_buffer(info) < 0) {
        return -1;
    }
    PyObject *root = is_record(object) ? record_root(object) : ((Container *)object)->at.root;
    PyObject *format = buffer_format(info);
    Region *region = NULL;
    if (format != NULL) {
        LOCK(root);
        region = export_rows(object, root, info);
        UNLOCK();
    }
    if (region == NULL) {
        Py_XDECREF(format);
        return -1;
    }
    region->format = format;
    region->dimensions = is_record(object) ? 0 : 1;
    /* A reference to the object would undo the counting, so the region stands in for it. */
    PyObject *exporter = counts_holds(root) ? (PyObject *)region : object;
    int result = fill_buffer(view, exporter, region, flags);
    if (result < 0 || exporter != object) {
        Py_DECREF(region);
    }
    return result;
}

static void release_byte_form(PyObject *object, Py_buffer *view)
{
    Py_DECREF((PyObject *)view->internal);
}

PyBufferProcs byte_form_buffer = {get_byte_form, release_byte_form};

static PyTypeObject RowsType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.Rows",
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_base = &ContainerType,
    .tp_as_buffer = &byte_form_buffer,
};

void release_buffers(Container *self)
{
    Py_buffer *buffers = self->buffers;
    Py_ssize_t count = self->buffer_count;
    self->buffers = NULL;
    self->buffer_count = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyBuffer_Release(&buffers[i]);
    }
    PyMem_Free(buffers);
}

static int attach_buffers(Container *self, PyObject *sources, int64_t length, bool readonly,
                          int64_t offset)
{
    pk_store *store = self->store;
    pk_span span = pk_store_span(store);
    int32_t count;
    const pk_part *parts = pk_span_parts(&span, &count);
    if (PyTuple_GET_SIZE(sources) != count || !pk_fits(length, span.type->size) ||
        !pk_fits(offset, 1)) {
        PyErr_Format(PyExc_ValueError, "%U cannot have %lld elements in %zd buffers",
                     self->item.label, (long long)length, PyTuple_GET_SIZE(sources));
        return -1;
    }
    if ((self->buffers = PyMem_Calloc((size_t)count + 1, sizeof(Py_buffer))) == NULL) {
        return check_status(PK_NO_MEMORY, NULL);
    }
    for (int32_t c = 0; c < count; c++) {
        Py_buffer *buffer = &self->buffers[c];
        if (PyObject_GetBuffer(PyTuple_GET_ITEM(sources, c), buffer, PyBUF_SIMPLE) < 0) {
            return -1;
        }
        self->buffer_count++;
        if (buffer->len < offset + length * parts[c].size) {
            PyErr_Format(PyExc_ValueError, "%U needs %lld bytes, but the buffer has %zd",
                         self->item.label, (long long)(offset + length * parts[c].size),
                         buffer->len);
            return -1;
        }
        readonly |= buffer->readonly;
        self->at.collected |= has_attributes(buffer->obj);
        store->columns[c] = buffer->len > 0 ? (char *)buffer->buf + offset : store->columns[c];
    }
    store->length = store->capacity = length;
    store->guard.state = PK_FOREIGN | (readonly ? PK_READONLY : 0);
    return 0;
}

PyObject *container_over(PyTypeObject *cls, PyObject *args)
{
    PyObject *sources;
    long long length, offset = 0;
    int readonly;
    pk_store *store =
        PyArg_ParseTuple(args, "O!Lp|L", &PyTuple_Type, &sources, &length, &readonly, &offset)
            ? store_for_elements((PyObject *)cls, NULL)
            : NULL;
    Container *self = store ? (Container *)container_adopt(cls, store) : NULL;
    if (self == NULL) {
        return NULL;
    }
    store->guard.state = PK_CLOSED; /* getting a buffer can run code that finds the container */
    if (require_byte_form(self->item.info) < 0 ||
        attach_buffers(self, sources, length, readonly, offset) < 0) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

METHOD(container_close)
{
    pk_store *store = self->store;
    if (store == NULL || !(store->guard.state & PK_FOREIGN)) {
        return PyErr_Format(PyExc_TypeError, "this %U is not over memory that can be closed",
                            self->item.label);
    }
    if (store->guard.exports > 0) {
        return PyErr_Format(PyExc_BufferError,
                            "%U cannot be closed while a NumPy column, memoryview or pointer into "
                            "it is alive: delete that first",
                            self->item.label);
    }
    if (check_unpinned(&store->guard, self->item.label) < 0) {
        return NULL;
    }
    store->guard.state |= PK_CLOSED;
    store->length = 0;
    release_buffers(self);
    Py_RETURN_NONE;
}

int add_exports(PyObject *module)
{
    return add_column_plans(module) < 0 || PyModule_AddType(module, &RegionType) < 0
               ? -1
               : PyModule_AddType(module, &RowsType);
}
