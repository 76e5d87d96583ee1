/*
 * Keeps the processes of a service connected, for --children, --unit and --cgroup. The daemon
 * chooses among those that are connected. This finds the others in /proc, and attaches to them.
 */
#pragma once

#include "xrayctl/base/key_map.h"
#include "xrayctl/source/attach/attachment.h"
#include "xrayctl/source/process/members.h"

struct following {
    struct attachment *attachment;
    struct members members;
    size_t member_count;
    unsigned empty_scans;   /* In a row. */
    struct id_map attempts; /* By pid: the members that are not connected. */
    struct key_map said;    /* The failures that have been reported. */
    uint64_t scan_at_ms;
    bool has_failed;
    bool has_traced; /* Some member has been in the view. */
};

/* Attaches to those that run now. Returns false, after saying why, if there is no hope. */
bool following_open(struct following *following, struct attachment *attachment,
                    const struct service *service);
/* `catalog` has those that are connected. Returns false once a family has ended. */
bool following_step(struct following *following, const struct catalog *catalog);
/* Takes a zeroed struct too. Returns false if every member has had to be left out. */
bool following_close(struct following *following);
