/*
 * The instrumented functions of one executable or shared library: ids, names and addresses.
 * A table comes from a descriptor that nobody trusts, and never changes once it is loaded.
 * Equal files share one table, through a cache. Files are parsed in a child process, which this
 * part starts and waits for. Errors and warnings call the file "it".
 */
#pragma once

#include "proto/base/buffer.h"
#include "proto/ingest/capture.h"

enum { SYMBOLS_MESSAGE_BYTES = 512 };

enum { TAIL_TARGETS_MAX = 3 };

/* Where a function's tail calls go. */
struct tail_jumps {
    uint32_t targets[TAIL_TARGETS_MAX]; /* Ids in its table, then zeroes. Check them before use. */
    uint8_t are_known;                  /* Not so if there are more, or one is through a pointer. */
    uint8_t leave_table;                /* Some go to code that is not in the table. */
    uint8_t may_return;                 /* It can also end without one. */
};

struct symbol {
    const char *name; /* UTF-8, as c++filt spells it, or "@(address)". NULL if the id is unused. */
    const char *origin; /* Tells a static function from others of its name: its file, or address. */
    uint64_t address;
    struct tail_jumps tail_jumps;
    uint32_t by_name;   /* The id that would have this place if they were sorted by name, or 0. */
    uint16_t refusal;   /* An enum plan_refusal. */
    bool has_calls;     /* It has entry or exit sleds. */
    bool has_events;    /* It has sleds of clang's event builtins. */
    bool logs_argument; /* Its entry sled records the first argument. */
    /* The kinds of its exit sleds. A map that lists no exits has neither. */
    bool returns;
    bool tail_calls;
};

struct file_identity {
    uint64_t device;
    uint64_t inode;
};

/* It never waits for the file's file system. */
struct file_identity file_identity_of(int fd);

static inline bool file_identity_equal(struct file_identity a, struct file_identity b)
{
    return a.inode != 0 && a.inode == b.inode && a.device == b.device;
}

struct symbols {
    const struct symbol *functions; /* Function `id` is at index `id - 1`. */
    uint32_t count;
    size_t memory_bytes;
    const char *warning; /* Why names are absent and what to do, or NULL. */
    const char *build;   /* The binary's build id in hexadecimal, or NULL. */
    struct file_identity binary;
    bool is_elf;           /* Else it is a map, which has no debug information. */
    bool wants_debug_file; /* A debug file that turns up later would add names. */
};

struct symbols_request {
    const int *fds; /* The ELF file, map section or YAML map, then candidate debug files. */
    size_t fd_count;
    const char *const *debug_roots; /* Directories such as /usr/lib/debug. */
    size_t debug_root_count;
    size_t memory_max_bytes; /* A table that needs more is refused. */
    struct buffer planned;   /* For a binary with no sleds, a struct plan_function for each. */
    bool is_for_child;       /* Of a traced process. A table that is in use is then good enough. */
};

struct symbols_cache;

struct symbols_cache *symbols_cache_new(void);
/* Every table must have been released. */
void symbols_cache_free(struct symbols_cache *cache);
/* What all its tables take. */
size_t symbols_cache_memory_bytes(struct symbols_cache *cache);

/*
 * Blocks, so it belongs on a worker thread; any number may call it at once. It takes the
 * request's descriptors over. A binary with no instrumentation gives an empty table.
 * Returns NULL and fills `error` if the file is none of the three kinds, or cannot be read.
 */
const struct symbols *symbols_load(struct symbols_cache *cache,
                                   const struct symbols_request *request,
                                   char error[SYMBOLS_MESSAGE_BYTES]);
/* Both are quick, safe on any thread, and accept NULL. */
const struct symbols *symbols_retain(const struct symbols *symbols);
void symbols_release(const struct symbols *symbols);

bool symbols_have_name(const struct symbols *symbols, const char *name);

struct source_line {
    const char *file; /* UTF-8, or NULL if unknown. */
    uint32_t line;
};

/*
 * Where each function is defined, in the order of `functions`. Blocks like symbols_load().
 * One free() releases the result. Returns NULL if there is no debug information. `warning` says
 * why some that exists cannot be read, or is empty.
 */
struct source_line *symbols_find_lines(const struct symbols *symbols,
                                       char warning[SYMBOLS_MESSAGE_BYTES]);

/*
 * Whether each function is also inlined somewhere, in the order of `functions`. The first call
 * blocks like symbols_load(). The result belongs to the table, and is NULL if it cannot be read.
 */
const bool *symbols_find_inlined(const struct symbols *symbols);

enum { SYMBOLS_WISHES_MAX = 4096 };

/* One value to capture. An empty expression stands for every parameter and the result. */
struct capture_wish {
    uint32_t function;                                          /* Its id in the table. */
    char expression[CAPTURED_KEY_MAX_BYTES + sizeof(uint32_t)]; /* Padded with zeros. */
};

struct planned_value {
    const struct capture_plan *plan; /* It is valid, and NULL after the last. */
    const char *problem;             /* Why the value will be null, or NULL. */
    bool is_untyped;                 /* Its function has no debug information. */
};

/*
 * Plans the wishes, in their order. Blocks like symbols_load(). One free() releases the result.
 * `message` says why the result is NULL; or else why the debug information cannot be read, if so.
 */
struct planned_value *symbols_plan(const struct symbols *symbols, const struct capture_wish *wishes,
                                   size_t count, char message[SYMBOLS_MESSAGE_BYTES]);
