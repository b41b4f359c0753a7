/* Reading and writing fields by name: the interpreter's hot path. */
#include "python/values/quick.h"

static inline const Field *field_interned(const Info *info, PyObject *name)
{
    size_t slot = name_slot(info, name);
    const Field *field;
    while ((field = info->by_name[slot]) != NULL && field->name != name) {
        slot = (slot + 1) & info->name_mask;
    }
    return field;
}

const Field *field_named(const Info *info, PyObject *name)
{
    const Field *field = field_interned(info, name);
    if (field != NULL || !PyUnicode_Check(name)) {
        return field;
    }
    size_t slot = text_slot(info, name);
    while ((field = info->by_text[slot]) != NULL && PyUnicode_Compare(field->name, name) != 0) {
        slot = (slot + 1) & info->name_mask;
    }
    return field;
}

/* The field's address, or NULL to take the general path. */
static inline char *quick_address(PyObject *record, const Field *field, uint64_t barred)
{
    const Position *at = record_body(record);
    const pk_part *part = &field->at.part;
    if (!record_is_view(record)) {
        return record_bytes(record) + part->offset;
    }
    if (!is_plainly_valid(at, barred)) {
        return NULL;
    }
    if (at->anchor == IN_RECORD) {
        return record_bytes(at->owner) + at->offset + part->offset;
    }
    const pk_store *store = ((Container *)at->owner)->store;
    if (at->split) { /* a quick field is a whole column */
        return store->columns[at->column + part->column] + at->index * part->size;
    }
    int64_t stride = store->split ? store->type->columns[at->column].size : store->type->size;
    return store->columns[at->column] + at->index * stride + at->offset + part->offset;
}

/* A view within two variants is resolved through its holder, which must therefore not move. */
static PyObject *read_through_plain_view(PyObject *cursor, const Field *field)
{
    Position at = record_position(cursor);
    PyObject *view = view_new(record_info(cursor), &at);
    PyObject *value = view ? read_field(view, field) : NULL;
    Py_XDECREF(view);
    return value;
}

static Py_NO_INLINE PyObject *read_resolved(PyObject *record, const Field *field)
{
    Place place;
    if (resolve_record(record, &place) < 0) {
        return NULL;
    }
    pk_span span = pk_span_field(&place.span, 0, &field->at);
    if (pk_is(field->at.type, PK_VALUE)) {
        return decode_leaf(field, span.rows);
    }
    Position at = field_position(record_position(record), &field->at);
    if (at.in_variant && field->at.type->kind == PK_VARIANT && record_body(record)->can_seek) {
        return read_through_plain_view(record, field);
    }
    return read_value(field, &span, &at, record);
}

static Py_NO_INLINE PyObject *read_nested(PyObject *record, const Field *field)
{
    const Position *parent = record_body(record);
    bool is_quick = record_is_view(record) ? !parent->can_seek && !parent->collected &&
                                                 is_plainly_valid(parent, PK_CLOSED)
                                           : !(record_info(record)->type.holds & PK_HOLDS_REFS);
    PyObject *view = is_quick ? spare_view(field->info) : NULL;
    if (view == NULL) {
        return read_resolved(record, field);
    }
    Position *at = record_body(view);
    if (record_is_view(record)) {
        *at = *parent;
        enter_field(at, &field->at);
    } else {
        *at = (Position){
            .owner = record, .root = record, .offset = field->at.part.offset, .anchor = IN_RECORD};
    }
    Py_INCREF(at->owner);
    return view;
}

static inline PyObject *read_locked(PyObject *record, const Field *field)
{
    if (LIKELY(is_quick_number(field->quick))) {
        const char *address = quick_address(record, field, PK_CLOSED);
        if (LIKELY(address != NULL)) {
            return quick_load(field->quick, address);
        }
    } else if (is_quick_other(field->quick)) {
        PyObject *value;
        const char *address = quick_address(record, field, PK_CLOSED);
        if (LIKELY(address != NULL && quick_read(field, address, &value))) {
            return value;
        }
    } else if (field->quick == QUICK_NESTED) {
        return read_nested(record, field);
    } else if (field->quick == QUICK_LOGICAL) {
        const char *address = quick_address(record, field, PK_CLOSED);
        if (LIKELY(address != NULL)) {
            return field->info->shortcut->decode(field, address);
        }
    }
    return read_resolved(record, field);
}

