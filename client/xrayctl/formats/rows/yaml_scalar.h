/* Strings in YAML, quoted as llvm-xray does. */
#pragma once

#include "proto/base/buffer.h"

enum yaml_use {
    YAML_LIKE_LLVM,
    YAML_STRICT,   /* Control characters are all escaped, and commas are quoted. */
    YAML_TERMINAL, /* Like llvm-xray, but for escaping all that a terminal would act on. */
};

/* Bytes that are not UTF-8 become `!!binary`, in base64. */
void yaml_scalar(struct buffer *out, const void *bytes, size_t size, enum yaml_use use);
