/*
 * How xrayctl gets the producer library into a running process, and connects it to a daemon.
 *
 * The usual way is to make a thread call dlopen. That deadlocks if the thread was stopped inside
 * malloc or the loader, and it needs the library's file to be in the process's container. So
 * xrayctl is the library's loader, and runs nothing in the process that takes a lock:
 *
 * 1. survey.h reads the process, and finds a producer that is there already, or the C library.
 * 2. seccomp.h makes sure that no filter would kill the process for what follows.
 * 3. borrow.h stops one thread at a harmless moment. That thread now makes system calls for
 *    xrayctl, while the others run on.
 * 4. The thread makes a socket pair, through which it gets a descriptor of the daemon's socket
 *    file. So it needs no path, and yet the daemon learns who connects from the kernel.
 *    The plans for its binaries that have no sleds come the same way.
 * 5. library.h has the thread map the library from a memfd, with its imports bound beforehand.
 * 6. The thread calls the library with an invitation (proto/ingest/invitation.h). The library
 *    starts a thread of its own, which connects. The borrowed thread goes back to its work.
 *
 * Whatever can refuse comes before the library has a thread, so a failure leaves nothing behind.
 * All of it runs in a helper process (helper.h), which finishes even if xrayctl is killed.
 */
#include "xrayctl/source/attach/invite.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/base/descriptors.h"
#include "proto/base/sockets.h"
#include "proto/ingest/plan.h"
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
    int plans_fd;
    struct survey survey;
    struct library library;
    uint64_t library_start; /* If this visit has mapped it. */
    struct borrowed thread;
    struct invite_result result;
};

static bool fail_for_now(struct visit *visit, const char *why)
{
    visit->result.is_passing = true;
    return target_fail(visit->target, "%s", why);
}

/* What sendmsg needs to pass the descriptors. */
struct envelope {
    struct msghdr message;
    DESCRIPTORS_ROOM(control, 2);
};

/* `address` is where the envelope will be in the sender's memory. */
static void envelope_fill(struct envelope *envelope, uint64_t address, int fd, int plans_fd)
{
    *envelope = (struct envelope){0};
    descriptors_put(&envelope->message, envelope->control, (int[]){fd, plans_fd},
                    plans_fd < 0 ? 1 : 2);
    envelope->message.msg_control = (void *)(address + offsetof(struct envelope, control));
}

/* Has the process make a memfd, and fills that. Returns its number there, or -1. */
static int plans_copy_inside(struct visit *visit)
{
    struct borrowed *thread = &visit->thread;
    uint64_t name = borrow_place(thread, PLANS_FILE_NAME, sizeof PLANS_FILE_NAME);
    int remote_fd = (int)BORROW_CALL(thread, memfd_create, name, MFD_CLOEXEC);
    char path[32];
    snprintf(path, sizeof path, "fd/%d", remote_fd);
    int fd = open(proc_path(thread->tracee.tid, path).text, O_WRONLY | O_CLOEXEC);
    off_t size_bytes = lseek(visit->plans_fd, 0, SEEK_END);
    bool is_copied =
        fd >= 0 && sendfile(fd, visit->plans_fd, &(off_t){0}, (size_t)size_bytes) == size_bytes;
    if (fd >= 0)
        close(fd);
    if (!is_copied && remote_fd >= 0)
        BORROW_CALL(thread, close, (uint64_t)remote_fd);
    return is_copied ? remote_fd : -1;
}

