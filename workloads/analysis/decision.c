#include "workloads/analysis/decision.h"

#include "workloads/analysis/blind_spots.h"
#include "workloads/analysis/capacities.h"

#include <math.h>
#include <sys/param.h>

double halfwidth_of(const struct comparison *comparison)
{
    const struct paired_cost *paired = &comparison->judged;

    return (paired->ci95.high - paired->ci95.low) / 2 / pow(fmax(1 - paired->cost, 1), 2);
}

static bool includes(const struct comparison *comparison, double cost)
{
    return comparison->judged.ci95.low < cost && cost <= comparison->judged.ci95.high;
}

static enum gate gate_between(struct interval cost, double limit)
{
    if (cost.low > limit)
        return GATE_OVER;
    return cost.high < limit ? GATE_UNDER : GATE_UNDECIDED;
}

static bool has_ample_samples(const struct row *row)
{
    return row->group->workload->is_command || operations_behind_p99(row) >= AMPLE_FOR_P99;
}

/* The limit is on how much longer the p99 gets. Few samples can fail it, but not pass it. */
static enum gate gate_of_latency(const struct comparison *comparison, double limit)
{
    const enum gate gate = gate_between(comparison->judged.ci95, 1 - 1 / (1 + limit));

    if (!is_latency(comparison->row->table->yardstick) || fell_behind(comparison->baseline))
        return GATE_UNDECIDED;
    return has_ample_samples(comparison->row) && has_ample_samples(comparison->baseline)
               ? gate
               : MAX(gate, GATE_UNDECIDED);
}

static enum gate gate_of_one(const struct comparison *comparison, const struct budget *budget)
{
    const enum gate gate = gate_between(comparison->paired.ci95, budget->gate);

    /* The loop device is how a scheme is measured, and no part of what it costs. */
    if (comparison->row->side->role == SIDE_IMAGE)
        return GATE_UNDER;
    return comparison->row->table->is_paced ? MAX(gate, gate_of_latency(comparison, budget->gate))
                                            : gate;
}

enum gate gate_of(const struct analysis *analysis)
{
    const struct plan *plan = analysis->plan;
    enum gate worst = plan->lacks_named_scheme ? GATE_UNDECIDED : GATE_UNDER;
    bool has_costs = false;

    for (const struct row *row = analysis->rows; row < analysis->rows + analysis->row_count;
         row++) {
        has_costs |= row->comparison_count > 0;
        if (row->cell->run_count < 2)
            worst = MAX(worst, GATE_UNDECIDED);
        for (size_t i = 0; i < row->comparison_count; i++)
            worst = MAX(worst, gate_of_one(&row->comparisons[i], &plan->budget));
    }
    return has_costs ? worst : GATE_UNDECIDED;
}

bool is_undecided(const struct comparison *comparison, const struct budget *budget)
{
    if (budget->has_gate)
        return gate_of_one(comparison, budget) == GATE_UNDECIDED;
    return comparison->prices_encryption
               ? includes(comparison, HIDDEN_BELOW) || includes(comparison, EXPOSED_FROM)
               : includes(comparison, 0);
}

static bool is_cost_settled(const struct comparison *comparison, const struct budget *budget)
{
    const struct table *table = comparison->row->table;

    if (comparison->doubt)
        return comparison->doubt != DOUBT_VARYING_WORK;
    /* Further runs will not bring the latency that it lacks. */
    if (budget->has_gate)
        return !is_undecided(comparison, budget) ||
               (table->is_paced && !is_latency(table->yardstick) &&
                comparison->row->cell->run_count >= budget->settled_runs);
    return halfwidth_of(comparison) < budget->precision &&
           comparison->row->cell->run_count >= budget->settled_runs;
}

bool is_settled(const struct table *table, const struct budget *budget)
{
    bool has_costs = false, are_costs_settled = true, are_means_precise = true;

    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        has_costs |= row->comparison_count > 0;
        are_means_precise &= row->is_precise && budget->precision > 0;
        for (size_t i = 0; i < row->comparison_count; i++)
            are_costs_settled &= is_cost_settled(&row->comparisons[i], budget);
    }
    return has_costs ? are_costs_settled : are_means_precise;
}
