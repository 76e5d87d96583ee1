#include "proto/ingest/ingest_parser.h"

#include <stdio.h>

enum { HELD_KEPT_BYTES = 4096 };

static const struct shape {
    const char *name;
    size_t fixed_bytes;
    bool has_trace;
} shapes[] = {
    [INGEST_HELLO] = {"HELLO", sizeof(struct ingest_hello), false},
    [INGEST_RINGS] = {"RINGS", 0, false},
    [INGEST_OBJECT] = {"OBJECT", sizeof(struct ingest_object), false},
    [INGEST_READY] = {"READY", 0, false},
    [INGEST_THREAD] = {"THREAD", sizeof(struct ingest_thread), false},
    [INGEST_THREAD_NAME] = {"THREAD_NAME", sizeof(struct ingest_slot), false},
    [INGEST_DATA] = {"DATA", sizeof(struct ingest_data), true},
    [INGEST_THREAD_END] = {"THREAD_END", sizeof(struct ingest_slot), false},
    [INGEST_EVENT_TYPE] = {"EVENT_TYPE", sizeof(struct ingest_event_type), false},
    [INGEST_PATCHED] = {"PATCHED", sizeof(struct ingest_patched), false},
    [INGEST_USAGE] = {"USAGE", sizeof(struct ingest_usage), false},
    [INGEST_TRACE] = {"TRACE", sizeof(struct ingest_trace), true},
    [INGEST_GOODBYE] = {"GOODBYE", 0, false},
    [INGEST_WARNING] = {"WARNING", 0, false},
    [INGEST_LIBRARY] = {"LIBRARY", sizeof(struct ingest_object), false},
    [INGEST_NAMESPACES] = {"NAMESPACES", sizeof(struct ingest_namespaces), false},
    [INGEST_CONSENT] = {"CONSENT", 0, false},
    [INGEST_WAITS] = {"WAITS", sizeof(struct ingest_waits), false},
    [INGEST_PLANNED] = {"PLANNED", sizeof(struct ingest_object), false},
    [INGEST_CHOICE] = {"CHOICE", sizeof(struct ingest_choice), false},
    [INGEST_DEBUG_FILES] = {"DEBUG_FILES", sizeof(struct ingest_debug_files), false},
    [INGEST_LOADED] = {"LOADED", sizeof(uint64_t), false},
};

static const struct shape *shape_of(uint16_t type)
{
    return &shapes[type < sizeof shapes / sizeof *shapes ? type : 0];
}

const char *ingest_type_name(uint16_t type)
{
    return shape_of(type)->name;
}

static struct ingest_input take(struct ingest_input *input, size_t most)
{
    struct ingest_input piece = {input->bytes, input->size < most ? input->size : most};
    if (piece.size > 0) {
        input->bytes += piece.size;
        input->size -= piece.size;
    }
    return piece;
}

/* Returns whether the first `size` bytes of the message are now held. */
static bool hold(struct ingest_parser *parser, struct ingest_input *input, size_t size)
{
    if (parser->held.size < size) {
        struct ingest_input piece = take(input, size - parser->held.size);
        buffer_append(&parser->held, piece.bytes, piece.size);
    }
    return parser->held.size >= size;
}

static enum ingest_step wait_for_more(struct ingest_parser *parser)
{
    if (!parser->held.failed)
        return INGEST_STEP_MORE;
    snprintf(parser->error, sizeof parser->error, "out of memory");
    return INGEST_STEP_ERROR;
}

static bool header_check(struct ingest_parser *parser, const struct shape *shape)
{
    const struct ingest_header *header = &parser->header;
    if (header->size_bytes < shape->fixed_bytes)
        snprintf(parser->error, sizeof parser->error, "a %s message has %u bytes, but needs %zu",
                 shape->name, header->size_bytes, shape->fixed_bytes);
    else if (header->size_bytes > INGEST_BODY_MAX_BYTES && !shape->has_trace)
        snprintf(parser->error, sizeof parser->error,
                 "a message of type %u has %u bytes; the limit is %d", header->type,
                 header->size_bytes, INGEST_BODY_MAX_BYTES);
    else if (header->descriptors > INGEST_DESCRIPTORS_MAX)
        snprintf(parser->error, sizeof parser->error,
                 "a message of type %u has %u descriptors; the limit is %d", header->type,
                 header->descriptors, INGEST_DESCRIPTORS_MAX);
    return parser->error[0] == '\0';
}

static enum ingest_step message_step(struct ingest_parser *parser, struct ingest_input *input)
{
    if (!hold(parser, input, sizeof parser->header))
        return wait_for_more(parser);
    memcpy(&parser->header, parser->held.data, sizeof parser->header);
    const struct shape *shape = shape_of(parser->header.type);
    if (!header_check(parser, shape))
        return INGEST_STEP_ERROR;

    size_t held_bytes = shape->has_trace ? shape->fixed_bytes : parser->header.size_bytes;
    if (!hold(parser, input, sizeof parser->header + held_bytes))
        return wait_for_more(parser);

    const uint8_t *body = parser->held.data + sizeof parser->header;
    memcpy(&parser->body, body, shape->fixed_bytes);
    parser->rest =
        (struct ingest_input){body + shape->fixed_bytes, held_bytes - shape->fixed_bytes};
    parser->trace_left_bytes = parser->header.size_bytes - held_bytes;
    parser->held_is_done = true;
    return INGEST_STEP_MESSAGE;
}

enum ingest_step ingest_parser_step(struct ingest_parser *parser, struct ingest_input *input)
{
    if (parser->held_is_done) {
        parser->held_is_done = false;
        if (parser->held.capacity > HELD_KEPT_BYTES)
            buffer_release(&parser->held);
        buffer_clear(&parser->held);
    }
    if (input->size == 0)
        return INGEST_STEP_MORE;
    if (parser->trace_left_bytes == 0)
        return message_step(parser, input);

    parser->rest = take(input, parser->trace_left_bytes);
    parser->trace_left_bytes -= parser->rest.size;
    return INGEST_STEP_PIECE;
}

void ingest_parser_release(struct ingest_parser *parser)
{
    buffer_release(&parser->held);
}

void ingest_write(struct buffer *out, enum ingest_type type, const void *fixed, size_t fixed_size,
                  const void *rest, size_t rest_size)
{
    struct ingest_header header = {.size_bytes = (uint32_t)(fixed_size + rest_size), .type = type};
    buffer_append(out, &header, sizeof header);
    buffer_append(out, fixed, fixed_size);
    buffer_append(out, rest, rest_size);
}
