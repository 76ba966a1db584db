/* The statistics on one screen. Each part has a bound, and the last two take what room is left. */
#include "base/clock.h"
#include "base/text.h"
#include "prof/report/report.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BAR_WIDTH 16

/* Of a longer stack, the top and what fits. */
#define STACK_BYTES 130

/* An operation matters from this share of the time on. */
#define NOTABLE_SHARE 0.01
#define MOST_OPS      6

/* What the operations leave: a histogram with its head, the last line, and an empty one before
 * each. */
#define LEAST_HISTOGRAM_LINES 4
#define CLOSING_LINES         2

struct screen {
    FILE *out;
    char *text;
    size_t size;
};

static size_t lines_left(struct screen *screen)
{
    size_t used = CLOSING_LINES;

    fflush(screen->out);
    for (size_t i = 0; i < screen->size; i++)
        used += screen->text[i] == '\n';
    return SCREEN_LINES - MIN(used, (size_t)SCREEN_LINES);
}

/* What changes the meaning of every figure, or must not be missed. */
static void print_alerts(const struct prof_snapshot *snapshot, FILE *out)
{
    const struct prof_setup *setup = &snapshot->setup;

    if (setup->authentication_failures)
        print_on_screen(out, "Damage: ", "There were %s authentication failures. Run measfs fsck.",
                        format_count(setup->authentication_failures).text);
    if (setup->passthrough)
        print_on_screen(
            out, "Note: ", "Under passthrough, reads and writes of plain files are not counted.");
    if (!snapshot->enabled)
        print_on_screen(out, "Note: ", "Profiling is OFF.");
}

static void print_share(const char *indent, const char *name, double share, const char *meaning,
                        FILE *out)
{
    fprintf(out, "  %s%-*s %3.0f%% %-*.*s %s\n", indent, 13 - (int)strlen(indent), name,
            100 * share, BAR_WIDTH, (int)lround(BAR_WIDTH * share), "################", meaning);
}

/* The device's row has the queue and the completion in it. */
static void print_backing_parts(const struct prof_snapshot *snapshot, double share, FILE *out)
{
    static const struct {
        enum backing_part part;
        const char *name;
    } rows[] = {{IN_FILESYSTEM, "filesystem"},
                {IN_DM_CRYPT, "dm-crypt"},
                {IN_DEVICE, "device"},
                {IN_OTHER_WAIT, "other"}};
    struct backing_split split = backing_split_of(snapshot);

    split.part_s[IN_DEVICE] += split.part_s[IN_QUEUE] + split.part_s[IN_COMPLETION];
    for (size_t i = 0; split.part_s[IN_FILESYSTEM] < split.total_s && i < COUNT_OF(rows); i++)
        if (split.is_known[rows[i].part])
            print_share("  ", rows[i].name, share * split.part_s[rows[i].part] / split.total_s,
                        backing_part_words(&snapshot->below, &split, rows[i].part), out);
}

static void print_layers(const struct prof_snapshot *snapshot, const struct prof_op_stats *all,
                         FILE *out)
{
    const char *const meanings[PROF_LAYERS] = {
        [PROF_FUSE] = snapshot->transport.uses_kernel ? "on the way to measfs and back (sampled)"
                                                      : "on the way to measfs and back (estimated)",
        [PROF_CRYPTO] = "in measfs's cipher",
        [PROF_BACKING] = snapshot->setup.is_modelled ? "in the source and its modelled device"
                                                     : "in the source (its split is estimated)",
        [PROF_DAEMON] = "in the rest of measfs",
    };

    fprintf(out, "\nIn %.1f s, %s requests took %s. That time was spent:\n", snapshot->elapsed_s,
            format_count(all->layers[PROF_TOTAL].count).text,
            format_ns(all->layers[PROF_TOTAL].sum_ns).text);
    for (enum prof_layer layer = PROF_FUSE; layer < PROF_LAYERS; layer++) {
        print_share("", prof_layer_name(layer), prof_share(all, layer), meanings[layer], out);
        if (layer == PROF_BACKING)
            print_backing_parts(snapshot, prof_share(all, layer), out);
    }
}

static void print_stack(const struct stack *stack, const char *model, FILE *out)
{
    const struct stack_words words = stack_words(stack);
    const size_t shown = text_fitting(words.text, STACK_BYTES);

    if (stack->count)
        print_on_screen(out, "", "The source is %.*s%s%s%s.", (int)shown, words.text,
                        words.text[shown] ? "..." : "", model ? ", slowed to the modelled " : "",
                        model ? model : "");
}

static void print_op(const char *name, const struct prof_op_stats *op, double share, FILE *out)
{
    const struct histogram *total = &op->layers[PROF_TOTAL];

    fprintf(out, "%-11.11s %3.0f%% %9s %8s %7s %7s", name, 100 * share,
            format_count(total->count).text, op->bytes ? format_bytes(op->bytes).text : "-",
            format_percentile(total, 0.50).text, format_percentile(total, 0.99).text);
    for (enum prof_layer layer = PROF_FUSE; layer < PROF_LAYERS; layer++)
        fprintf(out, " %*.0f%%", (int)strlen(prof_layer_name(layer)) - 1,
                100 * prof_share(op, layer));
    fputc('\n', out);
}

static void print_ops(const struct prof_snapshot *snapshot, const unsigned *ranked, unsigned count,
                      const struct prof_op_stats *all, struct screen *screen)
{
    fprintf(screen->out, "\n%-11s %4s %9s %8s %7s %7s fuse crypto backing daemon\n", "operation",
            "time", "requests", "bytes", "median", "p99");
    for (unsigned shown = 0; shown < MIN(count, (unsigned)MOST_OPS); shown++) {
        const struct prof_op_stats *op = &snapshot->ops[ranked[shown]];
        const double share =
            (double)op->layers[PROF_TOTAL].sum_ns / fmax((double)all->layers[PROF_TOTAL].sum_ns, 1);

        if (shown && (share < NOTABLE_SHARE || lines_left(screen) <= 1 + LEAST_HISTOGRAM_LINES))
            break;
        print_op(prof_op_name(ranked[shown]), op, share, screen->out);
    }
}

static void draw(const struct prof_snapshot *snapshot, struct screen *screen)
{
    unsigned ranked[PROF_OPS], count = prof_rank_ops(snapshot, ranked);
    FILE *out = screen->out;
    struct prof_op_stats all;

    prof_sum_flow(snapshot, PROF_FLOWS, &all);
    print_answer(snapshot, out);
    print_alerts(snapshot, out);
    if (count)
        print_layers(snapshot, &all, out);
    else
        fputs("\nNo requests recorded.\n", out);
    print_stack(&snapshot->below.stack,
                snapshot->setup.is_modelled ? snapshot->setup.device.name : NULL, out);
    if (count) {
        print_ops(snapshot, ranked, count, &all, screen);
        fputc('\n', out);
        print_brief_histograms(prof_op_name(ranked[0]), &snapshot->ops[ranked[0]],
                               MAX(lines_left(screen), 2U), out);
    }
    fprintf(out, "\nFor the set-up (intake=%.6s) and the rest, read stats.full or give --full.\n",
            snapshot->setup.intake);
}

int prof_write_screen(const struct prof_snapshot *snapshot, FILE *out)
{
    struct screen screen = {0};
    int err;

    screen.out = open_memstream(&screen.text, &screen.size);
    if (!screen.out)
        return -ENOMEM;
    draw(snapshot, &screen);
    err = fclose(screen.out) != 0 ? -ENOMEM : fputs(screen.text, out) < 0 ? -EIO : 0;
    free(screen.text);
    return err;
}
