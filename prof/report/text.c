/* The statistics for people. */
#include "base/text.h"
#include "prof/peaks.h"
#include "prof/report/report.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#define BAR_WIDTH 26

/* A bucket with this share of an operation's requests is shown in rows of so many sub-buckets. */
#define CROWDED_SHARE       0.25
#define SUB_BUCKETS_PER_ROW 4

/* A remark stands below a histogram. */
#define PRINT_REMARK(out, ...) print_wrapped(out, "", 2, __VA_ARGS__)

static void print_answer(const struct prof_snapshot *snapshot, FILE *out)
{
    static const char *const others[] = {"hdd", "nvme"};
    const char *model = snapshot->setup.is_modelled ? snapshot->setup.device.name : NULL;
    struct evidence evidence;
    struct verdict verdict;

    evidence_gather(snapshot, &evidence);
    verdict_of_run(&evidence, &verdict);
    print_verdict(&verdict, model, out);
    for (size_t i = 0;
         i < COUNT_OF(others) && verdict.mount.crypto != CRYPTO_UNUSED && verdict.mount.high < 1;
         i++) {
        struct device_profile device;
        struct verdict predicted;
        struct error error;

        if ((model && strcmp(model, others[i]) == 0) ||
            device_profile_load(&device, others[i], &error) != 0)
            continue;
        verdict_predict(&evidence, &device, CIPHER_AS_RUN, &predicted);
        /* Nobody asked, so only a prediction that decides something is worth a line. */
        if (predicted.mount.crypto != CRYPTO_INCONCLUSIVE)
            fprintf(out, "Predicted on %s: %s, against plain files in measfs there.\n", others[i],
                    cost_phrase(&predicted.mount).text);
    }
    fputc('\n', out);
}

static void print_transport(const struct prof_snapshot *snapshot, const struct prof_op_stats *all,
                            FILE *out)
{
    const struct transport_summary *transport = &snapshot->transport;

    if (transport->uses_kernel)
        PRINT_FIELD(
            out, "fuse",
            "sampled in the kernel. %s samples stand for %.0f%% of the requests, and the others "
            "are estimated from a test at mount time. On average, a request took %s to reach the "
            "daemon, the reply took %s, and the caller ran again %s later. %s is added for the "
            "caller's own system call, as measured at mount time.",
            format_count(transport->samples).text,
            100.0 * (double)all->tallies[TALLY_KERNEL_TIMED] /
                (double)MAX(all->layers[PROF_TOTAL].count, 1U),
            format_ns(transport->request_ns).text, format_ns(transport->reply_ns).text,
            format_ns(transport->wake_ns).text, format_ns(transport->round_trip.syscall_ns).text);
    else if (transport->round_trip.cold_ns)
        PRINT_FIELD(
            out, "fuse",
            "calibrated, because %s. The daemon times its own receiving and replying. For the rest "
            "of the round trip it adds what a test at mount time found: up to %s for a request, "
            "and %s for each 128 KiB.",
            snapshot->setup.transport_note, format_ns(transport->round_trip.cold_ns).text,
            format_ns((uint64_t)(transport->round_trip.ns_per_byte * 131072)).text);
    else if (snapshot->setup.machine.probe_ns <= 0)
        PRINT_FIELD(out, "fuse", "not measured, because %s", snapshot->setup.transport_note);
    else
        PRINT_FIELD(out, "fuse",
                    "too low. The test at mount time failed, so this layer has only the daemon's "
                    "own receiving and replying.");
}

