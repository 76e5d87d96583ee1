/*
 * `untidy KIND [PATH]` does something unusual to itself, says "ready", and then calls work() as
 * counted.c does.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define IS(name) (strcmp(argv[1], name) == 0)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

enum { SET_MDWE = 65 };

extern char header[] __asm__("__ehdr_start"), code_start[] __asm__("_init"), etext[];
volatile long total;

__attribute__((noinline)) void work(long amount)
{
    total += amount;
}

__attribute__((noinline)) void inspected(void)
{
    total++;
}

/* As a debugger does. */
static int set_breakpoint(void)
{
    return pwrite(open("/proc/self/mem", O_WRONLY), "\xcc", 1, (off_t)inspected) == 1;
}

static int move_to_anonymous_memory(char *start)
{
    start -= (size_t)start % 4096;
    size_t size = (etext - start + 4095) & ~4095L;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, start, size);
    mprotect(copy, size, PROT_READ | PROT_EXEC);
    return mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start;
}

/* As systemd's RestrictSUIDSGID=yes does. */
static int forbid_set_id_files(void)
{
    struct sock_filter code[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 7),
        LOAD(args[2]),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, O_CREAT),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, O_CREAT, 0, 4),
        LOAD(args[3]),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, S_ISUID),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, S_ISUID, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){10, code}) == 0;
}

int main(int argc, char **argv)
{
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IONBF, 0);
    int is_done = (IS("breakpoint") && set_breakpoint()) || IS("dlopen") ||
                  (IS("anonymous-code") && move_to_anonymous_memory(code_start)) ||
                  (IS("anonymous-header") && move_to_anonymous_memory(header)) ||
                  (IS("dlmopen") && dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW)) ||
                  (IS("no-set-id") && forbid_set_id_files()) ||
                  (IS("mdwe") && prctl(SET_MDWE, 1, 0, 0, 0) == 0) ||
                  (IS("no-threads") && setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}) == 0) ||
                  (IS("other-user") && setuid(65534) == 0);
    puts(is_done ? "ready" : "ready, but failed");
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        if (IS("dlopen") && argc > 2)
            dlopen(argv[2], RTLD_NOW);
        for (long i = atol(line); i > 0; i--)
            work(i);
        puts("done");
    }
    return 0;
}
