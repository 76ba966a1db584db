/* What a report says about a choice between schemes. Without schemes, nothing is added. */
#pragma once

#include "workloads/analysis/ranking.h"
#include "workloads/report/document.h"

/* Whether some workload on the target could show what a scheme costs. */
bool can_choose_on(const struct analysis *analysis, const struct target *target);

static inline bool can_choose(const struct analysis *analysis)
{
    return can_choose_on(analysis, analysis->plan->home);
}

/* The choice at `index`, and those after it that could have its place. */
struct names as_cheap_as(const struct ranking *ranking, size_t index);

/* Which scheme to use and what it costs, in a few sentences. */
const char *choice_answer(const struct analysis *analysis, struct pool *pool);

/* Whether those sentences say that a scheme ran on a loop device. */
bool choice_names_loop_device(const struct analysis *analysis);

/* What some of the schemes that can be chosen do not protect, although others do. */
void add_weaknesses(struct document *document, const struct analysis *analysis);

void add_tuning(struct document *document, const struct analysis *analysis);

/* The lines that give a real disk the best settings, to be freed. NULL unless those are better. */
char *advice_for(const struct tuning *tuning);
