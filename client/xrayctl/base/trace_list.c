#include "xrayctl/base/trace_list.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "proto/trace/trace_header.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

/* Takes `path`. One that does not exist is kept, for its reader to say so. */
static void add_trace(struct trace_list *list, struct key_map *seen, char *path)
{
    struct stat status;
    if (stat(path, &status) == 0) {
        uint64_t identity[] = {status.st_dev, status.st_ino};
        if (key_map_find(seen, identity, sizeof identity)) {
            free(path);
            return;
        }
        key_map_enter(seen, identity, sizeof identity);
    }
    list->paths = allocated(reallocarray(list->paths, list->count + 1, sizeof *list->paths));
    list->paths[list->count++] = path;
}

/* What `record` writes, and the stock runtime. YAML there would be a second copy of those. */
static int is_trace(const struct dirent *entry)
{
    return fnmatch("*.xray", entry->d_name, FNM_PERIOD) == 0 ||
           (fnmatch("xray-log.*", entry->d_name, 0) == 0 &&
            fnmatch("*.yaml", entry->d_name, 0) != 0);
}

static void add_folder(struct trace_list *list, struct key_map *seen, const char *folder)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_trace, versionsort);
    if (count <= 0) {
        list->empty_folder = folder;
        list->error = count < 0 ? errno : 0;
    }
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        char *path = NULL;
        int length = asprintf(&path, "%s%s%s", folder, slash, entries[i]->d_name);
        add_trace(list, seen, allocated(length < 0 ? NULL : path));
        free(entries[i]);
    }
    free(entries);
}

struct trace_list trace_list_of(struct string_list given)
{
    struct trace_list list = {0};
    struct key_map seen = {0};
    for (size_t i = 0; i < given.count; i++) {
        struct stat status;
        if (stat(given.items[i], &status) == 0 && S_ISDIR(status.st_mode))
            add_folder(&list, &seen, given.items[i]);
        else
            add_trace(&list, &seen, allocated(strdup(given.items[i])));
    }
    key_map_release(&seen, NULL);
    return list;
}

void trace_list_release(struct trace_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->paths[i]);
    free(list->paths);
}

enum trace_likeness trace_likeness(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return TRACE_ABSENT;
    if (!S_ISREG(status.st_mode)) {
        struct trace_list list = trace_list_of((struct string_list){&path, 1});
        trace_list_release(&list);
        return list.empty_folder ? TRACE_UNLIKE : TRACE_LIKE;
    }
    uint8_t head[256] = {0};
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(head, 1, sizeof head, file) : 0;
    if (file)
        fclose(file);
    bool is_yaml = memmem(head, size, "header:", strlen("header:"));
    size = size < FDR_HEADER_BYTES ? size : FDR_HEADER_BYTES;
    return is_yaml || !trace_header_parse(head, size, &(struct trace_header){0}) ? TRACE_LIKE
                                                                                 : TRACE_UNLIKE;
}

const char *trace_list_title(struct buffer *out, struct string_list given)
{
    const char *path = strcmp(given.items[0], "-") == 0 ? "Standard input" : given.items[0];
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end - 1);
    const char *name = slash ? slash + 1 : path;
    buffer_clear(out);
    buffer_append(out, name, (size_t)(path + end - name));
    if (given.count > 1)
        text_printf(out, " and %zu more", given.count - 1);
    return text_finish(out);
}
