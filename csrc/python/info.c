/* TypeInfo: a pk_type, made once from a declaration and then shown to Python unchanged. */
#include "values.h"
#include "core/table/keys.h"

static PyTypeObject *FieldTupleType;

static Info *info_new(PyObject *name, PyObject *children)
{
    Info *info = (Info *)InfoType.tp_alloc(&InfoType, 0);
    if (info != NULL) {
        info->name = Py_NewRef(name);
        info->children = Py_XNewRef(children);
        if ((info->memo = PyDict_New()) == NULL || (info->defaults = PyDict_New()) == NULL ||
            (info->factories = PyDict_New()) == NULL) {
            Py_CLEAR(info);
        }
    }
    return info;
}

static int check_layout(pk_status status, PyObject *label)
{
    const char *cause = "is too large: a record holds at most 1 GiB";
    switch (status) {
    case PK_OK:
    case PK_NO_MEMORY:
        return check_status(status, label);
    case PK_TOO_DEEP:
        cause = "is nested too deeply: the limit is 64 levels";
        break;
    case PK_TOO_MANY_FIELDS:
        cause = "makes too many fields: the limit is 65,536, counting those of nested records";
        break;
    case PK_MIXED_BIT_ORDER:
        cause = "shares a byte with a bitfield of the other byte order";
        break;
    case PK_MISALIGNED_LOCK:
        cause = "holds a lock, which must be 4-byte aligned in every row: use layout=\"c\"";
        break;
    default:
        break;
    }
    PyErr_Format(LayoutError, "%U %s", label, cause);
    return -1;
}

static Quick quick_kind(const Info *info)
{
    const pk_type *type = &info->type;
    if (is_mutable_record(type)) {
        return QUICK_NESTED;
    }
    if (info->logical != NULL) {
        return QUICK_LOGICAL;
    }
    if (type->kind == PK_REF || type->kind == PK_BOOL) {
        return type->kind == PK_REF ? QUICK_REFERENCE : QUICK_BOOL;
    }
    if (type->kind == PK_VARIANT) {
        bool is_simple = type->size <= LARGEST_QUICK_VARIANT && !(type->holds & PK_HOLDS_POINTERS);
        return is_simple ? QUICK_VARIANT : QUICK_NO;
    }
    if (!pk_is_native(type)) {
        return QUICK_NO;
    }
    if (info->is_strict && type->kind == PK_FLOAT) {
        return type->size == 8 ? QUICK_STRICT_F64 : QUICK_NO;
    }
    int rank = type->size == 8 ? 3 : (int)(type->size / 2);
    return type->kind == PK_INT                ? (Quick)(QUICK_I8 + rank)
           : type->kind == PK_UINT && rank < 3 ? (Quick)(QUICK_U8 + rank)
           : type->kind == PK_FLOAT            ? (Quick)(QUICK_F32 + rank - 2)
                                               : QUICK_NO;
}

static void enter_name(const Info *info, Field **table, size_t slot, Field *field)
{
    while (table[slot] != NULL) {
        slot = (slot + 1) & info->name_mask;
    }
    table[slot] = field;
}