static inline PyObject *read_inline(PyObject *record, const Field *field)
{
    PyObject *value;
    LOCK(record_root(record));
    value = read_locked(record, field);
    UNLOCK();
    return value;
}

PyObject *read_field(PyObject *record, const Field *field)
{
    return read_inline(record, field);
}

/* `quick_address` for a store, to a field that may share its column with other bitfields. */
static inline char *bits_address(PyObject *record, const Field *field)
{
    char *address = quick_address(record, field, PK_CLOSED | PK_READONLY);
    const pk_part *part = &field->at.part;
    if (address != NULL && record_is_view(record) && record_body(record)->split) {
        int64_t shared = record_info(record)->type.columns[part->column].size - part->size;
        address += record_body(record)->index * shared + part->column_offset;
    }
    return address;
}

/* For a field that is stored as a number, which owns nothing and so needs no staging. */
static Py_NO_INLINE int assign_bits(PyObject *record, const Field *field, PyObject *value)
{
    _Alignas(8) char stored[16] = {0}; /* a bitfield can straddle nine bytes */
    /* Convert first: __index__ may resize the owner. */
    int result = encode_leaf(field, value, stored);
    if (result < 0) {
        return -1;
    }
    Place place;
    LOCK(record_root(record));
    char *address = bits_address(record, field);
    if (address == NULL && (result = resolve_record(record, &place)) == 0 &&
        (result = check_writable(&place, field->label)) == 0) {
        address = pk_span_field(&place.span, 0, &field->at).rows;
    }
    if (address != NULL) {
        pk_store_bits(&field->at, address, pk_load_bits(&field->at, stored));
    }
    UNLOCK();
    return result;
}

/* A mutable record never lies within a frozen one, so only stores can be read-only here. */
static inline int assign(PyObject *record, const Info *info, const Field *field, PyObject *value)
{
    bool is_number = is_quick_number(field->quick);
    if (LIKELY((is_number || is_quick_other(field->quick)) && value != NULL &&
               !field->at.is_final && !info->type.is_frozen)) {
        bool stored;
        PyObject *old = NULL;
        LOCK(record_root(record));
        char *address = quick_address(record, field, PK_CLOSED | PK_READONLY);
        stored = address != NULL && (is_number ? quick_store(field->quick, address, value)
                                               : quick_write(field, address, value, &old));
        UNLOCK();
        Py_XDECREF(old);
        if (LIKELY(stored)) {
            return 0;
        }
    }
    bool is_plain = value != NULL && !field->at.is_final && !info->type.is_frozen;
    return is_plain && pk_is_number(field->at.type) ? assign_bits(record, field, value)
                                                    : write_field(record, field, value, ASSIGN);
}

/* This slot reads a field sooner than the generic one, but the interpreter specialises a method
 * call or a property only while the class has the generic one. Both give the same answers, and a
 * specialised call site stays so. So on meeting such an attribute the class uses the generic slot
 * for a number of field reads, long enough for hot sites to specialise, and then comes back. */
#define GENERIC_READS 20000

static Py_NO_INLINE PyObject *other_attribute(PyObject *record, PyObject *name)
{
    PyTypeObject *cls = Py_TYPE(record);
    bool is_special = !PyUnicode_Check(name) || PyUnicode_GET_LENGTH(name) == 0 ||
                      PyUnicode_READ_CHAR(name, PyUnicode_GET_LENGTH(name) - 1) == '_';
    if (!is_special && is_record(record) && cls->tp_getattro == record_getattro) {
        cls->tp_getattro = PyObject_GenericGetAttr;
        ((RecordClass *)cls)->generic_reads_left = GENERIC_READS;
    }
    return PyObject_GenericGetAttr(record, name);
}

