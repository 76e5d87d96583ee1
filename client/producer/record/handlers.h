/* What the trampolines call. `place` is the address of the function's return address. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void handler_enter(const uint8_t *sled, uintptr_t place);
void handler_exit(const uint8_t *sled, uintptr_t place);
void handler_tail_exit(const uint8_t *sled, uintptr_t place);
void handler_enter_arg(const uint8_t *sled, uintptr_t place, uint64_t argument);
void handler_custom_event(const void *data, size_t size_bytes);
void handler_typed_event(size_t type, const void *data, size_t size_bytes);
