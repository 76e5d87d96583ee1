/* The descriptors of one request, and what tells their files from all others. */
#pragma once

#include "daemon/symbols/sandbox.h"

#include <sys/stat.h>

struct file_set {
    int fds[SANDBOX_FILES_MAX];
    struct stat status[SANDBOX_FILES_MAX];
    size_t count;
};

/*
 * Takes the request's descriptors over, and keeps those of readable, regular files.
 * Fails, with all of them closed, if the first is anything else.
 */
bool file_set_take(struct file_set *set, const struct symbols_request *request,
                   char error[SYMBOLS_MESSAGE_BYTES]);
/* Closes the descriptors. The set can still be compared. */
void file_set_close(struct file_set *set);
/* Hands the descriptors to an equal set that has closed its own. */
void file_set_move(struct file_set *from, struct file_set *to);

bool file_set_equal(const struct file_set *a, const struct file_set *b);
uint64_t file_set_bytes(const struct file_set *set);
/* Whether nobody has written to the files since they were taken. */
bool file_set_unchanged(const struct file_set *set);
/*
 * Waits until a write would give the files new time stamps, 20 ms at most. False if that takes
 * longer: what is read now may then differ from an equal set's.
 */
bool file_set_settle(const struct file_set *set);
