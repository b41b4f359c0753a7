/* Reading and assigning references, bools, optionals and `int | float` without staging.
 * Nothing here runs Python code, and whatever is unusual is left to the general path. */
#ifndef PK_QUICK_H
#define PK_QUICK_H

#include "python/values.h"

/* Whether a view is one of the common ones, and nothing is wrong with it. */
static inline bool is_plainly_valid(const Position *at, uint64_t barred)
{
    if (at->in_variant || at->anchor != IN_STORE) {
        return !at->in_variant && at->anchor == IN_RECORD;
    }
    const pk_store *store = ((Container *)at->owner)->store;
    return !(store->guard.state & barred) && (at->epoch == store->epoch || at->is_cursor) &&
           at->index < store->length;
}

static inline bool is_quick_other(Quick quick)
{
    return quick >= QUICK_BOOL && quick <= QUICK_VARIANT;
}

/* Gives false to decline. */
static inline bool quick_read(const Field *field, const char *at, PyObject **value)
{
    if (field->quick == QUICK_VARIANT) {
        if ((uint8_t)*at >= field->at.type->field_count) {
            return false;
        }
        field = &field->info->fields[(uint8_t)*at];
        at += field->at.part.offset;
    }
    if (field->quick == QUICK_REFERENCE) {
        *value = Py_NewRef(*(PyObject *const *)at ? *(PyObject *const *)at : Py_None);
    } else if (is_quick_number(field->quick)) {
        *value = quick_load(field->quick, at);
    } else if (field->quick == QUICK_BOOL) {
        *value = Py_NewRef(*at ? Py_True : Py_False);
    } else if (field->at.type->kind == PK_NONE) {
        *value = Py_NewRef(Py_None);
    } else {
        return false;
    }
    return true;
}

/* The member that a plain value goes to, as `member_for` ranks them; NULL if that is in doubt. */
static inline const Field *quick_member(const Info *variant, PyObject *value)
{
    pk_kind wanted = PyFloat_CheckExact(value) ? PK_FLOAT : PyBool_Check(value) ? PK_BOOL : PK_INT;
    const Field *found = NULL, *real = NULL;
    if (value == Py_None) {
        return variant->fields[0].at.type->kind == PK_NONE ? &variant->fields[0] : NULL;
    }
    for (int32_t i = 0; i < variant->type.field_count; i++) {
        const Field *member = &variant->fields[i];
        pk_kind kind = member->at.type->kind == PK_UINT ? PK_INT : member->at.type->kind;
        if (!is_quick_number(member->quick) && member->quick != QUICK_BOOL && kind != PK_NONE) {
            return NULL;
        }
        found = kind == wanted ? member : found;
        real = kind == PK_FLOAT ? member : real;
    }
    return found ? found : real;
}

/* Gives false to decline. The caller releases `*old`, once it holds no address. */
static inline bool quick_write(const Field *field, char *at, PyObject *value, PyObject **old)
{
    if (field->quick == QUICK_REFERENCE) {
        *old = *(PyObject **)at;
        *(PyObject **)at = value == Py_None ? NULL : Py_NewRef(value);
        return true;
    }
    if (field->quick == QUICK_BOOL) {
        *at = PyBool_Check(value) ? value == Py_True : *at;
        return PyBool_Check(value);
    }
    char row[LARGEST_QUICK_VARIANT] = {0};
    const Field *member = quick_member(field->info, value);
    if (member == NULL) {
        return false;
    }
    char *payload = row + member->at.part.offset;
    if (member->quick == QUICK_BOOL) {
        *payload = value == Py_True;
    } else if (value != Py_None && !quick_store(member->quick, payload, value)) {
        return false;
    }
    row[0] = (char)(member - field->info->fields);
    memcpy(at, row, (size_t)field->at.part.size);
    return true;
}

#endif
