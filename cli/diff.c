/* measfs diff. */
#include "cli/common/output.h"
#include "cli/common/watch.h"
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
    struct saved_snapshot saved;
    struct verdict verdict;
};

static const struct histogram *total_of(const struct side *side, unsigned op)
{
    return &side->saved.snapshot.ops[op].layers[PROF_TOTAL];
}

static const char *direction_of(const struct shift *shift)
{
    if (shift->distance < NOTICEABLE_MOVE)
        return "same";
    if (fabs(shift->slowdown) < shift->distance / 2)
        return "reshaped";
    return shift->slowdown > 0 ? "slower" : "faster";
}

static bool has_mover(const struct shift *shift)
{
    return shift->distance >= NOTICEABLE_MOVE && shift->mover != PROF_TOTAL;
}

static void print_side(char letter, const struct side *side)
{
    const struct prof_snapshot *snapshot = &side->saved.snapshot;
    const struct prof_setup *setup = &snapshot->setup;

    print_line("%c  %s: %.1f s, cache=%s, cipher=%s%s, transport=%s%s%s", letter, side->name,
               snapshot->elapsed_s, setup->cache, setup->cipher,
               setup->backing_direct ? ", backing_direct" : "", transport_name(snapshot),
               setup->is_modelled ? ", on the modelled " : "",
               setup->is_modelled ? setup->device.name : "");
    printf("   encryption, as estimated: %s\n", cost_phrase(&side->verdict.mount).text);
}

static void print_row(const struct side sides[2], const struct shift *shift)
{
    const double change_ns = shift->layer_ns[shift->mover];

    printf("%-12.12s", prof_op_name(shift->op));
    for (size_t i = 0; i < 2; i++) {
        const struct histogram *total = total_of(&sides[i], shift->op);

        printf(" %8s %7s %7s", format_count(total->count).text, format_percentile(total, 0.50).text,
               format_percentile(total, 0.99).text);
    }
    if (!shift->is_comparable)
        printf("  only in %c", total_of(&sides[0], shift->op)->count ? 'A' : 'B');
    else
        printf("  %5.*fx %s%s", shift->distance < 3 ? 2 : 0, exp2(shift->distance),
               direction_of(shift), shift->has_few_requests ? "?" : "");
    if (has_mover(shift))
        printf(": %s %c%s", prof_layer_name(shift->mover), change_ns < 0 ? '-' : '+',
               format_ns((uint64_t)fabs(change_ns)).text);
    putchar('\n');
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
    print_side('A', &sides[0]);
    print_side('B', &sides[1]);
    printf("\n%-12s %8s %7s %7s %8s %7s %7s  %s\n", "operation", "A: count", "p50", "p99",
           "B: count", "p50", "p99", "moved, and by which layer");
    for (unsigned i = 0; i < count; i++)
        print_row(sides, &shifts[i]);
    printf("\nMoves and percentiles are estimated from power-of-two buckets; ? marks fewer than %d "
           "requests.\nThe layer is the one whose mean time for a request changed most.\n",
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
    return json_with(object, "shift", json_pack("{sf sf ss sb ss? so}",
                     "doublings", shift->distance,
                     "signed_doublings", shift->slowdown,
                     "direction", direction_of(shift),
                     "few_requests", shift->has_few_requests,
                     "layer", has_mover(shift) ? prof_layer_name(shift->mover) : NULL,
                     "mean_change_ns", layers));
    /* clang-format on */
}

static json_t *side_json(const struct side *side)
{
    return json_pack("{so so so}", "name", json_printable(side->name), "device",
                     device_json(&side->saved.snapshot.setup), "verdict",
                     verdict_json(&side->verdict));
}

static int report(const struct side sides[2], bool as_json)
{
    struct shift shifts[PROF_OPS];
    const unsigned count =
        shifts_between(&sides[0].saved.snapshot, &sides[1].saved.snapshot, shifts);
    json_t *ops;

    if (!as_json)
        return print_text(sides, shifts, count);
    ops = json_array();
    for (unsigned i = 0; i < count; i++)
        ops = json_with_item(ops, shift_json(sides, &shifts[i]));
    return print_json(json_pack("{si so so so}", "schema", 1, "a", side_json(&sides[0]), "b",
                                side_json(&sides[1]), "ops", ops));
}

static int load_side(struct side *side, const char *control_name, struct error *error)
{
    struct control_path path;
    int err = find_snapshot(side->name, control_name, &path, error);

    if (!err)
        err = saved_snapshot_load(&side->saved, path.text, error);
    if (!err)
        verdict_of_run(&side->saved.evidence, &side->verdict);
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
    json_decref(sides[0].saved.root);
    json_decref(sides[1].saved.root);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .operands = "A.json|MOUNT B.json|MOUNT",
    .summary = "compare two snapshots, and name the layer that moved",
    .details = "Sets two copies of stats.json side by side. Operations are ranked by how far\n"
               "their times moved from A to B, each with the layer that changed most.",
    .example = "measfs diff before.json after.json",
    .flags = TAKES(FLAG_CONTROL) | TAKES(FLAG_JSON),
    .run = run,
};
