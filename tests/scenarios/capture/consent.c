/* Who may read a process that was attached to, and for how long. */
#include <string.h>

#include "support/scenario.h"
#include "support/watch.h"

enum { OWNER = 54301, ADMIN = 54302, ADMIN_GROUP = 54321 };

/* For each line of input it checks a password. After a line with 'u' it is undumpable. */
static const char AGENT[] =
    "#include <stdio.h>\n"
    "#include <sys/prctl.h>\n"
    "__attribute__((noipa)) int check(const char *password) { return password[0]; }\n"
    "int main(void) {\n"
    "    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);\n"
    "    for (int c; puts(\"ready\"), fflush(stdout), (c = getchar()) != EOF;)\n"
    "        c == 'u' ? prctl(PR_SET_DUMPABLE, 0) : check(\"hunter2\");\n"
    "}\n";

static const char *agent_build(void)
{
    file_write_text("agent.c", AGENT);
    return program_build(scratch_path("agent.c"), .gcc = true, .without_producer = true);
}

static struct process *agent_start(uid_t uid)
{
    struct process *agent =
        process_start((struct process_options){.argv = ARGS(agent_build()), .uid = uid});
    process_wait_line(agent, "ready");
    return agent;
}

/* With no `agent`, it is a view of all processes. */
static struct process *view_start(const struct process *agent, uid_t uid)
{
    struct process *viewer = process_start(
        (struct process_options){.argv = ARGS("xrayctl", "subscribe", "--view=calls",
                                              "--format=json", "--capture=check(password)",
                                              agent ? test_format("--pid=%d", agent->pid) : NULL),
                                 .uid = uid,
                                 .extra_group = uid == ADMIN ? ADMIN_GROUP : 0});
    process_wait_row(viewer, "{'type':'subscribed'}");
    return viewer;
}

static bool sees_password(struct process *viewer)
{
    json_t *call = process_wait_row(viewer, "{'type':'call','function':'check'}");
    return strstr(row_dump(call), "hunter2");
}

static size_t grant_count(const struct process *agent)
{
    const char *script = "a=$(awk -F- '/xrayd-consent/ {print $1}' /proc/$0/maps); "
                         "dd if=/proc/$0/mem bs=4096 skip=$((0x$a / 4096)) count=1 status=none | "
                         "od -An -v -tx8 -w16 | awk '$1 !~ /^0+$/ {printf \"x\"}'";
    return strlen(output_of("sh", "-c", script, test_format("%d", agent->pid)));
}

TEST(consent_covers_only_the_view_that_was_given_it)
{
    daemon_start(test_format("[access]\nadmin_group = %d\n", ADMIN_GROUP));
    output_of("install", "-D", "-t", "lib/xrayd", build_path("lib/xrayd/libxrayd-preload.so"));
    struct process *agent = agent_start(OWNER), *owner = view_start(agent, OWNER);
    struct process *admin = view_start(agent, ADMIN), *general = view_start(NULL, OWNER);
    process_write_text(agent, "c");
    ck_assert(sees_password(owner));
    ck_assert(!sees_password(admin));
    ck_assert(!sees_password(general));
    process_wait_error(admin, "a user who may ptrace it");
    process_wait_error(general, "as with --pid");

    process_stop(owner);
    process_write_text(agent, "uc");
    ck_assert(!sees_password(admin));
    struct process *later = view_start(agent, OWNER), *root = view_start(agent, 0);
    process_write_text(agent, "c");
    ck_assert(!sees_password(later));
    ck_assert(sees_password(root));
}

static const int ENDINGS[] = {SIGTERM, SIGKILL};

TEST_EACH(the_process_forgets_its_consent_when_the_view_ends, ENDINGS)
{
    daemon_start(NULL);
    struct process *agent = agent_start(0), *viewer = view_start(agent, 0);
    ck_assert_uint_eq(grant_count(agent), 1);
    process_signal(viewer, ENDINGS[_i]);
    WAIT_UNTIL(grant_count(agent) == 0);

    viewer = view_start(agent, 0);
    process_write_text(agent, "c");
    ck_assert(sees_password(viewer));
}

TEST(consent_goes_on_through_a_restart_of_the_daemon)
{
    struct process *daemon = daemon_start(NULL);
    struct process *agent = agent_start(0), *viewer = view_start(agent, 0);
    process_stop(daemon);
    daemon_start(NULL);
    process_wait_error(viewer, "connected to the daemon again");
    WAIT_UNTIL((process_write_text(agent, "c"), strstr(process_output(viewer), "hunter2")));
}

TEST(a_command_that_outlives_its_launcher_allows_nobody_else_to_capture)
{
    output_of("xrayctl", "account", "--capture=check", "--", "sh", "-c", "export -p >variables");
    daemon_start(NULL);
    struct process *agent = spawn("sh", "-c", ". ./variables; exec \"$0\"", agent_build());
    process_wait_line(agent, "ready");
    output_of("xrayctl", "functions", test_format("--pid=%d", agent->pid));
    struct process *general = view_start(NULL, 0);
    process_write_text(agent, "c");
    ck_assert(!sees_password(general));
}
