/* Things that a tracer could break. Each mode checks its own results, and exits 0 if they hold. */
#include <errno.h>
#include <fcntl.h>
#include <immintrin.h>
#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xrayd/producer.h>

#include "../modes.h"

/* So that it also links without the library, to have it preloaded. */
#pragma weak xrayd_event

#define AVX2 __attribute__((target("avx2")))

TRACED static void tick(void)
{
    WORK();
}

TRACED_WITH_ARGUMENT static void mark(long value)
{
    USE(value);
}

AVX2 TRACED static __m256i add_vectors(__m256i a, __m256i b)
{
    WORK();
    return _mm256_add_epi64(a, b);
}

TRACED static long add_words(long a, long b, long c, long d, long e, long f)
{
    WORK();
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f;
}

/* Enough to go round the ring, so that every slow path is taken with the registers in use. */
AVX2 UNTRACED static void registers(void)
{
    static char payload[300];
    for (long i = 0; i < 60000; i++) {
        errno = EILSEQ;
        __m256i sum = add_vectors(_mm256_set1_epi64x(i), _mm256_set_epi64x(i + 3, i + 2, i + 1, i));
        REQUIRE(sum[0] == 2 * i && sum[1] == 2 * i + 1 && sum[2] == 2 * i + 2 &&
                sum[3] == 2 * i + 3);
        REQUIRE(add_words(i, i + 1, i + 2, i + 3, i + 4, i + 5) == 21 * i + 70);
        xrayd_event(payload, (size_t)i % sizeof payload);
        REQUIRE(errno == EILSEQ);
    }
}

__attribute__((ms_abi)) TRACED static long multiply(long a, long b)
{
    WORK();
    return a * b;
}

/* It may keep its arguments where they came, since that convention makes the callee save them. */
UNTRACED long weigh(long a, long b);
UNTRACED long weigh(long a, long b)
{
    long product = multiply(a, b);
    __asm__ volatile("" : "+D"(a), "+S"(b));
    return product + 7 * a + 11 * b;
}

UNTRACED static void conventions(void)
{
    for (volatile long i = 0; i < 1000; i++)
        REQUIRE(weigh(i, 3) == 10 * i + 33);
}

/* As an optimised __xray_typedevent may do, by mistake. */
UNTRACED static void type_for_pointer(void)
{
    xrayd_event((const void *)7, 1);
}

static volatile sig_atomic_t alarms;
static sigjmp_buf alarm_target;

UNTRACED static void alarms_start(void (*handler)(int), long interval_us)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, interval_us}, {0, interval_us}}, NULL);
}

TRACED static void on_alarm(int number)
{
    xrayd_event(&number, sizeof number);
    alarms++;
}

UNTRACED static void signals(void)
{
    long ticks = 0;
    alarms_start(on_alarm, 50);
    for (; alarms < 300 && ticks < 1000000; ticks++)
        tick();
    alarms_start(SIG_IGN, 0);
    fprintf(stderr, "{'tick':%ld,'on_alarm':%d}\n", ticks, alarms);
}

UNTRACED static void jump_on_alarm(int number)
{
    alarms++;
    siglongjmp(alarm_target, number);
}

UNTRACED static void signals_that_jump(void)
{
    if (sigsetjmp(alarm_target, 1) == 0)
        alarms_start(jump_on_alarm, 100);
    while (alarms < 50)
        tick();
    alarms_start(SIG_IGN, 0);
    mark(1);
}

