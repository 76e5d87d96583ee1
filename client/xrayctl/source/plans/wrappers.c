#include "xrayctl/source/plans/wrappers.h"

#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/elf_view.h"
#include "xrayctl/source/launch/launch.h"
#include "xrayctl/source/process/proc.h"

static bool is_shell(const struct target *target)
{
    struct stat own, shell;
    if (stat(proc_path(target->tid, "exe").text, &own) != 0)
        return false;
    for (const char *path; (path = getusershell());)
        if (stat(path, &shell) == 0 && shell.st_dev == own.st_dev && shell.st_ino == own.st_ino)
            return true;
    return false;
}

/* As `env NAME=VALUE server` is: it can run a command, and one of its arguments is one. */
static bool is_launcher(const struct target *target, Elf *executable)
{
    size_t size_bytes = 0;
    const char *bytes = elf_rawfile(executable, &size_bytes);
    struct elf_view view;
    if (!bytes || !elf_view_init(&view, bytes, size_bytes) || !elf_view_imports(&view, "execvp"))
        return false;
    struct buffer text = {0};
    const char *argument = proc_read(&text, proc_path(target->tid, "cmdline").text);
    const char *end = argument + text.size;
    bool names_command = false;
    while (!names_command && (argument += strlen(argument) + 1) < end)
        names_command = launch_is_command(argument);
    buffer_release(&text);
    return names_command;
}

bool program_is_wrapper(const struct target *target, Elf *executable)
{
    return is_shell(target) || is_launcher(target, executable);
}
