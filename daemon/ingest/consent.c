#include "daemon/ingest/consent.h"

#include "proto/ingest/ingest_parser.h"

struct consent *consents_find(const struct consents *consents, struct consent_grant grant)
{
    for (size_t i = 0; i < consents->count; i++)
        if (grant.id != 0 && grants_equal(consents->items[i].grant, grant))
            return &consents->items[i];
    return NULL;
}

bool consents_replace(struct consents *consents, const void *body, size_t size, bool is_starting)
{
    size_t count = size / sizeof(struct consent_grant);
    if (size % sizeof(struct consent_grant) != 0 || count > CONSENT_GRANTS_MAX)
        return false;
    struct consent *items = quota_alloc(consents->quota, count * sizeof *items);
    for (size_t i = 0; i < count; i++) {
        memcpy(&items[i].grant, (const struct consent_grant *)body + i, sizeof items[i].grant);
        const struct consent *known = consents_find(consents, items[i].grant);
        items[i].awaits_view = known ? known->awaits_view : !is_starting;
    }
    consents_release(consents);
    consents->items = items;
    consents->count = count;
    return true;
}

void consents_end_unused(struct consents *consents, struct buffer *out)
{
    for (size_t i = consents->count; i-- > 0;) {
        struct consent *item = &consents->items[i];
        if (item->is_in_use) {
            item->is_in_use = item->awaits_view = false;
        } else if (!item->awaits_view) {
            ingest_write(out, INGEST_END_CONSENT, &item->grant, sizeof item->grant, NULL, 0);
            *item = consents->items[--consents->count];
        }
    }
}

void consents_release(struct consents *consents)
{
    quota_free(consents->quota, consents->items);
    *consents = (struct consents){.quota = consents->quota};
}
