/* A column of bytes, text or blobs in Arrow's form: all the bytes, and where each value starts. */
#include "numpy_api.h"
#include "python/container/container.h"
#include "core/storage/bulk.h"

static int parse_strings(const Container *self, PyObject *const *args, Field *field)
{
    if (parse_column(self, args[0], args[1], field) < 0) {
        return -1;
    }
    if (!pk_is(field->at.type, PK_STRING)) {
        PyErr_Format(PyExc_TypeError, "%U is not text or bytes", field->label);
        return -1;
    }
    return 0;
}

/* The buffers are NumPy's, whose large blocks get huge pages. */
static PyObject *new_vector(int64_t length, const char *dtype, Py_buffer *buffer)
{
    PyObject *numpy = PyImport_ImportModule("numpy");
    PyObject *array =
        numpy ? PyObject_CallMethod(numpy, "empty", "Ls", (long long)length, dtype) : NULL;
    Py_XDECREF(numpy);
    if (array != NULL && PyObject_GetBuffer(array, buffer, PyBUF_WRITABLE) < 0) {
        Py_CLEAR(array);
    }
    return array;
}

static PyObject *shrunk(PyObject *vector, int64_t length)
{
    PyObject *resize = PyObject_GetAttrString(vector, "resize");
    PyObject *args = resize ? Py_BuildValue("(L)", (long long)length) : NULL;
    PyObject *options = args ? Py_BuildValue("{sO}", "refcheck", Py_False) : NULL;
    PyObject *result = options ? PyObject_Call(resize, args, options) : NULL;
    Py_XDECREF(resize);
    Py_XDECREF(args);
    Py_XDECREF(options);
    return result;
}

/* Short values are copied as this many bytes, which takes no call. */
#define BURST PK_LEAST_BLOB

/* Takes strings in turn. It copies those that fit in `room`, and counts the bytes of all. */
typedef struct {
    int32_t *narrow; /* the offsets, unless they are `wide` */
    int64_t *wide;
    char *data;
    int64_t count, room, end;
} Sink;

/* With `may_burst`, BURST bytes can be read at a short string. */
static inline void put_string(Sink *sink, int64_t index, pk_string string, bool may_burst)
{
    if (string.length <= sink->room - sink->end) {
        if (may_burst && string.length <= BURST) {
            memcpy(sink->data + sink->end, string.data, BURST);
        } else {
            pk_move(sink->data + sink->end, string.data, (size_t)string.length);
        }
    }
    sink->end += string.length;
    if (sink->narrow != NULL) {
        sink->narrow[index + 1] = (int32_t)sink->end;
    } else {
        sink->wide[index + 1] = sink->end;
    }
}

#define DECLINED -2

/* Puts `sink.count` strings, and gives the sink's `end`; else DECLINED, or -1 with an exception. */
typedef int64_t (*Source)(void *context, Sink sink);

/* The offsets and the bytes, or None if the source declines. A guess at the `room` saves a pass to
 * measure, and room that is never touched costs nothing. */
static PyObject *gathered(Source source, void *context, int64_t count, int64_t room)
{
    for (;;) {
        Py_buffer offsets = {0}, data = {0};
        PyObject *starts = new_vector(count + 1, room <= INT32_MAX ? "i4" : "i8", &offsets);
        PyObject *bytes = starts ? new_vector(room + BURST, "u1", &data) : NULL, *result = NULL;
        int64_t size = -1;
        if (bytes != NULL) {
            memset(offsets.buf, 0, (size_t)offsets.itemsize);
            int32_t *narrow = offsets.itemsize == 4 ? offsets.buf : NULL;
            size = source(context, (Sink){narrow, offsets.buf, data.buf, count, room, 0});
        }
        PyBuffer_Release(&offsets);
        PyBuffer_Release(&data);
        if (size >= 0 && size <= room && (result = shrunk(bytes, size))) {
            Py_SETREF(result, PyTuple_Pack(2, starts, bytes));
        }
        Py_XDECREF(starts);
        Py_XDECREF(bytes);
        if (size <= room) {
            return size == DECLINED ? Py_NewRef(Py_None) : result;
        }
        room = size;
    }
}

typedef struct {
    Container *container;
    Field field;
} StoredStrings;

static int64_t put_stored(void *context, Sink sink)
{
    const StoredStrings *from = context;
    Run run;
    if (resolve_container(from->container, &run) < 0 ||
        check_count(from->container, &run, sink.count) < 0) {
        return -1;
    }
    const pk_type type = *from->field.at.type; /* a copy, which the stores cannot be changing */
    pk_lane lane = pk_span_lane(&run.place.span, &from->field.at.part);
    for (int64_t i = 0; i < sink.count; i++) {
        put_string(&sink, i, pk_string_at(&type, pk_lane_at(lane, i)), type.size >= BURST);
    }
    return sink.end;
}

