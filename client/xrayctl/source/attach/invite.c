#include "xrayctl/source/attach/invite.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/base/descriptors.h"
#include "proto/base/sockets.h"
#include "xrayctl/source/attach/library.h"
#include "xrayctl/source/attach/seccomp.h"
#include "xrayctl/source/attach/survey.h"
#include "xrayctl/source/process/helper.h"
#include "xrayctl/source/process/proc.h"

struct visit {
    struct target *target;
    const char *dir;
    char path[PATH_MAX]; /* Of the daemon's socket. */
    int daemon_fd;
    int pid_fd;
    struct survey survey;
    struct library library;
    struct borrowed thread;
    struct invite_result result;
};

static bool fail_for_now(struct visit *visit, const char *why)
{
    visit->result.is_passing = true;
    return target_fail(visit->target, "%s", why);
}

/* What sendmsg needs to pass a descriptor. */
struct envelope {
    struct msghdr message;
    DESCRIPTORS_ROOM(control, 1);
};

/* `address` is where the envelope will be in the sender's memory. */
static void envelope_fill(struct envelope *envelope, uint64_t address, int fd)
{
    *envelope = (struct envelope){0};
    descriptors_put(&envelope->message, envelope->control, &fd, 1);
    envelope->message.msg_control = (void *)(address + offsetof(struct envelope, control));
}

