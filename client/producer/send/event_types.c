#include "producer/send/event_types.h"

#include <string.h>

#include "producer/base/lock.h"
#include "producer/base/own_code.h"
#include "xrayd/producer.h"

enum { EVENT_TYPES_MAX = 1024 };

struct event_type {
    struct ingest_event_type body;
    char name[XRAYD_EVENT_NAME_MAX_BYTES + 1];
};

/* Entries are only added, so the sender reads those below `count` without the lock. */
static struct event_type *types;
static _Atomic uint32_t count;
static struct lock lock;

static int event_types_add(struct ingest_event_type body, const char *name, size_t name_bytes)
{
    uint32_t known = atomic_load(&count);
    for (uint32_t i = 0; i < known; i++) {
        const struct event_type *old = &types[i];
        if (old->body.type == body.type)
            return old->body.encoding == body.encoding && strcmp(old->name, name) == 0 ? 0 : EEXIST;
    }
    if (!types)
        types = kernel_map(NULL, EVENT_TYPES_MAX * sizeof *types, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!types || known == EVENT_TYPES_MAX)
        return ENOSPC;
    types[known].body = body;
    memcpy(types[known].name, name, name_bytes + 1);
    atomic_store(&count, known + 1);
    return 0;
}

static __attribute__((noinline)) int event_describe(uint16_t type, const char *name,
                                                    enum xrayd_encoding encoding)
{
    size_t name_bytes = name ? strlen(name) : 0;
    if (name_bytes == 0 || name_bytes > XRAYD_EVENT_NAME_MAX_BYTES ||
        (unsigned)encoding > XRAYD_ENCODING_MSGPACK)
        return EINVAL;
    struct ingest_event_type body = {.type = type, .encoding = (uint16_t)encoding};
    lock_take(&lock, WAIT_FOREVER_MS);
    int error = event_types_add(body, name, name_bytes);
    lock_release(&lock);
    return error;
}

ALWAYS_RUNNABLE int xrayd_describe_event(uint16_t type, const char *name,
                                         enum xrayd_encoding encoding)
{
    return own_code_enable() ? event_describe(type, name, encoding) : 0;
}

void event_types_send(struct link *link, uint32_t *sent)
{
    for (; *sent < atomic_load(&count); (*sent)++) {
        const struct event_type *type = &types[*sent];
        link_send_body(link, INGEST_EVENT_TYPE, &type->body, sizeof type->body, type->name);
    }
}

void event_types_reset_lock(void)
{
    atomic_store(&lock.state, 0);
}
