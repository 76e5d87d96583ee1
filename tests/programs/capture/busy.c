/* Passes a text to step() under the conditions that its argument names. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static atomic_bool has_ended;

__attribute__((noinline)) long step(long number, const char *text)
{
    __asm__ volatile("" : : "r"(text) : "memory");
    return 2 * number + 1;
}

#ifdef CONFINED
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static int run_confined(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) != 0)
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

int main(int argc, char **argv)
{
#ifdef CONFINED
    return run_confined();
#endif
    pthread_t threads[2];
    if (argc == 1)
        return step(1, "secret") != 3;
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