METHOD(container_strings)
{
    Run run;
    StoredStrings from = {self};
    if (parse_strings(self, args, &from.field) < 0 || resolve_container(self, &run) < 0) {
        return NULL;
    }
    int64_t length = run.place.span.length;
    return gathered(put_stored, &from, length, length * Py_MIN(from.field.at.part.size, 2 * BURST));
}

typedef struct {
    PyObject *list;
    uint8_t *valid;
} Strs;

static int64_t put_strs(void *context, Sink sink)
{
    const Strs *from = context;
    if (PyList_GET_SIZE(from->list) != sink.count) {
        return DECLINED;
    }
    PyObject **items = PySequence_Fast_ITEMS(from->list);
    for (int64_t i = 0; i < sink.count; i++) {
        pk_prefetch(items[Py_MIN(i + PK_OBJECTS_AHEAD, sink.count - 1)]);
        Py_ssize_t length = 0;
        const char *utf8 = "";
        if ((from->valid[i] = items[i] != Py_None)) {
            if (!PyUnicode_CheckExact(items[i])) {
                return DECLINED;
            }
            if ((utf8 = PyUnicode_AsUTF8AndSize(items[i], &length)) == NULL) {
                PyErr_Clear(); /* the slower way will meet it again */
                return DECLINED;
            }
        }
        put_string(&sink, i, (pk_string){utf8, length}, false);
    }
    return sink.end;
}

/* (list, valid), of which nothing else may reach the first. */
static PyObject *gather_strs(PyObject *module, PyObject *args)
{
    PyObject *list;
    Py_buffer valid;
    if (!PyArg_ParseTuple(args, "O!w*", &PyList_Type, &list, &valid)) {
        return NULL;
    }
    PyObject *result =
        gathered(put_strs, &(Strs){list, valid.buf}, valid.len, valid.len * 2 * BURST);
    PyBuffer_Release(&valid);
    return result;
}

typedef struct {
    const Function *api;
    const NumpyArray *array;
} StringArray;

static int64_t put_unpacked(void *context, Sink sink)
{
    const StringArray *from = context;
    const NumpyArray *array = from->array;
    StringPacker packer = open_packer(from->api, array->dtype);
    bool goes_on = array->dimensions == 1 && *array->shape == sink.count;
    for (int64_t i = 0; goes_on && i < sink.count; i++) {
        pk_string string;
        if ((goes_on = unpack_string(&packer, array->data + i * *array->strides, &string))) {
            put_string(&sink, i, string, false);
        }
    }
    close_packer(&packer);
    return goes_on ? sink.end : DECLINED;
}

/* (capsule, array), which must be of StringDType. */
static PyObject *gather_string_array(PyObject *module, PyObject *args)
{
    PyObject *capsule, *array;
    const Function *api =
        PyArg_ParseTuple(args, "OO", &capsule, &array) ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    Py_ssize_t count = api ? PyObject_Length(array) : -1;
    return count < 0 ? NULL
                     : gathered(put_unpacked, &(StringArray){api, (NumpyArray *)array}, count,
                                count * 2 * BURST);
}

typedef struct {
    Py_buffer offsets, data;
    int64_t count;
} Strings;

static void close_strings(Strings *strings)
{
    PyBuffer_Release(&strings->offsets);
    PyBuffer_Release(&strings->data);
}

/* Needs closing whatever the result. */
static int open_strings(Strings *strings, PyObject *offsets, PyObject *data)
{
    *strings = (Strings){0};
    if (PyObject_GetBuffer(offsets, &strings->offsets, PyBUF_ND) < 0 ||
        PyObject_GetBuffer(data, &strings->data, PyBUF_SIMPLE) < 0) {
        return -1;
    }
    if (strings->offsets.itemsize != 4 && strings->offsets.itemsize != 8) {
        PyErr_SetString(PyExc_TypeError, "offsets are integers of 32 or 64 bits");
        return -1;
    }
    strings->count = strings->offsets.len / strings->offsets.itemsize - 1;
    return 0;
}

static inline int64_t offset_at(const char *offsets, int64_t width, int64_t index)
{
    if (width == 4) {
        int32_t narrow;
        memcpy(&narrow, offsets + 4 * index, sizeof narrow);
        return narrow;
    }
    int64_t wide;
    memcpy(&wide, offsets + 8 * index, sizeof wide);
    return wide;
}

