/*
 * Turns signals into something to poll for. SIGINT, SIGTERM and SIGHUP ask for an orderly end;
 * another, a second or more later, ends xrayctl at once.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Makes a closed pipe and a file size limit into errors of write(). For main(). */
void signals_init(void);

/*
 * Starts catching those three and SIGCHLD. Returns a descriptor that each makes readable, the
 * same one every time, or -1.
 */
int signals_catch(void);
/* Makes that descriptor quiet again. Call it before looking at what happened. */
void signals_acknowledge(void);

bool signals_interrupted(void);
/* Whether the interruption came from the terminal, which tells the whole process group. */
bool signals_from_terminal(void);

/* Blocks all in this thread, and so in those that it starts. Returns the mask to put back. */
sigset_t signals_block(void);

/* For a forked child: puts back what xrayctl was started with. */
void signals_restore(void);