static void print_load(const struct prof_snapshot *snapshot, const struct prof_op_stats *all,
                       FILE *out)
{
    const struct histogram *total = &all->layers[PROF_TOTAL];
    const double probe_ns = snapshot->setup.machine.probe_ns;
    char list[512];
    int used = 0;

    PRINT_FIELD(out, "probe",
                "timing a request costs the daemon %s, as measured at mount time. That is %.2f%% "
                "of the requests' time.%s",
                format_ns((uint64_t)probe_ns).text,
                100 * probe_ns * (double)total->count / (double)MAX(total->sum_ns, 1U),
                snapshot->transport.uses_kernel
                    ? " Sampling in the kernel costs more, which is not counted here."
                    : "");
    for (unsigned i = 0; i < IN_FLIGHT_BUCKETS; i++)
        if (all->in_flight[i])
            used += snprintf(list + used, sizeof(list) - (size_t)used, "%s %u+: %.1f%%",
                             used ? "," : "", 1U << i,
                             100.0 * (double)all->in_flight[i] / (double)total->count);
    if (used)
        PRINT_FIELD(out, "in flight",
                    "how many requests the daemon had when one arrived, counting that one:%s",
                    list);
}

static void print_model(const struct prof_setup *setup, FILE *out)
{
    if (setup->is_modelled)
        PRINT_FIELD(
            out, "device",
            "%s, modelled: the backing layer's times come from a model, not from a real device",
            setup->device.name);
}

static void print_unseen(const struct prof_setup *setup, const struct prof_op_stats *all, FILE *out)
{
    if (setup->passthrough)
        PRINT_FIELD(out, "unseen",
                    "%s opens were handed to the kernel: their reads and writes are not counted",
                    format_count(all->tallies[TALLY_UNSEEN_OPENS]).text);
}

static void print_damage(const struct prof_setup *setup, FILE *out)
{
    PRINT_FIELD(out, "damage", "%s authentication failures since the mount%s",
                format_count(setup->authentication_failures).text,
                setup->authentication_failures
                    ? "; the log names the files, and measfs fsck the bytes"
                    : "");
}

static void print_setup(const struct prof_snapshot *snapshot, FILE *out)
{
    const struct prof_setup *setup = &snapshot->setup;
    struct prof_op_stats all;

    prof_sum_flow(snapshot, PROF_FLOWS, &all);
    PRINT_FIELD(out, "source", "%s", setup->source);
    print_model(setup, out);
    PRINT_FIELD(out, "profiled", "%.1f s since mount or reset%s", snapshot->elapsed_s,
                snapshot->enabled ? "" : "; profiling is OFF");
    PRINT_FIELD(out, "options", "cache=%s, cipher=%s, io=%s, poll=%u%s%s", setup->cache,
                setup->cipher, setup->io, setup->poll_us,
                setup->backing_direct ? ", backing_direct" : "",
                setup->passthrough ? ", passthrough" : "");
    if (setup->gcm_library)
        PRINT_FIELD(out, "", "GCM is run by %s, and XTS by libcrypto", setup->gcm_library);
    if (setup->io_note)
        PRINT_FIELD(out, "", "%s", setup->io_note);
    print_unseen(setup, &all, out);
    if (snapshot->clock.uses_tsc)
        PRINT_FIELD(out, "clock", "tsc, %.3f GHz", (double)snapshot->clock.hz / 1e9);
    else
        PRINT_FIELD(out, "clock", "monotonic (%s)", snapshot->clock.note);
    print_transport(snapshot, &all, out);
    print_load(snapshot, &all, out);
    PRINT_FIELD(out, "key", "%s", setup->key_note);
    print_damage(setup, out);
}

static void print_row(const char *name, const struct prof_op_stats *op, FILE *out)
{
    const struct histogram *total = &op->layers[PROF_TOTAL];

    fprintf(out, "%-18s %9s %9s %9s %8s %8s", name, format_count(total->count).text,
            format_count(op->errors).text, op->bytes ? format_bytes(op->bytes).text : "-",
            format_percentile(total, 0.50).text, format_percentile(total, 0.99).text);
    for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++) {
        if (op->layers[layer].count == 0 || total->sum_ns == 0)
            fprintf(out, " %7s", "-");
        else
            fprintf(out, " %6.1f%%", 100 * prof_share(op, layer));
    }
    fputc('\n', out);
}

