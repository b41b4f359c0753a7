/* Tuples and dicts as the rows of a container. See rows.c. */
#ifndef PK_ROWS_H
#define PK_ROWS_H

#include "python/values.h"

/* Raises if a row, which is a tuple or else a dict, leaves out a field that it must give. */
int require_whole_row(const Info *info, PyObject *args, PyObject *keywords);
/* Stores the value that a row gives for a reference field of `record`. */
int encode_reference_cell(const Info *record, const Field *field, PyObject *value, char *at);

static inline int encode_field(const Info *record, const Field *field, PyObject *value, char *row,
                               Leniency leniency)
{
    char *at = row + field->at.part.offset;
    return leniency == AS_CELL && field->at.type->kind == PK_REF
               ? encode_reference_cell(record, field, value, at)
               : encode_value(field, value, at, leniency);
}

typedef int (*Encoder)(const Field *field, PyObject *value, char *at, Leniency leniency);

/* Calls `encode`, for AS_DATA or AS_CELL, unless the value is masked. A cell that it refuses is
 * converted and tried again. */
int encode_datum(const Field *field, PyObject *value, char *at, Leniency leniency, Encoder encode);

/* `items` or, if its records are of another definition of the class `element`, a converted copy. */
PyObject *redefined_rows(const Info *element, Container *items);

/* construct.c. Fills `row` from a tuple or else a dict. */
int construct_from_data(const Field *field, char *row, PyObject *args, PyObject *keywords);

#endif
