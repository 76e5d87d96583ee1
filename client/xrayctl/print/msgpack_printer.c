#include "xrayctl/core/message.h"
#include "xrayctl/print/printer.h"

/* Above this, a write of its own costs less than a copy. */
enum { DIRECT_BYTES = 32 << 10 };

static void refuse_terminal(struct printing *printing)
{
    if (printing->output.terminal)
        options_refuse(printing->options->command,
                       "msgpack is binary: send it to a pipe, or to a file with -o");
}

static int append(void *out, const char *bytes, size_t size)
{
    buffer_append(out, bytes, size);
    return 0;
}

static msgpack_object *find_value(const msgpack_object *map, const char *key)
{
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object *name = &map->via.map.ptr[i].key;
        if (name->type == MSGPACK_OBJECT_STR && name->via.str.size == strlen(key) &&
            memcmp(name->via.str.ptr, key, strlen(key)) == 0)
            return &map->via.map.ptr[i].val;
    }
    return NULL;
}

/* Keeps the first `count` rows, and makes `size` true of them as msgpack-c packs them. */
static void cut_rows(const msgpack_object *map, size_t count)
{
    msgpack_object *rows = find_value(map, "rows");
    msgpack_object *size = find_value(map, "size");
    struct buffer packed = {0};
    rows->via.array.size = (uint32_t)count;
    for (size_t i = 0; size && i < count; i++)
        msgpack_pack_object(&(msgpack_packer){&packed, append}, rows->via.array.ptr[i]);
    if (size)
        *size = (msgpack_object){.type = MSGPACK_OBJECT_POSITIVE_INTEGER, .via.u64 = packed.size};
    buffer_release(&packed);
}

static void print_cut(struct buffer *out, const struct frame *frame)
{
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    if (msgpack_unpack_next(&unpacked, (const char *)frame->bytes, frame->size_bytes, NULL) > 0) {
        cut_rows(&unpacked.data, frame->count);
        msgpack_pack_object(&(msgpack_packer){out, append}, unpacked.data);
    } else {
        message("the last frame is malformed, and is left out");
    }
    msgpack_unpacked_destroy(&unpacked);
}

static void print_frame(void *context, struct process *process, const struct frame *frame)
{
    (void)process;
    struct printing *printing = context;
    if (printing->cut)
        print_cut(&printing->output.text, frame);
    else if (frame->size_bytes >= DIRECT_BYTES)
        output_write(&printing->output, frame->bytes, frame->size_bytes);
    else
        buffer_append(&printing->output.text, frame->bytes, frame->size_bytes);
}

const struct printer msgpack_printer = {.begin = refuse_terminal, .raw = print_frame};
