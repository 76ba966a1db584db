/* measfs diff. */
#include "cli/common/output.h"
#include "fs/client/watch.h"
#include "prof/report/report.h"
#include "prof/shift.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#define BAR_WIDTH       24
#define HISTOGRAMS      3
#define NOTICEABLE_MOVE 0.1 /* doublings */

struct side {
    const char *name;
    struct saved_snapshot *saved;
    struct verdict verdict;
};

static const struct histogram *total_of(const struct side *side, unsigned op)
{
    return &side->saved->snapshot.ops[op].layers[PROF_TOTAL];
}

static const char *direction_of(const struct shift *shift)
{
    static const char *const names[] = {[DIRECTION_SAME] = "same",
                                        [DIRECTION_FASTER] = "faster",
                                        [DIRECTION_SLOWER] = "slower",
                                        [DIRECTION_MIXED] = "mixed"};

    return shift->direction == DIRECTION_SAME && shift->distance >= NOTICEABLE_MOVE
               ? "reshaped"
               : names[shift->direction];
}

static bool has_mover(const struct shift *shift)
{
    return shift->direction != DIRECTION_SAME && shift->mover != PROF_TOTAL;
}

/* By how much the mean time changed, either way, which is what throughput follows. */
static double factor_of(const struct side sides[2], unsigned op)
{
    const double a = fmax(prof_mean_ns(&sides[0].saved->snapshot.ops[op], PROF_TOTAL), 1);
    const double b = fmax(prof_mean_ns(&sides[1].saved->snapshot.ops[op], PROF_TOTAL), 1);

    return fmax(a / b, b / a);
}

static double requests_per_s(const struct side *side)
{
    struct prof_op_stats all;

    prof_sum_flow(&side->saved->snapshot, PROF_FLOWS, &all);
    return shift_requests_per_s(&side->saved->snapshot, &all);
}

static void print_side(char letter, const struct side *side)
{
    const struct prof_snapshot *snapshot = &side->saved->snapshot;
    const struct prof_setup *setup = &snapshot->setup;

    print_line("%c  %s: %.1f s, cache=%s, cipher=%s%s, transport=%s%s%s", letter, side->name,
               snapshot->elapsed_s, setup->cache, setup->cipher,
               setup->backing_direct ? ", backing_direct" : "", transport_name(snapshot),
               setup->is_modelled ? ", on the modelled " : "",
               setup->is_modelled ? setup->device.name : "");
    if (requests_per_s(side) > 0)
        printf("   throughput while at work: %.0f requests/s\n", requests_per_s(side));
    print_on_screen(stdout, "   ", "against plain files in measfs, %s",
                    cost_phrase(&side->verdict.mount).text);
}

static void print_row(const struct side sides[2], const struct shift *shift)
{
    const double change_ns = shift->layer_ns[shift->mover], factor = factor_of(sides, shift->op);

    printf("%-12.12s", prof_op_name(shift->op));
    for (size_t i = 0; i < 2; i++) {
        const struct histogram *total = total_of(&sides[i], shift->op);

        printf(" %8s %7s %7s", format_count(total->count).text, format_percentile(total, 0.50).text,
               format_percentile(total, 0.99).text);
    }
    if (!shift->is_comparable)
        printf("  only in %c", total_of(&sides[0], shift->op)->count ? 'A' : 'B');
    else if (shift->direction == DIRECTION_MIXED)
        printf("  %6s mixed%s", "", shift->has_few_requests ? "?" : "");
    else
        printf("  %5.*fx %s%s", factor < 8 ? 2 : 0, factor, direction_of(shift),
               shift->has_few_requests ? "?" : "");
    if (has_mover(shift))
        printf(": %s %c%s", prof_layer_name(shift->mover), change_ns < 0 ? '-' : '+',
               format_ns((uint64_t)fabs(change_ns)).text);
    putchar('\n');
}

