/* Offsets follow the platform's C compilers; the tests hold them against gcc. */
#include "layout.h"

#include "bytes.h"
#include "core/table/table.h"

const pk_kind_traits pk_kinds[PK_KIND_COUNT] = {
    [PK_INT] = {"int", PK_VALUE | PK_NUMBER | PK_WHOLE | PK_INTEGER | PK_SIGNED},
    [PK_UINT] = {"uint", PK_VALUE | PK_NUMBER | PK_WHOLE | PK_INTEGER},
    [PK_FLOAT] = {"float", PK_VALUE | PK_NUMBER},
    [PK_BOOL] = {"bool", PK_VALUE | PK_NUMBER | PK_WHOLE},
    [PK_BYTES] = {"bytes", PK_VALUE | PK_STRING},
    [PK_TEXT] = {"text", PK_VALUE | PK_STRING},
    [PK_BLOB] = {"blob", PK_VALUE | PK_STRING, PK_HOLDS_BLOBS},
    [PK_LOCK] = {"lock", PK_IN_PLACE, PK_HOLDS_LOCKS},
    [PK_REF] = {"ref", PK_VALUE, PK_HOLDS_REFS},
    [PK_NONE] = {"none", PK_VALUE},
    [PK_RECORD] = {"record", PK_FIELDS | PK_IN_PLACE}, /* in place unless it is frozen */
    [PK_ARRAY] = {"array", PK_ELEMENTS | PK_IN_PLACE},
    [PK_LIST] = {"list", PK_ELEMENTS | PK_IN_PLACE, PK_HOLDS_LISTS},
    /* Which of its bytes are padding depends on the tag. */
    [PK_VARIANT] = {"variant", PK_FIELDS, PK_HOLDS_PADDING},
};

static void set_kind(pk_type *type, pk_kind kind)
{
    type->kind = kind;
    type->traits = pk_kinds[kind].traits;
    type->holds = pk_kinds[kind].holds;
}

bool pk_has_views(const pk_type *type)
{
    bool found = pk_is(type, PK_IN_PLACE);
    for (int32_t i = 0; type->kind == PK_VARIANT && i < type->field_count; i++) {
        found |= pk_has_views(type->fields[i].type);
    }
    return found;
}

static int64_t larger(int64_t first, int64_t second)
{
    return first > second ? first : second;
}

/* Pointers are always aligned: a type that holds them has no byte form to keep to. */
static int64_t member_align(const pk_type *type, int64_t max_align)
{
    bool capped = max_align > 0 && type->align > max_align && !(type->holds & PK_HOLDS_POINTERS);
    return capped ? max_align : type->align;
}

static void absorb(pk_type *type, const pk_type *child)
{
    type->holds |= child->holds;
    type->depth = (int)larger(type->depth, child->depth + 1);
}

static pk_status check_limits(const pk_type *type)
{
    if (type->size > PK_MAX_SIZE) {
        return PK_TOO_LARGE;
    }
    if (type->depth > PK_MAX_DEPTH) {
        return PK_TOO_DEEP;
    }
    return type->leaves > PK_MAX_LEAVES ? PK_TOO_MANY_FIELDS : PK_OK;
}

/* Checks the limits, and only then allocates the tables. */
static pk_status open_tables(pk_type *type, int64_t columns, int64_t spots)
{
    pk_status status = check_limits(type);
    if (status != PK_OK) {
        return status;
    }
    type->whole = (pk_part){0, (int32_t)type->size, 0, 0};
    type->columns = pk_allocate(columns, sizeof(pk_part), false);
    type->spots = pk_allocate(spots, sizeof(pk_spot), false);
    return type->columns && type->spots ? PK_OK : PK_NO_MEMORY;
}

static pk_status open_one_column(pk_type *type, int64_t spots)
{
    pk_status status = open_tables(type, 1, spots);
    if (status == PK_OK) {
        type->columns[type->column_count++] = type->whole;
    }
    return status;
}

static void add_spot(pk_type *type, int64_t offset, int64_t size, const pk_type *what, uint8_t used)
{
    pk_spot *spot = &type->spots[type->spot_count++];
    *spot = (pk_spot){{(int32_t)offset, (int32_t)size, 0, 0}, what, used};
    if (!pk_part_at(type, offset, size, &spot->part)) {
        spot->part.column = -1; /* padding between columns */
    }
    type->holds |= what ? 0 : PK_HOLDS_PADDING;
}

