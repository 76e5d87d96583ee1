#include "xrayctl/source/attach/debug_offer.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/descriptors.h"
#include "proto/base/elf_view.h"
#include "proto/base/sockets.h"
#include "proto/ingest/ingest.h"
#include "subscriber/clock.h"
#include "subscriber/connection.h"
#include "xrayctl/source/process/debug_fetch.h"
#include "xrayctl/source/process/objects.h"

enum { PATIENCE_MS = 5000 };

static bool has_sleds(int fd)
{
    struct stat file;
    void *bytes = fstat(fd, &file) == 0
                      ? mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                      : MAP_FAILED;
    if (bytes == MAP_FAILED)
        return false;
    struct elf_view view;
    bool has_map = elf_view_init(&view, bytes, (size_t)file.st_size) &&
                   elf_view_section(&view, ELF_SECTION_XRAY_MAP, NULL);
    munmap(bytes, (size_t)file.st_size);
    return has_map;
}

static bool has_hung_up(const struct debug_offer *offer, int wait_ms)
{
    return poll(&(struct pollfd){.fd = offer->fd, .events = POLLIN}, 1, wait_ms) > 0;
}

/* The daemon acts on a message as it reads it, so this waits until nothing is left unread. */
static bool offer_send(struct debug_offer *offer, const char *dir, pid_t pid, const int *fds,
                       size_t fd_count)
{
    if (!offer->is_open) {
        struct connection connection = CONNECTION_CLOSED;
        offer->is_open = connection_dial(&connection, dir, SOCKET_INGEST);
        if (!offer->is_open)
            return false;
        offer->fd = connection.fd;
        send(offer->fd, INGEST_MAGIC, INGEST_MAGIC_BYTES, MSG_NOSIGNAL);
    }
    struct {
        struct ingest_header header;
        struct ingest_debug_files body;
    } bytes = {{sizeof bytes.body, INGEST_DEBUG_FILES, (uint16_t)fd_count}, {.pid = (uint32_t)pid}};
    struct msghdr message = {.msg_iov = &(struct iovec){&bytes, sizeof bytes}, .msg_iovlen = 1};
    DESCRIPTORS_ROOM(room, INGEST_DESCRIPTORS_MAX);
    descriptors_put(&message, room, fds, fd_count);
    if (sendmsg(offer->fd, &message, MSG_NOSIGNAL) < 0)
        return false;
    uint64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
    for (int unread = 0; ioctl(offer->fd, SIOCOUTQ, &unread) == 0 && unread > 0;)
        if (has_hung_up(offer, 1) || clock_left_ms(deadline_ms) == 0)
            return false;
    return true;
}

/* Also remembers it, since the processes of a service share their binaries. */
static bool is_new(struct debug_offer *offer, uint64_t inode)
{
    for (size_t i = 0; i < offer->seen.size / sizeof inode; i++)
        if (((const uint64_t *)offer->seen.data)[i] == inode)
            return false;
    buffer_append(&offer->seen, &inode, sizeof inode);
    return true;
}

bool debug_offer_make(struct debug_offer *offer, const char *dir, pid_t pid)
{
    if (offer->is_open && has_hung_up(offer, 0))
        debug_offer_close(offer);
    struct target target;
    if (!debug_fetch_is_possible() || !target_open(&target, pid))
        return false;
    bool has_offered = false;
    for (struct object_cursor object = {0}; objects_next(&target, &object);) {
        int fd = is_new(offer, object.file->inode) ? target_open_file(&target, object.file) : -1;
        if (fd < 0)
            continue;
        struct fetched fetched = {0};
        if (object_holds(&object, target.headers) || has_sleds(fd))
            fetched = debug_fetch(target.tid, fd, basename(object.file->path));
        if (fetched.count > 0)
            has_offered |= offer_send(offer, dir, pid, (int[]){fd, fetched.fds[0], fetched.fds[1]},
                                      1 + fetched.count);
        fetched_close(&fetched);
        close(fd);
    }
    target_close(&target);
    return has_offered;
}

void debug_offer_close(struct debug_offer *offer)
{
    if (offer->is_open)
        close(offer->fd);
    buffer_release(&offer->seen);
    *offer = (struct debug_offer){0};
}