/* Gives the laid-out fields their names, which are the list `names`. */
static int name_fields(Info *info, PyObject *names)
{
    int32_t count = info->type.field_count;
    size_t slots = 8;
    while (slots < 4 * (size_t)count) {
        slots *= 2;
    }
    info->name_mask = slots - 1;
    info->by_name = PyMem_Calloc(2 * slots, sizeof(Field *));
    info->fields = PyMem_Calloc((size_t)count + 1, sizeof(Field));
    if (info->by_name == NULL || info->fields == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    info->by_text = info->by_name + slots;
    if ((info->field_tuple = PyTuple_New(count)) == NULL) {
        return -1;
    }
    for (int32_t i = 0; i < count; i++) {
        Field *field = &info->fields[i];
        field->at = info->type.fields[i];
        field->info = info_of(field->at.type);
        field->quick = field->at.bit_width ? QUICK_NO : field->info->quick;
        field->name = Py_NewRef(PyList_GET_ITEM(names, i));
        PyUnicode_InternInPlace(&field->name);
        enter_name(info, info->by_name, name_slot(info, field->name), field);
        enter_name(info, info->by_text, text_slot(info, field->name), field);
        field->label = PyUnicode_FromFormat("%U.%U", info->name, field->name);
        const pk_part *part = &field->at.part;
        PyObject *shown =
            field->label == NULL
                ? NULL
                : PyObject_CallFunction(
                      (PyObject *)FieldTupleType, "((OOiiiiOii))", field->name, field->info,
                      part->offset, part->size, field->at.bit_offset, field->at.bit_width,
                      field->at.is_final ? Py_True : Py_False, part->column, part->column_offset);
        if (shown == NULL) {
            return -1;
        }
        PyTuple_SET_ITEM(info->field_tuple, i, shown);
    }
    return 0;
}

/* Takes `info`. */
static PyObject *info_finish(Info *info, pk_status status, PyObject *names)
{
    if (check_layout(status, info->name) < 0 || name_fields(info, names) < 0) {
        Py_DECREF(info);
        return NULL;
    }
    info->quick = quick_kind(info);
    return (PyObject *)info;
}

/* A converter for PyArg_ParseTuple. */
static int parse_kind(PyObject *name, pk_kind *kind)
{
    for (*kind = 0; PyUnicode_Check(name) && *kind < PK_KIND_COUNT; ++*kind) {
        if (PyUnicode_CompareWithASCIIString(name, pk_kinds[*kind].name) == 0) {
            return true;
        }
    }
    PyErr_Format(LayoutError, "%R is not a storage kind", name);
    return false;
}

static PyObject *leaf_info(PyObject *module, PyObject *args)
{
    pk_kind kind;
    PyObject *name, *logical;
    long long size;
    int big_endian, is_terminated, is_strict = false;
    char pad;
    if (!PyArg_ParseTuple(args, "O&ULpcpO|p", parse_kind, &kind, &name, &size, &big_endian, &pad,
                          &is_terminated, &logical, &is_strict)) {
        return NULL;
    }
    Info *info = info_new(name, NULL);
    if (info == NULL) {
        return NULL;
    }
    info->is_strict = is_strict;
    info->type.pad = pad;
    info->type.is_terminated = is_terminated;
    info->is_number = pk_kinds[kind].traits & PK_NUMBER;
    if (logical != Py_None && adopt_logical(info, logical) < 0) {
        Py_DECREF(info);
        return NULL;
    }
    return info_finish(info, pk_layout_leaf(&info->type, kind, size, big_endian), NULL);
}

static PyObject *sequence_info(PyObject *module, PyObject *args)
{
    pk_kind kind;
    PyObject *name, *cls;
    Info *element;
    long long length;
    if (!PyArg_ParseTuple(args, "O&UO!LO!", parse_kind, &kind, &name, &InfoType, &element, &length,
                          &PyType_Type, &cls)) {
        return NULL;
    }
    Info *info = info_new(name, (PyObject *)element);
    if (info == NULL) {
        return NULL;
    }
    info->element = element;
    info->cls = (PyTypeObject *)Py_NewRef(cls);
    pk_status status = kind == PK_LIST ? pk_layout_list(&info->type, &element->type, length)
                                       : pk_layout_array(&info->type, &element->type, length);
    return info_finish(info, status, NULL);
}

static PyObject *table_info(PyObject *module, PyObject *args)
{
    PyObject *name;
    PyTypeObject *cls;
    Info *entry;
    int by_host;
    if (!PyArg_ParseTuple(args, "UO!pO!", &name, &InfoType, &entry, &by_host, &PyType_Type, &cls)) {
        return NULL;
    }
    if (!pk_is_splittable(&entry->type) || entry->type.field_count == 0 ||
        !PyType_IsSubtype(cls, &TableType)) {
        return PyErr_Format(LayoutError, "%U needs a record with a key, and a table's class", name);
    }
    Info *info = info_new(name, (PyObject *)entry);
    if (info == NULL) {
        return NULL;
    }
    info->element = entry;
    info->cls = (PyTypeObject *)Py_NewRef(cls);
    pk_keys keys = by_host ? PK_KEYS_BY_HOST : pk_keys_for(entry->type.fields[0].type);
    return info_finish(info, pk_layout_table(&info->type, &entry->type, keys), NULL);
}

/* Reads (name, info, bit width, final) tuples, and adds the names to the list `names`. */
static pk_field *parse_fields(PyObject *declared, PyObject *names)
{
    pk_field *fields = PyMem_Calloc((size_t)PyTuple_GET_SIZE(declared) + 1, sizeof(pk_field));
    if (fields == NULL) {
        PyErr_NoMemory();
    }
    for (Py_ssize_t i = 0; fields != NULL && i < PyTuple_GET_SIZE(declared); i++) {
        PyObject *name;
        Info *info;
        int is_final;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(declared, i), "UO!bp", &name, &InfoType, &info,
                              &fields[i].bit_width, &is_final) ||
            PyList_Append(names, name) < 0) {
            PyMem_Free(fields);
            return NULL;
        }
        fields[i].type = &info->type;
        fields[i].is_final = is_final;
    }
    return fields;
}

