/*
 * The one search for a binary's separate debug file, which the daemon and xrayctl share. A file is
 * taken only if it is of the same build. Nothing is downloaded: xrayctl fills debuginfod's cache
 * beforehand, and names that as a root.
 */
#pragma once

#include <gelf.h>
#include <limits.h>
#include <stdbool.h>

#define DEBUG_ROOT_USUAL "/usr/lib/debug"

enum { BUILD_ID_MAX_BYTES = 64, DEBUG_ADVICE_BYTES = 320 };

struct build_id {
    char hex[2 * BUILD_ID_MAX_BYTES + 1]; /* Empty if there is none. */
};

struct build_id build_id_of(Elf *elf);
/* That of the file in which dwz put what `debug` shares with others. */
struct build_id build_id_of_shared(Elf *debug);

/* What a user can do for the names of a stripped binary, to follow "To get them, ". */
void debug_file_advise(const struct build_id *id, char advice[DEBUG_ADVICE_BYTES]);

/* Where to look, in this order. */
struct debug_places {
    const int *fds; /* Candidates that somebody else has opened. They stay the caller's. */
    size_t fd_count;
    /*
     * What the binary's process sees as "/", such as /proc/PID/root. The search looks there beside
     * the binary and in DEBUG_ROOT_USUAL. The daemon passes NULL, since a peer chooses those paths.
     */
    const char *top;
    const char *const *roots; /* Laid out like DEBUG_ROOT_USUAL, or like debuginfod's cache. */
    size_t root_count;
};

/* Where libdebuginfod keeps this user's downloads. False if the environment names no such place. */
bool debug_cache_path(char path[PATH_MAX]);

struct debug_file {
    Elf *elf; /* NULL if there is none. */
    int fd;
    void *image; /* What it was unpacked into, if it has no descriptor. */
};

enum debug_need { DEBUG_NEED_SYMBOLS, DEBUG_NEED_DWARF };

bool debug_need_is_met(Elf *elf, enum debug_need need);

/* A debug file that meets the need. `binary_fd` tells where the binary lies, and may be -1. */
struct debug_file debug_file_find(Elf *binary, int binary_fd, const struct debug_places *places,
                                  enum debug_need need);
struct debug_file debug_file_find_shared(Elf *debug, const struct debug_places *places);
/* The symbols that a stripped binary keeps in .gnu_debugdata. None if that is absent or damaged. */
struct debug_file debug_file_unpack(Elf *binary);
void debug_file_close(struct debug_file *file);
