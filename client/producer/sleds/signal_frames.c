#include "producer/sleds/signal_frames.h"

#include <string.h>
#include <unistd.h>

#include "producer/base/confinement.h"
#include "producer/base/text.h"
#include "producer/sleds/mappings.h"

enum { STACK_MAX_BYTES = 1 << 20, SYSTEM_CALL_ARGUMENTS = 6 };

/* The file holds the number of its system call, the arguments, and then this. 0 if it runs. */
static uintptr_t stack_pointer_of(int tid, struct region *scratch)
{
    const char *text = confinement_read_thread_file(scratch, tid, "syscall");
    for (int i = 0; text && i <= SYSTEM_CALL_ARGUMENTS; i++)
        text = (text = strchr(text, 'x')) ? text + 1 : NULL;
    return text ? text_number(&text, 16) & -sizeof(uint64_t) : 0;
}

/* The thread may end meanwhile, and its stack be unmapped, so the kernel does the reading. */
static bool stack_copy(struct region *copy, uintptr_t address, size_t size_bytes)
{
    int fd = confinement_open_file("/proc/thread-self/mem");
    bool is_copied = region_reserve(copy, size_bytes) &&
                     KERNEL(lseek, fd, address, SEEK_SET) == (long)address &&
                     KERNEL(read, fd, copy->bytes, size_bytes) == (long)size_bytes;
    kernel_close(&fd);
    return is_copied;
}

bool thread_may_be_in_handler(int tid)
{
    struct region copy = {0};
    uintptr_t low = stack_pointer_of(tid, &copy);
    const struct mapping *stack = low && mappings_read() ? mappings_find(low) : NULL;
    size_t size_bytes = stack ? stack->high - low : SIZE_MAX;
    bool may_be = size_bytes > STACK_MAX_BYTES || !stack_copy(&copy, low, size_bytes);
    const uint64_t *words = (const uint64_t *)copy.bytes;
    for (size_t i = 0; !may_be && i + MACHINE_SIGNAL_FRAME_WORDS <= size_bytes / sizeof *words; i++)
        may_be = machine_is_signal_frame(words + i);
    region_release(&copy);
    return may_be;
}