/* For a container whose profile forbids pidfd_getfd. The process must see the daemon's socket. */
static bool socket_feed_from_inside(struct visit *visit, int remote_fd)
{
    struct borrowed *thread = &visit->thread;
    uint64_t place = borrow_place(thread, visit->path, strlen(visit->path) + 1);
    int fd = (int)BORROW_CALL(thread, openat, (uint64_t)AT_FDCWD, place, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return false;
    int plans_fd = visit->plans_fd < 0 ? -1 : plans_copy_inside(visit);
    struct envelope envelope;
    envelope_fill(&envelope, place, fd, plans_fd);
    bool is_fed = (plans_fd < 0) == (visit->plans_fd < 0) &&
                  thread_descriptor_is(thread->tracee.tid, fd, visit->daemon_fd) &&
                  borrow_place(thread, &envelope, sizeof envelope) &&
                  BORROW_CALL(thread, sendmsg, (uint64_t)remote_fd, place, MSG_DONTWAIT) == 0;
    BORROW_CALL(thread, close, (uint64_t)fd);
    if (plans_fd >= 0)
        BORROW_CALL(thread, close, (uint64_t)plans_fd);
    return is_fed;
}

static bool socket_feed(struct visit *visit, int remote_fd)
{
    int fd = target_copy_descriptor(visit->target, visit->thread.tracee.tid, remote_fd);
    int error = errno;
    struct envelope envelope;
    envelope_fill(&envelope, (uintptr_t)&envelope, visit->daemon_fd, visit->plans_fd);
    bool is_fed = fd >= 0 && sendmsg(fd, &envelope.message, MSG_DONTWAIT) == 0;
    if (fd >= 0)
        close(fd);
    return is_fed || socket_feed_from_inside(visit, remote_fd) ||
           target_fail(visit->target,
                       "it cannot open %s, and pidfd_getfd cannot hand that to it: %s. Run "
                       "xrayctl as the process's user, or with sudo on the host",
                       visit->path,
                       error == EBADF ? "its threads have descriptors of their own"
                                      : strerror(error));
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

/* Only while nothing runs in it. */
static void library_unload(struct visit *visit)
{
    if (visit->result.has_loaded)
        library_unmap(&visit->library, &visit->thread, visit->library_start);
    visit->result.has_loaded = false;
}

static bool library_load(struct visit *visit)
{
    struct target *target = visit->target;
    visit->library_start = library_map(&visit->library, &visit->thread);
    if (!visit->library_start)
        return false;
    visit->result.has_loaded = true;
    visit->survey.invitation.is_unlinked = 1;
    struct object_cursor object;
    if (target_read_mappings(target) && objects_find(target, visit->library_start, &object))
        visit->survey.entry = survey_find_entry(target, &object);
    if (visit->survey.entry)
        return true;
    library_unload(visit);
    return target_fail(target, PRELOAD_NAME " is older than this xrayctl. Reinstall xrayd");
}

/* PR_SET_MDWE and security modules answer for a page of the scratch memory as they do for code. */
static bool code_may_be_patched(struct borrowed *thread)
{
    int64_t result = BORROW_CALL(thread, mprotect, thread->scratch, PAGE_SIZE,
                                 PROT_READ | PROT_WRITE | PROT_EXEC);
    return result != -EACCES && result != -EPERM;
}

static bool invitation_deliver(struct visit *visit)
{
    struct borrowed *thread = &visit->thread;
    struct invitation *invitation = &visit->survey.invitation;
    snprintf(invitation->dir, sizeof invitation->dir, "%s", visit->dir);
    uint64_t place = borrow_place(thread, invitation, sizeof *invitation);
    if (place && !code_may_be_patched(thread))
        return target_fail(visit->target,
                           "it may not change its own code, which tracing needs. Allow that, as "
                           "with MemoryDenyWriteExecute=no, or see what SELinux has logged");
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
    if (answer == INVITATION_NO_THREAD || answer == INVITATION_UNREACHABLE)
        library_unload(visit);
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
    pid_t tid = borrow_choose(target, 0);
    status = thread_status_read(tid);
    if (tid && !seccomp_allows_producer(target, tid, &status, &visit->survey.invitation.copying))
        return false;
    /* Judging a filter takes longer than a harmless moment lasts. */
    if (!tid || (status.seccomp && !borrow_choose(target, tid)))
        return fail_for_now(visit,
                            "each of its threads is in a call that attaching would change: a "
                            "large transfer, a wait for a device, or one whose timeout would "
                            "start over. Try again when it has work to do");

    struct tracee tracee;
    if (!tracee_stop(&tracee, target, tid)) {
        visit->result.is_passing = true;
        return false;
    }
    struct thread_status now = thread_status_read(tid);
    bool is_confined_alike =
        now.seccomp == status.seccomp && now.seccomp_filters == status.seccomp_filters;
    if (!is_confined_alike || !borrow_begin(&visit->thread, &tracee)) {
        tracee_release(is_confined_alike ? &visit->thread.tracee : &tracee);
        return fail_for_now(visit, "its thread could not be borrowed");
    }
    bool is_accepted = invitation_deliver(visit);
    borrow_end(&visit->thread);
    return is_accepted ||
           (visit->thread.tracee.is_lost && fail_for_now(visit, "its thread has ended or hangs"));
}

static bool visit_make(struct visit *visit)
{
    struct target *target = visit->target;
    snprintf(visit->path, sizeof visit->path, "%s/" SOCKET_INGEST, visit->dir);
    visit->daemon_fd = open(visit->path, O_PATH | O_CLOEXEC);
    if (visit->daemon_fd < 0)
        return target_fail(target, "cannot find %s: %s", visit->path, strerror(errno));

    Dwfl *objects = objects_open(target, false);
    if (!survey_take(&visit->survey, target, objects, visit->plans_fd >= 0)) {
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
    bool is_accepted = target_lock(target, false)
                           ? target_read_mappings(target) && visit_make(visit)
                           : fail_for_now(visit, "another xrayctl is attaching to it");
    buffer_append(out, &visit->result, sizeof visit->result);
    return is_accepted;
}

bool invite(struct target *target, const char *dir, int plans_fd, struct invite_result *result)
{
    struct visit visit = {.target = target, .dir = dir, .plans_fd = plans_fd};
    struct buffer reply = {0};
    bool is_accepted = helper_run(target, visit_job, &visit, &reply);
    *result = (struct invite_result){0};
    if (reply.size == sizeof *result)
        memcpy(result, reply.data, sizeof *result);
    buffer_release(&reply);
    return is_accepted;
}
