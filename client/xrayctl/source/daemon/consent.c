#include "xrayctl/source/daemon/consent.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "proto/ingest/consent.h"
#include "xrayctl/source/process/proc.h"

uint64_t consent_new(void)
{
    uint64_t random = 0;
    (void)!getentropy(&random, sizeof random);
    return random % CONSENT_ID_MAX + 1;
}

/* 0 if the process has no such page. */
static off_t page_find(pid_t pid)
{
    struct buffer text = {0};
    const char *maps = proc_read(&text, proc_path(pid, "maps").text);
    const char *line = strstr(maps, " /memfd:" CONSENT_PAGE_NAME " (deleted)\n");
    while (line && line > maps && line[-1] != '\n')
        line--;
    off_t address = line ? strtoll(line, NULL, 16) : 0;
    buffer_release(&text);
    return address;
}

/* Each id starts its search for a free place elsewhere, so that two views need no lock. */
static size_t place_find(const struct consent_grant *grants, uint64_t id, bool or_free)
{
    size_t place = CONSENT_GRANTS_MAX;
    for (size_t step = 0; step < CONSENT_GRANTS_MAX; step++) {
        size_t i = (id + step) % CONSENT_GRANTS_MAX;
        if (grants[i].id == id || (or_free && grants[i].id == 0 && place == CONSENT_GRANTS_MAX))
            place = i;
    }
    return place;
}

/* The memory is opened first: if the process then calls exec, nothing is written to the new one. */
static void grant_write(pid_t pid, uint64_t id, struct consent_grant grant)
{
    struct consent_grant grants[CONSENT_GRANTS_MAX];
    int fd = open(proc_path(pid, "mem").text, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    off_t page = page_find(pid);
    size_t place = page && pread(fd, grants, sizeof grants, page) == sizeof grants
                       ? place_find(grants, id, grant.id != 0)
                       : CONSENT_GRANTS_MAX;
    if (place < CONSENT_GRANTS_MAX)
        (void)!pwrite(fd, &grant, sizeof grant, page + (off_t)(place * sizeof grant));
    close(fd);
}

void consent_grant(pid_t pid, uint64_t id)
{
    grant_write(pid, id, (struct consent_grant){id, geteuid()});
}

void consent_withdraw(pid_t pid, uint64_t id)
{
    grant_write(pid, id, (struct consent_grant){0});
}
