#include "daemon/base/user.h"

#include <stdlib.h>

struct user *user_retain(struct daemon_state *daemon, uint32_t uid)
{
    struct user *user = id_map_get(&daemon->users, uid);
    if (!user) {
        user = quota_alloc(NULL, sizeof *user);
        *user = (struct user){.daemon = daemon, .uid = uid, .quota.parent = &daemon->quota};
        list_init(&user->waiting_tasks);
        quota_map_put(NULL, &daemon->users, uid, user);
    }
    user->references++;
    return user;
}

void user_release(struct user *user)
{
    if (--user->references > 0)
        return;
    id_map_remove(&user->daemon->users, user->uid);
    id_map_release(&user->tables, NULL);
    free(user);
}

bool user_has_descriptors(const struct user *user, size_t more)
{
    const struct limits *limits = &user->daemon->limits;
    size_t count = user->peer_counts[PEER_PRODUCER] + user->peer_counts[PEER_SUBSCRIBER] +
                   user->descriptor_count + more;
    bool is_guest = limits->descriptors > 0 && user->uid != 0 && user->uid != limits->own_uid;
    return limits->lossless ||
           (count <= limits->user_descriptors && (!is_guest || count <= limits->descriptors / 2));
}

const char *user_memory_excess(const struct user *user, unsigned share)
{
    const struct daemon_state *daemon = user->daemon;
    if (daemon->limits.lossless)
        return NULL;
    if (user->quota.used_bytes > daemon->limits.user_memory_bytes / share)
        return "user_memory";
    if (daemon->quota.used_bytes > daemon->limits.total_memory_bytes / share)
        return "total_memory";
    return NULL;
}
