/* An operation's histograms, for people. */
#include "prof/peaks.h"
#include "prof/report/report.h"

#include <string.h>
#include <sys/param.h>

/* A bucket with this share of an operation's requests is shown in rows of so many sub-buckets. */
#define CROWDED_SHARE       0.25
#define SUB_BUCKETS_PER_ROW 4

#define BRIEF_ROWS 16U
#define MOST_ROWS  (HISTOGRAM_BUCKETS * SUB_BUCKETS / SUB_BUCKETS_PER_ROW)

/* The columns of a row's times, and of its counts. */
#define TIMES_WIDTH  21
#define COUNTS_WIDTH (10 * PROF_LAYERS)

/* A remark stands below a histogram. */
#define PRINT_REMARK(out, ...) print_wrapped(out, "", 2, __VA_ARGS__)

/* One line of a histogram: some sub-buckets, a bucket, or several. */
struct row {
    uint64_t from_ns, to_ns;
    uint64_t counts[PROF_LAYERS];
};

struct rows {
    size_t count;
    struct row rows[MOST_ROWS];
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

static void add_bucket(struct rows *rows, const struct prof_op_stats *op, unsigned bucket)
{
    struct row *row = &rows->rows[rows->count++];

    row->from_ns = histogram_bucket_start(bucket);
    row->to_ns = bucket < HISTOGRAM_BUCKETS - 1 ? histogram_bucket_start(bucket + 1) : UINT64_MAX;
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        row->counts[layer] = op->layers[layer].buckets[bucket];
}

static void add_sub_buckets(struct rows *rows, const struct prof_op_stats *op, unsigned bucket)
{
    for (unsigned first = 0; first < SUB_BUCKETS; first += SUB_BUCKETS_PER_ROW) {
        struct row *row = &rows->rows[rows->count++];

        row->from_ns = histogram_sub_bucket_start(bucket, first);
        row->to_ns = histogram_sub_bucket_start(bucket, first + SUB_BUCKETS_PER_ROW);
        for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
            for (unsigned i = first; i < first + SUB_BUCKETS_PER_ROW; i++)
                row->counts[layer] +=
                    op->layers[layer].sub_buckets[bucket - FIRST_DIVIDED_BUCKET][i];
    }
}

static void fill_rows(struct rows *rows, const struct prof_op_stats *op, bool divides)
{
    const struct histogram *total = &op->layers[PROF_TOTAL];
    unsigned first = histogram_bucket(total->min_ns);

    *rows = (struct rows){0};
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        if (op->layers[layer].count)
            first = MIN(first, histogram_bucket(op->layers[layer].min_ns));
    for (unsigned bucket = first; bucket <= histogram_bucket(total->max_ns); bucket++)
        (divides && is_crowded(op, bucket) ? add_sub_buckets : add_bucket)(rows, op, bucket);
}

static uint64_t counts_in_pair(const struct row *pair)
{
    uint64_t sum = 0;

    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        sum += pair[0].counts[layer] + pair[1].counts[layer];
    return sum;
}

/* Joins the two neighbours that have least to show, so that no count is ever cut off. */
static void join_two_rows(struct rows *rows)
{
    struct row *const last = &rows->rows[--rows->count], *pair = rows->rows;

    for (struct row *other = pair; other < last; other++)
        pair = counts_in_pair(other) < counts_in_pair(pair) ? other : pair;
    pair->to_ns = pair[1].to_ns;
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        pair->counts[layer] += pair[1].counts[layer];
    memmove(pair + 1, pair + 2, (size_t)(last - pair - 1) * sizeof(*pair));
}

static void print_rows(const char *title, const struct rows *rows, int columns, FILE *out)
{
    const int width = columns - TIMES_WIDTH - COUNTS_WIDTH;
    uint64_t tallest = 1;

    fprintf(out, "%-*s", TIMES_WIDTH + width, title);
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        fprintf(out, " %9s", prof_layer_name(layer));
    fputc('\n', out);
    for (size_t i = 0; i < rows->count; i++)
        tallest = MAX(tallest, rows->rows[i].counts[PROF_TOTAL]);
    for (const struct row *row = rows->rows; row < rows->rows + rows->count; row++) {
        const uint64_t requests = row->counts[PROF_TOTAL];
        const int bar = MAX((int)(width * (double)requests / (double)tallest), requests > 0);

        fprintf(out, "  %s", format_time_range(row->from_ns, row->to_ns).text);
        for (int column = 0; column < width; column++)
            fputc(column < bar ? '#' : ' ', out);
        for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
            fprintf(out, " %9s", row->counts[layer] ? format_count(row->counts[layer]).text : ".");
        fputc('\n', out);
    }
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

void print_full_histograms(const char *name, const struct prof_op_stats *op, FILE *out)
{
    struct rows rows;

    fill_rows(&rows, op, true);
    fputc('\n', out);
    print_rows(name, &rows, WRAPPED_COLUMNS, out);
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        print_peaks(op, layer, out);
    print_sizes(op, out);
}

void print_brief_histograms(const char *name, const struct prof_op_stats *op, size_t lines,
                            FILE *out)
{
    struct rows rows;
    char title[32];

    fill_rows(&rows, op, false);
    while (rows.count > MIN(lines - 1, BRIEF_ROWS))
        join_two_rows(&rows);
    snprintf(title, sizeof(title), "%.12s requests by time", name);
    print_rows(title, &rows, SCREEN_COLUMNS, out);
}
