#include <grp.h>
#include <string.h>

#include "daemon/server/config.h"
#include "support/random.h"
#include "support/test.h"

#define MIB ((size_t)1 << 20)

static struct server_settings parse(const char *text)
{
    struct server_settings settings;
    struct config_error error;
    if (!config_parse(text, strlen(text), &settings, &error))
        test_fail("line %u: %s", error.line, error.message);
    return settings;
}

static const char *describe(struct server_settings settings)
{
    const struct limits *limits = &settings.limits;
    const char *text =
        test_format("%zu %zu %zu %zu, %u %u %u %u, %zu, %d %u, %u,", limits->queue_bytes,
                    limits->peer_memory_bytes, limits->user_memory_bytes,
                    limits->total_memory_bytes, limits->producers, limits->subscribers,
                    limits->user_producers, limits->user_subscribers, limits->recorder_bytes,
                    settings.has_admin_group, settings.admin_group, settings.drain_timeout_ms);
    for (size_t i = 0; i < settings.debug_root_count; i++)
        text = test_format("%s %s", text, settings.debug_roots[i]);
    return text;
}

TEST(each_setting_reaches_its_field)
{
    const char *text = "[limits]\nqueue_size=100001\npeer_memory=100002\nuser_memory=2000003\n"
                       "total_memory=2000004\nproducers=5\nsubscribers=6\nuser_producers=7\n"
                       "user_subscribers=8\n[recorder]\nmemory=100009\n[access]\nadmin_group=10\n"
                       "[shutdown]\ndrain_timeout=11ms\n[symbols]\ndebug_root=/a\ndebug_root=/b c";
    ck_assert_str_eq(describe(parse(text)),
                     "100001 100002 2000003 2000004, 5 6 7 8, 100009, 1 10, 11, /a /b c");
}

TEST(the_shipped_file_shows_the_defaults_and_the_manual_has_each_setting)
{
    char *text = file_read(source_path("conf/xrayd.conf"), NULL);
    const char *manual = file_read(source_path("docs/man/xrayd.conf.5.scd"), NULL);
    ck_assert_str_eq(describe(parse(text)), describe(parse("")));

    size_t count = 0;
    for (char *mark = text; (mark = strstr(mark, "\n#")); mark++) {
        if (mark[2] < 'a' || mark[2] > 'z')
            continue;
        mark[1] = ' ';
        assert_contains(manual, test_format("*%.*s* =", (int)strcspn(mark + 2, " "), mark + 2));
        count++;
    }
    ck_assert_uint_ge(count, 12);
    ck_assert_str_eq(describe(parse(text)), describe(parse("")));
}

static const char *const SPELLINGS_OF_64_MIB[] = {
    "[limits]\nqueue_size = 64M",
    "[limits]\nqueue_size = 64 MiB\n",
    "[limits]\r\nqueue_size = 64mb\r\n",
    "[limits]\rqueue_size = 64 m\r",
    "\xef\xbb\xbf[limits]\nqueue_size=65536K",
    "[LIMITS]\nQueue-Size: 67108864",
    "[ Limits ] # mine\nQueueSize = 67,108,864 bytes",
    "[limits]\nproducers = 1\n\tqueue_size\t=\t0.0625G\t",
    "[limits]\nqueue_size = \"64 MiB\" # more",
    "[limits]\nqueue_size = '64Mi' ; more",
    "[limits]\nqueue_size\xc2\xa0= 64\xc2\xa0MiB",
    "queue_size = 64M",
};

TEST_EACH(a_size_is_read_as_people_type_it, SPELLINGS_OF_64_MIB)
{
    ck_assert_uint_eq(parse(SPELLINGS_OF_64_MIB[_i]).limits.queue_bytes, 64 * MIB);
}

TEST(times_groups_and_absent_values)
{
    ck_assert_uint_eq(parse("drain_timeout = 1.5 Seconds").drain_timeout_ms, 1500);
    ck_assert_uint_eq(parse("drain_timeout = 2m").drain_timeout_ms, 120000);
    ck_assert_uint_eq(parse("drain_timeout = 0").drain_timeout_ms, 0);
    ck_assert_uint_eq(parse("admin_group = daemon").admin_group, getgrnam("daemon")->gr_gid);
    ck_assert(!parse("admin_group =").has_admin_group);
    ck_assert_uint_eq(parse("debug_root =").debug_root_count, 0);
    ck_assert_uint_eq(parse("[recorder]\nmemory = OFF").limits.recorder_bytes, 0);
}

