#include "xrayctl/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "xrayctl/base/key_map.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

enum { APPLICATION_ID = 0x78726179 /* "xray" */, STORE_VERSION = 1 };
enum { BUSY_WAIT_MS = 2000, LOCK_RETRY_MS = 10 };

#define NOT_A_STORE "this is not a store, such as `xrayctl explain --store` makes"

/* A change to this needs a new version, and a migration from each earlier one. */
static const char SCHEMA[] =
    "PRAGMA page_size = 4096; PRAGMA auto_vacuum = INCREMENTAL; BEGIN IMMEDIATE;\n"
    "PRAGMA application_id = 0x78726179;\n"
    "PRAGMA user_version = 1;\n"
    "CREATE TABLE calls (\n"
    "  id INTEGER PRIMARY KEY,\n"
    "  start_ns INTEGER NOT NULL, duration_ns INTEGER NOT NULL, self_ns INTEGER NOT NULL,\n"
    "  date TEXT AS (strftime('%Y-%m-%d %H:%M:%f', start_ns / 1e9, 'unixepoch')),\n"
    "  function TEXT NOT NULL, cause_function TEXT NOT NULL, cause TEXT, cause_on TEXT,\n"
    "  bytes INTEGER NOT NULL, ending TEXT NOT NULL, at_least INTEGER NOT NULL,\n"
    "  cpu_ns INTEGER, blocked_ns INTEGER, preempted_ns INTEGER,\n"
    "  pid INTEGER NOT NULL, tid INTEGER NOT NULL, uid INTEGER,\n"
    "  process TEXT NOT NULL, host TEXT NOT NULL, build TEXT,\n"
    "  stack TEXT, captured TEXT, waits TEXT, events TEXT);\n"
    "CREATE INDEX calls_by_time ON calls (start_ns, duration_ns);\n"
    "CREATE INDEX calls_running ON calls (tid) WHERE ending = 'running';\n"
    "CREATE TABLE details (\n"
    "  id INTEGER PRIMARY KEY REFERENCES calls ON DELETE CASCADE,\n"
    "  self_times TEXT NOT NULL, frames_bytes INTEGER NOT NULL, frames BLOB NOT NULL);\n"
    "CREATE TABLE watches (\n"
    "  id INTEGER PRIMARY KEY, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,\n"
    "  host TEXT NOT NULL, function TEXT NOT NULL, over_ns INTEGER NOT NULL, filter TEXT,\n"
    "  size_bytes INTEGER NOT NULL, age_ns INTEGER NOT NULL, warnings TEXT);\n"
    "CREATE TABLE losses (\n"
    "  minute_ns INTEGER PRIMARY KEY,\n"
    "  left_out INTEGER NOT NULL DEFAULT 0, gaps INTEGER NOT NULL DEFAULT 0);\n"
    "COMMIT";

void store_fail(struct store *store, const char *why)
{
    if (!store->error[0])
        snprintf(store->error, sizeof store->error, "%s", why);
}

/* Returns whether all is still well. */
static bool check(struct store *store, int result)
{
    if (result == SQLITE_NOTADB)
        store_fail(store, NOT_A_STORE);
    if ((result == SQLITE_IOERR || result == SQLITE_CANTOPEN) && sqlite3_system_errno(store->db))
        store_fail(store, strerror(sqlite3_system_errno(store->db)));
    if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE)
        store_fail(store, sqlite3_errmsg(store->db));
    return !store->error[0];
}

static int cell_bind(sqlite3_stmt *query, int place, const struct cell *cell)
{
    if (cell->type == SQLITE_INTEGER)
        return sqlite3_bind_int64(query, place, cell->number);
    if (cell->type == SQLITE_BLOB)
        return sqlite3_bind_blob64(query, place, cell->bytes, cell->size_bytes, SQLITE_STATIC);
    return sqlite3_bind_text64(query, place, cell->bytes, cell->size_bytes, SQLITE_STATIC,
                               SQLITE_UTF8);
}

sqlite3_stmt *store_query(struct store *store, const char *sql, const struct cell *cells)
{
    sqlite3_stmt *query = id_map_get(&store->statements, (uintptr_t)sql);
    if (store->error[0] ||
        (!query && !check(store, sqlite3_prepare_v2(store->db, sql, -1, &query, NULL))))
        return NULL;
    id_map_keep(&store->statements, (uintptr_t)sql, query);
    for (int i = 0; cells && cells[i].type; i++)
        check(store, cell_bind(query, i + 1, &cells[i]));
    return query;
}

bool store_next(struct store *store, sqlite3_stmt *query)
{
    int result = store->error[0] ? SQLITE_DONE : sqlite3_step(query);
    if (result == SQLITE_ROW)
        return true;
    check(store, result);
    sqlite3_reset(query);
    return false;
}

uint64_t store_run(struct store *store, const char *sql, const struct cell *cells)
{
    uint64_t result = 0;
    for (sqlite3_stmt *query = store_query(store, sql, cells); store_next(store, query);)
        result = column_number(query, 0);
    return result;
}

static void script_run(struct store *store, const char *sql)
{
    if (!store->error[0])
        check(store, sqlite3_exec(store->db, sql, NULL, NULL, NULL));
}

