/* Learns when an instrumented shared library is loaded, and keeps it loaded while it is patched. */
#pragma once

#include "patch/runtime.h"

/*
 * From now on `loaded` is called, on the loading thread, before a library's own constructors.
 * The runtime must outlive the process.
 */
void loader_watch(const struct runtime *runtime, void (*loaded)(void));

/* While this is held, the runtime's table of objects stands still. Never hold it over a wait. */
void loader_lock(void);
void loader_unlock(void);

/* In a child process, whose parent may have held the lock. */
void loader_reset_lock(void);