/* Said first, because requests that are no slower can still add up to a slower program. */
static void print_work(struct work_shift work)
{
    const double amount = work.bytes > 0 ? work.bytes : work.requests;

    if (work.busy_time <= 0 || fmax(amount, 1 / amount) < SHIFT_NOTICEABLE)
        return;
    putchar('\n');
    print_wrapped(
        stdout, "", 0,
        "B did %s work than A, %.2fx the %s, and took %s: the mount was at work for %.2fx "
        "the time. The table compares single requests.",
        amount > 1 ? "more" : "less", amount, work.bytes > 0 ? "bytes" : "requests",
        work.busy_time >= SHIFT_NOTICEABLE       ? "longer"
        : work.busy_time <= 1 / SHIFT_NOTICEABLE ? "less time"
                                                 : "about as long",
        work.busy_time);
}

static void print_disagreement(const struct shift *shift, bool is_other_job)
{
    char throughput[64] = "";

    if (shift->throughput > 0 && !is_other_job)
        snprintf(throughput, sizeof(throughput), ", and throughput is %.2fx", shift->throughput);
    print_wrapped(stdout, "", 0,
                  "For %s the figures disagree. In B, the median time is %.2fx that of "
                  "A, the 99th percentile is %.2fx%s.",
                  prof_op_name(shift->op), shift->median, shift->tail, throughput);
}

static void print_histograms(const struct side sides[2], unsigned op)
{
    const struct histogram *a = total_of(&sides[0], op), *b = total_of(&sides[1], op);
    char bar[BAR_WIDTH];

    memset(bar, '#', sizeof(bar));
    printf("\n%-21s %-*s %s\n", prof_op_name(op), BAR_WIDTH + 7, "A", "B");
    for (unsigned bucket = histogram_bucket(MIN(a->min_ns, b->min_ns));
         bucket <= histogram_bucket(MAX(a->max_ns, b->max_ns)); bucket++) {
        const double left = (double)a->buckets[bucket] / (double)a->count;
        const double right = (double)b->buckets[bucket] / (double)b->count;

        printf("  %s %5.1f%% %-*.*s %5.1f%% %.*s\n", format_buckets(bucket, bucket).text,
               100 * left, BAR_WIDTH, (int)ceil(BAR_WIDTH * left), bar, 100 * right,
               (int)ceil(BAR_WIDTH * right), bar);
    }
}

static int print_text(const struct side sides[2], const struct shift *shifts, unsigned count)
{
    const struct work_shift work =
        work_between(&sides[0].saved->snapshot, &sides[1].saved->snapshot);

    print_side('A', &sides[0]);
    print_side('B', &sides[1]);
    print_work(work);
    printf("\n%-12s %8s %7s %7s %8s %7s %7s  %s\n", "operation", "A: count", "p50", "p99",
           "B: count", "p50", "p99", "moved, and by which layer");
    for (unsigned i = 0; i < count; i++)
        print_row(sides, &shifts[i]);
    putchar('\n');
    for (unsigned i = 0; i < count; i++)
        if (shifts[i].direction == DIRECTION_MIXED && !shifts[i].has_few_requests)
            print_disagreement(&shifts[i], work.is_other_job);
    print_wrapped(stdout, "", 0,
                  "The factor is that of the mean time, and the layer is the one whose "
                  "mean changed most. Percentiles are estimated from histograms, and ? marks fewer "
                  "than %d requests.",
                  SHIFT_MIN_REQUESTS);
    for (unsigned i = 0;
         i < MIN(count, HISTOGRAMS) && has_mover(&shifts[i]) && !shifts[i].has_few_requests; i++)
        print_histograms(sides, shifts[i].op);
    return STATUS_OK;
}

