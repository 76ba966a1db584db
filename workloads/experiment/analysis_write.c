/* The analysis in results.json. results_write.c explains the formats of json_pack(). */
#include "prof/report/report.h"
#include "workloads/experiment/document.h"
#include "workloads/experiment/ranking.h"
#include "workloads/experiment/stopping.h"
#include "workloads/report/choice.h"

#include <stdlib.h>

/* The formatter would part each key from its value. */
/* clang-format off */

static json_t *mean_json(const struct cell *cell)
{
    const struct interval ci95 = cell->ci95;

    return json_pack("{so? so? sb}",
                     "mean", cell->run_count ? json_real(cell->sample.mean) : NULL,
                     "ci95", cell->run_count > 1 ? json_pack("[ff]", ci95.low, ci95.high) : NULL,
                     "precise", cell->is_precise);
}

json_t *paired_cost_json(const struct paired_cost *paired, const double *shares)
{
    const struct interval ci95 = paired->ci95;

    return json_pack("{so? so? sb so? ss* so*}",
                     "cost", json_real(paired->cost),
                     "ci95", json_pack("[ff]", ci95.low, ci95.high),
                     "carry_over", paired->has_carry_over,
                     "cost_without_carry_over",
                         paired->has_carry_over ? json_real(paired->cost_alone) : NULL,
                     "crypto", shares ? exposure_name(exposure_between(ci95.low, ci95.high)) : NULL,
                     "parts", shares ? parts_json(shares, paired->cost) : NULL);
}

static json_t *ratios_json(const struct comparison *comparison, const struct plan *plan)
{
    json_t *ratios = json_object(), *figures = json_object();

    for (enum measure measure = 0; measure < MEASURES; measure++) {
        const struct ratio ratio = comparison->ratios[measure];

        if (ratio.value > 0)
            json_object_set_new(measure < MEASURE_FIRST_FIGURE ? ratios : figures,
                                measure_name(plan, measure),
                                json_pack("{sf s[ff]}", "ratio", ratio.value,
                                          "ci95", ratio.ci95.low, ratio.ci95.high));
    }
    if (json_object_size(figures))
        json_object_set(ratios, "figures", figures);
    json_decref(figures);
    return ratios;
}

/* The other schemes whose intervals do not separate from this one's. */
static json_t *level_json(const struct ranking *ranking, const struct standing *own)
{
    json_t *names = json_array();

    for (const struct standing *at = ranking->places; at < ranking->places + ranking->count; at++)
        if (at->cell != own->cell && are_level(at, own))
            names = json_with_item(names, json_string(at->cell->variant));
    return names;
}

static json_t *comparison_json(const struct comparison *comparison, const struct plan *plan)
{
    const struct cell *cell = comparison->side;
    json_t *row = json_joined(
        json_pack("{ss so ss sb ss ss ss ss ss sf sf sI sI sf so? sf so? sf sb ss*}",
                  "workload", cell->workload,
                  "label", json_printable(label_of(cell)),
                  "target", cell->target.name,
                  "modelled", cell->target.is_modelled,
                  "variant", cell->variant,
                  "side", cell->variant,
                  "cipher", cell->cipher,
                  "baseline", comparison->baseline->variant,
                  "unit", cell->unit,
                  "baseline_throughput", comparison->baseline->throughput,
                  "throughput", cell->throughput,
                  "pairs", (json_int_t)comparison->pairs,
                  "layouts", (json_int_t)layouts_of(cell),
                  "slice_s", cell->runs[cell->run_count - 1]->turn_s,
                  "ratio", json_real(1 - comparison->paired.cost),
                  "p", comparison->paired.p,
                  "predicted_cost", json_real(comparison->predicted_cost),
                  "p_adjusted", comparison->p_adjusted,
                  "significant", comparison->is_significant,
                  "no_verdict", comparison->doubt ? doubt_words(comparison).text : NULL),
        paired_cost_json(&comparison->paired,
                         comparison->prices_encryption ? comparison->shares : NULL));

    if (plan->schemes.count && !comparison->is_overhead) {
        const struct ranking ranking = ranking_in(cell->group);
        const struct standing own = {cell, comparison->paired.cost, comparison->paired.ci95};

        row = json_with(row, "level_with", level_json(&ranking, &own));
    }
    return json_joined(row, ratios_json(comparison, plan));
}

static json_t *standing_json(const struct standing *standing)
{
    return json_pack("{ss so? so?}",
                     "side", standing->cell->variant,
                     "cost", json_real(standing->cost),
                     "ci95", json_pack("[ff]", standing->ci95.low, standing->ci95.high));
}

static json_t *tuning_json(const struct tuning *tuning)
{
    char *advice = advice_for(tuning);
    json_t *rest = json_pack("{ss sb ss?}",
                             "baseline", tuning->usual->variant,
                             "better", tuning->is_better,
                             "advice", advice);

    free(advice);
    return json_joined(standing_json(&tuning->best), rest);
}

static json_t *decision_json(const struct experiment *experiment)
{
    const struct ranking ranking = ranking_overall(experiment);
    const struct tuning tuning = tuning_of(experiment);
    json_t *places = json_array();

    for (const struct standing *at = ranking.places; at < ranking.places + ranking.count; at++)
        places = json_with_item(places, json_with(standing_json(at), "level_with",
                                                  level_json(&ranking, at)));
    return json_pack("{so so so*}",
                     "answer", json_printable(choice_words(experiment).text),
                     "ranking", places,
                     "tuning", tuning.best.cell ? tuning_json(&tuning) : NULL);
}

/* clang-format on */

json_t *json_with_analysis(json_t *root, const struct experiment *experiment)
{
    static const char *const gate_names[] = {
        [GATE_UNDER] = "under", [GATE_UNDECIDED] = "undecided", [GATE_OVER] = "over"};
    json_t *cells = json_object_get(root, "cells");
    json_t *comparisons = json_array(), *overheads = json_array();
    int failed = 0;

    for (size_t i = 0; i < experiment->cell_count; i++)
        failed |=
            json_object_update_new(json_array_get(cells, i), mean_json(&experiment->cells[i]));
    for (size_t i = 0; i < experiment->comparison_count; i++)
        failed |=
            json_array_append_new(i < experiment->cost_count ? comparisons : overheads,
                                  comparison_json(experiment->comparisons[i], &experiment->plan));
    root =
        json_joined(root, json_pack("{so so}", "comparisons", comparisons, "overheads", overheads));
    if (experiment->plan.schemes.count)
        root = json_joined(root, decision_json(experiment));
    if (experiment->plan.has_gate)
        root = json_with(root, "gate", json_string(gate_names[gate_of(experiment)]));
    return failed ? json_joined(root, NULL) : root;
}
