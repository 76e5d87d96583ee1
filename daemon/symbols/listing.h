/*
 * What reading a file gives: one row for each function id or plan, with a number and a text. It
 * holds no pointers into itself, so it can pass from one process to another. A zeroed struct is
 * empty.
 */
#pragma once

#include "daemon/symbols/symbols.h"
#include "proto/base/buffer.h"
#include "proto/elf/debug_file.h"

enum {
    LISTING_ROWS_MAX = (1 << 24) - 1, /* The ids that one object has room for. */
    LISTING_TEXT_MAX_BYTES = 16384,
};

enum row_flag {
    ROW_CALLS = 1,
    ROW_EVENTS = 2,
    ROW_ARGUMENT = 4,
    ROW_FOLDED = 8,
    ROW_UNTYPED = 16,
    ROW_RETURNS = 32,
    ROW_TAIL_CALLS = 64,
    ROW_PLANNED = 128,    /* Its sleds lie in stubs, outside its code. */
    ROW_LATE_ENTRY = 256, /* Its arguments may be gone by its entry sled. */
    ROW_INLINED = 512,
};

struct row {
    uint64_t number;  /* An address, a line, or the offset of a plan. */
    uint32_t text;    /* The offset of a name, a file's path or a plan's problem. 0 is none. */
    uint32_t origin;  /* The offset of what tells equal names apart. */
    uint32_t by_name; /* See struct symbol. */
    uint32_t flags;
    uint32_t entry_offset; /* From a function's address to its entry sled. */
    struct tail_jumps tail_jumps;
    uint32_t resolver; /* The address of the ifunc that it implements, or 0. */
    uint16_t refusal;
};

struct listing {
    struct buffer rows;
    struct buffer texts;
    struct buffer plans;
    uint32_t checksum; /* Of the build id and the map, so it differs between builds. */
    struct build_id build;
    size_t memory_max_bytes; /* For the table that it will become. */
    bool failed;
    bool wants_debug_file;               /* A debug file that turns up later would add names. */
    bool has_mangled_names;              /* LLVM's demangler might read them. */
    char message[SYMBOLS_MESSAGE_BYTES]; /* The error if it failed, else a warning or nothing. */
};

void listing_release(struct listing *listing);

static inline uint32_t listing_count(const struct listing *listing)
{
    return (uint32_t)(listing->rows.size / sizeof(struct row));
}

static inline struct row *listing_rows(const struct listing *listing)
{
    return (struct row *)listing->rows.data;
}

/* The row of `id`, adding empty ones up to it. NULL, and failed, if there is no room. */
struct row *listing_row(struct listing *listing, uint32_t id);
/* Stores text, with malformed UTF-8 escaped. Gives 0 if it is empty or too long, or on failure. */
uint32_t listing_add_text(struct listing *listing, const char *text, size_t size);
/* Names each function that has no name yet after its address. Returns how many they were. */
uint32_t listing_name_by_address(struct listing *listing);
/*
 * Gives an origin to each function whose name another has too: its file, if that is enough, and
 * else its address. `files` has an element for each row, which may be NULL; or is NULL.
 * It also sets `by_name`.
 */
void listing_tell_apart(struct listing *listing, const char *const *files);

/* The first error stays, as does the first warning. listing_fail() returns false. */
bool listing_fail(struct listing *listing, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void listing_warn(struct listing *listing, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
