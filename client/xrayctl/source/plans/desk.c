#include "xrayctl/source/plans/desk.h"

#include <errno.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "proto/base/descriptors.h"
#include "proto/ingest/ingest.h"
#include "xrayctl/source/launch/launch.h"

/* A producer sends its question as soon as it has connected. */
enum { QUESTION_WAIT_S = 2, TURN_MAX = 16 };

bool desk_open(struct desk *desk, struct source *source, const struct options *options,
               const char *dir)
{
    *desk = (struct desk){.source = source,
                          .fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    wishes_read(&desk->wishes, options);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(desk->path, sizeof desk->path, "%.90s/" LAUNCH_PLANS_SOCKET, dir);
    memcpy(address.sun_path, desk->path, sizeof address.sun_path);
    if (bind(desk->fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(desk->fd, SOMAXCONN) != 0) {
        message("cannot listen on %s: %s", desk->path, strerror(errno));
        return false;
    }
    source_watch(source, desk->fd);
    return true;
}

void desk_close(struct desk *desk)
{
    if (!desk->source)
        return;
    source_unwatch(desk->source, desk->fd);
    /* A child of xrayctl may hold the socket too, so closing it would leave programs waiting. */
    shutdown(desk->fd, SHUT_RD);
    for (int fd; (fd = accept4(desk->fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        close(fd);
    close(desk->fd);
    wishes_release(&desk->wishes);
    buffer_release(&desk->said);
    desk->source = NULL;
}

static void plans_prepare(struct desk *desk, struct plans *plans, pid_t pid,
                          const struct plan_order *order)
{
    struct target target;
    /* One that cannot be looked into has ended, or will be reported as not connected. */
    if (target_open(&target, pid) && !plans_make(plans, &target, order))
        source_say(desk->source, "cannot plan for %s[%d]: %s", target.name, pid, target.error);
    target_close(&target);
    plans_say(plans, desk->source, &desk->said);
    desk->has_refused |= plans->outcome.is_hopeless;
}

static void question_answer(struct desk *desk, int fd, pid_t command, bool takes_all)
{
    static uint64_t biases[INGEST_OBJECTS_MAX];
    struct ucred peer;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = QUESTION_WAIT_S},
               sizeof(struct timeval));
    ssize_t size = TEMP_FAILURE_RETRY(recv(fd, biases, sizeof biases, 0));
    if (size <= 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return;
    size_t count = (size_t)size / sizeof *biases;
    bool is_chosen = count == 0 && (takes_all || peer.pid == command);
    struct plan_order order = {
        &desk->wishes, is_chosen ? ROLE_MEMBER : ROLE_BYSTANDER, .is_starting = true,
        .biases = {.data = (uint8_t *)biases, .size = count * sizeof *biases}};
    struct plans plans = {.fd = -1};
    if (is_chosen || desk->wishes.token)
        plans_prepare(desk, &plans, peer.pid, &order);

    DESCRIPTORS_ROOM(room, 1);
    struct msghdr answer = {.msg_iov = &(struct iovec){(void *)"", 1}, .msg_iovlen = 1};
    if (plans.fd >= 0)
        descriptors_put(&answer, room, &plans.fd, 1);
    sendmsg(fd, &answer, MSG_NOSIGNAL);
    plans_release(&plans);
}

void desk_serve(struct desk *desk, pid_t command, bool takes_all)
{
    for (int i = 0, fd;
         desk->source && i < TURN_MAX && (fd = accept4(desk->fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;
         i++) {
        question_answer(desk, fd, command, takes_all);
        close(fd);
    }
}
