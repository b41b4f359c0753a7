/* The attributes of ordinary instances, reached as CPython's own instructions reach them.
 *
 * An instance that has no dict object keeps its values in an array, in the order of the keys that
 * its class shares. Those keys are only ever added to. No public call reads that array as quickly,
 * so this file includes CPython's internal headers. Nothing here runs Python code, and all of it
 * needs a GIL. */
#define Py_BUILD_CORE_MODULE
#include "builtins.h"

/* What a look-up asks for. */
enum {
    ANY_DATA = -1, /* the instance's, or else its class's */
    OWN_DATA = -2, /* the instance's, which a store would simply replace */
    UNHIDDEN = -3, /* whatever the class has, if the instance has nothing */
};

#if KNOWS_INTERNALS
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>

/* NULL unless the attributes are in such an array, of which no dict knows. */
static inline PyDictValues *values_of(PyObject *instance)
{
    if (!HAS_GIL || !(Py_TYPE(instance)->tp_flags & Py_TPFLAGS_MANAGED_DICT)) {
        return NULL;
    }
#if PY_MINOR_VERSION == 11
    return *_PyObject_ValuesPointer(instance);
#elif PY_MINOR_VERSION == 12
    PyDictOrValues either = *_PyObject_DictOrValuesPointer(instance);
    return _PyDictOrValues_IsValues(either) ? _PyDictOrValues_GetValues(either) : NULL;
#else
    bool is_inline = Py_TYPE(instance)->tp_flags & Py_TPFLAGS_INLINE_VALUES;
    PyDictValues *values = is_inline ? _PyObject_InlineValues(instance) : NULL;
    return values && values->valid && !_PyObject_GetManagedDict(instance) ? values : NULL;
#endif
}

static inline void forget_order(PyDictValues *values)
{
#if PY_MINOR_VERSION <= 12
    ((uint8_t *)values)[-2] = 0;
#else
    values->size = 0;
#endif
}

/* NULL if the class shares none. */
static inline PyDictKeysObject *keys_of(PyTypeObject *cls)
{
    return cls->tp_flags & Py_TPFLAGS_HEAPTYPE ? ((PyHeapTypeObject *)cls)->ht_cached_keys : NULL;
}

bool has_only_str_keys(PyObject *dict)
{
    return DK_IS_UNICODE(((PyDictObject *)dict)->ma_keys);
}

/* What one version of a class does with a name. */
typedef struct {
    uint64_t version;
    PyObject *name;      /* owned */
    PyObject *inherited; /* what the class has, which lives as long as the version does */
    int32_t offset;      /* of its slot, if that is an ordinary one, or 0 */
    int8_t index;        /* among the shared keys, or -1 if it is not among the first `key_count` */
    int8_t key_count;
    bool reads_plainly;
} Attribute;

/* Whether `object.__setattr__` consults no code. The version does not cover this, since the class
 * of what is inherited may gain a `__set__`. */
static inline bool can_write(const Attribute *attribute)
{
    PyObject *inherited = attribute->inherited;
    return attribute->offset || !inherited || !Py_TYPE(inherited)->tp_descr_set;
}

/* Whether reading consults none, except that of a descriptor that can be hidden. */
static inline bool can_read(const Attribute *attribute)
{
    return attribute->reads_plainly && can_write(attribute);
}

/* An entry that is displaced goes next door, so that two busy ones cannot keep evicting each other.
 */
enum { ENTRY_BITS = 11 };
static Attribute attributes[1 << ENTRY_BITS];

static void find_key(Attribute *attribute, PyDictKeysObject *keys)
{
    attribute->index = -1;
    attribute->key_count = keys ? (int8_t)keys->dk_nentries : 0;
    for (int8_t i = 0; attribute->index < 0 && i < attribute->key_count; i++) {
        PyObject *key = DK_UNICODE_ENTRIES(keys)[i].me_key;
        if (key == attribute->name ||
            (!PyUnicode_CHECK_INTERNED(key) && PyUnicode_Compare(key, attribute->name) == 0)) {
            attribute->index = i;
        }
    }
}

static void describe(Attribute *attribute, PyTypeObject *cls, PyObject *name)
{
    PyObject *found = find_in_class(cls, name);
    unsigned int version = assign_class_version(cls, name);
    *attribute = (Attribute){version ? version : UINT64_MAX, Py_NewRef(name), found};
    if (found && Py_IS_TYPE(found, &PyMemberDescr_Type) &&
        PyType_IsSubtype(cls, PyDescr_TYPE(found))) {
        const PyMemberDef *slot = ((PyMemberDescrObject *)found)->d_member;
        attribute->offset = slot->type == T_OBJECT_EX && !slot->flags ? (int32_t)slot->offset : 0;
    }
    attribute->reads_plainly = cls->tp_getattro == PyObject_GenericGetAttr;
    find_key(attribute, attribute->offset ? NULL : keys_of(cls));
}

