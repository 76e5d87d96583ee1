/* What the trampolines call. `place` is the address of the function's return address. */
#pragma once

#include "producer/arch/sled_code.h"
#include "producer/arch/unwinding.h"

/* With no sled, it only writes what signal handlers have deferred. */
void handler_function(const uint8_t *sled, uintptr_t place, uint64_t argument, enum sled_kind kind,
                      uint64_t fingerprint, uintptr_t top);
void handler_custom_event(const void *data, size_t size_bytes);
void handler_typed_event(size_t type, const void *data, size_t size_bytes);
/* `argument` is the first of the function that the thread is about to call. */
void handler_unwinding(const void *argument, uintptr_t place, enum unwinding kind);