static void add_spots_of(pk_type *type, const pk_type *child, int64_t offset)
{
    for (int32_t i = 0; i < child->spot_count; i++) {
        const pk_spot *spot = &child->spots[i];
        add_spot(type, offset + spot->part.offset, spot->part.size, spot->type, spot->used_bits);
    }
}

pk_status pk_layout_leaf(pk_type *type, pk_kind kind, int64_t size, bool big_endian)
{
    set_kind(type, kind);
    if (kind == PK_BLOB) {
        type->length = larger(size, PK_LEAST_BLOB - 1);
        size = type->length + (type->length < PK_LARGEST_SMALL_BLOB ? 1 : 4);
    }
    type->size = size;
    type->align = pk_is(type, PK_STRING) || size == 0 ? 1 : size == 8 ? PK_WIDEST_ALIGN : size;
    type->big_endian = big_endian;
    type->leaves = 1;
    pk_status status = open_one_column(type, 1);
    if (status == PK_OK && type->holds) {
        add_spot(type, 0, size, type, 0);
    }
    return status;
}

static pk_status start_sequence(pk_type *type, pk_kind kind, const pk_type *element, int64_t length)
{
    set_kind(type, kind);
    type->element = element;
    type->length = length;
    absorb(type, element);
    if (length > PK_MAX_SIZE) {
        return PK_TOO_LARGE;
    }
    type->size = length * element->size;
    return PK_OK;
}

pk_status pk_layout_array(pk_type *type, const pk_type *element, int64_t length)
{
    pk_status status = start_sequence(type, PK_ARRAY, element, length);
    if (status != PK_OK) {
        return status;
    }
    const pk_type *innermost = element;
    while (innermost->kind == PK_ARRAY) {
        innermost = innermost->element;
    }
    type->align = element->align;
    bool is_flat = pk_is(innermost, PK_NUMBER | PK_STRING) && innermost->holds == 0;
    type->leaves = is_flat ? 1 : length * larger(element->leaves, 1);
    status = open_one_column(type, length * element->spot_count);
    for (int64_t i = 0; status == PK_OK && element->spot_count > 0 && i < length; i++) {
        add_spots_of(type, element, i * element->size);
    }
    return status;
}

pk_status pk_layout_list(pk_type *type, const pk_type *element, int64_t inline_length)
{
    pk_status status = start_sequence(type, PK_LIST, element, inline_length);
    if (status != PK_OK) {
        return status;
    }
    int64_t header = (int64_t)(type->keys ? sizeof(pk_table) : sizeof(pk_list));
    type->align = _Alignof(pk_list);
    type->size = pk_round_up(header + type->size, type->align);
    type->leaves = 1;
    status = open_one_column(type, 1);
    if (status == PK_OK) {
        add_spot(type, 0, type->size, type, 0);
    }
    return status;
}

pk_status pk_layout_table(pk_type *type, const pk_type *entry, pk_keys keys)
{
    type->keys = keys;
    return pk_layout_list(type, entry, 0);
}

pk_status pk_layout_variant(pk_type *type, const pk_field *members, int32_t count,
                            int64_t max_align)
{
    set_kind(type, PK_VARIANT);
    type->align = 1;
    type->fields = pk_allocate(count, sizeof(pk_field), true);
    if (type->fields == NULL) {
        return PK_NO_MEMORY;
    }
    int64_t payload = 0;
    for (int32_t i = 0; i < count; i++) {
        const pk_type *member = members[i].type;
        absorb(type, member);
        type->align = larger(type->align, member_align(member, max_align));
        type->leaves = larger(type->leaves, member->leaves);
        payload = larger(payload, member->size);
    }
    type->payload_offset = type->align;
    type->size = pk_round_up(type->payload_offset + payload, type->align);
    for (int32_t i = 0; i < count; i++) {
        int32_t offset = (int32_t)type->payload_offset;
        type->fields[i].type = members[i].type;
        type->fields[i].part = (pk_part){offset, (int32_t)members[i].type->size, 0, offset};
    }
    type->field_count = count;
    /* An optional that holds pointers is all zero when empty, so it has the spots of its member. */
    const pk_type *owner = type->holds & PK_HOLDS_POINTERS ? members[1].type : NULL;
    pk_status status = open_one_column(type, owner ? owner->spot_count : 1);
    if (status == PK_OK && owner != NULL) {
        add_spots_of(type, owner, type->payload_offset);
    } else if (status == PK_OK) {
        add_spot(type, 0, type->size, type, 0);
    }
    return status;
}

