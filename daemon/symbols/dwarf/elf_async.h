/*
 * Finds the code that polls a Rust `async fn`. The function itself only makes a future, and its
 * body has the symbol of a closure within it. Only DWARF tells that from an ordinary closure.
 */
#pragma once

#include "daemon/symbols/listing.h"

#include <libelf.h>

/* Appends NAME_ASYNC_MARK to the names of such code. */
void elf_async_mark(Elf *elf, struct listing *listing);
