#include "producer/base/clock.h"

#include <cpuid.h>

#include "producer/base/kernel.h"
#include "proto/base/elf_view.h"

#define CPUID_POWER_MANAGEMENT 0x80000007
enum { CPUID_INVARIANT_TSC = 1 << 8, BOOT_TRIES = 3 };

struct clock_source clock_source;

static void *vdso_function(const Elf64_Ehdr *header, const char *name)
{
    struct elf_view view;
    Elf64_Sym symbol;
    if (!header ||
        !elf_view_init(&view, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)) ||
        !elf_view_symbol(&view, ".dynsym", name, &symbol) || symbol.st_value >= view.size_bytes)
        return NULL;
    return (char *)header + symbol.st_value;
}

void clock_find_vdso(uintptr_t address)
{
    clock_source.vdso_clock_gettime = vdso_function((void *)address, "__vdso_clock_gettime");
    clock_source.vdso_getcpu = vdso_function((void *)address, "__vdso_getcpu");
}

void clock_choose(bool monotonic)
{
    unsigned unused[3];
    unsigned features = 0;
    __get_cpuid(CPUID_POWER_MANAGEMENT, &unused[0], &unused[1], &unused[2], &features);
    clock_source.monotonic = monotonic || !(features & CPUID_INVARIANT_TSC);
}

static uint64_t time_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec now = {0};
    KERNEL(clock_gettime, clock, &now);
    return time_ns(now);
}

uint64_t clock_monotonic_ns(void)
{
    if (!clock_source.vdso_clock_gettime)
        return clock_read_ns(CLOCK_MONOTONIC);
    struct timespec now = {0};
    clock_source.vdso_clock_gettime(CLOCK_MONOTONIC, &now);
    return time_ns(now);
}

/* The quickest of several tries is the one that nothing interrupted. */
uint64_t clock_boot_ns(void)
{
    uint64_t boot_ns = 0, least_ns = UINT64_MAX;
    for (int i = 0; i < BOOT_TRIES; i++) {
        uint64_t before_ns = clock_read_ns(CLOCK_MONOTONIC);
        uint64_t unix_ns = clock_read_ns(CLOCK_REALTIME);
        uint64_t span_ns = clock_read_ns(CLOCK_MONOTONIC) - before_ns;
        if (span_ns < least_ns) {
            least_ns = span_ns;
            boot_ns = unix_ns - (before_ns + span_ns / 2);
        }
    }
    return boot_ns;
}

uint32_t clock_cpu(void)
{
    unsigned cpu = 0;
    if (clock_source.vdso_getcpu)
        clock_source.vdso_getcpu(&cpu, NULL, NULL);
    return cpu;
}
