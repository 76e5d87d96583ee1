/*
 * A little of everything that programs do, for comparing runs. Each line of input starts a round,
 * which prints a digest of its results. The exit status is a digest too.
 */
#include <complex.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#ifdef __clang__
#define PRESERVING __attribute__((preserve_most))
#else
#define PRESERVING
#endif

enum { STEPS = 400, THREADS = 2 };

static _Thread_local uint64_t digest;

APART static void mix(uint64_t value)
{
    digest = (digest ^ value) * 0x100000001b3;
}

APART static void mix_if_seven(int number)
{
    if (number % 10 == 7)
        mix(number);
}

APART __attribute__((cold)) static void mix_by_sign(long a, long b)
{
    if (a < b)
        mix(a);
}

APART PRESERVING static void rarely(void)
{
    digest++;
}

APART static long crowded(const volatile long *in)
{
    long a = in[0], b = in[1], c = in[2], d = in[3], e = in[4], f = in[5], g = in[6], h = in[7];
    long i = in[8], j = in[9];
    rarely();
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j;
}

APART static double sum_of(int count, ...)
{
    va_list values;
    va_start(values, count);
    double sum = 0;
    while (count-- > 0)
        sum += va_arg(values, double);
    va_end(values);
    return sum;
}

APART static long double third(long double value)
{
    return value / 3;
}

APART static double complex turn(double complex value)
{
    return __builtin_complex(-cimag(value), creal(value));
}

APART static unsigned __int128 square(uint64_t value)
{
    return (unsigned __int128)value * value;
}

static int is_odd(unsigned number);

APART static int is_even(unsigned number)
{
    return number == 0 ? 1 : is_odd(number - 1);
}

APART static int is_odd(unsigned number)
{
    return number == 0 ? 0 : is_even(number - 1);
}

APART static int compare(const void *a, const void *b)
{
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

APART static void descend(jmp_buf target, int depth)
{
    if (depth == 0)
        longjmp(target, 1);
    if (depth > 0)
        descend(target, depth - 1);
    mix(depth);
}

APART static void jump_back(int depth)
{
    jmp_buf target;
    if (setjmp(target) == 0)
        descend(target, depth);
}

APART static void *compute(void *seed)
{
    digest = (uintptr_t)seed;
    for (int step = 0; step < STEPS; step++) {
        long numbers[10];
        for (int i = 0; i < 10; i++)
            numbers[i] = (long)(digest >> 5 * i) % 1000;
        errno = step;
        mix_if_seven(step);
        mix_by_sign(numbers[0], numbers[1]);
        mix(crowded(numbers));
        mix((uint64_t)(sum_of(3, 0.5, (double)step, 2.25) * (double)third(step) * 64));
        mix((uint64_t)cimag(turn(__builtin_complex((double)step, 1.0))));
        mix((uint64_t)(square(digest) >> 64));
        mix(is_even(step % 20));
        mix(errno);
        qsort(numbers, 10, sizeof *numbers, compare);
        mix(numbers[5]);
        jump_back(step % 8);
    }
    return (void *)(uintptr_t)digest;
}

static ucontext_t contexts[2];

APART static void fiber(void)
{
    for (int i = 0;; i++) {
        mix_if_seven(i);
        swapcontext(&contexts[1], &contexts[0]);
    }
}

static volatile sig_atomic_t signal_count;

APART static void on_signal(int number)
{
    signal_count += number;
}

APART static void mix_child(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    mix(status);
}

APART static void use_the_system(void)
{
    raise(SIGUSR1);
    mix(signal_count);
    pid_t child = fork();
    if (child == 0)
        _exit((int)((uintptr_t)compute((void *)1) % 100));
    mix_child(child);
    /* No other child, descriptor or pending signal has appeared. */
    mix(wait(NULL));
    int fd = open("/dev/null", O_RDONLY);
    mix(fd);
    close(fd);
    sigset_t set;
    sigemptyset(&set);
    sigpending(&set);
    mix(sigisemptyset(&set));
    mix(usleep(100));
}

int main(void)
{
    static char stack[64 << 10];
    getcontext(&contexts[1]);
    contexts[1].uc_stack = (stack_t){stack, 0, sizeof stack};
    makecontext(&contexts[1], fiber, 0);
    signal(SIGUSR1, on_signal);
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        pthread_t threads[THREADS];
        for (uintptr_t i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, compute, (void *)(uintptr_t)(digest + i));
        for (int i = 0; i < STEPS; i++)
            swapcontext(&contexts[0], &contexts[1]);
        use_the_system();
        for (int i = 0; i < THREADS; i++) {
            void *result;
            pthread_join(threads[i], &result);
            mix((uintptr_t)result);
        }
        printf("round %016llx\n", (unsigned long long)digest);
    }
    return (int)(digest % 64);
}
