/* Makes a system call fail, as an old kernel or a sandbox would, for `before_exec`. */
#pragma once

#include <stdint.h>

/*
 * From now on, in this process and its children, the call fails with `error` whenever its argument
 * of that index has all of `bits` set.
 */
void refuse_system_call(long number, unsigned argument, uint32_t bits, int error);
