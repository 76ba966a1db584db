#include "workloads/report/charts.h"

#include "workloads/analysis/basis.h"

const struct chart *const overview_charts[] = {
    &devices_chart, &choice_chart, &workloads_chart, &tail_chart, &cost_chart, &layers_chart, NULL};

const struct chart *lead_chart_of(const struct analysis *analysis)
{
    const struct plan *plan = analysis->plan;
    const bool is_choice = has_side(analysis, SIDE_SCHEME);

    if (is_choice && plan->target_count > 1)
        return &devices_chart;
    if (plan->target_count == 1 && has_rate_chart(analysis, analysis->tables))
        return &rate_chart;
    if (is_latency(yardstick_on(analysis, plan->home)))
        return &tail_chart;
    return is_choice ? &choice_chart : &cost_chart;
}