static json_t *shift_json(const struct side sides[2], const struct shift *shift)
{
    json_t *object = json_pack("{ss s[II]}", "op", prof_op_name(shift->op), "counts",
                               (json_int_t)total_of(&sides[0], shift->op)->count,
                               (json_int_t)total_of(&sides[1], shift->op)->count);
    json_t *layers;

    if (!shift->is_comparable)
        return object;
    layers = json_object();
    for (enum prof_layer layer = 0; layer < PROF_LAYERS; layer++)
        layers = json_with(layers, prof_layer_name(layer), json_real(shift->layer_ns[layer]));
    /* clang-format off */
    return json_with(object, "shift", json_pack("{sf sf so? sf sf ss sb ss? so}",
                     "doublings", shift->distance,
                     "signed_doublings", shift->slowdown,
                     "throughput_ratio",
                         shift->throughput > 0 ? json_real(shift->throughput) : NULL,
                     "p50_ratio", shift->median,
                     "p99_ratio", shift->tail,
                     "direction", direction_of(shift),
                     "few_requests", shift->has_few_requests,
                     "layer", has_mover(shift) ? prof_layer_name(shift->mover) : NULL,
                     "mean_change_ns", layers));
    /* clang-format on */
}

static json_t *side_json(const struct side *side)
{
    return json_pack("{so sf so so}", "name", json_printable(side->name), "requests_per_s",
                     requests_per_s(side), "device", device_json(&side->saved->snapshot.setup),
                     "verdict", verdict_json(&side->verdict));
}

static json_t *work_json(const struct side sides[2])
{
    const struct work_shift work =
        work_between(&sides[0].saved->snapshot, &sides[1].saved->snapshot);

    return json_pack("{so? so? so?}", "requests_ratio",
                     work.requests > 0 ? json_real(work.requests) : NULL, "bytes_ratio",
                     work.bytes > 0 ? json_real(work.bytes) : NULL, "time_ratio",
                     work.busy_time > 0 ? json_real(work.busy_time) : NULL);
}

static int report(const struct side sides[2], bool as_json)
{
    struct shift shifts[PROF_OPS];
    const unsigned count =
        shifts_between(&sides[0].saved->snapshot, &sides[1].saved->snapshot, shifts);
    json_t *ops;

    if (!as_json)
        return print_text(sides, shifts, count);
    ops = json_array();
    for (unsigned i = 0; i < count; i++)
        ops = json_with_item(ops, shift_json(sides, &shifts[i]));
    return print_json(json_pack("{si so so so so}", "schema", 1, "a", side_json(&sides[0]), "b",
                                side_json(&sides[1]), "work", work_json(sides), "ops", ops));
}

static int load_side(struct side *side, const char *control_name, struct error *error)
{
    struct control_path path;
    int err = find_snapshot(side->name, control_name, &path, error);

    if (!err)
        err = saved_snapshot_load(&side->saved, path.text, error);
    if (!err)
        verdict_of_run(&side->saved->evidence, &side->verdict);
    return err;
}

static int run(const struct arguments *arguments)
{
    struct side sides[2] = {{.name = arguments->operands[0]}, {.name = arguments->operands[1]}};
    struct error error;
    int err = 0, status;

    for (size_t i = 0; !err && i < 2; i++)
        err = load_side(&sides[i], arguments->flags[FLAG_CONTROL], &error);
    status = err ? conclude(err, &error) : report(sides, arguments->flags[FLAG_JSON]);
    saved_snapshot_free(sides[0].saved);
    saved_snapshot_free(sides[1].saved);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .operands = "A.json|MOUNT B.json|MOUNT",
    .summary = "compare two snapshots, and name the layer that moved",
    .details = "Sets two copies of stats.json side by side. Operations are ranked by how far\n"
               "their times moved from A to B, each with the layer that changed most. One is\n"
               "called faster or slower only if throughput, mean, median and tail agree.",
    .example = "measfs diff before.json after.json",
    .flags = TAKES(FLAG_CONTROL) | TAKES(FLAG_JSON),
    .run = run,
};
