#include "producer/base/memory.h"

#include <fcntl.h>
#include <string.h>

static int zero_fd = -1;

void memory_open(void)
{
    zero_fd = (int)KERNEL(openat, AT_FDCWD, "/dev/zero", O_RDONLY | O_CLOEXEC);
}

void *memory_take(size_t size_bytes)
{
    int flags = MAP_PRIVATE | MAP_NORESERVE | (zero_fd < 0 ? MAP_ANONYMOUS : 0);
    return kernel_map(NULL, size_bytes, PROT_READ | PROT_WRITE, flags, zero_fd, 0);
}

void memory_give(const void *address, size_t size_bytes)
{
    if (address)
        KERNEL(munmap, address, size_bytes);
}

bool region_reserve(struct region *region, size_t size_bytes)
{
    if (size_bytes <= region->size_bytes)
        return true;
    struct region old = *region;
    size_bytes = page_ceiling(size_bytes > 2 * old.size_bytes ? size_bytes : 2 * old.size_bytes);
    char *bytes = memory_take(size_bytes);
    if (!bytes)
        return false;
    if (old.bytes)
        memcpy(bytes, old.bytes, old.size_bytes);
    *region = (struct region){bytes, size_bytes};
    region_release(&old);
    return true;
}

void region_release(struct region *region)
{
    memory_give(region->bytes, region->size_bytes);
    *region = (struct region){0};
}

const char *region_read(struct region *region, int fd)
{
    for (size_t used = 0; region_reserve(region, used + 2);) {
        long got = KERNEL(read, fd, region->bytes + used, region->size_bytes - used - 1);
        if (got < 0)
            break;
        used += (size_t)got;
        region->bytes[used] = '\0';
        if (got == 0)
            return region->bytes;
    }
    return NULL;
}
