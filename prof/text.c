/* The statistics for people, in at most WIDTH columns. */
#include "prof/snapshot.h"
#include "prof/units.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#define WIDTH       100
#define LABEL_WIDTH 11
#define BAR_WIDTH   26

static bool is_utf8_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0U) == 0x80U;
}

/* How much of `text` goes on a line with room for `room` bytes: whole words where possible. */
static size_t line_length(const char *text, size_t room)
{
    const char *space;

    if (strlen(text) <= room)
        return strlen(text);
    space = memrchr(text, ' ', room + 1);
    if (space && space > text)
        return (size_t)(space - text);
    while (is_utf8_continuation(text[room]))
        room--;
    return room;
}

static void print_field(FILE *out, const char *label, const char *text)
{
    do {
        size_t length = line_length(text, WIDTH - LABEL_WIDTH);

        fprintf(out, "%-*s%.*s\n", LABEL_WIDTH, label, (int)length, text);
        text += length + (text[length] == ' ');
        label = "";
    } while (*text);
}

static void print_setup(const struct prof_snapshot *snapshot, FILE *out)
{
    const struct prof_setup *setup = &snapshot->setup;
    char line[256];

    print_field(out, "source", setup->source);
    snprintf(line, sizeof(line), "%.1f s since mount or reset%s", snapshot->elapsed_s,
             snapshot->enabled ? "" : "; profiling is OFF");
    print_field(out, "profiled", line);

    snprintf(line, sizeof(line), "cache=%s, cipher=%s, io=%s%s", setup->cache, setup->cipher,
             setup->io, setup->backing_direct ? ", backing_direct" : "");
    print_field(out, "options", line);
    if (setup->io_note)
        print_field(out, "", setup->io_note);

    if (snapshot->clock.uses_tsc)
        snprintf(line, sizeof(line), "tsc, %.3f GHz", (double)snapshot->clock.hz / 1e9);
    else
        snprintf(line, sizeof(line), "monotonic (%s)", snapshot->clock.note);
    print_field(out, "clock", line);

    if (snapshot->round_trip_ns)
        snprintf(line, sizeof(line),
                 "timed receive and reply, plus a calibrated (not measured) %s per request",
                 format_ns(snapshot->round_trip_ns).text);
    else
        snprintf(line, sizeof(line), "timed receive and reply only: no calibrated round trip");
    print_field(out, "fuse", line);
    print_field(out, "key", setup->key_note);
}

static uint64_t total_ns(const struct prof_snapshot *snapshot, unsigned op)
{
    return snapshot->ops[op].layers[PROF_TOTAL].sum_ns;
}

/* Lists the operations that ran, most time first, and returns how many there are. */
static unsigned rank_ops(const struct prof_snapshot *snapshot, unsigned *ranked)
{
    unsigned count = 0;

    for (unsigned op = 0; op < PROF_OPS; op++) {
        unsigned place = count;

        if (snapshot->ops[op].layers[PROF_TOTAL].count == 0)
            continue;
        for (; place > 0 && total_ns(snapshot, ranked[place - 1]) < total_ns(snapshot, op); place--)
            ranked[place] = ranked[place - 1];
        ranked[place] = op;
        count++;
    }
    return count;
}

static void print_row(const char *name, const struct prof_op_stats *op, FILE *out)
{
    const struct histogram *total = &op->layers[PROF_TOTAL];

    fprintf(out, "%-18s %9s %9s %9s %8s %8s", name, format_count(total->count).text,
            format_count(op->errors).text, op->bytes ? format_bytes(op->bytes).text : "-",
            format_ns(histogram_percentile(total, 0.50)).text,
            format_ns(histogram_percentile(total, 0.99)).text);
    for (unsigned layer = PROF_FUSE; layer < PROF_LAYERS; layer++) {
        const struct histogram *part = &op->layers[layer];

        if (part->count == 0 || total->sum_ns == 0)
            fprintf(out, " %7s", "-");
        else
            fprintf(out, " %6.1f%%", 100.0 * (double)part->sum_ns / (double)total->sum_ns);
    }
    fputc('\n', out);
}

static void print_bucket(const struct prof_op_stats *op, unsigned bucket, uint64_t tallest,
                         FILE *out)
{
    uint64_t requests = op->layers[PROF_TOTAL].buckets[bucket];
    unsigned bar = (unsigned)(BAR_WIDTH * (double)requests / (double)tallest);

    fprintf(out, "  %8s - %-8s", format_ns(bucket ? UINT64_C(1) << bucket : 0).text,
            format_ns(UINT64_C(2) << MIN(bucket, 62U)).text);
    for (unsigned column = 0; column < BAR_WIDTH; column++)
        fputc(column < MAX(bar, requests ? 1U : 0U) ? '#' : ' ', out);
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++) {
        uint64_t count = op->layers[layer].buckets[bucket];

        fprintf(out, " %9s", count ? format_count(count).text : ".");
    }
    fputc('\n', out);
}

static void print_histograms(const char *name, const struct prof_op_stats *op, FILE *out)
{
    const struct histogram *total = &op->layers[PROF_TOTAL];
    unsigned first = histogram_bucket(total->min_ns);
    uint64_t tallest = 1;

    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        if (op->layers[layer].count)
            first = MIN(first, histogram_bucket(op->layers[layer].min_ns));
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        tallest = MAX(tallest, total->buckets[bucket]);

    fprintf(out, "\n%-*s", 21 + BAR_WIDTH, name);
    for (unsigned layer = 0; layer < PROF_LAYERS; layer++)
        fprintf(out, " %9s", prof_layer_name(layer));
    fputc('\n', out);
    for (unsigned bucket = first; bucket <= histogram_bucket(total->max_ns); bucket++)
        print_bucket(op, bucket, tallest, out);
}

static void print_ops(const struct prof_snapshot *snapshot, FILE *out)
{
    unsigned ranked[PROF_OPS];
    unsigned count = rank_ops(snapshot, ranked);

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

    fputs(
        "\np50 and p99 are estimated within a power-of-two bucket. A layer's share of the time is "
        "not its\ncost in throughput: layers of different requests overlap.\n"
        "\nRequests by time spent in each layer; the bars show the total.\n",
        out);
    for (unsigned i = 0; i < count; i++)
        print_histograms(prof_op_name(ranked[i]), &snapshot->ops[ranked[i]], out);
}

int prof_write_text(const struct prof_snapshot *snapshot, FILE *out)
{
    print_setup(snapshot, out);
    print_ops(snapshot, out);
    return ferror(out) ? -EIO : 0;
}
