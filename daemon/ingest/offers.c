#include "daemon/ingest/offers.h"

#include <fcntl.h>

#include "daemon/symbols/descriptor.h"

struct offer {
    struct list link;
    const struct peer *peer;
    struct file_identity binary;
    int fds[INGEST_DESCRIPTORS_MAX]; /* The binary, so that its identity stays its own, and the
                                        rest. */
    size_t fd_count;
};

static bool offer_covers(const struct offer *offer, const struct process *process,
                         struct file_identity binary)
{
    uint32_t uid = offer->peer->identity.uid;
    return (uid == 0 || uid == process->catalog.uid) && file_identity_equal(offer->binary, binary);
}

void offers_add(struct registry *registry, struct peer *peer, const int *fds, size_t fd_count)
{
    struct offer *offer = quota_alloc(NULL, sizeof *offer);
    *offer = (struct offer){.peer = peer, .binary = file_identity_of(fds[0]), .fd_count = fd_count};
    memcpy(offer->fds, fds, fd_count * sizeof *fds);
    peer->user->descriptor_count += fd_count;
    list_init(&offer->link);
    list_append(&registry->offers, &offer->link);
}

bool offers_latest_would_name(const struct process *process)
{
    const struct offer *offer =
        CONTAINER_OF(process->registry->offers.previous, struct offer, link);
    const struct functions *functions = &process->catalog.functions;
    for (unsigned i = 0; i < functions->object_count; i++) {
        const struct symbols *symbols = functions->objects[i].symbols;
        if (symbols->wants_debug_file && offer_covers(offer, process, symbols->binary))
            return true;
    }
    return false;
}

void offers_withdraw(struct registry *registry, const struct peer *peer)
{
    LIST_FOR_EACH (offer, offer, &registry->offers, link) {
        if (offer->peer != peer)
            continue;
        for (size_t i = 0; i < offer->fd_count; i++)
            descriptor_discard(offer->fds[i]);
        peer->user->descriptor_count -= offer->fd_count;
        list_remove(&offer->link);
        quota_free(NULL, offer);
    }
}

void offers_apply(const struct process *process, int fds[INGEST_DESCRIPTORS_MAX], size_t *fd_count)
{
    LIST_FOR_EACH (offer, offer, &process->registry->offers, link) {
        if (!offer_covers(offer, process, file_identity_of(fds[0])))
            continue;
        while (*fd_count > 1)
            descriptor_discard(fds[--*fd_count]);
        for (size_t i = 1; i < offer->fd_count; i++) {
            fds[*fd_count] = fcntl(offer->fds[i], F_DUPFD_CLOEXEC, 0);
            *fd_count += fds[*fd_count] >= 0;
        }
        return;
    }
}
