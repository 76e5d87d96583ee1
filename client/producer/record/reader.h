/* Follows a plan through the registers and the program's memory, to one captured value. */
#pragma once

#include "producer/record/copier.h"
#include "proto/ingest/capture.h"

enum {
    READER_VARIANT_MAX_BYTES = CAPTURED_VARIANT_MAX_BYTES + 2,
    READER_VALUE_MAX_BYTES = READER_VARIANT_MAX_BYTES + CAPTURED_HEAD_BYTES +
                             CAPTURED_KEY_MAX_BYTES + CAPTURE_TEXT_MAX_BYTES + 1
};

struct reader {
    const struct capture_registers *registers;
    struct copier copier;
};

/*
 * `plan` must be valid. Puts the value at `out`, as captured.h lays it out, and returns its size.
 * That is 0 if the plan's conditions do not hold.
 */
size_t reader_take(const struct capture_plan *plan, const struct reader *reader, uint8_t *out);