/* False if the offsets lead outside the data. */
static inline bool string_in(const Strings *strings, int64_t index, pk_string *string)
{
    const Py_buffer *offsets = &strings->offsets;
    int64_t ends[2] = {offset_at(offsets->buf, offsets->itemsize, index),
                       offset_at(offsets->buf, offsets->itemsize, index + 1)};
    if (ends[0] < 0 || ends[1] < ends[0] || ends[1] > strings->data.len) {
        return false;
    }
    *string = (pk_string){(char *)strings->data.buf + ends[0], ends[1] - ends[0]};
    return true;
}

static int refuse_offsets(void)
{
    PyErr_SetString(PyExc_ValueError, "the offsets of the text lead outside its bytes");
    return -1;
}

/* Stores strings from `index` on into blobs of the least size, for as long as they fit inline and
 * BURST bytes can be read at each. Gives the index at which it stopped. */
static inline int64_t scatter_short(pk_lane lane, const Strings *strings, int64_t index,
                                    const int64_t width)
{
    static const char keep[2 * BURST] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                         -1, -1, -1, -1, -1, -1, -1, -1};
    const char *data = strings->data.buf, *offsets = strings->offsets.buf;
    const int64_t count = strings->count, last = strings->data.len - BURST;
    int64_t start = offset_at(offsets, width, index);
    for (; index < count && start >= 0 && start <= last; index++) {
        uint64_t length = (uint64_t)offset_at(offsets, width, index + 1) - (uint64_t)start;
        if (length >= BURST) {
            break;
        }
        uint64_t row[2], mask[2];
        memcpy(row, data + start, BURST);
        memcpy(mask, keep + BURST - length, BURST);
        row[0] &= mask[0];
        row[1] &= mask[1];
        char *at = pk_lane_at(lane, index);
        memcpy(at, row, BURST);
        at[BURST - 1] = (char)length;
        start += (int64_t)length;
    }
    return index;
}

/* The index of the first value that does not fit, or else the count. -1 with an exception. */
static int64_t scatter(const Run *run, const Field *field, const Strings strings)
{
    const pk_type *type = field->at.type;
    bool is_least_blob = type->kind == PK_BLOB && type->size == BURST;
    pk_lane lane = pk_span_lane(&run->place.span, &field->at.part);
    for (int64_t i = 0; i < strings.count; i++) {
        if (is_least_blob) {
            i = strings.offsets.itemsize == 4 ? scatter_short(lane, &strings, i, 4)
                                              : scatter_short(lane, &strings, i, 8);
        }
        pk_string string;
        if (i == strings.count) {
            break;
        }
        if (!string_in(&strings, i, &string)) {
            return refuse_offsets();
        }
        pk_status status = pk_string_store(type, pk_lane_at(lane, i), string);
        if (status != PK_OK) {
            return status == PK_NO_MEMORY ? check_status(status, NULL) : i;
        }
    }
    return strings.count;
}

METHOD(container_fill_strings)
{
    Run run;
    Field field;
    Strings strings;
    int64_t done = -1;
    if (open_strings(&strings, args[2], args[3]) == 0 && parse_strings(self, args, &field) == 0 &&
        resolve_container(self, &run) == 0 && check_count(self, &run, strings.count) == 0 &&
        check_writable(&run.place, field.label) == 0) {
        done = scatter(&run, &field, strings);
    }
    close_strings(&strings);
    return done < 0 ? NULL : PyLong_FromLongLong(done);
}

static PyObject *marks_for(Container *self, const Field *field, const char *wanted)
{
    Run run;
    Py_buffer marks;
    int64_t length = container_length(self);
    PyObject *result = length < 0 ? NULL : new_vector(length, "?", &marks);
    if (result == NULL) {
        return NULL;
    }
    bool is_open = resolve_container(self, &run) == 0 && check_count(self, &run, length) == 0;
    if (is_open) {
        pk_lane lane = pk_span_lane(&run.place.span, &field->at.part);
        pk_mark_strings(marks.buf, field->at.type, lane, length, wanted);
    }
    PyBuffer_Release(&marks);
    if (!is_open) {
        Py_CLEAR(result);
    }
    return result;
}

/* (offset, field, stored). None if the field cannot hold those bytes. */
METHOD(container_mark_strings)
{
    Field field;
    char *data;
    Py_ssize_t length;
    if (parse_strings(self, args, &field) < 0 ||
        PyBytes_AsStringAndSize(args[2], &data, &length) < 0) {
        return NULL;
    }
    Staged wanted;
    PyObject *result = NULL;
    if (staged_open(&wanted, field.at.type, 1) == 0) {
        pk_status status =
            pk_string_store(field.at.type, wanted.span.rows, (pk_string){data, length});
        result = status == PK_OK          ? marks_for(self, &field, wanted.span.rows)
                 : status == PK_NO_MEMORY ? PyErr_NoMemory()
                                          : Py_NewRef(Py_None);
    }
    staged_close(&wanted);
    return result;
}

