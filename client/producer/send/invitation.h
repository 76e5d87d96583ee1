/*
 * A daemon that `xrayctl --pid` offers. A thread of the program holds a descriptor of its socket
 * file for a moment, and the sender, which has descriptors of its own, connects through /proc.
 */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

/* Both are for the program's thread, which may be anywhere. This one needs no sender. */
bool invitation_is_reachable(int fd);
/* Returns whether the sender has connected. */
bool invitation_offer(int fd);

/* For the sender. If it gets an address it must then say whether that has worked. */
bool invitation_take(struct sockaddr_un *address);
void invitation_settle(bool is_connected);

/* The path of a descriptor of the program's. */
struct sockaddr_un invitation_address(int fd);

/* Makes the sender a descriptor of its own for that socket file, and gives the path of that. */
struct sockaddr_un invitation_keep(const struct sockaddr_un *address);

/* For a thread that is about to fork: a copy of that descriptor, for the child's sender. */
int invitation_lend(void);

/* Before a new sender starts. */
void invitation_forget(void);