TEST(a_long_comment_is_not_split_into_a_setting)
{
    const char *text = test_format("#%500sproducers = 1\nsubscribers = 2%500s", "", "");
    ck_assert_uint_eq(parse(text).limits.producers, LIMITS_DEFAULT.producers);
    ck_assert_uint_eq(parse(text).limits.subscribers, 2);
}

static const struct fault {
    const char *text;
    unsigned line;
    const char *message;
} FAULTS[] = {
    {"[limits]\n\nqueue_sise = 1M", 3, "no setting \"queue_sise\"; [limits] has queue_size, "},
    {"#\r\n#\r\nqueue_size = lots\r\n", 3, "must be a size such as"},
    {"queue_size = 64", 1, "from 64 KiB to 1 TiB, not \"64\""},
    {"queue_size = 1,5M", 1, "must be a size"},
    {"queue_size = -1", 1, "must be a size"},
    {"queue_size =", 1, "must be a size"},
    {"queue_size = 18446744073709551617M", 1, "to 1 TiB"},
    {"producers = 0", 1, "from 1 to"},
    {"producers = 1.000", 1, "a whole number"},
    {"producers = 4294967297", 1, "from 1 to"},
    {"drain_timeout = 5", 1, "with its unit"},
    {"producers = 1\nproducers = 2", 2, "already set on line 1"},
    {"[access]\nproducers = 1", 2, "belongs under [limits]"},
    {"admin_group = no-such-group", 1, "no group named"},
    {"debug_root = debug", 1, "absolute path"},
    {"debug_root = /a, /b", 1, "one directory"},
    {"\nproducers 5\nqueue_size = lots", 2, "expected \"name = value\""},
    {"budget = 2 percent", 1, "off, or a percentage"},
    {"budget = 0%", 1, "off, or a percentage"},
    {"budget = nan", 1, "off, or a percentage"},
    {"functions = get, set", 1, "repeat the line"},
    {"skip = get set", 1, "repeat the line"},
    {"filter = process == redis", 1, "text needs quotes"},
    {"filter = duration > 1s", 1, "chooses processes"},
    {"[limits\n", 1, "expected"},
    {"[limits] producers = 1", 1, "a line of its own"},
};

TEST_EACH(a_fault_names_its_line_and_changes_nothing, FAULTS)
{
    struct server_settings settings = parse("subscribers = 3");
    const char *before = describe(settings);
    struct config_error error;
    ck_assert(!config_parse(FAULTS[_i].text, strlen(FAULTS[_i].text), &settings, &error));
    assert_contains(error.message, FAULTS[_i].message);
    ck_assert_uint_eq(error.line, FAULTS[_i].line);
    ck_assert_str_eq(describe(settings), before);
}

static const char *refusal(const char *text, size_t size)
{
    struct server_settings settings;
    struct config_error error;
    ck_assert(!config_parse(text, size, &settings, &error));
    return test_format("%u: %s", error.line, error.message);
}

TEST(what_does_not_fit_is_refused)
{
    assert_contains(refusal("\xff\xfe#\0\n\0", 6), "1: this is not plain text");
    const char *text = test_format("debug_root = /%0300d", 0);
    assert_contains(refusal(text, strlen(text)), "1: the line is longer than");
    text = "";
    for (int i = 0; i <= SERVER_DEBUG_ROOTS_MAX; i++)
        text = test_format("%sdebug_root = /%d\n", text, i);
    assert_contains(refusal(text, strlen(text)), "9: debug_root can be given at most 8 times");
}

TEST(a_file_written_for_the_first_release_means_the_same)
{
    const char *text = file_read(source_path("tests/traces/release-0.1/xrayd.conf"), NULL);
    ck_assert_str_eq(describe(parse(text)),
                     "1610612736 67108864 536870912 2147483648, 10000 1000 500 50, 16777216, 1 4, "
                     "90000, /usr/lib/debug /srv/debug");
}

TEST(the_settings_that_a_later_release_added_mean_the_same)
{
    struct limits limits =
        parse(file_read(source_path("tests/traces/release-0.1-late/xrayd.conf"), NULL)).limits;
    ck_assert(limits.user_descriptors == 2048 && limits.recorder_bytes == 32 * MIB);
    ck_assert_double_eq(limits.recorder.budget_percent, 2);
    ck_assert_mem_eq(limits.recorder.functions, "handle*\0db::*\0", sizeof "handle*\0db::*\0");
    ck_assert_str_eq(limits.recorder.skip, "*_hash");
    ck_assert_str_eq(limits.recorder.filter, "process == \"orders\" || uid == 0");
}
