#pragma once

#include <stdint.h>

/*
 * Measures what one function record costs the process, in picoseconds: sled, trampoline and
 * handler, and the copy to the socket. It takes about 0.1 ms, on the sender, as soon as an arena
 * is shown to the threads. Its own records are thrown away.
 */
uint32_t cost_measure_ps(void);
