/* Sources whose figures are known exactly. */
#pragma once

#include "support/scenario.h"

/* A name that is markup in every format, and moves a terminal's cursor. */
#define AWKWARD_NAME "a<b>&\"c\\N;\x1b[2J"

/*
 * Writes "known.xray" and its map, a trace of one thread with these calls, in ns:
 * main 0-1000 { walk 100-600 { walk 200-500 { leaf 300-400 } }, AWKWARD_NAME 700-900 { leaf 750-800
 * } }
 */
const char *known_trace(void);

/* Listens in the daemon's place, for frames that a real one sends only under load. */
int stage_listen(void);
/*
 * Accepts a subscriber, and tells it of process 1 ("alpha", pid 11) and 2 ("beta", pid 22), which
 * have the functions 1 "serve", 2 "parse" and 3 "hash". A tick is a nanosecond.
 */
struct peer *stage_accept(int listener);
/* Waits for `finish`, and ends the subscription. */
void stage_finish(struct peer *subscriber);
