/* The statistics in Prometheus's text format. Names and labels may be added, and none dropped. */
#include "base/text.h"
#include "prof/report/report.h"

#include <errno.h>
#include <math.h>

/* The same on every host, so that histograms add up: from 256 ns to 69 s. */
#define FIRST_BOUND_LOG2 8U
#define LAST_BOUND_LOG2  36U

struct page {
    FILE *out;
    const struct prof_snapshot *totals;
    const char *family;

    /* Spelled once: they stand on thousands of lines. */
    char mount_label[8 * PATH_MAX + 32]; /* opens the braces */
    char bounds[LAST_BOUND_LOG2 + 1][24];
};

static void begin_family(struct page *page, const char *name, const char *type, const char *help)
{
    page->family = name;
    fprintf(page->out, "# HELP measfs_%s %s\n# TYPE measfs_%s %s\n", name, help, name, type);
}

/* `value` has no control characters. */
static void put_label(FILE *out, const char *lead, const char *name, const char *value)
{
    fprintf(out, "%s%s=\"", lead, name);
    for (; *value; value++) {
        if (*value == '"' || *value == '\\')
            fputc('\\', out);
        fputc(*value, out);
    }
    fputc('"', out);
}

static void put_sample(const struct page *page, const char *suffix, const char *labels,
                       double value)
{
    fprintf(page->out, "measfs_%s%s%s%s} %.17g\n", page->family, suffix, page->mount_label, labels,
            value);
}

static void put_bucket(const struct page *page, const char *labels, const char *bound,
                       uint64_t count)
{
    fprintf(page->out, "measfs_%s_bucket%s%s,le=\"%s\"} %ju\n", page->family, page->mount_label,
            labels, bound, (uintmax_t)count);
}

static void put_histogram(const struct page *page, unsigned op, enum prof_layer layer)
{
    const struct histogram *histogram = &page->totals->ops[op].layers[layer];
    uint64_t below = 0;
    char labels[96];

    snprintf(labels, sizeof(labels), layer == PROF_TOTAL ? ",op=\"%s\"" : ",op=\"%s\",layer=\"%s\"",
             prof_op_name(op), prof_layer_name(layer));
    for (unsigned bound = 1; bound <= LAST_BOUND_LOG2; bound++) {
        below += histogram->buckets[bound - 1];
        if (bound >= FIRST_BOUND_LOG2)
            put_bucket(page, labels, page->bounds[bound], below);
    }
    put_bucket(page, labels, "+Inf", histogram->count);
    put_sample(page, "_sum", labels, (double)histogram->sum_ns / 1e9);
    put_sample(page, "_count", labels, (double)histogram->count);
}

static void put_histograms(const struct page *page, enum prof_layer first, enum prof_layer last)
{
    for (unsigned op = 0; op < PROF_OPS; op++)
        for (enum prof_layer layer = first; layer <= last; layer++)
            if (page->totals->ops[op].layers[layer].count)
                put_histogram(page, op, layer);
}

static void put_counters(struct page *page)
{
    static const char *const families[][2] = {
        {"request_errors_total", "Requests that failed, a lookup's ENOENT included."},
        {"request_bytes_total", "Bytes that requests read or wrote."},
        {"backing_bytes_total", "Bytes that they moved in the source."},
        {"parallel_crypto_seconds_total", "CPU time of crypto on helper threads."},
        {"passed_through_total", "Opens whose reads and writes are not counted."},
    };

    for (size_t family = 0; family < COUNT_OF(families); family++) {
        begin_family(page, families[family][0], "counter", families[family][1]);
        for (unsigned op = 0; op < PROF_OPS; op++) {
            const struct prof_op_stats *stats = &page->totals->ops[op];
            const double values[] = {(double)stats->errors, (double)stats->bytes,
                                     (double)stats->backing_bytes,
                                     (double)stats->tallies[TALLY_HELPED_NS] / 1e9,
                                     (double)stats->tallies[TALLY_UNSEEN_OPENS]};
            char labels[64];

            if (stats->layers[PROF_TOTAL].count == 0)
                continue;
            snprintf(labels, sizeof(labels), ",op=\"%s\"", prof_op_name(op));
            put_sample(page, "", labels, values[family]);
        }
    }
}

