/* The charts that a report can have. Each is empty for results that it does not suit. */
#pragma once

#include "workloads/report/canvas.h"

/* Of a whole experiment. */
extern const struct chart devices_chart, choice_chart, workloads_chart, tail_chart, cost_chart,
    layers_chart;

/* All of those, up to a NULL. */
extern const struct chart *const overview_charts[];

/* Of one table, and of those that differ from it only in their rate. */
extern const struct chart rate_chart;

/* Of one table. Ends with a NULL name. */
extern const struct chart group_charts[];

/* The one that a page begins with. */
const struct chart *lead_chart_of(const struct analysis *analysis);

/* Whether the table is the first of several rates, or was searched for its capacity. */
bool has_rate_chart(const struct analysis *analysis, const struct table *table);
