/* An experiment while it is being run: what has been learnt and spent, none of which is saved. */
#pragma once

#include "workloads/analysis/analysis.h"
#include "workloads/experiment/stall.h"

/* Of one group. All zero before its first layout. */
struct headway {
    double spent_s;    /* with its share of setting layouts up */
    size_t kept_runs;  /* that this time gave, without any that were resumed */
    double turn_s;     /* the first turn of its fixed work took so long */
    double set_up_s;   /* and setting one side up for that, with the hooks */
    double data_bytes; /* the most that a load of the user's has put into one folder */
    struct turn_pace paces[MAX_SIDES];
    bool prints_much[MAX_SIDES]; /* as in struct job */
};

struct campaign {
    struct experiment *experiment;
    const struct plan *plan;
    struct analysis *analysis;
    struct headway *headways; /* in the order of the plan's groups */
    struct stall_watch watch;
    double longest_layout_s; /* so far, with all its runs */
    double announced_s;      /* the last estimate of the whole that the user was given */
};

static inline struct headway *headway_of(const struct campaign *campaign, const struct group *group)
{
    return &campaign->headways[group - campaign->plan->groups];
}

static inline struct table *table_of(const struct campaign *campaign, const struct group *group)
{
    return &campaign->analysis->tables[group - campaign->plan->groups];
}
