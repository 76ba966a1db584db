#include "workloads/bench/observation.h"

#include "prof/names.h"
#include "prof/report/report.h"
#include "workloads/stats/phases.h"

#include <math.h>

/* Other activity beyond these disturbs a run. The kernel counts CPU time in ticks of 10 ms. */
#define OTHERS_CORES       0.25
#define OTHERS_MIN_S       0.05
#define OTHERS_BYTES_PER_S 16e6
#define OWN_DISK_FACTOR    4 /* journals, read-ahead and stacked devices multiply our own I/O */

/* A closing flush that takes more of the run than this has to be in the figure. */
#define MAX_TAIL_SHARE 0.05

static json_t *disturbances(const struct observation *seen)
{
    const double seconds = seen->outcome.seconds;
    const json_t *evidence = json_object_get(seen->stats, "evidence");
    double own_bytes =
        fmax((double)seen->outcome.meter.bytes, seen->outcome.reported_mb_s * 1e6 * seconds);
    json_t *found = json_array();

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        own_bytes = fmax(
            own_bytes, number_at(json_object_get(evidence, prof_flow_name(flow)), "backing_bytes"));
    if (seen->others.others_cpu_s > fmax(OTHERS_CORES * seconds, OTHERS_MIN_S))
        found = json_with_item(
            found, json_sprintf("other processes or the hypervisor took %.0f%% of a core",
                                100 * seen->others.others_cpu_s / seconds));
    /* What a command moves without a mount is not known, so nothing can be said. */
    if (!is_true_at(seen->cell, "modelled") &&
        (own_bytes > 0 || !seen->job->workload->is_external) &&
        seen->others.disk_bytes >
            OWN_DISK_FACTOR * own_bytes + OTHERS_BYTES_PER_S * fmax(seconds, 1))
        found = json_with_item(found, json_sprintf("the disks moved %.0f MB, and the run %.0f",
                                                   seen->others.disk_bytes / 1e6, own_bytes / 1e6));
    return found;
}

/* What the mount says of itself. */
static json_t *with_mount_view(json_t *record, const json_t *stats)
{
    const json_t *verdict = json_object_get(stats, "verdict"),
                 *evidence = json_object_get(stats, "evidence");
    json_t *layers = json_object();
    double requests = 0;

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        requests += number_at(json_object_get(evidence, prof_flow_name(flow)), "requests");
    for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++) {
        double seconds = 0;
        char key[32];

        snprintf(key, sizeof(key), "%s_s", prof_layer_name(layer));
        for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
            seconds += number_at(json_object_get(evidence, prof_flow_name(flow)), key);
        layers = json_with(layers, prof_layer_name(layer), json_real(seconds));
    }
    if (number_in(verdict, "cost_range", 1) < 1 && !text_is(verdict, "crypto", "unused"))
        record = json_with(record, "predicted_cost", json_real(number_at(verdict, "cost")));
    record = json_with(json_with(record, "layer_s", layers), "requests", json_real(requests));
    record = json_with(record, "transport", json_string(text_at(stats, "transport")));
    return json_with(record, "warnings", json_incref(json_object_get(verdict, "warnings")));
}

/* For each bin, its latencies from bucket `first` to `last`. */
static json_t *heat_json(const struct meter *meter, size_t bins)
{
    const unsigned first = histogram_bucket(meter->latency.min_ns),
                   last = histogram_bucket(meter->latency.max_ns);
    json_t *rows = json_array();

    for (size_t i = 0; i < bins; i++) {
        json_t *row = json_array();

        for (unsigned bucket = first; bucket <= last; bucket++)
            row = json_with_item(row, json_integer(meter->bins[i].latencies[bucket]));
        rows = json_with_item(rows, row);
    }
    return json_pack("{si so}", "first_bucket", (int)first, "bins", rows);
}

static double amount_of(const struct workload *workload, double operations, double bytes)
{
    return strcmp(workload->unit, "MB/s") == 0 ? bytes / 1e6 : operations;
}

json_t *observation_record(const struct observation *seen, double *value)
{
    const struct workload *workload = seen->job->workload;
    const struct meter *meter = &seen->outcome.meter;
    const size_t bins = meter->latency.count > 1 ? meter_whole_bins(meter) : 0;
    const double bin_s = (double)meter->bin_ns / 1e9, seconds = seen->outcome.seconds;
    const double tail_s = seconds - (double)(meter->ended_ns - meter->started_ns) / 1e9;
    double rates[METER_BINS] = {0}, left_out = 0;
    json_t *timeline = json_array(), *record;
    struct phases phases;
    bool is_steady;

    for (size_t i = 0; i < bins; i++) {
        rates[i] = amount_of(workload, meter->bins[i].operations, meter->bins[i].bytes) / bin_s;
        timeline = json_with_item(timeline, json_real(rates[i]));
    }
    phases = phases_of(rates, bins);
    is_steady = phases.has_settled && !seen->job->is_cold && !workload->has_fixed_work &&
                tail_s < MAX_TAIL_SHARE * seconds;
    for (size_t i = 0; is_steady && i < phases.steady_from; i++)
        left_out += rates[i] * bin_s;
    *value =
        seen->outcome.reported_mb_s > 0
            ? seen->outcome.reported_mb_s
            : (amount_of(workload, (double)meter->latency.count, (double)meter->bytes) - left_out) /
                  (seconds - (is_steady ? (double)phases.steady_from * bin_s : 0));
    /* clang-format off */
    record = json_pack("{sf ss sb sf so sf sf so s{sI sI sI sI so}}",
                       "seconds", seconds,
                       "phase", is_steady ? "steady" : "whole",
                       "settled", phases.has_settled || workload->has_fixed_work,
                       "bin_s", bin_s,
                       "timeline", timeline,
                       "transient_from_s", (double)phases.transient_from * bin_s,
                       "steady_from_s", (double)phases.steady_from * bin_s,
                       "disturbed", disturbances(seen),
                       "latency",
                           "count", (json_int_t)meter->latency.count,
                           "sum_ns", (json_int_t)meter->latency.sum_ns,
                           "min_ns", (json_int_t)meter->latency.min_ns,
                           "max_ns", (json_int_t)meter->latency.max_ns,
                           "buckets", counts_json(meter->latency.buckets, HISTOGRAM_BUCKETS));
    /* clang-format on */
    if (count_at(seen->cell, "trials") == 0)
        record = json_with(record, "heat", heat_json(meter, bins));
    return seen->stats ? with_mount_view(record, seen->stats) : record;
}
