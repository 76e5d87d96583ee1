/* Which processes belong to a service. */
#include <stdio.h>

#include "proto/base/lineage.h"
#include "support/test.h"

#define OWN "/user.slice/user-1000.slice/user@1000.service/app.slice/web.service"
#define HYBRID "4:memory:/jobs/7\n1:name=systemd:/system.slice/web.service\n0::/\n"

static const struct {
    const char *file, *unit, *cgroup;
    bool belongs;
} CASES[] = {
    {"0::/system.slice/web.service\n", "web.service", "", true},
    {"0::/system.slice/web.service/workers\n", "web.service", "", true},
    {"0::/system.slice/web.service\n", "system.slice", "", true},
    {"0::/system.slice/system-db.slice/db@15\\x2dmain.service\n", "db@15\\x2d*", "", true},
    {"0::/system.slice/_cpu.service\n", "cpu.service", "", true},
    {"0::/system.slice/web2.service\n", "web.service", "", false},
    {"0::" OWN "\n", "web.service", "", true},
    {"0::/user.slice/user-7.slice/user@7.service/app.slice/web.service\n", "web.service", "",
     false},
    {"0::/machine.slice/box.scope/system.slice/web.service\n", "web.service", "", false},
    {"0::/\n", "*", "", false},
    {HYBRID, "web.service", "", true},
    {HYBRID, "", "/jobs", true},
    {HYBRID, "", "/job", false},
    {"0::/a:b/c\n", "", "/a:b/c", true},
    {"", "", "/a", false},
};

TEST_EACH(a_control_group_says_which_unit_a_process_is_in, CASES)
{
    struct lineage lineage = {0};
    lineage_parse_cgroups(test_format("%s", CASES[_i].file), &lineage);
    struct service service = {.uid = 1000};
    snprintf(service.unit, sizeof service.unit, "%s", CASES[_i].unit);
    snprintf(service.cgroup, sizeof service.cgroup, "%s", CASES[_i].cgroup);
    ck_assert_int_eq(service_has(&service, 5, &lineage), CASES[_i].belongs);
}

TEST(descendants_belong_only_when_they_are_asked_for)
{
    const struct lineage lineage = {.ancestors = {20, 10, 1}};
    ck_assert(service_has(&(struct service){.pid = 10, .has_children = true}, 30, &lineage));
    ck_assert(!service_has(&(struct service){.pid = 10}, 30, &lineage));
    ck_assert(!service_has(&(struct service){.pid = 11, .has_children = true}, 30, &lineage));
}
