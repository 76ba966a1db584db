#include "prof/timeline.h"

#include "prof/report/report.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

/* One flow, either since the last reset or in one interval. Nothing but uint64_t. */
struct counters {
    uint64_t count;
    uint64_t errors;
    uint64_t bytes;
    uint64_t layer_ns[PROF_LAYERS];
    uint64_t buckets[HISTOGRAM_BUCKETS]; /* of the total */
};

struct interval {
    double start_s;
    double end_s;
    struct counters flows[PROF_FLOWS];
};

struct timeline {
    pthread_mutex_t lock; /* guards the rest */
    uint64_t epoch;
    struct interval so_far;
    size_t added;
    struct interval ring[TIMELINE_INTERVALS];
};

struct timeline *timeline_new(void)
{
    struct timeline *timeline = calloc(1, sizeof(*timeline));

    if (timeline)
        pthread_mutex_init(&timeline->lock, NULL);
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    if (timeline)
        pthread_mutex_destroy(&timeline->lock);
    free(timeline);
}

/* Returns how far `total` is beyond `*seen`, and catches up. */
static uint64_t advance(uint64_t *seen, uint64_t total)
{
    uint64_t step = total - MIN(total, *seen);

    *seen += step;
    return step;
}

/* The interval from the end of `so_far` to the snapshot, which `so_far` then includes. */
static void cut_interval(struct interval *so_far, const struct prof_snapshot *snapshot,
                         struct interval *out)
{
    out->start_s = so_far->end_s;
    out->end_s = so_far->end_s = MAX(snapshot->elapsed_s, so_far->end_s);
    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++) {
        struct counters *seen = &so_far->flows[flow], *step = &out->flows[flow];
        struct prof_op_stats sum;

        prof_sum_flow(snapshot, flow, &sum);
        step->count = advance(&seen->count, sum.layers[PROF_TOTAL].count);
        step->errors = advance(&seen->errors, sum.errors);
        step->bytes = advance(&seen->bytes, sum.bytes);
        for (size_t i = 0; i < PROF_LAYERS; i++)
            step->layer_ns[i] = advance(&seen->layer_ns[i], sum.layers[i].sum_ns);
        for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
            step->buckets[i] = advance(&seen->buckets[i], sum.layers[PROF_TOTAL].buckets[i]);
    }
}

/* Needs the lock. */
static void follow_reset(struct timeline *timeline, const struct prof_snapshot *snapshot)
{
    if (snapshot->epoch <= timeline->epoch)
        return;
    timeline->epoch = snapshot->epoch;
    timeline->so_far = (struct interval){0};
    timeline->added = 0;
}

void timeline_add(struct timeline *timeline, const struct prof_snapshot *snapshot)
{
    pthread_mutex_lock(&timeline->lock);
    follow_reset(timeline, snapshot);
    if (snapshot->epoch == timeline->epoch && snapshot->elapsed_s > timeline->so_far.end_s)
        cut_interval(&timeline->so_far, snapshot,
                     &timeline->ring[timeline->added++ % TIMELINE_INTERVALS]);
    pthread_mutex_unlock(&timeline->lock);
}

static json_t *counters_json(const struct counters *counters, double seconds)
{
    /* clang-format off */
    return json_pack("{sI sI sI sf sf so so}",
                     "count", (json_int_t)counters->count,
                     "errors", (json_int_t)counters->errors,
                     "bytes", (json_int_t)counters->bytes,
                     "ops_per_s", (double)counters->count / seconds,
                     "bytes_per_s", (double)counters->bytes / seconds,
                     "layer_ns", layers_json(counters->layer_ns),
                     "buckets", counts_json(counters->buckets, HISTOGRAM_BUCKETS));
    /* clang-format on */
}

static json_t *interval_json(const struct interval *interval)
{
    json_t *object = json_pack("{sf sf}", "start_s", interval->start_s, "end_s", interval->end_s);

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        object =
            json_with(object, prof_flow_name(flow),
                      counters_json(&interval->flows[flow], interval->end_s - interval->start_s));
    return object;
}

int timeline_write_json(struct timeline *timeline, const struct prof_snapshot *now, FILE *out)
{
    json_t *intervals = json_array();
    struct interval so_far, last;

    pthread_mutex_lock(&timeline->lock);
    follow_reset(timeline, now);
    for (size_t i = timeline->added - MIN(timeline->added, (size_t)TIMELINE_INTERVALS);
         i < timeline->added; i++)
        intervals =
            json_with_item(intervals, interval_json(&timeline->ring[i % TIMELINE_INTERVALS]));
    so_far = timeline->so_far;
    cut_interval(&so_far, now, &last);
    if (last.end_s > last.start_s && now->epoch == timeline->epoch)
        intervals = json_with_item(intervals, interval_json(&last));
    pthread_mutex_unlock(&timeline->lock);
    return write_json(json_pack("{si ss so so}", "schema", 1, "transport", transport_name(now),
                                "device", device_json(&now->setup), "intervals", intervals),
                      out);
}
