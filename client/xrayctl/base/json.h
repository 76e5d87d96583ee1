/* Appends JSON to a buffer. Characters that a terminal would act on are always escaped. */
#pragma once

#include "subscriber/catalog.h"
#include "xrayctl/base/text.h"

/* In quotes. A malformed byte becomes U+FFFD. */
void json_put_bytes(struct buffer *out, const void *bytes, size_t size);
/* NULL gives null. */
void json_put_string(struct buffer *out, const char *string);
void json_put_base64(struct buffer *out, const void *bytes, size_t size);
/* `bin` and `ext` become base64 strings, and numbers that JSON lacks become null. */
void json_put_value(struct buffer *out, const msgpack_object *value);

/* Each appends `,"key":value`. The key needs no escaping. */
void json_key(struct buffer *out, const char *key);
void json_key_string(struct buffer *out, const char *key, const char *string);
void json_key_u64(struct buffer *out, const char *key, uint64_t value);
void json_key_bool(struct buffer *out, const char *key, bool value);
/* `cpu_ns`, `blocked_ns` and `preempted_ns`, which add up to `duration_ns`; or nothing. */
void json_keys_waits(struct buffer *out, struct waits waits, uint64_t duration_ns);
/* Appends nothing for NULL. */
void json_key_captured(struct buffer *out, const msgpack_object *captured);

/* Opens a row: `{"type":"TYPE"`, and the host and pid of `process` unless that is NULL. */
void json_row_begin(struct buffer *out, const char *type, const struct process *process);
/* Appends `}` and a newline. */
void json_row_end(struct buffer *out);
