/* One loaded set of files: the public table, and what it takes to read the files again. */
#pragma once

#include "daemon/symbols/file_set.h"

struct table {
    struct symbols symbols;
    struct file_set files;
    struct buffer planned;
    char **roots;
    size_t root_count;
    size_t memory_max_bytes;
    size_t content_bytes; /* The functions, then their names, in one block. */
    uint32_t checksum;
    bool is_settled; /* Equal files are sure to give an equal table. */
    struct build_id build;
    bool *_Atomic inlined; /* NULL until somebody has asked. */
    char warning[SYMBOLS_MESSAGE_BYTES];
};

/* Takes the request's descriptors over, even if it fails. Does not read them yet. */
bool table_init(struct table *table, const struct symbols_request *request,
                char error[SYMBOLS_MESSAGE_BYTES]);
/* Blocks. Sets `symbols`, `content_bytes`, the flags and the warning, and nothing else. */
bool table_read(struct table *table, char error[SYMBOLS_MESSAGE_BYTES]);
void table_release(struct table *table);

/* Whether both were made for the same files and roots. */
bool table_same_source(const struct table *a, const struct table *b);
bool table_same_names(const struct table *a, const struct table *b);
