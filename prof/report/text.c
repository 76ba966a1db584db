/* All the statistics, for people. */
#include "base/text.h"
#include "prof/report/report.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

static void print_flows(const struct prof_snapshot *snapshot, FILE *out)
{
    static const char *const labels[PROF_FLOWS] = {"reads", "writes", "metadata"};
    struct verdict verdict;
    const struct finding *mount = &verdict.mount;
    double points;

    verdict_of_snapshot(snapshot, &verdict);
    /* Like the headline, the parts of a small cost are rounded down. */
    points = floor(1000 * mount->cost) / 10;
    if (mount->crypto != CRYPTO_UNUSED && !finding_lacks_data(mount))
        PRINT_FIELD(out, "cost",
                    "an estimated %.1f points are the cipher, %.1f the format's extra I/O, and "
                    "%.1f headers and keys",
                    points * mount->shares[PART_CIPHER], points * mount->shares[PART_FORMAT],
                    points * mount->shares[PART_METADATA]);
    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++) {
        const struct finding *finding = &verdict.flows[flow];
        const double rate = fmin(
            (flow == FLOW_OTHER ? finding->requests : finding->bytes) / finding->seconds, 1e18);

        if (finding->seconds > 0 && rate > 0)
            PRINT_FIELD(out, labels[flow], "%s%s/s, limited by %s; %s",
                        (flow == FLOW_OTHER ? format_count : format_bytes)((uint64_t)rate).text,
                        flow == FLOW_OTHER ? " requests" : "", bottleneck_name(finding),
                        cost_phrase(finding).text);
    }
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
    PRINT_FIELD(out, "options", "cache=%s, cipher=%s, io=%s, intake=%s, poll=%u%s%s", setup->cache,
                setup->cipher, setup->io, setup->intake, setup->poll_us,
                setup->backing_direct ? ", backing_direct" : "",
                setup->passthrough ? ", passthrough" : "");
    if (setup->gcm_library)
        PRINT_FIELD(out, "", "GCM is run by %s, and XTS by libcrypto", setup->gcm_library);
    if (setup->io_note)
        PRINT_FIELD(out, "", "%s", setup->io_note);
    if (setup->intake_note)
        PRINT_FIELD(out, "", "%s", setup->intake_note);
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
        print_full_histograms(prof_op_name(ranked[i]), &snapshot->ops[ranked[i]], out);
}

int prof_write_full(const struct prof_snapshot *snapshot, FILE *out)
{
    print_answer(snapshot, out);
    fputc('\n', out);
    print_flows(snapshot, out);
    print_setup(snapshot, out);
    print_ops(snapshot, out);
    print_below(snapshot, out);
    print_all_histograms(snapshot, out);
    return ferror(out) ? -EIO : 0;
}