/* One line of a histogram: a whole bucket, or some of its sub-buckets. */
struct row {
    struct quantity times;
    uint64_t counts[PROF_LAYERS];
};

static bool is_crowded(const struct prof_op_stats *op, unsigned bucket)
{
    const struct histogram *total = &op->layers[PROF_TOTAL];

    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        if (op->layers[layer].buckets[bucket] && !histogram_division(&op->layers[layer], bucket))
            return false;
    return total->count >= SUB_BUCKETS &&
           (double)total->buckets[bucket] >= CROWDED_SHARE * (double)total->count;
}

/* Fills the rows of a bucket, and returns how many there are. */
static size_t rows_of(const struct prof_op_stats *op, unsigned bucket, struct row *rows)
{
    if (!is_crowded(op, bucket)) {
        rows->times = format_buckets(bucket, bucket);
        for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
            rows->counts[layer] = op->layers[layer].buckets[bucket];
        return 1;
    }
    for (unsigned i = 0; i < SUB_BUCKETS; i++) {
        struct row *row = &rows[i / SUB_BUCKETS_PER_ROW];

        if (i % SUB_BUCKETS_PER_ROW == 0)
            row->times =
                format_time_range(histogram_sub_bucket_start(bucket, i),
                                  histogram_sub_bucket_start(bucket, i + SUB_BUCKETS_PER_ROW));
        for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
            row->counts[layer] += op->layers[layer].sub_buckets[bucket - FIRST_DIVIDED_BUCKET][i];
    }
    return SUB_BUCKETS / SUB_BUCKETS_PER_ROW;
}

static void print_bar(const struct row *row, uint64_t tallest, FILE *out)
{
    const uint64_t requests = row->counts[PROF_TOTAL];
    const unsigned bar = (unsigned)(BAR_WIDTH * (double)requests / (double)tallest);

    fprintf(out, "  %s", row->times.text);
    for (unsigned column = 0; column < BAR_WIDTH; column++)
        fputc(column < MAX(bar, requests ? 1U : 0U) ? '#' : ' ', out);
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        fprintf(out, " %9s", row->counts[layer] ? format_count(row->counts[layer]).text : ".");
    fputc('\n', out);
}

static void print_peaks(const struct prof_op_stats *op, enum prof_layer layer, FILE *out)
{
    const struct histogram *histogram = &op->layers[layer];
    const struct peaks found = peaks_of(histogram);
    char list[512];
    int used = 0;

    for (unsigned i = 0; i < found.count; i++)
        used += snprintf(list + used, sizeof(list) - (size_t)used, "%s %s (%.3g%%)", i ? "," : "",
                         format_ns(found.peaks[i].ns).text, 100 * found.peaks[i].share);
    if (found.count >= (layer == PROF_TOTAL ? 1U : 2U))
        PRINT_REMARK(out, "%s peaks near%s; the mean is %s%s", prof_layer_name(layer), list,
                     format_ns(histogram->sum_ns / histogram->count).text,
                     found.mean_misleads ? ", which describes none of them" : "");
}

static void print_sizes(const struct prof_op_stats *op, FILE *out)
{
    char list[1024];
    int used = 0;

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS / 2; i++)
        if (op->sizes[i])
            used += snprintf(list + used, sizeof(list) - (size_t)used, "%s %s: %s", used ? "," : "",
                             format_bytes(UINT64_C(1) << i).text, format_count(op->sizes[i]).text);
    if (used)
        PRINT_REMARK(out, "requests by size, each class up to twice its start:%s", list);
    if (op->bytes)
        fprintf(out, "  %s of backing I/O for %s requested (%.2fx)\n",
                format_bytes(op->backing_bytes).text, format_bytes(op->bytes).text,
                (double)op->backing_bytes / (double)op->bytes);
    if (op->tallies[TALLY_HELPED_NS])
        fprintf(out,
                "  %s of crypto ran on other cores. %s of that overlapped backing I/O, and counts "
                "as crypto\n",
                format_ns(op->tallies[TALLY_HELPED_NS]).text,
                format_ns(op->tallies[TALLY_OVERLAP_NS]).text);
}

