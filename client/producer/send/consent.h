/* The producer's part in proto/ingest/consent.h. Only the sender uses it. */
#pragma once

#include "producer/send/link.h"
#include "proto/ingest/consent.h"

struct consent {
    bool is_for_all;   /* By XRAYD_CAPTURE=1. */
    bool takes_grants; /* It was attached to. One that connects by itself has only the variable. */
    size_t count;
    struct consent_grant told[CONSENT_GRANTS_MAX]; /* What the daemon has heard. */
};

/* For a new connection. */
void consent_open(struct consent *consent, const struct settings *settings,
                  const struct link *link);
/* Tells the daemon if the grants have changed, and returns whether so. */
bool consent_report(struct consent *consent, struct link *link);
/* Obeys the END_CONSENT message that the link holds. */
void consent_end(const struct link *link);

/* Whether some view may read the program's memory. The daemon tells the views apart. */
static inline bool consent_is_given(const struct consent *consent)
{
    return consent->is_for_all || consent->count > 0;
}
