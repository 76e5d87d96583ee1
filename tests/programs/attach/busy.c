/*
 * `busy KIND` keeps its first thread, which is the one that gets borrowed, at work where that is
 * most awkward. It aborts if it notices anything, and says "fine" when its input ends.
 */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), abort()))

static atomic_bool is_over;
static atomic_long signals_sent, signals_taken;
static pthread_t first;

static void on_signal(int number)
{
    CHECK(number == SIGRTMIN);
    signals_taken++;
}

static void in_malloc(void)
{
    static char *blocks[256];
    for (int i = 0; i < 256; i++) {
        CHECK(!blocks[i] || blocks[i][0] == (char)i);
        free(blocks[i]);
        blocks[i] = malloc(1 + rand() % 4000);
        blocks[i][0] = (char)i;
    }
}

static void in_loader(void)
{
    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    CHECK(library && dlclose(library) == 0);
}

static void in_epoll(void)
{
    static int set = -1;
    set = set < 0 ? epoll_create1(0) : set;
    struct epoll_event event;
    CHECK(epoll_wait(set, &event, 1, 3) == 0 || (errno == EINTR && getenv("BEAR_EINTR")));
}

static void in_poll(void)
{
    CHECK(poll(NULL, 0, 3) == 0 || (errno == EINTR && getenv("BEAR_EINTR")));
}

static void in_fork(void)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        in_malloc();
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

#define GENERAL "rax, rbx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15"
#define VECTORS "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"

/* Spins with known values in the registers, the flags and the red zone. Returns 0 if they stay. */
long spin(void);
__asm__(".text; spin: push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        ".irp n, " VECTORS "; movq $77+\\n, -8-8*\\n(%rsp); movq -8-8*\\n(%rsp), %xmm\\n; .endr\n"
        ".set value, 1000; .irp r, " GENERAL "; mov $value, %\\r; .set value, value+1; .endr\n"
        "mov $100000, %ecx; stc; std; 1: loop 1b; cld; jnc 2f\n"
        ".set value, 1000; .irp r, " GENERAL
        "; cmp $value, %\\r; jne 2f; .set value, value+1; .endr\n"
        ".irp n, " VECTORS "; movq %xmm\\n, %rax; cmp $77+\\n, %rax; jne 2f\n"
        "cmp -8-8*\\n(%rsp), %rax; jne 2f; .endr\n"
        "xor %eax, %eax; jmp 3f; 2: mov $1, %eax\n"
        "3: pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; ret");

static void in_registers(void)
{
    errno = EDOM;
    CHECK(spin() == 0 && *(volatile int *)&errno == EDOM);
}

static void *watch_input(void *sends_signals)
{
    while (poll(&(struct pollfd){.events = POLLIN}, 1, 1) <= 0)
        signals_sent += sends_signals && pthread_kill(first, SIGRTMIN) == 0;
    is_over = 1;
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {{"malloc", in_malloc},    {"loader", in_loader}, {"epoll", in_epoll},
                 {"poll", in_poll},        {"fork", in_fork},     {"registers", in_registers},
                 {"signals", in_registers}};
    size_t kind = 0;
    while (strcmp(kinds[kind].name, argv[argc - 1]) != 0)
        kind++;
    signal(SIGRTMIN, on_signal);
    signal(SIGTRAP, on_signal);
    signal(SIGCONT, on_signal);
    first = pthread_self();
    pthread_t watcher;
    pthread_create(&watcher, NULL, watch_input, strcmp(argv[1], "signals") == 0 ? argv : NULL);
    puts("ready");
    fflush(stdout);

    while (!is_over)
        kinds[kind].run();
    pthread_join(watcher, NULL);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    CHECK(mask.__val[0] == 0 && signals_taken == signals_sent);
    puts("fine");
    return 0;
}
