#include "xrayctl/base/frame_edit.h"

#include "proto/base/object.h"
#include "proto/base/pack.h"
#include "xrayctl/base/message.h"

struct frame_reader *frame_reader_of(const void *bytes, size_t size)
{
    struct frame_reader *reader = allocated(frame_reader_new());
    uint8_t *room = allocated(frame_reader_reserve(reader, size));
    if (size > 0)
        memcpy(room, bytes, size);
    frame_reader_commit(reader, size);
    return reader;
}

void frame_write_source_gap(struct buffer *out, enum gap_cause cause, uint64_t lost,
                            enum gap_unit unit)
{
    pack_map(out, 7);
    pack_key_text(out, "type", "gap");
    pack_key_text(out, "proc", NULL);
    pack_key_text(out, "pid", NULL);
    pack_key_text(out, "tid", NULL);
    pack_key_text(out, "cause", gap_cause_names[cause]);
    pack_key_text(out, "unit", gap_unit_names[unit]);
    pack_text(out, "lost");
    pack_optional(out, lost != GAP_LOST_UNKNOWN, lost);
    buffer_check(out);
}

/* The reader leaves out records of a newer kind, so they have no place in the count. */
static bool was_decoded(const struct frame *frame, const msgpack_object *row)
{
    return frame->type != FRAME_RECORDS ||
           (row->type == MSGPACK_OBJECT_ARRAY && row->via.array.size > 0 &&
            row->via.array.ptr[0].via.u64 < RECORD_KIND_COUNT);
}

static void rows_keep(msgpack_object_array *rows, const struct frame *frame, const bool *keep)
{
    uint32_t kept = 0;
    for (uint32_t i = 0, index = 0; i < rows->size && index < frame->count; i++) {
        if (!was_decoded(frame, &rows->ptr[i]))
            continue;
        if (!keep || keep[index])
            rows->ptr[kept++] = rows->ptr[i];
        index++;
    }
    rows->size = kept;
}

/* As msgpack-c packs them, which is tighter than the daemon does. */
static msgpack_object rows_size(const msgpack_object_array *rows)
{
    struct buffer packed = {0};
    for (uint32_t i = 0; i < rows->size; i++)
        msgpack_pack_object(&(msgpack_packer){&packed, pack_write}, rows->ptr[i]);
    buffer_check(&packed);
    msgpack_object size = {.type = MSGPACK_OBJECT_POSITIVE_INTEGER, .via.u64 = packed.size};
    buffer_release(&packed);
    return size;
}

bool frame_write_rows(struct buffer *out, const struct frame *frame, const bool *keep)
{
    msgpack_unpacked map;
    msgpack_unpacked_init(&map);
    msgpack_object *rows = NULL;
    if (msgpack_unpack_next(&map, (const char *)frame->bytes, frame->size_bytes, NULL) > 0)
        rows = object_find(&map.data, "rows");
    bool sound = rows && rows->type == MSGPACK_OBJECT_ARRAY;
    if (sound) {
        msgpack_object *size = object_find(&map.data, "size");
        rows_keep(&rows->via.array, frame, keep);
        if (size)
            *size = rows_size(&rows->via.array);
        pack_object(out, map.data);
    }
    msgpack_unpacked_destroy(&map);
    buffer_check(out);
    return sound;
}

static void row_write_with_causes(struct buffer *out, const msgpack_object_array *row,
                                  const struct buffer *causes)
{
    uint32_t size =
        causes->size > 0 && row->size <= CALL_ROW_CAUSES ? CALL_ROW_CAUSES + 1 : row->size;
    pack_array(out, size);
    for (uint32_t i = 0; i < size; i++) {
        if (i == CALL_ROW_CAUSES && causes->size > 0)
            buffer_append(out, causes->data, causes->size);
        else if (i < row->size)
            pack_object(out, row->ptr[i]);
        else
            pack_nil(out);
    }
}

void frame_write_with_causes(struct buffer *out, const struct frame *frame,
                             const struct buffer *causes)
{
    msgpack_unpacked map;
    msgpack_unpacked_init(&map);
    if (msgpack_unpack_next(&map, (const char *)frame->bytes, frame->size_bytes, NULL) <= 0)
        message_out_of_memory(); /* The reader has unpacked the same bytes. */
    const msgpack_object *rows = object_find(&map.data, "rows");
    pack_map(out, map.data.via.map.size);
    for (uint32_t i = 0; i < map.data.via.map.size; i++) {
        const msgpack_object_kv *member = &map.data.via.map.ptr[i];
        pack_object(out, member->key);
        if (&member->val != rows) {
            pack_object(out, member->val);
            continue;
        }
        pack_array(out, frame->count);
        for (size_t row = 0; row < frame->count; row++)
            row_write_with_causes(out, &member->val.via.array.ptr[row].via.array, &causes[row]);
    }
    msgpack_unpacked_destroy(&map);
    buffer_check(out);
}
