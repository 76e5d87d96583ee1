#include "xrayctl/base/endings.h"

#include <strings.h>

#include "xrayctl/base/message.h"

/* An ending comes before any shorter one that it ends with. No command writes those with NULL. */
static const struct ending {
    const char *text;
    const char *format;
} endings[] = {
    {".json", "json"},       {".jsonl", "json"},     {".ndjson", "json"},
    {".csv", "csv"},         {".yaml", "yaml"},      {".yml", "yaml"},
    {".svg", "svg"},         {".folded", "folded"},  {".collapsed", "folded"},
    {".pb.gz", "pprof"},     {".pprof.gz", "pprof"}, {".pprof", "pprof"},
    {".msgpack", "msgpack"}, {".dot", "dot"},        {".gv", "dot"},
    {".xray", NULL},         {".png", NULL},         {".jpg", NULL},
    {".jpeg", NULL},         {".gif", NULL},         {".pdf", NULL},
    {".html", "html"},       {".htm", "html"},       {".xml", NULL},
    {".tsv", NULL},          {".xlsx", NULL},        {".pb", NULL},
    {".pftrace", NULL},      {".gz", NULL},          {".xz", NULL},
    {".zst", NULL},          {".bz2", NULL},         {".zip", NULL},
};

static const struct ending *ending_of(const char *path)
{
    size_t length = strlen(path);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        size_t size = strlen(endings[i].text);
        if (length > size && strcasecmp(path + length - size, endings[i].text) == 0)
            return &endings[i];
    }
    return NULL;
}

static int format_index(const struct command *command, const char *format)
{
    for (int i = 0; format && command->formats && command->formats[i]; i++)
        if (strcmp(command->formats[i], format) == 0)
            return i;
    return -1;
}

int ending_choose_format(const struct command *command, const char *path)
{
    const struct ending *ending = ending_of(path);
    if (!ending)
        return 0;
    int index = format_index(command, ending->format);
    if (index < 0)
        message("%s cannot write %s files, so %s gets the format `%s`. `xrayctl %s --help` lists "
                "the formats",
                command->name, ending->text, path, command->formats ? command->formats[0] : "text",
                command->name);
    else if (strcmp(ending->text, ".json") == 0 && format_index(command, "trace-event") >= 0)
        message("%s gets JSON Lines. For a timeline, add --format trace-event", path);
    return index < 0 ? 0 : index;
}
