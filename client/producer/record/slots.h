/*
 * The process's recorders. A thread claims a slot at its first record, and the sender frees it
 * once the thread has ended. A slot keeps its recorder for the next thread.
 */
#pragma once

#include "record/recorder.h"

/* The calling thread's recorder, or NULL. */
extern _Thread_local struct recorder *slots_current __attribute__((visibility("hidden")));

/*
 * Gives the calling thread a recorder. NULL if it is not to be traced, or if there is no slot or
 * memory for it: then one record is counted as lost.
 */
struct recorder *slots_claim(void);

/* Nothing that the calling thread does is recorded. */
void slots_exempt_thread(void);

/* All slots in use are below this. */
uint32_t slots_used(void);

/* The recorder of the thread that holds the slot, or NULL. */
struct recorder *slots_recorder(uint32_t slot);

/* Frees the slot of a thread that has ended, and most of its memory. */
void slots_free(uint32_t slot);

/* The records lost by threads with no slot, since it was last cleared. */
uint64_t slots_dropped(void);
void slots_clear_dropped(void);

/* In a child process, which has neither its parent's threads nor their rings. */
void slots_forget(void);
