/* Programs that handle their own code, threads and namespaces, and expect to be alone in that. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../modes.h"

enum { PAGE_BYTES = 4096, STACK_BYTES = 64 << 10, STEPS = 20000 };

/* gcc builds this file too. */
#define STEP(name)                                                                                 \
    __attribute__((noinline, used)) static void name(void)                                         \
    {                                                                                              \
        WORK();                                                                                    \
    }
STEP(tick)
STEP(child_tick)

static int code_add(struct dl_phdr_info *object, size_t unused, void *sum)
{
    (void)unused;
    for (const Elf64_Phdr *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++) {
        const volatile uint8_t *code = (const uint8_t *)(object->dlpi_addr + at->p_vaddr);
        for (size_t i = 0; at->p_type == PT_LOAD && at->p_flags & PF_X && i < at->p_filesz; i++)
            *(uint64_t *)sum = *(uint64_t *)sum * 31 + code[i];
    }
    return 0;
}

/* Prints a sum of all of its code and its libraries', and how many pages of code are writable. */
static void checks_its_code(void)
{
    for (char text[64] = "ready"; say_and_wait(text);) {
        tick();
        uint64_t sum = 0, writable = 0, low, high;
        dl_iterate_phdr(code_add, &sum);
        char mode[5];
        FILE *maps = fopen("/proc/self/maps", "r");
        // NOLINTNEXTLINE(cert-err34-c)
        while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &low, &high, mode) == 3)
            writable += strncmp(mode, "rwx", 3) == 0 ? (high - low) / PAGE_BYTES : 0;
        fclose(maps);
        snprintf(text, sizeof text, "code %lx with %lu writable", sum, writable);
    }
}

static void code_protect(const void *code, int more)
{
    REQUIRE(mprotect((void *)((uintptr_t)code & -PAGE_BYTES), PAGE_BYTES,
                     PROT_READ | PROT_EXEC | more) == 0);
}

static void checks_its_writable_code(void)
{
    code_protect(tick, PROT_WRITE);
    checks_its_code();
}

int answer(void);
__asm__(".text\n.p2align 4\nanswer: mov $0, %eax\nret");

static void *mock_again_and_again(void *unused)
{
    for (uint8_t value = 0;; value++) {
        code_protect(answer, PROT_WRITE);
        ((volatile uint8_t *)answer)[1] = value;
        code_protect(answer, 0);
        REQUIRE(answer() == value);
        tick();
    }
    return unused;
}

/* As a hooking library does. */
static void patches_itself(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, mock_again_and_again, NULL) == 0);
    say_and_wait("ready");
}

static int code_find(struct dl_phdr_info *object, size_t unused, void *range)
{
    (void)unused;
    for (const Elf64_Phdr *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++) {
        uintptr_t start = object->dlpi_addr + at->p_vaddr, low = start & -PAGE_BYTES;
        if (at->p_type == PT_LOAD && at->p_flags & PF_X)
            *(struct iovec *)range = (struct iovec){(void *)low, start + at->p_memsz - low};
    }
    return 1;
}

/* As for huge pages. The function that does it lies in a library, and takes its time. */
static void moves_its_code(void)
{
    struct iovec code;
    dl_iterate_phdr(code_find, &code);
    void (*move)(void *, size_t) = dlsym(dlopen("./mover", RTLD_NOW), "code_move");
    tick();
    move(code.iov_base, code.iov_len);
    tick();
}

static void child_await(pid_t child)
{
    int status = -1;
    REQUIRE(waitpid(child, &status, __WALL) == child && status == 0);
}

static atomic_bool helper_may_start;

static int helper(void *unused)
{
    (void)unused;
    while (!helper_may_start)
        sched_yield();
    for (int i = 0; i < STEPS; i++)
        child_tick();
    return 0;
}

static void work_beside_helper(char *stack, int flags, bool waits)
{
    helper_may_start = !waits;
    pid_t child = clone(helper, stack + STACK_BYTES, CLONE_VM | SIGCHLD | flags, NULL);
    if (waits)
        say_and_wait("ready");
    tick();
    helper_may_start = true;
    for (int i = 1; i < STEPS; i++)
        tick();
    child_await(child);
}

static char helper_stack[STACK_BYTES] __attribute__((aligned(16)));

static void has_helper(void)
{
    work_beside_helper(helper_stack, 0, false);
}

static void has_helper_on_its_stack(void)
{
    char stack[STACK_BYTES] __attribute__((aligned(16)));
    work_beside_helper(stack, 0, false);
}

static void waits_for_helper(void)
{
    char stack[STACK_BYTES] __attribute__((aligned(16)));
    work_beside_helper(stack, CLONE_VFORK, false);
}

static void has_old_helper(void)
{
    work_beside_helper(helper_stack, 0, true);
}

static void unshares(void)
{
    tick();
    REQUIRE(unshare(CLONE_NEWUSER) == 0);
    child_tick();
}

static void unshares_by_number(void)
{
    tick();
    REQUIRE(syscall(SYS_unshare, CLONE_NEWUSER | CLONE_NEWNS) == 0);
    child_tick();
}

static void unshares_in_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        unshares();
        exit(0);
    }
    child_await(child);
}

static void joins_namespace(void)
{
    int ready[2];
    REQUIRE(pipe(ready) == 0);
    pid_t child = fork();
    if (child == 0) {
        REQUIRE(unshare(CLONE_NEWUSER) == 0 && write(ready[1], "", 1) == 1);
        pause();
    }
    char path[64];
    REQUIRE(read(ready[0], path, 1) == 1);
    snprintf(path, sizeof path, "/proc/%d/ns/user", child);
    tick();
    int result = setns(open(path, O_RDONLY), CLONE_NEWUSER);
    kill(child, SIGKILL);
    REQUIRE(result == 0);
    child_tick();
}

/* After this the kernel allows no new thread. */
static void unshares_pids(void)
{
    REQUIRE(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
    errno = 0;
    REQUIRE(unshare(-1) == -1 && errno == EINVAL);
}

/* As libpsx does, it signals every other thread and waits until each has answered or ended. */
static void signal_each_thread(int number)
{
    say_and_wait("ready");
    DIR *tasks = opendir("/proc/self/task");
    for (const struct dirent *task; (task = readdir(tasks));) {
        long tid = strtol(task->d_name, NULL, 10);
        while (tid != 0 && tid != getpid() && syscall(SYS_tgkill, getpid(), tid, number) == 0)
            usleep(1000);
    }
    closedir(tasks);
    say_and_wait("alone");
}

static void broadcasts(void)
{
    signal_each_thread(33);
}

static void broadcasts_sigsys(void)
{
    signal_each_thread(SIGSYS);
}

MAIN_WITH_MODES(MODE(checks_its_code), MODE(checks_its_writable_code), MODE(patches_itself),
                MODE(moves_its_code), MODE(has_helper), MODE(has_helper_on_its_stack),
                MODE(waits_for_helper), MODE(has_old_helper), MODE(unshares),
                MODE(unshares_by_number), MODE(unshares_in_child), MODE(joins_namespace),
                MODE(unshares_pids), MODE(broadcasts), MODE(broadcasts_sigsys))
