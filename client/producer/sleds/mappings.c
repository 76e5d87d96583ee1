#include "producer/sleds/mappings.h"

#include <string.h>

#include "producer/base/confinement.h"
#include "producer/base/text.h"

struct mappings mappings;

static struct region text, table;

/* A line is "low-high rwxp offset major:minor inode path". */
static struct mapping mapping_parse(const char *line)
{
    struct mapping mapping = {.low = text_number(&line, 16)};
    line++;
    mapping.high = text_number(&line, 16);
    mapping.protection = (line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) |
                         (line[3] == 'x' ? PROT_EXEC : 0);
    mapping.is_shared = line[4] == 's';
    line += sizeof " rwxp" - 1;
    mapping.offset = text_number(&line, 16);
    line = strchr(line + 1, ' ');
    mapping.inode = text_number(&line, 10);
    while (*line == ' ')
        line++;
    mapping.path = line;
    return mapping;
}

bool mappings_read(void)
{
    /* Unlike /proc/self, this still works once the main thread has ended. */
    char *line = (char *)confinement_read_file(&text, "/proc/thread-self/maps");
    if (!line)
        return false;
    size_t count = 0;
    for (char *end; (end = memchr(line, '\n', (size_t)(text.bytes + text.size_bytes - line))) &&
                    *line && region_reserve(&table, (count + 1) * sizeof(struct mapping));
         line = end + 1) {
        *end = '\0';
        ((struct mapping *)table.bytes)[count++] = mapping_parse(line);
    }
    mappings = (struct mappings){(struct mapping *)table.bytes, count};
    return true;
}

struct mapping *mappings_find(uintptr_t address)
{
    /* A patch asks about one mapping thousands of times. */
    static size_t last;
    if (last < mappings.count && address >= mappings.all[last].low &&
        address < mappings.all[last].high)
        return &mappings.all[last];
    for (size_t low = 0, high = mappings.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (address < mappings.all[middle].low)
            high = middle;
        else if (address >= mappings.all[middle].high)
            low = middle + 1;
        else
            return &mappings.all[last = middle];
    }
    return NULL;
}

/* The path of a replaced file ends in " (deleted)". Then only map_files, for root, can open it. */
int mapping_open(const struct mapping *mapping)
{
    char link[64];
    text_format(link, sizeof link, "/proc/self/map_files/%lx-%lx", mapping->low, mapping->high);
    int fd = confinement_open_file(link);
    return fd >= 0 || mapping->path[0] != '/' ? fd : confinement_open_file(mapping->path);
}