static int64_t first_bit(const pk_field *field)
{
    return (int64_t)field->part.offset * 8 + field->bit_offset;
}

static int64_t end_bit(const pk_field *field)
{
    return first_bit(field) + (field->bit_width ? field->bit_width : field->type->size * 8);
}

/* Microsoft's rule: a bitfield takes a whole integer of its type, and only those that follow it,
 * have a type of that size and fit may share it. `unit_end` is where the latest one ends. */
static int64_t microsoft_start(const pk_field *field, const pk_field *previous, int64_t align,
                               int64_t *unit_end)
{
    if (previous && previous->bit_width && field->bit_width &&
        previous->type->size == field->type->size &&
        end_bit(previous) + field->bit_width <= *unit_end) {
        return end_bit(previous);
    }
    int64_t start = pk_round_up(*unit_end, align * 8);
    *unit_end = start + field->type->size * 8;
    return start;
}

/* The first bit from `bit` on that the field may have, by the System V rules. */
static int64_t system_v_start(const pk_field *field, int64_t bit, int64_t max_align)
{
    int64_t unit = member_align(field->type, max_align) * 8;
    /* Any packing lets bitfields straddle their unit. */
    bool fits = max_align > 0 || bit % unit + field->bit_width <= field->type->size * 8;
    return field->bit_width && fits ? bit : pk_round_up(bit, unit);
}

static pk_status place_field(pk_field *field, int64_t bit)
{
    int64_t width = field->bit_width ? field->bit_width : field->type->size * 8;
    if (bit + width > PK_MAX_SIZE * 8) {
        return PK_TOO_LARGE;
    }
    field->bit_offset = (uint8_t)(bit % 8);
    field->part = (pk_part){(int32_t)(bit / 8), (int32_t)((bit % 8 + width + 7) / 8), 0, 0};
    return PK_OK;
}

static void add_column(pk_type *type, int32_t offset, int32_t size)
{
    type->columns[type->column_count] = (pk_part){offset, size, type->column_count, 0};
    type->column_count++;
}

static void cut_columns(pk_type *type)
{
    for (int32_t i = 0; i < type->field_count; i++) {
        pk_field *field = &type->fields[i];
        pk_part *part = &field->part;
        part->column = type->column_count;
        if (field->bit_offset > 0) {
            pk_part *shared = &type->columns[--part->column];
            part->column_offset = part->offset - shared->offset;
            shared->size = part->column_offset + part->size;
        } else if (field->bit_width > 0) {
            add_column(type, part->offset, part->size);
        } else {
            for (int32_t c = 0; c < field->type->column_count; c++) {
                const pk_part *column = &field->type->columns[c];
                add_column(type, part->offset + column->offset, column->size);
            }
        }
    }
}

/* The unused bits from the end of `last` up to byte `end`. */
static void add_padding(pk_type *type, const pk_field *last, int64_t end)
{
    int64_t bit = last ? end_bit(last) : 0;
    if (bit % 8 != 0 && bit < end * 8 && !type->is_union) {
        int used = (int)(bit % 8);
        add_spot(type, bit / 8, 1, NULL,
                 (uint8_t)(last->type->big_endian ? 0xff00 >> used : (1 << used) - 1));
    }
    int64_t start = (bit + 7) / 8;
    if (start < end) {
        add_spot(type, start, end - start, NULL, 0);
    }
}

