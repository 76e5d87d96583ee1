/*
 * The sender's file descriptors. It keeps them in a table of its own, where the program can neither
 * close nor inherit them. If the kernel refuses that, each is checked before it is used.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* All zeroes is a closed one. */
struct descriptor {
    bool open;
    int fd;
    dev_t device;
    ino_t inode;
};

/* Gives the calling thread an empty table. Call it before the others. */
void descriptors_isolate(void);
bool descriptors_are_isolated(void);

/* Takes `fd` over. False, with the descriptor closed, if `fd` is negative. */
bool descriptor_adopt(struct descriptor *descriptor, int fd);

/* Its number, or -1 if it is closed, by us or by the program. */
int descriptor_fd(struct descriptor *descriptor);

void descriptor_close(struct descriptor *descriptor);

/* In a child process, which has a copy of the program's table only. */
void descriptor_forget(struct descriptor *descriptor);
