/*
 * clang's idle sled is a jump, which costs a busy server several percent, and clang has no option
 * for another. So clang is made to run this program as its linker. It runs the real linker of the
 * same name, and then turns each sled in the output into the idle form of proto/trace/sled.h.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/elf_view.h"
#include "proto/trace/sled.h"

static bool is_another_program(const char *path)
{
    struct stat own, other;
    return access(path, X_OK) == 0 && stat(path, &other) == 0 &&
           stat("/proc/self/exe", &own) == 0 &&
           (own.st_dev != other.st_dev || own.st_ino != other.st_ino);
}

/* Looks where clang would: beside clang itself, and then in PATH. */
static void linker_find(char path[PATH_MAX], const char *name)
{
    char link[32], clang[PATH_MAX] = "", *folders;
    snprintf(link, sizeof link, "/proc/%d/exe", getppid());
    if (readlink(link, clang, sizeof clang - 1) > 0)
        *strrchr(clang, '/') = '\0';
    const char *search = getenv("PATH");
    if (asprintf(&folders, "%s:%s", clang, search ? search : "/usr/bin") < 0)
        err(1, "cannot look for %s", name);
    const char *folder = strtok(folders, ":");
    while (folder && (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX ||
                      !is_another_program(path)))
        folder = strtok(NULL, ":");
    if (!folder)
        errx(1, "cannot find the real %s, beside clang or in PATH", name);
    free(folders);
}

/* Moves on past a word of a response file, in which clang quotes and escapes. False at the end. */
static bool word_read(FILE *file, char word[PATH_MAX])
{
    if (fscanf(file, " ") == EOF || feof(file))
        return false;
    size_t length = 0;
    bool is_quoted = false;
    for (int next; (next = getc(file)) != EOF && (is_quoted || (next != ' ' && next != '\n'));) {
        is_quoted ^= next == '"';
        if (next != '"' && length < PATH_MAX - 1)
            word[length++] = (char)(next == '\\' ? getc(file) : next);
    }
    word[length] = '\0';
    return true;
}

/* A long command comes in a response file. */
static void output_find(char output[PATH_MAX], char **arguments)
{
    for (; *arguments; arguments++) {
        FILE *file = **arguments == '@' ? fopen(*arguments + 1, "r") : NULL;
        for (char word[PATH_MAX]; file && word_read(file, word);) {
            if (strcmp(word, "-o") == 0)
                word_read(file, output);
        }
        if (file)
            fclose(file);
        if (strcmp(*arguments, "-o") == 0 && arguments[1])
            snprintf(output, PATH_MAX, "%s", arguments[1]);
    }
}

/* The bytes of the sled at that address, or NULL. */
static uint8_t *code_at(const struct elf_view *view, uint64_t address)
{
    Elf64_Phdr segment;
    for (unsigned i = 0; elf_view_segment(view, i, &segment); i++) {
        uint64_t offset = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && offset < segment.p_filesz &&
            segment.p_offset + offset + SLED_BYTES <= view->size_bytes)
            return (uint8_t *)view->bytes + segment.p_offset + offset;
    }
    return NULL;
}

static void sleds_rewrite(const struct elf_view *view)
{
    static const uint8_t jump[] = {0xeb, SLED_BYTES - 2}, entry[SLED_BYTES] = {SLED_IDLE_ENTRY},
                         leave[SLED_BYTES] = {SLED_IDLE_EXIT};
    Elf64_Shdr section;
    /* XRay's own runtime patches sleds in a way that is safe only for the jump. */
    if (view->header.e_machine != EM_X86_64 ||
        elf_view_symbol(view, ".symtab", "__xray_patch", NULL) ||
        !elf_view_section(view, ELF_SECTION_XRAY_MAP, &section))
        return;
    const struct sled_entry *sleds = (const void *)elf_view_contents(view, &section);
    for (size_t i = 0; sleds && i < section.sh_size / sizeof *sleds; i++) {
        uint8_t *code = code_at(view, section.sh_addr + i * sizeof *sleds + sleds[i].address);
        if (!code || sleds[i].version < SLED_VERSION_RELATIVE ||
            sleds[i].kind >= SLED_FUNCTION_KINDS)
            continue;
        if (sleds[i].kind == SLED_EXIT && code[0] == leave[0])
            memcpy(code, leave, SLED_BYTES);
        else if (sleds[i].kind != SLED_EXIT && memcmp(code, jump, sizeof jump) == 0)
            memcpy(code, entry, SLED_BYTES);
    }
}

/* The linker may have written nothing, as for --version, or to /dev/null. */
static void output_rewrite(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return;
    int fd = open(path, O_RDWR);
    void *bytes =
        fd < 0 ? MAP_FAILED : mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        err(1, "cannot rewrite the sleds of %s", path);
    struct elf_view view;
    if (elf_view_init(&view, bytes, status.st_size))
        sleds_rewrite(&view);
}

int main(int argc, char **argv)
{
    char linker[PATH_MAX], output[PATH_MAX] = "";
    if (argc < 2)
        errx(2, "clang runs this program, when it is given $(pkg-config --libs xrayd-clang)");
    linker_find(linker, basename(argv[0]));
    argv[0] = linker;
    pid_t child;
    int status;
    if (posix_spawn(&child, linker, NULL, NULL, argv, environ) != 0 ||
        waitpid(child, &status, 0) != child)
        errx(1, "cannot run %s", linker);
    if (WIFSIGNALED(status))
        errx(1, "%s was ended by signal %d", linker, WTERMSIG(status));
    output_find(output, argv + 1);
    if (status == 0)
        output_rewrite(output);
    return WEXITSTATUS(status);
}
