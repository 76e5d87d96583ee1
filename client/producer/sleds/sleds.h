/* Patches the sleds of one executable or library, which its section xray_instr_map lists. */
#pragma once

#include <elf.h>

#include "producer/base/memory.h"
#include "producer/sleds/code.h"
#include "proto/ingest/ingest.h"

struct sled_map {
    const struct sled_entry *sleds;
    size_t count;
    uintptr_t bias;      /* An address in memory, less the same address in the file. */
    struct segment code; /* A sled outside it is left alone. */
    uint32_t function_count;
    uint32_t id_base; /* A function's id is this plus its number, from 1. */
    /* Pages within the sleds' reach, made when first needed: jumps to trampolines, and detours. */
    uint8_t *annex;
    size_t annex_bytes;
    struct region memos; /* While any sled differs from its original, a struct memo for each. */
};

struct patch_set {
    enum ingest_patch_mode mode;
    const uint32_t *ids; /* In rising order. */
    size_t count;
    uint32_t generation;                            /* Another number for each set. */
    bool (*is_captured)(uint32_t id, bool at_exit); /* May be NULL if nothing is patched. */
    uint64_t digest; /* The same for two sets that ask for the same, or 0. */
};

bool patch_set_has(const struct patch_set *set, uint32_t id);

struct patch_result {
    uint32_t functions;  /* How many are now patched. */
    const char *problem; /* Or NULL. */
};

/* The chosen functions that cannot be patched, since their code holds something else. */
struct blocked {
    uint32_t count;
    uint32_t first_id;
};

/* The daemon puts the function's name in place of its id. The text lasts until the next call. */
const char *blocked_explain(struct blocked blocked);

/* Fills in a map whose `bias` is set. It reads only `entries`, the section's bytes in the file. */
void sleds_find(struct sled_map *map, const Elf64_Shdr *section, const uint8_t *entries,
                struct segment code);

/* Patches the functions in the set and unpatches the others, and adds to `result`. See code_open.
 */
void sleds_patch(struct sled_map *map, const struct patch_set *set, struct patch_result *result);

/* Whether every byte is as it was compiled. Unpatching may leave a sled's landing: see sled_code.h.
 */
static inline bool sleds_are_restored(const struct sled_map *map)
{
    return !map->memos.bytes;
}

/* Puts back the landings too. No thread may be inside a sled. */
void sleds_restore(struct sled_map *map);

/* For a library that may have been loaded anew. Returns whether it had patches to lose. */
bool sleds_notice_reload(struct sled_map *map);

/* Whether the program has patched its sleds itself, as far as a sample shows. */
bool sleds_are_contested(const struct sled_map *map);

/* For a library that has been unloaded. */
void sleds_forget(struct sled_map *map);

extern const char SLEDS_CONTESTED[];
