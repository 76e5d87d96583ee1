/* The binaries that a process has loaded, and which of their functions a view wishes for. */
#pragma once

#include "proto/elf/debug_file.h"
#include "xrayctl/source/plans/wishes.h"
#include "xrayctl/source/process/target.h"

/* A function that a wish names. */
struct match {
    uint32_t address; /* For an ifunc, that of its resolver. */
    const struct wish *wish;
    const char *symbol;
    const char *shown; /* Another name of the function, if views show that instead. */
};

struct candidate {
    char name[256]; /* Its file's. */
    int fd;
    Elf *elf;
    uint64_t bias;
    uint64_t inode;
    bool is_executable;
    bool is_wrapper; /* An executable that only starts others, and is not meant. */
    bool has_sleds;
    bool is_asked_about;

    bool is_whole;         /* --library names it. */
    struct buffer matches; /* Of struct match. */
    struct buffer
        followed; /* A uint32_t for each explained function, and each that those end in. */
    struct buffer symbols;
    struct debug_file debug;
};

/*
 * These are for a helper process, which ends without freeing anything. The first appends a struct
 * candidate for each binary. `biases` holds a uint64_t for each to ask about, or none for all.
 */
void candidates_open(struct buffer *candidates, const struct target *target,
                     const struct buffer *biases);
void candidates_match(struct buffer *candidates, const struct target *target,
                      const struct wishes *wishes);

bool candidate_is_named(const struct candidate *library, const char *glob);
