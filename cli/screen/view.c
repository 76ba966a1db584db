#include "cli/screen/view.h"

#include "base/clock.h"
#include "cli/screen/terminal.h"
#include "prof/report/report.h"

#include <ctype.h>
#include <math.h>
#include <sys/param.h>

#define MIN_COLUMNS   60
#define MIN_ROWS      16
#define WIDE_COLUMNS  100 /* enough for a ranking's layers and its names */
#define SUMMARY_ROWS  4
#define TABLE_COLUMNS 52 /* left of the layer bars */
#define LABEL_COLUMNS 31 /* left of the histogram's bars */

/* Rows of the terminal, the first of which is a head. */
struct pane {
    int top;
    int rows;
};

/* The operations on show, most time first. */
struct ranking {
    unsigned ops[PROF_OPS];
    int count;
    int selected; /* an index into `ops`, which holds 0 there if no operation is on show */
};

static struct ranking rank(const struct view *view)
{
    struct ranking ranking = {0};

    ranking.count = (int)prof_rank_ops(view->snapshot, ranking.ops);
    while (view->op && ranking.selected < ranking.count &&
           ranking.ops[ranking.selected] != view->op)
        ranking.selected++;
    /* A chosen operation stays on show while it is idle. */
    if (view->op && ranking.selected == ranking.count)
        ranking.ops[ranking.count++] = view->op;
    return ranking;
}

static void end_head(void)
{
    terminal_repeat(A_REVERSE, ' ', COLS);
}

static void draw_answer(const struct view *view)
{
    const struct trial_outcome *trial = view->trial;
    struct verdict verdict;
    struct phrase phrase;

    verdict_of_snapshot(view->snapshot, &verdict);
    if (trial->ended_at && verdict.mount.crypto == CRYPTO_UNUSED) {
        terminal_print(A_BOLD, "Encryption's cost %s: %s",
                       exposure_words(exposure_between(trial->low, trial->high)),
                       measured_phrase(trial->cost, trial->low, trial->high).text);
        terminal_print(A_NORMAL, ", by a trial %.0f s ago",
                       difftime(time(NULL), (time_t)trial->ended_at));
        return;
    }
    phrase = cost_phrase(&verdict.mount);
    if (verdict.mount.crypto != CRYPTO_UNUSED)
        phrase.text[0] = (char)toupper(phrase.text[0]);
    terminal_print(A_BOLD, "%s", phrase.text);
    if (verdict.mount.requests > 0 && !finding_lacks_data(&verdict.mount))
        terminal_print(A_NORMAL, "; limit: %s", bottleneck_name(&verdict.mount));
}

/* Returns how many rows it took, which is none unless something encrypts below measfs. */
static int draw_encryption_below(const struct prof_snapshot *snapshot)
{
    const struct backing_split split = backing_split_of(snapshot);

    terminal_row(SUMMARY_ROWS);
    if (split.is_known[IN_DM_CRYPT])
        terminal_print(A_BOLD, "dm-crypt %s, %.0f%% of the waiting; device %s (estimates)",
                       format_ns((uint64_t)(split.part_s[IN_DM_CRYPT] * NS_PER_S)).text,
                       100 * dm_crypt_share_of_waiting(&split),
                       format_ns((uint64_t)(split.part_s[IN_DEVICE] * NS_PER_S)).text);
    else if (stack_has_role(&snapshot->below.stack, ROLE_DM_CRYPT))
        terminal_print(A_BOLD, "dm-crypt encrypts below; its time is not known");
    else if (stack_has_role(&snapshot->below.stack, ROLE_FSCRYPT))
        terminal_print(A_BOLD, "fscrypt encrypts below; its time is part of backing");
    else
        return 0;
    return 1;
}

