/* The xray_instr_map section: from its sleds to functions, numbered as __xray_patch() does. */
#pragma once

#include "daemon/symbols/listing.h"
#include "proto/trace/sled.h"

/* An entry is the sled's address, the function's, then these bytes, padded to four words. */
enum { ENTRY_WORDS = 4, ENTRY_KIND = 0, ENTRY_ALWAYS = 1, ENTRY_VERSION = 2, ENTRY_PADDING = 3 };

struct sled {
    uint64_t address;
    uint32_t id;
    enum sled_kind kind;
};

struct instr_map {
    uint8_t *bytes;
    size_t size;
    uint64_t address;
    size_t word_bytes;
    bool big_endian;
    struct sled *sleds; /* Once it is listed. The caller frees them. */
    size_t sled_count;
};

/* The row flags that a sled gives its function. */
uint32_t sled_flags(enum sled_kind kind);

/* Whether bytes from an unknown file are whole entries that a compiler could have written. */
bool instr_map_plausible(const struct instr_map *map);
/* Does what the dynamic linker would. A place that needs no relocation is left alone. */
void instr_map_relocate(struct instr_map *map, uint64_t place, uint64_t value);
/* Adds a row with an address for each function. */
bool instr_map_list(struct instr_map *map, struct listing *listing);
