/* What the sender measures, once, before anything is recorded. */
#pragma once

#include "patch/runtime.h"

/* Chooses the clock. `monotonic` rules the TSC out. */
void calibration_choose_clock(bool monotonic);

/* Finds the kernel's fast way to read the time and the CPU number. */
void calibration_find_vdso(void);

/* Learns how this C library lays out the stacks of threads and coroutines. */
void calibration_survey_stacks(void);

/* Measures the trampolines' frames, and installs the handlers. Returns why it cannot, or NULL. */
const char *calibration_install_handlers(const struct runtime *runtime);
/* Whether the program has since put a handler of its own in their place, or removed them. */
bool calibration_handlers_are_replaced(const struct runtime *runtime);

/*
 * What one function record costs the process, in picoseconds: sled, trampoline and handler, and
 * the copy to the socket. It takes about 0.1 ms. Recording must be on, and the handlers installed.
 */
uint32_t calibration_record_cost_ps(const struct trampolines *trampolines);
