#include "producer/send/consent.h"

#include <fcntl.h>
#include <linux/prctl.h>
#include <string.h>
#include <sys/stat.h>

/* It outlasts a connection, and a forked child has its own copy. */
static volatile struct consent_grant *page;

/* The file only gives the page a name. It is private, and written at once to part it from that. */
static void page_map(void)
{
    int fd = (int)KERNEL(memfd_create, CONSENT_PAGE_NAME, MFD_CLOEXEC);
    if (KERNEL(ftruncate, fd, PAGE_BYTES) == 0)
        page = kernel_map(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    if (page)
        machine_fill((void *)page, 0, PAGE_BYTES);
    kernel_close(&fd);
}

/*
 * A command may outlive the xrayctl that started it, and another user could then put a daemon where
 * the private one was. Inside a user namespace the launcher's files show as the program's own.
 */
static bool daemon_is_launchers(const struct settings *settings, const struct link *link)
{
    struct stat status = {0};
    if (link_is_invited(link))
        return false;
    struct sockaddr_un folder = *link->address;
    *strrchr(folder.sun_path, '/') = '\0';
    return KERNEL(newfstatat, AT_FDCWD, folder.sun_path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           (status.st_uid == settings->launcher_uid ||
            (status.st_uid == KERNEL(geteuid) && KERNEL(prctl, PR_GET_DUMPABLE) == 1));
}

void consent_open(struct consent *consent, const struct settings *settings, const struct link *link)
{
    consent->is_for_all = settings->allows_capture &&
                          (!settings->has_launcher || daemon_is_launchers(settings, link));
    consent->count = 0;
    consent->takes_grants = !consent->is_for_all && link_is_invited(link);
    if (!page && consent->takes_grants)
        page_map();
}

bool consent_report(struct consent *consent, struct link *link)
{
    size_t count = 0;
    bool has_changed = false;
    for (size_t i = 0; page && consent->takes_grants && i < CONSENT_GRANTS_MAX; i++) {
        struct consent_grant grant = {page[i].id, page[i].uid}, *told = &consent->told[count];
        if (grant.id == 0)
            continue;
        has_changed |= !grants_equal(grant, *told);
        *told = grant;
        count++;
    }
    has_changed |= count != consent->count;
    consent->count = count;
    if (has_changed)
        link_send_body(link, INGEST_CONSENT, consent->told, count * sizeof *consent->told, NULL);
    return has_changed;
}

void consent_end(const struct link *link)
{
    const struct consent_grant *ended = (const void *)link->body.bytes;
    for (size_t i = 0; page && link->header.size_bytes >= sizeof *ended && i < CONSENT_GRANTS_MAX;
         i++)
        if (page[i].id == ended->id)
            page[i].id = 0;
}
