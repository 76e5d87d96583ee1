/* What the trampolines call. */
#pragma once

#include "record/recorder.h"

/*
 * For each of XRay's function trampolines, how far the traced function's return address lies above
 * the handler's frame. It is measured before the handlers are installed.
 */
extern uintptr_t handler_slot_offsets[SLED_FUNCTION_KINDS] __attribute__((visibility("hidden")));

/* For the library's own trampolines. `slot` is the address of the function's return address. */
void handler_enter(uint32_t id, uintptr_t slot);
void handler_exit(uint32_t id, uintptr_t slot);
void handler_tail_exit(uint32_t id, uintptr_t slot);
void handler_enter_arg(uint32_t id, uintptr_t slot, uint64_t argument);

/* For XRay's, which event sleds always use, and others if the library's are out of reach. */
void handler_function(int32_t id, int kind);
void handler_argument(int32_t id, int kind, uint64_t argument);
void handler_custom_event(void *data, size_t size_bytes);
void handler_typed_event(size_t type, const void *data, size_t size_bytes);
