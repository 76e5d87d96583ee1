#include "xrayctl/source/nats/parcel.h"

#include "proto/base/pack.h"
#include "xrayctl/base/frame_edit.h"

enum { HEAD_KEYS = 9, BIN_HEAD_BYTES = 5, ENVELOPE_MAX_BYTES = 2 << 20 };

static void put_position(struct buffer *out, const char *key, struct position position)
{
    pack_text(out, key);
    pack_array(out, 3);
    pack_uint64(out, position.frames);
    pack_uint64(out, position.rows);
    pack_uint64(out, position.gaps);
}

static void put_head(struct buffer *out, const struct parcel_head *head,
                     const struct buffer *request, size_t further_keys)
{
    pack_map(out, HEAD_KEYS + (request != NULL) + further_keys);
    pack_key_text(out, "type", "parcel");
    pack_key_number(out, "run", head->run);
    pack_key_number(out, "serial", head->serial);
    pack_key_number(out, "epoch", head->epoch);
    pack_key_number(out, "age_ms", head->age_ms);
    put_position(out, "before", head->before);
    put_position(out, "after", head->after);
    pack_key_bool(out, "roll", head->roll);
    pack_key_bool(out, "last", head->last);
    if (request) {
        pack_text(out, "request");
        buffer_append(out, request->data, request->size);
    }
}

void parcel_write_whole(struct buffer *out, const struct parcel_head *head,
                        const struct buffer *request, const struct buffer *frames)
{
    put_head(out, head, request, 0);
    buffer_append(out, frames->data, frames->size);
}

size_t parcel_write_part(struct buffer *out, const struct parcel_head *head,
                         const struct buffer *request, const struct buffer *frames, size_t offset,
                         size_t limit_bytes)
{
    put_head(out, head, offset == 0 ? request : NULL, 3);
    pack_key_number(out, "offset", offset);
    pack_key_number(out, "size", frames->size);
    pack_text(out, "part");
    if (out->size + BIN_HEAD_BYTES >= limit_bytes || offset == frames->size)
        return 0;
    size_t room = limit_bytes - out->size - BIN_HEAD_BYTES;
    size_t size = frames->size - offset < room ? frames->size - offset : room;
    pack_bin(out, size);
    buffer_append(out, frames->data + offset, size);
    return size;
}

void parcel_write_offer(struct buffer *out, const char *const *views, size_t count)
{
    pack_map(out, 2);
    pack_key_text(out, "type", "offer");
    pack_text(out, "views");
    pack_array(out, count);
    for (size_t i = 0; i < count; i++)
        pack_text(out, views[i]);
}

/* msgpack-c would allocate for any count that a message claims. The frame reader measures first. */
static size_t measure_map(const void *message, size_t size)
{
    size = size < ENVELOPE_MAX_BYTES ? size : ENVELOPE_MAX_BYTES;
    struct frame_reader *reader = frame_reader_of(message, size);
    const struct frame *frame = frame_reader_next(reader);
    size_t map_bytes = frame && frame->type == FRAME_UNKNOWN ? frame->size_bytes : 0;
    frame_reader_free(reader);
    return map_bytes;
}

bool envelope_open(struct envelope *envelope, const void *message, size_t size)
{
    msgpack_unpacked_init(&envelope->map);
    size_t map_bytes = size > 0 ? measure_map(message, size) : 0;
    if (map_bytes == 0)
        return false;
    envelope->rest = (const uint8_t *)message + map_bytes;
    envelope->rest_bytes = size - map_bytes;
    return msgpack_unpack_next(&envelope->map, message, map_bytes, NULL) == MSGPACK_UNPACK_SUCCESS;
}

void envelope_close(struct envelope *envelope)
{
    msgpack_unpacked_destroy(&envelope->map);
}

static bool read_number(const msgpack_object *object, uint64_t *number)
{
    *number = object->via.u64;
    return object->type == MSGPACK_OBJECT_POSITIVE_INTEGER;
}

static bool read_position(const msgpack_object *object, struct position *position)
{
    return object->type == MSGPACK_OBJECT_ARRAY && object->via.array.size >= 3 &&
           read_number(&object->via.array.ptr[0], &position->frames) &&
           read_number(&object->via.array.ptr[1], &position->rows) &&
           read_number(&object->via.array.ptr[2], &position->gaps);
}

static bool read_head(const msgpack_object *map, struct parcel_head *head)
{
    head->roll = object_is_true(object_key(map, "roll"));
    head->last = object_is_true(object_key(map, "last"));
    return read_number(object_key(map, "run"), &head->run) &&
           read_number(object_key(map, "serial"), &head->serial) &&
           read_number(object_key(map, "epoch"), &head->epoch) &&
           read_number(object_key(map, "age_ms"), &head->age_ms) &&
           read_position(object_key(map, "before"), &head->before) &&
           read_position(object_key(map, "after"), &head->after) &&
           head->before.frames <= head->after.frames && head->before.rows <= head->after.rows &&
           head->before.gaps <= head->after.gaps;
}

static bool read_part(const msgpack_object *map, const msgpack_object *part, struct parcel *parcel)
{
    parcel->bytes = (const uint8_t *)part->via.bin.ptr;
    parcel->size_bytes = part->via.bin.size;
    return read_number(object_key(map, "offset"), &parcel->offset) &&
           read_number(object_key(map, "size"), &parcel->total_bytes) &&
           parcel->offset <= parcel->total_bytes &&
           parcel->size_bytes <= parcel->total_bytes - parcel->offset;
}

enum parcel_result parcel_read(const struct envelope *envelope, struct parcel *parcel)
{
    const msgpack_object *map = &envelope->map.data;
    if (!object_is_text(object_key(map, "type"), "parcel"))
        return PARCEL_UNKNOWN;
    *parcel = (struct parcel){
        .request = object_key(map, "request"),
        .bytes = envelope->rest,
        .size_bytes = envelope->rest_bytes,
        .total_bytes = envelope->rest_bytes,
    };
    const msgpack_object *part = object_key(map, "part");
    bool sound = read_head(map, &parcel->head) &&
                 (part->type != MSGPACK_OBJECT_BIN || read_part(map, part, parcel)) &&
                 (parcel->offset > 0 || parcel->request->type == MSGPACK_OBJECT_MAP) &&
                 parcel->total_bytes <= PARCEL_MAX_BYTES;
    return sound ? PARCEL_READ : PARCEL_MALFORMED;
}