static inline void count_generic_read(PyTypeObject *cls)
{
    int *left = &((RecordClass *)cls)->generic_reads_left;
    if (HAS_GIL && *left > 0 && --*left == 0 && cls->tp_getattro == PyObject_GenericGetAttr) {
        cls->tp_getattro = record_getattro;
    }
}

/* A subclass inherits the slots before it is laid out, hence the checks for a record. */
PyObject *record_getattro(PyObject *record, PyObject *name)
{
    const Field *field = is_record(record) ? field_interned(record_info(record), name) : NULL;
    return LIKELY(field != NULL) ? read_inline(record, field) : other_attribute(record, name);
}

int record_setattro(PyObject *record, PyObject *name, PyObject *value)
{
    const Field *field = is_record(record) ? field_interned(record_info(record), name) : NULL;
    return LIKELY(field != NULL) ? assign(record, record_info(record), field, value)
                                 : PyObject_GenericSetAttr(record, name, value);
}

/* It knows no offset: the record's own class says where the field is, so it suits any record. */
typedef struct {
    PyObject_HEAD
    PyObject *name;
    uint32_t index;
} Descriptor;

static inline const Field *described_field(const Descriptor *descriptor, PyObject *record)
{
    if (LIKELY(is_record(record) &&
               descriptor->index < (uint32_t)record_info(record)->type.field_count)) {
        const Field *field = &record_info(record)->fields[descriptor->index];
        if (LIKELY(field->name == descriptor->name)) {
            return field;
        }
    }
    PyErr_Format(PyExc_TypeError, "the field %R does not apply to a %s", descriptor->name,
                 Py_TYPE(record)->tp_name);
    return NULL;
}

static PyObject *descriptor_get(PyObject *descriptor, PyObject *record, PyObject *cls)
{
    if (record == NULL) {
        return Py_NewRef(descriptor);
    }
    const Field *field = described_field((Descriptor *)descriptor, record);
    if (field == NULL) {
        return NULL;
    }
    count_generic_read(Py_TYPE(record));
    return read_inline(record, field);
}

static int descriptor_set(PyObject *descriptor, PyObject *record, PyObject *value)
{
    const Field *field = described_field((Descriptor *)descriptor, record);
    return field ? assign(record, record_info(record), field, value) : -1;
}

static PyObject *descriptor_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    PyObject *name;
    unsigned int index;
    Descriptor *descriptor =
        PyArg_ParseTuple(args, "UI", &name, &index) ? (Descriptor *)type->tp_alloc(type, 0) : NULL;
    if (descriptor != NULL) {
        descriptor->name = Py_NewRef(name);
        PyUnicode_InternInPlace(&descriptor->name);
        descriptor->index = index;
    }
    return (PyObject *)descriptor;
}

static void descriptor_dealloc(Descriptor *descriptor)
{
    Py_DECREF(descriptor->name);
    Py_TYPE(descriptor)->tp_free(descriptor);
}

static PyObject *descriptor_repr(Descriptor *descriptor)
{
    return PyUnicode_FromFormat("<packed field %R>", descriptor->name);
}

static PyObject *descriptor_reduce(Descriptor *descriptor, PyObject *unused)
{
    return Py_BuildValue("O(OI)", Py_TYPE(descriptor), descriptor->name, descriptor->index);
}

static PyTypeObject DescriptorType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.FieldDescriptor",
    .tp_basicsize = sizeof(Descriptor),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = descriptor_new,
    .tp_dealloc = (destructor)descriptor_dealloc,
    .tp_repr = (reprfunc)descriptor_repr,
    .tp_descr_get = descriptor_get,
    .tp_descr_set = descriptor_set,
    .tp_methods =
        (PyMethodDef[]){{"__reduce__", AS_METHOD(descriptor_reduce), METH_NOARGS}, {NULL}},
};

int add_attributes(PyObject *module)
{
    return PyModule_AddType(module, &DescriptorType);
}
