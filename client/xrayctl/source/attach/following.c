#include "xrayctl/source/attach/following.h"

#include <stdio.h>
#include <sys/stat.h>

#include "xrayctl/base/signals.h"
#include "xrayctl/source/common/question.h"
#include "xrayctl/source/process/proc.h"

enum { SCAN_MS = 250, TRIES_MAX = 20 };

/* What has been tried for one member since it last called exec. */
struct attempt {
    ino_t program;
    unsigned tries;
};

static ino_t program_of(pid_t pid)
{
    struct stat status;
    return stat(proc_path(pid, "exe").text, &status) == 0 ? status.st_ino : 0;
}

/* A server's workers all fail alike, so each cause is said once for a program. */
static void failure_say(struct following *following, const struct target *target)
{
    struct thread_status status = thread_status_read(target->pid);
    char key[64];
    int size = snprintf(key, sizeof key, "%.15s %.24s", target->name, target->error);
    if (!thread_is_alive(&status) || signals_interrupted() ||
        key_map_find(&following->said, key, (size_t)size))
        return;
    following->has_failed = true;
    key_map_enter(&following->said, key, (size_t)size)->value = following;
    source_say(following->attachment->source, "cannot attach to %s[%d], so it is left out: %s",
               target->name, target->pid, target->error);
}

static enum attach_outcome member_attach(struct following *following, pid_t pid,
                                         struct attempt *attempt)
{
    struct target target;
    enum attach_outcome outcome = attachment_try(following->attachment, pid, &target);
    bool may_pass = outcome == ATTACH_DONE || outcome == ATTACH_NOT_NOW;
    attempt->tries = may_pass ? attempt->tries + 1 : TRIES_MAX;
    if (outcome != ATTACH_DONE && attempt->tries == TRIES_MAX)
        failure_say(following, &target);
    return outcome;
}

static void pid_note(void *pids, struct process *process, const struct frame *frame)
{
    if (frame->type == FRAME_PROCESS && !frame->process.replayed)
        id_map_keep(pids, frame->pid, process);
}

static void absence_say(const struct following *following)
{
    const struct service *service = following->members.service;
    char other[UNIT_BYTES];
    members_suggest_unit(service, other);
    source_say(following->attachment->source, "no process is in %s%s. Waiting for one%s%s%s",
               service->unit[0] ? service->unit : "the control group ", service->cgroup,
               other[0] ? ", but did you mean --unit " : "", other, other[0] ? "?" : "");
}

/* Goes through the members that it has not met. Returns how many it was not allowed to touch. */
static size_t newcomers_attach(struct following *following, const struct id_map *connected)
{
    struct attachment *attachment = following->attachment;
    size_t forbidden_count = 0;
    for (size_t i = 0; i < following->member_count && !signals_interrupted(); i++) {
        pid_t pid = members_at(&following->members, i);
        if (id_map_get(&following->attempts, (uint64_t)pid))
            continue;
        struct attempt *attempt =
            id_map_enter(&following->attempts, (uint64_t)pid, sizeof *attempt);
        attempt->program = program_of(pid);
        attachment->has_member |= id_map_get(connected, (uint64_t)pid) != NULL;
        if (!id_map_get(connected, (uint64_t)pid))
            forbidden_count += member_attach(following, pid, attempt) == ATTACH_FORBIDDEN;
        else if (attachment->keeper.wishes.token)
            attachment_add_plans(attachment, pid);
    }
    return forbidden_count;
}

bool following_open(struct following *following, struct attachment *attachment,
                    const struct service *service)
{
    *following = (struct following){.attachment = attachment, .members.service = service};
    size_t count = following->member_count = members_scan(&following->members);
    if (count == 0 && service->pid != 0) {
        source_say(attachment->source, "there is no process %u", service->pid);
        return false;
    }
    if (count == 0)
        absence_say(following);

    struct id_map connected = {0};
    struct connection connection;
    question_ask(&connection, attachment->dir, &(struct request){.op = "ps"}, pid_note, &connected);
    size_t forbidden_count = newcomers_attach(following, &connected);
    /* Attaching to many takes a while, in which more may have been forked. */
    following->member_count = members_scan(&following->members);
    newcomers_attach(following, &connected);
    id_map_release(&connected, NULL);
    attachment->has_member = true;
    following->scan_at_ms = clock_now_ms() + SCAN_MS;
    return count == 0 || forbidden_count < count;
}

/*
 * A member gets the time of one scan to connect by itself, or to end. Attaching holds the view up,
 * so one scan spends only so long on it.
 */
static void members_attach(struct following *following, const struct id_map *connected)
{
    struct id_map attempts = {0};
    uint64_t deadline_ms = clock_now_ms() + SCAN_MS;
    for (size_t i = 0; i < following->member_count; i++) {
        pid_t pid = members_at(&following->members, i);
        if (id_map_get(connected, (uint64_t)pid))
            continue;
        const struct attempt *last = id_map_get(&following->attempts, (uint64_t)pid);
        struct attempt *attempt = id_map_enter(&attempts, (uint64_t)pid, sizeof *attempt);
        attempt->program = program_of(pid);
        if (!last || last->program != attempt->program)
            continue;
        attempt->tries = last->tries;
        if (attempt->tries < TRIES_MAX && clock_left_ms(deadline_ms) > 0)
            member_attach(following, pid, attempt);
    }
    id_map_release(&following->attempts, free);
    following->attempts = attempts;
}

bool following_step(struct following *following, const struct catalog *catalog)
{
    following->has_traced |= catalog->processes.count > 0;
    if (clock_left_ms(following->scan_at_ms) == 0) {
        struct id_map connected = {0};
        struct process *process;
        for (size_t at = 0; (process = id_map_next(&catalog->processes, &at));) {
            id_map_keep(&connected, process->pid, process);
            if (following->members.service->has_children)
                members_add(&following->members, process->pid);
        }
        following->member_count = members_scan(&following->members);
        following->empty_scans = following->member_count > 0 ? 0 : following->empty_scans + 1;
        if (!source_is_down(following->attachment->source))
            members_attach(following, &connected);
        id_map_release(&connected, NULL);
        following->scan_at_ms = clock_now_ms() + SCAN_MS;
    }
    source_wake(following->attachment->source, clock_left_ms(following->scan_at_ms));
    /* A child that the last member has left behind may have yet to be announced. */
    return following->empty_scans < 2 || following->members.service->pid == 0;
}

bool following_close(struct following *following)
{
    bool is_fruitless = following->has_failed && !following->has_traced;
    members_release(&following->members);
    id_map_release(&following->attempts, free);
    key_map_release(&following->said, NULL);
    return !is_fruitless;
}
