/*
 * Cuts the bytes that follow the magic on ingest.sock, split anywhere, into messages.
 * The trace data of DATA and TRACE is handed on in pieces, uncopied.
 * A zeroed struct is a parser at the start of a message.
 */
#pragma once

#include "proto/base/buffer.h"
#include "proto/ingest/ingest.h"

enum ingest_step {
    INGEST_STEP_MORE,    /* The input is used up. */
    INGEST_STEP_MESSAGE, /* `header`, `body` and `rest` hold a message. */
    INGEST_STEP_PIECE,   /* `rest` holds the next piece of the last message's trace data. */
    INGEST_STEP_ERROR,   /* `error` says why. This is final. */
};

struct ingest_input {
    const uint8_t *bytes;
    size_t size;
};

struct ingest_parser {
    struct ingest_header header;
    union {
        struct ingest_hello hello;
        struct ingest_debug_files debug_files;
        uint64_t loaded_bias;
        struct ingest_namespaces namespaces;
        struct ingest_object object;
        struct ingest_choice choice;
        struct ingest_thread thread;
        struct ingest_slot slot;
        struct ingest_data data;
        struct ingest_waits waits;
        struct ingest_event_type event_type;
        struct ingest_patched patched;
        struct ingest_usage usage;
        struct ingest_trace trace;
    } body;
    struct ingest_input rest; /* What follows the fixed body. Lasts until the next step. */
    size_t trace_left_bytes;  /* Of DATA or TRACE, after this step. */
    char error[128];

    struct buffer held;
    bool held_is_done;
};

/* Takes what one step needs from `input`. */
enum ingest_step ingest_parser_step(struct ingest_parser *parser, struct ingest_input *input);
void ingest_parser_release(struct ingest_parser *parser);

/* The protocol's name for a producer's message, or NULL if the type is unknown. */
const char *ingest_type_name(uint16_t type);

/* Appends a message with no descriptors, whose body is `fixed` and then `rest`. */
void ingest_write(struct buffer *out, enum ingest_type type, const void *fixed, size_t fixed_size,
                  const void *rest, size_t rest_size);
