/*
 * The machine code of sleds. A sled is a few spare bytes that the compiler leaves in a function.
 *
 *                 idle                         patched
 *   entry, tail   a no-op, or XRay's jmp +9    jmp +4; TAG; call
 *   exit          ret                          call; ret; TAG
 *   event         jmp past it                  jmp DETOUR
 *
 * A tag is a function's id, with the patch's generation, from 1 to 7, in bits 28 to 30. Bit 31
 * marks a sled whose values are captured. No form changes a register.
 *
 * A thread may be inside a sled when it is unpatched: at an entry's call, or on its way back to an
 * exit's `ret`. That place is the sled's *landing*. The idle forms of proto/trace/sled.h have a
 * harmless instruction there, so they can be put back whole at any time. XRay's forms have not, so
 * the end of the patch stays, unreachable, until every thread is known to have left.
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
/* With no generation, the mark makes a tag that records nothing. */
#define SLED_TAG_VOID SLED_TAG_MARK

static inline uint16_t sled_opening(const uint8_t *sled)
{
    return (uint16_t)(sled[1] << 8 | sled[0]);
}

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

/* Gives it the mark and generation of `tag`. That byte is never run, so the sled stays open. */
static inline void sled_set_tag_top(uint8_t *sled, enum sled_kind kind, uint32_t tag)
{
    ((volatile uint8_t *)sled)[sled_tag_offset(kind) + 3] = (uint8_t)(tag >> 24);
}

static inline void sled_toggle_mark(uint8_t *sled, enum sled_kind kind)
{
    sled_set_tag_top(sled, kind, sled_tag(sled, kind) ^ SLED_TAG_MARK);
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

/* How much of an idle sled's `original` can be put back while threads may be inside the sled. */
size_t sled_restorable_bytes(const uint8_t *original, enum sled_kind kind);

/* Makes the landing harmless, if `code` is about to overwrite it. A barrier must follow. */
void sled_disarm(uint8_t *sled, enum sled_kind kind, const struct sled_code *code);

/* What the sled should hold. Targets must be within 2 GiB of it. */
struct sled_code sled_code_on(const uint8_t *sled, enum sled_kind kind, uint32_t tag,
                              const void *trampoline);
struct sled_code sled_code_jump(const uint8_t *sled, const void *target);

/* Writes DETOUR_BYTES at most. The sled must be off. */
void detour_write(uint8_t *detour, const uint8_t *sled, enum sled_kind kind, uint32_t tag,
                  const void *trampoline);

/* Writes a jump that reaches any address. */
void bridge_write(uint8_t *bridge, const void *target);
