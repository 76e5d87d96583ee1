#include "runner.h"

#include <dirent.h>
#include <err.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test.h"

enum { SHOWN_BYTES = 6000, SHOWN_OUTPUT_BYTES = 1000, SHOWN_FILES = 24, OPEN_FOLDERS_MAX = 16 };
enum outcome { PASSED, FAILED, SKIPPED, OUTCOMES };

/* Short and fixed, whatever TMPDIR says: the path of a socket holds 107 bytes. */
#define ROOT_TEMPLATE "/tmp/xrayd-test-XXXXXX"

#pragma weak test_jobs

static struct test *tests, **tests_end = &tests;
static char root[sizeof ROOT_TEMPLATE], scratch[sizeof root + 8], logs[sizeof root + 8];

void test_register(struct test *test)
{
    *tests_end = test;
    tests_end = &test->next;
}

const char *scratch_path(const char *name)
{
    return test_format("%s/%s", scratch, name);
}

const char *runner_path(const char *name)
{
    return test_format("%s/%s", logs, name);
}

/* Open to all, since a test may run a process as another user. */
static void folders_make(void)
{
    memcpy(root, ROOT_TEMPLATE, sizeof root);
    if (!mkdtemp(root) || chmod(root, 0711) != 0)
        err(1, "cannot make a scratch folder");
    snprintf(scratch, sizeof scratch, "%s/work", root);
    snprintf(logs, sizeof logs, "%s/logs", root);
    if (mkdir(scratch, 0) || chmod(scratch, 01777) || mkdir(logs, 0) || chmod(logs, 01777))
        err(1, "cannot make a folder in %s", root);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    if (remove(path) != 0)
        warn("cannot remove %s", path);
    return 0;
}

static void folders_remove(void)
{
    if (getenv("XRAYD_TEST_KEEP"))
        printf("kept %s\n", root);
    else
        nftw(root, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS);
}

static void enter_scratch(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    umask(022);
    setvbuf(stdout, NULL, _IOLBF, 0);
    ck_assert_int_eq(chdir(scratch), 0);
    setenv("XRAYD_DIR", scratch, 1);
    unsetenv("DEBUGINFOD_URLS");
    setenv("DEBUGINFOD_CACHE_PATH", scratch_path("debuginfod"), 1);
    setenv("XDG_RUNTIME_DIR", scratch, 1);
    setenv("PATH", test_format("%s:%s", build_path("bin"), getenv("PATH")), 1);
    const char *options = test_format("log_path=%s:print_stacktrace=1", runner_path("sanitizer"));
    setenv("ASAN_OPTIONS", options, 1);
    setenv("UBSAN_OPTIONS", options, 1);
    setenv("TSAN_OPTIONS", options, 1);
}

/* Orphans become our children, so this reaches even those that left the process group. */
static void descendants_kill(void)
{
    while (waitpid(-1, NULL, WNOHANG) >= 0) {
        DIR *processes = opendir("/proc");
        if (!processes)
            err(1, "cannot read /proc");
        for (struct dirent *entry; (entry = readdir(processes));) {
            pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
            bool is_living_child = pid > 0 && waitpid(pid, NULL, WNOHANG) == 0;
            if (is_living_child && kill(pid, SIGKILL) == 0)
                waitpid(pid, NULL, 0);
        }
        closedir(processes);
    }
}

static FILE *log_open(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", logs, name);
    return fopen(path, "re");
}

static bool log_is_output(const char *name)
{
    return strstr(name, ".stdout") != NULL;
}

static bool log_has_sanitizer_report(const char *name)
{
    FILE *file = log_is_output(name) ? NULL : log_open(name);
    if (!file)
        return false;
    bool found = false;
    for (char line[1024]; !found && fgets(line, sizeof line, file);)
        found = strstr(line, "Sanitizer: ") || strstr(line, ": runtime error: ");
    fclose(file);
    return found;
}

/* Shows the start of a sanitizer's report, and the end of anything else. */
static bool log_show(const char *name)
{
    FILE *file = log_open(name);
    if (!file)
        return false;
    long shown_bytes = log_is_output(name) ? SHOWN_OUTPUT_BYTES : SHOWN_BYTES;
    if (!strstr(name, "sanitizer") && fseek(file, -shown_bytes, SEEK_END) != 0)
        rewind(file);
    unsigned char text[SHOWN_BYTES];
    size_t size = fread(text, 1, (size_t)shown_bytes, file);
    fclose(file);
    if (size == 0)
        return false;
    printf("---- %s\n", name);
    for (size_t i = 0; i < size; i++)
        putchar(text[i] == '\n' || (text[i] >= ' ' && text[i] <= '~') ? text[i] : '.');
    if (text[size - 1] != '\n')
        putchar('\n');
    return true;
}

