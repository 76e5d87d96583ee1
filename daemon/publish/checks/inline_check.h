/*
 * Warns of a function that a request names and that is also inlined, since the calls there are not
 * seen. The debug information that tells is read in the background, once for each binary.
 */
#pragma once

#include "daemon/publish/recipients.h"
#include "daemon/publish/request.h"

struct inline_check;

/* Borrows both. */
struct inline_check *inline_check_new(const struct request *request, struct recipients *recipients);
void inline_check_free(struct inline_check *check);

/* `user` pays for the reading. */
void inline_check_add(struct inline_check *check, const struct symbols *symbols, struct user *user);
bool inline_check_is_reading(const struct inline_check *check);
bool inline_check_has_warned(const struct inline_check *check);
