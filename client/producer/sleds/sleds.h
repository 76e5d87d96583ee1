/* Patches the sleds of one executable or library, which its section xray_instr_map lists. */
#pragma once

#include "producer/base/memory.h"
#include "producer/sleds/code.h"
#include "proto/ingest/ingest.h"

enum { SLED_MAP_SEGMENTS_MAX = 4 };

/* An entry of the section. */
struct sled {
    int64_t address;
    int64_t function;
    uint8_t kind; /* enum sled_kind */
    uint8_t always_instrument;
    uint8_t version;
    uint8_t padding[13];
} __attribute__((packed));

struct sled_map {
    const struct sled *sleds;
    size_t count;
    uintptr_t bias; /* An address in memory, less the same address in the file. */
    struct segment segments[SLED_MAP_SEGMENTS_MAX]; /* A sled outside these is left alone. */
    unsigned segment_count;
    uint32_t id_base; /* A function's id is this plus its number, from 1. */
    /* Pages within the sleds' reach, made when first needed: jumps to trampolines, and detours. */
    uint8_t *annex;
    size_t annex_bytes;
    /* While any sled is patched, a byte for each: what it was last made. It spares reading code. */
    struct region wishes;
};

struct patch_set {
    enum ingest_patch_mode mode;
    const uint32_t *ids; /* In rising order. */
    size_t count;
    uint32_t generation;                            /* Another number for each set. */
    bool (*is_captured)(uint32_t id, bool at_exit); /* May be NULL if nothing is patched. */
};

struct patch_result {
    uint32_t functions;  /* How many are now patched. */
    const char *problem; /* Or NULL. */
};

uint32_t sleds_count_functions(const struct sled_map *map);

/* Patches the functions in the set and unpatches the others, and adds to `result`. */
void sleds_patch(struct sled_map *map, const struct patch_set *set, struct patch_result *result);

/* Turns idle sleds into no-ops, unless the program patches sleds itself. */
void sleds_quieten(struct sled_map *map);

/* Whether the program has patched its sleds itself, as far as a sample shows. */
bool sleds_are_contested(const struct sled_map *map);

/* For a library that has been unloaded. */
void sleds_forget(struct sled_map *map);

extern const char SLEDS_CONTESTED[];
