/* x86-64's registers, by DWARF's numbers. */
#pragma once

#include "proto/ingest/capture.h"

enum {
    REGISTER_STACK = CAPTURE_RSP,
    REGISTER_FRAME = CAPTURE_RBP,
    REGISTER_XMM0 = 17,
    REGISTER_ST0 = 33, /* The top of the x87 stack. */
    REGISTER_COUNT = 41,
    REGISTER_MAX_BYTES = 16,
};

enum {
    ABI_GENERALS = 6,
    ABI_RETURN_ADDRESS_BYTES = 8, /* They lie at the stack pointer when a function is entered. */
    ABI_LONG_DOUBLE_BITS = 80,
};
