/* Lets the sender order its writes for the program's threads, which then need no fences. */
#pragma once

/*
 * When it returns, every thread sees the code and data that the sender has written, and the sender
 * sees all that they wrote before.
 */
void barrier_all_threads(void);
