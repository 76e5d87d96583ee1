/* Descriptors and files that are not what they should be. */
#include "fixture.h"

#include "proto/base/elf_view.h"
#include "proto/base/utf8.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define TERABYTE ((off_t)1 << 40)

TEST(only_a_regular_file_is_read)
{
    ck_assert_int_eq(mkfifo("fifo", 0600), 0);
    file_write_text("empty", "");
    assert_contains(load_error(file_open("fifo")), "a pipe");
    assert_contains(load_error(file_open(".")), "a directory");
    assert_contains(load_error(file_open("/dev/zero")), "a device");
    assert_contains(load_error(socket(AF_UNIX, SOCK_STREAM, 0)), "a socket");
    assert_contains(load_error(file_open("empty")), "empty");
}

/* A sanitizer would end a reader whose malloc() has to fail. */
static void reader_allow_null(void)
{
    ck_assert_int_eq(setenv("ASAN_OPTIONS", "allocator_may_return_null=1", 1), 0);
    ck_assert_int_eq(setenv("TSAN_OPTIONS", "allocator_may_return_null=1", 1), 0);
}

static const char *const HUGE_STARTS[][2] = {
    {"", "not an ELF binary"},
    {"- { id: 1 }\n", "control characters"},
    {"\x01", "too large"},
    {"\177ELF", "damaged"},
};

TEST_EACH(a_terabyte_of_holes_is_refused, HUGE_STARTS)
{
    const char *start = HUGE_STARTS[_i][0];
    /* libyaml decodes in blocks, and the first must be sound for a list to begin. */
    file_write_text("huge",
                    start[0] == '-' ? test_format("%s- { id: 2 }%99999s", start, "") : start);
    ck_assert_int_eq(truncate("huge", TERABYTE), 0);
    reader_allow_null();
    assert_contains(load_error(file_open("huge")), HUGE_STARTS[_i][1]);
}

/* Copies names.cc's binary to "app", with one section's header changed. */
static void section_edit(const char *name, void (*edit)(Elf64_Shdr *header, uint8_t *file))
{
    size_t size;
    uint8_t *file = (uint8_t *)file_read(names_build(.flags = ARGS("-pie")), &size);
    struct elf_view view;
    Elf64_Shdr header;
    ck_assert(elf_view_init(&view, file, size) && elf_view_section(&view, name, &header));
    void *place = memmem(file, size, &header, sizeof header);
    edit(&header, file);
    memcpy(place, &header, sizeof header);
    file_write("app", file, size);
}

static void claim_gigabytes(Elf64_Shdr *header, uint8_t *file __attribute__((unused)))
{
    header->sh_size = (uint64_t)3 << 30;
}

static void claim_compression(Elf64_Shdr *header, uint8_t *file)
{
    Elf64_Chdr claim = {.ch_type = ELFCOMPRESS_ZLIB, .ch_size = TERABYTE, .ch_addralign = 1};
    header->sh_flags |= SHF_COMPRESSED;
    memcpy(file + header->sh_offset, &claim, sizeof claim);
}

/* Either outcome is right for a damaged file, as long as it is well formed. */
static bool load_whatever(const char *path)
{
    char error[SYMBOLS_MESSAGE_BYTES] = "";
    int fd = file_open(path);
    const struct symbols *table = load_descriptors(&fd, 1, error);
    const char *text = table ? table_text(table) : error;
    ck_assert(utf8_valid(text, strlen(text)));
    ck_assert(table || error[0] != '\0');
    symbols_release(table);
    return table != NULL;
}

static const char *const SECTIONS[] = {"xray_instr_map", ".symtab", ".strtab", ".rela.dyn"};

TEST_EACH(a_section_that_claims_gigabytes_gets_no_memory, SECTIONS)
{
    struct rusage usage;
    reader_allow_null();
    section_edit(SECTIONS[_i], claim_compression);
    load_whatever("app");
    section_edit(SECTIONS[_i], claim_gigabytes);
    ck_assert_int_eq(truncate("app", TERABYTE), 0);
    load_whatever("app");
    ck_assert_int_eq(getrusage(RUSAGE_CHILDREN, &usage), 0);
    ck_assert_int_lt(usage.ru_maxrss, 512 << 10);
}

TEST(a_binary_that_is_cut_short_is_not_taken_for_an_uninstrumented_one)
{
    size_t size;
    const char *bytes = file_read(names_build(.flags = ARGS("-pie")), &size);
    const size_t cuts[] = {5, sizeof(Elf64_Ehdr), size / 2, size - 1};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        file_write("app", bytes, cuts[i]);
        assert_contains(load_error(file_open("app")), "cut short");
    }
}

struct shrinker {
    const char *bytes;
    size_t size;
    atomic_bool is_done;
};

static void *shrinker_run(void *context)
{
    struct shrinker *shrinker = context;
    int fd = open("app", O_WRONLY | O_CLOEXEC);
    while (!shrinker->is_done && ftruncate(fd, (off_t)shrinker->size / 2) == 0 &&
           pwrite(fd, shrinker->bytes, shrinker->size, 0) > 0)
        continue;
    close(fd);
    return NULL;
}

TEST(a_file_that_keeps_shrinking_does_no_lasting_harm)
{
    const char *program = names_build(.flags = ARGS("-pie"));
    struct shrinker shrinker = {0};
    shrinker.bytes = file_read(file_copy(program, "app"), &shrinker.size);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, shrinker_run, &shrinker), 0);
    for (int i = 0; i < 10; i++)
        load_whatever("app");
    shrinker.is_done = true;
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    ck_assert_str_eq(table_text(load("app")), table_text(load(program)));
}

/* A<A<..., same>, same>: each level of this type is twice as long as the one inside it. */
static const char *doubling_type(int first_reference)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const char *type = "1AIiiE";
    enum { LEVELS = 50 };
    for (int i = 0; i < LEVELS; i++) {
        int reference = first_reference + LEVELS + i;
        type = test_format("1AI%sS%c%c_E", type, digits[reference / 36], digits[reference % 36]);
    }
    return type;
}

static int map_with_name(const char *name)
{
    file_write_text("map", test_format("- { id: 1, function-name: %s }\n", name));
    return file_open("map");
}

TEST(a_name_that_demangles_to_petabytes_stays_mangled)
{
    const char *name = test_format("_Z1f%s", doubling_type(0));
    close(map_with_name(name));
    ck_assert_str_eq(load("map")->functions[0].name, name);
}

/* In a pack expansion libiberty walks the whole type before it prints any of it. */
TEST(a_name_that_takes_years_to_demangle_is_given_up)
{
    assert_contains(load_error(map_with_name(test_format("_Z1fDp%s", doubling_type(0)))),
                    "limit of 2 s of CPU time");
}

TEST(a_name_is_valid_utf8_and_never_cut)
{
    const char *endless = test_format("main=%020000d", 0);
    output_of("objcopy", "--redefine-sym", "with_event=caf\xe9", "--redefine-sym", endless,
              names_build(.flags = ARGS("-pie")), "app");
    const struct symbols *table = load("app");
    function_named(table, "caf\\xe9");
    assert_lacks(table_text(table), "00000000");
    assert_contains(table->warning, "1 of its");
}
