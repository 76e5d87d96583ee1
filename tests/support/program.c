#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "process.h"
#include "test.h"

#define PRODUCER_FLAGS TEST_BUILD_DIR "/tests/producer.flags"
#define GCC_FOLDER TEST_BUILD_DIR "/lib/xrayd/gcc"

enum { DEFAULT_CLANG = 19, WORDS_MAX = 64 };

const int CLANG_VERSIONS[3] = {14, 19, 22};

struct command {
    const char *words[WORDS_MAX];
    size_t count;
};

static void command_add(struct command *command, const char *const *words)
{
    for (; words && *words; words++) {
        if (command->count + 1 >= WORDS_MAX)
            test_fail("too many compiler flags");
        command->words[command->count++] = *words;
    }
}

void program_require_rustc(void)
{
    const char *help = process_output(run("env", "RUSTC_BOOTSTRAP=1", "rustc", "-Zhelp"));
    if (!strstr(help, "instrument-xray"))
        test_skip("there is no rustc with -Z instrument-xray, such as that of rustc-web");
}

static struct command command_for_rust(const struct program_options *options, const char *source)
{
    program_require_rustc();
    struct command command = {0};
    command_add(&command, ARGS("env", "RUSTC_BOOTSTRAP=1", "rustc", "--edition=2021", source));
    command_add(&command, ARGS("-Copt-level=2", "-g"));
    if (!options->without_xray)
        command_add(&command, ARGS("-Zinstrument-xray=always"));
    if (!options->without_producer)
        command_add(&command, ARGS("-Clink-arg=@" PRODUCER_FLAGS, "-Clink-arg=-lc"));
    command_add(&command, options->flags);
    return command;
}

static struct command command_for(const struct program_options *options, const char *source)
{
    const char *extension = strrchr(source, '.');
    if (strcmp(extension, ".rs") == 0)
        return command_for_rust(options, source);
    bool is_c = strcmp(extension, ".c") == 0;
    int version = options->clang ? options->clang : DEFAULT_CLANG;
    const char *clang = test_format("%s-%d", is_c ? "clang" : "clang++", version);
    struct command command = {0};
    command_add(&command, ARGS(!options->gcc ? clang : is_c ? "gcc" : "g++", source));
    command_add(&command, ARGS("-O2", "-g", "-pthread", "-D_GNU_SOURCE="));
    if (!options->without_xray && options->gcc)
        command_add(&command, ARGS("-B", GCC_FOLDER, "-specs", GCC_FOLDER "/sleds.specs"));
    else if (!options->without_xray)
        command_add(&command, ARGS("-fxray-instrument", "-fxray-instruction-threshold=1"));
    if (!options->without_producer)
        command_add(&command, ARGS("@" PRODUCER_FLAGS));
    command_add(&command, options->flags);
    return command;
}

/* FNV-1a. */
static uint64_t command_hash(const struct command *command)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < command->count; i++)
        for (size_t at = 0; at <= strlen(command->words[i]); at++)
            hash = (hash ^ (uint8_t)command->words[i][at]) * 0x100000001b3;
    return hash;
}

static int64_t modified_ns(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return 0;
    return status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
}

static bool is_current(const char *executable, const struct command *command, bool has_producer)
{
    int64_t built_ns = modified_ns(executable);
    bool current = built_ns > 0;
    for (size_t i = 0; i < command->count; i++)
        current &= modified_ns(command->words[i] + (command->words[i][0] == '@')) < built_ns;
    current &= modified_ns(GCC_FOLDER "/xrayd-sleds") < built_ns;
    if (has_producer)
        current &= modified_ns(TEST_PRODUCER_LIBRARY) < built_ns;

    glob_t headers = {0};
    glob(source_path("tests/programs/*.h"), 0, NULL, &headers);
    for (size_t i = 0; i < headers.gl_pathc; i++)
        current &= modified_ns(headers.gl_pathv[i]) < built_ns;
    globfree(&headers);
    return current;
}

/* Another test may be running the old executable, so the new one takes its place in one step. */
static void compile(struct command *command, const char *executable)
{
    const char *fresh = test_format("%s.new", executable);
    command_add(command, ARGS("-o", fresh));
    process_expect_exit(process_start((struct process_options){.argv = command->words}), 0);
    if (rename(fresh, executable) != 0)
        test_fail("cannot rename %s: %s", fresh, strerror(errno));
}

const char *program_build_with(struct program_options options)
{
    const char *source = options.source[0] == '/'
                             ? options.source
                             : source_path(test_format("tests/programs/%s", options.source));
    struct command command = command_for(&options, source);
    const char *name = basename(source);
    name = test_format("%.*s", (int)strcspn(name, "."), name);
    /* A source that a test wrote is not worth keeping. */
    const char *parent = strstr(source, scratch_path("")) == source ? scratch_path(".")
                                                                    : build_path("tests/programs");
    const char *folder = test_format("%s/%s-%" PRIx64, parent, name, command_hash(&command));
    const char *executable = test_format("%s/%s", folder, name);

    mkdir(folder, 0755);
    int lock = open(folder, O_RDONLY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) != 0)
        test_fail("cannot lock %s: %s", folder, strerror(errno));
    if (!is_current(executable, &command, !options.without_producer))
        compile(&command, executable);
    close(lock);
    return executable;
}
