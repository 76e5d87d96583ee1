/*
 * The way in for `xrayctl --pid`. It runs on one of the program's threads, with signals blocked,
 * wherever that thread was: in malloc, in the loader, or in this library. So it waits for no lock.
 */
#include <linux/prctl.h>
#include <string.h>
#include <sys/socket.h>

#include "producer/base/own_code.h"
#include "producer/base/text.h"
#include "producer/send/invitation.h"
#include "producer/send/sender.h"
#include "producer/send/vetting.h"
#include "producer/start/interposed.h"
#include "producer/start/process.h"
#include "proto/base/descriptors.h"

enum { VARIABLES_MAX = 32, PLANS_WAIT_MS = 200, PLANS_POLL_US = 200 };

#define TEXT_OF(macro) TEXT_OF_WORD(macro)
#define TEXT_OF_WORD(word) #word

__asm__(".pushsection .note.xrayd, \"a\", @note\n"
        ".balign 4\n"
        ".long 2f - 1f, 4, " TEXT_OF(INVITATION_NOTE_TYPE) "\n"
                                                           "1: .asciz \"" INVITATION_NOTE_NAME
                                                           "\"\n"
                                                           "2: .balign 4\n"
                                                           ".long attached_start - .\n"
                                                           ".popsection");

static struct {
    _Atomic int busy_pid; /* A thread is in here, whose xrayctl may have died. */
    bool is_prepared;
    char dir[sizeof((struct invitation *)NULL)->dir];
} attached;

/* Each is -1 if it has not come. */
struct passed {
    int daemon_fd;
    int plans_fd;
};

static struct passed descriptors_receive(int socket)
{
    int fds[] = {-1, -1};
    DESCRIPTORS_ROOM(room, 2) = {0};
    struct msghdr message = {.msg_control = room, .msg_controllen = CMSG_LEN(sizeof fds)};
    if (KERNEL(recvmsg, socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) >= 0)
        descriptors_take(&message, fds);
    return (struct passed){fds[0], fds[1]};
}

/* Once the sender has told the daemon of the plans, xrayctl's request cannot overtake them. */
static bool plans_await_taking(void)
{
    for (uint64_t start_ms = clock_monotonic_ms(); plans_are_offered();
         kernel_sleep(PLANS_POLL_US)) {
        if (clock_monotonic_ms() - start_ms >= PLANS_WAIT_MS)
            return false;
        requests_ask(&wakeup.check);
    }
    return true;
}

static void prepare(struct invitation *invitation)
{
    char *variables[VARIABLES_MAX + 1] = {NULL};
    char *variable = invitation->environment;
    for (size_t i = 0; i < VARIABLES_MAX && *variable; variable += strlen(variable) + 1)
        variables[i++] = variable;
    process_prepare(invitation->program, variables);
    sender.settings.address_count = 0;
    sender.settings.plan_desk.sun_path[0] = '\0';
    sender.settings.wait = false;
    sender.objects.stand_ins = INTERPOSED_STAND_INS;
    attached.is_prepared = true;
}

/* There is none in a new copy of the library, or in a child without fork handlers. One may end. */
static enum invitation_answer sender_ensure(struct invitation *invitation)
{
    if (sender_is_ours())
        return INVITATION_ACCEPTED;
    int counter = PR_TSC_ENABLE;
    KERNEL(prctl, PR_GET_TSC, &counter);
    if (counter != PR_TSC_ENABLE)
        return INVITATION_NO_THREAD;
    if (!invitation->is_unlinked && !process_hand_over())
        return INVITATION_NOT_NOW;
    /* Nobody here will release it, and what it guards is half changed. */
    if (!lock_try(&sender.objects.lock))
        return INVITATION_TORN;
    lock_release(&sender.objects.lock);

    if (invitation->is_unlinked && !attached.is_prepared)
        prepare(invitation);
    else if (sender.pid != kernel_pid())
        sender_forget();
    else if (!kernel_thread_has_ended(atomic_load(&wakeup.sender_tid)))
        return INVITATION_NOT_NOW;
    sender.session.parent = (struct session_parent){0};
    vetting_expect(invitation->copying);
    return sender_start(-1) ? INVITATION_ACCEPTED : INVITATION_NO_THREAD;
}

static enum invitation_answer answer(struct invitation *invitation, struct passed passed)
{
    if (!invitation_is_reachable(passed.daemon_fd))
        return INVITATION_UNREACHABLE;
    enum invitation_answer readiness = sender_ensure(invitation);
    if (readiness != INVITATION_ACCEPTED)
        return readiness;
    bool has_offered = passed.plans_fd < 0 || plans_offer(passed.plans_fd);
    if (atomic_load(&sender.is_connected)) {
        if (!has_offered || !plans_await_taking())
            return INVITATION_NOT_NOW;
        const struct link *link = &sender.session.link;
        text_format(invitation->dir, sizeof invitation->dir, "%s",
                    link->address ? link->address->sun_path : attached.dir);
        char *socket_name = link->address ? strrchr(invitation->dir, '/') : NULL;
        if (socket_name)
            *socket_name = '\0';
        return INVITATION_TAKEN;
    }
    if (!invitation_offer(passed.daemon_fd))
        return INVITATION_NOT_NOW;
    memcpy(attached.dir, invitation->dir, sizeof attached.dir);
    return has_offered ? INVITATION_ACCEPTED : INVITATION_NOT_NOW;
}

static __attribute__((noinline)) enum invitation_answer
invitation_accept(struct invitation *invitation)
{
    struct passed passed = descriptors_receive(invitation->sockets[0]);
    KERNEL(close, invitation->sockets[0]);
    KERNEL(close, invitation->sockets[1]);

    enum invitation_answer result = INVITATION_NOT_NOW;
    if (atomic_exchange(&attached.busy_pid, kernel_pid()) != kernel_pid()) {
        result = answer(invitation, passed);
        atomic_store(&attached.busy_pid, 0);
    }
    kernel_close(&passed.daemon_fd);
    kernel_close(&passed.plans_fd);
    return result;
}

ALWAYS_RUNNABLE enum invitation_answer attached_start(struct invitation *invitation)
{
    if (own_code_enable())
        return invitation_accept(invitation);
    KERNEL(close, invitation->sockets[0]);
    KERNEL(close, invitation->sockets[1]);
    return INVITATION_NO_THREAD;
}
