/* Preloaded into memcached, which gets each page of 1 MiB from malloc while it holds a mutex. */
#include <stddef.h>
#include <unistd.h>

void *__libc_malloc(size_t size); /* NOLINT(bugprone-reserved-identifier) */

__attribute__((noinline)) void page_await(void)
{
    (void)!write(STDERR_FILENO, "getting a page\n", sizeof "getting a page\n" - 1);
    usleep(100000);
    __asm__ volatile("" ::: "memory");
}

void *malloc(size_t size)
{
    if (size == 1 << 20 && gettid() != getpid())
        page_await();
    return __libc_malloc(size);
}
