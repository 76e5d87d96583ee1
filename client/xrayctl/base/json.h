/*
 * Appends JSON to a buffer. Characters that a terminal would act on are always escaped.
 *
 *     json_row_begin(out, "stack", NULL);          {"type":"stack"
 *     json_array_begin(out, "frames");             ,"frames":[
 *     json_object_begin(out, NULL);                {
 *     json_key_string(out, "function", "main");    "function":"main"
 *     json_object_end(out);                        }
 *     json_array_end(out);                         ]
 *     json_row_end(out);                           }
 *
 * A NULL key stands for an element of an array. The writer keeps no state: the buffer's last byte
 * tells it whether a comma is due. So flush the buffer only between rows.
 */
#pragma once

#include "subscriber/catalog.h"
#include "xrayctl/base/text.h"

/* The json_put functions append a bare value. A malformed byte becomes U+FFFD. */
void json_put_bytes(struct buffer *out, const void *bytes, size_t size);
/* NULL gives null. */
void json_put_string(struct buffer *out, const char *string);
void json_put_base64(struct buffer *out, const void *bytes, size_t size);
/* `bin` and `ext` become base64 strings, and numbers that JSON lacks become null. */
void json_put_value(struct buffer *out, const msgpack_object *value);

/* Starts a member, whose value the caller appends. The key must need no escaping. */
void json_key(struct buffer *out, const char *key);
/* The same for a key that a user chose. */
void json_key_escaped(struct buffer *out, const void *key, size_t size);

void json_object_begin(struct buffer *out, const char *key);
void json_object_end(struct buffer *out);
/* Returns the buffer's size before it, for json_array_end_or_omit(). */
size_t json_array_begin(struct buffer *out, const char *key);
void json_array_end(struct buffer *out);
/* An array with no element is taken back, with its key. */
void json_array_end_or_omit(struct buffer *out, size_t start);

void json_key_string(struct buffer *out, const char *key, const char *string);
void json_key_u64(struct buffer *out, const char *key, uint64_t value);
/* null unless `is_known`. */
void json_key_optional(struct buffer *out, const char *key, bool is_known, uint64_t value);
void json_key_bool(struct buffer *out, const char *key, bool value);
/* Appends nothing for false. */
void json_key_flag(struct buffer *out, const char *key, bool value);
/* The formatted text must be a JSON value. */
__attribute__((format(printf, 3, 4))) void json_key_printf(struct buffer *out, const char *key,
                                                           const char *format, ...);
/* Those that are known of `cpu_ns` and `off_cpu_ns`, and its parts `blocked_ns`, `preempted_ns`. */
void json_keys_waits(struct buffer *out, struct waits waits, uint64_t duration_ns);
/* Appends nothing for NULL. */
void json_key_captured(struct buffer *out, const msgpack_object *captured);

/* Opens a row: `{"type":"TYPE"`, and the host and pid of `process` unless that is NULL. */
void json_row_begin(struct buffer *out, const char *type, const struct process *process);
/* Appends `}` and a newline. */
void json_row_end(struct buffer *out);

/* Appends an event's `data` or `data_base64`, and its `event_type`, `event_name` and `value`. */
void json_keys_event(struct buffer *out, const struct process *process,
                     const struct record_row *event);