/* `options` is NULL for a variant. */
static PyObject *compound_info(PyObject *args, PyObject *name, PyObject *declared,
                               const pk_record_options *options, int64_t max_align)
{
    const Info *base = options && options->base ? info_of(options->base) : NULL;
    int32_t inherited = base ? base->type.field_count : 0, culprit = 0;
    int32_t count = (int32_t)PyTuple_GET_SIZE(declared);
    PyObject *names = PyList_New(inherited), *result = NULL;
    for (int32_t i = 0; names != NULL && i < inherited; i++) {
        PyList_SET_ITEM(names, i, Py_NewRef(base->fields[i].name));
    }
    pk_field *fields = names ? parse_fields(declared, names) : NULL;
    Info *info = fields ? info_new(name, args) : NULL;
    if (info != NULL) {
        pk_status status = options ? pk_layout_record(&info->type, fields, count, options, &culprit)
                                   : pk_layout_variant(&info->type, fields, count, max_align);
        if (status != PK_OK && options && inherited + culprit < PyList_GET_SIZE(names)) {
            PyObject *label =
                PyUnicode_FromFormat("%U.%U", name, PyList_GET_ITEM(names, inherited + culprit));
            if (label != NULL) {
                Py_SETREF(info->name, label);
            }
        }
        result = info_finish(info, status, names);
    }
    PyMem_Free(fields);
    Py_XDECREF(names);
    return result;
}

static PyObject *variant_info(PyObject *module, PyObject *args)
{
    PyObject *name, *members;
    long long max_align;
    if (!PyArg_ParseTuple(args, "UO!L", &name, &PyTuple_Type, &members, &max_align)) {
        return NULL;
    }
    return compound_info(args, name, members, NULL, max_align);
}

static PyObject *make_record_info(PyObject *module, PyObject *args)
{
    PyObject *name, *base, *declared;
    long long max_align;
    int is_union, frozen, is_dense = true;
    if (!PyArg_ParseTuple(args, "UOO!Lpp|p", &name, &base, &PyTuple_Type, &declared, &max_align,
                          &is_union, &frozen, &is_dense)) {
        return NULL;
    }
    pk_record_options options = {Py_IS_TYPE(base, &InfoType) ? &((Info *)base)->type : NULL,
                                 max_align, is_union, frozen, is_dense};
    return compound_info(args, name, declared, &options, max_align);
}

