#include "producer/send/credentials.h"

#include <linux/capability.h>
#include <linux/prctl.h>
#include <string.h>
#include <sys/types.h>

#include "producer/base/memory.h"
#include "producer/base/text.h"

enum { REAL, EFFECTIVE, SAVED, FILE_SYSTEM, ID_KINDS };

struct ids {
    uint64_t of[ID_KINDS];
};

static struct ids ids_read(const char *status, const char *key)
{
    struct ids ids;
    const char *text = text_field(status, key);
    for (int i = 0; i < ID_KINDS; i++)
        ids.of[i] = text_number(&text, 10);
    return ids;
}

static bool ids_are_mixed(struct ids ids)
{
    return memcmp(&ids.of[0], &ids.of[1], (ID_KINDS - 1) * sizeof *ids.of) != 0;
}

static bool fields_differ(const char *a, const char *b, const char *key)
{
    a = text_field(a, key);
    b = text_field(b, key);
    for (; *a == *b && *a && *a != '\n'; b++)
        a++;
    return *a != *b;
}

static uint64_t capabilities_read(const char *status, const char *key)
{
    return text_field_number(status, key, 16);
}

bool credentials_are_privileged(const char *status)
{
    return capabilities_read(status, "CapPrm:") != 0 || ids_are_mixed(ids_read(status, "Uid:")) ||
           ids_are_mixed(ids_read(status, "Gid:"));
}

bool credentials_exceed(const char *own, const char *program)
{
    static const char *const sets[] = {"CapInh:", "CapPrm:", "CapEff:", "CapBnd:", "CapAmb:"};
    for (size_t i = 0; i < sizeof sets / sizeof *sets; i++) {
        if (capabilities_read(own, sets[i]) & ~capabilities_read(program, sets[i]))
            return true;
    }
    return fields_differ(own, program, "Uid:") || fields_differ(own, program, "Gid:") ||
           fields_differ(own, program, "Groups:");
}

static void capabilities_set(uint64_t effective, uint64_t permitted, uint64_t inheritable)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct data[] = {
        {(uint32_t)effective, (uint32_t)permitted, (uint32_t)inheritable},
        {effective >> 32, permitted >> 32, inheritable >> 32}};
    KERNEL(capset, &header, data);
}

static void groups_copy(const char *program)
{
    const char *text = text_field(program, "Groups:");
    struct region groups = {0};
    size_t count = 0;
    for (;;) {
        gid_t group = (gid_t)text_number(&text, 10);
        if (text[-1] < '0' || text[-1] > '9' ||
            !region_reserve(&groups, (count + 1) * sizeof group))
            break;
        ((gid_t *)groups.bytes)[count++] = group;
        if (*text != ' ')
            break;
    }
    KERNEL(setgroups, count, groups.bytes);
    region_release(&groups);
}

void credentials_copy(const char *own, const char *program)
{
    /* A change of user, on any thread, forbids core dumps. The program has made its own choice. */
    long dumpable = KERNEL(prctl, PR_GET_DUMPABLE);
    uint64_t permitted = capabilities_read(own, "CapPrm:");
    capabilities_set(permitted, permitted, 0);
    uint64_t unbound = capabilities_read(own, "CapBnd:") & ~capabilities_read(program, "CapBnd:");
    for (; unbound; unbound &= unbound - 1)
        KERNEL(prctl, PR_CAPBSET_DROP, __builtin_ctzll(unbound));

    if (fields_differ(own, program, "Groups:"))
        groups_copy(program);
    struct ids groups = ids_read(program, "Gid:");
    if (fields_differ(own, program, "Gid:")) {
        KERNEL(setresgid, groups.of[REAL], groups.of[EFFECTIVE], groups.of[SAVED]);
        KERNEL(setfsgid, groups.of[FILE_SYSTEM]);
    }
    struct ids users = ids_read(program, "Uid:");
    if (fields_differ(own, program, "Uid:")) {
        KERNEL(prctl, PR_SET_KEEPCAPS, 1);
        KERNEL(setresuid, users.of[REAL], users.of[EFFECTIVE], users.of[SAVED]);
        capabilities_set(permitted, permitted, 0);
        KERNEL(setfsuid, users.of[FILE_SYSTEM]);
    }
    permitted &= capabilities_read(program, "CapPrm:");
    capabilities_set(permitted & capabilities_read(program, "CapEff:"), permitted, 0);
    if (KERNEL(prctl, PR_GET_DUMPABLE) != dumpable)
        KERNEL(prctl, PR_SET_DUMPABLE, dumpable == 1);
}