/* With it blocked here, only a thread of the library could take it, and that would be fatal. */
UNTRACED static void blocked_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR1);
    tick();
    say_and_wait("sent");
    REQUIRE(sigwaitinfo(&set, NULL) == SIGUSR1);
    for (int number = 1; number < SIGSYS; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        REQUIRE(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
}

UNTRACED static void child_await(pid_t child)
{
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

UNTRACED static void forks(void)
{
    mark(1);
    pid_t child = fork();
    if (child == 0) {
        mark(2);
        exit(0);
    }
    child_await(child);
    mark(3);
}

/* _Fork runs no fork handlers. */
UNTRACED static void raw_fork(void)
{
    mark(1);
    pid_t child = _Fork();
    mark(child == 0 ? 2 : 3);
    if (child == 0)
        exit(0);
    child_await(child);
}

UNTRACED static void vforks(void)
{
    for (int i = 0; i < 100; i++) {
        mark(1);
        pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        if (child == 0) {
            mark(2); // NOLINT(clang-analyzer-unix.Vfork)
            _exit(0);
        }
        child_await(child);
    }
}

UNTRACED static void forks_for_each_line(void)
{
    while (say_and_wait("ready")) {
        pid_t child = fork();
        if (child == 0) {
            tick();
            exit(0);
        }
        child_await(child);
    }
}

UNTRACED static void fork_on_alarm(int number)
{
    (void)number;
    pid_t child = fork();
    alarms = child == 0 ? INT_MAX : alarms + 1;
    if (child != 0)
        child_await(child);
    if (child != 0 && alarms < 30)
        ualarm(200, 0);
}

/* The child returns into whatever record the signal interrupted. */
UNTRACED static void forks_in_signal_handler(void)
{
    signal(SIGALRM, fork_on_alarm);
    ualarm(200, 0);
    while (alarms < 30)
        tick();
}

/* With no C library to count its threads, the process ends with the last. */
UNTRACED static void ends_its_only_thread(void)
{
    syscall(SYS_exit, 7);
}

UNTRACED static void forbids_the_tsc(void)
{
    tick();
    REQUIRE(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    tick();
}

UNTRACED static void writes_its_code(void)
{
    volatile char *code = (volatile char *)writes_its_code;
    REQUIRE(mprotect((void *)((uintptr_t)code & -4096), 4096, PROT_READ | PROT_WRITE | PROT_EXEC) ==
            0);
    while (say_and_wait("writable")) {
        tick();
        *code = *code;
    }
}

UNTRACED static void execs(void)
{
    mark(1);
    execl("/proc/self/exe", "harm", "after_exec", NULL);
    REQUIRE(!"exec");
}

UNTRACED static void after_exec(void)
{
    mark(2);
}

UNTRACED static void descriptors(void)
{
    enum { FD_END = 800 };
    say_and_wait("ready");
    int file = open("victim", O_RDWR | O_CREAT | O_APPEND, 0600);
    for (int fd = STDERR_FILENO + 1; fd < FD_END; fd++)
        REQUIRE(dup2(file, fd) == fd);
    while (say_and_wait("reused"))
        tick();
    struct stat status;
    for (int fd = STDERR_FILENO + 1; fd < FD_END; fd++)
        REQUIRE(fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0);
}

TRACED static void say_goodbye(void)
{
    printf("flushed at exit\n");
    WORK();
}

UNTRACED static void *outlive(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    tick();
    return NULL;
}

UNTRACED static void main_thread_exits(void)
{
    static pthread_t self;
    self = pthread_self();
    atexit(say_goodbye);
    pthread_t other;
    REQUIRE(pthread_create(&other, NULL, outlive, &self) == 0);
    pthread_exit(NULL);
}

TRACED static void die(void)
{
    const char *how = getenv("DIE_BY");
    xrayd_event("last words", 10);
    if (how && strcmp(how, "_exit") == 0)
        _exit(3);
    raise(how && strcmp(how, "SIGSEGV") == 0 ? SIGSEGV : SIGKILL);
    WORK();
}

TRACED static void crashes(void)
{
    say_and_wait("ready");
    for (int i = 0; i < 1000; i++)
        tick();
    die();
    WORK();
}

UNTRACED static void count_threads(void)
{
    struct stat status;
    REQUIRE(stat("/proc/self/task", &status) == 0);
    tick();
    printf("%d threads\n", (int)status.st_nlink - 2);
}

MAIN_WITH_MODES(MODE(registers), MODE(conventions), MODE(type_for_pointer), MODE(signals),
                MODE(signals_that_jump), MODE(blocked_signal), MODE(forks), MODE(raw_fork),
                MODE(execs), MODE(after_exec), MODE(descriptors), MODE(main_thread_exits),
                MODE(crashes), MODE(count_threads), MODE(vforks), MODE(forks_for_each_line),
                MODE(forks_in_signal_handler), MODE(ends_its_only_thread), MODE(writes_its_code),
                MODE(forbids_the_tsc))