/* The references that last until the block is freed. */
#define HELD_BY(info)                                                                              \
    {info->ordinary,      info->name,    info->children,      info->field_tuple,                   \
     info->logical,       info->classes, info->exact_classes, info->shortcut_argument,             \
     info->buffer_format, info->options, info->defaults,      info->factories,                     \
     info->view_class,    info->members, info->spell,         info->memo}

static int info_traverse(Info *info, visitproc visit, void *arg)
{
    for (int32_t i = 0; info->fields != NULL && i < info->type.field_count; i++) {
        Py_VISIT(info->fields[i].fallback);
        Py_VISIT(info->fields[i].factory);
    }
    Py_VISIT(info->cls);
    PyObject *held[] = HELD_BY(info);
    for (size_t i = 0; i < sizeof held / sizeof *held; i++) {
        Py_VISIT(held[i]);
    }
    return 0;
}

/* The layout itself stays: instances that die in the same collection still need it. */
static int info_clear(Info *info)
{
    for (int32_t i = 0; info->fields != NULL && i < info->type.field_count; i++) {
        Py_CLEAR(info->fields[i].fallback);
        Py_CLEAR(info->fields[i].factory);
    }
    Py_CLEAR(info->cls);
    return 0;
}

static void info_dealloc(Info *info)
{
    PyObject_GC_UnTrack(info);
    if (info->weak_references != NULL) {
        PyObject_ClearWeakRefs((PyObject *)info);
    }
    info_clear(info);
    for (int32_t i = 0; info->fields != NULL && i < info->type.field_count; i++) {
        Py_XDECREF(info->fields[i].name);
        Py_XDECREF(info->fields[i].label);
    }
    PyMem_Free(info->fields);
    PyMem_Free(info->by_name);
    pk_type_free(&info->type);
    PyObject *held[] = HELD_BY(info);
    for (size_t i = 0; i < sizeof held / sizeof *held; i++) {
        Py_XDECREF(held[i]);
    }
    Py_TYPE(info)->tp_free(info);
}

static PyObject *get_kind(Info *info, void *unused)
{
    return PyUnicode_InternFromString(pk_kinds[info->type.kind].name);
}

static PyObject *get_keys(Info *info, void *unused)
{
    static const char *const names[] = {
        [PK_KEYS_BY_BYTES] = "bytes", [PK_KEYS_BY_VALUE] = "value", [PK_KEYS_BY_HOST] = "host"};
    return Py_BuildValue("z", names[info->type.keys]);
}

static PyObject *get_holds(Info *info, void *flag)
{
    return PyBool_FromLong(info->type.holds & (uintptr_t)flag);
}

static PyObject *get_trait(Info *info, void *trait)
{
    return PyBool_FromLong(pk_is(&info->type, (unsigned)(uintptr_t)trait));
}

static PyObject *get_is_kind(Info *info, void *kind)
{
    return PyBool_FromLong(info->type.kind == (pk_kind)(uintptr_t)kind);
}

static PyObject *get_has_none_member(Info *info, void *unused)
{
    const pk_type *type = &info->type;
    return PyBool_FromLong(type->kind == PK_VARIANT && type->fields[0].type->kind == PK_NONE);
}

static PyObject *get_is_opaque(Info *info, void *unused)
{
    return PyBool_FromLong(info->type.kind == PK_BYTES || info->type.is_union);
}

static PyObject *get_has_views(Info *info, void *unused)
{
    return PyBool_FromLong(pk_has_views(&info->type));
}