static void draw_summary(const struct view *view)
{
    const struct prof_snapshot *snapshot = view->snapshot;
    const struct rates rates = rates_of(snapshot);

    terminal_row(0);
    terminal_print(A_BOLD, "%s %.1f s%s  ", view->is_total ? "all" : "last", snapshot->elapsed_s,
                   snapshot->enabled ? "" : ", profiling is OFF");
    terminal_print(A_NORMAL, "%s", snapshot->setup.mountpoint);
    terminal_row(1);
    draw_answer(view);
    terminal_row(2);
    terminal_print(A_NORMAL, "read %s/s, %.0f/s   write %s/s, %.0f/s   other %.0f/s",
                   format_bytes((uint64_t)rates.read_bytes).text, rates.requests[FLOW_READ],
                   format_bytes((uint64_t)rates.written_bytes).text, rates.requests[FLOW_WRITE],
                   rates.requests[FLOW_OTHER]);
    terminal_row(3);
    if (snapshot->setup.is_modelled)
        terminal_print(A_BOLD, "modelled %s; ", snapshot->setup.device.name);
    if (snapshot->setup.passthrough)
        terminal_print(A_BOLD, "plain files unseen; ");
    terminal_print(A_NORMAL, "fuse is %s; percentiles are estimates",
                   snapshot->transport.uses_kernel ? "sampled" : "calibrated");
}

/* The layers' shares of the time, each in its initial. */
static void draw_layer_bar(const struct prof_op_stats *op, int width)
{
    double share = 0;
    int drawn = 0;

    for (enum prof_layer layer = PROF_FUSE; layer < PROF_LAYERS; layer++) {
        share += prof_share(op, layer);
        terminal_repeat(terminal_colour(layer), prof_layer_name(layer)[0],
                        (int)lround(share * width) - drawn);
        drawn = (int)lround(share * width);
    }
}

static void draw_ops(const struct view *view, const struct ranking *ranking, struct pane pane)
{
    const double per_second = 1 / fmax(view->snapshot->elapsed_s, 1e-3);
    const int first = MAX(ranking->selected - (pane.rows - 2), 0);

    terminal_row(pane.top);
    terminal_print(A_REVERSE, "  %-12s %7s %9s %8s %8s  fuse crypto backing daemon", "operation",
                   "per s", "bytes/s", "p50", "p99");
    end_head();
    for (int i = first; i < MIN(ranking->count, first + pane.rows - 1); i++) {
        const struct prof_op_stats *op = &view->snapshot->ops[ranking->ops[i]];
        const struct histogram *total = &op->layers[PROF_TOTAL];
        const struct quantity bytes = format_bytes((uint64_t)((double)op->bytes * per_second));

        terminal_row(pane.top + 1 + i - first);
        terminal_print(i == ranking->selected ? A_BOLD : A_NORMAL,
                       "%c %-12.12s %7.0f %9s %8s %8s  ", i == ranking->selected ? '>' : ' ',
                       prof_op_name(ranking->ops[i]), (double)total->count * per_second,
                       op->bytes ? bytes.text : "-", format_percentile(total, 0.50).text,
                       format_percentile(total, 0.99).text);
        draw_layer_bar(op, COLS - TABLE_COLUMNS);
    }
}

/* Where rows are short, each takes several buckets: the tail must never be cut off. */
static void draw_histogram(const struct histogram *histogram, attr_t style, struct pane pane)
{
    const unsigned first = histogram_bucket(histogram->min_ns),
                   last = histogram_bucket(histogram->max_ns);
    const unsigned step = (last - first) / (unsigned)(pane.rows - 1) + 1;
    uint64_t counts[HISTOGRAM_BUCKETS] = {0}, tallest = 0;

    for (unsigned bucket = first; bucket <= last; bucket++) {
        counts[(bucket - first) / step] += histogram->buckets[bucket];
        tallest = MAX(tallest, counts[(bucket - first) / step]);
    }
    for (unsigned row = 0; tallest && first + row * step <= last; row++) {
        const unsigned from = first + row * step;

        terminal_row(pane.top + 1 + (int)row);
        terminal_print(A_NORMAL, " %s %9s ", format_buckets(from, MIN(from + step - 1, last)).text,
                       format_count(counts[row]).text);
        terminal_repeat(style, '#',
                        (int)ceil((COLS - LABEL_COLUMNS) * (double)counts[row] / (double)tallest));
    }
}

static void draw_selected(const struct view *view, const struct ranking *ranking, struct pane pane)
{
    const unsigned op = ranking->ops[ranking->selected];

    terminal_row(pane.top);
    if (op)
        terminal_print(A_REVERSE, "  %s: %s time", prof_op_name(op), prof_layer_name(view->layer));
    else
        terminal_print(A_REVERSE, "  no requests");
    end_head();
    draw_histogram(&view->snapshot->ops[op].layers[view->layer], terminal_colour(view->layer),
                   pane);
}

