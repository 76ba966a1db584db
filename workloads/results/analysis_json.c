/* write.c explains the formats of json_pack(). */
#include "workloads/results/analysis_json.h"

#include "prof/report/report.h"
#include "workloads/analysis/basis.h"
#include "workloads/analysis/blind_spots.h"
#include "workloads/analysis/capacities.h"
#include "workloads/analysis/decision.h"
#include "workloads/analysis/limits.h"
#include "workloads/report/answer.h"
#include "workloads/report/choice.h"
#include "workloads/report/deployment.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

int results_dump(json_t *root, bool is_indented, FILE *out)
{
    const size_t flags =
        (is_indented ? JSON_INDENT(2) : JSON_COMPACT) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12);
    const int err = json_dumpf(root, out, flags) != 0 || fputc('\n', out) < 0 ? -EIO : 0;

    json_decref(root);
    return err;
}

/* The formatter would part each key from its value. */
/* clang-format off */

static json_t *mean_json(const struct row *row)
{
    const struct interval ci95 = row->ci95;
    const size_t runs = row->cell->run_count;

    return json_pack("{so? so? sb}",
                     "mean", runs ? json_real(row->sample.mean) : NULL,
                     "ci95", runs > 1 ? json_pack("[ff]", ci95.low, ci95.high) : NULL,
                     "precise", row->is_precise);
}

json_t *paired_cost_json(const struct paired_cost *paired, const char *verdict,
                         const double *shares)
{
    const struct interval ci95 = paired->ci95;

    return json_pack("{so? so? sb so? ss* so*}",
                     "cost", json_real(paired->cost),
                     "ci95", json_pack("[ff]", ci95.low, ci95.high),
                     "carry_over", paired->has_carry_over,
                     "cost_without_carry_over",
                         paired->has_carry_over ? json_real(paired->cost_alone) : NULL,
                     "crypto", verdict,
                     "parts", shares ? parts_json(shares, paired->cost) : NULL);
}

/* NULL if neither the two figures nor their ratio are known. */
static json_t *measure_json(const struct comparison *comparison, enum measure measure)
{
    static const char *const keys[][2] = {[MEASURE_P50] = {"baseline_ns", "side_ns"},
                                          [MEASURE_P99] = {"baseline_ns", "side_ns"},
                                          [MEASURE_CPU] = {"baseline_s", "side_s"},
                                          [MEASURE_SPACE] = {"baseline", "side"}};
    const char *const *names = keys[MIN(measure, MEASURE_SPACE)];
    const struct ratio ratio = comparison->ratios[measure];
    const bool is_known = ratio.value > 0;

    /* A command's figure has no ratio to a baseline of 0, and is shown all the same. */
    if (!is_known && (measure < MEASURE_FIRST_FIGURE || comparison->doubt))
        return NULL;
    return json_pack("{so? so? so? so?}",
                     "ratio", is_known ? json_real(ratio.value) : NULL,
                     "ci95", is_known ? json_pack("[ff]", ratio.ci95.low, ratio.ci95.high) : NULL,
                     names[0], json_real(comparison->baseline->measures[measure]),
                     names[1], json_real(comparison->row->measures[measure]));
}

static json_t *measures_json(const struct comparison *comparison, const struct plan *plan)
{
    json_t *measures = json_object(), *figures = json_object();

    for (enum measure measure = 0; measure < MEASURES && measure_name(plan, measure); measure++)
        json_object_set_new(measure < MEASURE_FIRST_FIGURE ? measures : figures,
                            measure_name(plan, measure), measure_json(comparison, measure));
    if (json_object_size(figures))
        json_object_set(measures, "figures", figures);
    json_decref(figures);
    return measures;
}

/* The other schemes that are too close to this one to be ranked. */
static json_t *rivals_json(const struct ranking *ranking, const struct standing *own)
{
    json_t *names = json_array();

    for (const struct standing *at = ranking->places; at < ranking->places + ranking->count; at++)
        if (at->row != own->row && are_too_close(at, own))
            names = json_with_item(names, json_string(at->row->side->name));
    return names;
}

