/* The ELF files behind the process's code. */
#pragma once

#include "proto/base/elf_view.h"

enum { IMAGE_DEBUG_FILES_MAX = 2 };

/* Maps the whole file. False if it cannot, or if the file is not ELF. */
bool image_map(struct elf_view *view, int fd);
void image_unmap(const struct elf_view *view);

/* Opens the file that is mapped at `address`, never one that has replaced it. -1 if it cannot. */
int image_open_at(const void *address);

/* Opens the program, even if it has been replaced. -1 if it cannot. */
int image_open_executable(void);

/* Opens the files beside `fd` that its debug link may mean, and returns how many there are. */
unsigned image_open_debug_files(int fd, int fds[IMAGE_DEBUG_FILES_MAX]);
