/*
 * Reads .eh_frame, which survives stripping. It has an entry for each stretch of code that a
 * compiler made, and says for every instruction where the return address is.
 */
#pragma once

#include <elfutils/libdw.h>

#include "xrayctl/planner/binary.h"

struct unwind_table {
    Dwarf_CFI *frames;
    struct buffer entries;      /* An address_range for each, in order. They may overlap. */
    struct buffer landing_pads; /* A uint32_t for each place where an exception may arrive. */
    struct buffer unread;       /* The same for each entry whose landing pads are unknown. */
};

/* False if the binary has no entries. Close it either way. */
bool unwind_table_open(struct unwind_table *table, const struct binary *binary);
void unwind_table_close(struct unwind_table *table);

enum stack_state {
    STACK_BARE,          /* The return address is on top, as just after the call. */
    STACK_FRAMED,        /* It lies a known distance above the stack pointer, */
    STACK_FRAME_POINTER, /* or above the frame pointer, */
    STACK_REALIGNED,     /* or where some other rule says. */
    STACK_ODD,           /* There is none on the stack, as in a signal's trampoline or _start. */
};

/* Before the instruction at `address`. */
enum stack_state unwind_table_state(const struct unwind_table *table, uint32_t address);
