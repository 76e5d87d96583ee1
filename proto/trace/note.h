/*
 * A *note* is a tagged value in a thread's records. It says what FDR has no record for: a wait, a
 * gap, a captured argument. docs/protocol.md lists the tags.
 *
 * llvm-xray rejects a record of an unknown kind, so notes travel as TSCWrap records. Such a record
 * only sets the time, and ends in seven bytes of padding, which hold a note's tag and number:
 *
 *     kind (1)  TSC (8)  tag (1)  number (6)
 *
 * A note may also have bytes. They come first, 14 to a record, in *pieces* that use the places of
 * both the TSC and the number. The note's own record then sets the time right again, and has the
 * size of the bytes in the low 15 bits of its number's place.
 *
 * No other file needs to know that. To add a kind of note, add a tag here, write it with
 * fdr_write_note() or the producer's ring_write_note(), and take it in expansion.c. Readers skip
 * the tags that they do not know.
 */
#pragma once

#include "proto/trace/fdr.h"

/* The values are stored in recordings. */
enum fdr_note {
    FDR_NOTE_NONE, /* It only sets the time. */
    FDR_NOTE_UNWOUND,
    FDR_NOTE_DROPPED,
    FDR_NOTE_GAP,
    FDR_NOTE_EMPTY_CUSTOM_EVENT,
    FDR_NOTE_EMPTY_TYPED_EVENT,
    FDR_NOTE_CLOCK_RATE,
    FDR_NOTE_CLOCK_SECONDS,
    FDR_NOTE_CLOCK_NANOSECONDS,
    FDR_NOTE_GAP_OFFSET,
    FDR_NOTE_GAP_DETAIL,
    FDR_NOTE_BLOCKED,
    FDR_NOTE_PREEMPTED,
    FDR_NOTE_MEASURING,
    FDR_NOTE_STACK,
    FDR_NOTE_VALUE,
    FDR_NOTE_PIECE, /* Not a note, but some bytes of the next one. */
    FDR_NOTE_PERIOD,
    FDR_NOTE_LASTED,
    FDR_NOTE_MUTED,
    FDR_NOTE_UNMUTED,
    FDR_NOTE_OFF_CPU,
    FDR_NOTE_UNSPLIT,
    FDR_NOTE_DOUBT,
    FDR_NOTE_STALLED,
    FDR_NOTE_SPARING,
};

struct note {
    enum fdr_note tag;
    uint64_t tsc;    /* The next record's delta counts from here. */
    uint64_t number; /* 48 bits, or 33 in a note that has bytes. */
    const void *bytes;
    size_t size; /* NOTE_MAX_BYTES at most. */
};

#define NOTE_NUMBER_MAX ((UINT64_C(1) << 48) - 1)

enum { NOTE_PIECE_BYTES = 14, NOTE_SIZE_BITS = 15, NOTE_MAX_BYTES = (1 << NOTE_SIZE_BITS) - 1 };

/* How many records a note with `size` bytes takes, and how much room. */
#define NOTE_RECORDS(size) (((size) + NOTE_PIECE_BYTES - 1) / NOTE_PIECE_BYTES + 1)
#define NOTE_ENCODED_BYTES(size) (NOTE_RECORDS(size) * FDR_METADATA_BYTES)

static inline struct fdr_metadata fdr_tsc_wrap(uint64_t tsc, enum fdr_note tag, uint64_t number)
{
    return fdr_metadata(FDR_TSC_WRAP, tsc, number << 8 | tag);
}

/* One of the NOTE_RECORDS() records of a note. It calls nothing, so the producer can use it. */
static inline struct fdr_metadata note_encode(const struct note *note, size_t index)
{
    size_t start = index * NOTE_PIECE_BYTES;
    if (start >= note->size)
        return fdr_tsc_wrap(note->tsc, note->tag,
                            note->size ? note->number << NOTE_SIZE_BITS | note->size
                                       : note->number);
    uint64_t words[2] = {0, 0};
    for (size_t i = 0; i < NOTE_PIECE_BYTES && start + i < note->size; i++)
        words[i / 8] |= (uint64_t)((const uint8_t *)note->bytes)[start + i] << 8 * (i % 8);
    return fdr_tsc_wrap(words[0], FDR_NOTE_PIECE, words[1]);
}

struct buffer;
struct fdr_record;

/*
 * Takes a TSCWrap record. Returns false for a piece, which it keeps in `pieces`. Otherwise it fills
 * in `note`, whose bytes last until the next call. If pieces are missing, the note has no bytes.
 */
bool note_decode(struct buffer *pieces, const struct fdr_record *record, struct note *note);

/* The number of a gap's note is its cause and, in the low bits, the records lost. */
enum { FDR_GAP_CAUSE_SHIFT = 40, FDR_GAP_DETAIL_MAX_BYTES = 120 };
#define FDR_GAP_LOST_UNKNOWN ((UINT64_C(1) << FDR_GAP_CAUSE_SHIFT) - 1)

/* In the number of a muting's note: another of its functions follows. */
#define FDR_MUTING_GOES_ON (UINT64_C(1) << 32)
enum { FDR_MUTING_IDS_MAX = 65536 };

/* A value for the next record of the function `id`. `bytes` are laid out as captured.h says. */
static inline struct note note_of_value(uint64_t tsc, uint32_t id, bool is_first, const void *bytes,
                                        size_t size)
{
    return (struct note){FDR_NOTE_VALUE, tsc, (uint64_t)id << 1 | is_first, bytes, size};
}