static pk_status fill_record_tables(pk_type *type)
{
    int64_t columns = 1, spots = 2;
    for (int32_t i = 0; i < type->field_count; i++) {
        columns += type->fields[i].type->column_count;
        spots += type->fields[i].type->spot_count + 2;
    }
    pk_status status =
        type->is_union ? open_one_column(type, 2) : open_tables(type, columns, spots);
    if (status != PK_OK) {
        return status;
    }
    if (!type->is_union) {
        cut_columns(type);
    }
    const pk_field *last = NULL;
    for (int32_t i = 0; i < type->field_count; i++) {
        const pk_field *field = &type->fields[i];
        if (!type->is_union) {
            add_padding(type, last, field->part.offset);
            add_spots_of(type, field->type, field->part.offset);
        }
        last = last && end_bit(last) > end_bit(field) ? last : field;
    }
    add_padding(type, last, type->size);
    return PK_OK;
}

pk_status pk_layout_record(pk_type *type, const pk_field *fields, int32_t count,
                           const pk_record_options *options, int32_t *culprit)
{
    const pk_type *base = options->base;
    set_kind(type, PK_RECORD);
    type->traits &= options->is_frozen ? ~(unsigned)PK_IN_PLACE : ~0u;
    type->is_union = options->is_union;
    type->is_frozen = options->is_frozen;
    type->align = 1;
    type->depth = 1;
    type->fields =
        pk_allocate((int64_t)count + (base ? base->field_count : 0), sizeof(pk_field), 0);
    if (type->fields == NULL) {
        return PK_NO_MEMORY;
    }
    int64_t bit = 0;
    if (base != NULL) {
        for (int32_t i = 0; i < base->field_count; i++) {
            type->fields[type->field_count++] = base->fields[i];
        }
        type->holds = base->holds;
        type->depth = base->depth;
        type->leaves = base->leaves;
        type->align = member_align(base, options->max_align);
        bit = base->size * 8;
    }
    for (int32_t i = 0; i < count; i++) {
        pk_field *field = &type->fields[type->field_count++];
        *field = fields[i];
        *culprit = i;
        absorb(type, field->type);
        type->holds |= field->is_final ? PK_HOLDS_FINALS : 0;
        type->leaves += larger(field->type->leaves, 1); /* or empty records could double for ever */
        int64_t align = member_align(field->type, options->max_align);
        int64_t end = type->is_union ? 0 : bit, start;
        /* In a union, mingw keeps to System V. MSVC gives a bitfield its whole integer there too,
         * but takes no alignment from it. */
        if (PK_MICROSOFT_BITFIELDS && !options->is_dense && (PK_IS_MSVC || !type->is_union)) {
            start =
                microsoft_start(field, i > 0 && !type->is_union ? field - 1 : NULL, align, &end);
            align = type->is_union && field->bit_width ? 1 : align;
        } else {
            start = system_v_start(field, end, options->max_align);
        }
        type->align = larger(type->align, align);
        pk_status status = place_field(field, start);
        if (status != PK_OK || (status = check_limits(type)) != PK_OK) {
            return status;
        }
        if (field->bit_offset > 0 && field->type->big_endian != field[-1].type->big_endian) {
            return PK_MIXED_BIT_ORDER;
        }
        bit = larger(bit, larger(end, end_bit(field)));
    }
    type->size = pk_round_up((bit + 7) / 8, type->align);
    for (int32_t i = 0; i < type->field_count; i++) {
        const pk_field *field = &type->fields[i];
        if ((field->type->holds & PK_HOLDS_LOCKS) && (field->part.offset | type->size) % 4 != 0) {
            *culprit = i - (type->field_count - count);
            return PK_MISALIGNED_LOCK;
        }
    }
    return fill_record_tables(type);
}

void pk_type_free(pk_type *type)
{
    pk_host.free(type->columns);
    pk_host.free(type->spots);
    pk_host.free(type->fields);
}

bool pk_part_at(const pk_type *type, int64_t offset, int64_t size, pk_part *part)
{
    int32_t low = 0, high = type->column_count; /* finds the last column that starts by `offset` */
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (type->columns[middle].offset <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    if (low == 0 || size < 0) {
        return false;
    }
    const pk_part *column = &type->columns[low - 1];
    if (size > column->size - (offset - column->offset)) {
        return false;
    }
    *part = (pk_part){(int32_t)offset, (int32_t)size, low - 1, (int32_t)(offset - column->offset)};
    return true;
}
