/* Which functions are also inlined. */
#include "fixture.h"

static const char FIRST[] = "#include \"shared.h\"\n"
                            "int partly(int x) { sink = x; return x + 1; }\n"
                            "__attribute__((noinline)) int never(int x) { return sink = x; }\n"
                            "static int local(int x) { sink = x; return x * 3; }\n"
                            "int (*volatile hooks[])(int) = {partly, local, in_header};\n"
                            "int main(int n, char **) { return partly(n) + never(n); }\n";
static const char SECOND[] = "#include \"shared.h\"\n"
                             "volatile int sink;\n"
                             "static int local(int x) { sink = x; return x * 5; }\n"
                             "int other(int n) { return in_header(n) + local(n); }\n";

static const char *const COMPILERS[] = {
    "g++ $(pkg-config --cflags xrayd-gcc)",
    "clang++-19 -fxray-instrument -fxray-instruction-threshold=1"};

TEST_EACH(a_function_is_inlined_if_any_unit_has_inlined_that_very_one, COMPILERS)
{
    file_write_text("shared.h", "extern volatile int sink;\n"
                                "inline int in_header(int x) { sink = x; return x + 7; }\n");
    file_write_text("first.cc", FIRST);
    file_write_text("second.cc", SECOND);
    output_of("sh", "-c",
              test_format("export PKG_CONFIG_PATH=%s; %s -O2 -g -c first.cc second.cc && "
                          "gcc first.o second.o -o app",
                          build_path("lib/pkgconfig"), COMPILERS[_i]));
    const struct symbols *table = load("app");
    const bool *inlined = symbols_find_inlined(table);
    ck_assert(inlined[function_named(table, "partly(int)") - table->functions]);
    ck_assert(inlined[function_named(table, "in_header(int)") - table->functions]);
    ck_assert(!inlined[function_named(table, "never(int)") - table->functions]);
    ck_assert(!inlined[function_named(table, "local(int)") - table->functions]);
    ck_assert(!inlined[function_named(table, "main") - table->functions]);
}