static PyObject *used_bits(Info *info, PyObject *args)
{
    pk_field field = pk_bare_field(&info->type);
    if (!PyArg_ParseTuple(args, "|bb", &field.bit_offset, &field.bit_width)) {
        return NULL;
    }
    field.part.size =
        field.bit_width ? (field.bit_offset + field.bit_width + 7) / 8 : field.part.size;
    PyObject *mask = PyBytes_FromStringAndSize(NULL, field.part.size);
    if (mask != NULL) {
        memset(PyBytes_AS_STRING(mask), 0, (size_t)field.part.size);
        pk_mark_used_bits(&field, PyBytes_AS_STRING(mask));
    }
    return mask;
}

static PyObject *tag_for(Info *info, PyObject *cls)
{
    int tag = PyType_Check(cls) ? member_for(info, (PyTypeObject *)cls) : -1;
    return tag < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(tag);
}

static PyObject *get_columns(Info *info, void *unused)
{
    PyObject *columns = PyTuple_New(info->type.column_count);
    for (int32_t c = 0; columns != NULL && c < info->type.column_count; c++) {
        const pk_part *part = &info->type.columns[c];
        PyObject *column = Py_BuildValue("ii", part->offset, part->size);
        if (column == NULL) {
            Py_CLEAR(columns);
        } else {
            PyTuple_SET_ITEM(columns, c, column);
        }
    }
    return columns;
}

static PyObject *get_is_splittable(Info *info, void *unused)
{
    return PyBool_FromLong(pk_is_splittable(&info->type));
}

static PyObject *get_pad(Info *info, void *unused)
{
    return PyBytes_FromStringAndSize(&info->type.pad, 1);
}

static PyObject *get_address(Info *info, void *unused)
{
    return PyLong_FromVoidPtr(&info->type);
}

static PyObject *info_repr(Info *info)
{
    return PyUnicode_FromFormat("<TypeInfo %U>", info->name);
}

static PyGetSetDef info_getset[] = {
    {"kind", (getter)get_kind},
    {"keys", (getter)get_keys},
    {"holds_refs", (getter)get_holds, .closure = (void *)PK_HOLDS_REFS},
    {"holds_lists", (getter)get_holds, .closure = (void *)PK_HOLDS_LISTS},
    {"holds_blobs", (getter)get_holds, .closure = (void *)PK_HOLDS_BLOBS},
    {"holds_pointers", (getter)get_holds, .closure = (void *)PK_HOLDS_POINTERS},
    {"stores_number", (getter)get_trait, .closure = (void *)PK_NUMBER},
    {"stores_whole", (getter)get_trait, .closure = (void *)PK_WHOLE},
    {"stores_integer", (getter)get_trait, .closure = (void *)PK_INTEGER},
    {"has_fields", (getter)get_trait, .closure = (void *)PK_FIELDS},
    {"has_elements", (getter)get_trait, .closure = (void *)PK_ELEMENTS},
    {"has_parts", (getter)get_trait, .closure = (void *)(PK_FIELDS | PK_ELEMENTS)},
    {"stores_signed", (getter)get_trait, .closure = (void *)PK_SIGNED},
    {"is_record", (getter)get_is_kind, .closure = (void *)PK_RECORD},
    {"is_variant", (getter)get_is_kind, .closure = (void *)PK_VARIANT},
    {"is_reference", (getter)get_is_kind, .closure = (void *)PK_REF},
    {"is_lock", (getter)get_is_kind, .closure = (void *)PK_LOCK},
    {"is_none", (getter)get_is_kind, .closure = (void *)PK_NONE},
    {"is_list", (getter)get_is_kind, .closure = (void *)PK_LIST},
    {"is_fixed_array", (getter)get_is_kind, .closure = (void *)PK_ARRAY},
    {"stores_float", (getter)get_is_kind, .closure = (void *)PK_FLOAT},
    {"has_none_member", (getter)get_has_none_member},
    {"is_opaque", (getter)get_is_opaque},
    {"is_splittable", (getter)get_is_splittable},
    {"stores_string", (getter)get_trait, .closure = (void *)PK_STRING},
    {"is_value", (getter)get_trait, .closure = (void *)PK_VALUE},
    {"reads_as_view", (getter)get_trait, .closure = (void *)PK_IN_PLACE},
    {"has_views", (getter)get_has_views},
    {"holds_finals", (getter)get_holds, .closure = (void *)PK_HOLDS_FINALS},
    {"holds_locks", (getter)get_holds, .closure = (void *)PK_HOLDS_LOCKS},
    {"columns", (getter)get_columns},
    {"pad", (getter)get_pad},
    {"address", (getter)get_address},
    {NULL},
};