static void put_setup(struct page *page)
{
    const struct prof_setup *setup = &page->totals->setup;
    const char *const labels[][2] = {
        {"version", MEASFS_VERSION},
        {"source", setup->source},
        {"cache", setup->cache},
        {"cipher", setup->cipher},
        {"io", setup->io},
        {"transport", transport_name(page->totals)},
        {"device", setup->is_modelled ? setup->device.name : "source"},
        {"modelled", setup->is_modelled ? "true" : "false"},
        {"key", setup->key_state},
    };

    begin_family(page, "info", "gauge", "How the mount is set up.");
    fprintf(page->out, "measfs_info%s", page->mount_label);
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        put_label(page->out, ",", labels[i][0], labels[i][1]);
    fputs("} 1\n", page->out);
    begin_family(page, "profiling_enabled", "gauge", "Whether requests are being counted.");
    put_sample(page, "", "", page->totals->enabled);
    begin_family(page, "authentication_failures_total", "counter",
                 "Opens, reads and writes that failed because stored data was damaged or forged.");
    put_sample(page, "", "", (double)setup->authentication_failures);
}

static void put_verdict(struct page *page, const struct finding *finding)
{
    begin_family(page, "encryption_verdict", "gauge",
                 "1 for the estimated verdict on the last one to two minutes.");
    for (enum exposure crypto = 0; crypto <= CRYPTO_EXPOSED; crypto++) {
        char labels[64];

        snprintf(labels, sizeof(labels), ",crypto=\"%s\"", exposure_name(crypto));
        put_sample(page, "", labels, crypto == finding->crypto);
    }
    begin_family(page, "encryption_estimated_cost_ratio", "gauge",
                 "The estimated share of throughput lost to encryption in that time.");
    if (!finding_lacks_data(finding))
        put_sample(page, "", "", finding->cost);
}

static void put_split(struct page *page, const struct backing_split *split)
{
    begin_family(page, "backing_estimated_seconds", "gauge",
                 "The backing layer's time in the last one to two minutes, by where it was spent.");
    for (enum backing_part part = 0; part < BACKING_PARTS; part++) {
        char labels[64];

        snprintf(labels, sizeof(labels), ",part=\"%s\"", backing_part_name(part));
        if (split->is_known[part])
            put_sample(page, "", labels, split->part_s[part]);
    }
}

int prof_write_metrics(const struct prof_snapshot *totals, const struct verdict *verdict,
                       const struct backing_split *split, FILE *out)
{
    struct page page = {.out = out, .totals = totals};
    FILE *label = fmemopen(page.mount_label, sizeof(page.mount_label), "w");

    if (!label)
        return -ENOMEM;
    put_label(label, "{", "mountpoint", totals->setup.mountpoint);
    fclose(label);
    for (int bound = FIRST_BOUND_LOG2; bound <= (int)LAST_BOUND_LOG2; bound++)
        snprintf(page.bounds[bound], sizeof(page.bounds[bound]), "%.12g", ldexp(1, bound) / 1e9);

    put_setup(&page);
    put_verdict(&page, &verdict->mount);
    put_split(&page, split);
    put_counters(&page);
    begin_family(&page, "request_duration_seconds", "histogram",
                 "Time for a request. Partly sampled, calibrated or modelled: see measfs_info.");
    put_histograms(&page, PROF_TOTAL, PROF_TOTAL);
    begin_family(&page, "layer_duration_seconds", "histogram",
                 "The same by layer. fuse is sampled or calibrated, and backing may be modelled.");
    put_histograms(&page, PROF_FUSE, PROF_DAEMON);
    return ferror(out) ? -EIO : 0;
}