static void draw_ranked(const struct ranked_watch *ranked, struct pane pane)
{
    terminal_row(pane.top);
    terminal_print(A_REVERSE, "%s", ranked_head(ranked, COLS >= WIDE_COLUMNS).text);
    end_head();
    for (int i = 0; i < pane.rows - 2; i++) {
        terminal_row(pane.top + 1 + i);
        terminal_print(A_NORMAL, "%s", ranked_row(ranked, (size_t)i, COLS >= WIDE_COLUMNS).text);
    }
    terminal_row(pane.top + pane.rows - 1);
    terminal_print(A_NORMAL, " %s", ranked_error(ranked).text);
}

static void draw_slow(const struct view *view, struct pane pane)
{
    terminal_row(pane.top);
    terminal_print(A_REVERSE, "  slowest %-8s %-12s %7s path, in the last minute", "mostly",
                   "operation", "pid");
    end_head();
    terminal_row(pane.top + 1);
    if (!view->slow)
        terminal_print(A_NORMAL, "  for the mount's owner and root only");
    for (int i = 0; i < MIN((int)json_array_size(view->slow), pane.rows - 1); i++) {
        json_int_t ns[PROF_LAYERS], pid;
        enum prof_layer longest = PROF_FUSE;
        const char *op, *path;

        if (json_unpack(json_array_get(view->slow, (size_t)i), "{ss sI ss s{sI sI sI sI sI}}", "op",
                        &op, "pid", &pid, "path", &path, "layer_ns", "total", &ns[PROF_TOTAL],
                        "fuse", &ns[PROF_FUSE], "crypto", &ns[PROF_CRYPTO], "backing",
                        &ns[PROF_BACKING], "daemon", &ns[PROF_DAEMON]) != 0)
            continue;
        for (enum prof_layer layer = PROF_FUSE; layer < PROF_LAYERS; layer++)
            longest = ns[layer] > ns[longest] ? layer : longest;
        terminal_row(pane.top + 1 + i);
        terminal_print(A_NORMAL, " %8s ", format_ns((uint64_t)ns[PROF_TOTAL]).text);
        terminal_print(terminal_colour(longest), "%-8s ", prof_layer_name(longest));
        terminal_print(A_NORMAL, "%-12.12s %7lld %s", op, pid, path);
    }
}

static void draw_panes(const struct view *view, const struct ranking *ranking)
{
    const int top = SUMMARY_ROWS + draw_encryption_below(view->snapshot), room = LINES - top - 1;
    const struct pane ops = {top, room / 3};
    const struct pane histogram = {ops.top + ops.rows, room * 3 / 7};
    const struct pane slow = {histogram.top + histogram.rows, room - ops.rows - histogram.rows};

    draw_summary(view);
    draw_ops(view, ranking, ops);
    if (view->recent.by)
        draw_ranked(view->is_total ? &view->total : &view->recent, histogram);
    else
        draw_selected(view, ranking, histogram);
    draw_slow(view, slow);
    terminal_row(LINES - 1);
    terminal_print(A_NORMAL, "q quit   up, down: operation   l layer   a all or last");
}

static void obey(struct view *view, const struct ranking *ranking, int key)
{
    if (key == KEY_UP || key == 'k')
        view->op = ranking->ops[MAX(ranking->selected - 1, 0)];
    else if (key == KEY_DOWN || key == 'j')
        view->op = ranking->ops[ranking->selected + (ranking->selected + 1 < ranking->count)];
    else if (key == 'l')
        view->layer = (view->layer + 1) % PROF_LAYERS;
    else if (key == 'a')
        view->is_total = !view->is_total;
}

bool view_show(struct view *view, int wait_ms)
{
    const struct ranking ranking = rank(view);
    int key;

    erase();
    terminal_row(0);
    if (LINES >= MIN_ROWS && COLS >= MIN_COLUMNS)
        draw_panes(view, &ranking);
    else
        terminal_print(A_NORMAL, "Needs %dx%d; q quits", MIN_COLUMNS, MIN_ROWS);
    refresh();
    timeout(wait_ms);
    key = getch();
    obey(view, &ranking, key);
    return key != 'q';
}
