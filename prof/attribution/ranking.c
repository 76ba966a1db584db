#include "prof/attribution/ranking.h"

#include "base/hash.h"
#include "base/text.h"
#include "prof/report/report.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void usage_add(struct usage *sum, const struct usage *more)
{
    sum->count += more->count;
    sum->bytes += more->bytes;
    sum->backing_bytes += more->backing_bytes;
    sum->extra_reads += more->extra_reads;
    sum->extra_ns += more->extra_ns;
    for (enum prof_layer layer = 0; layer < PROF_LAYERS; layer++)
        sum->layer_ns[layer] += more->layer_ns[layer];
}

void ranking_clear(struct ranking *ranking)
{
    ranking->count = 0;
    ranking->all = (struct usage){0};
}

static size_t lightest(const struct ranking *ranking)
{
    uint64_t least = UINT64_MAX;
    size_t found = 0;

    for (size_t i = 0; i < ranking->count; i++) {
        found = ranking->weights[i] < least ? i : found;
        least = MIN(least, ranking->weights[i]);
    }
    return found;
}

static size_t place_of(struct ranking *ranking, const char *name)
{
    const size_t length = strlen(name);
    const uint64_t hash = hash_bytes(EMPTY_HASH, name, length);
    size_t place;

    for (place = 0; place < ranking->count; place++)
        if (ranking->hashes[place] == hash && strcmp(ranking->entries[place].name, name) == 0)
            return place;
    if (ranking->count < RANKING_SIZE)
        ranking->weights[ranking->count++] = 0;
    else
        place = lightest(ranking);
    ranking->hashes[place] = hash;
    ranking->entries[place].usage = (struct usage){0};
    memcpy(ranking->entries[place].name, name, length + 1);
    return place;
}

void ranking_add(struct ranking *ranking, const char *name, const struct usage *usage)
{
    const size_t place = place_of(ranking, name);

    ranking->weights[place] += usage->layer_ns[PROF_TOTAL];
    usage_add(&ranking->entries[place].usage, usage);
    usage_add(&ranking->all, usage);
}

static json_t *usage_json(const struct usage *usage, const char *name)
{
    /* clang-format off */
    return json_pack("{ss* sI sI sI so sI sI sI}",
                     "name", name,
                     "count", (json_int_t)usage->count,
                     "bytes", (json_int_t)usage->bytes,
                     "total_ns", (json_int_t)usage->layer_ns[PROF_TOTAL],
                     "layer_ns", layers_json(usage->layer_ns),
                     "backing_bytes", (json_int_t)usage->backing_bytes,
                     "extra_reads", (json_int_t)usage->extra_reads,
                     "extra_ns", (json_int_t)usage->extra_ns);
    /* clang-format on */
}

static uint64_t counted_ns(const struct ranking *ranking, size_t place)
{
    return ranking->entries[place].usage.layer_ns[PROF_TOTAL];
}

static int heavier_first(const void *left, const void *right, void *ranking)
{
    const uint64_t a = counted_ns(ranking, *(const size_t *)left);
    const uint64_t b = counted_ns(ranking, *(const size_t *)right);

    return (a < b) - (a > b);
}

json_t *ranking_json(const struct ranking *ranking)
{
    json_t *entries = json_array();
    size_t order[RANKING_SIZE];
    bool has_evicted = false;

    for (size_t i = 0; i < ranking->count; i++)
        order[i] = i;
    qsort_r(order, ranking->count, sizeof(*order), heavier_first, (void *)ranking);
    for (const size_t *place = order; place < order + ranking->count; place++) {
        const uint64_t error_ns = ranking->weights[*place] - counted_ns(ranking, *place);
        char *name = text_printable(ranking->entries[*place].name);

        entries = json_with_item(
            entries, json_with(name ? usage_json(&ranking->entries[*place].usage, name) : NULL,
                               "error_ns", json_integer((json_int_t)error_ns)));
        has_evicted |= error_ns > 0;
        free(name);
    }
    return json_pack("{so so sI}", "entries", entries, "all", usage_json(&ranking->all, NULL),
                     "error_ns",
                     (json_int_t)(has_evicted ? ranking->weights[lightest(ranking)] : 0));
}
