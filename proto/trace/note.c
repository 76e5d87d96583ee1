#include "proto/trace/note.h"

#include "proto/base/buffer.h"
#include "proto/trace/fdr_decoder.h"

bool note_decode(struct buffer *pieces, const struct fdr_record *record, struct note *note)
{
    if (record->note == FDR_NOTE_PIECE) {
        if (pieces->size >= NOTE_MAX_BYTES)
            buffer_clear(pieces);
        buffer_append(pieces, (uint64_t[]){record->tsc, record->value}, NOTE_PIECE_BYTES);
        return false;
    }
    *note = (struct note){record->note, record->tsc, .number = record->value};
    size_t size = record->value & NOTE_MAX_BYTES;
    if (size > 0 && size <= pieces->size && pieces->size - size < NOTE_PIECE_BYTES) {
        note->number >>= NOTE_SIZE_BITS;
        note->bytes = pieces->data;
        note->size = size;
    }
    buffer_clear(pieces);
    return true;
}
