/* Passes a text to step() under the conditions that its argument names. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_bool has_ended;

__attribute__((noinline)) long step(long number, const char *text)
{
    __asm__ volatile("" : : "r"(text) : "memory");
    return 2 * number + 1;
}

/* Its answer to process_vm_readv is `action`. With RAW it goes round the C library. */
static long confine(unsigned action)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET, action),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {4, rules};
    long result = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
#ifdef RAW
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(SYS_seccomp), "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(&filter)
                     : "rcx", "r11", "memory");
    return result;
#else
    return result | prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
#endif
}

static unsigned action_named(const char *name)
{
    return strcmp(name, "kill") == 0     ? SECCOMP_RET_KILL_PROCESS
           : strcmp(name, "refuse") == 0 ? SECCOMP_RET_ERRNO | EPERM
                                         : SECCOMP_RET_ALLOW;
}

#ifdef CONFINED
static int run_confined(void)
{
    if (confine(SECCOMP_RET_KILL_PROCESS) != 0)
        return 2;
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + 4096, 4096, PROT_NONE);
    errno = EDOM;
    step(1, "secret");
    step(2, (char *)0xdead0000beef);
    step(3, memset(pages + 4094, 'x', 2));
    return errno != EDOM;
}
#endif

static void *call_steadily(void *unused)
{
    for (long number = 0; !has_ended; number++) {
        char text[32];
        snprintf(text, sizeof text, "%ld", number);
        step(number, text);
        usleep(number % 16 == 0 ? 1000 : 0);
    }
    return unused;
}

static void *flip(void *page)
{
    while (!has_ended) {
        mprotect(page, 4096, PROT_NONE);
        mprotect(page, 4096, PROT_READ);
    }
    return NULL;
}

/* Beside a thread that takes a page away, and after adding a filter if `action` names one. */
static int run_sandboxed(const char *action)
{
    pthread_t thread;
    char own[] = "stack";
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_create(&thread, NULL, flip, strcpy(page, "here"));
    if (puts("ready") < 0 || fflush(stdout) != 0 || getchar() != EOF ||
        (action && confine(action_named(action)) != 0))
        return 2;
    step(-1, own);
    step(-2, "static");
    for (long number = 0; number < 2000; number++)
        step(number, page);
    has_ended = 1;
    return pthread_join(thread, NULL) || waitpid(-1, NULL, WNOHANG | __WALL) >= 0;
}

int main(int argc, char **argv)
{
#ifdef CONFINED
    return run_confined();
#endif
    pthread_t threads[2];
    if (argc == 1)
        return step(1, "secret") != 3;
    if (strcmp(argv[1], "sandboxed") == 0)
        return run_sandboxed(argv[2]);
    if (strcmp(argv[1], "under") == 0)
        return confine(action_named(argv[2])) || execl(argv[0], argv[0], "sandboxed", NULL);
    if (strcmp(argv[1], "vanishing") == 0) {
        char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        pthread_create(&threads[0], NULL, flip, strcpy(page, "here"));
        for (long number = 0; number < 20000; number++)
            step(number, page);
        has_ended = 1;
        return pthread_join(threads[0], NULL);
    }
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, call_steadily, NULL);
    while (getchar() != EOF)
        continue;
    has_ended = 1;
    return pthread_join(threads[0], NULL) | pthread_join(threads[1], NULL);
}
