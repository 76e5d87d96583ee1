#include "producer/record/reader.h"

#include "producer/base/bytes.h"

/* Moves from an object to one of its virtual bases. */
static bool base_find(const struct reader *reader, int32_t vtable_offset, uint64_t *address)
{
    uint64_t vtable, distance;
    if (!copier_copy(&reader->copier, &vtable, *address, sizeof vtable) ||
        !copier_copy(&reader->copier, &distance, vtable + (uint64_t)(int64_t)vtable_offset,
                     sizeof distance))
        return false;
    *address += distance;
    return true;
}

/* Follows all of a path's pointers. A null one leads nowhere, whatever the offset. */
static bool path_resolve(const struct capture_path *path, const struct reader *reader,
                         uint64_t *address)
{
    bytes_copy(address, (const uint8_t *)reader->registers + path->offsets[0], sizeof *address);
    for (uint32_t i = 1; i < path->count; i++) {
        if (path->offsets[i] == CAPTURE_STEP_VIRTUAL_BASE && i + 2 < path->count) {
            if (!base_find(reader, path->offsets[i + 1], address))
                return false;
            i += 2;
        } else if ((i > 1 && !copier_copy(&reader->copier, address, *address, sizeof *address)) ||
                   *address == 0) {
            return false;
        }
        *address += (uint64_t)(int64_t)path->offsets[i];
    }
    return true;
}

static bool path_read(const struct capture_path *path, const struct reader *reader, void *to,
                      size_t size)
{
    uint64_t address;
    if (path->count > 1)
        return path_resolve(path, reader, &address) &&
               copier_copy(&reader->copier, to, address, size);
    bytes_copy(to, (const uint8_t *)reader->registers + path->offsets[0], size);
    return true;
}

static bool bits_read(const struct capture_plan *plan, const struct capture_path *path,
                      const struct reader *reader, uint64_t *bits)
{
    uint64_t word = 0;
    unsigned end = plan->bit_offset + plan->bit_count;
    bool is_read = path_read(path, reader, &word, (end + 7) / 8);
    *bits = word << (64 - end) >> (64 - plan->bit_count);
    return is_read;
}

/* These put the value's bytes at `out`, set `*size`, and return its type. */
static enum captured_type integer_read(const struct capture_plan *plan, const struct reader *reader,
                                       uint8_t *out, size_t *size)
{
    uint64_t bits;
    if (!bits_read(plan, &plan->value, reader, &bits))
        return CAPTURED_NULL;
    const struct capture_label *label = capture_plan_labels(plan);
    for (unsigned i = 0; i < plan->label_count; i++, label = capture_label_next(label)) {
        if (label->value == bits) {
            bytes_copy(out, label + 1, *size = label->text_bytes);
            return CAPTURED_LABEL;
        }
    }
    unsigned unused = 64 - plan->bit_count;
    if (plan->form == CAPTURE_SIGNED)
        bits = (uint64_t)((int64_t)(bits << unused) >> unused);
    bytes_copy(out, &bits, *size = sizeof bits);
    return (enum captured_type)plan->form;
}

static enum captured_type text_read(const struct capture_plan *plan, const struct reader *reader,
                                    uint8_t *out, size_t *size)
{
    uint64_t length = plan->fixed_length, address = 0;
    if (plan->length.count > 0 && !bits_read(plan, &plan->length, reader, &length))
        return CAPTURED_NULL;
    if (length > 0 && !path_resolve(&plan->value, reader, &address))
        return CAPTURED_NULL;
    /* One byte more shows whether the text goes on, and whether the cut is inside a character. */
    size_t wanted = length > CAPTURE_TEXT_MAX_BYTES ? CAPTURE_TEXT_MAX_BYTES + 1 : length;
    for (size_t read = 0; *size < wanted; ++*size) {
        if (*size == read) {
            /* A C string may end just before a page that cannot be read. */
            size_t more = PAGE_BYTES - (address + read) % PAGE_BYTES;
            more = more < wanted - read ? more : wanted - read;
            if (!copier_copy(&reader->copier, out + read, address + read, more))
                return CAPTURED_NULL;
            read += more;
        }
        if (plan->form == CAPTURE_TEXT && out[*size] == 0)
            break;
    }
    if (*size <= CAPTURE_TEXT_MAX_BYTES)
        return CAPTURED_TEXT;
    for (--*size; *size > CAPTURE_TEXT_MAX_BYTES - 3 && (out[*size] & 0xc0) == 0x80;)
        --*size;
    return CAPTURED_CUT_TEXT;
}

static enum captured_type value_read(const struct capture_plan *plan, const struct reader *reader,
                                     uint8_t *out, size_t *size)
{
    switch (plan->form) {
    case CAPTURE_ABSENT:
    case CAPTURE_NAME:
        return CAPTURED_NULL;
    case CAPTURE_FLOAT:
        *size = plan->bit_count / 8;
        return path_read(&plan->value, reader, out, *size) ? CAPTURED_FLOAT : CAPTURED_NULL;
    case CAPTURE_BYTES:
    case CAPTURE_TEXT:
        return text_read(plan, reader, out, size);
    default:
        return integer_read(plan, reader, out, size);
    }
}

static bool conditions_hold(const struct capture_extension *extension, const struct reader *reader)
{
    for (unsigned i = 0; i < extension->condition_count; i++) {
        const struct capture_condition *condition = &extension->conditions[i];
        uint64_t bits = 0, mask = UINT64_MAX >> (64 - condition->bit_count);
        if (!path_read(&condition->path, reader, &bits, (condition->bit_count + 7) / 8) ||
            ((bits - condition->low) & mask) > ((condition->high - condition->low) & mask))
            return false;
    }
    return true;
}

size_t reader_take(const struct capture_plan *plan, const struct reader *reader, uint8_t *out)
{
    const struct capture_extension *extension = capture_plan_extension(plan);
    if (extension && !conditions_hold(extension, reader))
        return 0;
    uint8_t *type = out, *value = out + CAPTURED_HEAD_BYTES + plan->key_bytes;
    out[1] = (uint8_t)plan->key_bytes;
    bytes_copy(out + CAPTURED_HEAD_BYTES, capture_plan_key(plan), plan->key_bytes);
    if (extension && extension->variant_bytes > 0) {
        *type = CAPTURED_IN_VARIANT;
        *value++ = extension->variant_bytes;
        bytes_copy(value, extension->variant, extension->variant_bytes);
        type = value + extension->variant_bytes;
        value = type + 1;
    }
    size_t size = 0;
    *type = (uint8_t)value_read(plan, reader, value, &size);
    if (*type == CAPTURED_LABEL && type == out)
        *type = CAPTURED_TEXT;
    return (size_t)(value - out) + (*type == CAPTURED_NULL ? 0 : size);
}
