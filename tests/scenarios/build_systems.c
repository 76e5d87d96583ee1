/* The recipes of docs/building.md, word for word, against an installation that has been moved. */
#include <stdlib.h>
#include <string.h>

#include "support/scenario.h"

enum { WHOLE_BUILD_TIMEOUT_S = 900 };

/* A build may take longer than other waits, so only the test's own timeout bounds it. */
static const char *must(const char *script)
{
    struct process *shell = spawn("sh", "-ec", script, source_path(""));
    while (process_is_running(shell))
        wait_briefly(UINT64_MAX);
    return process_output(process_expect_exit(shell, 0));
}

/* The block of code number `index`, from 0, after the heading. */
static const char *recipe(const char *heading, int index)
{
    const char *at = strstr(file_read(source_path("docs/building.md"), NULL),
                            test_format("\n### %s\n", heading));
    for (int fence = 0; at && fence <= 2 * index; fence++)
        at = strstr(at + 1, "\n```");
    ck_assert_msg(at, "there is no recipe for %s", heading);
    const char *start = strchr(at + 1, '\n') + 1;
    return test_format("%.*s", (int)(strstr(start, "```") - start), start);
}

static void install(void)
{
    output_of("cmake", "--install", build_path(""), "--prefix", scratch_path("first"),
              "--component", "Unspecified");
    must("mv first p && cp \"$0/tests/programs/hello.c\" app.c");
    setenv("PKG_CONFIG_PATH", must("find \"$PWD/p\" -name pkgconfig -printf %p"), 1);
    setenv("CMAKE_PREFIX_PATH", scratch_path("p"), 1);
}

/* With nothing preloaded, so the program must have both sleds and the producer. */
static void expect_to_connect(const char *program)
{
    daemon_start(NULL);
    struct process *viewer = spawn("xrayctl", "subscribe", "--view", "calls", "--format", "json");
    process_wait_row(viewer, "{'type':'subscribed'}");
    process_start((struct process_options){.argv = ARGS(program), .env = ARGS("XRAYD_WAIT=1")});
    process_wait_row(viewer, "{'type':'call','function':'greet'}");
}

static void expect_no_ops(const char *program)
{
    assert_contains(output_of("objdump", "--disassemble=greet", "--insn-width=11", program),
                    "66 66 66 0f 1f 84 a9 00 00 00 00");
}

static const char *const CLANG_LINKS[] = {"clang-19", "clang-14 -fuse-ld=lld -flto",
                                          "clang-22 -fuse-ld=gold -no-pie",
                                          /* So long that clang passes it in a file. */
                                          "clang-19 $(seq -f -L/no/such/folder/%g 9000)"};

TEST_EACH(clangs_idle_sleds_are_made_no_ops, CLANG_LINKS)
{
    install();
    must("clang-19 -Werror -c app.c $(pkg-config --cflags xrayd-clang)");
    must(test_format("%s -Werror app.c -o 'an \"app' $(pkg-config --cflags --libs xrayd-clang)",
                     CLANG_LINKS[_i]));
    expect_no_ops("an \"app");
    expect_to_connect("./an \"app");
}

TEST(a_cpp_module_compiles_with_lto)
{
    install();
    file_write_text("sums.cc", "export module sums;\nexport int next(int n) { return n + 1; }\n");
    file_write_text("app.cc", "import sums;\nint main() { return next(-1); }\n");
    must(
        "g++ -std=c++20 -fmodules-ts -flto sums.cc app.cc $(pkg-config --cflags --libs xrayd-gcc)");
    assert_contains(output_of("xrayctl", "account", "--", "./a.out"), "next");
}

TEST(make)
{
    install();
    must(recipe("Make", 0));
    expect_to_connect("./app");
}

TEST(configure)
{
    install();
    file_write_text("configure.ac", "AC_INIT([app], [1])\nAC_PROG_CC\nAC_CHECK_FUNC([puts], [], "
                                    "[exit 1])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n");
    file_write_text("Makefile.in", "CC=@CC@\nCFLAGS=@CFLAGS@\nLDLIBS=@LIBS@\napp: app.o\n");
    must("autoconf");
    must(recipe("configure", 0));
    expect_to_connect("./app");
}

TEST(meson)
{
    install();
    file_write_text("meson.build", test_format("project('app', 'c')\n%s", recipe("Meson", 0)));
    must("meson setup -Db_lto=true b && meson compile -C b");
    expect_to_connect("b/app");
}