static json_t *limits_json(const struct comparison *comparison)
{
    static const char *const blind_spots[BLIND_SPOTS] = {
        [BLIND_SPOT_OWN_PACE] = "pace", [BLIND_SPOT_OVERLOAD] = "overload",
        [BLIND_SPOT_OWN_WORK] = "computing",
        [BLIND_SPOT_MEMORY] = "memory", [BLIND_SPOT_LOOP] = "loop"};
    static const char *const movements[] = {
        [MOVEMENT_WITH_LENGTH] = "length", [MOVEMENT_WITH_TIME] = "time"};
    const struct paired_cost *paired = &comparison->paired;
    const bool is_paced = !comparison->blind_spot && comparison->row->table->is_paced;

    return json_pack("{ss* ss? ss? so?}",
                     "no_verdict", comparison->doubt ? doubt_words(comparison).text : NULL,
                     "limited_by", blind_spots[is_paced ? BLIND_SPOT_OWN_PACE : comparison->blind_spot],
                     "moves_with", movements[paired->movement],
                     "cost_ahead", paired->movement ? json_real(paired->cost_ahead) : NULL);
}

static const char *basis_of(const struct table *table)
{
    if (table->yardstick == BY_CAPACITY)
        return "capacity";
    return table->is_paced ? "latency" : "throughput";
}

static json_t *interval_json(struct interval interval)
{
    return json_pack("[ff]", interval.low, interval.high);
}

/* How much load the two sides were given or can take, and what they need for it. */
static json_t *load_json(const struct comparison *comparison, const struct experiment *experiment)
{
    const struct row *row = comparison->row, *baseline = comparison->baseline;
    const struct parameters *set = &row->group->parameters;
    const double rated = rated_throughput_of(row->group);
    const double samples = fmin(operations_behind_p99(row), operations_behind_p99(baseline));
    const bool has_rate = set->rate && !set->objective_ns;

    return json_pack("{ss so* so* so* so* so* so* so* s{so? so? so? so?}}",
                     "basis", basis_of(row->table),
                     "baseline_throughput_ci95", interval_json(baseline->ci95),
                     "throughput_ci95", interval_json(row->ci95),
                     "rate", has_rate ? json_integer((json_int_t)set->rate) : NULL,
                     "kept_up", has_rate ? json_boolean(!fell_behind(row)) : NULL,
                     "objective_ns",
                         set->objective_ns ? json_integer((json_int_t)set->objective_ns) : NULL,
                     "latency_samples", samples > 0 ? json_integer((json_int_t)samples) : NULL,
                     "model_throughput", rated > 0 ? json_real(rated) : NULL,
                     "cores",
                         "baseline", json_real(cores_at(baseline, baseline->throughput)),
                         "side", json_real(cores_at(row, row->throughput)),
                         "baseline_limit", json_real(cpu_limit_of(baseline, experiment)),
                         "side_limit", json_real(cpu_limit_of(row, experiment)));
}

/* NULL for a side that encrypts nothing, or against another baseline than its plain one. */
static const char *verdict_name(const struct comparison *comparison)
{
    if (!comparison->prices_encryption && comparison->row->side->role != SIDE_SCHEME)
        return NULL;
    return exposure_name(misses_the_cost(comparison) ? CRYPTO_INCONCLUSIVE
                                                     : exposure_of(comparison));
}

static json_t *comparison_json(const struct comparison *comparison, const struct analysis *analysis)
{
    const struct row *row = comparison->row;
    const struct group *group = row->group;
    json_t *object = json_joined(
        json_pack("{ss so ss sb ss ss ss ss ss sf sf sI sI sf so? sf so? sf sb}",
                  "workload", group->name,
                  "label", json_printable(group->label),
                  "target", group->target.name,
                  "modelled", group->target.is_modelled,
                  "variant", row->side->name,
                  "side", row->side->name,
                  "cipher", row->side->cipher,
                  "baseline", comparison->baseline->side->name,
                  "unit", group->unit,
                  "baseline_throughput", comparison->baseline->throughput,
                  "throughput", row->throughput,
                  "pairs", (json_int_t)comparison->pairs,
                  "layouts", (json_int_t)layouts_of(row),
                  "slice_s", row->cell->runs[row->cell->run_count - 1]->turn_s,
                  "ratio", json_real(1 - comparison->paired.cost),
                  "p", comparison->paired.p,
                  "predicted_cost", json_real(comparison->predicted_cost),
                  "p_adjusted", comparison->p_adjusted,
                  "significant", comparison->p_adjusted < SIGNIFICANCE),
        paired_cost_json(&comparison->paired, verdict_name(comparison),
                         comparison->prices_encryption ? comparison->shares : NULL));

    if (row->side->role == SIDE_SCHEME) {
        const struct ranking ranking =
            ranking_in(&analysis->tables[group - analysis->plan->groups]);
        const struct standing own = {row, comparison->judged.cost, comparison->judged.ci95};

        object = json_with(object, "level_with", rivals_json(&ranking, &own));
    }
    object = json_joined(object, load_json(comparison, analysis->experiment));
    return json_joined(json_joined(object, limits_json(comparison)),
                       measures_json(comparison, analysis->plan));
}

