/*
 * A gzipped pprof profile. Protobuf messages that follow each other merge into one, so it is
 * written a sample at a time, and never held whole.
 */
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "pprof.pb-c.h"
#include "xrayctl/base/message.h"
#include "xrayctl/formats/summary/profile.h"

enum { GZIP_WINDOW_BITS = 15 + 16, GZIP_MEMORY_LEVEL = 8, GZIP_ROOM_BYTES = 16 << 10 };
enum { MAPPING_ID = 1 };

struct pprof {
    struct output *output;
    z_stream gzip;
    struct buffer packed, name;
    struct id_map locations; /* From a symbol's id to that of its location and function. */
    int64_t string_count;
};

static void compress_packed(struct pprof *pprof, int flush)
{
    struct buffer *out = &pprof->output->text;
    pprof->gzip.next_in = pprof->packed.data;
    pprof->gzip.avail_in = (uInt)pprof->packed.size;
    do {
        pprof->gzip.next_out = allocated(buffer_reserve(out, GZIP_ROOM_BYTES));
        pprof->gzip.avail_out = GZIP_ROOM_BYTES;
        deflate(&pprof->gzip, flush);
        out->size += GZIP_ROOM_BYTES - pprof->gzip.avail_out;
    } while (pprof->gzip.avail_out == 0);
    buffer_clear(&pprof->packed);
    output_pace(pprof->output);
}

static void put_part(struct pprof *pprof, Pprof__Profile part)
{
    part.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);
    uint8_t *room = buffer_reserve(&pprof->packed, pprof__profile__get_packed_size(&part));
    pprof->packed.size += pprof__profile__pack(&part, allocated(room));
    compress_packed(pprof, Z_NO_FLUSH);
}

/* pprof prints strings as they are, so they are made safe for a terminal. */
static int64_t put_string(struct pprof *pprof, const char *text)
{
    buffer_clear(&pprof->name);
    text_name(&pprof->name, text);
    char *safe = text_finish(&pprof->name);
    put_part(pprof, (Pprof__Profile){.n_strings = 1, .strings = &safe});
    return pprof->string_count++;
}

static void put_measure(struct pprof *pprof, const char *name, const char *unit)
{
    Pprof__Measure measure = PPROF__MEASURE__INIT;
    measure.name = put_string(pprof, name);
    measure.unit = put_string(pprof, unit);
    put_part(pprof, (Pprof__Profile){.n_measures = 1, .measures = &(Pprof__Measure *){&measure}});
}

static void put_heading(struct pprof *pprof, struct profile *profile)
{
    put_string(pprof, "");
    put_measure(pprof, "calls", "count");
    put_measure(pprof, "wall", profile->model.ticks ? "ticks" : "nanoseconds");

    /* Without it pprof would look for a binary to take names from. */
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = MAPPING_ID;
    mapping.file = put_string(pprof, (const char *)profile->title.data);
    mapping.has_functions = true;
    put_part(pprof, (Pprof__Profile){.n_mappings = 1, .mappings = &(Pprof__Mapping *){&mapping}});

    const char *caveat = profile_caveat(profile, "");
    if (caveat)
        put_part(pprof, (Pprof__Profile){.n_comments = 1,
                                         .comments = &(int64_t){put_string(pprof, caveat)}});
}

static uint64_t location_of(struct pprof *pprof, const struct symbol *symbol)
{
    uint64_t *id = id_map_enter(&pprof->locations, symbol->id, sizeof *id);
    if (*id != 0)
        return *id;
    Pprof__Function function = PPROF__FUNCTION__INIT;
    Pprof__Line line = PPROF__LINE__INIT;
    Pprof__Location location = PPROF__LOCATION__INIT;
    *id = function.id = line.function_id = location.id = pprof->locations.count;
    function.name = put_string(pprof, symbol->label);
    location.mapping_id = MAPPING_ID;
    location.n_lines = 1;
    location.lines = &(Pprof__Line *){&line};
    put_part(pprof, (Pprof__Profile){.n_functions = 1,
                                     .functions = &(Pprof__Function *){&function},
                                     .n_locations = 1,
                                     .locations = &(Pprof__Location *){&location}});
    return *id;
}

static void put_samples(struct pprof *pprof, const struct profile *profile)
{
    /* The path fills it from the end, so that the innermost comes first. */
    size_t count = profile->model.tree.count;
    uint64_t *path = allocated(calloc(count + 1, sizeof *path));
    for (size_t i = 0; i < count; i++) {
        const struct tree_node *node = &profile->model.tree.nodes[profile->order[i]];
        Pprof__Sample sample = PPROF__SAMPLE__INIT;
        sample.n_location_ids = node->depth + 1;
        sample.location_ids = path + count - sample.n_location_ids;
        sample.location_ids[0] = location_of(pprof, node->symbol);
        sample.n_values = 2;
        sample.values = (int64_t[]){(int64_t)node->count, (int64_t)node->self_ns};
        if (node->count > 0 || node->self_ns > 0)
            put_part(pprof,
                     (Pprof__Profile){.n_samples = 1, .samples = &(Pprof__Sample *){&sample}});
    }
    free(path);
}

void profile_write_pprof(struct profile *profile, struct output *output, void *context)
{
    struct pprof pprof = {.output = output};
    (void)context;
    if (deflateInit2(&pprof.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                     GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        message_out_of_memory();
    put_heading(&pprof, profile);
    put_samples(&pprof, profile);
    compress_packed(&pprof, Z_FINISH);
    deflateEnd(&pprof.gzip);
    id_map_release(&pprof.locations, free);
    buffer_release(&pprof.packed);
    buffer_release(&pprof.name);
}
