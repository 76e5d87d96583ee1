/*
 * `waiting KIND [MS [again]]` says "waiting", waits in that kind of call, and prints how the call
 * ended and after how long. The calls wait for standard input, SIGUSR1 or the timeout, whichever
 * they can.
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static const char *kind;
static int timeout_ms = -1;

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void on_signal(int number)
{
    (void)number;
}

static inline __attribute__((always_inline)) long call_kernel(char *scratch)
{
    struct timespec time = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    sigset_t signals;
    sigemptyset(&signals);
    if (strcmp(kind, "poll") == 0)
        return poll(&(struct pollfd){.events = POLLIN}, 1, timeout_ms);
    if (strcmp(kind, "nanosleep") == 0)
        return nanosleep(&time, NULL);
    if (strcmp(kind, "sleep") == 0)
        return nanosleep(&time, &time);
    if (strcmp(kind, "read") == 0)
        return read(0, scratch, 1);
    if (strcmp(kind, "sigtimedwait") == 0) {
        sigaddset(&signals, SIGUSR1);
        return sigtimedwait(&signals, NULL, &time);
    }
    if (strcmp(kind, "recv") == 0) {
        int ends[2];
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
        struct timeval limit = {time.tv_sec, time.tv_nsec / 1000};
        setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
        return recv(ends[0], scratch, 1, 0);
    }
    int set = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(set, EPOLL_CTL_ADD, 0, &event);
    if (strcmp(kind, "epoll_pwait") == 0)
        return epoll_pwait(set, &event, 1, timeout_ms, &signals);
    return epoll_wait(set, &event, 1, timeout_ms);
}

__attribute__((noinline)) long wait_once(void)
{
    char scratch[1];
    return call_kernel(scratch);
}

/* Its caller can be found only through r15, so the thread must be stopped to unwind it. */
long wait_behind_r15(void);
__asm__(
    ".text; .type wait_behind_r15, @function; wait_behind_r15: .cfi_startproc;"
    "push %r15; .cfi_def_cfa_offset 16; .cfi_offset r15, -16;"
    "mov %rsp, %r15; .cfi_def_cfa_register r15; call wait_once;"
    "pop %r15; .cfi_def_cfa rsp, 8; ret; .cfi_endproc; .size wait_behind_r15, .-wait_behind_r15");

/* Writes more to standard error than a pipe holds. */
__attribute__((noinline)) long flood(void)
{
    static char bytes[1 << 20];
    return write(2, bytes, sizeof bytes);
}

int main(int argc, char **argv)
{
    kind = argv[1];
    timeout_ms = argc > 2 ? atoi(argv[2]) : -1;
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGUSR1, on_signal);
    if (strcmp(kind, "write") == 0)
        dup2(1, 2);
    else
        puts("waiting");
    fflush(stdout);

    long start_ms = now_ms();
    long result = strcmp(kind, "write") == 0 ? flood() : wait_behind_r15();
    while (argc > 3 && result < 0 && errno == EAGAIN)
        result = wait_behind_r15();
    int error = result < 0 ? errno : 0;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    printf("\n{'result':%ld,'errno':%d,'ms':%ld,'mask':%lu}\n", result, error, now_ms() - start_ms,
           blocked.__val[0]);
    return 0;
}
