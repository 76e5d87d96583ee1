/*
 * The machine code of sleds. A sled is a few spare bytes that the compiler leaves in a function.
 *
 *                 as compiled       patched                    idle
 *   entry, tail   jmp +9            jmp +4; TAG; call          one no-op of 11 bytes
 *   exit          ret               call; ret; TAG             ret
 *   event         jmp past it       jmp DETOUR                 jmp past it
 *
 * A tag is a function's id, with the patch's generation, from 1 to 7, in bits 28 to 30. Bit 31
 * marks a sled whose values are captured. No form changes a register.
 * The no-op ends with the bytes of the call, and an exit keeps its second `ret`, so a
 * thread that is inside a sled when it is unpatched still finds its way out.
 *
 * A detour is code outside the function, for a sled after which the function may go on. It must
 * leave alone the 128 bytes below the stack pointer, where a call would put its return address.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/trace/sled.h"

enum {
    SLED_OPENING_BYTES = 2, /* These decide what a sled does, and change in one store. */
    SLED_OPENING_TAGGED = 0x04eb,
    SLED_TAG_ID_BITS = 28,
    SLED_TAG_GENERATIONS = 7,
    DETOUR_BYTES = 48,
    BRIDGE_BYTES = 16,
};

enum sled_state { SLED_OFF, SLED_ON, SLED_FOREIGN /* XRay's patch, or a breakpoint. */ };

struct sled_code {
    uint8_t bytes[SLED_BYTES];
    uint8_t size_bytes;
};

#define SLED_TAG_MARK (UINT32_C(1) << 31)

static inline size_t sled_tag_offset(enum sled_kind kind)
{
    return kind == SLED_EXIT ? 6 : 2;
}

static inline uint32_t sled_tag(const uint8_t *sled, enum sled_kind kind)
{
    typedef uint32_t unaligned __attribute__((aligned(1), may_alias));
    return *(const volatile unaligned *)(sled + sled_tag_offset(kind));
}

/* Both are false for what a thread reads from a sled that was unpatched while it passed through. */
static inline bool sled_tag_is_plain(uint32_t tag)
{
    return (int32_t)tag >= 0;
}

static inline bool sled_tag_is_marked(uint32_t tag)
{
    return tag >> SLED_TAG_ID_BITS > SLED_TAG_MARK >> SLED_TAG_ID_BITS;
}

static inline uint32_t sled_tag_unmarked(uint32_t tag)
{
    return tag & ~SLED_TAG_MARK;
}

/* It changes one byte that is never run, so the sled stays open. */
static inline void sled_toggle_mark(uint8_t *sled, enum sled_kind kind)
{
    ((volatile uint8_t *)sled)[sled_tag_offset(kind) + 3] ^= SLED_TAG_MARK >> 24;
}

static inline uint32_t sled_tag_id(uint32_t tag)
{
    return tag & ((1U << SLED_TAG_ID_BITS) - 1);
}

static inline uint32_t sled_tag_make(uint32_t id, uint32_t generation)
{
    return id | (1 + generation % SLED_TAG_GENERATIONS) << SLED_TAG_ID_BITS;
}

enum sled_state sled_state(const uint8_t *sled, enum sled_kind kind);

/* Whether the sled is for an event, or comes before a conditional jump, as clang 14's may. */
bool sled_needs_detour(const uint8_t *sled, enum sled_kind kind);

/* An opening that leads past the rest of the sled. */
uint16_t sled_opening_closed(const uint8_t *sled, enum sled_kind kind);

/* What the sled should hold. Targets must be within 2 GiB of it. */
struct sled_code sled_code_off(const uint8_t *sled, enum sled_kind kind, bool as_no_op);
struct sled_code sled_code_on(const uint8_t *sled, enum sled_kind kind, uint32_t tag,
                              const void *trampoline);
struct sled_code sled_code_jump(const uint8_t *sled, const void *target);

/* Writes DETOUR_BYTES at most. The sled must be off. */
void detour_write(uint8_t *detour, const uint8_t *sled, enum sled_kind kind, uint32_t tag,
                  const void *trampoline);

/* Writes a jump that reaches any address. */
void bridge_write(uint8_t *bridge, const void *target);

/* The `ret` of an empty function, if padding follows that leaves room for a jump. Or NULL. */
uint8_t *empty_function_return(uint8_t *function);
