/*
 * msgpack-c's packer, instantiated to append to a buffer inline and not through a callback:
 * pack_uint64(), pack_array(), pack_nil() and the rest. The buffer records any failure.
 */
#pragma once

#include <msgpack.h>

#include "proto/base/buffer.h"

#define msgpack_pack_inline_func(name) static inline int pack##name
#define msgpack_pack_inline_func_cint(name) static inline int pack##name
#define msgpack_pack_inline_func_fixint(name) static inline int pack_fix##name
#define msgpack_pack_user struct buffer *
#define msgpack_pack_append_buffer(user, bytes, size) return (buffer_append(user, bytes, size), 0)
#define msgpack_pack_ext pack_ext
#include <msgpack/pack_template.h>
#undef msgpack_pack_ext

static inline void pack_bool(struct buffer *out, bool value)
{
    if (value)
        pack_true(out);
    else
        pack_false(out);
}

/* A terminated string, or nil for NULL. */
static inline void pack_text(struct buffer *out, const char *text)
{
    if (!text) {
        pack_nil(out);
        return;
    }
    size_t size = strlen(text);
    pack_str(out, size);
    buffer_append(out, text, size);
}

static inline int pack_write(void *out, const char *bytes, size_t size)
{
    buffer_append(out, bytes, size);
    return 0;
}

static inline void pack_object(struct buffer *out, msgpack_object object)
{
    msgpack_pack_object(&(msgpack_packer){out, pack_write}, object);
}

static inline void pack_optional(struct buffer *out, bool present, uint64_t value)
{
    if (present)
        pack_uint64(out, value);
    else
        pack_nil(out);
}

/* A key of a map, with its value. */
static inline void pack_key_number(struct buffer *out, const char *key, uint64_t value)
{
    pack_text(out, key);
    pack_uint64(out, value);
}

static inline void pack_key_text(struct buffer *out, const char *key, const char *value)
{
    pack_text(out, key);
    pack_text(out, value);
}

static inline void pack_key_bool(struct buffer *out, const char *key, bool value)
{
    pack_text(out, key);
    pack_bool(out, value);
}
