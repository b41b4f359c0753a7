/* What the changes that compiled code leaves to C have in common.
 *
 * The collector and other threads may look at references at any time, so wherever a root holds
 * some, an edit takes the GIL. Released values can run Python code, and so go last. */
#ifndef PK_EDITS_H
#define PK_EDITS_H

#include "bridge.h"

typedef struct {
    bool took_gil;
    PyGILState_STATE state;
    pk_span spare; /* values that the edit owns, and releases as it ends */
    _Alignas(16) char small[256];
} Edit;

void edit_begin(Edit *edit, const Pin *pin, const Pin *source);
int edit_end(Edit *edit, int status);
/* Gives `spare` room for so many values, which the caller must fill. */
pk_status edit_reserve(Edit *edit, const pk_type *type, int64_t length);
/* Claims the root if the change is allowed. */
int edit_permit(const Pin *pin, const pk_vector *vector, pk_change change, bool changes_length);

/* Whether copying values of this type out of `source` needs its root locked. */
static inline bool needs_lock(const Pin *source, const pk_type *type)
{
    return (type->holds & PK_HOLDS_REFS) && source != NULL && source->root != NULL;
}

#define AS_VECTOR (&(pk_vector){store, list, list_info ? &list_info->type : NULL})
#define AS_SPAN(type, name) (&(pk_span){type, name##_rows, name##_columns, name##_row, 1, 1})

#endif