/* Visits the logs, the latest first, until `visit` has returned true `most` times. Returns that
 * count. */
static int logs_visit(bool (*visit)(const char *name), int most)
{
    struct dirent **entries = NULL;
    int count = scandir(logs, &entries, NULL, versionsort), hits = 0;
    for (int i = count; i-- > 0;) {
        if (hits < most && entries[i]->d_name[0] != '.')
            hits += visit(entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return hits;
}

static bool skip_report(const char *name)
{
    FILE *file = log_open(RUNNER_SKIP_FILE);
    if (!file)
        return false;
    char reason[512] = "";
    printf("SKIP %s: %s\n", name, fgets(reason, sizeof reason, file) ? reason : "");
    fclose(file);
    return true;
}

static enum outcome judge(const char *name, TestResult *result, uint64_t elapsed_ms)
{
    bool has_report = logs_visit(log_has_sanitizer_report, 1) > 0;
    if (tr_rtype(result) == CK_PASS && !has_report) {
        if (skip_report(name))
            return SKIPPED;
        printf("ok   %s (%llu ms)\n", name, (unsigned long long)elapsed_ms);
        return PASSED;
    }
    if (tr_rtype(result) == CK_PASS)
        printf("FAIL %s: a sanitizer found a fault in one of its processes\n", name);
    else
        printf("FAIL %s: %s:%d: %s\n", name, tr_lfile(result), tr_lno(result), tr_msg(result));
    logs_visit(log_show, SHOWN_FILES);
    return FAILED;
}

static enum outcome run_once(const struct test *test, int index)
{
    char name[256];
    if (test->runs > 1)
        snprintf(name, sizeof name, "%s[%d]", test->check.name, index);
    else
        snprintf(name, sizeof name, "%s", test->check.name);

    TCase *tcase = tcase_create(test->check.name);
    tcase_add_checked_fixture(tcase, enter_scratch, test_finish);
    tcase_set_timeout(tcase, test->timeout_s);
    tcase_add_loop_test(tcase, &test->check, index, index + 1);
    Suite *suite = suite_create(test->check.file);
    suite_add_tcase(suite, tcase);
    SRunner *runner = srunner_create(suite);

    folders_make();
    uint64_t start_ms = now_ms();
    srunner_run_all(runner, CK_SILENT);
    descendants_kill();
    TestResult **results = srunner_results(runner);
    enum outcome outcome = judge(name, results[0], now_ms() - start_ms);
    free(results);
    srunner_free(runner);
    folders_remove();
    return outcome;
}

static bool is_selected(const struct test *test, char **patterns)
{
    for (char **pattern = patterns; *pattern; pattern++)
        if (strstr(test->check.name, *pattern))
            return true;
    return !patterns[0];
}

/* Each run has a watcher of its own, which inherits its orphans and prints its report whole. */
static void watcher_start(const struct test *test, int index)
{
    static char report[2 * SHOWN_FILES * SHOWN_BYTES];
    pid_t pid = fork();
    if (pid < 0)
        err(1, "cannot fork");
    if (pid > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    setvbuf(stdout, report, _IOFBF, sizeof report);
    enum outcome outcome = run_once(test, index);
    fflush(stdout);
    _exit(outcome);
}

static enum outcome watcher_wait(void)
{
    int status = 0;
    if (wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) < OUTCOMES)
        return WEXITSTATUS(status);
    warnx("the process that watched a test has crashed");
    return FAILED;
}

int main(int argc, char **argv)
{
    (void)argc;
    int counts[OUTCOMES] = {0};
    int jobs = &test_jobs ? test_jobs : 1, running = 0;
    for (const struct test *test = tests; test; test = test->next) {
        for (int i = 0; i < test->runs && is_selected(test, argv + 1); i++) {
            watcher_start(test, i);
            for (running++; running == jobs; running--)
                counts[watcher_wait()]++;
        }
    }
    for (; running > 0; running--)
        counts[watcher_wait()]++;
    printf("%d passed, %d failed, %d skipped\n", counts[PASSED], counts[FAILED], counts[SKIPPED]);
    return counts[FAILED] > 0 || counts[PASSED] + counts[SKIPPED] == 0;
}
