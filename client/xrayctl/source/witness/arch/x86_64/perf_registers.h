/* The registers that a perf sample carries. */
#pragma once

#include <stdint.h>

/* ax, bx, cx, dx, si, di, bp, sp, ip; and r8 to r15. */
#define PERF_REGISTER_MASK UINT64_C(0xff01ff)

/* The DWARF number of each, in that order. */
static const uint8_t PERF_REGISTERS[] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
