/* What lies under the source and what happened there, for people. */
#include "base/clock.h"
#include "prof/below/split.h"
#include "prof/report/report.h"

#include <math.h>

const char *backing_part_words(const struct below *below, const struct backing_split *split,
                               enum backing_part part)
{
    static const char *const words[BACKING_PARTS] = {
        [IN_FILESYSTEM] = "in the filesystem and its page cache",
        [IN_DM_CRYPT] = "in dm-crypt",
        [IN_QUEUE] = "in the block queue",
        [IN_DEVICE] = "in the device",
        [IN_COMPLETION] = "completing block requests",
        [IN_OTHER_WAIT] = "waiting for other things, like a journal",
    };

    if (part == IN_DEVICE && !split->is_known[IN_DM_CRYPT] &&
        stack_has_role(&below->stack, ROLE_DM_CRYPT))
        return "in dm-crypt and the device together";
    if (part != IN_OTHER_WAIT || split->method != SPLIT_BY_NOTHING)
        return words[part];
    return is_nfs(below->stack.layers->name) ? "waiting, as for the NFS server" : "waiting";
}

/* Why the split is not made from the daemon's own block requests. */
static const char *untraced_reason(const struct below *below)
{
    return below->is_traced ? "they pass through a device with no request queue" : below->note;
}

static void print_split(const struct prof_snapshot *snapshot, bool has_device, FILE *out)
{
    const struct backing_split split = backing_split_of(snapshot);
    char parts[512];
    int used = 0;

    if (split.total_s <= 0)
        return;
    for (enum backing_part part = 0; part < BACKING_PARTS; part++)
        if (split.is_known[part])
            used += snprintf(parts + used, sizeof(parts) - (size_t)used, "%s %.0f%% %s",
                             part == IN_OTHER_WAIT ? ", and"
                             : used                ? ","
                                                   : "",
                             100 * split.part_s[part] / split.total_s,
                             backing_part_words(&snapshot->below, &split, part));
    PRINT_FIELD(out, "backing", "%s in all. Estimated from samples:%s",
                format_ns((uint64_t)(split.total_s * NS_PER_S)).text, parts);
    if (has_device && split.method != SPLIT_BY_TRACING)
        PRINT_FIELD(out, "", "The mount's own block requests could not be traced, because %s. %s",
                    untraced_reason(&snapshot->below),
                    split.method == SPLIT_BY_COUNTERS
                        ? "The waiting is divided by the kernel's counters, which are device-wide, "
                          "and the device's part includes its queue."
                        : "The kernel has counted no time for the device either.");
}

static struct quantity times_of(uint64_t bytes, uint64_t by_callers)
{
    struct quantity times = {""};

    if (by_callers)
        snprintf(times.text, sizeof(times.text), " (%.2fx)", (double)bytes / (double)by_callers);
    return times;
}

static void print_written(const struct prof_snapshot *snapshot, bool has_device, FILE *out)
{
    const struct written_bytes written = written_bytes_of(snapshot);
    char device[128] = "";

    if (has_device)
        snprintf(device, sizeof(device), ", and so far %s%s to the device, counted device-wide",
                 format_bytes(written.to_device).text,
                 times_of(written.to_device, written.by_callers).text);
    if (written.by_callers || written.to_source)
        PRINT_FIELD(out, "written", "%s by callers, %s%s to the source%s",
                    format_bytes(written.by_callers).text, format_bytes(written.to_source).text,
                    times_of(written.to_source, written.by_callers).text, device);
}

