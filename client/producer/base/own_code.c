#include "producer/base/own_code.h"

#include <elf.h>
#include <fcntl.h>
#include <stdatomic.h>

#include "producer/base/kernel.h"

/* From own_code.ld, which only the linked library has. */
extern const uint8_t own_code_start[] __attribute__((weak, visibility("hidden")));
extern const uint8_t own_code_end[] __attribute__((weak, visibility("hidden")));
extern const Elf64_Ehdr own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static atomic_bool is_enabled;

ALWAYS_RUNNABLE static size_t own_code_offset(void)
{
    const Elf64_Phdr *segments = (const void *)((const char *)&own_header + own_header.e_phoff);
    uintptr_t address = (uintptr_t)own_code_start - (uintptr_t)&own_header;
    size_t offset = 0;
    for (const Elf64_Phdr *at = segments; at < segments + own_header.e_phnum; at++) {
        if (at->p_type == PT_LOAD && at->p_offset == 0)
            address += at->p_vaddr;
    }
    for (const Elf64_Phdr *at = segments; at < segments + own_header.e_phnum; at++) {
        if (at->p_type == PT_LOAD && address - at->p_vaddr < at->p_filesz)
            offset = address - at->p_vaddr + at->p_offset;
    }
    return offset;
}

/* Where no memory may become executable, the program's file may still be mapped so. */
ALWAYS_RUNNABLE static bool own_code_map(size_t size_bytes)
{
    long fd = KERNEL(openat, AT_FDCWD, "/proc/thread-self/exe", O_RDONLY | O_CLOEXEC);
    size_t offset = own_code_offset(), same_bytes = 0;
    long copy =
        KERNEL(lseek, fd, 0, SEEK_END) < (long)(offset + size_bytes)
            ? -1
            : KERNEL(mmap, NULL, size_bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, offset);
    /* After `ld.so PROGRAM` it is another file. */
    while (copy > 0 && same_bytes < size_bytes &&
           ((const volatile uint8_t *)copy)[same_bytes] == own_code_start[same_bytes])
        same_bytes++;
    if (copy > 0)
        KERNEL(munmap, copy, size_bytes);
    bool is_mapped =
        same_bytes == size_bytes && KERNEL(mmap, own_code_start, size_bytes, PROT_READ | PROT_EXEC,
                                           MAP_PRIVATE | MAP_FIXED, fd, offset) > 0;
    KERNEL(close, fd);
    return is_mapped;
}

ALWAYS_RUNNABLE bool own_code_enable(void)
{
    size_t size_bytes = (uintptr_t)own_code_end - (uintptr_t)own_code_start;
    if (!atomic_load(&is_enabled) &&
        (size_bytes == 0 ||
         KERNEL(mprotect, own_code_start, size_bytes, PROT_READ | PROT_EXEC) == 0 ||
         own_code_map(size_bytes)))
        atomic_store(&is_enabled, true);
    return atomic_load(&is_enabled);
}