bool store_is_at(const char *path)
{
    static const char MAGIC[] = "SQLite format 3";
    char start[sizeof MAGIC];
    struct stat status;
    /* Opening a pipe would take its writer's only reader. */
    int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY) : -1;
    if (fd < 0)
        return false;
    bool is_store =
        read(fd, start, sizeof start) == sizeof start && memcmp(start, MAGIC, sizeof start) == 0;
    close(fd);
    return is_store;
}

/* Two watches would keep a call twice. SQLite itself locks no byte of the first GiB. */
static const struct flock WRITER_LOCK = {.l_type = F_WRLCK, .l_len = 1};

/* A watch that was just killed may have a child that is yet to end, so this waits a little. */
static void writer_lock(struct store *store)
{
    struct flock lock = WRITER_LOCK;
    for (int waited_ms = 0; !store->error[0] && fcntl(store->fd, F_OFD_SETLK, &lock) != 0;
         waited_ms += LOCK_RETRY_MS) {
        if (errno != EAGAIN)
            store_fail(store, strerror(errno));
        if (waited_ms >= BUSY_WAIT_MS)
            store_fail(store, "another watch is writing to it. Give each its own store");
        usleep(LOCK_RETRY_MS * 1000);
    }
}

/* SQLite would make the file readable by all. It gives its log the mode that the file has. */
static void file_open(struct store *store, enum store_access access)
{
    int flags = access == STORE_WRITE ? O_RDWR | O_CREAT : O_RDONLY;
    int fd = store->fd = open(store->path, flags | O_CLOEXEC | O_NONBLOCK, 0600);
    struct stat status = {0};
    if (fd < 0 || fstat(fd, &status) != 0 ||
        (access == STORE_WRITE && S_ISREG(status.st_mode) && status.st_size == 0 &&
         fchmod(fd, 0600) != 0))
        store_fail(store, strerror(errno));
    else if (!S_ISREG(status.st_mode))
        store_fail(store, "a store must be a regular file");
    if (access == STORE_WRITE)
        writer_lock(store);
    struct flock lock = WRITER_LOCK;
    store->has_other_writer = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static void db_open(struct store *store, const char *name, int flags)
{
    if (store->error[0] ||
        !check(store, sqlite3_open_v2(name, &store->db, flags | SQLITE_OPEN_NOMUTEX, NULL)))
        return;
    sqlite3_busy_timeout(store->db, BUSY_WAIT_MS);
    script_run(store, "PRAGMA trusted_schema = OFF; PRAGMA temp_store = MEMORY;"
                      "PRAGMA user_version");
}

/*
 * A reader makes two files beside the store, which a full or read-only disk does not allow. If the
 * log is empty, all is in the store itself, and it can be read without them.
 */
static void db_open_alone(struct store *store, const char *path)
{
    struct buffer name = {0};
    struct stat log;
    text_printf(&name, "%s-wal", path);
    if (stat(text_finish(&name), &log) != 0 || log.st_size == 0) {
        buffer_clear(&name);
        text_put(&name, "file:");
        for (; *path; path++)
            text_printf(&name, "%%%02x", (uint8_t)*path);
        text_put(&name, "?immutable=1");
        sqlite3_close(store->db);
        store->error[0] = '\0';
        db_open(store, text_finish(&name), SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
    }
    buffer_release(&name);
}

static void version_check(struct store *store)
{
    if (store_run(store, "PRAGMA application_id", NULL) != APPLICATION_ID)
        store_fail(store, NOT_A_STORE);
    if (store_run(store, "PRAGMA user_version", NULL) != STORE_VERSION)
        store_fail(store, "this store was written by a newer xrayctl");
}

bool store_open(struct store *store, const char *path, enum store_access access)
{
    *store = (struct store){.path = path};
    file_open(store, access);
    /* SQLite gives some relative names a meaning of its own, such as ":memory:". */
    char *whole_path = store->error[0] ? NULL : allocated(realpath(path, NULL));
    /* A reader opens it for writing too, if it may, so that the last to close removes the log. */
    db_open(store, whole_path, SQLITE_OPEN_READWRITE);
    if (access == STORE_READ && whole_path && store->error[0])
        db_open_alone(store, whole_path);
    free(whole_path);
    if (access == STORE_WRITE && store_run(store, "PRAGMA page_count", NULL) == 0)
        script_run(store, SCHEMA);
    version_check(store);
    /* With a write-ahead log, readers and the writer do not wait for each other. */
    if (access == STORE_WRITE)
        script_run(store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                          "PRAGMA journal_size_limit = 0; PRAGMA foreign_keys = ON;"
                          "PRAGMA secure_delete = FAST");
    return !store->error[0] || store_close(store);
}

static void statement_free(void *statement)
{
    sqlite3_finalize(statement);
}

bool store_close(struct store *store)
{
    if (store->error[0])
        message("%s: %s", store->path, store->error);
    id_map_release(&store->statements, statement_free);
    sqlite3_close(store->db);
    if (store->fd >= 0)
        close(store->fd);
    return !store->error[0];
}