static void print_traffic(const struct block_traffic traffic[BLOCK_OWNERS], FILE *out)
{
    static const char *const owners[] = {"this mount's", "not attributed"};
    static const char *const stages[] = {"queue", "device", "completion"};

    if (traffic[BLOCK_OWN].requests + traffic[BLOCK_UNATTRIBUTED].requests == 0)
        return;
    fprintf(out, "\n%-14s %9s %9s", "block requests", "count", "samples");
    for (size_t stage = 0; stage < BLOCK_STAGES; stage++)
        fprintf(out, " %10s %8s", stages[stage], "p99");
    fputc('\n', out);
    for (size_t owner = 0; owner < BLOCK_OWNERS; owner++) {
        fprintf(out, "%-14s %9s %9s", owners[owner], format_count(traffic[owner].requests).text,
                format_count(traffic[owner].samples).text);
        for (const struct histogram *stage = traffic[owner].stages;
             stage < traffic[owner].stages + BLOCK_STAGES; stage++)
            fprintf(out, " %10s %8s", stage->count ? format_ns(stage->sum_ns).text : "-",
                    format_percentile(stage, 0.99).text);
        fputc('\n', out);
    }
    print_wrapped(out, "", 0,
                  "The times are sums and 99th percentiles, estimated from the samples. Not "
                  "attributed are the requests of "
                  "other programs, and those that the kernel's own threads made: write-back, the "
                  "journal, and what a cgroup's throttle held back.");
}

static struct quantity mean_of(uint64_t ms, uint64_t count)
{
    return count ? format_ns(ms * NS_PER_MS / count) : (struct quantity){"-"};
}

static void print_layers(const struct prof_snapshot *snapshot, FILE *out)
{
    const struct stack *stack = &snapshot->below.stack;

    fprintf(out, "\n%9s %9s %8s %9s %9s %8s %5s  layer\n", "reads", "bytes", "mean", "writes",
            "bytes", "mean", "busy");
    for (size_t i = 0; i < stack->count; i++) {
        const struct device_counts *counts = &snapshot->below.counters.devices[i];

        if (stack->layers[i].device)
            fprintf(out, "%9s %9s %8s %9s %9s %8s %4.0f%%", format_count(counts->reads).text,
                    format_bytes(counts->read_bytes).text,
                    mean_of(counts->read_ms, counts->reads).text, format_count(counts->writes).text,
                    format_bytes(counts->written_bytes).text,
                    mean_of(counts->write_ms, counts->writes).text,
                    fmin((double)counts->busy_ms / 10 / fmax(snapshot->elapsed_s, 1e-3), 100));
        else
            fprintf(out, "%63s", "");
        fprintf(out, "  %*s%s\n", (int)stack->layers[i].depth, "",
                layer_words(&stack->layers[i]).text);
    }
    print_wrapped(out, "", 0,
                  "These are the kernel's counters. They are device-wide, so they include every "
                  "other user. A mean includes the queue, and the layers further down.");
}

static void print_nfs(const struct nfs_counts nfs[NFS_OPS], FILE *out)
{
    bool has_head = false;

    for (size_t op = 0; op < NFS_OPS; op++) {
        if (nfs[op].requests == 0)
            continue;
        if (!has_head)
            fprintf(out, "\n%-18s %9s %11s %11s\n", "NFS operation", "count", "queue",
                    "round trip");
        has_head = true;
        fprintf(out, "%-18s %9s %11s %11s\n", nfs_op_name(op), format_count(nfs[op].requests).text,
                mean_of(nfs[op].queue_ms, nfs[op].requests).text,
                mean_of(nfs[op].round_trip_ms, nfs[op].requests).text);
    }
    if (has_head)
        fputs("These are means, for all users of that NFS mount on this machine.\n", out);
}

void print_below(const struct prof_snapshot *snapshot, FILE *out)
{
    const struct below *below = &snapshot->below;
    const bool has_device = stack_top_device(&below->stack) < below->stack.count;

    if (below->stack.count == 0)
        return;
    fputc('\n', out);
    PRINT_FIELD(out, "stack", "%s", stack_words(&below->stack).text);
    print_split(snapshot, has_device, out);
    print_written(snapshot, has_device, out);
    print_nfs(below->counters.nfs, out);
    if (below->is_traced)
        print_traffic(below->traffic, out);
    if (has_device)
        print_layers(snapshot, out);
}