static bool files_are_same(const struct visit *visit, int fd, int remote_fd)
{
    char name[32];
    snprintf(name, sizeof name, "fd/%d", remote_fd);
    struct stat ours;
    struct stat theirs;
    return fstat(fd, &ours) == 0 &&
           stat(proc_path(visit->thread.tracee.tid, name).text, &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

/* For a container whose profile forbids pidfd_getfd. The process must see the daemon's socket. */
static bool socket_feed_from_inside(struct visit *visit, int remote_fd)
{
    struct borrowed *thread = &visit->thread;
    uint64_t place = borrow_place(thread, visit->path, strlen(visit->path) + 1);
    int fd = (int)BORROW_CALL(thread, openat, (uint64_t)AT_FDCWD, place, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct envelope envelope;
    envelope_fill(&envelope, place, fd);
    bool is_fed = files_are_same(visit, visit->daemon_fd, fd) &&
                  borrow_place(thread, &envelope, sizeof envelope) &&
                  BORROW_CALL(thread, sendmsg, (uint64_t)remote_fd, place, MSG_DONTWAIT) == 0;
    BORROW_CALL(thread, close, (uint64_t)fd);
    return is_fed;
}

/* pidfd_getfd looks at the first thread's descriptors, which need not be those of this one. */
static bool socket_feed(struct visit *visit, int remote_fd)
{
    int fd = (int)syscall(SYS_pidfd_getfd, visit->pid_fd, remote_fd, 0);
    int error = errno;
    struct envelope envelope;
    envelope_fill(&envelope, (uintptr_t)&envelope, visit->daemon_fd);
    bool is_fed = fd >= 0 && files_are_same(visit, fd, remote_fd) &&
                  sendmsg(fd, &envelope.message, MSG_DONTWAIT) == 0;
    if (fd >= 0)
        close(fd);
    return is_fed || socket_feed_from_inside(visit, remote_fd) ||
           target_fail(visit->target,
                       "it cannot open %s, and pidfd_getfd cannot hand that to it: %s. Run "
                       "xrayctl as the process's user, or with sudo on the host",
                       visit->path,
                       fd < 0 ? strerror(error) : "its threads have descriptors of their own");
}

static bool answer_take(struct visit *visit, uint32_t answer, uint64_t invitation)
{
    char *other_dir = visit->result.other_dir;
    switch (answer) {
    case INVITATION_ACCEPTED:
        return true;
    case INVITATION_NOT_NOW:
        return fail_for_now(visit, "its producer library does not answer");
    case INVITATION_TAKEN:
        target_read(visit->target, invitation + offsetof(struct invitation, dir), other_dir,
                    sizeof visit->result.other_dir - 1);
        visit->result.is_passing = true;
        return target_fail(visit->target,
                           "it is connected to the daemon in %s. Name that with "
                           "--dir, as a user who may see it there",
                           other_dir);
    case INVITATION_NO_THREAD:
        return target_fail(visit->target, "the producer library cannot have a thread in it. See "
                                          "whether it has reached its limit of threads");
    case INVITATION_TORN:
        return target_fail(visit->target, "it was forked while its parent was being patched, and "
                                          "cannot be traced. Attach to another worker");
    default:
        return target_fail(visit->target,
                           "it could not connect to the daemon. Its /proc may not be "
                           "its own, or AppArmor or SELinux may forbid it");
    }
}

static bool library_load(struct visit *visit)
{
    uint64_t start = library_map(&visit->library, &visit->thread);
    if (!start)
        return false;
    visit->result.has_loaded = true;
    visit->survey.invitation.is_unlinked = 1;
    visit->survey.entry = survey_find_entry(visit->target, start);
    return visit->survey.entry ||
           target_fail(visit->target, PRELOAD_NAME " is older than this xrayctl. Reinstall xrayd");
}

static bool invitation_deliver(struct visit *visit)
{
    struct borrowed *thread = &visit->thread;
    struct invitation *invitation = &visit->survey.invitation;
    snprintf(invitation->dir, sizeof invitation->dir, "%s", visit->dir);
    uint64_t place = borrow_place(thread, invitation, sizeof *invitation);
    int64_t result =
        place ? BORROW_CALL(thread, socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, place)
              : -ENOMEM;
    if (result < 0)
        return target_fail(visit->target, "it cannot make a socket: %s", strerror((int)-result));
    if (!target_read(visit->target, place, invitation->sockets, sizeof invitation->sockets))
        return target_fail(visit->target, "it has ended");

    if (!socket_feed(visit, invitation->sockets[1]) ||
        !(visit->survey.entry || library_load(visit))) {
        for (size_t i = 0; i < 2; i++)
            BORROW_CALL(thread, close, (uint64_t)invitation->sockets[i]);
        return false;
    }
    uint32_t answer = 0;
    if (!borrow_place(thread, invitation, sizeof *invitation) ||
        !borrow_call(thread, visit->survey.entry, place, &answer))
        return target_fail(visit->target, "the producer library did not return");
    return answer_take(visit, answer, place);
}

static bool thread_visit(struct visit *visit)
{
    struct target *target = visit->target;
    struct thread_status status = thread_status_read(target->pid);
    if (status.tracer) {
        visit->result.is_passing = true; /* It may be `xrayctl stacks`. */
        return target_fail_forbidden(target, target->pid);
    }
    if (status.state == 'T')
        return target_fail(target, "it is stopped. Let it go on with `kill -CONT %d`", target->pid);
    pid_t tid = borrow_choose(target);
    if (!tid)
        return fail_for_now(visit, "each of its threads is waiting for a device, or in a transfer "
                                   "that attaching would cut short");
    status = thread_status_read(tid);
    if (!seccomp_allows_producer(target, tid, &status))
        return false;

    struct tracee tracee;
    if (!tracee_stop(&tracee, target, tid)) {
        visit->result.is_passing = true;
        return false;
    }
    struct thread_status now = thread_status_read(tid);
    if (now.seccomp != status.seccomp || now.seccomp_filters != status.seccomp_filters ||
        !borrow_begin(&visit->thread, &tracee, visit->survey.stub_room)) {
        tracee_release(&tracee);
        return fail_for_now(visit, "its thread could not be borrowed");
    }
    bool is_accepted = invitation_deliver(visit);
    borrow_end(&visit->thread);
    return is_accepted ||
           (visit->thread.is_lost && fail_for_now(visit, "its thread has ended or hangs"));
}

static bool visit_make(struct visit *visit)
{
    struct target *target = visit->target;
    snprintf(visit->path, sizeof visit->path, "%s/" SOCKET_INGEST, visit->dir);
    visit->daemon_fd = open(visit->path, O_PATH | O_CLOEXEC);
    if (visit->daemon_fd < 0)
        return target_fail(target, "cannot find %s: %s", visit->path, strerror(errno));
    visit->pid_fd = (int)syscall(SYS_pidfd_open, target->pid, 0);

    Dwfl *objects = objects_open(target, false);
    if (!survey_take(&visit->survey, target, objects)) {
        visit->result.is_passing = visit->survey.is_passing;
        return false;
    }
    return (visit->survey.entry ||
            library_prepare(&visit->library, target, objects, visit->survey.libc)) &&
           thread_visit(visit);
}

/* Two at once would load two libraries. What the first has mapped shows only after it is done. */
static bool visit_job(struct target *target, void *context, struct buffer *out)
{
    struct visit *visit = context;
    bool is_accepted = flock(target->memory_fd, LOCK_EX | LOCK_NB) == 0
                           ? target_read_mappings(target) && visit_make(visit)
                           : fail_for_now(visit, "another xrayctl is attaching to it");
    flock(target->memory_fd, LOCK_UN);
    buffer_append(out, &visit->result, sizeof visit->result);
    return is_accepted;
}

bool invite(struct target *target, const char *dir, struct invite_result *result)
{
    struct visit visit = {.target = target, .dir = dir};
    struct buffer reply = {0};
    bool is_accepted = helper_run(target, visit_job, &visit, &reply);
    *result = (struct invite_result){0};
    if (reply.size == sizeof *result)
        memcpy(result, reply.data, sizeof *result);
    buffer_release(&reply);
    return is_accepted;
}
