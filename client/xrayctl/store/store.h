/*
 * A store: an SQLite file of explained calls. docs/store.md gives its tables.
 *
 * Each call is kept twice over. Its row in `calls` has what a search or a person's SQL needs. Its
 * row in `details` has the frames that the daemon sent for it, with the names that they mention, so
 * a stored call is printed by the same code as a live one.
 *
 * Errors are sticky, as a buffer's are: after one, statements do nothing and give no rows, and the
 * owner checks `error` once.
 */
#pragma once

#include <sqlite3.h>

#include "proto/base/buffer.h"
#include "proto/base/id_map.h"
#include "proto/base/timebase.h"

#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)

/* A watch notes this often that it is still watching. */
enum { STORE_HEARTBEAT_MS = 5000 };
enum { STORE_PAGE_BYTES = 4096 };

struct store {
    const char *path;
    int fd;                /* It has the lock of the one writer. */
    bool has_other_writer; /* When it was opened. */
    sqlite3 *db;
    struct id_map statements; /* By the address of their SQL, which must be a literal. */
    char error[256];          /* Empty if there is none. */
};

/* Whether the file is an SQLite database, and so not a trace. */
bool store_is_at(const char *path);

enum store_access { STORE_READ, STORE_WRITE };

/* `path` is borrowed. STORE_WRITE makes a store that is missing. Says why if it returns false. */
bool store_open(struct store *store, const char *path, enum store_access access);
/* Returns false, after saying why, if there has been an error. */
bool store_close(struct store *store);

/* Sets the error, unless there is one. */
void store_fail(struct store *store, const char *why);

/* A value for one `?` of a statement. Its bytes are borrowed until the statement has run. */
struct cell {
    int type; /* Such as SQLITE_INTEGER. 0 ends a list. */
    int64_t number;
    const void *bytes;
    size_t size_bytes;
};

static inline struct cell cell_number(uint64_t number)
{
    return (struct cell){SQLITE_INTEGER,
                         .number = number < INT64_MAX ? (int64_t)number : INT64_MAX};
}

static inline struct cell cell_optional(bool is_known, uint64_t number)
{
    return is_known ? cell_number(number) : (struct cell){.type = SQLITE_NULL};
}

/* NULL gives SQL's null. */
static inline struct cell cell_text(const char *text)
{
    return (struct cell){SQLITE_TEXT, .bytes = text, .size_bytes = text ? strlen(text) : 0};
}

/* `type` is SQLITE_TEXT or SQLITE_BLOB. An empty buffer gives SQL's null. */
static inline struct cell cell_buffer(int type, const struct buffer *buffer)
{
    return (struct cell){type, .bytes = buffer->size ? buffer->data : NULL,
                         .size_bytes = buffer->size};
}

#define CELLS(...) ((const struct cell[]){__VA_ARGS__, {0}})

/* Starts a query, whose rows store_next() gives. `cells` may be NULL. Read it to its end. */
sqlite3_stmt *store_query(struct store *store, const char *sql, const struct cell *cells);
bool store_next(struct store *store, sqlite3_stmt *query);
/* Runs a statement. Returns the first column of its last row, or 0 if it gave none. */
uint64_t store_run(struct store *store, const char *sql, const struct cell *cells);

static inline uint64_t column_number(sqlite3_stmt *query, int column)
{
    return (uint64_t)sqlite3_column_int64(query, column);
}

/* SQL's null gives "". */
static inline const char *column_text(sqlite3_stmt *query, int column)
{
    const char *text = (const char *)sqlite3_column_text(query, column);
    return text ? text : "";
}