static void print_histograms(const char *name, const struct prof_op_stats *op, FILE *out)
{
    const struct histogram *total = &op->layers[PROF_TOTAL];
    unsigned first = histogram_bucket(total->min_ns);
    struct row rows[HISTOGRAM_BUCKETS * SUB_BUCKETS / SUB_BUCKETS_PER_ROW] = {0};
    uint64_t tallest = 1;
    size_t count = 0;

    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        if (op->layers[layer].count)
            first = MIN(first, histogram_bucket(op->layers[layer].min_ns));
    for (unsigned bucket = first; bucket <= histogram_bucket(total->max_ns); bucket++)
        count += rows_of(op, bucket, &rows[count]);
    for (size_t i = 0; i < count; i++)
        tallest = MAX(tallest, rows[i].counts[PROF_TOTAL]);

    fprintf(out, "\n%-*s", 21 + BAR_WIDTH, name);
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        fprintf(out, " %9s", prof_layer_name(layer));
    fputc('\n', out);
    for (size_t i = 0; i < count; i++)
        print_bar(&rows[i], tallest, out);
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        print_peaks(op, layer, out);
    print_sizes(op, out);
}

static void print_ops(const struct prof_snapshot *snapshot, FILE *out)
{
    unsigned ranked[PROF_OPS];
    unsigned count = prof_rank_ops(snapshot, ranked);

    if (count == 0) {
        fputs("\nNo requests recorded.\n", out);
        return;
    }
    fprintf(out, "\n%-18s %9s %9s %9s %8s %8s", "operation", "count", "errors", "bytes", "p50",
            "p99");
    for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++)
        fprintf(out, " %7s", prof_layer_name(layer));
    fputc('\n', out);
    for (unsigned i = 0; i < count; i++)
        print_row(prof_op_name(ranked[i]), &snapshot->ops[ranked[i]], out);

    fputs("\np50 and p99 are estimated within 2.5%. A layer's share of the time is not its cost in "
          "throughput:\nlayers of different requests overlap.\n",
          out);
}

static void print_all_histograms(const struct prof_snapshot *snapshot, FILE *out)
{
    unsigned ranked[PROF_OPS];
    const unsigned count = prof_rank_ops(snapshot, ranked);

    if (count)
        fputs("\nRequests by time spent in each layer; the bars show the total.\n", out);
    for (unsigned i = 0; i < count; i++)
        print_histograms(prof_op_name(ranked[i]), &snapshot->ops[ranked[i]], out);
}

int prof_write_text(const struct prof_snapshot *snapshot, FILE *out)
{
    print_answer(snapshot, out);
    print_setup(snapshot, out);
    print_ops(snapshot, out);
    print_below(snapshot, true, out);
    print_all_histograms(snapshot, out);
    return ferror(out) ? -EIO : 0;
}

int prof_write_summary(const struct prof_snapshot *snapshot, FILE *out)
{
    struct prof_op_stats all;

    prof_sum_flow(snapshot, PROF_FLOWS, &all);
    print_answer(snapshot, out);
    PRINT_FIELD(out, "profiled", "%.2f s%s", snapshot->elapsed_s,
                snapshot->enabled ? "" : "; profiling is OFF");
    print_model(&snapshot->setup, out);
    print_unseen(&snapshot->setup, &all, out);
    if (snapshot->setup.authentication_failures)
        print_damage(&snapshot->setup, out);
    PRINT_FIELD(out, "fuse", "%s",
                snapshot->transport.uses_kernel
                    ? "sampled in the kernel"
                    : "calibrated: estimated from a test at mount time");
    print_ops(snapshot, out);
    print_below(snapshot, false, out);
    return ferror(out) ? -EIO : 0;
}
