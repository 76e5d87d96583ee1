/*
 * Which functions of a planned library each view may trace. xrayctl decides that when it makes the
 * plan, and the view's request has the same token: see proto/ingest/plan.h.
 */
#pragma once

#include "daemon/base/quota.h"

struct choice {
    uint64_t token;
    uint32_t id_base; /* Of its object. */
    size_t size_bytes;
    uint8_t *bits;
};

/* Those of one process, oldest first. A zeroed struct has none. */
struct choices {
    struct choice *all;
    size_t count;
    size_t capacity;
};

/* Copies the bits. It replaces a choice with the same token and object, or at a limit the oldest.
 */
void choices_put(struct choices *choices, struct quota *quota, struct choice choice);
void choices_release(struct choices *choices, struct quota *quota);

/* A copy that needs quota_free(&copy.bits). It chooses nothing if there is no such choice. */
struct choice choices_copy(const struct choices *choices, struct quota *quota, uint64_t token,
                           uint32_t id_base);

/* Whether the token has a choice in any library. */
bool choices_have_library(const struct choices *choices, uint64_t token);

static inline bool choice_has(const struct choice *choice, uint32_t index)
{
    return index / 8 < choice->size_bytes && choice->bits[index / 8] >> index % 8 & 1;
}
