/* What "cmake --install" gives, and the demo. */
#include <unistd.h>

#include "support/scenario.h"

static void install(void)
{
    /* Naming the one component leaves the manifest of a real installation alone. */
    output_of("cmake", "--install", build_path(""), "--prefix", scratch_path("p"), "--component",
              "Unspecified");
}

TEST(everything_lands_under_the_prefix_and_points_there)
{
    install();
    const char *files = output_of("find", "p", "-type", "f");
    const char *const expected[] = {
        "p/bin/xrayd\n",
        "p/bin/xrayctl\n",
        "p/etc/xrayd/xrayd.conf\n",
        "p/include/xrayd/producer.h\n",
        "/pkgconfig/xrayd-producer.pc\n",
        "/pkgconfig/xrayd-subscriber.pc\n",
        "p/lib/systemd/system/xrayd-ingest.socket\n",
        "p/lib/systemd/user/xrayd-subscribe.socket\n",
        "p/lib/systemd/user/xrayd.service\n",
        "p/share/doc/xrayd/README.md\n",
        "p/share/doc/xrayd/examples/subscribe.py\n",
        "p/share/doc/xrayd/filters.md\n",
        "p/share/zsh/vendor-completions/_xrayctl\n",
        "p/share/man/man1/xrayctl.1\n",
        "p/share/man/man5/xrayd.conf.5\n",
        "p/share/man/man8/xrayd.8\n",
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_contains(files, expected[i]);
    assert_contains(file_read("p/lib/systemd/system/xrayd.service", NULL),
                    test_format("\nExecStart=%s\n", scratch_path("p/bin/xrayd")));
}

TEST(no_link_in_the_manual_is_dead_in_the_source_or_once_installed)
{
    install();
    output_of("python3", source_path("tests/lint/links.py"), source_path(""), source_path("docs"),
              "p/share/doc/xrayd");
}

TEST(the_installed_configuration_is_read_and_survives_another_install)
{
    install();
    file_write_text("p/etc/xrayd/xrayd.conf", "\nproducers = many\n");
    install();
    struct process *check = process_start((struct process_options){
        .argv = ARGS("p/bin/xrayd", "--check-config"), .env = ARGS("HOME", "XDG_CONFIG_HOME")});
    assert_contains(process_errors(process_expect_exit(check, 1)), "p/etc/xrayd/xrayd.conf:2:");
}

TEST(a_moved_installation_builds_and_traces_a_program)
{
    install();
    output_of("mv", "p", "moved");
    const char *script = "export PKG_CONFIG_PATH=$(find $PWD/moved -name pkgconfig);"
                         "clang-19 -fxray-instrument -fxray-instruction-threshold=1 \"$0\" "
                         "-o hello $(pkg-config --cflags --libs xrayd-producer)";
    output_of("sh", "-c", script, source_path("tests/programs/hello.c"));
    struct process *account =
        spawn("moved/bin/xrayctl", "account", "--format", "json", "--", "./hello");
    process_wait_row(account, "{'function':'greet','count':1}");
    process_expect_exit(account, 0);
}

TEST(the_demo_shows_the_slow_path_and_ends_by_itself)
{
    const char *shown = output_of(source_path("client/examples/demo.sh"));
    assert_contains(shown, "handle_request  ");
    assert_contains(shown, "on mutex cache_lock, held by thread ");
    assert_contains(shown, "scan_all_orders");
    assert_contains(shown, "\"user\":42");
}

TEST(the_tutorial_works_as_written_on_debians_redis)
{
    if (access("/usr/bin/redis-server", X_OK) != 0)
        test_skip("Debian's redis-server is not installed");
    assert_contains(
        output_of(source_path("tests/system/tutorial.sh"), build_path("."), "--no-build"),
        "The tutorial works as written");
}