/* The entry that would be for this class and this interned name. */
static inline Attribute *entry_for(PyTypeObject *cls, PyObject *name)
{
    uint32_t mixed = (uint32_t)((uintptr_t)cls + (uintptr_t)name) * 0x9E3779B1u;
    return &attributes[mixed >> (32 - ENTRY_BITS)];
}

static inline bool is_for(const Attribute *attribute, PyTypeObject *cls, PyObject *name)
{
    return attribute->version == cls->tp_version_tag && attribute->name == name;
}

static inline bool knows_all_keys(const Attribute *attribute, PyTypeObject *cls)
{
    return attribute->key_count == keys_of(cls)->dk_nentries;
}

/* Where the instance keeps the attribute, unless that is in a dict or nowhere. */
static inline PyObject **place_of(PyObject *instance, const Attribute *attribute)
{
    if (attribute->offset != 0) {
        return (PyObject **)((char *)instance + attribute->offset);
    }
    PyDictValues *values = attribute->index >= 0 ? values_of(instance) : NULL;
    return values ? &values->values[attribute->index] : NULL;
}

static const Attribute *attribute_of(PyObject *instance, PyObject *name)
{
    PyTypeObject *cls = Py_TYPE(instance);
    Attribute *first = entry_for(cls, name), *second = &attributes[(first - attributes) ^ 1];
    Attribute *attribute = is_for(second, cls, name) ? second : first;
    if (!is_for(attribute, cls, name)) {
        Py_XDECREF(second->name);
        *second = *first;
        describe(first, cls, name);
    } else if (attribute->index < 0 && !attribute->offset && values_of(instance) &&
               !knows_all_keys(attribute, cls)) {
        find_key(attribute, keys_of(cls));
    }
    return attribute;
}

/* Borrows what the instance itself has. False if looking might call a key's `__eq__`. */
static bool find_own(PyObject *instance, const Attribute *attribute, PyObject **own)
{
    PyObject **place = place_of(instance, attribute);
    if (place != NULL || values_of(instance)) {
        *own = place ? *place : NULL;
        return true;
    }
    PyObject **dict = _PyObject_GetDictPtr(instance);
    if (dict && *dict && !has_only_str_keys(*dict)) {
        return false;
    }
    *own = dict && *dict ? PyDict_GetItem(*dict, attribute->name) : NULL;
    return true;
}

static inline bool stores_plainly(PyObject *instance)
{
    return Py_TYPE(instance)->tp_setattro == PyObject_GenericSetAttr;
}

static Py_NO_INLINE PyObject *look_up_slowly(PyObject *instance, PyObject *name, int64_t wanted)
{
    const Attribute *attribute = attribute_of(instance, name);
    PyObject *inherited = attribute->inherited, *own;
    if (!can_read(attribute) || !find_own(instance, attribute, &own)) {
        return NULL;
    }
    if (wanted == ANY_DATA) {
        return own || !inherited || Py_TYPE(inherited)->tp_descr_get ? own : inherited;
    }
    return wanted == OWN_DATA ? (stores_plainly(instance) ? own : NULL) : own ? NULL : inherited;
}

/* It borrows, and gives NULL if there is no such thing or only CPython can tell. */
static PyObject *look_up_attribute(PyObject *instance, PyObject *name, int64_t wanted)
{
    if (instance == NULL) {
        return NULL;
    }
    PyTypeObject *cls = Py_TYPE(instance);
    const Attribute *attribute = entry_for(cls, name);
    if (LIKELY(is_for(attribute, cls, name) && can_read(attribute))) {
        if (wanted != UNHIDDEN) {
            PyObject **place = place_of(instance, attribute);
            if (LIKELY(place && *place && (wanted == ANY_DATA || stores_plainly(instance)))) {
                return *place;
            }
        } else if (attribute->index < 0 && values_of(instance) && knows_all_keys(attribute, cls)) {
            return attribute->offset ? NULL : attribute->inherited;
        }
    }
    return look_up_slowly(instance, name, wanted);
}

PyObject *inherited_by(PyObject *instance, PyObject *name)
{
    return look_up_attribute(instance, name, UNHIDDEN);
}

static inline PyObject *swap_at(PyObject *instance, const Attribute *attribute, PyObject **place,
                                PyObject *value)
{
    PyObject *old = *place;
    *place = Py_NewRef(value);
    if (old == NULL && attribute->offset == 0) {
        _PyDictValues_AddToInsertionOrder(values_of(instance), attribute->index);
    }
    return old ? old : Py_NewRef(Py_None);
}

