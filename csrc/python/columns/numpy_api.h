/* The little of NumPy 2's C API that columns use, so that building needs none of its headers.
 * NumPy keeps this layout, and these places in the table that its capsule holds, for ever. */
#ifndef PK_NUMPY_API_H
#define PK_NUMPY_API_H

#include "python/objects.h"

typedef struct {
    PyObject_HEAD
    char *data;
    int dimensions;
    Py_ssize_t *shape, *strides;
    PyObject *base, *dtype;
    int flags;
} NumpyArray;

#define WRITEABLE 0x400
#define BOOL_TYPE 0

enum {
    ARRAY_TYPE = 2,
    DESCR_FROM_TYPE = 45,
    NEW_FROM_DESCR = 94,
    SET_BASE_OBJECT = 282,
    STRING_LOAD = 313,
    STRING_PACK = 314,
    ACQUIRE_ALLOCATOR = 316,
    RELEASE_ALLOCATOR = 318,
};

typedef void (*Function)(void);
typedef PyObject *(*NewFromDescr)(PyTypeObject *cls, PyObject *dtype, int dimensions,
                                  const Py_ssize_t *shape, const Py_ssize_t *strides, void *data,
                                  int flags, PyObject *source);

/* Reads or writes the items of one array of StringDType, whose allocator it locks until it is
 * closed. */
typedef struct {
    const Function *api;
    void *allocator;
} StringPacker;

static inline StringPacker open_packer(const Function *api, PyObject *dtype)
{
    return (StringPacker){api, ((void *(*)(PyObject *))api[ACQUIRE_ALLOCATOR])(dtype)};
}

/* False, with no exception, if there is no memory. */
static inline bool pack_string(const StringPacker *packer, char *item, pk_string utf8)
{
    return ((int (*)(void *, void *, const char *, size_t))packer->api[STRING_PACK])(
               packer->allocator, item, utf8.data, (size_t)utf8.length) == 0;
}

/* False if the item is missing, or cannot be read. The bytes last until the packer is closed. */
static inline bool unpack_string(const StringPacker *packer, const char *item, pk_string *utf8)
{
    struct {
        size_t size;
        const char *data;
    } found = {0, NULL};
    int result = ((int (*)(void *, const void *, void *))packer->api[STRING_LOAD])(
        packer->allocator, item, &found);
    *utf8 = (pk_string){found.data ? found.data : "", (int64_t)found.size};
    return result == 0;
}

static inline void close_packer(const StringPacker *packer)
{
    ((void (*)(void *))packer->api[RELEASE_ALLOCATOR])(packer->allocator);
}

#endif
