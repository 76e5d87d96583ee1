/* Notes of any length, through the writer and the decoder. */
#include "proto/trace/note.h"

#include "proto/trace/fdr_decoder.h"
#include "proto/trace/fdr_writer.h"
#include "support/random.h"
#include "support/test.h"

/* Decodes all the records in `bytes`, of which only the last may end a note. */
static struct note decode(struct buffer *pieces, const uint8_t *bytes, size_t size)
{
    struct note note = {0};
    for (size_t at = 0; at < size; at += FDR_METADATA_BYTES) {
        struct fdr_record record;
        if (fdr_decode(&(struct fdr_format){FDR_VERSION, FDR_LITTLE_ENDIAN}, bytes + at, &record) ||
            record.kind != FDR_TSC_WRAP ||
            note_decode(pieces, &record, &note) != (at + FDR_METADATA_BYTES == size))
            test_fail("the record at %zu of %zu is wrong", at, size);
    }
    return note;
}

static const size_t SIZES[] = {0, 1, 13, 14, 15, 28, 1000, NOTE_MAX_BYTES};

TEST_EACH(a_note_reads_as_it_was_written, SIZES)
{
    struct random random = random_start((uint64_t)_i);
    size_t size = SIZES[_i];
    uint8_t *bytes = test_alloc(size + 1);
    random_fill(&random, bytes, size);
    struct note written = {FDR_NOTE_LASTED, random_next(&random),
                           size ? NOTE_NUMBER_MAX >> NOTE_SIZE_BITS : NOTE_NUMBER_MAX, bytes, size};
    struct buffer out = {0}, pieces = {0};
    fdr_write_note(&out, &(struct fdr_writer){0}, written);
    ck_assert_uint_eq(out.size, NOTE_ENCODED_BYTES(size));

    struct note read = decode(&pieces, out.data, out.size);
    ck_assert(read.tag == written.tag && read.tsc == written.tsc && read.number == written.number);
    ck_assert_uint_eq(read.size, size);
    ck_assert(size == 0 || memcmp(read.bytes, bytes, size) == 0);
    buffer_release(&out);
    buffer_release(&pieces);
}

TEST(a_note_that_lacks_a_piece_has_no_bytes)
{
    struct buffer out = {0}, pieces = {0};
    fdr_write_note(&out, &(struct fdr_writer){0}, note_of_value(1, 2, true, test_alloc(40), 40));
    struct note read =
        decode(&pieces, out.data + FDR_METADATA_BYTES, out.size - FDR_METADATA_BYTES);
    ck_assert_uint_eq(read.size, 0);
    buffer_release(&out);
    buffer_release(&pieces);
}

TEST(a_captured_value_has_the_bytes_that_stored_recordings_have)
{
    static const char stored[] = "\007abcdefgh\020ijklmn"
                                 "\007o\0\0\0\0\0\0\0\020\0\0\0\0\0\0"
                                 "\007\011\0\0\0\0\0\0\0\017\017\200\005\0\0\0";
    struct buffer out = {0};
    fdr_write_note(&out, &(struct fdr_writer){0}, note_of_value(9, 5, true, "abcdefghijklmno", 15));
    ck_assert_uint_eq(out.size, sizeof stored - 1);
    ck_assert_mem_eq(out.data, stored, out.size);
    buffer_release(&out);
}