static Py_NO_INLINE PyObject *swap_slowly(PyObject *instance, PyObject *name, PyObject *value)
{
    const Attribute *attribute = attribute_of(instance, name);
    PyObject *old;
    if (!can_write(attribute) || !find_own(instance, attribute, &old)) {
        return NULL;
    }
    PyObject **place = place_of(instance, attribute);
    if (place != NULL) {
        return swap_at(instance, attribute, place, value);
    }
    old = Py_NewRef(old ? old : Py_None); /* so that the store frees nothing */
    int was_on = pause_collector();
    if (PyObject_GenericSetAttr(instance, name, value) < 0) {
        PyErr_Clear();
        Py_CLEAR(old);
    }
    resume_collector(was_on);
    return old;
}

/* `setattr`, or else `object.__setattr__`. It gives what was replaced, or None. If only CPython can
 * make the store or word its error, it does nothing and gives NULL. */
static PyObject *swap_attribute(PyObject *instance, PyObject *name, PyObject *value,
                                int64_t is_setattr)
{
    if (is_setattr && !stores_plainly(instance)) {
        return NULL;
    }
    const Attribute *attribute = entry_for(Py_TYPE(instance), name);
    bool is_known = is_for(attribute, Py_TYPE(instance), name) && can_write(attribute);
    PyObject **place = is_known ? place_of(instance, attribute) : NULL;
    return LIKELY(place) ? swap_at(instance, attribute, place, value)
                         : swap_slowly(instance, name, value);
}

bool is_written_in_python(PyTypeObject *cls)
{
    while (cls->tp_flags & Py_TPFLAGS_HEAPTYPE && ((PyHeapTypeObject *)cls)->_ht_tpname == NULL) {
        cls = cls->tp_base;
    }
    return cls == &PyBaseObject_Type;
}

bool is_plain_instance(PyObject *instance)
{
    PyTypeObject *cls = Py_TYPE(instance);
    Py_ssize_t weak = cls->tp_weaklistoffset;
    return cls->tp_finalize == NULL && (!weak || !*(PyObject **)((char *)instance + weak)) &&
           (cls->tp_dictoffset == 0 || values_of(instance));
}

PyObject **forget_values(PyObject *instance, Py_ssize_t *count)
{
    PyDictValues *values = values_of(instance);
    *count = values ? keys_of(Py_TYPE(instance))->dk_nentries : 0;
    if (values == NULL) {
        return NULL;
    }
    forget_order(values);
    return values->values;
}

void mark_finalized(PyObject *instance)
{
    _PyGC_SET_FINALIZED(instance);
}

/* A copy of an instance's `__dict__`. Asking for that would make every later use of it slower. */
static PyObject *copy_attributes(PyObject *self, PyObject *instance)
{
    /* First, since a collection may move the values. Adding a str to a dict starts none. */
    PyObject *dict = PyDict_New();
    PyDictValues *values = values_of(instance);
    if (dict != NULL && values == NULL) {
        Py_SETREF(dict, PyObject_GenericGetDict(instance, NULL));
        if (dict != NULL) {
            Py_SETREF(dict, PyDict_Copy(dict));
        }
    }
    PyDictKeysObject *keys = keys_of(Py_TYPE(instance));
    for (Py_ssize_t i = 0; dict != NULL && values != NULL && i < keys->dk_nentries; i++) {
        PyObject *value = values->values[i];
        if (value != NULL && PyDict_SetItem(dict, DK_UNICODE_ENTRIES(keys)[i].me_key, value) < 0) {
            Py_CLEAR(dict);
        }
    }
    return dict;
}

static int export_accessors(PyObject *runtime)
{
    static PyMethodDef copy = {"copy_attributes", copy_attributes, METH_O, NULL};
    const Export table[] = {
        ROUTINE(look_up_attribute, "ref ref i64 -> ptr", READS),
        ROUTINE(swap_attribute, "ref ref ref i64 -> ref", LOOKS | WRITES),
        {NULL},
    };
    return export_table(runtime, table) < 0
               ? -1
               : export_object(runtime, copy.ml_name, PyCFunction_New(&copy, NULL));
}

#else /* Only compiled code would reach the first five. */

bool has_only_str_keys(PyObject *dict)
{
    return false;
}

PyObject *inherited_by(PyObject *instance, PyObject *name)
{
    return NULL;
}

bool is_written_in_python(PyTypeObject *cls)
{
    return false;
}

bool is_plain_instance(PyObject *instance)
{
    return false;
}

PyObject **forget_values(PyObject *instance, Py_ssize_t *count)
{
    *count = 0;
    return NULL;
}

void mark_finalized(PyObject *instance)
{
}

static int export_accessors(PyObject *runtime)
{
    return 0;
}

#endif

int export_instances(PyObject *runtime)
{
    const Export table[] = {
        NUMBER("KNOWS_INTERNALS", KNOWS_INTERNALS),
        NUMBER("ANY_DATA", ANY_DATA),
        NUMBER("OWN_DATA", OWN_DATA),
        NUMBER("UNHIDDEN", UNHIDDEN),
        {NULL},
    };
    return export_table(runtime, table) < 0 ? -1 : export_accessors(runtime);
}
