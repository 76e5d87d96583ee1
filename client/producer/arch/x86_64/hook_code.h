/*
 * The machine code of hooks. A hook replaces one instruction of five bytes with a jump to a stub,
 * so no thread can be in the middle of it, and putting the instruction back is always safe.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HOOK_BYTES = 5, HOOK_STUB_BYTES = 128, SYSTEM_CALL_ANY = -1 };

/* The `ret` of an empty function, if padding follows that leaves room for a jump. Or NULL. */
uint8_t *empty_function_return(uint8_t *function);

/*
 * Finds the next place in [code, end) at which a hook can come just before a system call. Gives its
 * number, or SYSTEM_CALL_ANY for the C library's syscall(). NULL if there is no more.
 */
uint8_t *system_call_site_find(uint8_t *code, const uint8_t *end, long *number);

/*
 * Whether a `syscall` in [code, end) follows closely on the loading of the numbers that add a
 * seccomp filter. With `may_look_back` the bytes before `code` can be read.
 */
bool code_adds_filter(const uint8_t *code, const uint8_t *end, bool may_look_back);

/* Writes the stub for a site of a system call. It calls the two handlers below. */
void system_call_stub_write(uint8_t *stub, const uint8_t *site);

struct system_call {
    long arguments[6];
    long value; /* The call's number before it is made, and its result afterwards. */
};

enum system_call_outcome {
    SYSTEM_CALL_GO_ON,  /* Make the call in its own place. */
    SYSTEM_CALL_MADE,   /* The handler has made it, and has set its result. */
    SYSTEM_CALL_FOLLOW, /* Make it, and call handler_cloned unless it returns 0, as in a child. */
};

/* These run on the program's thread, which may be in a signal handler or hold any lock. */
enum system_call_outcome handler_system_call(struct system_call *call);
void handler_cloned(void);
