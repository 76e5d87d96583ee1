/*
 * Points XRay's sleds at trampolines, and back.
 *
 * The runtime can do this too, but one function at a time it makes two system calls for each,
 * prints failures on the program's standard error, numbers folded functions differently from the
 * map, and may have been dropped by the linker.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An entry of the section xray_instr_map. */
struct sled {
    int64_t address;
    int64_t function;
    uint8_t kind; /* enum sled_kind */
    uint8_t always_instrument;
    uint8_t version;
    uint8_t padding[13];
} __attribute__((packed));

struct trampolines {
    const void *enter;
    const void *exit;
    const void *tail_exit;
    const void *enter_arg;
};

/* One executable's or library's sleds, and the trampolines within their reach. */
struct sled_map {
    const struct sled *sleds;
    size_t count;
    struct trampolines trampolines;
};

struct code_range {
    uintptr_t low;
    uintptr_t high;
};

/* The addresses of all the sleds. */
struct code_range sleds_range(const struct sled_map *map);

/* Functions are numbered from 1 to this. */
uint32_t sleds_count_functions(const struct sled_map *map);

/*
 * Patches the functions whose element of `wanted` is set, to report `id_base` plus their number,
 * and unpatches the others. Other threads may be running them. False if the code cannot be made
 * writable; then nothing has changed.
 */
bool sleds_apply(const struct sled_map *map, uint32_t id_base, const _Atomic uint8_t *wanted);
