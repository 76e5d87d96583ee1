/* Where the jump of a tail call goes. Each CPU has a folder here. */
#pragma once

#include <stdint.h>

enum { JUMP_MAX_BYTES = 16 };
enum jump { JUMP_UNKNOWN, JUMP_DIRECT, JUMP_IMPORTED };

/* `machine` is the file's e_machine. `address` is the jump's, and becomes a direct jump's target.
 */
enum jump jump_decode(unsigned machine, const uint8_t code[JUMP_MAX_BYTES], uint64_t *address);