static void build_with_cmake(const char *compiler, const char *lines)
{
    file_write_text("CMakeLists.txt",
                    test_format("cmake_minimum_required(VERSION 3.18)\nproject(app C)\n%s", lines));
    must(test_format("CC=%s cmake -B b -G Ninja && cmake --build b", compiler));
}

static const char *const COMPILERS[] = {"gcc", "clang-19"};

TEST_EACH(cmake, COMPILERS)
{
    install();
    build_with_cmake(COMPILERS[_i], test_format("add_executable(app app.c)\n"
                                                "target_link_libraries(app m)\n"
                                                "target_precompile_headers(app PRIVATE <stdio.h>)\n"
                                                "target_compile_options(app PRIVATE -Werror)\n%s",
                                                recipe("CMake", 0)));
    expect_no_ops("b/app");
    expect_to_connect("b/app");
}

TEST(cmake_passes_a_static_librarys_needs_on_to_the_executable)
{
    install();
    file_write_text("empty.c", "");
    build_with_cmake("gcc", "find_package(xrayd 0.1 REQUIRED)\n"
                            "set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)\n"
                            "add_library(all_of_it STATIC app.c)\n"
                            "xrayd_instrument(all_of_it)\n"
                            "add_executable(app empty.c)\n"
                            "target_link_libraries(app PRIVATE all_of_it)\n");
    expect_to_connect("b/app");
}

TEST(cmake_has_the_subscriber_library)
{
    install();
    must("cp \"$0/client/examples/slow_calls.c\" .");
    build_with_cmake("gcc", "find_package(xrayd REQUIRED)\n"
                            "add_executable(slow_calls slow_calls.c)\n"
                            "target_link_libraries(slow_calls PRIVATE xrayd::subscriber)\n");
    assert_contains(output_of("ldd", "b/slow_calls"), scratch_path("p/lib"));
}

TEST(the_library_alone_without_its_linker_flag_still_connects)
{
    install();
    build_with_cmake("gcc", "find_package(PkgConfig)\n"
                            "pkg_check_modules(XRAYD REQUIRED xrayd-gcc)\n"
                            "add_executable(app app.c)\n"
                            "target_compile_options(app PRIVATE ${XRAYD_CFLAGS})\n"
                            "target_link_libraries(app PRIVATE ${XRAYD_LINK_LIBRARIES})\n");
    expect_to_connect("b/app");
}

TEST_WITH(fetch_content_builds_the_producer_alone_and_leaves_the_project_as_it_is,
          COUNT_OF(COMPILERS), WHOLE_BUILD_TIMEOUT_S)
{
    must("mkdir third_party && ln -s \"$0\" third_party/xrayd");
    must("cp \"$0/tests/programs/hello.c\" app.c");
    /* Flags that the producer must not be built with, and no way to find a dependency. */
    setenv("CFLAGS", "-finstrument-functions -fstack-protector-all", 1);
    setenv("PKG_CONFIG_LIBDIR", "/nonexistent", 1);
    build_with_cmake(COMPILERS[_i], test_format("add_compile_options(-Werror -pedantic)\n"
                                                "add_executable(app app.c)\n"
                                                "install(TARGETS app DESTINATION bin)\n%s",
                                                recipe("CMake, with no installation", 0)));
    assert_contains(file_read("b/CMakeCache.txt", NULL), "\nCMAKE_BUILD_TYPE:STRING=\n");
    assert_lacks(must("nm $(find b -name libxrayd-producer.a)"), "__cyg_profile");
    ck_assert_str_eq(must("cmake --install b --prefix i >/dev/null && find i -type f"),
                     "i/bin/app\n");
    expect_no_ops("b/app");
    expect_to_connect("b/app");
}

TEST(cargo)
{
    program_require_rustc();
    install();
    must("cp -r \"$0/client/examples/rust/.\" .");
    ck_assert_str_eq(file_read(".cargo/config.toml", NULL), recipe("Cargo", 0));
    setenv("CARGO_TARGET_DIR", "target", 1);
    unsetenv("RUSTFLAGS");
    const char *shown = must(recipe("Cargo", 1));
    assert_contains(shown, "::handle  ");
    assert_contains(shown, "request {\"user\":42}");
    assert_lacks(shown, "\"user\":41");
}