static inline bool are_equal_strs(PyObject *first, PyObject *second)
{
    if (!PyUnicode_IS_COMPACT_ASCII(first) || !PyUnicode_IS_COMPACT_ASCII(second)) {
        return PyUnicode_Compare(first, second) == 0;
    }
    Py_ssize_t length = PyUnicode_GET_LENGTH(first), wanted = PyUnicode_GET_LENGTH(second);
    const char *one = PyUnicode_DATA(first), *other = PyUnicode_DATA(second);
    /* One branch, which is seldom taken. An empty str has its terminator. */
    Py_ssize_t last = Py_MAX(Py_MIN(length, wanted) - 1, 0);
    return ((length == wanted) & (one[last] == other[last])) &&
           memcmp(one, other, (size_t)length) == 0;
}

/* False if a reference is neither a plain str nor None, and so may have its own way to compare. */
static bool mark_each_str(uint8_t *marks, pk_lane lane, int64_t count, PyObject *wanted)
{
    for (int64_t i = 0; i < count; i++) {
        pk_prefetch(*(PyObject **)pk_lane_at(lane, Py_MIN(i + PK_OBJECTS_AHEAD, count - 1)));
        PyObject *each = *(PyObject **)pk_lane_at(lane, i);
        if (each != NULL && !PyUnicode_CheckExact(each)) {
            return false;
        }
        marks[i] = each != NULL && are_equal_strs(each, wanted);
    }
    return true;
}

/* (container, offset, field, str, marks) */
static PyObject *mark_strs(PyObject *module, PyObject *args)
{
    Container *self;
    PyObject *offset, *described, *wanted, *result = NULL;
    Py_buffer marks;
    if (!PyArg_ParseTuple(args, "O!OOUw*", &ContainerType, &self, &offset, &described, &wanted,
                          &marks)) {
        return NULL;
    }
    Run run;
    Field field;
    LOCK(self->at.root);
    if (parse_column(self, offset, described, &field) == 0 && resolve_container(self, &run) == 0 &&
        check_count(self, &run, marks.len) == 0) {
        pk_lane lane = pk_span_lane(&run.place.span, &field.at.part);
        result = PyBool_FromLong(field.at.type->kind == PK_REF &&
                                 mark_each_str(marks.buf, lane, marks.len, wanted));
    }
    UNLOCK();
    PyBuffer_Release(&marks);
    return result;
}

/* (offset, field), of fixed text. */
METHOD(container_is_ascii)
{
    Run run;
    Field field;
    if (parse_strings(self, args, &field) < 0 || resolve_container(self, &run) < 0) {
        return NULL;
    }
    const pk_span *span = &run.place.span;
    return PyBool_FromLong(
        pk_all_ascii(pk_span_lane(span, &field.at.part), field.at.part.size, span->length));
}

static PyObject *fill_string_array(PyObject *module, PyObject *args)
{
    PyObject *capsule, *dtype, *offsets, *data, *chosen;
    unsigned long long address;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "OOKnOOO", &capsule, &dtype, &address, &size, &offsets, &data,
                          &chosen)) {
        return NULL;
    }
    Py_buffer indices = {0};
    if (chosen != Py_None && PyObject_GetBuffer(chosen, &indices, PyBUF_SIMPLE) < 0) {
        return NULL;
    }
    Strings strings;
    const Function *api =
        open_strings(&strings, offsets, data) < 0 ? NULL : PyCapsule_GetPointer(capsule, NULL);
    bool inside = true, packed = true;
    if (api != NULL) {
        StringPacker packer = open_packer(api, dtype);
        pk_string string;
        int64_t count = chosen == Py_None ? strings.count : indices.len / 8;
        for (int64_t i = 0; packed && inside && i < count; i++) {
            int64_t index = chosen == Py_None ? i : ((int64_t *)indices.buf)[i];
            inside = index >= 0 && index < strings.count && string_in(&strings, index, &string);
            packed = !inside || pack_string(&packer, (char *)(uintptr_t)address + i * size, string);
        }
        close_packer(&packer);
    }
    close_strings(&strings);
    PyBuffer_Release(&indices);
    return api == NULL ? NULL
           : !packed   ? PyErr_NoMemory()
                       : none_unless(inside ? 0 : refuse_offsets());
}

int add_strings(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"gather_strs", gather_strs, METH_VARARGS},
        {"gather_string_array", gather_string_array, METH_VARARGS},
        {"mark_strs", mark_strs, METH_VARARGS},
        {"fill_string_array", fill_string_array, METH_VARARGS},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