static PyMemberDef info_members[] = {
    {"name", T_OBJECT, offsetof(Info, name), READONLY},
    {"size", T_LONGLONG, offsetof(Info, type.size), READONLY},
    {"align", T_LONGLONG, offsetof(Info, type.align), READONLY},
    {"length", T_LONGLONG, offsetof(Info, type.length), READONLY},
    {"big_endian", T_BOOL, offsetof(Info, type.big_endian), READONLY},
    {"is_union", T_BOOL, offsetof(Info, type.is_union), READONLY},
    {"frozen", T_BOOL, offsetof(Info, type.is_frozen), READONLY},
    {"fields", T_OBJECT, offsetof(Info, field_tuple), READONLY},
    {"element", T_OBJECT, offsetof(Info, element), READONLY},
    {"cls", T_OBJECT, offsetof(Info, cls), READONLY},
    {"ordinary", T_OBJECT, offsetof(Info, ordinary), READONLY},
    {"logical", T_OBJECT, offsetof(Info, logical), READONLY},
    {"is_number", T_BOOL, offsetof(Info, is_number), READONLY},
    {"is_strict", T_BOOL, offsetof(Info, is_strict), READONLY},
    {"is_terminated", T_BOOL, offsetof(Info, type.is_terminated), READONLY},
    {"options", T_OBJECT, offsetof(Info, options)},
    {"members", T_OBJECT, offsetof(Info, members)},
    {"defaults", T_OBJECT, offsetof(Info, defaults)},
    {"factories", T_OBJECT, offsetof(Info, factories)},
    {"view_class", T_OBJECT, offsetof(Info, view_class)},
    {"spell", T_OBJECT, offsetof(Info, spell)},
    {"memo", T_OBJECT, offsetof(Info, memo), READONLY},
    {NULL},
};

PyTypeObject InfoType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "packed._core.TypeInfo",
    .tp_basicsize = sizeof(Info),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = (destructor)info_dealloc,
    .tp_traverse = (traverseproc)info_traverse,
    .tp_clear = (inquiry)info_clear,
    .tp_repr = (reprfunc)info_repr,
    .tp_weaklistoffset = offsetof(Info, weak_references),
    .tp_methods = (PyMethodDef[]){{"used_bits", AS_METHOD(used_bits), METH_VARARGS},
                                  {"tag_for", AS_METHOD(tag_for), METH_O},
                                  {NULL}},
    .tp_getset = info_getset,
    .tp_members = info_members,
};

static PyMethodDef functions[] = {
    {"leaf_info", leaf_info, METH_VARARGS},          {"sequence_info", sequence_info, METH_VARARGS},
    {"table_info", table_info, METH_VARARGS},        {"variant_info", variant_info, METH_VARARGS},
    {"record_info", make_record_info, METH_VARARGS}, {NULL},
};

int add_infos(PyObject *module)
{
    static PyStructSequence_Field names[] = {
        {"name"},      {"info"},  {"offset"}, {"size"},          {"bit_offset"},
        {"bit_width"}, {"final"}, {"column"}, {"column_offset"}, {NULL},
    };
    static PyStructSequence_Desc description = {"packed._core.Field", NULL, names, 9};
    FieldTupleType = PyStructSequence_NewType(&description);
    if (FieldTupleType == NULL || PyModule_AddType(module, FieldTupleType) < 0 ||
        PyModule_AddType(module, &InfoType) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
