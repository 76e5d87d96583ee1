/* Loading tables in a test. Everything is released when the test ends. */
#pragma once

#include "daemon/symbols/symbols.h"
#include "support/scenario.h"

enum { FIXTURE_MEMORY_BYTES = 64 << 20 };

/* names.cc, as the options say. */
#define names_build(...) program_build("names.cc", .without_producer = true, __VA_ARGS__)
/* A copy in the scratch folder, which the test may change. */
const char *file_copy(const char *from, const char *to);
int file_open(const char *path);

struct symbols_cache *fixture_cache(void);
/* The scratch folder's "root" is the debug root. The caller releases the result. */
const struct symbols *load_descriptors(const int *fds, size_t count, char *error);

/* A binary or map, then debug files. The first must load, and the second must not. */
#define load(...) load_paths(ARGS(__VA_ARGS__))
const struct symbols *load_paths(const char *const *paths);
const char *load_error(int fd);

/* The function of that name, which must exist. */
const struct symbol *function_named(const struct symbols *table, const char *name);
/* A line of "id address name" for each function. */
const char *table_text(const struct symbols *table);

/* symbols_find_lines(), which leaves its warning in `lines_warning`. */
struct source_line *find_lines(const struct symbols *table);
extern char lines_warning[SYMBOLS_MESSAGE_BYTES];