static json_t *standing_json(const struct standing *standing)
{
    return json_pack("{ss so? so?}",
                     "side", standing->row->side->name,
                     "cost", json_real(standing->cost),
                     "ci95", json_pack("[ff]", standing->ci95.low, standing->ci95.high));
}

static json_t *tuning_json(const struct tuning *tuning)
{
    char *advice = advice_for(tuning);
    json_t *rest = json_pack("{ss sb ss?}",
                             "baseline", tuning->usual->side->name,
                             "better", tuning->is_better,
                             "advice", advice);

    free(advice);
    return json_joined(standing_json(&tuning->best), rest);
}

static json_t *place_json(const struct ranking *ranking, const struct standing *standing,
                          enum yardstick yardstick)
{
    const struct side *side = standing->row->side;

    return json_joined(standing_json(standing),
                       json_pack("{so ss sb ss?}",
                                 "level_with", rivals_json(ranking, standing),
                                 "by", yardstick_name(yardstick),
                                 "usable", !side->needs_other_filesystem,
                                 "requires", *side->condition ? side->condition : NULL));
}

static json_t *choice_json(const struct analysis *analysis)
{
    const struct ranking ranking = ranking_overall(analysis);
    const struct tuning tuning = tuning_of(analysis);
    const enum yardstick yardstick = yardstick_on(analysis, analysis->plan->home);
    json_t *places = json_array(), *choice;
    char *commands = deployment_commands(analysis);

    for (size_t i = 0; i < ranking.count && !isnan(ranking.places[i].cost); i++)
        places = json_with_item(places, place_json(&ranking, &ranking.places[i], yardstick));
    choice = json_pack("{so so* ss*}",
                       "ranking", places,
                       "tuning", tuning.best.row ? tuning_json(&tuning) : NULL,
                       "deploy", commands);
    free(commands);
    return choice;
}

/* clang-format on */

static json_t *answer_json(const struct analysis *analysis)
{
    struct pool pool = {0};
    json_t *answer = json_printable(answer_to(analysis, &pool));

    pool_release(&pool);
    return answer;
}

json_t *json_with_analysis(json_t *root, const struct analysis *analysis)
{
    static const char *const gate_names[] = {
        [GATE_UNDER] = "under", [GATE_UNDECIDED] = "undecided", [GATE_OVER] = "over"};
    json_t *cells = json_object_get(root, "cells");
    json_t *comparisons = json_array(), *overheads = json_array();
    int failed = 0;

    for (const struct row *row = analysis->rows; row < analysis->rows + analysis->row_count; row++)
        failed |= json_object_update_new(json_array_get(cells, row->side->cell), mean_json(row));
    for (size_t i = 0; i < analysis->comparison_count; i++)
        failed |= json_array_append_new(i < analysis->cost_count ? comparisons : overheads,
                                        comparison_json(analysis->comparisons[i], analysis));
    root = json_joined(root, json_pack("{so so so}", "answer", answer_json(analysis), "comparisons",
                                       comparisons, "overheads", overheads));
    if (has_side(analysis, SIDE_SCHEME))
        root = json_joined(root, choice_json(analysis));
    if (analysis->plan->budget.has_gate)
        root = json_with(root, "gate", json_string(gate_names[gate_of(analysis)]));
    return failed ? json_joined(root, NULL) : root;
}
