/* Ties the sender to the life of the process: start-up, dlopen, fork and exit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/ingest/invitation.h"

/* Learns about the process. It takes no lock and allocates nothing. */
void process_prepare(const char *program, char *const *environment);

/* Follows the program into its children and sandboxes. This takes locks of libc's. */
void process_follow(void);

/* Starts the sender, and if there is a daemon waits briefly to be patched. */
void process_start(void);
/* Under `xrayctl -- CMD`, before that: returns whether it has been given plans. */
bool process_ask_for_plans(void);

/* Starts it once a library with sleds has been loaded, which may be now. */
void process_start_when_needed(void);

/* For an invitation, which also ends dormancy. False while start-up must be left alone. */
bool process_hand_over(void);
/* For a dormant library: code at that address has been loaded. */
void process_note_library(uintptr_t address);

/* Starts another sender, after one has stepped aside, or in a child. False if there can be none. */
void process_start_sender(bool awaits_patch);
bool process_start_child(int lent_fd);

void process_finish(void);

/* The ways in. The build picks one of them. */
void xrayd_linked_start(int count, char **arguments, char **environment);
void preloaded_start(int count, char **arguments, char **environment);

/* Every build has this one too. */
enum invitation_answer attached_start(struct invitation *invitation);

/* Priority 1: before each of the program's constructors, and after each of its destructors. */
#define PROCESS_HOOKS(start)                                                                       \
    static void (*start_entry)(int, char **, char **)                                              \
        __attribute__((used, section(".init_array.00001"))) = start;                               \
    static void (*finish_entry)(void) __attribute__((used, section(".fini_array.00001"))) =        \
        process_finish
