/* The daemon's part in proto/ingest/consent.h: the grants that one process has reported. */
#pragma once

#include "daemon/base/quota.h"
#include "proto/base/buffer.h"
#include "proto/ingest/consent.h"

/* Zero it, and set `quota`. */
struct consents {
    struct quota *quota;
    size_t count;
    struct consent {
        struct consent_grant grant;
        bool awaits_view; /* It is new, and its subscription may still be on the way. */
        bool is_in_use;   /* Set it before each consents_end_unused(). */
    } * items;
};

/* NULL if the process has no such grant. */
struct consent *consents_find(const struct consents *consents, struct consent_grant grant);

/*
 * Takes the body of a CONSENT message, unless that is malformed. A process that `is_starting` has
 * its grants from its parent, or from under another daemon, so they await no view.
 */
bool consents_replace(struct consents *consents, const void *body, size_t size, bool is_starting);
/* Forgets the grants whose subscriptions have gone, and appends an END_CONSENT message for each. */
void consents_end_unused(struct consents *consents, struct buffer *out);
void consents_release(struct consents *consents);
