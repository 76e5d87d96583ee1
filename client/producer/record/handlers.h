/* What XRay's trampolines call. */
#pragma once

#include "record/recorder.h"

/*
 * For each kind of function sled, how far the traced function's return address lies above the
 * handler's frame. It is measured before the handlers are installed.
 */
extern uintptr_t handler_slot_offsets[SLED_FUNCTION_KINDS] __attribute__((visibility("hidden")));

void handler_function(int32_t id, int kind);
void handler_argument(int32_t id, int kind, uint64_t argument);
void handler_custom_event(void *data, size_t size_bytes);
void handler_typed_event(size_t type, const void *data, size_t size_bytes);
